// Reaching another process: through a pidfd, into its memory, and who may.
#include "abi.h"
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>

#define PIDFD_THREAD O_EXCL
#define PIDFD_SIGNAL_PROCESS_GROUP 4

static int events_of(int descriptor, int timeout) {
    struct pollfd watch = {descriptor, POLLIN, 0};
    OK(poll(&watch, 1, timeout));
    return watch.revents;
}

static long pid_in_fdinfo(int descriptor) {
    return labelled_number(formatted("/proc/self/fdinfo/%d", descriptor), "\nPid:");
}

CASE(a_pidfd_follows_a_process_to_its_end) {
    pid_t child = FORK(sleep_forever());
    int pidfd = OK(pidfd_open(child, 0)), poller = OK(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    OK(epoll_ctl(poller, EPOLL_CTL_ADD, pidfd, &event));
    EQUAL(fcntl(pidfd, F_GETFD), FD_CLOEXEC);
    SAME_TEXT(link_target(formatted("/proc/self/fd/%d", pidfd)), "anon_inode:[pidfd]");
    FAILS(read(pidfd, &event, 1), EINVAL);
    CHECK(events_of(pidfd, 0) == 0 && pid_in_fdinfo(pidfd) == child);
    OK(pidfd_send_signal(pidfd, SIGTERM, NULL, 0));
    EQUAL(epoll_wait(poller, &event, 1, -1), 1);
    EQUAL(events_of(pidfd, 0), POLLIN);
    EQUAL(events_of(OK(pidfd_open(child, 0)), 0), POLLIN);
    OK(pidfd_send_signal(pidfd, SIGTERM, NULL, 0));
    siginfo_t info;
    OK(waitid(P_PIDFD, pidfd, &info, WEXITED));
    CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
    CHECK(events_of(pidfd, 0) == (POLLIN | POLLHUP) && pid_in_fdinfo(pidfd) == -1);
    FAILS(waitid(P_PIDFD, pidfd, &info, WEXITED), ECHILD);
    FAILS(pidfd_open(child, 0), ESRCH);
    FAILS(pidfd_open(0, 0), EINVAL);
    FAILS(pidfd_open(getpid(), O_APPEND), EINVAL);
    FAILS(waitid(P_PIDFD, poller, &info, WEXITED), EBADF);
    FAILS(pidfd_send_signal(poller, 0, NULL, 0), EBADF);
}

CASE(neither_a_pidfd_nor_a_directory_passes_on_with_the_number) {
    int pidfd = -1;
    pid_t first = OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0));
    if (first == 0) sleep_forever();
    int directory = OK(open(formatted("/proc/%d", first), O_DIRECTORY));
    OK(pidfd_send_signal(directory, SIGKILL, NULL, 0));
    KILLED(first, SIGKILL);
    int second_pidfd = -1;
    struct clone_args arguments = {CLONE_PIDFD, (long)&second_pidfd, .exit_signal = SIGCHLD, .set_tid = (long)&first,
                                   .set_tid_size = 1};
    if (OK(syscall(SYS_clone3, &arguments, sizeof arguments)) == 0) sleep_forever();
    FAILS(pidfd_send_signal(pidfd, SIGKILL, NULL, 0), ESRCH);
    FAILS(pidfd_send_signal(directory, SIGKILL, NULL, 0), ESRCH);
    FAILS(pidfd_getfd(pidfd, 0, 0), ESRCH);
    EQUAL(openat(directory, "stat", O_RDONLY), -1);
    OK(pidfd_send_signal(second_pidfd, SIGTERM, NULL, 0));
    KILLED(first, SIGTERM);
}

CASE(a_wait_on_a_non_blocking_pidfd_does_not_block) {
    pid_t child = FORK(sleep_forever());
    int pidfd = OK(pidfd_open(child, PIDFD_NONBLOCK));
    siginfo_t info;
    FAILS(waitid(P_PIDFD, pidfd, &info, WEXITED), EAGAIN);
    OK(waitid(P_PIDFD, pidfd, &info, WEXITED | WNOHANG));
    EQUAL(info.si_pid, 0);
    OK(setpgid(child, child));
    OK(pidfd_send_signal(pidfd, SIGKILL, NULL, PIDFD_SIGNAL_PROCESS_GROUP));
    KILLED(child, SIGKILL);
}

