#include "depmirror/jobs/unconfirmed.h"

#include "depmirror/git/graph/walk.h"
#include "depmirror/git/update/adopted.h"
#include "depmirror/git/update/update.h"
#include "depmirror/jobs/pin_store.h"

#include <stdlib.h>

/* One repository, as upstream gave it and as it was adopted. */
struct evidence {
    struct view view;
    struct view adopted;
    struct walk walk; /* Only of what upstream gave. */
    struct objects *adopted_objects;
};

static void evidence_free(struct evidence *evidence)
{
    view_free(&evidence->view);
    view_free(&evidence->adopted);
    walk_free(&evidence->walk);
    objects_close(&evidence->adopted_objects);
}

static bool lists(const struct view *view, const char *name, const struct oid *id)
{
    const struct view_ref *ref = view_refs_find(&view->refs, name);
    return ref && oid_equal(&ref->oid, id);
}

/* `name` is NULL for a commit. A branch that has since moved on upstream counts as confirmed. */
static bool is_unconfirmed(struct evidence *evidence, const char *name, const struct oid *id)
{
    if (evidence->view.source == VIEW_ADOPTED)
        return true;
    if (!evidence->adopted_objects || objects_find(evidence->adopted_objects, id) == OBJECT_ABSENT)
        return false;
    if (!walk_holds(&evidence->walk, id, 1, NULL))
        return true;
    return name && lists(&evidence->adopted, name, id) &&
           (text_after(name, "refs/tags/") ? !lists(&evidence->view, name, id)
                                           : !view_refs_find(&evidence->view.refs, name));
}

static void find_in_repository(struct unconfirmed *found, const struct mirror *mirror,
                               const struct repo_pins *pins)
{
    const struct policy policy = policy_default(pin_store_for_repository(mirror, pins));
    SCOPED_REPOSITORY struct repository repository = {0};
    CLEANUP(evidence_free) struct evidence evidence = {0};
    update_resolve(&repository, policy.mirror, &pins->repo);
    if (!repository_load_view(&repository, &evidence.view, IGNORE_ERROR) ||
        !walk_begin(&evidence.walk, &repository, IGNORE_ERROR))
        return;
    update_overlay_adopted(&repository, &policy);
    if (repository.adopted &&
        repository_load_view(repository.adopted, &evidence.adopted, IGNORE_ERROR))
        evidence.adopted_objects = objects_open(repository.adopted, IGNORE_ERROR);

    struct strings names = {0};
    for (size_t i = 0; i < pins->refs.count; i++)
        if (is_unconfirmed(&evidence, pins->refs.items[i].name,
                           ref_pin_target(&pins->refs.items[i])))
            strings_add(&names, pins->refs.items[i].name);
    for (size_t i = 0; i < pins->commits.count; i++)
        if (is_unconfirmed(&evidence, NULL, &pins->commits.items[i]))
            strings_add(&names, oid_text(&pins->commits.items[i]).hex);
    if (names.count)
        ARRAY_PUSH(found, (struct unconfirmed_entry){repo_name_display(&pins->repo), names});
}

void unconfirmed_find(struct unconfirmed *found, const struct mirror *mirror,
                      const struct lock *lock)
{
    for (size_t i = 0; i < lock->repos.count; i++)
        find_in_repository(found, mirror, lock->repos.items[i]);
    for (size_t i = 0; i < lock->files.count; i++) {
        const struct file_pin *pin = lock->files.items[i];
        if (pin_store_is_file_unconfirmed(mirror, pin))
            ARRAY_PUSH(found, (struct unconfirmed_entry){.url = url_redact(pin->url)});
    }
}

void unconfirmed_free(struct unconfirmed *found)
{
    for (size_t i = 0; i < found->count; i++) {
        free(found->items[i].url);
        strings_free(&found->items[i].pins);
    }
    free(found->items);
    *found = (struct unconfirmed){0};
}
