#!/bin/bash
# A program that is linked statically with Debian's musl.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

musl-gcc -static -Wall -Wextra -Werror /applications/musl.c -o program
echo "loaders and libraries: $(readelf -ld program | grep -cE 'INTERP|NEEDED' || true)"
./program
