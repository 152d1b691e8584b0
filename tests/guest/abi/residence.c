// Which pages are in memory: locking, populating, dropping, and what /proc says of them.
#include "abi.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static long status_pages(const char *label) {
    return labelled_number("/proc/self/status", label) * 1024 / PAGE;
}

// A character for each page: 1 if it is in memory.
static const char *presence(void *memory, long pages) {
    static unsigned char marks[65];
    OK(mincore(memory, pages * PAGE, marks));
    for (long page = 0; page < pages; page++) marks[page] = '0' + (marks[page] & 1);
    marks[pages] = 0;
    return (char *)marks;
}

// The rest of a labelled line of smaps, for the mapping that starts at an address.
static const char *detail(const void *start, const char *label) {
    static char line[512];
    FILE *smaps = fopen("/proc/self/smaps", "r");
    CHECK(smaps);
    const char *heading = formatted("%lx-", (long)start);
    do CHECK(fgets(line, sizeof line, smaps));
    while (strncmp(line, heading, strlen(heading)) != 0);
    do CHECK(fgets(line, sizeof line, smaps));
    while (strncmp(line, label, strlen(label)) != 0);
    OK(fclose(smaps));
    return line + strlen(label);
}

static long detail_pages(const void *start, const char *label) {
    return atol(detail(start, label)) * 1024 / PAGE;
}

// Memory that no neighbour merges with.
static char *fenced_memory(long pages) {
    char *memory = MAP((pages + 2) * PAGE, PROT_NONE, ANONYMOUS, -1, 0) + PAGE;
    OK(mprotect(memory, pages * PAGE, READ_WRITE));
    return memory;
}

static void limit_locks(long pages) {
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){pages * PAGE, pages * PAGE}));
}

CASE(mincore_shows_touched_pages_and_those_of_files) {
    char *memory = fenced_memory(4);
    BYTE(memory + PAGE) = BYTE(memory + 3 * PAGE) = 1;
    SAME_TEXT(presence(memory, 4), "0101");
    int file = make_file("file", "first");
    EQUAL(pwrite(file, "last", 4, 2 * PAGE), 4);
    SAME_TEXT(presence(MAP(4 * PAGE, PROT_NONE, MAP_SHARED, file, 0), 4), "1010");
    unsigned char marks[4];
    FAILS(mincore(memory + 1, PAGE, marks), EINVAL);
    FAILS(syscall(SYS_mincore, memory, PAGE, NULL), EFAULT);
    OK(munmap(memory + 2 * PAGE, PAGE));
    FAILS(mincore(memory, 4 * PAGE, marks), ENOMEM);
}

CASE(a_lock_brings_pages_in_and_is_counted_by_range) {
    char *memory = fenced_memory(6);
    OK(mlock(memory + PAGE + 1, PAGE));
    SAME_TEXT(presence(memory, 6), "011000");
    OK(mlock2(memory + 2 * PAGE, 3 * PAGE, MLOCK_ONFAULT));
    SAME_TEXT(presence(memory, 6), "011000");
    CONTAINS(detail(memory + 2 * PAGE, "VmFlags:"), " lo lf ");
    EQUAL(status_pages("VmLck:"), 4);
    FAILS(madvise(memory + PAGE, PAGE, MADV_DONTNEED), EINVAL);
    FAILS(msync(memory + PAGE, PAGE, MS_INVALIDATE), EBUSY);
    OK(madvise(memory + PAGE, PAGE, MADV_DONTNEED_LOCKED));
    IN_CHILD(EQUAL(status_pages("VmLck:"), 0));
    OK(munlock(memory, 2 * PAGE));
    OK(munmap(memory + 4 * PAGE, PAGE));
    EQUAL(status_pages("VmLck:"), 2);
    FAILS(mlock(memory + 3 * PAGE, 3 * PAGE), ENOMEM);
    FAILS(munlock(memory + 4 * PAGE, PAGE), ENOMEM);
    FAILS(mlock(memory - PAGE, PAGE), ENOMEM);
    FAILS(mlock2(memory, PAGE, 2), EINVAL);
}

CASE(an_ordinary_user_locks_within_a_limit) {
    char *memory = fenced_memory(8);
    limit_locks(4);
    OK(mlock(memory, 8 * PAGE));
    OK(munlock(memory, 8 * PAGE));
    become_user();
    OK(mlock(memory, 3 * PAGE));
    OK(mlock(memory + PAGE, 3 * PAGE));
    FAILS(mlock(memory + 4 * PAGE, PAGE), ENOMEM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
    FAILS(mremap(memory, 4 * PAGE, 5 * PAGE, MREMAP_MAYMOVE), EAGAIN);
    FAILS(mlockall(MCL_CURRENT), ENOMEM);
    limit_locks(0);
    FAILS(mlock(memory, PAGE), EPERM);
    FAILS(mlockall(MCL_FUTURE), EPERM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0), EPERM);
}

