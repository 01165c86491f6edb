/* Image pulls, as in the OCI distribution specification. */
#include "login.h"

#include "depmirror/auth/auth.h"
#include "depmirror/base/json.h"
#include "depmirror/files/auth.h"
#include "depmirror/files/stored.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/hop.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/relay.h"
#include "registry.h"
#include "tags.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* All recent clients accept all of these types, so one stored answer serves every client. */
#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "        \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-/"
#define REFERENCE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:"

enum endpoint {
    ENDPOINT_MANIFEST,
    ENDPOINT_BLOB,
    ENDPOINT_TAGS,
    ENDPOINT_REFERRERS,
};

struct image_path {
    enum endpoint endpoint;
    char *repository;
    const char *reference; /* Points into the parsed text. */
    bool has_digest;
    struct sha256 digest;
};

static void image_path_free(struct image_path *path)
{
    free(path->repository);
}

/* Parses /v2/NAME/ENDPOINT/REFERENCE. A registry mirror's own path may come before it. */
static bool parse(struct image_path *path, const char *text)
{
    static const char *const words[] = {[ENDPOINT_MANIFEST] = "/manifests/",
                                        [ENDPOINT_BLOB] = "/blobs/",
                                        [ENDPOINT_TAGS] = "/tags/",
                                        [ENDPOINT_REFERRERS] = "/referrers/"};
    const char *start = strstr(text, "/v2/");
    *path = (struct image_path){.reference = strrchr(text, '/') + 1};
    if (!start || !*path->reference ||
        path->reference[strspn(path->reference, REFERENCE_CHARACTERS)])
        return false;
    const char *hash = text_after(path->reference, "sha256:");
    path->has_digest = hash && sha256_parse(&path->digest, hash);
    start += strlen("/v2/");
    SCOPED char *front = text_slice(start, (size_t)MAX(path->reference - start, 0));
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!text_ends_with(front, words[i]) || front[strspn(front, NAME_CHARACTERS)])
            continue;
        path->endpoint = (enum endpoint)i;
        path->repository = text_slice(front, strlen(front) - strlen(words[i]));
        return *path->repository && (i == ENDPOINT_MANIFEST ||
                                     (i == ENDPOINT_TAGS ? text_equal(path->reference, "list")
                                                         : strchr(path->reference, ':') != NULL));
    }
    return false;
}

/* Whether to ask with HEAD if our copy of a tag is current. A mirror above us does that itself. */
static bool checks_with_head(const struct file_request *request,
                             const struct transfer_request *original)
{
    return !request->head_only && headers_get(original->headers, "If-None-Match") &&
           !request->policy.mirror->config->upstream.mirror && !policy_uses_fleet(&request->policy);
}

/* Docker Hub counts each GET of a manifest against the user's limit, and no HEAD. */
static bool ask_with_head(struct transfer *transfer, const struct file_request *request,
                          const struct transfer_request *original, const char *repository,
                          struct progress *progress, bool *unchanged, struct error *error)
{
    struct transfer_request head = *original;
    struct sha256 digest;
    head.method = "HEAD";
    /* A refusal of a HEAD has no text, so the GET must follow. */
    if (!registry_open(transfer, &head, repository, &request->policy, progress, error))
        return error->kind == ERROR_UPSTREAM;
    if (transfer->status == 200 && tags_read_digest(&transfer->headers, &digest) &&
        text_equal(digest.hex, headers_get(original->headers, HOP_HAS)))
        transfer->status = 304;
    *unchanged = transfer->status == 304;
    return true;
}

static bool open_image(struct transfer *transfer, const struct file_request *request,
                       const struct transfer_request *original, struct progress *progress,
                       struct error *error)
{
    CLEANUP(image_path_free) struct image_path path = {0};
    INVARIANT(parse(&path, request->url.path));
    bool unchanged = false;
    if (path.endpoint == ENDPOINT_MANIFEST && checks_with_head(request, original) &&
        !ask_with_head(transfer, request, original, path.repository, progress, &unchanged, error))
        return false;
    if (unchanged)
        return true;
    /* A pinned tag may have moved, but its manifest is still there under its digest. */
    struct url url = *original->url;
    struct transfer_request by_digest = *original;
    SCOPED char *pinned = request->pin && path.endpoint == ENDPOINT_MANIFEST
                              ? tags_with_digest(url.path, &request->pin->hash)
                              : NULL;
    url.path = pinned ? pinned : url.path;
    by_digest.url = &url;
    /* A one-byte range only tests the credentials, which must not count as a pull. */
    if (path.endpoint == ENDPOINT_MANIFEST &&
        text_equal(headers_get(original->headers, "Range"), "bytes=0-0"))
        by_digest.method = "HEAD";
    return registry_open(transfer, &by_digest, path.repository, &request->policy, progress, error);
}

