// Anonymous memory: the heap, the stack, copy-on-write and changes to the address space.
#include "abi.h"

CASE(brk_grows_and_shrinks_the_heap) {
    long start = syscall(SYS_brk, 0), base = (start + PAGE - 1) & -PAGE;
    EQUAL(syscall(SYS_brk, base + 16 * PAGE), base + 16 * PAGE);
    memset((char *)base, 'x', 16 * PAGE);
    EQUAL(syscall(SYS_brk, base + PAGE), base + PAGE);
    DIES(SIGSEGV, BYTE(base + PAGE) = 1);
    EQUAL(syscall(SYS_brk, base + 4 * PAGE), base + 4 * PAGE);
    FILLED((char *)base, 'x', PAGE);
    FILLED((char *)base + PAGE, 0, 3 * PAGE);
    EQUAL(syscall(SYS_brk, PAGE), base + 4 * PAGE);
}

CASE(new_memory_is_zero_even_when_frames_are_reused) {
    for (int round = 0; round < 4; round++) {
        char *memory = PRIVATE_MEMORY(128 * PAGE);
        for (int page = 0; page < 128; page++) {
            if (page % 2) EQUAL(BYTE(memory + page * PAGE), 0);
            BYTE(memory + page * PAGE) = 1;
            FILLED(memory + page * PAGE + 1, 0, PAGE - 1);
        }
        memset(memory, 0xff, 128 * PAGE);
        OK(munmap(memory, 128 * PAGE));
    }
}

CASE(fork_separates_private_memory_both_ways) {
    char *memory = memset(PRIVATE_MEMORY(8 * PAGE), 'a', 4 * PAGE);
    struct pipe written = make_pipe(0);
    pid_t child = FORK({
        await(written);
        FILLED(memory, 'a', 4 * PAGE);
        FILLED(memory + 4 * PAGE, 0, 4 * PAGE);
        memset(memory, 'c', 8 * PAGE);
        IN_CHILD(FILLED(memory, 'c', 8 * PAGE); memset(memory, 'g', 8 * PAGE));
        FILLED(memory, 'c', 8 * PAGE);
    });
    memset(memory + 2 * PAGE, 'p', 4 * PAGE);
    notify(written);
    EXITS(child, 0);
    FILLED(memory, 'a', 2 * PAGE);
    FILLED(memory + 2 * PAGE, 'p', 4 * PAGE);
    FILLED(memory + 6 * PAGE, 0, 2 * PAGE);
}

CASE(mprotect_does_not_undo_copy_on_write) {
    char *memory = memset(PRIVATE_MEMORY(2 * PAGE), 'a', PAGE);
    EQUAL(BYTE(memory + PAGE), 0);
    OK(mprotect(memory, 2 * PAGE, PROT_READ));
    IN_CHILD(OK(mprotect(memory, 2 * PAGE, READ_WRITE)); memset(memory, 'c', 2 * PAGE); FILLED(memory, 'c', 2 * PAGE));
    FILLED(memory, 'a', PAGE);
    FILLED(memory + PAGE, 0, PAGE);
}

CASE(shared_memory_stays_shared_across_fork) {
    char *memory = SHARED_MEMORY(4 * PAGE);
    BYTE(memory) = 'p';
    IN_CHILD(EQUAL(BYTE(memory), 'p'); memset(memory, 'c', 4 * PAGE); OK(munmap(memory, 4 * PAGE)));
    FILLED(memory, 'c', 4 * PAGE);
}

CASE(the_kernel_writes_into_untouched_and_copy_on_write_memory) {
    int file = make_filled_file("file", 'f', 4 * PAGE);
    char *untouched = PRIVATE_MEMORY(5 * PAGE), *inherited = memset(PRIVATE_MEMORY(5 * PAGE), 'p', 5 * PAGE);
    EQUAL(BYTE(untouched + PAGE), 0);
    IN_CHILD({
        EQUAL(pread(file, inherited + 100, 4 * PAGE, 0), 4 * PAGE);
        FILLED(inherited, 'p', 100);
        FILLED(inherited + 100, 'f', 4 * PAGE);
    });
    FILLED(inherited, 'p', 5 * PAGE);
    EQUAL(pread(file, untouched + 100, 4 * PAGE, 0), 4 * PAGE);
    FILLED(untouched + 100, 'f', 4 * PAGE);
    EQUAL(pwrite(file, PRIVATE_MEMORY(4 * PAGE), 4 * PAGE, 0), 4 * PAGE);
    EQUAL(pread(file, untouched, 4 * PAGE, 0), 4 * PAGE);
    FILLED(untouched, 0, 4 * PAGE);
}

