#include "depmirror/store/adopted.h"

#include "depmirror/base/fs.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/evict.h"
#include "depmirror/store/file_record.h"
#include "depmirror/store/objects.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char *root_of(const struct store *outer)
{
    SCOPED char *top = outer->is_private ? fs_parent(outer->root) : text_copy(outer->root);
    return text_format("%s/adopted/%u", top, (unsigned)geteuid());
}

bool adopted_store_exists(const struct store *outer)
{
    SCOPED char *root = root_of(outer);
    SCOPED char *format = text_format("%s/FORMAT", root);
    return !outer->is_adopted && access(format, F_OK) == 0;
}

static bool create_root(const char *root, struct error *error)
{
    SCOPED char *parent = fs_parent(root);
    return fs_make_directory(parent, error) && (mkdir(root, 0700) == 0 || errno == EEXIST ||
                                                error_errno(error, "cannot create %s", root));
}

/* Several users may be able to write to the mirror's directory. */
static bool check_owner(const char *root, struct error *error)
{
    struct stat status;
    if (lstat(root, &status) != 0)
        return error_errno(error, "cannot examine %s", root);
    if (S_ISDIR(status.st_mode) && status.st_uid == geteuid())
        return true;
    error_set(error, ERROR_LOCAL, "%s is not a directory of this user", root);
    return error_hint(error, "correct its owner with chown, or remove it");
}

bool adopted_store_open(struct store *store, const struct store *outer, bool create,
                        struct error *error)
{
    SCOPED char *root = root_of(outer);
    bool opened = (!create || create_root(root, error)) && check_owner(root, error) &&
                  (create ? store_open(store, root, error)
                          : store_open_existing(store, root, outer->marks != NULL, error));
    store->keep_in_use = outer->keep_in_use;
    store->reserve = outer->reserve;
    store->is_adopted = true;
    return opened;
}

/* A clone does not show whether a tag is upstream's, so its commit alone confirms nothing. */
static bool has_same_tags(const struct view *public, const struct view *adopted)
{
    for (size_t i = 0; i < adopted->refs.count; i++) {
        const struct view_ref *ref = &adopted->refs.items[i];
        const struct view_ref *other = view_refs_find(&public->refs, ref->name);
        if (text_after(ref->name, "refs/tags/") && !(other && oid_equal(&other->oid, &ref->oid)))
            return false;
    }
    return true;
}

static bool has_all_tips(const struct repository *repository, const struct view *public,
                         const struct view *adopted)
{
    CLEANUP(view_refs_free) struct view_refs tips = {0};
    CLEANUP(view_refs_free) struct view_refs public_tips = {0};
    SCOPED_OBJECTS struct objects *objects = objects_open(repository, IGNORE_ERROR);
    view_list_tips(adopted, &tips);
    view_list_tips(public, &public_tips);
    /* A partial clone has objects below its tips' depth, which can still shorten a fetch. */
    bool needs_no_more = view_is_complete(public) || public->source == VIEW_ADOPTED;
    for (size_t i = 0; objects && i < tips.count; i++) {
        const struct view_ref *tip = &tips.items[i];
        if (objects_find(objects, &tip->oid) != OBJECT_COMPLETE &&
            !(needs_no_more && view_tip_depth(&public_tips, &tip->oid) >= tip->held_depth))
            return false;
    }
    return objects && (tips.count || view_is_complete(public));
}

bool adopted_repository_is_confirmed(const struct store *adopted, const struct store *public,
                                     const char *key)
{
    SCOPED_REPOSITORY struct repository ours = {0};
    SCOPED_REPOSITORY struct repository theirs = {0};
    SCOPED_VIEW struct view our_view = {0};
    SCOPED_VIEW struct view their_view = {0};
    return repository_init_from_key(&ours, adopted, key) &&
           repository_init_from_key(&theirs, public, key) &&
           repository_load_view(&theirs, &their_view, IGNORE_ERROR) &&
           repository_load_view(&ours, &our_view, IGNORE_ERROR) && our_view.url &&
           (view_replaces_adopted(&their_view, &our_view) ||
            (their_view.source == VIEW_ADOPTED &&
             repository_modified_at(&theirs) >= repository_modified_at(&ours))) &&
           has_same_tags(&their_view, &our_view) && has_all_tips(&theirs, &their_view, &our_view);
}

static bool is_file_confirmed(const struct catalog_entry *entry, const struct store *public)
{
    SCOPED char *blob = entry->hash.hex[0] ? blob_path(public, &entry->hash) : NULL;
    for (size_t i = 0; blob && i < entry->records.count; i++) {
        SCOPED_FILE_RECORD struct file_record record = {0};
        const char *url = entry->records.items[i].url;
        if (!url || !file_record_load_version(&record, public, url, &entry->hash, NULL))
            return false;
    }
    return blob && fs_modified(blob);
}

void adopted_remove_confirmed(const struct store *public)
{
    CLEANUP(store_close) struct store adopted = {0};
    CLEANUP(catalog_free) struct catalog catalog = {0};
    if (!store_is_writable(public) || !adopted_store_exists(public) ||
        !adopted_store_open(&adopted, public, false, IGNORE_ERROR) ||
        !catalog_load(&catalog, &adopted, NULL, IGNORE_ERROR))
        return;
    for (size_t i = 0; i < catalog.count; i++) {
        const struct catalog_entry *entry = &catalog.items[i];
        SCOPED_EVICTION struct eviction eviction = {0};
        /* The check comes after the lock, because `adopt` may be adding to a repository. */
        bool is_repository = entry->kind == CATALOG_REPOSITORY;
        if ((is_repository || (entry->kind == CATALOG_FILE && is_file_confirmed(entry, public))) &&
            eviction_begin(&eviction, &adopted, entry, IGNORE_ERROR) == EXCLUSIVE_TAKEN &&
            (!is_repository || adopted_repository_is_confirmed(&adopted, public, entry->key)))
            eviction_remove(&eviction, IGNORE_ERROR);
    }
}
