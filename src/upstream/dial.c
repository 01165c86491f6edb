#include "depmirror/upstream/dial.h"

#include "depmirror/base/bundled_tools.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/version.h"
#include "depmirror/mirror/environment_ca.h"
#include "depmirror/mirror/parent_login.h"
#include "depmirror/upstream/admission.h"
#include "depmirror/upstream/guard.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POOL_LIMIT 16
/* A patient transfer has no timeout, so TCP must notice that its packets are not acknowledged. */
#define DEAD_LINK_MS 30000
#define KEEPALIVE_SECONDS 15L
/* The kernel would take a whole request at once, and then we could not see its upload progress. */
#define UNSENT_LIMIT 16384
#define SOCKETLESS_POLL_MS 10

/* Checks the address that libcurl connects to, so a second DNS answer cannot evade the guard. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *target)
{
    struct dial *dial = context;
    struct address address;
    int port;
    if (!dial->proxy && !dial->to_hop && address_from_socket(&address, &port, &target->addr) &&
        !guard_check_address(dial->mirror, dial->url, &address, &dial->guard_error))
        return CURL_SOCKET_BAD;
    int fd = socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
    unsigned timeout =
        (unsigned)MIN(MAX(DEAD_LINK_MS, dial->mirror->config->upstream.stall), INT32_MAX);
    if (fd >= 0 && dial->detects_dead_link) {
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, sizeof(timeout));
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_LIMIT}, sizeof(int));
    }
    int duplicate = fd >= 0 && dial->keeps_sockets ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (duplicate >= 0)
        ARRAY_PUSH(&dial->sockets, duplicate);
    return fd;
}

static CURLcode add_trust(CURL *easy, void *tls_context, void *path)
{
    return SSL_CTX_load_verify_locations(tls_context, path, NULL) ? CURLE_OK
                                                                  : CURLE_SSL_CACERT_BADFILE;
}

static CURLcode add_environments_trust(CURL *easy, void *tls_context, void *unused)
{
    environment_ca_add_to_store(SSL_CTX_get_cert_store(tls_context));
    return CURLE_OK;
}

/* Returns NULL if libcurl has no default directory of CAs, or is too old to tell. */
static const char *default_ca_directory(void)
{
#if CURL_AT_LEAST_VERSION(7, 70, 0)
    const curl_version_info_data *library = curl_version_info(CURLVERSION_NOW);
    return library->age >= CURLVERSION_SEVENTH ? library->capath : NULL;
#else
    return NULL;
#endif
}

static void set_trust(CURL *easy, const char *extra)
{
    SCOPED char *bundle = bundled_ca_file(); /* A bundled libcurl has wrong default paths. */
    if (bundle) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    /* The hashed directory has the same CAs as the bundle, which takes 30 ms to parse each time. */
    const char *directory = bundle ? NULL : default_ca_directory();
    if (directory) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, extra);
    } else if (extra) {
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, add_trust);
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, extra);
    }
    if (!extra && environment_ca_load())
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, add_environments_trust);
}

