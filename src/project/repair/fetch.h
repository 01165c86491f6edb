/* Gets a repository or a file from the mirror. Fills the mirror first, if the settings allow. */
#pragma once

#include "depmirror/files/stored.h"
#include "depmirror/project/checkout.h"

struct fetched {
    char *commit;
    char *branch; /* set only if the ref names a branch */
};

void fetched_free(struct fetched *fetched);

/* Fetches the branches and tags into `clone` under the name `remote`, and resolves `ref`. */
bool fetch_repository(struct fetched *fetched, const struct mirror *mirror, const char *url,
                      const char *ref, const struct checkout *clone, const char *remote,
                      struct error *error);
/* Whether the lock and --frozen let `ref` stand for `commit`. */
bool fetch_lock_allows(const struct mirror *mirror, const char *url, const char *ref,
                       const char *remote, const char *commit);
/* `fill` says whether the mirror is brought up to date first. */
bool fetch_file(struct stored_file *file, const struct mirror *mirror, const char *url, bool fill,
                struct error *error);
