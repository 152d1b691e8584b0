#include "sieve.h"

#include <stdio.h>

int main(void) {
    printf("primes: %d\n", count_primes(100000));
}
