/* Finds the adopted copy of a repository; see store/adopted.h. */
#pragma once

#include "depmirror/mirror/policy.h"
#include "depmirror/store/repository.h"

/*
 * Takes a repository from update_resolve(). If the policy allows adopted content and there is some,
 * replaces it with the overlay. That is only for reading: update_join() takes just its name.
 */
void update_overlay_adopted(struct repository *repository, const struct policy *policy);
/* Whether this user has adopted a repository that answers for the name. */
bool update_has_adopted(const struct mirror *mirror, const struct repo_name *name);
/* If a client was refused a repository that is adopted, makes the error say how to share it. */
void update_explain_unconfirmed(const struct policy *policy, const struct repo_name *name,
                                struct error *error);
