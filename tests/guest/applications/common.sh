# shellcheck shell=bash
# What every job starts with. A job prints only what is the same in each run, on either kernel.
set -euo pipefail
trap 'echo "$0: line $LINENO failed" >&2' ERR
cd "$(mktemp -d)"

# Runs a command until it succeeds. The machine's timeout ends a wait that is in vain.
await() {
    until "$@" >/dev/null 2>&1; do sleep 0.05; done
}

is_gone() {
    [[ ! -e $1 ]]
}
