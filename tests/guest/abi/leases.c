// Leases, deadlocks among record locks, and the list of all locks.
#include "abi.h"
#include <sys/file.h>

static int lock_byte(int file, int command, short kind, long byte) {
    return fcntl(file, command, &(struct flock){.l_type = kind, .l_start = byte, .l_len = 1});
}

static void await_break(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    EQUAL(TEMP_FAILURE_RETRY(sigwaitinfo(&set, NULL)), SIGIO);
}

CASE(a_lease_needs_the_file_to_be_free_and_the_callers) {
    int writer = make_file("file", ""), reader = OK(open("file", O_RDONLY));
    FAILS(fcntl(reader, F_SETLEASE, F_RDLCK), EAGAIN);
    FAILS(fcntl(writer, F_SETLEASE, F_WRLCK), EAGAIN);
    FAILS(fcntl(reader, F_SETLEASE, F_UNLCK), EAGAIN);
    FAILS(fcntl(make_pipe(0).reader, F_SETLEASE, F_RDLCK), EINVAL);
    OK(close(writer));
    EQUAL(fcntl(reader, F_GETLEASE), F_UNLCK);
    OK(fcntl(reader, F_SETLEASE, F_RDLCK));
    EQUAL(fcntl(reader, F_GETLEASE), F_RDLCK);
    OK(close(reader));
    OK(close(OK(open("file", O_WRONLY | O_NONBLOCK))));
    become_user();
    FAILS(fcntl(OK(open("file", O_RDONLY)), F_SETLEASE, F_RDLCK), EACCES);
}

CASE(an_opener_waits_for_the_holder_to_give_way) {
    OK(close(make_file("file", "")));
    int file = OK(open("file", O_RDONLY));
    mask_signal(SIG_BLOCK, SIGIO);
    OK(fcntl(file, F_SETLEASE, F_WRLCK));
    pid_t child = FORK(OK(open("file", O_RDONLY)));
    await_break();
    EQUAL(fcntl(file, F_GETLEASE), F_RDLCK);
    OK(fcntl(file, F_SETLEASE, F_RDLCK));
    EXITS(child, 0);
    FAILS(open("file", O_WRONLY | O_NONBLOCK), EAGAIN);
    await_break();
    EQUAL(fcntl(file, F_GETLEASE), F_UNLCK);
    child = FORK(OK(truncate("file", 1)));
    let_others_block();
    EQUAL(status_of("file").st_size, 0);
    OK(fcntl(file, F_SETLEASE, F_UNLCK));
    EXITS(child, 0);
    EQUAL(status_of("file").st_size, 1);
}

CASE(a_break_spares_the_next_process_with_the_holders_number) {
    OK(close(make_file("file", "")));
    int file = OK(open("file", O_RDONLY));
    pid_t holder = FORK(OK(fcntl(file, F_SETLEASE, F_RDLCK)));
    EXITS(holder, 0);
    if (fork_numbered(holder) == 0) {
        FAILS(open("file", O_WRONLY | O_NONBLOCK), EAGAIN);
        _exit(0);
    }
    EXITS(holder, 0);
}

// Holds one byte, and waits for the other's. Whichever waits second must be refused.
static int meets_deadlock(int file, long own, struct pipe ready, struct pipe other_ready) {
    OK(lock_byte(file, F_SETLK, F_WRLCK, own));
    notify(ready);
    await(other_ready);
    int refused = lock_byte(file, F_SETLKW, F_WRLCK, 1 - own) != 0;
    CHECK(!refused || errno == EDEADLK);
    OK(lock_byte(file, F_SETLK, F_UNLCK, own));
    return refused;
}

CASE(one_of_two_owners_in_a_deadlock_is_refused) {
    int file = make_file("file", "");
    struct pipe down = make_pipe(0), up = make_pipe(0);
    pid_t child = FORK(_exit(meets_deadlock(file, 1, up, down)));
    int refused = meets_deadlock(file, 0, down, up);
    EXITS(child, !refused);
}

CASE(every_kind_of_lock_is_listed) {
    int file = make_file("file", "");
    struct stat status = status_of_open(file);
    char name[64];
    sprintf(name, "%02x:%02x:%ld", major(status.st_dev), minor(status.st_dev), (long)status.st_ino);
    OK(lock_byte(file, F_SETLK, F_WRLCK, 3));
    OK(lock_byte(file, F_OFD_SETLK, F_RDLCK, 5));
    OK(flock(file, LOCK_SH));
    OK(fcntl(file, F_SETLEASE, F_WRLCK));
    const char *locks = contents("/proc/locks");
    CONTAINS(locks, formatted(": POSIX  ADVISORY  WRITE %d %s 3 3\n", getpid(), name));
    CONTAINS(locks, formatted(": OFDLCK ADVISORY  READ -1 %s 5 5\n", name));
    CONTAINS(locks, formatted(": FLOCK  ADVISORY  READ %d %s 0 EOF\n", getpid(), name));
    CONTAINS(locks, formatted(": LEASE  ACTIVE    WRITE %d %s 0 EOF\n", getpid(), name));
    OK(close(file));
    CHECK(!strstr(contents("/proc/locks"), formatted(" %s ", name)));
}
