/* Reads the tar, zip and 7z archives that a build downloads, and checks them for damage. */
#pragma once

#include "depmirror/project/checkout.h"

/*
 * Compares the file with `hash`, which is CMake's "ALGORITHM=HEX". Without a usable hash, the file
 * must not be empty, and must unpack to its end if `name` has an archive extension.
 */
bool archive_is_intact(int fd, const char *name, const char *hash, struct diagnosis *diagnosis);

bool archive_has_extension(const char *name);
/* The path of the archive's first entry, or NULL if it has none. */
char *archive_first_entry(int fd);
/* Adds the paths of all entries to `names`, without a leading "./". That of a directory ends with a
 * slash. `filled` gets the paths of the files that are not empty. */
bool archive_list(int fd, struct strings *names, struct strings *filled);

/*
 * Opens a libarchive reader at the start of `fd`, or returns NULL if the file is not an archive.
 * With `strict`, a zip file must have its central directory, so that a truncated one is refused.
 */
struct archive *archive_open(int fd, bool strict);
