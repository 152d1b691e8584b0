// System V semaphores, message queues and shared memory.
#include "abi.h"
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#define OPERATE(set, ...) semop(set, (struct sembuf[]){__VA_ARGS__}, COUNT(((struct sembuf[]){__VA_ARGS__})))
#define ATTACH(segment, address, flags) ((char *)OK(shmat(segment, address, flags)))

struct message {
    long type;
    char text[8];
};

static int make_semaphores(int count) {
    return OK(semget(IPC_PRIVATE, count, 0600));
}

static void await_waiters(int set, int number, int command, int count) {
    while (OK(semctl(set, number, command)) != count) sched_yield();
}

static int send_text(int queue, long type, const char *text, int flags) {
    struct message message = {.type = type};
    return msgsnd(queue, &message, stpcpy(message.text, text) - message.text, flags);
}

static const char *receive_text(int queue, long type, int flags) {
    struct message message = {0};
    OK(msgrcv(queue, &message, sizeof message.text - 1, type, flags));
    return formatted("%ld %s", message.type, message.text);
}

static struct shmid_ds segment_status(int segment) {
    struct shmid_ds status;
    OK(shmctl(segment, IPC_STAT, &status));
    return status;
}

CASE(a_key_names_one_object_for_those_who_may_use_it) {
    const key_t key = getpid();
    FAILS(semget(key, 2, 0), ENOENT);
    FAILS(semget(key, 0, IPC_CREAT), EINVAL);
    int set = OK(semget(key, 2, IPC_CREAT | 0604));
    EQUAL(semget(key, 0, 0), set);
    FAILS(semget(key, 3, 0), EINVAL);
    FAILS(semget(key, 2, IPC_CREAT | IPC_EXCL), EEXIST);
    IN_CHILD({
        become_user();
        FAILS(semget(key, 2, 0600), EACCES);
        OK(OPERATE(set, {0, 0, 0}));
        FAILS(OPERATE(set, {0, 1, 0}), EACCES);
        FAILS(semctl(set, 0, IPC_RMID), EPERM);
    });
    struct semid_ds status;
    OK(semctl(set, 0, IPC_STAT, &status));
    EQUAL(status.sem_nsems, 2);
    EQUAL(status.sem_perm.__key, key);
    BETWEEN(status.sem_ctime, 1, status.sem_otime);
    CONTAINS(contents("/proc/sysvipc/sem"), formatted("%10d %10d   604          2     0     0", key, set));
    status.sem_perm.uid = USER;
    OK(semctl(set, 0, IPC_SET, &status));
    become_user();
    OK(semctl(set, 0, IPC_RMID));
    FAILS(semctl(set, 0, GETVAL), EINVAL);
    int next = OK(semget(key, 1, IPC_CREAT | IPC_EXCL));
    CHECK(next != set);
    OK(semctl(next, 0, IPC_RMID));
}

CASE(semaphore_operations_happen_all_or_none) {
    int set = make_semaphores(3);
    unsigned short values[] = {1, 0, 32767};
    OK(semctl(set, 0, SETALL, values));
    FAILS(OPERATE(set, {0, -1, 0}, {1, -1, IPC_NOWAIT}), EAGAIN);
    FAILS(OPERATE(set, {0, -1, 0}, {2, 1, 0}), ERANGE);
    FAILS(OPERATE(set, {3, 1, 0}), EFBIG);
    FAILS(semop(set, (struct sembuf[501]){0}, 501), E2BIG);
    FAILS(semctl(set, 0, SETVAL, 32768), ERANGE);
    FAILS(semctl(set, 0, GETALL, NULL), EFAULT);
    OK(syscall(SYS_semop, set, (struct sembuf[]){{0, -1, 0}, {0, 0, 0}, {1, 5, 0}}, 3));
    OK(semctl(set, 0, GETALL, values));
    CHECK(values[0] == 0 && values[1] == 5 && values[2] == 32767);
    EQUAL(semctl(set, 1, GETPID), getpid());
    OK(semctl(set, 0, IPC_RMID));
}

