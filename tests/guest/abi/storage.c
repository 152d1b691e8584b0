// The room that files take and may take: fallocate, holes, the limit on size, and sealed files in memory.
#include "abi.h"
#include <sys/mount.h>

#define PUNCH (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

static long pages_in(int file) {
    return status_of_open(file).st_blocks * 512 / PAGE;
}

static int sealed_file(int seals) {
    int file = OK(memfd_create("sealed", MFD_ALLOW_SEALING));
    OK(ftruncate(file, PAGE));
    OK(fcntl(file, F_ADD_SEALS, seals));
    EQUAL(fcntl(file, F_GET_SEALS), seals);
    return file;
}

CASE(fallocate_takes_room_with_or_without_size) {
    int file = make_file("file", "text");
    OK(fallocate(file, FALLOC_FL_KEEP_SIZE, 0, 4 * PAGE));
    EQUAL(status_of_open(file).st_size, 4);
    EQUAL(pages_in(file), 4);
    OK(fallocate(file, 0, PAGE, PAGE + 1));
    EQUAL(status_of_open(file).st_size, 2 * PAGE + 1);
    EQUAL(pages_in(file), 4);
    OK(ftruncate(file, 2));
    EQUAL(pages_in(file), 1);
    SAME_TEXT(contents("file"), "te");
    FAILS(fallocate(file, 0, 0, 0), EINVAL);
    FAILS(fallocate(file, 0, -1, 1), EINVAL);
    FAILS(fallocate(file, 0, LONG_MAX, 1), EFBIG);
    FAILS(fallocate(file, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
    FAILS(fallocate(file, FALLOC_FL_ZERO_RANGE, 0, 1), EOPNOTSUPP);
    FAILS(fallocate(OK(open("file", O_RDONLY)), 0, 0, 1), EBADF);
    FAILS(fallocate(make_pipe(0).writer, 0, 0, 1), ESPIPE);
    FAILS(fallocate(OK(open("/dev/null", O_WRONLY)), 0, 0, 1), ENODEV);
}

CASE(room_that_was_taken_is_there_when_the_rest_is_full) {
    OK(mkdir("small", 0700));
    OK(mount("none", "small", "tmpfs", 0, "size=16k"));
    int first = make_file("small/first", ""), second = make_file("small/second", "");
    OK(umount2("small", MNT_DETACH));
    OK(fallocate(first, 0, 0, 3 * PAGE));
    FAILS(fallocate(second, 0, 0, 2 * PAGE), ENOSPC);
    EQUAL(pages_in(second), 0);
    char *bytes = PRIVATE_MEMORY(3 * PAGE);
    EQUAL(write(second, bytes, 3 * PAGE), PAGE);
    EQUAL(write(first, bytes, 3 * PAGE), 3 * PAGE);
}

CASE(a_punched_hole_reads_as_zero_even_through_a_mapping) {
    int file = make_filled_file("file", 'x', 4 * PAGE);
    char *view = MAP(4 * PAGE, PROT_READ, MAP_SHARED, file, 0);
    FILLED(view, 'x', 4 * PAGE);
    OK(fallocate(file, PUNCH, PAGE - 1, 2 * PAGE));
    EQUAL(pages_in(file), 3);
    EQUAL(lseek(file, 0, SEEK_HOLE), PAGE);
    EQUAL(lseek(file, PAGE, SEEK_DATA), 2 * PAGE);
    FILLED(view, 'x', PAGE - 1);
    FILLED(view + PAGE - 1, 0, 2 * PAGE);
    FILLED(view + 3 * PAGE - 1, 'x', PAGE + 1);
    OK(fallocate(file, PUNCH, 1, 1));
    EQUAL(memcmp(view, "x\0x", 3), 0);
    OK(fallocate(file, PUNCH, 0, GIB));
    EQUAL(pages_in(file), 0);
    EQUAL(status_of_open(file).st_size, 4 * PAGE);
    FAILS(lseek(file, 0, SEEK_DATA), ENXIO);
}

CASE(a_store_through_a_mapping_counts_as_a_write) {
    int file = make_file("file", "");
    OK(ftruncate(file, 8 * PAGE));
    char *view = MAP(8 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
    const struct timespec long_ago[] = {{1, 0}, {1, 0}};
    OK(futimens(file, long_ago));
    BYTE(view + 5 * PAGE) = 1;
    CHECK(status_of("file").st_mtime > 1);
    EQUAL(pages_in(file), 1);
    EQUAL(lseek(file, 0, SEEK_DATA), 5 * PAGE);
    EQUAL(lseek(file, 5 * PAGE, SEEK_HOLE), 6 * PAGE);
    BYTE(view) = 1;
    OK(futimens(file, long_ago));
    OK(munmap(view, 8 * PAGE));
    EQUAL(status_of("file").st_mtime, 1);
    EQUAL(pages_in(file), 2);
}

CASE(the_limit_on_size_cuts_a_write_short_and_then_signals) {
    int file = make_file("file", "");
    handle(SIGXFSZ, count_signal, 0);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){6, RLIM_INFINITY}));
    EQUAL(write(file, "12345678", 8), 6);
    EQUAL(caught[SIGXFSZ], 0);
    FAILS(write(file, "9", 1), EFBIG);
    FAILS(ftruncate(file, 7), EFBIG);
    FAILS(truncate("file", 7), EFBIG);
    FAILS(fallocate(file, 0, 0, 7), EFBIG);
    EQUAL(caught[SIGXFSZ], 4);
    WRITES(make_pipe(0).writer, "12345678");
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2, RLIM_INFINITY}));
    OK(ftruncate(file, 4));
    SAME_TEXT(contents("file"), "1234");
}

