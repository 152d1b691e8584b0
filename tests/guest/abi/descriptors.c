// Descriptor tables, open descriptions and record locks.
#include "abi.h"

CASE(the_lowest_free_number_is_used) {
    int first = make_file("file", ""), second = OK(dup(first));
    OK(close(first));
    FAILS(close(first), EBADF);
    FAILS(dup(first), EBADF);
    EQUAL(dup(second), first);
    EQUAL(fcntl(first, F_DUPFD, 200), 200);
    EQUAL(fcntl(first, F_DUPFD_CLOEXEC, 200), 201);
    EQUAL(fcntl(200, F_GETFD), 0);
    EQUAL(fcntl(201, F_GETFD), FD_CLOEXEC);
    FAILS(fcntl(first, F_DUPFD, -1), EINVAL);
    FAILS(fcntl(first, 9999), EINVAL);
}

CASE(duplicates_share_offset_and_status_flags) {
    make_file("file", "0123456789");
    int file = OK(open("file", O_RDWR | O_CLOEXEC)), copy = OK(dup(file)), separate = OK(open("file", O_RDONLY));
    const int shown = O_ACCMODE | O_APPEND | O_NONBLOCK | O_CLOEXEC;
    EQUAL(fcntl(copy, F_GETFD), 0);
    IN_CHILD(OK(lseek(file, 7, SEEK_SET)); OK(fcntl(file, F_SETFL, O_APPEND | O_NONBLOCK)); OK(close(copy)));
    READS(copy, "789");
    EQUAL(fcntl(copy, F_GETFL) & shown, O_RDWR | O_APPEND | O_NONBLOCK);
    EQUAL(fcntl(separate, F_GETFL) & shown, O_RDONLY);
    OK(lseek(copy, 0, SEEK_SET));
    WRITES(copy, "!");
    READS(separate, "0123456789!");
}

CASE(dup2_closes_what_it_replaces) {
    int file = make_file("file", "data");
    struct pipe pipe = make_pipe(O_CLOEXEC);
    FAILS(dup2(999, pipe.writer), EBADF);
    EQUAL(dup2(file, pipe.writer), pipe.writer);
    READS(pipe.reader, "");
    READS(pipe.writer, "data");
    EQUAL(fcntl(pipe.writer, F_GETFD), 0);
    EQUAL(dup2(file, file), file);
    FAILS(dup3(file, file, 0), EINVAL);
    EQUAL(dup3(file, 100, O_CLOEXEC), 100);
    EQUAL(fcntl(100, F_GETFD), FD_CLOEXEC);
}

CASE(the_limit_on_descriptors_is_enforced) {
    int file = make_file("file", ""), last = file;
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
    while (last < 31) last = OK(dup(file));
    FAILS(dup(file), EMFILE);
    FAILS(creat("new", 0644), EMFILE);
    FAILS(access("new", F_OK), ENOENT);
    FAILS(dup2(file, 32), EBADF);
    OK(close(31));
    int ends[2];
    FAILS(pipe(ends), EMFILE);
    EQUAL(dup(file), 31);
}

CASE(a_million_descriptors_can_be_numbered_and_polled) {
    enum { MOST = 1 << 20, LAST = MOST - 1 };
    struct pipe pipe = make_pipe(0);
    FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST + 1, MOST + 1}), EPERM);
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST, MOST}));
    EQUAL(dup2(pipe.writer, LAST), LAST);
    FAILS(fcntl(LAST, F_DUPFD, LAST), EMFILE);
    static uint64_t set[MOST / 64] = {[LAST / 64] = 1UL << 63};
    EQUAL(select(MOST, NULL, (fd_set *)set, NULL, NULL), 1);
    EQUAL(poll(&(struct pollfd){.fd = LAST, .events = POLLOUT}, 1, -1), 1);
    FAILS(syscall(SYS_ppoll, set, MOST + 1, NULL, NULL, 8), EINVAL);
}

CASE(a_range_is_closed_or_marked) {
    int file = make_file("file", "");
    for (int number = 60; number < 70; number++) OK(dup2(file, number));
    OK(close_range(62, 65, 0));
    OK(close_range(61, 66, CLOSE_RANGE_CLOEXEC));
    const int expected[] = {0, FD_CLOEXEC, -1, -1, -1, -1, FD_CLOEXEC, 0};
    for (int index = 0; index < COUNT(expected); index++) EQUAL(fcntl(60 + index, F_GETFD), expected[index]);
    OK(close_range(67, UINT_MAX, 0));
    FAILS(close(69), EBADF);
    FAILS(close_range(5, 4, 0), EINVAL);
    FAILS(close_range(4, 5, 1), EINVAL);
}

static void *close_privately(void *number) {
    OK(close_range((long)number, (long)number, CLOSE_RANGE_UNSHARE));
    FAILS(close((long)number), EBADF);
    return NULL;
}

CASE(a_range_can_be_closed_for_one_thread) {
    long file = make_file("file", "kept");
    join_thread(start_thread(close_privately, (void *)file));
    READS(file, "kept");
}

