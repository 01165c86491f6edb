#include "run_trees.h"

#include "depmirror/base/fs.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/project/archive.h"
#include "run_summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GAP_LINES 20

static bool pins_reach(const struct mirror *mirror, const struct repo_pins *pins,
                       const struct oid *commit)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_OIDS struct oids starts = {0};
    SCOPED_OIDS struct oids target = {0};
    const struct policy policy = policy_default(mirror);
    repository_init(&repository, &mirror->store, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    repo_pins_targets(pins, &starts);
    oids_add(&target, commit);
    SCOPED_OBJECTS struct objects *objects = objects_open(&repository, IGNORE_ERROR);
    return !objects || !reach_find_unreached(objects, &starts, &target, SIZE_MAX);
}

static bool pins_cover(const struct mirror *mirror, const struct repo_pins *pins, const char *ref)
{
    const char *name = ref && text_after(ref, "origin/") ? ref + strlen("origin/") : ref;
    struct oid commit;
    if (name && oid_parse(&commit, name))
        return pins_reach(mirror, pins, &commit);
    bool abbreviated = name && strlen(name) >= 7 && !name[strspn(name, "0123456789abcdefABCDEF")];
    if (!name || text_equal(name, "HEAD") || abbreviated)
        return true;
    for (size_t i = 0; i < pins->refs.count; i++) {
        const char *pinned = pins->refs.items[i].name;
        if (text_equal(pinned, name) || text_equal(text_after(pinned, "refs/heads/"), name) ||
            text_equal(text_after(pinned, "refs/tags/"), name))
            return true;
    }
    return false;
}

static bool is_pinned_file(const struct lock *lock, const char *text)
{
    SCOPED_URL struct url url = {0};
    if (!url_parse(&url, text, IGNORE_ERROR))
        return true;
    lock_follow_redirects(lock, &url);
    return lock_find_file(lock, &url) != NULL;
}

static bool is_gap(const struct mirror *mirror, const struct lock *lock,
                   const struct dependencies *declared, size_t index, bool only_refs)
{
    const struct dependency *dependency = &declared->items[index];
    SCOPED_REPO_NAME struct repo_name repo = {0};
    if (dependency->kind == DEPENDENCY_FILE) {
        if (only_refs || dependency->spare_for || is_pinned_file(lock, dependency->url))
            return false;
        for (size_t i = 0; i < declared->count; i++)
            if (text_equal(declared->items[i].spare_for, dependency->url) &&
                is_pinned_file(lock, declared->items[i].url))
                return false;
        return true;
    }
    if (!repo_name_parse(&repo, dependency->url, IGNORE_ERROR))
        return false;
    const struct repo_pins *pins = lock_find_repo(lock, &repo);
    return pins ? !pins_cover(mirror, pins, dependency->ref) : !only_refs;
}

static void add_if_tree(struct strings *trees, const char *directory)
{
    static const char *const marks[] = {"CMakeLists.txt", ".gitmodules", "meson.build"};
    SCOPED char *real = realpath(directory, NULL);
    for (size_t i = 0; real && i < COUNT_OF(marks); i++) {
        SCOPED char *mark = text_format("%s/%s", real, marks[i]);
        if (fs_exists(mark) && !strings_contain(trees, real))
            strings_add(trees, real);
    }
}

/* Finds source trees and -D definitions in the command, also inside an `sh -c` argument. */
static void read_command(const struct strings *command, struct strings *trees,
                         struct strings *definitions)
{
    SCOPED_STRINGS struct strings words = {0};
    for (size_t i = 1; i < command->count; i++) {
        if (text_after(command->items[i], "-D") || fs_exists(command->items[i]))
            strings_add(&words, command->items[i]);
        else
            strings_split(&words, command->items[i], " \t\n;&");
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (text_after(word, "-D") && strchr(word, '='))
            strings_add(definitions, word + 2);
        else
            add_if_tree(trees, text_after(word, "-S") ? word + 2 : word);
    }
}

static void print_gap(const struct dependency *dependency)
{
    const char *ref = dependency->ref;
    SCOPED char *text =
        text_format("%s%sis not in the lock, and %s %s it", ref ? ref : "", ref ? " " : "",
                    dependency->source, dependency->conditional ? "may fetch" : "fetches");
    run_summary_warn(dependency->url, text);
}

