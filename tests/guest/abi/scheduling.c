// Policies, priorities, nice values, and the limits on them and on CPU time.
#include "priorities.h"
#include "times.h"

// The C library may or may not declare `struct sched_attr`.
struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t times[3], clamps, unknown;
};

static char order[16];

static int priority_of(pid_t thread) {
    struct sched_param parameter;
    OK(sched_getparam(thread, &parameter));
    return parameter.sched_priority;
}

static void limit(int resource, long soft, long hard) {
    OK(setrlimit(resource, &(struct rlimit){soft, hard}));
}

CASE(each_policy_has_its_priorities_and_is_inherited) {
    const int policies[] = {SCHED_FIFO, SCHED_RR, SCHED_BATCH, SCHED_IDLE, SCHED_OTHER};
    for (int index = 0; index < COUNT(policies); index++) {
        int policy = policies[index], highest = sched_get_priority_max(policy);
        EQUAL(highest, index < 2 ? 99 : 0);
        EQUAL(sched_get_priority_min(policy), index < 2);
        FAILS(sched_setscheduler(0, policy, &(struct sched_param){highest + 1}), EINVAL);
        set_policy(0, policy, highest);
        IN_CHILD(EQUAL(sched_getscheduler(0), policy); EQUAL(priority_of(getppid()), highest));
    }
    FAILS(sched_setscheduler(0, 4, &(struct sched_param){0}), EINVAL);
    FAILS(sched_getscheduler(-1), EINVAL);
    FAILS(sched_getscheduler(INT_MAX), ESRCH);
}

CASE(a_child_can_be_kept_from_inheriting_an_advantage) {
    OK(setpriority(PRIO_PROCESS, 0, -5));
    set_policy(0, SCHED_BATCH | SCHED_RESET_ON_FORK, 0);
    IN_CHILD(EQUAL(sched_getscheduler(0), SCHED_BATCH); EQUAL(getpriority(PRIO_PROCESS, 0), 0));
    set_policy(0, SCHED_RR | SCHED_RESET_ON_FORK, 3);
    OK(sched_setparam(0, &(struct sched_param){2}));
    EQUAL(sched_getscheduler(0), SCHED_RR | SCHED_RESET_ON_FORK);
    EQUAL(priority_of(0), 2);
    IN_CHILD(EQUAL(sched_getscheduler(0), SCHED_OTHER); EQUAL(priority_of(0), 0));
    become_user();
    FAILS(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}), EPERM);
}

CASE(attributes_of_any_version_are_set_and_read) {
    struct attributes given = {.size = sizeof given, .policy = SCHED_BATCH, .nice = 50, .flags = 1}, found = {0};
    OK(syscall(SYS_sched_setattr, 0, &given, 0));
    OK(syscall(SYS_sched_getattr, 0, &found, sizeof found, 0));
    CHECK(found.size == 56 && found.policy == SCHED_BATCH && found.nice == 19 && found.flags == 1);
    OK(syscall(SYS_sched_setattr, 0, &(struct attributes){.policy = SCHED_FIFO, .priority = 7}, 0));
    OK(syscall(SYS_sched_getattr, 0, &found, 48, 0));
    CHECK(found.size == 48 && found.policy == SCHED_FIFO && found.priority == 7 && found.flags == 0);
    FAILS(syscall(SYS_sched_getattr, 0, &found, 47, 0), EINVAL);
    given.unknown = 1;
    FAILS(syscall(SYS_sched_setattr, 0, &given, 0), E2BIG);
    EQUAL(given.size, 56);
}