CASE(requests_that_every_file_answers) {
    enum { DUPLICATE_QUERY = 1027, BLOCK_SIZE_REQUEST = 2 };
    int file = make_file("file", "data"), block_size;
    long size;
    EQUAL(fcntl(file, DUPLICATE_QUERY, OK(dup(file))), 1);
    EQUAL(fcntl(file, DUPLICATE_QUERY, OK(open("file", O_RDONLY))), 0);
    OK(ioctl(file, FIOCLEX));
    EQUAL(fcntl(file, F_GETFD), FD_CLOEXEC);
    OK(ioctl(file, FIONCLEX));
    EQUAL(fcntl(file, F_GETFD), 0);
    OK(ioctl(file, FIONBIO, &(int){1}));
    EQUAL(fcntl(file, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
    OK(ioctl(file, BLOCK_SIZE_REQUEST, &block_size));
    EQUAL(block_size, PAGE);
    OK(ioctl(file, FIOQSIZE, &size));
    EQUAL(size, PAGE);
    FAILS(ioctl(make_pipe(0).reader, FIOQSIZE, &size), ENOTTY);
}

#ifdef SYS_select
CASE(the_older_calls_work) {
    int ends[2];
    OK(syscall(SYS_pipe, ends));
    EQUAL(syscall(SYS_dup2, ends[1], 40), 40);
    WRITES(40, "x");
    uint64_t set = 1UL << ends[0] | 1UL << 40;
    EQUAL(syscall(SYS_select, 41, &set, NULL, NULL, NULL), 1);
    EQUAL(set, 1UL << ends[0]);
    EQUAL(syscall(SYS_poll, &(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1), 1);
}
#endif

static int lock(int file, int command, short type, off_t start, off_t length) {
    return fcntl(file, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

CASE(record_locks_conflict_by_range_and_type) {
    int file = make_file("file", "");
    OK(lock(file, F_SETLK, F_WRLCK, 10, 10));
    OK(lock(file, F_SETLK, F_RDLCK, 100, 0));
    IN_CHILD({
        OK(lock(file, F_SETLK, F_WRLCK, 0, 10));
        OK(lock(file, F_SETLK, F_WRLCK, 20, 80));
        FAILS(lock(file, F_SETLK, F_RDLCK, 19, 1), EAGAIN);
        OK(lock(file, F_SETLK, F_RDLCK, 100, 10));
        FAILS(lock(file, F_SETLK, F_WRLCK, GIB, 1), EAGAIN);
    });
    OK(lock(file, F_SETLK, F_WRLCK, 0, 0));
    FAILS(lock(OK(open("file", O_RDONLY)), F_SETLK, F_WRLCK, 0, 1), EBADF);
    FAILS(lock(file, F_SETLK, F_WRLCK, -1, 1), EINVAL);
}

CASE(record_locks_merge_and_split) {
    int file = make_file("file", "");
    OK(lock(file, F_SETLK, F_WRLCK, 0, 50));
    OK(lock(file, F_SETLK, F_WRLCK, 50, 50));
    OK(lock(file, F_SETLK, F_UNLCK, 20, 10));
    IN_CHILD({
        struct flock query = {.l_type = F_RDLCK, .l_start = 20, .l_len = 10};
        OK(fcntl(file, F_GETLK, &query));
        EQUAL(query.l_type, F_UNLCK);
        query = (struct flock){.l_type = F_RDLCK, .l_start = 25};
        OK(fcntl(file, F_GETLK, &query));
        EQUAL(query.l_type, F_WRLCK);
        EQUAL(query.l_start, 30);
        EQUAL(query.l_len, 70);
        EQUAL(query.l_pid, getppid());
    });
}

CASE(closing_any_descriptor_releases_record_locks) {
    int file = make_file("file", "");
    OK(lock(file, F_SETLK, F_WRLCK, 0, 0));
    IN_CHILD(OK(close(file)));
    IN_CHILD(FAILS(lock(file, F_SETLK, F_WRLCK, 0, 0), EAGAIN));
    OK(close(OK(dup(file))));
    IN_CHILD(OK(lock(file, F_SETLK, F_WRLCK, 0, 0)));
    OK(lock(file, F_SETLK, F_WRLCK, 0, 0));
    OK(close(OK(open("file", O_RDONLY))));
    IN_CHILD(OK(lock(file, F_SETLK, F_WRLCK, 0, 0)));
}

CASE(a_lock_waiter_sleeps_until_release_or_a_signal) {
    int file = make_file("file", "");
    OK(lock(file, F_SETLK, F_WRLCK, 0, 0));
    IN_CHILD(start_ticks(count_signal, 0); FAILS(lock(file, F_SETLKW, F_RDLCK, 0, 1), EINTR));
    pid_t waiter = FORK(OK(lock(file, F_SETLKW, F_RDLCK, 0, 1)); SAME_TEXT(contents("file"), "finished"));
    let_others_block();
    WRITES(file, "finished");
    OK(close(file));
    EXITS(waiter, 0);
}
