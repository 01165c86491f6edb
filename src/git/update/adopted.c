#include "depmirror/git/update/adopted.h"

#include "depmirror/git/update/update.h"
#include "depmirror/mirror/adopted.h"

#include <stdlib.h>

/* As in update_resolve(), the https:// repository answers for an http:// name that has none. */
static bool find(struct repository *found, const struct repository *mirrored,
                 const struct mirror *mirror)
{
    const struct store *overlay = mirror_overlay(mirror);
    const struct repo_name *name = &mirrored->name;
    if (!overlay)
        return false;
    repository_init(found, overlay, name);
    if (repository_is_adopted(found))
        return true;
    repository_free(found);
    if (name->tls || repository_exists(mirrored))
        return false;
    repository_init_https(found, overlay, name);
    return repository_is_adopted(found);
}

void update_overlay_adopted(struct repository *repository, const struct policy *policy)
{
    SCOPED_REPOSITORY struct repository other = {0};
    if (!policy_uses_adopted(policy) || !find(&other, repository, policy->mirror))
        return;
    repository_mark_in_use(&other);
    struct repository mirrored = *repository;
    *repository = other;
    other = mirrored;
}

bool update_has_adopted(const struct mirror *mirror, const struct repo_name *name)
{
    SCOPED_REPOSITORY struct repository mirrored = {0};
    SCOPED_REPOSITORY struct repository found = {0};
    if (!mirror_overlay(mirror))
        return false;
    update_resolve(&mirrored, mirror, name);
    return find(&found, &mirrored, mirror);
}

void update_explain_unconfirmed(const struct policy *policy, const struct repo_name *name,
                                struct error *error)
{
    if (name->name && !policy_uses_adopted(policy) && error->kind != ERROR_FORBIDDEN &&
        update_has_adopted(policy->mirror, name))
        mirror_explain_unconfirmed(error);
}
