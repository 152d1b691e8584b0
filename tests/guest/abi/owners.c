// A description's owner, and the signals that O_ASYNC sends to it.
#include "abi.h"

#include <sys/eventfd.h>

// The blocked signal, if it is pending.
static siginfo_t take(int signal) {
    siginfo_t info = {0};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    sigtimedwait(&set, &info, &(struct timespec){0});
    return info;
}

static void signal_to(int descriptor, pid_t owner, int signal) {
    mask_signal(SIG_BLOCK, signal ?: SIGIO);
    OK(fcntl(descriptor, F_SETOWN, owner));
    OK(fcntl(descriptor, F_SETSIG, signal));
    OK(fcntl(descriptor, F_SETFL, O_ASYNC));
}

CASE(the_owner_is_kept_while_it_lives) {
    int file = make_file("file", "");
    struct f_owner_ex owner;
    EQUAL(fcntl(file, F_GETOWN), 0);
    OK(fcntl(file, F_SETOWN, -getpgrp()));
    OK(fcntl(OK(dup(file)), F_GETOWN_EX, &owner));
    EQUAL(owner.type, F_OWNER_PGRP);
    EQUAL(owner.pid, getpgrp());
    OK(fcntl(file, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}));
    EQUAL(syscall(SYS_fcntl, file, F_GETOWN), gettid());
    FAILS(fcntl(file, F_SETOWN_EX, &(struct f_owner_ex){3, gettid()}), EINVAL);
    FAILS(fcntl(file, F_SETOWN, INT_MAX), ESRCH);
    FAILS(fcntl(file, F_SETOWN, INT_MIN), EINVAL);
    IN_CHILD(OK(fcntl(file, F_SETOWN, getpid())); EQUAL(fcntl(file, F_GETOWN), getpid()));
    EQUAL(fcntl(file, F_GETOWN), 0);
    OK(fcntl(file, F_SETSIG, SIGUSR1));
    EQUAL(fcntl(file, F_GETSIG), SIGUSR1);
    FAILS(fcntl(file, F_SETSIG, 65), EINVAL);
}

CASE(input_raises_sigio_while_it_is_asked_for) {
    struct pipe pipe = make_pipe(0);
    signal_to(pipe.reader, getpid(), 0);
    EQUAL(fcntl(pipe.reader, F_GETFL), O_ASYNC);
    EQUAL(take(SIGIO).si_signo, 0);
    notify(pipe);
    EQUAL(take(SIGIO).si_code, SI_KERNEL);
    await(pipe);
    OK(ioctl(pipe.reader, FIOASYNC, &(int){0}));
    EQUAL(fcntl(pipe.reader, F_GETFL), 0);
    notify(pipe);
    EQUAL(take(SIGIO).si_signo, 0);
    OK(ioctl(pipe.reader, FIOASYNC, &(int){1}));
    OK(close(pipe.writer));
    EQUAL(take(SIGIO).si_signo, SIGIO);
}

CASE(a_chosen_signal_says_what_happened_where) {
    struct pipe pipe = make_pipe(0);
    static char page[PAGE];
    signal_to(pipe.reader, getpid(), SIGRTMIN);
    signal_to(pipe.writer, getpid(), SIGUSR1);
    OK(fcntl(pipe.writer, F_SETPIPE_SZ, PAGE));
    take(SIGUSR1);
    EQUAL(write(pipe.writer, page, PAGE), PAGE);
    siginfo_t info = take(SIGRTMIN);
    EQUAL(info.si_code, POLL_IN);
    EQUAL(info.si_fd, pipe.reader);
    EQUAL(info.si_band, POLLIN | POLLRDNORM);
    EQUAL(take(SIGUSR1).si_signo, 0);
    EQUAL(read(pipe.reader, page, PAGE), PAGE);
    info = take(SIGUSR1);
    EQUAL(info.si_code, POLL_OUT);
    EQUAL(info.si_fd, pipe.writer);
    EQUAL(take(SIGRTMIN).si_signo, 0);
}

CASE(a_whole_group_is_signalled) {
    struct pipe pipe = make_pipe(0);
    pid_t member = FORK(sleep_forever());
    signal_to(pipe.reader, -getpgrp(), 0);
    notify(pipe);
    EQUAL(take(SIGIO).si_signo, SIGIO);
    KILLED(member, SIGIO);
}

CASE(a_user_cannot_aim_signals_at_root) {
    struct pipe pipe = make_pipe(0);
    mask_signal(SIG_BLOCK, SIGIO);
    IN_CHILD(become_user(); signal_to(pipe.reader, getppid(), 0));
    notify(pipe);
    EQUAL(take(SIGIO).si_signo, 0);
}

CASE(only_streams_can_be_asynchronous) {
    const int descriptors[] = {make_file("file", ""), OK(eventfd(0, 0))};
    for (int index = 0; index < COUNT(descriptors); index++) {
        OK(fcntl(descriptors[index], F_SETFL, O_ASYNC));
        EQUAL(fcntl(descriptors[index], F_GETFL) & O_ASYNC, 0);
        FAILS(ioctl(descriptors[index], FIOASYNC, &(int){1}), ENOTTY);
        OK(ioctl(descriptors[index], FIOASYNC, &(int){0}));
    }
}

CASE(a_terminal_signals_whoever_asked_unless_it_has_an_owner) {
    int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(unlockpt(master));
    int terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    mask_signal(SIG_BLOCK, SIGIO);
    OK(fcntl(terminal, F_SETFL, O_ASYNC));
    EQUAL(fcntl(terminal, F_GETOWN), getpid());
    WRITES(master, "line\n");
    EQUAL(sigwaitinfo(&(sigset_t){{1 << (SIGIO - 1)}}, NULL), SIGIO);
}
