/* Finds what a source tree's CMake files fetch, without running CMake. */
#pragma once

#include "depmirror/project/cmake/platform.h"
#include "depmirror/project/source_tree.h"

/*
 * `paths` lists the tree's own CMake files. A directory's files come before its subdirectories. A
 * NULL `platform` stands for all platforms.
 */
void cmake_scan(struct source_tree *tree, const struct strings *paths,
                const struct strings *definitions, const struct platform *platform);
