"""The `guest` fixture: a kernel of our own, for what the host lacks or must not have changed.

    guest.sysctl("kernel.yama.ptrace_scope", 1)
    job = guest.started("spin.py", user=1000)
    guest.run(sidelight, "record", "-p", job.pid, "-d", 1, "-o", "out.slr")
    guest.recording("out.slr")

The host's files are there under the same paths, as they were when first read; so not `tmp_path`.
Relative paths are in a folder that every user may write. Each test begins with that folder empty,
with no processes or cgroups, and with the kernel's own sysctls.
"""

import contextlib
import os
import platform
import re
import shutil
import signal
import subprocess
import time
from pathlib import PurePosixPath

import pytest

import slr
from harness import TARGETS
from rigs.guest_agent import FOLDER
from rigs.qemu import ARCHITECTURES, PATIENCE, GuestError, Machine, parts_of

# The guest has no disk to write to, so this warning comes with every `run`, and is left out.
ON_TMPFS = re.compile(r"sidelight: warning: .* is on tmpfs, .*\n")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": FOLDER, "LANG": "C.UTF-8"}


def word(value):
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def as_text(carried):
    return carried.encode("latin-1").decode(errors="replace")


class GuestJob:
    """A process in the guest. It talks in lines, as harness.Job does, and ends with the test."""

    def __init__(self, machine, command, pid):
        self.machine, self.command, self.pid = machine, command, pid

    def request(self, function, **arguments):
        return self.machine.request(function, pid=self.pid, **arguments)

    def hear(self):
        line = self.request("hear", timeout=PATIENCE)
        assert line, f"{self.command} said nothing: {self.result(0)}"
        return as_text(line).rstrip("\n")

    def tell(self, line=""):
        self.request("tell", data=f"{line}\n".encode().decode("latin-1"))

    def ask(self, line=""):
        self.tell(line)
        return self.hear()

    def close_input(self):
        self.request("close_input")

    def send_signal(self, number):
        self.request("kill", number=int(number))

    def result(self, timeout):
        """So far. `returncode` is None if it still runs after that many seconds."""
        status, output, errors = self.request("wait", timeout=timeout)
        errors = ON_TMPFS.sub("", as_text(errors))
        return subprocess.CompletedProcess(self.command, status, as_text(output), errors)

    def wait(self, status=0):
        """`status` is the one expected, or None for any."""
        result = self.result(PATIENCE)
        assert result.returncode is not None, f"it did not end: {result}"
        assert status is None or result.returncode == status, result
        return result

    def interrupt(self, status=0):
        self.send_signal(signal.SIGINT)
        return self.wait(status)


