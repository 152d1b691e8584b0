// A pseudo-terminal for a case to use.
#pragma once

#include "abi.h"

static int master, slave;

static inline void open_terminal(void) {
    master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(unlockpt(master));
    slave = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
}

static inline void open_controlling_terminal(void) {
    open_terminal();
    OK(ioctl(slave, TIOCSCTTY, 0));
}

static inline struct termios modes(void) {
    struct termios modes;
    OK(tcgetattr(slave, &modes));
    return modes;
}

static inline void set_local_modes(tcflag_t set, tcflag_t clear) {
    struct termios changed = modes();
    changed.c_lflag = (changed.c_lflag | set) & ~clear;
    OK(tcsetattr(slave, TCSANOW, &changed));
}

static inline void make_raw(int minimum, int tenths) {
    struct termios raw = modes();
    cfmakeraw(&raw);
    raw.c_cc[VMIN] = minimum;
    raw.c_cc[VTIME] = tenths;
    OK(tcsetattr(slave, TCSANOW, &raw));
}

static inline void read_all(int descriptor, char *bytes, long length) {
    for (long total = 0, got; total < length; total += got)
        CHECK((got = read(descriptor, bytes + total, length - total)) > 0);
}

#define TYPE(text) WRITES(master, text)
// Output may reach the master in pieces.
#define SHOWS(expected)                                                                                                \
    do {                                                                                                               \
        char shown[sizeof(expected)] = "";                                                                             \
        read_all(master, shown, sizeof shown - 1);                                                                     \
        SAME_TEXT(shown, expected);                                                                                    \
    } while (0)
