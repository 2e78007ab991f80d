"""Memory cgroups below our own, for the `limited` fixture and the benchmarks."""

import contextlib
import errno
import os
import signal
import tempfile
import time
from pathlib import Path


def own_memory_cgroup():
    """Its folder, and whether it is of version 2."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if "memory" in controllers.split(","):
            return Path(f"/sys/fs/cgroup/memory{path}"), False
    return Path(f"/sys/fs/cgroup{lines[-1][2]}"), True


class Group:
    def __init__(self, parent, unified, limit):
        self.folder = Path(tempfile.mkdtemp(prefix="sidelight-test-", dir=parent))
        self.folder.chmod(0o755)
        self.unified = unified
        self.prefix = ["sh", "-c", f'echo 0 >{self.folder}/cgroup.procs && exec "$@"', "sh"]
        if limit:
            self.set_limit(limit)

    def set_limit(self, limit):
        """With no swap, as in a container."""
        names = ("max", "swap.max") if self.unified else ("limit_in_bytes", "memsw.limit_in_bytes")
        (self.folder / f"memory.{names[0]}").write_text(str(limit))
        with contextlib.suppress(FileNotFoundError, PermissionError):
            (self.folder / f"memory.{names[1]}").write_text("0" if self.unified else str(limit))

    def kills(self):
        text = (self.folder / f"memory.{'events' if self.unified else 'oom_control'}").read_text()
        return int(dict(line.split() for line in text.splitlines())["oom_kill"])

    def pids(self):
        return [int(pid) for pid in (self.folder / "cgroup.procs").read_text().split()]

    def kill_all(self):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def remove(self):
        deadline = time.monotonic() + 60
        while self.folder.exists():
            self.kill_all()
            try:
                self.folder.rmdir()
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
