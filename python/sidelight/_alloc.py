"""Starts and stops the recording of this process's allocations, for `sidelight watch --alloc`."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os

# It is never unloaded, so it serves every later start too.
_library: ctypes.PyDLL | None = None

_REASONS = {
    errno.EALREADY: "another recorder has them, such as an outer `sidelight run --alloc`",
    errno.EPROTO: "the library of another version of Sidelight is in this process",
    errno.ESRCH: "`sidelight watch` has ended",
    errno.ENOENT: "`sidelight watch` has ended, or sees other files than this process",
}


def _load(path: bytes) -> ctypes.PyDLL:
    # PyDLL keeps the GIL, which changing Python's allocators needs.
    preloaded = ctypes.PyDLL(None)
    with contextlib.suppress(AttributeError):
        if preloaded.sidelight_alloc_start:
            return preloaded
    return ctypes.PyDLL(os.fsdecode(path), ctypes.RTLD_LOCAL)


def start(ready: bytes) -> None:
    """Begin to record, given the line that `watch --alloc --ready-fd N` wrote.

    Raises:
        OSError: Nothing is recorded, so `stop` must not be called. It says why.
    """
    global _library  # noqa: PLW0603 - a process has one.
    path, _, folder = ready.rstrip(b"\n").partition(b"\t")
    if not folder:
        raise OSError("cannot record allocations: `sidelight watch` found no place for its library")
    try:
        _library = _library or _load(path)
    except OSError as error:
        raise OSError(f"cannot record allocations: {error}; use `sidelight run --alloc`") from None
    if failure := _library.sidelight_alloc_start(folder):
        reason = _REASONS.get(failure) or os.strerror(failure).lower()
        raise OSError(f"cannot record allocations: {reason}")


def stop() -> None:
    """End the recording, before `watch` is stopped. What is alive now counts as leaked."""
    if _library:
        _library.sidelight_alloc_stop()
