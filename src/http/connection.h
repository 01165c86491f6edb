/* The inside of a connection, which connection.c shares with connection_opening.c. */
#pragma once

#include "depmirror/http/connection.h"
#include "stream.h"

enum state {
    STATE_PROXY_HEADER, /* Waiting for a balancer's PROXY header. */
    STATE_NEW,          /* Waiting for the first byte, which tells TLS from plain HTTP. */
    STATE_HEAD,         /* Waiting for a request's head. */
    STATE_EXCHANGE,     /* Receiving the request's body, or sending the response. */
    STATE_SNIFF,        /* Like STATE_NEW, inside an intercepted CONNECT. */
    STATE_RELAY,        /* Relaying the bytes of a CONNECT tunnel. */
    STATE_LINGER,       /* Discarding input. A close with unread input would lose the response. */
    STATE_CLOSED,
};

struct connection {
    struct connection_set *set;
    LIST_ENTRY(connection) link;
    enum state state;
    struct event *wake;
    struct event *deadline;
    struct address address;
    int port;
    struct proxy_header proxy_header;
    uint64_t number;
    struct stream client;
    struct stream upstream; /* Open only in STATE_RELAY. */
    struct parser *parser;

    char *tunnel; /* the authority of an intercepted CONNECT */
    char *tunnel_authorization;
    char *tunnel_agent;  /* the User-Agent of that CONNECT, or NULL */
    SSL *tunnel_session; /* The session for an intercepted CONNECT, until TLS starts. */
    struct exchange *exchange;
    bool handled;    /* The handler has been called for `exchange`. */
    bool in_request; /* The end of the request has not been parsed yet. */
    size_t body_since_deadline;
    int64_t linger_began;
    bool in_head;
    bool encrypted;   /* The client uses TLS with the listener itself. */
    bool intercepted; /* TLS has begun inside the CONNECT */
    bool had_request; /* A request has arrived since TLS last started. */
};

/* Sends an error response to a bad request, without calling the handler. */
enum state connection_refuse(struct connection *connection, struct error *error);

/* connection_opening.c. Each step returns the next state. */
enum state connection_step_proxy_header(struct connection *connection);
enum state connection_step_new(struct connection *connection);
enum state connection_step_sniff(struct connection *connection);
