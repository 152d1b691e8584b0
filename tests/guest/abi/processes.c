// Creating processes, waiting for them, and their groups, sessions and limits.
#include "abi.h"

CASE(fork_makes_a_child_with_its_own_identity) {
    pid_t parent = getpid(), *seen = SHARED_MEMORY(PAGE);
    pid_t child =
        FORK(EQUAL(getppid(), parent); EQUAL(gettid(), getpid()); *seen = getpid(); OK(chdir("/")); _exit(0x1aa));
    EXITS(child, 0xaa);
    EQUAL(*seen, child);
    CHECK(child != parent && status_of(".").st_ino != status_of("/").st_ino);
    FAILS(kill(child, 0), ESRCH);
}

CASE(vfork_shares_memory_and_suspends_the_parent) {
    static volatile int progress;
    pid_t child = vfork();
    if (child == 0) {
        let_others_block();
        progress = 1;
        _exit(3);
    }
    EQUAL(progress, 1);
    EXITS(child, 3);
}

static int close_and_leave(void *descriptor) {
    OK(chdir("/"));
    return close((long)descriptor);
}

CASE(clone_shares_what_its_flags_name) {
    long file = make_file("file", "");
    char *stack = PRIVATE_MEMORY(16 * PAGE) + 16 * PAGE;
    pid_t stored = 0,
          child = OK(clone(close_and_leave, stack, CLONE_VM | CLONE_PARENT_SETTID | SIGCHLD, (void *)file, &stored));
    EXITS(child, 0);
    EQUAL(stored, child);
    OK(fcntl(file, F_GETFD));
    OK(access("file", F_OK));
    EXITS(OK(clone(close_and_leave, stack, CLONE_FILES | CLONE_FS | SIGCHLD, (void *)file)), 0);
    FAILS(fcntl(file, F_GETFD), EBADF);
    FAILS(access("file", F_OK), ENOENT);
    FAILS(clone(close_and_leave, stack, CLONE_THREAD | CLONE_VM, NULL), EINVAL);
    FAILS(clone(close_and_leave, stack, CLONE_SIGHAND, NULL), EINVAL);
}

CASE(wait_selects_children_and_need_not_block) {
    FAILS(wait(NULL), ECHILD);
    pid_t sleeper = FORK(sleep_forever()), apart = FORK(OK(setpgid(0, 0)); _exit(7));
    int status;
    EQUAL(waitpid(sleeper, &status, WNOHANG), 0);
    FAILS(waitpid(getppid(), &status, 0), ECHILD);
    FAILS(waitpid(-1, &status, 0x100), EINVAL);
    siginfo_t info;
    OK(waitid(P_PID, apart, &info, WEXITED | WNOWAIT));
    CHECK(info.si_pid == apart && info.si_code == CLD_EXITED && info.si_status == 7);
    OK(kill(apart, 0));
    EQUAL(waitpid(0, &status, WNOHANG), 0);
    EQUAL(waitpid(-apart, &status, 0), apart);
    EQUAL(status, W_EXITCODE(7, 0));
    OK(kill(sleeper, SIGTERM));
    EQUAL(waitpid(0, &status, 0), sleeper);
    EQUAL(status, SIGTERM);
}

CASE(many_children_are_each_reaped_once) {
    enum { CHILDREN = 64 };
    struct pipe start = make_pipe(0);
    pid_t children[CHILDREN];
    for (int index = 0; index < CHILDREN; index++)
        children[index] = FORK(OK(close(start.writer)); READS(start.reader, ""); _exit(index));
    OK(close(start.writer));
    for (int count = 0; count < CHILDREN; count++) {
        int status;
        pid_t child = OK(wait(&status));
        BETWEEN(WEXITSTATUS(status), 0, CHILDREN - 1);
        EQUAL(child, children[WEXITSTATUS(status)]);
        children[WEXITSTATUS(status)] = 0;
    }
    FAILS(wait(NULL), ECHILD);
}

CASE(a_stopped_child_makes_no_progress_until_continued) {
    atomic_long *progress = SHARED_MEMORY(PAGE);
    pid_t child = FORK(for (;;)++ * progress);
    while (*progress == 0) sched_yield();
    OK(kill(child, SIGSTOP));
    STOPS(child, SIGSTOP);
    long frozen = *progress;
    let_others_block();
    int status;
    EQUAL(waitpid(child, &status, WUNTRACED | WNOHANG), 0);
    EQUAL(*progress, frozen);
    OK(kill(child, SIGCONT));
    EQUAL(waitpid(child, &status, WCONTINUED), child);
    CHECK(WIFCONTINUED(status));
    while (*progress == frozen) sched_yield();
    OK(kill(child, SIGSTOP));
    STOPS(child, SIGSTOP);
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
}

