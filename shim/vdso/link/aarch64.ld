/* The symbols, and the version, that C libraries look for on AArch64. */

INCLUDE layout.ld

VERSION {
    LINUX_2.6.39 {
        global: __kernel_*;
        local: *;
    };
}
