#include "batch.h"

#include "depmirror/auth/auth.h"
#include "depmirror/base/incidents.h"
#include "depmirror/base/json.h"
#include "depmirror/base/log.h"
#include "depmirror/files/response.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/reply.h"
#include "depmirror/packages/lfs/remote.h"
#include "depmirror/store/grants.h"
#include "depmirror/upstream/relay.h"

#include <stdlib.h>
#include <string.h>

#define BODY_LIMIT (1 << 20)
#define OBJECT_LIMIT 2000
#define ANSWER_LIMIT (16 << 20)

struct batch_job {
    const struct package_call *call;
    struct lfs_batch batch;
    struct file_request *requests; /* One for each want. */
    bool denied; /* Upstream answered anonymously, but denied all objects, or forbade some. */
};

static void batch_job_free(struct batch_job *job)
{
    for (size_t i = 0; i < job->batch.count; i++) {
        free(job->batch.wants[i].failure);
        file_request_free(&job->requests[i]);
    }
    free(job->batch.wants);
    free(job->requests);
}

/* Reads the body, and puts it back for pass-through. Fails if it is over the limit. */
static bool peek_body(struct exchange *exchange, struct buffer *body)
{
    char block[16384];
    ssize_t length = 0;
    while (body->length <= BODY_LIMIT &&
           (length = exchange_read(exchange, block, sizeof(block))) > 0)
        buffer_add(body, block, (size_t)length);
    exchange_unread(exchange, body);
    return length == 0;
}

static char *without_batch(const char *text)
{
    return text_slice(text, strlen(text) - strlen(LFS_BATCH_PATH));
}

static bool malformed(const char *fault, struct error *error)
{
    error_set(error, ERROR_INPUT, "%s", fault);
    error->reply_status = 422;
    return error_hint(error, "send a request of the Git LFS batch API");
}

static bool read_wants(struct batch_job *job, const json_t *objects, struct error *error)
{
    size_t count = json_array_size(objects);
    if (!json_is_array(objects))
        return malformed("the request is not JSON with a list of objects", error);
    if (count > OBJECT_LIMIT) {
        error_set(error, ERROR_INPUT, "the request lists more than %d objects", OBJECT_LIMIT);
        error->reply_status = 413;
        return error_hint(error, "lower git's lfs.transfer.batchSize");
    }
    SCOPED char *spelled = url_text(job->call->url);
    SCOPED char *endpoint = without_batch(spelled);
    job->batch.wants = memory_alloc((count + 1) * sizeof(struct lfs_want));
    job->requests = memory_alloc((count + 1) * sizeof(struct file_request));
    for (size_t i = 0; i < count; i++) {
        const char *id = json_string_value(json_object_get(json_array_get(objects, i), "oid"));
        const json_t *size = json_object_get(json_array_get(objects, i), "size");
        struct lfs_object *object = &job->batch.wants[i].object;
        if (!id || !sha256_parse(&object->id, id) || !json_is_integer(size) ||
            json_integer_value(size) < 0)
            return malformed("an object lacks a SHA-256 for its oid, or a size", error);
        object->size = (uint64_t)json_integer_value(size);
        SCOPED char *name = lfs_name_object(endpoint, object);
        SCOPED_URL struct url url = {0};
        if (!url_parse(&url, name, error))
            return false;
        packages_request(&job->requests[i], job->call->policy, &url, &(struct headers){0});
        job->batch.count++;
        if (!job->requests[i].resource)
            return malformed("the endpoint's URL looks like the URL of an object", error);
        job->batch.endpoint = job->requests[0].resource;
    }
    return true;
}

/* Returns true if the store has every object. Marks those it has, and fails what --frozen bans. */
static bool look_up(struct batch_job *job)
{
    const struct policy *policy = job->batch.policy;
    const struct mirror *mirror = policy->mirror;
    bool all = true;
    for (size_t i = 0; i < job->batch.count; i++) {
        struct lfs_want *want = &job->batch.wants[i];
        const struct file_request *request = &job->requests[i];
        SCOPED_STORED_FILE struct stored_file file = {0};
        struct error error;
        if (want->stored)
            continue;
        free(want->failure);
        want->failure = NULL;
        if (policy->frozen && !file_request_is_locked(request)) {
            mirror_refuse_unpinned(mirror, "the LFS object", &error);
            lfs_want_fail(want, &error);
        } else {
            want->stored = stored_file_find(&file, &mirror->store, request);
        }
        all = all && want->stored;
    }
    return all;
}

