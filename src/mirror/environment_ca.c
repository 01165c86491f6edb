#include "depmirror/mirror/environment_ca.h"

#include "depmirror/base/text.h"

#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* How client_setup.sh names its bundle. */
#define OWN_BUNDLE "[0-9]*-[0-9]*-ca.pem"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static STACK_OF(X509) * certificates;

/* Our own bundle has depmirror's CA, which must not vouch for upstream. */
static const char *users_file(const char *variable)
{
    const char *path = getenv(variable);
    const char *slash = path ? strrchr(path, '/') : NULL;
    if (!slash || fnmatch(OWN_BUNDLE, slash + 1, 0) != 0)
        return path;
    SCOPED char *saved = text_format("DEPMIRROR_PARENT_%s", variable);
    return getenv(saved);
}

static void read_file(const char *path)
{
    struct stat status;
    bool is_regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    BIO *source = is_regular ? BIO_new_file(path, "r") : NULL;
    /* The empty password keeps OpenSSL from asking for one on the terminal. */
    for (X509 *ca; source && (ca = PEM_read_bio_X509_AUX(source, NULL, NULL, (char[]){""}));)
        INVARIANT(sk_X509_push(certificates, ca));
    BIO_free(source);
    ERR_clear_error();
}

static void read_files(void)
{
    static const char *const variables[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"};
    SCOPED_STRINGS struct strings done = {0};
    certificates = sk_X509_new_null();
    INVARIANT(certificates);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *path = users_file(variables[i]);
        if (path && !strings_contain(&done, path)) {
            strings_add(&done, path);
            read_file(path);
        }
    }
}

bool environment_ca_load(void)
{
    pthread_once(&once, read_files);
    return sk_X509_num(certificates) > 0;
}

void environment_ca_add_to_store(X509_STORE *store)
{
    environment_ca_load();
    for (int i = 0; i < sk_X509_num(certificates); i++)
        X509_STORE_add_cert(store, sk_X509_value(certificates, i));
    ERR_clear_error();
}

void environment_ca_add_as_pem(struct buffer *text)
{
    BIO *sink = BIO_new(BIO_s_mem());
    INVARIANT(sink);
    environment_ca_load();
    for (int i = 0; i < sk_X509_num(certificates); i++)
        PEM_write_bio_X509(sink, sk_X509_value(certificates, i));
    char *data = NULL;
    long length = BIO_get_mem_data(sink, &data);
    if (length > 0)
        buffer_add(text, data, (size_t)length);
    BIO_free(sink);
}
