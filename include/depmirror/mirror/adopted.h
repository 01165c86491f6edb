/* A mirror's access to the adopted store of the user who runs it; see store/adopted.h. */
#pragma once

#include "depmirror/mirror/policy.h"

/*
 * The mirror on the adopted store, which lives as long as `mirror`. Returns NULL if that store does
 * not exist and `create` is false.
 */
const struct mirror *mirror_adopted(const struct mirror *mirror, bool create, struct error *error);
/* The overlay of the mirror's store and the adopted one, or NULL if nothing was adopted. */
const struct store *mirror_overlay(const struct mirror *mirror);

/* Whether the request may be served adopted content that upstream has not confirmed. */
bool policy_uses_adopted(const struct policy *policy);
/* Replaces the hint of a failed request, whose content is adopted and not confirmed. */
void mirror_explain_unconfirmed(struct error *error);
