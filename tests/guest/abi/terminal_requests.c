// Pseudo-terminals: packet mode, flow control, revocation and the rarer requests.
#include "terminals.h"

// The C library has no name for it.
struct modes_with_speeds {
    tcflag_t input, output, control, local;
    cc_t discipline, characters[19];
    speed_t input_speed, output_speed;
};

static int events_of(int descriptor) {
    struct pollfd entry = {descriptor, POLLIN | POLLOUT | POLLPRI, 0};
    OK(poll(&entry, 1, 0));
    return entry.revents;
}

static int answer(int descriptor, unsigned long request) {
    int value = -1;
    OK(ioctl(descriptor, request, &value));
    return value;
}

static int next_status(void) {
    char packet[8];
    EQUAL(read(master, packet, sizeof packet), 1);
    return packet[0];
}

CASE(the_master_opens_its_peer_without_a_path) {
    master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    FAILS(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY), EIO);
    OK(unlockpt(master));
    slave = OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    SAME_TEXT(ttyname(slave), ptsname(master));
    EQUAL(fcntl(slave, F_GETFD), FD_CLOEXEC);
    EQUAL(answer(master, TIOCGDEV), status_of_open(slave).st_rdev);
    TYPE("line\n");
    READS(slave, "line\n");
    FAILS(ioctl(slave, TIOCGPTPEER, O_RDWR), EIO);
    FAILS(ioctl(make_pipe(0).reader, TIOCGPTPEER, O_RDWR), ENOTTY);
}

CASE(packet_mode_tells_the_master_of_changes) {
    char packet[8];
    open_terminal();
    OK(ioctl(master, TIOCPKT, &(int){1}));
    EQUAL(answer(master, TIOCGPKT), 1);
    FAILS(ioctl(slave, TIOCPKT, &(int){1}), ENOTTY);
    WRITES(slave, "x");
    EQUAL(read(master, packet, sizeof packet), 2);
    EQUAL(memcmp(packet, "\0x", 2), 0);
    OK(tcflush(slave, TCIOFLUSH));
    EQUAL(events_of(master), POLLIN | POLLOUT | POLLPRI);
    EQUAL(next_status(), TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);
    EQUAL(events_of(master), POLLOUT);
    TYPE("\x13");
    EQUAL(next_status(), TIOCPKT_STOP);
    TYPE("\x11");
    EQUAL(next_status(), TIOCPKT_START);
    make_raw(1, 0);
    EQUAL(next_status(), TIOCPKT_NOSTOP);
}

CASE(suspended_output_takes_nothing_until_it_resumes) {
    open_terminal();
    OK(fcntl(slave, F_SETFL, O_NONBLOCK));
    OK(tcflow(slave, TCOOFF));
    FAILS(write(slave, "x", 1), EAGAIN);
    OK(tcflow(slave, TCOON));
    WRITES(slave, "x");
    OK(tcflow(slave, TCIOFF));
    SHOWS("x\x13");
}

CASE(an_exclusive_terminal_opens_only_for_root) {
    open_controlling_terminal();
    EQUAL(answer(master, TIOCGSID), getpid());
    OK(ioctl(slave, TIOCEXCL));
    EQUAL(answer(slave, TIOCGEXCL), 1);
    OK(open("/dev/tty", O_RDWR));
    become_user();
    FAILS(open("/dev/tty", O_RDWR), EBUSY);
    OK(ioctl(slave, TIOCNXCL));
    OK(open("/dev/tty", O_RDWR));
}

CASE(root_can_type_and_the_master_can_signal) {
    open_controlling_terminal();
    OK(ioctl(slave, TIOCSTI, "a"));
    OK(ioctl(slave, TIOCSTI, "\r"));
    READS(slave, "a\n");
    SHOWS("a\r\n");
    handle(SIGQUIT, count_signal, 0);
    OK(ioctl(master, TIOCSIG, SIGQUIT));
    EQUAL(caught[SIGQUIT], 1);
    FAILS(ioctl(master, TIOCSIG, SIGKILL), EINVAL);
    become_user();
    FAILS(ioctl(slave, TIOCSTI, "a"), EIO);
}

CASE(modes_come_in_three_layouts_and_can_be_fixed) {
    const unsigned long get = _IOR('T', 0x2a, struct modes_with_speeds),
                        set = _IOW('T', 0x2b, struct modes_with_speeds);
    struct modes_with_speeds full;
    struct termio old;
    open_terminal();
    OK(ioctl(slave, get, &full));
    EQUAL(full.output_speed, 38400);
    full.control = (full.control & ~CBAUD) | CBAUDEX;
    full.output_speed = 12345;
    OK(ioctl(slave, set, &full));
    OK(ioctl(master, get, &full));
    EQUAL(full.input_speed, 12345);
    OK(ioctl(slave, TCGETA, &old));
    EQUAL(old.c_cc[VINTR], 3);
    OK(ioctl(slave, TIOCSLCKTRMIOS, &(struct modes_with_speeds){.local = ICANON}));
    old.c_lflag = 0;
    OK(ioctl(slave, TCSETAW, &old));
    EQUAL(modes().c_lflag, ICANON);
    OK(ioctl(slave, TIOCSETD, &(int){0}));
    EQUAL(answer(slave, TIOCGETD), 0);
    OK(tcsendbreak(slave, 100));
}

CASE(vhangup_revokes_old_descriptors_but_not_new_ones) {
    struct termios unused;
    open_controlling_terminal();
    handle(SIGHUP, count_signal, 0);
    set_local_modes(0, ECHO);
    IN_CHILD(become_user(); FAILS(vhangup(), EPERM));
    OK(vhangup());
    EQUAL(caught[SIGHUP], 1);
    READS(slave, "");
    FAILS(write(slave, "x", 1), EIO);
    FAILS(tcgetattr(slave, &unused), EIO);
    EQUAL(events_of(slave), POLLIN | POLLOUT | POLLHUP | POLLERR);
    FAILS(open("/dev/tty", O_RDWR), ENXIO);
    slave = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    CHECK(modes().c_lflag & ECHO);
    TYPE("line\n");
    READS(slave, "line\n");
}

CASE(poll_shows_which_end_is_closed) {
    open_terminal();
    EQUAL(events_of(master), POLLOUT);
    OK(close(slave));
    EQUAL(events_of(master), POLLOUT | POLLHUP);
    slave = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    EQUAL(events_of(master), POLLOUT);
    EQUAL(events_of(slave), POLLOUT);
    OK(close(master));
    EQUAL(events_of(slave), POLLIN | POLLOUT | POLLHUP | POLLERR);
}
