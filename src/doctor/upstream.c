/* Checks that the parent proxy, the parent mirror, the fleet and the bucket accept us. */
#include "checks.h"

#include "depmirror/base/clock.h"
#include "depmirror/bucket/s3.h"
#include "depmirror/mirror/parent_login.h"
#include "depmirror/mirror/parent_proxy.h"
#include "depmirror/upstream/transfer.h"

#include <string.h>

#define CHECK "parent"
/* The .test domain is reserved and never resolves, so the parent proxy can contact no host. */
#define RESERVED_URL "http://doctor.test:443/"

static size_t record_clock_skew(char *line, size_t size, size_t count, void *context)
{
    struct doctor *doctor = context;
    SCOPED char *field = text_slice(line, count);
    const char *date = text_after_nocase(text_trim(field), "Date:");
    time_t theirs = date ? curl_getdate(date, NULL) : -1;
    if (theirs > 0)
        doctor->parent_skew = clock_wall() - (int64_t)theirs * 1000;
    return count;
}

enum socks_failure {
    SOCKS_OTHER,
    SOCKS_CREDENTIALS,
    SOCKS_TARGET
};

static enum socks_failure socks_failure_of(CURL *easy, const char *message)
{
#if CURL_AT_LEAST_VERSION(7, 73, 0)
    long code = CURLPX_OK;
    curl_easy_getinfo(easy, CURLINFO_PROXY_ERROR, &code);
    if (code == CURLPX_USER_REJECTED || code == CURLPX_NO_AUTH || code == CURLPX_GSSAPI ||
        code == CURLPX_UNKNOWN_MODE)
        return SOCKS_CREDENTIALS;
    bool about_target =
        code >= CURLPX_REPLY_ADDRESS_TYPE_NOT_SUPPORTED && code <= CURLPX_REPLY_UNASSIGNED;
    return about_target ? SOCKS_TARGET : SOCKS_OTHER;
#else /* It has no codes. Its messages no longer change. */
    if (strstr(message, "rejected by the SOCKS5") || strstr(message, "No authentication method") ||
        strstr(message, "GSS") || strstr(message, "Undocumented SOCKS5 mode"))
        return SOCKS_CREDENTIALS;
    return strstr(message, "Can't complete SOCKS5 connection") ? SOCKS_TARGET : SOCKS_OTHER;
#endif
}

/* `where` names the setting that the proxy comes from. */
static void try_proxy(struct doctor *doctor, const char *proxy, const char *where)
{
    char message[CURL_ERROR_SIZE];
    long status = 0;
    CURL *easy = doctor_new_curl(RESERVED_URL, proxy, message);
    unsigned long schemes = parent_login_schemes(proxy);
    curl_easy_setopt(easy, CURLOPT_PROXYAUTH, schemes);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, record_clock_skew);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, doctor);
    CURLcode code = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &status);
    enum socks_failure socks = socks_failure_of(easy, message);
    bool again = parent_login_try_next(proxy, schemes, easy);
    curl_easy_cleanup(easy);
    if (again) {
        try_proxy(doctor, proxy, where);
        return;
    }

    struct report *report = doctor->report;
    SCOPED char *shown = url_redact(proxy);

    if (status == 407 || socks == SOCKS_CREDENTIALS) {
        report_add(report, CHECK, VERDICT_PROBLEM, "%s %s", shown,
                   strchr(proxy, '@') ? "refuses the user and password" : "asks for a password");
        report_fix(report, "# put USER:PASSWORD@, percent-encoded, before the host in %s", where);
    } else if (code == CURLE_OK || status || socks == SOCKS_TARGET) {
        report_add(report, CHECK, VERDICT_OK, "%s answers", shown);
    } else {
        /* libcurl's message quotes a proxy URL that it cannot parse, with its password. */
        bool use_generic_message = !*message || strchr(message, '@');
        report_add(report, CHECK, VERDICT_PROBLEM, "%s does not answer as a proxy: %s", shown,
                   use_generic_message ? curl_easy_strerror(code) : message);
        report_fix(report, "# start it, correct %s, or add --parent-proxy none", where);
    }
}

