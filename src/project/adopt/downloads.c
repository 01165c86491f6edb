#include "downloads.h"

#include "depmirror/base/fs.h"
#include "depmirror/files/kind.h"
#include "depmirror/files/stored.h"
#include "depmirror/packages/packages.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/gateway_url.h"
#include "depmirror/project/paths.h"
#include "depmirror/project/scan/scan.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/in_use.h"
#include "depmirror/store/reserve.h"
#include "depmirror/store/workdir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DOWNLOAD_AGAIN "download it again"

/* A private copy of the file, so that what is checked is what is stored. */
struct copy {
    struct workdir workdir;
    char *path;
    int fd;
    struct sha256 hash;
    uint64_t size;
};

static void copy_free(struct copy *copy)
{
    if (copy->path)
        fs_close(&copy->fd);
    free(copy->path);
    workdir_remove(&copy->workdir);
}

static bool copy_make(struct copy *copy, const struct place *place, const char *path,
                      struct error *error)
{
    SCOPED_FD int from = path_open_file(path);
    if (from < 0)
        return error_errno(error, "cannot open it");
    if (!reserve_check(place->scratch, NULL, (uint64_t)lseek(from, 0, SEEK_END), error) ||
        !workdir_scratch(&copy->workdir, place->scratch, error))
        return false;
    copy->path = workdir_path(&copy->workdir, "content");
    copy->fd = open(copy->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (copy->fd < 0 || !fs_copy_content(from, copy->fd))
        return error_errno(error, "cannot copy it");
    char hex[PATH_HASH_SIZE];
    copy->size = (uint64_t)lseek(copy->fd, 0, SEEK_END);
    return (path_hash(copy->fd, copy->size, EVP_sha256(), hex) && sha256_parse(&copy->hash, hex)) ||
           error_errno(error, "cannot read %s", copy->path);
}

static bool check_pin(const struct copy *copy, const struct file_pin *pin, struct error *error)
{
    if (text_equal(pin->hash.hex, copy->hash.hex) && file_pin_allows_size(pin, copy->size))
        return true;
    error_set(error, ERROR_UPSTREAM, "it is pinned to sha256:%s, and the file has sha256:%s",
              pin->hash.hex, copy->hash.hex);
    return error_hint(error, DOWNLOAD_AGAIN ", or remove the pin if this content is right");
}

static bool check_intact(const struct copy *copy, const char *name, const char *hash,
                         struct error *error)
{
    struct diagnosis diagnosis;
    if (archive_is_intact(copy->fd, name, hash, &diagnosis))
        return true;
    error_set(error, ERROR_UPSTREAM, "%s", diagnosis.detail);
    return error_hint(error, DOWNLOAD_AGAIN);
}

/* A browser saves a login page under the name of the download. */
static bool check_not_a_page(const struct copy *copy, const struct url *url, struct error *error)
{
    char start[KIND_SAMPLE_BYTES];
    size_t length = MIN(sizeof(start), copy->size);
    SCOPED_HEADERS struct headers headers = {0};
    headers_add(&headers, "Content-Type", "text/html");
    if (!kind_is_archive(url) || !fs_read_at(copy->fd, start, length, 0) ||
        !kind_is_page(&headers, start, length))
        return true;
    error_set(error, ERROR_UPSTREAM, "it is a web page, and not the download");
    return error_hint(error, DOWNLOAD_AGAIN);
}

static bool check(const struct downloads *downloads, const struct copy *copy,
                  const struct file_request *request, const char *url, struct error *error)
{
    const char *name = path_basename(request->url.path);
    const struct strings *declared = &downloads->declared;
    bool is_declared = false;
    bool matches = false;
    if (request->pin && !check_pin(copy, request->pin, error))
        return false;
    /* Two builds may expect two versions from one URL. */
    for (size_t i = 0; !matches && i < declared->count; i += 2) {
        if (text_equal(declared->items[i], url)) {
            is_declared = true;
            matches = check_intact(copy, name, declared->items[i + 1], error);
        }
    }
    if (is_declared || request->pin)
        return matches || !is_declared;
    return check_not_a_page(copy, &request->url, error) && check_intact(copy, name, NULL, error);
}

static bool is_in_public_store(const struct place *place, const struct copy *copy, const char *url)
{
    const struct store *store = &place->adoption->mirror->store;
    SCOPED_FILE_RECORD struct file_record record = {0};
    return file_record_load_version(&record, store, url, &copy->hash, NULL) &&
           record.checked != FILE_RECORD_UNCONFIRMED &&
           blob_examine(store, &copy->hash) == BLOB_VALID;
}

/* What upstream gave for the URL stays its latest answer. The file then serves only pins. */
static bool store_copy(const struct place *place, const struct copy *copy, const char *url,
                       struct error *error)
{
    const struct store *store = &place->target->store;
    const struct policy policy = policy_default(place->target);
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_FILE_RECORD struct file_record record = {
        text_copy(url),     .repeatable = true,          .status = 200,
        .hash = copy->hash, .size = (int64_t)copy->size, .checked = FILE_RECORD_UNCONFIRMED};
    headers_add(&record.headers, "Content-Type", "application/octet-stream");
    SCOPED_IN_USE struct in_use in_use = in_use_mark(store, copy->hash.hex);
    if (!packages_request_for(&request, &policy, url, error) ||
        !blob_publish(store, copy->path, &copy->hash, error) ||
        !file_record_save_version(&record, store, error))
        return false;
    SCOPED char *path = stored_file_record_path(store, &request, NULL);
    SCOPED_FILE_RECORD struct file_record latest = {0};
    bool is_from_upstream = file_record_read(&latest, path) && latest.status == 200 &&
                            latest.checked != FILE_RECORD_UNCONFIRMED;
    return is_from_upstream || stored_file_save(&record, store, &request, error);
}

bool downloads_adopt_lfs(const struct place *place, const char *path, const struct file_pin *pin,
                         struct error *error)
{
    CLEANUP(copy_free) struct copy copy = {0};
    return copy_make(&copy, place, path, error) && check_pin(&copy, pin, error) &&
           (!place->target || is_in_public_store(place, &copy, pin->url) ||
            store_copy(place, &copy, pin->url, error));
}

/* The URL as records and locks spell it, or NULL if it is no http or https URL. */
static char *name_of(const struct downloads *downloads, const char *text)
{
    const struct mirror *mirror = downloads->place->adoption->mirror;
    SCOPED char *upstream = gateway_url_to_upstream(mirror->config, text);
    SCOPED_URL struct url url = {0};
    if (!url_parse(&url, upstream, IGNORE_ERROR))
        return NULL;
    lock_follow_redirects(&mirror->lock, &url);
    return url_unsigned(&url);
}

void downloads_adopt(struct downloads *downloads, const char *path, const char *given)
{
    const struct place *place = downloads->place;
    SCOPED char *url = name_of(downloads, given);
    SCOPED char *key = text_format("%s %s", url ? url : given, path);
    if (table_get(&downloads->done, key))
        return;
    table_set(&downloads->done, key, downloads);
    table_set(&downloads->handled, path, downloads);
    if (!url) {
        place_skip(place, path, NULL, NULL, "it did not come from an http or https URL");
        return;
    }
    place_announce(place, path);
    const struct policy policy = policy_default(place->adoption->mirror);
    SCOPED_FILE_REQUEST struct file_request request = {0};
    CLEANUP(copy_free) struct copy copy = {0};
    struct error error;
    bool valid = packages_request_for(&request, &policy, url, &error) &&
                 copy_make(&copy, place, path, &error) &&
                 check(downloads, &copy, &request, url, &error);
    bool is_present = valid && is_in_public_store(place, &copy, url);
    if (valid && (is_present || !place->target || store_copy(place, &copy, url, &error)))
        place_report(place, (struct adopt_outcome){is_present ? ADOPT_PRESENT : ADOPT_TAKEN, path,
                                                   url, .hash = &copy.hash, .size = copy.size});
    else
        place_fail(place, path, url, &error);
}

/* Returns NULL if the algorithm is unknown, or the file cannot be read. */
static const char *hash_of(struct downloads *downloads, const char *path, const char *declared)
{
    SCOPED char *name = text_slice(declared, strcspn(declared, "="));
    char *underscore = strchr(name, '_'); /* CMake writes SHA3_256 */
    if (underscore)
        *underscore = '-';
    text_lower(name);
    SCOPED char *key = text_format("%s %s", name, path);
    const EVP_MD *algorithm = EVP_get_digestbyname(name);
    SCOPED_FD int fd = !algorithm || table_get(&downloads->hashes, key) ? -1 : path_open_file(path);
    char hex[PATH_HASH_SIZE];
    if (fd >= 0 && path_hash(fd, (uint64_t)lseek(fd, 0, SEEK_END), algorithm, hex))
        table_set(&downloads->hashes, key, text_copy(hex));
    return table_get(&downloads->hashes, key);
}

static bool has_hash(struct downloads *downloads, const char *path, const char *declared)
{
    const char *actual = strchr(declared, '=') ? hash_of(downloads, path, declared) : NULL;
    return actual && strcasecmp(actual, strchr(declared, '=') + 1) == 0;
}

static void declare(struct downloads *downloads, const char *url, const char *hash)
{
    char *name = strchr(hash, '=') ? name_of(downloads, url) : NULL;
    if (name) {
        strings_add_owned(&downloads->declared, name);
        strings_add(&downloads->declared, hash);
    }
}

void downloads_read_declared(struct downloads *downloads, const char *directory)
{
    SCOPED char *lists = text_format("%s/CMakeLists.txt", directory);
    SCOPED char *meson = text_format("%s/meson.build", directory);
    const struct place *place = downloads->place;
    struct scan_options options = {.boundary = place->is_archive ? place->root : NULL};
    CLEANUP(scan_free) struct scan scan = {0};
    if (fs_exists(lists) || fs_exists(meson))
        scan_tree_with_options(&scan, directory, &options, IGNORE_ERROR);
    for (size_t i = 0; i < scan.dependencies.count; i++) {
        struct dependency *each = &scan.dependencies.items[i];
        char *colon = each->kind == DEPENDENCY_FILE && each->hash ? strchr(each->hash, ':') : NULL;
        SCOPED char *url = each->kind == DEPENDENCY_FILE && !each->spare_for
                               ? name_of(downloads, each->url)
                               : NULL;
        if (url && !strings_contain(&downloads->named, url))
            strings_add(&downloads->named, url);
        if (colon) {
            *colon = '=';
            declare(downloads, each->url, each->hash);
        }
    }
}

/* A build tree can name any file, such as a secret one. Returns NULL for one that is not allowed.
 */
static char *find_download(struct downloads *downloads, const struct external *external,
                           const char *hash)
{
    const struct place *place = downloads->place;
    const char *recorded = external->archive;
    /* Part of a build may have moved without its CMakeCache.txt. CMake puts it beside the stamps.
     */
    SCOPED char *parent = fs_parent(external->stamp_directory);
    SCOPED char *beside = text_format("%s/%s", parent, path_basename(recorded));
    SCOPED char *moved = path_resolve(beside);
    if (path_within(recorded, place->root))
        return text_copy(recorded);
    if (path_within(moved, place->root) && path_is_regular(moved))
        return text_copy(moved);
    return text_copy(!place->is_archive && hash && has_hash(downloads, recorded, hash) ? recorded
                                                                                       : NULL);
}

void downloads_adopt_external(struct downloads *downloads, const struct external *external)
{
    const struct place *place = downloads->place;
    const char *hash = external->hash && strchr(external->hash, '=') ? external->hash : NULL;
    if (!external->archive || !external->urls.count)
        return;
    for (size_t i = 0; hash && i < external->urls.count; i++)
        declare(downloads, external->urls.items[i], hash);
    const char *url = external->urls.items[0];
    SCOPED char *path = find_download(downloads, external, hash);
    if (!path)
        place_skip(place, external->stamp_directory, url, NULL,
                   "its download lies outside the tree");
    if (!path_is_regular(path))
        return;
    /* CMake leaves an empty or a partial file when a download fails. */
    if (!external_has_stamp(external, "download") && !(hash && has_hash(downloads, path, hash))) {
        table_set(&downloads->handled, path, downloads);
        place_skip(place, path, url, NULL, "its download never finished");
        return;
    }
    /* Only a hash says that all the URLs have the same content. */
    for (size_t i = 0; i < (hash ? external->urls.count : 1); i++)
        downloads_adopt(downloads, path, external->urls.items[i]);
}

bool downloads_adopt_by_hash(struct downloads *downloads, const char *path)
{
    const struct lock *lock = &downloads->place->adoption->mirror->lock;
    const struct strings *declared = &downloads->declared;
    const char *name = path_basename(path);
    uint64_t size = lock->files.count ? fs_tree_size(path) : 0;
    for (size_t i = 0; size && i < lock->files.count; i++) {
        const struct file_pin *pin = lock->files.items[i];
        if (pin->size == size && text_equal(hash_of(downloads, path, "sha256"), pin->hash.hex))
            downloads_adopt(downloads, path, pin->url);
    }
    bool is_archive = archive_has_extension(name);
    for (size_t i = 0; i < declared->count; i += 2)
        if ((is_archive || text_equal(name, path_basename(declared->items[i]))) &&
            has_hash(downloads, path, declared->items[i + 1]))
            downloads_adopt(downloads, path, declared->items[i]);
    return table_get(&downloads->handled, path) != NULL;
}

bool downloads_adopt_by_name(struct downloads *downloads, const char *path)
{
    const char *url = NULL;
    size_t count = 0;
    for (size_t i = 0; i < downloads->named.count; i++) {
        if (text_equal(path_basename(downloads->named.items[i]), path_basename(path))) {
            url = downloads->named.items[i];
            count++;
        }
    }
    if (count == 1)
        downloads_adopt(downloads, path, url);
    return count == 1;
}

void downloads_free(struct downloads *downloads)
{
    strings_free(&downloads->named);
    strings_free(&downloads->declared);
    table_free(&downloads->hashes, free);
    table_free(&downloads->handled, NULL);
    table_free(&downloads->done, NULL);
}
