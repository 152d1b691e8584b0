// TCP on loopback.
#include "sockets.h"

static int new_socket(int family, int flags) {
    return OK(socket(family, SOCK_STREAM | flags, 0));
}

static struct tcp_info information(int socket) {
    struct tcp_info info;
    OK(getsockopt(socket, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    return info;
}

CASE(both_ends_know_both_names) {
    const char *rows[][4] = {
        // What the server binds, what the client asks for, and the server's view of itself and of the client.
        {"127.0.0.1", "127.0.0.1", "127.0.0.1", "127.0.0.1"},
        {"0.0.0.0", "127.1.2.3", "127.1.2.3", "127.0.0.1"},
        {"0.0.0.0", "0.0.0.0", "127.0.0.1", "127.0.0.1"},
        {"0.0.0.0", "::ffff:127.0.0.1", "127.0.0.1", "127.0.0.1"},
        {"::", "127.0.0.1", "::ffff:127.0.0.1", "::ffff:127.0.0.1"},
        {"::", "::", "::1", "::1"},
    };
    for (int row = 0; row < COUNT(rows); row++) {
        int listener = listener_at(SOCK_STREAM, ip_address(rows[row][0], 0), 1), port = port_of(listener);
        int client = connected_socket(SOCK_STREAM, ip_address(rows[row][1], port));
        struct address peer = {.length = sizeof peer.local};
        int server = OK(accept(listener, &peer.any, &peer.length));
        BETWEEN(port, 32768, 60999);
        SAME_TEXT(address_text(own_address(server)), rows[row][2]);
        SAME_TEXT(address_text(peer), rows[row][3]);
        EQUAL(ntohs(peer.v4.sin_port), port_of(client));
        EQUAL(ntohs(peer_address(client).v4.sin_port), port);
        WRITES(client, "ping");
        READS(server, "ping");
    }
}

CASE(a_new_socket_is_hung_up) {
    int alone = new_socket(AF_INET, 0);
    EQUAL(events_now(alone), POLLOUT | POLLHUP);
    RECEIVE_FAILS(alone, 0, ENOTCONN);
    FAILS(send(alone, "x", 1, MSG_NOSIGNAL), EPIPE);
    FAILS(bind(alone, &(struct sockaddr){.sa_family = AF_INET}, 15), EINVAL);
    FAILS(connect(alone, AT(own_address(bound_socket(SOCK_STREAM, ip_address("::1", 0))))), EAFNOSUPPORT);
    FAILS(shutdown(alone, SHUT_RDWR), ENOTCONN);
}

// These addresses are reserved for documentation.
CASE(only_an_address_of_this_machine_can_be_bound) {
    FAILS(bind(new_socket(AF_INET, 0), AT(ip_address("192.0.2.1", 0))), EADDRNOTAVAIL);
    FAILS(bind(new_socket(AF_INET6, 0), AT(ip_address("2001:db8::1", 0))), EADDRNOTAVAIL);
}

CASE(a_connect_that_does_not_block_tells_its_outcome_later) {
    int listener = listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1), client = new_socket(AF_INET, SOCK_NONBLOCK);
    struct address address = own_address(listener);
    FAILS(connect(client, AT(address)), EINPROGRESS);
    await_events(client, POLLOUT);
    EQUAL(option(client, SOL_SOCKET, SO_ERROR), 0);
    OK(connect(client, AT(address)));
    FAILS(connect(client, AT(address)), EISCONN);

    address = own_address(bound_socket(SOCK_STREAM, ip_address("127.0.0.1", 0)));
    client = new_socket(AF_INET, SOCK_NONBLOCK);
    FAILS(connect(client, AT(address)), EINPROGRESS);
    await_events(client, POLLOUT);
    EQUAL(events_now(client), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
    FAILS(connect(client, AT(address)), ECONNREFUSED);
    FAILS(connect(client, AT(address)), EINPROGRESS);
    await_events(client, POLLOUT);
    EQUAL(option(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
    FAILS(getpeername(client, &(struct sockaddr){0}, &(socklen_t){16}), ENOTCONN);
    FAILS(connect(client, AT(address)), ECONNABORTED);

    client = new_socket(AF_INET, 0);
    FAILS(connect(client, AT(address)), ECONNREFUSED);
    OK(connect(client, AT(own_address(listener))));
}

CASE(a_request_waits_for_room_in_the_backlog) {
    int listener = listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1), third = new_socket(AF_INET, SOCK_NONBLOCK);
    struct address address = own_address(listener);
    connected_socket(SOCK_STREAM, address);
    int second = connected_socket(SOCK_STREAM, address);
    while (information(listener).tcpi_unacked < 2) sched_yield();
    FAILS(connect(third, AT(address)), EINPROGRESS);
    FAILS(connect(third, AT(address)), EALREADY);
    FAILS(write(third, "x", 1), EAGAIN);
    EQUAL(events_now(third), 0);
    EQUAL(information(third).tcpi_state, TCP_SYN_SENT);
    OK(accept(listener, NULL, NULL));
    await_events(third, POLLOUT);
    EQUAL(information(third).tcpi_state, TCP_ESTABLISHED);
    OK(close(listener));
    RECEIVE_FAILS(second, 0, ECONNRESET);
}

CASE(shutting_a_listener_down_wakes_those_who_accept) {
    int listener = listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1);
    EQUAL(option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
    RECEIVE_FAILS(listener, 0, ENOTCONN);
    pid_t waiter = FORK(FAILS(accept(listener, NULL, NULL), EINVAL));
    let_others_block();
    OK(shutdown(listener, SHUT_RD));
    EXITS(waiter, 0);
    EQUAL(option(listener, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

CASE(the_first_write_to_a_closed_peer_succeeds) {
    struct pair pair = tcp_pair();
    WRITES(pair.far, "bye");
    OK(close(pair.far));
    await_events(pair.near, POLLRDHUP);
    EQUAL(information(pair.near).tcpi_state, TCP_CLOSE_WAIT);
    READS(pair.near, "bye");
    WRITES(pair.near, "x");
    await_events(pair.near, POLLHUP | POLLERR);
    READS(pair.near, "");
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    FAILS(shutdown(pair.near, SHUT_WR), ENOTCONN);
}

CASE(unread_bytes_or_no_lingering_reset_the_peer) {
    struct pair pair = tcp_pair();
    WRITES(pair.near, "unread");
    await_events(pair.far, POLLIN);
    OK(close(pair.far));
    RECEIVE_FAILS(pair.near, 0, ECONNRESET);
    READS(pair.near, "");

    pair = tcp_pair();
    OK(setsockopt(pair.far, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    OK(close(pair.far));
    await_events(pair.near, POLLERR);
    FAILS(write(pair.near, "x", 1), ECONNRESET);
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);

    pair = tcp_pair();
    OK(connect(pair.far, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
    RECEIVE_FAILS(pair.near, 0, ECONNRESET);
}

CASE(a_connection_ends_when_both_sides_have_finished) {
    struct pair pair = tcp_pair();
    OK(shutdown(pair.near, SHUT_RD));
    READS(pair.near, "");
    WRITES(pair.far, "still");
    while (measured(pair.near, FIONREAD) < 5) sched_yield();
    EQUAL(recv(pair.near, NULL, 2, MSG_TRUNC), 2);
    READS(pair.near, "ill");
    OK(shutdown(pair.far, SHUT_WR));
    OK(shutdown(pair.near, SHUT_WR));
    await_events(pair.far, POLLHUP);
    while (information(pair.far).tcpi_state != TCP_CLOSE) sched_yield();
    EQUAL(option(pair.far, SOL_SOCKET, SO_ERROR), 0);
}

static int reusing(int name) {
    int made = new_socket(AF_INET, 0);
    set_option(made, SOL_SOCKET, name, 1);
    return made;
}

CASE(an_address_is_reused_unless_someone_listens) {
    int first = reusing(SO_REUSEADDR), second = reusing(SO_REUSEADDR);
    OK(bind(first, AT(ip_address("127.0.0.1", 0))));
    struct address address = own_address(first);
    FAILS(bind(first, AT(address)), EINVAL);
    FAILS(bind(new_socket(AF_INET, 0), AT(ip_address("0.0.0.0", port_of(first)))), EADDRINUSE);
    bound_socket(SOCK_STREAM, ip_address("127.0.0.2", port_of(first)));
    OK(bind(second, AT(address)));
    OK(listen(first, 1));
    FAILS(listen(second, 1), EADDRINUSE);
    FAILS(bind(reusing(SO_REUSEADDR), AT(address)), EADDRINUSE);

    connected_socket(SOCK_STREAM, address);
    EQUAL(option(OK(accept(first, NULL, NULL)), SOL_SOCKET, SO_REUSEADDR), 1);
    OK(close(first));
    OK(close(second));
    FAILS(bind(new_socket(AF_INET, 0), AT(address)), EADDRINUSE);
    OK(bind(first = reusing(SO_REUSEADDR), AT(address)));
    OK(listen(first, 1));
}

CASE(listeners_that_share_a_port_share_the_clients) {
    int first = reusing(SO_REUSEPORT), second = reusing(SO_REUSEPORT);
    OK(bind(first, AT(ip_address("127.0.0.1", 0))));
    struct address address = own_address(first);
    OK(bind(second, AT(address)));
    OK(listen(first, 100));
    OK(listen(second, 100));
    IN_CHILD(become_user(); FAILS(bind(reusing(SO_REUSEPORT), AT(address)), EADDRINUSE));
    for (int count = 0; !(events_now(first) & events_now(second) & POLLIN); count++) {
        CHECK(count < 64);
        connected_socket(SOCK_STREAM, address);
    }
}

CASE(a_wildcard_of_ipv6_hears_ipv4_unless_told_not_to) {
    int dual = bound_socket(SOCK_STREAM, ip_address("::", 0)), only = new_socket(AF_INET6, 0), port = port_of(dual);
    FAILS(bind(new_socket(AF_INET, 0), AT(ip_address("127.0.0.1", port))), EADDRINUSE);
    FAILS(setsockopt(dual, SOL_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int)), EINVAL);
    OK(close(dual));
    set_option(only, SOL_IPV6, IPV6_V6ONLY, 1);
    FAILS(bind(only, AT(ip_address("::ffff:127.0.0.1", 0))), EINVAL);
    FAILS(connect(only, AT(ip_address("::ffff:127.0.0.1", port))), ENETUNREACH);
    OK(bind(only, AT(ip_address("::", port))));
    OK(listen(only, 1));
    bound_socket(SOCK_STREAM, ip_address("0.0.0.0", port));
    FAILS(connect(new_socket(AF_INET, 0), AT(ip_address("127.0.0.1", port))), ECONNREFUSED);
}

CASE(low_ports_are_for_the_privileged) {
    OK(close(bound_socket(SOCK_STREAM, ip_address("127.0.0.1", 1023))));
    become_user();
    FAILS(bind(new_socket(AF_INET, 0), AT(ip_address("127.0.0.1", 1023))), EACCES);
    bound_socket(SOCK_STREAM, ip_address("127.0.0.1", 1024));
}

CASE(proc_lists_sockets_and_sets_limits) {
    int listener = listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1 << 20);
    int six = listener_at(SOCK_STREAM, ip_address("::1", 0), 1);
    CONTAINS(contents("/proc/net/tcp"), formatted(": 0100007F:%04X 00000000:0000 0A ", port_of(listener)));
    CONTAINS(contents("/proc/net/tcp"), formatted("    0        0 %ld ", (long)status_of_open(listener).st_ino));
    CONTAINS(contents("/proc/net/tcp6"), formatted(": 00000000000000000000000001000000:%04X ", port_of(six)));
    EQUAL(information(listener).tcpi_sacked, atoi(contents("/proc/sys/net/core/somaxconn")));

    const char *path = "/proc/sys/net/ipv4/ip_local_port_range";
    SAME_TEXT(contents(path), "32768\t60999\n");
    WRITES(OK(open(path, O_WRONLY)), "20000 20001\n");
    int first = new_socket(AF_INET, 0), count = listen(first, 1) == 0;
    while (count < 5 && listen(new_socket(AF_INET, 0), 1) == 0) count++;
    WRITES(OK(open(path, O_WRONLY)), "32768 60999\n");
    EQUAL(count, 2);
    BETWEEN(port_of(first), 20000, 20001);
}
