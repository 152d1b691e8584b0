// POSIX message queues.
#include "priorities.h"
#include <mqueue.h>

#define SEND(queue, text, priority) OK(mq_send(queue, text, strlen(text), priority))

enum { SIZE = 16 };

// A queue that has lost its name.
static mqd_t make_queue(long capacity) {
    struct mq_attr attributes = {.mq_maxmsg = capacity, .mq_msgsize = SIZE};
    mqd_t queue = OK(mq_open("/unnamed", O_RDWR | O_CREAT | O_EXCL, 0600, &attributes));
    OK(mq_unlink("/unnamed"));
    return queue;
}

static const char *receive_text(mqd_t queue) {
    char text[SIZE];
    unsigned priority;
    int length = OK(mq_receive(queue, text, sizeof text, &priority));
    return formatted("%u %.*s", priority, length, text);
}

static int events_of(mqd_t queue) {
    struct pollfd wanted = {queue, POLLIN | POLLOUT, 0};
    OK(poll(&wanted, 1, 0));
    return wanted.revents;
}

CASE(a_queue_has_a_name_and_permissions) {
    FAILS(mq_open("/named", O_RDONLY), ENOENT);
    FAILS(mq_open("/a/b", O_RDONLY | O_CREAT, 0600, NULL), EACCES);
    FAILS(mq_open(formatted("/%0256d", 0), O_RDONLY | O_CREAT, 0600, NULL), ENAMETOOLONG);
    mqd_t writer = OK(mq_open("/named", O_WRONLY | O_CREAT, 0666, NULL));
    EQUAL(status_of_open(writer).st_mode, S_IFREG | 0644);
    EQUAL(fcntl(writer, F_GETFD), FD_CLOEXEC);
    FAILS(mq_open("/named", O_RDWR | O_CREAT | O_EXCL, 0600, NULL), EEXIST);
    SEND(writer, "kept", 0);
    char text[8192];
    FAILS(mq_receive(writer, text, sizeof text, NULL), EBADF);
    FAILS(mq_send(make_pipe(0).writer, "", 0, 0), EBADF);
    OK(mq_close(writer));
    IN_CHILD({
        become_user();
        FAILS(mq_open("/named", O_RDWR), EACCES);
        FAILS(mq_unlink("/named"), EACCES);
        EQUAL(mq_receive(OK(mq_open("/named", O_RDONLY)), text, sizeof text, NULL), 4);
    });
    OK(mq_unlink("/named"));
    FAILS(mq_unlink("/named"), ENOENT);
}

CASE(messages_leave_by_priority_and_then_by_age) {
    mqd_t queue = make_queue(3);
    EQUAL(events_of(queue), POLLOUT);
    SEND(queue, "low", 1);
    EQUAL(events_of(queue), POLLIN | POLLOUT);
    SEND(queue, "high", 32767);
    SEND(queue, "", 1);
    EQUAL(events_of(queue), POLLIN);
    READS(queue, "QSIZE:7          NOTIFY:0     SIGNO:0     NOTIFY_PID:0     \n");
    struct mq_attr old;
    OK(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, &old));
    CHECK(old.mq_flags == 0 && old.mq_maxmsg == 3 && old.mq_msgsize == SIZE && old.mq_curmsgs == 3);
    FAILS(mq_send(queue, "", 0, 0), EAGAIN);
    FAILS(mq_send(queue, "", 0, 32768), EINVAL);
    char text[SIZE + 1] = "";
    FAILS(mq_send(queue, text, SIZE + 1, 0), EMSGSIZE);
    FAILS(mq_receive(queue, text, SIZE - 1, NULL), EMSGSIZE);
    SAME_TEXT(receive_text(queue), "32767 high");
    SAME_TEXT(receive_text(queue), "1 low");
    SAME_TEXT(receive_text(queue), "1 ");
    FAILS(mq_receive(queue, text, SIZE, NULL), EAGAIN);
    EQUAL(events_of(queue), POLLOUT);
}

