#include "depmirror/upstream/guard.h"

static bool denied(const struct url *url, struct error *error)
{
    error_set(error, ERROR_FORBIDDEN, "%s is refused by upstream.deny", url->host);
    return error_hint(error, "if it is needed, remove it from that list in depmirror's config");
}

bool guard_check_address(const struct mirror *mirror, const struct url *url,
                         const struct address *address, struct error *error)
{
    bool local = address_is_this_machine(address);
    if (local && url->port == mirror->own_port) {
        error_set(error, ERROR_FORBIDDEN, "%s port %d is this depmirror itself", url->host,
                  url->port);
        return error_hint(error, "name the upstream host in the URL");
    }
    if (address_matches(&mirror->config->upstream.deny, address))
        return denied(url, error);
    const struct strings *allowed = &mirror->config->upstream.allow;
    if ((!local && !address_is_link_local(address)) || host_matches(allowed, url->host) ||
        address_matches(allowed, address))
        return true;
    error_set(error, ERROR_FORBIDDEN, "%s is %s (%s), which is refused as a destination", url->host,
              local ? "this machine" : "link-local", address_text(address).text);
    return error_hint(error, "to allow this, add it to upstream.allow");
}

bool guard_check_name(const struct mirror *mirror, const struct url *url, struct error *error)
{
    const struct strings *only = &mirror->config->upstream.only;
    if (host_matches(&mirror->config->upstream.deny, url->host))
        return denied(url, error);
    if (only->count && !host_matches(only, url->host)) {
        error_set(error, ERROR_FORBIDDEN, "%s is not in upstream.only", url->host);
        return error_hint(error, "if it is needed, add it to that list in depmirror's config");
    }
    struct address address;
    return !address_of_host(&address, url->host) ||
           guard_check_address(mirror, url, &address, error);
}
