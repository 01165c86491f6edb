/*
 * Indexes a streamed pack after its clients have it; see fill_defer().
 *
 * The clients index the same pack then, and often on the same machine. So with few cores we wait
 * until they have probably finished, or until anyone needs the repository. Waiting works better
 * than a low priority, which has no effect between cgroups, and which only root can raise again.
 */
#pragma once

#include "depmirror/store/repository.h"

/* Runs on the indexing thread, and owns `context`. `failure` is NULL after a success. */
typedef void indexing_callback(void *context, const struct error *failure);

/* Whether another pack may be deferred. Each one has a thread until it is indexed. */
bool indexing_has_room(void);
/* How many milliseconds the clients of a pack of this size should have the cores to themselves. */
int64_t indexing_delay(uint64_t size);
/* Indexes any deferred pack after `delay`, on a thread of its own. `then` may be NULL. */
void indexing_start(const struct repository *repository, int64_t delay, indexing_callback *then,
                    void *context);

/*
 * Returns once the repository has no deferred pack, and the callbacks have run. Call it before you
 * load the view, and without the fill lock. With `hurry`, it ends the delay.
 */
void indexing_await(const struct repository *repository, bool hurry);
/* Starts on the packs that other processes have left. With `wait`, it returns when they are done.
 */
void indexing_catch_up(const struct store *store, bool wait);
/* Ends all delays for good, because the process will exit. Returns whether work is left. */
bool indexing_hurry_all(void);

/* Like indexing_hurry_all(), and waits for that work. */
void indexing_finish_all(void);
