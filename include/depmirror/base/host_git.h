/*
 * The version of the git that works on the mirror, and what that version can do. A client's git is
 * another program, and may be older or newer.
 */
#pragma once

#include "depmirror/base/error.h"

/* Ordered by the version that brought them. */
enum git_feature {
    GIT_FEATURE_V2, /* Protocol v2, with the filters that another mirror needs to resume. */
    GIT_FEATURE_SIDEBAND_ALL,
    GIT_FEATURE_V2_DEEPEN_RELATIVE,
    GIT_FEATURE_FILTER_TREE_DEPTH,
    GIT_FEATURE_FILTER_COMBINE,
    GIT_FEATURE_FILTER_OBJECT_TYPE,
    GIT_FEATURE_WAIT_FOR_DONE,
    GIT_FEATURE_BITMAPS,
    GIT_FEATURE_COUNT,
};

struct git_feature_info {
    const char *since; /* A version of git. */
    const char *name;  /* For messages. */
};

extern const struct git_feature_info git_features[GIT_FEATURE_COUNT];

/* Such as "2.25.1", or NULL if git does not run. Blocks to run git, until that has worked once. */
const char *host_git_version(struct error *error);
/* Returns true if git does not run, since the command that needs it then gives the better error. */
bool host_git_has(enum git_feature feature);
/* Fails with ERROR_UNSUPPORTED, and names the feature and both versions. */
bool host_git_require(enum git_feature feature, struct error *error);
