"""What `watch` costs when one thing about the job is ten times as large."""

from __future__ import annotations

import json
import subprocess
from typing import NamedTuple

import rig
from rig import Verdict

BASE = {"threads": 100, "depth": 50, "processes": 10, "seconds": 4}
FACTOR = 10


class Cost(NamedTuple):
    cpu: float
    resident: float
    recording: float


def cost_of(engine: str, sizes: dict[str, int]) -> Cost:
    """From its start to its exit, with the reports."""
    command: list[rig.Word] = [rig.python("3.12"), rig.TARGETS / "scaled.py", *sizes.values()]
    with rig.spawn(command, rig.JOB_CPU) as job, rig.scratch() as folder:
        rig.ask(job)
        timer: list[rig.Word] = ["/usr/bin/time", "-o", folder / "time", "-f", "%U %S %M"]
        watch: list[rig.Word] = ["watch", "--engine", engine, "-p", job.pid, "-o", folder]
        with rig.spawn([*timer, rig.SIDELIGHT, *watch], rig.PROFILER_CPU, quiet=True) as watcher:
            if watcher.wait():
                raise subprocess.CalledProcessError(watcher.returncode, "sidelight watch")
        summary = json.loads((folder / "summary.json").read_text())
        assert len(summary["processes"]) == sizes["processes"]
        user, system, kibibytes = map(float, (folder / "time").read_text().split())
        return Cost(user + system, kibibytes / 1024, (folder / "profile.slr").stat().st_size / 1024)


def scaling() -> list[Verdict]:
    rows, verdicts = [], []
    for engine in ("bpf", "preempt"):
        base = cost_of(engine, BASE)
        cells = [
            f"{1000 * base.cpu:.0f} ms",
            f"{base.resident:.1f} MiB",
            f"{base.recording:.0f} KiB",
        ]
        rows.append([f"`{engine}`", "as above", *cells])
        worst = 0.0
        for name, size in BASE.items():
            larger = cost_of(engine, {**BASE, name: FACTOR * size})
            ratios = [large / small for large, small in zip(larger, base, strict=True)]
            rows.append(
                [f"`{engine}`", f"{FACTOR * size:,} {name}", *(f"{it:.1f} times" for it in ratios)]
            )
            worst = max(worst, *ratios)
        claim = f"`{engine}`: ten times the job costs at most ten times as much"
        verdicts.append(Verdict(claim, f"{worst:.1f} times at most", worst <= FACTOR))
    rig.show_table(
        "`watch` on " + ", ".join(f"{name} {size}" for name, size in BASE.items()),
        ["Engine", "Job", "CPU", "Peak resident", "Recording"],
        rows,
    )
    return verdicts
