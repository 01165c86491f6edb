/*
 * One git request's handle on a mirrored repository: it loads the view, and waits while the view is
 * refreshed from upstream or restored from the bucket. serve.c decides when each is done.
 */
#pragma once

#include "depmirror/git/graph/walk.h"
#include "depmirror/git/update/update.h"
#include "depmirror/http/exchange.h"

struct git_client {
    const struct policy *policy;
    struct exchange *exchange;
    struct repo_name name; /* As the client spelled it. */
    /* git_client_load() sets the rest. */
    struct repository repository;
    const struct repo_pins *pins; /* NULL if the lock has none for this repository. */
    struct view view;
    struct cache_deps deps; /* While these are valid, loading again would give the same result. */
};

#define SCOPED_GIT_CLIENT CLEANUP(git_client_free)

void git_client_free(struct git_client *client);

/* Finds the repository, waits until its last pack is indexed, and reads its view from the disk. */
bool git_client_load(struct git_client *client, struct error *error);
/*
 * Refreshes the refs in `scope` from upstream, and loads the new view. If the old view could be
 * served, it waits for a silent upstream no longer than `refresh.wait`.
 */
bool git_client_refresh(struct git_client *client, const struct scope *scope, struct error *error);
/* Adds what the bucket has and the mirror lacks. It waits as git_client_refresh() does. */
bool git_client_restore(struct git_client *client, struct error *error);

bool git_client_speaks_v2(const struct git_client *client);
/* Whether `all` refs, or else branches and tags, are fresh. `deps` expire when they do. */
bool git_client_is_fresh(struct git_client *client, bool all);
/* Whether the mirror holds any tip of the repository. */
bool git_client_has_content(const struct git_client *client);
/* A quick test, without a walk, that nothing of `need` is missing. */
bool git_client_is_known_to_hold(const struct git_client *client, struct objects *objects,
                                 const struct need *need);
/* Whether a fetch might succeed without the origin, from the mirror or from a fallback source. */
bool git_client_can_serve_without_origin(const struct git_client *client);
/* policy_wants_refusal(), except that a pinned repository is served whatever upstream says. */
bool git_client_wants_refusal(const struct git_client *client);
/* The refs to advertise, with the pins laid over them. `named` is as for advertise_overlay(). */
void git_client_visible_refs(const struct git_client *client, bool upstream_is_reachable,
                             const struct strings *named, struct view *shown);

/*
 * One git fetch is several requests, and only the first refreshes the refs. Its result is kept in
 * memory, so that the later requests agree with it. `failure` is NULL after a success.
 */
void git_client_record_refresh(const struct git_client *client, const struct error *failure);
bool git_client_last_refresh_failed(const struct git_client *client, struct error *failure);
