/* `depmirror env`: prints the shell exports that send a client's fetches through the server. */
#include "depmirror/cli/output.h"

#include "depmirror/base/child.h"
#include "depmirror/server/authority.h"
#include "depmirror/server/client_setup.h"

#include <stdio.h>
#include <string.h>

static bool print_exports(const struct invocation *invocation, struct error *error)
{
    CLEANUP(store_close) struct store store = {0};
    SCOPED_CONTACT struct contact contact = {0};
    if (!invocation_contact(invocation, &contact, error) ||
        !store_open(&store, invocation->config.store.data, error))
        return false;
    SCOPED char *ca = authority_read_pem(&invocation->config, &store, error);
    if (!ca)
        return error_what(error, "cannot read the CA");

    if (!contact.lock && invocation->config.lock.named.count)
        contact.lock = text_copy(CONFIG_DEFAULT_LOCK);
    SCOPED char *script = client_setup_script(&contact, ca, CLIENT_SETUP_PRINT);
    /* The script goes to standard input. On a command line, any user could see its token. */
    const char *arguments[] = {"/bin/sh", NULL};
    struct buffer input = {script, .length = strlen(script)};
    SCOPED_BUFFER struct buffer exports = {0};
    SCOPED_BUFFER struct buffer notes = {0};
    if (child_run(&(struct command){arguments, .input = &input}, &exports, &notes, error) != 0)
        return error_what(error, "cannot prepare the shell settings");
    fputs(buffer_text(&notes), stderr);
    fputs(buffer_text(&exports), stdout);
    return true;
}

enum exit_status command_env(const struct invocation *invocation)
{
    struct error error;
    return print_exports(invocation, &error) ? EXIT_OK : output_failure(&error);
}
