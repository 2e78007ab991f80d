"""Runs in the guest, and does what guest.py asks: one line of JSON in, one line out.

Each request is a function here, and waits no longer than its `timeout`. Bytes travel as Latin-1.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time

CGROUPS = "/sys/fs/cgroup"
FOLDER = "/run/test"
KERNEL_THREAD = 0x200000

jobs = {}
original_sysctls = {}


def read(path):
    with open(path, "rb") as file:
        return file.read().decode("latin-1")


def write(path, data):
    with open(path, "wb") as file:
        file.write(data.encode("latin-1"))


def sysctl(name, value):
    path = "/proc/sys/" + name.replace(".", "/")
    original_sysctls.setdefault(path, read(path))
    write(path, value)


def expose(path):
    """Lets every user reach `path`. Only the layer in memory changes."""
    while (path := os.path.dirname(path)) != "/":
        if (mode := os.stat(path).st_mode) & 0o005 != 0o005:
            os.chmod(path, mode | 0o005)


def cgroup(name):
    path = CGROUPS
    for part in name.split("/"):
        write(f"{path}/cgroup.subtree_control", "+cpu +cpuset +io +memory +pids")
        path = f"{path}/{part}"
        os.makedirs(path, exist_ok=True)
    return path


def start(command, user, group, cgroup, environment, talks):
    def enter():
        write("/proc/self/oom_score_adj", "0")
        if cgroup:
            write(f"{cgroup}/cgroup.procs", "0")
        os.setgroups([])
        os.setgid(group)
        os.setuid(user)

    # Files, since a daemon that inherits a pipe would keep its reader waiting.
    output, errors = os.memfd_create("stdout"), os.memfd_create("stderr")
    job = subprocess.Popen(
        command,
        stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
        stdout=subprocess.PIPE if talks else output,
        stderr=errors,
        bufsize=0,
        cwd=FOLDER,
        env=environment,
        start_new_session=True,
        preexec_fn=enter,  # noqa: PLW1509 - we have one thread.
    )
    job.files = output, errors
    jobs[job.pid] = job
    return job.pid


def tell(pid, data):
    jobs[pid].stdin.write(data.encode("latin-1"))


def close_input(pid):
    jobs[pid].stdin.close()


def hear(pid, timeout):
    """A line, which is empty at the end of the output, or None if none came in time."""
    if not select.select([jobs[pid].stdout], [], [], timeout)[0]:
        return None
    return jobs[pid].stdout.readline().decode("latin-1")


def wait(pid, timeout):
    """The status, which is None if it still runs, then its output and its errors so far."""
    job = jobs[pid]
    if job.poll() is None:
        handle = os.pidfd_open(pid)
        select.select([handle], [], [], timeout)
        os.close(handle)
    return [job.poll(), *(read(f"/proc/self/fd/{file}") for file in job.files)]


def kill(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def leftovers():
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            flags = int(read(f"/proc/{pid}/stat").rpartition(")")[2].split()[6])
            if pid not in (1, os.getpid()) and not flags & KERNEL_THREAD:
                yield pid


def reset(timeout):
    """Undoes a test: its processes, cgroups, sysctls and folder."""
    deadline = time.monotonic() + timeout
    while pids := list(leftovers()):
        assert time.monotonic() < deadline, f"processes {pids} do not end"
        for pid in pids:
            kill(pid, signal.SIGKILL)
        for job in jobs.values():
            job.poll()
        time.sleep(0.01)
    for job in jobs.values():
        with job:
            for file in job.files:
                os.close(file)
    jobs.clear()

    for path, _, _ in os.walk(CGROUPS, topdown=False):
        if path != CGROUPS:
            os.rmdir(path)
    for controller in read(f"{CGROUPS}/cgroup.subtree_control").split():
        write(f"{CGROUPS}/cgroup.subtree_control", f"-{controller}")
    while original_sysctls:
        write(*original_sysctls.popitem())
    if os.path.exists(FOLDER):
        subprocess.run(["/run/busybox", "rm", "-r", FOLDER], check=True)
    os.mkdir(FOLDER)
    os.chmod(FOLDER, 0o777)


def open_port():
    while not (ports := [name for name in os.listdir("/dev") if name.startswith("vport")]):
        time.sleep(0.01)
    return os.open(f"/dev/{ports[0]}", os.O_RDWR)


def main():
    if "sidelight.guest" not in read("/proc/cmdline").split():
        sys.exit("this ends processes and changes sysctls, so it runs only in the tests' guest")
    write("/proc/self/oom_score_adj", "-1000")
    port = open_port()
    with open(port, "rb") as requests, open(port, "wb", closefd=False) as replies:
        reply = {"value": "ready"}
        while True:
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()
            name, arguments = json.loads(requests.readline())
            try:
                reply = {"value": globals()[name](**arguments)}
            except Exception as error:
                reply = {"error": f"{name}: {error!r}", "errno": getattr(error, "errno", None)}


if __name__ == "__main__":
    main()
