// Mappings of files, and their coherence with read, write and truncate.
#include "abi.h"

CASE(a_shared_mapping_is_coherent_with_read_and_write) {
    int file = make_filled_file("file", 'a', 3 * PAGE);
    char *whole = MAP(3 * PAGE, READ_WRITE, MAP_SHARED, file, 0),
         *last = MAP(PAGE, PROT_READ, MAP_SHARED, file, 2 * PAGE);
    FILLED(last, 'a', PAGE);
    IN_CHILD(BYTE(whole + 2 * PAGE + 5) = 'm');
    char byte;
    EQUAL(pread(file, &byte, 1, 2 * PAGE + 5), 1);
    EQUAL(byte, 'm');
    EQUAL(BYTE(last + 5), 'm');
    EQUAL(pwrite(file, "w", 1, 2 * PAGE), 1);
    EQUAL(BYTE(last), 'w');
    OK(msync(whole, 3 * PAGE, MS_SYNC));
    FAILS(msync(whole + 1, PAGE, MS_SYNC), EINVAL);
    OK(munmap(whole, 3 * PAGE));
    FAILS(msync(whole, PAGE, MS_SYNC), ENOMEM);
}

CASE(a_private_mapping_follows_the_file_until_written) {
    int file = make_filled_file("file", 'a', 2 * PAGE);
    char *memory = MAP(2 * PAGE, READ_WRITE, MAP_PRIVATE, OK(open("file", O_RDONLY)), 0);
    FILLED(memory, 'a', 2 * PAGE);
    BYTE(memory) = 'p';
    EQUAL(pwrite(file, "w", 1, 1), 1);
    EQUAL(pwrite(file, "w", 1, PAGE), 1);
    EQUAL(BYTE(memory + 1), 'a');
    EQUAL(BYTE(memory + PAGE), 'w');
    EQUAL(contents("file")[0], 'a');
    IN_CHILD(EQUAL(BYTE(memory), 'p'); BYTE(memory) = 'c');
    EQUAL(BYTE(memory), 'p');
    OK(madvise(memory, PAGE, MADV_DONTNEED));
    EQUAL(BYTE(memory), 'a');
    EQUAL(BYTE(memory + 1), 'w');
}

