#include "depmirror/jobs/pin_store.h"

#include "depmirror/files/stored.h"
#include "depmirror/git/update/update.h"
#include "depmirror/mirror/adopted.h"

/* Counts 1 for the repository, and 1 for each pin that can be checked out. */
static size_t count_held(const struct mirror *mirror, const struct repo_pins *pins)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_WALK struct walk walk = {0};
    SCOPED_OIDS struct oids targets = {0};
    update_resolve(&repository, mirror, &pins->repo);
    if (!repository_exists(&repository) || !walk_begin(&walk, &repository, IGNORE_ERROR))
        return 0;
    size_t count = 1;
    repo_pins_targets(pins, &targets);
    for (size_t i = 0; i < targets.count; i++)
        count += walk_holds(&walk, &targets.items[i], 1, NULL);
    return count;
}

const struct mirror *pin_store_for_repository(const struct mirror *mirror,
                                              const struct repo_pins *pins)
{
    const struct mirror *private = mirror_private(mirror, false, IGNORE_ERROR);
    size_t held = private ? count_held(private, pins) : 0;
    return held && held > count_held(mirror, pins) ? private : mirror;
}

static bool has_file(const struct mirror *mirror, const struct file_pin *pin)
{
    SCOPED_STORED_FILE struct stored_file file = {0};
    return stored_file_find_pin(&file, &mirror->store, pin);
}

const struct mirror *pin_store_for_file(const struct mirror *mirror, const struct file_pin *pin)
{
    const struct mirror *private = mirror_private(mirror, false, IGNORE_ERROR);
    return private && has_file(private, pin) && !has_file(mirror, pin) ? private : mirror;
}

bool pin_store_find_file(struct stored_file *file, const struct mirror *mirror,
                         const struct file_pin *pin)
{
    const struct file_request request = {policy_default(mirror), .pin = pin};
    return stored_file_find_pin(file, &mirror->store, pin) ||
           (policy_uses_adopted(&request.policy) && stored_file_find_adopted(file, &request));
}

/* It reads only records, so that it need not hash each file of a large lock. */
bool pin_store_is_file_unconfirmed(const struct mirror *mirror, const struct file_pin *pin)
{
    const struct mirror *places[] = {mirror, mirror_private(mirror, false, IGNORE_ERROR),
                                     mirror_adopted(mirror, false, IGNORE_ERROR)};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        SCOPED_FILE_RECORD struct file_record record = {0};
        if (places[i] &&
            file_record_load_version(&record, &places[i]->store, pin->url, &pin->hash, NULL))
            return record.checked == FILE_RECORD_UNCONFIRMED;
    }
    return false;
}

const struct ref_pin *pin_store_find_mismatch(struct objects *objects, const struct repo_pins *pins)
{
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        struct oid peeled;
        enum object_type type;
        if (!objects_peel(objects, ref_pin_target(pin), &peeled, &type) ||
            !oid_equal(&peeled, &pin->commit))
            return pin;
    }
    return NULL;
}
