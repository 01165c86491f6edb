#include "route.h"

#include "access.h"
#include "client_user.h"
#include "depmirror/base/incidents.h"
#include "depmirror/files/issued.h"
#include "depmirror/files/serve.h"
#include "depmirror/git/serve/serve.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/hop.h"
#include "depmirror/http/replay.h"
#include "depmirror/http/reply.h"
#include "depmirror/mirror/adopted.h"
#include "depmirror/packages/packages.h"
#include "depmirror/recorder/journal.h"
#include "depmirror/upstream/dial.h"
#include "depmirror/upstream/fleet.h"
#include "depmirror/upstream/guard.h"
#include "depmirror/upstream/relay.h"
#include "pages.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/*
 * git sends the lock's name from its proxy URL only after a 407. Without that challenge, it would
 * silently get the commits of the default lock.
 */
static const struct mirror *choose_lock(const struct server *server, const struct request *request,
                                        const char *named_in_path, bool by_proxy,
                                        struct error *error)
{
    if (hop_is_from_peer(&request->head.headers))
        return &server->for_peers;
    SCOPED char *user = server->named.count ? request_proxy_user(request) : NULL;
    const char *agent = headers_get(&request->head.headers, "User-Agent");
    if (named_in_path || user || !server->named.count || !by_proxy || !agent ||
        !text_after(agent, "git/") || !server->mirror->config->lock.ask_name ||
        hop_is_from_mirror(&request->head.headers))
        return server_find_lock(server, named_in_path ? named_in_path : user, error);
    error_set(error, ERROR_INPUT, "this depmirror has several locks, so git must name one");
    error_hint(error,
               "use the proxy URL http://NAME:x@HOST:PORT, where NAME may be " CONFIG_DEFAULT_LOCK);
    error->reply_status = 407;
    strcpy(error->challenge, "Basic realm=\"depmirror lock\"");
    return NULL;
}

static bool is_tunnelled(const struct config *config, const char *host)
{
    return host_matches(&config->serve.tunnel, host) ||
           (config->ca.hosts.count && !host_matches(&config->ca.hosts, host));
}

static bool check_tunnel_port(const struct config *config, int port, struct error *error)
{
    const struct strings *ports = &config->serve.tunnel_ports;
    SCOPED char *text = text_format("%d", port);
    if (ports->count ? strings_contain(ports, text) : port == 443)
        return true;
    error_set(error, ERROR_FORBIDDEN, "a tunnel may not lead to port %d", port);
    return error_hint(error, "to allow this, list it in serve.tunnel_ports");
}

static bool open_tunnel(const struct mirror *mirror, struct exchange *exchange,
                        const struct url *url, struct error *error)
{
    const struct policy policy = policy_default(mirror);
    int fd = check_tunnel_port(mirror->config, url->port, error) &&
                     policy_allows_pass_through(&policy, error)
                 ? dial_tunnel(&policy, url, error)
                 : -1;
    if (fd >= 0)
        exchange_relay(exchange, fd);
    SCOPED char *subject = text_format("tunnel %s", url->host);
    if (fd >= 0) {
        journal_note(mirror->journal, subject, "", PASSED_THROUGH);
    } else {
        error_what(error, "cannot connect to %s", url->host);
        journal_note_failure(mirror->journal, subject, "", error);
    }
    return fd >= 0;
}

static bool route_connect(const struct server *server, struct exchange *exchange,
                          struct error *error)
{
    const struct mirror *mirror = server->mirror;
    const struct request *request = exchange_request(exchange);
    SCOPED_URL struct url url = {.path = text_copy("/")};
    if (request->tunnel)
        return error_set(error, ERROR_INPUT, "there is a CONNECT inside a CONNECT");
    if (!url_parse_authority(request->head.target, &url.host, &url.port, error))
        return false;
    if (!url.port)
        return error_set(error, ERROR_INPUT, "CONNECT takes HOST:PORT");

    bool own = request_target_is_own(&url, request, mirror->own_port);
    if (!choose_lock(server, request, NULL, !own, error))
        return false;
    bool tunnel = !own && is_tunnelled(mirror->config, url.host);
    url.tls = url.port != 80;
    SSL *session = NULL;
    if (!tunnel && (own || guard_check_name(mirror, &url, error)) &&
        (session = authority_session(server->authority, url.host, error))) {
        exchange_intercept(exchange, session);
        return true;
    }
    exchange_set_log_name(exchange, request->head.target);
    return (tunnel && open_tunnel(mirror, exchange, &url, error)) ||
           error_what(error, "cannot connect to %s", request->head.target);
}

