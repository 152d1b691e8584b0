// Sockets under epoll, SIGIO, sendfile and splice.
#include "abi.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct pair {
    int near;
    int far;
};

static struct pair connect_locally(void) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return (struct pair){ends[0], ends[1]};
}

static struct pair connect_on_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), near = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(listener, (void *)&address, sizeof address));
    OK(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}));
    OK(listen(listener, 1));
    OK(connect(near, (void *)&address, sizeof address));
    return (struct pair){near, OK(accept(listener, NULL, NULL))};
}

static uint32_t next_events(int epoll, int timeout) {
    struct epoll_event event = {0};
    OK(epoll_wait(epoll, &event, 1, timeout));
    return event.events;
}

static siginfo_t await_signal(int signal) {
    siginfo_t info;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    OK(sigwaitinfo(&set, &info));
    return info;
}

CASE(reading_is_no_edge_and_a_half_close_is) {
    const struct pair pairs[] = {connect_locally(), connect_on_loopback()};
    for (const struct pair *pair = pairs; pair < pairs + COUNT(pairs); pair++) {
        int epoll = OK(epoll_create1(0));
        struct epoll_event all = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET};
        OK(epoll_ctl(epoll, EPOLL_CTL_ADD, pair->near, &all));
        EQUAL(next_events(epoll, 0), EPOLLOUT);
        WRITES(pair->far, "data");
        EQUAL(next_events(epoll, -1), EPOLLIN | EPOLLOUT);
        READS(pair->near, "data");
        EQUAL(next_events(epoll, 0), 0);
        OK(shutdown(pair->far, SHUT_WR));
        EQUAL(next_events(epoll, -1), EPOLLIN | EPOLLOUT | EPOLLRDHUP);
    }
}

CASE(the_owner_hears_of_input_and_of_room_that_was_missed) {
    static char bytes[MIB];
    struct pair pair = connect_locally();
    int owner = 0;
    mask_signal(SIG_BLOCK, SIGRTMIN);
    OK(ioctl(pair.near, FIOSETOWN, &(int){getpid()}));
    OK(ioctl(pair.near, SIOCGPGRP, &owner));
    EQUAL(owner, getpid());
    OK(fcntl(pair.near, F_SETSIG, SIGRTMIN));
    OK(fcntl(pair.near, F_SETFL, O_ASYNC | O_NONBLOCK));
    WRITES(pair.near, "room");
    READS(pair.far, "room");
    WRITES(pair.far, "input");
    EQUAL(await_signal(SIGRTMIN).si_code, POLL_IN);
    while (write(pair.near, bytes, MIB) > 0) continue;
    while (recv(pair.far, bytes, MIB, MSG_DONTWAIT) > 0) continue;
    EQUAL(await_signal(SIGRTMIN).si_code, POLL_OUT);
    OK(close(pair.far));
    EQUAL(await_signal(SIGRTMIN).si_code, POLL_HUP);
}

CASE(urgent_data_signals_the_owner_unasked) {
    struct pair pair = connect_on_loopback();
    mask_signal(SIG_BLOCK, SIGURG);
    OK(fcntl(pair.near, F_SETOWN, getpid()));
    EQUAL(send(pair.far, "!", 1, MSG_OOB), 1);
    EQUAL(await_signal(SIGURG).si_code, SI_KERNEL);
}

CASE(a_file_is_sent_whole_or_as_far_as_there_is_room) {
    enum { SIZE = 2 * MIB };
    static char bytes[SIZE];
    int file = make_filled_file("file", 'x', SIZE);
    struct pair local = connect_locally(), remote = connect_on_loopback();
    OK(fcntl(local.near, F_SETFL, O_NONBLOCK));
    long sent = OK(sendfile(local.near, file, NULL, SIZE));
    BETWEEN(sent, 1, SIZE - 1);
    EQUAL(lseek(file, 0, SEEK_CUR), sent);
    EQUAL(recv(local.far, bytes, SIZE, MSG_DONTWAIT), sent);

    pid_t sender = FORK(EQUAL(sendfile(remote.near, file, &(off_t){0}, SIZE), SIZE));
    EQUAL(recv(remote.far, bytes, SIZE, MSG_WAITALL), SIZE);
    FILLED(bytes, 'x', SIZE);
    EXITS(sender, 0);
}

CASE(a_pipe_relays_between_sockets) {
    struct pair in = connect_on_loopback(), out = connect_locally();
    struct pipe pipe = make_pipe(0);
    WRITES(in.far, "relayed");
    FAILS(splice(in.near, &(off_t){0}, pipe.writer, NULL, MIB, 0), EINVAL);
    EQUAL(splice(in.near, NULL, pipe.writer, NULL, MIB, 0), 7);
    EQUAL(splice(pipe.reader, NULL, out.near, NULL, MIB, 0), 7);
    READS(out.far, "relayed");
    OK(fcntl(in.near, F_SETFL, O_NONBLOCK));
    FAILS(splice(in.near, NULL, pipe.writer, NULL, MIB, 0), EAGAIN);
    OK(close(in.far));
    OK(poll(&(struct pollfd){.fd = in.near, .events = POLLIN}, 1, -1));
    EQUAL(splice(in.near, NULL, pipe.writer, NULL, MIB, 0), 0);
}
