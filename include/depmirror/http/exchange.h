/*
 * One HTTP request and its response: the interface between a connection and a request handler.
 *
 * The connection stays on its event loop, but the handler may run on any thread. The handler must
 * call exchange_release() exactly once. If the response is not finished by then, the connection is
 * closed, so that the client cannot mistake the response for a complete one.
 */
#pragma once

#include "depmirror/base/progress.h"
#include "depmirror/http/parser.h"
#include "depmirror/http/proxy_protocol.h"
#include "depmirror/http/request_stats.h"

#include <openssl/ossl_typ.h>
#include <sys/types.h>

#define LENGTH_UNKNOWN (-1)

struct request {
    struct request_head head;
    struct address client;
    char *tunnel;              /* "host:port" of the enclosing CONNECT, or NULL. */
    char *proxy_authorization; /* From the request, or from the enclosing CONNECT. May be NULL. */
    bool tls;                  /* The client uses TLS inside the CONNECT. */
    bool encrypted;            /* The client uses TLS with the listener itself. */
    uint64_t connection;       /* The connection's serial number, never 0. */
    int client_port;
    struct proxy_header balancer; /* The PROXY header, which sets `client`. Zeroed if none. */
    int64_t began;
    int64_t received_at; /* By clock_now_ns(). The client sent the request before this time. */
    /* The key for http/replay.h: equal for identical requests. NULL if the body is large. */
    char *fingerprint;
};

struct exchange;

const struct request *exchange_request(const struct exchange *exchange);
const struct headers *exchange_headers(const struct exchange *exchange);
bool exchange_is_head(const struct exchange *exchange);
/* Sets the text, usually a URL, that names this request in the log. It must contain no secret. */
void exchange_set_log_name(struct exchange *exchange, const char *log_name);
/* What comes before /HOST/PATH for a gateway request, often ""; NULL for other requests. */
void exchange_set_gateway(struct exchange *exchange, const char *prefix);
const char *exchange_gateway(const struct exchange *exchange);
/* Leaves the request out of the log and the statistics. Used for a fleet's internal requests. */
void exchange_skip_log(struct exchange *exchange);
char *exchange_copy_log_name(struct exchange *exchange);
/* Reads the request's body, and may block. Returns 0 at the end, or -1 if it was cut short. */
ssize_t exchange_read(struct exchange *exchange, void *data, size_t size);
#define EXCHANGE_READ_LATER (-2)
/* Like exchange_read(), but returns EXCHANGE_READ_LATER in place of blocking. */
ssize_t exchange_try_read(struct exchange *exchange, void *data, size_t size);
/* A borrowed descriptor that becomes readable when exchange_try_read() has news. -1 on failure. */
int exchange_body_signal(struct exchange *exchange);
/* Whether the client holds its body back until the first read, with "Expect: 100-continue". */
bool exchange_awaits_continue(struct exchange *exchange);
/* Puts back body bytes that were read, so that another handler can read them. */
void exchange_unread(struct exchange *exchange, const struct buffer *data);
/* Takes a file that holds the whole body, for a handler that may run again. The default is -1. */
void exchange_keep_spooled_body(struct exchange *exchange, int fd);
int exchange_spooled_body(const struct exchange *exchange);

struct response {
    int status;
    const char *reason;            /* NULL for the standard reason phrase. */
    const struct headers *headers; /* Without Content-Length and the like. May be NULL. */
    int64_t length;                /* or LENGTH_UNKNOWN */
    enum outcome outcome;
};

/*
 * After the status 101, the request's body continues with all that the client sends, and the
 * response's body is sent without framing.
 */
void exchange_start(struct exchange *exchange, const struct response *response);
/* Changes the outcome that is logged, after the response has started. */
void exchange_set_outcome(struct exchange *exchange, enum outcome outcome);
/* Records the progress of the fetch that the request waits for, for the log and for heartbeats. */
void exchange_note_progress(struct exchange *exchange, const struct progress_report *report);
/* Whether that fetch has made progress since the last call. */
bool exchange_has_advanced(struct exchange *exchange);
bool exchange_has_started(struct exchange *exchange);
/* Blocks while the send queue is full, so a first write never blocks. False if the client left. */
bool exchange_write(struct exchange *exchange, const void *data, size_t length);
/*
 * Sends a range of a file, and never blocks. Later calls can extend the range as the file grows,
 * and an exchange_write() that follows goes out at the end of one of those ranges. Duplicates
 * `fd`. Returns false if the client has left.
 */
bool exchange_send_file(struct exchange *exchange, int fd, uint64_t start, uint64_t end);
void exchange_finish(struct exchange *exchange);
bool exchange_is_abandoned(struct exchange *exchange);
/* Blocks until the response is sent (true) or the client has left (false). */
bool exchange_await_delivery(struct exchange *exchange);

/*
 * These accept a CONNECT. The first reads HTTP requests inside the tunnel, and the second relays
 * its bytes. They take ownership of `session` and `upstream_fd`.
 */
void exchange_intercept(struct exchange *exchange, SSL *session);
void exchange_relay(struct exchange *exchange, int upstream_fd);

void exchange_release(struct exchange *exchange);