static bool check_manifest(const struct file_request *request, const struct file_record *record,
                           struct error *error)
{
    const char *claimed = headers_get(&record->headers, "Docker-Content-Digest");
    const char *hash = claimed ? text_after(claimed, "sha256:") : NULL;
    /* The digest of a schema 1 manifest does not cover its signature. */
    bool is_signed = headers_have_type(&record->headers,
                                       "application/vnd.docker.distribution.manifest.v1+prettyjws");
    if (headers_have_type(&record->headers, "text/html"))
        return error_set(error, ERROR_UPSTREAM,
                         "upstream sent a web page in its place, perhaps a login page");
    return !hash || is_signed || strcasecmp(hash, record->hash.hex) == 0 ||
           error_set(error, ERROR_TRANSIENT,
                     "it should be sha256:%.64s, and upstream sent sha256:%s", hash,
                     record->hash.hex);
}

/* Some clients look a tag up, and then ask for its digest. */
static void store_by_digest(const struct file_request *request, const struct file_record *record)
{
    struct file_record alias = *record;
    SCOPED char *url = alias.url = tags_with_digest(record->url, &record->hash);
    if (!request->url.query)
        file_record_save_version(&alias, file_request_store(request), IGNORE_ERROR);
}

static const struct file_pin *find_pinned_tag(const struct file_request *request,
                                              const struct sha256 *digest)
{
    const struct lock *lock = &request->policy.mirror->lock;
    SCOPED char *url = url_unsigned(&request->url);
    size_t length = (size_t)(strrchr(url, '/') + 1 - url);
    for (size_t i = 0; i < lock->files.count; i++)
        if (text_equal(lock->files.items[i]->hash.hex, digest->hex) &&
            strncmp(lock->files.items[i]->url, url, length) == 0)
            return lock->files.items[i];
    return NULL;
}

/* An ordinary file could have such a path, so the headers and the query must fit a pull too. */
static bool is_a_pull(const struct image_path *path, const struct url *url,
                      const struct headers *client)
{
    const char *accepted = headers_get(client, "Accept");
    if (path->endpoint == ENDPOINT_MANIFEST && !path->has_digest && accepted &&
        !text_equal(accepted, "*/*") && !strstr(accepted, "application/vnd."))
        return false;
    for (size_t i = 0; i < client->count; i++)
        if (credentials_is_field(client->items[i].name) &&
            strcasecmp(client->items[i].name, "Authorization") != 0)
            return false;
    /* containerd adds the registry's name. */
    bool is_content = path->endpoint == ENDPOINT_MANIFEST || path->endpoint == ENDPOINT_BLOB;
    return !is_content || !url->query ||
           (text_after(url->query, "ns=") && !strchr(url->query, '&'));
}

static bool apply_rules(struct file_request *request, const struct headers *client)
{
    static const struct file_hooks for_manifests = {open_image, check_manifest, store_by_digest};
    static const struct file_hooks for_others = {.open = open_image};
    CLEANUP(image_path_free) struct image_path path = {0};
    if (!parse(&path, request->url.path) || !is_a_pull(&path, &request->url, client))
        return false;
    bool is_manifest = path.endpoint == ENDPOINT_MANIFEST;
    bool is_content = is_manifest || path.endpoint == ENDPOINT_BLOB;

    SCOPED_FILE_REQUEST struct file_request received = *request;
    SCOPED_HEADERS struct headers headers = {0};
    if (is_manifest)
        headers_add(&headers, "Accept", MANIFEST_TYPES);
    struct url name = received.url;
    name.query = is_content ? NULL : name.query;
    file_request_init(request, &received.policy, &name, &headers);
    request->rules.hooks = is_manifest ? &for_manifests : &for_others;
    SCOPED char *origin = url_origin(&name);
    int prefix = (int)(strstr(name.path, "/v2/") - name.path);
    request->resource = text_format("%s%.*s/v2/%s", origin, prefix, name.path, path.repository);
    /* A lock pins a manifest by its content. */
    request->rules.head_needs_body = is_manifest && request->policy.mirror->journal;
    request->rules.same_for_all = true;
    request->rules.immutable = is_content && path.has_digest;
    if (request->rules.immutable && is_manifest && !request->pin)
        file_request_set_pin(request, find_pinned_tag(request, &path.digest));
    if (request->rules.immutable)
        file_request_expect(request, &path.digest, FILE_PIN_ANY_SIZE);
    return true;
}

/* A push uses HEAD to ask which blobs the registry has. Our store cannot answer that. */
static bool may_be_a_push(const struct package_call *call, const struct image_path *path,
                          enum image_login login)
{
    return exchange_is_head(call->exchange) && path->endpoint == ENDPOINT_BLOB &&
           login == LOGIN_OTHER && !call->policy->offline && !call->policy->frozen &&
           !health_is_down(call->url);
}

/* A digest is a pin, and a HEAD for a pin would fetch the content if we lack it. */
static void keep_head_a_head(struct file_request *request)
{
    SCOPED_STORED_FILE struct stored_file stored = {0};
    if (request->pin_source == PIN_FROM_PROTOCOL && !request->rules.head_needs_body &&
        !stored_file_find(&stored, file_request_store(request), request) &&
        !file_has_private_copy(request))
        file_request_set_pin(request, NULL);
}

/*
 * A login that got past a rate limit has a grant, so it is used for the whole repository. But what
 * anybody may have cannot confirm a grant. If the grant ends for that, we start again without it.
 */
