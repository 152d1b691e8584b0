// The less usual forms of clone, clone3, unshare and wait.
#include "abi.h"
#include <linux/kcmp.h>
#include <linux/sched.h>

#define STACK (PRIVATE_MEMORY(16 * PAGE) + 16 * PAGE)

// Forks by clone3. The child exits with 7.
static long fork_with(struct clone_args arguments) {
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0) _exit(7);
    return child;
}

static bool share(pid_t first, pid_t second, int kind) {
    return OK(syscall(SYS_kcmp, first, second, kind, 0, 0)) == 0;
}

CASE(clone3_checks_its_arguments) {
    struct {
        struct clone_args known;
        long more;
    } longer = {{.exit_signal = SIGCHLD}, 1};
    FAILS(syscall(SYS_clone3, &longer, sizeof longer), E2BIG);
    FAILS(syscall(SYS_clone3, &longer, CLONE_ARGS_SIZE_VER0 - 8), EINVAL);
    FAILS(syscall(SYS_clone3, NULL, sizeof longer), EFAULT);
    FAILS(fork_with((struct clone_args){.exit_signal = 65}), EINVAL);
    FAILS(fork_with((struct clone_args){.flags = SIGCHLD}), EINVAL);
    FAILS(fork_with((struct clone_args){.flags = CLONE_PARENT, .exit_signal = SIGCHLD}), EINVAL);
    FAILS(fork_with((struct clone_args){.flags = CLONE_VM | CLONE_SIGHAND | CLONE_CLEAR_SIGHAND}), EINVAL);
    FAILS(fork_with((struct clone_args){.stack = PAGE}), EINVAL);
    FAILS(fork_with((struct clone_args){.set_tid_size = 1}), EINVAL);
    FAILS(fork_with((struct clone_args){.flags = CLONE_PIDFD, .pidfd = 8}), EFAULT);
    FAILS(waitpid(-1, NULL, __WALL), ECHILD);
    EXITS(OK(fork_with(longer.known)), 7);
}

CASE(the_privileged_may_choose_a_free_number) {
    pid_t wanted = FORK(_exit(0));
    struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (long)&wanted, .set_tid_size = 1};
    FAILS(fork_with(arguments), EEXIST);
    EXITS(wanted, 0);
    IN_CHILD(become_user(); FAILS(fork_with(arguments), EPERM));
    EQUAL(fork_with(arguments), wanted);
    EXITS(wanted, 7);
    wanted = -1;
    FAILS(fork_with(arguments), EINVAL);
    wanted = atoi(contents("/proc/sys/kernel/pid_max"));
    FAILS(fork_with(arguments), EINVAL);
}

CASE(a_child_can_start_with_default_handlers) {
    handle(SIGUSR1, count_signal, 0);
    handle(SIGUSR2, SIG_IGN, 0);
    struct clone_args arguments = {.flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD};
    pid_t child = OK(syscall(SYS_clone3, &arguments, sizeof arguments));
    if (child == 0) _exit(signal(SIGUSR1, SIG_DFL) != SIG_DFL || signal(SIGUSR2, SIG_DFL) != SIG_IGN);
    EXITS(child, 0);
}

static int set_handler_and_exec(void *unused) {
    (void)unused;
    handle(SIGUSR1, count_signal, 0);
    CHECK(share(getpid(), getppid(), KCMP_SIGHAND) && share(getpid(), getppid(), KCMP_VM));
    FAILS(unshare(CLONE_SIGHAND), EINVAL);
    return execl(self_path, "name", "--helper=print", NULL);
}

CASE(processes_share_handlers_until_one_runs_a_program) {
    EXITS(OK(clone(set_handler_and_exec, STACK, CLONE_VM | CLONE_SIGHAND | CLONE_VFORK | SIGCHLD, NULL)), 0);
    OK(raise(SIGUSR1));
    EQUAL(caught[SIGUSR1], 1);
}

CASE(another_exit_signal_needs_another_wait) {
    handle(SIGUSR1, count_signal, SA_RESTART);
    handle(SIGCHLD, count_signal, SA_RESTART);
    pid_t loud = OK(fork_with((struct clone_args){.exit_signal = SIGUSR1}));
    pid_t silent = OK(fork_with((struct clone_args){0}));
    FAILS(wait(NULL), ECHILD);
    EQUAL(waitpid(loud, NULL, __WCLONE), loud);
    EQUAL(waitpid(-1, NULL, __WALL), silent);
    CHECK(caught[SIGUSR1] == 1 && caught[SIGCHLD] == 0);
}

CASE(a_sibling_is_the_parents_to_wait_for) {
    pid_t *sibling = SHARED_MEMORY(PAGE);
    IN_CHILD(*sibling = OK(fork_with((struct clone_args){.flags = CLONE_PARENT})); FAILS(wait(NULL), ECHILD));
    EXITS(*sibling, 7);
}