CASE(syncing_and_advice_check_their_arguments) {
    int file = make_file("file", "text"), pipe = make_pipe(0).reader;
    OK(syscall(SYS_sync));
    OK(syncfs(file));
    OK(fsync(file));
    OK(fdatasync(file));
    OK(sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
    EQUAL(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
    READS(file, "text");
    FAILS(syncfs(-1), EBADF);
    FAILS(fsync(pipe), EINVAL);
    FAILS(sync_file_range(file, 0, 0, 8), EINVAL);
    FAILS(sync_file_range(file, 1, -1, 0), EINVAL);
    FAILS(sync_file_range(pipe, 0, 0, 0), ESPIPE);
    EQUAL(posix_fadvise(file, 0, 0, 99), EINVAL);
    EQUAL(posix_fadvise(pipe, 0, 0, POSIX_FADV_NORMAL), ESPIPE);
}

CASE(a_file_in_memory_has_only_a_label) {
    int file = OK(memfd_create("a/b", MFD_CLOEXEC));
    WRITES(file, "text");
    SAME_TEXT(link_target(formatted("/proc/self/fd/%d", file)), "/memfd:a/b (deleted)");
    SAME_TEXT(contents(formatted("/proc/self/fd/%d", file)), "text");
    EQUAL(status_of_open(file).st_mode, S_IFREG | 0777);
    EQUAL(status_of_open(file).st_nlink, 0);
    EQUAL(fcntl(file, F_GETFD), FD_CLOEXEC);
    EQUAL(fcntl(file, F_GET_SEALS), F_SEAL_SEAL);
    FAILS(fcntl(file, F_ADD_SEALS, F_SEAL_GROW), EPERM);
    FAILS(fcntl(make_pipe(0).reader, F_GET_SEALS), EINVAL);
    OK(memfd_create(formatted("%249d", 0), 0));
    FAILS(memfd_create(formatted("%250d", 0), 0), EINVAL);
    FAILS(memfd_create("", 1 << 8), EINVAL);
}

CASE(seals_fix_the_size) {
    int file = sealed_file(F_SEAL_SHRINK);
    FAILS(ftruncate(file, 1), EPERM);
    FAILS(open(formatted("/proc/self/fd/%d", file), O_RDWR | O_TRUNC), EPERM);
    OK(ftruncate(file, 2 * PAGE));
    file = sealed_file(F_SEAL_GROW | F_SEAL_SEAL);
    WRITES(file, "inside");
    FAILS(pwrite(file, "x", 1, PAGE), EPERM);
    FAILS(ftruncate(file, PAGE + 1), EPERM);
    FAILS(fallocate(file, FALLOC_FL_KEEP_SIZE, 0, PAGE + 1), EPERM);
    FAILS(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE), EPERM);
}

CASE(a_write_seal_waits_for_the_last_shared_mapping) {
    int file = sealed_file(0);
    char *view = MAP(PAGE, PROT_READ, MAP_SHARED, file, 0);
    char *copy = MAP(PAGE, READ_WRITE, MAP_PRIVATE, file, 0);
    FAILS(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    OK(munmap(view, PAGE));
    OK(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE));
    FAILS(write(file, "x", 1), EPERM);
    FAILS(fallocate(file, PUNCH, 0, PAGE), EPERM);
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0), EPERM);
    BYTE(copy) = 1;
    EQUAL(BYTE(MAP(PAGE, READ_WRITE, MAP_PRIVATE, file, 0)), 0);
}

CASE(a_future_seal_spares_the_mappings_that_exist) {
    int file = sealed_file(0);
    char *writer = MAP(PAGE, READ_WRITE, MAP_SHARED, file, 0);
    OK(fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    char *reader = MAP(PAGE, PROT_READ, MAP_SHARED, file, 0);
    FAILS(mprotect(reader, PAGE, READ_WRITE), EACCES);
    FAILS(write(file, "x", 1), EPERM);
    BYTE(writer) = 7;
    EQUAL(BYTE(reader), 7);
}

CASE(a_file_in_memory_can_be_barred_from_running) {
    enum { NEVER_RUNS = 8, SEAL_EXECUTE = 32 };
    int file = OK(memfd_create("data", NEVER_RUNS));
    EQUAL(fcntl(file, F_GET_SEALS), SEAL_EXECUTE);
    EQUAL(status_of_open(file).st_mode, S_IFREG | 0666);
    FAILS(fchmod(file, 0700), EPERM);
    OK(fchmod(file, 0600));
}

CASE(a_pipe_in_packet_mode_keeps_the_bounds_of_writes) {
    struct pipe pipe = make_pipe(O_DIRECT | O_NONBLOCK);
    char *bytes = PRIVATE_MEMORY(2 * PAGE);
    WRITES(pipe.writer, "one");
    WRITES(pipe.writer, "two");
    EQUAL(write(pipe.writer, bytes, PAGE + 1), PAGE + 1);
    READS(pipe.reader, "one");
    EQUAL(read(pipe.reader, bytes, 1), 1);
    EQUAL(read(pipe.reader, bytes, 2 * PAGE), PAGE);
    EQUAL(read(pipe.reader, bytes, 2 * PAGE), 1);
    for (int packet = 0; packet < 16; packet++) WRITES(pipe.writer, "x");
    FAILS(write(pipe.writer, "x", 1), EAGAIN);
    READS(pipe.reader, "x");
    WRITES(pipe.writer, "x");
}
