#include "too_large.h"

#include "depmirror/git/graph/partial.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_PATH_LIMIT 200

struct culprit {
    struct location location;
    bool on_other_branch; /* It is not in the history of HEAD. */
};

static void culprit_free(struct culprit *culprit)
{
    free(culprit->location.path);
}

/* `--depth` fetches only HEAD, so the depth that counts is the one below HEAD. */
static void locate(const struct fill *fill, const struct need *need, const struct oid *oid,
                   struct culprit *culprit)
{
    SCOPED_OBJECTS struct objects *objects = objects_open(fill->repository, IGNORE_ERROR);
    SCOPED_OIDS struct oids head = {0};
    const struct view_ref *ref = view_refs_find(&fill->view->refs, "HEAD");
    if (ref && oids_contain(&need->wants, &ref->oid))
        oids_add(&head, &ref->oid);
    if (objects && !partial_locate(objects, &head, oid, &culprit->location))
        culprit->on_other_branch =
            partial_locate(objects, &need->wants, oid, &culprit->location) && head.count;
}

static char *describe(const struct last_request *stuck, const struct location *location)
{
    if (!stuck->missing_count)
        return text_copy("the smallest pack that upstream will send");
    struct oid_text id = oid_text(&stuck->missing);
    SCOPED char *name = text_format("object %s", id.hex);
    if (location->path) {
        const char *path = *location->path ? location->path : "the top directory";
        size_t hidden = strlen(path) - MIN(strlen(path), SHOWN_PATH_LIMIT);
        while (hidden && (path[hidden] & 0xc0) == 0x80) /* Do not split a UTF-8 character. */
            hidden++;
        SCOPED char *full = text_format("%s%s (object %.12s, in commit %.12s)", hidden ? "..." : "",
                                        path + hidden, id.hex, oid_text(&location->commit).hex);
        text_replace(&name, full);
    }
    if (stuck->missing_count == 1)
        return text_copy(name);
    return text_format("%s, or another of %zu objects that upstream sends with it,", name,
                       stuck->missing_count);
}

static void add_advice(const struct fill *fill, const struct culprit *culprit, struct error *error)
{
    const struct location *location = &culprit->location;
    bool is_file = location->path && *location->path && !text_ends_with(location->path, "/");
    bool is_old = location->path && location->depth > 1 && !culprit->on_other_branch;
    SCOPED_BUFFER struct buffer advice = {0};
    if (culprit->on_other_branch)
        buffer_add_text(&advice, "it is on another branch or tag, so clone with --single-branch "
                                 "or --depth=1; or ");
    else if (is_old)
        buffer_format(&advice, "it is only in older commits, so clone with --depth=%u; or ",
                      location->depth - 1);
    else if (!location->path)
        buffer_add_text(&advice, "ask for less with --depth=1; or ");
    /* A fetch with a filter is relayed if the mirror cannot be filled, but never past a pin. */
    if (is_file && fill->remote.capabilities.filter &&
        !lock_find_repo(&fill->policy->mirror->lock, &fill->repository->name))
        buffer_format(&advice, "clone with --filter=blob:none%s; or ",
                      is_old || culprit->on_other_branch ? "" : " --sparse or --no-checkout");
    error_hint(error, "%sadd a fallback.source, or try on a better link; what arrived is kept",
               buffer_text(&advice));
}

bool too_large_explain(const struct fill *fill, const struct need *need, const struct plan *plan,
                       struct error *error)
{
    CLEANUP(culprit_free) struct culprit culprit = {0};
    if (plan->stuck.missing_count)
        locate(fill, need, &plan->stuck.missing, &culprit);
    SCOPED char *what = describe(&plan->stuck, &culprit.location);
    error_prefix(error, "%s is larger than the link has ever carried (%s)", what,
                 text_size(plan->longest_transfer).text);
    error->transient = TRANSIENT_TOO_LARGE;
    add_advice(fill, &culprit, error);
    return false;
}
