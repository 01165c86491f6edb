#include "depmirror/project/check/external.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include "generated.h"

#include <string.h>

bool build_tree_has_extracted(const struct build_tree *tree, const char *path)
{
    for (size_t i = 0; i < tree->externals.count; i++) {
        const struct external *external = &tree->externals.items[i];
        if (external->kind == EXTERNAL_ARCHIVE && external->source &&
            path_within(path, external->source))
            return true;
    }
    return false;
}

char *external_stamp(const struct external *external, const char *step)
{
    static const char *const direct_steps[] = {"download", "update", "patch", NULL};
    return external->direct && text_is_one_of(step, direct_steps)
               ? text_format("%s/%s.stamp", external->stamp_directory, step)
               : text_format("%s/%s-%s", external->stamp_directory, external->name, step);
}

void external_stamps(const struct external *external, const char *step, struct strings *stamps)
{
    SCOPED_STRINGS struct strings names = {0};
    strings_add_owned(stamps, external_stamp(external, step));
    fs_list(external->stamp_directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        SCOPED char *start =
            text_format("%s/%s/%s-", external->stamp_directory, names.items[i], external->name);
        SCOPED char *first_step = text_format("%smkdir", start);
        if (path_is_regular(first_step))
            strings_add_owned(stamps, text_format("%s%s", start, step));
    }
}

bool external_has_stamp(const struct external *external, const char *step)
{
    SCOPED_STRINGS struct strings stamps = {0};
    external_stamps(external, step, &stamps);
    for (size_t i = 0; i < stamps.count; i++)
        if (fs_exists(stamps.items[i]))
            return true;
    return false;
}

bool external_is_reached(const struct external *external)
{
    return external->direct || external_has_stamp(external, "mkdir") ||
           external_has_stamp(external, "download") ||
           external_has_stamp(external, "gitclone-lastrun.txt");
}

bool external_has_known_method(const struct external *external)
{
    return external->method && !text_equal(external->method, "custom") &&
           !text_equal(external->method, "source_dir");
}

char *external_read_rules(const struct build_tree *tree, const struct external *external)
{
    SCOPED char *makefile = text_format("/%s.dir/build.make", external->name);
    SCOPED char *message = text_format("Creating directories for '%s'", external->name);
    char *best = NULL;
    size_t best_shared = 0;
    for (size_t i = 0; i < tree->rules.count; i++) {
        const char *path = tree->rules.items[i];
        size_t shared = 0;
        while (path[shared] && path[shared] == external->stamp_directory[shared])
            shared++;
        if (shared <= best_shared ||
            !(text_ends_with(path, makefile) || text_ends_with(path, ".ninja")))
            continue;
        SCOPED char *text = path_read(path);
        if (text && strstr(text, message)) {
            text_replace(&best, text);
            best_shared = shared;
        }
    }
    return best;
}

bool external_may_patch(const struct build_tree *tree, const struct external *external)
{
    SCOPED char *path = external_stamp(external, "patch-info.txt");
    SCOPED char *record = path_read(path);
    if (record && strstr(record, "\ncommand=")) {
        SCOPED char *command = generated_value(record, "command");
        return command != NULL;
    }
    /* Before CMake 3.27, only the generated rules tell. */
    SCOPED char *rules = external_read_rules(tree, external);
    SCOPED char *message = text_format("No patch step for '%s'", external->name);
    return !rules || !strstr(rules, message);
}