static bool serve_from_mirror(struct exchange *exchange, struct file_request *request,
                              struct error *error)
{
    bool had_grant = auth_has_grant(&request->policy, request->resource);
    return file_serve(exchange, request, error) ||
           (had_grant && !error->upstream_status && !exchange_has_started(exchange) &&
            !auth_has_grant(&request->policy, request->resource) &&
            file_serve(exchange, request, error));
}

/* The client's own HEAD, for when the registry's limit keeps us from getting the content. */
static bool pass_head(const struct package_call *call, const struct file_request *request,
                      const char *repository)
{
    struct policy policy = request->policy;
    policy.lends_credentials = true;
    SCOPED_PROGRESS struct progress progress = progress_new();
    SCOPED_RELAY struct relay relay = {&policy, call->exchange, .url = &request->url};
    struct transfer_request head = {"HEAD",
                                    &request->url,
                                    &request->headers,
                                    {.stall = policy.stall},
                                    .follow = transfer_follow_secure};
    if (!exchange_is_head(call->exchange) || file_request_is_locked(request) ||
        !policy_allows_pass_through(&policy, IGNORE_ERROR) ||
        !registry_open(&relay.transfer, &head, repository, &policy, &progress, IGNORE_ERROR) ||
        relay.transfer.status != 200)
        return false;
    relay_send(&relay, IGNORE_ERROR);
    relay_note_in_journal(&relay);
    return true;
}

/* Clients act on the codes in a registry's JSON errors, and some show no other text. */
static void keep_registry_error(struct file_request *request, const struct error *error)
{
    struct refusal *refusal = &request->refusal;
    int status = error->upstream_status;
    if (!error_is_refusal(error) && (!error->upstream_text[0] || status == refusal->status))
        return;
    json_auto_t *given = json_loads(error->upstream_text, 0, NULL);
    json_auto_t *wrapped = json_pack(
        "{s[{ss so}]}", "errors", "code",
        status == 401   ? "UNAUTHORIZED"
        : status == 403 ? "DENIED"
                        : "UNKNOWN",
        "message", json_text(error->upstream_text[0] ? error->upstream_text : error->cause));
    SCOPED char *body = json_is_array(json_object_get(given, "errors"))
                            ? text_copy(error->upstream_text)
                            : json_dumps(wrapped, JSON_COMPACT);
    SCOPED_STRINGS struct strings challenges = {0};
    INVARIANT(body);
    refusal_free(refusal);
    refusal->status = status;
    buffer_add_text(&refusal->body, body);
    headers_add(&refusal->headers, "Content-Type", "application/json");
    headers_add(&refusal->headers, "X-Content-Type-Options", "nosniff");
    strings_split(&challenges, error->challenge, "\n");
    for (size_t i = 0; i < challenges.count; i++)
        headers_add(&refusal->headers, "WWW-Authenticate", challenges.items[i]);
    if (error->retry_after_ms)
        headers_set(&refusal->headers, "Retry-After", "%" PRId64,
                    (error->retry_after_ms + 999) / 1000);
}

static enum package_result serve(const struct package_call *call)
{
    const char *method = exchange_request(call->exchange)->head.method;
    CLEANUP(image_path_free) struct image_path path = {0};
    if (!parse(&path, call->url->path))
        return text_after(call->url->path, "/v2/") && strstr(call->url->path, "/blobs/uploads/")
                   ? PACKAGE_PASS
                   : image_login_serve(call);
    SCOPED_FILE_REQUEST struct file_request request = {0};
    file_request_init(&request, call->policy, call->url, exchange_headers(call->exchange));
    if ((!text_equal(method, "GET") && !text_equal(method, "HEAD")) ||
        !apply_rules(&request, exchange_headers(call->exchange)))
        return PACKAGE_OTHER;

    /* The client's token may be one of ours, which stands for other credentials or for none. */
    struct strings *credentials = &request.policy.credentials;
    strings_free(credentials);
    enum image_login login = image_login_read(call, credentials);
    bool mirrors_private = call->policy->mirror->config->private.mirror;
    if (may_be_a_push(call, &path, login) || (credentials->count && !mirrors_private))
        return PACKAGE_PASS;
    if (path.endpoint == ENDPOINT_MANIFEST && !path.has_digest && !request.pin)
        tags_join(&request);
    if (path.endpoint == ENDPOINT_MANIFEST && exchange_is_head(call->exchange))
        keep_head_a_head(&request);
    struct error error;
    if (login == LOGIN_EXPIRED)
        auth_demand(credentials, &error);
    else if (serve_from_mirror(call->exchange, &request, &error) ||
             (error_is_rate_limit(&error) && !exchange_has_started(call->exchange) &&
              pass_head(call, &request, path.repository)))
        return PACKAGE_ANSWERED;
    if (error.upstream_status == 401 && mirrors_private)
        image_login_challenge(call, path.repository, &error);
    keep_registry_error(&request, &error);
    file_refuse(call->exchange, &request, &error);
    return PACKAGE_ANSWERED;
}

const struct package_protocol package_images = {apply_rules, serve};
