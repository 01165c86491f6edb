/* Records git clients' results and pins in the journal of `run`. Does nothing without a journal. */
#pragma once

#include "depmirror/git/protocol/request.h"
#include "depmirror/git/serve/client.h"
#include "depmirror/recorder/journal.h"

/* `request` is NULL for an advertisement. */
void record_success(const struct git_client *client, const struct git_request *request,
                    enum provenance provenance);
void record_failure(const struct git_client *client, const struct git_request *request,
                    const struct error *error);

/* The client has its pack, but we could not pin it. No later success clears this failure. */
void record_unpinned_fetch(const struct git_client *client, const struct error *error);

/* Records the refs that an ls-refs has shown; see recorder/listed_refs.h. A clone's listing counts
 * as a failure until its fetch follows, because only the client sees why a clone stops there. */
void record_listing(const struct git_client *client, const struct git_request *request,
                    const struct view *shown);
void record_v0_listing(const struct git_client *client, const struct view *shown);
/* Records that failure for a request that is known to be a clone. */
void record_unfinished_clone(const struct git_client *client);

/* Pins HEAD, the refs whose tips a fetch wants, the tags in the fetched history, and the commits
 * that it wants by hash. The client's haves do not affect the pins. After a streamed pack it
 * runs when the response has ended, and `client->exchange` is NULL. */
bool record_pins(const struct git_client *client, const struct git_request *request,
                 struct error *error);
