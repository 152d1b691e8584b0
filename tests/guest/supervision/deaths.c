// Each way to die ends one domain, which comes back.
#include "supervision.h"

static void dies(const char *patient, const char *other, const char *how, const char *cause) {
    long restarts = figure(patient, RESTARTS), others = figure(other, RESTARTS);
    kernel_log();
    CONTAINS(svc("call %s collapse %s", patient, how), "died during the call");
    DONE("call %s release", patient);
    CONTAINS(kernel_log(), formatted("domain %s died: %s", patient, cause));
    EQUAL(figure(patient, RESTARTS), restarts + 1);
    EQUAL(figure(other, RESTARTS), others);
    // This also forgives the crash, so that the next case meets no delay.
    DONE("restart %s", patient);
}

FOR_EACH_PATIENT(a_panic) {
    dies(patient, other, "panic", "it panicked\n");
}
FOR_EACH_PATIENT(a_broken_memory_limit) {
    dies(patient, other, "hoard", "it panicked at its `memory` limit of 4096K");
}
FOR_EACH_PATIENT(a_deadlock) {
    dies(patient, other, "relock", "it hung: a thread locked a mutex");
}

FOR_EACH_PATIENT(a_hang) {
    long time = figure(patient, TIME);
    dies(patient, other, "spin", "it hung: a thread spent its `cpu-budget` of 1000ms");
    CHECK(figure(patient, TIME) >= time + 1000);
}

CASE(a_fault) {
    for (int class = 1; class <= 2; class++) {
        CONTAINS(svc("call probe-ic%d read 8", class), "died during the call");
        DONE("call probe-ic%d ping", class);
    }
}

CASE(long_work_that_checks_in_is_no_hang) {
    long time = figure("patient-ic1", TIME);
    // One call must pass the budget, however much of its time the host takes.
    for (int length = 1500; figure("patient-ic1", TIME) <= time + 1000; length *= 2) {
        time = figure("patient-ic1", TIME);
        DONE("call patient-ic1 toil %d", length);
    }
}

FOR_EACH_PATIENT(state_keys_and_capabilities_do_not_survive) {
    long key = atol(svc("call %s store 7", patient));
    SAME_TEXT(svc("call %s fetch %ld", patient, key), "7\n");
    DONE("call %s lend %d", patient, 3 - class);
    SAME_TEXT(svc("call %s read_kept", other), "42\n");
    DONE("call %s borrow 2048", patient);
    long memory = figure(patient, MEMORY);

    DONE("kill %s", patient);
    CHECK(atol(svc("call %s store 8", patient)) != key);
    CONTAINS(svc("call %s fetch %ld", patient, key), "BAD_HANDLE");
    CONTAINS(svc("call %s read_kept", other), "BAD_HANDLE");
    CHECK(figure(patient, MEMORY) < memory - 1024);
}

FOR_EACH_PATIENT(a_table_outlives_its_owner_and_its_viewer) {
    long count = atol(svc("call %s watch %d", other, class));
    DONE("kill %s", patient);
    EQUAL(atol(svc("call %s watch %d", other, class)), count + 1);
    DONE("kill %s", other);
    EQUAL(atol(svc("call %s watch %d", other, class)), count + 2);
}

FOR_EACH_PATIENT(sleepers_unwind_wherever_they_are) {
    int own = open_device(patient), others = open_device(other);
    long own_sleepers = figure(patient, SLEEPERS);
    pid_t inside = FORK(FAILS(read(own, (char[1]){0}, 1), EIO));
    pid_t beyond = FORK(FAILS(ioctl(own, 0, 3 - class), EIO));
    pid_t through = FORK(FAILS(ioctl(others, 0, class), EIO));
    UNTIL(figure(patient, SLEEPERS) == own_sleepers + 3);
    DONE("kill %s", patient);
    EXITS(inside, 0);
    EXITS(beyond, 0);
    EXITS(through, 0);
}

CASE(a_service_that_keeps_crashing_waits_longer_each_time) {
    long restarts = figure("patient-ic2", RESTARTS), start = nanoseconds(CLOCK_MONOTONIC);
    DONE("call patient-ic2 sabotage 5");
    CONTAINS(svc("call patient-ic2 collapse panic"), "died during the call");
    UNTIL(*svc("call patient-ic2 release") == '\0');
    EQUAL(figure("patient-ic2", RESTARTS), restarts + 6);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= (10 + 20 + 40 + 80 + 160) * 1000000L);
    DONE("restart patient-ic2");
}
