/* The generator's clocks. Any thread. */
#pragma once

#include <time.h>

/* Zero for the clock of a process that has ended. */
static inline double seconds_on(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline double seconds_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}
