#include "depmirror/jobs/bundle/bundle.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/lines.h"
#include "depmirror/packages/lfs/name.h"
#include "depmirror/store/reserve.h"
#include "depmirror/store/view.h"
#include "tar.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MANIFEST "MANIFEST"
#define FORMAT_LINE "depmirror export 1\n"
#define END_LINE_LENGTH (sizeof("end \n") - 1 + 64)
#define MANIFEST_LIMIT (256 << 20)

struct member {
    char *path;
    struct sha256 hash;
    uint64_t size;
    bool listed;
};

static void member_free(void *value)
{
    struct member *member = value;
    free(member->path);
    free(member);
}

void bundle_free(struct bundle *bundle)
{
    workdir_remove(&bundle->scratch);
    strings_free(&bundle->names);
    table_free(&bundle->members, member_free);
    table_free(&bundle->depths, free);
    table_free(&bundle->classes, free);
    lfs_pointers_free(&bundle->objects);
    buffer_free(&bundle->manifest_lines);
    lock_free(&bundle->lock);
}

char *bundle_pack_name(const struct repo_pins *pins)
{
    return text_format("git/%s.pack", digest_of_text(pins->repo.name).hex);
}

char *bundle_record_name(const struct file_pin *pin)
{
    return text_format("records/%s", digest_of_text(pin->url).hex);
}

/* The public and private stores share nothing, so content in both has two members. */
char *bundle_content_name(const struct bundle *bundle, const struct file_pin *pin)
{
    bool private = bundle_class_of(bundle, pin->url) == BUNDLE_PRIVATE;
    return text_format("%s/%s", private ? "private" : "files", pin->hash.hex);
}

char *bundle_grants_name(const char *resource)
{
    return text_format("grants/%s", digest_of_text(resource).hex);
}

char *bundle_answer_name(const struct answer_pin *pin)
{
    return text_format("answer:%s", pin->url);
}

void bundle_classify(struct bundle *bundle, const char *url, enum bundle_class class)
{
    if (class == BUNDLE_PUBLIC || table_get(&bundle->classes, url))
        return;
    enum bundle_class *value = NEW(enum bundle_class);
    *value = class;
    table_set(&bundle->classes, url, value);
    bundle->has_private |= class == BUNDLE_PRIVATE;
    buffer_format(&bundle->manifest_lines, "%s %s\n",
                  class == BUNDLE_PRIVATE ? "private" : "omitted", url);
}

enum bundle_class bundle_class_of(const struct bundle *bundle, const char *url)
{
    const enum bundle_class *class = table_get(&bundle->classes, url);
    return class ? *class : BUNDLE_PUBLIC;
}

void bundle_add_lfs_line(struct bundle *bundle, const struct file_pin *object)
{
    buffer_format(&bundle->manifest_lines, "lfs %s\n", object->url);
}

bool bundle_create(struct bundle *bundle, const struct store *store, struct error *error)
{
    *bundle = (struct bundle){0};
    /* The scratch directory may hold private content. */
    return workdir_scratch(&bundle->scratch, store, error) &&
           (chmod(bundle->scratch.path, 0700) == 0 ||
            error_errno(error, "cannot protect %s", bundle->scratch.path));
}

/* The name of a member is untrusted, so its file is named by a number. */
static char *new_path(const struct bundle *bundle)
{
    return text_format("%s/%zu", bundle->scratch.path, bundle->names.count);
}

static struct member *add_member(struct bundle *bundle, const char *name, const char *path)
{
    struct member *member = NEW(struct member);
    member->path = text_copy(path);
    table_set(&bundle->members, name, member);
    strings_add(&bundle->names, name);
    return member;
}

bool bundle_add_file(struct bundle *bundle, const char *name, const char *path, struct error *error)
{
    if (table_get(&bundle->members, name))
        return true;
    struct member *member = add_member(bundle, name, path);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct digest *digest = digest_new();
    member->size = fs_tree_size(path);
    bool hashed = (fd >= 0 && digest_add_file(digest, fd, member->size)) ||
                  error_errno(error, "cannot read %s", path);
    member->hash = digest_result(digest);
    digest_free(digest);
    return hashed;
}

bool bundle_add_text(struct bundle *bundle, const char *name, const char *text, struct error *error)
{
    SCOPED char *path = new_path(bundle);
    return fs_write(path, text, error) && bundle_add_file(bundle, name, path, error);
}

static char *tip_key(const struct repo_pins *pins, const struct oid *tip)
{
    SCOPED char *url = repo_name_display(&pins->repo);
    return text_format("%s %s", url, oid_text(tip).hex);
}

