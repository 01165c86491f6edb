/* The responses that list refs: to GET info/refs, and to protocol v2's ls-refs. */
#pragma once

#include "depmirror/git/protocol/request.h"
#include "depmirror/git/serve/client.h"

/* `failure` says why the view is stale, or is NULL. Protocol v2 gets only capabilities here. */
void refs_send_advertisement(struct git_client *client, bool v2, const struct error *failure,
                             enum outcome outcome);

/*
 * Answers ls-refs. info/refs has refreshed the branches and tags, unless their list was too long.
 * The other refs that the client asks for are refreshed here.
 */
bool refs_serve_list(struct git_client *client, const struct git_request *request,
                     struct error *error);
