// Where mappings go and how many there may be: randomisation, limits, seals and policies.
#include "abi.h"
#include <linux/mempolicy.h>
#include <sys/personality.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
// The C library's headers are older than the call, which has one number everywhere.
#define SYS_MSEAL 462

enum { STACK, MAPPING, HEAP, VDSO, PLACES };

HELPER(places) {
    long places[PLACES] = {(long)arguments, (long)PRIVATE_MEMORY(PAGE), syscall(SYS_brk, 0),
                           getauxval(AT_SYSINFO_EHDR)};
    return write(STDOUT_FILENO, places, sizeof places) != sizeof places;
}

// A bit for each place that is not the same in all of a few programs.
static int moving_places(void) {
    long first[PLACES], later[PLACES];
    int moved = 0;
    struct pipe pipe = make_pipe(0);
    for (int run = 0; run < 5; run++) {
        IN_CHILD(OK(dup2(pipe.writer, STDOUT_FILENO)); OK(execl(self_path, self_path, "--helper=places", NULL)));
        EQUAL(read(pipe.reader, run ? later : first, sizeof first), sizeof first);
        for (int place = 0; run && place < PLACES; place++) moved |= (first[place] != later[place]) << place;
    }
    return moved;
}

static long setting(const char *name) {
    return atol(contents(formatted("/proc/sys/%s", name)));
}

static void tune(const char *name, long value) {
    int file = OK(open(formatted("/proc/sys/%s", name), O_WRONLY));
    OK(dprintf(file, "%ld\n", value));
    OK(close(file));
}

// Runs the statements in a child under another setting, which is put back even if they fail.
#define TUNED(name, value, ...)                                                                                        \
    ({                                                                                                                 \
        long usual = setting(name);                                                                                    \
        pid_t tuned = FORK(tune(name, value); __VA_ARGS__);                                                            \
        OK(waitid(P_PID, tuned, &(siginfo_t){0}, WEXITED | WNOWAIT));                                                  \
        tune(name, usual);                                                                                             \
        EXITS(tuned, 0);                                                                                               \
    })

static void limit(int resource, const char *label, long more) {
    OK(setrlimit(resource, &(struct rlimit){labelled_number("/proc/self/status", label) * 1024 + more, RLIM_INFINITY}));
}

CASE(the_layout_is_random_unless_that_is_turned_off) {
    const int all = (1 << PLACES) - 1;
    EQUAL(moving_places(), all);
    TUNED("kernel/randomize_va_space", 1, EQUAL(moving_places(), all & ~(1 << HEAP)));
    TUNED("kernel/randomize_va_space", 0, EQUAL(moving_places(), 0));
    OK(personality(ADDR_NO_RANDOMIZE));
    EQUAL(moving_places(), 0);
}