CASE(semaphore_waiters_are_served_in_order) {
    int set = make_semaphores(2);
    OK(semctl(set, 1, SETVAL, 1));
    pid_t first = FORK(OK(OPERATE(set, {0, -1, 0})));
    await_waiters(set, 0, GETNCNT, 1);
    pid_t second = FORK(FAILS(OPERATE(set, {0, -1, 0}), EIDRM));
    await_waiters(set, 0, GETNCNT, 2);
    pid_t for_zero = FORK(OK(OPERATE(set, {1, 0, 0})));
    await_waiters(set, 1, GETZCNT, 1);
    OK(OPERATE(set, {0, 1, 0}, {1, -1, 0}));
    OK(OPERATE(set, {1, 1, 0}));
    EXITS(first, 0);
    EXITS(for_zero, 0);
    EQUAL(semctl(set, 0, GETPID), first);
    OK(semctl(set, 0, IPC_RMID));
    EXITS(second, 0);
}

CASE(a_wait_on_a_semaphore_ends_at_a_timeout_or_a_signal) {
    int set = make_semaphores(1);
    long start = nanoseconds(CLOCK_MONOTONIC);
    FAILS(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){0, 2000000}), EAGAIN);
    BETWEEN(nanoseconds(CLOCK_MONOTONIC) - start, 2000000, LONG_MAX);
    start_ticks(count_signal, SA_RESTART);
    FAILS(OPERATE(set, {0, -1, 0}), EINTR);
    stop_ticks();
    OK(OPERATE(set, {0, 1, 0}));
    EQUAL(semctl(set, 0, GETVAL), 1);
    OK(semctl(set, 0, IPC_RMID));
}

static void *add_for_now(void *set) {
    return (void *)OK(OPERATE(*(int *)set, {0, 1, SEM_UNDO}));
}

CASE(semaphore_operations_are_undone_when_the_process_ends) {
    int set = make_semaphores(2);
    DIES(SIGKILL, {
        OK(OPERATE(set, {0, 2, SEM_UNDO}, {0, 10, 0}, {1, 3, SEM_UNDO}));
        join_thread(start_thread(add_for_now, &set));
        IN_CHILD(OK(semctl(set, 1, SETVAL, 7)));
        EQUAL(semctl(set, 0, GETVAL), 13);
        raise(SIGKILL);
    });
    EQUAL(semctl(set, 0, GETVAL), 10);
    EQUAL(semctl(set, 1, GETVAL), 7);
    pid_t holder = FORK(OK(OPERATE(set, {0, -10, SEM_UNDO})); await_waiters(set, 0, GETNCNT, 1));
    OK(OPERATE(set, {0, 0, 0}));
    OK(OPERATE(set, {0, -10, 0}));
    EXITS(holder, 0);
    OK(semctl(set, 0, IPC_RMID));
}

CASE(messages_are_chosen_by_type) {
    int queue = OK(msgget(IPC_PRIVATE, 0600));
    const long types[] = {5, 3, 9, 3, 2};
    for (int index = 0; index < COUNT(types); index++) OK(send_text(queue, types[index], formatted("m%d", index), 0));
    FAILS(send_text(queue, 0, "", 0), EINVAL);
    struct msqid_ds status;
    OK(msgctl(queue, IPC_STAT, &status));
    CHECK(status.msg_qnum == 5 && status.msg_cbytes == 10 && status.msg_lspid == getpid() && status.msg_lrpid == 0);
    CONTAINS(contents("/proc/sysvipc/msg"), formatted("%10d   600          10          5 %5d", queue, getpid()));
    SAME_TEXT(receive_text(queue, -4, 0), "2 m4");
    SAME_TEXT(receive_text(queue, 5, MSG_EXCEPT), "3 m1");
    SAME_TEXT(receive_text(queue, 3, 0), "3 m3");
    SAME_TEXT(receive_text(queue, 1, MSG_COPY | IPC_NOWAIT), "9 m2");
    struct message message;
    FAILS(msgrcv(queue, &message, 8, 3, IPC_NOWAIT), ENOMSG);
    FAILS(msgrcv(queue, &message, 1, 0, 0), E2BIG);
    EQUAL(msgrcv(queue, &message, 1, 0, MSG_NOERROR), 1);
    SAME_TEXT(receive_text(queue, 0, 0), "9 m2");
    OK(msgctl(queue, IPC_RMID, NULL));
}

