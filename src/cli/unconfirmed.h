/* Tells the user which pins of a lock are adopted and not confirmed; see jobs/unconfirmed.h. */
#pragma once

#include "depmirror/mirror/mirror.h"

#include <jansson.h>

/* Prints a warning for each repository and file. */
void unconfirmed_warn(const struct mirror *mirror, const char *lock_path);
/* Returns a list of objects, with "url" and "pins". */
json_t *unconfirmed_json(const struct mirror *mirror, const char *lock_path);
