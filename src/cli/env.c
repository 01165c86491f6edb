#include "depmirror/cli/output.h"

#include "depmirror/base/child.h"
#include "depmirror/server/authority.h"
#include "depmirror/server/client_setup.h"

#include <stdio.h>

static bool print_exports(const struct invocation *invocation, struct error *error)
{
    CLEANUP(store_close) struct store store = {0};
    SCOPED char *lock = NULL;
    SCOPED char *proxy = invocation_proxy_url(invocation, &lock, error);
    if (!proxy || !store_open(&store, invocation->config.store.data, error))
        return false;
    SCOPED char *ca = authority_read_pem(&store, error);
    if (!ca)
        return error_what(error, "cannot read the CA");

    SCOPED char *script = client_setup_script(
        proxy, lock || !invocation->config.lock.named.count ? lock : CONFIG_DEFAULT_LOCK, ca,
        CLIENT_SETUP_PRINT);
    const char *arguments[] = {"/bin/sh", "-c", script, NULL};
    SCOPED_BUFFER struct buffer exports = {0};
    SCOPED_BUFFER struct buffer notes = {0};
    if (child_run(&(struct command){.arguments = arguments}, &exports, &notes, error) != 0)
        return error_what(error, "cannot work out the exports");
    fputs(buffer_text(&notes), stderr);
    fputs(buffer_text(&exports), stdout);
    return true;
}

static enum exit_status run(const struct invocation *invocation)
{
    struct error error;
    return print_exports(invocation, &error) ? EXIT_OK : output_failure(&error);
}

const struct cli_command command_env = {
    "env",
    "env [--proxy URL]",
    "print the shell exports for a client: eval \"$(depmirror env)\"",
    TAKES_PROXY,
    run,
};