CASE(a_signal_through_a_pidfd_carries_its_information) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    int pidfd = OK(pidfd_open(getpid(), 0));
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_USER, .si_errno = 3};
    info.si_value.sival_int = 42;
    IN_CHILD({
        FAILS(pidfd_send_signal(pidfd, SIGUSR1, &info, 0), EPERM);
        info.si_code = SI_QUEUE;
        FAILS(pidfd_send_signal(pidfd, SIGUSR2, &info, 0), EINVAL);
        FAILS(pidfd_send_signal(pidfd, SIGUSR1, &info, 3), EINVAL);
        OK(pidfd_send_signal(pidfd, SIGUSR1, &info, 0));
        become_user();
        FAILS(pidfd_send_signal(pidfd, 0, NULL, 0), EPERM);
    });
    EQUAL(sigwaitinfo(&set, memset(&info, 0, sizeof info)), SIGUSR1);
    CHECK(info.si_code == SI_QUEUE && info.si_errno == 3 && info.si_value.sival_int == 42);
}

static atomic_int thread_number;

static void *await_signal(void *set) {
    thread_number = gettid();
    EQUAL(sigwaitinfo(set, NULL), SIGUSR1);
    return NULL;
}

CASE(a_pidfd_can_stand_for_one_thread) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    pthread_t thread = start_thread(await_signal, &set);
    while (!thread_number) sched_yield();
    FAILS(pidfd_open(thread_number, 0), EINVAL);
    int pidfd = OK(pidfd_open(thread_number, PIDFD_THREAD));
    EQUAL(events_of(pidfd, 0), 0);
    OK(pidfd_send_signal(pidfd, SIGUSR1, NULL, 0));
    CHECK(events_of(pidfd, -1) & POLLIN);
    join_thread(thread);
}

CASE(a_descriptor_can_be_taken_from_another_process) {
    int file = make_file("file", "data"), pidfd = OK(pidfd_open(getpid(), 0));
    pid_t parent = getpid();
    IN_CHILD({
        int other = OK(open("file", O_RDONLY)), taken = OK(pidfd_getfd(pidfd, file, 0));
        EQUAL(fcntl(taken, F_GETFD), FD_CLOEXEC);
        EQUAL(syscall(SYS_kcmp, parent, getpid(), KCMP_FILE, file, taken), 0);
        EQUAL(syscall(SYS_kcmp, parent, getpid(), KCMP_FILE, file, other) +
                  syscall(SYS_kcmp, getpid(), parent, KCMP_FILE, other, file),
              3);
        BETWEEN(syscall(SYS_kcmp, parent, getpid(), KCMP_VM, 0, 0), 1, 2);
        FAILS(syscall(SYS_kcmp, parent, getpid(), KCMP_FILE, 99, 0), EBADF);
        FAILS(syscall(SYS_kcmp, parent, getpid(), 99, 0, 0), EINVAL);
        READS(taken, "data");
        FAILS(pidfd_getfd(pidfd, 99, 0), EBADF);
        FAILS(pidfd_getfd(pidfd, file, 1), EINVAL);
    });
    READS(file, "");
}

CASE(memory_moves_between_processes_up_to_the_first_bad_page) {
    char *pages = PRIVATE_MEMORY(12 * PAGE), first[3], second[8] = "", *large = PRIVATE_MEMORY(12 * PAGE);
    strcpy(memset(pages, 'x', 12 * PAGE), "abcdefgh");
    OK(mprotect(pages + 10 * PAGE, PAGE, PROT_READ));
    OK(mprotect(pages + 11 * PAGE, PAGE, PROT_NONE));
    struct pipe written = make_pipe(0);
    pid_t child = FORK(await(written); SAME_TEXT(pages, "ABCdefgh"));
    struct iovec local[] = {{first, 3}, {NULL, 0}, {second, 7}}, remote[] = {{pages + 4, 4}, {pages, 2}};
    EQUAL(process_vm_readv(child, local, 3, remote, 2, 0), 6);
    CHECK(memcmp(first, "efg", 3) == 0 && strcmp(second, "hab") == 0);
    struct iovec here = {large, 12 * PAGE}, there = {pages, 12 * PAGE};
    EQUAL(process_vm_readv(child, &here, 1, &there, 1, 0), 11 * PAGE);
    FILLED(large + 9, 'x', 11 * PAGE - 9);
    memcpy(large, "ABC", 3);
    EQUAL(process_vm_writev(child, &here, 1, &there, 1, 0), 10 * PAGE);
    SAME_TEXT(pages, "abcdefgh");
    FAILS(process_vm_readv(child, &here, 1, &(struct iovec){NULL, 1}, 1, 0), EFAULT);
    FAILS(process_vm_readv(child, &here, 1, &there, 1, 1), EINVAL);
    EQUAL(process_vm_readv(child, &here, 0, &there, 1, 0), 0);
    notify(written);
    EXITS(child, 0);
    FAILS(process_vm_readv(child, &here, 1, &there, 1, 0), ESRCH);
}

