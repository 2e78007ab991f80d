#!/busybox sh
# shellcheck shell=dash
# The guest's first process. Its root is the host's, under a layer in memory that takes all writes.
set -e
/busybox mkdir /bin /lower /memory /new
/busybox --install -s /bin
for module in /modules/*; do
    insmod "$module"
done

mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose root /lower
mount -t tmpfs -o mode=755 memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/lower,upperdir=/memory/upper,workdir=/memory/work root /new
# A guest of another architecture has its own programs.
[ ! -L /usr ] || mount --bind /usr/ /new/usr

mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t bpf bpf /new/sys/fs/bpf
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs -o mode=755 run /new/run
ln -s /proc/self/fd /new/dev/fd
ip link set lo up
hostname guest

# The shell stays as pid 1, to collect orphans. Its end is a panic, at which QEMU exits.
cp /busybox /agent.py /new/run
exec switch_root /new /run/busybox sh -c '/usr/bin/python3 -IS /run/agent.py; exit'