static size_t count_pending(const struct lfs_batch *batch)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++)
        count += !batch->wants[i].stored && !batch->wants[i].failure;
    return count;
}

static bool is_rejection(const struct error *error)
{
    return error->kind == ERROR_UPSTREAM || error_is_rate_limit(error);
}

/* Whether an object has failed in a way that credentials may mend. */
static bool has_forbidden(const struct lfs_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct error *failure = batch->wants[i].failure;
        if (failure && (failure->upstream_status == 401 || failure->upstream_status == 403 ||
                        error_is_rate_limit(failure)))
            return true;
    }
    return false;
}

/* Objects that the store has are still served. */
static void fail_pending(const struct lfs_batch *batch, const struct error *error)
{
    for (size_t i = 0; i < batch->count; i++)
        if (!batch->wants[i].stored && !batch->wants[i].failure)
            lfs_want_fail(&batch->wants[i], error);
}

/* Whether the private store has grants for the endpoint. That reveals nothing about any object. */
static bool is_private_endpoint(const struct lfs_batch *batch)
{
    const struct mirror *private = mirror_private(batch->policy->mirror, false, IGNORE_ERROR);
    SCOPED_BUFFER struct buffer grants = {0};
    return private && (!grants_export(&private->store, batch->endpoint, &grants, IGNORE_ERROR) ||
                       grants.length > 0);
}

static enum auth_result try_anonymously(void *context, const struct policy *policy,
                                        struct error *error)
{
    struct batch_job *job = context;
    const struct lfs_batch *batch = &job->batch;
    bool is_private = is_private_endpoint(batch);
    if (is_private)
        incidents_withhold(true);

    bool to_ask = count_pending(batch) > 0;
    bool answered = !to_ask || lfs_remote_prepare(batch, NULL, error);
    if (answered && count_pending(batch) && !(policy->credentials.count && has_forbidden(batch)))
        return AUTH_DONE;
    is_private |= !answered && auth_hides_miss(policy->mirror, batch->endpoint, error);
    bool refused = !answered && is_rejection(error);
    job->denied = answered && to_ask;
    if (policy->credentials.count && (is_private || refused || job->denied))
        return AUTH_NEXT_STEP;
    if (refused && error->upstream_status == 401)
        return AUTH_FAILED;
    if (is_private && !refused && !job->denied) {
        auth_demand(&policy->credentials, error);
        return AUTH_FAILED;
    }
    if (!answered)
        fail_pending(batch, error);
    return AUTH_DONE;
}

/* The client's access is checked before anything is looked up in the private store. */
static enum auth_result try_with_credentials(void *context, const struct policy *policy,
                                             struct error *error)
{
    struct batch_job *job = context;
    struct lfs_batch *batch = &job->batch;
    batch->policy = policy;
    bool accepted = lfs_remote_check_access(batch, error);
    if (accepted && !look_up(job) && !lfs_remote_prepare(batch, NULL, error))
        fail_pending(batch, error);
    batch->policy = job->call->policy;
    return accepted ? AUTH_DONE : AUTH_NEXT_STEP;
}

static enum auth_result resolve(struct batch_job *job, struct error *error)
{
    if (look_up(job))
        return AUTH_DONE;
    struct auth_steps steps = {job->batch.endpoint, .same_for_all = true, try_anonymously,
                               try_with_credentials, job};
    enum auth_result result = auth_run(job->call->policy, &steps, error);
    /* If the credentials do not help, the client gets upstream's anonymous answer per object. */
    return result == AUTH_NEXT_STEP && job->denied ? AUTH_DONE : result;
}

static int status_of(const struct error *error)
{
    if (error->reply_status)
        return error->reply_status;
    if (error->upstream_status >= 400)
        return error->upstream_status;
    return error->kind == ERROR_FORBIDDEN ? 403 : 502;
}

