/* Finds the pins whose content was adopted from the disk, and that upstream has not confirmed. */
#pragma once

#include "depmirror/mirror/mirror.h"

struct unconfirmed_entry {
    char *url; /* Without secrets. */
    /* For a repository: the names of refs, and the ids of commits. Empty for a file. */
    struct strings pins;
};

struct unconfirmed {
    ARRAY_MEMBERS(struct unconfirmed_entry);
};

void unconfirmed_find(struct unconfirmed *found, const struct mirror *mirror,
                      const struct lock *lock);
void unconfirmed_free(struct unconfirmed *found);
