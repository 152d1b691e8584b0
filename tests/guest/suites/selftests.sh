#!/bin/sh
# Adds to the current folder the files that Linux's build of the selftests would have put beside the programs.
set -e

if [ -e execveat ] && [ ! -e script ]; then
    mkdir subdir
    touch Makefile
    printf '#!/bin/bash\nexit $*\n' >script
    chmod +x script
    ln -s execveat execveat.symlink
    cat execveat >execveat.denatured
fi
