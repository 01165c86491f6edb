/*
 * The new refs that a running refresh has listed, but whose objects have not arrived yet.
 *
 * While a refresh crawls, clients get the mirror's old refs. A client that needs a new release
 * would then fail, although it would succeed without us. So it is also shown the new tags, and any
 * new ref that it names. Only a client that fetches one of those waits for the refresh.
 */
#pragma once

#include "depmirror/store/repository.h"

#include <sys/queue.h>

/* Zero-initialise it. It must not move while it is announced. */
struct incoming {
    const struct repository *repository; /* Borrowed. */
    struct view_refs refs;
    LIST_ENTRY(incoming) link;
};

#define SCOPED_INCOMING CLEANUP(incoming_withdraw)

/* Announces the refs of `listing` whose names `view` lacks. */
void incoming_announce(struct incoming *incoming, const struct repository *repository,
                       const struct view *view, const struct view *listing);
void incoming_withdraw(struct incoming *incoming);

/* Adds the repository's new tags, and the new refs that are `named`, and sorts. `named` may be
 * NULL. */
void incoming_add_refs(struct view_refs *refs, const struct repository *repository,
                       const struct strings *named);
