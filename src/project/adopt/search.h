/* Searches a directory for git directories and files. It follows no symbolic link to a directory.
 */
#pragma once

#include "repositories.h"

/* Zero-initialise it. */
struct search {
    struct clones clones;
    struct strings files;
    /* The archives and bundles among them that no checkout tracks. The user may have meant those.
     */
    struct strings candidates;
};

void search_run(struct search *search, const struct place *place);
void search_free(struct search *search);
