CFLAGS = -O1 -Wall -Wextra -Werror -MMD

primes: main.o libsieve.so
	$(CC) -o $@ main.o -L. -lsieve -Wl,-rpath,'$$ORIGIN'

sieve.o: CFLAGS += -fPIC -pipe

libsieve.so: sieve.o
	$(CC) -shared -o $@ $^

-include *.d
