/* Fetches the objects that a repository lacks into its staging directory. If a transfer is
 * interrupted, it keeps what arrived and requests the rest. fill_finish() publishes the result. */
#pragma once

#include "depmirror/git/fill/remote.h"
#include "depmirror/git/fill/stream.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/upstream/priority.h"

/* The file in the workdir to which a pack is written while it arrives. */
#define FILL_INCOMING "incoming.pack"

/* Set the first five members, and zero the rest. */
struct fill {
    const struct policy *policy;
    const struct repository *repository;
    const struct view *view; /* The view from before the fill. */
    struct progress *progress;
    bool single_attempt; /* See struct retry. */

    /* Clients follow the first pack of the next fill_need() through it. May be NULL. */
    struct pack_stream *stream;
    bool from_copy;  /* The listing is from a fallback source or a stale mirror. */
    bool restoring;  /* The listing is the view combined with the bucket's. */
    bool incomplete; /* Some of the listing's tips could not be fetched. */

    struct remote remote;
    struct walk walk;
    struct foreground foreground;
    struct workdir workdir;
    struct view_refs fetched;  /* The fetched wants, named by id, with their depth. */
    struct oids fallback_tips; /* Tips fetched from a fallback source that is behind. */
};

/* Takes the repository's fill lock if needed, and stages any pack that a crash left behind. */
bool fill_lock(struct fill *fill, struct error *error);
/* Initialises `retry` for the repository's upstream. Fails under --offline. */
bool fill_start_retry(const struct fill *fill, struct retry *retry, enum fallback_use use,
                      struct error *error);
bool fill_connect(struct fill *fill, struct retry *retry, struct error *error);
/* Takes the fill lock, and fetches whatever is missing for `need`. */
bool fill_need(struct fill *fill, const struct need *need, struct error *error);
/* In attempts.c. Like fill_need(), without the lock, the client's token or, if `only` is set, any
 * other source. */
bool fill_missing(struct fill *fill, const struct need *need, const struct url *only,
                  struct error *error);
/*
 * token.c. Some hosts list only public repositories to anonymous clients, but at times send packs
 * only for a token. There the client's token may fill the public store.
 */
bool fill_may_use_token(const struct policy *policy, const struct repo_name *name);
/* Fetches with the token, and stages only what a fresh anonymous listing reaches. */
bool fill_with_token(struct fill *fill, const struct need *need, struct error *error);
void fill_add_fetched(struct fill *fill, const struct oids *tips, uint32_t depth);
/*
 * deferred.c. A streamed pack that is whole need not be indexed before its clients finish. If
 * `stream->deferred` is set after fill_need(), then free the fill without fill_finish(). The next
 * fill_lock() indexes the pack, and publishes the view.
 */
bool fill_defer(struct fill *fill, const char *pack, const struct need *need, struct error *error);
bool fill_has_deferred(const struct repository *repository);
/* Adds the URL of each repository that has a deferred pack. */
void fill_list_deferred(const struct store *store, struct strings *urls);
/* Returns when the pack is indexed, by this call or by whoever has the fill lock. */
bool fill_await_deferred(struct fill *fill, struct error *error);
/* Indexes the pack. The caller has the fill lock. */
bool fill_finish_deferred(struct fill *fill, struct error *error);
/* In finish.c. `listing`, if given, replaces the refs in `scope`. */
bool fill_finish(struct fill *fill, const struct view *listing, const struct scope *scope,
                 struct error *error);
void fill_free(struct fill *fill);