CASE(the_memory_file_reaches_read_only_pages_of_one_program) {
    char *page = PRIVATE_MEMORY(2 * PAGE), bytes[8];
    OK(mprotect(strcpy(page, "old"), PAGE, PROT_READ));
    OK(munmap(page + PAGE, PAGE));
    struct pipe written = make_pipe(0), started = make_pipe(0);
    pid_t child = FORK(await(written); SAME_TEXT(page, "new"); OK(dup2(started.writer, STDOUT_FILENO));
                       OK(execl(self_path, "name", "--helper=sleep", NULL)));
    OK(close(started.writer));
    int memory = OK(open(formatted("/proc/%d/mem", child), O_RDWR));
    EQUAL(lseek(memory, (long)page, SEEK_SET), page);
    WRITES(memory, "new");
    EQUAL(pread(memory, bytes, 4, (long)page), 4);
    CHECK(strcmp(bytes, "new") == 0 && strcmp(page, "old") == 0);
    EQUAL(pread(memory, bytes, 8, (long)page + PAGE - 2), 2);
    FAILS(pread(memory, bytes, 8, 0), EIO);
    notify(written);
    await(started);
    EQUAL(pread(memory, bytes, 4, (long)self_path), 0);
    EQUAL(pwrite(memory, bytes, 4, (long)self_path), 0);
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
}

// Tries every way into a process.
static void check_reach(pid_t process, bool allowed) {
    char byte;
    struct iovec local = {&byte, 1}, remote = {self_path, 1};
    const char *files[] = {"maps", "smaps", "mem", "environ", "auxv", "exe", "cwd", "fd/0", "fdinfo/0"};
    for (int index = 0; index < COUNT(files); index++) {
        const char *path = formatted("/proc/%d/%s", process, files[index]);
        // What a descriptor leads to may have a mode of its own.
        int flags = strcmp(files[index], "fd/0") == 0 ? O_PATH : O_RDONLY;
        allowed ? (void)OK(open(path, flags)) : FAILS(open(path, flags), EACCES);
    }
    long results[] = {process_vm_readv(process, &local, 1, &remote, 1, 0),
                      syscall(SYS_kcmp, getpid(), process, KCMP_VM, 0, 0),
                      pidfd_getfd(OK(pidfd_open(process, 0)), 0, 0)};
    for (int index = 0; index < COUNT(results); index++) EQUAL(results[index] >= 0, allowed);
    CHECK(allowed || errno == EPERM);
    CHECK(*contents(formatted("/proc/%d/cmdline", process)));
}

static void become_open_user(void) {
    become_user();
    OK(prctl(PR_SET_DUMPABLE, 1));
}

#define CHECK_REACH(allowed, ...)                                                                                      \
    do {                                                                                                               \
        struct pipe ready = make_pipe(0);                                                                              \
        pid_t target = FORK(__VA_ARGS__; notify(ready); sleep_forever());                                              \
        await(ready);                                                                                                  \
        IN_CHILD(check_reach(target, true));                                                                           \
        IN_CHILD(become_user(); check_reach(target, allowed));                                                         \
        OK(kill(target, SIGKILL));                                                                                     \
        KILLED(target, SIGKILL);                                                                                       \
    } while (0)

CASE(a_user_looks_only_into_processes_that_are_no_more_than_theirs) {
    CHECK_REACH(true, become_open_user());
    CHECK_REACH(false, OK(getuid()));
    CHECK_REACH(false, become_user());
    CHECK_REACH(false, OK(prctl(PR_SET_KEEPCAPS, 1)); become_open_user());
    CHECK_REACH(false, OK(setresgid(USER, USER, 5)); OK(setuid(USER)); OK(prctl(PR_SET_DUMPABLE, 1)));
}
