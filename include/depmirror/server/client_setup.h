/* The shell script that sets a client up. It is both /-/setup.sh and what `depmirror env` runs. */
#pragma once

enum client_setup_goal {
    CLIENT_SETUP_PRINT, /* print the exports */
    CLIENT_SETUP_APPLY, /* apply them, and install the CA for the whole system if allowed */
    /* Print the settings for a recorded build. Takes a lasting and a scratch directory. */
    CLIENT_SETUP_RUN,
};

/* `lock` is the name of the lock that the client is to ask for, or NULL. */
char *client_setup_script(const char *proxy_url, const char *lock, const char *ca_pem,
                          enum client_setup_goal goal);
