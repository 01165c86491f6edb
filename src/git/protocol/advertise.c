#include "depmirror/git/protocol/advertise.h"

#include "depmirror/base/host_git.h"
#include "depmirror/base/text.h"
#include "depmirror/base/version.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/http/hop.h"

#include <inttypes.h>
#include <string.h>

#define AGENT "agent=depmirror/" DEPMIRROR_VERSION

/* The values in the `names` table: for a pinned ref, and for each parent directory of one. */
static char pinned_mark;
static char directory_mark;

static void note_pinned_name(struct table *names, const char *name)
{
    SCOPED char *directory = text_copy(name);
    table_set(names, name, &pinned_mark);
    for (char *slash; (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        table_set(names, directory, &directory_mark);
    }
}

/* Whether a pin has this name, or a conflicting one: git cannot have both "a" and "a/b". */
static bool clashes_with_pins(const struct table *names, const char *name)
{
    if (!names->count || table_get(names, name))
        return names->count > 0;
    SCOPED char *directory = text_copy(name);
    for (char *slash; (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        if (table_get(names, directory) == &pinned_mark)
            return true;
    }
    return false;
}

static void add_head(struct view *shown, const struct view *view, const struct repo_pins *pins,
                     enum advertise_mode mode)
{
    bool pinned = pins && pins->head;
    if (view_refs_find(&shown->refs, "HEAD") || (!pinned && mode == ADVERTISE_PINNED))
        return;
    const char *target = pinned ? pins->head : view->head;
    const struct view_ref *source = target ? view_refs_find(&shown->refs, target) : NULL;
    bool left_out = !source && target && view_refs_find(&view->refs, target);
    if (!source && !pinned && !left_out) /* HEAD is detached, or upstream hides its branch. */
        source = view_refs_find(&view->refs, "HEAD");
    if (left_out || (source && !source->held_depth && mode == ADVERTISE_MIRRORED && !target))
        return;
    shown->head = text_copy(target);
    if (source) {
        struct view_ref head = *source;
        head.name = "HEAD";
        view_refs_add(&shown->refs, &head);
        view_refs_sort(&shown->refs);
    }
}

void advertise_overlay(struct view *shown, const struct view *view, const struct repo_pins *pins,
                       enum advertise_mode mode, const struct strings *named)
{
    *shown = (struct view){0};
    bool head_named = named && strings_contain(named, "HEAD");
    const char *head = pins && pins->head ? pins->head : view->head;
    struct table names = {0};
    for (size_t i = 0; pins && i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        struct view_ref ref = {pin->name, .oid = *ref_pin_target(pin)};
        if (!oid_is_zero(&pin->tag))
            ref.peeled = pin->commit;
        view_refs_add(&shown->refs, &ref);
        note_pinned_name(&names, pin->name);
    }
    for (size_t i = 0; mode != ADVERTISE_PINNED && i < view->refs.count; i++) {
        const struct view_ref *ref = &view->refs.items[i];
        bool asked = named && (strings_contain(named, ref->name) ||
                               (head_named && text_equal(ref->name, head)));
        if ((ref->held_depth || mode == ADVERTISE_ALL || asked) && !text_equal(ref->name, "HEAD") &&
            !clashes_with_pins(&names, ref->name))
            view_refs_add(&shown->refs, ref);
    }
    table_free(&names, NULL);
    view_refs_sort(&shown->refs);
    add_head(shown, view, pins, head_named && mode == ADVERTISE_MIRRORED ? ADVERTISE_ALL : mode);
    /* With no ref at all, a clone would be empty, and a v0 client would not fetch by hash. */
    if (!shown->refs.count && pins && pins->commits.count) {
        text_replace(&shown->head, NULL);
        view_refs_add(&shown->refs, &(struct view_ref){"HEAD", .oid = pins->commits.items[0]});
    }
}

static void add_first_v0_line(const struct view *shown, struct buffer *output)
{
    const struct view_ref none = {.name = "capabilities^{}"};
    const struct view_ref *ref = shown->refs.count ? shown->refs.items : &none;
    SCOPED_BUFFER struct buffer line = {0};
    buffer_format(&line, "%s %s%c", oid_text(&ref->oid).hex, ref->name, '\0');
    buffer_add_text(&line,
                    "multi_ack multi_ack_detailed no-done thin-pack side-band side-band-64k "
                    "ofs-delta shallow deepen-since deepen-not deepen-relative no-progress "
                    "include-tag allow-tip-sha1-in-want allow-reachable-sha1-in-want filter ");
    if (shown->head && text_equal(ref->name, "HEAD"))
        buffer_format(&line, "symref=HEAD:%s ", shown->head);
    buffer_add_text(&line, "object-format=sha1 " AGENT "\n");
    pkt_add_bytes(output, line.data, line.length);
}

void advertise_v0(const struct view *shown, struct buffer *output)
{
    pkt_add(output, "# service=git-upload-pack");
    pkt_add_flush(output);
    add_first_v0_line(shown, output);
    for (size_t i = 0; i < shown->refs.count; i++) {
        const struct view_ref *ref = &shown->refs.items[i];
        if (i > 0)
            pkt_add(output, "%s %s", oid_text(&ref->oid).hex, ref->name);
        if (!oid_is_zero(&ref->peeled))
            pkt_add(output, "%s %s^{}", oid_text(&ref->peeled).hex, ref->name);
    }
    pkt_add_flush(output);
}

void advertise_v2_capabilities(const int64_t *stale_since, const char *outage,
                               struct buffer *output)
{
    pkt_add(output, "version 2");
    pkt_add(output, AGENT);
    pkt_add(output, "ls-refs=unborn");
    pkt_add(output, "fetch=shallow%s filter%s",
            host_git_has(GIT_FEATURE_WAIT_FOR_DONE) ? " wait-for-done" : "",
            host_git_has(GIT_FEATURE_SIDEBAND_ALL) ? " sideband-all" : "");
    pkt_add(output, "server-option");
    pkt_add(output, "object-format=sha1");
    if (stale_since)
        pkt_add(output, HOP_GIT_STALE "=%" PRId64, *stale_since);
    if (stale_since && outage)
        pkt_add(output, HOP_GIT_OUTAGE "=%.300s", outage);
    pkt_add_flush(output);
}

static bool is_asked_for(const struct git_request *request, const char *name)
{
    for (size_t i = 0; i < request->prefixes.count; i++)
        if (text_after(name, request->prefixes.items[i]))
            return true;
    return request->prefixes.count == 0;
}

void advertise_v2_refs(const struct view *shown, const struct git_request *request,
                       struct buffer *output)
{
    if (request->unborn && request->symrefs && shown->head && is_asked_for(request, "HEAD") &&
        !view_refs_find(&shown->refs, "HEAD"))
        pkt_add(output, "unborn HEAD symref-target:%s", shown->head);
    for (size_t i = 0; i < shown->refs.count; i++) {
        const struct view_ref *ref = &shown->refs.items[i];
        if (!is_asked_for(request, ref->name))
            continue;
        bool symbolic = request->symrefs && shown->head && text_equal(ref->name, "HEAD");
        bool peeled = request->peel && !oid_is_zero(&ref->peeled);
        pkt_add(output, "%s %s%s%s%s%s", oid_text(&ref->oid).hex, ref->name,
                symbolic ? " symref-target:" : "", symbolic ? shown->head : "",
                peeled ? " peeled:" : "", peeled ? oid_text(&ref->peeled).hex : "");
    }
    pkt_add_flush(output);
}
