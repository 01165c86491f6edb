/*
 * Repairs a checkout from the objects that the tree already has, without the mirror. git reads
 * those objects from a new repository, so that the old one's config and hooks never apply.
 */
#pragma once

#include "fetch.h"
#include "writer.h"

/* Writes only the files that are lost, and leaves the repository as it is. */
bool own_objects_restore_files(struct writer *writer, const struct finding *finding);

/*
 * Like fetch_repository(), but takes the objects, the remote's branches and the tags from `old`.
 * If this fails, `clone` is not usable.
 */
bool own_objects_fetch(struct fetched *fetched, const struct mirror *mirror,
                       const struct finding *finding, const struct checkout *old,
                       const struct checkout *clone, const char *remote);
