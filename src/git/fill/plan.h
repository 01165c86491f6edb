/*
 * Chooses the next request of a fill, from the missing objects and the results of earlier requests.
 *
 * git cannot resume a pack. So we keep what arrived, and request the rest. There are several
 * methods to do that, and each is refused by some server. After any failure the next request is
 * smaller, or uses the next method. The last method is the request that `git clone` would send, so
 * what the mirror has can never make a fetch fail.
 *
 * A "cut" is a transfer that was interrupted. A "level" is the commits at one depth below a tip.
 * "Object haves" are `have` lines for trees and blobs, which git and JGit then leave out. They let
 * a request for commits go on where it was cut.
 */
#pragma once

#include "depmirror/git/fill/remote.h"
#include "depmirror/git/graph/walk.h"

/* In the order of preference. */
enum method {
    METHOD_COMMITS,    /* The missing commits by id, with a filter that leaves out their trees. */
    METHOD_TREES,      /* The missing trees by id, with a filter that leaves out their blobs. */
    METHOD_BLOBS,      /* The missing blobs by id. */
    METHOD_CLIMB,      /* The oldest incomplete commits, with all their files. */
    METHOD_TIPS,       /* A few of the wants. */
    METHOD_DEEPEN,     /* The next few levels below one want. */
    METHOD_UNFILTERED, /* The missing trees by id, with all their content. */
    METHOD_HAVES,      /* All wants, and the commits that we have: the request of `git fetch`. */
    METHOD_PLAIN,      /* All wants and nothing else: the request of `git clone`. */
    METHOD_COUNT,
};

/* How a method has done so far. */
struct method_state {
    bool refused;
    bool remembered; /* It is `refused` because of an earlier fill, and may work by now. */
    bool has_worked;
    unsigned strikes; /* How often in a row it was suspended. */
    unsigned rest;    /* It is suspended until so many other requests have brought objects. */
    unsigned poor;    /* How many responses in a row were mostly objects that we had. */
    double yield;     /* The share of new objects in the last response. */
    size_t size;      /* How many ids, commits or levels to request, or 0 for the default. */
};

/* What is known about the requests that upstream accepts, whatever their method. */
struct request_limits {
    size_t ids;         /* The most ids to put in the next request, or 0 for the default. */
    size_t refused_ids; /* The fewest ids in a request that failed for its length, or 0. */
    bool is_certain;    /* That request was refused. It did not just fail. */
    struct method_state object_haves;
};

/* The incomplete history, in the order in which plan_ranges.c requests it. */
struct backlog {
    bool is_current;
    struct oids commits; /* Parents first, and then the wants that are no known commits. */
    size_t next;         /* The commits before this index are complete. */
    struct oids absent;  /* Parents that have not arrived. */
    bool has_content;
    struct oids content; /* The complete trees and blobs of all `commits`, once `has_content`. */
    struct oids tips;    /* The commits that the wants name. */
    ARRAY(struct oid) wants; /* The want for each of `tips`, which may be a tag. */
};

struct last_request {
    enum method method;
    size_t size;     /* In the method's unit. */
    size_t ids;      /* In all its lines. */
    size_t repeated; /* How many objects that we have must come again. */
    bool is_smallest;
    bool is_open_ended; /* It asks for history of unknown size, so its bytes say nothing of `size`.
                         */
    bool has_object_haves;
    size_t missing_count; /* How many missing objects it is known to ask for. */
    struct oid missing;   /* The first of them. */
    struct oid last_want;
};

/* The state for one source. Zero-initialise it. */
struct plan {
    struct last_request last;
    struct method_state methods[METHOD_COUNT];
    struct request_limits limits;
    struct backlog backlog;
    bool resuming;        /* A part of the pack has arrived, in this fill or in an earlier one. */
    bool omit_trees;      /* Request each tree without the trees below it. */
    struct oid last_tree; /* We have all the trees below this one. Zero if there is none. */
    bool plain_next;      /* Send METHOD_PLAIN once, whatever else is left. */
    bool plain_tried;     /* It was sent since objects last arrived. */

    unsigned failures;        /* Requests in a row that got no pack at all. */
    unsigned rate_limits;     /* How many of the last requests got a 429. */
    enum method rate_limited; /* The method that got them, while METHOD_PLAIN tests the limit. */
    struct request_limits before_failure; /* To go back to, if the method was at fault. */
    size_t accepted_ids;                  /* The most ids in a request that got a pack. */
    unsigned accepted;                    /* Requests since `limits.refused_ids` changed. */

    uint64_t link;             /* How many bytes a transfer is expected to carry, or 0. */
    uint64_t longest_transfer; /* The most bytes that ever arrived before a cut. */
    unsigned cuts;
    unsigned successes; /* Since the last cut. */
    size_t cut_size;    /* What is left of the last request that was cut, in its unit. */

    /* The smallest request that was cut before anything arrived. Zeroed if there is none. */
    struct last_request stuck;
};

struct plan_input {
    struct walk *walk;
    const struct need *need;
    struct gap *gap;
    const struct capabilities *capabilities;
    /* The haves come from these three; see struct fill. */
    const struct view *view;
    const struct view_refs *fetched;
    const struct oids *fallback_tips;
    const char *repository; /* Its key for haves_note_snapshot(). */
};

bool plan_next(struct plan *plan, const struct plan_input *input, struct fetch_request *request,
               struct error *error);
void plan_free(struct plan *plan);
bool plan_is_resuming(const struct plan *plan, const struct gap *gap);
/* Says that upstream has refused a request of so many ids for its length. */
void plan_limit_ids(struct plan *plan, size_t refused);

/* A response with a pack, or with the start of one. */
struct plan_result {
    uint64_t bytes;
    size_t objects;     /* Those that arrived whole. */
    size_t new_objects; /* Those of them that we did not have. */
    size_t gained;      /* Those of them that were in the gap. */
};

enum plan_failure {
    FAILURE_REFUSED,    /* The same request would fail again. */
    FAILURE_TOO_LONG,   /* Upstream refused it for its length. */
    FAILURE_UNCLEAR,    /* Such as a 502 or silence: upstream or the request may be at fault. */
    FAILURE_RATE_LIMIT, /* A 429 that does not say how long to wait. */
};

void plan_note_success(struct plan *plan, const struct plan_result *result);
/* These two return whether to send the next request at once, without counting a failed attempt. */
bool plan_note_cut(struct plan *plan, const struct plan_result *result);
bool plan_note_failure(struct plan *plan, enum plan_failure failure);
/* For when the attempts are used up. Returns whether METHOD_PLAIN is still to be tried, next. */
bool plan_fall_back(struct plan *plan);

/* plan_requests.c and plan_ranges.c build the request of each method, and describe it in `last`. */

size_t plan_id_limit(const struct plan *plan);
/* How many ids cost too little to matter, beside what the link carries. */
size_t plan_spare_ids(const struct plan *plan);
bool plan_may_use(const struct method_state *method);
bool plan_is_poor(const struct method_state *method);
void plan_request_by_id(struct plan *plan, const struct plan_input *input,
                        struct fetch_request *request);
bool plan_request_all(struct plan *plan, const struct plan_input *input,
                      struct fetch_request *request, struct error *error);
/* For METHOD_CLIMB, METHOD_TIPS and METHOD_DEEPEN. */
bool plan_request_range(struct plan *plan, const struct plan_input *input,
                        struct fetch_request *request, struct error *error);
void backlog_free(struct backlog *backlog);
