// The descriptors that carry only events: eventfd, timerfd and signalfd.
#include "abi.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#define MILLISECOND 1000000L

static int polled(int descriptor, int timeout) {
    struct pollfd entry = {.fd = descriptor, .events = -1};
    OK(poll(&entry, 1, timeout));
    return entry.revents;
}

static uint64_t read_count(int descriptor) {
    uint64_t counts[2];
    EQUAL(read(descriptor, counts, sizeof counts), sizeof *counts);
    return counts[0];
}

CASE(a_counter_adds_up_and_is_read_whole) {
    int counter = OK(eventfd(3, EFD_NONBLOCK | EFD_CLOEXEC));
    uint64_t amounts[2] = {4, 5};
    EQUAL(fcntl(counter, F_GETFD), FD_CLOEXEC);
    EQUAL(fcntl(counter, F_GETFL), O_RDWR | O_NONBLOCK);
    SAME_TEXT(link_target(formatted("/proc/self/fd/%d", counter)), "anon_inode:[eventfd]");
    EQUAL(polled(counter, 0), POLLIN | POLLOUT);
    EQUAL(writev(counter, (struct iovec[]){{amounts, 8}, {amounts + 1, 8}}, 2), 16);
    EQUAL(read_count(counter), 12);
    EQUAL(polled(counter, 0), POLLOUT);
    FAILS(read(counter, amounts, 8), EAGAIN);
    FAILS(read(counter, amounts, 7), EINVAL);
    FAILS(write(counter, amounts, 7), EINVAL);
    FAILS(write(counter, amounts, 16), EINVAL);
    FAILS(eventfd_write(counter, UINT64_MAX), EINVAL);
    FAILS(pread(counter, amounts, 8, 0), ESPIPE);
    EQUAL(lseek(counter, 5, SEEK_SET), 0);
    FAILS(eventfd(0, 2), EINVAL);
#ifdef SYS_eventfd
    EQUAL(read_count(OK(syscall(SYS_eventfd, 7))), 7);
#endif
}

CASE(a_counter_blocks_when_empty_or_full) {
    int counter = OK(eventfd(0, 0));
    pid_t reader = FORK(EQUAL(read_count(counter), 9));
    let_others_block();
    OK(eventfd_write(counter, 9));
    EXITS(reader, 0);
    OK(eventfd_write(counter, UINT64_MAX - 1));
    EQUAL(polled(counter, 0), POLLIN);
    pid_t writer = FORK(OK(eventfd_write(counter, 2)));
    let_others_block();
    EQUAL(read_count(counter), UINT64_MAX - 1);
    EXITS(writer, 0);
    EQUAL(read_count(counter), 2);
    start_ticks(count_signal, 0);
    FAILS(eventfd_read(counter, &(eventfd_t){0}), EINTR);
}

CASE(a_semaphore_gives_one_at_a_time) {
    int counter = OK(eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK));
    EQUAL(read_count(counter), 1);
    EQUAL(read_count(counter), 1);
    FAILS(eventfd_read(counter, &(eventfd_t){0}), EAGAIN);
}

static struct timespec time_of(long nanoseconds) {
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static int set_timer(int timer, int flags, long value, long interval) {
    return timerfd_settime(timer, flags, &(struct itimerspec){time_of(interval), time_of(value)}, NULL);
}

CASE(a_timer_expires_on_each_clock) {
    const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
    for (int index = 0; index < COUNT(clocks); index++) {
        int timer = OK(timerfd_create(clocks[index], 0));
        long start = nanoseconds(clocks[index]);
        OK(set_timer(timer, 0, MILLISECOND, 0));
        EQUAL(read_count(timer), 1);
        BETWEEN(nanoseconds(clocks[index]) - start, MILLISECOND, LONG_MAX);
        EQUAL(polled(timer, 0), 0);
        long end = nanoseconds(clocks[index]) + MILLISECOND;
        OK(set_timer(timer, TFD_TIMER_ABSTIME, end, 0));
        EQUAL(polled(timer, -1), POLLIN);
        BETWEEN(nanoseconds(clocks[index]), end, LONG_MAX);
    }
}

CASE(a_timer_counts_missed_periods_and_forgets_them_when_set) {
    const long period = 1000000 * MILLISECOND;
    int timer = OK(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC));
    struct itimerspec now, off = {0};
    uint64_t count;
    EQUAL(fcntl(timer, F_GETFD), FD_CLOEXEC);
    OK(set_timer(timer, TFD_TIMER_ABSTIME, nanoseconds(CLOCK_REALTIME) - 5 * period / 2, period));
    EQUAL(polled(timer, -1), POLLIN);
    OK(timerfd_gettime(timer, &now));
    EQUAL(now.it_interval.tv_sec, 1000);
    BETWEEN(now.it_value.tv_sec, 1, 500);
    EQUAL(read_count(timer), 3);
    FAILS(read(timer, &count, 8), EAGAIN);

