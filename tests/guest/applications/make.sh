#!/bin/bash
# Make and GCC: a parallel build of a program and its shared library, then a rebuild of only what has changed.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

cp /applications/make/* .
make -j 2 | sort
./primes
make --question && echo "up to date"
sed -i s/100000/1000/ main.c
echo "rebuilt: $(make | grep -o -- '-o [a-z.]*' | xargs)"
./primes
echo 'not C' >>sieve.c
make -s 2>/dev/null || echo "a wrong source fails: $?"