void doctor_check_parent(struct doctor *doctor)
{
    struct report *report = doctor->report;
    const struct config *config = doctor->config;
    const struct store store = {.root = config->store.data};
    CLEANUP(parent_proxy_free) struct parent_proxy parent = {0};
    struct error error;
    if (config->upstream.offline) {
        report_add(report, CHECK, VERDICT_SKIPPED, "--offline is set");
        return;
    }
    if (!parent_proxy_init(&parent, config, &store, doctor->server.port, &error)) {
        report_add(report, CHECK, VERDICT_PROBLEM, "%s", error.cause);
        report_fix(report, "# in upstream.parent_proxy, %s", error.hint);
        return;
    }
    const char *where = config->upstream.parent_proxy ? "upstream.parent_proxy"
                        : parent.from_git ? "git's http.proxy, or https_proxy and http_proxy"
                                          : "https_proxy and http_proxy where depmirror starts";
    SCOPED_STRINGS struct strings tried = {0};
    const char *general[] = {parent.for_https, parent.for_http};
    for (size_t i = 0; i < COUNT_OF(general) + parent.rules.count; i++) {
        const char *proxy =
            i < COUNT_OF(general) ? general[i] : parent.rules.items[i - COUNT_OF(general)].proxy;
        if (proxy && !strings_contain(&tried, proxy)) {
            strings_add(&tried, proxy);
            try_proxy(doctor, proxy, where);
        }
    }
    if (!tried.count)
        report_add(report, CHECK, VERDICT_OK, "there is none, so upstream is reached directly");
}

static void report_failure(struct report *report, const char *check, const struct error *error,
                           const char *setting)
{
    report_add(report, check, VERDICT_PROBLEM, "%s", error->cause);
    if (error->hint[0])
        report_fix(report, "# %s", error->hint);
    else
        report_fix(report, "# start it, or correct %s", setting);
}

static void check_tier(struct report *report, const struct policy *policy,
                       struct progress *progress)
{
    struct error error;
    if (transfer_check_tier(policy, progress, &error))
        report_add(report, "tier", VERDICT_OK, "upstream.mirror answers, and forms no loop");
    else
        report_failure(report, "tier", &error, "upstream.mirror");
}

static void check_fleet(struct report *report, const struct policy *policy,
                        struct progress *progress)
{
    struct transfer_request request = {"GET", .options.stall = policy->stall};
    SCOPED_TRANSFER struct transfer transfer = {0};
    struct error error;
    if (transfer_open_page(&transfer, policy, NEXT_HOP_FLEET, "/-/health", &request, progress,
                           &error))
        report_add(report, "fleet", VERDICT_OK,
                   "fleet.misses leads to a node that accepts our secret");
    else
        report_failure(report, "fleet", &error, "fleet.misses");
}

static void check_bucket(struct report *report, const struct config *config)
{
    SCOPED_BUFFER struct buffer content = {0};
    struct s3_version version;
    struct error error;
    if (s3_read(config, "doctor", 0, &content, &version, &error) != S3_FAILED)
        report_add(report, "bucket", VERDICT_OK, "%s can be read", config->bucket.url);
    else
        report_failure(report, "bucket", &error, "bucket.url");
}

void doctor_check_cluster(struct doctor *doctor)
{
    struct config config = *doctor->config;
    config.upstream.stall = config.refresh.wait = DOCTOR_TIMEOUT_SECONDS * 1000;
    struct mirror mirror = {&config, .store.root = config.store.data};
    mirror.name = node_name_make(&mirror.store, 0);
    const struct policy policy = policy_default(&mirror);
    SCOPED_PROGRESS struct progress progress = progress_new();
    if (config.upstream.mirror && !policy.offline)
        check_tier(doctor->report, &policy, &progress);
    if (config.fleet.misses && !policy.offline)
        check_fleet(doctor->report, &policy, &progress);
    if (config.bucket.url)
        check_bucket(doctor->report, &config);
}
