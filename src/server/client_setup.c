#include "depmirror/server/client_setup.h"

#include "depmirror/base/embed.h"
#include "depmirror/base/text.h"
#include "depmirror/config/config.h"
#include "depmirror/server/request_target.h"

#include <stdlib.h>
#include <string.h>

/* The scripts are files of their own, so that they can be linted. */
EMBED(client_setup_tools, "src/server/client_setup_tools.sh");
EMBED(client_setup_functions, "src/server/client_setup.sh");

void contact_free(struct contact *contact)
{
    free(contact->url);
    free(contact->lock);
    free(contact->token);
}

char *contact_gateway(const struct contact *contact)
{
    SCOPED char *prefix = gateway_prefix(contact->lock, contact->token);
    return text_format("%s%s", contact->url, prefix);
}

char *contact_proxy(const struct contact *contact)
{
    const char *host = strstr(contact->url, "://") + strlen("://");
    if (!contact->lock && !contact->token)
        return text_copy(contact->url);
    return text_format("%.*s%s:%s@%s", (int)(host - contact->url), contact->url,
                       contact->lock ? contact->lock : CONFIG_DEFAULT_LOCK,
                       contact->token ? contact->token : "x", host);
}

char *client_setup_script(const struct contact *contact, const char *ca_pem,
                          enum client_setup_goal goal)
{
    SCOPED char *proxy_url = contact_proxy(contact);
    SCOPED char *gateway_url = contact_gateway(contact);
    SCOPED char *proxy = text_shell_quote(proxy_url);
    SCOPED char *ca = text_shell_quote(ca_pem);
    SCOPED char *gateway = text_shell_quote(gateway_url);
    return text_format("%s\n%s\n%s %s %s %s%s\n", client_setup_functions, client_setup_tools,
                       goal == CLIENT_SETUP_APPLY ? "depmirror_apply" : "depmirror_exports", proxy,
                       ca, gateway, goal == CLIENT_SETUP_RUN ? " \"$@\"" : "");
}
