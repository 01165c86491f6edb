/* What `depmirror run` prints once its command has ended. */
#pragma once

#include "depmirror/upstream/journal.h"

/* Returns how many fetches never succeeded. */
size_t summary_print(struct journal *journal);
/* Warns of what the source trees that the command seems to build will fetch, and the lock lacks. */
void summary_warn_of_gaps(const struct strings *command, const char *lock_path);
