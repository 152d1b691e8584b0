// A service gets nothing that its manifest does not declare, and lives on after asking.
#include "supervision.h"

static void is_refused(const char *patient, const char *what, const char *error) {
    long restarts = figure(patient, RESTARTS);
    CONTAINS(svc("call %s overreach %s", patient, what), error);
    EQUAL(figure(patient, RESTARTS), restarts);
}

FOR_EACH_PATIENT(a_capability) {
    is_refused(patient, "capability", "failed: BAD_HANDLE");
    is_refused(patient, "clock", "failed: DENIED");
    is_refused(patient, "supervision", "failed: DENIED");
}

FOR_EACH_PATIENT(an_interface) {
    is_refused(patient, "interface", "failed: DENIED");
}

FOR_EACH_PATIENT(the_uart) {
    is_refused(patient, "uart", "failed: DENIED");
}

FOR_EACH_PATIENT(memory) {
    DONE("call %s borrow 2048", patient);
    CONTAINS(svc("call %s borrow 4096", patient), "failed: NO_MEMORY");
    is_refused(patient, "table", "failed: NO_MEMORY");
    is_refused(patient, "threads", "failed: NO_MEMORY");
    DONE("restart %s", patient);
}
