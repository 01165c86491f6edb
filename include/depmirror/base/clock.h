/* Time, in milliseconds. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* Monotonic: for deadlines and rates. */
int64_t clock_now(void);
/* The same clock in nanoseconds: to tell which of two things came first. */
int64_t clock_fine(void);
/* Since the epoch: for what is stored. */
int64_t clock_wall(void);
/* How long ago a stored time was. One from the future counts as very old. */
int64_t clock_age(int64_t wall);

/* Waits on `condition` until it is signalled or clock_now() reaches `deadline`. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
