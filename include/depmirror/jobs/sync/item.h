/* Syncs one repository or file, and notes where upstream differs from the pins. */
#pragma once

#include "depmirror/base/progress.h"
#include "depmirror/lock/lock.h"
#include "depmirror/mirror/policy.h"
#include "depmirror/store/view.h"

/* One difference between upstream and a pin. */
struct drift {
    char *url;
    char *ref;       /* NULL for a file, or for a whole repository */
    char *pinned;    /* NULL for a whole repository */
    char *now;       /* NULL if upstream has dropped it */
    bool unexpected; /* a tag or a file, which should never change */
};

struct drifts {
    ARRAY_MEMBERS(struct drift);
};

/* Copies the strings. */
void drifts_add(struct drifts *drifts, const struct drift *drift);
void drifts_free(struct drifts *drifts);

enum sync_kind {
    SYNC_UNKNOWN,
    SYNC_GIT,
    SYNC_FILE,
};

struct sync_item {
    enum sync_kind kind;
    char *url;
    bool for_pins; /* only its pins must succeed */
    bool without_lfs;
    uint32_t depth;      /* how much history its pins need; 0 for all */
    bool may_be_private; /* no fallback source may see its name */

    struct drifts drifts; /* set by sync_item_run() */
    bool only_lfs_failed; /* set by sync_item_run() */

    /* For a submodule: */
    char *parent;
    struct oids commits;
    bool optional;    /* only an old ref needs it, or it is another user's private one */
    bool refreshed;   /* another item refreshes its refs */
    bool may_use_ssh; /* the parent used SSH on the same host */
};

struct sync_items {
    ARRAY_MEMBERS(struct sync_item);
};

void sync_item_free(struct sync_item *item);
void sync_items_free(struct sync_items *items);

/* Returns the URL without secrets. Once the kind is known, `status` spells it the same way. */
char *sync_item_display(const struct sync_item *item);

/* Tells from the URL, the lock and the store, without asking upstream. May be SYNC_UNKNOWN. */
enum sync_kind sync_guess_kind(const struct policy *policy, const char *text);

/* Blocks. Resolves SYNC_UNKNOWN to a kind, and adds the item's submodules to `found`. */
bool sync_item_run(const struct policy *policy, struct sync_item *item, struct progress *progress,
                   struct sync_items *found, struct error *error);
/* Like sync_item_run(). If upstream refuses, uses the user's credentials and the private store. */
bool sync_private_run(const struct policy *policy, struct sync_item *item,
                      struct progress *progress, struct sync_items *found, struct error *error);
/* Blocks. Fetches exactly that content, whether or not a lock pins it. */
bool sync_item_restore_file(const struct policy *policy, const struct file_pin *pin,
                            struct progress *progress, struct error *error);

/* Fetches the LFS objects of `commits`, and with `head_too` those of HEAD, if `sync.lfs` allows. A
 * private policy's credentials are used. One failed object does not stop the others. */
bool sync_lfs(const struct policy *policy, const struct repo_name *name, const struct oids *commits,
              bool head_too, struct progress *progress, struct error *error);
