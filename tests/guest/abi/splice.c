// Moving bytes between descriptors: splice, tee, vmsplice and copy_file_range; and the flags of single transfers.
#include "abi.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

static int unread(int descriptor) {
    int count;
    OK(ioctl(descriptor, FIONREAD, &count));
    return count;
}

static struct pipe make_full_pipe(void) {
    static char page[PAGE];
    struct pipe pipe = make_pipe(0);
    OK(fcntl(pipe.writer, F_SETPIPE_SZ, PAGE));
    EQUAL(write(pipe.writer, page, PAGE), PAGE);
    return pipe;
}

CASE(bytes_go_from_a_file_through_pipes_to_a_file) {
    int source = make_file("source", "0123456789"), target = make_file("target", "......");
    struct pipe first = make_pipe(0), second = make_pipe(0);
    off_t offset = 6;
    EQUAL(splice(source, &offset, first.writer, NULL, 100, SPLICE_F_MOVE | SPLICE_F_MORE), 4);
    EQUAL(offset, 10);
    EQUAL(splice(source, &offset, first.writer, NULL, 100, 0), 0);
    EQUAL(splice(source, NULL, first.writer, NULL, 2, 0), 2);
    READS(source, "23456789");
    EQUAL(splice(first.reader, NULL, second.writer, NULL, 5, 0), 5);
    READS(first.reader, "1");
    EQUAL(splice(second.reader, NULL, target, NULL, 2, 0), 2);
    offset = 4;
    EQUAL(splice(second.reader, NULL, target, &offset, 100, 0), 3);
    EQUAL(offset, 7);
    EQUAL(lseek(target, 0, SEEK_CUR), 2);
    SAME_TEXT(contents("target"), "67..890");
    OK(close(second.writer));
    EQUAL(splice(second.reader, NULL, target, NULL, 100, 0), 0);
}

CASE(splice_checks_its_ends) {
    int file = make_file("file", "data");
    struct pipe pipe = make_pipe(0);
    WRITES(pipe.writer, "data");
    EQUAL(splice(-1, NULL, -1, NULL, 0, 0), 0);
    FAILS(splice(pipe.reader, NULL, file, NULL, 1, 0x100), EINVAL);
    FAILS(splice(file, NULL, make_file("other", ""), NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, NULL, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, &(off_t){0}, file, NULL, 1, 0), ESPIPE);
    FAILS(splice(file, NULL, pipe.reader, NULL, 1, 0), EBADF);
    FAILS(splice(file, &(off_t){-1}, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, NULL, OK(open("file", O_WRONLY | O_APPEND)), NULL, 1, 0), EINVAL);
    FAILS(splice(pipe.reader, NULL, OK(eventfd(0, 0)), NULL, 8, 0), EINVAL);
    FAILS(splice(OK(open(".", O_RDONLY)), NULL, pipe.writer, NULL, 1, 0), EINVAL);
    FAILS(sendfile(file, pipe.reader, NULL, 1), EINVAL);
    READS(pipe.reader, "data");
    handle(SIGPIPE, count_signal, 0);
    OK(close(pipe.reader));
    FAILS(splice(file, NULL, pipe.writer, NULL, 1, 0), EPIPE);
    EQUAL(caught[SIGPIPE], 1);
    READS(file, "data");
}

