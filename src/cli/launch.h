/* Starts the command of `depmirror run`, and waits for it. */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/server/server.h"

#include <signal.h>
#include <sys/types.h>

/* Sets the command's environment in this process. `scratch` must outlive the command. `program` is
 * the command's first word. */
bool launch_set_environment(const struct server *server, const char *scratch, const char *program,
                            struct error *error);

/* Block signals around work that would leave files behind if it were interrupted. */
void launch_hold_signals(sigset_t *before);
/* Returns the number of a fatal signal that arrived while they were blocked, or 0. */
int launch_release_signals(const sigset_t *before);

/* Call it before any thread is started. With `isolate`, the command gets its own network namespace,
 * and the listener's socket is replaced by one in there. Returns -1 on failure, and then sets
 * `*status` to what a shell would exit with. */
pid_t launch_start(const struct strings *command, struct listener *listener, bool isolate,
                   int *status, struct error *error);
/* Forwards signals and shows slow transfers until the command ends. Returns its exit status, or 128
 * + its signal. */
int launch_wait(pid_t child);
