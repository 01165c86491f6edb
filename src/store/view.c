#include "depmirror/store/view.h"

#include "depmirror/base/lines.h"
#include "depmirror/base/text.h"
#include "depmirror/store/store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const source_names[] = {[VIEW_COPY] = "copy",
                                           [VIEW_COPY_IN_OUTAGE] = "stranded",
                                           [VIEW_ADOPTED] = "adopted",
                                           [VIEW_PARTIAL] = "partial"};

void view_refs_add(struct view_refs *refs, const struct view_ref *ref)
{
    struct view_ref copy = *ref;
    copy.name = text_copy(ref->name);
    ARRAY_PUSH(refs, copy);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct view_ref *)a)->name, ((const struct view_ref *)b)->name);
}

void view_refs_sort(struct view_refs *refs)
{
    if (!refs->count)
        return;
    qsort(refs->items, refs->count, sizeof(*refs->items), compare_names);
    struct view_ref *last = refs->items;
    for (size_t i = 1; i < refs->count; i++) {
        struct view_ref ref = refs->items[i];
        if (compare_names(&ref, last) != 0) {
            *++last = ref;
        } else if (ref.held_depth > last->held_depth) {
            free(last->name);
            *last = ref;
        } else {
            free(ref.name);
        }
    }
    refs->count = (size_t)(last - refs->items) + 1;
}

struct view_ref *view_refs_find(const struct view_refs *refs, const char *name)
{
    struct view_ref key = {.name = (char *)name};
    return refs->count ? bsearch(&key, refs->items, refs->count, sizeof(key), compare_names) : NULL;
}

void view_refs_free(struct view_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++)
        free(refs->items[i].name);
    free(refs->items);
    *refs = (struct view_refs){0};
}

void view_refs_format_packed(const struct view_refs *refs, uint32_t depth, struct buffer *text)
{
    buffer_add_text(text, "# pack-refs with: peeled fully-peeled sorted \n");
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        if (ref->held_depth < depth || text_equal(ref->name, "HEAD"))
            continue;
        buffer_format(text, "%s %s\n", oid_text(&ref->oid).hex, ref->name);
        if (!oid_is_zero(&ref->peeled))
            buffer_format(text, "^%s\n", oid_text(&ref->peeled).hex);
    }
}

void view_free(struct view *view)
{
    free(view->url);
    free(view->head);
    view_refs_free(&view->refs);
    view_refs_free(&view->kept);
    *view = (struct view){0};
}

int64_t view_date(const struct view *view)
{
    return view->as_of ? view->as_of : view->checked;
}

bool view_name_is_standard(const char *name)
{
    return text_after(name, "refs/heads/") || text_after(name, "refs/tags/") ||
           text_equal(name, "HEAD");
}

bool view_is_complete(const struct view *view)
{
    for (size_t i = 0; i < view->refs.count; i++) {
        const struct view_ref *ref = &view->refs.items[i];
        if (ref->held_depth != DEPTH_FULL && view_name_is_standard(ref->name))
            return false;
    }
    return view->checked != 0 && view->source != VIEW_PARTIAL;
}

bool view_refs_have_content(const struct view_refs *refs)
{
    for (size_t i = 0; i < refs->count; i++)
        if (refs->items[i].held_depth)
            return true;
    return false;
}

bool view_has_content(const struct view *view)
{
    return view_refs_have_content(&view->refs) || view_refs_have_content(&view->kept) ||
           view_is_complete(view);
}

static void add_tips(const struct view_refs *refs, struct view_refs *tips)
{
    for (size_t i = 0; i < refs->count; i++) {
        struct view_ref tip = refs->items[i];
        struct oid_text id = oid_text(&tip.oid);
        tip.name = id.hex;
        if (tip.held_depth)
            view_refs_add(tips, &tip);
    }
}

void view_list_tips(const struct view *view, struct view_refs *tips)
{
    add_tips(&view->refs, tips);
    add_tips(&view->kept, tips);
    view_refs_sort(tips);
}

