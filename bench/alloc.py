"""`run --alloc` beside memray: what the job loses, the size of the recording, and the answers."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import memray

import rig
from rig import Verdict

JOB = rig.TARGETS / "allocating.py"
PROGRAMS = {"calls": "calls", "objects": "objects", "buffers": "buffers", "pandas": "table"}
ALLOCATION_HEAVY = [("buffers", False), ("objects", True), ("buffers", True), ("pandas", True)]
PAIRS, PAIR_SECONDS = 6, 3
GOAL, GOAL_WITH_OBJECTS = 1.05, 1.15
TOP = 10

Line = tuple[str, int]


@dataclass(frozen=True)
class Profiler:
    name: str
    options: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return " ".join([self.name, *self.options])

    def output(self, folder: Path) -> Path:
        return folder / ("memray.bin" if self.name == "memray" else "profile.slr")

    def command(self, program: str, folder: Path, repeats: int) -> list[rig.Word]:
        python: list[rig.Word] = ["taskset", "--cpu-list", rig.JOB_CPU, sys.executable]
        prefixes: dict[str, list[rig.Word]] = {
            "none": python,
            "run": [rig.SIDELIGHT, "run", *self.options, "-o", folder, "--", *python],
            "memray": [*python, "-m", "memray", "run", "-q", *self.options],
        }
        output: list[rig.Word] = ["-o", self.output(folder)] if self.name == "memray" else []
        return [*prefixes[self.name], *output, JOB, program, repeats]

    def record(self, program: str, folder: Path, repeats: int = 1) -> Path:
        command = list(map(str, self.command(program, folder, repeats)))
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        if "warning" in said:
            sys.exit(said)
        return self.output(folder)


PLAIN = Profiler("none")
TIME_ONLY = Profiler("run")
SAMPLED = [Profiler("run", ("--alloc",)), Profiler("run", ("--alloc-python",))]
EXACT = [Profiler("run", ("--alloc=exact",)), Profiler("run", ("--alloc=exact", "--alloc-python"))]
MEMRAY = [Profiler("memray"), Profiler("memray", ("--trace-python-allocators",))]
PROFILERS = [TIME_ONLY, SAMPLED[0], EXACT[0], MEMRAY[0], SAMPLED[1], EXACT[1], MEMRAY[1]]


def one_turn(process: rig.Process) -> float:
    with rig.resumed(process):
        return float(rig.ask(process, ""))


@contextlib.contextmanager
def stopped_job(profiler: Profiler, program: str) -> Iterator[rig.Process]:
    with (
        rig.scratch() as folder,
        rig.spawn(profiler.command(program, folder, 0), rig.PROFILER_CPU, quiet=True) as process,
    ):
        rig.ask(process)
        one_turn(process)  # pandas imports more of itself.
        yield process
        # An orderly end takes our files in /dev/shm with it.
        os.killpg(process.pid, signal.SIGCONT)
        process.communicate()


def time_ratio(profiler: Profiler, program: str) -> float:
    """Two copies take turns on one CPU, more often than the machine changes its speed."""
    with stopped_job(PLAIN, program) as bare, stopped_job(profiler, program) as profiled:
        seconds = {bare: 0.0, profiled: 0.0}
        while sum(seconds.values()) < PAIR_SECONDS:
            for process in (bare, profiled, profiled, bare):
                seconds[process] += one_turn(process)
    return seconds[profiled] / seconds[bare]


def overhead() -> list[Verdict]:
    times = {
        (it, name): rig.mean_and_error([time_ratio(it, program) for _ in range(PAIRS)])
        for name, program in PROGRAMS.items()
        for it in [PLAIN, *PROFILERS]
    }
    rig.show_table(
        "Time with allocations recorded, as a multiple of the time without, and its standard error",
        ["Profiler", *PROGRAMS],
        [
            [f"`{it.label}`", *("{:.2f} ± {:.2f}".format(*times[it, name]) for name in PROGRAMS)]
            for it in [PLAIN, *PROFILERS]
        ],
    )
    verdicts = []
    for profiler, goal in zip(SAMPLED, (GOAL, GOAL_WITH_OBJECTS), strict=True):
        worst, error = max(times[profiler, name] for name in PROGRAMS)
        claim = f"{profiler.options[0]} adds at most {goal - 1:.0%}"
        verdicts.append(Verdict(claim, f"{worst - 1:.1%} ± {error:.1%} at most", worst <= goal))
    pairs = list(zip(EXACT, MEMRAY, strict=True))
    ratio = max(
        times[ours, name][0] / times[peer, name][0] for name in PROGRAMS for ours, peer in pairs
    )
    claim = "--alloc=exact is faster than memray"
    return [*verdicts, Verdict(claim, f"{ratio:.2f} of its time at most", ratio < 1)]


def recording_size(profiler: Profiler, program: str) -> int:
    with rig.scratch() as folder:
        return profiler.record(program, folder, 2 if program == "table" else 5).stat().st_size


def sizes() -> list[Verdict]:
    found = {
        (it, name): recording_size(it, program)
        for name, program in PROGRAMS.items()
        for it in PROFILERS
    }
    rig.show_table(
        "Size of the recording, in kB",
        ["Profiler", *PROGRAMS],
        [
            [f"`{it.label}`", *(f"{found[it, name] / 1e3:,.0f}" for name in PROGRAMS)]
            for it in PROFILERS
        ],
    )
    share = max(
        found[ours[objects], name] / found[MEMRAY[objects], name]
        for name, objects in ALLOCATION_HEAVY
        for ours in (SAMPLED, EXACT)
    )
    claim = "the recording is at most 1/10 of memray's where much is allocated"
    return [Verdict(claim, f"1/{1 / share:.1f} at most", share <= 1 / 10)]


def our_peak(profiler: Profiler, program: str) -> Counter[Line]:
    """What the program's own function holds, by the innermost line. Imports are left out, since
    memray misses those before its start, and what a library allocates while it is being loaded."""
    lines: Counter[Line] = Counter()
    with rig.scratch() as folder:
        output = profiler.record(program, folder)
        command = [str(rig.SIDELIGHT), "report", str(output), "--view=peak", "-fraw"]
        text = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    for row in text.splitlines():
        stack, _, size = row.rpartition(" ")
        if f";{program} ({JOB.name}:" in stack:
            file, line = re.findall(r" \(([^;]*):(\d+)\)", stack)[-1]
            lines[Path(file).name, int(line)] += int(size)
    return lines


def memray_peak(profiler: Profiler, program: str) -> Counter[Line]:
    lines: Counter[Line] = Counter()
    with rig.scratch() as folder:
        output = profiler.record(program, folder)
        for record in memray.FileReader(output).get_high_watermark_allocation_records():
            stack = record.stack_trace()
            if any(name == program and file == str(JOB) for name, file, _ in stack):
                lines[Path(stack[0][1]).name, stack[0][2]] += record.size
    return lines


def compare_peaks(name: str, program: str, objects: bool) -> list[Verdict]:
    name += ", with Python's objects" * objects
    theirs, exact = memray_peak(MEMRAY[objects], program), our_peak(EXACT[objects], program)
    sampled = our_peak(SAMPLED[objects], program)
    # Which line needs the next arena differs from run to run, so memray can disagree with itself.
    again = memray_peak(MEMRAY[objects], program)
    top = [line for line, size in theirs.most_common(TOP) if size > theirs.total() / 1000]
    columns = (theirs, again, exact, sampled)
    rig.show_table(
        f"The peak of {name}, in MB",
        ["Line", "memray", "memray again", "Exact", "Sampled"],
        [
            ["all", *(f"{it.total() / 1e6:,.1f}" for it in columns)],
            *([f"{f}:{n}", *(f"{it[f, n] / 1e6:,.1f}" for it in columns)] for f, n in top),
        ],
    )
    gap = abs(exact.total() / theirs.total() - 1)
    shared, repeated = (
        len({*top} & {line for line, _ in it.most_common(len(top))}) for it in (exact, again)
    )
    agreement = f"{shared} of {len(top)}; in its own second run, {repeated}"
    verdicts = [
        Verdict(f"{name}: the exact peak is within 1% of memray's", f"{gap:.2%}", gap <= 1 / 100),
        Verdict(f"{name}: the top lines are memray's", agreement, shared == len(top)),
    ]
    if exact.total() >= 1 << 30:
        large = [line for line in exact if exact[line] >= exact.total() / 11]
        error = max(abs(sampled[line] / exact[line] - 1) for line in large)
        claim = f"{name}: each sampled line of a tenth or more is within 15%"
        verdicts.append(Verdict(claim, f"{error:.1%} at most", error <= 15 / 100))
    return verdicts


def answers() -> list[Verdict]:
    cases = [("pandas", "table", False), ("pandas", "table", True), ("1 GiB", "peak", False)]
    return [verdict for case in cases for verdict in compare_peaks(*case)]
