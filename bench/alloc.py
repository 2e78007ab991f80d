"""`run --alloc` beside memray: what the job loses, the size of the recording, and the answers."""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import memray

import rig
from rig import Verdict

JOB = rig.TARGETS / "allocating.py"
PROGRAMS = {"calls": "calls", "objects": "objects", "buffers": "buffers", "pandas": "table"}
ALLOCATION_HEAVY = [("buffers", False), ("objects", True), ("buffers", True), ("pandas", True)]
ROUNDS = 7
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

    def run(self, program: str, folder: Path, repeats: int = 1) -> tuple[float, Path]:
        """The seconds that the job's work took, and the recording."""
        output = folder / ("memray.bin" if self.name == "memray" else "profile.slr")
        output.unlink(missing_ok=True)
        commands: dict[str, list[rig.Word]] = {
            "none": [sys.executable],
            "run": [rig.SIDELIGHT, "run", *self.options, "-o", folder, "--", sys.executable],
            "memray": [sys.executable, "-m", "memray", "run", "-q", *self.options, "-o", output],
        }
        command = ["taskset", "-c", f"{rig.PROFILER_CPU},{rig.JOB_CPU}", *commands[self.name]]
        done = subprocess.run(
            [*map(str, command), JOB, program, str(repeats)],
            capture_output=True,
            text=True,
            check=True,
        )
        if "warning" in done.stderr:
            sys.exit(done.stderr)
        return float(done.stdout), output


PLAIN = Profiler("none")
TIME_ONLY = Profiler("run")
SAMPLED = [Profiler("run", ("--alloc",)), Profiler("run", ("--alloc-python",))]
EXACT = [Profiler("run", ("--alloc=exact",)), Profiler("run", ("--alloc=exact", "--alloc-python"))]
MEMRAY = [Profiler("memray"), Profiler("memray", ("--trace-python-allocators",))]


def measure(program: str) -> tuple[dict[Profiler, float], dict[Profiler, int]]:
    """Each profiler's time as a multiple of the plain one's, and its recording's size.

    A machine can change its speed for many seconds, so a run is compared with its neighbours.
    """
    ratios: dict[Profiler, list[float]] = {}
    sizes = {}
    repeats = 2 if program == "table" else 5
    with rig.scratch() as folder:
        after = PLAIN.run(program, folder, repeats)[0]
        for profiler in [TIME_ONLY, *SAMPLED, *EXACT, *MEMRAY] * ROUNDS:
            seconds, output = profiler.run(program, folder, repeats)
            sizes[profiler] = output.stat().st_size
            before, after = after, PLAIN.run(program, folder, repeats)[0]
            ratios.setdefault(profiler, []).append(2 * seconds / (before + after))
    return {it: statistics.median(all_of) for it, all_of in ratios.items()}, sizes


def overhead() -> list[Verdict]:
    found = {name: measure(program) for name, program in PROGRAMS.items()}
    profilers = [TIME_ONLY, SAMPLED[0], EXACT[0], MEMRAY[0], SAMPLED[1], EXACT[1], MEMRAY[1]]
    rig.show_table(
        "Time with allocations recorded, as a multiple of the time without",
        ["Profiler", *found],
        [[f"`{it.label}`", *(f"{f[0][it]:.2f}" for f in found.values())] for it in profilers],
    )
    rig.show_table(
        "Size of the recording, in kB",
        ["Profiler", *found],
        [
            [f"`{it.label}`", *(f"{f[1][it] / 1e3:,.0f}" for f in found.values())]
            for it in profilers
        ],
    )
    verdicts = []
    for profiler, goal in zip(SAMPLED, (GOAL, GOAL_WITH_OBJECTS), strict=True):
        worst = max(times[profiler] for times, _ in found.values())
        claim = f"{profiler.options[0]} adds at most {goal - 1:.0%}"
        verdicts.append(Verdict(claim, f"{worst - 1:.1%} at most", worst <= goal))
    pairs = list(zip(EXACT, MEMRAY, strict=True))
    ratio = max(times[ours] / times[peer] for times, _ in found.values() for ours, peer in pairs)
    verdicts.append(
        Verdict(
            "--alloc=exact is faster than memray", f"{ratio:.2f} of its time at most", ratio < 1
        )
    )
    share = max(
        found[name][1][ours[objects]] / found[name][1][MEMRAY[objects]]
        for name, objects in ALLOCATION_HEAVY
        for ours in (SAMPLED, EXACT)
    )
    claim = "the recording is at most 1/10 of memray's where much is allocated"
    return [*verdicts, Verdict(claim, f"1/{1 / share:.0f} at most", share <= 1 / 10)]


def our_peak(profiler: Profiler, program: str) -> Counter[Line]:
    """What the program's own function holds, by the innermost line. Imports are left out, since
    memray misses those before its start, and what a library allocates while it is being loaded."""
    lines: Counter[Line] = Counter()
    with rig.scratch() as folder:
        _, output = profiler.run(program, folder)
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
        _, output = profiler.run(program, folder)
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