CASE(mlockall_covers_present_and_future_mappings) {
    char *memory = fenced_memory(2);
    FAILS(mlockall(MCL_ONFAULT), EINVAL);
    OK(mlockall(MCL_FUTURE));
    SAME_TEXT(presence(memory, 2), "00");
    char *later = PRIVATE_MEMORY(2 * PAGE);
    SAME_TEXT(presence(mremap(later, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE), 4), "1111");
    long top = (syscall(SYS_brk, 0) + PAGE - 1) & -PAGE;
    EQUAL(syscall(SYS_brk, top + 2 * PAGE), top + 2 * PAGE);
    SAME_TEXT(presence((void *)top, 2), "11");
    IN_CHILD(SAME_TEXT(presence(PRIVATE_MEMORY(PAGE), 1), "0"));
    OK(mlockall(MCL_CURRENT));
    SAME_TEXT(presence(memory, 2), "11");
    SAME_TEXT(presence(PRIVATE_MEMORY(PAGE), 1), "0");
    BETWEEN(status_pages("VmLck:"), 8, status_pages("VmSize:"));
    BETWEEN(status_pages("VmStk:"), 1, MIB / PAGE);
    OK(munlockall());
    EQUAL(status_pages("VmLck:"), 0);
}

CASE(memory_is_populated_on_request) {
    SAME_TEXT(presence(MAP(2 * PAGE, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1, 0), 2), "11");
    SAME_TEXT(presence(MAP(2 * PAGE, READ_WRITE, ANONYMOUS | MAP_LOCKED, -1, 0), 2), "11");
    char *memory = fenced_memory(4);
    OK(madvise(memory, PAGE, MADV_POPULATE_READ));
    OK(madvise(memory + 2 * PAGE, PAGE + 1, MADV_POPULATE_WRITE));
    SAME_TEXT(presence(memory, 4), "1011");
    EQUAL(detail_pages(memory, "Rss:"), 2);
    FAILS(madvise(memory - PAGE, PAGE, MADV_POPULATE_READ), EINVAL);
    FAILS(madvise(MAP(PAGE, PROT_READ, MAP_SHARED, make_file("empty", ""), 0), PAGE, MADV_POPULATE_READ), EFAULT);
    OK(munmap(memory + PAGE, PAGE));
    FAILS(madvise(memory, 2 * PAGE, MADV_POPULATE_WRITE), ENOMEM);
}

CASE(a_fatal_signal_ends_populating) {
    // Reading all of it would take more page tables than there is memory.
    const long size = 16 * 1024 * GIB;
    char *memory = MAP(size, PROT_READ, ANONYMOUS | MAP_NORESERVE, -1, 0);
    DIES(SIGALRM, OK(ualarm(20000, 0)); OK(madvise(memory, size, MADV_POPULATE_READ)));
}

CASE(madv_remove_makes_a_hole_for_everyone) {
    int file = make_filled_file("file", 'a', 3 * PAGE);
    char *kinds[] = {MAP(3 * PAGE, READ_WRITE, MAP_SHARED, file, 0), memset(SHARED_MEMORY(3 * PAGE), 'a', 3 * PAGE)};
    for (int kind = 0; kind < COUNT(kinds); kind++) {
        FILLED(kinds[kind], 'a', 3 * PAGE);
        IN_CHILD(OK(madvise(kinds[kind] + PAGE, PAGE, MADV_REMOVE)));
        SAME_TEXT(presence(kinds[kind], 3), "101");
        FILLED(kinds[kind] + PAGE, 0, PAGE);
        FILLED(kinds[kind] + 2 * PAGE, 'a', PAGE);
    }
    EQUAL(status_of_open(file).st_size, 3 * PAGE);
    FAILS(madvise(PRIVATE_MEMORY(PAGE), PAGE, MADV_REMOVE), EINVAL);
    FAILS(madvise(MAP(PAGE, READ_WRITE, MAP_PRIVATE, file, 0), PAGE, MADV_REMOVE), EACCES);
}

CASE(advice_decides_what_a_child_inherits) {
    char *memory = memset(fenced_memory(3), 'a', 3 * PAGE);
    OK(madvise(memory, PAGE, MADV_DONTFORK));
    OK(madvise(memory + PAGE, PAGE, MADV_WIPEONFORK));
    CONTAINS(detail(memory + PAGE, "VmFlags:"), " wf ");
    DIES(SIGSEGV, FILLED(memory + PAGE, 0, PAGE); FILLED(memory + 2 * PAGE, 'a', PAGE); (void)BYTE(memory));
    OK(madvise(memory, PAGE, MADV_DOFORK));
    OK(madvise(memory + PAGE, PAGE, MADV_KEEPONFORK));
    IN_CHILD(FILLED(memory, 'a', 3 * PAGE));
    OK(madvise(memory, 3 * PAGE, MADV_FREE));
    BYTE(memory) = 'n';
    EQUAL(BYTE(memory), 'n');
    FAILS(madvise(SHARED_MEMORY(PAGE), PAGE, MADV_WIPEONFORK), EINVAL);
}

