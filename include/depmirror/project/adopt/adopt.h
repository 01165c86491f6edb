/*
 * The work of `depmirror adopt`: fills the mirror from the clones, bundles and downloads on the
 * disk. It uses no network, runs no program in a tree, and writes nothing there. What it takes goes
 * to the adopted store (store/adopted.h), or with `public` to the public one.
 */
#pragma once

#include "depmirror/project/adopt/adoption.h"

/* Fails for a path or an --as URL that cannot be used at all. */
bool adopt_check(const char *path, const char *as, struct error *error);
/* Reports what becomes of each thing through `observe`. Fails only if it cannot start. */
bool adopt_path(const struct adoption *adoption, const char *path, struct error *error);
