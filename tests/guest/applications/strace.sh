#!/bin/bash
# strace: a pipeline followed across fork and exec, decoded arguments, signals, an injected error, and attaching.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

echo secret >input
# With a file for each process, no call is split over two lines.
strace -ff -a 0 -o each sh -c 'cat input | tr a-z A-Z; cat missing; kill -USR1 $$' >output ||
    echo "status: $?"
echo "output: $(<output)"
logs=(each.*)
echo "processes: ${#logs[@]}"
grep -hE '^execve|"(input|missing)", O_|^(read|write)\([01], "[a-zA-Z]{6}\\n"|^\+\+\+|^--- SIGUSR1' each.* |
    sed -E 's/, 0x[0-9a-f]+ .*\) =/) =/; s/si_pid=[0-9]+/si_pid=N/' | sort

strace -o log -e inject=unlinkat:error=EROFS rm input 2>&1 || echo "still there: $(<input)"

mkfifo fifo
cat fifo >copied &
reader=$!
exec 3>fifo
strace -a 0 -e trace=write -o log -p $reader 2>attached 3>&- &
await grep -q attached attached
echo late >&3
exec 3>&-
wait $!
sed 's/^/attached: /' log
