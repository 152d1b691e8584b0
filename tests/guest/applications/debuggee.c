// A program for gdbserver to control. With an argument it prints the addresses that a debugger would look up.

#include <pthread.h>
#include <stdio.h>

static volatile long value = 0x1122334455667788;

__attribute__((noipa)) static long report(long argument) {
    return printf("argument %ld, value %ld\n", argument, value);
}

static void *work(void *unused) {
    report(42);
    return unused;
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count > 1) return printf("%lx %lx\n", (long)report, (long)&value) < 0;
    pthread_t thread;
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL) ? 1 : 7;
}
