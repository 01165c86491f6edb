/* Checks that the server answers, accepts this client, and intercepts TLS. */
#include "checks.h"

#include "depmirror/base/buffer.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#define CHECK "proxy"
#define PAGE_LIMIT (1 << 20)
/* A server in a container listens on this port, whichever port is published. */
#define DEFAULT_PORT 8417

struct response {
    CURLcode code;
    long status;
    long verification; /* OpenSSL's X509_V_ result */
    bool from_depmirror;
    struct buffer body;
    char message[CURL_ERROR_SIZE];
};

static void response_free(struct response *response)
{
    buffer_free(&response->body);
}

static size_t append_body(char *data, size_t size, size_t count, void *context)
{
    struct response *response = context;
    buffer_add(&response->body, data, count);
    return response->body.length > PAGE_LIMIT ? 0 : count;
}

/* CURLOPT_CAINFO_BLOB would do this, but it needs libcurl 7.77. */
static CURLcode trust_ca(CURL *easy, void *tls_context, void *pem)
{
    BIO *source = BIO_new_mem_buf(pem, -1);
    bool added = false;
    for (X509 *ca; source && (ca = PEM_read_bio_X509(source, NULL, NULL, NULL)); X509_free(ca))
        added |= X509_STORE_add_cert(SSL_CTX_get_cert_store(tls_context), ca) == 1;
    BIO_free(source);
    ERR_clear_error();
    return added ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

/* With `intercepted`, uses the server as a proxy and trusts only its CA. */
static void http_get(const struct doctor *doctor, const char *url, bool intercepted,
                     struct response *response)
{
    SCOPED char *proxy = intercepted ? contact_proxy(doctor->contact) : NULL;
    CURL *easy = doctor_new_curl(url, proxy, response->message);
    const char *trusted = getenv("SSL_CERT_FILE"); /* for a listener that speaks TLS */
    if (trusted)
        curl_easy_setopt(easy, intercepted ? CURLOPT_PROXY_CAINFO : CURLOPT_CAINFO, trusted);
    if (intercepted) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, trust_ca);
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, doctor->ca);
    }
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, append_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, response);
    response->code = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(easy, CURLINFO_SSL_VERIFYRESULT, &response->verification);
    curl_easy_cleanup(easy);
    if (!response->message[0])
        strcpy(response->message, curl_easy_strerror(response->code));
    const char *text = buffer_text(&response->body);
    response->from_depmirror = response->status == 200
                                   ? text_after(text, "-----BEGIN CERTIFICATE-----") != NULL
                                   : strstr(text, "error: ") && strstr(text, "cause: ");
}

static void explain_no_server(struct doctor *doctor, const struct response *response)
{
    struct report *report = doctor->report;
    const char *url = doctor->contact->url;
    if (response->code == CURLE_PEER_FAILED_VERIFICATION) {
        report_add(report, CHECK, VERDICT_PROBLEM, "the certificate of %s is not trusted: %s", url,
                   response->message);
        report_fix(report, "export SSL_CERT_FILE=FILE  # with the CA of its serve.certificate");
    } else if (response->code == CURLE_OK) {
        report_add(report, CHECK, VERDICT_PROBLEM, "what answers at %s is not depmirror", url);
        report_fix(report, "depmirror doctor --proxy http://HOST:PORT  # where depmirror listens");
    } else {
        report_add(report, CHECK, VERDICT_PROBLEM, "nothing answers at %s: %s", url,
                   response->message);
        report_fix(report,
                   "depmirror doctor --proxy http://HOST:PORT  # if the server is elsewhere; "
                   "to start one here: depmirror serve, or sudo systemctl start depmirror");
    }
}

static void explain_refusal(struct doctor *doctor, const struct response *response)
{
    const char *cause = strstr(buffer_text(&response->body), "cause: ") + strlen("cause: ");
    const char *hint = strstr(cause, "hint: ");
    hint = hint ? hint + strlen("hint: ") : "see the server's log";
    report_add(doctor->report, CHECK, VERDICT_PROBLEM, "%s refuses us: %.*s", doctor->contact->url,
               (int)strcspn(cause, "\n"), cause);
    report_fix(doctor->report, "# %.*s", (int)strcspn(hint, "\n"), hint);
}

/* The server answers for "localhost" itself, so nothing goes upstream. npm needs a host name. */
static void try_interception(struct doctor *doctor, int port, struct response *response)
{
    SCOPED char *page = text_format("https://localhost:%d/-/health", port);
    http_get(doctor, page, true, response);
    if (response->code == CURLE_OK && text_equal(buffer_text(&response->body), "ok\n"))
        doctor->page = text_copy(page);
}

static void check_interception(struct doctor *doctor)
{
    struct report *report = doctor->report;
    const char *url = doctor->contact->url;
    CLEANUP(response_free) struct response response = {0};
    CLEANUP(response_free) struct response on_default_port = {0};
    try_interception(doctor, doctor->server.port, &response);
    if (!doctor->page && response.code != CURLE_PEER_FAILED_VERIFICATION &&
        doctor->server.port != DEFAULT_PORT)
        try_interception(doctor, DEFAULT_PORT, &on_default_port);

    if (doctor->page) {
        report_add(report, CHECK, VERDICT_OK, "%s answers, and intercepts TLS", url);
    } else if (response.verification == X509_V_ERR_PERMITTED_VIOLATION ||
               response.verification == X509_V_ERR_EXCLUDED_VIOLATION) {
        report_add(report, CHECK, VERDICT_OK, "%s answers; its CA is limited to named hosts", url);
    } else {
        report_add(report, CHECK, VERDICT_PROBLEM, "%s answers, but not as a proxy for TLS: %s",
                   url, response.message);
        report_fix(report,
                   "# see the server's log; a proxy or balancer in front of it must allow CONNECT");
    }
}

void doctor_check_server(struct doctor *doctor)
{
    SCOPED char *gateway = contact_gateway(doctor->contact);
    SCOPED char *url = text_format("%s/-/ca.pem", gateway);
    CLEANUP(response_free) struct response response = {0};
    http_get(doctor, url, false, &response);
    if (response.code != CURLE_OK || !response.from_depmirror) {
        explain_no_server(doctor, &response);
    } else if (response.status != 200) {
        explain_refusal(doctor, &response);
    } else {
        doctor->ca = buffer_take(&response.body);
        check_interception(doctor);
    }
}
