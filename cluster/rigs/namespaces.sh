#!/usr/bin/env bash
# Run a command beside a Dask scheduler whose two workers are on hosts of their own. Needs root.
# The command finds SCHEDULER and TLS in its environment; `ip link set link1 down` cuts a worker off.
source "$(dirname "$0")/rig.bash"
install_debian iproute2 openssl
isolate "$@"
make_scratch

export SCHEDULER=tls://10.77.0.254:8786 TLS=$RIG_SCRATCH/tls
"$cluster/certificates.sh" "$TLS"

mount -t tmpfs tmpfs /run # `ip netns` keeps its names there
ip link add switch type bridge
ip address add 10.77.0.254/24 dev switch
ip link set switch up
start scheduler "$cluster/hosts.sh" scheduler --listen 10.77.0.254 --tls "$TLS"

for n in 1 2; do
    ip netns add "host$n"
    ip link add "link$n" type veth peer name eth0 netns "host$n"
    ip link set "link$n" master switch up
    ip -n "host$n" address add "10.77.0.$n/24" dev eth0
    ip -n "host$n" link set eth0 up
    ip -n "host$n" link set lo up
    start "host$n" ip netns exec "host$n" \
        "$cluster/hosts.sh" workers "$SCHEDULER" --listen "10.77.0.$n" --tls "$TLS" --count 1
done
for n in 1 2; do
    wait_until grep "Registered to" "$RIG_SCRATCH/host$n.log"
done

"$@"
