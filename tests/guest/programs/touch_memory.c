// Holds 4.5 GiB at once, with a distinct mark in every page, and checks each mark.
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>

#define SIZE (4608L << 20)
#define WORDS (SIZE / (long)sizeof(long))
#define WORDS_PER_PAGE 512

int main(void) {
    volatile long *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    for (long word = 0; word < WORDS; word += WORDS_PER_PAGE) memory[word] = ~word;
    for (long word = 0; word < WORDS; word += WORDS_PER_PAGE)
        if (memory[word] != ~word) errx(1, "word %ld holds %#lx, expected %#lx", word, memory[word], ~word);
    printf("verified %ld MiB\n", SIZE >> 20);
    return 0;
}
