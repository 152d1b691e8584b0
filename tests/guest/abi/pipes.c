// Pipes and FIFOs, and waiting for them with poll and select.
#include "abi.h"

static long fill(int writer) {
    static const char page[PAGE];
    long total = 0;
    OK(fcntl(writer, F_SETFL, O_NONBLOCK));
    while (write(writer, page, PAGE) == PAGE) total += PAGE;
    EQUAL(errno, EAGAIN);
    return total;
}

static int ready(int descriptor, short events) {
    struct pollfd entry = {descriptor, events, 0};
    int count = OK(poll(&entry, 1, 0));
    EQUAL(count, entry.revents != 0);
    return entry.revents;
}

CASE(input_ends_when_the_last_writer_closes) {
    struct pipe pipe = make_pipe(0);
    pid_t child = FORK(let_others_block(); WRITES(pipe.writer, "last words"); let_others_block());
    OK(close(pipe.writer));
    READS(pipe.reader, "last words");
    READS(pipe.reader, "");
    EXITS(child, 0);
}

CASE(a_pipe_is_a_one_way_stream) {
    struct pipe pipe = make_pipe(0);
    char byte;
    EQUAL(read(pipe.reader, &byte, 0), 0);
    WRITES(pipe.writer, "one");
    WRITES(pipe.writer, "two");
    int waiting;
    OK(ioctl(pipe.reader, FIONREAD, &waiting));
    EQUAL(waiting, 6);
    FAILS(lseek(pipe.reader, 0, SEEK_SET), ESPIPE);
    FAILS(pread(pipe.reader, &byte, 1, 0), ESPIPE);
    FAILS(write(pipe.reader, "x", 1), EBADF);
    FAILS(read(pipe.writer, &byte, 1), EBADF);
    CHECK(S_ISFIFO(status_of_open(pipe.reader).st_mode));
    READS(pipe.reader, "onetwo");
}

CASE(writing_with_no_reader_raises_sigpipe) {
    struct pipe pipe = make_pipe(0);
    OK(close(pipe.reader));
    DIES(SIGPIPE, WRITES(pipe.writer, "x"));
    handle(SIGPIPE, count_signal, 0);
    FAILS(write(pipe.writer, "x", 1), EPIPE);
    EQUAL(caught[SIGPIPE], 1);
}

CASE(a_blocked_writer_wakes_when_the_reader_leaves) {
    struct pipe pipe = make_pipe(0);
    fill(pipe.writer);
    OK(fcntl(pipe.writer, F_SETFL, 0));
    pid_t writer = FORK(OK(close(pipe.reader)); WRITES(pipe.writer, "x"));
    let_others_block();
    OK(close(pipe.reader));
    KILLED(writer, SIGPIPE);
}

CASE(non_blocking_ends_never_wait) {
    struct pipe pipe = make_pipe(O_NONBLOCK);
    char *bytes = PRIVATE_MEMORY(MIB);
    FAILS(read(pipe.reader, bytes, 1), EAGAIN);
    EQUAL(fill(pipe.writer), 65536);
    EQUAL(read(pipe.reader, bytes, 100), 100);
    FAILS(write(pipe.writer, bytes, PIPE_BUF), EAGAIN);
    EQUAL(read(pipe.reader, bytes, MIB), 65536 - 100);
    EQUAL(write(pipe.writer, bytes, MIB), 65536);
}

CASE(a_long_write_arrives_whole_and_in_order) {
    struct pipe pipe = make_pipe(0);
    char *sent = PRIVATE_MEMORY(MIB), *received = PRIVATE_MEMORY(2 * MIB);
    for (long index = 0; index < MIB; index++) sent[index] = index % 251;
    pid_t writer = FORK(EQUAL(write(pipe.writer, sent, MIB), MIB));
    OK(close(pipe.writer));
    long total = 0;
    for (long got; (got = OK(read(pipe.reader, received + total, 7001))) > 0;) total += got;
    EQUAL(total, MIB);
    EQUAL(memcmp(sent, received, MIB), 0);
    EXITS(writer, 0);
}

