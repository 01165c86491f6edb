/* Chooses the tips that the mirror already has, to name as `have` lines in a request. */
#pragma once

#include "plan.h"

/* With `snapshots`, tips without their history count too, each with a `shallow` line. */
void haves_add_tips(const struct plan_input *input, bool snapshots, size_t limit,
                    struct fetch_request *request);
/*
 * Adds those tips, and the commits that `gap` has with all their files, as a shallow clone would
 * name them. It may set the request's depth.
 */
void haves_add_as_shallow_clone(const struct plan_input *input, const struct gap *gap, size_t limit,
                                struct fetch_request *request);
/* Remembers a commit that was fetched without its history, as a have for the next requests. */
void haves_note_snapshot(const char *repository, const struct oid *tip);