static json_t *message_of(const struct error *error)
{
    SCOPED char *line = error_line(error);
    const char *text = error->upstream_text;
    SCOPED char *message =
        text_format("depmirror: %s%s%s", line, *text ? "; upstream says: " : "", text);
    return json_text(message);
}

static json_t *describe_failure(const struct file_request *request, struct error *failure)
{
    response_note_failure(request, failure);
    log_error(failure);
    return json_pack("{si so}", "code", status_of(failure), "message", message_of(failure));
}

/* The action repeats the client's credentials, because the download may be refused without them.
 * git-lfs adds cookies and http.extraHeader by itself. */
static json_t *describe_download(const struct batch_job *job, const struct lfs_object *object)
{
    SCOPED char *path = without_batch(job->call->url->path);
    SCOPED char *endpoint = text_format("%s%s", job->call->origin, path);
    SCOPED char *href = lfs_name_object(endpoint, object);
    SCOPED_HEADERS struct headers headers = {0};
    json_t *fields = json_object();
    credentials_put(&job->call->policy->credentials, &headers);
    headers_remove(&headers, "Cookie");
    for (size_t i = 0; i < headers.count; i++)
        if (credentials_is_field(headers.items[i].name))
            json_object_set_new(fields, headers.items[i].name, json_text(headers.items[i].value));
    return json_pack("{s{so so}}", "download", "href", json_text(href), "header", fields);
}

static void reply(struct exchange *exchange, int status, enum outcome outcome, json_t *document)
{
    SCOPED char *body = json_dumps(document, JSON_COMPACT);
    SCOPED_HEADERS struct headers headers = {0};
    json_decref(document);
    INVARIANT(body);
    headers_add(&headers, "Content-Type", LFS_MEDIA_TYPE);
    headers_add(&headers, "Cache-Control", "no-store");
    if (status == 401)
        headers_add(&headers, "LFS-Authenticate", "Basic realm=\"Git LFS\"");
    reply_send(exchange, &(struct response){status, NULL, &headers, (int64_t)strlen(body), outcome},
               body);
}

static void answer(const struct batch_job *job)
{
    json_t *entries = json_array();
    enum outcome outcome = OUTCOME_HIT;
    /* Otherwise git-lfs asks its credential helper if the download gets a 401. */
    bool authenticated = credentials_authorization(&job->call->policy->credentials) != NULL;
    for (size_t i = 0; i < job->batch.count; i++) {
        const struct lfs_want *want = &job->batch.wants[i];
        json_t *result = want->failure ? describe_failure(&job->requests[i], want->failure)
                                       : describe_download(job, &want->object);
        json_array_append_new(entries, json_pack("{ss sI sb so}", "oid", want->object.id.hex,
                                                 "size", (json_int_t)want->object.size,
                                                 "authenticated", authenticated,
                                                 want->failure ? "error" : "actions", result));
        if (!want->stored && outcome != OUTCOME_ERROR)
            outcome = want->failure ? OUTCOME_ERROR : OUTCOME_MISS;
    }
    reply(job->call->exchange, 200, outcome,
          json_pack("{ss so ss}", "transfer", "basic", "objects", entries, "hash_algo", "sha256"));
}

static void note_refusal(const struct batch_job *job, struct error *error)
{
    for (size_t i = 0; i < job->batch.count; i++) {
        struct error of_object = *error;
        if (!job->batch.wants[i].stored)
            response_note_failure(&job->requests[i], &of_object);
    }
    SCOPED char *display = url_display(job->call->url);
    SCOPED char *endpoint = without_batch(display);
    error_what(error, "cannot fetch LFS objects from %s", endpoint);
    log_error(error);
}

/* git-lfs prints the message of a JSON body, and no other text. */
static void refuse(const struct batch_job *job, struct error *error)
{
    note_refusal(job, error);
    reply(job->call->exchange, status_of(error), OUTCOME_ERROR,
          json_pack("{so}", "message", message_of(error)));
}

