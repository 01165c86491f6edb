#include "connection.h"

#include "depmirror/base/clock.h"
#include "depmirror/http/hop.h"
#include "depmirror/http/reply.h"
#include "exchange_io.h"

#include "distrust.h"
#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

/* A client may send its whole body before it reads. We linger while it sends, up to a limit. */
#define LINGER_MS 2000
#define LINGER_LIMIT_MS 30000
/* The idle timeout while draining. It leaves time for the next request of a clone. */
#define DRAIN_IDLE_MS 1000
/* A request body must deliver this much in each `serve.timeout`, or it could last for ever. */
#define BODY_MINIMUM (16 << 10)
#define RELAY_IDLE_MS 3600000
/* A body up to this size is read before the handler is called, so the loop can answer at once. */
#define SMALL_BODY_LIMIT (64 << 10)
/* A client may send a request and close at once. The handler has this long to pass it on. */
#define PROBE_AFTER_MS 1000
#define FASTEST_HEARTBEAT_MS 50
#define SLOWEST_HEARTBEAT_MS 60000

static void set_deadline(struct connection *connection, int64_t milliseconds)
{
    struct timeval delay = {milliseconds / 1000, milliseconds % 1000 * 1000};
    evtimer_add(connection->deadline, &delay);
}

static enum state await_client(struct connection *connection, enum state state)
{
    connection->body_since_deadline = 0;
    set_deadline(connection, connection->set->service->timeout);
    return state;
}

static enum state await_request(struct connection *connection)
{
    await_client(connection, STATE_HEAD);
    if (connection->set->service->draining)
        set_deadline(connection, DRAIN_IDLE_MS);
    return STATE_HEAD;
}

static enum state linger(struct connection *connection)
{
    stream_shutdown(&connection->client);
    set_deadline(connection, LINGER_MS);
    connection->linger_began = clock_now();
    return STATE_LINGER;
}

static enum parser_event parse(struct connection *connection, struct buffer *body,
                               struct error *error)
{
    struct evbuffer *input = connection->client.input;
    struct evbuffer_iovec chunk;
    enum parser_event event = PARSER_MORE;
    while (event == PARSER_MORE && evbuffer_get_length(input) > 0) {
        evbuffer_peek(input, -1, NULL, &chunk, 1);
        size_t used;
        event = parser_feed(connection->parser, chunk.iov_base, chunk.iov_len, &used, body, error);
        evbuffer_drain(input, used);
    }
    return event;
}

static struct tls_client tls_client_of(const struct connection *connection)
{
    return (struct tls_client){&connection->client, &connection->address,
                               connection->intercepted ? connection->tunnel : NULL,
                               connection->tunnel_agent};
}

static void begin_exchange(struct connection *connection, const struct request_head *head)
{
    const char *authorization = connection->tunnel
                                    ? connection->tunnel_authorization
                                    : headers_get(&head->headers, "Proxy-Authorization");
    struct request request = {*head,
                              connection->address,
                              text_copy(connection->tunnel),
                              text_copy(authorization),
                              connection->intercepted,
                              connection->encrypted,
                              .connection = connection->number,
                              .client_port = connection->port,
                              .balancer = connection->proxy_header,
                              .received_at = connection->client.received_at};
    connection->exchange = exchange_new(&request, connection->wake);
    connection->handled = false;
    if (connection->intercepted && !connection->had_request)
        distrust_note_request(tls_client_of(connection));
    connection->had_request = true;
    connection->in_head = false;
}

static void end_exchange(struct connection *connection)
{
    if (!connection->exchange)
        return;
    if (!connection->handled)
        exchange_release(connection->exchange);
    exchange_detach(connection->exchange, stream_unsent(&connection->client));
    connection->exchange = NULL;
}

enum state connection_refuse(struct connection *connection, struct error *error)
{
    end_exchange(connection);
    begin_exchange(connection, &(struct request_head){.method = "-"});
    connection->in_request = false;
    connection->handled = true;
    error_what(error, "bad request from %s", address_text(&connection->address).text);
    if (connection->tunnel)
        error_hint(error, "if %s does not speak HTTP, list it in serve.tunnel", connection->tunnel);
    error_hint(error, "depmirror speaks plain HTTP/1.1 here, so its URL starts with http://");
    reply_error(connection->exchange, error);
    exchange_release(connection->exchange);
    return STATE_EXCHANGE;
}

static bool has_small_body(const struct request_head *head)
{
    return head->body_length >= 0 && head->body_length <= SMALL_BODY_LIMIT;
}

static enum state step_head(struct connection *connection)
{
    struct error error;
    connection->in_head |= evbuffer_get_length(connection->client.input) > strlen("\r\n");
    enum parser_event event = parse(connection, NULL, &error);
    if (event == PARSER_ERROR)
        return connection_refuse(connection, &error);
    if (event != PARSER_HEAD)
        return connection->client.ended ? STATE_CLOSED : STATE_HEAD;