CASE(an_interrupted_write_reports_its_progress) {
    struct pipe pipe = make_pipe(0);
    char *bytes = PRIVATE_MEMORY(MIB);
    start_ticks(count_signal, SA_RESTART);
    long written = OK(write(pipe.writer, bytes, MIB));
    BETWEEN(written, 1, 65536);
    EQUAL(read(pipe.reader, bytes, MIB), written);
}

CASE(short_writes_are_atomic) {
    enum { WRITERS = 4, RECORDS = 40, SIZE = PIPE_BUF - 96 };
    struct pipe pipe = make_pipe(0);
    char record[SIZE];
    pid_t children[WRITERS];
    for (int writer = 0; writer < WRITERS; writer++)
        children[writer] = FORK({
            memset(record, writer, SIZE);
            struct iovec halves[] = {{record, SIZE / 2}, {record, SIZE / 2}};
            for (int count = 0; count < RECORDS; count++)
                EQUAL(count % 2 ? write(pipe.writer, record, SIZE) : writev(pipe.writer, halves, 2), SIZE);
        });
    for (int count = 0; count < WRITERS * RECORDS; count++) {
        for (long got = 0; got < SIZE; got += SIZE / 4) EQUAL(read(pipe.reader, record + got, SIZE / 4), SIZE / 4);
        FILLED(record, record[0], SIZE);
    }
    for (int writer = 0; writer < WRITERS; writer++) EXITS(children[writer], 0);
}

CASE(opening_a_fifo_waits_for_the_other_end) {
    OK(mkfifo("fifo", 0644));
    pid_t writer = FORK(WRITES(OK(open("fifo", O_WRONLY)), "writer first"));
    let_others_block();
    SAME_TEXT(contents("fifo"), "writer first");
    EXITS(writer, 0);
    pid_t reader = FORK(SAME_TEXT(contents("fifo"), "reader first"));
    let_others_block();
    IN_CHILD(WRITES(OK(open("fifo", O_WRONLY)), "reader first"));
    EXITS(reader, 0);
    start_ticks(count_signal, 0);
    FAILS(open("fifo", O_RDONLY), EINTR);
}

CASE(a_fifo_opens_without_blocking_and_forgets_when_closed) {
    OK(mkfifo("fifo", 0644));
    FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    int reader = OK(open("fifo", O_RDONLY | O_NONBLOCK));
    READS(reader, "");
    EQUAL(ready(reader, POLLIN), 0);
    int writer = OK(open("fifo", O_WRONLY | O_NONBLOCK));
    WRITES(writer, "lost");
    OK(close(writer));
    EQUAL(ready(reader, POLLIN), POLLIN | POLLHUP);
    OK(close(reader));
    EQUAL(ready(OK(open("fifo", O_RDWR)), POLLIN | POLLOUT), POLLOUT);
}

CASE(poll_reports_each_state) {
    struct pipe pipe = make_pipe(0);
    EQUAL(ready(pipe.reader, POLLIN), 0);
    EQUAL(ready(pipe.writer, POLLIN | POLLOUT), POLLOUT);
    fill(pipe.writer);
    EQUAL(ready(pipe.reader, POLLIN | POLLOUT), POLLIN);
    EQUAL(ready(pipe.writer, POLLOUT), 0);
    OK(close(pipe.reader));
    EQUAL(ready(pipe.writer, 0), POLLERR);
    EQUAL(ready(pipe.reader, POLLIN), POLLNVAL);
    EQUAL(ready(-1, POLLIN), 0);
    pipe = make_pipe(0);
    OK(close(pipe.writer));
    EQUAL(ready(pipe.reader, POLLIN), POLLHUP);
    EQUAL(ready(make_file("file", ""), POLLIN | POLLOUT), POLLIN | POLLOUT);
}

