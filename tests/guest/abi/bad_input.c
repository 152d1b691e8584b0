// Bad pointers, descriptors and call numbers get an error and change nothing.
#include "abi.h"

// Raw calls, because the C library would touch some of these pointers itself.
#define REJECTS(call, ...) FAILS(syscall(SYS_##call, __VA_ARGS__), EFAULT)

static void check_kernel_cannot_read(const char *bad) {
    int file = make_file("file", "data");
    struct pipe pipe = make_pipe(O_NONBLOCK);
    REJECTS(write, file, bad, 16);
    REJECTS(write, pipe.writer, bad, 16);
    REJECTS(writev, file, bad, 1);
    REJECTS(writev, file, &(struct iovec){(void *)bad, 16}, 1);
    REJECTS(openat, AT_FDCWD, bad, O_RDONLY);
    REJECTS(mkdirat, AT_FDCWD, bad, 0755);
    REJECTS(unlinkat, AT_FDCWD, bad, 0);
    REJECTS(renameat, AT_FDCWD, "file", AT_FDCWD, bad);
    REJECTS(symlinkat, bad, AT_FDCWD, "link");
    REJECTS(chdir, bad);
    REJECTS(utimensat, AT_FDCWD, "file", bad, 0);
    REJECTS(fcntl, file, F_SETLK, bad);
    REJECTS(execve, bad, (char *[]){"name", NULL}, NULL);
    REJECTS(execve, self_path, bad, NULL);
    REJECTS(execve, self_path, (const char *[]){"name", "--helper=print", bad, NULL}, NULL);
    REJECTS(execve, self_path, (char *[]){"name", "--helper=print", NULL}, bad);
    REJECTS(rt_sigaction, SIGUSR1, bad, NULL, 8);
    REJECTS(rt_sigprocmask, SIG_BLOCK, bad, NULL, 8);
    REJECTS(sigaltstack, bad, NULL);
    REJECTS(clock_nanosleep, CLOCK_MONOTONIC, 0, bad, NULL);
    REJECTS(setitimer, ITIMER_REAL, bad, NULL);
    REJECTS(ppoll, bad, 1, &(struct timespec){0}, NULL, 8);
    REJECTS(pselect6, 1, bad, NULL, NULL, &(struct timespec){0}, NULL);
    REJECTS(futex, bad, FUTEX_WAIT_PRIVATE, 0, NULL);
    REJECTS(sched_setaffinity, 0, 8, bad);
    REJECTS(prlimit64, 0, RLIMIT_NOFILE, bad, NULL);
    REJECTS(ioctl, OK(posix_openpt(O_RDWR | O_NOCTTY)), TCSETS, bad);
    SAME_TEXT(contents("file"), "data");
    char byte;
    FAILS(read(pipe.reader, &byte, 1), EAGAIN);
}

static void check_kernel_cannot_write(char *bad) {
    int file = make_file("file", "data");
    struct pipe pipe = make_pipe(0);
    WRITES(pipe.writer, "kept");
    REJECTS(read, file, bad, 16);
    REJECTS(read, pipe.reader, bad, 16);
    REJECTS(read, OK(open("/dev/zero", O_RDONLY)), bad, 16);
    REJECTS(read, OK(open("/proc/self/stat", O_RDONLY)), bad, 16);
    REJECTS(pread64, file, bad, 16, 0L);
    REJECTS(fstat, file, bad);
    REJECTS(newfstatat, AT_FDCWD, "file", bad, 0);
    REJECTS(statfs, ".", bad);
    REJECTS(getdents64, OK(open(".", O_RDONLY)), bad, PAGE);
    REJECTS(readlinkat, AT_FDCWD, "/proc/self/exe", bad, 16);
    REJECTS(getcwd, bad, PAGE);
    REJECTS(uname, bad);
    REJECTS(sysinfo, bad);
    REJECTS(times, bad);
    REJECTS(getrusage, RUSAGE_SELF, bad);
    REJECTS(getrandom, bad, 16, 0);
    REJECTS(clock_gettime, CLOCK_MONOTONIC, bad);
    REJECTS(rt_sigaction, SIGUSR1, NULL, bad, 8);
    REJECTS(sched_getaffinity, 0, 128, bad);
    REJECTS(prlimit64, 0, RLIMIT_NOFILE, NULL, bad);
    REJECTS(wait4, FORK(), bad, 0, NULL);
    REJECTS(ioctl, OK(posix_openpt(O_RDWR | O_NOCTTY)), TCGETS, bad);
    int next_free = OK(dup(file));
    OK(close(next_free));
    REJECTS(pipe2, bad, 0);
    EQUAL(dup(file), next_free);
    READS(file, "data");
    READS(pipe.reader, "kept");
}

