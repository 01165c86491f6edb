#include "depmirror/jobs/submodules.h"

#include "depmirror/base/gitconfig.h"
#include "depmirror/store/objects.h"

#include <stdlib.h>
#include <string.h>

#define GITMODULES_LIMIT (1 << 20)

struct reader {
    const struct repository *repository;
    const char *repository_url;
    struct objects *objects;
    struct workdir workspace;
    struct strings environment;
    struct table
        parsed; /* for each .gitmodules blob, the path, URL and update mode of each entry */
};

static void free_list(void *list)
{
    strings_free(list);
    free(list);
}

static void reader_free(struct reader *reader)
{
    objects_close(&reader->objects);
    workdir_remove(&reader->workspace);
    strings_free(&reader->environment);
    table_free(&reader->parsed, free_list);
}

static bool read_present(struct objects *objects, const struct oid *oid, struct object *object)
{
    return objects_find(objects, oid) != OBJECT_ABSENT &&
           objects_read(objects, oid, object, IGNORE_ERROR);
}

static bool find_path(struct objects *objects, const struct oid *root, const char *path,
                      enum object_type type, struct oid *found)
{
    SCOPED_STRINGS struct strings names = {0};
    strings_split(&names, path, "/");
    struct tree_entry entry = {OBJECT_TREE, .oid = *root};
    for (size_t i = 0; i < names.count; i++) {
        SCOPED_OBJECT struct object tree = {0};
        if (entry.type != OBJECT_TREE || !read_present(objects, &entry.oid, &tree) ||
            tree.type != OBJECT_TREE)
            return false;
        size_t offset = 0;
        do {
            if (!object_next_entry(&tree, &offset, &entry))
                return false;
        } while (!text_equal(entry.name, names.items[i]));
    }
    *found = entry.oid;
    return entry.type == type;
}

/* As in git, each "../" removes one component from the parent's URL. */
char *submodules_absolute_url(const char *parent, const char *url)
{
    SCOPED char *base = text_copy(parent);
    bool relative = text_after(url, "./") || text_after(url, "../");
    while (text_after(url, "./") || text_after(url, "../")) {
        char *slash = strrchr(strstr(base, "://") + strlen("://"), '/');
        if (url[1] == '.' && !slash)
            return NULL;
        if (url[1] == '.')
            *slash = '\0';
        url = strchr(url, '/') + 1;
    }
    SCOPED char *joined = relative ? text_format("%s/%s", base, url) : text_copy(url);
    SCOPED_REPO_NAME struct repo_name name = {0};
    return repo_name_parse(&name, joined, IGNORE_ERROR) ? text_copy(name.url) : NULL;
}

/* Returns a list that `reader` owns, or NULL on failure. A malformed file gives an empty list. */
static const struct strings *read_gitmodules(struct reader *reader, const struct oid *blob,
                                             struct error *error)
{
    struct oid_text id = oid_text(blob);
    struct strings *fields = table_get(&reader->parsed, id.hex);
    if (fields)
        return fields;
    fields = NEW(struct strings);
    table_set(&reader->parsed, id.hex, fields);
    SCOPED_OBJECT struct object file = {0};
    if (!read_present(reader->objects, blob, &file) || file.size > GITMODULES_LIMIT)
        return fields;
    /* With a view, repository_workspace() succeeds even on a full disk. */
    if (!reader->workspace.path &&
        !repository_workspace(reader->repository, &(struct view){0}, &reader->workspace,
                              &reader->environment, error))
        return NULL;

    SCOPED_GITCONFIG struct gitconfig modules = {0};
    if (!gitconfig_read_blob(&modules, id.hex, &reader->environment, error))
        return NULL;
    for (size_t i = 0; i < modules.count; i++) {
        const char *key = modules.items[i].key;
        if (!text_after(key, "submodule.") || !text_ends_with(key, ".path") ||
            !modules.items[i].value)
            continue;
        SCOPED char *section = text_slice(key, strlen(key) - strlen(".path"));
        const char *path = gitconfig_get(&modules, section, "path");
        const char *given = gitconfig_get(&modules, section, "url");
        const char *update = gitconfig_get(&modules, section, "update");
        char *url = path && given ? submodules_absolute_url(reader->repository_url, given) : NULL;
        if (url) {
            strings_add(fields, path);
            strings_add_owned(fields, url);
            strings_add(fields, update ? update : "");
        }
    }
    return fields;
}

bool submodules_each_link(const struct repository *repository, const char *repository_url,
                          const struct oids *commits, submodule_link_visitor *visit, void *context,
                          struct error *error)
{
    CLEANUP(reader_free)
    struct reader reader = {repository, repository_url, .objects = objects_open(repository, error)};
    if (!reader.objects || !objects_open_all_packs(reader.objects, error))
        return false;
    for (size_t i = 0; i < commits->count; i++) {
        SCOPED_OBJECT struct object commit = {0};
        enum object_type type;
        struct oid id;
        struct oid root;
        if (!objects_peel(reader.objects, &commits->items[i], &id, &type) ||
            type != OBJECT_COMMIT || !read_present(reader.objects, &id, &commit) ||
            !object_target(&commit, &root) ||
            !find_path(reader.objects, &root, ".gitmodules", OBJECT_BLOB, &id))
            continue;
        const struct strings *fields = read_gitmodules(&reader, &id, error);
        if (!fields)
            return false;
        for (size_t at = 0; at < fields->count; at += 3)
            if (find_path(reader.objects, &root, fields->items[at], OBJECT_COMMIT, &id))
                visit(context,
                      &(struct submodule_link){fields->items[at], fields->items[at + 1], id,
                                               text_equal(fields->items[at + 2], "none")});
    }
    return true;
}

struct plain_visit {
    submodule_visitor *visit;
    void *context;
};

static void visit_plainly(void *context, const struct submodule_link *link)
{
    const struct plain_visit *plain = context;
    plain->visit(plain->context, link->url, &link->commit);
}

bool submodules_each(const struct repository *repository, const char *repository_url,
                     const struct oids *commits, submodule_visitor *visit, void *context,
                     struct error *error)
{
    return submodules_each_link(repository, repository_url, commits, visit_plainly,
                                &(struct plain_visit){visit, context}, error);
}
