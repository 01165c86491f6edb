#include "depmirror/bucket/s3.h"

#include "signature.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/task.h"
#include "depmirror/http/headers.h"
#include "depmirror/mirror/parent_login.h"
#include "depmirror/upstream/dial.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The prefix of all object names in this version of the bucket format. */
#define FORMAT_DIRECTORY "v1"
#define POOL_LIMIT 8
#define ERROR_BODY_LIMIT 4096
#define READ_ATTEMPTS 3
#define FIRST_PAUSE_MS 1000
#define LONGEST_PAUSE_MS 60000
/* A server may need a long time to store an upload after it has received it. */
#define WRITE_STALL_MS 60000

/* One request and its result. The caller sets fields of the first group, and zeroes the rest. */
struct s3_call {
    const char *method;
    const char *name;
    const char *field; /* one more header line */
    int64_t stall;
    const struct buffer *text; /* The body of a PUT. If NULL, `span` is sent. */
    struct buffer *into;       /* Gets up to `limit` bytes of a GET. If NULL, `span` does. */
    size_t limit;
    struct s3_span span;

    int status;           /* 0 if there was no answer */
    int64_t length;       /* of the answer's body; -1 if unknown */
    uint64_t transferred; /* The bytes of content that were sent or received. */
    bool too_long;
    bool stalled;
    char tag[128];
    char code[64]; /* S3's name for an error */
};

struct state {
    struct s3_call *call;
    bool sending;
    CURL *easy;
    struct curl_slist *fields;
    struct buffer error_body;
    int64_t last_activity;
    int local_failure; /* an errno */
    char message[CURL_ERROR_SIZE];
};