CASE(senders_and_receivers_of_messages_wait_for_each_other) {
    int queue = OK(msgget(IPC_PRIVATE, 0600));
    struct msqid_ds status;
    OK(msgctl(queue, IPC_STAT, &status));
    status.msg_qbytes = 4;
    OK(msgctl(queue, IPC_SET, &status));
    pid_t sender = FORK(for (int index = 0; index < 200; index++) OK(send_text(queue, 1 + index, "abc", 0)));
    for (int index = 0; index < 200; index++) EQUAL(atoi(receive_text(queue, 0, 0)), 1 + index);
    EXITS(sender, 0);
    OK(send_text(queue, 1, "full", 0));
    FAILS(send_text(queue, 1, "x", IPC_NOWAIT), EAGAIN);
    start_ticks(count_signal, SA_RESTART);
    FAILS(send_text(queue, 1, "x", 0), EINTR);
    FAILS(msgrcv(queue, &(struct message){0}, 8, 2, 0), EINTR);
    stop_ticks();
    SAME_TEXT(receive_text(queue, 0, 0), "1 full");
    pid_t receiver =
        FORK(EQUAL(msgrcv(queue, &(struct message){0}, 8, 0, 0), -1); CHECK(errno == EIDRM || errno == EINVAL));
    let_others_block();
    OK(msgctl(queue, IPC_RMID, NULL));
    EXITS(receiver, 0);
}

CASE(attachments_are_counted_through_fork_exit_and_munmap) {
    int segment = OK(shmget(IPC_PRIVATE, 2 * PAGE + 1, 0600));
    char *first = ATTACH(segment, NULL, 0), *second = ATTACH(segment, NULL, SHM_RDONLY);
    IN_CHILD(EQUAL(segment_status(segment).shm_nattch, 4); memset(first, 'c', 3 * PAGE));
    FILLED(second, 'c', 3 * PAGE);
    DIES(SIGSEGV, BYTE(second) = 1);
    FAILS(mprotect(second, PAGE, READ_WRITE), EACCES);
    EQUAL(segment_status(segment).shm_nattch, 2);
    EQUAL(segment_status(segment).shm_segsz, 2 * PAGE + 1);
    CONTAINS(contents("/proc/self/maps"), "/SYSV00000000 (deleted)");
    OK(munmap(second, 3 * PAGE));
    EQUAL(segment_status(segment).shm_nattch, 1);
    OK(munmap(first + PAGE, PAGE));
    EQUAL(segment_status(segment).shm_nattch, 2);
    FAILS(shmdt(first + 2 * PAGE), EINVAL);
    OK(shmdt(first));
    EQUAL(segment_status(segment).shm_nattch, 0);
    BETWEEN(segment_status(segment).shm_dtime, 1, LONG_MAX);
    FAILS(shmat(segment, first + 1, 0), EINVAL);
    EQUAL(ATTACH(segment, first + 1, SHM_RND), first);
    FAILS(shmat(segment, first, 0), EINVAL);
    FILLED(ATTACH(segment, first, SHM_REMAP), 'c', 3 * PAGE);
    OK(shmctl(segment, IPC_RMID, NULL));
}

