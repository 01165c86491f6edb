#include "depmirror/server/listener.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/task.h"
#include "depmirror/base/url.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WARNING_INTERVAL_MS 1000
#define ACCEPT_PAUSE_MICROSECONDS 100000

struct loop {
    struct connection_set connections;
    pthread_t thread;
    bool started;
};

struct acceptor {
    struct service *service;
    int64_t warned_at;
    struct event *readable;
    struct event *pause;
    struct loop *loops;
    size_t loop_count;
    size_t next_loop;
};

struct accepted {
    struct loop *loop;
    int fd;
    struct address address;
    int port;
};

char *listener_url(const char *listen, int port)
{
    struct url url = {.port = port};
    int configured_port = 0;
    INVARIANT(url_parse_authority(listen, &url.host, &configured_port, IGNORE_ERROR));
    if (text_equal(url.host, "0.0.0.0") || text_equal(url.host, "::"))
        text_replace(&url.host, "127.0.0.1");
    url.port = port ? port : configured_port;
    SCOPED char *authority = url_authority(&url);
    url_free(&url);
    return text_format("http://%s", authority);
}

bool listener_check_rules(const struct listener *listener, const struct config *config,
                          struct error *error)
{
    bool has_rule = config->serve.allow.count || config->serve.token.count || config->serve.docker;
    if (has_rule || (!listener->beyond_loopback && config->serve.loopback))
        return true;
    error_set(error, ERROR_INPUT, "%s, and no rule says who may use it",
              listener->beyond_loopback ? "other machines could reach it"
                                        : "serve.loopback is off");
    return error_hint(error, "for containers, add --docker; for a network, add "
                             "--set serve.allow=10.0.0.0/8; or set serve.token");
}

static bool bind_to(struct listener *listener, const struct addrinfo *place,
                    const struct config *config, struct error *error)
{
    struct address address;
    address_from_socket(&address, &listener->port, place->ai_addr);
    listener->beyond_loopback = !address_is_loopback(&address);
    if (!listener_check_rules(listener, config, error))
        return false;
    SCOPED_FD int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (place->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    struct sockaddr_storage bound = {0};
    if (fd < 0 || bind(fd, place->ai_addr, place->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)}) != 0) {
        error_set(error, ERROR_LOCAL, "%s", strerror(errno));
        return error_hint(error, "stop what uses that port, or choose another with --listen");
    }
    address_from_socket(&address, &listener->port, (struct sockaddr *)&bound);
    listener->url = listener_url(config->serve.listen, listener->port);
    listener->fd = fd;
    fd = -1;
    return true;
}

bool listener_open(struct listener *listener, const struct config *config, struct error *error)
{
    SCOPED char *host = NULL;
    int port = 0;
    *listener = (struct listener){0};
    INVARIANT(url_parse_authority(config->serve.listen, &host, &port, error));
    SCOPED char *service = text_format("%d", port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *places;
    struct address address;
    /* Bridges come and go, so listen on all addresses. Access control filters the clients. */
    if (config->serve.docker && address_of_host(&address, host) && address_is_loopback(&address))
        text_replace(&host, strchr(host, ':') ? "::" : "0.0.0.0");
    int failure =
        getaddrinfo(text_equal(host, "localhost") ? "127.0.0.1" : host, service, &hints, &places);
    if (failure) {
        error_set(error, ERROR_INPUT, "%s", gai_strerror(failure));
    } else {
        bind_to(listener, places, config, error);
        freeaddrinfo(places);
    }
    return listener->url || error_what(error, "cannot listen on %s", config->serve.listen);
}

void listener_close(struct listener *listener)
{
    if (listener->url)
        close(listener->fd);
    free(listener->url);
    *listener = (struct listener){0};
}

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    struct event_base *base = loop->connections.base;
    do {
        log_start_buffering();
        event_base_loop(base, EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY);
        log_flush();
    } while (!event_base_got_exit(base));
    connection_close_all(&loop->connections);
    return NULL;
}

static void on_accepted(evutil_socket_t unused, short what, void *argument)
{
    SCOPED struct accepted *accepted = argument;
    connection_open(&accepted->loop->connections, accepted->fd, &accepted->address, accepted->port);
}

static void reject_connection(struct acceptor *acceptor, int fd)
{
    static const char answer[] = "HTTP/1.1 503 depmirror: too many connections; raise "
                                 "serve.connections\r\nContent-Length: 0\r\nRetry-After: 1\r\n"
                                 "Connection: close\r\n\r\n";
    char request[8192];
    metric_add(METRIC_CONNECTIONS_REFUSED, 1);
    if (clock_now() - acceptor->warned_at >= WARNING_INTERVAL_MS) {
        acceptor->warned_at = clock_now();
        log_warning("refused a client: serve.connections is reached");
    }
    recv(fd, request, sizeof(request), 0); /* Closing with unread input would lose the answer. */
    send(fd, answer, sizeof(answer) - 1, MSG_NOSIGNAL);
    close(fd);
}