/* libcurl keeps open connections in its handles, so the handles are reused. */
static struct {
    pthread_mutex_t mutex;
    CURL *idle[POOL_LIMIT];
    size_t count;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static CURL *pool_take(void)
{
    pthread_mutex_lock(&pool.mutex);
    CURL *easy = pool.count ? pool.idle[--pool.count] : curl_easy_init();
    pthread_mutex_unlock(&pool.mutex);
    INVARIANT(easy);
    return easy;
}

static void state_free(struct state *state)
{
    curl_easy_reset(state->easy);
    pthread_mutex_lock(&pool.mutex);
    bool kept = pool.count < POOL_LIMIT;
    if (kept)
        pool.idle[pool.count++] = state->easy;
    pthread_mutex_unlock(&pool.mutex);
    if (!kept)
        curl_easy_cleanup(state->easy);
    curl_slist_free_all(state->fields);
    buffer_free(&state->error_body);
}

static size_t on_header(char *data, size_t size, size_t length, void *context)
{
    struct state *state = context;
    SCOPED char *line = text_slice(data, length);
    const char *tag = text_after_nocase(text_trim(line), "ETag:");
    state->last_activity = clock_now();
    if (text_after(line, "HTTP/"))
        state->call->status = (int)strtol(strchrnul(line, ' '), NULL, 10);
    if (tag && header_is_valid("ETag", tag) && strlen(tag) < sizeof(state->call->tag))
        snprintf(state->call->tag, sizeof(state->call->tag), "%s", tag + strspn(tag, " \t"));
    return length;
}

static size_t on_body(char *data, size_t size, size_t length, void *context)
{
    struct state *state = context;
    struct s3_call *call = state->call;
    state->last_activity = clock_now();
    if (state->sending || call->status / 100 != 2) {
        buffer_add(&state->error_body, data, MIN(length, ERROR_BODY_LIMIT));
        return state->error_body.length < ERROR_BODY_LIMIT ? length : 0;
    }
    call->too_long = call->transferred + length > (call->into ? call->limit : call->span.length);
    if (call->too_long)
        return 0;
    if (call->into) {
        buffer_add(call->into, data, length);
    } else if (lseek(call->span.fd, (off_t)(call->span.offset + call->transferred), SEEK_SET) < 0 ||
               !fs_write_all(call->span.fd, data, length)) {
        state->local_failure = errno;
        return 0;
    }
    call->transferred += length;
    return length;
}

static uint64_t length_to_send(const struct s3_call *call)
{
    return call->text ? call->text->length : call->span.length;
}

static bool read_to_send(const struct s3_call *call, uint64_t at, char *data, size_t length)
{
    if (call->text)
        memcpy(data, buffer_text(call->text) + at, length);
    return call->text || fs_read_at(call->span.fd, data, length, call->span.offset + at);
}

static size_t on_send(char *data, size_t size, size_t room, void *context)
{
    struct state *state = context;
    struct s3_call *call = state->call;
    size_t length = MIN(room, length_to_send(call) - call->transferred);
    state->last_activity = clock_now();
    if (!read_to_send(call, call->transferred, data, length)) {
        state->local_failure = errno;
        return CURL_READFUNC_ABORT;
    }
    call->transferred += length;
    return length;
}

/* libcurl rewinds the upload if a reused connection turns out to be dead. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    const struct state *state = context;
    state->call->transferred = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    const struct state *state = context;
    state->call->stalled = clock_now() - state->last_activity >= state->call->stall;
    return state->call->stalled || task_stopping();
}

static bool hash_body(const struct state *state, struct sha256 *hash, struct error *error)
{
    const struct s3_call *call = state->call;
    struct digest *digest = digest_new();
    uint64_t total = state->sending ? length_to_send(call) : 0;
    char block[65536];
    bool read = true;
    for (uint64_t at = 0; read && at < total; at += sizeof(block)) {
        size_t length = MIN(sizeof(block), total - at);
        read = read_to_send(call, at, block, length) ||
               error_errno(error, "cannot read the content to save");
        digest_add(digest, block, read ? length : 0);
    }
    *hash = digest_result(digest);
    digest_free(digest);
    return read;
}

static bool set_fields(struct state *state, const struct config *config, const struct url *url,
                       struct error *error)
{
    struct signature_request request = {state->call->method, .url = url};
    if (!hash_body(state, &request.body, error))
        return false;
    request.time = (time_t)(clock_wall() / 1000);
    SCOPED_HEADERS struct headers headers = {0};
    if (!signature_add_configured(&headers, config, &request, error))
        return false;
    for (size_t i = 0; i < headers.count; i++) {
        const struct header *field = &headers.items[i];
        SCOPED char *rest = text_format(": %s", field->value);
        dial_add_header(&state->fields, field->name, rest);
    }
    if (state->call->field)
        dial_add_header(&state->fields, state->call->field, "");
    return true;
}

static void locate(struct url *url, const struct config *config, const char *name)
{
    INVARIANT(url_parse(url, config->bucket.url, IGNORE_ERROR));
    SCOPED char *path = text_format("%s%s" FORMAT_DIRECTORY "/%s", url->path,
                                    text_ends_with(url->path, "/") ? "" : "/", name);
    text_replace(&url->path, path);
}

static void set_options(struct state *state, const struct config *config, const struct url *url)
{
    const struct s3_call *call = state->call;
    CURL *easy = state->easy;
    SCOPED char *address = url_text(url);
    SCOPED char *proxy = parent_proxy_for_libcurl(config->bucket.proxy);
    dial_configure(easy, config, proxy);
    curl_easy_setopt(easy, CURLOPT_URL, address);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, state->fields);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, state->message);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)text_equal(call->method, "HEAD"));
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 262144L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, state);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, state);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, state);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    if (!state->sending)
        return;
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)length_to_send(call));
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_READDATA, state);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, state);
}

static bool set_status_error(const struct state *state, struct error *error)
{
    struct s3_call *call = state->call;
    const char *code = strstr(buffer_text(&state->error_body), "<Code>");
    if (code)
        sscanf(code, "<Code>%63[A-Za-z0-9]", call->code);
    bool missing = text_equal(call->code, "NoSuchBucket");
    bool only_this_request =
        call->status == 404 || call->status == 413 || text_equal(call->code, "EntityTooLarge");
    error_set(error, only_this_request && !missing ? ERROR_UPSTREAM : ERROR_TRANSIENT,
              "the bucket answered %d%s%s", call->status, code ? " " : "", call->code);
    error->upstream_status = call->status;
    if (missing)
        return error_hint(error, "create the bucket, or correct bucket.url");
    if (text_equal(call->code, "RequestTimeTooSkewed"))
        return error_hint(error, "set this machine's clock");
    if (call->status == 401 || call->status == 403 || strstr(call->code, "Token"))
        return error_hint(error, "check bucket.key and bucket.secret, and that they allow "
                                 "GetObject, PutObject and ListBucket");
    return call->status < 500 && error_hint(error, "check bucket.url and bucket.region");
}

static bool set_error(const struct state *state, CURLcode code, struct error *error)
{
    const struct s3_call *call = state->call;
    if (state->local_failure) {
        errno = state->local_failure;
        return error_errno(error, "cannot %s the file", state->sending ? "read" : "write");
    }
    if (task_stopping())
        return error_set(error, ERROR_CANCELLED, "depmirror is stopping");
    if (call->status >= 300)
        return set_status_error(state, error);
    if (call->too_long)
        return error_set(error, ERROR_UPSTREAM, "%s in the bucket is too long", call->name);
    if (call->stalled)
        error_set(error, ERROR_TRANSIENT, "the bucket sent nothing for %s",
                  text_duration(call->stall).text);
    else
        error_set(error, ERROR_TRANSIENT, "the bucket: %s",
                  state->message[0] ? state->message : curl_easy_strerror(code));
    return error_hint(error, code == CURLE_PEER_FAILED_VERIFICATION
                                 ? "if it has a private CA, name that with --upstream-ca FILE, or "
                                   "with upstream.ca in the config"
                                 : "check bucket.url, and that its server is up");
}

/* Makes one request, without retries. Fails unless it gets a whole 2xx response. */
static bool perform(struct s3_call *call, const struct config *config, struct error *error)
{
    CLEANUP(state_free)
    struct state state = {call, text_equal(call->method, "PUT"), .easy = pool_take()};
    SCOPED_URL struct url url = {0};
    locate(&url, config, call->name);
    if (!set_fields(&state, config, &url, error))
        return false;
    set_options(&state, config, &url);
    task_note_wait();
    state.last_activity = clock_now();
    SCOPED char *proxy = parent_proxy_for_libcurl(config->bucket.proxy);
    unsigned long schemes = parent_login_schemes(proxy);
    CURLcode code = curl_easy_perform(state.easy);
    if (call->status / 100 != 2 && parent_login_try_next(proxy, schemes, state.easy))
        return perform(call, config, error);
    curl_off_t length = -1;
    curl_easy_getinfo(state.easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    call->length = length;
    metric_add(state.sending ? METRIC_BUCKET_SENT : METRIC_BUCKET_RECEIVED,
               (int64_t)call->transferred);
    return (code == CURLE_OK && call->status / 100 == 2) || set_error(&state, code, error);
}

static struct {
    pthread_mutex_t mutex;
    int64_t pause; /* 0 while reading works */
    int64_t until;
    struct error error;
} outage = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool may_read(struct error *error)
{
    pthread_mutex_lock(&outage.mutex);
    bool allowed = clock_now() >= outage.until;
    if (!allowed)
        *error = outage.error;
    pthread_mutex_unlock(&outage.mutex);
    return allowed;
}

/* Starts or ends a pause in reading. It is longer after a timeout, which delays a client. */
static void update_outage(const struct s3_call *call, const struct error *failure)
{
    pthread_mutex_lock(&outage.mutex);
    bool was_down = outage.pause > 0;
    if (!failure) {
        outage.pause = outage.until = 0;
    } else if (clock_now() >= outage.until) {
        outage.pause = call->stalled ? MIN(MAX(outage.pause, call->stall) * 2, LONGEST_PAUSE_MS)
                                     : FIRST_PAUSE_MS;
        outage.until = clock_now() + outage.pause;
        outage.error = *failure;
    }
    pthread_mutex_unlock(&outage.mutex);
    SCOPED char *line = failure ? error_line(failure) : NULL;
    if (failure && !was_down)
        log_warning("going on without the bucket for now: %s", line);
    if (!failure && was_down)
        log_info("the bucket answers again");
}

static enum s3_result read_result(const struct s3_call *call, bool succeeded,
                                  const struct error *error)
{
    if (succeeded)
        return S3_DONE;
    if (call->too_long || call->status == 416 ||
        (call->status == 404 && error->kind == ERROR_UPSTREAM))
        return S3_ABSENT;
    metric_add(METRIC_BUCKET_FAILURES, error->kind != ERROR_CANCELLED);
    return S3_FAILED;
}

/* Returns false if the read should be retried. */
static bool is_last_read(const struct s3_call *call, enum s3_result result, unsigned failures,
                         const struct error *error)
{
    if (result == S3_FAILED && error->kind != ERROR_TRANSIENT)
        return true;
    bool may_retry = (!call->stalled || call->transferred) && call->status / 100 != 4;
    if (result == S3_FAILED && may_retry && failures < READ_ATTEMPTS)
        return false;
    update_outage(call, result == S3_FAILED ? error : NULL);
    return true;
}

enum s3_result s3_read(const struct config *config, const char *name, size_t limit,
                       struct buffer *content, struct s3_version *version, struct error *error)
{
    int64_t stall = config_short_stall(config, config->upstream.stall);
    for (unsigned failures = 1; may_read(error); failures++) {
        struct s3_call call = {"GET", name, .stall = stall, .into = content, .limit = limit};
        buffer_clear(content);
        enum s3_result result = read_result(&call, perform(&call, config, error), error);
        *version = (struct s3_version){.exists = call.status == 200};
        snprintf(version->tag, sizeof(version->tag), "%s", call.tag);
        if (is_last_read(&call, result, failures, error))
            return result;
    }
    return S3_FAILED;
}

enum s3_result s3_download(const struct config *config, const char *name, struct s3_span to,
                           struct error *error)
{
    uint64_t done = 0;
    int64_t stall = config_short_stall(config, config->upstream.stall);
    for (unsigned failures = 1; may_read(error); failures++) {
        SCOPED char *range = done ? text_format("Range: bytes=%" PRIu64 "-", done) : NULL;
        struct s3_call call = {"GET", name, range, stall,
                               .span = {to.fd, to.offset + done, to.length - done}};
        enum s3_result result = read_result(&call, perform(&call, config, error), error);
        done += call.transferred;
        if (result == S3_DONE && done != to.length)
            result = S3_ABSENT;
        if (result == S3_FAILED && call.transferred)
            failures = 0;
        if (is_last_read(&call, result, failures, error))
            return result;
    }
    return S3_FAILED;
}

enum s3_result s3_probe(const struct config *config, const char *name, uint64_t length,
                        struct error *error)
{
    struct s3_call call = {"HEAD", name, .stall = config->upstream.stall};
    enum s3_result result = read_result(&call, perform(&call, config, error), error);
    return result == S3_DONE && call.length != (int64_t)length ? S3_ABSENT : result;
}

static enum s3_result put(struct s3_call *call, const struct config *config, struct error *error)
{
    call->stall = MAX(config->upstream.stall, WRITE_STALL_MS);
    if (perform(call, config, error))
        return S3_DONE;
    if (call->field && (call->status == 409 || call->status == 412))
        return S3_CONFLICT;
    metric_add(METRIC_BUCKET_FAILURES, error->kind != ERROR_CANCELLED);
    return S3_FAILED;
}

enum s3_result s3_write(const struct config *config, const char *name, const struct buffer *content,
                        const struct s3_version *version, struct error *error)
{
    SCOPED char *condition = !version->exists  ? text_copy("If-None-Match: *")
                             : version->tag[0] ? text_format("If-Match: %s", version->tag)
                                               : NULL;
    struct s3_call call = {"PUT", name, condition, .text = content};
    enum s3_result result = put(&call, config, error);
    bool conditions_unsupported =
        call.status == 501 || (call.status == 400 && (text_equal(call.code, "NotImplemented") ||
                                                      text_equal(call.code, "InvalidArgument") ||
                                                      text_equal(call.code, "InvalidRequest")));
    if (result != S3_FAILED || !condition || !conditions_unsupported)
        return result;
    return put(&(struct s3_call){"PUT", name, .text = content}, config, error);
}

enum s3_result s3_upload(const struct config *config, const char *name, struct s3_span from,
                         struct error *error)
{
    return put(&(struct s3_call){"PUT", name, .span = from}, config, error);
}
