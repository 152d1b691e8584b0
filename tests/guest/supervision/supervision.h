// Cases about services that die. They run only on Tessera, and are written like those of `abi`.
#pragma once

#include "../abi/abi.h"

// Defines a case for each patient. Its body gets the patient's name and class, and the other's name.
#define FOR_EACH_PATIENT(name)                                                                                         \
    static void name(const char *patient, int class, const char *other);                                               \
    CASE(name##_in_ic1) {                                                                                              \
        name("patient-ic1", 1, "patient-ic2");                                                                         \
    }                                                                                                                  \
    CASE(name##_in_ic2) {                                                                                              \
        name("patient-ic2", 2, "patient-ic1");                                                                         \
    }                                                                                                                  \
    static void name(const char *patient, __attribute__((unused)) int class, __attribute__((unused)) const char *other)

// Carries out a command of `svc`. Returns its output, or its complaint, until the thread's next call.
__attribute__((format(printf, 1, 2))) const char *svc(const char *format, ...);
#define DONE(...) SAME_TEXT(svc(__VA_ARGS__), "")

enum column { CALLS, TIME, MEMORY, STACKS, SLEEPERS, RESTARTS };
// A service's figure in /proc/tessera/stats.
long figure(const char *service, enum column column);

int open_device(const char *service);
const char *kernel_log(void);

// The watchdog ends a wait that never would.
#define UNTIL(condition)                                                                                               \
    while (!(condition)) usleep(2000)
