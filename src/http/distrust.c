#include "distrust.h"

#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

#define CLIENT_LIMIT 4096
#define MEMORY_MS ((int64_t)24 * 3600 * 1000)
#define PROGRAM_NAME_LIMIT 40

/* The addresses from which a program without a User-Agent in its CONNECT has made a request. */
static struct memo trusting = MEMO_INITIALIZER(CLIENT_LIMIT);

/* The client's address, and the first word of its User-Agent: "127.0.0.1 (git)". */
static char *client_name(struct tls_client client)
{
    const char *agent = client.agent;
    struct address_text address = address_text(client.address);
    int length = agent ? (int)MIN(strcspn(agent, "/("), PROGRAM_NAME_LIMIT) : 0;
    return length ? text_format("%s (%.*s)", address.text, length, agent) : text_copy(address.text);
}

static bool is_first_warning(const char *client, const char *problem)
{
    static struct memo warned = MEMO_INITIALIZER(CLIENT_LIMIT);
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    SCOPED char *key = text_format("%s %s", problem, client);
    pthread_mutex_lock(&mutex);
    SCOPED char *earlier = memo_get(&warned, key);
    if (!earlier)
        memo_set(&warned, key, "", MEMORY_MS);
    pthread_mutex_unlock(&mutex);
    return !earlier;
}

void distrust_note_request(struct tls_client client)
{
    if (!client.agent)
        memo_set(&trusting, address_text(client.address).text, "", MEMORY_MS);
}

/* Returns OpenSSL's reason for the failure, or 0 if the client only closed the connection. */
static int failure_reason(const struct stream *client)
{
    int reason = ERR_GET_REASON(client->tls_error);
#ifdef SSL_R_UNEXPECTED_EOF_WHILE_READING
    if (reason == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return 0;
#endif
    return reason;
}

/* Some clients check the certificate late, and then close the connection without an alert. */
static bool is_silent_rejection(struct tls_client client)
{
    /* With GnuTLS, these check after the handshake. None of them opens spare connections. */
    static const char *const programs[] = {"git/", "Wget/", "curl/", "Debian APT"};
    bool finished = SSL_get_peer_finished(client.stream->session, &(char){0}, 1) > 0;
    for (size_t i = 0; client.agent && i < COUNT_OF(programs); i++)
        if (text_after(client.agent, programs[i]))
            return finished;
    /* Node.js sends no User-Agent here, and leaves before its last handshake message. */
    SCOPED char *trusts = memo_get(&trusting, address_text(client.address).text);
    return !client.agent && !finished && !trusts && client.stream->ended &&
           SSL_get_pending_cipher(client.stream->session);
}

void distrust_note_close(struct tls_client client)
{
    int reason = failure_reason(client.stream);
    const char *detail = reason ? ERR_reason_error_string(client.stream->tls_error) : NULL;
    SCOPED char *name = client_name(client);
    bool rejected = reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA ||
                    reason == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE ||
                    reason == SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN;
    /* Some versions of OpenSSL send their alert with the wrong key. */
    bool suspected =
        reason ? reason == SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC : is_silent_rejection(client);
    if (!client.host) {
        if (detail && is_first_warning(name, "listener"))
            log_warning("TLS with %s failed (%s): check that it trusts serve.certificate, and uses "
                        "a host name from that certificate",
                        name, detail);
    } else if (rejected || suspected) {
        if (is_first_warning(name, "ca"))
            log_warning("%s hung up on %s (%s): it %sdoes not trust our CA; on that client, run "
                        "/-/setup.sh or eval \"$(depmirror env)\", or install /-/ca.pem",
                        name, client.host, detail ? detail : "no request",
                        rejected ? "" : "probably ");
    } else if (detail && is_first_warning(name, detail)) {
        log_warning("TLS with %s failed for %s: %s", name, client.host, detail);
    }
}
