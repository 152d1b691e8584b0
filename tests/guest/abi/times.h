// Times in nanoseconds, as the calls take them.
#pragma once
#include "abi.h"

#define MILLISECOND 1000000L
#define SECOND 1000000000L
#define HOUR (3600 * SECOND)
#define TIME(nanoseconds) (&(struct timespec[]){as_timespec(nanoseconds)}[0])

static inline struct timespec as_timespec(long nanoseconds) {
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

static inline long in_nanoseconds(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline void step_date(long step) {
    OK(clock_settime(CLOCK_REALTIME, TIME(nanoseconds(CLOCK_REALTIME) + step)));
}
