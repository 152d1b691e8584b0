#!/bin/bash
# The shell's own dealings with the kernel, and Debian's essential commands in pipelines.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

declare -A lengths
while read -r word; do
    lengths[${#word}]=$((${lengths[${#word}]:-0} + 1))
done < <(seq 1200)
echo "lengths: ${lengths[1]} ${lengths[2]} ${lengths[3]} ${lengths[4]}"
echo "pipeline: $(seq 5000 | sed s/1/7/ | sort -u | grep -c 77)"
echo "sum: $(seq 1000 | awk '{ sum += $1 } END { print sum }')"
yes | head -n 1 >/dev/null || echo "broken pipe: ${PIPESTATUS[*]}"
diff <(printf 'a\nb\n') <(printf 'a\nc\n') || echo "diff: $?"

coproc DOUBLE { while read -r number; do echo $((2 * number)); done; }
echo 21 >&"${DOUBLE[1]}"
read -r answer <&"${DOUBLE[0]}"
echo "coprocess: $answer"

trap 'echo "trap: USR1"' USR1
kill -USR1 $$
mkfifo fifo
exec {silent}<>fifo
read -r -t 0.1 -u $silent || echo "read timed out: $?"
timeout 0.2 sleep 1000 || echo "timeout: $?"

set -m
sleep 1000 &
kill -STOP $!
wait $! || echo "stopped: $?"
kill -KILL $!
await is_gone /proc/$!
wait $! || echo "killed: $?"
set +m

(ulimit -f 1 && head -c 5000 /dev/zero >limited) 2>/dev/null || echo "file limit: $? $(stat -c %s limited)"
seq 4 | xargs -P 4 -I @ flock workers.lock sh -c 'echo @ >>workers'
echo "workers: $(sort workers | xargs)"

mkdir -p tree/{a,b}/{1,2} copy
for folder in tree/*/*; do echo "$folder" >"$folder/name"; done
ln -s a/1/name tree/link
ln tree/b/2/name tree/twin
chown www-data: tree/twin
tar -cz tree | tar -xz -C copy
cp -a copy/tree again
diff -r tree again
find again ! -type d -printf 'copied: %P %y %n %u %s\n' | sort

echo "as nobody: $(setpriv --reuid nobody --regid nogroup --clear-groups id)"
echo "through su: $(su -s /bin/sh -c whoami www-data)"
echo "on a terminal: $(script -qec 'test -t 0 && stty rows 7 cols 9 && stty size' /dev/null <&$silent | tr -d '\r')"
text=été
echo "characters: ${#text} ${text^^}"
echo "service: $(getent services ssh | xargs)"
# shellcheck disable=SC2016 # It is Perl's variable.
perl -e 'if (fork) { wait; print "perl: ", $? >> 8, "\n" } else { exit 9 }'