void dial_configure(CURL *easy, const struct config *config, const char *proxy)
{
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    /* Empty strings keep libcurl from reading the environment itself. */
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_PROXYAUTH, parent_login_schemes(proxy));
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "depmirror/" DEPMIRROR_VERSION);
    /* We send one request at a time on a connection, so HTTP/2 would gain nothing. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    set_trust(easy, config->upstream.ca);
}

static void close_sockets(struct dial *dial)
{
    for (size_t i = 0; i < dial->sockets.count; i++)
        close(dial->sockets.items[i]);
    free(dial->sockets.items);
    memset(&dial->sockets, 0, sizeof(dial->sockets));
}

static void set_up(struct dial *dial, struct dial fresh)
{
    close_sockets(dial);
    CURL *easy = fresh.easy = dial->easy ? dial->easy : curl_easy_init();
    INVARIANT(easy);
    *dial = fresh;
    SCOPED char *text = url_as_spelled(fresh.url);
    dial->proxy_schemes = parent_login_schemes(fresh.proxy);
    dial_configure(easy, fresh.mirror->config, fresh.proxy);
    curl_easy_setopt(easy, CURLOPT_URL, text);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, dial);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, dial->message);
}

bool dial_prepare(struct dial *dial, const struct policy *policy, const struct url *url,
                  struct error *error)
{
    const struct mirror *mirror = policy->mirror;
    if (!policy_allows_upstream(policy, error) || !guard_check_name(mirror, url, error))
        return false;
    set_up(dial, (struct dial){NULL, mirror, url, .proxy = parent_proxy_for(&mirror->parent, url)});
    return true;
}

void dial_prepare_hop(struct dial *dial, const struct mirror *mirror, const struct url *hop)
{
    set_up(dial, (struct dial){NULL, mirror, hop, .to_hop = true});
}

bool dial_explain(const struct dial *dial, CURLcode code, struct error *error)
{
    const char *message = dial->message[0] ? dial->message : curl_easy_strerror(code);
    long proxy_status = 0;
    curl_easy_getinfo(dial->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    long status = 0;
    curl_easy_getinfo(dial->easy, CURLINFO_RESPONSE_CODE, &status);
    if (dial->proxy && !dial->url->tls && status == 407)
        proxy_status = status;
    if (dial->guard_error.kind && code == CURLE_COULDNT_CONNECT) {
        *error = dial->guard_error;
    } else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        error_set(error, ERROR_UPSTREAM, "cannot verify the certificate of %s: %s", dial->url->host,
                  message);
        error_hint(error, "if it has a private CA, name that with --upstream-ca FILE, or with "
                          "upstream.ca in the config");
    } else if (proxy_status == 403 || proxy_status == 407) {
        error_set(error, ERROR_UPSTREAM, "the parent proxy answered %ld", proxy_status);
        error_hint(error, "check its rules, and the user and password in its URL%s",
                   proxy_status == 407 ? "; for Kerberos, write ':@' before its host" : "");
    } else if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL) {
        error_set(error, ERROR_UPSTREAM, "%s", message);
    } else {
        bool of_proxy =
            dial->proxy && (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_PROXY);
        error_set(error, ERROR_TRANSIENT, "%s%s", of_proxy ? "the parent proxy: " : "", message);
    }
    return false;
}

bool dial_try_next_login(struct dial *dial)
{
    if (!parent_login_try_next(dial->proxy, dial->proxy_schemes, dial->easy))
        return false;
    dial_free(dial); /* A handle keeps to the scheme that it has picked. */
    return true;
}

int dial_socket(const struct dial *dial)
{
    long used_port = 0;
    curl_easy_getinfo(dial->easy, CURLINFO_LOCAL_PORT, &used_port);
    for (size_t i = dial->sockets.count; i-- > 0;) {
        struct sockaddr_storage local;
        struct address address;
        int port;
        if (getsockname(dial->sockets.items[i], (struct sockaddr *)&local,
                        &(socklen_t){sizeof(local)}) == 0 &&
            address_from_socket(&address, &port, (struct sockaddr *)&local) && port == used_port)
            return dial->sockets.items[i];
    }
    return -1;
}

void dial_free(struct dial *dial)
{
    curl_easy_cleanup(dial->easy);
    dial->easy = NULL;
    close_sockets(dial);
}

