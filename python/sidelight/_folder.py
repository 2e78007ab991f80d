"""A folder that `run` or `watch` writes, and reports made from its recording."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
import subprocess
import time
from pathlib import Path
from typing import Any, BinaryIO, Sequence

from sidelight import executable
from sidelight._messages import ProfilingError

PATIENCE = 120.0  # Seconds, for a report to be written.
RUN_VARIABLE = "SIDELIGHT_RUN_DIR"


def _open_written(path: Path) -> BinaryIO:
    """The job may have put a pipe in its place, or a link to what only we may read."""
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        file.close()
        raise ProfilingError(f"{path} is not the file that was written there")
    return file


def copy_written(source: Path, destination: Path) -> None:
    """Copy one of a folder's files to a place that the job cannot reach."""
    with _open_written(source) as file, destination.open("xb") as copy:
        shutil.copyfileobj(file, copy)


class Folder:
    """The recorder may still be at work in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recording = path / "profile.slr"
        self.report = path / "report.html"
        self.summary = path / "summary.json"
        self.verdict = path / "verdict.txt"
        self.outcome = path / ".outcome"

    def read_summary(self) -> dict[str, Any]:
        """The one that the recorder wrote."""
        with _open_written(self.summary) as file:
            return dict(json.load(file))

    def leave_outcome(self, word: bytes) -> None:
        """Say how the code has ended, in a new file: others may have put a link in its place."""
        self.outcome.unlink(missing_ok=True)
        with self.outcome.open("xb") as file:
            file.write(word)

    def render(self, destination: Path, arguments: Sequence[str] = ()) -> None:
        """Run `sidelight report` on what has been recorded so far."""
        with subprocess.Popen(
            [str(executable()), "report", str(self.recording), "-o", str(destination), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            # Memory may be short. If the kernel must choose, it should not choose the job.
            with contextlib.suppress(OSError):
                Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
            try:
                errors = process.communicate(timeout=PATIENCE)[1].decode(errors="replace")
            finally:
                process.kill()
        if process.returncode:
            reason = errors.strip().rpartition("sidelight: ")[2]
            raise ProfilingError(reason or f"`sidelight report` ended with {process.returncode}")

    def await_present(self, patience: float) -> None:
        """Wait a moment for a live recording to reach now. The first write may be of the past."""
        deadline = time.monotonic() + patience
        sizes: set[int] = set()
        while len(sizes) < 3 and time.monotonic() < deadline:
            sizes.add(self.recording.stat().st_size)
            time.sleep(0.01)


def of_enclosing_run() -> Folder | None:
    """The folder of the `sidelight run` that this process is under, if it is."""
    path = os.environ.get(RUN_VARIABLE)
    return Folder(Path(path)) if path and os.path.isfile(Folder(Path(path)).recording) else None


def run_has_allocations() -> bool:
    """Whether that run has put its library into this process."""
    return bool(os.environ.get("SIDELIGHT_ALLOC"))
