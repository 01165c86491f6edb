#include "depmirror/base/clock.h"

#include "depmirror/base/memory.h"

#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t clock_now(void)
{
    return clock_now_ns() / 1000000;
}

int64_t clock_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME) / 1000000;
}

int64_t clock_age(int64_t wall)
{
    int64_t now = clock_wall();
    return wall >= 0 && wall <= now ? now - wall : now;
}

void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
#if __GLIBC_PREREQ(2, 30)
    struct timespec time = {.tv_sec = deadline / 1000, .tv_nsec = deadline % 1000 * 1000000};
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &time);
#else /* Conditions use the wall clock, so setting the time back lengthens this wait. */
    int64_t wall = clock_wall() + MIN(deadline - clock_now(), INT32_MAX) + 1;
    struct timespec time = {.tv_sec = wall / 1000, .tv_nsec = wall % 1000 * 1000000};
    pthread_cond_timedwait(condition, mutex, &time);
#endif
}
