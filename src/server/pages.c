#include "depmirror/server/pages.h"

#include "depmirror/base/version.h"
#include "depmirror/http/reply.h"
#include "depmirror/server/client_setup.h"
#include "depmirror/server/exposition.h"

#include <string.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* The address at which this client found us, which behind a port mapping only it knows. */
static char *url_for_client(const struct server *server, const struct exchange *exchange)
{
    const char *host = headers_get(&exchange_request(exchange)->head.headers, "Host");
    SCOPED_URL struct url url = {.port = 80};
    struct error ignored;
    if (!host || !url_parse_authority(host, &url.host, &url.port, &ignored))
        return text_copy(server->listener->url);
    return text_format(strchr(url.host, ':') ? "http://[%s]:%d" : "http://%s:%d", url.host,
                       url.port);
}

static char *overview(const struct server *server, const char *url, const char *lock)
{
    return text_format("depmirror " DEPMIRROR_VERSION "\n\n"
                       "Set up a shell or a container:\n"
                       "  eval \"$(curl -fsS %s/-/setup.sh)\"\n\n"
                       "Or only git, which then needs no CA:\n"
                       "  git config --global url.%s/.insteadOf https://\n",
                       url, url);
}

static char *health(const struct server *server, const char *url, const char *lock)
{
    return text_copy("ok\n");
}

static char *metrics(const struct server *server, const char *url, const char *lock)
{
    return exposition_text();
}

static char *ca(const struct server *server, const char *url, const char *lock)
{
    return text_copy(authority_pem(server->authority));
}

static char *setup(const struct server *server, const char *url, const char *lock)
{
    return client_setup_script(url, lock || !server->named.count ? lock : CONFIG_DEFAULT_LOCK,
                               authority_pem(server->authority), CLIENT_SETUP_APPLY);
}

void pages_serve(const struct server *server, struct exchange *exchange,
                 const struct destination *destination)
{
    const char *path = destination->page;
    static const struct {
        const char *path;
        const char *type;
        char *(*make)(const struct server *server, const char *url, const char *lock);
    } pages[] = {
        {"/", PLAIN_TEXT, overview},        {"/-/", PLAIN_TEXT, overview},
        {"/-/health", PLAIN_TEXT, health},  {"/-/ca.pem", "application/x-pem-file", ca},
        {"/-/setup.sh", PLAIN_TEXT, setup}, {"/-/metrics", EXPOSITION_TYPE, metrics},
    };
    const char *method = exchange_request(exchange)->head.method;
    size_t found = 0;
    while (found < COUNT_OF(pages) && !text_equal(pages[found].path, path))
        found++;
    if (found < COUNT_OF(pages))
        exchange_set_subject(exchange, path);

    struct error error;
    SCOPED_HEADERS struct headers headers = {0};
    if (found == COUNT_OF(pages)) {
        error_set(&error, ERROR_INPUT, "there is no such page");
        error_hint(&error, "there are /-/, /-/health, /-/metrics, /-/ca.pem and /-/setup.sh");
        error.status = 404;
    } else if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
        error_set(&error, ERROR_INPUT, "%s can only be read", path);
        error.status = 405;
        headers_add(&headers, "Allow", "GET, HEAD");
    } else {
        SCOPED char *url = url_for_client(server, exchange);
        SCOPED char *body = pages[found].make(server, url, destination->lock);
        reply_text(exchange, pages[found].type, body, strlen(body), OUTCOME_PAGE, NULL);
        return;
    }
    reply_error_with(exchange, &error, &headers);
}
