/* Runs the commands that fetch, and records what they fetch under which condition. */
#include "interpreter.h"

#include <stdlib.h>
#include <string.h>

/* What one command fetches, for all combinations of its arguments. */
struct variants {
    struct dependencies found;
    ARRAY(guard) guards; /* one for each of `found` */
};

/* Inside a function, reports the call site, because that identifies the dependency. */
static char *current_location(const struct cmake *cmake)
{
    return cmake->caller
               ? source_tree_location(cmake->tree, cmake->caller_file->path, cmake->caller->line)
               : source_tree_location(cmake->tree, cmake->file->path, cmake->command->line);
}

static bool is_conditional(const struct cmake *cmake)
{
    return cmake->in_unreferenced || cmake->condition != ALWAYS;
}

static void report(struct cmake *cmake, struct unresolved entry)
{
    SCOPED char *source = current_location(cmake);
    SCOPED char *shown = placeholder_display(entry.text);
    entry.source = source;
    entry.text = shown;
    entry.conditional = is_conditional(cmake);
    entry.unused = entry.unused ? entry.unused : cmake->unused;
    if (!cmake->silent && !cmake->marking_includes)
        source_tree_add_unresolved(cmake->tree, &entry);
}

void cmake_report_unresolved(struct cmake *cmake, const char *text, const char *reason)
{
    report(cmake, (struct unresolved){.text = (char *)text, (char *)reason, .needs_run = true});
}

static const char *first_placeholder(const struct dependency *entry)
{
    const char *placeholder = placeholder_find(entry->url);
    return placeholder || !entry->ref ? placeholder : placeholder_find(entry->ref);
}

/* Whether the tree tests that a variable has a value before it uses it, and never gives it one. */
static bool needs_value_from_user(struct cmake *cmake, const struct dependency *entry, guard when)
{
    const char *start = first_placeholder(entry);
    SCOPED char *placeholder =
        start ? text_format("%.*s\2", (int)strcspn(start, "\2"), start) : NULL;
    return placeholder && !strpbrk(placeholder, "#*") &&
           guard_and(&cmake->guards, when, cmake_when_unset(cmake, placeholder)) == NEVER;
}

static const char *why_unknown_is_unused(struct cmake *cmake, const struct dependency *entry,
                                         guard when)
{
    if (entry->spare_for)
        return "it is only a spare URL";
    if (needs_value_from_user(cmake, entry, when))
        return "it is fetched only if that variable is set";
    if (guard_and(&cmake->guards, when, cmake->default_options) == NEVER)
        return "it is fetched only if an option is changed";
    return entry->unused;
}

static void report_unknown(struct cmake *cmake, const struct dependency *entry, guard when)
{
    const char *placeholder = first_placeholder(entry);
    SCOPED char *text =
        text_format("%s%s%s", entry->url, entry->ref ? " " : "", entry->ref ? entry->ref : "");
    SCOPED char *name = text_slice(placeholder + 1, strcspn(placeholder + 1, "#\2"));
    SCOPED char *reason = text_after(placeholder, PLACEHOLDER_TOO_MANY)
                              ? text_copy("it has too many candidates")
                          : placeholder[1 + strlen(name)] == '#'
                              ? text_format("%s is known only when CMake runs", name)
                              : text_format("%s has no value", name);
    report(cmake, (struct unresolved){.text = text,
                                      reason,
                                      .unused = why_unknown_is_unused(cmake, entry, when),
                                      entry->content});
}

static bool is_overridden(struct cmake *cmake, const struct dependency *entry, guard when)
{
    return strchr(entry->url, PLACEHOLDER_OVERRIDE) ||
           (entry->ref && strchr(entry->ref, PLACEHOLDER_OVERRIDE)) ||
           needs_value_from_user(cmake, entry, when);
}