CASE(rlimit_as_counts_every_mapping) {
    limit(RLIMIT_AS, "VmSize:", 4 * MIB);
    char *memory = MAP(3 * MIB, PROT_NONE, ANONYMOUS, -1, 0);
    FAILS(mmap(NULL, 2 * MIB, PROT_NONE, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mremap(memory, 3 * MIB, 5 * MIB, MREMAP_MAYMOVE), ENOMEM);
    FAILS(sbrk(2 * MIB), ENOMEM);
    OK(mmap(memory, 3 * MIB, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
    DIES(SIGSEGV, BYTE(alloca(2 * MIB)) = 1);
    OK(munmap(memory, 2 * MIB));
    IN_CHILD(BYTE(alloca(2 * MIB)) = 1);
}

CASE(rlimit_data_counts_private_writable_memory) {
    limit(RLIMIT_DATA, "VmData:", MIB);
    FAILS(mmap(NULL, 2 * MIB, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(sbrk(2 * MIB), ENOMEM);
    BYTE(SHARED_MEMORY(2 * MIB)) = 1;
    char *memory = MAP(2 * MIB, PROT_READ, ANONYMOUS, -1, 0);
    FAILS(mprotect(memory, 2 * MIB, READ_WRITE), ENOMEM);
    OK(mprotect(memory, MIB / 2, READ_WRITE));
}

CASE(overcommit_has_three_modes) {
    const long memory = labelled_number("/proc/meminfo", "MemTotal:") * 1024;
    FAILS(mmap(NULL, 2 * memory, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
    IN_CHILD(BYTE(MAP(2 * memory, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0)) = 1);
    TUNED("vm/overcommit_memory", 1, BYTE(PRIVATE_MEMORY(2 * memory)) = 1);
    TUNED("vm/overcommit_memory", 2, {
        long room =
            labelled_number("/proc/meminfo", "CommitLimit:") - labelled_number("/proc/meminfo", "Committed_AS:");
        BYTE(PRIVATE_MEMORY(room * 600)) = 1;
        FAILS(mmap(NULL, room * 600, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0), ENOMEM);
        FAILS(fork(), ENOMEM);
    });
}

CASE(low_addresses_and_many_mappings_are_limited) {
    TUNED("vm/mmap_min_addr", 32 * PAGE, {
        EQUAL(mmap((void *)(30 * PAGE), PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), 30 * PAGE);
        become_user();
        FAILS(mmap((void *)(31 * PAGE), PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
        EQUAL(mmap((void *)PAGE, PAGE, PROT_READ, ANONYMOUS, -1, 0), 32 * PAGE);
    });
    TUNED("vm/max_map_count", 200, {
        long made = 0;
        while (mmap(NULL, PAGE, made % 2 ? PROT_READ : PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED) made++;
        EQUAL(errno, ENOMEM);
        BETWEEN(made, 150, 200);
    });
}

CASE(a_mapping_can_grow_down) {
    char *top = MAP(8 * MIB, PROT_NONE, ANONYMOUS, -1, 0) + 8 * MIB;
    OK(munmap(top - 8 * MIB, 8 * MIB));
    OK(mmap(top - PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0));
    BYTE(top - 4 * PAGE) = 'g';
    OK(mprotect(top - PAGE, PAGE, PROT_READ | PROT_GROWSDOWN));
    EQUAL(BYTE(top - 4 * PAGE), 'g');
    DIES(SIGSEGV, BYTE(top - 4 * PAGE) = 1);
    FAILS(mprotect(PRIVATE_MEMORY(PAGE), PAGE, PROT_READ | PROT_GROWSDOWN), EINVAL);
#ifdef MAP_32BIT
    BETWEEN(MAP(PAGE, PROT_READ, ANONYMOUS | MAP_32BIT, -1, 0), GIB, 2 * GIB);
#endif
}

CASE(mremap_can_leave_the_old_mapping) {
    char *private = memset(PRIVATE_MEMORY(2 * PAGE), 'p', 2 * PAGE), *shared = SHARED_MEMORY(2 * PAGE);
    FILLED((char *)OK(mremap(private, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL)), 'p', 2 * PAGE);
    FILLED(private, 0, 2 * PAGE);
    BYTE(OK(mremap(shared + PAGE, 0, PAGE, MREMAP_MAYMOVE))) = 's';
    EQUAL(BYTE(shared + PAGE), 's');
    FAILS(mremap(private, 0, PAGE, MREMAP_MAYMOVE), EINVAL);
}

CASE(remap_file_pages_rearranges_a_shared_mapping) {
    char *memory = SHARED_MEMORY(3 * PAGE);
    for (int page = 0; page < 3; page++) BYTE(memory + page * PAGE) = 'a' + page;
    OK(remap_file_pages(memory, 2 * PAGE, 0, 1, 0));
    for (int page = 0; page < 3; page++) EQUAL(BYTE(memory + page * PAGE), "bcc"[page]);
    OK(remap_file_pages(memory, 3 * PAGE, 0, 0, MAP_NONBLOCK));
    EQUAL(BYTE(memory), 'a');
    FAILS(remap_file_pages(memory, PAGE, PROT_READ, 0, 0), EINVAL);
    FAILS(remap_file_pages(PRIVATE_MEMORY(PAGE), PAGE, 0, 0, 0), EINVAL);
}

CASE(a_sealed_mapping_cannot_be_changed) {
    char *memory = memset(PRIVATE_MEMORY(4 * PAGE), 'a', 4 * PAGE), *sealed = memory + PAGE;
    OK(mprotect(sealed, PAGE, PROT_READ));
    OK(munmap(memory + 3 * PAGE, PAGE));
    FAILS(syscall(SYS_MSEAL, memory, 4 * PAGE, 0L), ENOMEM);
    FAILS(syscall(SYS_MSEAL, memory, PAGE, 1L), EINVAL);
    OK(syscall(SYS_MSEAL, sealed, 2 * PAGE, 0L));
    FAILS(munmap(memory, 2 * PAGE), EPERM);
    FAILS(mprotect(sealed, PAGE, READ_WRITE), EPERM);
    FAILS(mmap(sealed, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
    FAILS(mremap(sealed, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EPERM);
    FAILS(mremap(memory, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, sealed), EPERM);
    FAILS(madvise(sealed, PAGE, MADV_DONTNEED), EPERM);
    IN_CHILD(FAILS(munmap(sealed, PAGE), EPERM));
    FILLED(memory, 'a', 3 * PAGE);
    OK(madvise(sealed + PAGE, PAGE, MADV_DONTNEED));
    OK(munmap(memory, PAGE));
}

static void check_policy(void *address, int expected_mode, long expected_nodes) {
    int mode = -1;
    long nodes[2] = {-1, -1};
    OK(syscall(SYS_get_mempolicy, &mode, nodes, 128L, address, address ? (long)MPOL_F_ADDR : 0L));
    EQUAL(mode, expected_mode);
    EQUAL(nodes[0], expected_nodes);
    EQUAL(nodes[1], 0);
}

CASE(numa_policies_are_kept_for_one_node) {
    const long first = 1, second = 2;
    check_policy(NULL, MPOL_DEFAULT, 0);
    FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, &second, 64L), EINVAL);
    FAILS(syscall(SYS_set_mempolicy, MPOL_DEFAULT, &first, 64L), EINVAL);
    OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first, 64L));
    IN_CHILD(check_policy(NULL, MPOL_INTERLEAVE, first));
    OK(syscall(SYS_set_mempolicy, MPOL_PREFERRED, NULL, 0L));
    check_policy(NULL, MPOL_LOCAL, 0);
    char *memory = PRIVATE_MEMORY(3 * PAGE);
    OK(syscall(SYS_mbind, memory + PAGE, PAGE, (long)MPOL_BIND | MPOL_F_STATIC_NODES, &first, 64L, MPOL_MF_MOVE));
    check_policy(memory, MPOL_DEFAULT, 0);
    check_policy(memory + PAGE, MPOL_BIND | MPOL_F_STATIC_NODES, first);
    OK(munmap(memory + 2 * PAGE, PAGE));
    FAILS(syscall(SYS_mbind, memory, 3 * PAGE, (long)MPOL_BIND, &first, 64L, 0), EFAULT);
}
