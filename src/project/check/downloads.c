#include "downloads.h"

#include "declared.h"
#include "depmirror/base/fs.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"

#include <string.h>
#include <unistd.h>

/* Finds the project that has `path` as its archive, or else the one whose command fetched it. */
static const struct external *find_owner(const struct build_tree *tree, const char *path)
{
    SCOPED char *directory = fs_parent(path);
    const struct external *best = NULL;
    for (size_t i = 0; i < tree->externals.count; i++) {
        const struct external *external = &tree->externals.items[i];
        if (text_equal(external->archive, path))
            return external;
        /* Projects may share a download directory. */
        if (external->command && text_equal(external->download_directory, directory) &&
            (!best || strstr(external->command, path_basename(path))))
            best = external;
    }
    return best;
}

static bool is_tracked(const struct build_tree *tree, const char *path)
{
    for (size_t i = tree->repositories.count; i > 0; i--) {
        const char *name = path_within(path, tree->repositories.items[i - 1]);
        if (!name)
            continue;
        SCOPED_CHECKOUT struct checkout checkout = {0};
        SCOPED char *literal = text_format(":(literal)%s", name);
        struct diagnosis ignored;
        return checkout_open(&checkout, tree->repositories.items[i - 1], &ignored) &&
               checkout_git(&checkout, GIT_ARGS("ls-files", "--error-unmatch", "--", literal), NULL,
                            NULL, NULL);
    }
    return false;
}

/* The hash that the build declares, else the lock's, as "ALGORITHM=HEX". NULL if there is none. */
static char *expected_hash(const struct lock *lock, const struct download_target *target)
{
    const char *colon = target->hash ? strchr(target->hash, ':') : NULL;
    if (colon)
        return text_format("%.*s=%s", (int)(colon - target->hash), target->hash, colon + 1);
    SCOPED_URL struct url url = {0};
    if (!target->url || !url_parse(&url, target->url, IGNORE_ERROR))
        return NULL;
    lock_follow_redirects(lock, &url);
    const struct file_pin *pin = lock_find_file(lock, &url);
    return pin ? text_format("sha256=%s", pin->hash.hex) : NULL;
}

/* A captive portal or a proxy may answer 200 with a page of its own. */
static bool is_unexpected_page(int fd, const char *name)
{
    char start[64] = "";
    const char *extension = strrchr(name, '.');
    if (!extension || strcasestr(extension, "htm") || pread(fd, start, sizeof(start) - 1, 0) <= 0)
        return false;
    static const char *const markup[] = {".in", ".md", ".xml", ".php", ".tmpl", NULL};
    const char *text = start + strspn(start, " \t\r\n\xef\xbb\xbf");
    return (text_after_nocase(text, "<!doctype html") || text_after_nocase(text, "<html")) &&
           !text_is_one_of(extension, markup);
}

/* A build may fetch any of several variants to one path. It is enough that one of them fits. */
static void check_file(struct checker *checker, const char *path,
                       const struct download_variants *variants, const struct external *owner)
{
    const char *name = path_basename(path);
    SCOPED_FD int fd = path_open_file(path);
    if (!checker_first_visit(checker, path))
        return;
    if (fd < 0 && path_entry_exists(path)) {
        checker_cannot_judge(checker, path, false, "this user may not read it");
        return;
    }
    struct finding finding = {.path = text_copy(path),
                              text_copy(variants->items[0].url),
                              .refetch = true,
                              .external = owner};
    bool verified = false;
    for (size_t i = 0; i < variants->count && (!i || finding.diagnosis.fault); i++) {
        SCOPED char *hash = owner && owner->hash
                                ? text_copy(owner->hash)
                                : expected_hash(checker->lock, &variants->items[i]);
        finding.diagnosis.fault = FAULT_NONE;
        if (fd < 0)
            diagnose(&finding.diagnosis, FAULT_MISSING,
                     "file(DOWNLOAD) should have written it, but it is not there");
        else if (archive_is_intact(fd, name, hash, &finding.diagnosis) && !hash &&
                 is_unexpected_page(fd, name))
            diagnose(&finding.diagnosis, FAULT_CORRUPT, "%s holds a web page", name);
        verified = hash || archive_has_extension(name);
        text_replace(&finding.hash, hash);
    }
    /* The build often unpacks an archive only when it downloads it, so that is left to the build.
     */
    finding.replaceable =
        variants->count == 1 && finding.url && !owner && !archive_has_extension(name);
    if (!finding.diagnosis.fault && !verified) {
        checker_cannot_judge(checker, path, false,
                             "it is not empty, but neither the build nor a lock gives its hash");
        finding_free(&finding);
    } else {
        checker_record(checker, &finding);
    }
}