CASE(a_wait_on_a_queue_ends_with_a_peer_a_date_or_a_signal) {
    mqd_t queue = make_queue(1);
    pid_t sender = FORK(for (int index = 0; index < 200; index++) SEND(queue, "next", index));
    for (int index = 0; index < 200; index++) {
        if (index % 2) EQUAL(poll(&(struct pollfd){queue, POLLIN, 0}, 1, -1), 1);
        EQUAL(atoi(receive_text(queue)), index);
    }
    EXITS(sender, 0);
    char text[SIZE];
    long date = nanoseconds(CLOCK_REALTIME) + 2000000;
    struct timespec soon = {date / 1000000000, date % 1000000000};
    FAILS(mq_timedreceive(queue, text, SIZE, NULL, &soon), ETIMEDOUT);
    BETWEEN(nanoseconds(CLOCK_REALTIME), date, LONG_MAX);
    OK(mq_timedsend(queue, "last", 4, 0, &soon));
    FAILS(mq_timedsend(queue, "", 0, 0, &soon), ETIMEDOUT);
    FAILS(mq_timedsend(queue, "", 0, 0, &(struct timespec){0, -1}), EINVAL);
    start_ticks(count_signal, 0);
    FAILS(mq_send(queue, "", 0, 0), EINTR);
    stop_ticks();
    SAME_TEXT(receive_text(queue), "0 last");
    EQUAL(events_of(queue), POLLOUT);
}

CASE(one_process_hears_once_of_a_first_message) {
    mqd_t queue = make_queue(3);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    mask_signal(SIG_BLOCK, SIGUSR1);
    OK(mq_notify(queue, &event));
    pid_t sender = FORK(OK(mq_notify(queue, NULL)); FAILS(mq_notify(queue, &event), EBUSY); SEND(queue, "first", 0));
    siginfo_t info;
    EQUAL(sigwaitinfo(&signals, &info), SIGUSR1);
    CHECK(info.si_code == SI_MESGQ && info.si_pid == sender && info.si_value.sival_int == 42);
    EXITS(sender, 0);
    OK(mq_notify(queue, &event));
    SEND(queue, "second", 0);
    FAILS(sigtimedwait(&signals, NULL, &(struct timespec){0}), EAGAIN);
    OK(mq_notify(queue, NULL));
    IN_CHILD(OK(mq_notify(queue, &event)));
    OK(mq_notify(queue, &event));
}

CASE(a_notice_spares_the_next_process_with_the_listeners_number) {
    mqd_t queue = make_queue(1);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    pid_t listener = FORK(OK(mq_notify(queue, &event)));
    EXITS(listener, 0);
    if (fork_numbered(listener) == 0) {
        SEND(queue, "first", 0);
        _exit(0);
    }
    EXITS(listener, 0);
}

static mqd_t contested;

static void *send_name(void *name) {
    SEND(contested, (char *)name, 0);
    return NULL;
}

static void *expect_text(void *text) {
    char received[SIZE] = "";
    OK(mq_receive(contested, received, SIZE, NULL));
    SAME_TEXT(received, text);
    return NULL;
}

CASE(waiters_are_served_by_priority_and_then_by_arrival) {
    become_real_time();
    contested = make_queue(1);
    pthread_t receivers[] = {start_at(2, expect_text, "c"), start_at(3, expect_text, "a"),
                             start_at(3, expect_text, "b")};
    for (char *text = "abc"; *text; text++) OK(mq_send(contested, text, 1, 0));
    for (int index = 0; index < COUNT(receivers); index++) join_thread(receivers[index]);
    SEND(contested, "a", 0);
    start_at(2, send_name, "d");
    start_at(3, send_name, "b");
    start_at(3, send_name, "c");
    for (char *text = "abcd"; *text; text++) expect_text((char[]){*text, 0});
}

CASE(a_user_has_a_limit_on_queues) {
    OK(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){1500, 1500}));
    become_user();
    struct mq_attr attributes = {.mq_maxmsg = 11, .mq_msgsize = SIZE};
    FAILS(mq_open("/large", O_RDWR | O_CREAT, 0600, &attributes), EINVAL);
    mqd_t queue = make_queue(10);
    attributes.mq_maxmsg = 10;
    FAILS(mq_open("/large", O_RDWR | O_CREAT, 0600, &attributes), EMFILE);
    OK(mq_close(queue));
    make_queue(10);
}
