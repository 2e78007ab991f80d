"""Our own memory, over a short run and one ten times as long."""

from __future__ import annotations

import contextlib
import json
import re
import time
from pathlib import Path

import rig
from rig import Verdict

SECONDS = 12
RATE = 1000
MIB = 1 << 20


def anonymous_bytes(pid: int) -> int:
    match = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 if match else 0


def only_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def peak_of_run(seconds: int) -> tuple[int, int, int, int]:
    """Our three processes' peak while the job runs, and after; the samples; the file's size."""
    job: list[rig.Word] = [rig.python("3.12"), rig.TARGETS / "varied.py", seconds]
    with rig.scratch() as folder:
        command: list[rig.Word] = [rig.SIDELIGHT, "run", "-r", RATE, "-o", folder, "--", *job]
        with rig.spawn(command, rig.JOB_CPU, rig.PROFILER_CPU, quiet=True) as run:
            rig.ask(run)
            recorder = only_child(run.pid)
            keeper = only_child(recorder)
            peaks = {True: 0, False: 0}
            while run.poll() is None:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    kept = anonymous_bytes(keeper) if Path(f"/proc/{keeper}").exists() else 0
                    total = kept + anonymous_bytes(run.pid) + anonymous_bytes(recorder)
                    peaks[kept > 0] = max(peaks[kept > 0], total)
                time.sleep(0.002)
        samples = json.loads((folder / "summary.json").read_text())["samples"]["kept"]
        return peaks[True], peaks[False], samples, (folder / "profile.slr").stat().st_size


def memory() -> list[Verdict]:
    runs = {seconds: peak_of_run(seconds) for seconds in (SECONDS, 10 * SECONDS)}
    rig.show_table(
        f"Anonymous memory of `run` at {RATE} Hz, on a varied job with 160 sleeping threads",
        [
            "Length",
            "Peak while sampling",
            "Peak while writing the reports",
            "Samples kept",
            "Recording",
        ],
        [
            [
                f"{seconds} s",
                f"{during / MIB:.1f} MiB",
                f"{after / MIB:.1f} MiB",
                f"{samples:,}",
                f"{size / MIB:.2f} MiB",
            ]
            for seconds, (during, after, samples, size) in runs.items()
        ],
    )
    short, long = (run[0] / MIB for run in runs.values())
    peak = max(max(run[:2]) for run in runs.values()) / MIB
    return [
        Verdict("Anonymous memory under 16 MiB, reports included", f"{peak:.1f} MiB", peak < 16),
        Verdict(
            "While sampling, within 1 MiB for a run ten times as long",
            f"{short:.1f} and {long:.1f} MiB",
            long - short <= 1,
        ),
    ]
