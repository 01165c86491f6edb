/* The shell script that sets a client up. It is both /-/setup.sh and what `depmirror env` runs. */
#pragma once

#include "depmirror/base/memory.h"

enum client_setup_goal {
    CLIENT_SETUP_PRINT, /* print the exports */
    CLIENT_SETUP_APPLY, /* apply them, and install the CA for the whole system if allowed */
    /* Print the settings for a recorded build. Takes a lasting and a scratch directory. */
    CLIENT_SETUP_RUN,
};

/* How a client reaches depmirror. Zeroed, it is none. */
struct contact {
    char *url;   /* SCHEME://HOST:PORT */
    char *lock;  /* the name to ask for, or NULL */
    char *token; /* or NULL */
};

#define SCOPED_CONTACT CLEANUP(contact_free)

void contact_free(struct contact *contact);
/* The gateway's URL, without a final slash. */
char *contact_gateway(const struct contact *contact);
char *contact_proxy(const struct contact *contact);

char *client_setup_script(const struct contact *contact, const char *ca_pem,
                          enum client_setup_goal goal);
