#include "depmirror/base/host_git.h"

#include "depmirror/base/child.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

const struct git_feature_info git_features[GIT_FEATURE_COUNT] = {
    [GIT_FEATURE_V2] = {"2.20", "protocol v2"},
    [GIT_FEATURE_SIDEBAND_ALL] = {"2.21", "progress lines while a client waits"},
    [GIT_FEATURE_V2_DEEPEN_RELATIVE] = {"2.21", "--deepen"},
    [GIT_FEATURE_FILTER_TREE_DEPTH] = {"2.21", "--filter=tree:N"},
    [GIT_FEATURE_FILTER_COMBINE] = {"2.24", "combined filters"},
    [GIT_FEATURE_FILTER_OBJECT_TYPE] = {"2.32", "--filter=object:type"},
    [GIT_FEATURE_WAIT_FOR_DONE] = {"2.32", "--negotiate-only"},
    [GIT_FEATURE_BITMAPS] = {"2.34", "bitmaps for faster clones"},
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char version[32];

static bool ask_git(struct error *error)
{
    static const char *const arguments[] = {"git", "version", NULL};
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED_BUFFER struct buffer output = {0};
    child_git_environment(&environment, "/dev/null");
    if (child_run(&(struct command){arguments, .environment = environment.items}, &output, NULL,
                  error) != 0)
        return false;
    const char *number = buffer_text(&output) + strcspn(buffer_text(&output), "0123456789");
    snprintf(version, sizeof(version), "%.*s", (int)strspn(number, "0123456789."), number);
    return *version || error_set(error, ERROR_LOCAL, "`git version` printed no version number");
}

const char *host_git_version(struct error *error)
{
    pthread_mutex_lock(&mutex);
    bool known = *version || ask_git(error);
    pthread_mutex_unlock(&mutex);
    return known ? version : NULL;
}

bool host_git_has(enum git_feature feature)
{
    return !host_git_version(IGNORE_ERROR) || strverscmp(version, git_features[feature].since) >= 0;
}

bool host_git_require(enum git_feature feature, struct error *error)
{
    if (host_git_has(feature))
        return true;
    error_set(error, ERROR_UNSUPPORTED, "the mirror's host has git %s, and needs git %s for %s",
              version, git_features[feature].since, git_features[feature].name);
    return error_hint(error, "put a newer git first in depmirror's PATH and restart it, or use "
                             "depmirror's portable archive");
}
