#include "lost_files.h"

#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"

#include <git2.h>
#include <string.h>
#include <sys/stat.h>

/* Compares only sizes. To compare content, git would run the filters that the tree names. */
static bool has_edits(const struct checkout *checkout)
{
    SCOPED char *index_path = text_format("%s/index", checkout->git_directory);
    git_index *index = NULL;
    bool edited = false;
    INVARIANT(git_libgit2_init() > 0);
    size_t count = git_index_open(&index, index_path) == 0 ? git_index_entrycount(index) : 0;
    for (size_t i = 0; i < count && !edited; i++) {
        const git_index_entry *entry = git_index_get_byindex(index, i);
        SCOPED char *path = text_format("%s/%s", checkout->path, entry->path);
        struct stat status;
        edited = lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
                 entry->file_size && entry->file_size != (uint32_t)status.st_size;
    }
    git_index_free(index);
    git_libgit2_shutdown();
    return edited;
}

static bool was_patched(const struct build_tree *tree, const char *path)
{
    for (size_t i = 0; i < tree->externals.count; i++) {
        const struct external *external = &tree->externals.items[i];
        if (external->source && path_within(path, external->source) &&
            external_has_stamp(external, "patch") && external_may_patch(tree, external))
            return true;
    }
    return false;
}

/* The first of the files that no build file removes, by its name or by its top directory's. */
static const char *find_unexplained(const struct strings *lost, const char *directory,
                                    struct build_files *outer)
{
    CLEANUP(build_files_free) struct build_files build_files = {directory, .outer = outer};
    SCOPED_STRINGS struct strings removed = {0};
    for (size_t i = 0; i < lost->count; i++) {
        SCOPED char *top = text_slice(lost->items[i], strcspn(lost->items[i], "/"));
        SCOPED char *top_path = text_format("%s/%s", directory, top);
        if (strings_contain(&removed, top))
            continue;
        if (!path_entry_exists(top_path) && build_files_remove(&build_files, top))
            strings_add(&removed, top);
        else if (!build_files_remove(&build_files, path_basename(lost->items[i])))
            return lost->items[i];
    }
    return NULL;
}

/* `excuse` says why a patch may have removed the files; or NULL. */
static void judge(struct checker *checker, struct finding *finding, const struct strings *lost,
                  const char *excuse, struct build_files *outer)
{
    const char *example = find_unexplained(lost, finding->path, outer);
    struct short_text count = text_count(lost->count, "file", "files");
    if (example && excuse)
        checker_cannot_judge(checker, finding->path, false, "it lacks %s, such as %s, but %s",
                             count.text, example, excuse);
    else if (example)
        diagnose(&finding->diagnosis, FAULT_INCOMPLETE, "it lacks %s, such as %s", count.text,
                 example);
}

#define PATCH_EXCUSE "its patch step may delete files"

void lost_files_check_checkout(struct checker *checker, struct finding *finding,
                               const struct checkout *checkout, struct build_files *outer)
{
    SCOPED_STRINGS struct strings lost = {0};
    checkout_lost_files(checkout, &lost);
    if (!lost.count)
        return;
    /* An external project without a patch step is known not to be patched. */
    const char *excuse =
        was_patched(&checker->check->tree, finding->path) ? PATCH_EXCUSE
        : !finding->external && !finding->owner && has_edits(checkout)
            ? "other files are edited, so this may be on purpose; `git status` there lists them"
            : NULL;
    judge(checker, finding, &lost, excuse, outer);
}

/* As in CMake, a single top-level directory is the root of the source. */
static size_t root_length(const struct strings *names)
{
    const char *first = NULL;
    size_t length = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (text_equal(name, ".DS_Store"))
            continue;
        first = first ? first : name;
        length = strcspn(first, "/") + 1;
        if (!first[length - 1] || strncmp(name, first, length) != 0)
            return 0;
    }
    return length;
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80 && *text != '\\')
        text++;
    return !*text;
}

void lost_files_check_archive(struct checker *checker, struct finding *finding, int fd,
                              struct build_files *outer)
{
    SCOPED_STRINGS struct strings names = {0};
    SCOPED_STRINGS struct strings lost = {0};
    if (!archive_list(fd, &names))
        return;
    size_t root = root_length(&names);
    size_t files = 0;
    for (size_t i = 0; i < names.count; i++) {
        /* Other names may change when they are extracted. */
        if (strlen(names.items[i]) <= root || text_ends_with(names.items[i], "/") ||
            !is_ascii(names.items[i]) || text_equal(names.items[i], ".DS_Store"))
            continue;
        SCOPED char *path = text_format("%s/%s", finding->path, names.items[i] + root);
        files++;
        if (!path_entry_exists(path))
            strings_add(&lost, names.items[i] + root);
    }
    bool few = 2 * lost.count <= files && !strings_contain(&lost, "CMakeLists.txt");
    if (lost.count)
        judge(checker, finding, &lost,
              few && was_patched(&checker->check->tree, finding->path) ? PATCH_EXCUSE : NULL,
              outer);
}