static void *unshare_files(void *file) {
    FAILS(unshare(CLONE_THREAD), EINVAL);
    FAILS(unshare(CLONE_VM), EINVAL);
    CHECK(share(getpid(), gettid(), KCMP_FILES) && share(getpid(), gettid(), KCMP_FS));
    OK(unshare(CLONE_FILES));
    CHECK(!share(getpid(), gettid(), KCMP_FILES) && share(getpid(), gettid(), KCMP_FS));
    OK(unshare(CLONE_FS | CLONE_SYSVSEM));
    OK(close((long)file));
    OK(chdir("/"));
    SAME_TEXT(link_target("/proc/thread-self/cwd"), "/");
    FAILS(access(formatted("/proc/thread-self/fd/%ld", (long)file), F_OK), ENOENT);
    OK(access(formatted("/proc/self/fd/%ld", (long)file), F_OK));
    return NULL;
}

CASE(a_thread_can_take_its_own_descriptors_and_directory) {
    long file = make_file("file", "data");
    OK(unshare(CLONE_VM | CLONE_THREAD | CLONE_SIGHAND));
    FAILS(unshare(CLONE_VFORK), EINVAL);
    join_thread(start_thread(unshare_files, (void *)file));
    READS(file, "data");
    OK(access("file", F_OK));
}

static void *wait_for_no_one(void *child) {
    FAILS(waitpid(-1, NULL, __WNOTHREAD), ECHILD);
    SAME_TEXT(contents("/proc/thread-self/children"), "");
    EQUAL(atol(contents(formatted("/proc/self/task/%d/children", getpid()))), child);
    return (void *)(long)FORK(_exit(2));
}

CASE(a_child_belongs_to_a_thread_until_that_ends) {
    long own = FORK(_exit(1));
    pid_t inherited = (long)join_thread(start_thread(wait_for_no_one, (void *)own));
    // The child passes on a moment after the join.
    while (waitpid(inherited, NULL, __WNOTHREAD) != inherited) sched_yield();
    EQUAL(waitpid(-1, NULL, __WNOTHREAD), own);
}

HELPER(check_alone) {
    EQUAL(gettid(), getpid());
    EQUAL(labelled_number("/proc/self/status", "Threads:"), 1);
    CONTAINS(contents("/proc/self/status"), "State:\tR");
    EQUAL(labelled_number("/proc/self/status", "Gid:"), 5);
    EQUAL(waitpid(-1, NULL, __WNOTHREAD), atoi(arguments[0]));
    return 6;
}

static void *outlive_and_exec(void *unused) {
    while (!strstr(contents("/proc/self/status"), "State:\tZ")) sched_yield();
    EQUAL(labelled_number("/proc/self/status", "Threads:"), 2);
    OK(kill(getpid(), 0));
    OK(syscall(SYS_setgid, 5));
    OK(execl(self_path, "name", "--helper=check_alone", formatted("%d", FORK(_exit(0))), NULL));
    return unused;
}

CASE(a_thread_outlives_the_first_and_takes_its_place_at_exec) {
    EXITS(FORK(start_thread(outlive_and_exec, NULL); syscall(SYS_exit, 1)), 6);
}

static void *sleep_in_thread(void *unused) {
    (void)unused;
    sleep_forever();
}

CASE(a_user_has_no_more_tasks_than_the_limit) {
    enum { LONER = 4321 };
    OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){3, 3}));
    struct pipe full = make_pipe(0);
    pid_t crowd = FORK({
        OK(setuid(LONER));
        start_thread(sleep_in_thread, NULL);
        pid_t zombie = FORK(_exit(0));
        FAILS(fork(), EAGAIN);
        EXITS(zombie, 0);
        start_thread(sleep_in_thread, NULL);
        notify(full);
        sleep_forever();
    });
    OK(close(full.writer));
    await(full);
    OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){2, 2}));
    IN_CHILD(OK(setuid(LONER)); FAILS(execl(self_path, "name", "--helper=print", NULL), EAGAIN));
    OK(kill(crowd, SIGKILL));
    KILLED(crowd, SIGKILL);
}

CASE(waitid_selects_by_group_and_reports_usage) {
    enum { PAGES = 2000 };
    siginfo_t info = {.si_pid = 1};
    struct rusage usage;
    FAILS(syscall(SYS_waitid, P_PGID, 1, &info, WEXITED, NULL), ECHILD);
    EQUAL(info.si_pid, 0);
    pid_t child = FORK({
        char *memory = PRIVATE_MEMORY(PAGES * PAGE);
        OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
        OK(munmap(memset(memory, 1, PAGES * PAGE), PAGES * PAGE));
        OK(getrusage(RUSAGE_THREAD, &usage));
        BETWEEN(usage.ru_minflt, PAGES / 64, LONG_MAX);
        BETWEEN(usage.ru_maxrss, PAGES * 3, LONG_MAX);
    });
    OK(syscall(SYS_waitid, P_PGID, 0, &info, WEXITED, &usage));
    CHECK(info.si_pid == child && info.si_signo == SIGCHLD && info.si_code == CLD_EXITED && info.si_status == 0);
    BETWEEN(usage.ru_minflt, PAGES / 64, LONG_MAX);
    BETWEEN(usage.ru_maxrss, PAGES * 3, LONG_MAX);
    OK(getrusage(RUSAGE_CHILDREN, &usage));
    BETWEEN(usage.ru_maxrss, PAGES * 3, LONG_MAX);
}

#ifdef SYS_fork
CASE(the_old_fork_and_getpgrp_work) {
    pid_t child = OK(syscall(SYS_fork));
    if (child == 0) _exit(syscall(SYS_getpgrp) != getppid());
    EXITS(child, 0);
}
#endif
