#!/usr/bin/env bash
# Start a Dask scheduler, or one host's workers, set up for spkdask.
set -euo pipefail

usage() {
    cat >&2 <<'END'
usage: hosts.sh scheduler [--listen ADDRESS] [--tls DIR] [--port 8786]
       hosts.sh workers SCHEDULER:PORT [--listen ADDRESS] [--tls DIR] [--count CORES]

--listen  this host's address on the cluster's network (default: 127.0.0.1); needs --tls
--tls     a folder written by certificates.sh
PYTHON    in the environment: the Python that has spkdask (default: python3)
END
    exit 2
}

role=${1:-} listen=127.0.0.1 tls='' port=8786 count=$(getconf _NPROCESSORS_ONLN)
case $role in
    scheduler) shift ;;
    workers) (($# >= 2)) || usage; scheduler=${2#*://}; shift 2 ;;
    *) usage ;;
esac
while (($#)); do
    (($# >= 2)) || usage
    case $1 in
        --listen) listen=$2 ;;
        --tls) tls=$2 ;;
        --port) port=$2 ;;
        --count) count=$2 ;;
        *) usage ;;
    esac
    shift 2
done

protocol=tcp
options=(--host "$listen" --no-dashboard --dashboard-address 127.0.0.1:0)
if [[ $tls ]]; then
    protocol=tls name=$tls/${role%s}
    options+=(--tls-ca-file "$tls/ca.pem" --tls-cert "$name.pem" --tls-key "$name.key")
    export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
elif [[ $listen != 127.0.0.1 ]]; then
    echo "error: whoever reaches $listen could run code as you; add --tls DIR" >&2
    exit 2
fi
dask=("${PYTHON:-python3}" -m dask)
options+=(--protocol "$protocol")

if [[ $role == scheduler ]]; then
    # By default, the tasks of a worker that has fallen silent wait for five minutes.
    export DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL=${DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL:-60s}
    exec "${dask[@]}" scheduler "${options[@]}" --port "$port" --preload spkdask.pipeline.tasks
fi

# Dask's default returns each temporary array to the kernel, to be faulted in again.
export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432
export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False
exec "${dask[@]}" worker "$protocol://$scheduler" "${options[@]}" \
    --nworkers "$count" --nthreads 1 --memory-limit 0
