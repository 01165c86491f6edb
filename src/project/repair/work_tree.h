/* Writes the files of a repaired checkout, and keeps the user's edits. */
#pragma once

#include "writer.h"

/*
 * Gives `checkout` the files of `commit`, and ignores its index. `base` is the commit that the
 * present files came from, or NULL if that is not known. git only creates files here: any file that
 * it would overwrite is backed up first.
 */
bool work_tree_check_out(struct writer *writer, const struct checkout *checkout, const char *commit,
                         const char *base, struct error *error);
