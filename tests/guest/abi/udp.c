// UDP on loopback.
#include "sockets.h"
#include <linux/errqueue.h>
#include <netinet/udp.h>

static int bound_to(const char *ip) {
    return bound_socket(SOCK_DGRAM, ip_address(ip, 0));
}

// The address of a port that was just given up.
static struct address closed_port(const char *ip) {
    int former = bound_to(ip);
    struct address address = own_address(former);
    OK(close(former));
    return address;
}

// Linux may defer packets, but keeps the order of those of one CPU. The second round follows any answers.
static void await_delivery(void) {
    int marker = bound_to("127.0.0.2");
    for (int round = 0; round < 2; round++) {
        EQUAL(sendto(marker, "mark", 4, 0, AT(own_address(marker))), 4);
        READS(marker, "mark");
    }
    OK(close(marker));
}

CASE(datagrams_go_there_and_back) {
    const char *rows[][3] = {// What the server binds, what the client asks for, and the server's view of the client.
                             {"127.0.0.1", "127.0.0.1", "127.0.0.1"},
                             {"::", "::1", "::1"},
                             {"::", "127.0.0.1", "::ffff:127.0.0.1"}};
    for (int row = 0; row < COUNT(rows); row++) {
        int server = bound_to(rows[row][0]);
        struct address to = ip_address(rows[row][1], port_of(server)), from = {.length = sizeof from.local};
        int client = OK(socket(to.any.sa_family, SOCK_DGRAM, 0));
        FAILS(write(client, "x", 1), EDESTADDRREQ);
        EQUAL(sendto(client, "ping", 4, 0, AT(to)), 4);
        EQUAL(recvfrom(server, (char[8]){0}, 8, 0, &from.any, &from.length), 4);
        SAME_TEXT(address_text(from), rows[row][2]);
        EQUAL(ntohs(from.v4.sin_port), port_of(client));
        EQUAL(sendto(server, "pong", 4, 0, AT(from)), 4);
        READS(client, "pong");
    }
}

CASE(a_datagram_is_whole_and_may_be_empty) {
    int server = bound_to("127.0.0.1"), client = connected_socket(SOCK_DGRAM, own_address(server));
    char *large = PRIVATE_MEMORY(MIB);
    FAILS(write(client, large, 65508), EMSGSIZE);
    EQUAL(write(client, "", 0), 0);
    EQUAL(write(client, large, 65507), 65507);
    await_events(server, POLLIN);
    EQUAL(measured(server, FIONREAD), 0);
    READS(server, "");
    struct letter letter;
    receive_letter(server, &letter, 0, MSG_TRUNC);
    CHECK(letter.length == 65507 && letter.header.msg_flags == MSG_TRUNC);
    EQUAL(events_now(server), POLLOUT);
}

CASE(more_and_the_cork_join_pieces) {
    int server = bound_to("::1"), client = connected_socket(SOCK_DGRAM, own_address(server));
    EQUAL(send(client, "ab", 2, MSG_MORE), 2);
    WRITES(client, "c");
    READS(server, "abc");
    set_option(client, SOL_UDP, UDP_CORK, 1);
    WRITES(client, "d");
    WRITES(client, "e");
    RECEIVE_FAILS(server, MSG_DONTWAIT, EAGAIN);
    set_option(client, SOL_UDP, UDP_CORK, 0);
    READS(server, "de");
}

CASE(a_full_buffer_drops_datagrams) {
    pin_to_cpu(0);
    int server = bound_to("127.0.0.1"), client = connected_socket(SOCK_DGRAM, own_address(server)), count = 0;
    set_option(server, SOL_SOCKET, SO_RCVBUF, 4096);
    for (int round = 0; round < 50; round++) WRITES(client, "x");
    await_delivery();
    await_events(server, POLLIN);
    while (recv(server, &(char){0}, 1, MSG_DONTWAIT) == 1) count++;
    BETWEEN(count, 2, 30);
}