CASE(a_mapping_outlives_its_descriptor_and_name) {
    int file = make_filled_file("file", 'a', 2 * PAGE);
    char *memory = MAP(2 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
    OK(close(file));
    OK(unlink("file"));
    make_filled_file("file", 'b', 2 * PAGE);
    FILLED(memory, 'a', 2 * PAGE);
}

CASE(pages_past_the_end_raise_sigbus_until_the_file_grows) {
    int file = make_filled_file("file", 'a', 100);
    char *shared = MAP(2 * PAGE, READ_WRITE, MAP_SHARED, file, 0),
         *private = MAP(2 * PAGE, READ_WRITE, MAP_PRIVATE, file, 0);
    FILLED(shared + 100, 0, PAGE - 100);
    DIES(SIGBUS, (void)BYTE(shared + PAGE));
    DIES(SIGBUS, BYTE(private + PAGE) = 1);
    FAILS(write(make_pipe(0).writer, shared + PAGE, 1), EFAULT);
    OK(ftruncate(file, 2 * PAGE));
    BYTE(shared + PAGE) = 'n';
    EQUAL(BYTE(private + PAGE), 'n');
}

CASE(truncation_takes_pages_out_of_mappings) {
    int file = make_filled_file("file", 'a', 3 * PAGE);
    char *memory = MAP(3 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
    FILLED(memory, 'a', 3 * PAGE);
    DIES(SIGBUS, BYTE(memory + PAGE) = 'c'; IN_CHILD(OK(ftruncate(file, 10))); (void)BYTE(memory + PAGE));
    FILLED(memory, 'a', 10);
    FILLED(memory + 10, 0, PAGE - 10);
    OK(ftruncate(file, 3 * PAGE));
    FILLED(memory + PAGE, 0, 2 * PAGE);
}

CASE(truncation_takes_private_copies_too) {
    int file = make_filled_file("file", 'a', 4 * PAGE), other = make_filled_file("other", 'a', 3 * PAGE);
    char *memory = MAP(3 * PAGE, READ_WRITE, MAP_PRIVATE, file, PAGE),
         *spared = MAP(3 * PAGE, READ_WRITE, MAP_PRIVATE, other, 0);
    memset(memory, 'c', 3 * PAGE);
    memset(spared, 'c', 3 * PAGE);
    DIES(SIGBUS, IN_CHILD(OK(ftruncate(file, 2 * PAGE + 1))); (void)BYTE(memory + 2 * PAGE));
    OK(ftruncate(file, 4 * PAGE));
    FILLED(memory, 'c', 2 * PAGE);
    FILLED(memory + 2 * PAGE, 0, PAGE);
    OK(truncate("file", 2 * PAGE));
    DIES(SIGBUS, (void)BYTE(memory + PAGE));
    FILLED(memory, 'c', PAGE);
    OK(open("file", O_WRONLY | O_TRUNC));
    DIES(SIGBUS, (void)BYTE(memory));
    FILLED(spared, 'c', 3 * PAGE);
}

CASE(a_file_is_written_from_and_read_into_its_own_mapping) {
    int file = make_filled_file("file", 'a', 4 * PAGE);
    OK(ftruncate(file, 16 * PAGE));
    EQUAL(pwrite(file, MAP(8 * PAGE, PROT_READ, MAP_SHARED, file, 0), 8 * PAGE, 16 * PAGE), 8 * PAGE);
    EQUAL(pread(file, MAP(8 * PAGE, READ_WRITE, MAP_SHARED, file, 8 * PAGE), 8 * PAGE, 16 * PAGE), 8 * PAGE);
    char *whole = MAP(24 * PAGE, PROT_READ, MAP_PRIVATE, file, 0);
    for (long part = 0; part < 6; part++) FILLED(whole + part * 4 * PAGE, part % 2 ? 0 : 'a', 4 * PAGE);
}

CASE(a_pipe_moves_data_between_untouched_file_mappings) {
    int source = make_filled_file("source", 'a', 2 * PAGE), target = make_file("target", "");
    OK(ftruncate(source, 4 * PAGE));
    OK(ftruncate(target, 4 * PAGE));
    struct pipe pipe = make_pipe(0);
    char *received = MAP(4 * PAGE, READ_WRITE, MAP_SHARED, target, 0);
    EQUAL(write(pipe.writer, MAP(4 * PAGE, PROT_READ, MAP_SHARED, source, 0), 4 * PAGE), 4 * PAGE);
    EQUAL(read(pipe.reader, received, 4 * PAGE), 4 * PAGE);
    FILLED(received, 'a', 2 * PAGE);
    FILLED(received + 2 * PAGE, 0, 2 * PAGE);
}

CASE(split_and_moved_mappings_keep_their_offsets) {
    int file = make_file("file", "");
    for (char page = 0; page < 6; page++) EQUAL(pwrite(file, &page, 1, page * PAGE), 1);
    char *memory = MAP(4 * PAGE, PROT_READ, MAP_SHARED, file, 0);
    OK(munmap(memory + PAGE, PAGE));
    char *tail = (char *)OK(mremap(memory + 2 * PAGE, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE));
    for (int page = 0; page < 4; page++) EQUAL(BYTE(tail + page * PAGE), 2 + page);
}

CASE(a_mapping_needs_a_suitable_descriptor) {
    make_file("file", "data");
    int reader = OK(open("file", O_RDONLY)), writer = OK(open("file", O_WRONLY));
    FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, reader, 0), EACCES);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, writer, 0), EACCES);
    FAILS(mprotect(MAP(PAGE, PROT_READ, MAP_SHARED, reader, 0), PAGE, READ_WRITE), EACCES);
    FAILS(syscall(SYS_mmap, NULL, PAGE, PROT_READ, MAP_SHARED, reader, 1L), EINVAL);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, 999, 0), EBADF);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, make_pipe(0).reader, 0), ENODEV);
    FAILS(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(open(".", O_RDONLY)), 0), ENODEV);
}

CASE(mapping_a_file_counts_as_reading_it) {
    int file = make_file("file", "data");
    OK(futimens(file, (struct timespec[]){{7, 0}, {0, UTIME_OMIT}}));
    OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, OK(open("file", O_RDONLY | O_NOATIME)), 0));
    EQUAL(status_of_open(file).st_atime, 7);
    OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));
    BETWEEN(status_of_open(file).st_atime, 8, LONG_MAX);
}
