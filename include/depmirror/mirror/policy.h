/*
 * What one request is allowed to do. server/route.c works it out once, from the config and the
 * request's headers, and every layer below is given it. A job such as `sync` starts from
 * policy_default().
 *
 * A policy is a small value. To vary one, copy it by assignment and change a member; that copy
 * borrows the credentials. Only a flight, which outlives its request, needs policy_copy().
 */
#pragma once

#include "depmirror/http/headers.h"
#include "depmirror/mirror/mirror.h"

struct policy {
    /* The lock and the store. It is the private store only after the step in auth/auth.h. */
    const struct mirror *mirror;
    struct strings credentials; /* The client's; see http/credentials.h. */
    bool frozen;                /* Serve only what the lock pins. */
    bool offline;               /* Never contact upstream. */
    int64_t stall;              /* How many milliseconds upstream may be silent. */
    /* `stall` does not limit the wait for a first byte, as long as the client waits too. */
    bool patient;
    /* The mirror can answer without upstream, so it waits only `refresh.wait` for a turn there. */
    bool has_copy;
    /* The public store may send the credentials, because they unlock nothing; see git/fill/fill.h.
     */
    bool lends_credentials;
    bool without_adopted; /* See policy_uses_adopted() in mirror/adopted.h. */
    char user_agent[160]; /* The client's; empty for a job. */

    /* These come from another depmirror's request headers; see http/hop.h. */
    bool from_mirror;     /* The client is a depmirror: a fleet node, or a tier below us. */
    bool from_peer;       /* The client is a node of our fleet. It applies its own lock. */
    bool no_fallback;     /* The URL may be private, so fallback sources must not see it. */
    bool forward_refusal; /* Read it through policy_wants_refusal(). */
    bool background;      /* No user is waiting, so a git fill gives way to other transfers. */
};

#define SCOPED_POLICY CLEANUP(policy_free)

/* What the config allows. It has no credentials, so it need not be freed. */
struct policy policy_default(const struct mirror *mirror);
/* The caller must have checked the fleet's secret in `headers`, if there is one. */
void policy_for_request(struct policy *policy, const struct mirror *mirror, const struct url *url,
                        const struct headers *headers);
/* For git: counts each header that we do not know, and do not ignore, among the credentials. */
void policy_add_unknown_headers(struct policy *policy, const struct headers *headers);
void policy_copy(struct policy *copy, const struct policy *policy);
void policy_free(struct policy *policy);

bool policy_is_private(const struct policy *policy);
/* The credentials to send upstream. What they unlock is private, so a public policy has none. */
const struct strings *policy_upstream_credentials(const struct policy *policy);
/*
 * Whether an upstream refusal must be reported even if the mirror has an old copy. That is so when
 * there are credentials left to try, here or at the mirror that asks.
 */
bool policy_wants_refusal(const struct policy *policy);
/* Whether a download with these credentials may be stored. If not, it passes through. */
bool policy_may_store_download(const struct policy *policy);
/* Whether a miss is sent to the fleet. A miss that came from the fleet is fetched here. */
bool policy_uses_fleet(const struct policy *policy);

/* Whether a request header only traces or counts requests, and so never changes the answer. */
bool policy_ignores_header(const struct policy *policy, const char *name);

/* Fails under --offline. */
bool policy_allows_upstream(const struct policy *policy, struct error *error);
/* Fails under --offline and under --frozen. */
bool policy_allows_pass_through(const struct policy *policy, struct error *error);
