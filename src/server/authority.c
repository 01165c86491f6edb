#include "depmirror/server/authority.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/table.h"
#include "depmirror/base/text.h"
#include "depmirror/store/publish.h"
#include "depmirror/store/workdir.h"

#include <arpa/inet.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AUTHORITY_DAYS (20 * 365)
#define LEAF_DAYS 90
/* The clocks of containers and air-gapped hosts are often behind. */
#define VERSION_3 2 /* X.509 counts its versions from 0. */
#define BACKDATED_DAYS 30
#define COMMON_NAME_LIMIT 64

#define CERTIFICATE_PATH "ca/ca.pem"
#define KEY_PATH "ca/ca.key"
#define PEM_LIMIT 65536
#define LEAF_CACHE_LIMIT 1024
#define LEAF_CACHE_MS ((int64_t)LEAF_DAYS / 3 * 86400000)

struct authority {
    char *pem;
    STACK_OF(X509) * chain;
    X509 *certificate; /* The first in `chain`. */
    EVP_PKEY *key;
    EVP_PKEY *leaf_key; /* Shared by all hosts, and never stored. */
    SSL_CTX *context;

    pthread_mutex_t mutex; /* Guards the two members below. */
    struct table leaves;
    int64_t cache_begun;
};

struct extension {
    int id;
    const char *value;
};

static EVP_PKEY *new_key(void)
{
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
    bool made = context && EVP_PKEY_keygen_init(context) > 0 &&
                EVP_PKEY_CTX_set_ec_paramgen_curve_nid(context, NID_X9_62_prime256v1) > 0 &&
                EVP_PKEY_keygen(context, &key) > 0;
    EVP_PKEY_CTX_free(context);
    return made ? key : NULL;
}

static bool add_name_part(X509_NAME *name, const char *field, const char *text)
{
    return X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const unsigned char *)text, -1,
                                      -1, 0);
}

