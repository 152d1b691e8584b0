// Runs out of memory in several ways, and prints for each who was killed: a hoarder that sleeps on more than half of
// memory, or the process that needs more.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))
#define PAGE 4096L
#define MIB (1L << 20)
// What the system keeps from programs.
#define RESERVE (4 * MIB)

static char *program;
// Two thirds of what programs can have.
static long share;

static char *reserve(long size) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static char *occupy(long size) {
    char *memory = reserve(size);
    for (long offset = 0; offset < size; offset += PAGE) ((volatile char *)memory)[offset] = 1;
    return memory;
}

static void move_to(int cpu) {
    cpu_set_t set = {};
    CPU_SET(cpu, &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

// A write to a file kills no one, so this leaves no frame at all.
static void fill_memory(void) {
    static const char bytes[16 * PAGE];
    int file = memfd_create("filling", 0);
    for (int cpu = 0; cpu < get_nprocs(); cpu++)
        for (move_to(cpu); write(file, bytes, sizeof bytes) > 0;) {
        }
}

static void store(void) {
    occupy(share);
}

static void lend(void) {
    char *memory = reserve(share);
    int zeros = open("/dev/zero", O_RDONLY);
    for (long offset = 0; offset < share; offset += MIB) CHECK(read(zeros, memory + offset, MIB) == MIB);
}

static void copy(void) {
    char *memory = reserve(share);
    for (long offset = 0; offset < share; offset += PAGE) CHECK(sigpending((sigset_t *)(memory + offset)) == 0);
}

static void populate(void) {
    CHECK(madvise(reserve(share), share, MADV_POPULATE_WRITE) == 0);
}

static void do_nothing(int signal) {
    (void)signal;
}

static void take_signals(void) {
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_ONSTACK}, NULL) == 0);
    char *memory = reserve(2 * MIB);
    fill_memory();
    for (long size = 16 * PAGE; size <= 2 * MIB; size += PAGE)
        CHECK(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = size}, NULL) == 0 && raise(SIGUSR1) == 0);
}

static void make_child(void) {
    // The child needs a page table for each of these, which is more than any cache holds.
    for (int count = 0; count < 200; count++) *reserve(2 * MIB) = 1;
    fill_memory();
    pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(child > 0 && wait(NULL) == child);
}

static void run_program(void) {
    // The arguments take more of the new stack than any cache holds.
    char *word = memset(reserve(32 * PAGE), 'x', 32 * PAGE - 1);
    fill_memory();
    CHECK(execl(program, program, word, word, word, word, word, word, word, word, word, word, NULL) == 0);
}

// Frames that are freed wait in the cache of the CPU that freed them.
static void use_idle_frames(void) {
    int cpus = get_nprocs();
    char *memory = occupy(cpus * MIB);
    fill_memory();
    for (int cpu = 0; cpu < cpus; cpu++) move_to(cpu), munmap(memory + cpu * MIB, MIB);
    occupy((cpus - 1) * MIB);
}

static pid_t start(const char *name, int adjustment) {
    pid_t child = fork();
    if (child == 0) {
        int file = open("/proc/self/oom_score_adj", O_WRONLY);
        CHECK(dprintf(file, "%d", adjustment) > 0 && prctl(PR_SET_NAME, name) == 0);
    }
    return child;
}

static const char *fate(pid_t process) {
    int status;
    CHECK(waitpid(process, &status, 0) == process && (status == 0 || status == SIGKILL));
    return status == 0 ? "lives" : "dies";
}

static void try(const char *name, void (*need)(void), int hoarder_adjustment, int needer_adjustment) {
    pid_t hoarder = start("hoarder", hoarder_adjustment);
    if (hoarder == 0) occupy(share), raise(SIGSTOP), _exit(0);
    CHECK(waitpid(hoarder, NULL, WUNTRACED) == hoarder);
    pid_t needer = start("needer", needer_adjustment);
    if (needer == 0) need(), _exit(0);
    const char *needers = fate(needer);
    CHECK(kill(hoarder, SIGCONT) == 0);
    dprintf(1, "%s: hoarder %s, needer %s\n", name, fate(hoarder), needers);
}

// Its tracer would keep the hoarder stopped on its way out, for as long as the tracer waits for memory.
static void trace_hoarder(void) {
    pid_t hoarder = start("hoarder", 0);
    if (hoarder == 0) occupy(share), raise(SIGSTOP), _exit(0);
    CHECK(waitpid(hoarder, NULL, WUNTRACED) == hoarder && ptrace(PTRACE_SEIZE, hoarder, 0, PTRACE_O_TRACEEXIT) == 0);
    CHECK(munmap(occupy(share), share) == 0);
    dprintf(1, "traced: hoarder %s\n", fate(hoarder));
}

int main(int argc, char **argv) {
    if (argc > 1) return 0;
    struct sysinfo system;
    CHECK(sysinfo(&system) == 0);
    program = argv[0];
    share = (system.freeram * system.mem_unit - RESERVE) * 2 / 3 / MIB * MIB;
    try("store", store, 0, 0);
    try("lease", lend, 0, 0);
    try("copy", copy, 0, 0);
    try("populate", populate, 0, 0);
    try("signal", take_signals, 0, 0);
    try("fork", make_child, 0, 0);
    try("exec", run_program, 0, 0);
    try("idle frames", use_idle_frames, 0, 0);
    trace_hoarder();
    try("offered", store, 0, 1000);
    try("exempt", lend, -1000, 0);
    CHECK(dprintf(open("/proc/self/oom_score_adj", O_WRONLY), "-1000") > 0);
    try("all exempt", store, -1000, -1000);
    return 0;
}