int dial_tunnel(const struct policy *policy, const struct url *url, struct error *error)
{
    CLEANUP(dial_free) struct dial dial = {0};
    if (!dial_prepare(&dial, policy, url, error) || !admission_enter(policy, url, error))
        return -1;
    /* As plain HTTP, so that libcurl starts no TLS of its own. */
    struct url plain = *url;
    plain.tls = false;
    SCOPED char *text = url_text(&plain);
    curl_easy_setopt(dial.easy, CURLOPT_URL, text);
    curl_easy_setopt(dial.easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(dial.easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(dial.easy, CURLOPT_TIMEOUT_MS, (long)policy->stall);

    curl_socket_t connected = CURL_SOCKET_BAD;
    CURLcode code = curl_easy_perform(dial.easy);
    if (code != CURLE_OK && dial_try_next_login(&dial))
        return dial_tunnel(policy, url, error);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(dial.easy, CURLINFO_ACTIVESOCKET, &connected);
    if (code != CURLE_OK || connected == CURL_SOCKET_BAD) {
        dial_explain(&dial, code == CURLE_OK ? CURLE_GOT_NOTHING : code, error);
        return -1;
    }
    int fd = fcntl(connected, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        error_errno(error, "cannot keep the connection");
    return fd;
}

#if !CURL_AT_LEAST_VERSION(7, 66, 0)
/* curl_multi_wait() returns at once if it has no socket to watch, which would be a busy loop. */
CURLMcode dial_poll(CURLM *multi, struct curl_waitfd *extra, unsigned count, int timeout,
                    int *ready)
{
    int64_t start = clock_now();
    int events = 0;
    CURLMcode code = curl_multi_wait(multi, extra, count, timeout, &events);
    long due = -1;
    curl_multi_timeout(multi, &due);
    if (!events && due != 0 && clock_now() - start <= 1)
        poll(NULL, 0,
             (int)MIN(timeout, due > 0 ? MIN(due, SOCKETLESS_POLL_MS) : SOCKETLESS_POLL_MS));
    if (ready)
        *ready = events;
    return code;
}
#endif

struct idle_handle {
    CURLM *multi;
    uint64_t owner;
};

static struct {
    pthread_mutex_t mutex;
    struct idle_handle idle[POOL_LIMIT]; /* The latest to be returned comes last. */
    size_t count;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static CURLM *remove_idle(size_t index)
{
    CURLM *multi = pool.idle[index].multi;
    memmove(&pool.idle[index], &pool.idle[index + 1], (--pool.count - index) * sizeof(*pool.idle));
    return multi;
}

CURLM *dial_pool_take(uint64_t owner)
{
    CURLM *multi = NULL;
    pthread_mutex_lock(&pool.mutex);
    for (size_t i = pool.count; !multi && i-- > 0;)
        if (pool.idle[i].owner == owner)
            multi = remove_idle(i);
    multi = multi ? multi : curl_multi_init();
    pthread_mutex_unlock(&pool.mutex);
    INVARIANT(multi);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 8L);
    return multi;
}

void dial_pool_return(CURLM *multi, uint64_t owner)
{
    pthread_mutex_lock(&pool.mutex);
    CURLM *oldest = pool.count == POOL_LIMIT ? remove_idle(0) : NULL;
    pool.idle[pool.count++] = (struct idle_handle){multi, owner};
    pthread_mutex_unlock(&pool.mutex);
    if (oldest)
        curl_multi_cleanup(oldest);
}

void dial_add_header(struct curl_slist **list, const char *name, const char *rest)
{
    SCOPED char *line = text_format("%s%s", name, rest);
    *list = curl_slist_append(*list, line);
    INVARIANT(*list);
}

struct curl_slist *dial_header_list(const struct headers *headers, bool to_hop)
{
    struct curl_slist *list = NULL;
    /* A name and a bare colon removes what libcurl would add; a semicolon sends an empty value. */
    if (!headers_get(headers, "Expect"))
        dial_add_header(&list, "Expect", ":");
    if (!headers_get(headers, "Content-Type"))
        dial_add_header(&list, "Content-Type", ":");
    for (size_t i = 0; i < headers->count; i++) {
        const struct header *field = &headers->items[i];
        SCOPED char *rest = text_format(*field->value ? ": %s" : ";%s", field->value);
        if ((to_hop || !text_after(field->name, HOP_PREFIX)) && !text_equal(field->name, "Expect"))
            dial_add_header(&list, field->name, rest);
    }
    return list;
}
