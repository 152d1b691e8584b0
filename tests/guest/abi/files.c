// Opening files, and what reading, writing and truncating do to their data and attributes.
#include "abi.h"

CASE(open_flags_create_exclude_and_truncate) {
    FAILS(open("file", O_RDONLY), ENOENT);
    int file = OK(open("file", O_WRONLY | O_CREAT | O_EXCL, 0640));
    WRITES(file, "data");
    EQUAL(status_of("file").st_mode, S_IFREG | 0640);
    FAILS(open("file", O_WRONLY | O_CREAT | O_EXCL, 0640), EEXIST);
    OK(open("file", O_WRONLY | O_CREAT, 0777));
    EQUAL(status_of("file").st_mode, S_IFREG | 0640);
    SAME_TEXT(contents("file"), "data");
    OK(creat("file", 0600));
    EQUAL(status_of("file").st_size, 0);
}

CASE(open_checks_the_type_of_file) {
    make_file("file", "");
    OK(mkdir("folder", 0755));
    FAILS(open("file", O_RDONLY | O_DIRECTORY), ENOTDIR);
    FAILS(open("file/", O_RDONLY), ENOTDIR);
    FAILS(open("file/inner", O_RDONLY), ENOTDIR);
    FAILS(open("folder", O_WRONLY), EISDIR);
    FAILS(open("folder", O_RDONLY | O_CREAT, 0644), EISDIR);
    FAILS(open("new/", O_WRONLY | O_CREAT, 0644), EISDIR);
    FAILS(open("missing/new", O_WRONLY | O_CREAT, 0644), ENOENT);
    FAILS(open("", O_RDONLY), ENOENT);
    char byte;
    FAILS(read(OK(open("folder", O_RDONLY)), &byte, 1), EISDIR);
}

CASE(access_mode_limits_a_descriptor) {
    make_file("file", "data");
    int reader = OK(open("file", O_RDONLY)), writer = OK(open("file", O_WRONLY));
    char byte;
    FAILS(write(reader, "x", 1), EBADF);
    FAILS(read(writer, &byte, 1), EBADF);
    FAILS(ftruncate(reader, 0), EINVAL);
    SAME_TEXT(contents("file"), "data");
}

CASE(seeking_moves_the_offset) {
    int file = make_file("file", "0123456789");
    EQUAL(lseek(file, 4, SEEK_SET), 4);
    EQUAL(lseek(file, 2, SEEK_CUR), 6);
    READS(file, "6789");
    READS(file, "");
    EQUAL(lseek(file, -3, SEEK_END), 7);
    FAILS(lseek(file, -8, SEEK_CUR), EINVAL);
    FAILS(lseek(file, 0, 77), EINVAL);
    READS(file, "789");
    EQUAL(lseek(file, 100, SEEK_END), 110);
    READS(file, "");
    EQUAL(status_of("file").st_size, 10);
}

CASE(positioned_transfers_leave_the_offset) {
    int file = make_file("file", "0123456789");
    char text[8] = "";
    EQUAL(pwrite(file, "ab", 2, 7), 2);
    EQUAL(pread(file, text, 7, 6), 4);
    SAME_TEXT(text, "6ab9");
    EQUAL(pread(file, text, 7, 50), 0);
    FAILS(pread(file, text, 1, -1), EINVAL);
    EQUAL(lseek(file, 0, SEEK_CUR), 0);
}

CASE(vectors_gather_and_scatter) {
    int file = make_file("file", "");
    EQUAL(writev(file, (struct iovec[]){{"ab", 2}, {NULL, 0}, {"cdefg", 5}}, 3), 7);
    char first[4] = "", second[9] = "";
    OK(lseek(file, 0, SEEK_SET));
    EQUAL(readv(file, (struct iovec[]){{first, 3}, {second, 8}}, 2), 7);
    SAME_TEXT(first, "abc");
    SAME_TEXT(second, "defg");
    static struct iovec many[IOV_MAX + 1];
    for (int index = 0; index < COUNT(many); index++) many[index] = (struct iovec){"x", 1};
    EQUAL(writev(file, many, IOV_MAX), IOV_MAX);
    FAILS(writev(file, many, IOV_MAX + 1), EINVAL);
}

CASE(large_unaligned_transfers_keep_every_byte) {
    const long length = MIB + 123;
    char *sent = PRIVATE_MEMORY(2 * MIB) + 7, *received = PRIVATE_MEMORY(2 * MIB) + 4001;
    for (long index = 0; index < length; index++) sent[index] = index % 251;
    int file = make_file("file", "");
    EQUAL(pwrite(file, sent, length, 999), length);
    EQUAL(pread(file, received, length + 500, 999), length);
    EQUAL(memcmp(sent, received, length), 0);
    EQUAL(received[length], 0);
}

CASE(truncating_discards_data_for_good) {
    int file = make_filled_file("file", 'x', 3 * PAGE);
    OK(ftruncate(file, 100));
    EQUAL(status_of("file").st_size, 100);
    OK(truncate("file", 3 * PAGE));
    static char bytes[4 * PAGE];
    EQUAL(read(file, bytes, sizeof bytes), 3 * PAGE);
    FILLED(bytes, 'x', 100);
    FILLED(bytes + 100, 0, 3 * PAGE - 100);
    FAILS(ftruncate(file, -1), EINVAL);
    FAILS(truncate(".", 0), EISDIR);
}

