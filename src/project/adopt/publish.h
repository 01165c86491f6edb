/* Adds what was chosen from a clone to a repository of the mirror. */
#pragma once

#include "choice.h"

/* Whether the public store has all the chosen refs and commits, at least as deep. */
bool publish_is_needless(const struct mirror *mirror, const struct repo_name *name,
                         const struct choice *choice);

/*
 * Copies the objects that the chosen tips reach, and `more`, to the place's target. Then adds the
 * refs. A ref that upstream gave us never moves.
 */
bool publish_choice(const struct place *place, const struct repo_name *name,
                    const struct repository *verified, const struct choice *choice,
                    const struct oids *more, struct error *error);
