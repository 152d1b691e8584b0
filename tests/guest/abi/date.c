// Setting and steering the date. Each case leaves the clock as it found it.
#include "priorities.h"
#include "times.h"
#include <sys/timex.h>

static struct timex adjust(struct timex parameters) {
    OK(syscall(SYS_adjtimex, &parameters));
    return parameters;
}

static void *sleep_an_hour(void *clock) {
    EQUAL(clock_nanosleep((long)clock, TIMER_ABSTIME, TIME(nanoseconds((long)clock) + HOUR), NULL), 0);
    return NULL;
}

CASE(setting_the_date_ends_sleeps_until_it_and_moves_no_other_clock) {
    become_real_time();
    pthread_t sleepers[] = {start_at(2, sleep_an_hour, (void *)CLOCK_REALTIME),
                            start_at(2, sleep_an_hour, (void *)CLOCK_TAI)};
    long date = nanoseconds(CLOCK_REALTIME), uptime = nanoseconds(CLOCK_MONOTONIC);
    OK(syscall(SYS_settimeofday, &(struct timeval){date / SECOND + 3601, 0}, NULL));
    for (int index = 0; index < COUNT(sleepers); index++) join_thread(sleepers[index]);
    BETWEEN(nanoseconds(CLOCK_MONOTONIC), uptime, uptime + HOUR - 1);
    OK(clock_settime(CLOCK_REALTIME, TIME(date + nanoseconds(CLOCK_MONOTONIC) - uptime)));
    FAILS(clock_settime(CLOCK_REALTIME, TIME(0)), EINVAL);
    FAILS(clock_settime(CLOCK_MONOTONIC, TIME(date)), EINVAL);
    become_user();
    FAILS(clock_settime(CLOCK_REALTIME, TIME(date)), EPERM);
    FAILS(adjtimex(&(struct timex){.modes = ADJ_FREQUENCY}), EPERM);
    EQUAL(adjust((struct timex){0}).tick, 10000);
}

CASE(the_zone_is_kept) {
    struct timezone zone;
    struct timeval now;
    OK(syscall(SYS_settimeofday, NULL, &(struct timezone){0, 0}));
    OK(syscall(SYS_settimeofday, NULL, &(struct timezone){-60, 1}));
    OK(syscall(SYS_gettimeofday, &now, &zone));
    OK(syscall(SYS_settimeofday, NULL, &(struct timezone){0, 0}));
    CHECK(zone.tz_minuteswest == -60 && zone.tz_dsttime == 1);
    FAILS(syscall(SYS_settimeofday, NULL, &(struct timezone){1000, 0}), EINVAL);
#ifdef SYS_time
    long seconds = syscall(SYS_time, NULL);
    BETWEEN(seconds, now.tv_sec - 1, time(NULL));
#endif
}

CASE(the_date_is_stepped_and_tai_is_set_apart) {
    long date = nanoseconds(CLOCK_REALTIME);
    adjust((struct timex){.modes = ADJ_SETOFFSET, .time = {3600, 0}});
    BETWEEN(nanoseconds(CLOCK_REALTIME), date + HOUR, LONG_MAX);
    OK(clock_adjtime(CLOCK_REALTIME, &(struct timex){.modes = ADJ_SETOFFSET, .time = {-3600, 0}}));
    BETWEEN(nanoseconds(CLOCK_REALTIME), date, date + HOUR - 1);
    FAILS(adjtimex(&(struct timex){.modes = ADJ_SETOFFSET, .time = {0, 1000000}}), EINVAL);
    FAILS(clock_adjtime(CLOCK_MONOTONIC, &(struct timex){0}), EOPNOTSUPP);

    EQUAL(adjust((struct timex){.modes = ADJ_TAI, .constant = 37}).tai, 37);
    long before = nanoseconds(CLOCK_REALTIME), atomic = nanoseconds(CLOCK_TAI), after = nanoseconds(CLOCK_REALTIME);
    adjust((struct timex){.modes = ADJ_TAI});
    BETWEEN(atomic - 37 * SECOND, before, after);
}

CASE(the_rate_of_the_clock_is_corrected) {
    FAILS(adjtimex(&(struct timex){.modes = ADJ_TICK, .tick = 11001}), EINVAL);
    EQUAL(adjust((struct timex){.modes = ADJ_FREQUENCY, .freq = 900L << 16}).freq, 500L << 16);
    adjust((struct timex){.modes = ADJ_FREQUENCY | ADJ_TICK, .tick = 11000});
    // Read in this order, the clocks can only understate the gain.
    long raw = nanoseconds(CLOCK_MONOTONIC_RAW), lead = nanoseconds(CLOCK_MONOTONIC) - raw, gained;
    do {
        OK(nanosleep(TIME(5 * MILLISECOND), NULL));
        gained = nanoseconds(CLOCK_MONOTONIC);
        gained -= nanoseconds(CLOCK_MONOTONIC_RAW) + lead;
    } while (gained < 2 * MILLISECOND);
    adjust((struct timex){.modes = ADJ_TICK, .tick = 10000});
}

CASE(an_offset_is_made_up_gradually_until_the_date_is_set) {
    step_date(SECOND - 20 * MILLISECOND - nanoseconds(CLOCK_REALTIME) % SECOND);
    EQUAL(adjust((struct timex){.modes = ADJ_OFFSET_SINGLESHOT, .offset = 1000000}).offset, 0);
    long left;
    while ((left = adjust((struct timex){.modes = ADJ_OFFSET_SS_READ}).offset) == 1000000) usleep(5000);
    EQUAL(left % 500, 0);
    step_date(0);
    EQUAL(adjust((struct timex){.modes = ADJ_OFFSET_SS_READ}).offset, 0);
    EQUAL(adjtimex(&(struct timex){0}), TIME_ERROR);
}
