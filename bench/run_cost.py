"""What `run` adds to a job: to its start, to its end, and to its time on a CPU."""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import rig
from rig import Verdict, Word

TURNS = 9
PAUSE = 1.1  # For a second after its last perf event, the kernel is quick to open another.
PAIRS, SLICES, SLICE_SECONDS = 20, 24, 0.06


def under_run(folder: Path, *flags: str) -> list[Word]:
    return [rig.SIDELIGHT, "run", *flags, "-o", folder, "--"]


def start_and_end(command: Sequence[Word]) -> tuple[float, float]:
    """The seconds until the job told the time, and from then to the exit."""
    began = time.time_ns()
    told = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
    return (int(told) - began) / 1e9, (time.time_ns() - int(told)) / 1e9


def ends() -> list[Verdict]:
    python = rig.python("3.12")
    tell = "import os, time; time.sleep({}); print(time.time_ns(), flush=True); os._exit(0)"
    jobs: dict[str, list[Word]] = {
        "`date`": ["date", "+%s%N"],
        "Python's first statement": [python, "-c", tell.format(0)],
        "Python, after 0.2 s": [python, "-c", tell.format(0.2)],
    }
    added, empty = defaultdict(list), []
    for _ in range(TURNS):
        empty.append(sum(start_and_end([python, "-c", "import time; print(time.time_ns())"])))
        for name, job in jobs.items():
            time.sleep(PAUSE)
            bare = start_and_end(job)
            with rig.scratch() as folder:
                ours = start_and_end([*under_run(folder), *job])
            added[name].append((ours[0] - bare[0], ours[1] - bare[1]))
    medians = {
        name: [1000 * statistics.median(column) for column in zip(*turns, strict=True)]
        for name, turns in added.items()
    }
    python_takes = 1000 * statistics.median(empty)
    rig.show_table(
        f"What `run` adds, where an empty Python takes {python_takes:.1f} ms",
        ["Job", "Before it tells the time", "After that"],
        [[name, *(f"{it:.1f} ms" for it in pair)] for name, pair in medians.items()],
    )
    start = max(pair[0] for pair in medians.values())
    claim = "`run` adds less than an empty Python's start-up to a job's start"
    return [Verdict(claim, f"{start:.1f} of {python_takes:.1f} ms", start < python_takes)]


@contextlib.contextmanager
def stopped_job(prefix: Sequence[Word], cpus: Sequence[int]) -> Iterator[rig.Process]:
    """Every copy has the same addresses and hashes, either of which can change its speed."""
    alike: list[Word] = ["setarch", "-R", "env", "PYTHONHASHSEED=0"]
    job: list[Word] = ["taskset", "--cpu-list", rig.JOB_CPU, *alike, rig.python("3.12")]
    with rig.spawn([*prefix, *job, rig.TARGETS / "slices.py"], *cpus, quiet=True) as process:
        with rig.resumed(process):
            rig.ask(process)
            rig.ask(process, 20)
        yield process


def one_slice(process: rig.Process, pieces: int) -> float:
    with rig.resumed(process):
        rig.ask(process, 1)  # Brings back its caches.
        return float(rig.ask(process, pieces))


def slowdown(prefix: Sequence[Word], cpus: Sequence[int]) -> float:
    """Two copies take turns on one CPU, far more often than the machine changes its speed."""
    with stopped_job([], cpus) as bare, stopped_job(prefix, cpus) as ours:
        pieces = max(round(SLICE_SECONDS / one_slice(bare, 1)), 1)
        seconds = {bare: 0.0, ours: 0.0}
        for turn in range(SLICES):
            for process in (bare, ours) if turn % 2 else (ours, bare):
                seconds[process] += one_slice(process, pieces)
    return seconds[ours] / seconds[bare] - 1


def time_added() -> list[Verdict]:
    settings: dict[tuple[str, str], tuple[list[str] | None, list[int]]] = {
        ("nothing: two bare copies", ""): (None, [rig.PROFILER_CPU]),
        ("`run`", "another"): ([], [rig.PROFILER_CPU]),
        ("`run --engine preempt`", "another"): (["--engine", "preempt"], [rig.PROFILER_CPU]),
        ("`run`", "the job's"): ([], [rig.JOB_CPU]),
    }
    ratios = defaultdict(list)
    for _ in range(PAIRS):
        for setting, (flags, cpus) in settings.items():
            with rig.scratch() as folder:
                prefix = [] if flags is None else under_run(folder, *flags)
                ratios[setting].append(slowdown(prefix, cpus))
    rows, verdicts = [], []
    for (name, cpu), values in ratios.items():
        mean, error = rig.mean_and_error(values)
        rows.append([name, cpu, f"{mean:+.2%} ± {error:.2%}"])
        if cpu:
            claim = f"{name}, on {cpu} CPU, adds at most 1% to a CPU-bound job"
            verdicts.append(Verdict(claim, rows[-1][-1], mean <= 0.01))
    rig.show_table(
        "A CPU-bound job's time, with the standard error",
        ["Under", "Our CPU", "Added"],
        rows,
    )
    return verdicts