static bool pass_download(const struct policy *policy, struct exchange *exchange,
                          const struct url *url, struct error *error)
{
    struct policy anonymous = *policy;
    anonymous.credentials = (struct strings){0};
    SCOPED_FILE_REQUEST struct file_request request = {0};
    packages_request(&request, &anonymous, url, exchange_headers(exchange));
    return file_pass(exchange, &request, policy, error);
}

/* An id such as X-Session-Id looks like a credential. If the config lists it, we ask without it. */
static void drop_ignored_credentials(struct policy *policy)
{
    const struct strings *ignored = &policy->mirror->config->upstream.ignore_headers;
    SCOPED_STRINGS struct strings all = policy->credentials;
    policy->credentials = (struct strings){0};
    for (size_t i = 0; i < all.count; i++) {
        SCOPED char *name = text_slice(all.items[i], strcspn(all.items[i], ":"));
        bool is_listed = false;
        for (size_t j = 0; j < ignored->count; j++)
            is_listed |= fnmatch(ignored->items[j], name, FNM_CASEFOLD) == 0;
        if (!is_listed || text_equal(name, "authorization") || text_equal(name, "cookie"))
            strings_add(&policy->credentials, all.items[i]);
    }
}

static void drop_cookies(struct strings *credentials)
{
    SCOPED_STRINGS struct strings all = *credentials;
    *credentials = (struct strings){0};
    for (size_t i = 0; i < all.count; i++)
        if (!text_after(all.items[i], "cookie: "))
            strings_add(credentials, all.items[i]);
}

/*
 * Many hosts give every visitor a cookie, which must not keep their packages out of the mirror. So
 * we ask for those without it first. If upstream refuses, the client's own request follows.
 */
static void drop_visitor_cookies(struct policy *policy, const struct package_call *call)
{
    const struct headers *headers = exchange_headers(call->exchange);
    if (!headers_get(headers, "Cookie"))
        return;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    packages_request(&request, policy, call->url, headers);
    if ((file_request_ignores_cookies(&request) || issued_cookies_came_with_files(headers)) &&
        issued_cookies_add_nothing(headers, &policy->credentials))
        drop_cookies(&policy->credentials);
    else if (!request.pin && !policy->frozen && policy_may_store_download(policy))
        issued_unpin_cookie_sources(headers, policy->mirror->journal); /* A grant will name them. */
}

static void serve_download(const struct policy *policy, struct exchange *exchange,
                           const struct url *url)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    struct error error;
    packages_request(&request, policy, url, exchange_headers(exchange));
    if (!file_serve(exchange, &request, &error))
        file_refuse(exchange, &request, &error);
}

static bool route_upstream(const struct server *server, const struct mirror *mirror,
                           struct exchange *exchange, const struct request_target *target,
                           struct error *error)
{
    const struct request *request = exchange_request(exchange);
    const struct request_head *head = &request->head;
    const struct url *url = &target->url;
    SCOPED_POLICY struct policy policy;
    policy_for_request(&policy, mirror, url, &head->headers);
    policy.without_adopted =
        !policy_uses_adopted(&policy) || !mirror_overlay(mirror) ||
        !(server->is_isolated || client_is_own_user(request, mirror->own_port));
    incidents_withhold(policy.credentials.count || policy.no_fallback);
    if (!guard_check_name(mirror, url, error) ||
        !node_check_chain(&mirror->name, headers_get(&head->headers, HOP_VIA), error))
        return false;

    enum git_endpoint endpoint = git_endpoint_of(head->method, url);
    if (relay_is_stream(&head->headers) && endpoint == GIT_ENDPOINT_NONE &&
        !lock_find_file(&mirror->lock, url) &&
        !lock_find_answer(&mirror->lock, url, exchange_is_head(exchange)))
        return relay_run(&policy, exchange, url, false, error);

    if (endpoint == GIT_ENDPOINT_OTHER)
        return relay_run(&policy, exchange, url, false, error);
    if (endpoint != GIT_ENDPOINT_NONE) {
        git_serve(&policy, exchange, url);
        return true;
    }