uint32_t view_tip_depth(const struct view_refs *tips, const struct oid *oid)
{
    const struct view_ref *tip = view_refs_find(tips, oid_text(oid).hex);
    return tip ? tip->held_depth : 0;
}

static void format_refs(const char *word, const struct view_refs *refs, struct buffer *text)
{
    for (size_t i = 0; i < refs->count; i++) {
        const struct view_ref *ref = &refs->items[i];
        buffer_format(text, "%s %s %s %s %" PRIu32 "\n", word, ref->name, oid_text(&ref->oid).hex,
                      oid_is_zero(&ref->peeled) ? "-" : oid_text(&ref->peeled).hex,
                      ref->held_depth);
    }
}

void view_format(const struct view *view, struct buffer *text)
{
    buffer_format(text, "url %s\nchecked %" PRId64 "\nchecked-all %" PRId64 "\n", view->url,
                  view->checked, view->checked_all);
    if (view_date(view) != view->checked)
        buffer_format(text, "checked-upstream %" PRId64 "\n", view->as_of);
    if (view->source)
        buffer_format(text, "source %s\n", source_names[view->source]);
    if (view->head)
        buffer_format(text, "head %s\n", view->head);
    format_refs("ref", &view->refs, text);
    format_refs("kept", &view->kept, text);
}

static bool read_ref(struct view_refs *refs, char *rest)
{
    struct view_ref ref = {.name = strsep(&rest, " ")};
    const char *oid = strsep(&rest, " ");
    const char *peeled = strsep(&rest, " ");
    uint64_t held;
    if (!rest || !oid_parse(&ref.oid, oid) || !text_to_number(rest, &held) || held > DEPTH_FULL ||
        !(text_equal(peeled, "-") || oid_parse(&ref.peeled, peeled)))
        return false;
    ref.held_depth = (uint32_t)held;
    view_refs_add(refs, &ref);
    return true;
}

static bool read_time(int64_t *time, const char *text)
{
    uint64_t number = 0;
    bool valid = text_to_number(text, &number);
    *time = (int64_t)number;
    return valid;
}

static bool read_field(struct view *view, const char *word, char *rest)
{
    if (text_equal(word, "ref"))
        return read_ref(&view->refs, rest);
    if (text_equal(word, "kept"))
        return read_ref(&view->kept, rest);
    if (text_equal(word, "checked"))
        return read_time(&view->checked, rest);
    if (text_equal(word, "checked-all"))
        return read_time(&view->checked_all, rest);
    if (text_equal(word, "checked-upstream"))
        return read_time(&view->as_of, rest);
    if (text_equal(word, "source")) {
        view->source = VIEW_COPY;
        for (size_t i = VIEW_COPY; i < COUNT_OF(source_names); i++)
            if (text_equal(rest, source_names[i]))
                view->source = (enum view_source)i;
        return true;
    }
    if (!text_equal(word, "url") && !text_equal(word, "head"))
        return false;
    text_replace(text_equal(word, "url") ? &view->url : &view->head, rest);
    return true;
}

static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    const char *word = strsep(&line, " ");
    return (line && read_field(context, word, line)) ||
           error_set(error, ERROR_LOCAL, "the line is malformed");
}

bool view_parse(struct view *view, const char *name, const struct buffer *text, struct error *error)
{
    *view = (struct view){0};
    if (!lines_each(name, buffer_text(text), text->length, false, read_line, view, error)) {
        view_free(view);
        error->kind = ERROR_LOCAL;
        return error_hint(error, STORE_REPAIR_HINT);
    }
    view_refs_sort(&view->refs);
    view_refs_sort(&view->kept);
    return true;
}

void view_parse_damaged(struct view *view, const struct buffer *text)
{
    SCOPED_STRINGS struct strings lines = {0};
    *view = (struct view){0};
    for (size_t at = 0; at < text->length; at += strlen(text->data + at) + 1)
        strings_split(&lines, text->data + at, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        read_line(view, lines.items[i], 0, IGNORE_ERROR);
    }
    view_refs_sort(&view->refs);
    view_refs_sort(&view->kept);
}
