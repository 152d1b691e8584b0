// The commands of `svc`, and the example that programs reach through /dev.
#include "supervision.h"

FOR_EACH_PATIENT(a_method_is_called_by_name) {
    long calls = figure(patient, CALLS);
    SAME_TEXT(svc("call %s echo -5 true é a\tb", patient), "-5 true é a\\tb\n");
    CHECK(figure(patient, CALLS) > calls);
    CONTAINS(svc("call %s", patient), "Patient.store(number: u64) -> u64\n");
    CONTAINS(svc("call %s echo 40000 true a b", patient), "`40000` is no value for `number: i16`");
    CONTAINS(svc("call %s echo 1", patient), "wrong number of arguments");
    CONTAINS(svc("call %s keep 1", patient), "no word can stand for `object`");
    CONTAINS(svc("call %s missing", patient), "has no method `missing`");
}

CASE(a_service_in_ic0_can_be_called_but_not_ended) {
    DONE("call probe-ic0 ping");
    SAME_TEXT(svc("call callee-ic0 reverse pots"), "stop");
    CONTAINS(svc("kill probe-ic0"), "is in IC0");
}

CASE(wrong_commands_are_refused) {
    CONTAINS(svc("kill nothing"), "there is no service `nothing`");
    CONTAINS(svc("restart fs"), "fs cannot restart");
    CONTAINS(svc("frobnicate"), "usage: svc list");
    IN_CHILD(become_user(); FAILS(open("/dev/svc", O_RDWR), EACCES));
}

CASE(the_alarm_can_be_polled_and_its_old_files_hang_up) {
    struct pollfd soon = {open_device("alarm"), POLLIN, 0}, late = {open_device("alarm"), POLLIN, 0};
    WRITES(late.fd, "4000000000");
    WRITES(soon.fd, "5\n");
    EQUAL(poll(&soon, 1, -1), 1);
    EQUAL(poll(&late, 1, 0), 0);
    READS(soon.fd, "wake up, user 0\n");
    FAILS(write(soon.fd, "x", 1), EINVAL);
    IN_CHILD(become_user(); WRITES(soon.fd, "5"); READS(soon.fd, "wake up, user 1000\n"));

    pid_t reader = FORK(FAILS(read(late.fd, (char[8]){0}, 8), EIO));
    let_others_block();
    DONE("kill alarm");
    EXITS(reader, 0);
    int fresh = open_device("alarm");
    EQUAL(poll(&late, 1, 0), 1);
    CHECK(late.revents & POLLHUP);
    FAILS(write(late.fd, "1", 1), EIO);
    WRITES(fresh, "0");
    READS(fresh, "wake up, user 0\n");
}
