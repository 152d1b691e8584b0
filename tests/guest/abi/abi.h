// What a case is written with: registration, checks and shared helpers.
#pragma once

#define _GNU_SOURCE
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define MIB (1024L * 1024)
#define GIB (1024 * MIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define USER 1000
#define COUNT(array) ((long)(sizeof(array) / sizeof *(array)))

struct entry {
    const char *file;
    const char *name;
    void (*run_case)(void);
    int (*run_helper)(char **arguments);
    struct entry *next;
};

void register_entry(struct entry *entry);

#define REGISTER(function, label, field)                                                                               \
    __attribute__((constructor)) static void register_##function(void) {                                               \
        static struct entry entry = {.file = __FILE_NAME__, .name = label, .field = function};                         \
        register_entry(&entry);                                                                                        \
    }

// A case runs as root, as the leader of a new session, in an empty folder of its own, with umask 022.
#define CASE(name)                                                                                                     \
    static void case_##name(void);                                                                                     \
    REGISTER(case_##name, #name, run_case)                                                                             \
    static void case_##name(void)

// A helper is a program for cases to execute: `self_path --helper=NAME ARGUMENT...`.
#define HELPER(name)                                                                                                   \
    static int helper_##name(char **arguments);                                                                        \
    REGISTER(helper_##name, #name, run_helper)                                                                         \
    static int helper_##name(__attribute__((unused)) char **arguments)

extern char self_path[PATH_MAX];

// A failed check reports its place, the values and errno, then ends the process.
#define HERE __FILE_NAME__, __LINE__
#define CHECK(condition) ((condition) ? (void)0 : fail(HERE, "%s is false", #condition))
#define EQUAL(value, expected) check_equal(HERE, #value, (long)(value), (long)(expected))
#define BETWEEN(value, low, high) check_between(HERE, #value, (long)(value), (long)(low), (long)(high))
#define SAME_TEXT(value, expected) check_text(HERE, #value, value, expected)
#define CONTAINS(value, part) check_contains(HERE, #value, value, part)
#define FILLED(bytes, byte, length) check_filled(HERE, #bytes, bytes, byte, length)
// The call does not return -1. Yields its result.
#define OK(call) check_ok(HERE, #call, (long)(call))
#define FAILS(call, error) check_fails(HERE, #call, (errno = 0, (long)(call)), error)
// One read of the descriptor yields exactly this text.
#define READS(descriptor, expected) check_reads(HERE, descriptor, expected)
#define WRITES(descriptor, text) EQUAL(write(descriptor, text, strlen(text)), strlen(text))
#define MAP(length, protection, flags, descriptor, offset)                                                             \
    ((char *)OK(mmap(NULL, length, protection, flags, descriptor, offset)))
#define PRIVATE_MEMORY(length) MAP(length, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define SHARED_MEMORY(length) ((void *)MAP(length, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
// An access that the compiler may neither drop nor predict.
#define BYTE(address) (*(volatile char *)(address))

// Runs the statements in a child, which then exits with 0. Yields the child's id.
#define FORK(...)                                                                                                      \
    ({                                                                                                                 \
        pid_t forked = OK(fork());                                                                                     \
        if (forked == 0) {                                                                                             \
            __VA_ARGS__;                                                                                               \
            _exit(0);                                                                                                  \
        }                                                                                                              \
        forked;                                                                                                        \
    })
#define EXITS(child, code) check_status(HERE, child, W_EXITCODE(code, 0))
#define KILLED(child, signal) check_status(HERE, child, W_EXITCODE(0, signal))
#define STOPS(child, signal) check_status(HERE, child, W_STOPCODE(signal))
#define IN_CHILD(...) EXITS(FORK(__VA_ARGS__), 0)
#define DIES(signal, ...) KILLED(FORK(__VA_ARGS__), signal)

__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line, const char *format, ...);
void check_equal(const char *file, int line, const char *source, long value, long expected);
void check_between(const char *file, int line, const char *source, long value, long low, long high);
void check_text(const char *file, int line, const char *source, const char *value, const char *expected);
void check_contains(const char *file, int line, const char *source, const char *value, const char *part);
void check_filled(const char *file, int line, const char *source, const void *bytes, char byte, long length);
long check_ok(const char *file, int line, const char *source, long result);
void check_fails(const char *file, int line, const char *source, long result, int error);
void check_reads(const char *file, int line, int descriptor, const char *expected);
void check_status(const char *file, int line, pid_t child, int expected);

struct pipe {
    int reader;
    int writer;
};

struct pipe make_pipe(int flags);
// Sends or awaits one byte, to order the steps of two processes.
void notify(struct pipe pipe);
void await(struct pipe pipe);

// Each returns the new file, open for reading and writing at offset 0.
int make_file(const char *path, const char *text);
int make_filled_file(const char *path, char byte, long length);

// Each returns a buffer that lasts until the next call of the same function.
const char *contents(const char *path);
const char *link_target(const char *path);
__attribute__((format(printf, 1, 2))) const char *formatted(const char *format, ...);

struct stat status_of(const char *path);
struct stat status_of_open(int descriptor);
// The number after the label, in a file of labelled lines such as /proc/meminfo.
long labelled_number(const char *path, const char *label);

void become_user(void);
// Forks a child that has a chosen free number.
pid_t fork_numbered(pid_t number);
void handle(int signal, void (*handler)(int), int flags);
void handle_with_info(int signal, void (*handler)(int, siginfo_t *, void *), int flags);
void mask_signal(int how, int signal);
// A handler that counts its calls in `caught`.
void count_signal(int signal);
extern atomic_int caught[NSIG];
// Raises SIGALRM every 5 ms, so that one is sure to arrive after the caller has blocked.
void start_ticks(void (*handler)(int), int flags);
void stop_ticks(void);

// Makes it likely that others have blocked. It only picks the path under test: no result may depend on it.
void let_others_block(void);
__attribute__((noreturn)) void sleep_forever(void);
long nanoseconds(clockid_t clock);
void pin_to_cpu(int cpu);
pthread_t start_thread(void *(*function)(void *), void *argument);
void *join_thread(pthread_t thread);
