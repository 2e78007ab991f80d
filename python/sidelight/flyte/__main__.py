"""The sidecar's program: `sidelight watch`, and then an upload if the task has ended badly."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from sidelight import executable
from sidelight._folder import Folder
from sidelight._messages import say, warn
from sidelight.flyte import _store

# Seconds from SIGTERM to our exit. Kubernetes allows 30 unless the pod says otherwise.
_GRACE = 25


def _parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="python -m sidelight.flyte",
        description=__doc__,
        epilog="Other arguments go to `sidelight watch`.",
        allow_abbrev=False,
    )
    parser.add_argument("--always-upload", action="store_true", help="after a good end too")
    parser.add_argument("command", choices=["watch"])
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    return parser.parse_known_args()


def _ended_badly(summary: dict[str, Any]) -> bool:
    """A task that was still running has been aborted, or has run out of time."""
    outcome = summary["outcome"]
    kills = (summary.get("memory") or {}).get("oom_kills")
    return bool(kills or outcome["kind"] != "exited" or outcome["exit_code"])


class _Sidecar:
    def __init__(self, folder: Folder, options: list[str], always_upload: bool) -> None:
        self.folder, self.always_upload = folder, always_upload
        self.finished = threading.Event()
        output = f"--output={str(folder.path).replace('%', '%%')}"
        self.watch = subprocess.Popen(
            [str(executable()), "watch", output, "--ready-fd=1", *options], stdout=subprocess.PIPE
        )

    def work(self) -> None:
        assert self.watch.stdout
        try:
            has_begun = bool(self.watch.stdout.read(1))
            task = _store.find_task() if has_begun else None
            if self.watch.wait() or not has_begun:
                return
            if not self.always_upload and not _ended_badly(self.folder.read_summary()):
                return
            if task:
                _store.upload(self.folder, task)
            else:
                say("warning: the profile is not uploaded: the task's output prefix is unknown")
        except Exception as error:
            warn("cannot upload the profile", error)
        finally:
            self.finished.set()


def main() -> None:
    """Wait for SIGTERM even when the work is done, or Kubernetes would start us again."""
    arguments, options = _parse()
    farewells = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*farewells, signal.SIGUSR2})
    try:
        sidecar = _Sidecar(Folder(arguments.output), options, arguments.always_upload)
    except OSError as error:
        # The task cannot start until we have, so we stay.
        warn("the task runs unprofiled", error)
        signal.sigwait(farewells)
        return
    threading.Thread(target=sidecar.work, daemon=True).start()
    while signal.sigwait({*farewells, signal.SIGUSR2}) == signal.SIGUSR2:
        sidecar.watch.send_signal(signal.SIGUSR2)
    sidecar.watch.terminate()
    if not sidecar.finished.wait(_GRACE):
        say(f"warning: gave up on the profile {_GRACE} s after being told to end")
        sidecar.watch.kill()
    sys.stderr.flush()
    os._exit(0)  # Flyte's threads may still be waiting for the store.


if __name__ == "__main__":
    main()
