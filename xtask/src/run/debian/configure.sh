#!/bin/bash
# Configures the unpacked packages named in the arguments. The log goes to standard error. Standard output is a
# compressed tar archive: /tmp/removed, which lists the names that are gone, /tmp/failed if a package's script failed,
# and then every file that is new or has changed.
set -euo pipefail
exec 3>&1 >&2
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PYTHONDONTWRITEBYTECODE=1
database=/var/lib/dpkg

# Each name with its type in /tmp/names.$1, and with the time of its last change in /tmp/times.$1.
survey() {
    find / -mindepth 1 \( -path /dev -o -path /proc -o -path /sys -o -path /tmp \) -prune \
        -o -fprintf "/tmp/names.$1" '%y %p\0' -fprintf "/tmp/times.$1" '%C@ %p\0'
    sort -z -o "/tmp/names.$1" "/tmp/names.$1"
    sort -z -o "/tmp/times.$1" "/tmp/times.$1"
}

# Moves in the files of a package whose paths were taken, now that it has had its chance to divert the others.
place_waiting_files() {
    local package=$1 folder=$database/waiting/${1%:*} path target
    [[ -d $folder ]] || return 0
    find "$folder" ! -type d -printf '/%P\0' | while IFS= read -r -d '' path; do
        target=$path
        [[ $(dpkg-divert --listpackage "$path") == "${package%:*}" ]] || target=$(dpkg-divert --truename "$path")
        mv --force --no-target-directory "$folder$path" "$target"
        printf '%s\n' "$path" >>"$database/info/$package.list"
    done
}

# The part of unpacking that the host cannot do.
finish_unpacking() {
    local package=$1 directive trigger listener
    if [[ -e $database/info/$package.triggers ]]; then
        while read -r directive trigger; do
            case $directive in
            interest | interest-await) listener=$package ;;
            interest-noawait) listener=$package/noawait ;;
            *) continue ;;
            esac
            case $trigger in
            /*) echo "$trigger $listener" >>$database/triggers/File ;;
            *) echo "$listener" >>"$database/triggers/$trigger" ;;
            esac
        done <"$database/info/$package.triggers"
    fi
    if [[ -e $database/info/$package.preinst ]]; then
        DPKG_MAINTSCRIPT_PACKAGE=${package%:*} DPKG_MAINTSCRIPT_NAME=preinst DPKG_MAINTSCRIPT_ARCH=$architecture \
            DPKG_ADMINDIR=$database DPKG_ROOT='' "$database/info/$package.preinst" install || touch /tmp/failed
    fi
}

survey before
architecture=$(dpkg --print-architecture)
mkdir -p $database/triggers
for package; do
    finish_unpacking "$package"
    place_waiting_files "$package"
done
rm -rf $database/waiting
dpkg --configure --pending --force-depends --force-unsafe-io --log=/dev/null || touch /tmp/failed
ldconfig
rm -f $database/*-old /var/cache/debconf/*-old /var/cache/ldconfig/aux-cache
survey after

comm -z -23 /tmp/names.{before,after} | cut -z -d ' ' -f 2- >/tmp/removed
{
    find /tmp -maxdepth 1 \( -name removed -o -name failed \) -print0
    comm -z -13 /tmp/times.{before,after} | cut -z -d ' ' -f 2-
} | tar --create --absolute-names --no-recursion --null --files-from=- | gzip --fast >&3
