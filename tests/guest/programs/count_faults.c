// Touches scattered pages of one anonymous mapping, and prints Tessera's counters from before and after.
//
// The argument is the number of pages. An empty line separates the two sets of counters.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Wide enough that mapping ahead of one fault does not reach the next.
#define STRIDE (67L * 4096)

static char before[4096], after[4096];

static void read_counters(char *text) {
    memset(text, 0, sizeof before);
    int file = open("/proc/tessera/counters", O_RDONLY);
    if (file < 0 || read(file, text, sizeof before - 1) <= 0) err(1, "/proc/tessera/counters");
    close(file);
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: count_faults PAGES");
    long pages = atol(argv[1]);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    volatile char *memory = mmap(NULL, (pages + 1) * STRIDE, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    // Whatever happens only on first use of the mapping, the buffers and this code happens before the count.
    memory[pages * STRIDE] = 1;
    read_counters(after);

    read_counters(before);
    for (long page = pages - 1; page >= 0; page--) memory[page * STRIDE] = 1;
    read_counters(after);
    printf("%s\n%s", before, after);
    return 0;
}
