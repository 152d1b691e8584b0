// The loopback interface, as ioctl, netlink and /proc show it.
#include "sockets.h"
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>

static struct ifreq asked(unsigned long request) {
    struct ifreq interface = {.ifr_name = "lo"};
    OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), request, &interface));
    return interface;
}

static const char *ip_in(struct ifreq interface) {
    return address_text((struct address){.any = interface.ifr_addr});
}

CASE(ioctl_describes_loopback) {
    int any = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq list[2], interface = asked(SIOCGIFFLAGS);
    EQUAL(interface.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
    EQUAL(asked(SIOCGIFMTU).ifr_mtu, 65536);
    EQUAL(asked(SIOCGIFHWADDR).ifr_hwaddr.sa_family, ARPHRD_LOOPBACK);
    SAME_TEXT(ip_in(asked(SIOCGIFADDR)), "127.0.0.1");
    SAME_TEXT(ip_in(asked(SIOCGIFNETMASK)), "255.0.0.0");
    EQUAL(if_nametoindex("lo"), 1);
    EQUAL(if_nametoindex("none"), 0);
    SAME_TEXT(if_indextoname(1, (char[IF_NAMESIZE]){0}), "lo");
    struct ifconf all = {.ifc_len = sizeof list, .ifc_req = list};
    OK(ioctl(any, SIOCGIFCONF, &all));
    EQUAL(all.ifc_len, sizeof *list);
    SAME_TEXT(ip_in(*list), "127.0.0.1");
    become_user();
    FAILS(ioctl(any, SIOCSIFFLAGS, &interface), EPERM);
}

CASE(netlink_lists_links_and_addresses) {
    struct if_nameindex *names = if_nameindex();
    CHECK(names && names->if_index == 1);
    SAME_TEXT(names->if_name, "lo");
    struct ifaddrs *entry;
    char found[64] = "";
    for (OK(getifaddrs(&entry)); entry; entry = entry->ifa_next) {
        struct address address = {0};
        memcpy(&address, entry->ifa_addr, sizeof address.v6);
        if (address.any.sa_family != AF_PACKET)
            strcat(found, formatted("%s=%s ", entry->ifa_name, address_text(address)));
    }
    SAME_TEXT(found, "lo=127.0.0.1 lo=::1 ");
}

CASE(netlink_answers_a_request_or_says_why_not) {
    int route = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST, 7, 0}, {.ifi_index = 1}};
    struct nlmsghdr reply[512];
    EQUAL(write(route, &request, sizeof request), sizeof request);
    OK(read(route, reply, sizeof reply));
    CHECK(reply->nlmsg_type == RTM_NEWLINK && reply->nlmsg_seq == 7 && reply->nlmsg_pid == (unsigned)getpid());
    EQUAL(((struct ifinfomsg *)NLMSG_DATA(reply))->ifi_type, ARPHRD_LOOPBACK);
    request.link.ifi_index = 99;
    OK(write(route, &request, sizeof request));
    OK(read(route, reply, sizeof reply));
    EQUAL(reply->nlmsg_type, NLMSG_ERROR);
    EQUAL(((struct nlmsgerr *)NLMSG_DATA(reply))->error, -ENODEV);
}

CASE(loopback_goes_down_and_up_and_netlink_says_so) {
    int news = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)), client = OK(socket(AF_INET, SOCK_STREAM, 0));
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    struct address server = own_address(listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1));
    struct ifreq down = {.ifr_name = "lo", .ifr_flags = IFF_LOOPBACK}, up = asked(SIOCGIFFLAGS);
    OK(bind(news, (struct sockaddr *)&groups, sizeof groups));
    OK(ioctl(client, SIOCSIFFLAGS, &down));
    int flags = asked(SIOCGIFFLAGS).ifr_flags;
    OK(ioctl(client, SIOCSIFFLAGS, &up));
    EQUAL(flags, IFF_LOOPBACK);
    struct nlmsghdr message[512];
    OK(read(news, message, sizeof message));
    EQUAL(((struct ifinfomsg *)NLMSG_DATA(message))->ifi_flags, IFF_LOOPBACK);
    // Linux gives the address of IPv6 back a little later.
    for (int six = OK(socket(AF_INET6, SOCK_DGRAM, 0)); bind(six, AT(ip_address("::1", 0))) != 0;) sched_yield();
    OK(connect(client, AT(server)));
    SAME_TEXT(contents("/proc/net/if_inet6"), "00000000000000000000000000000001 01 80 10 80       lo\n");
}

CASE(proc_counts_the_traffic) {
    struct pair pair = tcp_pair();
    long before = labelled_number("/proc/net/dev", "lo:");
    WRITES(pair.near, "traffic");
    READS(pair.far, "traffic");
    CHECK(labelled_number("/proc/net/dev", "lo:") >= before + 7);
}
