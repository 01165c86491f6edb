/* Writes a bundle: syncs the lock's pins, then adds their packs, files and grants. */
#include "compression.h"
#include "depmirror/base/fs.h"
#include "depmirror/files/request.h"
#include "depmirror/git/graph/extract.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/bundle/bundle.h"
#include "depmirror/jobs/pin_store.h"
#include "depmirror/lock/draft.h"
#include "depmirror/mirror/adopted.h"
#include "depmirror/packages/packages.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/grants.h"
#include "history_limit.h"

struct exporter {
    const struct mirror *mirror;
    struct bundle bundle;
    struct bundle earlier; /* the bundle of --since; else empty */
    struct export_report *report;
    bool private;
    bool shallow;
};

static void export_free(struct exporter *export)
{
    bundle_free(&export->bundle);
    bundle_free(&export->earlier);
}

/* Fails with the error that the sync had for `url`, if it had one. */
static bool fail_missing(const struct exporter *export, const char *url, struct error *error)
{
    const struct sync_results *fetched = &export->report->fetched;
    error_set(error, ERROR_OFFLINE, "it is not in the mirror");
    for (size_t i = 0; i < fetched->count; i++)
        if (fetched->items[i].error && text_equal(fetched->items[i].url, url))
            *error = *fetched->items[i].error;
    error->what[0] = '\0';
    return error_prefix(error, "the lock needs %s", url);
}

/* Records whether the entry is private. Returns whether to export its content. */
static bool classify(struct exporter *export, bool is_private, const char *url)
{
    if (!is_private)
        return true;
    bundle_classify(&export->bundle, url, export->private ? BUNDLE_PRIVATE : BUNDLE_OMITTED);
    if (!export->private)
        strings_add_owned(&export->report->omitted, url_redact(url));
    return export->private;
}

/* Content of the earlier bundle can be left out only if it was imported into the same store. */
static bool is_classed_as_before(const struct exporter *export, const char *url)
{
    return bundle_class_of(&export->earlier, url) == bundle_class_of(&export->bundle, url);
}

static bool add_grants(struct exporter *export, const struct mirror *source, const char *resource,
                       struct error *error)
{
    SCOPED_BUFFER struct buffer grants = {0};
    SCOPED char *name = bundle_grants_name(resource);
    if (source->store.is_private && !bundle_member(&export->bundle, name, NULL) &&
        !grants_export(&source->store, resource, &grants, error))
        return false;
    return !grants.length || bundle_add_text(&export->bundle, name, grants.data, error);
}

static bool add_file(struct exporter *export, const struct file_pin *pin, struct error *error)
{
    const struct mirror *source = pin_store_for_file(export->mirror, pin);
    /* It lies in the public store, and goes back there on import. */
    bool is_withheld = !export->private && lock_is_private_target(&export->mirror->lock, pin);
    if (!classify(export, source->store.is_private || is_withheld, pin->url))
        return true;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    const struct policy policy = policy_default(source);
    INVARIANT(packages_request_for(&request, &policy, pin->url, error));
    file_request_set_pin(&request, pin);
    SCOPED char *resource = file_request_resource(&request);
    if (!add_grants(export, source, resource, error))
        return false;
    const struct file_pin *old = table_get(&export->earlier.lock.files_by_url, pin->url);
    if (is_classed_as_before(export, pin->url) &&
        ((old && text_equal(old->hash.hex, pin->hash.hex)) ||
         table_get(&export->earlier.objects.names, pin->url)))
        return true;

    SCOPED_STORED_FILE struct stored_file file = {0};
    SCOPED char *display = url_display(&request.url);
    if (!stored_file_find(&file, &source->store, &request))
        return fail_missing(export, display, error);
    SCOPED_BUFFER struct buffer record = {0};
    file.record.checked = 0; /* so that the archive is reproducible */
    file_record_format(&file.record, &record);
    SCOPED char *record_name = bundle_record_name(pin);
    SCOPED char *content_name = bundle_content_name(&export->bundle, pin);
    const struct mirror *holder = file.is_adopted ? mirror_adopted(source, false, error) : source;
    SCOPED char *content = blob_path(&holder->store, &pin->hash);
    return bundle_add_text(&export->bundle, record_name, record.data, error) &&
           bundle_add_file(&export->bundle, content_name, content, error);
}

/* The lock holds the answer itself. A private one needs its grants too, unless it is an absence. */
static bool add_answer(struct exporter *export, const struct answer_pin *pin, struct error *error)
{
    const struct mirror *source = mirror_private(export->mirror, false, IGNORE_ERROR);
    if (!pin->is_private || status_is_absence(pin->status))
        return true;
    SCOPED char *name = bundle_answer_name(pin);
    bool included = export->private && source;
    bundle_classify(&export->bundle, name, included ? BUNDLE_PRIVATE : BUNDLE_OMITTED);
    if (!included)
        strings_add_owned(&export->report->omitted, url_redact(pin->url));
    return !included || add_grants(export, source, pin->url, error);
}

