/* The symbols, and the version, that C libraries look for on x86-64. */

INCLUDE layout.ld

VERSION {
    LINUX_2.6 {
        global: __vdso_*; clock_gettime; clock_getres; gettimeofday; time; getcpu; getrandom;
        local: *;
    };
}
