#include "depmirror/auth/auth.h"

#include "depmirror/base/clock.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/grants.h"
#include "depmirror/upstream/circuit_breaker.h"
#include "depmirror/upstream/health.h"

#include <string.h>

bool auth_has_grant(const struct policy *policy, const char *resource)
{
    if (!policy->credentials.count || !resource)
        return false;
    const struct mirror *private = mirror_private(policy->mirror, false, IGNORE_ERROR);
    return private && grant_find(&private->store, resource, &policy->credentials);
}

bool auth_store_is_unreadable(const struct mirror *mirror)
{
    return mirror->config->private.mirror && store_has_private(&mirror->store) &&
           !mirror_private(mirror, false, IGNORE_ERROR);
}

enum auth_result auth_run(const struct policy *policy, const struct auth_steps *steps,
                          struct error *error)
{
    const struct strings *credentials = &policy->credentials;
    if (!credentials->count || (steps->same_for_all && !auth_has_grant(policy, steps->resource))) {
        enum auth_result result = steps->anonymous(steps->context, policy, error);
        if (result != AUTH_NEXT_STEP)
            return result;
    }
    if (!credentials->count || !credentials_are_reusable(credentials))
        return AUTH_NEXT_STEP;
    struct policy private = *policy;
    private.mirror = mirror_private(policy->mirror, true, error);
    return private.mirror ? steps->with_credentials(steps->context, &private, error)
                          : AUTH_NEXT_STEP;
}

bool auth_demand(const struct strings *credentials, struct error *error)
{
    /* Not a 401: git would then erase credentials that may be good. */
    if (credentials_have_named(credentials) && !credentials_lack_password(credentials)) {
        error_set(error, ERROR_FORBIDDEN,
                  "upstream cannot be asked, and is not known to accept these credentials");
        return error_hint(error, "fetch it once with these credentials, where there is a network");
    }
    error_set(error, ERROR_UPSTREAM, "it needs credentials, or is not in the mirror");
    error->upstream_status = 401;
    strcpy(error->challenge, AUTH_OWN_CHALLENGE);
    return error_hint(error, "give the client credentials that upstream accepts");
}

/* A client with a grant could be served in an outage, so it gets only one short attempt. */
static bool ask_upstream(const struct auth_check *check, bool has_grant, struct error *error)
{
    struct policy policy = *check->policy;
    policy.has_copy = has_grant;
    if (has_grant)
        policy.stall = MIN(policy.stall, MAX(policy.mirror->config->refresh.wait, 1));
    SCOPED_PROGRESS struct progress progress = progress_new();
    SCOPED_RETRY struct retry retry;
    retry_init(&retry, &policy, check->url, FALLBACK_NONE, &progress);
    retry.options.no_heartbeat = has_grant;
    while (!check->probe(check->context, &retry, error))
        if (has_grant || !retry_again(&retry, false, error))
            return false;
    retry_succeeded(&retry);
    return true;
}

bool auth_check(const struct auth_check *check, struct error *error)
{
    const struct policy *policy = check->policy;
    const struct mirror *mirror = policy->mirror;
    int64_t granted = grant_find(&mirror->store, check->resource, &policy->credentials);
    if (granted && (clock_age(granted) < mirror->config->private.remember || policy->offline ||
                    health_is_down(check->url)))
        return true;
    if (policy->offline)
        return auth_demand(&policy->credentials, error);
    if (ask_upstream(check, granted != 0, error)) {
        grant_save(&mirror->store, check->resource, &policy->credentials);
        return true;
    }
    if (error->kind == ERROR_UPSTREAM)
        grant_drop(&mirror->store, check->resource, &policy->credentials);
    if (granted && error->transient == TRANSIENT_STALL)
        circuit_breaker_mark_down(mirror, check->url, error);
    /* A 429 is no outage here: some servers throttle only clients with bad credentials. */
    return granted && error_is_outage(error) && error->upstream_status != 429;
}
