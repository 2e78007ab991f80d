"""Uploads a folder beside a task's outputs, from another container of its pod."""

# ruff: noqa: PLC0415 - importing Flyte takes seconds and much memory, so it waits until needed.

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Callable, NamedTuple

from sidelight._folder import Folder, copy_written
from sidelight._messages import say
from sidelight.flyte import _hosts
from sidelight.flyte._publisher import UPLOAD_FOLDER


class Task(NamedTuple):
    """Where its outputs go, and which SDK runs it."""

    prefix: str
    is_flyte_2: bool


def find_task() -> Task | None:
    """From the command line of the oldest Flyte entrypoint in sight, which anyone may read."""
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            for option, value in zip(words, words[1:]):
                if option in ("--output-prefix", "--outputs-path") and value:
                    prefix = value.rstrip("/") + _hosts.legacy_map_folder(words, os.environ)
                    return Task(prefix, option == "--outputs-path")
    return None


def _sender(task: Task) -> Callable[[Path, str], object]:
    if task.is_flyte_2:
        return _hosts.put_with_flyte_2
    from flytekit import FlyteContextManager

    files = FlyteContextManager.current_context().file_access
    return lambda file, remote: _hosts.put_with_flytekit(files, file, remote)


def upload(folder: Folder, task: Task) -> None:
    """Into a folder of its own, since a decorator may have uploaded a profile too."""
    send = _sender(task)
    destination = f"{task.prefix}/{UPLOAD_FOLDER}/sidecar"
    status = folder.path.lstat()
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    for file in (folder.report, folder.summary, folder.recording):
        if is_private:
            send(file, f"{destination}/{file.name}")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            copy_written(file, Path(scratch, file.name))
            send(Path(scratch, file.name), f"{destination}/{file.name}")
    say(f"uploaded the profile to {destination}/")
