/* The apt protocol. Classifies requests, and remembers which Release each client was sent. */
#include "depmirror/base/memo.h"
#include "depmirror/files/response.h"
#include "depmirror/http/hop.h"
#include "set.h"

#include <inttypes.h>
#include <string.h>

#define SENT_LIFETIME_MS 3600000
#define SENT_LIMIT 16384
/* The largest depth of an index below its Release, in directories. */
#define DEPTH_LIMIT 8

/* Maps a client and a directory to "HASH NAME" of the Release that the client was sent. */
static struct memo sent_releases = MEMO_INITIALIZER(SENT_LIMIT);

static const char *name_of(const char *path)
{
    return strrchr(path, '/') + 1;
}

static bool is_release(const char *path)
{
    return text_ends_with(path, "/InRelease") || text_ends_with(path, "/Release");
}

/* A flat repository has no dists/, so the file name is checked too. */
static bool is_metadata(const char *path)
{
    static const char *const starts[] = {"Packages", "Sources", "Translation-", "Contents-"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_after(name_of(path), starts[i]))
            return true;
    return is_release(path) || text_ends_with(path, "/Release.gpg") || strstr(path, "/dists/") ||
           strstr(path, "/by-hash/") || strstr(path, ".diff/");
}

/* NAME_VERSION_ARCHITECTURE.deb anywhere, or a source package's NAME_VERSION.* in the pool. */
static const char *archive_version(const char *path)
{
    static const char *const binaries[] = {".deb", ".udeb", ".ddeb", NULL};
    const char *name = name_of(path);
    const char *first = strchr(name, '_');
    const char *extension = strrchr(name, '.');
    if (!first || !extension)
        return NULL;
    bool is_binary = text_is_one_of(extension, binaries) && first != strrchr(name, '_');
    bool is_source = strstr(path, "/pool/") && (text_equal(extension, ".dsc") ||
                                                strstr(first, ".tar.") || strstr(first, ".diff."));
    return is_binary || is_source ? first + 1 : NULL;
}

static bool apply_rules(struct file_request *request, const struct headers *client)
{
    const char *path = request->url.path;
    const char *version = archive_version(path);
    const char *by_sha256 = strstr(path, "/by-hash/SHA256/");
    struct sha256 hash;
    request->rules.by_host = !version && is_metadata(path);
    if (version) {
        packages_set_archive_rules(request, version, "_");
    } else if (by_sha256 && sha256_parse(&hash, by_sha256 + strlen("/by-hash/SHA256/"))) {
        request->rules.immutable = true;
        file_request_expect(request, &hash, FILE_PIN_ANY_SIZE);
    } else if (strstr(path, "/by-hash/SHA512/") && *name_of(path)) {
        request->rules.immutable = request->rules.never_html = true;
    } else if (text_ends_with(path, "/InRelease") || text_ends_with(path, "/Release.gpg")) {
        request->rules.optional = request->rules.never_html = true;
    } else if (is_release(path) && strstr(path, "/dists/")) {
        request->rules.never_html = true;
    } else {
        return false;
    }
    return true;
}

/* Clients that share an address may have different Releases. Each apt keeps one connection. */
static char *client_key(const struct package_call *call, const char *directory, bool by_connection)
{
    const struct request *request = exchange_request(call->exchange);
    const char *lock = call->policy->mirror->lock_path;
    SCOPED char *host = url_authority(call->url);
    SCOPED char *key = text_format("%s %" PRIu64 " %d %s%s %s", address_text(&request->client).text,
                                   by_connection ? request->connection : 0, call->url->tls, host,
                                   directory, lock ? lock : "");
    return text_copy(digest_of_text(key).hex);
}

static void remember_sent(const struct package_call *call, const struct sha256 *hash)
{
    const char *name = name_of(call->url->path);
    SCOPED char *directory = text_slice(call->url->path, (size_t)(name - call->url->path));
    SCOPED char *note = text_format("%s %s", hash->hex, name);
    SCOPED char *connection = client_key(call, directory, true);
    SCOPED char *address = client_key(call, directory, false);
    memo_set(&sent_releases, connection, note, SENT_LIFETIME_MS);
    memo_set(&sent_releases, address, note, SENT_LIFETIME_MS);
}

