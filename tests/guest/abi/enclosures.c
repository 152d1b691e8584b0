// What a Unix socket carries beside bytes: descriptions and credentials.
#include "sockets.h"

static void send_descriptor(int socket, const char *text, int descriptor) {
    EQUAL(send_enclosing(socket, text, SOL_SOCKET, SCM_RIGHTS, &descriptor, sizeof descriptor), strlen(text));
}

static int receive_descriptor(int socket, const char *text, int flags) {
    struct letter letter;
    receive_letter(socket, &letter, sizeof letter.control, flags);
    SAME_TEXT(letter.text, text);
    return *(int *)enclosure(&letter, SOL_SOCKET, SCM_RIGHTS);
}

// Sends the only writer of a pipe, and gives the reader, which ends when the writer is closed.
static int send_witness(int socket) {
    struct pipe pipe = make_pipe(O_NONBLOCK);
    send_descriptor(socket, "w", pipe.writer);
    OK(close(pipe.writer));
    EQUAL(events_now(pipe.reader), 0);
    return pipe.reader;
}

CASE(a_description_arrives_with_its_position) {
    for (int *type = (int[]){SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct pair pair = unix_pair(*type);
        IN_CHILD(int file = make_file("file", "abcdef"); OK(lseek(file, 2, SEEK_SET));
                 send_descriptor(pair.near, "x", file));
        int peeked = receive_descriptor(pair.far, "x", MSG_PEEK);
        int taken = receive_descriptor(pair.far, "x", MSG_CMSG_CLOEXEC);
        CHECK(fcntl(peeked, F_GETFD) == 0 && fcntl(taken, F_GETFD) == FD_CLOEXEC);
        READS(taken, "cdef");
        READS(peeked, "");
    }
}

CASE(a_read_of_a_stream_stops_after_descriptions) {
    struct pair pair = unix_pair(SOCK_STREAM);
    WRITES(pair.near, "a");
    send_descriptor(pair.near, "b", 0);
    send_descriptor(pair.near, "c", 0);
    WRITES(pair.near, "d");
    receive_descriptor(pair.far, "ab", 0);
    receive_descriptor(pair.far, "c", MSG_WAITALL);
    READS(pair.far, "d");
}

CASE(descriptions_that_do_not_fit_are_closed) {
    struct pair pair = unix_pair(SOCK_STREAM);
    struct pipe pipe = make_pipe(0);
    struct letter letter;
    OK(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, (int[]){0, pipe.writer}, 2 * sizeof(int)));
    OK(close(pipe.writer));
    receive_letter(pair.far, &letter, CMSG_LEN(sizeof(int)), 0);
    EQUAL(letter.header.msg_flags, MSG_CTRUNC);
    EQUAL(letter.header.msg_controllen, CMSG_LEN(sizeof(int)));
    EQUAL(events_now(pipe.reader), POLLHUP);

    int witness = send_witness(pair.near);
    READS(pair.far, "w");
    EQUAL(events_now(witness), POLLHUP);
    witness = send_witness(pair.near);
    OK(close(pair.far));
    EQUAL(events_now(witness), POLLHUP);
}

CASE(bad_control_messages_send_nothing) {
    struct pair pair = unix_pair(SOCK_STREAM);
    FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, &(int){999}, sizeof(int)), EBADF);
    FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, (int[254]){0}, 254 * sizeof(int)), EINVAL);
    FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, 99, "", 0), EINVAL);
    FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_CREDENTIALS, "", 1), EINVAL);
    struct cmsghdr overlong = {.cmsg_len = 100, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    FAILS(sendmsg(pair.near, &(struct msghdr){.msg_control = &overlong, .msg_controllen = sizeof overlong}, 0), EINVAL);
    RECEIVE_FAILS(pair.far, MSG_DONTWAIT, EAGAIN);
}

// Linux looks for cycles when a socket closes, and may finish later.
static void await_collection(int witness) {
    while (events_now(witness) != POLLHUP) {
        OK(close(OK(socket(AF_UNIX, SOCK_DGRAM, 0))));
        sched_yield();
    }
}