CASE(holes_read_as_zero_and_take_no_space) {
    int file = make_file("file", "start");
    EQUAL(pwrite(file, "end", 3, 8 * GIB), 3);
    EQUAL(status_of("file").st_size, 8 * GIB + 3);
    BETWEEN(status_of("file").st_blocks * 512, 1, 8 * MIB);
    char bytes[PAGE];
    memset(bytes, 1, PAGE);
    EQUAL(pread(file, bytes, PAGE, 8 * GIB - 100), 103);
    FILLED(bytes, 0, 100);
    EQUAL(memcmp(bytes + 100, "end", 3), 0);
}

CASE(appends_from_many_processes_never_overlap) {
    enum { WRITERS = 4, RECORDS = 200, SIZE = 100 };
    int file = make_file("file", "");
    char record[SIZE];
    pid_t children[WRITERS];
    for (int writer = 0; writer < WRITERS; writer++)
        children[writer] = FORK({
            int appender = OK(open("file", O_WRONLY | O_APPEND));
            memset(record, writer, SIZE);
            for (int count = 0; count < RECORDS; count++) {
                OK(lseek(appender, 0, SEEK_SET));
                EQUAL(write(appender, record, SIZE), SIZE);
            }
        });
    for (int writer = 0; writer < WRITERS; writer++) EXITS(children[writer], 0);
    EQUAL(status_of("file").st_size, WRITERS * RECORDS * SIZE);
    while (OK(read(file, record, SIZE)) > 0) FILLED(record, record[0], SIZE);
}

CASE(timestamps_can_be_set_exactly) {
    int file = make_file("file", "");
    OK(utimensat(AT_FDCWD, "file", (struct timespec[]){{1000, 1}, {2000, 2}}, 0));
    OK(futimens(file, (struct timespec[]){{0, UTIME_OMIT}, {3000, 3}}));
    struct stat status = status_of("file");
    EQUAL(status.st_atim.tv_sec, 1000);
    EQUAL(status.st_atim.tv_nsec, 1);
    EQUAL(status.st_mtim.tv_sec, 3000);
    EQUAL(status.st_mtim.tv_nsec, 3);
    FAILS(futimens(file, (struct timespec[]){{0, 1000000000}, {0, 0}}), EINVAL);
    OK(symlink("file", "link"));
    OK(utimensat(AT_FDCWD, "link", (struct timespec[]){{5, 0}, {6, 0}}, AT_SYMLINK_NOFOLLOW));
    EQUAL(status_of("link").st_mtime, 6);
    EQUAL(status_of("file").st_mtime, 3000);
}

#define STAMPS(path, change)                                                                                           \
    do {                                                                                                               \
        OK(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0));                                         \
        time_t before = time(NULL);                                                                                    \
        OK(change);                                                                                                    \
        time_t stamp = status_of(path).st_mtime;                                                                       \
        BETWEEN(stamp, before - 1, time(NULL) + 1);                                                                    \
    } while (0)

CASE(changes_update_the_modification_time) {
    int file = make_file("file", "");
    STAMPS("file", write(file, "x", 1));
    STAMPS("file", ftruncate(file, 0));
    STAMPS("file", utimensat(AT_FDCWD, "file", NULL, 0));
    STAMPS(".", mkdir("folder", 0755));
    STAMPS(".", rename("file", "other"));
    STAMPS(".", unlink("other"));
}

CASE(sendfile_copies_to_files_and_pipes) {
    int source = make_file("source", "0123456789"), target = make_file("target", "");
    off_t offset = 6;
    EQUAL(sendfile(target, source, &offset, 100), 4);
    EQUAL(offset, 10);
    EQUAL(sendfile(target, source, NULL, 3), 3);
    SAME_TEXT(contents("target"), "6789012");
    struct pipe pipe = make_pipe(0);
    EQUAL(sendfile(pipe.writer, source, NULL, 100), 7);
    READS(pipe.reader, "3456789");
    EQUAL(sendfile(pipe.writer, source, NULL, 100), 0);
    FAILS(sendfile(pipe.reader, source, NULL, 1), EBADF);
    EQUAL(sendfile(target, make_filled_file("large", 'x', 300000), NULL, MIB), 300000);
    EQUAL(status_of("target").st_size, 300007);
}

CASE(statfs_describes_the_file_system) {
    struct statfs by_path, by_descriptor;
    OK(statfs(".", &by_path));
    OK(fstatfs(make_file("file", ""), &by_descriptor));
    EQUAL(by_path.f_type, by_descriptor.f_type);
    EQUAL(by_path.f_bsize, PAGE);
    EQUAL(by_path.f_namelen, NAME_MAX);
    BETWEEN(by_path.f_bfree, 0, by_path.f_blocks);
    OK(statfs("/proc", &by_path));
    EQUAL(by_path.f_type, 0x9fa0);
    FAILS(statfs("missing", &by_path), ENOENT);
}

CASE(umask_clears_bits_and_is_inherited) {
    EQUAL(umask(027), 022);
    IN_CHILD(OK(creat("file", 0666)); OK(mkdir("folder", 0777)); OK(mkfifo("fifo", 0666)); umask(0));
    EQUAL(status_of("file").st_mode, S_IFREG | 0640);
    EQUAL(status_of("folder").st_mode, S_IFDIR | 0750);
    EQUAL(status_of("fifo").st_mode, S_IFIFO | 0640);
    EQUAL(umask(0), 027);
}