class Guest:
    python = PurePosixPath("/usr/bin/python3")
    folder = PurePosixPath(FOLDER)

    def __init__(self, machine, sidelight):
        self.machine, self.sidelight = machine, sidelight

    def start(self, *command, user=0, group=None, cgroup=None, env=None, talks=True):
        """A user other than root has no capabilities; `setpriv` gives other mixtures."""
        words = [word(each) for each in command]
        pid = self.machine.request(
            "start",
            command=words,
            user=user,
            group=user if group is None else group,
            cgroup=cgroup and str(cgroup),
            environment={**ENVIRONMENT, **(env or {})},
            talks=talks,
        )
        return GuestJob(self.machine, words, pid)

    def started(self, target, *arguments, **options):
        """Runs tests/targets/TARGET until it has printed its first line, `job.greeting`."""
        job = self.start(self.python, "-u", TARGETS / target, *arguments, **options)
        job.greeting = job.hear()
        return job

    def run(self, *command, status=0, **options):
        """Runs a command to its end, and gives its `returncode`, `stdout` and `stderr`."""
        return self.start(*command, talks=False, **options).wait(status)

    def sysctl(self, name, value):
        self.machine.request("sysctl", name=name, value=str(value))

    def cgroup(self, name):
        """Makes it, with the cpu, cpuset, io, memory and pids controllers, and gives its path."""
        return PurePosixPath(self.machine.request("cgroup", name=name))

    def disk(self):
        """Mounts 400 MiB of ext4. Gives its folder, and its device as io.max names it."""
        modules = parts_of("amd64") / "disk-modules"
        script = f"""
            if [ ! -d /disk ]; then
                for module in {modules}/*; do
                    case $module in *brd.ko) size='rd_nr=1 rd_size=409600' ;; *) size= ;; esac
                    /run/busybox insmod $module $size
                done
                mkfs.ext4 -q -O ^has_journal /dev/ram0 && mkdir /disk && mount /dev/ram0 /disk
            fi
            rm -rf /disk/*
            cat /sys/block/ram0/dev
        """
        return PurePosixPath("/disk"), self.run("sh", "-ec", script).stdout.strip()

    def expose(self, path):
        """Lets every user reach a file of the host's, which may be below /root."""
        self.machine.request("expose", path=word(path))

    def read_bytes(self, path):
        return self.machine.request("read", path=str(self.folder / path)).encode("latin-1")

    def read(self, path):
        return self.read_bytes(path).decode()

    def write(self, path, content):
        data = content if isinstance(content, bytes) else str(content).encode()
        self.machine.request("write", path=str(self.folder / path), data=data.decode("latin-1"))

    def recording(self, path):
        """A .slr file so far, which is empty if it has not been begun."""
        with contextlib.suppress(FileNotFoundError):
            if len(data := self.read_bytes(path)) >= len(slr.HEADER):
                return slr.parse(data)
        return slr.Recording()

    def await_recording(self, recorder, path, condition):
        """Waits until what that job has written meets the condition."""
        deadline = time.monotonic() + PATIENCE
        # Each question takes a CPU from the job for a moment, so they are few.
        while (result := recorder.result(0.5)) and not condition(self.recording(path)):
            assert result.returncode is None, f"the recorder ended first: {result}"
            assert time.monotonic() < deadline, f"gave up waiting for samples: {result}"

    def record_until(self, condition, *arguments, **options):
        """As harness.record_until does."""
        self.run("rm", "-f", "growing.slr")
        recorder = self.start(self.sidelight, "record", "-o", "growing.slr", *arguments, **options)
        self.await_recording(recorder, "growing.slr", condition)
        recorder.interrupt()
        return self.recording("growing.slr")


def booted(folder, architecture="amd64", **options):
    if architecture == "amd64" and platform.machine() != "x86_64":
        pytest.skip("the guest runs the host's programs, and there is a kernel only for x86-64")
    if not shutil.which(ARCHITECTURES[architecture][0]):
        pytest.skip("QEMU is not installed; `make test` installs it")
    if not parts_of(architecture).is_dir():
        pytest.skip("there is no kernel for the guest; scripts/rigs.sh fetches Debian's")
    machine = Machine(folder, architecture, **options)
    try:
        machine.boot()  # Here, so that a failure is waited for once.
        yield machine
    finally:
        machine.stop()


def fresh_guest(machine, sidelight):
    if not machine.process:
        machine.boot()
    machine.request("reset", timeout=PATIENCE / 4)
    guest = Guest(machine, sidelight)
    guest.expose(sidelight)
    guest.expose(TARGETS / "spin.py")
    yield guest
    try:
        machine.request("reset", timeout=PATIENCE / 4)
    except (GuestError, OSError):
        machine.stop()  # Some settings, such as Yama's 3, last until the next boot.


@pytest.fixture(scope="session")
def guest_machine(tmp_path_factory):
    yield from booted(tmp_path_factory.mktemp("guest"))


@pytest.fixture
def guest(guest_machine, sidelight):
    yield from fresh_guest(guest_machine, sidelight)


@pytest.fixture(scope="module")
def counted_machine(tmp_path_factory):
    yield from booted(tmp_path_factory.mktemp("guest"), counted=True)


@pytest.fixture
def counted_guest(counted_machine, sidelight):
    """One CPU whose clock counts instructions. Under plain emulation, system calls seem to take
    far longer than they should, and the host's load passes for the guest's CPU time."""
    yield from fresh_guest(counted_machine, sidelight)
