/* `depmirror serve`: runs the server, reloads on SIGHUP, and drains on SIGTERM. */
#include "depmirror/cli/output.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/task.h"
#include "depmirror/base/version.h"
#include "depmirror/jobs/gc/gc.h"
#include "depmirror/jobs/saver.h"
#include "depmirror/server/bridges.h"
#include "depmirror/server/frontend.h"
#include "depmirror/server/resources.h"
#include "depmirror/server/traffic.h"

#include "depmirror/git/update/indexing.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_MS 15000
/* The tick while there are old generations to free. */
#define FAST_TICK_MS 500
#define DRAIN_TICK_MS 20

/* The config and the locks as loaded at one time. Each reload makes a new generation. */
struct generation {
    struct config config;
    struct mirror mirror;
    struct server server;
    struct auto_gc *auto_gc; /* while it is the current one */
    unsigned last_epoch;
    struct generation *earlier; /* kept while some task may be using it */
};

struct daemon {
    const struct invocation *invocation;
    struct listener listener;
    struct generation *current;
    struct frontend frontend;
    sigset_t signals;
};

static void free_generations(struct generation **latest)
{
    for (struct generation *generation; (generation = *latest); free(generation)) {
        *latest = generation->earlier;
        auto_gc_stop(&generation->auto_gc);
        server_close(&generation->server);
        mirror_close(&generation->mirror);
        config_free(&generation->config);
    }
}

static void daemon_free(struct daemon *daemon)
{
    free_generations(&daemon->current);
    listener_close(&daemon->listener);
}

static void keep_fixed_settings(struct config *config, const struct daemon *daemon)
{
    const struct config *first = &daemon->invocation->config;
    if (!text_equal(config->serve.listen, first->serve.listen) ||
        !text_equal(config->store.data, first->store.data) ||
        config->serve.threads != first->serve.threads ||
        (config->serve.docker && !daemon->listener.beyond_loopback))
        log_warning(
            "a change to serve.listen, serve.docker, serve.threads or store.data takes a restart");
    text_replace(&config->serve.listen, first->serve.listen);
    text_replace(&config->store.data, first->store.data);
}

/* Takes ownership of `config`. Returns NULL on failure. */
static struct generation *open_generation(const struct daemon *daemon, struct config *config,
                                          struct error *error)
{
    struct generation *generation = NEW(struct generation);
    generation->config = *config;
    *config = (struct config){0};
    if (!listener_check_rules(&daemon->listener, &generation->config, error) ||
        !mirror_open(&generation->mirror, &generation->config, daemon->listener.port, error) ||
        !server_open(&generation->server, &generation->mirror, &daemon->listener, error) ||
        !(generation->auto_gc = auto_gc_start(&generation->mirror, error)))
        free_generations(&generation);
    return generation;
}

static void reload(struct daemon *daemon)
{
    const struct invocation *invocation = daemon->invocation;
    CLEANUP(config_free) struct config config = {0};
    struct generation *generation = NULL;
    struct error error;
    if (config_load(&config, invocation->config_file, &invocation->overrides, &error)) {
        keep_fixed_settings(&config, daemon);
        generation = open_generation(daemon, &config, &error);
    }
    metric_add(generation ? METRIC_RELOADS : METRIC_FAILED_RELOADS, 1);
    if (!generation) {
        SCOPED char *cause = error_line(&error);
        error_set(&error, ERROR_INPUT, "%s", cause);
        error_what(&error, "cannot reload, so the old config and locks stay");
        error_hint(&error, "correct that, and send SIGHUP again");
        log_error(&error);
        return;
    }
    struct generation *old = generation->earlier = daemon->current;
    daemon->current = generation;
    frontend_switch(&daemon->frontend, &generation->server);
    auto_gc_stop(&old->auto_gc);
    mirror_retire(&old->mirror, &generation->mirror);
    server_retire(&old->server, &generation->mirror);
    old->last_epoch = task_end_epoch();
    log_set_format(generation->config.log.format);
    log_info("reloaded the config and the locks");
}

/* Returns the signal's number, or -1 on timeout. */
static int await_signal(const struct daemon *daemon, long milliseconds)
{
    struct timespec timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    return sigtimedwait(&daemon->signals, NULL, &timeout);
}

