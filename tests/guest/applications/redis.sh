#!/bin/bash
# Redis: a benchmark over TCP, a snapshot from a forked child while writes go on, and a restart from that snapshot.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

start() {
    redis-server --port 6379 --unixsocket "$PWD/socket" --dir "$PWD" --save '' --loglevel warning --logfile /dev/stderr &
    server=$!
    await answers
}
redis() {
    redis-cli -e -s "$PWD/socket" "$@"
}
answers() {
    [[ $(redis PING) == PONG ]] || ! kill -0 $server
}
reports() {
    [[ $(redis INFO persistence) == *"$1"* ]]
}

start
redis-benchmark -n 300 -c 10 -t set,get,incr,lpush --csv | cut -d , -f 1 | xargs echo benchmark:
redis-benchmark -h ::1 -n 300 -c 4 -P 10 -t incr -q >/dev/null
echo "counter: $(redis GET counter:__rand_int__), list: $(redis LLEN mylist)"
redis EVAL "for i = 1, 2000 do redis.call('HSET', 'squares', i, i * i) end" 0 >/dev/null

redis BLPOP queue 0 >popped &
redis RPUSH queue woken >/dev/null
wait $!
echo "popped: $(xargs <popped)"

# The child is forked before the second command runs, so its snapshot must not have that write.
printf 'BGSAVE\nINCR counter:__rand_int__\n' | redis
await reports rdb_bgsave_in_progress:0
redis INFO persistence | tr -d '\r' | grep rdb_last_bgsave_status
redis SHUTDOWN NOSAVE
wait $server
redis-check-rdb dump.rdb | grep -o 'RDB looks OK'

start
echo "reloaded: $(redis DBSIZE) keys, counter $(redis GET counter:__rand_int__), square $(redis HGET squares 1999)"
kill -TERM $server
wait $server