CASE(a_target_that_takes_nothing_loses_nothing) {
    int file = make_file("file", "data");
    struct pipe source = make_pipe(0), full = make_full_pipe();
    FAILS(splice(source.reader, NULL, file, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    WRITES(source.writer, "kept");
    FAILS(splice(source.reader, NULL, full.writer, NULL, 4, SPLICE_F_NONBLOCK), EAGAIN);
    FAILS(splice(file, NULL, full.writer, NULL, 4, SPLICE_F_NONBLOCK), EAGAIN);
    start_ticks(count_signal, 0);
    FAILS(splice(source.reader, NULL, full.writer, NULL, 4, 0), EINTR);
    stop_ticks();
    READS(source.reader, "kept");
    READS(file, "data");
}

CASE(splice_waits_for_data_and_for_room) {
    struct pipe source = make_pipe(0), full = make_full_pipe();
    char page[PAGE];
    pid_t mover = FORK(EQUAL(splice(source.reader, NULL, full.writer, NULL, 100, 0), 4));
    let_others_block();
    WRITES(source.writer, "late");
    let_others_block();
    EQUAL(read(full.reader, page, PAGE), PAGE);
    EXITS(mover, 0);
    READS(full.reader, "late");
}

CASE(a_pipe_is_filled_without_waiting_for_more_room) {
    int file = make_filled_file("file", 'x', 200000);
    struct pipe pipe = make_pipe(0), other = make_pipe(0);
    EQUAL(splice(file, NULL, pipe.writer, NULL, MIB, 0), 65536);
    EQUAL(sendfile(other.writer, file, NULL, MIB), 65536);
    EQUAL(lseek(file, 0, SEEK_CUR), 2 * 65536);
    EQUAL(splice(pipe.reader, NULL, OK(open("/dev/null", O_WRONLY)), NULL, MIB, 0), 65536);
    EQUAL(splice(OK(open("/dev/zero", O_RDONLY)), NULL, pipe.writer, NULL, 10, 0), 10);
}

CASE(racing_splices_move_each_byte_once) {
    enum { BYTES = 20000 };
    struct pipe pipe = make_pipe(0);
    pid_t movers[3];
    for (int index = 0; index < COUNT(movers); index++)
        movers[index] = FORK({
            int target = make_file(formatted("%d", index), "");
            OK(close(pipe.writer));
            while (OK(splice(pipe.reader, NULL, target, NULL, 37, 0))) continue;
        });
    static char bytes[BYTES];
    EQUAL(write(pipe.writer, bytes, BYTES), BYTES);
    OK(close(pipe.writer));
    long total = 0;
    for (int index = 0; index < COUNT(movers); index++) {
        EXITS(movers[index], 0);
        total += status_of(formatted("%d", index)).st_size;
    }
    EQUAL(total, BYTES);
}

CASE(tee_copies_without_taking) {
    struct pipe source = make_pipe(0), target = make_pipe(0);
    FAILS(tee(source.reader, target.writer, 1, SPLICE_F_NONBLOCK), EAGAIN);
    WRITES(source.writer, "twice");
    EQUAL(tee(source.reader, target.writer, 2, 0), 2);
    EQUAL(tee(source.reader, target.writer, INT_MAX, 0), 5);
    FAILS(tee(source.reader, source.writer, 1, 0), EINVAL);
    FAILS(tee(source.reader, make_file("file", ""), 1, 0), EINVAL);
    READS(target.reader, "twtwice");
    READS(source.reader, "twice");
    OK(close(source.writer));
    EQUAL(tee(source.reader, target.writer, 1, 0), 0);
}

CASE(vmsplice_moves_memory_either_way) {
    struct pipe pipe = make_pipe(0);
    char head[3] = "", tail[9] = "";
    struct iovec out[] = {{"abc", 3}, {"defg", 4}}, in[] = {{head, 2}, {tail, 8}};
    FAILS(vmsplice(pipe.reader, in, 2, SPLICE_F_NONBLOCK), EAGAIN);
    EQUAL(vmsplice(pipe.writer, out, 2, 0), 7);
    EQUAL(vmsplice(pipe.reader, in, 2, 0), 7);
    SAME_TEXT(head, "ab");
    SAME_TEXT(tail, "cdefg");
    FAILS(vmsplice(make_file("file", ""), out, 2, 0), EBADF);
    EQUAL(vmsplice(pipe.writer, &(struct iovec){PRIVATE_MEMORY(MIB), MIB}, 1, 0), 65536);
    EQUAL(unread(pipe.reader), 65536);
}

CASE(a_range_is_copied_between_files) {
    int source = make_file("source", "0123456789"), target = make_file("target", "");
    off_t from = 7, to = 3;
    EQUAL(copy_file_range(source, NULL, target, NULL, 3, 0), 3);
    EQUAL(copy_file_range(source, &from, target, &to, 100, 0), 3);
    EQUAL(from, 10);
    EQUAL(to, 6);
    EQUAL(copy_file_range(source, &from, target, &to, 100, 0), 0);
    READS(target, "789");
    SAME_TEXT(contents("target"), "012789");
    EQUAL(copy_file_range(source, &(off_t){0}, source, &(off_t){10}, 100, 0), 10);
    SAME_TEXT(contents("source"), "01234567890123456789");
    EQUAL(copy_file_range(make_filled_file("large", 'x', 100000), NULL, target, NULL, SSIZE_MAX, 0), 100000);

    FAILS(copy_file_range(source, &(off_t){0}, source, &(off_t){4}, 5, 0), EINVAL);
    FAILS(copy_file_range(source, NULL, target, NULL, 1, 1), EINVAL);
    FAILS(copy_file_range(source, NULL, make_pipe(0).writer, NULL, 1, 0), EINVAL);
    FAILS(copy_file_range(OK(open(".", O_RDONLY)), NULL, target, NULL, 1, 0), EISDIR);
    FAILS(copy_file_range(source, NULL, OK(open("target", O_WRONLY | O_APPEND)), NULL, 1, 0), EBADF);
    FAILS(copy_file_range(source, NULL, target, NULL, SIZE_MAX, 0), EOVERFLOW);
    FAILS(copy_file_range(OK(open("/proc/self/stat", O_RDONLY)), NULL, target, NULL, 1, 0), EXDEV);
}

CASE(a_signal_cuts_a_huge_sendfile_short) {
    int zero = OK(open("/dev/zero", O_RDONLY)), null = OK(open("/dev/null", O_WRONLY));
    const long most = INT_MAX & -PAGE;
    long sent;
    start_ticks(count_signal, 0);
    do sent = sendfile(null, zero, NULL, most);
    while (sent == most || (sent == -1 && errno == EINTR));
    BETWEEN(sent, 1, most - 1);
}

CASE(flags_apply_to_one_transfer) {
    enum { NO_APPEND = 0x20 };
    int file = make_file("file", "0123");
    char bytes[4] = "";
    struct iovec out = {"x", 1}, in = {bytes, 3};
    EQUAL(pwritev2(file, &out, 1, -1, RWF_DSYNC), 1);
    EQUAL(pwritev2(file, &out, 1, 1, RWF_APPEND), 1);
    EQUAL(pwritev2(OK(open("file", O_WRONLY | O_APPEND)), &out, 1, 2, NO_APPEND), 1);
    SAME_TEXT(contents("file"), "x1x3x");
    EQUAL(preadv2(file, &in, 1, -1, RWF_HIPRI), 3);
    SAME_TEXT(bytes, "1x3");
    FAILS(pwritev2(file, &out, 1, 0, RWF_APPEND | NO_APPEND), EINVAL);
    FAILS(syscall(SYS_preadv2, file, &in, 1, 0L, 0L, 1 << 20), EOPNOTSUPP);
    FAILS(preadv2(file, &in, 1, -2, 0), EINVAL);
    FAILS(preadv2(make_pipe(0).reader, &in, 1, -1, RWF_NOWAIT), EAGAIN);
    FAILS(preadv2(OK(eventfd(0, 0)), &(struct iovec){&(uint64_t){0}, 8}, 1, -1, RWF_NOWAIT), EAGAIN);
}

CASE(reading_ahead_leaves_the_position) {
    int file = make_file("file", "data");
    OK(readahead(file, 0, MIB));
    READS(file, "data");
    FAILS(readahead(OK(open("file", O_WRONLY)), 0, 1), EBADF);
    FAILS(readahead(make_pipe(0).reader, 0, 1), EINVAL);
}

CASE(a_splice_leaves_the_next_datagram_whole) {
    static char datagram[1000];
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    for (int count = 0; count < 2; count++) EQUAL(write(ends[0], datagram, sizeof datagram), sizeof datagram);
    EQUAL(splice(ends[1], NULL, make_pipe(0).writer, NULL, 1500, 0), sizeof datagram);
    EQUAL(recv(ends[1], datagram, sizeof datagram, MSG_DONTWAIT), sizeof datagram);
}

CASE(a_splice_that_moves_nothing_is_no_edge) {
    struct pipe source = make_pipe(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    int epoll = OK(epoll_create1(0));
    WRITES(source.writer, "data");
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, source.reader, &event));
    EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
    FAILS(splice(source.reader, NULL, make_full_pipe().writer, NULL, 4, SPLICE_F_NONBLOCK), EAGAIN);
    EQUAL(tee(source.reader, make_pipe(0).writer, 4, 0), 4);
    EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
}
