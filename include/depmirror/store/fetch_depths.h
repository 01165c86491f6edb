/*
 * Records how much of a repository's history the builds under `run` have fetched, for each lock
 * file. `export --shallow` leaves out the rest. The records are under records/depths/.
 */
#pragma once

#include "depmirror/base/repo_name.h"
#include "depmirror/store/store.h"
#include "depmirror/store/view.h"

/* Zero-initialise it. */
struct fetch_depths {
    int64_t run;           /* when the last run that changed the record began */
    uint32_t deepest;      /* of all fetches; 0 if there is no record */
    struct view_refs tips; /* as view_list_tips() gives them; none if `deepest` is DEPTH_FULL */
};

#define SCOPED_FETCH_DEPTHS CLEANUP(fetch_depths_free)

struct fetch_depths_key {
    const struct store *store;
    const char *lock_path;
    const struct repo_name *repo;
};

/* A missing or damaged record reads as empty. */
void fetch_depths_load(struct fetch_depths *depths, struct fetch_depths_key key);
/* Adds one fetch. With `is_new_pin`, forgets the fetches of other runs. Blocks. */
bool fetch_depths_add(struct fetch_depths_key key, const struct oids *wants, uint32_t depth,
                      int64_t run, bool is_new_pin, struct error *error);
void fetch_depths_free(struct fetch_depths *depths);
