#include "depmirror/project/gateway_url.h"

#include "depmirror/base/address.h"
#include "depmirror/base/url.h"

#include <string.h>

char *gateway_url_to_upstream(const struct config *config, const char *text)
{
    SCOPED_URL struct url url = {0};
    struct address address;
    if (!url_parse(&url, text, IGNORE_ERROR) || url.tls || !address_of_host(&address, url.host) ||
        !address_is_this_machine(&address) || host_matches(&config->upstream.allow, url.host) ||
        address_matches(&config->upstream.allow, &address))
        return text_copy(text);
    const char *lock = text_after(url.path, "/-/lock/");
    const char *path = lock ? strchr(lock, '/') : url.path;
    if (!path)
        return text_copy(text);
    SCOPED char *host = text_slice(path + 1, strcspn(path + 1, "/"));
    if (!strchr(host, '.') || !path[1 + strlen(host)])
        return text_copy(text);
    return text_format("https:/%s%s%s", path, url.query ? "?" : "", url.query ? url.query : "");
}
