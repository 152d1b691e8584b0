// Pseudo-terminals: the line discipline, job control and hanging up.
#include "terminals.h"

CASE(a_new_terminal_is_locked_then_canonical) {
    master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    FAILS(open(ptsname(master), O_RDWR | O_NOCTTY), EIO);
    OK(unlockpt(master));
    slave = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    SAME_TEXT(ttyname(slave), ptsname(master));
    EQUAL(modes().c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
    EQUAL(modes().c_iflag, ICRNL | IXON);
    EQUAL(modes().c_oflag, OPOST | ONLCR);
    struct termios unused;
    FAILS(tcgetattr(make_file("file", ""), &unused), ENOTTY);
    FAILS(tcgetattr(make_pipe(0).reader, &unused), ENOTTY);
}

CASE(canonical_reads_return_one_finished_line) {
    open_terminal();
    TYPE("one\rtwo\nthr");
    SHOWS("one\r\ntwo\r\nthr");
    READS(slave, "one\n");
    READS(slave, "two\n");
    EQUAL(poll(&(struct pollfd){slave, POLLIN, 0}, 1, 0), 0);
    TYPE("ee\4\4after\n");
    READS(slave, "three");
    READS(slave, "");
    READS(slave, "after\n");
}

CASE(erase_kill_and_literal_keys_edit_the_line) {
    open_terminal();
    TYPE("\177ab\177c\n");
    READS(slave, "ac\n");
    SHOWS("ab\b \bc\r\n");
    TYPE("wrong\25right\n");
    READS(slave, "right\n");
    TYPE("keep drop \27this\n");
    READS(slave, "keep this\n");
    TYPE("\26\3\26\177\n");
    READS(slave, "\3\177\n");
}

CASE(echo_can_be_turned_off) {
    open_terminal();
    TYPE("\1\n");
    READS(slave, "\1\n");
    SHOWS("^A\r\n");
    set_local_modes(0, ECHO);
    TYPE("secret\n");
    READS(slave, "secret\n");
    WRITES(slave, "output\n");
    SHOWS("output\r\n");
}

CASE(flushing_discards_typed_input) {
    open_terminal();
    TYPE("old\n");
    SHOWS("old\r\n");
    OK(tcflush(slave, TCIFLUSH));
    TYPE("new\n");
    READS(slave, "new\n");
}

CASE(raw_mode_carries_every_byte_both_ways) {
    enum { LENGTH = 100000 };
    static char sent[LENGTH], received[LENGTH];
    for (int index = 0; index < LENGTH; index++) sent[index] = index + index / 256;
    open_terminal();
    make_raw(1, 0);
    const int ends[] = {master, slave};
    for (int from = 0; from < 2; from++) {
        pid_t writer = FORK(EQUAL(write(ends[from], sent, LENGTH), LENGTH));
        read_all(ends[!from], received, LENGTH);
        EQUAL(memcmp(sent, received, LENGTH), 0);
        EXITS(writer, 0);
    }
}

CASE(vmin_and_vtime_decide_when_a_raw_read_returns) {
    open_terminal();
    make_raw(0, 0);
    READS(slave, "");
    make_raw(0, 1);
    READS(slave, "");
    make_raw(3, 0);
    pid_t typist = FORK(TYPE("ab"); let_others_block(); TYPE("c"));
    READS(slave, "abc");
    EXITS(typist, 0);
    make_raw(5, 1);
    TYPE("x");
    READS(slave, "x");
    OK(fcntl(slave, F_SETFL, O_NONBLOCK));
    char byte;
    FAILS(read(slave, &byte, 1), EAGAIN);
}

CASE(a_session_leader_gains_a_controlling_terminal) {
    open_terminal();
    FAILS(open("/dev/tty", O_RDWR), ENXIO);
    FAILS(tcgetpgrp(slave), ENOTTY);
    IN_CHILD(FAILS(ioctl(slave, TIOCSCTTY, 0), EPERM));
    OK(open(ptsname(master), O_RDWR));
    EQUAL(tcgetpgrp(slave), getpgrp());
    IN_CHILD(WRITES(OK(open("/dev/tty", O_RDWR)), "mine"));
    SHOWS("mine");
    IN_CHILD(OK(setsid()); FAILS(open("/dev/tty", O_RDWR), ENXIO));
    struct pipe left = make_pipe(0);
    pid_t outsider = FORK(OK(setsid()); notify(left); sleep_forever());
    await(left);
    FAILS(tcsetpgrp(slave, outsider), EPERM);
    OK(kill(outsider, SIGKILL));
}

static pid_t start_foreground_job(void) {
    pid_t job = FORK(sleep_forever());
    OK(setpgid(job, job));
    OK(tcsetpgrp(slave, job));
    EQUAL(tcgetpgrp(slave), job);
    return job;
}

CASE(control_keys_signal_the_foreground_group) {
    open_controlling_terminal();
    handle(SIGTTOU, SIG_IGN, 0);
    pid_t job = start_foreground_job();
    TYPE("\32");
    STOPS(job, SIGTSTP);
    SHOWS("^Z");
    OK(kill(job, SIGCONT));
    TYPE("discarded\3");
    KILLED(job, SIGINT);
    job = start_foreground_job();
    TYPE("\34");
    KILLED(job, SIGQUIT);
    OK(tcsetpgrp(slave, getpgrp()));
    set_local_modes(0, ISIG);
    TYPE("\3\n");
    READS(slave, "\3\n");
}

CASE(a_background_reader_stops_until_brought_forward) {
    open_controlling_terminal();
    char byte;
    IN_CHILD(OK(setpgid(0, 0)); handle(SIGTTIN, SIG_IGN, 0); FAILS(read(slave, &byte, 1), EIO));
    pid_t job = FORK(OK(setpgid(0, 0)); READS(slave, "line\n"));
    STOPS(job, SIGTTIN);
    OK(tcsetpgrp(slave, job));
    OK(kill(job, SIGCONT));
    TYPE("line\n");
    EXITS(job, 0);
}

CASE(a_background_job_stops_to_change_modes_or_under_tostop) {
    open_controlling_terminal();
    IN_CHILD(OK(setpgid(0, 0)); WRITES(slave, "allowed"));
    SHOWS("allowed");
    set_local_modes(TOSTOP, 0);
    pid_t jobs[] = { FORK(OK(setpgid(0, 0)); WRITES(slave, "x")), FORK(OK(setpgid(0, 0)); set_local_modes(0, ECHO)) };
    for (int index = 0; index < COUNT(jobs); index++) {
        STOPS(jobs[index], SIGTTOU);
        OK(kill(jobs[index], SIGKILL));
    }
}

CASE(resizing_raises_sigwinch) {
    open_controlling_terminal();
    handle(SIGWINCH, count_signal, 0);
    struct winsize size = {.ws_row = 40, .ws_col = 132}, seen;
    OK(ioctl(master, TIOCSWINSZ, &size));
    OK(ioctl(master, TIOCSWINSZ, &size));
    EQUAL(caught[SIGWINCH], 1);
    OK(ioctl(slave, TIOCGWINSZ, &seen));
    CHECK(seen.ws_row == 40 && seen.ws_col == 132);
}

CASE(closing_the_master_hangs_up) {
    open_controlling_terminal();
    handle(SIGHUP, count_signal, 0);
    OK(close(master));
    while (caught[SIGHUP] == 0) sched_yield();
    READS(slave, "");
    FAILS(write(slave, "x", 1), EIO);
    struct pollfd entry = {slave, POLLIN, 0};
    EQUAL(poll(&entry, 1, 0), 1);
    CHECK(entry.revents & POLLHUP);
}

CASE(the_master_drains_then_fails_once_the_slave_is_closed) {
    open_terminal();
    pid_t child = FORK(WRITES(slave, "bye"); let_others_block());
    OK(close(slave));
    SHOWS("bye");
    char byte;
    FAILS(read(master, &byte, 1), EIO);
    EXITS(child, 0);
}

CASE(the_exit_of_the_leader_hangs_up_the_foreground_job) {
    struct pipe hung_up = make_pipe(0);
    open_terminal();
    IN_CHILD({
        OK(setsid());
        OK(ioctl(slave, TIOCSCTTY, 0));
        handle(SIGHUP, count_signal, 0);
        FORK(while (caught[SIGHUP] == 0) let_others_block(); notify(hung_up));
    });
    OK(close(hung_up.writer));
    await(hung_up);
}

CASE(the_node_of_a_closed_terminal_does_not_open_its_successor) {
    int first = OK(posix_openpt(O_RDWR | O_NOCTTY));
    int node = OK(open(ptsname(first), O_PATH));
    OK(close(first));
    open_terminal();
    FAILS(open(formatted("/proc/self/fd/%d", node), O_RDWR | O_NOCTTY), EIO);
}
