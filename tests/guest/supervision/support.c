#include "supervision.h"

#include <stdarg.h>
#include <sys/klog.h>

const char *svc(const char *format, ...) {
    static __thread char answer[2048];
    char words[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(words, sizeof words, format, arguments) + 1;
    va_end(arguments);
    for (char *space; (space = memchr(words, ' ', length));) *space = '\0';

    int device = OK(open("/dev/svc", O_RDWR));
    EQUAL(write(device, words, length), length);
    answer[OK(read(device, answer, sizeof answer - 1))] = '\0';
    OK(close(device));
    return answer + 1;
}

long figure(const char *service, enum column column) {
    char start[40];
    snprintf(start, sizeof start, "\n%s ", service);
    char *rest = strstr(contents("/proc/tessera/stats"), start);
    CHECK(rest);
    rest += strlen(start);
    for (unsigned skipped = 0; skipped < column; skipped++) strtol(rest, &rest, 10);
    return strtol(rest, NULL, 10);
}

int open_device(const char *service) {
    char path[40];
    snprintf(path, sizeof path, "/dev/%s", service);
    return OK(open(path, O_RDWR));
}

const char *kernel_log(void) {
    enum { READ_AND_CLEAR = 4 };
    static char log[1 << 14];
    log[OK(klogctl(READ_AND_CLEAR, log, sizeof log - 1))] = '\0';
    return log;
}
