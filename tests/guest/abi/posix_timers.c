// POSIX timers, the timers of CPU time, and the queues that real-time signals wait in.
#include "times.h"

static timer_t make_timer(clockid_t clock, int signal, long value) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = signal ? SIGEV_SIGNAL : SIGEV_NONE, .sigev_signo = signal};
    event.sigev_value.sival_ptr = (void *)value;
    OK(timer_create(clock, &event, &timer));
    return timer;
}

static void set_timer(timer_t timer, int flags, long value, long interval) {
    OK(timer_settime(timer, flags, &(struct itimerspec){as_timespec(interval), as_timespec(value)}, NULL));
}

static long time_left(timer_t timer) {
    struct itimerspec setting;
    OK(timer_gettime(timer, &setting));
    return in_nanoseconds(setting.it_value);
}

static int try_to_take(int signal, siginfo_t *info, const struct timespec *timeout) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return sigtimedwait(&set, info, timeout);
}

static siginfo_t take(int signal) {
    siginfo_t info;
    EQUAL(try_to_take(signal, &info, NULL), signal);
    return info;
}

CASE(a_timer_on_each_clock_sends_its_value_and_never_early) {
    const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_TAI};
    mask_signal(SIG_BLOCK, SIGRTMIN);
    for (int index = 0; index < 2 * COUNT(clocks); index++) {
        clockid_t clock = clocks[index / 2];
        timer_t timer = make_timer(clock, SIGRTMIN, index);
        long due = nanoseconds(clock) + MILLISECOND;
        set_timer(timer, index % 2 ? TIMER_ABSTIME : 0, index % 2 ? due : MILLISECOND, 0);
        siginfo_t info = take(SIGRTMIN);
        BETWEEN(nanoseconds(clock), due, LONG_MAX);
        CHECK(info.si_code == SI_TIMER && info.si_value.sival_int == index && info.si_overrun == 0);
        EQUAL(time_left(timer), 0);
        OK(timer_delete(timer));
        FAILS(timer_delete(timer), EINVAL);
    }
    timer_t timer;
    FAILS(timer_create(CLOCK_MONOTONIC_RAW, NULL, &timer), EOPNOTSUPP);
    FAILS(timer_create(99, NULL, &timer), EINVAL);
    FAILS(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = 65}, &timer), EINVAL);
}

CASE(expiries_while_the_signal_waits_are_overruns) {
    mask_signal(SIG_BLOCK, SIGUSR1);
    timer_t timer = make_timer(CLOCK_MONOTONIC, SIGUSR1, 0);
    long start = nanoseconds(CLOCK_MONOTONIC);
    set_timer(timer, TIMER_ABSTIME, start, MILLISECOND);
    OK(nanosleep(TIME(10 * MILLISECOND), NULL));
    int overruns = take(SIGUSR1).si_overrun;
    BETWEEN(overruns, 10, (nanoseconds(CLOCK_MONOTONIC) - start) / MILLISECOND);
    EQUAL(timer_getoverrun(timer), overruns);
    take(SIGUSR1);
}

CASE(a_silent_timer_only_counts_down) {
    timer_t timer = make_timer(CLOCK_MONOTONIC, 0, 0);
    set_timer(timer, 0, 1, HOUR);
    let_others_block();
    BETWEEN(time_left(timer), 1, HOUR - MILLISECOND);
    struct itimerspec old;
    OK(timer_settime(timer, 0, &(struct itimerspec){0}, &old));
    EQUAL(in_nanoseconds(old.it_interval), HOUR);
    FAILS(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = SECOND}, NULL), EINVAL);
}

CASE(a_timer_goes_on_while_its_signal_is_ignored) {
    handle(SIGUSR1, SIG_IGN, 0);
    set_timer(make_timer(CLOCK_MONOTONIC, SIGUSR1, 0), 0, 1, 5 * MILLISECOND);
    let_others_block();
    handle(SIGUSR1, count_signal, 0);
    while (caught[SIGUSR1] < 2) pause();
}

static void *time_own_thread(void *unused) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = getppid()};
    FAILS(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer), EINVAL);
    event._sigev_un._tid = gettid();
    OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
    // The first thread does not block the signal, and would die of it.
    mask_signal(SIG_BLOCK, SIGUSR1);
    set_timer(timer, 0, 5 * MILLISECOND, 0);
    while (try_to_take(SIGUSR1, NULL, TIME(0)) < 0) continue;
    BETWEEN(nanoseconds(CLOCK_THREAD_CPUTIME_ID), 5 * MILLISECOND, LONG_MAX);
    return unused;
}

CASE(a_timer_can_measure_and_signal_one_thread) {
    join_thread(start_thread(time_own_thread, NULL));
}