CASE(smaps_tells_private_pages_from_shared_ones) {
    char *memory = memset(fenced_memory(8), 'a', 6 * PAGE);
    EQUAL(detail_pages(memory, "Size:"), 8);
    EQUAL(detail_pages(memory, "Private_Dirty:"), 6);
    IN_CHILD({
        memset(memory, 'c', 2 * PAGE);
        EQUAL(detail_pages(memory, "Private_Dirty:"), 2);
        EQUAL(detail_pages(memory, "Shared_Dirty:"), 4);
        EQUAL(detail_pages(memory, "Pss:"), 4);
        EQUAL(detail_pages(memory, "Anonymous:"), 6);
    });
    long before = labelled_number("/proc/self/smaps_rollup", "Anonymous:");
    memset(fenced_memory(256), 'a', 256 * PAGE);
    BETWEEN(labelled_number("/proc/self/smaps_rollup", "Anonymous:") - before, 1024, 1024 + 128);
}

CASE(the_peaks_outlast_the_memory) {
    const long pages = 4096;
    long size = status_pages("VmSize:"), data = status_pages("VmData:"), resident = status_pages("VmRSS:");
    char *memory = memset(PRIVATE_MEMORY(pages * PAGE), 'a', pages * PAGE);
    EQUAL(status_pages("VmSize:") - size, pages);
    EQUAL(status_pages("VmData:") - data, pages);
    OK(munmap(memory, pages * PAGE));
    // Linux's counts of pages lag by a batch for each CPU.
    BETWEEN(status_pages("VmRSS:") - resident, -pages / 4, pages / 4);
    BETWEEN(status_pages("VmHWM:") - resident, pages * 3 / 4, pages * 5 / 4);
    BETWEEN(status_pages("VmPeak:") - size, pages, 2 * pages);
}

CASE(hints_can_be_given_for_another_process) {
    char *memory = memset(fenced_memory(3), 'a', 3 * PAGE);
    OK(munmap(memory + 2 * PAGE, PAGE));
    struct pipe advised = make_pipe(0);
    pid_t child = FORK(await(advised); FILLED(memory, 'a', 2 * PAGE));
    OK(munmap(memory, PAGE));
    int pidfd = OK(syscall(SYS_pidfd_open, child, 0));
    struct iovec parts[] = {{memory, PAGE}, {memory + PAGE, PAGE}, {memory + 2 * PAGE, PAGE}};
    EQUAL(syscall(SYS_process_madvise, pidfd, parts, 3L, MADV_COLD, 0), 2 * PAGE);
    FAILS(syscall(SYS_process_madvise, pidfd, parts + 2, 1L, MADV_COLD, 0), ENOMEM);
    FAILS(syscall(SYS_process_madvise, pidfd, parts, 1L, MADV_DONTNEED, 0), EINVAL);
    IN_CHILD(become_user(); FAILS(syscall(SYS_process_madvise, pidfd, parts, 1L, MADV_COLD, 0), EACCES));
    notify(advised);
    EXITS(child, 0);
}

CASE(a_debugger_writes_to_its_own_copy_of_a_protected_page) {
    int file = make_filled_file("file", 'a', 2 * PAGE), debugger = OK(open("/proc/self/mem", O_RDWR));
    char *private = MAP(2 * PAGE, PROT_READ, MAP_PRIVATE, file, 0), *shared = MAP(PAGE, PROT_READ, MAP_SHARED, file, 0);
    EQUAL(pwrite(debugger, "xy", 2, (long)private + PAGE - 1), 2);
    CHECK(BYTE(private + PAGE - 1) == 'x' && BYTE(private + PAGE) == 'y');
    DIES(SIGSEGV, BYTE(private) = 1);
    FAILS(pwrite(debugger, "x", 1, (long)shared), EIO);
    FILLED(shared, 'a', PAGE);
    OK(mprotect(private, 2 * PAGE, PROT_NONE));
    IN_CHILD(EQUAL(pwrite(OK(open("/proc/self/mem", O_RDWR)), "c", 1, (long)private + PAGE), 1));
    char bytes[3] = "";
    EQUAL(pread(debugger, bytes, 2, (long)private + PAGE), 2);
    SAME_TEXT(bytes, "ya");
}