/* Returns the signal that stops the server. */
static int serve(struct daemon *daemon)
{
    for (;;) {
        const struct mirror *mirror = &daemon->current->mirror;
        saver_consider(mirror, false);
        int number = await_signal(daemon, mirror->store.outbox       ? SAVER_TICK_MS
                                          : daemon->current->earlier ? FAST_TICK_MS
                                                                     : TICK_MS);
        if (number == SIGTERM || number == SIGINT)
            return number;
        struct generation **unused = &daemon->current->earlier;
        while (*unused && !task_epoch_is_over((*unused)->last_epoch))
            unused = &(*unused)->earlier;
        free_generations(unused);
        if (number == SIGHUP)
            reload(daemon);
        traffic_sample();
        resources_trim_heap();
    }
}

static void drain(struct daemon *daemon)
{
    const atomic_size_t *count = &daemon->frontend.service.connection_count;
    int64_t timeout = daemon->current->config.serve.drain;
    listener_drain(daemon->frontend.acceptor, daemon->current->config.serve.balancer.count > 0);
    if (*count && timeout)
        log_info("draining %s, for up to %s", text_count(*count, "connection", "connections").text,
                 text_duration(timeout).text);
    int number = 0;
    for (int64_t deadline = clock_now() + timeout;
         clock_now() < deadline && number != SIGTERM && number != SIGINT &&
         (indexing_hurry_all() || saver_consider(&daemon->current->mirror, true) || *count);)
        number = await_signal(daemon, DRAIN_TICK_MS);
}

static void announce(const struct listener *listener, const struct config *config)
{
    SCOPED char *url =
        text_format("%s%s", listener->url, config->serve.loopback ? "" : "/-/token/TOKEN");
    printf("To send a shell's or a container's fetches through depmirror:\n"
           "  eval \"$(curl -fsS --noproxy '*' %s/-/setup.sh)\"\n"
           "That makes clients trust its CA, and sets:\n"
           "  export http_proxy=%s https_proxy=%s\n"
           "As root, it also adds the CA to the system's certificates.\n"
           "Or for git alone, with no CA:\n"
           "  git config --global url.%s/.insteadOf https://\n",
           url, listener->url, listener->url, url);
    struct address bridge;
    if (config->serve.docker && bridges_own_address(&bridge))
        printf("In a container on a bridge:\n  eval \"$(curl -fsS --noproxy '*' "
               "http://%s:%d/-/setup.sh)\"\n",
               address_text(&bridge).text, listener->port);
    else if (config->serve.docker)
        log_warning("there is no Docker or Podman bridge yet; containers can connect as soon as "
                    "there is one");
    fflush(stdout);
    log_info("the mirror is in %s%s%s", config->store.data,
             config->upstream.offline ? ", offline" : "", config->lock.frozen ? ", frozen" : "");
    log_info("depmirror " DEPMIRROR_VERSION " is listening on %s", listener->url);
}

enum exit_status command_serve(const struct invocation *invocation)
{
    CLEANUP(daemon_free) struct daemon daemon = {.invocation = invocation};
    sigemptyset(&daemon.signals);
    sigaddset(&daemon.signals, SIGTERM);
    sigaddset(&daemon.signals, SIGINT);
    sigaddset(&daemon.signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &daemon.signals, NULL);
    resources_share_allocator();
    log_enable(LOG_ALL);
    log_set_format(invocation->config.log.format);

    CLEANUP(config_free) struct config config = {0};
    struct error error;
    config_copy(&config, &invocation->config);
    if (!listener_open(&daemon.listener, &config, &error) ||
        !(daemon.current = open_generation(&daemon, &config, &error)) ||
        !frontend_start(&daemon.frontend, &daemon.current->server, &error))
        return output_failure(&error);

    traffic_sample();
    indexing_catch_up(&daemon.current->mirror.store, false);
    announce(&daemon.listener, &daemon.current->config);
    if (serve(&daemon) == SIGTERM)
        drain(&daemon);
    auto_gc_stop(&daemon.current->auto_gc);
    if (!frontend_stop(&daemon.frontend))
        _exit(EXIT_OK);
    return EXIT_OK;
}
