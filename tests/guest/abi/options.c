// What a thread asks for itself through prctl, personality and ioprio_set.
#include "abi.h"
#include <linux/ioprio.h>
#include <sys/personality.h>

#ifndef PR_GET_AUXV
#define PR_GET_AUXV 0x41555856
#endif

static int stored_option(int option) {
    int value;
    OK(prctl(option, &value));
    return value;
}

static void *rename_thread(void *unused) {
    char name[16];
    OK(prctl(PR_GET_NAME, name));
    SAME_TEXT(name, "first");
    OK(prctl(PR_SET_NAME, "second"));
    SAME_TEXT(contents(formatted("/proc/self/task/%d/comm", gettid())), "second\n");
    SAME_TEXT(contents("/proc/self/comm"), "first\n");
    IN_CHILD(SAME_TEXT(contents("/proc/self/comm"), "second\n"));
    WRITES(OK(open("/proc/self/comm", O_WRONLY)), "a name that is too long");
    return unused;
}

CASE(each_thread_has_a_name) {
    char name[16];
    OK(prctl(PR_SET_NAME, "first"));
    join_thread(start_thread(rename_thread, NULL));
    OK(prctl(PR_GET_NAME, name));
    SAME_TEXT(name, "a name that is ");
    FAILS(write(OK(open(formatted("/proc/%d/comm", getppid()), O_WRONLY)), "x", 1), EINVAL);
    FAILS(prctl(PR_SET_NAME, NULL), EFAULT);
}

static void *fork_a_mourner(void *unused) {
    (void)unused;
    struct pipe ready = make_pipe(0);
    pid_t child = FORK({
        OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
        EQUAL(stored_option(PR_GET_PDEATHSIG), SIGUSR1);
        IN_CHILD(EQUAL(stored_option(PR_GET_PDEATHSIG), 0));
        notify(ready);
        sleep_forever();
    });
    await(ready);
    return (void *)(long)child;
}

CASE(a_child_hears_of_the_end_of_its_parent_thread) {
    KILLED((long)join_thread(start_thread(fork_a_mourner, NULL)), SIGUSR1);
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    pid_t *orphan = SHARED_MEMORY(PAGE);
    IN_CHILD(*orphan = (long)fork_a_mourner(NULL));
    KILLED(*orphan, SIGUSR1);
    FAILS(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
    OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
    OK(setegid(5));
    EQUAL(stored_option(PR_GET_PDEATHSIG), 0);
}

CASE(the_nearest_subreaper_adopts_orphans) {
    EQUAL(stored_option(PR_GET_CHILD_SUBREAPER), 0);
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    EQUAL(stored_option(PR_GET_CHILD_SUBREAPER), 1);
    pid_t self = getpid(), *orphan = SHARED_MEMORY(PAGE);
    struct pipe adopted = make_pipe(0);
    IN_CHILD({
        EQUAL(stored_option(PR_GET_CHILD_SUBREAPER), 0);
        IN_CHILD(*orphan = FORK(await(adopted); EQUAL(getppid(), self); _exit(9)));
        FAILS(wait(NULL), ECHILD);
    });
    notify(adopted);
    EXITS(*orphan, 9);
}

CASE(a_change_of_user_closes_a_process_until_it_says_otherwise) {
    EQUAL(prctl(PR_GET_DUMPABLE), 1);
    become_user();
    EQUAL(prctl(PR_GET_DUMPABLE), 0);
    EQUAL(status_of("/proc/self/environ").st_uid, 0);
    OK(open("/proc/self/fd", O_RDONLY));
    OK(open("/proc/thread-self/comm", O_WRONLY));
    IN_CHILD(EQUAL(prctl(PR_GET_DUMPABLE), 0));
    FAILS(prctl(PR_SET_DUMPABLE, 2), EINVAL);
    OK(prctl(PR_SET_DUMPABLE, 1));
    EQUAL(status_of("/proc/self/environ").st_uid, USER);
}

CASE(small_options_are_kept_and_inherited) {
    EQUAL(prctl(PR_GET_TIMERSLACK), 50000);
    OK(prctl(PR_SET_TIMERSLACK, 7));
    OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    FAILS(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL);
    FAILS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 1), EINVAL);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EQUAL(personality(ADDR_NO_RANDOMIZE), 0);
    IN_CHILD({
        OK(prctl(PR_SET_TIMERSLACK, 9));
        OK(prctl(PR_SET_TIMERSLACK, 0));
        EQUAL(prctl(PR_GET_TIMERSLACK), 7);
        EQUAL(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), 1);
        EQUAL(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
        EQUAL(personality(-1), ADDR_NO_RANDOMIZE);
    });
    static int word;
    int *address;
    EQUAL(syscall(SYS_set_tid_address, &word), gettid());
    OK(prctl(PR_GET_TID_ADDRESS, &address));
    EQUAL(address, &word);
    FAILS(prctl(-1, 0, 0, 0, 0), EINVAL);
}

CASE(the_auxiliary_vector_can_be_asked_for_again) {
    Elf64_auxv_t asked[64] = {0}, listed[64] = {0};
    BETWEEN(prctl(PR_GET_AUXV, asked, sizeof asked, 0, 0), 16, sizeof asked);
    long count = OK(read(OK(open("/proc/self/auxv", O_RDONLY)), listed, sizeof listed)) / sizeof *listed;
    EQUAL(memcmp(asked, listed, sizeof asked), 0);
    char **end = environ;
    while (*end++) continue;
    EQUAL(memcmp(end, listed, count * sizeof *listed), 0);
    EQUAL(listed[count - 1].a_type, AT_NULL);
}

CASE(io_priority_is_kept_per_thread) {
    const int low = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 6), idle = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0);
    EQUAL(syscall(SYS_ioprio_get, IOPRIO_WHO_PGRP, 0), IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 4));
    OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, low));
    pid_t child = FORK(sleep_forever());
    EQUAL(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, child), low);
    OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PGRP, 0, idle));
    OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, child, low));
    EQUAL(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0), idle);
    EQUAL(syscall(SYS_ioprio_get, IOPRIO_WHO_PGRP, 0), low);
    FAILS(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 1), EINVAL);
    FAILS(syscall(SYS_ioprio_get, 9, 0), EINVAL);
    FAILS(syscall(SYS_ioprio_get, IOPRIO_WHO_USER, 4321), ESRCH);
    IN_CHILD({
        become_user();
        FAILS(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_RT, 0)), EPERM);
        FAILS(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, child, idle), EPERM);
    });
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
}