    struct request_head head;
    parser_take_head(connection->parser, &head);
    begin_exchange(connection, &head);
    if (!head.http_1_0 && headers_have_member(&head.headers, "Expect", "100-continue")) {
        /* Upstream may refuse a large body before it is sent. */
        if (has_small_body(&head))
            evbuffer_add_printf(connection->client.output, "HTTP/1.1 100 Continue\r\n\r\n");
        else
            exchange_defer_continue(connection->exchange);
    }
    connection->in_request = true;
    if (head.body_length)
        await_client(connection, STATE_EXCHANGE);
    return STATE_EXCHANGE;
}

static void call_handler(struct connection *connection)
{
    const struct service *service = connection->set->service;
    const struct request_head *head = &exchange_request(connection->exchange)->head;
    if (connection->handled || (connection->in_request && has_small_body(head)))
        return;
    connection->handled = true;
    exchange_set_fingerprint(connection->exchange);
    service->handle(service->context, connection->exchange);
}

/*
 * Schedules a 102 response if the client is a mirror that asked for heartbeats. They let it tell a
 * slow fetch from a dead link.
 */
static bool set_heartbeat(struct connection *connection)
{
    const char *value = headers_get(exchange_headers(connection->exchange), HOP_HEARTBEAT);
    uint64_t interval;
    if (!value || !text_to_number(value, &interval))
        return false;
    set_deadline(connection,
                 (int64_t)MIN(MAX(interval, FASTEST_HEARTBEAT_MS), SLOWEST_HEARTBEAT_MS));
    return true;
}

static void send_heartbeat(struct connection *connection)
{
    if (exchange_has_started(connection->exchange) || !set_heartbeat(connection) ||
        stream_unsent(&connection->client))
        return;
    evbuffer_add_printf(connection->client.output, "HTTP/1.1 102 Processing\r\n%s\r\n",
                        exchange_has_advanced(connection->exchange) ? HOP_ADVANCING ": 1\r\n" : "");
    event_active(connection->wake, 0, 0);
}

static enum state receive_body(struct connection *connection)
{
    if (!exchange_has_room(connection->exchange)) {
        evtimer_del(connection->deadline);
        return STATE_EXCHANGE;
    }
    SCOPED_BUFFER struct buffer body = {0};
    struct error error;
    enum parser_event event = parse(connection, &body, &error);
    if (event == PARSER_ERROR)
        return exchange_has_started(connection->exchange) ? STATE_CLOSED
                                                          : connection_refuse(connection, &error);
    connection->in_request = event != PARSER_END;
    exchange_feed(connection->exchange, &body, event == PARSER_END);
    connection->body_since_deadline += body.length;
    if (!connection->in_request) {
        if (!set_heartbeat(connection))
            evtimer_del(connection->deadline);
        return STATE_EXCHANGE;
    }
    if (connection->client.ended)
        return STATE_CLOSED;
    if (connection->body_since_deadline >= BODY_MINIMUM ||
        !evtimer_pending(connection->deadline, NULL))
        await_client(connection, STATE_EXCHANGE);
    return STATE_EXCHANGE;
}

/* After a 101, all that the client sends goes to the handler. */
static void receive_upgraded(struct connection *connection)
{
    struct stream *client = &connection->client;
    struct exchange *exchange = connection->exchange;
    if (!exchange || connection->in_request || !exchange_is_upgraded(exchange) ||
        (!client->failed && !exchange_has_room(exchange)))
        return;
    struct buffer bytes = {(char *)evbuffer_pullup(client->input, -1),
                           .length = evbuffer_get_length(client->input)};
    exchange_feed(exchange, &bytes, client->ended);
    evbuffer_drain(client->input, bytes.length);
}

static enum state finish_response(struct connection *connection)
{
    struct after_response next = exchange_take_after_response(connection->exchange);
    if (next.session) {
        const struct request *request = exchange_request(connection->exchange);
        text_replace(&connection->tunnel, request->head.target);
        text_replace(&connection->tunnel_authorization, request->proxy_authorization);
        text_replace(&connection->tunnel_agent, headers_get(&request->head.headers, "User-Agent"));
        connection->tunnel_session = next.session;
    }
    end_exchange(connection);
    if (next.relay_fd >= 0) {
        stream_open(&connection->upstream, next.relay_fd, connection->wake);
        return STATE_RELAY;
    }
    if (next.close || connection->in_request)
        return linger(connection);
    return next.session ? await_client(connection, STATE_SNIFF) : await_request(connection);
}

/* Without this, a client that has closed would keep its place for as long as upstream is silent. */
static void notice_departure(struct connection *connection)
{
    const struct request *request = exchange_request(connection->exchange);
    if (!connection->client.ended || connection->in_request ||
        exchange_is_upgraded(connection->exchange))
        return;
    stream_watch_for_reset(&connection->client);
    if (clock_now() - request->began >= PROBE_AFTER_MS &&
        !headers_get(&request->head.headers, HOP_HEARTBEAT))
        exchange_probe_client(connection->exchange, &connection->client);
}

static enum state step_exchange(struct connection *connection)
{
    struct stream *client = &connection->client;
    if (connection->in_request && receive_body(connection) == STATE_CLOSED)
        return STATE_CLOSED;
    call_handler(connection);
    receive_upgraded(connection);
    notice_departure(connection);

