/* Tells a client that rejects our certificate from one that only opened a spare connection. */
#pragma once

#include "depmirror/base/address.h"
#include "stream.h"

struct tls_client {
    const struct stream *stream;
    const struct address *address;
    const char *host;  /* of the intercepted CONNECT; NULL for TLS with the listener itself */
    const char *agent; /* the User-Agent of that CONNECT, or NULL */
};

/* An intercepted connection has brought its first request, so its client trusts our CA. */
void distrust_note_request(struct tls_client client);
/* A TLS connection has ended without a request. Warns, once for each client, if TLS failed. */
void distrust_note_close(struct tls_client client);
