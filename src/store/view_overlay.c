/* Lays an adopted view under the view that upstream gave; see store/adopted.h. */
#include "depmirror/store/view.h"

#include "depmirror/base/text.h"

#include <stdlib.h>
#include <string.h>

bool view_replaces_adopted(const struct view *view, const struct view *adopted)
{
    return view->source == VIEW_UPSTREAM && view->checked > adopted->checked;
}

bool view_refs_clash(const struct view_refs *refs, const char *name)
{
    SCOPED char *prefix = text_format("%s/", name);
    size_t low = 0;
    for (size_t high = refs->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(refs->items[middle].name, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < refs->count && text_after(refs->items[low].name, prefix))
        return true;
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        if (view_refs_find(refs, prefix))
            return true;
    }
    return false;
}

/* Returns whether an adopted branch now takes the place of one that cannot be served. */
static bool deepen_refs(struct view *view, const struct view *adopted, const struct view_refs *tips)
{
    bool replaced = false;
    for (size_t i = 0; i < view->refs.count; i++) {
        struct view_ref *ref = &view->refs.items[i];
        const struct view_ref *other = view_refs_find(&adopted->refs, ref->name);
        ref->held_depth = MAX(ref->held_depth, view_tip_depth(tips, &ref->oid));
        if (ref->held_depth || !other || !other->held_depth || text_after(ref->name, "refs/tags/"))
            continue;
        *ref = (struct view_ref){ref->name, other->oid, other->peeled, other->held_depth};
        replaced = true;
    }
    return replaced;
}

/* Returns whether there are any. */
static bool add_new_refs(struct view *view, const struct view *adopted)
{
    CLEANUP(view_refs_free) struct view_refs added = {0};
    bool has_head = view->head || view_refs_find(&view->refs, "HEAD");
    for (size_t i = 0; i < adopted->refs.count; i++) {
        const struct view_ref *ref = &adopted->refs.items[i];
        if (!view_refs_clash(&view->refs, ref->name) &&
            !(has_head && text_equal(ref->name, "HEAD")))
            view_refs_add(&added, ref);
    }
    for (size_t i = 0; i < added.count; i++)
        view_refs_add(&view->refs, &added.items[i]);
    view_refs_sort(&view->refs);
    if (!has_head)
        view->head = text_copy(adopted->head);
    return added.count > 0;
}

void view_overlay_adopted(struct view *view, const struct view *adopted)
{
    CLEANUP(view_refs_free) struct view_refs tips = {0};
    view_list_tips(adopted, &tips);
    bool shows_adopted = deepen_refs(view, adopted, &tips);
    if (!view_replaces_adopted(view, adopted))
        shows_adopted |= add_new_refs(view, adopted);
    for (size_t i = 0; i < tips.count; i++)
        view_refs_add(&view->kept, &tips.items[i]);
    view_refs_sort(&view->kept);

    view->is_only_adopted = !view->checked;
    if (!view->url)
        view->url = text_copy(adopted->url);
    /* Adopted refs are never fresh, so upstream is asked first. */
    if (shows_adopted) {
        view->checked = VIEW_UNDATED;
        view->checked_all = 0;
    }
}
