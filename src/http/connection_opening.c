/* What comes before the first request: a balancer's PROXY header, and the start of TLS. */
#include "connection.h"

#include <event2/buffer.h>
#include <openssl/ssl.h>

#define TLS_HANDSHAKE_RECORD 0x16

static void start_tls(struct connection *connection, SSL *session)
{
    connection->had_request = false;
    stream_start_tls(&connection->client, session);
}

enum state connection_step_proxy_header(struct connection *connection)
{
    unsigned char start[PROXY_HEADER_LIMIT];
    struct proxy_header proxy_header;
    ssize_t length = evbuffer_copyout(connection->client.input, start, sizeof(start));
    enum proxy_header_result result =
        proxy_header_parse(&proxy_header, start, (size_t)MAX(length, 0));
    if (result == PROXY_HEADER_MORE)
        return connection->client.ended ? STATE_CLOSED : STATE_PROXY_HEADER;
    if (result == PROXY_HEADER_ERROR) {
        struct error error;
        error_set(&error, ERROR_INPUT,
                  "it is in serve.balancer, and did not begin with the PROXY protocol");
        error_hint(&error, "give HAProxy's server lines send-proxy-v2, or go through the balancer");
        return connection_refuse(connection, &error);
    }
    evbuffer_drain(connection->client.input, proxy_header.length);
    connection->proxy_header = proxy_header;
    if (proxy_header.has_addresses)
        connection->address = proxy_header.client;
    return STATE_NEW;
}

enum state connection_step_new(struct connection *connection)
{
    const struct service *service = connection->set->service;
    unsigned char first;
    if (evbuffer_copyout(connection->client.input, &first, 1) != 1)
        return connection->client.ended ? STATE_CLOSED : STATE_NEW;
    SSL *session = first == TLS_HANDSHAKE_RECORD ? service->offer_tls(service->context) : NULL;
    connection->encrypted = session != NULL;
    if (session)
        start_tls(connection, session);
    return STATE_HEAD;
}

enum state connection_step_sniff(struct connection *connection)
{
    unsigned char first;
    if (evbuffer_copyout(connection->client.input, &first, 1) != 1)
        return connection->client.ended ? STATE_CLOSED : STATE_SNIFF;
    connection->intercepted = first == TLS_HANDSHAKE_RECORD;
    if (connection->intercepted)
        start_tls(connection, connection->tunnel_session);
    else
        SSL_free(connection->tunnel_session);
    connection->tunnel_session = NULL;
    return STATE_HEAD;
}
