// How many primes there are below `limit`, or -1 if there is no memory to find out.
int count_primes(int limit);
