/*
 * A view is the mirror's record of one repository's refs: what upstream last listed, and how much
 * history the mirror has for each ref. Clients are served from the view. It is stored as a text
 * file under records/.
 */
#pragma once

#include "depmirror/base/error.h"
#include "depmirror/base/oid.h"

/* Depths count commits. This value means the whole history, as it does in git's protocol. */
#define DEPTH_FULL 0x7fffffffU

struct view_ref {
    char *name; /* under refs/, or HEAD */
    struct oid oid;
    struct oid peeled;   /* zero unless it is an annotated tag */
    uint32_t held_depth; /* The depth of history that can be served, or 0 for none. */
};

struct view_refs {
    ARRAY_MEMBERS(struct view_ref); /* sorted by name */
};

/* The `as_of` of refs whose date is unknown. It is earlier than any real date. */
#define VIEW_UNDATED 1

/* The source of the last ref listing. Only upstream's is complete, so only it deletes refs. */
enum view_source {
    VIEW_UPSTREAM,
    VIEW_COPY,           /* An import, a fallback source, or a mirror that runs with --offline. */
    VIEW_COPY_IN_OUTAGE, /* A mirror that cannot reach upstream. */
    VIEW_ADOPTED,        /* Clones on the disk. */
    VIEW_PARTIAL, /* Only the refs that a client asked for, as the whole list did not arrive. */
};

/* A zeroed view is that of a repository that was never listed. */
struct view {
    char *url;           /* The URL that the refs were listed from. */
    char *head;          /* the ref that HEAD points at, or NULL */
    int64_t checked;     /* When HEAD, branches and tags were last listed, or 0. */
    int64_t checked_all; /* When all refs were last listed. */
    int64_t as_of;       /* When upstream had these refs, or 0 for `checked`. See view_date(). */
    enum view_source source;
    struct view_refs refs;
    struct view_refs kept; /* Old tips and commits fetched by hash. Each is named by its id. */
    bool is_only_adopted;  /* In an overlay: the refs were never listed. It is not stored. */
};

#define SCOPED_VIEW CLEANUP(view_free)

void view_free(struct view *view);
bool view_parse(struct view *view, const char *name, const struct buffer *text,
                struct error *error);
/* Parses a damaged view, and skips the malformed lines. */
void view_parse_damaged(struct view *view, const struct buffer *text);
void view_format(const struct view *view, struct buffer *text);

/* When upstream had these refs. Use it to compare two views; `checked` only schedules refreshes. */
int64_t view_date(const struct view *view);

/* Whether the ref is HEAD, a branch or a tag. Other refs are mirrored only on request. */
bool view_name_is_standard(const char *name);
/* Whether the view was listed, and all its standard refs have their full history. */
bool view_is_complete(const struct view *view);

/* Whether anything can be served from the view. */
bool view_has_content(const struct view *view);
/* Adds each ref and kept tip that can be served, with its hex id as its name, and sorts them. */
void view_list_tips(const struct view *view, struct view_refs *tips);
/* Returns the depth that a list from view_list_tips() has for `oid`, or 0. */
uint32_t view_tip_depth(const struct view_refs *tips, const struct oid *oid);
bool view_refs_have_content(const struct view_refs *refs);

/* Whether upstream has listed the refs of `view` since those of `adopted` were taken. */
bool view_replaces_adopted(const struct view *view, const struct view *adopted);
/*
 * Adds the adopted refs that `view` lacks, unless it replaces them. A ref of `view` wins, except
 * for a branch whose tip cannot be served. The adopted tips are always kept.
 */
void view_overlay_adopted(struct view *view, const struct view *adopted);

/* Whether `refs` has that name, or one that git cannot have beside it, such as "a" and "a/b". */
bool view_refs_clash(const struct view_refs *refs, const char *name);
/* Copies `ref`. Sort before the next look-up. */
void view_refs_add(struct view_refs *refs, const struct view_ref *ref);
/* Sorts by name. Of several refs with one name, keeps the one with the deepest history. */
void view_refs_sort(struct view_refs *refs);
struct view_ref *view_refs_find(const struct view_refs *refs, const char *name);
void view_refs_free(struct view_refs *refs);
/* Appends the text of a packed-refs file, with the refs that have at least `depth` of history. */
void view_refs_format_packed(const struct view_refs *refs, uint32_t depth, struct buffer *text);
