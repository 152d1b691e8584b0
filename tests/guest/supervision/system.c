// What programs see when one of the system's own services restarts.
#include "supervision.h"

#include <arpa/inet.h>
#include <mqueue.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>

static void tcp_works(void) {
    struct sockaddr_in address = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), client = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(listener, (void *)&address, sizeof address));
    OK(listen(listener, 1));
    OK(connect(client, (void *)&address, sizeof address));
    int server = OK(accept(listener, NULL, NULL));
    WRITES(client, "hello");
    READS(server, "hello");
}

static void send_descriptor(int socket, int descriptor) {
    struct {
        struct cmsghdr header;
        int descriptor;
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, descriptor};
    struct iovec byte = {"x", 1};
    OK(sendmsg(socket, &(struct msghdr){NULL, 0, &byte, 1, &control, sizeof control, 0}, 0));
}

CASE(after_net_dies_old_sockets_are_reset_and_new_ones_work) {
    int old[2], fresh[2], epoll = OK(epoll_create1(0));
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, old));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, old[0], &(struct epoll_event){.events = EPOLLIN | EPOLLET}));
    struct pipe carried = make_pipe(0);
    send_descriptor(old[0], carried.writer);
    OK(close(carried.writer));
    tcp_works();
    WRITES(OK(open("/proc/sys/net/core/somaxconn", O_WRONLY)), "77");
    pid_t reader = FORK(CHECK(read(old[0], (char[1]){0}, 1) < 0 && (errno == ECONNRESET || errno == EIO)));
    let_others_block();

    DONE("kill net");
    EXITS(reader, 0);
    READS(carried.reader, "");
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fresh));
    tcp_works();
    struct epoll_event event;
    EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
    CHECK(event.events & EPOLLHUP);
    FAILS(write(old[0], "x", 1), ECONNRESET);
    OK(close(old[0]) | close(old[1]));
    WRITES(fresh[0], "mine");
    READS(fresh[1], "mine");
    SAME_TEXT(contents("/proc/sys/net/core/somaxconn"), "77\n");
}

static atomic_bool is_over;

// A socket must never carry another's bytes, whenever the service dies.
static void *exchange(void *mark) {
    while (!is_over) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0) continue;
        void *received;
        for (int count = 0; count < 10 && write(pair[0], &mark, sizeof mark) > 0; count++)
            if (read(pair[1], &received, sizeof received) >= 0) CHECK(received == mark);
        OK(close(pair[0]) | close(pair[1]));
    }
    return NULL;
}

CASE(net_can_die_under_load) {
    pthread_t threads[4];
    for (long index = 0; index < COUNT(threads); index++) threads[index] = start_thread(exchange, (void *)index);
    for (int count = 0; count < 100; count++) DONE("kill net");
    is_over = true;
    for (long index = 0; index < COUNT(threads); index++) join_thread(threads[index]);
    tcp_works();
}

CASE(after_ipc_dies_its_objects_are_gone_and_their_waiters_woken) {
    int set = OK(semget(IPC_PRIVATE, 1, 0600)), segment = OK(shmget(IPC_PRIVATE, 8 * MIB, 0600));
    char *shared = (char *)OK(shmat(segment, NULL, 0));
    memset(shared, 1, 8 * MIB);
    mqd_t queue = OK(mq_open("/queue", O_CREAT | O_RDWR, 0600, NULL));
    pid_t waiter = FORK(FAILS(semop(set, &(struct sembuf){0, -1, 0}, 1), EIDRM));
    UNTIL(OK(semctl(set, 0, GETNCNT)) == 1);

    DONE("kill ipc");
    EXITS(waiter, 0);
    CHECK(OK(semget(IPC_PRIVATE, 1, 0600)) != set);
    FAILS(semctl(set, 0, GETVAL), EINVAL);
    mqd_t fresh = OK(mq_open("/queue", O_CREAT | O_EXCL | O_RDWR, 0600, NULL));
    FAILS(mq_send(queue, "x", 1, 0), EIO);
    OK(mq_send(fresh, "x", 1, 0));
    FILLED(shared, 1, 8 * MIB);
    long before = labelled_number("/proc/meminfo", "MemFree:");
    OK(shmdt(shared));
    CHECK(labelled_number("/proc/meminfo", "MemFree:") > before + 7 * 1024);
}

// The agent has one thread, so once it has reaped a new orphan, it has written what it had read before.
static void await_agent(void) {
    struct pipe news = make_pipe(0);
    pid_t orphan, parent = OK(fork());
    if (parent == 0) {
        orphan = OK(fork());
        if (orphan != 0) OK(write(news.writer, &orphan, sizeof orphan));
        _exit(0);
    }
    EQUAL(read(news.reader, &orphan, sizeof orphan), sizeof orphan);
    EQUAL(waitpid(parent, NULL, 0), parent);
    UNTIL(kill(orphan, 0) < 0);
}

// The console carries this program's output, and a restart loses the bytes that are on their way.
static int quiet_console(void) {
    int console = OK(open("/dev/console", O_RDWR | O_NOCTTY)), unread = 1;
    while (read(STDIN_FILENO, (char[1]){0}, 1) > 0) {
    }
    UNTIL(ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread == 0);
    await_agent();
    OK(tcdrain(console));
    return console;
}

CASE(after_tty_dies_the_console_carries_on_and_sessions_are_hung_up) {
    int master, slave, console = quiet_console();
    char name[40];
    struct termios before = {0}, after = {0};
    OK(tcgetattr(console, &before));
    OK(openpty(&master, &slave, name, NULL, NULL));
    handle(SIGHUP, count_signal, SA_RESTART);
    OK(ioctl(slave, TIOCSCTTY, 0));

    DONE("kill tty");
    EQUAL(caught[SIGHUP], 1);
    FAILS(access(name, F_OK), ENOENT);
    int new_master, new_slave;
    OK(openpty(&new_master, &new_slave, NULL, NULL, NULL));
    FAILS(open("/dev/tty", O_RDWR), ENXIO);
    FAILS(write(master, "x", 1), EIO);
    FAILS(read(slave, name, 1), EIO);
    WRITES(new_master, "line\n");
    READS(new_slave, "line\n");
    OK(tcgetattr(console, &after));
    EQUAL(memcmp(&before, &after, sizeof before), 0);
}

CASE(the_console_outlives_its_driver) {
    quiet_console();
    long restarts = figure("uart", RESTARTS);
    DONE("kill uart");
    EQUAL(figure("uart", RESTARTS), restarts + 1);
}
