/* Adopts clones: verifies each one, chooses what is upstream's, publishes that, and reports it. */
#pragma once

#include "choice.h"

struct clones {
    ARRAY_MEMBERS(struct clone); /* A superproject comes before its submodules. */
};

void clones_free(struct clones *clones);

/* Adds the commits that each clone's submodules record to `claims`, for the clones after it. */
void repositories_adopt(const struct place *place, const struct clones *clones,
                        struct claims *claims);
