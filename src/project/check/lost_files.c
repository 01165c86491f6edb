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

/* A command may name the file, or a directory above it that is gone too. */
static enum removal find_removal(struct build_files *build_files, const char *name)
{
    SCOPED char *path = text_format("%s/%s", build_files->directory, name);
    const char *start = path + strlen(build_files->directory);
    enum removal best = REMOVAL_NONE;
    char *slash;
    do {
        enum removal removal = build_files_remove(build_files, path);
        best = MAX(best, removal);
        *(slash = strrchr(path, '/')) = '\0';
    } while (slash > start && best != REMOVAL_NAMED && !path_entry_exists(path));
    return best;
}

/* `fault` tells emptied files from lost ones. `excuse` says why they may be no damage; or NULL. */
static void judge(struct checker *checker, struct finding *finding, const struct strings *files,
                  enum fault fault, const char *excuse, struct build_files *outer)
{
    CLEANUP(build_files_free) struct build_files build_files = {finding->path, .outer = outer};
    enum removal weakest = REMOVAL_NAMED;
    const char *example = NULL;
    for (size_t i = 0; i < files->count && weakest != REMOVAL_NONE; i++) {
        enum removal removal = find_removal(&build_files, files->items[i]);
        example = removal < weakest ? files->items[i] : example;
        weakest = MIN(weakest, removal);
    }
    if (!example || finding->diagnosis.fault)
        return;
    if (!excuse && weakest == REMOVAL_MAYBE)
        excuse = "a command of the build may delete files with such names";
    SCOPED char *cause =
        text_format("it lacks %s%s, such as %s", fault == FAULT_TRUNCATED ? "the content of " : "",
                    text_count(files->count, "file", "files").text, example);
    if (excuse)
        checker_cannot_judge(checker, finding->path, false, "%s, but %s", cause, excuse);
    else
        diagnose(&finding->diagnosis, fault, "%s", cause);
}

#define PATCH_EXCUSE "its patch step may delete files"

void lost_files_check_checkout(struct checker *checker, struct finding *finding,
                               const struct checkout *checkout, struct build_files *outer)
{
    SCOPED_STRINGS struct strings lost = {0};
    SCOPED_STRINGS struct strings emptied = {0};
    checkout_lost_files(checkout, &lost);
    checkout_emptied_files(checkout, &emptied);
    if (!lost.count && !emptied.count)
        return;
    /* An external project without a patch step is known not to be patched. */
    const char *excuse =
        was_patched(&checker->check->tree, finding->path) ? PATCH_EXCUSE
        : !finding->external && !finding->owner && has_edits(checkout)
            ? "other files are edited, so this may be on purpose; `git status` there lists them"
            : NULL;
    bool cloned_by_cmake = !finding->refetch && (finding->external || finding->owner);
    judge(checker, finding, &emptied, FAULT_TRUNCATED,
          excuse || cloned_by_cmake ? excuse : "that may be your own edit", outer);
    judge(checker, finding, &lost, FAULT_INCOMPLETE, excuse, outer);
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
    SCOPED_STRINGS struct strings filled = {0};
    SCOPED_STRINGS struct strings emptied = {0};
    if (!archive_list(fd, &names, &filled))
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
    for (size_t i = 0; i < filled.count; i++) {
        const char *name = filled.items[i] + MIN(root, strlen(filled.items[i]));
        SCOPED char *path = text_format("%s/%s", finding->path, name);
        if (path_is_empty_file(path))
            strings_add(&emptied, name);
    }
    bool few =
        2 * (lost.count + emptied.count) <= files && !strings_contain(&lost, "CMakeLists.txt");
    const char *excuse =
        few && (lost.count || emptied.count) && was_patched(&checker->check->tree, finding->path)
            ? PATCH_EXCUSE
            : NULL;
    judge(checker, finding, &emptied, FAULT_TRUNCATED, excuse, outer);
    judge(checker, finding, &lost, FAULT_INCOMPLETE, excuse, outer);
}
