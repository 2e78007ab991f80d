"""`sidelight.profile()`: a profile of one block or function."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence, overload

from sidelight import _embedding
from sidelight._folder import Folder
from sidelight._messages import ProfilingError, warn
from sidelight._watcher import Alloc, Sampling, Watcher
from sidelight._wrapping import Function, wrap


def _new_folder() -> Path:
    name = time.strftime("sidelight-%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        path = Path(name if number == 1 else f"{name}-{number}").absolute()
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(getattr(ipython, "get_ipython", object)(), "kernel")


class Profile:
    """A context manager, sync or async, and a decorator. Make one with `profile()`.

    Uses that overlap, as in recursion or in several threads, share one recording. A later use
    makes a new one.
    """

    def __init__(
        self, output: str | os.PathLike[str] | None, sampling: Sampling, show: bool
    ) -> None:
        if output is not None and not os.fspath(output):
            raise ValueError("the output cannot be empty; name a folder, or leave it out")
        self._output, self._sampling, self._show = output, sampling, show
        self._lock = threading.Lock()
        self._users = 0
        self._process = os.getpid()
        self._watcher: Watcher | None = None
        self._folder: Folder | None = None
        self._summary: dict[str, Any] | None = None
        self.error: Exception | None = None
        """Why the last use gave no profile, or None."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A decorated function may be sent to another process, where it starts afresh."""
        return Profile, (self._output, self._sampling, self._show)

    def _is_parents(self) -> bool:
        """Whether we were forked during a use, whose recording has this process in it already."""
        return self._process != os.getpid() and (self._users > 0 or self._lock.locked())

    def __enter__(self) -> Profile:
        if self._is_parents():
            return self
        self._process = os.getpid()
        with self._lock:
            if not self._users:
                self._start()
            self._users += 1
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if self._is_parents():
            return
        with self._lock:
            self._users -= 1
            if not self._users and self._watcher:
                self._stop(self._watcher, raised)

    async def __aenter__(self) -> Profile:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, raised: BaseException | None, traceback: object
    ) -> None:
        self.__exit__(kind, raised, traceback)

    def __call__(self, function: Function) -> Function:
        """Profile each call of the function."""
        return wrap(function, lambda args, kwargs: self)

    def _start(self) -> None:
        self.error = self._folder = self._summary = None
        path = None
        try:
            path = _new_folder() if self._output is None else Path(self._output).absolute()
            self._watcher = Watcher(Folder(path), self._sampling)
            self._folder = self._watcher.folder
        except Exception as error:
            self.error = error
            warn("the code runs unprofiled", error)
            if path and self._output is None:
                with contextlib.suppress(OSError):
                    path.rmdir()

    def _stop(self, watcher: Watcher, raised: BaseException | None) -> None:
        self._watcher = None
        try:
            watcher.stop(raised)
            # Now, since another profile may take the folder over.
            self._summary = watcher.folder.read_summary()
            if self._show and _in_notebook():
                sys.modules["IPython.display"].display(self)
        except Exception as error:
            self.error = error
            warn("the profile is not complete", error)

    def _begun(self) -> Folder:
        if self._folder:
            return self._folder
        if self.error:
            raise ProfilingError(f"there is no profile: {self.error}") from self.error
        raise ProfilingError("the profile has not begun; use it in `with`, or as a decorator")

    @property
    def folder(self) -> Path:
        """Where the files are."""
        return self._begun().path

    @property
    def recording_path(self) -> Path:
        """The recording, which `sidelight report` reads at any time."""
        return self._begun().recording

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds, once the block has ended."""
        self._begun()
        if self._summary is not None:
            return self._summary
        if self.error:
            raise ProfilingError(f"there is no report: {self.error}") from self.error
        raise ProfilingError("the report is written when the block ends; ask for it after that")

    @property
    def report_path(self) -> Path:
        """The HTML report, once the block has ended."""
        _ = self.summary
        return self._begun().report

    def __repr__(self) -> str:
        state = "failed" if self.error else "running" if self._watcher else "not begun"
        done = self._summary is not None
        return f"<sidelight.Profile: {self.report_path if done else state}>"

    def _repr_html_(self) -> str | None:
        if self._summary is None:
            return None
        return _embedding.frame(self.report_path, "height:720px")


@overload
def profile(output: Function) -> Function: ...


@overload
def profile(
    output: str | os.PathLike[str] | None = None,
    *,
    alloc: Alloc = False,
    alloc_python: bool = False,
    rate: float | None = None,
    native: bool = False,
    labels: Mapping[str, object] | None = None,
    options: Sequence[str] = (),
    show: bool = True,
) -> Profile: ...


def profile(
    output: str | os.PathLike[str] | Callable[..., Any] | None = None,
    *,
    alloc: Alloc = False,
    alloc_python: bool = False,
    rate: float | None = None,
    native: bool = False,
    labels: Mapping[str, object] | None = None,
    options: Sequence[str] = (),
    show: bool = True,
) -> object:
    """Record the time and memory of this process and its children, in a block or a function.

    If profiling fails, the code still runs, and a warning goes to standard error.

    Args:
        output: The folder to write. By default, each use gets a new one in the working folder.
        alloc: Track allocations too: True samples them, and "exact" takes every one.
        alloc_python: Track single Python objects too. It implies `alloc`.
        rate: Samples a second.
        native: Insist on native frames, which otherwise come only where they cost nothing.
        labels: Added to the recording.
        options: More arguments for `sidelight watch`.
        show: In Jupyter, show the report when the block ends.
    """
    sampling = Sampling(alloc, alloc_python, rate, native, dict(labels or {}), options)
    if callable(output):
        return Profile(None, sampling, show)(output)
    return Profile(output, sampling, show)