CASE(a_connected_socket_hears_only_its_peer) {
    int friend = bound_to("127.0.0.1"), stranger = bound_to("127.0.0.1");
    int client = connected_socket(SOCK_DGRAM, own_address(friend));
    struct address address = own_address(client);
    SAME_TEXT(address_text(address), "127.0.0.1");
    EQUAL(ntohs(peer_address(client).v4.sin_port), port_of(friend));
    CONTAINS(contents("/proc/net/udp"), formatted(":%04X 0100007F:%04X 01 ", port_of(client), port_of(friend)));
    OK(sendto(stranger, "no", 2, 0, AT(address)));
    OK(sendto(friend, "yes", 3, 0, AT(address)));
    READS(client, "yes");
    OK(connect(client, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
    SAME_TEXT(address_text(own_address(client)), "0.0.0.0");
    EQUAL(port_of(client), 0);
    FAILS(shutdown(client, SHUT_RDWR), ENOTCONN);
    READS(client, "");
}

CASE(a_closed_port_refuses_those_who_are_connected_or_ask) {
    pin_to_cpu(0);
    int client = bound_to("127.0.0.1"), asker = bound_to("127.0.0.1");
    struct address closed = closed_port("127.0.0.1");
    OK(sendto(client, "x", 1, 0, AT(closed)));
    await_delivery();
    RECEIVE_FAILS(client, MSG_DONTWAIT, EAGAIN);
    OK(connect(client, AT(closed)));
    WRITES(client, "x");
    RECEIVE_FAILS(client, 0, ECONNREFUSED);
    WRITES(client, "x");
    await_events(client, POLLERR);
    FAILS(write(client, "x", 1), ECONNREFUSED);

    struct letter letter;
    set_option(asker, SOL_IP, IP_RECVERR, 1);
    RECEIVE_FAILS(asker, MSG_ERRQUEUE, EAGAIN);
    OK(sendto(asker, "lost", 4, 0, AT(closed)));
    await_events(asker, POLLERR);
    receive_letter(asker, &letter, sizeof letter.control, MSG_ERRQUEUE);
    struct sock_extended_err *error = enclosure(&letter, SOL_IP, IP_RECVERR);
    SAME_TEXT(letter.text, "lost");
    EQUAL(letter.sender.v4.sin_port, closed.v4.sin_port);
    CHECK(error->ee_errno == ECONNREFUSED && error->ee_origin == SO_EE_ORIGIN_ICMP);
    EQUAL(events_now(asker), POLLOUT);
}

CASE(control_messages_of_ipv4_tell_and_set_the_header) {
    int server = bound_to("0.0.0.0"), client = connected_socket(SOCK_DGRAM, ip_address("127.0.0.5", port_of(server)));
    for (int *name = (int[]){IP_PKTINFO, IP_RECVTTL, IP_RECVTOS, 0}; *name; name++)
        set_option(server, SOL_IP, *name, 1);
    set_option(server, SOL_SOCKET, SO_TIMESTAMP, 1);
    set_option(client, SOL_IP, IP_TOS, 0x20);
    long before = time(NULL);
    struct in_pktinfo source = {.ipi_spec_dst = ip_address("127.0.0.9", 0).v4.sin_addr};
    OK(send_enclosing(client, "x", SOL_IP, IP_PKTINFO, &source, sizeof source));
    struct letter letter;
    receive_letter(server, &letter, sizeof letter.control, 0);
    struct in_pktinfo *info = enclosure(&letter, SOL_IP, IP_PKTINFO);
    SAME_TEXT(address_text(letter.sender), "127.0.0.9");
    SAME_TEXT(inet_ntoa(info->ipi_addr), "127.0.0.5");
    EQUAL(info->ipi_ifindex, 1);
    EQUAL(*(int *)enclosure(&letter, SOL_IP, IP_TTL), 64);
    EQUAL(*(char *)enclosure(&letter, SOL_IP, IP_TOS), 0x20);
    CHECK(((struct timeval *)enclosure(&letter, SOL_SOCKET, SO_TIMESTAMP))->tv_sec >= before);
}

CASE(control_messages_of_ipv6_are_cut_to_fit) {
    int server = bound_to("::1"), client = connected_socket(SOCK_DGRAM, own_address(server));
    for (int *name = (int[]){IPV6_RECVHOPLIMIT, IPV6_RECVTCLASS, 0}; *name; name++)
        set_option(server, SOL_IPV6, *name, 1);
    FAILS(send_enclosing(client, "x", SOL_IPV6, IPV6_HOPLIMIT, &(int){256}, sizeof(int)), EINVAL);
    OK(send_enclosing(client, "x", SOL_IPV6, IPV6_HOPLIMIT, &(int){7}, sizeof(int)));
    struct letter letter;
    receive_letter(server, &letter, CMSG_SPACE(sizeof(int)) + CMSG_LEN(1), MSG_PEEK);
    EQUAL(*(int *)enclosure(&letter, SOL_IPV6, IPV6_HOPLIMIT), 7);
    EQUAL(letter.header.msg_flags, MSG_CTRUNC);
    EQUAL(letter.header.msg_controllen, CMSG_SPACE(sizeof(int)) + CMSG_LEN(1));
    set_option(server, SOL_IPV6, IPV6_RECVPKTINFO, 1);
    receive_letter(server, &letter, sizeof letter.control, 0);
    CHECK(IN6_IS_ADDR_LOOPBACK(&((struct in6_pktinfo *)enclosure(&letter, SOL_IPV6, IPV6_PKTINFO))->ipi6_addr));
    EQUAL(*(int *)enclosure(&letter, SOL_IPV6, IPV6_TCLASS), 0);
    CONTAINS(contents("/proc/net/udp6"), formatted("01000000:%04X ", port_of(server)));
}

CASE(a_broadcast_on_loopback_reaches_all_who_share_the_port) {
    int servers[2], client = bound_to("127.0.0.1"), port = 0;
    for (int index = 0; index < 2; index++) {
        servers[index] = OK(socket(AF_INET, SOCK_DGRAM, 0));
        set_option(servers[index], SOL_SOCKET, SO_REUSEADDR, 1);
        OK(bind(servers[index], AT(ip_address("0.0.0.0", port))));
        port = port_of(servers[index]);
    }
    FAILS(sendto(client, "all", 3, 0, AT(ip_address("127.255.255.255", port))), EACCES);
    set_option(client, SOL_SOCKET, SO_BROADCAST, 1);
    OK(sendto(client, "all", 3, 0, AT(ip_address("127.255.255.255", port))));
    READS(servers[0], "all");
    READS(servers[1], "all");
}

CASE(udp_lite_has_ports_of_its_own) {
    int usual = bound_to("127.0.0.1"), lite = OK(socket(AF_INET, SOCK_DGRAM, IPPROTO_UDPLITE));
    OK(bind(lite, AT(own_address(usual))));
    OK(sendto(lite, "lite", 4, 0, AT(own_address(usual))));
    READS(lite, "lite");
    RECEIVE_FAILS(usual, MSG_DONTWAIT, EAGAIN);
}
