#!/bin/bash
# nginx as Debian sets it up, with one more site: a master and its workers, sendfile, a proxy, a reload and an exit.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

site() {
    cat >/etc/nginx/conf.d/test.conf <<END
server {
    listen 8080;
    listen unix:/run/back.sock;
    location /version { return 200 "$1\n"; }
    location /proxied/ { proxy_pass http://127.0.0.1:80/; }
    location /unix { proxy_pass http://unix:/run/back.sock:/version; }
}
END
}
get() {
    wget -q -O - "$@"
}
# Sends the requests on one connection, and prints all that comes back.
exchange() {
    exec 3<>/dev/tcp/127.0.0.1/80
    printf '%b' "$@" >&3
    tr -d '\r' <&3
}
serves() {
    [[ $(get http://127.0.0.1:8080/version) == "$1" ]]
}
workers() {
    grep -lsx "PPid:.$master" /proc/[0-9]*/status || true
}

seq 400000 >/var/www/html/numbers
expected=$(md5sum </var/www/html/numbers)
sed -i 's/^worker_processes .*/worker_processes 2;/' /etc/nginx/nginx.conf
site one
nginx -T 2>&1 | grep -o 'sendfile on'
nginx
await test -s /run/nginx.pid
master=$(</run/nginx.pid)
await serves one

get http://localhost/ | grep -o '<title>.*</title>'
for address in 127.0.0.1/numbers '[::1]/numbers' 127.0.0.1:8080/proxied/numbers; do
    [[ $(get "http://$address" | md5sum) == "$expected" ]] && echo "intact: $address" &
done | sort
echo "through a Unix socket: $(get http://127.0.0.1:8080/unix)"
exchange 'GET /missing HTTP/1.1\r\nHost: a\r\n\r\n' \
    'GET /numbers HTTP/1.1\r\nHost: a\r\nRange: bytes=-7\r\nConnection: close\r\n\r\n' | grep -E '^(HTTP|[0-9]+$)'

old=$(workers)
for status in $old; do echo "worker: $(awk '/^Uid:/ { print $3 }' "$status")"; done
site two
nginx -s reload 2>/dev/null
for status in $old; do await is_gone "$status"; done
echo "after a reload: $(get http://127.0.0.1:8080/version)"

nginx -s quit 2>/dev/null
await is_gone /run/nginx.pid
echo "logged: $(grep -c 'GET /numbers' /var/log/nginx/access.log)"
echo "errors: $(grep -Ev '\[notice\]' /var/log/nginx/error.log | tee /dev/stderr | wc -l)"
