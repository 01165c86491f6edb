/*
 * Worker threads, for all that may block: upstream transfers, object walks, fsync, children.
 *
 * A task never queues behind another, since tasks wait for each other. The number of threads is
 * bounded by those who start tasks: the connection limit, and `sync.jobs`.
 */
#pragma once

#include "depmirror/base/error.h"

typedef void task_function(void *argument);

bool task_start(task_function *function, void *argument, struct error *error);

/* Whether no task is running. */
bool task_all_idle(void);
/* Lets the threads that have no task go, with their stacks. */
void task_end_idle(void);

/* How many cores this process may use. */
size_t task_core_count(void);

/* True while the tasks are being stopped. Long work checks it and gives up. */
bool task_stopping(void);
/* Asks all tasks to end, and returns whether they did within `patience` milliseconds. */
bool task_stop_all(int64_t patience);