CASE(mprotect_changes_only_its_range_and_keeps_data) {
    char *memory = memset(PRIVATE_MEMORY(3 * PAGE), 'a', 3 * PAGE);
    DIES(SIGSEGV, BYTE(memory + PAGE) = 1; OK(mprotect(memory + PAGE, PAGE, PROT_READ)); BYTE(memory + PAGE) = 2);
    OK(mprotect(memory + PAGE, PAGE, PROT_NONE));
    DIES(SIGSEGV, (void)BYTE(memory + PAGE));
    BYTE(memory + PAGE - 1) = BYTE(memory + 2 * PAGE) = 'a';
    OK(mprotect(memory, 3 * PAGE, READ_WRITE));
    BYTE(memory + PAGE) = 'a';
    FILLED(memory, 'a', 3 * PAGE);
    FAILS(mprotect(memory + 1, PAGE, PROT_READ), EINVAL);
    OK(munmap(memory + PAGE, PAGE));
    FAILS(mprotect(memory, 3 * PAGE, PROT_READ), ENOMEM);
}

CASE(code_runs_only_from_executable_memory) {
#ifdef __x86_64__
    const unsigned char return_42[] = {0xb8, 42, 0, 0, 0, 0xc3};
#else
    const uint32_t return_42[] = {0x52800540, 0xd65f03c0};
#endif
    char *code = memcpy(PRIVATE_MEMORY(PAGE), return_42, sizeof return_42);
    __builtin___clear_cache(code, code + sizeof return_42);
    DIES(SIGSEGV, ((int (*)(void))code)());
    OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
    EQUAL(((int (*)(void))code)(), 42);
    DIES(SIGSEGV, BYTE(nanoseconds) = 0);
}

CASE(munmap_splits_a_mapping) {
    char *memory = memset(PRIVATE_MEMORY(5 * PAGE), 'a', 5 * PAGE);
    DIES(SIGSEGV, BYTE(memory + PAGE) = 1; OK(munmap(memory + PAGE, 1)); (void)BYTE(memory + PAGE));
    OK(munmap(memory + PAGE, PAGE + 1));
    DIES(SIGSEGV, (void)BYTE(memory + 2 * PAGE));
    FILLED(memory, 'a', PAGE);
    FILLED(memory + 3 * PAGE, 'a', 2 * PAGE);
    FAILS(munmap(memory + 1, PAGE), EINVAL);
    FAILS(munmap(memory, 0), EINVAL);
    OK(munmap(memory, 4 * PAGE));
    FILLED(memory + 4 * PAGE, 'a', PAGE);
}

CASE(only_map_fixed_replaces_a_mapping) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *memory = memset(PRIVATE_MEMORY(3 * PAGE), 'a', 3 * PAGE), *middle = memory + PAGE;
    CHECK((char *)OK(mmap(middle, PAGE, READ_WRITE, flags, -1, 0)) != middle);
    FAILS(mmap(middle, PAGE, READ_WRITE, flags | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    FILLED(memory, 'a', 3 * PAGE);
    EQUAL(mmap(middle, PAGE, READ_WRITE, flags | MAP_FIXED, -1, 0), middle);
    FILLED(middle, 0, PAGE);
    FILLED(middle + PAGE, 'a', PAGE);
    FAILS(mmap(middle + 1, PAGE, READ_WRITE, flags | MAP_FIXED, -1, 0), EINVAL);
    FAILS(mmap(NULL, 0, READ_WRITE, flags, -1, 0), EINVAL);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, 1UL << 62, READ_WRITE, flags, -1, 0), ENOMEM);
}

