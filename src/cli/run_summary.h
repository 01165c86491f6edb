/* The summary that `depmirror run` prints after the build: its failures, and what is not pinned. */
#pragma once

#include "depmirror/recorder/journal.h"

/* How many files and repositories failed without an excuse. --strict demands that none did. */
size_t run_summary_count_failures(const struct journal *journal);
void run_summary_print(struct journal *journal, bool command_succeeded);
/* Prints "warning: URL TEXT", without the URL's secrets. */
void run_summary_warn(const char *url, const char *text);