static void check_archive(struct checker *checker, const struct declared *declared,
                          const char *path)
{
    const struct build_tree *tree = &checker->check->tree;
    const struct external *owner = find_owner(tree, path);
    if (owner && owner->urls.count)
        return;
    bool by_command = owner && owner->command;
    const char *url = by_command ? NULL : declared_url_named(declared, path_basename(path));
    /* Only the name is alike, so the hash of that URL says nothing about this file. */
    /* An archive that is part of a project's source may be broken on purpose, for tests. */
    if (!(by_command || url) || !path_is_regular(path) || build_tree_has_extracted(tree, path) ||
        is_tracked(tree, path) || !checker_first_visit(checker, path))
        return;
    SCOPED_FD int fd = path_open_file(path);
    struct finding finding = {
        .path = text_copy(path), text_copy(url), .refetch = true, .external = owner};
    if (fd < 0)
        diagnose(&finding.diagnosis, FAULT_UNREADABLE, "this user may not read it");
    else
        archive_is_intact(fd, path_basename(path), owner ? owner->hash : NULL, &finding.diagnosis);
    checker_record(checker, &finding);
}

void downloads_check(struct checker *checker)
{
    const struct build_tree *tree = &checker->check->tree;
    CLEANUP(declared_free) struct declared declared = {0};
    declared_read(&declared, checker);
    for (size_t i = 0; i < declared.paths.count; i++) {
        const char *path = declared.paths.items[i];
        const struct external *owner = find_owner(tree, path);
        owner = owner && (owner->archive || archive_has_extension(path)) ? owner : NULL;
        if (!(owner && owner->urls.count) && !is_tracked(tree, path))
            check_file(checker, path, table_get(&declared.variants, path), owner);
    }
    for (size_t i = 0; i < tree->archives.count; i++)
        check_archive(checker, &declared, tree->archives.items[i]);
}

/* Whether one of the project's archives unpacks to `inner`, relative to the download directory. */
static bool unpacks_to(const struct build_tree *tree, const struct external *external,
                       const char *inner)
{
    for (size_t i = 0; i < tree->archives.count; i++) {
        if (find_owner(tree, tree->archives.items[i]) != external)
            continue;
        SCOPED_FD int fd = path_open_file(tree->archives.items[i]);
        SCOPED char *first = fd >= 0 ? archive_first_entry(fd) : NULL;
        if (first && path_within(first, inner))
            return true;
    }
    return false;
}

bool external_needs_source(const struct build_tree *tree, const struct external *external)
{
    if (external->preexisting || external_has_known_method(external))
        return true;
    for (size_t i = 0; i < tree->builds.count; i++)
        if (text_equal(tree->builds.items[i].source, external->source))
            return true;
    if (!external->command || !external->download_directory)
        return false;
    const char *inner = path_within(external->source, external->download_directory);
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, external->command, "; \"'=");
    for (size_t i = 0; i < words.count; i++)
        if (path_within(words.items[i], "<SOURCE_DIR>") || text_equal(words.items[i], inner))
            return true;
    bool unpacks = strings_contain(&words, "tar") || strings_contain(&words, "unzip");
    return inner && (!*inner || (unpacks && unpacks_to(tree, external, inner)));
}