static void request_in(struct file_request *request, const struct package_call *call,
                       const char *directory, const char *name)
{
    struct url url = *call->url;
    SCOPED char *path = text_format("%s%s", directory, name);
    url.path = path;
    file_request_init(request, call->policy, &url, exchange_headers(call->exchange));
}

static bool find_sent(struct stored_file *file, struct file_request *request,
                      const struct package_call *call, const char *directory)
{
    SCOPED char *connection = client_key(call, directory, true);
    SCOPED char *address = client_key(call, directory, false);
    SCOPED char *note = memo_get(&sent_releases, connection);
    note = note ? note : memo_get(&sent_releases, address);
    if (!note)
        return false;
    struct sha256 hash = {0};
    memcpy(hash.hex, note, sizeof(hash.hex) - 1);
    request_in(request, call, directory, note + sizeof(hash.hex));
    file_request_expect(request, &hash, FILE_PIN_ANY_SIZE);
    return stored_file_find(file, &call->policy->mirror->store, request);
}

/* Lists the directories that may hold the Release for a path, innermost first. */
static void list_directories(struct strings *directories, const char *path)
{
    for (size_t end = strlen(path); end > 0 && directories->count < DEPTH_LIMIT; end--)
        if (path[end - 1] == '/')
            strings_add_owned(directories, text_slice(path, end));
}

static bool is_pinned(const struct package_call *call, const char *directory, const char *name)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    request_in(&request, call, directory, name);
    return request.pin != NULL;
}

/* A lock does not list the indexes that a Release lacks. So under its pin, they get a 404. */
static bool answer_for_lock(const struct package_call *call, const struct strings *directories)
{
    const struct mirror *mirror = call->policy->mirror;
    struct error error;
    if (!mirror->lock.files.count || lock_find_file(&mirror->lock, call->url) ||
        archive_version(call->url->path))
        return false;
    if (text_ends_with(call->url->path, "/InRelease") &&
        is_pinned(call, directories->items[0], "Release")) {
        error_set(&error, ERROR_FORBIDDEN,
                  "the lock pins this repository's Release, but not this file");
        packages_reply_absent(call, &error);
        return true;
    }
    for (size_t i = 0; call->policy->frozen && i < directories->count; i++)
        if (is_pinned(call, directories->items[i], "InRelease") ||
            is_pinned(call, directories->items[i], "Release")) {
            mirror_refuse_unpinned(mirror, "the file", &error);
            packages_reply_absent(call, &error);
            return true;
        }
    return false;
}

/* A recorded build gets one Release from start to end, because its lock can pin only one. */
static bool find_recorded(struct stored_file *file, const struct package_call *call,
                          const char *directory)
{
    SCOPED_FILE_REQUEST struct file_request earlier = {0};
    if (call->policy->mirror->journal && find_sent(file, &earlier, call, directory) &&
        text_equal(earlier.url.path, call->url->path))
        return true;
    stored_file_free(file);
    return false;
}

/* An import brings a Release, but not the 404 for InRelease, which apt asks for first. */
static bool has_only_detached(const struct package_call *call, const char *directory)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    request_in(&request, call, directory, "Release");
    return stored_file_find(&file, &call->policy->mirror->store, &request) &&
           file.record.status == 200;
}

static void serve_release(const struct package_call *call, const struct file_request *request,
                          const char *directory)
{
    SCOPED_STORED_FILE struct stored_file file = {0};
    enum outcome outcome = OUTCOME_HIT;
    struct error error;
    if (!find_recorded(&file, call, directory) &&
        !apt_set_obtain(&file, &outcome, request, &error)) {
        if (error_is_outage(&error) && has_only_detached(call, directory))
            packages_reply_absent(call, &error);
        else
            file_refuse(call->exchange, request, &error);
        return;
    }
    if (file.record.status == 200 && file.record.hash.hex[0])
        remember_sent(call, &file.record.hash);
    response_send_whole(call->exchange, request, &file, outcome);
}

