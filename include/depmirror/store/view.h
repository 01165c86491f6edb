/* A repository's refs as upstream last listed them, and how much of each the mirror holds. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/base/error.h"
#include "depmirror/base/oid.h"

/* A depth of history, in commits. This is also git's own word for "all of it". */
#define DEPTH_FULL 0x7fffffffU

struct view_ref {
    char *name; /* under refs/, or HEAD */
    struct oid oid;
    struct oid peeled; /* zero unless it is an annotated tag */
    uint32_t held;     /* the depth to which it can be served; 0 if not at all */
};

struct view_refs {
    struct view_ref *items; /* sorted by name */
    size_t count;
    size_t capacity;
};

/* As a date: earlier than any other, since it is not known. */
#define VIEW_UNDATED 1

/* Whose word the last listing was. One that is not upstream's may lack refs, and so deletes none.
 */
enum view_source {
    VIEW_UPSTREAM,
    VIEW_COPY,     /* an import's, a fallback's, or that of a mirror under --offline */
    VIEW_STRANDED, /* that of a mirror which has lost upstream */
};

/* Zeroed, it is a view that was never listed. */
struct view {
    char *url;           /* where it was listed */
    char *head;          /* the ref that HEAD points at, or NULL */
    int64_t checked;     /* when HEAD, the branches and the tags were listed; 0 if never */
    int64_t checked_all; /* when all other refs were too */
    int64_t as_of; /* when upstream had these refs, if that is not `checked`; see view_date() */
    enum view_source source;
    struct view_refs refs;
    struct view_refs kept; /* what no ref names, by its id: old tips, commits asked for by hash */
};

#define SCOPED_VIEW CLEANUP(view_free)

void view_free(struct view *view);
bool view_parse(struct view *view, const char *name, const struct buffer *text,
                struct error *error);
/* Reads the lines of a damaged view that still make sense. */
void view_salvage(struct view *view, const struct buffer *text);
void view_format(const struct view *view, struct buffer *text);

/* By this, one of two views is the later. `checked` says only when it is due for a refresh. */
int64_t view_date(const struct view *view);

/* Whether a ref is of those that are mirrored without being asked for: HEAD, branches and tags. */
bool view_name_is_standard(const char *name);
/* Whether it was listed, and all of its standard refs are held in full. */
bool view_is_complete(const struct view *view);

/* Whether anything could be served from it. */
bool view_has_content(const struct view *view);
/* Adds each id that it holds, named by its digits, and sorts them. */
void view_list_tips(const struct view *view, struct view_refs *tips);
/* How deep such a list holds an id; 0 if not at all. */
uint32_t view_tip_depth(const struct view_refs *tips, const struct oid *oid);
bool view_refs_hold_any(const struct view_refs *refs);

/* Copies `ref`. Sort before the next look-up. */
void view_refs_add(struct view_refs *refs, const struct view_ref *ref);
/* Of several refs with one name, keeps the one that is held deepest. */
void view_refs_sort(struct view_refs *refs);
struct view_ref *view_refs_find(const struct view_refs *refs, const char *name);
void view_refs_free(struct view_refs *refs);
/* Adds the content of a packed-refs file with the refs that are held to at least `depth`. */
void view_refs_format_packed(const struct view_refs *refs, uint32_t depth, struct buffer *text);
