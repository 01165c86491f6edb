/*
 * Finds the ExternalProject and FetchContent dependencies of a build tree, from the scripts and
 * stamp files that CMake wrote. Paths are mapped to their present location on this machine, with
 * symbolic links resolved.
 */
#pragma once

#include "depmirror/project/check/external.h"

void build_tree_read(struct build_tree *tree, const char *top);
void build_tree_free(struct build_tree *tree);
