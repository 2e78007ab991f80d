"""`sidelight watch`, as a child of the process that it records."""

from __future__ import annotations

import contextlib
import math
import os
import select
import subprocess
from dataclasses import dataclass, field
from typing import Callable, Literal, Mapping, Sequence, Union

from sidelight import _yama, executable
from sidelight._folder import PATIENCE, Folder
from sidelight._messages import ProfilingError, warn

Alloc = Union[bool, Literal["exact"]]

_START_PATIENCE = 30  # Seconds.


@dataclass(frozen=True)
class Sampling:
    """What to record. Wrong values are refused here, where the caller's line is still in sight."""

    alloc: Alloc = False
    alloc_python: bool = False
    rate: float | None = None
    native: bool = False
    labels: Mapping[str, object] = field(default_factory=dict)
    options: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.alloc not in (False, True, "exact"):
            raise ValueError(f'alloc cannot be {self.alloc!r}; give True, False or "exact"')
        rate = self.rate
        if rate is not None and not (isinstance(rate, (int, float)) and 0 < rate < math.inf):
            raise ValueError(f"rate cannot be {rate!r}; give the samples a second, such as 100")
        if isinstance(self.options, str) or not all(isinstance(it, str) for it in self.options):
            raise TypeError('options must be a list of strings, such as ["--async"]')
        for key in self.labels:
            if not isinstance(key, str) or not key or "=" in key:
                raise ValueError(f"a label cannot be named {key!r}; give a name without '='")

    @property
    def has_allocations(self) -> bool:
        """Whether they are tracked, in any way."""
        return bool(self.alloc or self.alloc_python)

    def arguments(self) -> list[str]:
        """For `sidelight watch`."""
        words = [f"--label={key}={value}" for key, value in self.labels.items()]
        if self.rate is not None:
            words.append(f"--rate={self.rate}")
        switches = {
            "--native": self.native,
            "--alloc=exact" if self.alloc == "exact" else "--alloc": self.alloc,
            "--alloc-python": self.alloc_python,
        }
        words += [name for name, is_on in switches.items() if is_on]
        return [*words, *self.options]


def _track_allocations(ready: bytes) -> Callable[[], None] | None:
    """Gives what stops it. Without allocations, the rest of the profile is still worth having."""
    try:
        from sidelight import _alloc  # noqa: PLC0415 - ctypes is slow to import, and may be absent.

        _alloc.start(ready)
    except (ImportError, OSError) as error:
        warn("the profile lacks allocations", error)
        return None
    return _alloc.stop


class Watcher:
    """It is sampling when the constructor returns, and ends with this process at the latest."""

    def __init__(self, folder: Folder, sampling: Sampling) -> None:
        self.folder = folder
        command = [str(executable()), "watch", f"--pid={os.getpid()}", "--ready-fd=1"]
        command += [f"--output={str(folder.path).replace('%', '%%')}", *sampling.arguments()]
        with contextlib.ExitStack() as undo:
            undo.enter_context(_yama.open_to_descendants())
            # In a session of its own, it outlasts a Control-C that the program survives. It shares
            # our standard error, where it gives its verdict if we are killed.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
            )
            undo.callback(self._process.wait)
            undo.callback(self._process.kill)
            ready = self._await_start()
            self._stop_allocations = _track_allocations(ready) if ready.strip() else None
            self._undo = undo.pop_all()

    def _await_start(self) -> bytes:
        """The line is empty unless it says where allocations go."""
        assert self._process.stdout
        with self._process.stdout as ready:
            waiting = select.poll()
            waiting.register(ready, select.POLLIN)
            if not waiting.poll(_START_PATIENCE * 1000):
                raise ProfilingError(f"sampling did not begin within {_START_PATIENCE} s")
            line: bytes = ready.readline()
        if not line:
            self._process.wait()
            raise self._failure()
        return line

    def _failure(self) -> ProfilingError:
        status = self._process.returncode
        if status < 0:
            return ProfilingError(f"`sidelight watch` was killed by signal {-status}")
        return ProfilingError("`sidelight watch` failed, for the reason on standard error")

    def stop(self, raised: BaseException | None) -> None:
        """End the sampling, say how the code has ended, and wait until the reports are written."""
        with self._undo:
            if self._stop_allocations:
                self._stop_allocations()
            is_well = raised is None or (isinstance(raised, SystemExit) and not raised.code)
            with contextlib.suppress(OSError):
                self.folder.leave_outcome(b"returned" if is_well else b"raised")
            self._process.terminate()
            try:
                self._process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                raise ProfilingError(f"the report was not written in {PATIENCE:.0f} s") from None
        # The status is lost to us if the program ignores SIGCHLD, or has collected it.
        if self._process.returncode or not self.folder.summary.exists():
            raise self._failure()