CASE(a_removed_segment_lasts_until_its_last_attachment) {
    const key_t key = getpid();
    FAILS(shmget(key, 0, IPC_CREAT), EINVAL);
    int segment = OK(shmget(key, PAGE, IPC_CREAT | 0604));
    FAILS(shmget(key, PAGE + 1, 0), EINVAL);
    IN_CHILD(become_user(); FAILS(shmat(segment, NULL, 0), EACCES); FAILS(shmctl(segment, SHM_LOCK, NULL), EPERM));
    IN_CHILD({
        BYTE(ATTACH(segment, NULL, 0)) = 'k';
        OK(shmctl(segment, SHM_LOCK, NULL));
        OK(shmctl(segment, IPC_RMID, NULL));
        FAILS(shmget(key, PAGE, 0), ENOENT);
        EQUAL(segment_status(segment).shm_perm.mode, SHM_DEST | SHM_LOCKED | 0604);
        CONTAINS(contents("/proc/sysvipc/shm"), formatted("%10d %10d  3604 %21ld", 0, segment, PAGE));
        EQUAL(BYTE(ATTACH(segment, NULL, 0)), 'k');
    });
    FAILS(shmat(segment, NULL, 0), EINVAL);
    FAILS(shmctl(segment, IPC_STAT, &(struct shmid_ds){0}), EINVAL);
}

// Whether the command that lists gives this id for some index up to the highest.
#define LISTED(id, highest, ...)                                                                                       \
    ({                                                                                                                 \
        bool found = false;                                                                                            \
        for (int index = OK(highest); index >= 0; index--) found |= (__VA_ARGS__) == id;                               \
        found;                                                                                                         \
    })

CASE(objects_and_limits_can_be_listed) {
    int set = make_semaphores(3), queue = OK(msgget(IPC_PRIVATE, 0600)), segment = OK(shmget(IPC_PRIVATE, PAGE, 0600));
    struct seminfo semaphores;
    struct msginfo messages;
    struct shm_info segments;
    struct shminfo sizes;
    CHECK(LISTED(set, semctl(0, 0, SEM_INFO, &semaphores), semctl(index, 0, SEM_STAT, &(struct semid_ds){0})));
    CHECK(LISTED(queue, msgctl(0, MSG_INFO, (void *)&messages), msgctl(index, MSG_STAT, &(struct msqid_ds){0})));
    CHECK(LISTED(segment, shmctl(0, SHM_INFO, (void *)&segments), shmctl(index, SHM_STAT, &(struct shmid_ds){0})));
    CHECK(semaphores.semusz >= 1 && semaphores.semaem >= 3 && messages.msgpool >= 1 && segments.used_ids >= 1);
    IN_CHILD({
        become_user();
        CHECK(!LISTED(set, semctl(0, 0, IPC_INFO, &semaphores), semctl(index, 0, SEM_STAT, &(struct semid_ds){0})));
        CHECK(LISTED(set, semctl(0, 0, IPC_INFO, &semaphores), semctl(index, 0, SEM_STAT_ANY, &(struct semid_ds){0})));
    });
    SAME_TEXT(contents("/proc/sys/kernel/sem"), formatted("%d\t%d\t%d\t%d\n", semaphores.semmsl, semaphores.semmns,
                                                          semaphores.semopm, semaphores.semmni));
    FAILS(semget(IPC_PRIVATE, semaphores.semmsl + 1, 0), EINVAL);
    EQUAL(atoi(contents("/proc/sys/kernel/msgmax")), messages.msgmax);
    FAILS(msgsnd(queue, memset(PRIVATE_MEMORY(MIB), 1, MIB), messages.msgmax + 1, 0), EINVAL);
    OK(shmctl(0, IPC_INFO, (void *)&sizes));
    SAME_TEXT(contents("/proc/sys/kernel/shmmax"), formatted("%lu\n", sizes.shmmax));
    OK(semctl(set, 0, IPC_RMID));
    OK(msgctl(queue, IPC_RMID, NULL));
    OK(shmctl(segment, IPC_RMID, NULL));
}
