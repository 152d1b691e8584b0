// epoll: levels and edges, single shots, nesting, many waiters and many descriptors.
#include "abi.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

static int make_epoll(void) {
    return OK(epoll_create1(0));
}

// An item's data is its descriptor.
static int control(int epoll, int operation, int descriptor, uint32_t events) {
    return epoll_ctl(epoll, operation, descriptor, &(struct epoll_event){.events = events, .data.u64 = descriptor});
}

static int add(int epoll, int descriptor, uint32_t events) {
    return control(epoll, EPOLL_CTL_ADD, descriptor, events);
}

#define QUIET(epoll) EQUAL(epoll_wait(epoll, &(struct epoll_event){0}, 1, 0), 0)
// The next wait reports only this.
#define REPORTS(epoll, timeout, descriptor, expected)                                                                  \
    ({                                                                                                                 \
        struct epoll_event found[2];                                                                                   \
        EQUAL(epoll_wait(epoll, found, 2, timeout), 1);                                                                \
        EQUAL(found[0].data.u64, descriptor);                                                                          \
        EQUAL(found[0].events, expected);                                                                              \
    })

CASE(an_instance_is_an_anonymous_file) {
    int epoll = OK(epoll_create1(EPOLL_CLOEXEC));
    char byte;
    EQUAL(fcntl(epoll, F_GETFD), FD_CLOEXEC);
    EQUAL(fcntl(epoll, F_GETFL), O_RDWR);
    SAME_TEXT(link_target(formatted("/proc/self/fd/%d", epoll)), "anon_inode:[eventpoll]");
    FAILS(read(epoll, &byte, 1), EINVAL);
    FAILS(write(epoll, "x", 1), EINVAL);
    FAILS(epoll_create1(1), EINVAL);
#ifdef SYS_epoll_create
    FAILS(syscall(SYS_epoll_create, 0), EINVAL);
    int old = OK(syscall(SYS_epoll_create, 1));
    OK(add(old, OK(eventfd(1, 0)), EPOLLIN));
    EQUAL(syscall(SYS_epoll_wait, old, &(struct epoll_event){0}, 1, -1), 1);
#endif
}