    OK(set_timer(timer, 0, 1, period));
    EQUAL(polled(timer, -1), POLLIN);
    OK(timerfd_settime(timer, 0, &off, &now));
    BETWEEN(now.it_value.tv_sec, 1, 1000);
    EQUAL(polled(timer, 0), 0);
    FAILS(read(timer, &count, 8), EAGAIN);
}

CASE(a_periodic_timer_is_an_edge_after_each_read) {
    int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0)), epoll = OK(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event));
    OK(set_timer(timer, 0, MILLISECOND, MILLISECOND));
    for (int round = 0; round < 3; round++) {
        EQUAL(epoll_wait(epoll, &event, 1, -1), 1);
        EQUAL(epoll_wait(epoll, &event, 1, 2), 0);
        BETWEEN(read_count(timer), 2, LONG_MAX);
    }
}

CASE(a_timer_checks_its_arguments) {
    int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    uint64_t count = 0;
    FAILS(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
    FAILS(timerfd_create(CLOCK_MONOTONIC, 1), EINVAL);
    FAILS(set_timer(timer, 4, 1, 0), EINVAL);
    FAILS(set_timer(-1, 0, -1, 0), EINVAL);
    FAILS(set_timer(-1, 0, 1, 0), EBADF);
    FAILS(timerfd_gettime(OK(eventfd(0, 0)), &(struct itimerspec){0}), EINVAL);
    FAILS(read(timer, &count, 7), EINVAL);
    FAILS(write(timer, &count, 8), EINVAL);
    become_user();
    FAILS(timerfd_create(CLOCK_REALTIME_ALARM, 0), EPERM);
}

CASE(setting_the_date_cancels_a_timer_that_asked) {
    int minding = OK(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK)), other = OK(timerfd_create(CLOCK_REALTIME, 0));
    uint64_t count;
    OK(set_timer(minding, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, LONG_MAX, 0));
    OK(set_timer(other, TFD_TIMER_ABSTIME, LONG_MAX, 0));
    struct timespec date = time_of(nanoseconds(CLOCK_REALTIME) + 100 * MILLISECOND);
    OK(clock_settime(CLOCK_REALTIME, &date));
    EQUAL(polled(minding, -1), POLLIN);
    EQUAL(polled(other, 0), 0);
    FAILS(read(minding, &count, 8), ECANCELED);
    FAILS(read(minding, &count, 8), EAGAIN);
}

// Blocks the signal, and makes or changes a descriptor so that it reads only that.
static int signal_descriptor(int descriptor, int signal, int flags) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    mask_signal(SIG_BLOCK, signal);
    return signalfd(descriptor, &set, flags);
}

static struct signalfd_siginfo read_signal(int descriptor) {
    struct signalfd_siginfo info;
    EQUAL(read(descriptor, &info, sizeof info), sizeof info);
    return info;
}

