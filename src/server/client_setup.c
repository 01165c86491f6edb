#include "depmirror/server/client_setup.h"

#include "depmirror/base/text.h"

/* The script is a file of its own, so that it can be linted. */
__asm__(".pushsection .rodata\n"
        "client_setup_functions:\n"
        ".incbin \"src/server/client_setup.sh\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char client_setup_functions[] __attribute__((visibility("hidden")));

char *client_setup_script(const char *proxy_url, const char *lock, const char *ca_pem,
                          enum client_setup_goal goal)
{
    SCOPED char *proxy = text_shell_quote(proxy_url);
    SCOPED char *ca = text_shell_quote(ca_pem);
    SCOPED char *name = text_shell_quote(lock ? lock : "");
    return text_format("%s\n%s %s %s %s%s\n", client_setup_functions,
                       goal == CLIENT_SETUP_APPLY ? "depmirror_apply" : "depmirror_exports", proxy,
                       ca, name, goal == CLIENT_SETUP_RUN ? " \"$@\"" : "");
}