/* Old tags often point to LFS objects that upstream has deleted. Those must not block exports. */
static bool add_lfs_object(struct exporter *export, const struct repository *repository,
                           const struct file_pin *object, struct error *error)
{
    const struct mirror *source = pin_store_for_file(export->mirror, object);
    SCOPED_STORED_FILE struct stored_file file = {0};
    if (table_get(&export->mirror->lock.files_by_url, object->url))
        return true;
    if (pin_store_find_file(&file, source, object)) {
        bundle_add_lfs_line(&export->bundle, object);
        return add_file(export, object, error);
    }
    fail_missing(export, repository->display, error);
    /* A private repository's objects may be missing only because we have no credentials. */
    bool gone = error->upstream_status == 404 || error->upstream_status == 410 ||
                repository->store->is_private;
    if (gone)
        strings_add(&export->report->gone, object->url);
    return gone || error_hint(error, "export where its LFS objects can be fetched, or leave them "
                                     "out with --set sync.lfs=off");
}

static bool add_lfs_objects(struct exporter *export, const struct repository *repository,
                            const struct repo_pins *pins, struct error *error)
{
    SCOPED_LFS_POINTERS struct lfs_pointers pointers = {0};
    SCOPED_OIDS struct oids commits = {0};
    if (export->mirror->config->sync.lfs != LFS_OFF)
        repo_pins_targets(pins, &commits);
    bool ok = lfs_pointers_find(&pointers, repository, &commits, error);
    for (size_t i = 0; ok && i < pointers.count; i++)
        ok = add_lfs_object(export, repository, &pointers.items[i], error);
    return ok;
}

/* Whether the earlier bundle has at least that much of the tip's history. */
static bool was_exported(const struct exporter *export, const struct repo_pins *pins,
                         const struct oid *tip, uint32_t depth)
{
    const struct repo_pins *old = lock_find_repo(&export->earlier.lock, &pins->repo);
    SCOPED char *url = repo_name_display(&pins->repo);
    return old && old->repo.tls == pins->repo.tls && is_classed_as_before(export, url) &&
           bundle_depth(&export->earlier, old, tip) >= depth;
}

static void add_boundary(const struct oids *commits, struct buffer *revisions)
{
    for (size_t i = 0; i < commits->count; i++)
        buffer_format(revisions, "--shallow %s\n", oid_text(&commits->items[i]).hex);
}

/* Records the depth that the bundle has of each pin. Adds the tips and the shallow boundary to
 * `revisions`. */
static bool add_tips(struct exporter *export, const struct repo_pins *pins,
                     const struct repository *repository, struct walk *walk,
                     struct buffer *revisions, struct error *error)
{
    CLEANUP(need_free) struct need all = {.depth = DEPTH_FULL};
    SCOPED_HISTORY_LIMIT struct history_limit limit = {0};
    SCOPED_GAP struct gap gap = {0};
    bool is_old = export->shallow; /* Shallow history is left out only if no tip is new. */
    bool lacks_history = false;
    if (export->shallow && !history_limit_load(&limit, export->mirror, pins))
        strings_add(&export->report->unlimited, repository->display);
    history_limit_apply(&limit, walk, pins);
    repo_pins_targets(pins, &all.wants);
    for (size_t i = 0; i < all.wants.count; i++) {
        const struct oid *tip = &all.wants.items[i];
        CLEANUP(need_free) struct need one = {.depth = history_limit_depth(&limit, tip)};
        oids_add(&one.wants, tip);
        bool complete = walk_holds(walk, tip, one.depth, NULL);
        if (!complete && !walk_gap(walk, &one, &gap, error))
            return false;
        if (!complete && !gap.whole_depth)
            return fail_missing(export, repository->display, error);
        lacks_history |= !complete;
        bundle_set_depth(&export->bundle, pins, tip, complete ? one.depth : gap.whole_depth);
        is_old = is_old && was_exported(export, pins, tip, one.depth);
    }
    if (!walk_gap(walk, &all, &gap, error))
        return false;
    if (lacks_history)
        strings_add(&export->report->shallow, repository->display);
    add_boundary(&gap.shallows, revisions);
    add_boundary(&limit.boundary, revisions);
    if (!is_old)
        oids_format(&all.wants, revisions);
    return true;
}

