/* The options of one `depmirror adopt`, and what it reports of each thing that it finds. */
#pragma once

#include "depmirror/mirror/mirror.h"

enum adopt_state {
    ADOPT_TAKEN,
    ADOPT_PRESENT, /* The mirror has it from upstream already. */
    ADOPT_SKIPPED,
    ADOPT_FAILED, /* It is damaged or has the wrong hash, or the mirror cannot be written. */
};

struct adopt_outcome {
    enum adopt_state state;
    const char *path; /* As the user would name it. In an archive: "ARCHIVE:PATH". */
    const char *url;  /* Without secrets. NULL if it is not known. */

    /* If it is skipped or failed: */
    const char *cause;
    const char *hint; /* May be NULL. */

    /* If it is taken or present: */
    const struct sha256 *hash; /* NULL for a repository. */
    uint64_t size;             /* Of a file. */
    bool is_submodule;
    size_t branches;
    size_t tags;
    size_t commits; /* Those that no branch or tag names. */
    size_t lfs_objects;
    bool complete; /* They all have their whole history. */
};

struct adoption {
    /* Its lock has the pins. For a dry run, its store must be read-only. */
    const struct mirror *mirror;
    const char *as; /* The URL of the only operand, or NULL. */
    bool public;
    bool dry_run;
    void (*observe)(void *context, const struct adopt_outcome *outcome);
    void (*announce)(const char *path); /* What is being read. May be NULL. */
    void *context;
};