CASE(mremap_resizes_and_moves_with_the_data) {
    char *memory = memset(PRIVATE_MEMORY(4 * PAGE), 'a', 4 * PAGE);
    EQUAL(mremap(memory, 4 * PAGE, 2 * PAGE, 0), memory);
    EQUAL(mremap(memory, 2 * PAGE, 4 * PAGE, 0), memory);
    FILLED(memory + 2 * PAGE, 0, 2 * PAGE);
    OK(mprotect(memory + 3 * PAGE, PAGE, PROT_NONE));
    FAILS(mremap(memory, 3 * PAGE, 64 * PAGE, 0), ENOMEM);
    char *moved = (char *)OK(mremap(memory, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE));
    FILLED(moved, 'a', 2 * PAGE);
    FILLED(moved + 2 * PAGE, 0, 62 * PAGE);
    DIES(SIGSEGV, (void)BYTE(memory));
    FAILS(mremap(memory, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
    char *target = PRIVATE_MEMORY(PAGE);
    IN_CHILD({
        EQUAL(mremap(moved, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
        BYTE(target) = 'c';
        FILLED(target + 1, 'a', PAGE - 1);
    });
    FILLED(moved, 'a', PAGE);
}

CASE(dontneed_zeroes_private_memory_only) {
    char *private = memset(PRIVATE_MEMORY(3 * PAGE), 'a', 3 * PAGE), *shared = memset(SHARED_MEMORY(PAGE), 's', PAGE);
    OK(madvise(private + PAGE, PAGE, MADV_DONTNEED));
    OK(madvise(shared, PAGE, MADV_DONTNEED));
    FILLED(private, 'a', PAGE);
    FILLED(private + PAGE, 0, PAGE);
    FILLED(private + 2 * PAGE, 'a', PAGE);
    FILLED(shared, 's', PAGE);
    FAILS(madvise(private, PAGE, 9999), EINVAL);
}

CASE(a_huge_reservation_costs_only_what_is_touched) {
    const long size = 1024 * GIB, step = 64 * GIB;
    char *memory = MAP(size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (long offset = 0; offset < size; offset += step) {
        OK(mprotect(memory + offset, PAGE, READ_WRITE));
        BYTE(memory + offset) = 1 + offset / step;
    }
    IN_CHILD(for (long offset = 0; offset < size; offset += step) EQUAL(BYTE(memory + offset), 1 + offset / step));
    OK(munmap(memory, size));
}

CASE(thousands_of_mappings_stay_apart) {
    enum { PAGES = 2000 };
    char *memory = PRIVATE_MEMORY(PAGES * PAGE);
    for (long page = 0; page < PAGES; page += 2) OK(mprotect(memory + page * PAGE, PAGE, PROT_READ));
    for (long page = 1; page < PAGES; page += 2) BYTE(memory + page * PAGE) = page % 100;
    IN_CHILD(for (long page = 0; page < PAGES; page++) EQUAL(BYTE(memory + page * PAGE), page % 2 ? page % 100 : 0));
    DIES(SIGSEGV, BYTE(memory + PAGES / 2 * PAGE) = 1);
}

static long descend(long depth) {
    volatile char frame[PAGE];
    frame[0] = 1;
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

CASE(the_stack_grows_up_to_a_limit) {
    EQUAL(descend(4 * MIB / PAGE), 4 * MIB / PAGE);
    DIES(SIGSEGV, EQUAL(descend(64 * MIB / PAGE), 0));
}

CASE(memory_comes_back_after_exit_and_unlink) {
    const long size = 32 * MIB;
    long before = labelled_number("/proc/meminfo", "MemFree:") * 1024;
    for (int round = 0; round < 3; round++)
        IN_CHILD({
            int scratch = make_file("scratch", "");
            OK(ftruncate(scratch, size));
            char *kinds[] = {PRIVATE_MEMORY(size), SHARED_MEMORY(size), MAP(size, READ_WRITE, MAP_SHARED, scratch, 0)};
            OK(unlink("scratch"));
            for (int kind = 0; kind < COUNT(kinds); kind++)
                for (long offset = 0; offset < size; offset += PAGE) BYTE(kinds[kind] + offset) = 1;
            BETWEEN(before - labelled_number("/proc/meminfo", "MemFree:") * 1024, size / 2, LONG_MAX);
        });
    // Frames may be freed lazily, and per-CPU caches hold some. A leak of any one kind is twice this margin.
    while (labelled_number("/proc/meminfo", "MemFree:") * 1024 < before - 3 * size / 2) let_others_block();
}