static void serve_signature(const struct package_call *call, const struct file_request *request,
                            const struct apt_release *release)
{
    SCOPED_STORED_FILE struct stored_file file = {0};
    enum outcome outcome;
    struct error error;
    if (apt_signature_obtain(&file, &outcome, request, release, &error))
        response_send_whole(call->exchange, request, &file, outcome);
    else
        file_refuse(call->exchange, request, &error);
}

/* Serves the signature or an index of the Release that the client was sent for `directory`. */
static bool serve_from_set(const struct package_call *call, const struct file_request *request,
                           const char *directory)
{
    SCOPED_FILE_REQUEST struct file_request for_release = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    SCOPED_APT_RELEASE struct apt_release release = {0};
    if (!find_sent(&file, &for_release, call, directory) ||
        !apt_release_read(&release, &for_release, &file, IGNORE_ERROR))
        return false;
    const char *path = call->url->path + strlen(directory);
    SCOPED char *decoded = url_decode(path);
    const struct apt_index *index = decoded ? apt_release_find(&release, decoded) : NULL;
    if (text_equal(path, "Release.gpg") && text_ends_with(release.url.path, "/Release"))
        serve_signature(call, request, &release);
    else if (index && !text_equal(decoded, "Release") && !text_equal(decoded, "InRelease"))
        apt_index_serve(call, &release, index, path);
    else
        return false;
    return true;
}

/* The served set may have the requested index under another of its paths. */
static void alias_served(const struct package_call *call, const char *directory, const char *name)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    SCOPED_APT_RELEASE struct apt_release release = {0};
    request_in(&request, call, directory, name);
    if (!apt_set_find_served(&file, &request) ||
        !apt_release_read(&release, &request, &file, IGNORE_ERROR))
        return;
    const char *path = call->url->path + strlen(directory);
    SCOPED char *decoded = url_decode(path);
    const struct apt_index *index = decoded ? apt_release_find(&release, decoded) : NULL;
    if (index)
        apt_index_alias(&release, index, path);
}

/* A pdiff patch is optional. After a 404, apt fetches the whole index. */
static void serve_patch(const struct package_call *call, struct file_request *request)
{
    struct error error;
    request->rules.optional = true;
    if (file_serve_anonymously(call->exchange, request, &error))
        return;
    if (!exchange_has_started(call->exchange) &&
        (error.upstream_status == 404 || error_is_outage(&error)))
        packages_reply_absent(call, &error);
    else
        file_refuse(call->exchange, request, &error);
}

static enum package_result serve(const struct package_call *call)
{
    const char *path = call->url->path;
    if (!is_metadata(path) || call->url->query || !packages_is_download(call) ||
        lock_find_answer(&call->policy->mirror->lock, call->url, exchange_is_head(call->exchange)))
        return PACKAGE_OTHER;
    SCOPED_STRINGS struct strings directories = {0};
    list_directories(&directories, path);
    INVARIANT(directories.items); /* A path starts with a slash. */
    if (answer_for_lock(call, &directories))
        return PACKAGE_ANSWERED;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    packages_request(&request, call->policy, call->url, exchange_headers(call->exchange));
    if (call->policy->credentials.count || !file_request_is_plain(&request))
        return PACKAGE_OTHER;
    /* Another depmirror that sends a pin follows its own Release, not ours. */
    if (headers_get(exchange_headers(call->exchange), HOP_PIN)) {
        for (size_t i = 0; i < directories.count; i++) {
            alias_served(call, directories.items[i], "InRelease");
            alias_served(call, directories.items[i], "Release");
        }
        return PACKAGE_OTHER;
    }

    for (size_t i = 0; i < directories.count; i++)
        if (serve_from_set(call, &request, directories.items[i]))
            return PACKAGE_ANSWERED;
    if (is_release(path))
        serve_release(call, &request, directories.items[0]);
    else if (strstr(path, "Packages.diff/") || strstr(path, "Sources.diff/") ||
             (strstr(path, "/dists/") && strstr(path, ".diff/")))
        serve_patch(call, &request);
    else
        return PACKAGE_OTHER;
    return PACKAGE_ANSWERED;
}

const struct package_protocol package_apt = {apply_rules, serve};
