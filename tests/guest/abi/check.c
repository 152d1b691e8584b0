// The checks behind the macros of abi.h, and how a failure is reported.
#include "abi.h"
#include <stdarg.h>

// Unlike any status that a case expects of a child.
#define FAILED_CHECK 99

static const char *error_name(int error) {
    return strerrorname_np(error) ?: "unknown";
}

void fail(const char *file, int line, const char *format, ...) {
    int error = errno;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "%s: %s:%d: %s (errno %s)\n", program_invocation_name, file, line, message,
            error_name(error));
    _exit(FAILED_CHECK);
}

void check_equal(const char *file, int line, const char *source, long value, long expected) {
    if (value != expected)
        fail(file, line, "%s is %ld (%#lx), expected %ld (%#lx)", source, value, value, expected, expected);
}

void check_between(const char *file, int line, const char *source, long value, long low, long high) {
    if (value < low || value > high) fail(file, line, "%s is %ld, expected %ld to %ld", source, value, low, high);
}

void check_text(const char *file, int line, const char *source, const char *value, const char *expected) {
    if (!value || strcmp(value, expected) != 0)
        fail(file, line, "%s is \"%s\", expected \"%s\"", source, value ?: "(null)", expected);
}

void check_contains(const char *file, int line, const char *source, const char *value, const char *part) {
    if (!strstr(value, part)) fail(file, line, "%s lacks \"%s\": it is \"%s\"", source, part, value);
}

void check_filled(const char *file, int line, const char *source, const void *bytes, char byte, long length) {
    for (long index = 0; index < length; index++) {
        unsigned char found = BYTE((const char *)bytes + index);
        if (found != (unsigned char)byte)
            fail(file, line, "byte %ld of %s is %#x, expected %#x", index, source, found, (unsigned char)byte);
    }
}

long check_ok(const char *file, int line, const char *source, long result) {
    if (result == -1) fail(file, line, "%s failed", source);
    return result;
}

void check_fails(const char *file, int line, const char *source, long result, int error) {
    if (result != -1 || errno != error)
        fail(file, line, "%s returned %ld, expected -1 with %s", source, result, error_name(error));
}

void check_reads(const char *file, int line, int descriptor, const char *expected) {
    char text[256];
    long length = check_ok(file, line, "read", read(descriptor, text, sizeof text - 1));
    text[length] = '\0';
    check_text(file, line, "the text read", text, expected);
    check_equal(file, line, "the length read", length, strlen(expected));
}

void check_status(const char *file, int line, pid_t child, int expected) {
    int status = -1;
    int flags = WIFSTOPPED(expected) ? WUNTRACED : 0;
    check_equal(file, line, "waitpid", TEMP_FAILURE_RETRY(waitpid(child, &status, flags)), child);
    // Whether a core was dumped depends on the kernel's configuration.
    check_equal(file, line, "the wait status", WIFSIGNALED(status) ? WTERMSIG(status) : status, expected);
}