void bundle_set_depth(struct bundle *bundle, const struct repo_pins *pins, const struct oid *tip,
                      uint32_t depth)
{
    SCOPED char *key = tip_key(pins, tip);
    buffer_format(&bundle->manifest_lines, "tip %s %" PRIu32 "\n", key, depth);
}

uint32_t bundle_depth(const struct bundle *bundle, const struct repo_pins *pins,
                      const struct oid *tip)
{
    SCOPED char *key = tip_key(pins, tip);
    const uint32_t *depth = table_get(&bundle->depths, key);
    return depth ? *depth : 0;
}

static bool write_members(const struct bundle *bundle, int fd, const char *path,
                          struct error *error)
{
    uint64_t size = TAR_END_SIZE;
    for (size_t i = 0; i < bundle->names.count; i++) {
        const struct member *member = table_get(&bundle->members, bundle->names.items[i]);
        size += tar_member_size(member->size);
    }
    SCOPED_COMPRESSOR struct compressor *output = compressor_open(fd, path, size, error);
    if (!output)
        return false;
    /* The manifest was added last, but comes first in the archive. */
    size_t count = bundle->names.count;
    for (size_t i = 0; i < count; i++) {
        const char *name = bundle->names.items[(i + count - 1) % count];
        const struct member *member = table_get(&bundle->members, name);
        SCOPED_FD int content = open(member->path, O_RDONLY | O_CLOEXEC);
        if (content < 0)
            return error_errno(error, "cannot open %s", member->path);
        if (!tar_add(output, name, content, member->size, error))
            return false;
    }
    return tar_end(output, error);
}

bool bundle_write(struct bundle *bundle, const char *path, struct error *error)
{
    SCOPED_BUFFER struct buffer manifest = {0};
    buffer_format(&manifest, FORMAT_LINE "%s", buffer_text(&bundle->manifest_lines));
    for (size_t i = 0; i < bundle->names.count; i++) {
        const struct member *member = table_get(&bundle->members, bundle->names.items[i]);
        buffer_format(&manifest, "member %s %s %" PRIu64 "\n", bundle->names.items[i],
                      member->hash.hex, member->size);
    }
    buffer_format(&manifest, "end %s\n", digest_of(manifest.data, manifest.length).hex);
    if (!bundle_add_text(bundle, MANIFEST, manifest.data, error))
        return false;

    SCOPED char *temporary = text_format("%s.%d.tmp", path, getpid());
    SCOPED_FD int fd =
        open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, bundle->has_private ? 0600 : 0666);
    if (fd < 0)
        return error_errno(error, "cannot write %s", path);
    bool written = write_members(bundle, fd, path, error) &&
                   ((fsync(fd) == 0 && rename(temporary, path) == 0) ||
                    error_errno(error, "cannot write %s", path));
    if (!written)
        unlink(temporary);
    return written;
}

static bool read_members(struct bundle *bundle, const struct store *store, int fd, bool unpack,
                         struct error *error)
{
    SCOPED_DECOMPRESSOR struct decompressor *input = decompressor_open(fd, error);
    for (struct tar_reader reader = {.input = input}; input && tar_next(&reader, error);) {
        if (reader.ended)
            return true;
        if (table_get(&bundle->members, reader.name))
            return error_set(error, ERROR_UPSTREAM, "it has '%s' twice", reader.name);
        SCOPED char *path = new_path(bundle);
        struct member *member = add_member(bundle, reader.name, path);
        bool kept = unpack || !strchr(reader.name, '/') || bundle->names.count == 1;
        if (kept && !reserve_check(store, NULL, reader.size, error))
            return false;
        SCOPED_FD int copy = kept ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
        member->size = reader.size;
        if (kept && copy < 0)
            return error_errno(error, "cannot create %s", path);
        if (!tar_copy(&reader, copy, &member->hash, error))
            return false;
    }
    return false;
}

/* `tar czf x.tar.gz export.tar` makes an archive whose only member is the export. */
static bool read_wrapped(struct bundle *bundle, const struct store *store, bool unpack,
                         struct error *error)
{
    if (bundle->names.count != 1 || table_get(&bundle->members, MANIFEST))
        return true;
    const char *path = bundle_member(bundle, bundle->names.items[0], NULL);
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    bundle_free(bundle);
    return bundle_create(bundle, store, error) && read_members(bundle, store, fd, unpack, error);
}

static bool read_lfs_line(struct bundle *bundle, char *name)
{
    SCOPED_URL struct url url = {0};
    struct lfs_object object;
    SCOPED char *endpoint =
        url_parse(&url, name, IGNORE_ERROR) ? lfs_name_parse(&url, &object) : NULL;
    if (endpoint)
        lfs_pointers_add(&bundle->objects,
                         &(struct file_pin){name, object.id, .size = object.size});
    return endpoint != NULL;
}

