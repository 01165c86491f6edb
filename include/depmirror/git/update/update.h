/*
 * Updates a mirrored repository from upstream: lists its refs, fills in objects, and publishes the
 * new view. Clients, `sync` and the backfill all go through here.
 */
#pragma once

#include "depmirror/base/flight.h"
#include "depmirror/git/fill/stream.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/git/protocol/listing.h"
#include "depmirror/mirror/policy.h"
#include "depmirror/store/repository.h"

struct update {
    /* List the refs in `scope`. A ref that moved is fetched as deep as its old tip was held. */
    bool refresh;
    struct scope scope;
    bool complete;       /* With `refresh`: fetch the full history of all branches and tags. */
    struct need need;    /* Fetch this too, if it has wants. */
    bool single_attempt; /* Do not back off and retry, because the old view can be served. */
    /* List in protocol v0, which says whether upstream is shallow. A v0 client must know now. */
    bool as_v0;
    /* If the list of refs does not arrive, list only HEAD. The client will say which refs it wants.
     */
    bool may_narrow;
    struct pack_stream *stream; /* Shows the pack for `need` to the clients. May be NULL. */
};

#define SCOPED_UPDATE CLEANUP(update_free)

void update_free(struct update *update);

/*
 * Finds the repository that answers for a name, and marks it as in use. The https:// repository
 * answers for an http:// name that has none of its own.
 */
void update_resolve(struct repository *repository, const struct mirror *mirror,
                    const struct repo_name *name);

bool update_run(const struct policy *policy, const struct repo_name *name,
                const struct update *update, struct progress *progress, struct error *error);
/* Runs it as a flight, shared by all who ask for the same update. Takes what `update` owns. */
struct flight *update_join(const struct policy *policy, const struct repository *repository,
                           struct update *update);

/* The stream of the update that a flight runs, which is the first caller's. May be NULL. */
struct pack_stream *update_stream(const struct flight *flight);

/* Queues the rest of the history for a background fetch, unless the policy forbids that. */
void backfill_consider(const struct policy *policy, const struct repository *repository,
                       const struct view *view);

/* Updates the bitmap and commit graph in the background, if that is due. `run` skips it. */
void maintenance_consider(const struct mirror *mirror, const struct repository *repository);
/* Updates them now. A failure is logged as a warning. */
void maintenance_run(const struct mirror *mirror, const struct repository *repository);