    SCOPED char *origin = request_target_origin(target, request, server->listener->url);
    struct package_call call = {&policy, exchange, url, origin};
    if (packages_is_download(&call)) {
        drop_ignored_credentials(&policy);
        drop_visitor_cookies(&policy, &call);
    } else {
        issued_forget_cookies(&head->headers);
    }
    enum package_result result =
        credentials_are_reusable(&policy.credentials) ? packages_serve(&call) : PACKAGE_OTHER;
    if (result == PACKAGE_ANSWERED)
        return true;
    if (result == PACKAGE_PASS || !packages_is_download(&call))
        return relay_run(&policy, exchange, url, false, error);
    if (!policy_may_store_download(&policy))
        return pass_download(&policy, exchange, url, error);
    serve_download(&policy, exchange, url);
    return true;
}

static bool route(const struct server *server, struct exchange *exchange, struct error *error)
{
    const struct request *request = exchange_request(exchange);
    if (text_equal(request->head.method, "CONNECT"))
        return route_connect(server, exchange, error);

    CLEANUP(request_target_free) struct request_target target = {0};
    if (!request_target_parse(&target, request, server->mirror->own_port, error))
        return error_what(error, "bad request from %s", address_text(&request->client).text);
    bool is_for_us = target.by_gateway || (target.page && !text_equal(target.page, "/-/health"));
    if (is_for_us && !access_check_host(server->mirror->config, request, error))
        return false;
    bool by_proxy = !target.page && !target.by_gateway && !request->tunnel;
    const struct mirror *mirror = choose_lock(server, request, target.lock, by_proxy, error);
    if (mirror && target.page) {
        pages_serve(server, exchange, &target);
        return true;
    }
    if (!mirror)
        return false;
    SCOPED char *display = url_display(&target.url);
    exchange_set_log_name(exchange, display);
    SCOPED char *prefix = target.by_gateway ? gateway_prefix(target.lock, target.token) : NULL;
    exchange_set_gateway(exchange, prefix);
    if (route_upstream(server, mirror, exchange, &target, error))
        return true;
    SCOPED char *subject = draft_file_subject(&target.url);
    error_what(error, "cannot fetch %s", display);
    journal_note_failure(mirror->journal, subject, "", error);
    return false;
}

void route_answer(const struct server *server, struct exchange *exchange)
{
    const struct headers *headers = exchange_headers(exchange);
    SCOPED_PEER_REQUEST struct peer_request peer = {0};
    struct sha256 subject;
    if (hop_is_from_peer(headers) && hop_read_hash(headers, HOP_SUBJECT, &subject))
        peer = peer_request_begin(&subject);
    struct error error;
    if (!route(server, exchange, &error))
        reply_error(exchange, &error);
    incidents_withhold(false);
}

/* The load balancer has routed our own request back to us, so this node must do the fetch. */
static bool answer_own_request(const struct mirror *mirror, struct exchange *exchange)
{
    const struct headers *headers = exchange_headers(exchange);
    if (!hop_is_from_peer(headers) || !node_is_in(&mirror->name, headers_get(headers, HOP_VIA)))
        return false;
    exchange_skip_log(exchange);
    exchange_start(exchange, &(struct response){HOP_STATUS_YOURS, .outcome = OUTCOME_PAGE});
    exchange_finish(exchange);
    return true;
}

/* Whether the request can be answered on the event loop: it needs no DNS, upstream or disk. */
static bool is_quick(const struct server *server, const struct request *request)
{
    const struct mirror *mirror = server->mirror;
    if (!text_equal(request->head.method, "CONNECT"))
        return !request->tunnel && text_equal(request->head.target, "/-/health");
    SCOPED char *host = NULL;
    int port = 0;
    return url_parse_authority(request->head.target, &host, &port, IGNORE_ERROR) &&
           port != mirror->own_port && port != request->balancer.front_port &&
           !is_tunnelled(mirror->config, host);
}

bool route_on_loop(const struct server *server, struct exchange *exchange)
{
    const struct request *request = exchange_request(exchange);
    struct error error;
    if (!access_admit(server->mirror->config, request, &error)) {
        reply_error(exchange, &error);
        return true;
    }
    if (replay_answer(exchange) || answer_own_request(server->mirror, exchange))
        return true;
    if (!is_quick(server, request))
        return false;
    route_answer(server, exchange);
    return true;
}
