# What the rigs share. Each starts a service, runs the command it was given, and stops the service.
set -euo pipefail

cluster=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHON=${PYTHON:-python3}
(($#)) || { echo "usage: ${0##*/} COMMAND..." >&2; exit 2; }

install_debian() {
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
    if ((installed < $#)); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    fi >&2
}

# Run this script again with a network, mounts and processes of its own, which all end with it.
isolate() {
    if [[ ! ${RIG_ISOLATED:-} ]]; then
        RIG_ISOLATED=1 exec unshare --net --pid --fork --kill-child --mount-proc bash "$0" "$@"
    fi
    unset RIG_ISOLATED
    ip link set lo up
}

make_scratch() {
    RIG_SCRATCH=$(mktemp -d)
    export RIG_SCRATCH
    trap '{ kill -KILL $(jobs -p); wait; } 2>/dev/null || true; rm -rf "$RIG_SCRATCH"' EXIT
    trap 'exit 130' INT TERM
}

# start NAME COMMAND...
start() {
    "${@:2}" </dev/null >"$RIG_SCRATCH/$1.log" 2>&1 &
}

wait_until() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            echo "error: gave up waiting for: $*" >&2
            tail -n 20 "$RIG_SCRATCH"/*.log >&2
            exit 3
        fi
        sleep 0.2
    done
}
