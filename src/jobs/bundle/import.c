/* Imports a bundle in two passes: the first verifies every entry, and the second publishes it. */
#include "depmirror/jobs/bundle/bundle.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/files/answer_record.h"
#include "depmirror/files/request.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/jobs/pin_store.h"
#include "depmirror/packages/packages.h"
#include "depmirror/store/blob.h"
#include "depmirror/store/grants.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/reserve.h"

#include <stdlib.h>

#define GRANTS_LIMIT (1 << 20)

static bool fail_missing(const char *url, struct error *error)
{
    error_set(error, ERROR_UPSTREAM,
              "some pinned commits of %s are in neither the archive nor the mirror", url);
    return error_hint(error, "if it was made with --since, import that earlier export first");
}

/* Opens the mirror's repository, with a staging directory in the bundle's scratch directory. */
static void init_staged(struct repository *staged, const struct mirror *mirror,
                        const struct bundle *bundle, size_t index)
{
    repository_init(staged, &mirror->store, &bundle->lock.repos.items[index]->repo);
    repository_mark_in_use(staged);
    free(staged->staging);
    staged->staging = text_format("%s/staging-%zu", bundle->scratch.path, index);
}

static bool is_redundant(const struct repository *repository, const struct bundle *bundle,
                         const struct repo_pins *pins, const struct oids *tips)
{
    SCOPED_WALK struct walk walk = {0};
    bool redundant = walk_begin(&walk, repository, IGNORE_ERROR);
    for (size_t i = 0; redundant && i < tips->count; i++)
        redundant =
            walk_holds(&walk, &tips->items[i], bundle_depth(bundle, pins, &tips->items[i]), NULL);
    return redundant;
}

static bool verify_repository(const struct mirror *mirror, const struct bundle *bundle,
                              size_t index, struct error *error)
{
    const struct repo_pins *pins = bundle->lock.repos.items[index];
    SCOPED_REPOSITORY struct repository staged = {0};
    SCOPED_REPOSITORY struct repository present = {0};
    SCOPED_WALK struct walk walk = {0};
    SCOPED char *name = bundle_pack_name(pins);
    const char *pack = bundle_member(bundle, name, NULL);
    bool intact = true;
    init_staged(&staged, mirror, bundle, index);
    /* git copies the pack as it indexes it. */
    if (pack && !reserve_check(&mirror->store, NULL, fs_tree_size(pack), error))
        return false;
    if (pack && !packs_stage(&staged, pack, &intact, error))
        return false;
    if (!intact)
        return error_set(error, ERROR_UPSTREAM, "its pack of %s is damaged", staged.display);

    SCOPED_OIDS struct oids tips = {0};
    repo_pins_targets(pins, &tips);
    /* Shallow history from an earlier import lies in the mirror's own staging directory. */
    repository_init(&present, &mirror->store, &pins->repo);
    if (!walk_begin(&walk, is_redundant(&present, bundle, pins, &tips) ? &present : &staged, error))
        return false;
    for (size_t i = 0; i < tips.count; i++) {
        uint32_t depth = bundle_depth(bundle, pins, &tips.items[i]);
        if (!depth || !walk_holds(&walk, &tips.items[i], depth, NULL))
            return fail_missing(staged.display, error);
    }
    return !pin_store_find_mismatch(walk.objects, pins) ||
           error_set(error, ERROR_UPSTREAM, "a tag of %s is not on its pinned commit",
                     staged.display);
}

