#include "depmirror/project/check/external_project.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/table.h"
#include "depmirror/project/archive.h"
#include "depmirror/project/paths.h"
#include "generated.h"
#include "moves.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    struct build_tree *tree;
    const char *top;
    struct moves moves;
    struct strings caches;  /* CMakeCache.txt */
    struct strings clones;  /* NAME-gitclone.cmake */
    struct strings records; /* NAME-METHODinfo.txt */
    struct strings started; /* NAME-mkdir */
    struct table newest;    /* for each "STAMP_DIRECTORY/NAME", its newest record */
};

static void external_free(struct external *external)
{
    free(external->name);
    free(external->stamp_directory);
    free(external->source);
    strings_free(&external->urls);
    free(external->ref);
    free(external->remote);
    strings_free(&external->submodule_paths);
    free(external->command);
    free(external->download_directory);
    free(external->archive);
    free(external->hash);
    free(external->copy);
    free(external->method);
}

void build_tree_free(struct build_tree *tree)
{
    for (size_t i = 0; i < tree->externals.count; i++)
        external_free(&tree->externals.items[i]);
    free(tree->externals.items);
    for (size_t i = 0; i < tree->builds.count; i++) {
        free(tree->builds.items[i].directory);
        free(tree->builds.items[i].source);
    }
    free(tree->builds.items);
    strings_free(&tree->repositories);
    strings_free(&tree->archives);
    strings_free(&tree->rules);
    strings_free(&tree->candidates);
    strings_free(&tree->unparsed);
    strings_free(&tree->unreadable);
    *tree = (struct build_tree){0};
}

static char *mapped_path(const struct reader *reader, const struct external *external,
                         const char *path)
{
    return moves_apply(&reader->moves, path, external->stamp_directory);
}

static char *recorded_path(const struct reader *reader, const struct external *external,
                           const char *record, const char *key)
{
    SCOPED char *path = generated_value(record, key);
    return mapped_path(reader, external, path);
}

/* How many of `words` belong to the COMMAND of an execute_process(). */
static size_t command_length(char *const *words)
{
    size_t count = 0;
    while (words && words[count] && !text_equal(words[count], "WORKING_DIRECTORY") &&
           !text_ends_with(words[count], "_VARIABLE") && !text_after(words[count], "${"))
        count++;
    return count;
}

static const char *word_after(char *const *words, const char *word)
{
    for (; words && *words; words++)
        if (text_equal(*words, word))
            return words[1];
    return NULL;
}

static void read_submodule_step(struct external *external, const struct generated_script *script)
{
    char *const *words = generated_script_find(script, "execute_process", "submodule");
    char *const *enabled = generated_script_find(script, "set", "init_submodules");
    /* An old CMake runs `git submodule init` first. */
    if (words && !text_equal(*words, "update"))
        words = generated_script_find(script, "execute_process", "update");
    else if (words)
        words++;
    external->submodules = words && !(enabled && text_equal(*enabled, "FALSE"));
    for (size_t i = 0; words && i < command_length(words); i++) {
        external->recursive |= text_equal(words[i], "--recursive");
        if (*words[i] && *words[i] != '-')
            strings_add(&external->submodule_paths, words[i]);
    }
}

/* Scripts are in another directory than stamps, and two projects may have the same name. */
static void find_clone_script(const struct reader *reader, const struct external *external,
                              struct generated_script *script)
{
    SCOPED char *name = text_format("%s-gitclone.cmake", external->name);
    SCOPED char *record = external_stamp(external, "gitinfo.txt");
    for (size_t i = 0; i < reader->clones.count; i++) {
        if (!text_equal(path_basename(reader->clones.items[i]), name))
            continue;
        generated_script_read(script, reader->clones.items[i]);
        for (size_t call = 0; call < script->count; call++) {
            for (char *const *word = script->items[call].items; *word; word++) {
                SCOPED char *path = moves_apply(&reader->moves, *word, reader->clones.items[i]);
                if (text_equal(path, record))
                    return;
            }
        }
        generated_script_free(script);
    }
}

