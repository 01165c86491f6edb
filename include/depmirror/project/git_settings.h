/* Applies git's rules to a checkout's config: which remote counts, and which submodules. */
#pragma once

#include "depmirror/base/gitconfig.h"

/*
 * The URL that a relative submodule URL starts from: that of the current branch's remote, else of
 * "origin", else of the first remote. NULL if there is no remote.
 */
const char *git_settings_remote_url(const struct gitconfig *config, const char *git_directory);

/* A linked work tree shares the config of the main one. */
char *git_settings_config_path(const char *git_directory);

/* Whether `git submodule update --init` skips the submodule. `section` is "submodule.NAME". */
bool git_settings_skip_submodule(const struct gitconfig *config, const struct gitconfig *modules,
                                 const char *section, const char *path);

/* Whether a list of git pathspecs selects `path`. Knows globs and the "exclude" magic. */
bool git_pathspecs_match(const struct strings *pathspecs, const char *path);
