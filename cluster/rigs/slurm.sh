#!/usr/bin/env bash
# Run a command beside a Slurm of one node and two cores, from Debian's packages. Needs root.
source "$(dirname "$0")/rig.bash"
install_debian iproute2 munge slurm-client slurmctld slurmd
isolate "$@"
make_scratch

ip address add 127.0.0.2/8 dev lo # Slurm resolves no name until there is a second address
mkdir "$RIG_SCRATCH"/{state,spool}
(umask 077 && head -c 128 /dev/urandom >"$RIG_SCRATCH/munge.key")
export SLURM_CONF=$RIG_SCRATCH/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$RIG_SCRATCH/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$RIG_SCRATCH/state
SlurmdSpoolDir=$RIG_SCRATCH/spool
SlurmctldPidFile=$RIG_SCRATCH/slurmctld.pid
SlurmdPidFile=$RIG_SCRATCH/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=2
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=rig Nodes=ALL Default=YES State=UP
END

start munged munged --foreground --force --key-file "$RIG_SCRATCH/munge.key" \
    --socket "$RIG_SCRATCH/munge.sock" --pid-file "$RIG_SCRATCH/munged.pid" \
    --seed-file "$RIG_SCRATCH/munged.seed"
wait_until test -S "$RIG_SCRATCH/munge.sock"
start slurmctld slurmctld -D
start slurmd slurmd -D -N localhost
node_is_idle() { [[ $(sinfo --noheader --format %t) == idle ]]; }
wait_until node_is_idle

"$@"
