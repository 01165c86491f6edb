#include "depmirror/cli/output.h"

#include "depmirror/base/log.h"
#include "depmirror/base/version.h"
#include "depmirror/jobs/collector.h"
#include "depmirror/server/server.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void announce(const struct listener *listener)
{
    printf("To send a shell's or a container's fetches through depmirror:\n"
           "  eval \"$(curl -fsS %s/-/setup.sh)\"\n"
           "which trusts its CA, and sets:\n"
           "  export http_proxy=%s https_proxy=%s\n"
           "Or for git alone, with no CA:\n"
           "  git config --global url.%s/.insteadOf https://\n",
           listener->url, listener->url, listener->url, listener->url);
    fflush(stdout);
    log_info("depmirror " DEPMIRROR_VERSION " is listening on %s", listener->url);
}

static enum exit_status run(const struct invocation *invocation)
{
    const struct config *config = &invocation->config;
    CLEANUP(listener_close) struct listener listener = {0};
    CLEANUP(mirror_close) struct mirror mirror = {0};
    CLEANUP(server_close) struct server server = {0};
    CLEANUP(collector_stop) struct collector *collector = NULL;
    struct error error;
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    log_enable(LOG_ALL);
    if (!listener_open(&listener, config, &error) ||
        !mirror_open(&mirror, config, listener.port, &error) ||
        !server_open(&server, &mirror, &listener, &error) ||
        !(collector = collector_start(&mirror, &error)) || !server_start(&server, &error))
        return output_failure(&error);

    log_info("the mirror is in %s%s%s", mirror.store.root,
             config->upstream.offline ? ", offline" : "", config->lock.frozen ? ", frozen" : "");
    announce(&listener);
    sigwait(&stop_signals, &(int){0});
    collector_stop(&collector);
    if (!server_stop(&server))
        _exit(EXIT_OK);
    return EXIT_OK;
}

const struct cli_command command_serve = {
    "serve", "serve [--listen HOST:PORT]", "run the proxy in the foreground", TAKES_LISTEN, run,
};