CASE(blocked_calls_carry_on_after_a_stop) {
    struct pipe pipe = make_pipe(0);
    pid_t children[] = {
        FORK(READS(pipe.reader, "data")),
        FORK(OK(nanosleep(&(struct timespec){0, 150000000}, NULL)); sleep_forever()),
    };
    let_others_block();
    for (int index = 0; index < COUNT(children); index++) {
        OK(kill(children[index], SIGSTOP));
        STOPS(children[index], SIGSTOP);
        OK(kill(children[index], SIGCONT));
    }
    WRITES(pipe.writer, "data");
    EXITS(children[0], 0);
    usleep(150000);
    OK(kill(children[1], SIGKILL));
    KILLED(children[1], SIGKILL);
}

CASE(ignoring_sigchld_leaves_no_zombies) {
    handle(SIGCHLD, SIG_IGN, 0);
    FORK(let_others_block());
    FAILS(wait(NULL), ECHILD);
}

CASE(an_orphan_gets_a_new_parent) {
    struct pipe reaped = make_pipe(0), adopted = make_pipe(0);
    IN_CHILD({
        pid_t first_parent = getpid();
        FORK(await(reaped); CHECK(getppid() != first_parent && getppid() > 0); notify(adopted));
    });
    OK(close(adopted.writer));
    notify(reaped);
    await(adopted);
    FAILS(wait(NULL), ECHILD);
}

CASE(an_orphaned_stopped_group_is_hung_up) {
    struct pipe hung_up = make_pipe(0);
    IN_CHILD({
        pid_t child = FORK({
            OK(setpgid(0, 0));
            handle(SIGHUP, count_signal, 0);
            OK(raise(SIGSTOP));
            EQUAL(caught[SIGHUP], 1);
            notify(hung_up);
        });
        STOPS(child, SIGSTOP);
    });
    OK(close(hung_up.writer));
    await(hung_up);
}

CASE(a_signal_to_a_group_reaches_only_its_members) {
    pid_t leader = FORK(sleep_forever()), member = FORK(sleep_forever()), outsider = FORK(sleep_forever());
    EQUAL(getpgid(leader), getpgrp());
    FAILS(setpgid(member, leader), EPERM);
    OK(setpgid(leader, 0));
    OK(setpgid(member, leader));
    EQUAL(getpgid(member), leader);
    OK(kill(-leader, SIGTERM));
    KILLED(leader, SIGTERM);
    KILLED(member, SIGTERM);
    FAILS(kill(-leader, 0), ESRCH);
    OK(kill(outsider, SIGKILL));
    KILLED(outsider, SIGKILL);
}

CASE(sessions_bound_groups) {
    pid_t leader = getpid();
    EQUAL(getsid(0), leader);
    FAILS(setsid(), EPERM);
    FAILS(setpgid(0, 0), EPERM);
    IN_CHILD({
        EQUAL(getsid(0), leader);
        FAILS(setpgid(leader, 0), ESRCH);
        EQUAL(setsid(), getpid());
        EQUAL(getpgrp(), getpid());
        IN_CHILD(FAILS(setpgid(0, leader), EPERM));
    });
}

CASE(limits_are_inherited_and_only_root_raises_them) {
    struct rlimit limit;
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 100}));
    FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){101, 100}), EINVAL);
    FAILS(getrlimit(99, &limit), EINVAL);
    IN_CHILD({
        become_user();
        OK(prlimit(0, RLIMIT_NOFILE, &(struct rlimit){100, 100}, &limit));
        CHECK(limit.rlim_cur == 50 && limit.rlim_max == 100);
        FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 101}), EPERM);
    });
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    EQUAL(limit.rlim_cur, 50);
    OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){60, 100}));
    OK(syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit));
    EQUAL(limit.rlim_cur, 60);
    CONTAINS(contents("/proc/self/limits"), "Max open files            60                   100 ");
}

static long cpu_microseconds(const struct rusage *usage) {
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

CASE(a_childs_cpu_time_is_added_when_it_is_reaped) {
    struct rusage usage;
    OK(getrusage(RUSAGE_CHILDREN, &usage));
    EQUAL(cpu_microseconds(&usage), 0);
    pid_t child = FORK(while (OK(getrusage(RUSAGE_SELF, &usage)) == 0 && cpu_microseconds(&usage) < 50000));
    int status;
    EQUAL(wait4(child, &status, 0, &usage), child);
    EQUAL(status, 0);
    BETWEEN(cpu_microseconds(&usage), 50000, LONG_MAX);
    OK(getrusage(RUSAGE_CHILDREN, &usage));
    BETWEEN(cpu_microseconds(&usage), 50000, LONG_MAX);
    struct tms ticks;
    OK(times(&ticks));
    BETWEEN(ticks.tms_cutime + ticks.tms_cstime, 3, LONG_MAX);
    FAILS(getrusage(77, &usage), EINVAL);
}