CASE(control_checks_its_arguments_in_order) {
    int epoll = make_epoll(), reader = make_pipe(0).reader, file = make_file("file", "");
    FAILS(syscall(SYS_epoll_ctl, -1, EPOLL_CTL_ADD, -1, NULL), EFAULT);
    FAILS(add(-1, reader, EPOLLIN), EBADF);
    FAILS(add(epoll, OK(open("file", O_PATH)), EPOLLIN), EBADF);
    FAILS(add(reader, file, EPOLLIN), EPERM);
    FAILS(add(epoll, OK(open("/dev/null", O_RDONLY)), EPOLLIN), EPERM);
    FAILS(add(file, reader, EPOLLIN), EINVAL);
    FAILS(add(epoll, OK(dup(epoll)), EPOLLIN), EINVAL);
    FAILS(control(epoll, 9, reader, EPOLLIN), EINVAL);
    FAILS(control(epoll, EPOLL_CTL_MOD, reader, EPOLLIN), ENOENT);
    FAILS(epoll_ctl(epoll, EPOLL_CTL_DEL, reader, NULL), ENOENT);
    FAILS(add(epoll, reader, EPOLLIN | EPOLLEXCLUSIVE | EPOLLONESHOT), EINVAL);
    FAILS(add(epoll, make_epoll(), EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
    OK(add(epoll, reader, EPOLLIN | EPOLLEXCLUSIVE));
    FAILS(add(epoll, reader, EPOLLIN), EEXIST);
    FAILS(control(epoll, EPOLL_CTL_MOD, reader, EPOLLIN), EINVAL);
    OK(epoll_ctl(epoll, EPOLL_CTL_DEL, reader, NULL));
    FAILS(syscall(SYS_epoll_pwait, epoll, &epoll, 0, 0, NULL, 8), EINVAL);
    FAILS(epoll_wait(reader, &(struct epoll_event){0}, 1, 0), EINVAL);
}

CASE(a_level_is_reported_while_it_lasts) {
    int epoll = make_epoll();
    struct pipe pipe = make_pipe(0);
    OK(add(epoll, pipe.reader, EPOLLIN | EPOLLOUT));
    QUIET(epoll);
    WRITES(pipe.writer, "x");
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    READS(pipe.reader, "x");
    QUIET(epoll);
    OK(control(epoll, EPOLL_CTL_MOD, pipe.reader, 0));
    WRITES(pipe.writer, "x");
    QUIET(epoll);
    OK(close(pipe.writer));
    REPORTS(epoll, 0, pipe.reader, EPOLLHUP);
    OK(epoll_ctl(epoll, EPOLL_CTL_DEL, pipe.reader, NULL));
    QUIET(epoll);
}

CASE(an_edge_is_reported_once_for_each_arrival) {
    int epoll = make_epoll();
    struct pipe pipe = make_pipe(0);
    WRITES(pipe.writer, "a");
    OK(add(epoll, pipe.reader, EPOLLIN | EPOLLET));
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    QUIET(epoll);
    WRITES(pipe.writer, "b");
    WRITES(pipe.writer, "c");
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    await(pipe);
    QUIET(epoll);
    OK(control(epoll, EPOLL_CTL_MOD, pipe.reader, EPOLLIN | EPOLLET));
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    WRITES(pipe.writer, "d");
    READS(pipe.reader, "bcd");
    QUIET(epoll);
}

CASE(an_edge_concerns_one_direction) {
    int readers = make_epoll(), writers = make_epoll(), counter = OK(eventfd(0, EFD_SEMAPHORE));
    OK(add(readers, counter, EPOLLIN | EPOLLET));
    OK(add(writers, counter, EPOLLOUT | EPOLLET));
    REPORTS(writers, 0, counter, EPOLLOUT);
    OK(eventfd_write(counter, 2));
    QUIET(writers);
    REPORTS(readers, 0, counter, EPOLLIN);
    OK(eventfd_read(counter, &(eventfd_t){0}));
    QUIET(readers);
    REPORTS(writers, 0, counter, EPOLLOUT);
}

CASE(a_single_shot_lasts_until_it_is_armed_again) {
    int epoll = make_epoll();
    struct pipe pipe = make_pipe(0);
    OK(add(epoll, pipe.reader, EPOLLIN | EPOLLONESHOT));
    WRITES(pipe.writer, "x");
    REPORTS(epoll, 0, pipe.reader, EPOLLIN);
    OK(close(pipe.writer));
    QUIET(epoll);
    FAILS(add(epoll, pipe.reader, EPOLLIN), EEXIST);
    OK(control(epoll, EPOLL_CTL_MOD, pipe.reader, EPOLLIN | EPOLLONESHOT));
    REPORTS(epoll, 0, pipe.reader, EPOLLIN | EPOLLHUP);
    QUIET(epoll);
}

CASE(an_item_lasts_until_the_last_close) {
    int epoll = make_epoll(), counter = OK(eventfd(1, 0)), copy = OK(dup(counter));
    struct epoll_event found[3];
    OK(add(epoll, counter, EPOLLIN));
    OK(add(epoll, copy, EPOLLIN));
    OK(close(counter));
    // Another description with the same number is another item.
    EQUAL(eventfd(1, 0), counter);
    OK(add(epoll, counter, EPOLLIN));
    EQUAL(epoll_wait(epoll, found, 3, 0), 3);
    OK(close(copy));
    REPORTS(epoll, 0, counter, EPOLLIN);

    struct pipe pipe = make_pipe(0);
    OK(add(epoll, pipe.writer, EPOLLOUT));
    OK(close(pipe.writer));
    READS(pipe.reader, "");
    // The new pipe may have the old one's place in a service.
    make_pipe(0);
    REPORTS(epoll, 0, counter, EPOLLIN);
    OK(close(epoll));
    OK(eventfd_write(counter, 1));
}

CASE(ready_items_take_turns) {
    int epoll = make_epoll(), counters[5];
    for (int index = 0; index < COUNT(counters); index++) OK(add(epoll, counters[index] = OK(eventfd(1, 0)), EPOLLIN));
    for (int turn = 0; turn < 20; turn += 2) {
        struct epoll_event found[2];
        EQUAL(epoll_wait(epoll, found, 2, 0), 2);
        EQUAL(found[0].data.u64, counters[turn % 5]);
        EQUAL(found[1].data.u64, counters[(turn + 1) % 5]);
    }
}

CASE(bad_memory_loses_no_edge) {
    int epoll = make_epoll(), first = OK(eventfd(0, 0)), second = OK(eventfd(1, 0));
    struct epoll_event *end = (void *)(PRIVATE_MEMORY(2 * PAGE) + PAGE);
    OK(mprotect(end, PAGE, PROT_READ));
    OK(add(epoll, first, EPOLLIN | EPOLLET));
    EQUAL(epoll_wait(epoll, end, 2, 0), 0);
    OK(eventfd_write(first, 1));
    OK(add(epoll, second, EPOLLIN | EPOLLET));
    FAILS(epoll_wait(epoll, end, 2, 0), EFAULT);
    EQUAL(epoll_wait(epoll, end - 1, 2, 0), 1);
    REPORTS(epoll, 0, second, EPOLLIN);
}

CASE(a_wait_ends_at_its_timeout_or_any_handler) {
    int epoll = make_epoll();
    struct epoll_event found;
    long start = nanoseconds(CLOCK_MONOTONIC);
    EQUAL(epoll_wait(epoll, &found, 1, 3), 0);
    EQUAL(syscall(SYS_epoll_pwait2, epoll, &found, 1, &(struct timespec){0, 1500000}, NULL, 8), 0);
    BETWEEN(nanoseconds(CLOCK_MONOTONIC) - start, 4500000, LONG_MAX);
    FAILS(syscall(SYS_epoll_pwait2, epoll, &found, 1, &(struct timespec){0, -1}, NULL, 8), EINVAL);

    sigset_t none, after;
    sigemptyset(&none);
    handle(SIGUSR1, count_signal, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGUSR1);
    OK(raise(SIGUSR1));
    EQUAL(epoll_pwait(epoll, &found, 1, 0, &none), 0);
    EQUAL(caught[SIGUSR1], 0);
    FAILS(epoll_pwait(epoll, &found, 1, -1, &none), EINTR);
    EQUAL(caught[SIGUSR1], 1);
    OK(sigprocmask(SIG_BLOCK, NULL, &after));
    CHECK(sigismember(&after, SIGUSR1));
    start_ticks(count_signal, SA_RESTART);
    FAILS(epoll_wait(epoll, &found, 1, -1), EINTR);
}

CASE(a_waiter_sees_what_others_add_or_modify) {
    int epoll = make_epoll(), counter = OK(eventfd(1, 0));
    for (int round = 0; round < 2; round++) {
        pid_t waiter = FORK(REPORTS(epoll, -1, counter, EPOLLIN));
        let_others_block();
        OK(control(epoll, round ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, counter, EPOLLIN | EPOLLONESHOT));
        EXITS(waiter, 0);
    }
}

CASE(an_instance_is_readable_while_an_item_is_ready) {
    int inner = make_epoll(), outer = make_epoll(), edges = make_epoll();
    struct pipe pipe = make_pipe(0);
    struct pollfd entry = {.fd = inner, .events = POLLIN | POLLOUT};
    OK(add(inner, pipe.reader, EPOLLIN));
    OK(add(outer, inner, EPOLLIN));
    OK(add(edges, inner, EPOLLIN | EPOLLET));
    for (int round = 0; round < 3; round++) {
        EQUAL(poll(&entry, 1, 0), 0);
        QUIET(outer);
        pid_t writer = FORK(let_others_block(); notify(pipe));
        if (round == 0) EQUAL(poll(&entry, 1, -1), 1);
        if (round == 1) REPORTS(outer, -1, inner, EPOLLIN);
        EXITS(writer, 0);
        EQUAL(poll(&entry, 1, 0), 1);
        EQUAL(entry.revents, POLLIN);
        REPORTS(edges, 0, inner, EPOLLIN);
        QUIET(edges);
        notify(pipe);
        REPORTS(edges, 0, inner, EPOLLIN);
        REPORTS(inner, 0, pipe.reader, EPOLLIN);
        await(pipe);
        await(pipe);
    }
    notify(pipe);
    OK(close(inner));
    QUIET(outer);
}

CASE(nesting_is_limited) {
    int chain[6], counter = OK(eventfd(0, 0));
    for (int index = 0; index < COUNT(chain); index++) chain[index] = make_epoll();
    OK(add(chain[0], counter, EPOLLIN));
    for (int index = 1; index < 5; index++) OK(add(chain[index], chain[index - 1], EPOLLIN));
    FAILS(add(chain[0], chain[1], EPOLLIN), ELOOP);
    FAILS(add(chain[1], chain[4], EPOLLIN), ELOOP);
    FAILS(add(chain[5], chain[4], EPOLLIN), ELOOP);
    OK(eventfd_write(counter, 1));
    REPORTS(chain[4], 0, chain[3], EPOLLIN);
    // Ten chains of five may lead up from one description.
    for (int count = 1; count < 10; count++) OK(add(make_epoll(), chain[3], EPOLLIN));
    FAILS(add(chain[5], chain[3], EPOLLIN), EINVAL);
    QUIET(chain[5]);
}

CASE(a_ready_item_with_too_many_paths_is_refused) {
    int bottom = make_epoll(), inner = bottom;
    for (int depth = 1; depth < 5; depth++) {
        int outer = make_epoll();
        for (int ways = 0; ways < 2; ways++) OK(add(outer, OK(dup(inner)), EPOLLIN));
        inner = outer;
    }
    FAILS(add(bottom, OK(eventfd(1, 0)), EPOLLIN), EINVAL);
    QUIET(inner);
}

CASE(a_level_wakes_every_waiter) {
    int epoll = make_epoll(), counter = OK(eventfd(0, 0));
    pid_t waiters[6];
    OK(add(epoll, counter, EPOLLIN));
    for (int index = 0; index < COUNT(waiters); index++) waiters[index] = FORK(REPORTS(epoll, -1, counter, EPOLLIN));
    let_others_block();
    OK(eventfd_write(counter, 1));
    for (int index = 0; index < COUNT(waiters); index++) EXITS(waiters[index], 0);
}

static bool is_asleep(pid_t process) {
    return strstr(contents(formatted("/proc/%d/stat", process)), ") S ");
}

CASE(an_exclusive_event_stops_at_the_first_waiter) {
    int epolls[3] = {make_epoll(), make_epoll(), make_epoll()}, counter = OK(eventfd(0, 0));
    OK(add(epolls[0], counter, EPOLLIN | EPOLLEXCLUSIVE));
    OK(add(epolls[1], counter, EPOLLIN | EPOLLEXCLUSIVE));
    OK(add(epolls[2], counter, EPOLLIN));
    pid_t waiter = FORK(REPORTS(epolls[0], -1, counter, EPOLLIN));
    do let_others_block();
    while (!is_asleep(waiter));
    OK(eventfd_write(counter, 1));
    EXITS(waiter, 0);
    QUIET(epolls[1]);
    REPORTS(epolls[2], 0, counter, EPOLLIN);
    // With no one waiting, all hear of it.
    OK(eventfd_write(counter, 1));
    REPORTS(epolls[1], 0, counter, EPOLLIN);
}

static int shared_epoll, finished;
static struct pipe ring[4];
static atomic_int passes_left = 2000;

static void *pass_tokens(void *unused) {
    for (struct epoll_event found; OK(epoll_wait(shared_epoll, &found, 1, -1)) && found.data.fd != finished;) {
        int index = 0;
        while (ring[index].reader != found.data.fd) index++;
        for (char token; read(ring[index].reader, &token, 1) == 1;) {
            int left = --passes_left;
            if (left > 0) notify(ring[(index + 1) % COUNT(ring)]);
            // Three tokens go round, and this is the last of them.
            if (left == -2) OK(eventfd_write(finished, 1));
        }
        if (index % 2) OK(control(shared_epoll, EPOLL_CTL_MOD, ring[index].reader, EPOLLIN | EPOLLONESHOT));
    }
    return unused;
}

CASE(racing_threads_lose_no_wake_up) {
    pthread_t threads[4];
    OK(add(shared_epoll = make_epoll(), finished = OK(eventfd(0, 0)), EPOLLIN));
    for (int index = 0; index < COUNT(ring); index++) {
        ring[index] = make_pipe(O_NONBLOCK);
        OK(add(shared_epoll, ring[index].reader, EPOLLIN | (index % 2 ? EPOLLONESHOT : EPOLLET)));
    }
    for (int index = 0; index < COUNT(threads); index++) threads[index] = start_thread(pass_tokens, NULL);
    for (int index = 0; index < 3; index++) notify(ring[index]);
    for (int index = 0; index < COUNT(threads); index++) join_thread(threads[index]);
    EQUAL(passes_left, -2);
}

// A scan would make these 50 million looks.
CASE(one_of_ten_thousand_is_found) {
    enum { WATCHED = 10000 };
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){2 * WATCHED, 2 * WATCHED}));
    int epoll = make_epoll();
    for (int index = 0; index < WATCHED; index++) {
        int counter = OK(eventfd(0, 0));
        OK(add(epoll, counter, EPOLLIN | EPOLLET));
        OK(eventfd_write(counter, 1));
        REPORTS(epoll, -1, counter, EPOLLIN);
    }
}