static void assign_connection(struct acceptor *acceptor, int fd, const struct sockaddr *peer)
{
    if (acceptor->service->connection_count >= acceptor->service->connection_limit) {
        reject_connection(acceptor, fd);
        return;
    }
    acceptor->service->connection_count++;
    struct accepted *accepted = NEW(struct accepted);
    accepted->loop = &acceptor->loops[acceptor->next_loop++ % acceptor->loop_count];
    accepted->fd = fd;
    address_from_socket(&accepted->address, &accepted->port, peer);
    if (accepted->loop == acceptor->loops)
        on_accepted(-1, 0, accepted);
    else
        INVARIANT(event_base_once(accepted->loop->connections.base, -1, EV_TIMEOUT, on_accepted,
                                  accepted, NULL) == 0);
}

static void on_readable(evutil_socket_t listening, short what, void *argument)
{
    struct acceptor *acceptor = argument;
    struct sockaddr_storage peer = {0};
    int fd = accept4(listening, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        assign_connection(acceptor, fd, (struct sockaddr *)&peer);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        log_warning("cannot accept a client for now: %s", strerror(errno));
        struct timeval pause = {.tv_usec = ACCEPT_PAUSE_MICROSECONDS};
        event_del(acceptor->readable);
        evtimer_add(acceptor->pause, &pause);
    }
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    const struct acceptor *acceptor = argument;
    event_add(acceptor->readable, NULL);
}

static bool start_loops(struct acceptor *acceptor, int64_t wanted, struct error *error)
{
    acceptor->loop_count = wanted ? (size_t)wanted : task_core_count();
    acceptor->loops = memory_alloc(acceptor->loop_count * sizeof(struct loop));
    for (size_t i = 0; i < acceptor->loop_count; i++) {
        struct loop *loop = &acceptor->loops[i];
        loop->connections = (struct connection_set){acceptor->service, .base = event_base_new()};
        if (loop->connections.base)
            errno = pthread_create(&loop->thread, NULL, run_loop, loop);
        loop->started = loop->connections.base && errno == 0;
        if (!loop->started)
            return error_errno(error, "cannot start an event loop");
    }
    return true;
}

static void on_drain(evutil_socket_t unused, short what, void *argument)
{
    struct loop *loop = argument;
    connection_drain_all(&loop->connections);
}

/* After shutdown() the socket no longer listens, so a new process can bind the port at once. */
static void on_stop_listening(evutil_socket_t unused, short what, void *argument)
{
    struct acceptor *acceptor = argument;
    event_del(acceptor->pause);
    event_del(acceptor->readable);
    shutdown(event_get_fd(acceptor->readable), SHUT_RDWR);
}

/* A load balancer would treat a closed port as a dead node, and cut the remaining transfers. */
void listener_drain(struct acceptor *acceptor, bool has_balancer)
{
    acceptor->service->draining = true;
    if (!has_balancer)
        event_base_once(acceptor->loops[0].connections.base, -1, EV_TIMEOUT, on_stop_listening,
                        acceptor, NULL);
    for (size_t i = 0; i < acceptor->loop_count; i++)
        event_base_once(acceptor->loops[i].connections.base, -1, EV_TIMEOUT, on_drain,
                        &acceptor->loops[i], NULL);
}

void listener_stop(struct acceptor *acceptor)
{
    /* The first loop hands connections to the others, so it must end first. */
    for (size_t i = 0; i < acceptor->loop_count; i++) {
        struct loop *loop = &acceptor->loops[i];
        if (loop->started) {
            event_base_loopexit(loop->connections.base, NULL);
            pthread_join(loop->thread, NULL);
        }
        if (i == 0 && acceptor->readable) {
            event_free(acceptor->pause);
            event_free(acceptor->readable);
        }
        if (loop->connections.base)
            event_base_free(loop->connections.base);
    }
    free(acceptor->loops);
    free(acceptor);
}

struct acceptor *listener_start(const struct listener *listener, const struct config *config,
                                struct service *service, struct error *error)
{
    INVARIANT(evthread_use_pthreads() == 0);
    struct acceptor *acceptor = NEW(struct acceptor);
    *acceptor = (struct acceptor){.service = service};
    if (!start_loops(acceptor, config->serve.threads, error)) {
        listener_stop(acceptor);
        return NULL;
    }
    struct event_base *base = acceptor->loops[0].connections.base;
    acceptor->pause = evtimer_new(base, on_pause_over, acceptor);
    acceptor->readable = event_new(base, listener->fd, EV_READ | EV_PERSIST, on_readable, acceptor);
    INVARIANT(acceptor->pause && acceptor->readable && event_add(acceptor->readable, NULL) == 0);
    return acceptor;
}
