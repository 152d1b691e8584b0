// Unix sockets: names, connections and datagrams.
#include "sockets.h"

CASE(a_path_is_a_node_with_permissions) {
    struct address address = unix_address("door");
    int listener = listener_at(SOCK_STREAM, address, 5), other = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    EQUAL(status_of("door").st_mode, S_IFSOCK | 0755);
    EQUAL(own_address(listener).length, address.length);
    FAILS(open("door", O_RDWR), ENXIO);
    FAILS(bind(other, AT(address)), EADDRINUSE);
    FAILS(bind(listener, AT(unix_address("second"))), EINVAL);
    FAILS(access("second", F_OK), ENOENT);
    FAILS(connect(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), AT(address)), EPROTOTYPE);
    OK(chmod(".", 0755));
    IN_CHILD(become_user(); FAILS(connect(other, AT(address)), EACCES));

    OK(rename("door", "gate"));
    FAILS(connect(other, AT(address)), ENOENT);
    OK(connect(other, AT(unix_address("gate"))));
    FAILS(connect(other, AT(unix_address("gate"))), EISCONN);
    SAME_TEXT(address_text(peer_address(other)), "door");
    struct address client = {.length = sizeof client.local};
    int server = OK(accept4(listener, &client.any, &client.length, SOCK_CLOEXEC | SOCK_NONBLOCK));
    EQUAL(client.length, sizeof(sa_family_t));
    CHECK(fcntl(server, F_GETFD) == FD_CLOEXEC && fcntl(server, F_GETFL) & O_NONBLOCK);
    SAME_TEXT(address_text(own_address(server)), "door");

    OK(close(listener));
    make_file("plain", "");
    FAILS(connect(OK(socket(AF_UNIX, SOCK_STREAM, 0)), AT(unix_address("gate"))), ECONNREFUSED);
    FAILS(connect(OK(socket(AF_UNIX, SOCK_STREAM, 0)), AT(unix_address("plain"))), ECONNREFUSED);
}

CASE(an_abstract_name_lasts_as_long_as_its_socket) {
    struct address address = unix_address("@abstract");
    int first = bound_socket(SOCK_STREAM, address), second = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    bound_socket(SOCK_DGRAM, address);
    SAME_TEXT(address_text(own_address(first)), "@abstract");
    FAILS(bind(second, AT(address)), EADDRINUSE);
    FAILS(connect(second, AT(address)), ECONNREFUSED);
    OK(close(first));
    OK(bind(second, AT(address)));
    OK(listen(second, 1));
    CONTAINS(contents("/proc/net/unix"),
             formatted("00010000 0001 01 %5ld @abstract\n", (long)status_of_open(second).st_ino));

    int automatic = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(bind(automatic, &address.any, sizeof(sa_family_t)));
    EQUAL(own_address(automatic).length, sizeof(sa_family_t) + 6);
    EQUAL(strspn(address_text(own_address(automatic)), "@0123456789abcdef"), 6);
}

CASE(an_unconnected_stream_moves_nothing) {
    int alone = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    EQUAL(events_now(alone), POLLOUT | POLLHUP);
    RECEIVE_FAILS(alone, 0, EINVAL);
    FAILS(write(alone, "x", 1), ENOTCONN);
    FAILS(listen(alone, 1), EINVAL);
    FAILS(accept(alone, NULL, NULL), EINVAL);
    FAILS(getpeername(alone, &(struct sockaddr){0}, &(socklen_t){16}), ENOTCONN);
    FAILS(listen(unix_pair(SOCK_DGRAM).near, 1), EOPNOTSUPP);
}

CASE(a_full_backlog_makes_a_client_wait) {
    struct address address = unix_address("door");
    int listener = listener_at(SOCK_STREAM, address, 1);
    EQUAL(events_now(listener), 0);
    int early = connected_socket(SOCK_STREAM, address), late = connected_socket(SOCK_STREAM, address);
    WRITES(early, "early");
    FAILS(connect(OK(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), AT(address)), EAGAIN);
    pid_t waiter = FORK(OK(close(listener)); connected_socket(SOCK_STREAM, address));
    let_others_block();
    READS(OK(accept(listener, NULL, NULL)), "early");
    EXITS(waiter, 0);
    OK(close(listener));
    RECEIVE_FAILS(late, 0, ECONNRESET);
    READS(late, "");
}

