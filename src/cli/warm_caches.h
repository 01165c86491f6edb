/*
 * Notices when a recorded build takes dependencies from a client's own cache, such as ~/.m2. Those
 * are not fetched, so the lock lacks them.
 *
 * The setup script gives pip, npm, conda and dnf an empty cache. That would harm the clients here:
 * their caches also hold what the user installed, or files that the build's output points to. So
 * their caches are watched with inotify.
 */
#pragma once

#include "depmirror/base/text.h"

/* Zero-initialise it. */
struct warm_caches {
    ARRAY_MEMBERS(struct warm_cache);
};

/* Call it before `command` starts. */
void warm_caches_watch(struct warm_caches *caches, const struct strings *command);
/* Prints a warning for each cache from which a file was opened that was there before. */
void warm_caches_warn(const struct warm_caches *caches);
void warm_caches_free(struct warm_caches *caches);
