"""Boots Debian's kernel under QEMU, and carries requests to guest_agent.py in it.

The emulation is in software, so it needs no KVM and no root. The guest has no network, and cannot
write to the host.
"""

import json
import socket
import stat
import subprocess
import time
from pathlib import Path

from interpreters import CACHE

HERE = Path(__file__).resolve().parent
PATIENCE = 120  # Seconds. It only bounds a test that is failing.
BOOTS = 3

# For each of Debian's architectures: the emulator, its options, and the kernel's console.
ARCHITECTURES = {
    "amd64": ("qemu-system-x86_64", ["-cpu", "max"], "ttyS0"),
    # Pointers are signed, with a hash that is quick to emulate.
    "arm64": (
        "qemu-system-aarch64",
        ["-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off"],
        "ttyAMA0",
    ),
}

KERNEL_OPTIONS = [
    "sidelight.guest",
    "panic=-1",
    "loglevel=4",
    # On a busy host, the checks of the timers fail, and the guest falls back on a coarse clock.
    "no_timer_check",
    "tsc=reliable",
    "nosoftlockup",
    # These are slow to emulate.
    "mitigations=off",
    "cryptomgr.notests",
]


class GuestError(Exception):
    pass


def parts_of(architecture):
    """What scripts/rigs.sh has prepared."""
    return CACHE / "rigs" / f"guest-{architecture}"


def cpio_entry(name, mode, data=b""):
    fields = [0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
    head = ("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()
    return b"".join(part + bytes(-len(part) % 4) for part in (head, data))


def initial_files(parts):
    files = {
        "init": HERE / "guest_init.sh",
        "agent.py": HERE / "guest_agent.py",
        "busybox": parts / "busybox",
        **{f"modules/{path.name}": path for path in (parts / "modules").iterdir()},
    }
    entries = [
        cpio_entry(name, stat.S_IFREG | 0o755, at.read_bytes()) for name, at in files.items()
    ]
    if (parts / "usr").is_dir():
        entries.append(
            cpio_entry("usr", stat.S_IFLNK | 0o777, f"/new{parts.resolve()}/usr".encode())
        )
    return b"".join([cpio_entry("modules", stat.S_IFDIR), *entries, cpio_entry("TRAILER!!!", 0)])


class Machine:
    """A `counted` machine has one CPU, and each instruction takes a nanosecond of its time."""

    def __init__(self, folder, architecture="amd64", megabytes=1024, counted=False):
        self.architecture = architecture
        self.megabytes, self.counted = megabytes, counted
        self.initrd, self.log = folder / "initrd", folder / "console.log"
        self.process = None

    def command(self, channel):
        emulator, options, console = ARCHITECTURES[self.architecture]
        share = "mount_tag=root,security_model=none,readonly=on,multidevs=remap"
        cpus = ["-icount", "shift=0"] if self.counted else ["-smp", "2"]
        # With a thread for each CPU, QEMU 7.2 can go on running code that the kernel has patched,
        # as it does when the first perf event is opened, and the guest then hangs.
        emulation = ["-accel", "tcg,thread=single", *cpus]
        return [
            *("setpriv", "--pdeathsig", "KILL", emulator, *options, *emulation),
            *("-m", str(self.megabytes), "-no-reboot"),
            *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"),
            *("-kernel", parts_of(self.architecture) / "kernel", "-initrd", self.initrd),
            *("-append", " ".join([f"console={console}", *KERNEL_OPTIONS])),
            *("-virtfs", f"local,path=/,{share}"),
            *("-chardev", f"socket,id=agent,fd={channel}", "-device", "virtio-serial-pci"),
            *("-device", "virtserialport,chardev=agent"),
        ]

    def boot(self):
        """On a busy host the kernel can measure its TSC several times too slow, and keeps that."""
        for _ in range(BOOTS):
            self.start()
            if self.counted or self.keeps_time():
                return
            self.stop()
        raise GuestError(f"the guest's clock was wrong after each of {BOOTS} boots")

    def keeps_time(self):
        def uptime():
            asked = time.monotonic()
            seconds = float(self.request("read", path="/proc/uptime").split()[0])
            return asked, seconds, time.monotonic()

        first_asked, first, first_answered = uptime()
        time.sleep(0.2)
        asked, second, answered = uptime()
        return 0.8 * (asked - first_answered) < second - first < 1.2 * (answered - first_asked)

    def start(self):
        self.initrd.write_bytes(initial_files(parts_of(self.architecture)))
        self.channel, theirs = socket.socketpair()
        self.replies = self.channel.makefile("rb")
        with theirs, self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command(theirs.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        self.exchange("booting", b"", PATIENCE)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.replies.close()
            self.channel.close()
            self.process = None

    def exchange(self, what, request, timeout):
        """After any failure the replies would be out of step, so the machine is stopped."""
        if not self.process:
            raise GuestError(f"the guest has been stopped, so there is no {what}")
        try:
            self.channel.settimeout(timeout)
            self.channel.sendall(request)
            return json.loads(self.replies.readline())
        except (OSError, ValueError) as error:
            self.stop()
            how = f"was silent for {timeout} s" if isinstance(error, TimeoutError) else "ended"
            console = "\n".join(self.log.read_text(errors="replace").splitlines()[-200:])
            raise GuestError(f"the guest {how} during {what}; its console:\n{console}") from None
        except BaseException:
            self.stop()
            raise

    def request(self, function, **arguments):
        """Calls that function of guest_agent.py."""
        line = json.dumps([function, arguments]).encode() + b"\n"
        reply = self.exchange(f"`{function}`", line, arguments.get("timeout", 0) + PATIENCE / 2)
        if reply.get("errno"):
            raise OSError(reply["errno"], f"in the guest, {reply['error']} with {arguments}")
        if "error" in reply:
            raise GuestError(reply["error"])
        return reply["value"]
