#include "depmirror/server/authority.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/table.h"
#include "depmirror/server/certificate.h"
#include "depmirror/store/claim.h"
#include "depmirror/store/publish.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#define PEM_LIMIT 65536
#define LEAF_CACHE_LIMIT 1024
#define LEAF_CACHE_MS ((int64_t)CERTIFICATE_LEAF_DAYS / 3 * 86400000)

struct authority {
    char *pem;
    X509 *certificate;
    EVP_PKEY *key;
    EVP_PKEY *leaf_key; /* one for all hosts, and never stored */
    SSL_CTX *context;

    pthread_mutex_t mutex; /* guards the cache */
    struct table leaves;
    int64_t cache_begun;
};

static bool library_failure(const char *action, struct error *error)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return error_set(error, ERROR_LOCAL, "cannot %s: %s", action, reason ? reason : "unknown");
}

static bool publish_pem(const struct store *store, const char *path, BIO *pem, mode_t mode,
                        struct error *error)
{
    struct buffer content = {0};
    content.length = (size_t)BIO_get_mem_data(pem, &content.data);
    return publish_content(store, path, &content, mode, error);
}

/* The certificate comes last, so that it marks a CA that is whole. */
static bool create(const struct store *store, const char *certificate_path, const char *key_path,
                   struct error *error)
{
    SCOPED_CLAIM struct claim claim = {0};
    if (!claim_take(&claim, store, CLAIM_PUBLISH, "ca", error))
        return false;
    if (fs_exists(certificate_path))
        return true;

    EVP_PKEY *key = certificate_new_key();
    X509 *certificate = key ? certificate_new_authority(key) : NULL;
    BIO *key_pem = BIO_new(BIO_s_secmem());
    BIO *certificate_pem = BIO_new(BIO_s_mem());
    bool made = certificate && key_pem && certificate_pem &&
                PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL) &&
                PEM_write_bio_X509(certificate_pem, certificate);
    made = made ? publish_pem(store, key_path, key_pem, 0600, error) &&
                      publish_pem(store, certificate_path, certificate_pem, 0644, error)
                : library_failure("make a CA", error);
    BIO_free(key_pem);
    BIO_free(certificate_pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return made;
}

char *authority_read_pem(const struct store *store, struct error *error)
{
    SCOPED char *certificate_path = store_path(store, "ca/ca.pem");
    SCOPED char *key_path = store_path(store, "ca/ca.key");
    SCOPED_BUFFER struct buffer pem = {0};
    if ((fs_exists(certificate_path) || create(store, certificate_path, key_path, error)) &&
        fs_read(certificate_path, PEM_LIMIT, &pem, error))
        return buffer_take(&pem);
    return NULL;
}

static bool load(struct authority *authority, const struct store *store, struct error *error)
{
    SCOPED char *key_path = store_path(store, "ca/ca.key");
    SCOPED_BUFFER struct buffer key_text = {0};
    authority->pem = authority_read_pem(store, error);
    if (!authority->pem || !fs_read(key_path, PEM_LIMIT, &key_text, error))
        return false;
    BIO *certificate_pem = BIO_new_mem_buf(authority->pem, -1);
    BIO *key_pem = BIO_new_mem_buf(buffer_text(&key_text), -1);
    authority->certificate = PEM_read_bio_X509(certificate_pem, NULL, NULL, NULL);
    authority->key = PEM_read_bio_PrivateKey(key_pem, NULL, NULL, "");
    BIO_free(certificate_pem);
    BIO_free(key_pem);
    return (authority->certificate && authority->key &&
            X509_check_private_key(authority->certificate, authority->key)) ||
           library_failure("use its certificate with its key", error);
}

static bool make_context(struct authority *authority, struct error *error)
{
    authority->leaf_key = certificate_new_key();
    authority->context = SSL_CTX_new(TLS_server_method());
    if (!authority->leaf_key || !authority->context)
        return library_failure("set up TLS", error);
    SSL_CTX_set_min_proto_version(authority->context, TLS1_2_VERSION);
    SSL_CTX_set_options(authority->context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(authority->context, SSL_MODE_RELEASE_BUFFERS);
    return true;
}

struct authority *authority_open(const struct store *store, struct error *error)
{
    struct authority *authority = NEW(struct authority);
    pthread_mutex_init(&authority->mutex, NULL);
    if (load(authority, store, error) && make_context(authority, error))
        return authority;
    authority_close(authority);
    error_hint(error, "restore it, or remove that directory and set the clients up again");
    error_what(error, "cannot use the CA in %s/ca", store->root);
    return NULL;
}

static void free_leaf(void *leaf)
{
    X509_free(leaf);
}

void authority_close(struct authority *authority)
{
    if (!authority)
        return;
    table_free(&authority->leaves, free_leaf);
    SSL_CTX_free(authority->context);
    EVP_PKEY_free(authority->leaf_key);
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    free(authority->pem);
    pthread_mutex_destroy(&authority->mutex);
    free(authority);
}

const char *authority_pem(const struct authority *authority)
{
    return authority->pem;
}

static X509 *leaf_for(struct authority *authority, const char *host)
{
    if (authority->leaves.count >= LEAF_CACHE_LIMIT ||
        clock_age(authority->cache_begun) > LEAF_CACHE_MS) {
        table_free(&authority->leaves, free_leaf);
        authority->cache_begun = clock_wall();
    }
    X509 *leaf = table_get(&authority->leaves, host);
    if (leaf)
        return leaf;
    leaf = certificate_new_leaf(host, authority->leaf_key, authority->certificate, authority->key);
    if (leaf)
        table_set(&authority->leaves, host, leaf);
    return leaf;
}

SSL *authority_session(struct authority *authority, const char *host, struct error *error)
{
    SSL *session = SSL_new(authority->context);
    /* A session is resumed only for the host that it was made for. */
    struct sha256 scope = digest_of_text(host);
    pthread_mutex_lock(&authority->mutex);
    X509 *leaf = leaf_for(authority, host);
    bool ready = session && leaf && SSL_use_certificate(session, leaf) &&
                 SSL_use_PrivateKey(session, authority->leaf_key) &&
                 SSL_set_session_id_context(session, (const unsigned char *)scope.hex,
                                            SSL_MAX_SID_CTX_LENGTH);
    pthread_mutex_unlock(&authority->mutex);
    if (ready)
        return session;
    SSL_free(session);
    library_failure("mint a certificate", error);
    return NULL;
}
