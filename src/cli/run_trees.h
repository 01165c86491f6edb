/* Scans the source trees that the command of `depmirror run` seems to build, and compares what they
 * declare with what the run has recorded. */
#pragma once

#include "depmirror/mirror/mirror.h"
#include "depmirror/project/scan/scan.h"
#include "depmirror/recorder/journal.h"

/* Zero-initialise it. */
struct run_trees {
    struct dependencies declared;
    struct strings failures; /* Why a tree could not be scanned. */
};

/* Scans the working directory, the lock's directory, and the trees that the command names. */
void run_trees_scan(struct run_trees *trees, const struct strings *command, const char *lock_path);
void run_trees_free(struct run_trees *trees);

/* Tells the journal which URLs are declared as mirrors of each other. */
void run_trees_note_spares(const struct run_trees *trees, struct journal *journal);
/* Tells the journal the declared version of each repository that the build fetched. */
void run_trees_note_uses(const struct run_trees *trees, struct journal *journal);
/* Notes the archives that arrived, and the declared ones, which the build may still have. */
void run_trees_note_archives(const struct run_trees *trees, struct journal *journal);
/* Warns of what the lock lacks. With `only_refs`, warns only of missing refs of pinned
 * repositories, which may explain a failed build. */
void run_trees_warn_of_gaps(const struct run_trees *trees, const struct mirror *mirror,
                            bool only_refs);
