// The helpers of sockets.h.
#include "sockets.h"

struct address unix_address(const char *name) {
    struct address address = {.local.sun_family = AF_UNIX};
    memcpy(address.local.sun_path, name, strlen(name));
    address.length = offsetof(struct sockaddr_un, sun_path) + strlen(name) + (*name != '@');
    if (*name == '@') address.local.sun_path[0] = 0;
    return address;
}

struct address ip_address(const char *ip, int port) {
    bool is_v6 = strchr(ip, ':');
    struct address address;
    memset(&address, 0, sizeof address);
    address.any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    address.v4.sin_port = htons(port);
    address.length = is_v6 ? sizeof address.v6 : sizeof address.v4;
    EQUAL(inet_pton(address.any.sa_family, ip, is_v6 ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr), 1);
    return address;
}

static struct address address_from(int (*call)(int, __SOCKADDR_ARG, socklen_t *), int socket) {
    struct address address = {.local = {0}, .length = sizeof address.local};
    OK(call(socket, &address.any, &address.length));
    return address;
}

struct address own_address(int socket) {
    return address_from(getsockname, socket);
}

struct address peer_address(int socket) {
    return address_from(getpeername, socket);
}

int port_of(int socket) {
    return ntohs(own_address(socket).v4.sin_port);
}

const char *address_text(struct address address) {
    static char text[128];
    int family = address.any.sa_family;
    memset(text, 0, sizeof text);
    if (family != AF_UNIX) {
        void *ip = family == AF_INET6 ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr;
        CHECK(inet_ntop(family, ip, text, sizeof text));
    } else if (address.length > sizeof(sa_family_t)) {
        memcpy(text, address.local.sun_path, address.length - sizeof(sa_family_t));
        *text = *text ? *text : '@';
    }
    return text;
}

struct pair unix_pair(int type) {
    int ends[2];
    OK(socketpair(AF_UNIX, type, 0, ends));
    return (struct pair){ends[0], ends[1]};
}

struct pair tcp_pair(void) {
    int listener = listener_at(SOCK_STREAM, ip_address("127.0.0.1", 0), 1);
    int client = connected_socket(SOCK_STREAM, own_address(listener)), server = OK(accept(listener, NULL, NULL));
    OK(close(listener));
    // Linux would hold a second small write back until the first is acknowledged.
    set_option(client, SOL_TCP, TCP_NODELAY, 1);
    return (struct pair){client, server};
}

int bound_socket(int type, struct address address) {
    int made = OK(socket(address.any.sa_family, type, 0));
    OK(bind(made, AT(address)));
    return made;
}

int listener_at(int type, struct address address, int backlog) {
    int made = bound_socket(type, address);
    OK(listen(made, backlog));
    return made;
}

int connected_socket(int type, struct address address) {
    int made = OK(socket(address.any.sa_family, type, 0));
    OK(connect(made, AT(address)));
    return made;
}

int option(int socket, int level, int name) {
    int value = -99;
    OK(getsockopt(socket, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

void set_option(int socket, int level, int name, int value) {
    OK(setsockopt(socket, level, name, &value, sizeof value));
}

int measured(int socket, unsigned long request) {
    int value = -99;
    OK(ioctl(socket, request, &value));
    return value;
}

int events_now(int descriptor) {
    struct pollfd entry = {.fd = descriptor, .events = POLLIN | POLLOUT | POLLPRI | POLLRDHUP};
    OK(poll(&entry, 1, 0));
    return entry.revents;
}

void await_events(int descriptor, int events) {
    struct pollfd entry = {.fd = descriptor, .events = events};
    EQUAL(poll(&entry, 1, -1), 1);
    EQUAL(entry.revents & events, events);
}

long fill_socket(int socket, long piece) {
    static char bytes[64 * 1024];
    long total = 0, sent;
    while ((sent = send(socket, bytes, piece, MSG_DONTWAIT)) > 0) total += sent;
    EQUAL(errno, EAGAIN);
    return total;
}

void receive_letter(int socket, struct letter *letter, size_t control_room, int flags) {
    memset(letter, 0, sizeof *letter);
    struct iovec part = {letter->text, sizeof letter->text - 1};
    letter->header = (struct msghdr){.msg_name = &letter->sender,
                                     .msg_namelen = sizeof letter->sender.local,
                                     .msg_iov = &part,
                                     .msg_iovlen = 1,
                                     .msg_control = letter->control,
                                     .msg_controllen = control_room};
    letter->length = OK(recvmsg(socket, &letter->header, flags));
    letter->sender.length = letter->header.msg_namelen;
    letter->header.msg_iov = NULL;
}

void *enclosure(struct letter *letter, int level, int type) {
    struct msghdr *header = &letter->header;
    for (struct cmsghdr *message = CMSG_FIRSTHDR(header); message; message = CMSG_NXTHDR(header, message))
        if (message->cmsg_level == level && message->cmsg_type == type) return CMSG_DATA(message);
    fail(HERE, "no control message has level %d and type %d", level, type);
}

long send_enclosing(int socket, const char *text, int level, int type, const void *data, size_t length) {
    static _Alignas(struct cmsghdr) char control[CMSG_SPACE(2048)];
    struct cmsghdr message = {.cmsg_len = CMSG_LEN(length), .cmsg_level = level, .cmsg_type = type};
    memcpy(mempcpy(control, &message, sizeof message), data, length);
    struct iovec part = {(char *)text, strlen(text)};
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_SPACE(length)};
    return sendmsg(socket, &header, 0);
}
