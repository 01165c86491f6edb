/*
 * Finds the checkouts that the command of `depmirror run` made or moved, and reads which version
 * each is at. A clone fetches every tag, so only the checkout shows which one was built.
 */
#pragma once

#include "depmirror/lock/used.h"
#include "depmirror/mirror/mirror.h"

/*
 * Searches the working directory, the lock's directory and each directory that `command` names. It
 * takes the checkouts whose HEAD has changed `since` that time. After a command that has not
 * `succeeded`, it skips a clone that is still on its first branch, because the build may have
 * failed to leave it.
 */
void run_checkouts_find(struct uses *uses, const struct mirror *mirror,
                        const struct strings *command, int64_t since, bool succeeded);