static void exclude_earlier(const struct exporter *export, const struct repo_pins *pins,
                            struct walk *walk, struct buffer *revisions)
{
    const struct repo_pins *old = lock_find_repo(&export->earlier.lock, &pins->repo);
    SCOPED_OIDS struct oids tips = {0};
    if (old && old->repo.tls == pins->repo.tls)
        repo_pins_targets(old, &tips);
    for (size_t i = 0; i < tips.count; i++)
        if (bundle_depth(&export->earlier, old, &tips.items[i]) == DEPTH_FULL &&
            walk_holds(walk, &tips.items[i], DEPTH_FULL, NULL))
            buffer_format(revisions, "^%s\n", oid_text(&tips.items[i]).hex);
}

static bool add_repository(struct exporter *export, const struct repo_pins *pins,
                           struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_WALK struct walk walk = {0};
    SCOPED_BUFFER struct buffer revisions = {0};
    SCOPED char *url = repo_name_display(&pins->repo);
    const struct mirror *source = pin_store_for_repository(export->mirror, pins);
    if (!classify(export, source->store.is_private, url))
        return true;
    const struct policy policy = policy_default(source);
    update_resolve(&repository, source, &pins->repo);
    update_overlay_adopted(&repository, &policy);
    if (!walk_begin(&walk, &repository, error) ||
        !add_tips(export, pins, &repository, &walk, &revisions, error))
        return false;
    if (is_classed_as_before(export, url))
        exclude_earlier(export, pins, &walk, &revisions);

    /* The walk stays open, which keeps the packs in place for the child. */
    SCOPED char *name = bundle_pack_name(pins);
    SCOPED char *path = text_format("%s/%s", export->bundle.scratch.path, name + sizeof("git"));
    return extract_pack(&repository, &revisions, true, path, error) &&
           bundle_add_file(&export->bundle, name, path, error) &&
           add_grants(export, source, repository.display, error) &&
           add_lfs_objects(export, &repository, pins, error);
}

/* Lists the pins to sync first. Omitted repositories and stored private files need no sync. */
static void choose_items(const struct exporter *export, struct sync_items *items)
{
    const struct mirror *mirror = export->mirror;
    for (size_t i = 0; i < mirror->lock.repos.count; i++) {
        const struct repo_pins *pins = mirror->lock.repos.items[i];
        uint32_t depth = export->shallow ? history_limit_depth_to_fetch(mirror, pins) : 0;
        if (export->private || pin_store_for_repository(mirror, pins) == mirror)
            ARRAY_PUSH(items, (struct sync_item){SYNC_GIT, text_copy(pins->repo.url),
                                                 .for_pins = true, .depth = depth});
    }
    for (size_t i = 0; i < mirror->lock.files.count; i++) {
        const struct file_pin *pin = mirror->lock.files.items[i];
        if (pin_store_for_file(mirror, pin) == mirror)
            ARRAY_PUSH(items, (struct sync_item){SYNC_FILE, text_copy(pin->url), .for_pins = true});
    }
}

bool export_run(const struct mirror *mirror, const char *path, struct export_options options,
                sync_observer *observe, struct export_report *report, struct error *error)
{
    CLEANUP(export_free)
    struct exporter export = {mirror, .report = report, .private = options.private,
                              .shallow = options.shallow};
    const char *since = options.since;
    if (!compression_check_name(path, error))
        return error_what(error, "cannot export %s", path);
    if (since && !bundle_read(&export.earlier, &mirror->store, since, false, error))
        return error_what(error, "cannot read %s", since);
    SCOPED_DRAFT struct draft draft = {0};
    SCOPED_BUFFER struct buffer lock = {0};
    CLEANUP(sync_items_free) struct sync_items items = {0};
    choose_items(&export, &items);
    if (!draft_load(&draft, mirror->lock_path, error) ||
        !sync_run(mirror, &items, observe, &report->fetched, error))
        return false;
    draft_format(&draft, &lock);

    bool ok = bundle_create(&export.bundle, &mirror->store, error) &&
              bundle_add_text(&export.bundle, LOCK_DEFAULT_NAME, lock.data, error);
    for (size_t i = 0; ok && i < mirror->lock.repos.count; i++)
        ok = add_repository(&export, mirror->lock.repos.items[i], error);
    for (size_t i = 0; ok && i < mirror->lock.files.count; i++)
        ok = add_file(&export, mirror->lock.files.items[i], error);
    for (size_t i = 0; ok && i < mirror->lock.answers.count; i++)
        ok = add_answer(&export, mirror->lock.answers.items[i], error);
    return (ok && bundle_write(&export.bundle, path, error)) ||
           error_what(error, "cannot export %s", path);
}

void export_report_free(struct export_report *report)
{
    sync_results_free(&report->fetched);
    strings_free(&report->shallow);
    strings_free(&report->unlimited);
    strings_free(&report->omitted);
    strings_free(&report->gone);
}
