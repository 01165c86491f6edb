#include "pages.h"

#include "depmirror/base/version.h"
#include "depmirror/http/hop.h"
#include "depmirror/http/reply.h"
#include "depmirror/upstream/transfer.h"

#include <string.h>

#define HTML "text/html; charset=utf-8"
#define PLAIN_TEXT "text/plain; charset=utf-8"

struct page_call {
    const struct server *server;
    const struct request_target *target;
    const struct request *request;
    struct contact contact;
    int status;
    struct error error; /* Set if the page function returns NULL. */
};

/* A page shows a client only the token that this client sent. */
static struct contact contact_for(const struct server *server, const struct request *request,
                                  const struct request_target *target)
{
    struct contact contact = {request_own_url(request, server->listener->url),
                              text_copy(target->lock),
                              target->token ? text_copy(target->token) : request_token(request)};
    if (!contact.token || !strings_contain(&server->mirror->config->serve.token, contact.token))
        text_replace(&contact.token, NULL);
    return contact;
}

static char *overview(struct page_call *call)
{
    SCOPED char *url = contact_gateway(&call->contact);
    return text_format("depmirror " DEPMIRROR_VERSION "\n\n"
                       "Set up a shell or a container:\n"
                       "  eval \"$(curl -fsS --noproxy '*' %s/-/setup.sh)\"\n\n"
                       "Or only git, which then needs no CA:\n"
                       "  git config --global url.%s/.insteadOf https://\n\n"
                       "The status page is %s/-/\n",
                       url, url, url);
}

static char *status(struct page_call *call)
{
    return status_page(call->server, &call->contact, call->target->query);
}

static char *health(struct page_call *call)
{
    /* After a 404, HAProxy's `disable-on-404` sends no new requests and lets the others finish. */
    bool leaving = call->server->service->draining && call->request->balancer.length;
    call->status = leaving ? 404 : 200;
    return text_copy(leaving ? "draining\n" : "ok\n");
}

static char *metrics(struct page_call *call)
{
    return prometheus_text(call->server);
}

/* Fails only if the tiers form a loop. Any other upstream failure becomes the page's last line. */
static char *tiers(struct page_call *call)
{
    const struct mirror *mirror = call->server->mirror;
    const char *chain = headers_get(&call->request->head.headers, HOP_VIA);
    struct error *error = &call->error;
    SCOPED char *own = node_display(mirror->name.text);
    if (!node_check_chain(&mirror->name, chain, error))
        return NULL;
    const struct policy policy = policy_default(mirror);
    if (!mirror->config->upstream.mirror || policy.offline)
        return text_format("%s\n", own);

    SCOPED_BUFFER struct buffer above = {0};
    SCOPED_PROGRESS struct progress progress = progress_new();
    if (transfer_list_tiers(&policy, chain, &progress, &above, error))
        return text_format("%s\n%s", own, buffer_text(&above));
    const char *loop = strstr(error->cause, NODE_LOOP_CAUSE);
    if (!loop)
        return text_format("%s\n(%s)\n", own, error->cause);
    memmove(error->cause, loop, strlen(loop) + 1);
    error->reply_status = 508;
    return NULL;
}

static char *ca(struct page_call *call)
{
    return text_copy(authority_pem(call->server->authority));
}

static char *setup(struct page_call *call)
{
    if (!call->contact.lock && call->server->named.count)
        call->contact.lock = text_copy(CONFIG_DEFAULT_LOCK);
    return client_setup_script(&call->contact, authority_pem(call->server->authority),
                               CLIENT_SETUP_APPLY);
}

static const struct page {
    const char *path;
    const char *type;
    char *(*make)(struct page_call *call);
} pages[] = {
    {"/-/", HTML, status},
    {"/-/health", PLAIN_TEXT, health},
    {"/-/metrics", PROMETHEUS_TYPE, metrics},
    {HOP_TIERS_PAGE, PLAIN_TEXT, tiers},
    {"/-/ca.pem", "application/x-pem-file", ca},
    {"/-/setup.sh", PLAIN_TEXT, setup},
    {"/", PLAIN_TEXT, overview},
};

static void send_page(const struct server *server, struct exchange *exchange,
                      const struct request_target *target, const struct page *page)
{
    const struct request *request = exchange_request(exchange);
    struct page_call call = {server, target, request,
                             .contact = contact_for(server, request, target), .status = 200};
    SCOPED char *body = page->make(&call);
    contact_free(&call.contact);
    if (!body) {
        reply_error(exchange, &call.error);
        return;
    }
    SCOPED_HEADERS struct headers headers = {0};
    headers_add(&headers, "Content-Type", page->type);
    headers_add(&headers, "Cache-Control", "no-store");
    headers_add(
        &headers, "Content-Security-Policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'");
    headers_add(&headers, "Referrer-Policy", "no-referrer");
    struct response response = {call.status, NULL, &headers, (int64_t)strlen(body), OUTCOME_PAGE};
    reply_send(exchange, &response, body);
}

void pages_serve(const struct server *server, struct exchange *exchange,
                 const struct request_target *target)
{
    const char *accepted = headers_get(exchange_headers(exchange), "Accept");
    bool is_browser = accepted && strstr(accepted, "text/html");
    const char *path = is_browser && text_equal(target->page, "/") ? "/-/" : target->page;
    const char *method = exchange_request(exchange)->head.method;
    size_t found = 0;
    while (found < COUNT_OF(pages) && !text_equal(pages[found].path, path))
        found++;
    if (found < COUNT_OF(pages))
        exchange_set_log_name(exchange, path);
    if (text_equal(path, "/-/health") && exchange_request(exchange)->balancer.length)
        exchange_skip_log(exchange);

    struct error error;
    SCOPED_HEADERS struct headers headers = {0};
    if (found == COUNT_OF(pages)) {
        error_set(&error, ERROR_INPUT, "there is no such page");
        error_hint(&error,
                   "there are /-/, /-/health, /-/metrics, /-/tiers, /-/ca.pem and /-/setup.sh");
        error.reply_status = 404;
    } else if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
        error_set(&error, ERROR_INPUT, "%s can only be read", path);
        error.reply_status = 405;
        headers_add(&headers, "Allow", "GET, HEAD");
    } else {
        send_page(server, exchange, target, &pages[found]);
        return;
    }
    reply_error_with(exchange, &error, &headers);
}