CASE(a_cycle_is_collected_once_nothing_leads_to_it) {
    struct pair anchor = unix_pair(SOCK_STREAM), loop = unix_pair(SOCK_DGRAM);
    send_descriptor(loop.near, "self", loop.far);
    int witness = send_witness(loop.near);
    send_descriptor(anchor.near, "loop", loop.far);
    OK(close(loop.far));
    OK(close(loop.near));
    EQUAL(events_now(witness), 0);
    loop.far = receive_descriptor(anchor.far, "loop", 0);
    OK(close(receive_descriptor(loop.far, "self", MSG_PEEK)));
    OK(close(loop.far));
    await_collection(witness);
}

CASE(a_cycle_through_a_backlog_is_collected) {
    int listener = listener_at(SOCK_STREAM, unix_address("door"), 1);
    int client = connected_socket(SOCK_STREAM, unix_address("door")), witness = send_witness(client);
    send_descriptor(client, "x", listener);
    OK(close(listener));
    OK(close(client));
    await_collection(witness);
}

CASE(a_long_chain_of_sockets_is_closed) {
    struct pair link = unix_pair(SOCK_STREAM);
    int witness = send_witness(link.near);
    for (int count = 0; count < 100; count++) {
        struct pair next = unix_pair(SOCK_STREAM);
        send_descriptor(next.near, "x", link.far);
        OK(close(link.near));
        OK(close(link.far));
        link = next;
    }
    EQUAL(events_now(witness), 0);
    OK(close(link.far));
    await_collection(witness);
}

CASE(a_user_may_have_only_so_many_in_flight) {
    struct pair pair = unix_pair(SOCK_STREAM);
    become_user();
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
    OK(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, (int[21]){0}, 21 * sizeof(int)));
    FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_RIGHTS, &(int){0}, sizeof(int)), ETOOMANYREFS);
    READS(pair.far, "x");
    send_descriptor(pair.near, "x", 0);
}

static void expect_sender(int socket, const char *text, pid_t process, uid_t user) {
    struct letter letter;
    receive_letter(socket, &letter, sizeof letter.control, 0);
    SAME_TEXT(letter.text, text);
    struct ucred *sender = enclosure(&letter, SOL_SOCKET, SCM_CREDENTIALS);
    EQUAL(sender->pid, process);
    EQUAL(sender->uid, user);
}

CASE(credentials_name_each_sender) {
    for (int *type = (int[]){SOCK_STREAM, SOCK_DGRAM, 0}; *type; type++) {
        struct pair pair = unix_pair(*type);
        WRITES(pair.near, "before");
        set_option(pair.far, SOL_SOCKET, SO_PASSCRED, 1);
        WRITES(pair.near, "root");
        struct ucred claim = {1, 7, 8};
        OK(send_enclosing(pair.near, "claim", SOL_SOCKET, SCM_CREDENTIALS, &claim, sizeof claim));
        pid_t child = FORK(become_user(); WRITES(pair.near, "user");
                           FAILS(send_enclosing(pair.near, "x", SOL_SOCKET, SCM_CREDENTIALS, &claim, 12), EPERM));
        EXITS(child, 0);
        expect_sender(pair.far, "before", 0, 65534);
        expect_sender(pair.far, "root", getpid(), 0);
        expect_sender(pair.far, "claim", 1, 7);
        expect_sender(pair.far, "user", child, USER);
    }
}

static struct ucred peer_of(int socket) {
    struct ucred peer;
    OK(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    return peer;
}

CASE(a_peer_is_whoever_connected_or_listened) {
    int listener = listener_at(SOCK_STREAM, unix_address("@peers"), 1);
    pid_t parent = getpid();
    pid_t child =
        FORK(become_user(); EQUAL(peer_of(connected_socket(SOCK_STREAM, unix_address("@peers"))).pid, parent));
    EXITS(child, 0);
    struct ucred peer = peer_of(OK(accept(listener, NULL, NULL)));
    CHECK(peer.pid == child && peer.uid == USER && peer.gid == USER);
    EQUAL(peer_of(unix_pair(SOCK_DGRAM).near).pid, parent);
    EQUAL(peer_of(OK(socket(AF_UNIX, SOCK_STREAM, 0))).uid, (uid_t)-1);
}
