/*
 * Copies a clone's objects to a scratch repository. git computes the id of each object again, and
 * none of the clone's indexes is trusted. So a damaged or forged object is simply absent there.
 */
#pragma once

#include "clone.h"

#include "depmirror/store/repository.h"

/* Zero-initialise it. */
struct verified {
    struct workdir workdir;
    struct repository repository; /* Its objects include the clone's local work. */
    struct oids unfinished;  /* The objects of a `git clone` that ended before it wrote any ref. */
    struct oids interrupted; /* The objects of a later fetch that was interrupted. */
    size_t damaged;          /* The number of packs and loose objects with damage. */
};

/* `base` has the commits that a bundle requires, and may be NULL. It must outlive `verified`. */
bool verified_load(struct verified *verified, const struct place *place, const struct clone *clone,
                   const struct repository *base, struct error *error);
void verified_free(struct verified *verified);
