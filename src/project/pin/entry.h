/* Pins one synced repository or file (entry.c), and unpacks its build files (unpack.c). */
#pragma once

#include "depmirror/files/stored.h"
#include "depmirror/project/pin/pinning.h"
#include "depmirror/store/repository.h"

/* Pins HEAD, the default branch, all tags, and `ref` if given. `commit` gets the one to build. */
bool pin_repository(struct pinning *pinning, const struct repository *repository, const char *ref,
                    struct oid *commit, struct error *error);
/* Whether the dependency is adopted, so that it can be pinned although its sync has failed. */
bool pin_is_adopted(const struct mirror *mirror, const struct dependency *dependency);
/* Pins a stored file, after it checks the hash that the build declares. */
bool pin_file(struct pinning *pinning, const struct dependency *dependency,
              struct stored_file *file, struct error *error);

/* Both unpack functions write only regular files that a scan may read, and only in `directory`. */
bool pin_unpack_commit(const struct repository *repository, const struct oid *commit,
                       const char *directory, struct error *error);
/* Sets `top` to the project's directory. Leaves it NULL if the file is not an archive. */
bool pin_unpack_archive(int fd, const char *directory, char **top, struct error *error);
