/* Finds pinned content. A lock does not say whether it is in the public or the private store. */
#pragma once

#include "depmirror/files/stored.h"
#include "depmirror/mirror/mirror.h"
#include "depmirror/store/objects.h"

/* These two return the private mirror if it has more of the content. Otherwise `mirror`. */
const struct mirror *pin_store_for_repository(const struct mirror *mirror,
                                              const struct repo_pins *pins);
const struct mirror *pin_store_for_file(const struct mirror *mirror, const struct file_pin *pin);

/* Finds a pinned file on the disk, and an adopted one too if the mirror uses those. */
bool pin_store_find_file(struct stored_file *file, const struct mirror *mirror,
                         const struct file_pin *pin);
/* Whether the only copy of a pinned file is an adopted one. */
bool pin_store_is_file_unconfirmed(const struct mirror *mirror, const struct file_pin *pin);

/* Returns the first pinned ref that does not peel to its pinned commit, or NULL. */
const struct ref_pin *pin_store_find_mismatch(struct objects *objects,
                                              const struct repo_pins *pins);
