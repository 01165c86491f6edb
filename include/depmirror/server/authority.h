/*
 * The certificate authority (CA) that signs certificates for intercepted hosts. The config may name
 * a CA. Otherwise we create one in the store, under ca/.
 */
#pragma once

#include "depmirror/config/config.h"
#include "depmirror/store/store.h"

#include <openssl/ossl_typ.h>

/* Creates our CA on first use. Returns NULL on failure. */
struct authority *authority_open(const struct config *config, const struct store *store,
                                 struct error *error);
void authority_close(struct authority *authority);

/*
 * For `run`. If the store is read-only and has no CA key that we can read, this makes a CA in the
 * user's cache directory, or else in `scratch`. It sets the paths, which are NULL otherwise.
 */
bool authority_find_substitute(const struct config *config, const struct store *store,
                               const char *scratch, char **certificate, char **key,
                               struct error *error);

/* Returns the CA's certificates, or NULL. Once the CA exists, this needs no access to its key. */
char *authority_read_pem(const struct config *config, const struct store *store,
                         struct error *error);

const char *authority_pem(const struct authority *authority);
/* A server session that presents a certificate for `host`, a name or an address. Thread-safe. */
SSL *authority_session(struct authority *authority, const char *host, struct error *error);
/* Returns a context with our settings for a TLS server, or NULL. */
SSL_CTX *authority_new_context(void);