static bool publish_repository(const struct mirror *mirror, const struct bundle *bundle,
                               size_t index, struct progress *progress, struct error *error)
{
    const struct repo_pins *pins = bundle->lock.repos.items[index];
    SCOPED_REPOSITORY struct repository staged = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_VIEW struct view view = {0};
    SCOPED_OIDS struct oids tips = {0};
    init_staged(&staged, mirror, bundle, index);
    repository_init(&repository, &mirror->store, &pins->repo);
    repo_pins_targets(pins, &tips);
    const struct policy policy = policy_default(mirror);
    CLEANUP(fill_free) struct fill fill = {&policy, &repository, &view, .progress = progress};
    if (!fill_lock(&fill, error) || !repository_load_view(&repository, &view, error) ||
        (!is_redundant(&repository, bundle, pins, &tips) &&
         !packs_adopt(&repository, staged.staging, error)))
        return false;
    for (size_t i = 0; i < tips.count; i++) {
        struct oid_text id = oid_text(&tips.items[i]);
        view_refs_add(&fill.fetched,
                      &(struct view_ref){id.hex, tips.items[i],
                                         .held_depth = bundle_depth(bundle, pins, &tips.items[i])});
    }
    view_refs_sort(&fill.fetched);

    /* If the mirror has no refs from upstream, the pins become its refs. It can then serve the
     * repository without a lock. */
    SCOPED_VIEW struct view listing = {0};
    advertise_overlay(&listing, &view, pins, ADVERTISE_PINNED, NULL);
    listing.checked = clock_wall();
    listing.as_of = VIEW_UNDATED;
    listing.source = VIEW_COPY;
    return fill_finish(&fill, view.checked || !listing.refs.count ? NULL : &listing,
                       &(struct scope){.all = true}, error);
}

/* Leaves `record` empty if the bundle omits the file, because the mirror should have it. */
static bool verify_file(const struct mirror *mirror, const struct bundle *bundle,
                        const struct file_pin *pin, struct file_record *record, struct error *error)
{
    SCOPED char *record_name = bundle_record_name(pin);
    SCOPED char *content_name = bundle_content_name(bundle, pin);
    SCOPED char *shown = url_redact(pin->url);
    struct sha256 hash;
    const char *record_path = bundle_member(bundle, record_name, NULL);
    const char *content = bundle_member(bundle, content_name, &hash);
    if (!record_path) {
        SCOPED_STORED_FILE struct stored_file stored = {0};
        return stored_file_find_pin(&stored, &mirror->store, pin) || fail_missing(shown, error);
    }
    bool ok = content && text_equal(hash.hex, pin->hash.hex) &&
              file_record_read(record, record_path) && text_equal(record->url, pin->url) &&
              text_equal(record->hash.hex, hash.hex) && record->status == 200 &&
              (uint64_t)record->size == pin->size &&
              (!fs_exists(content) || fs_tree_size(content) == pin->size);
    return ok || error_set(error, ERROR_UPSTREAM, "its copy of %s does not match the pin", shown);
}

static bool publish_file(const struct file_request *request, const struct bundle *bundle,
                         const struct file_pin *pin, struct file_record *record,
                         struct error *error)
{
    const struct store *store = file_request_store(request);
    SCOPED char *name = bundle_content_name(bundle, pin);
    const char *content = bundle_member(bundle, name, NULL);
    SCOPED_HEADERS struct headers given = record->headers;
    record->headers = (struct headers){0};
    headers_add_end_to_end(&record->headers, &given);
    record->checked = clock_wall();
    SCOPED_IN_USE struct in_use in_use = in_use_mark(store, pin->hash.hex);
    /* `content` has already been moved if another URL has the same hash. */
    if ((fs_exists(content) && !blob_publish(store, content, &pin->hash, error)) ||
        !file_record_save_version(record, store, error))
        return false;

    SCOPED_STORED_FILE struct stored_file latest = {0};
    return !record->repeatable || stored_file_find(&latest, store, request) ||
           stored_file_save(record, store, request, error);
}

struct importer {
    const struct mirror *mirrors[BUNDLE_OMITTED + 1]; /* by class; NULL means skip */
    const struct bundle *bundle;
    struct strings *omitted;
    struct progress *progress;
    struct table granted; /* resources whose grants are imported */
    bool publishing;      /* else verifying */
};

static const struct mirror *destination(const struct importer *import, const char *url)
{
    const struct mirror *mirror = import->mirrors[bundle_class_of(import->bundle, url)];
    if (!mirror && import->publishing)
        strings_add_owned(import->omitted, url_redact(url));
    return mirror;
}

