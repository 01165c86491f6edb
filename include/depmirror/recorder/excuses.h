/*
 * Decides, after a build, which of its failed fetches were no real failures: a package manager's
 * probe, a mirror of something that then came from another mirror, or what the user allows. The
 * summary and --strict leave those out.
 */
#pragma once

#include "depmirror/recorder/journal.h"

/* Sets `excuse` in each failed attempt. `allowed` has the patterns of --allow-missing. */
void excuses_find(struct journal *journal, const struct strings *allowed);