/* Whether an answer of upstream's has a link for an object that we could not get. */
static bool has_missing_link(const struct batch_job *job, const struct buffer *text,
                             bool all_failed)
{
    json_auto_t *answer = json_loadb(buffer_text(text), text->length, 0, NULL);
    const json_t *entries = json_object_get(answer, "objects");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *id = json_string_value(json_object_get(entry, "oid"));
        bool linked = json_object_get(json_object_get(entry, "actions"), "download") ||
                      json_object_get(json_object_get(entry, "_links"), "download");
        for (size_t j = 0; linked && j < job->batch.count; j++)
            if ((all_failed || job->batch.wants[j].failure) &&
                text_equal(job->batch.wants[j].object.id.hex, id))
                return true;
    }
    return false;
}

/*
 * Sends the client's own request if upstream has rejected ours, which lacks its "ref" and its
 * transfer adapters. Returns whether the client got upstream's answer: one with more links than we
 * have, or an error if we have no object to offer. `failure` is the whole batch's, or NULL.
 */
static bool pass_own_request(const struct batch_job *job, const struct buffer *body,
                             struct error *failure)
{
    const struct package_call *call = job->call;
    const struct error *rejection = failure && is_rejection(failure) ? failure : NULL;
    size_t failed = 0;
    for (size_t i = 0; !failure && i < job->batch.count; i++) {
        const struct error *own = job->batch.wants[i].failure;
        failed += own != NULL;
        rejection = own && is_rejection(own) ? own : rejection;
    }
    SCOPED_RELAY struct relay relay = {call->policy, call->exchange, call->url, body,
                                       .decompress = true};
    if (!rejection || !relay_open(&relay, IGNORE_ERROR))
        return false;
    struct transfer *transfer = &relay.transfer;
    struct error refusal;
    SCOPED_BUFFER struct buffer text = {0};
    transfer_status_error(transfer, &refusal);
    if (!transfer_read_all(transfer, ANSWER_LIMIT, &text, IGNORE_ERROR))
        return false;
    bool linked = transfer->status == 200 && has_missing_link(job, &text, failure != NULL);
    /* git-lfs shows no text but JSON, so our own error quotes any other. It acts on a 401. */
    bool is_of_use =
        transfer->status == 401 ||
        (transfer->status >= 400 && headers_have_type(&transfer->headers, LFS_MEDIA_TYPE));
    if (!linked && !(is_of_use && (failure || failed == job->batch.count)))
        return false;

    if (linked)
        relay_note_in_journal(&relay);
    else
        note_refusal(job, &refusal);
    SCOPED_HEADERS struct headers headers = {0};
    headers_add_end_to_end(&headers, &transfer->headers);
    headers_remove(&headers, "Content-Encoding");
    relay_confine_cookies(&headers, call->exchange, call->url);
    reply_send(call->exchange,
               &(struct response){transfer->status, transfer->reason, &headers,
                                  (int64_t)text.length, linked ? OUTCOME_PASS : OUTCOME_ERROR},
               buffer_text(&text));
    return true;
}

enum package_result lfs_batch_serve(const struct package_call *call)
{
    SCOPED_BUFFER struct buffer body = {0};
    if (!peek_body(call->exchange, &body))
        return PACKAGE_PASS;
    json_auto_t *request = json_loadb(buffer_text(&body), body.length, 0, NULL);
    const char *operation = json_string_value(json_object_get(request, "operation"));
    const char *algorithm = json_string_value(json_object_get(request, "hash_algo"));
    const json_t *objects = json_object_get(request, "objects");
    bool may_pass = policy_allows_pass_through(call->policy, IGNORE_ERROR);
    if ((may_pass && json_array_size(objects) > OBJECT_LIMIT) ||
        (operation && !text_equal(operation, "download")) ||
        (algorithm && !text_equal(algorithm, "sha256")))
        return PACKAGE_PASS;

    CLEANUP(batch_job_free) struct batch_job job = {call, .batch.policy = call->policy};
    struct error error;
    enum auth_result result =
        read_wants(&job, objects, &error) ? resolve(&job, &error) : AUTH_FAILED;
    if (result == AUTH_NEXT_STEP && !call->policy->mirror->config->private.mirror)
        return PACKAGE_PASS;
    if (pass_own_request(&job, &body, result == AUTH_DONE ? NULL : &error))
        return PACKAGE_ANSWERED;
    if (result == AUTH_DONE)
        answer(&job);
    else
        refuse(&job, &error);
    return PACKAGE_ANSWERED;
}