/* The script runs `git clone OPTIONS URL NAME`, and then `git checkout REF`. */
static bool read_clone(const struct reader *reader, struct external *external, const char *record)
{
    SCOPED_SCRIPT struct generated_script script = {0};
    find_clone_script(reader, external, &script);
    char *const *clone = generated_script_find(&script, "execute_process", "clone");
    char *const *checkout = generated_script_find(&script, "execute_process", "checkout");
    size_t count = command_length(clone);
    const char *directory = word_after(clone, "WORKING_DIRECTORY");
    if (!external->source && directory && count) {
        SCOPED char *source = text_format("%s/%s", directory, clone[count - 1]);
        external->source = mapped_path(reader, external, source);
    }
    for (size_t i = 0; !external->ref && i < command_length(checkout); i++)
        external->ref = text_copy(*checkout[i] == '-' ? NULL : checkout[i]);
    SCOPED char *url = generated_value(record, "repository");
    if (!url || !external->source || !external->ref)
        return false;
    const char *remote = word_after(clone, "--origin");
    external->kind = EXTERNAL_GIT;
    external->remote = text_copy(remote ? remote : "origin");
    strings_add(&external->urls, url);
    read_submodule_step(external, &script);
    return true;
}

/* With an old CMake, only the Makefile names the source directory. It is the first one created. */
static char *source_in_rules(const struct reader *reader, const struct external *external)
{
    SCOPED char *rules = external_read_rules(reader->tree, external);
    const char *start = "-E make_directory ";
    const char *step =
        rules && !strstr(rules, "\nbuild ") ? strstr(rules, "Creating directories") : NULL;
    const char *found = step ? strstr(step, start) : NULL;
    if (!found)
        return NULL;
    found += strlen(start);
    found += *found == '"';
    SCOPED char *path = text_slice(found, strcspn(found, "\"\n"));
    return mapped_path(reader, external, path);
}

static void read_step_script(struct generated_script *script, const struct external *external,
                             const char *step)
{
    SCOPED char *path =
        text_format("%s/%s-%s.cmake", external->stamp_directory, step, external->name);
    generated_script_read(script, path);
}

/* An old CMake keeps the URLs under "module", and the hash under "tag". */
static bool read_download(const struct reader *reader, struct external *external,
                          const char *record)
{
    SCOPED_SCRIPT struct generated_script download = {0};
    SCOPED_SCRIPT struct generated_script extract = {0};
    SCOPED char *urls = generated_value(record, strstr(record, "\nurl(s)=") ? "url(s)" : "module");
    read_step_script(&download, external, "download");
    read_step_script(&extract, external, "extract");
    char *const *fetched = generated_script_find(&download, "file", "DOWNLOAD");
    char *const *archive = generated_script_find(&extract, "get_filename_component", "filename");
    char *const *source = generated_script_find(&extract, "get_filename_component", "directory");
    const char *local = urls && text_after(urls, "file://") ? text_after(urls, "file://") : urls;
    bool is_remote = local && strstr(local, "://");
    external->archive = mapped_path(reader, external,
                                    is_remote && fetched && fetched[0] ? fetched[1]
                                    : archive                          ? *archive
                                                                       : local);
    if (!external->archive || path_is_directory(external->archive)) {
        text_replace(&external->archive, NULL);
        return false;
    }
    external->kind = EXTERNAL_ARCHIVE;
    external->hash = generated_value(record, strstr(record, "\nhash=") ? "hash" : "tag");
    if (is_remote)
        strings_split(&external->urls, urls, ";");

    if (source && !external->source)
        external->source = mapped_path(reader, external, *source);
    SCOPED char *extract_path =
        text_format("%s/extract-%s.cmake", external->stamp_directory, external->name);
    if (fs_exists(extract_path))
        return true;
    bool is_copied = external->direct || external_has_stamp(external, "copyfile");
    if (is_copied && !external->source)
        external->source = source_in_rules(reader, external);
    if (is_copied && external->source)
        external->copy = text_format("%s/%s", external->source, path_basename(external->archive));
    text_replace(&external->source, NULL);
    return true;
}

/* The command holds the old paths, so replace its source directory with CMake's <SOURCE_DIR>. */
static void read_command(const struct reader *reader, struct external *external, const char *record)
{
    SCOPED char *command = generated_value(record, "command");
    SCOPED char *source = generated_value(record, "source_dir");
    if (!command || !source)
        return;
    SCOPED_BUFFER struct buffer text = {0};
    const char *rest = command;
    for (const char *at; (at = strstr(rest, source)); rest = at + strlen(source))
        buffer_format(&text, "%.*s<SOURCE_DIR>", (int)(at - rest), rest);
    external->command = text_format("%s%s", buffer_text(&text), rest);
    external->download_directory = recorded_path(reader, external, record, "work_dir");
}

