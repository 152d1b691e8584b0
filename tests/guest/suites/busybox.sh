#!/bin/sh
# Runs one of BusyBox's test files, as its own `runtest` and `run-all` do, but without their set-up for every run.
#
#     busybox.sh applets/NAME.tests | applets/APPLET/CASE | ash/AREA/NAME.tests

export bindir=/suite tsdir=/suite/applets ECHO=echo LANG=C.UTF-8 SHELL=/bin/sh SKIP_INTERNET_TESTS=y
file=$bindir/$1
[ -e $bindir/busybox ] || ln -s /bin/busybox $bindir/busybox

case $1 in
ash/*)
    unset LANG
    cd "${file%/*}" || exit
    [ -e $bindir/ash/ash ] || ln -s /bin/busybox $bindir/ash/ash
    set -a
    # shellcheck source=/dev/null
    . $bindir/.config
    set +a
    export THIS_SH=$bindir/ash/ash PATH="$bindir/ash:$PATH"
    "$THIS_SH" "./${file##*/}" 2>&1 | cat >/tmp/actual
    diff -u "${file%.tests}.right" /tmp/actual
    ;;
*.tests)
    cd $tsdir || exit
    features=$(sed -n 's/^CONFIG_\([^=]*\)=.*/\1/p' $bindir/.config | tr '\n' :)
    OPTIONFLAGS=:$features VERBOSE=1 PATH=$PATH:$tsdir exec "$file"
    ;;
*)
    cd "$(mktemp -d)" || exit
    d=$tsdir exec sh -x -e "$file"
    ;;
esac