/* Our certificates must satisfy strict verifiers. A NULL certificate means that OpenSSL failed. */
static X509 *new_certificate(const char *common_name, EVP_PKEY *key, int days)
{
    X509 *certificate = X509_new();
    uint64_t serial;
    if (certificate && X509_set_version(certificate, VERSION_3) &&
        RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
        add_name_part(X509_get_subject_name(certificate), "O", "depmirror") &&
        (!common_name || add_name_part(X509_get_subject_name(certificate), "CN", common_name)) &&
        X509_set_pubkey(certificate, key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

static X509 *sign(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key,
                  const struct extension *extensions, size_t count)
{
    if (!certificate)
        return NULL;
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool ok = X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
    for (size_t i = 0; ok && i < count; i++) {
        X509_EXTENSION *extension =
            X509V3_EXT_conf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        ok = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    int type = EVP_PKEY_id(issuer_key);
    bool hashes_itself = type == EVP_PKEY_ED25519 || type == EVP_PKEY_ED448;
    if (ok && X509_sign(certificate, issuer_key, hashes_itself ? NULL : EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

static char *ip_constraint(const char *pattern)
{
    const char *slash = strchrnul(pattern, '/');
    SCOPED char *start = text_slice(pattern, (size_t)(slash - pattern));
    int family = strchr(start, ':') ? AF_INET6 : AF_INET;
    unsigned char mask[16] = {0};
    char text[INET6_ADDRSTRLEN];
    if (inet_pton(family, start, mask) != 1)
        return NULL;
    long bits = *slash ? strtol(slash + 1, NULL, 10) : 128;
    for (long i = 0; i < 16; i++)
        mask[i] = (unsigned char)(0xff00 >> MAX(MIN(bits - 8 * i, 8), 0));
    return text_format("IP:%s/%s", start, inet_ntop(family, mask, text, sizeof(text)));
}

/* Name constraints allow any name of a type that they omit, so always list both DNS and IP. */
static char *name_constraints(const struct strings *hosts)
{
    SCOPED_STRINGS struct strings names = {0};
    for (size_t i = 0; i < hosts->count; i++) {
        const char *host = hosts->items[i];
        char *network = ip_constraint(host);
        strings_add_owned(&names,
                          network ? network : text_format("DNS:%s", host + strspn(host, "*.")));
    }
    strings_sort(&names);
    struct buffer text = {0};
    buffer_add_text(&text, "critical");
    for (size_t i = 0; i < names.count; i++)
        if (i == 0 || !text_equal(names.items[i], names.items[i - 1]))
            buffer_join(&text, ",permitted;", names.items[i], NULL);
    if (!strstr(text.data, ";DNS:"))
        buffer_add_text(&text, ",permitted;DNS:invalid");
    if (!strstr(text.data, ";IP:"))
        buffer_add_text(&text, ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
    return buffer_take(&text);
}

/* Whether the CA's name constraints are exactly those for `hosts`. */
static bool is_constrained_to(const X509 *authority, const struct strings *hosts)
{
    int at = X509_get_ext_by_NID(authority, NID_name_constraints, -1);
    if (at < 0 || !hosts->count)
        return at < 0 && !hosts->count;
    SCOPED char *constraints = name_constraints(hosts);
    X509_EXTENSION *wanted = X509V3_EXT_conf_nid(NULL, NULL, NID_name_constraints, constraints);
    bool same =
        wanted && ASN1_OCTET_STRING_cmp(X509_EXTENSION_get_data(wanted),
                                        X509_EXTENSION_get_data(X509_get_ext(authority, at))) == 0;
    X509_EXTENSION_free(wanted);
    return same;
}

/* If `hosts` is not empty, the CA is valid only for those hosts and their subdomains. */
static X509 *new_ca_certificate(EVP_PKEY *key, const struct strings *hosts)
{
    SCOPED char *constraints = name_constraints(hosts);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {NID_name_constraints, constraints},
    };
    /* Each CA has a unique name, so that a client can trust several mirrors. */
    unsigned char random[4];
    char suffix[2 * sizeof(random) + 1];
    if (RAND_bytes(random, sizeof(random)) != 1)
        return NULL;
    hex_encode(suffix, random, sizeof(random));
    SCOPED char *name = text_format("depmirror CA %s", suffix);
    X509 *certificate = new_certificate(name, key, AUTHORITY_DAYS);
    return sign(certificate, certificate, key, extensions, COUNT_OF(extensions) - !hosts->count);
}

static X509 *new_leaf(const char *host, EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key)
{
    struct in6_addr address;
    bool numeric = inet_pton(AF_INET, host, &address) == 1 || strchr(host, ':');
    SCOPED char *alternative_name = text_format("%s:%s", numeric ? "IP" : "DNS", host);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid,issuer"},
        {NID_subject_alt_name, alternative_name},
    };
    X509 *certificate =
        new_certificate(strlen(host) <= COMMON_NAME_LIMIT ? host : NULL, key, LEAF_DAYS);
    return sign(certificate, issuer, issuer_key, extensions, COUNT_OF(extensions));
}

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

/* The certificate is written last, so its presence means that the CA is complete. */
static bool create_ca(const struct config *config, const struct store *store, struct error *error)
{
    SCOPED char *certificate_path = store_path(store, CERTIFICATE_PATH);
    SCOPED char *key_path = store_path(store, KEY_PATH);
    SCOPED_WORKDIR struct workdir workdir = {0};
    if (!workdir_lock(&workdir, store, WORKDIR_PUBLISH, "ca", error))
        return false;
    if (fs_exists(certificate_path))
        return true;

    EVP_PKEY *key = new_key();
    X509 *certificate = key ? new_ca_certificate(key, &config->ca.hosts) : NULL;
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

/* Encodes the certificates again, because the user's file may hold the private key too. */
static bool read_chain(struct authority *authority, const struct config *config,
                       const struct store *store, struct error *error)
{
    SCOPED char *own = store_path(store, CERTIFICATE_PATH);
    const char *path = config->ca.certificate ? config->ca.certificate : own;
    SCOPED_BUFFER struct buffer text = {0};
    if ((path == own && !fs_exists(own) && !create_ca(config, store, error)) ||
        !fs_read(path, PEM_LIMIT, &text, error))
        return false;
    BIO *input = BIO_new_mem_buf(buffer_text(&text), -1);
    BIO *output = BIO_new(BIO_s_mem());
    authority->chain = sk_X509_new_null();
    for (X509 *each; (each = PEM_read_bio_X509(input, NULL, NULL, ""));) {
        PEM_write_bio_X509(output, each);
        sk_X509_push(authority->chain, each);
    }
    ERR_clear_error();
    char *data;
    long length = BIO_get_mem_data(output, &data);
    authority->pem = length > 0 ? text_slice(data, (size_t)length) : NULL;
    authority->certificate = sk_X509_value(authority->chain, 0);
    BIO_free(input);
    BIO_free(output);
    return authority->pem ||
           error_set(error, ERROR_LOCAL, "%s holds no certificate in PEM form", path);
}

char *authority_read_pem(const struct config *config, const struct store *store,
                         struct error *error)
{
    struct authority authority = {0};
    read_chain(&authority, config, store, error);
    sk_X509_pop_free(authority.chain, X509_free);
    return authority.pem;
}

/* CMake writes the CA's path into a build tree, so the next run should have the same CA. */
bool authority_find_substitute(const struct config *config, const struct store *store,
                               const char *scratch, char **certificate, char **key,
                               struct error *error)
{
    SCOPED char *own_key = store_path(store, KEY_PATH);
    if (!store->read_only || config->ca.certificate || config->ca.key || access(own_key, R_OK) == 0)
        return true;
    SCOPED char *cache = config_cache_directory();
    SCOPED char *constraints = name_constraints(&config->ca.hosts);
    SCOPED char *lasting =
        text_format("%s/run-%.16s", cache ? cache : scratch, digest_of_text(constraints).hex);
    struct store place = {.root = lasting};
    if (!create_ca(config, &place, error)) {
        place.root = (char *)scratch;
        if (!create_ca(config, &place, error))
            return error_what(error, "cannot make a CA for this run");
    }
    *certificate = store_path(&place, CERTIFICATE_PATH);
    *key = store_path(&place, KEY_PATH);
    return true;
}

static bool read_key(struct authority *authority, const struct config *config,
                     const struct store *store, struct error *error)
{
    SCOPED char *own = store_path(store, KEY_PATH);
    const char *named = config->ca.key ? config->ca.key : config->ca.certificate;
    SCOPED_BUFFER struct buffer text = {0};
    if (!fs_read(named ? named : own, PEM_LIMIT, &text, error))
        return false;
    BIO *input = BIO_new_mem_buf(buffer_text(&text), -1);
    authority->key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    BIO_free(input);
    bool fits = authority->key && X509_check_private_key(authority->certificate, authority->key);
    ERR_clear_error();
    return fits || error_set(error, ERROR_LOCAL, "%s",
                             authority->key ? "the key is not that certificate's key"
                                            : "there is no key in PEM form without a passphrase");
}

static bool check_ca(const struct authority *authority, const struct config *config,
                     struct error *error)
{
    if (X509_check_ca(authority->certificate) != 1)
        return error_set(error, ERROR_LOCAL, "the first certificate is not a CA's certificate");
    if (X509_cmp_current_time(X509_get0_notAfter(authority->certificate)) < 0)
        return error_set(error, ERROR_LOCAL, "its certificate has expired");
    if (config->ca.certificate || is_constrained_to(authority->certificate, &config->ca.hosts))
        return true;
    error_set(error, ERROR_INPUT, "it was made for other hosts than those in ca.hosts");
    return error_hint(error,
                      "put ca.hosts back, or remove that directory and set the clients up again");
}

SSL_CTX *authority_new_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return context;
}

static bool make_context(struct authority *authority, struct error *error)
{
    authority->leaf_key = new_key();
    authority->context = authority_new_context();
    bool made = authority->leaf_key && authority->context;
    /* A client that trusts only the root needs the intermediate certificates. */
    for (int i = 0; made && i < sk_X509_num(authority->chain); i++) {
        X509 *link = sk_X509_value(authority->chain, i);
        made = (X509_get_extension_flags(link) & EXFLAG_SS) ||
               (X509_up_ref(link) && SSL_CTX_add_extra_chain_cert(authority->context, link));
    }
    return made || library_failure("set up TLS", error);
}

struct authority *authority_open(const struct config *config, const struct store *store,
                                 struct error *error)
{
    struct authority *authority = NEW(struct authority);
    pthread_mutex_init(&authority->mutex, NULL);
    if (read_chain(authority, config, store, error) && read_key(authority, config, store, error) &&
        check_ca(authority, config, error) && make_context(authority, error))
        return authority;
    authority_close(authority);
    if (config->ca.certificate || config->ca.key) {
        error->kind = ERROR_INPUT;
        error_hint(error, "ca.certificate and ca.key name a CA's certificate and its key, in PEM");
        error_what(error, "cannot use the CA that the config names");
    }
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
    sk_X509_pop_free(authority->chain, X509_free);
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
    leaf = new_leaf(host, authority->leaf_key, authority->certificate, authority->key);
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
    library_failure("make a certificate", error);
    return NULL;
}
