// Calls that share their work with a sibling, which the other cases or the C library prefer.
#include "abi.h"

CASE(nanosleep_lasts_as_long_as_asked) {
    long before = nanoseconds(CLOCK_MONOTONIC);
    OK(syscall(SYS_nanosleep, &(struct timespec){0, 2000000}, NULL));
    CHECK(nanoseconds(CLOCK_MONOTONIC) - before >= 2000000);
    FAILS(syscall(SYS_nanosleep, &(struct timespec){0, 1000000000}, NULL), EINVAL);
}

CASE(ppoll_reports_what_is_ready) {
    struct pipe pipe = make_pipe(0);
    struct pollfd reader = {pipe.reader, POLLIN, 0};
    EQUAL(ppoll(&reader, 1, &(struct timespec){0, 0}, NULL), 0);
    notify(pipe);
    EQUAL(ppoll(&reader, 1, NULL, NULL), 1);
    EQUAL(reader.revents, POLLIN);
}

CASE(vectors_at_an_offset_leave_the_position) {
    int file = make_file("file", "0123456");
    EQUAL(pwritev(file, (struct iovec[]){{"ab", 2}, {"c", 1}}, 2, 2), 3);
    char first[3] = "", second[4] = "";
    EQUAL(preadv(file, (struct iovec[]){{first, 2}, {second, 3}}, 2, 1), 5);
    SAME_TEXT(first, "1a");
    SAME_TEXT(second, "bc5");
    READS(file, "01abc56");
}
