/*
 * Finds the server that can continue a broken download. Mirrors of one file, and servers behind one
 * name, often have the same bytes under different validators.
 *
 * So the rest is asked from the redirect's target that sent the first part, while that works. If a
 * response has another validator, we ask again on a new connection, a limited number of times. Only
 * then do we believe that the file has changed.
 */
#pragma once

#include "attempt_state.h"
#include "version.h"

/* The version of the partial's bytes, for a request to this attempt's source. */
struct version resume_version(const struct attempt *attempt);
/* Directs a Range request to the server that is most likely to have that version. */
void resume_direct(struct attempt *attempt, struct transfer_request *request);
/*
 * Judges the result of a Range request. `failure` is NULL if it was answered. Returns true if the
 * result is to be dropped, because another server may do better.
 */
bool resume_asks_again(struct attempt *attempt, const struct error *failure);
/* The attempt's response has become a part of the download, so its server is the one to keep. */
void resume_keep_server(const struct attempt *attempt);
/* The target to ask in the place of this attempt's source, or NULL. */
const struct url *resume_target(const struct attempts *attempts, const struct sha256 *source);
void resume_free(struct resume_state *state);
