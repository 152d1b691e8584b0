#!/bin/sh
# Everyday use of BusyBox. Reports in the format of the ABI program: one line per case, then a total.
# shellcheck disable=SC2329 # The cases are called by name.

same() {
    [ "$1" = "$2" ] && return
    printf '%s: got "%s", expected "%s"\n' "$name" "$1" "$2" >&2
    exit 1
}

pipelines() {
    same "$(printf 'b\na\nb\n' | sort | uniq | tr a-b A-B | xargs)" "A B"
    same "$(seq 20000 | cat | grep -c 7)" 6878
    same "$(yes | head -n 2 | xargs)" "y y"
    same "$(true | (exit 3) || echo $?)" 3
}

redirection() {
    echo one >file
    echo two >>file
    same "$(xargs <file)" "one two"
    { echo out && echo error >&2; } >both 2>&1
    same "$(xargs <both)" "out error"
    cat >here <<END
$((6 * 7))
END
    exec 3<here
    read -r line <&3
    same "$line" 42
    same "$( (echo lost >missing/file) 2>/dev/null || echo refused)" refused
}

background_jobs() {
    mkfifo fifo
    echo through >fifo &
    same "$(cat fifo)" through
    wait $!
    sleep 1000 &
    kill -KILL $!
    status=0
    wait $! 2>/dev/null || status=$?
    same $status 137
}

tar_round_trip() {
    mkdir -p tree/inner out
    seq 5000 >tree/inner/data
    chmod 640 tree/inner/data
    touch -d @1000000000 tree/inner/data
    ln tree/inner/data tree/hard
    ln -s inner/data tree/soft
    tar cf - tree | gzip >tree.tar.gz
    tar xzf tree.tar.gz -C out
    cmp tree/inner/data out/tree/soft
    same "$(stat -c '%a %h %Y' out/tree/hard)" "640 2 1000000000"
    same "$(readlink out/tree/soft)" inner/data
}

find_and_remove() {
    mkdir -p a/b/c
    touch a/x.c a/b/y.h
    echo text >a/b/c/z.c
    ln -s .. a/b/up
    same "$(find a -name '*.c' | sort | xargs)" "a/b/c/z.c a/x.c"
    same "$(find a -type d | sort | xargs)" "a a/b a/b/c"
    same "$(find a -type l)" a/b/up
    same "$(find a -type f -size +0 -exec cat {} \;)" text
    rm -r a
    same "$(find .)" .
}

ps_lists_processes() {
    mkfifo started
    sh -c 'echo >started; kill -STOP $$; exit' marker &
    read -r line <started
    listed=$(ps -o pid,args | awk -v pid=$! '$1 == pid { print $NF }')
    kill -KILL $!
    same "$listed" marker
    same "$(ps | awk '$1 == 1 { print "first" }')" first
}

free_reports_memory() {
    same "$(free | awk '/^Mem:/ { print $2 }')" "$(awk '/^MemTotal:/ { print $2 }' /proc/meminfo)"
    same "$(free | awk '/^Mem:/ { print ($3 > 0 && $3 < $2 && $4 > 0 && $4 < $2) }')" 1
}

passed=0
failed=0
for name in pipelines redirection background_jobs tar_round_trip find_and_remove ps_lists_processes \
    free_reports_memory; do
    printf '%s ' "$name"
    # Not the condition of the `if`, where `set -e` would be ignored.
    (
        set -e
        folder=$(mktemp -d)
        cd "$folder"
        "$name"
    )
    status=$?
    if [ $status = 0 ]; then
        echo ok
        passed=$((passed + 1))
    else
        echo "FAILED: exit status $status"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed"
[ $failed = 0 ]
