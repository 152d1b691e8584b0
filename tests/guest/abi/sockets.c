// What sockets of every family have in common.
#include "sockets.h"

#define FOR_EACH_STREAM(pair)                                                                                          \
    for (struct pair pair##s[] = {unix_pair(SOCK_STREAM), tcp_pair()}, *pair = pair##s; pair < pair##s + 2; pair++)

CASE(a_socket_is_a_descriptor_with_a_node) {
    int made = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    struct stat status = status_of_open(made);
    EQUAL(status.st_mode, S_IFSOCK | 0777);
    const char *target = link_target(formatted("/proc/self/fd/%d", made));
    SAME_TEXT(target, formatted("socket:[%ld]", (long)status.st_ino));
    EQUAL(fcntl(made, F_GETFL), O_RDWR | O_NONBLOCK);
    EQUAL(fcntl(made, F_GETFD), FD_CLOEXEC);
    FAILS(lseek(made, 0, SEEK_SET), ESPIPE);
    FAILS(pread(made, &status, 1, 0), ESPIPE);
    FAILS(ioctl(made, TCGETS, &status), ENOTTY);
}

CASE(what_does_not_exist_is_refused) {
    FAILS(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
    FAILS(socket(1000, SOCK_STREAM, 0), EAFNOSUPPORT);
    FAILS(socket(AF_INET, SOCK_STREAM | 0x100, 0), EINVAL);
    FAILS(socket(AF_INET, 15, 0), EINVAL);
    FAILS(socket(AF_INET, SOCK_RDM, 0), ESOCKTNOSUPPORT);
    FAILS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    FAILS(socket(AF_UNIX, SOCK_STREAM, 6), EPROTONOSUPPORT);
    FAILS(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){0}), EOPNOTSUPP);
    FAILS(listen(make_pipe(0).reader, 1), ENOTSOCK);
    FAILS(listen(999, 1), EBADF);
    FAILS(shutdown(unix_pair(SOCK_STREAM).near, 3), EINVAL);
}

