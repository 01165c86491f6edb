#include "depmirror/upstream/next_hop.h"

#include "depmirror/http/credentials.h"
#include "depmirror/http/hop.h"
#include "depmirror/upstream/fleet.h"

void next_hop_to_mirror(struct next_hop *next_hop, const struct mirror *mirror,
                        enum next_hop_kind kind, const char *subject)
{
    const struct config *config = mirror->config;
    const char *url = kind == NEXT_HOP_FLEET ? config->fleet.misses : config->upstream.mirror;
    *next_hop = (struct next_hop){kind, .subject = digest_of_text(subject ? subject : "")};
    INVARIANT(url_parse(&next_hop->url, url, IGNORE_ERROR));
}

static bool is_private(const struct mirror *mirror, const struct url *url,
                       const struct headers *headers)
{
    for (size_t i = 0; headers && i < headers->count; i++)
        if (credentials_is_field(headers->items[i].name))
            return true;
    return mirror->store.is_private || url->user_info;
}

void next_hop_choose(struct next_hop *next_hop, const struct policy *policy, const char *subject,
                     const struct url *url, const struct headers *headers)
{
    const struct mirror *mirror = policy->mirror;
    const struct config *config = mirror->config;
    bool needs_tls = !config->private.relay && is_private(mirror, url, headers);
    *next_hop = (struct next_hop){0};
    if (subject && policy_uses_fleet(policy) && !fleet_is_down()) {
        next_hop_to_mirror(next_hop, mirror, NEXT_HOP_FLEET, subject);
        if ((next_hop->url.tls || !needs_tls) && !fleet_is_asking_us_for(&next_hop->subject))
            return;
        next_hop_free(next_hop);
    }
    if (!config->upstream.mirror)
        return;
    next_hop_to_mirror(next_hop, mirror, NEXT_HOP_TIER, NULL);
    if (needs_tls && !next_hop->url.tls) {
        next_hop_free(next_hop);
        next_hop->skipped_tier = true;
    }
}

void next_hop_free(struct next_hop *next_hop)
{
    url_free(&next_hop->url);
    *next_hop = (struct next_hop){0};
}

void next_hop_copy_headers(struct headers *chosen, const struct headers *given, bool at_origin)
{
    static const char *const harmless[] = {
        "Accept", "Accept-Encoding", "Accept-Language", "User-Agent",        "Git-Protocol",
        "Range",  "If-Range",        "If-None-Match",   "If-Modified-Since", NULL};
    for (size_t i = 0; given && i < given->count; i++) {
        const struct header *field = &given->items[i];
        if (at_origin || text_is_one_of(field->name, harmless) ||
            text_after(field->name, HOP_PREFIX))
            headers_add(chosen, field->name, field->value);
    }
}

void next_hop_add_headers(const struct next_hop *next_hop, const struct mirror *mirror,
                          const struct url *url, struct headers *headers)
{
    SCOPED char *authority = url_authority(url);
    headers_add(headers, "Host", authority);
    if (!headers_get(headers, HOP_VIA))
        headers_add(headers, HOP_VIA, mirror->name.text);
    SCOPED_STRINGS struct strings login = {0};
    credentials_collect(&login, &next_hop->url, &(struct headers){0});
    if (login.count)
        headers_add(headers, "Proxy-Authorization", credentials_authorization(&login));
    if (next_hop->kind == NEXT_HOP_FLEET) {
        headers_add(headers, HOP_FLEET, mirror->config->fleet.secret);
        headers_add(headers, HOP_SUBJECT, next_hop->subject.hex);
    }
}

bool next_hop_check_answer(int status, const struct headers *answer, struct error *error)
{
    const char *failure = headers_get(answer, HOP_FAILURE);
    if (failure) {
        struct error theirs;
        hop_failure_parse(&theirs, failure);
        if (theirs.kind == ERROR_UPSTREAM && theirs.upstream_status == status)
            return true;
        *error = theirs;
        return false;
    }
    if (headers_get(answer, HOP_OUTCOME))
        return true;
    bool is_temporary = status >= 500;
    error_set(error, is_temporary ? ERROR_TRANSIENT : ERROR_FORBIDDEN,
              "the answer (%d) is not from a depmirror", status);
    return error_hint(error, is_temporary ? "check that a depmirror runs at that address"
                                          : "check upstream.mirror and fleet.misses");
}

bool next_hop_name_in_error(const struct next_hop *next_hop, struct error *error)
{
    if (next_hop->skipped_tier && error->kind == ERROR_TRANSIENT)
        error_hint(error, "credentials go to upstream.mirror only if it is https://, or with "
                          "private.relay = on");
    if (next_hop->kind == NEXT_HOP_DIRECT || error->kind == ERROR_CANCELLED)
        return false;
    SCOPED char *address = url_authority(&next_hop->url);
    return error_prefix(error, "the %s at %s",
                        next_hop->kind == NEXT_HOP_FLEET ? "fleet" : "mirror", address);
}