CASE(poll_wakes_for_data_and_for_room) {
    struct pipe quiet = make_pipe(0), busy = make_pipe(0);
    struct pollfd entries[] = {{quiet.reader, POLLIN, 0}, {busy.reader, POLLIN, 0}};
    EQUAL(poll(entries, 2, 10), 0);
    pid_t child = FORK(let_others_block(); notify(busy));
    EQUAL(poll(entries, 2, -1), 1);
    EQUAL(entries[0].revents, 0);
    EQUAL(entries[1].revents, POLLIN);
    EXITS(child, 0);
    fill(busy.writer);
    child = FORK(let_others_block(); OK(read(busy.reader, PRIVATE_MEMORY(MIB), MIB)));
    EQUAL(poll(&(struct pollfd){busy.writer, POLLOUT, 0}, 1, -1), 1);
    EXITS(child, 0);
}

CASE(poll_loses_no_wake_up) {
    enum { ROUNDS = 1000 };
    struct pipe there = make_pipe(O_NONBLOCK), back = make_pipe(O_NONBLOCK);
    pid_t child = FORK(for (int round = 0; round < ROUNDS; round++) {
        EQUAL(poll(&(struct pollfd){there.reader, POLLIN, 0}, 1, -1), 1);
        await(there);
        notify(back);
    });
    for (int round = 0; round < ROUNDS; round++) {
        notify(there);
        EQUAL(poll(&(struct pollfd){back.reader, POLLIN, 0}, 1, -1), 1);
        await(back);
    }
    EXITS(child, 0);
}

CASE(select_keeps_only_ready_descriptors) {
    struct pipe quiet = make_pipe(0), busy = make_pipe(0);
    int high = OK(dup2(busy.reader, 700));
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(quiet.reader, &readable);
    struct timeval timeout = {0, 10000};
    EQUAL(select(high + 1, &readable, NULL, NULL, &timeout), 0);
    CHECK(!FD_ISSET(quiet.reader, &readable) && !timerisset(&timeout));
    FD_SET(quiet.reader, &readable);
    FD_SET(high, &readable);
    pid_t child = FORK(let_others_block(); notify(busy));
    EQUAL(select(high + 1, &readable, NULL, NULL, NULL), 1);
    CHECK(FD_ISSET(high, &readable) && !FD_ISSET(quiet.reader, &readable));
    EXITS(child, 0);
    OK(close(high));
    FAILS(select(high + 1, &readable, NULL, NULL, NULL), EBADF);
    FAILS(select(-1, NULL, NULL, NULL, NULL), EINVAL);
}

CASE(ppoll_and_pselect_swap_the_mask_while_waiting) {
    sigset_t none;
    sigemptyset(&none);
    handle(SIGUSR1, count_signal, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGUSR1);
    OK(raise(SIGUSR1));
    FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    OK(raise(SIGUSR1));
    EQUAL(caught[SIGUSR1], 1);
    FAILS(pselect(0, NULL, NULL, NULL, NULL, &none), EINTR);
    OK(raise(SIGUSR1));
    EQUAL(caught[SIGUSR1], 2);
}

static void *open_the_fifo(void *failures) {
    int fd = open("fifo", O_RDONLY);
    if (fd >= 0)
        close(fd);
    else
        atomic_fetch_add((atomic_int *)failures, errno != ENOMEM);
    return NULL;
}

// More threads sleep in one service than it has stacks for. Some may be refused, but the service must stay usable.
CASE(a_crowd_that_waits_for_a_fifo_does_not_lock_others_out) {
    static pthread_t threads[1700];
    atomic_int failures = 0;
    pthread_attr_t small;
    pthread_attr_init(&small);
    EQUAL(pthread_attr_setstacksize(&small, 128 << 10), 0);
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}));
    OK(mkfifo("fifo", 0600));
    for (size_t index = 0; index < sizeof threads / sizeof *threads; index++)
        EQUAL(pthread_create(&threads[index], &small, open_the_fifo, &failures), 0);
    let_others_block();
    OK(open("fifo", O_RDWR));
    for (size_t index = 0; index < sizeof threads / sizeof *threads; index++)
        EQUAL(pthread_join(threads[index], NULL), 0);
    EQUAL(failures, 0);
}
