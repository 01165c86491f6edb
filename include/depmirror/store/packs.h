/* Adds, moves and merges a repository's packs. The caller must have its WORKDIR_FILL locked. */
#pragma once

#include "depmirror/store/repository.h"

/*
 * Stages all complete objects of the pack at `path`, and removes that file. The pack may be thin,
 * truncated or damaged: only a local error makes this fail. Set `*intact` if the transfer ended
 * normally, which saves a pass over the file. It is cleared if the pack turns out to be damaged.
 */
bool packs_stage(const struct repository *repository, const char *path, bool *intact,
                 struct error *error);
/* Like packs_stage(), and adds the ids of the pack's objects to `staged`, unless that is NULL. */
bool packs_stage_and_list(const struct repository *repository, const char *path, bool *intact,
                          struct oids *staged, struct error *error);
/* Like packs_stage(), for a whole pack that a client has got. It is kept even on a full disk. */
bool packs_stage_served(const struct repository *repository, const char *path, struct error *error);

/*
 * Copies or moves the staged objects `ids` into the bare repository, as one pack. The caller has
 * checked that everything they refer to is in the bare repository or in `ids`.
 */
bool packs_promote(const struct repository *repository, const struct oids *ids,
                   struct error *error);

/* Hard-links the indexed packs of another object directory in the store into staging. */
bool packs_adopt(const struct repository *repository, const char *objects, struct error *error);
/* Hard-links one indexed pack into staging. `pack` has no extension. */
bool packs_link(const struct repository *repository, const char *pack, struct error *error);

/* Merges small packs once there are many. No object is ever dropped. */
bool packs_consolidate(const struct repository *repository, struct error *error);
