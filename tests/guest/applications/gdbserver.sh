#!/bin/bash
# gdbserver, driven over its remote protocol: a breakpoint in a second thread, registers, memory, and a single step.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh
export LC_ALL=C

# Where the first argument and the program counter are among the registers, in words, and a breakpoint's length.
case $HOSTTYPE in
x86_64) argument=5 counter=16 length=1 ;;
aarch64) argument=0 counter=32 length=4 ;;
esac

# Sends a packet, and leaves the answer in $reply with its runs expanded.
request() {
    local sum=0 index code packed run
    for ((index = 0; index < ${#1}; index++)); do
        printf -v code %d "'${1:index:1}"
        sum=$((sum + code))
    done
    printf '$%s#%02x' "$1" $((sum % 256)) >&3
    read -r -d '$' -u 3
    IFS= read -r -d '#' -u 3 packed
    read -r -N 2 -u 3
    printf + >&3
    reply=
    while [[ $packed == *'*'* ]]; do
        reply+=${packed%%'*'*} packed=${packed#*'*'}
        printf -v code %d "'${packed:0:1}"
        printf -v run '%*s' $((code - 29)) ''
        reply+=${run// /${reply: -1}} packed=${packed:1}
    done
    reply+=$packed
}
order() {
    request "$1"
    [[ $reply == OK ]]
}
# The little-endian word at this index of $reply, in hexadecimal.
word() {
    local digits='' byte
    for byte in {7..0}; do digits+=${reply:16 * $1 + 2 * byte:2}; done
    printf %x "0x$digits"
}

read -r function variable < <(/program addresses)
gdbserver --once --no-startup-with-shell 127.0.0.1:2345 /program >output 2>log &
await grep -q Listening log
exec 3<>/dev/tcp/127.0.0.1/2345
request 'qSupported:swbreak+;xmlRegisters=i386'
request '?'
echo "at the start: ${reply:0:3}"
first=${reply#*thread:} first=${first%%;*}

order "Z0,$function,$length"
request 'vCont;c'
thread=${reply#*thread:} thread=${thread%%;*}
[[ $reply == T05*swbreak* && $thread != "$first" ]] && echo "a second thread is at the breakpoint"
request qfThreadInfo
threads=$reply
while request qsThreadInfo && [[ $reply != l ]]; do threads+=,$reply; done
echo "threads: $(tr , '\n' <<<"$threads" | wc -l)"

order "Hg$thread"
request g
[[ $(word "$counter") == "$function" ]] && echo "argument: $((0x$(word "$argument")))"
order "G${reply:0:16*argument}6300000000000000${reply:16*(argument+1)}"
request "m$variable,8"
echo "memory: $(word 0)"
order "M$variable,8:0500000000000000"

order "z0,$function,$length"
request "vCont;s:$thread"
echo "after a step: ${reply:0:3}"
request g
echo "moved by: $((0x$(word "$counter") - 0x$function))"
request 'vCont;c'
echo "at the end: ${reply:0:3}"
exec 3>&-
wait $!
cat output
