#include "access.h"

#include "depmirror/base/digest.h"
#include "depmirror/http/hop.h"
#include "depmirror/server/bridges.h"
#include "depmirror/server/request_target.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <string.h>
#include <unistd.h>

/* Compares hashes, so that the timing reveals nothing about a token, not even its length. */
static bool is_known(const struct strings *tokens, const char *offered)
{
    struct sha256 hash = digest_of_text(offered);
    bool known = false;
    for (size_t i = 0; i < tokens->count; i++)
        known |= CRYPTO_memcmp(hash.hex, digest_of_text(tokens->items[i]).hex, sizeof(hash)) == 0;
    return known;
}

static bool check_token(const struct config *config, const struct request *request,
                        struct error *error)
{
    SCOPED char *token = request_token(request);
    if (token && is_known(&config->serve.token, token))
        return true;
    bool by_proxy = request->head.target[0] != '/' && !request->tunnel;
    error_set(error, token || !by_proxy ? ERROR_FORBIDDEN : ERROR_INPUT,
              token ? "%s gave an unknown token" : "%s is not an allowed client, and gave no token",
              address_text(&request->client).text);
    /* git sends the credentials in its proxy URL only after a 407. */
    if (!token && by_proxy) {
        error->reply_status = 407;
        strcpy(error->challenge, "Basic realm=\"depmirror\"");
    }
    return error_hint(
        error, "use the proxy URL http://" CONFIG_DEFAULT_LOCK ":TOKEN@HOST:PORT, or the "
               "gateway http://HOST:PORT" GATEWAY_TOKEN_PREFIX "TOKEN/, with one from serve.token");
}

static bool check_secret(const struct config *config, const struct request *request,
                         const char *offered, struct error *error)
{
    char *secret = config->fleet.secret;
    if (secret && is_known(&(struct strings){&secret, .count = 1}, offered))
        return true;
    error_set(error, ERROR_FORBIDDEN, "%s has another fleet.secret than this node",
              address_text(&request->client).text);
    return error_hint(error, "give all nodes the same fleet.secret");
}

static bool decide(const struct config *config, const struct request *request, struct error *error)
{
    const struct address *client = &request->client;
    /* Behind a load balancer, a loopback or bridge address belongs to another machine. */
    bool balanced = request->balancer.length > 0;
    bool local = !balanced && address_is_loopback(client);
    const char *secret = headers_get(&request->head.headers, HOP_FLEET);
    if (secret && !check_secret(config, request, secret, error))
        return false;
    if ((local && config->serve.loopback) ||
        ((local || balanced) && text_equal(request->head.target, "/-/health")))
        return true;
    if (config->serve.certificate && !request->encrypted) {
        error_set(error, ERROR_FORBIDDEN, "this depmirror accepts only TLS");
        return error_hint(error, "start its URL with https://");
    }
    if (secret || address_matches(&config->serve.allow, client) ||
        (config->serve.docker && !balanced && bridges_contain(client)))
        return true;
    if (config->serve.token.count)
        return check_token(config, request, error);
    error_set(error, ERROR_FORBIDDEN, "%s is not an allowed client", address_text(client).text);
    return error_hint(error, "add it, or its network, to serve.allow");
}

bool access_admit(const struct config *config, const struct request *request, struct error *error)
{
    return decide(config, request, error) || error_what(error, "access refused");
}

/* Whether no web site can have this name: public DNS does not resolve it. */
static bool is_local_name(const char *host)
{
    static const char *const endings[] = {".localhost", ".local", ".internal", ".home.arpa"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(host, endings[i]))
            return true;
    return !strchr(host, '.') || address_parse(&(struct address){0}, host);
}

static bool is_own_name(const struct config *config, const char *host)
{
    char machine[HOST_NAME_MAX + 1] = "";
    gethostname(machine, sizeof(machine) - 1);
    const char *listen_port = text_after_nocase(config->serve.listen, host);
    return is_local_name(host) || host_matches(&config->serve.names, host) ||
           strcasecmp(host, machine) == 0 || (listen_port && *listen_port == ':');
}

/*
 * A script may change User-Agent, but not Connection. git sends Accept-Language too, but neither of
 * those. Node's fetch() adds Sec-Fetch-Mode, which a browser leaves out over plain HTTP.
 */
static bool is_browser(const struct headers *headers)
{
    const char *agent = headers_get(headers, "User-Agent");
    return headers_get(headers, "Origin") ||
           (headers_get(headers, "Accept-Language") &&
            ((agent && text_after(agent, "Mozilla/")) ||
             (headers_have_member(headers, "Connection", "keep-alive") &&
              !headers_get(headers, "Sec-Fetch-Mode"))));
}

bool access_check_host(const struct config *config, const struct request *request,
                       struct error *error)
{
    const struct headers *headers = &request->head.headers;
    const char *authority = headers_get(headers, "Host");
    /* Over TLS the client has checked the name against our certificate. */
    if (!authority || (request->encrypted && !request->tunnel) || hop_is_from_peer(headers) ||
        (!config->serve.names.count && !is_browser(headers)))
        return true;
    SCOPED char *token = request_token(request);
    SCOPED char *host = NULL;
    if ((token && is_known(&config->serve.token, token)) ||
        (url_parse_authority(authority, &host, &(int){0}, IGNORE_ERROR) &&
         is_own_name(config, host)))
        return true;
    error_set(error, ERROR_FORBIDDEN, "%.200s is not known as a name of this mirror", authority);
    error_hint(error, "add the name to serve.names, or use the mirror's address");
    return error_what(error, "access refused");
}