/* A variant that needs a user's override is left out if the tree has a default of its own. */
static void add_dependencies(struct cmake *cmake, struct dependencies *found, const guard *guards)
{
    SCOPED char *source = current_location(cmake);
    guard has_default = NEVER;
    guard overridden = NEVER;
    for (size_t i = 0; i < found->count; i++) {
        guard *kind =
            is_overridden(cmake, &found->items[i], guards[i]) ? &overridden : &has_default;
        *kind = guard_or(&cmake->guards, *kind, guards[i]);
    }

    for (size_t i = 0; i < found->count && !cmake_over_budget(cmake); i++) {
        struct dependency *entry = &found->items[i];
        if (*entry->url == '/' || (has_default != NEVER && is_overridden(cmake, entry, guards[i])))
            continue;
        if (first_placeholder(entry)) {
            report_unknown(cmake, entry, guards[i]);
            continue;
        }
        guard when = overridden;
        cmake->work += 50 * found->count;
        for (size_t at = 0; at < found->count; at++)
            if (text_equal(found->items[at].url, entry->url) &&
                text_equal(found->items[at].ref, entry->ref))
                when = guard_or(&cmake->guards, when, guards[at]);
        entry->conditional = cmake->in_unreferenced || entry->spare_for || when != ALWAYS;
        entry->unused = entry->unused ? entry->unused : cmake->unused;
        text_replace(&entry->source, source);
        source_tree_add_dependency(cmake->tree, entry);
    }
}

static bool removes_files(const struct cmake_file *file)
{
    static const char *const verbs[] = {
        "rm", "mv", "remove", "remove_recurse", "remove_directory", "rename", NULL};
    for (size_t i = 0; file && i < file->script.count; i++)
        for (size_t at = 0; at < file->script.items[i].arguments.count; at++)
            if (text_is_one_of(file->script.items[i].arguments.items[at].text, verbs))
                return true;
    return false;
}

/* `words` are those of file(DOWNLOAD URL PATH). */
static void add_target(struct cmake *cmake, char **words, const struct dependency *entry,
                       guard when)
{
    const guard *exists = table_get(&cmake->exists, words[2]);
    bool always = !cmake->in_unreferenced &&
                  guard_or(&cmake->guards, when, exists ? *exists : NEVER) == ALWAYS;
    SCOPED char *base = cmake_get_first(cmake, "CMAKE_CURRENT_BINARY_DIR");
    SCOPED char *path = *words[2] == '/' || placeholder_find(words[2]) == words[2]
                            ? text_copy(words[2])
                            : text_format("%s/%s", base, words[2]);
    SCOPED_BUFFER struct buffer pattern = {0};
    for (const char *at = path; *at; at++) {
        bool unknown = *at == PLACEHOLDER_UNKNOWN || *at == PLACEHOLDER_OVERRIDE;
        buffer_add(&pattern, unknown ? "*" : at, 1);
        if (unknown && strchr(at, PLACEHOLDER_END))
            at = strchr(at, PLACEHOLDER_END);
    }
    source_tree_add_target(
        cmake->tree, &(struct download_target){
                         pattern.data, placeholder_find(entry->url) ? NULL : entry->url,
                         entry->hash, always ? cmake->file->path : NULL,
                         always && (removes_files(cmake->file) ||
                                    removes_files(cmake->caller ? cmake->caller_file : NULL))});
}

