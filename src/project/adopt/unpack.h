/* Unpacks an archive that may be hostile. Nothing that it writes leads out of the directory. */
#pragma once

#include "place.h"

/* Whether the file is a tar, zip or 7z archive, perhaps a truncated one. */
bool unpack_is_archive(int fd);
/* Whether it is an archive with a git directory at its top, or in a directory there. */
bool unpack_has_repository(int fd);
/*
 * Unpacks into `place->root`, and reports each entry that it refuses. If the archive is damaged, it
 * fails with ERROR_UPSTREAM, and the entries before the damage stay.
 */
bool unpack_archive(const struct place *place, int fd, struct error *error);
