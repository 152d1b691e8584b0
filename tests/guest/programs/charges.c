// Checks what a process is charged for its use of services. With an argument, it only spends time: in calls that pass
// through `fs` into `proc`, and in itself.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

static long figure(const char *task, const char *label) {
    char path[64], text[4096] = "";
    snprintf(path, sizeof path, "/proc/%s/status", task);
    int file = open(path, O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0 && strstr(text, label));
    return atol(strstr(text, label) + strlen(label));
}

static struct rusage usage_of(int who) {
    struct rusage usage;
    CHECK(getrusage(who, &usage) == 0);
    return usage;
}

static long milliseconds(struct timeval time) {
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

static void *use_services(void *unused) {
    for (int number = 0; usage_of(RUSAGE_THREAD).ru_idrss < 512; number++) {
        char path[256];
        snprintf(path, sizeof path, "/tmp/%0200d", number);
        CHECK(close(creat(path, 0600)) == 0);
    }
    while (figure("thread-self", "ServiceTime:") < 40) {
    }
    return unused;
}

static void a_thread_that_has_ended_still_counts(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, use_services, NULL) == 0 && pthread_join(thread, NULL) == 0);
    long heap = figure("self", "ServiceHeap:"), time = figure("self", "ServiceTime:");
    CHECK(heap >= 512 && usage_of(RUSAGE_SELF).ru_idrss >= heap && usage_of(RUSAGE_THREAD).ru_idrss <= heap - 512);
    CHECK(time >= 40 && milliseconds(usage_of(RUSAGE_SELF).ru_stime) >= time);
}

static void a_child_that_was_waited_for_counts(void) {
    pid_t child = fork();
    if (child == 0) a_thread_that_has_ended_still_counts(), exit(0);
    int status;
    struct rusage usage;
    CHECK(wait4(child, &status, 0, &usage) == child && status == 0);
    CHECK(usage.ru_idrss >= 512 && usage_of(RUSAGE_CHILDREN).ru_idrss == usage.ru_idrss);
    CHECK(figure("self", "ServiceHeap:") >= usage.ru_idrss && figure("self", "ServiceTime:") >= 40);
}

static void a_stack_counts_while_it_is_slept_on(void) {
    int lock = creat("/tmp/lock", 0600);
    CHECK(flock(lock, LOCK_EX) == 0);
    pid_t child = fork();
    if (child == 0) flock(open("/tmp/lock", O_RDONLY), LOCK_EX), raise(SIGSTOP), exit(0);
    char name[16];
    snprintf(name, sizeof name, "%d", child);
    while (figure(name, "ServiceStacks:") == 0) sched_yield();
    CHECK(figure(name, "ServiceStacks:") == 40);
    CHECK(flock(lock, LOCK_UN) == 0 && waitpid(child, NULL, WUNTRACED) == child);
    CHECK(figure(name, "ServiceStacks:") == 0);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        while (figure("self", "ServiceTime:") < 400) {
        }
        for (long start = milliseconds(usage_of(RUSAGE_SELF).ru_utime);
             milliseconds(usage_of(RUSAGE_SELF).ru_utime) < start + 100;)
            for (volatile int count = 0; count < 1000000; count++) {
            }
        CHECK(setuid(1000) == 0 && open("/dev/svc", O_RDWR) < 0);
        return puts(argv[1]), 3;
    }
    a_child_that_was_waited_for_counts();
    a_stack_counts_while_it_is_slept_on();
    return 0;
}
