/*
 * Follows FetchContent names across projects. A fetched project runs inside its parent's CMake run,
 * where the first declaration of a name wins, and any project may populate it.
 *
 * A position is a text that sorts in the order in which CMake gets there.
 */
#pragma once

#include "depmirror/project/source_tree.h"

/* Where a dependency comes into a build. Any text may be NULL. */
struct placement {
    char *run;       /* names the CMake run that reads it; NULL if it gets a run of its own */
    char *key;       /* the run and the content's name */
    char *declared;  /* the earliest position at which it may be declared */
    char *populated; /* the earliest position at which its CMakeLists.txt may run */
    bool certain;    /* every build runs its CMakeLists.txt there */
    char *needed_if; /* it is needed only if some project populates this key */
};

struct contents {
    struct table declared;  /* for each key, the position of the first certain declaration */
    struct table populated; /* the keys that a required project always populates */
};

/* The placement of the project at the top of a run. */
struct placement placement_at_top(const char *run, const char *needed_if);
/* The placement of an entry in the scan of `project`. `content` and `unused` are the entry's. */
struct placement placement_within(const struct placement *project, const struct scan *scan,
                                  const char *content, const char *unused);
/* The placement of a directory that `project` adds at `event`. It may give way, but overrides
 * nothing. */
struct placement placement_of_subdirectory(const struct placement *project, unsigned event);
struct placement placement_copy(const struct placement *placement);
void placement_free(struct placement *placement);

void contents_add_scan(struct contents *contents, const struct placement *project,
                       const struct scan *scan, bool required);
/* Whether CMake ignores the declaration, as far as the scans so far tell. */
bool contents_is_overridden(const struct contents *contents, const struct placement *placement);
bool contents_is_populated(const struct contents *contents, const struct placement *placement);
void contents_free(struct contents *contents);