CASE(the_cpu_time_of_another_process_can_be_timed_and_slept_on) {
    pid_t child = FORK(for (;;) continue);
    clockid_t clock;
    EQUAL(clock_getcpuclockid(child, &clock), 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    long due = nanoseconds(clock) + 5 * MILLISECOND;
    timer_t timer = make_timer(clock, SIGUSR1, 0);
    set_timer(timer, TIMER_ABSTIME, due, 0);
    take(SIGUSR1);
    EQUAL(clock_nanosleep(clock, 0, TIME(5 * MILLISECOND), NULL), 0);
    BETWEEN(nanoseconds(clock), due + 5 * MILLISECOND, LONG_MAX);
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
    FAILS(timer_settime(timer, 0, &(struct itimerspec){.it_value = {1, 0}}, NULL), ESRCH);
    FAILS(syscall(SYS_clock_nanosleep, CLOCK_THREAD_CPUTIME_ID, 0, TIME(1), NULL), EOPNOTSUPP);
}

CASE(the_interval_timers_of_cpu_time_repeat) {
    const int kinds[] = {ITIMER_VIRTUAL, ITIMER_PROF}, signals[] = {SIGVTALRM, SIGPROF};
    for (int index = 0; index < COUNT(kinds); index++) {
        handle(signals[index], count_signal, 0);
        OK(setitimer(kinds[index], &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
        while (caught[signals[index]] < 3) continue;
    }
}

HELPER(check_timers_are_gone) {
    FAILS(try_to_take(SIGUSR1, NULL, TIME(0)), EAGAIN);
    FAILS(syscall(SYS_timer_getoverrun, 0), EINVAL);
    BETWEEN(alarm(0), 1, 1000);
    return 0;
}

CASE(neither_a_child_nor_a_new_program_has_the_posix_timers) {
    mask_signal(SIG_BLOCK, SIGUSR1);
    timer_t timer = make_timer(CLOCK_MONOTONIC, SIGUSR1, 0);
    IN_CHILD(FAILS(timer_getoverrun(timer), EINVAL));
    set_timer(timer, 0, 1, MILLISECOND);
    alarm(1000);
    let_others_block();
    OK(execl(self_path, "name", "--helper=check_timers_are_gone", NULL));
}

CASE(many_timers_fire_in_order) {
    enum { TIMERS = 500, STRIDE = 7 };
    OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){2 * TIMERS, 2 * TIMERS}));
    mask_signal(SIG_BLOCK, SIGRTMIN);
    pin_to_cpu(0);
    long start = nanoseconds(CLOCK_REALTIME) + HOUR;
    for (long index = 0, turn = 0; index < TIMERS; index++, turn = (turn + STRIDE) % TIMERS)
        set_timer(make_timer(CLOCK_REALTIME, SIGRTMIN, turn), TIMER_ABSTIME, start + turn, 0);
    timer_t relative = make_timer(CLOCK_REALTIME, SIGRTMIN, -1);
    set_timer(relative, 0, HOUR, 0);
    step_date(HOUR);
    for (long turn = 0; turn < TIMERS; turn++) EQUAL(take(SIGRTMIN).si_value.sival_int, turn);
    BETWEEN(time_left(relative), 1, HOUR);
    step_date(-HOUR);
}

CASE(queued_signals_and_timers_count_against_their_user) {
    OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){3, 3}));
    OK(setuid(USER + 9));
    mask_signal(SIG_BLOCK, SIGRTMIN);
    timer_t timer = make_timer(CLOCK_MONOTONIC, 0, 0);
    for (int value = 0; value < 2; value++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){value}));
    FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){2}), EAGAIN);
    IN_CHILD(FAILS(raise(SIGRTMIN), EAGAIN); FAILS(timer_create(CLOCK_MONOTONIC, NULL, &timer), EAGAIN);
             OK(kill(getpid(), SIGRTMIN)); EQUAL(take(SIGRTMIN).si_pid, 0));
    OK(timer_delete(timer));
    OK(sigqueue(getpid(), SIGRTMIN, (union sigval){2}));
    for (int value = 0; value < 3; value++) EQUAL(take(SIGRTMIN).si_value.sival_int, value);
}

CASE(a_queued_signal_keeps_all_that_it_says_but_cannot_pose_as_the_system) {
    mask_signal(SIG_BLOCK, SIGRTMIN);
    pid_t self = getpid();
    siginfo_t sent = {.si_errno = 5, .si_code = SI_QUEUE, .si_stime = 77};
    IN_CHILD(OK(syscall(SYS_rt_sigqueueinfo, self, SIGRTMIN, &sent));
             OK(syscall(SYS_rt_tgsigqueueinfo, self, self, SIGRTMIN, &sent)); sent.si_code = SI_USER;
             FAILS(syscall(SYS_rt_sigqueueinfo, self, SIGRTMIN, &sent), EPERM));
    for (int count = 0; count < 2; count++) {
        siginfo_t info = take(SIGRTMIN);
        CHECK(info.si_errno == 5 && info.si_code == SI_QUEUE && info.si_stime == 77);
    }
    sent.si_code = -100;
    sent._sifields._pad[20] = 1;
    FAILS(syscall(SYS_rt_sigqueueinfo, self, SIGRTMIN, &sent), E2BIG);
    OK(syscall(SYS_tkill, self, SIGRTMIN));
    EQUAL(take(SIGRTMIN).si_pid, self);
}
