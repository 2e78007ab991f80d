"""Lets a profiler that is not our ancestor read this process, where Yama would refuse it.

Yama keeps one exception for each process, which covers the process named and all below it. Naming
ourselves therefore covers every watcher that we start, from its first instruction. A forked child
does not inherit the exception, so it makes its own.
"""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Callable, Iterator

_PR_SET_PTRACER = 0x59616D61
_NOBODY, _ANYBODY = 0, -1


class _Exception:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.reader = _NOBODY
        self.call: Callable[[int], object] | None = None
        os.register_at_fork(after_in_child=self.renew)

    def name(self, reader: int) -> None:
        if self.reader != _ANYBODY:
            self.call = self.call or _load_call()
            self.reader = reader
            if self.call:
                self.call(reader)

    def renew(self) -> None:
        self.lock = threading.Lock()
        if self.call and self.reader != _NOBODY:
            self.call(self.reader)


def _load_call() -> Callable[[int], object] | None:
    """None where there is nothing to lift, or no means. The watcher then says what it lacks."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
            if scope.read().strip() != b"1":
                return None
        import ctypes  # noqa: PLC0415 - it is slow to import, and some builds lack it.

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return None
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_long] * 4]
    return lambda reader: prctl(_PR_SET_PTRACER, reader, 0, 0, 0)


_exception = _Exception()


@contextlib.contextmanager
def open_to_descendants() -> Iterator[None]:
    """For the length of the block, and of any other that overlaps it."""
    with _exception.lock:
        _exception.holders += 1
        _exception.name(os.getpid())
    try:
        yield
    finally:
        with _exception.lock:
            _exception.holders -= 1
            if not _exception.holders:
                _exception.name(_NOBODY)


def open_to_same_user() -> None:
    """For good. This is the rule of a kernel without Yama."""
    with _exception.lock:
        _exception.name(_ANYBODY)
