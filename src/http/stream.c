#include "depmirror/http/stream.h"

#include "depmirror/base/fs.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#define BUFFER_LIMIT (64 << 10)
/* Generous, because a client may stop reading while it unpacks what it has. */
#define WRITE_TIMEOUT_SECONDS 600

static void on_data(struct bufferevent *events, void *argument)
{
    const struct stream *stream = argument;
    event_active(stream->wake, 0, 0);
}

static void on_event(struct bufferevent *events, short what, void *argument)
{
    struct stream *stream = argument;
    if (what == (BEV_EVENT_EOF | BEV_EVENT_READING) && !stream->session)
        stream->ended = true;
    else if (what & (BEV_EVENT_EOF | BEV_EVENT_ERROR | BEV_EVENT_TIMEOUT))
        stream->ended = stream->failed = true;
    /* libevent queues SSL_get_error()'s code along with the real errors. */
    for (unsigned long code; stream->session && (code = bufferevent_get_openssl_error(events));)
        if (ERR_GET_LIB(code) == ERR_LIB_SSL)
            stream->tls_error = code;
    event_active(stream->wake, 0, 0);
}

static void attach(struct stream *stream, struct bufferevent *events)
{
    if (stream->events)
        bufferevent_free(stream->events);
    stream->events = events;
    stream->input = bufferevent_get_input(events);
    stream->output = bufferevent_get_output(events);
    bufferevent_setcb(events, on_data, on_data, on_event, stream);
    bufferevent_set_timeouts(events, NULL, &(struct timeval){.tv_sec = WRITE_TIMEOUT_SECONDS});
    bufferevent_set_max_single_write(events, 1 << 20);
    bufferevent_enable(events, EV_READ | EV_WRITE);
}

bool stream_open(struct stream *stream, int fd, struct event *wake)
{
    *stream = (struct stream){.fd = fd, .wake = wake};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    struct bufferevent *events = bufferevent_socket_new(event_get_base(wake), fd, 0);
    if (!events) {
        fs_close(&stream->fd);
        return false;
    }
    attach(stream, events);
    return true;
}

/* Runs the handshake over what was already read, then leaves the rest to the socket. */
static bool begin_handshake(struct stream *stream)
{
    SSL *session = stream->session;
    int length = (int)evbuffer_get_length(stream->input);
    BIO *early = BIO_new(BIO_s_mem());
    if (!early)
        return false;
    SSL_set0_rbio(session, early);
    if (BIO_write(early, evbuffer_pullup(stream->input, -1), length) != length ||
        !SSL_set_wfd(session, stream->fd))
        return false;

    ERR_clear_error();
    int reason = SSL_get_error(session, SSL_accept(session));
    stream->tls_error = ERR_get_error();
    return (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE) &&
           SSL_set_rfd(session, stream->fd);
}

void stream_start_tls(struct stream *stream, SSL *session)
{
    stream->session = session;
    struct bufferevent *events = NULL;
    /* "Open", because libevent would reset a session that it is told to accept. */
    if (begin_handshake(stream))
        events = bufferevent_openssl_socket_new(event_get_base(stream->wake), stream->fd, session,
                                                BUFFEREVENT_SSL_OPEN, 0);
    if (events)
        attach(stream, events);
    else
        stream->ended = stream->failed = true;
}

void stream_pace(struct stream *stream)
{
    /* Not a watermark: at one, libevent 2.1 calls back without pause. */
    bool wanted = !stream->ended && evbuffer_get_length(stream->input) < BUFFER_LIMIT;
    bool enabled = bufferevent_get_enabled(stream->events) & EV_READ;
    if (wanted && !enabled)
        bufferevent_enable(stream->events, EV_READ);
    else if (!wanted && enabled)
        bufferevent_disable(stream->events, EV_READ);
}

void stream_shut(struct stream *stream)
{
    if (stream->shut)
        return;
    if (stream->session && SSL_is_init_finished(stream->session))
        SSL_shutdown(stream->session);
    ERR_clear_error();
    shutdown(stream->fd, SHUT_WR);
    stream->shut = true;
}

void stream_reset_on_close(struct stream *stream)
{
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

void stream_close(struct stream *stream)
{
    if (!stream->events)
        return;
    bufferevent_free(stream->events);
    SSL_free(stream->session);
    fs_close(&stream->fd);
    *stream = (struct stream){.fd = -1};
}

bool stream_relay(struct stream *from, struct stream *to)
{
    if (evbuffer_get_length(to->output) < BUFFER_LIMIT)
        evbuffer_add_buffer(to->output, from->input);
    stream_pace(from);
    if (from->ended && !evbuffer_get_length(from->input) && !evbuffer_get_length(to->output))
        stream_shut(to);
    return to->shut || to->failed;
}
