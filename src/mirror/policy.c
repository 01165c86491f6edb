#include "depmirror/mirror/policy.h"

#include "depmirror/http/credentials.h"
#include "depmirror/http/hop.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

struct policy policy_default(const struct mirror *mirror)
{
    const struct config *config = mirror->config;
    return (struct policy){mirror, .frozen = config->lock.frozen,
                           .offline = config->upstream.offline, .stall = config->upstream.stall};
}

void policy_for_request(struct policy *policy, const struct mirror *mirror, const struct url *url,
                        const struct headers *headers)
{
    *policy = policy_default(mirror);
    credentials_collect(&policy->credentials, url, headers);
    policy->from_mirror = hop_is_from_mirror(headers);
    policy->from_peer = hop_is_from_peer(headers);
    policy->no_fallback = headers_get(headers, HOP_NO_FALLBACK) != NULL;
    policy->forward_refusal = headers_get(headers, HOP_FORWARD_REFUSAL) != NULL;
    policy->background = headers_get(headers, HOP_BACKGROUND) != NULL;
    policy->patient = !mirror->config->upstream.stall_is_set &&
                      (!policy->from_mirror || headers_get(headers, HOP_PATIENT));
    const char *agent = headers_get(headers, "User-Agent");
    snprintf(policy->user_agent, sizeof(policy->user_agent), "%s", agent ? agent : "");
    if (policy->from_peer)
        policy->frozen = false;
}

void policy_add_unknown_headers(struct policy *policy, const struct headers *headers)
{
    SCOPED_HEADERS struct headers heeded = {0};
    for (size_t i = 0; i < headers->count; i++)
        if (!policy_ignores_header(policy, headers->items[i].name))
            headers_add(&heeded, headers->items[i].name, headers->items[i].value);
    credentials_collect_unknown(&policy->credentials, &heeded);
}

void policy_copy(struct policy *copy, const struct policy *policy)
{
    *copy = *policy;
    copy->credentials = (struct strings){0};
    strings_add_all(&copy->credentials, &policy->credentials);
}

void policy_free(struct policy *policy)
{
    strings_free(&policy->credentials);
}

bool policy_is_private(const struct policy *policy)
{
    return policy->mirror->store.is_private;
}

const struct strings *policy_upstream_credentials(const struct policy *policy)
{
    static const struct strings none;
    return policy_is_private(policy) || policy->lends_credentials ? &policy->credentials : &none;
}

bool policy_wants_refusal(const struct policy *policy)
{
    return !policy_is_private(policy) && (policy->credentials.count || policy->forward_refusal);
}

bool policy_may_store_download(const struct policy *policy)
{
    const struct strings *credentials = &policy->credentials;
    return !credentials->count ||
           (policy->mirror->config->private.mirror && credentials_are_reusable(credentials) &&
            !credentials_are_only_cookies(credentials));
}

bool policy_uses_fleet(const struct policy *policy)
{
    return policy->mirror->config->fleet.misses && !policy->from_peer;
}

/* A pattern is a name, or a prefix and a star. */
static bool header_matches(const char *name, const char *pattern)
{
    size_t length = strcspn(pattern, "*");
    return strncasecmp(name, pattern, length) == 0 && (pattern[length] || !name[length]);
}

bool policy_ignores_header(const struct policy *policy, const char *name)
{
    static const char *const patterns[] = {"Traceparent",
                                           "Tracestate",
                                           "Baggage",
                                           "B3",
                                           "X-B3-*",
                                           "Uber-Trace-Id",
                                           "Sentry-Trace",
                                           "Newrelic",
                                           "Sw8*",
                                           "X-Datadog-*",
                                           "X-Amzn-Trace-Id",
                                           "Amz-Sdk-*",
                                           "X-Cloud-Trace-Context",
                                           "Grpc-Trace-Bin",
                                           "X-Span-Id",
                                           "X-Parent-Span-Id",
                                           "X-Forwarded-*",
                                           "Forwarded",
                                           "Via",
                                           "X-Real-IP"};
    static const char *const endings[] = {"requestid", "traceid", "correlationid"};
    const struct strings *configured = &policy->mirror->config->upstream.ignore_headers;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (header_matches(name, patterns[i]))
            return true;
    for (size_t i = 0; i < configured->count; i++)
        if (header_matches(name, configured->items[i]))
            return true;

    SCOPED_BUFFER struct buffer letters = {0};
    for (const char *at = name; *at; at++)
        if (isalpha((unsigned char)*at))
            buffer_format(&letters, "%c", tolower((unsigned char)*at));
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(buffer_text(&letters), endings[i]))
            return true;
    return false;
}

bool policy_allows_upstream(const struct policy *policy, struct error *error)
{
    return !policy->offline ||
           error_set(error, ERROR_OFFLINE, "not in the mirror, and --offline is set");
}

bool policy_allows_pass_through(const struct policy *policy, struct error *error)
{
    if (policy->frozen) {
        error_set(error, ERROR_FORBIDDEN, "it would pass through, and --frozen is set");
        return error_hint(
            error,
            "this request cannot be mirrored; remove --frozen, or send it without depmirror");
    }
    if (policy->offline) {
        error_set(error, ERROR_OFFLINE, "it would pass through, and --offline is set");
        return error_hint(error, "pushes, tunnels and API calls are never mirrored");
    }
    return true;
}