static void add_other(struct reader *reader, struct external *external, const char *evidence)
{
    if (!external->source)
        external->source = source_in_rules(reader, external);
    if (external->source) {
        ARRAY_PUSH(&reader->tree->externals, *external);
        return;
    }
    if (external_is_reached(external))
        strings_add(&reader->tree->unparsed, evidence);
    external_free(external);
}

/* The stamps are in CMakeFiles/fc-stamp/NAME, or in NAME-stamp if CMake ran as a script. */
static bool is_direct(const char *stamp_directory)
{
    SCOPED char *parent = fs_parent(stamp_directory);
    SCOPED char *stamp = text_format("%s/download.stamp", stamp_directory);
    SCOPED char *script =
        text_ends_with(stamp_directory, "-stamp")
            ? text_format("%.*stmp/download.cmake",
                          (int)(strlen(stamp_directory) - strlen("stamp")), stamp_directory)
            : NULL;
    return text_ends_with(parent, "/fc-stamp") || path_is_regular(stamp) || path_is_regular(script);
}

static void read_record(struct reader *reader, const char *path)
{
    const char *dash = strrchr(path, '-');
    SCOPED char *prefix = text_slice(path, (size_t)(dash - path));
    if (table_get(&reader->newest, prefix) != path)
        return;
    SCOPED char *text = path_read(path);
    const char *record = text ? text : "";
    struct external external = {EXTERNAL_OTHER, text_copy(path_basename(prefix)), fs_parent(path),
                                .method =
                                    text_slice(dash + 1, strlen(dash + 1) - strlen("info.txt"))};
    external.direct = is_direct(external.stamp_directory);
    external.source = recorded_path(reader, &external, record, "source_dir");
    external.preexisting = text_equal(external.method, "source_dir");
    if ((text_equal(external.method, "git") && read_clone(reader, &external, record)) ||
        (text_equal(external.method, "url") && read_download(reader, &external, record))) {
        ARRAY_PUSH(&reader->tree->externals, external);
        return;
    }
    if (text_equal(external.method, "custom"))
        read_command(reader, &external, record);
    add_other(reader, &external, path);
}

/* An old CMake writes no record for a DOWNLOAD_COMMAND, or for a project with no download. */
static void read_unrecorded(struct reader *reader, const char *path)
{
    SCOPED char *prefix = text_slice(path, strlen(path) - strlen("-mkdir"));
    SCOPED char *above_configuration = text_format(
        "%.*s/../%s", (int)(path_basename(prefix) - prefix), prefix, path_basename(prefix));
    SCOPED char *shared_prefix = path_resolve(above_configuration);
    struct stat status;
    /* A stamp is empty. A file with content only has a name like one. */
    if (table_get(&reader->newest, prefix) || table_get(&reader->newest, shared_prefix) ||
        stat(path, &status) != 0 || status.st_size)
        return;
    struct external external = {EXTERNAL_OTHER, text_copy(path_basename(prefix)),
                                .stamp_directory = fs_parent(path)};
    add_other(reader, &external, path);
}

/* CPM keeps the sources that all builds share outside the build, and leaves no stamps for them. */
static void read_cpm_sources(struct reader *reader, const char *cache, const char *origin)
{
    const char *key = "_SOURCE_DIR:INTERNAL=";
    for (const char *at = cache; at && (at = strstr(at, "\nCPM_PACKAGE_")); at++) {
        SCOPED char *line = text_slice(at + 1, strcspn(at + 1, "\r\n"));
        const char *value = strstr(line, key);
        char *path = value ? moves_apply(&reader->moves, value + strlen(key), origin) : NULL;
        if (path)
            strings_add_owned(&reader->tree->candidates, path);
    }
}

static void read_build(struct reader *reader, const char *path)
{
    SCOPED char *cache = path_read(path);
    SCOPED char *source = generated_value(cache, "CMAKE_HOME_DIRECTORY:INTERNAL");
    struct build build = {fs_parent(path), .source = moves_apply(&reader->moves, source, path)};
    for (size_t i = 0; i < reader->caches.count && !build.nested; i++) {
        SCOPED char *other = fs_parent(reader->caches.items[i]);
        const char *rest = path_within(build.directory, other);
        build.nested = rest && *rest;
    }
    ARRAY_PUSH(&reader->tree->builds, build);
    read_cpm_sources(reader, cache, path);
}