static bool publish_grants(struct importer *import, const struct mirror *mirror,
                           const char *resource, struct error *error)
{
    SCOPED char *name = bundle_grants_name(resource);
    SCOPED_BUFFER struct buffer text = {0};
    const char *path = bundle_member(import->bundle, name, NULL);
    if (!mirror->store.is_private || !path || table_get(&import->granted, resource))
        return true;
    table_set(&import->granted, resource, import);
    return fs_read(path, GRANTS_LIMIT, &text, error) &&
           grants_import(&mirror->store, resource, &text, error);
}

static bool import_file(struct importer *import, const struct file_pin *pin, struct error *error)
{
    const struct mirror *mirror = destination(import, pin->url);
    SCOPED_FILE_RECORD struct file_record record = {0};
    if (mirror && !verify_file(mirror, import->bundle, pin, &record, error))
        return false;
    if (!mirror || !import->publishing)
        return true;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    const struct policy policy = policy_default(mirror);
    INVARIANT(packages_request_for(&request, &policy, pin->url, error));
    SCOPED char *resource = file_request_resource(&request);
    return (!record.status || publish_file(&request, import->bundle, pin, &record, error)) &&
           publish_grants(import, mirror, resource, error);
}

static bool import_answer(struct importer *import, const struct answer_pin *pin,
                          struct error *error)
{
    if (!import->publishing)
        return true;
    SCOPED char *name = bundle_answer_name(pin);
    const struct mirror *mirror = import->mirrors[bundle_class_of(import->bundle, name)];
    if (!mirror) {
        strings_add_owned(import->omitted, url_redact(pin->url));
        return true;
    }
    if (pin->is_private)
        return publish_grants(import, mirror, pin->url, error);
    SCOPED_FILE_REQUEST struct file_request request = {0};
    const struct policy policy = policy_default(import->mirrors[BUNDLE_PUBLIC]);
    return packages_request_for(&request, &policy, pin->url, error) &&
           answer_record_store(&request, pin, error);
}

static bool import_repository(struct importer *import, size_t index, struct error *error)
{
    const struct bundle *bundle = import->bundle;
    SCOPED char *url = repo_name_display(&bundle->lock.repos.items[index]->repo);
    const struct mirror *mirror = destination(import, url);
    if (!mirror)
        return true;
    if (!import->publishing)
        return verify_repository(mirror, bundle, index, error);
    return publish_repository(mirror, bundle, index, import->progress, error) &&
           publish_grants(import, mirror, url, error);
}

static bool run_pass(struct importer *import, bool publishing, struct error *error)
{
    const struct bundle *bundle = import->bundle;
    bool ok = true;
    import->publishing = publishing;
    for (size_t i = 0; ok && i < bundle->lock.repos.count; i++)
        ok = import_repository(import, i, error);
    for (size_t i = 0; ok && i < bundle->lock.files.count; i++)
        ok = import_file(import, bundle->lock.files.items[i], error);
    for (size_t i = 0; ok && i < bundle->lock.answers.count; i++)
        ok = import_answer(import, bundle->lock.answers.items[i], error);
    for (size_t i = 0; ok && i < bundle->objects.count; i++)
        ok = import_file(import, &bundle->objects.items[i], error);
    return ok;
}

bool import_run(const struct mirror *mirror, const struct bundle *bundle, struct strings *omitted,
                struct error *error)
{
    const struct mirror *private = bundle->has_private ? mirror_private(mirror, true, error) : NULL;
    if (bundle->has_private && !private)
        return error_hint(error, "turn private.mirror on, or export it without --private");
    SCOPED_PROGRESS struct progress progress = progress_new();
    struct importer import = {{mirror, private}, bundle, omitted, .progress = &progress};
    bool ok = run_pass(&import, false, error) && run_pass(&import, true, error);
    table_free(&import.granted, NULL);
    return ok;
}