CASE(limits_say_how_far_a_user_may_rise) {
    limit(RLIMIT_RTPRIO, 5, 5);
    limit(RLIMIT_NICE, 22, 22);
    become_user();
    FAILS(setpriority(PRIO_PROCESS, 0, -3), EACCES);
    OK(setpriority(PRIO_PROCESS, 0, -2));
    FAILS(setpriority(PRIO_PROCESS, getppid(), 1), EPERM);
    FAILS(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){6}), EPERM);
    set_policy(0, SCHED_FIFO, 5);
    limit(RLIMIT_RTPRIO, 0, 0);
    set_policy(0, SCHED_FIFO, 4);
    FAILS(sched_setscheduler(0, SCHED_RR, &(struct sched_param){4}), EPERM);
    limit(RLIMIT_NICE, 0, 0);
    set_policy(0, SCHED_IDLE, 0);
    FAILS(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}), EPERM);
}

CASE(nice_values_are_set_for_groups_and_users) {
    struct pipe ready = make_pipe(0);
    pid_t child = FORK(OK(setuid(USER + 7)); notify(ready); sleep_forever());
    await(ready);
    OK(setpriority(PRIO_PGRP, 0, 3));
    EQUAL(getpriority(PRIO_PROCESS, child), 3);
    OK(setpriority(PRIO_USER, USER + 7, 1));
    EQUAL(getpriority(PRIO_PROCESS, 0), 3);
    EQUAL(getpriority(PRIO_USER, USER + 7), 1);
    EQUAL(getpriority(PRIO_PGRP, getpid()), 1);
    FAILS(getpriority(PRIO_USER, USER + 8), ESRCH);
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
}

static void *note_twice(void *letter) {
    note(order, (long)letter);
    OK(sched_yield());
    note(order, (long)letter);
    return NULL;
}

CASE(real_time_threads_run_by_priority_and_then_in_turn) {
    become_real_time();
    set_policy(0, SCHED_FIFO, 9);
    start_at(3, note_twice, (void *)'a');
    start_at(3, note_twice, (void *)'b');
    start_at(4, note_twice, (void *)'c');
    OK(sched_yield());
    note(order, 'o');
    set_policy(0, SCHED_FIFO, 2);
    // Each thread began at its maker's priority, and one that is lowered goes before its equals.
    SAME_TEXT(order, "occbaba");
}

static atomic_int arrived;

static void *spin_until_all_arrive(void *count) {
    for (arrived++; arrived < (long)count;) continue;
    return NULL;
}

CASE(round_robin_threads_take_turns) {
    struct timespec turn;
    become_real_time();
    OK(sched_rr_get_interval(0, &turn));
    EQUAL(in_nanoseconds(turn), 0);
    set_policy(0, SCHED_RR, 1);
    OK(sched_rr_get_interval(0, &turn));
    EQUAL(in_nanoseconds(turn), 100 * MILLISECOND);
    start_thread(spin_until_all_arrive, (void *)2);
    spin_until_all_arrive((void *)2);
}

CASE(real_time_threads_spread_over_the_cpus) {
    long cpus = get_nprocs();
    set_policy(0, SCHED_FIFO, 1);
    for (long index = 1; index < cpus; index++) start_at(1 + index, spin_until_all_arrive, (void *)cpus);
    spin_until_all_arrive((void *)cpus);
}

static void spin_past_soft_limit(int resource, long raised) {
    while (caught[SIGXCPU] == 0) continue;
    struct rlimit now;
    OK(getrlimit(resource, &now));
    BETWEEN(now.rlim_cur, raised, LONG_MAX);
}

CASE(cpu_time_past_a_limit_brings_a_warning_and_then_death) {
    IN_CHILD(handle(SIGXCPU, count_signal, 0); limit(RLIMIT_CPU, 0, 100); spin_past_soft_limit(RLIMIT_CPU, 1));
    DIES(SIGKILL, limit(RLIMIT_CPU, 0, 0); for (;;) continue);
    set_policy(0, SCHED_FIFO, 1);
    IN_CHILD(handle(SIGXCPU, count_signal, 0); limit(RLIMIT_RTTIME, 8000, -1);
             spin_past_soft_limit(RLIMIT_RTTIME, 1008000));
    DIES(SIGKILL, limit(RLIMIT_RTTIME, 8000, 8000); for (;;) continue);
}
