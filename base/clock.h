/* Time, in seconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <time.h>

static inline double clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* For intervals: never steps back. */
static inline double clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* For records: since 1970. */
static inline double clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

static inline struct timespec clock_interval(double seconds)
{
    time_t whole = (time_t)seconds;
    struct timespec interval = {whole, (long)((seconds - (double)whole) * 1e9)};
    return interval;
}

/* A signal may end the sleep early. */
static inline void clock_sleep(double seconds)
{
    struct timespec interval = clock_interval(seconds);
    nanosleep(&interval, NULL);
}

#endif
