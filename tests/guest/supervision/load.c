// Many deaths under load, and many sleepers without memory.
#include "supervision.h"

#define WORKERS 6
#define KILLS atoi(getenv("KILLS") ?: "1000")
#define CROWD 2000
// What may stay in use of what the most threads at once have needed: page tables, and kernel stacks kept for reuse.
#define SLACK_KIB 200

static const char *target;
static int other_class;
static atomic_long rounds[WORKERS];
static atomic_bool is_over;

static void succeeds_or_meets_a_death(long result) {
    if (result < 0) EQUAL(errno, EIO);
}

// Most work through both patients. One sleeps in the target, and one beyond it.
static void *work(void *argument) {
    long index = (long)argument;
    char bytes[2000] = {0}, path[40];
    snprintf(path, sizeof path, "/dev/%s", target);
    while (!is_over) {
        int device = open(path, O_RDWR);
        succeeds_or_meets_a_death(device);
        if (device < 0) continue;
        if (index == 0) succeeds_or_meets_a_death(read(device, bytes, 1));
        if (index == 1) succeeds_or_meets_a_death(ioctl(device, 0, other_class));
        for (int count = 0; index > 1 && count < 20; count++)
            succeeds_or_meets_a_death(write(device, bytes, sizeof bytes));
        OK(close(device));
        rounds[index]++;
    }
    rounds[index] = -1;
    return NULL;
}

static void kill_under_load(int kills) {
    pthread_t workers[WORKERS];
    is_over = false;
    for (long index = 0; index < WORKERS; index++) {
        rounds[index] = 0;
        workers[index] = start_thread(work, (void *)index);
    }
    for (int count = 0; count < kills; count++) DONE("kill %s", target);
    for (int index = 2; index < WORKERS; index++) {
        long before = rounds[index];
        UNTIL(rounds[index] > before);
    }
    is_over = true;
    UNTIL(*svc("call patient-ic1 release") + *svc("call patient-ic2 release") == 0 && rounds[0] + rounds[1] == -2);
    for (int index = 0; index < WORKERS; index++) join_thread(workers[index]);
}

static long free_memory_with_stacks(long stacks) {
    UNTIL(figure("patient-ic1", STACKS) + figure("patient-ic2", STACKS) <= stacks);
    DONE("restart %s", target);
    return labelled_number("/proc/meminfo", "MemFree:");
}

FOR_EACH_PATIENT(many_kills_hang_no_caller_and_leak_nothing) {
    target = patient;
    other_class = 3 - class;
    long stacks = figure(patient, STACKS) + figure(other, STACKS) + 2;
    kill_under_load(20);
    long before = free_memory_with_stacks(stacks), restarts = figure(patient, RESTARTS);
    kill_under_load(KILLS);
    EQUAL(figure(patient, RESTARTS), restarts + KILLS);
    long after = free_memory_with_stacks(stacks);
    BETWEEN(before - after, LONG_MIN, SLACK_KIB);
}

static void *sleep_inside(void *device) {
    return (void *)read((long)device, (char[1]){0}, 1);
}

// Takes all memory that is free by now, in a way that fails instead of having anyone killed.
static void exhaust_memory(int hoard) {
    static char block[64 * PAGE];
    memset(block, 1, sizeof block);
    for (int cpu = 0; cpu < 4; cpu++) {
        pin_to_cpu(cpu);
        while (write(hoard, block, sizeof block) > 0) {
        }
        EQUAL(errno, ENOMEM);
    }
}

static pid_t start_shell(struct pipe commands, struct pipe answers) {
    pid_t shell = OK(fork());
    if (shell == 0) {
        OK(dup2(commands.reader, 0));
        OK(dup2(answers.writer, 1));
        OK(execl("/bin/sh", "sh", NULL));
    }
    return shell;
}

FOR_EACH_PATIENT(calls_complete_with_no_memory_and_a_crowd_asleep) {
    static pthread_t crowd[CROWD];
    struct pipe commands = make_pipe(O_CLOEXEC), answers = make_pipe(O_CLOEXEC);
    pid_t shell = start_shell(commands, answers);
    long device = open_device(patient), stacks = figure(patient, STACKS), sleepers = figure(patient, SLEEPERS);
    pthread_attr_t small;
    EQUAL(pthread_attr_init(&small) | pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN), 0);
    for (int index = 0; index < CROWD; index++)
        EQUAL(pthread_create(&crowd[index], &small, sleep_inside, (void *)device), 0);
    UNTIL(figure(patient, SLEEPERS) == sleepers + CROWD);

    struct pipe pipe = make_pipe(0);
    int hoard = OK(memfd_create("hoard", 0));
    // The first round touches all the pages that the second needs, which has no others.
    for (int is_starved = 0; is_starved < 2; is_starved++) {
        if (is_starved) exhaust_memory(hoard);
        WRITES(device, "work");
        WRITES(pipe.writer, "through fs");
        READS(pipe.reader, "through fs");
        CHECK(S_ISDIR(status_of("/proc/self/").st_mode));
        if (is_starved) exhaust_memory(hoard);
        SAME_TEXT(svc("call %s echo 1 true a b", patient), "1 true a b\n");
        if (is_starved) exhaust_memory(hoard);
        WRITES(commands.writer, "cd /tmp && echo $((6 * 7))\n");
        READS(answers.reader, "42\n");
    }
    DONE("call %s release", patient);
    OK(close(hoard));
    OK(close(commands.writer));
    int status;
    CHECK(waitpid(shell, &status, 0) == shell && status == 0);
    for (int index = 0; index < CROWD; index++) EQUAL(join_thread(crowd[index]), 0);
    UNTIL(figure(patient, STACKS) <= stacks);
}
