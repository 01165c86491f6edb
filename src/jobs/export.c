#include "depmirror/jobs/export.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/files/request.h"
#include "depmirror/git/update.h"
#include "depmirror/jobs/bundle.h"
#include "depmirror/lock/draft.h"
#include "depmirror/packages/packages.h"
#include "depmirror/store/blob.h"

struct export
{
    const struct mirror *mirror;
    struct bundle bundle;
    struct bundle earlier; /* empty if there is none */
    struct export_report *report;
};

static void export_free(struct export *export)
{
    bundle_free(&export->bundle);
    bundle_free(&export->earlier);
}

/* The attempt to fetch it knows why it is not there. */
static bool missing(const struct export *export, const char *url, struct error *error)
{
    const struct sync_results *fetched = &export->report->fetched;
    error_set(error, ERROR_OFFLINE, "it is not in the mirror");
    for (size_t i = 0; i < fetched->count; i++)
        if (fetched->items[i].error && text_equal(fetched->items[i].url, url))
            *error = *fetched->items[i].error;
    error->what[0] = '\0';
    return error_prefix(error, "the lock needs %s", url);
}

static bool add_file(struct export *export, const struct file_pin *pin, struct error *error)
{
    const struct store *store = &export->mirror->store;
    SCOPED_URL struct url url = {0};
    INVARIANT(url_parse(&url, pin->url, error));
    const struct file_pin *had = lock_find_file(&export->earlier.lock, &url);
    if (had && text_equal(had->hash.hex, pin->hash.hex))
        return true;

    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    SCOPED char *display = url_display(&url);
    packages_request(&request, export->mirror, &url, &(struct headers){0});
    if (!stored_file_find(&file, store, &request))
        return missing(export, display, error);

    SCOPED_BUFFER struct buffer record = {0};
    file.record.checked = 0; /* so that one lock gives one archive */
    file_record_format(&file.record, &record);
    SCOPED char *record_name = bundle_record_name(pin);
    SCOPED char *content_name = bundle_content_name(pin);
    SCOPED char *content = blob_path(store, &pin->hash);
    return bundle_add_text(&export->bundle, record_name, record.data, error) &&
           bundle_add_file(&export->bundle, content_name, content, error);
}

/* Promises each pin the depth that the mirror has of it, and says where the history is cut off. */
static bool measure(struct export *export, const struct repo_pins *pins,
                    const struct repository *repository, struct walk *walk,
                    struct buffer *revisions, struct error *error)
{
    CLEANUP(need_free) struct need all = {.depth = DEPTH_FULL};
    SCOPED_GAP struct gap gap = {0};
    repo_pins_targets(pins, &all.wants);
    for (size_t i = 0; i < all.wants.count; i++) {
        CLEANUP(need_free) struct need one = {.depth = DEPTH_FULL};
        oids_add(&one.wants, &all.wants.items[i]);
        bool complete = walk_holds(walk, one.wants.items, DEPTH_FULL, NULL);
        if (!complete && !walk_gap(walk, &one, &gap, error))
            return false;
        if (!complete && !gap.whole_depth)
            return missing(export, repository->display, error);
        bundle_promise(&export->bundle, pins, one.wants.items,
                       complete ? DEPTH_FULL : gap.whole_depth);
    }
    if (!walk_gap(walk, &all, &gap, error))
        return false;
    if (gap_size(&gap))
        strings_add(&export->report->shallow, repository->display);
    for (size_t i = 0; i < gap.shallows.count; i++)
        buffer_format(revisions, "--shallow %s\n", oid_text(&gap.shallows.items[i]).hex);
    oids_format(&all.wants, revisions);
    return true;
}

static void exclude_earlier(const struct export *export, const struct repo_pins *pins,
                            struct walk *walk, struct buffer *revisions)
{
    const struct repo_pins *had = lock_find_repo(&export->earlier.lock, &pins->repo);
    SCOPED_OIDS struct oids tips = {0};
    if (had && had->repo.tls == pins->repo.tls)
        repo_pins_targets(had, &tips);
    for (size_t i = 0; i < tips.count; i++)
        if (bundle_depth(&export->earlier, had, &tips.items[i]) == DEPTH_FULL &&
            walk_holds(walk, &tips.items[i], DEPTH_FULL, NULL))
            buffer_format(revisions, "^%s\n", oid_text(&tips.items[i]).hex);
}

static bool add_repository(struct export *export, const struct repo_pins *pins, struct error *error)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_WALK struct walk walk = {0};
    SCOPED_BUFFER struct buffer revisions = {0};
    update_resolve(&repository, export->mirror, &pins->repo);
    if (!walk_begin(&walk, &repository, error) ||
        !measure(export, pins, &repository, &walk, &revisions, error))
        return false;
    exclude_earlier(export, pins, &walk, &revisions);

    /* The walk stays open, which keeps the packs in place for the child. */
    static const char *const arguments[] = {"git",      "pack-objects",        "-q", "--revs",
                                            "--stdout", "--delta-base-offset", NULL};
    SCOPED_CLAIM struct claim workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED char *name = bundle_pack_name(pins);
    SCOPED char *path = text_format("%s/%s", export->bundle.scratch.path, name + sizeof("git"));
    return repository_workspace(&repository, NULL, &workspace, &environment, error) &&
           child_run_to_file(&(struct command){arguments, environment.items, .input = &revisions},
                             path, error) &&
           bundle_add_file(&export->bundle, name, path, error);
}

bool export_run(const struct mirror *mirror, const char *path, const char *since,
                sync_observer *observe, struct export_report *report, struct error *error)
{
    CLEANUP(export_free) struct export export = {mirror, .report = report};
    if (since && !bundle_read(&export.earlier, &mirror->store, since, false, error))
        return error_what(error, "cannot read %s", since);
    SCOPED_DRAFT struct draft draft = {0};
    SCOPED_BUFFER struct buffer lock = {0};
    CLEANUP(sync_items_free) struct sync_items items = {0};
    if (!draft_load(&draft, mirror->lock_path, error) ||
        !sync_choose(mirror, &(struct strings){0}, &items, error) ||
        !sync_run(mirror, &items, observe, &report->fetched, error))
        return false;
    draft_format(&draft, &lock);

    bool sound = bundle_create(&export.bundle, &mirror->store, error) &&
                 bundle_add_text(&export.bundle, LOCK_DEFAULT_NAME, lock.data, error);
    for (size_t i = 0; sound && i < mirror->lock.repos.count; i++)
        sound = add_repository(&export, mirror->lock.repos.items[i], error);
    for (size_t i = 0; sound && i < mirror->lock.files.count; i++)
        sound = add_file(&export, mirror->lock.files.items[i], error);
    return (sound && bundle_write(&export.bundle, path, error)) ||
           error_what(error, "cannot export %s", path);
}

void export_report_free(struct export_report *report)
{
    sync_results_free(&report->fetched);
    strings_free(&report->shallow);
}