static void check_rejected(uintptr_t address) {
    check_kernel_cannot_read((char *)address);
    check_kernel_cannot_write((char *)address);
}

CASE(unmapped_pointers_are_rejected) {
    check_rejected(8);
}

CASE(pointers_into_the_kernel_half_are_rejected) {
    check_rejected(0xffff800000001000);
    check_rejected(0xffffffff81000000);
    check_rejected(-8);
}

CASE(pointers_between_the_halves_are_rejected) {
    check_rejected(0x0008000000000000);
}

CASE(protection_applies_to_the_kernel_too) {
    char *memory = memset(PRIVATE_MEMORY(2 * PAGE), 'a', 2 * PAGE);
    OK(mprotect(memory, 2 * PAGE, PROT_READ));
    check_kernel_cannot_write(memory);
    FILLED(memory, 'a', 2 * PAGE);
    OK(mprotect(memory, 2 * PAGE, PROT_NONE));
    check_rejected((uintptr_t)memory);
}

CASE(a_partly_mapped_argument_is_used_only_up_to_the_gap) {
    char *end = PRIVATE_MEMORY(2 * PAGE) + PAGE;
    int file = make_filled_file("file", 'f', 2 * PAGE);
    OK(munmap(end, PAGE));
    REJECTS(fstat, file, end - 16);
    REJECTS(uname, end - 16);
    REJECTS(rt_sigaction, SIGUSR1, end - 8, NULL, 8);
    REJECTS(openat, AT_FDCWD, memcpy(end - 4, "file", 4), O_RDONLY);
    OK(open(strcpy(end - 5, "file"), O_RDONLY));
    EQUAL(syscall(SYS_read, file, end - PAGE, 2 * PAGE), PAGE);
    FILLED(end - PAGE, 'f', PAGE);
    EQUAL(lseek(file, 0, SEEK_CUR), PAGE);
    EQUAL(syscall(SYS_write, make_file("short", ""), end - PAGE, 2 * PAGE), PAGE);
    EQUAL(status_of("short").st_size, PAGE);
}

CASE(the_kernel_half_cannot_be_mapped_or_unmapped) {
    void *kernel = (void *)0xffff800000000000;
    FAILS(mmap(kernel, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
    FAILS(munmap(kernel, PAGE), EINVAL);
    FAILS(mprotect(kernel, PAGE, READ_WRITE), ENOMEM);
    FAILS(munmap(PRIVATE_MEMORY(PAGE), -PAGE), EINVAL);
}

CASE(bad_descriptors_are_rejected) {
    const long calls[] = {SYS_read,  SYS_write, SYS_close,     SYS_fstat,  SYS_lseek,  SYS_dup,
                          SYS_fcntl, SYS_ioctl, SYS_ftruncate, SYS_fchmod, SYS_fchown, SYS_getdents64};
    const int descriptors[] = {-1, 500, INT_MAX};
    static char buffer[PAGE];
    for (int call = 0; call < COUNT(calls); call++)
        for (int index = 0; index < COUNT(descriptors); index++)
            check_fails(HERE, formatted("call %ld", calls[call]), syscall(calls[call], descriptors[index], buffer, 1),
                        EBADF);
}

CASE(unknown_calls_return_enosys) {
    FAILS(syscall(1000), ENOSYS);
    FAILS(syscall(100000), ENOSYS);
    FAILS(syscall(-2L), ENOSYS);
}
