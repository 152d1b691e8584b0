// What the cases on sockets share.
#pragma once

#include "abi.h"
#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
};

// The two arguments by which a call takes an address.
#define AT(where) (struct sockaddr *)(struct address[]){where}, (where).length

// A name that starts with `@` is abstract.
struct address unix_address(const char *name);
struct address ip_address(const char *ip, int port);
struct address own_address(int socket);
struct address peer_address(int socket);
int port_of(int socket);
// The address as `unix_address` takes it, or the IP address. It lasts until the next call.
const char *address_text(struct address address);

struct pair {
    int near;
    int far;
};

struct pair unix_pair(int type);
// A client and the socket that accepted it.
struct pair tcp_pair(void);
int bound_socket(int type, struct address address);
int listener_at(int type, struct address address, int backlog);
int connected_socket(int type, struct address address);

int option(int socket, int level, int name);
void set_option(int socket, int level, int name, int value);
int measured(int socket, unsigned long request);
// The events that hold now, without the variants of POLLIN and POLLOUT.
int events_now(int descriptor);
void await_events(int descriptor, int events);
// Sends without blocking until nothing more is taken, and returns how much was.
long fill_socket(int socket, long piece);

// A received message, with room for its control messages.
struct letter {
    long length;
    char text[64];
    struct address sender;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[256];
};

void receive_letter(int socket, struct letter *letter, size_t control_room, int flags);
// The data of the control message, which must be there.
void *enclosure(struct letter *letter, int level, int type);
long send_enclosing(int socket, const char *text, int level, int type, const void *data, size_t length);

#define RECEIVES(socket, flags, expected)                                                                              \
    ({                                                                                                                 \
        char received[64] = {0};                                                                                       \
        OK(recv(socket, received, sizeof received - 1, flags));                                                        \
        SAME_TEXT(received, expected);                                                                                 \
    })
#define RECEIVE_FAILS(socket, flags, error) FAILS(recv(socket, (char[8]){0}, 8, flags), error)
