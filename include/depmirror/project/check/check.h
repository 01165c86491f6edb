/* Finds broken dependencies in a source and build tree. It writes nothing, and uses no network. */
#pragma once

#include "depmirror/lock/lock.h"
#include "depmirror/project/check/findings.h"

/* `lock` may be empty. Free the check whether or not this succeeds. */
bool check_tree(struct check *check, const char *directory, const struct lock *lock,
                struct error *error);
void check_free(struct check *check);

const char *check_fault_name(enum fault fault);
/* Safe to print: paths are relative to `top`, URLs have no secrets, and both are defanged. */
char *check_display_path(const struct check *check, const char *path);
char *check_display_url(const char *url);