CASE(queued_signals_are_read_with_their_details) {
    int signals = OK(signal_descriptor(-1, SIGRTMIN, SFD_NONBLOCK | SFD_CLOEXEC));
    struct signalfd_siginfo infos[3];
    EQUAL(fcntl(signals, F_GETFD), FD_CLOEXEC);
    FAILS(read(signals, infos, sizeof infos), EAGAIN);
    for (int value = 1; value <= 2; value++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
    EQUAL(polled(signals, 0), POLLIN);
    FAILS(read(signals, infos, 127), EINVAL);
    EQUAL(read(signals, infos, sizeof infos), 2 * sizeof *infos);
    EQUAL(infos[1].ssi_signo, SIGRTMIN);
    EQUAL(infos[1].ssi_code, SI_QUEUE);
    EQUAL(infos[1].ssi_pid, getpid());
    EQUAL(infos[1].ssi_int, 2);
    EQUAL(polled(signals, 0), 0);

    EQUAL(signal_descriptor(signals, SIGCHLD, 0), signals);
    pid_t child = FORK(_exit(7));
    EQUAL(polled(signals, -1), POLLIN);
    infos[0] = read_signal(signals);
    EQUAL(infos[0].ssi_code, CLD_EXITED);
    EQUAL(infos[0].ssi_pid, child);
    EQUAL(infos[0].ssi_status, 7);
    FAILS(signal_descriptor(OK(eventfd(0, 0)), SIGCHLD, 0), EINVAL);
    FAILS(signal_descriptor(-2, SIGCHLD, 0), EBADF);
    FAILS(signal_descriptor(-1, SIGCHLD, 1), EINVAL);
#ifdef SYS_signalfd
    int old = OK(syscall(SYS_signalfd, -1, &(uint64_t){1 << (SIGCHLD - 1)}, 8));
    OK(raise(SIGCHLD));
    EQUAL(read_signal(old).ssi_code, SI_TKILL);
#endif
}

static void *poll_at_once(void *descriptor) {
    return (void *)(long)polled((long)descriptor, 0);
}

CASE(signals_are_those_of_whoever_reads) {
    long signals = OK(signal_descriptor(-1, SIGUSR1, 0));
    OK(raise(SIGUSR1));
    EQUAL(join_thread(start_thread(poll_at_once, (void *)signals)), 0);
    pid_t child = FORK(EQUAL(read_signal(signals).ssi_code, SI_USER));
    let_others_block();
    OK(kill(child, SIGUSR1));
    EXITS(child, 0);
    EQUAL(read_signal(signals).ssi_code, SI_TKILL);
}

CASE(a_signal_or_a_new_mask_wakes_epoll) {
    int signals = OK(signal_descriptor(-1, SIGUSR1, 0)), epoll = OK(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, signals, &event));
    mask_signal(SIG_BLOCK, SIGUSR2);
    OK(raise(SIGUSR2));
    EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
    FORK(let_others_block(); OK(kill(getppid(), SIGUSR1)));
    EQUAL(epoll_wait(epoll, &event, 1, -1), 1);
    EQUAL(sigwaitinfo(&(sigset_t){{1 << (SIGUSR1 - 1)}}, NULL), SIGUSR1);
    EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
    OK(signal_descriptor(signals, SIGUSR2, 0));
    EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
}

static const char *information(int descriptor) {
    return contents(formatted("/proc/self/fdinfo/%d", descriptor));
}

CASE(each_describes_itself_in_proc) {
    int counter = OK(eventfd(0x2a, EFD_SEMAPHORE)), timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    int epoll = OK(epoll_create1(0));
    CONTAINS(information(counter), "eventfd-count:               2a\n");
    CONTAINS(information(counter), "eventfd-semaphore: 1\n");
    OK(set_timer(timer, TFD_TIMER_ABSTIME, LONG_MAX, 1500 * MILLISECOND));
    CONTAINS(information(timer), "clockid: 1\nticks: 0\nsettime flags: 01\n");
    CONTAINS(information(timer), "it_interval: (1, 500000000)\n");
    CONTAINS(information(OK(signal_descriptor(-1, SIGUSR1, 0))), "sigmask:\t0000000000000200\n");
    OK(dup2(counter, 77));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, 77, &(struct epoll_event){.events = EPOLLIN, .data.u64 = 0xabc}));
    CONTAINS(information(epoll), "tfd:       77 events:       19 data:              abc");
}
