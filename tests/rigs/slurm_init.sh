#!/bin/bash
# Pid 1 of the Slurm rig's namespaces, whose end is the end of all in them. See slurm.py.
# Usage: slurm_init.sh FOLDER UNPACKED
set -eu
folder=$1 unpacked=$2
[ $$ = 1 ] || { echo "this changes mounts, so it runs only in namespaces of its own" >&2 && exit 1; }
cd "$folder"
mkdir state n1 n2

mount -t overlay -o "lowerdir=/usr:$unpacked/usr" slurm /usr
# slurmd starts a cgroup plugin even if nothing uses it, and must find none of the host's groups.
mount -t tmpfs none /sys/fs/cgroup
echo CgroupPlugin=cgroup/v1 >cgroup.conf
# MUNGE wants its socket where every user can reach it, which `folder` is not.
mount -t tmpfs -o mode=755 none /run
mkdir /run/munge
ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo() does not count 127.0.0.1 as having an address.
hostname localhost

cat >slurm.conf <<END
ClusterName=rig
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=8
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=8
PartitionName=all Nodes=n1,n2 Default=YES State=UP
END

mungekey --create --keyfile=/run/munge/key
munged --foreground --force --key-file=/run/munge/key --seed-file=/run/munge/seed &
until munge -n >/dev/null 2>&1; do
    kill -0 $!
    sleep 0.05
done
slurmctld -D -c &
slurmd -D -N n1 &
slurmd -D -N n2 &
echo ready >ready
wait -n