static bool has_sibling(const char *path, const char *ending, const char *other_ending)
{
    SCOPED char *sibling =
        text_format("%.*s%s", (int)(strlen(path) - strlen(ending)), path, other_ending);
    return text_ends_with(path, ending) && path_entry_exists(sibling);
}

/* Whether the directory is where FetchContent, ExternalProject or Meson puts a source. */
static bool is_candidate(const char *path)
{
    SCOPED char *parent = fs_parent(path);
    if (text_ends_with(path, "-src") &&
        (text_ends_with(parent, "/_deps") || has_sibling(path, "-src", "-subbuild") ||
         has_sibling(path, "-src", "-build")))
        return true;
    if (text_ends_with(parent, "/src")) {
        SCOPED char *stamp = text_format("-stamp/%s-download", path_basename(path));
        return has_sibling(path, "", stamp);
    }
    if (!text_ends_with(parent, "/subprojects"))
        return false;
    SCOPED char *marker = text_format("%s/.meson-subproject-wrap-hash.txt", path);
    return has_sibling(path, "", ".wrap") || path_entry_exists(marker);
}

/* A record of an earlier download method stays when the project changes to another. */
static void add_record(struct reader *reader, const char *path)
{
    const char *dash = strrchr(path_basename(path), '-');
    if (!dash || dash == path_basename(path) || text_equal(dash, "-info.txt"))
        return;
    SCOPED char *text = path_read(path);
    SCOPED char *prefix = text_slice(path, (size_t)(dash - path));
    const char *other = table_get(&reader->newest, prefix);
    bool is_record = text && (strstr(text, "\nmethod=") || text_after(text, "repository='"));
    if (!is_record && !text_equal(dash, "-gitinfo.txt") && !text_equal(dash, "-urlinfo.txt"))
        return;
    strings_add(&reader->records, path);
    if (!other || fs_modified(path) > fs_modified(other))
        table_set(&reader->newest, prefix, reader->records.items[reader->records.count - 1]);
}

static bool classify_file(void *context, const char *path, bool is_directory)
{
    struct reader *reader = context;
    const char *name = path_basename(path);
    if (text_equal(name, ".git")) {
        strings_add_owned(&reader->tree->repositories, fs_parent(path));
        return false;
    }
    if (is_directory) {
        if (is_candidate(path))
            strings_add(&reader->tree->candidates, path);
        if (path_is_forbidden(path))
            strings_add(&reader->tree->unreadable, path);
        return true;
    }
    if (text_equal(name, "CMakeCache.txt")) {
        SCOPED char *directory = fs_parent(path);
        moves_detect(&reader->moves, directory, reader->top);
        strings_add(&reader->caches, path);
    } else if (text_equal(name, "build.make") || text_equal(name, "build.ninja")) {
        strings_add(&reader->tree->rules, path);
    } else if (text_ends_with(name, "-gitclone.cmake")) {
        strings_add(&reader->clones, path);
    } else if (text_ends_with(name, "info.txt")) {
        add_record(reader, path);
    } else if (text_ends_with(name, "-mkdir")) {
        strings_add(&reader->started, path);
    } else if (archive_has_extension(name)) {
        strings_add(&reader->tree->archives, path);
    }
    return false;
}

void build_tree_read(struct build_tree *tree, const char *top)
{
    struct reader reader = {tree, .top = top};
    SCOPED char *above = text_copy(top);
    for (char *slash; (slash = strrchr(above, '/')) && slash != above;) {
        *slash = '\0';
        moves_detect(&reader.moves, above, top);
    }
    path_walk(top, classify_file, &reader);
    strings_sort(&tree->repositories);

    for (size_t i = 0; i < reader.caches.count; i++)
        read_build(&reader, reader.caches.items[i]);
    for (size_t i = 0; i < reader.records.count; i++)
        read_record(&reader, reader.records.items[i]);
    for (size_t i = 0; i < reader.started.count; i++)
        read_unrecorded(&reader, reader.started.items[i]);
    table_free(&reader.newest, NULL);
    moves_free(&reader.moves);
    strings_free(&reader.caches);
    strings_free(&reader.clones);
    strings_free(&reader.records);
    strings_free(&reader.started);
}