CASE(closing_with_bytes_unread_resets_the_peer) {
    struct pair pair = unix_pair(SOCK_STREAM);
    WRITES(pair.near, "unread");
    WRITES(pair.far, "last");
    OK(close(pair.far));
    EQUAL(events_now(pair.near), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    READS(pair.near, "last");
    RECEIVE_FAILS(pair.near, 0, ECONNRESET);
    READS(pair.near, "");

    pair = unix_pair(SOCK_STREAM);
    OK(shutdown(pair.far, SHUT_RD));
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
}

CASE(messages_keep_their_boundaries) {
    for (int *type = (int[]){SOCK_DGRAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct pair pair = unix_pair(*type);
        char first[3] = {0}, second[8] = {0};
        EQUAL(writev(pair.near, (struct iovec[]){{"ab", 2}, {"cde", 3}}, 2), 5);
        EQUAL(write(pair.near, "", 0), 0);
        WRITES(pair.near, "long one");
        EQUAL(measured(pair.far, FIONREAD), *type == SOCK_DGRAM ? 5 : 13);
        EQUAL(readv(pair.far, (struct iovec[]){{first, 2}, {second, 8}}, 2), 5);
        SAME_TEXT(second, "cde");
        READS(pair.far, "");
        EQUAL(recv(pair.far, first, 2, MSG_PEEK | MSG_TRUNC), 8);
        EQUAL(read(pair.far, first, 2), 2);
        RECEIVE_FAILS(pair.far, MSG_DONTWAIT, EAGAIN);

        char *large = PRIVATE_MEMORY(2 * MIB);
        FAILS(write(pair.near, large, 2 * MIB), EMSGSIZE);
        FAILS(write(pair.near, large, 300000), EMSGSIZE);
        EQUAL(writev(pair.near, (struct iovec[]){{large, 50000}, {large, 50000}}, 2), 100000);
        EQUAL(read(pair.far, large, MIB), 100000);
        long count = fill_socket(pair.near, 1);
        EQUAL(events_now(pair.near), 0);
        while (count--) EQUAL(read(pair.far, first, 2), 1);
        EQUAL(events_now(pair.near), POLLOUT);
    }
}

CASE(sequenced_packets_connect_and_end) {
    int listener = listener_at(SOCK_SEQPACKET, unix_address("door"), 1);
    int client = connected_socket(SOCK_SEQPACKET, unix_address("door")), server = OK(accept(listener, NULL, NULL));
    WRITES(client, "one");
    WRITES(client, "two");
    OK(close(client));
    READS(server, "one");
    READS(server, "two");
    READS(server, "");
    FAILS(write(server, "x", 1), EPIPE);
}

CASE(a_datagram_names_its_sender) {
    struct address box = unix_address("box");
    int receiver = bound_socket(SOCK_DGRAM, box), named = bound_socket(SOCK_DGRAM, unix_address("named"));
    int nameless = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    struct letter letter;
    FAILS(write(nameless, "x", 1), ENOTCONN);
    EQUAL(sendto(nameless, "a", 1, 0, AT(box)), 1);
    EQUAL(sendto(named, "b", 1, 0, AT(box)), 1);
    receive_letter(receiver, &letter, 0, 0);
    EQUAL(letter.sender.length, 0);
    receive_letter(receiver, &letter, 0, 0);
    SAME_TEXT(address_text(letter.sender), "named");

    OK(connect(receiver, AT(letter.sender)));
    FAILS(sendto(nameless, "a", 1, 0, AT(box)), EPERM);
    OK(close(named));
    FAILS(write(receiver, "x", 1), ECONNREFUSED);
    FAILS(write(receiver, "x", 1), ENOTCONN);
}

CASE(a_full_mailbox_makes_a_sender_wait) {
    struct address box = unix_address("box");
    int receiver = bound_socket(SOCK_DGRAM, box), sender = connected_socket(SOCK_DGRAM, box);
    EQUAL(fill_socket(sender, 1), atoi(contents("/proc/sys/net/unix/max_dgram_qlen")) + 1);
    EQUAL(events_now(sender), 0);
    EQUAL(recv(receiver, &(char){0}, 1, 0), 1);
    EQUAL(events_now(sender), POLLOUT);
    WRITES(sender, "x");
    pid_t waiter = FORK(EQUAL(sendto(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), "y", 1, 0, AT(box)), 1));
    let_others_block();
    EQUAL(recv(receiver, &(char){0}, 1, 0), 1);
    EXITS(waiter, 0);
    waiter = FORK(OK(close(receiver)); FAILS(write(sender, "z", 1), ECONNREFUSED));
    let_others_block();
    OK(close(receiver));
    EXITS(waiter, 0);
}
