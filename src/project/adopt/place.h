/* One operand of `adopt`: where its files are, which of them may be read, and how to report them.
 */
#pragma once

#include "depmirror/project/adopt/adoption.h"

struct place {
    const struct adoption *adoption;
    const struct mirror *target; /* Where content goes. NULL in a dry run. */
    /* Only this user can read its workdirs, which get local work too. */
    const struct store *scratch;
    const char *operand; /* As the user wrote it. */
    const char *root;    /* The operand's real path, or the directory where it is unpacked. */
    bool is_archive;     /* Nothing outside `root` may be read. */
};

/* Whether a path that a file in the tree names may be followed. */
bool place_allows(const struct place *place, const char *path);

/* `outcome.path` is a real path. It is shown relative to the operand. */
void place_report(const struct place *place, struct adopt_outcome outcome);
void place_announce(const struct place *place, const char *path);
/* `url` and `hint` may be NULL. */
PRINTF_LIKE(5)
void place_skip(const struct place *place, const char *path, const char *url, const char *hint,
                const char *format, ...);
void place_fail(const struct place *place, const char *path, const char *url,
                const struct error *error);