/* Reads "private URL", "omitted URL" or "lfs URL". */
static bool read_url_line(struct bundle *bundle, const char *word, char *url)
{
    bool private = text_equal(word, "private");
    if (!private && !text_equal(word, "omitted"))
        return text_equal(word, "lfs") && read_lfs_line(bundle, url);
    bundle_classify(bundle, url, private ? BUNDLE_PRIVATE : BUNDLE_OMITTED);
    return true;
}

static bool read_manifest_line(void *context, char *line, unsigned number, struct error *error)
{
    struct bundle *bundle = context;
    SCOPED_STRINGS struct strings list = {0};
    strings_split(&list, line, " ");
    char **words = list.items;
    uint64_t amount = 0;
    if (number == 1 || (list.count == 2 && read_url_line(bundle, words[0], words[1])))
        return true;
    bool valid = list.count == 4 && text_to_number(words[3], &amount);
    if (valid && text_equal(words[0], "tip") && amount <= DEPTH_FULL) {
        SCOPED char *key = text_format("%s %s", words[1], words[2]);
        uint32_t *depth = NEW(uint32_t);
        *depth = (uint32_t)amount;
        free(table_get(&bundle->depths, key));
        table_set(&bundle->depths, key, depth);
        return true;
    }
    if (!valid || !text_equal(words[0], "member"))
        return error_set(error, ERROR_UPSTREAM, "the line is malformed");
    struct member *member = table_get(&bundle->members, words[1]);
    if (!member || member->size != amount || !text_equal(member->hash.hex, words[2]))
        return error_set(error, ERROR_UPSTREAM, "'%s' is %s", words[1],
                         member ? "altered" : "missing");
    member->listed = true;
    return true;
}

static bool check_manifest(struct bundle *bundle, struct error *error)
{
    struct member *manifest = table_get(&bundle->members, MANIFEST);
    SCOPED_BUFFER struct buffer text = {0};
    if (!manifest || !table_get(&bundle->members, LOCK_DEFAULT_NAME))
        return error_set(error, ERROR_UPSTREAM,
                         "it is not an export: it lacks a manifest or a lock");
    if (!fs_read(manifest->path, MANIFEST_LIMIT, &text, error))
        return false;
    size_t length = text.length - MIN(text.length, END_LINE_LENGTH);
    SCOPED char *end = text_format("end %s\n", digest_of(buffer_text(&text), length).hex);
    if (!text_equal(buffer_text(&text) + length, end))
        return error_set(error, ERROR_UPSTREAM, "its manifest is altered");
    if (!text_after(text.data, FORMAT_LINE)) {
        error_set(error, ERROR_UPSTREAM, "its format is '%.*s'",
                  (int)MIN(strcspn(text.data, "\n"), 40), text.data);
        return error_hint(error, "upgrade depmirror");
    }
    manifest->listed = true;
    if (!lines_each(MANIFEST, text.data, length, false, read_manifest_line, bundle, error))
        return false;
    for (size_t i = 0; i < bundle->names.count; i++)
        if (!((struct member *)table_get(&bundle->members, bundle->names.items[i]))->listed)
            return error_set(error, ERROR_UPSTREAM, "'%s' was added to it", bundle->names.items[i]);
    return true;
}

bool bundle_read(struct bundle *bundle, const struct store *store, const char *path, bool unpack,
                 struct error *error)
{
    if (!bundle_create(bundle, store, error))
        return false;
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    struct stat status;
    if (unpack && fstat(fd, &status) == 0 &&
        !reserve_check(store, NULL, (uint64_t)status.st_size, error))
        return false;
    SCOPED_BUFFER struct buffer text = {0};
    if (read_members(bundle, store, fd, unpack, error) &&
        read_wrapped(bundle, store, unpack, error) && check_manifest(bundle, error) &&
        fs_read(bundle_member(bundle, LOCK_DEFAULT_NAME, NULL), LOCK_SIZE_LIMIT, &text, error) &&
        lock_parse(&bundle->lock, "its lock", buffer_text(&text), text.length, error))
        return true;
    if (error->kind == ERROR_INPUT)
        error->kind = ERROR_UPSTREAM;
    if (error->kind == ERROR_UPSTREAM)
        error_hint(error, "copy or export it again");
    return false;
}

const char *bundle_member(const struct bundle *bundle, const char *name, struct sha256 *hash)
{
    const struct member *member = table_get(&bundle->members, name);
    if (member && hash)
        *hash = member->hash;
    return member ? member->path : NULL;
}
