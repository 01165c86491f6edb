/*
 * Generates the shell script that points a client at depmirror. The server sends it as /-/setup.sh,
 * and `depmirror env` runs it.
 */
#pragma once

#include "depmirror/base/memory.h"

enum client_setup_goal {
    CLIENT_SETUP_PRINT, /* Print the exports. */
    CLIENT_SETUP_APPLY, /* Apply the exports, and install the CA system-wide if allowed. */
    /* Print the settings for `depmirror run`. client_setup.sh lists the arguments. */
    CLIENT_SETUP_RUN,
};

/* How a client reaches depmirror. */
struct contact {
    char *url;   /* SCHEME://HOST:PORT */
    char *lock;  /* The name of the lock to use, or NULL. */
    char *token; /* May be NULL. */
};

#define SCOPED_CONTACT CLEANUP(contact_free)

void contact_free(struct contact *contact);
/* The gateway's URL, without a final slash. */
char *contact_gateway(const struct contact *contact);
char *contact_proxy(const struct contact *contact);

char *client_setup_script(const struct contact *contact, const char *ca_pem,
                          enum client_setup_goal goal);
