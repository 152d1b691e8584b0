// Set-up steps that many cases share. Each fails the case if it cannot do its job.
#include "abi.h"
#include <linux/sched.h>
#include <stdarg.h>

atomic_int caught[NSIG];

struct pipe make_pipe(int flags) {
    int ends[2];
    OK(pipe2(ends, flags));
    return (struct pipe){ends[0], ends[1]};
}

void notify(struct pipe pipe) {
    WRITES(pipe.writer, "!");
}

void await(struct pipe pipe) {
    char byte;
    EQUAL(TEMP_FAILURE_RETRY(read(pipe.reader, &byte, 1)), 1);
}

int make_file(const char *path, const char *text) {
    int file = OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644));
    WRITES(file, text);
    EQUAL(lseek(file, 0, SEEK_SET), 0);
    return file;
}

int make_filled_file(const char *path, char byte, long length) {
    int file = make_file(path, "");
    char *bytes = memset(PRIVATE_MEMORY(length), byte, length);
    EQUAL(write(file, bytes, length), length);
    EQUAL(lseek(file, 0, SEEK_SET), 0);
    OK(munmap(bytes, length));
    return file;
}

const char *contents(const char *path) {
    static char text[16384];
    int file = open(path, O_RDONLY);
    if (file < 0) fail(HERE, "cannot open %s", path);
    long length = 0;
    for (long got; (got = OK(read(file, text + length, sizeof text - 1 - length))) > 0;) length += got;
    text[length] = '\0';
    OK(close(file));
    return text;
}

const char *link_target(const char *path) {
    static char target[PATH_MAX];
    long length = readlink(path, target, sizeof target - 1);
    if (length < 0) fail(HERE, "cannot read the link %s", path);
    target[length] = '\0';
    return target;
}

const char *formatted(const char *format, ...) {
    static __thread char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

struct stat status_of(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0) fail(HERE, "cannot stat %s", path);
    return status;
}

struct stat status_of_open(int descriptor) {
    struct stat status;
    OK(fstat(descriptor, &status));
    return status;
}

long labelled_number(const char *path, const char *label) {
    const char *found = strstr(contents(path), label);
    if (!found) fail(HERE, "%s lacks %s", path, label);
    return atol(found + strlen(label));
}

pid_t fork_numbered(pid_t number) {
    struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (long)&number, .set_tid_size = 1};
    return OK(syscall(SYS_clone3, &arguments, sizeof arguments));
}

void become_user(void) {
    OK(setgroups(0, NULL));
    OK(setgid(USER));
    OK(setuid(USER));
}

void handle(int signal, void (*handler)(int), int flags) {
    OK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

void handle_with_info(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    OK(sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO}, NULL));
}

void mask_signal(int how, int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    OK(sigprocmask(how, &set, NULL));
}

void count_signal(int signal) {
    caught[signal]++;
}

void start_ticks(void (*handler)(int), int flags) {
    handle(SIGALRM, handler, flags);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
}

void stop_ticks(void) {
    OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
}

void let_others_block(void) {
    usleep(20000);
}

void sleep_forever(void) {
    for (;;) pause();
}

long nanoseconds(clockid_t clock) {
    struct timespec now;
    OK(clock_gettime(clock, &now));
    BETWEEN(now.tv_nsec, 0, 999999999);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void pin_to_cpu(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    OK(sched_setaffinity(0, sizeof set, &set));
}

pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    EQUAL(pthread_join(thread, &result), 0);
    return result;
}
