#include "depmirror/cli/output.h"

#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/base/version.h"
#include "depmirror/server/listener.h"
#include "depmirror/server/route.h"
#include "depmirror/store/claim.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define STOP_PATIENCE_MS 3000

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

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool serve(const struct mirror *mirror, const struct listener *listener, struct error *error)
{
    SCOPED char *port = text_format("%d", listener->port);
    SCOPED_CLAIM struct claim presence = {0};
    struct error ignored; /* it only spares a sync from taking us for its parent proxy */
    if (!claim_is_held(&mirror->store, CLAIM_SERVER, port))
        claim_take(&presence, &mirror->store, CLAIM_SERVER, port, &ignored);

    struct server server = {mirror, authority_open(&mirror->store, error), listener->url};
    struct service service = {route_request, &server, .timeout = mirror->config->serve.timeout};
    if (!server.authority)
        return false;
    log_info("the mirror is in %s%s%s", mirror->store.root,
             mirror->config->upstream.offline ? ", offline" : "",
             mirror->config->lock.frozen ? ", frozen" : "");
    bool served = listener_run(listener, mirror->config, &service, announce, error);

    /* A task that waits for another process's lock cannot be woken, and the store needs no more. */
    if (!task_stop_all(STOP_PATIENCE_MS))
        _exit(EXIT_OK);
    authority_close(server.authority);
    return served;
}

static enum exit_status run(const struct invocation *invocation)
{
    CLEANUP(listener_close) struct listener listener = {0};
    CLEANUP(mirror_close) struct mirror mirror = {0};
    struct error error;
    log_enable();
    allow_many_descriptors();
    if (listener_open(&listener, &invocation->config, &error) &&
        mirror_open(&mirror, &invocation->config, listener.port, &error) &&
        serve(&mirror, &listener, &error))
        return EXIT_OK;
    return output_failure(&error);
}

const struct cli_command command_serve = {
    "serve", "serve [--listen HOST:PORT]", "run the proxy in the foreground", TAKES_LISTEN, run,
};
