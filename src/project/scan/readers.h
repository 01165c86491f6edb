/* The readers of the files that are not CMake's. They add what they find to the tree. */
#pragma once

#include "depmirror/project/source_tree.h"

void meson_scan_wrap(struct source_tree *tree, const char *path);

/* Whether the file belongs to a tool, such as Bazel, whose fetches a scan cannot see. */
bool other_tools_is_manifest(const char *name);
/* Reports a manifest. Call it after the CMake files are read, which tell whether it is used. */
void other_tools_scan_file(struct source_tree *tree, const char *path);

/* The URL of the checkout's default remote, or NULL. */
char *gitmodules_remote_url(const char *directory);
/* Also adds the directories of the submodules, at any depth, to `directories`. */
bool gitmodules_scan(struct source_tree *tree, struct strings *directories, struct error *error);
/* For a root inside a checkout: adds the submodules under it, and those that its build mentions. */
bool gitmodules_scan_above(struct source_tree *tree, struct error *error);