/* The path is optional. Without it, file(DOWNLOAD) only tests the URL. */
static bool is_download_option(const char *word)
{
    static const char *const options[] = {"EXPECTED_",     "HTTPHEADER", "INACTIVITY_TIMEOUT",
                                          "LOG",           "NETRC",      "RANGE_",
                                          "SHOW_PROGRESS", "STATUS",     "TIMEOUT",
                                          "TLS_",          "USERPWD"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (text_after(word, options[i]) && !strpbrk(word, "./"))
            return true;
    return false;
}

static bool has_word(char **words, size_t count, const char *word)
{
    return strings_contain(&(struct strings){words, count, 0}, word);
}

/* Returns the part of `when` in which the command's own URLs are used. */
static guard run_content_command(struct cmake *cmake, char **words, size_t count,
                                 const char *content, guard when)
{
    const char *name = cmake->command->name;
    bool is_cpm = text_after(name, "cpm") && !text_equal(name, "cpmdeclarepackage");
    guard used = content ? cmake_declare_content(cmake, content, when) : when;
    if (content && is_cpm)
        cmake_populate_content(cmake, content, when, text_equal(name, "cpmaddpackage"));
    /* find_package() may populate it, or find it installed. */
    if (content && has_word(words, count, "FIND_PACKAGE_ARGS"))
        cmake_populate_content(cmake, content, NEVER, false);
    if (count == 1 && text_equal(name, "fetchcontent_populate"))
        cmake_populate_content(cmake, words[0], when, false);
    return used;
}

static void read_variant(struct cmake *cmake, const struct candidate *packed,
                         struct variants *variants)
{
    SCOPED_STRINGS struct strings words = {0};
    struct dependencies some = {0};
    cmake_unpack(packed->text, &words, NULL);
    cmake->work += 300 * words.count;
    SCOPED char *content = cmake_content_name(cmake->command->name, words.items, words.count);
    guard when = run_content_command(cmake, words.items, words.count, content, packed->when);
    if (when != NEVER)
        cmake_read_fetches(cmake, words.items, words.count, &some);
    if (text_equal(cmake->command->name, "file") && words.count > 2 && some.count &&
        !is_download_option(words.items[2]))
        add_target(cmake, words.items, &some.items[0], when);
    for (size_t i = 0; i < some.count; i++) {
        some.items[i].content = text_copy(content);
        ARRAY_PUSH(&variants->found, some.items[i]);
        ARRAY_PUSH(&variants->guards, when);
    }
    free(some.items);
}

static void make_available(struct cmake *cmake, char **words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cmake_populate_content(cmake, words[i], cmake->condition, true);
}

static bool runs_conan(const char *name)
{
    return text_equal(name, "conan_cmake_run") || text_equal(name, "conan_cmake_install");
}

static void set_outputs_unknown(struct cmake *cmake, const struct cmake_command *command)
{
    for (size_t i = 0; i + 1 < command->arguments.count; i++) {
        const char *word = command->arguments.items[i].text;
        if (text_ends_with(word, "_VARIABLE") || text_equal(word, "STATUS"))
            cmake_set_unknown(cmake, command->arguments.items[i + 1].text);
    }
}

bool cmake_is_fetch_command(const struct cmake_command *command)
{
    static const char *const runners[] = {"execute_process", "externalproject_add_step",
                                          "add_custom_command", "add_custom_target", NULL};
    bool downloads = text_equal(command->name, "file") && command->arguments.count &&
                     text_equal(command->arguments.items[0].text, "DOWNLOAD");
    return downloads || text_is_one_of(command->name, runners) ||
           cmake_declares_dependency(command->name) || runs_conan(command->name) ||
           text_equal(command->name, "fetchcontent_makeavailable");
}

bool cmake_run_fetch_command(struct cmake *cmake)
{
    const struct cmake_command *command = cmake->command;
    if (!cmake_is_fetch_command(command))
        return false;

    if (text_equal(command->name, "fetchcontent_makeavailable")) {
        if (!cmake->silent)
            cmake_apply(cmake, NULL, make_available);
        return true;
    }
    if (runs_conan(command->name)) {
        cmake_report_unresolved(cmake, "",
                                "a scan cannot see what Conan fetches; use `depmirror run`");
        return true;
    }

    SCOPED_VALUE struct value packed = {0};
    struct variants variants = {0};
    if (!cmake->silent)
        cmake_expand(cmake, cmake_keep_fetch_arguments, &packed);
    for (size_t i = 0; i < packed.count; i++)
        read_variant(cmake, &packed.items[i], &variants);
    if (variants.guards.items)
        add_dependencies(cmake, &variants.found, variants.guards.items);
    dependencies_free(&variants.found);
    free(variants.guards.items);
    set_outputs_unknown(cmake, command);
    return true;
}