void run_trees_scan(struct run_trees *trees, const struct strings *command, const char *lock_path)
{
    SCOPED_STRINGS struct strings directories = {0};
    SCOPED_STRINGS struct strings definitions = {0};
    SCOPED char *beside_lock = fs_parent(lock_path);
    add_if_tree(&directories, ".");
    add_if_tree(&directories, beside_lock);
    read_command(command, &directories, &definitions);
    for (size_t i = 0; i < directories.count; i++) {
        CLEANUP(scan_free) struct scan scan = {0};
        struct error error;
        if (!scan_tree(&scan, directories.items[i], &definitions, &error))
            strings_add(&trees->failures, error.cause);
        for (size_t j = 0; j < scan.dependencies.count; j++) {
            struct dependency copy;
            dependency_copy(&copy, &scan.dependencies.items[j]);
            ARRAY_PUSH(&trees->declared, copy);
        }
    }
}

void run_trees_free(struct run_trees *trees)
{
    dependencies_free(&trees->declared);
    strings_free(&trees->failures);
}

/* Returns NULL if the build did not ask for the dependency. */
static struct journal_entry *find_entry(const struct journal *journal,
                                        const struct dependency *dependency)
{
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name repo = {0};
    SCOPED char *subject = NULL;
    if (dependency->kind == DEPENDENCY_FILE && url_parse(&url, dependency->url, IGNORE_ERROR))
        subject = draft_file_subject(&url);
    if (dependency->kind == DEPENDENCY_GIT && repo_name_parse(&repo, dependency->url, IGNORE_ERROR))
        subject = draft_repo_subject(&repo);
    return subject ? table_get(&journal->entries, subject) : NULL;
}

void run_trees_note_spares(const struct run_trees *trees, struct journal *journal)
{
    const struct dependencies *declared = &trees->declared;
    for (size_t i = 0; i < declared->count; i++) {
        const char *first = declared->items[i].spare_for;
        const struct journal_entry *spare = first ? find_entry(journal, &declared->items[i]) : NULL;
        for (size_t j = 0; spare && j < declared->count; j++) {
            const struct dependency *other = &declared->items[j];
            bool is_in_list = text_equal(other->url, first) || text_equal(other->spare_for, first);
            struct journal_entry *entry = is_in_list ? find_entry(journal, other) : NULL;
            if (entry && entry != spare)
                strings_add(&entry->spares, spare->subject);
        }
    }
}

void run_trees_note_archives(const struct run_trees *trees, struct journal *journal)
{
    for (size_t i = 0; i < journal->subjects.count; i++) {
        const struct journal_entry *entry = journal_entry_at(journal, i);
        const char *url = text_after(entry->subject, "file ");
        if (url && entry->arrived_at && archive_has_extension(url))
            uses_add_archive(&journal->uses, url, true);
    }
    for (size_t i = 0; i < trees->declared.count; i++) {
        const struct dependency *each = &trees->declared.items[i];
        if (each->kind == DEPENDENCY_FILE && archive_has_extension(each->url))
            uses_add_archive(&journal->uses, each->url, !each->conditional && !each->unused);
    }
}

void run_trees_note_uses(const struct run_trees *trees, struct journal *journal)
{

    for (size_t i = 0; i < trees->declared.count; i++) {
        const struct dependency *each = &trees->declared.items[i];
        SCOPED_REPO_NAME struct repo_name repo = {0};
        if (each->kind != DEPENDENCY_GIT || !repo_name_parse(&repo, each->url, IGNORE_ERROR))
            continue;
        const struct journal_entry *entry = find_entry(journal, each);
        if (entry && entry->arrived_at)
            uses_add(&journal->uses, &repo,
                     each->conditional || each->unused || !each->ref ? EVIDENCE_MAY_BE_DECLARED
                                                                     : EVIDENCE_DECLARED,
                     each->ref ? each->ref : "HEAD", NULL);
    }
}

void run_trees_warn_of_gaps(const struct run_trees *trees, const struct mirror *mirror,
                            bool only_refs)
{
    const struct dependencies *declared = &trees->declared;
    for (size_t i = 0; i < trees->failures.count; i++)
        fprintf(stderr, "warning: cannot check the lock against a source tree: %s\n",
                trees->failures.items[i]);
    CLEANUP(lock_free) struct lock lock = {0};
    if (!declared->count || !lock_load(&lock, mirror->lock_path, IGNORE_ERROR))
        return;

    size_t gaps = 0;
    /* Unconditional dependencies come first. */
    for (int conditional = 0; conditional <= 1; conditional++)
        for (size_t i = 0; i < declared->count; i++)
            if (declared->items[i].conditional == conditional && !declared->items[i].unused &&
                is_gap(mirror, &lock, declared, i, only_refs) && gaps++ < GAP_LINES)
                print_gap(&declared->items[i]);
    if (gaps > GAP_LINES)
        fprintf(stderr, "warning: and %zu more\n", gaps - GAP_LINES);
    if (gaps)
        fprintf(stderr, "  hint: %s, or run `depmirror lock DIR`\n",
                only_refs ? "record it again with --update=URL"
                          : "record a build from a clean tree");
}