CASE(bad_memory_loses_nothing) {
    char *bad = MAP(PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FAILS(socketpair(AF_UNIX, SOCK_STREAM, 0, (int *)bad), EFAULT);
    FOR_EACH_STREAM(pair) {
        FAILS(send(pair->near, bad, 4, 0), EFAULT);
        FAILS(send(pair->near, bad, PAGE, 0), EFAULT);
        FAILS(sendmsg(pair->near, (struct msghdr *)bad, 0), EFAULT);
        FAILS(sendmsg(pair->near, &(struct msghdr){.msg_iovlen = 1025}, 0), EMSGSIZE);
        FAILS(connect(pair->near, (struct sockaddr *)bad, 16), EFAULT);
        FAILS(connect(pair->near, (struct sockaddr *)bad, 129), EINVAL);
        FAILS(getsockname(pair->near, (struct sockaddr *)bad, &(socklen_t){-1}), EINVAL);
        WRITES(pair->near, "kept");
        FAILS(recv(pair->far, bad, 4, 0), EFAULT);
        FAILS(recv(pair->far, bad, PAGE, 0), EFAULT);
        READS(pair->far, "kept");
    }
}

CASE(a_stream_carries_megabytes_in_order) {
    const long words = 3 * MIB / sizeof(int), size = words * sizeof(int);
    FOR_EACH_STREAM(pair) {
        int *numbers = (int *)PRIVATE_MEMORY(size);
        pid_t writer = FORK({
            for (long index = 0; index < words; index++) numbers[index] = index;
            struct iovec parts[] = {{numbers, 12}, {numbers + 3, 40000}, {numbers + 10003, size - 40012}};
            EQUAL(writev(pair->near, parts, 3), size);
        });
        EQUAL(recv(pair->far, numbers, 100, MSG_WAITALL), 100);
        EQUAL(recv(pair->far, numbers + 25, size - 100, MSG_WAITALL), size - 100);
        EXITS(writer, 0);
        long index = 0;
        while (index < words && numbers[index] == index) index++;
        EQUAL(index, words);
    }
}

CASE(peeking_and_scattering_cross_writes) {
    FOR_EACH_STREAM(pair) {
        static char first[10000], second[10000];
        memset(first, 'x', sizeof first);
        EQUAL(write(pair->near, first, sizeof first), sizeof first);
        WRITES(pair->near, "end");
        struct iovec parts[] = {{first, sizeof first}, {second, sizeof second}};
        while (measured(pair->far, FIONREAD) < 10003) sched_yield();
        EQUAL(recvmsg(pair->far, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_PEEK), 10003);
        SAME_TEXT(second, "end");
        parts[0].iov_len -= 2;
        EQUAL(readv(pair->far, parts, 2), 10003);
        CHECK(!memcmp(second, "xxend", 5));
        memset(second, 0, sizeof second);
        RECEIVE_FAILS(pair->far, MSG_DONTWAIT, EAGAIN);
        EQUAL(read(pair->far, first, 0), 0);
    }
}

CASE(waiting_for_all_ends_with_the_stream_or_the_mark) {
    FOR_EACH_STREAM(pair) {
        set_option(pair->far, SOL_SOCKET, SO_RCVLOWAT, 4);
        pid_t writer = FORK({
            // Linux's TCP would not wake a reader that took the first half before it slept.
            while (!strstr(contents(formatted("/proc/%d/stat", getppid())), ") S ")) sched_yield();
            WRITES(pair->near, "ab");
            let_others_block();
            WRITES(pair->near, "cd");
        });
        READS(pair->far, "abcd");
        EXITS(writer, 0);
        WRITES(pair->near, "e");
        OK(shutdown(pair->near, SHUT_WR));
        RECEIVES(pair->far, MSG_WAITALL, "e");
    }
}

CASE(a_full_stream_is_writable_again_once_it_is_read) {
    FOR_EACH_STREAM(pair) {
        set_option(pair->near, SOL_SOCKET, SO_SNDBUF, 16384);
        long left = fill_socket(pair->near, 4096);
        // TCP's count falls by itself, as acknowledgements come.
        if (option(pair->near, SOL_SOCKET, SO_DOMAIN) == AF_UNIX) CHECK(measured(pair->near, TIOCOUTQ) >= left);
        pid_t reader = FORK(let_others_block(); while (left > 0) left -= OK(read(pair->far, (char[4096]){0}, 4096)));
        await_events(pair->near, POLLOUT);
        EXITS(reader, 0);
    }
}

CASE(timeouts_end_a_wait_and_forbid_a_restart) {
    struct timeval brief = {.tv_usec = 20000}, ages = {.tv_sec = 1000}, found;
    FOR_EACH_STREAM(pair) {
        OK(setsockopt(pair->far, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
        OK(getsockopt(pair->far, SOL_SOCKET, SO_RCVTIMEO, &found, &(socklen_t){sizeof found}));
        EQUAL(found.tv_usec, 20000);
        // Linux counts the timeout from its last tick, which may be long ago.
        long start = nanoseconds(CLOCK_MONOTONIC_COARSE);
        FAILS(read(pair->far, &found, 1), EAGAIN);
        CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 15000000);
        OK(setsockopt(pair->far, SOL_SOCKET, SO_RCVTIMEO, &ages, sizeof ages));
        start_ticks(count_signal, SA_RESTART);
        RECEIVE_FAILS(pair->far, 0, EINTR);
        stop_ticks();
        FAILS(setsockopt(pair->far, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000000}, sizeof brief), EDOM);
    }
    int full = unix_pair(SOCK_STREAM).near, listener = listener_at(SOCK_STREAM, ip_address("::1", 0), 1);
    fill_socket(full, 65536);
    OK(setsockopt(full, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief));
    FAILS(write(full, "x", 1), EAGAIN);
    OK(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
    FAILS(accept(listener, NULL, NULL), EAGAIN);
}

CASE(writing_after_a_shutdown_raises_sigpipe_unless_told_not_to) {
    handle(SIGPIPE, count_signal, 0);
    FOR_EACH_STREAM(pair) {
        caught[SIGPIPE] = 0;
        OK(shutdown(pair->near, SHUT_WR));
        FAILS(send(pair->near, "x", 1, MSG_NOSIGNAL), EPIPE);
        EQUAL(caught[SIGPIPE], 0);
        FAILS(write(pair->near, "x", 1), EPIPE);
        EQUAL(caught[SIGPIPE], 1);
        READS(pair->far, "");
        EQUAL(events_now(pair->far), POLLIN | POLLOUT | POLLRDHUP);
        WRITES(pair->far, "back");
        READS(pair->near, "back");
    }
}

static int edges(int poller, int timeout) {
    struct epoll_event event = {0};
    OK(epoll_wait(poller, &event, 1, timeout));
    return event.events;
}

CASE(each_arrival_is_an_edge_and_reading_is_none) {
    FOR_EACH_STREAM(pair) {
        int poller = OK(epoll_create1(0));
        OK(epoll_ctl(poller, EPOLL_CTL_ADD, pair->far,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET}));
        EQUAL(edges(poller, 0), EPOLLOUT);
        for (int round = 0; round < 2; round++) {
            WRITES(pair->near, "a");
            EQUAL(edges(poller, -1), EPOLLIN | EPOLLOUT);
            EQUAL(edges(poller, 0), 0);
        }
        READS(pair->far, "aa");
        EQUAL(edges(poller, 0), 0);
        OK(shutdown(pair->near, SHUT_WR));
        EQUAL(edges(poller, -1), EPOLLIN | EPOLLOUT | EPOLLRDHUP);
    }
}

CASE(urgent_data_has_a_mark_and_a_way_of_its_own) {
    FOR_EACH_STREAM(pair) {
        RECEIVE_FAILS(pair->far, MSG_OOB, EINVAL);
        mask_signal(SIG_BLOCK, SIGURG);
        OK(fcntl(pair->far, F_SETOWN, getpid()));
        EQUAL(send(pair->near, "abc!", 4, MSG_OOB), 4);
        sigset_t urgent;
        sigemptyset(&urgent);
        sigaddset(&urgent, SIGURG);
        EQUAL(sigwaitinfo(&urgent, NULL), SIGURG);
        OK(fcntl(pair->far, F_SETOWN, 0));
        WRITES(pair->near, "def");
        await_events(pair->far, POLLPRI);
        EQUAL(sockatmark(pair->far), 0);
        READS(pair->far, "abc");
        EQUAL(sockatmark(pair->far), 1);
        RECEIVES(pair->far, MSG_OOB | MSG_PEEK, "!");
        RECEIVES(pair->far, MSG_OOB, "!");
        EQUAL(events_now(pair->far) & POLLPRI, 0);
        RECEIVE_FAILS(pair->far, MSG_OOB, EINVAL);
        READS(pair->far, "def");
        EQUAL(sockatmark(pair->far), 0);

        set_option(pair->far, SOL_SOCKET, SO_OOBINLINE, 1);
        EQUAL(send(pair->near, "gh?", 3, MSG_OOB), 3);
        await_events(pair->far, POLLPRI);
        RECEIVE_FAILS(pair->far, MSG_OOB, EINVAL);
        READS(pair->far, "gh");
        READS(pair->far, "?");
    }
}

CASE(a_file_can_be_sent) {
    FOR_EACH_STREAM(pair) {
        EQUAL(sendfile(pair->near, make_file("file", "contents"), NULL, 100), 8);
        READS(pair->far, "contents");
    }
}

CASE(several_messages_go_in_one_call) {
    struct pair pair = unix_pair(SOCK_DGRAM);
    char texts[3][8] = {"one", "three"};
    struct iovec parts[] = {{texts[0], 3}, {texts[1], 5}, {texts[2], 8}};
    struct mmsghdr messages[3];
    for (int index = 0; index < 3; index++)
        messages[index] = (struct mmsghdr){.msg_hdr = {.msg_iov = parts + index, .msg_iovlen = 1}};
    EQUAL(sendmmsg(pair.near, messages, 2, 0), 2);
    CHECK(messages[0].msg_len == 3 && messages[1].msg_len == 5);
    memset(texts, 0, sizeof texts);
    parts[1].iov_len = 4;
    EQUAL(recvmmsg(pair.far, messages, 3, MSG_WAITFORONE, NULL), 2);
    SAME_TEXT(texts[0], "one");
    SAME_TEXT(texts[1], "thre");
    CHECK(messages[1].msg_len == 4 && messages[1].msg_hdr.msg_flags == MSG_TRUNC);
    FAILS(recvmmsg(pair.far, messages, 3, MSG_DONTWAIT, NULL), EAGAIN);
    EQUAL(sendmmsg(pair.near, messages, 2, 0), 2);
    EQUAL(recvmmsg(pair.far, messages, 3, 0, &(struct timespec){0}), 1);
}

CASE(options_keep_their_values_within_bounds) {
    int tcp = OK(socket(AF_INET6, SOCK_STREAM, 0)), local = unix_pair(SOCK_DGRAM).near;
    const int rows[][5] = {
        // Level, name, first value, a value to set, and what that reads as.
        {SOL_SOCKET, SO_KEEPALIVE, 0, 7, 1},  {SOL_SOCKET, SO_REUSEADDR, 0, 1, 1},
        {SOL_SOCKET, SO_RCVLOWAT, 1, 0, 1},   {SOL_SOCKET, SO_SNDBUF, 16384, 10000, 20000},
        {SOL_SOCKET, SO_PRIORITY, 0, 3, 3},   {SOL_SOCKET, SO_RCVBUF, 131072, 1, 2304},
        {SOL_IP, IP_TTL, 64, 9, 9},           {SOL_IP, IP_TOS, 0, 0x13, 0x10},
        {SOL_IPV6, IPV6_V6ONLY, 0, 1, 1},     {SOL_IPV6, IPV6_UNICAST_HOPS, 64, -1, 64},
        {SOL_TCP, TCP_NODELAY, 0, 2, 1},      {SOL_TCP, TCP_CORK, 0, 1, 1},
        {SOL_TCP, TCP_KEEPIDLE, 7200, 5, 5},  {SOL_TCP, TCP_KEEPINTVL, 75, 6, 6},
        {SOL_TCP, TCP_KEEPCNT, 9, 3, 3},      {SOL_TCP, TCP_USER_TIMEOUT, 0, 50, 50},
        {SOL_TCP, TCP_MAXSEG, 536, 999, 999},
    };
    for (const int (*row)[5] = rows; row < rows + COUNT(rows); row++) {
        EQUAL(option(tcp, (*row)[0], (*row)[1]), (*row)[2]);
        set_option(tcp, (*row)[0], (*row)[1], (*row)[3]);
        EQUAL(option(tcp, (*row)[0], (*row)[1]), (*row)[4]);
    }
    EQUAL(option(tcp, SOL_SOCKET, SO_DOMAIN), AF_INET6);
    EQUAL(option(tcp, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
    EQUAL(option(local, SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
    FAILS(setsockopt(tcp, SOL_TCP, TCP_KEEPCNT, &(int){0}, 4), EINVAL);
    FAILS(setsockopt(tcp, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, 3), EINVAL);
    FAILS(setsockopt(tcp, SOL_SOCKET, SO_TYPE, &(int){1}, 4), ENOPROTOOPT);
    FAILS(setsockopt(tcp, SOL_TCP, 999, &(int){1}, 4), ENOPROTOOPT);
    FAILS(setsockopt(local, SOL_TCP, TCP_NODELAY, &(int){1}, 4), EOPNOTSUPP);
    FAILS(setsockopt(tcp, SOL_SOCKET, SO_BINDTODEVICE, "none", 4), ENODEV);
    become_user();
    FAILS(setsockopt(tcp, SOL_SOCKET, SO_RCVBUFFORCE, &(int){1}, 4), EPERM);
}

CASE(thousands_of_sockets_work_at_once) {
    enum { PAIRS = 1000 };
    static struct pair pairs[PAIRS];
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}));
    for (int index = 0; index < PAIRS; index++) {
        pairs[index] = unix_pair(SOCK_STREAM);
        EQUAL(write(pairs[index].near, &index, sizeof index), sizeof index);
    }
    for (int index = 0, found; index < PAIRS; index++) {
        EQUAL(read(pairs[index].far, &found, sizeof found), sizeof found);
        EQUAL(found, index);
    }
}