    stream_flush(client);
    enum exchange_state state = EXCHANGE_MORE;
    while (state == EXCHANGE_MORE && !stream_unsent(client)) {
        state = exchange_drain(connection->exchange, client);
        stream_flush(client);
    }
    if (client->failed)
        return STATE_CLOSED;
    if (state == EXCHANGE_BUSY || stream_unsent(client))
        return STATE_EXCHANGE;
    if (state == EXCHANGE_COMPLETE)
        return finish_response(connection);
    /* To an HTTP/1.0 client, an orderly close may be what marks the end of the body. */
    if (exchange_request(connection->exchange)->head.http_1_0)
        stream_reset_on_close(client);
    return STATE_CLOSED;
}

static enum state step_relay(struct connection *connection)
{
    bool sent = stream_relay(&connection->client, &connection->upstream);
    bool received = stream_relay(&connection->upstream, &connection->client);
    set_deadline(connection, RELAY_IDLE_MS);
    if (received && connection->upstream.failed)
        stream_reset_on_close(&connection->client);
    return (sent && received) || connection->client.failed ? STATE_CLOSED : STATE_RELAY;
}

static enum state step_linger(struct connection *connection)
{
    size_t length = evbuffer_get_length(connection->client.input);
    if (length && clock_now() - connection->linger_began < LINGER_LIMIT_MS)
        set_deadline(connection, LINGER_MS);
    evbuffer_drain(connection->client.input, length);
    return connection->client.ended ? STATE_CLOSED : STATE_LINGER;
}

static void destroy(struct connection *connection)
{
    end_exchange(connection);
    stream_close(&connection->client);
    stream_close(&connection->upstream);
    event_free(connection->wake);
    event_free(connection->deadline);
    parser_free(connection->parser);
    SSL_free(connection->tunnel_session);
    free(connection->tunnel);
    free(connection->tunnel_authorization);
    free(connection->tunnel_agent);
    LIST_REMOVE(connection, link);
    connection->set->service->connection_count--;
    free(connection);
}

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
    static enum state (*const steps[])(struct connection *) = {
        [STATE_HEAD] = step_head,
        [STATE_EXCHANGE] = step_exchange,
        [STATE_SNIFF] = connection_step_sniff,
        [STATE_NEW] = connection_step_new,
        [STATE_RELAY] = step_relay,
        [STATE_LINGER] = step_linger,
        [STATE_PROXY_HEADER] = connection_step_proxy_header,
    };
    struct connection *connection = argument;
    struct stream *client = &connection->client;
    enum state before;
    do {
        before = connection->state;
        connection->state = client->failed ? STATE_CLOSED : steps[before](connection);
    } while (connection->state != before && connection->state != STATE_CLOSED);

    if (connection->state != STATE_CLOSED) {
        stream_update_reading(client);
        return;
    }
    if (client->session && !connection->had_request)
        distrust_note_close(tls_client_of(connection));
    receive_upgraded(connection); /* The last message may have come with the end of TLS. */
    destroy(connection);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct connection *connection = argument;
    if (connection->exchange && !connection->in_request &&
        headers_get(exchange_headers(connection->exchange), HOP_HEARTBEAT)) {
        send_heartbeat(connection);
        return;
    }
    bool unanswered =
        connection->exchange ? !exchange_has_started(connection->exchange) : connection->in_head;
    if (unanswered) {
        struct error error;
        error_set(&error, ERROR_INPUT, "its request took too long to arrive");
        error_hint(&error, "if the link is that slow, raise serve.timeout");
        error.reply_status = 408;
        connection->state = connection_refuse(connection, &error);
        event_active(connection->wake, 0, 0);
        return;
    }
    if (connection->state == STATE_HEAD)
        stream_shutdown(&connection->client);
    destroy(connection);
}

void connection_open(struct connection_set *set, int fd, const struct address *client, int port)
{
    struct connection *connection = NEW(struct connection);
    connection->set = set;
    static _Atomic uint64_t opened;
    connection->number = ++opened;
    connection->address = *client;
    connection->port = port;
    connection->parser = parser_new();
    connection->wake = event_new(set->base, -1, 0, on_wake, connection);
    connection->deadline = evtimer_new(set->base, on_deadline, connection);
    INVARIANT(connection->wake && connection->deadline);
    LIST_INSERT_HEAD(&set->members, connection, link);
    bool balanced = set->service->is_balancer(set->service->context, client);
    connection->state = await_client(connection, balanced ? STATE_PROXY_HEADER : STATE_NEW);
    stream_open(&connection->client, fd, connection->wake);
}

void connection_drain_all(struct connection_set *set)
{
    for (struct connection *each = LIST_FIRST(&set->members); each; each = LIST_NEXT(each, link))
        if (!each->in_head && each->state <= STATE_HEAD)
            set_deadline(each, DRAIN_IDLE_MS);
}

void connection_close_all(struct connection_set *set)
{
    for (struct connection *each = LIST_FIRST(&set->members), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->exchange)
            stream_reset_on_close(&each->client);
        destroy(each);
    }
}
