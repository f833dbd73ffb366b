#!/usr/bin/env bash
# Run a command with a temporary single-node Slurm. Needs root, on Debian.
#
# The cluster runs in new mount, network and process namespaces. It sees only loopback, its configuration and state
# are on memory file systems that hide the machine's own, and its daemons end with the command.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    if [ -e /etc/slurm/slurm.conf ] || [ -n "${SLURM_CONF:-}${SLURM_CONF_SERVER:-}" ]; then
        echo "This machine is set up for a real cluster; run the test on another." >&2
        exit 1
    fi
    if ! command -v slurmctld slurmd munged ip | wc -l | grep -qx 4; then
        apt-get update -qq
        apt-get install -y -qq --no-upgrade slurm-wlm munge iproute2
    fi
    exec unshare --mount --net --uts --pid --fork --kill-child --mount-proc "$0" --inside "$@"
fi
shift
if [ $$ != 1 ]; then
    echo "--inside is for this script's own use." >&2
    exit 1
fi

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo resolves nothing on a machine whose one address is 127.0.0.1
hostname localhost
for directory in /etc/slurm /etc/munge /run; do
    mount -t tmpfs -o mode=755 none "$directory"
done
mkdir -p /run/munge /run/slurm/state /run/slurm/spool
(umask 077 && head -c 1024 /dev/urandom > /etc/munge/munge.key)
cat > /etc/slurm/slurm.conf <<CONFIGURATION
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile=/run/slurm/slurmctld.log
SlurmdLogFile=/run/slurm/slurmd.log
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MinJobAge=43200
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=test Nodes=localhost Default=YES State=UP
CONFIGURATION
echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf

munged --force --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld
slurmd
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format=%T 2> /dev/null)" = idle ] && break
    sleep 1
done
sinfo --noheader --format=%T | grep -qx idle || { tail /run/slurm/*.log >&2; exit 1; }
CATMODELS_TEST_SLURM=1 "$@"
