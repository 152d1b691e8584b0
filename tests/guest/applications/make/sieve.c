#include "sieve.h"

#include <stdlib.h>

int count_primes(int limit) {
    char *is_composite = calloc(limit, 1);
    if (!is_composite) return -1;
    int count = 0;
    for (int number = 2; number < limit; number++) {
        if (is_composite[number]) continue;
        count++;
        for (int multiple = 2 * number; multiple < limit; multiple += number) is_composite[multiple] = 1;
    }
    free(is_composite);
    return count;
}
