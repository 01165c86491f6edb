/*
 * What all requests share: the config, the store, the lock and the parent proxy. What one request
 * may do with them is in mirror/policy.h.
 *
 * A process opens one mirror. The others are derived from it, and differ only in the lock (named
 * locks, and no lock for fleet nodes) or in the store (the private and the adopted one).
 */
#pragma once

#include "depmirror/lock/lock.h"
#include "depmirror/mirror/node.h"
#include "depmirror/mirror/parent_proxy.h"

/* All threads share it. Only the atomic members change once requests are served. */
struct mirror {
    const struct config *config;
    struct store store;
    struct lock lock;
    const char *lock_path;   /* NULL without a lock. */
    struct journal *journal; /* NULL unless `run` is recording a build. */
    struct parent_proxy parent;
    int own_port; /* The port that this process listens on; 0 if it does not listen. */
    struct node_name name;
    const struct mirror *_Atomic successor; /* Set by a reload. */
    struct mirror *_Atomic private;         /* Read it through mirror_private(). */
    /* The process is a user's own command, and no server, so it may use what that user adopted. */
    bool uses_adopted;
    struct mirror *_Atomic adopted; /* Read these two through mirror/adopted.h. */
    struct store overlay;
};

/* Close the mirror whether or not this succeeds. */
bool mirror_open(struct mirror *mirror, const struct config *config, int own_port,
                 struct error *error);
void mirror_close(struct mirror *mirror);

/* A mirror with another lock. It borrows the lock, and everything else from `base`. */
struct mirror mirror_derive(const struct mirror *base, const struct lock *lock,
                            const char *lock_path);
void mirror_close_derived(struct mirror *mirror);
/*
 * The mirror on the private store, which lives as long as `mirror`. Returns NULL if
 * `private.mirror` is off, or if that store does not exist and `create` is false.
 */
const struct mirror *mirror_private(const struct mirror *mirror, bool create, struct error *error);

/* Records that a reload has replaced the mirror. */
void mirror_retire(struct mirror *mirror, const struct mirror *successor);
/* The mirror of the latest reload, for background work. */
const struct mirror *mirror_latest(const struct mirror *mirror);

/* Whether a copy that upstream confirmed at `checked` may be served without asking again. */
bool mirror_is_fresh(const struct mirror *mirror, int64_t checked);
/* How many more milliseconds the copy stays fresh, if no build is being recorded. */
int64_t mirror_fresh_for(const struct mirror *mirror, int64_t checked);

/* Names `url` as what failed, and adds a hint that fits the cause. Returns false. */
bool mirror_explain_failure(const char *url, struct error *error);
/* Sets the error for something that --frozen refuses. Returns false. */
bool mirror_refuse_unpinned(const struct mirror *mirror, const char *subject, struct error *error);
