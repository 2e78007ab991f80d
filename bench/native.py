"""Native and kernel frames, beside `py-spy --native` and perf. It needs root."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import overhead
import perf_script
import rig
from footprint import MIB, anonymous_bytes
from perf_script import KERNEL, Frame, Sample
from profilers import Request, py_spy, sidelight
from rig import Verdict, Word

ENGINES = {
    "bpf": ["--engine", "bpf", "--kernel"],
    "perf": ["--engine", "perf", "--kernel"],
    "ptrace": ["--engine", "ptrace", "--native"],
}
HIGH_RATE = 1000
CHAIN_RATE, CHAIN_SECONDS, CHAIN_DEPTH = 1000, 5, 13
CHAIN_LEAVES = {"getppid": "a", "uname": "b"}
WORK_SECONDS = {100: 20, 1000: 10}  # By rate.
LIBRARY_RATE, LIBRARY_SECONDS = 1000, 5
LONGEST_GAP = 0.02  # Two intervals at the default rate.


def record_command(flags: Sequence[str], r: Request) -> list[Word]:
    limits: list[Word] = ["-r", r.rate, "-d", r.seconds]
    return [rig.SIDELIGHT, "record", *flags, "-p", r.pid, *limits, "-f", "slr", "-o", r.output]


def cpu_of(command: Sequence[Word], output: Path | None = None) -> float:
    """Runs it to its end. The seconds are those of all its threads and children."""
    with open(output or os.devnull, "w") as file:
        words = ["taskset", "--cpu-list", str(rig.PROFILER_CPU), *map(str, command)]
        process = subprocess.Popen(words, stdout=file, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def job_with_libraries(script: str) -> Iterator[rig.Process]:
    """Under this interpreter, which has NumPy and llvmlite."""
    with rig.spawn([sys.executable, "-u", rig.TARGETS / script], rig.JOB_CPU) as process:
        rig.ask(process)
        yield process


def time_taken() -> list[Verdict]:
    """An interrupt switches no context, so all gaps count, the host's own too.

    Those can hide ours at the usual rate, so ours are also measured at a higher one.
    """
    ours = [sidelight("--engine", "bpf"), sidelight("--engine", "bpf", "--native")]
    theirs = [py_spy(), py_spy("--native")]
    rows, taken = [], {}
    for rate, profilers in (
        (overhead.RATE, ours + theirs),
        (HIGH_RATE, [*ours, perf_script.perf()]),
    ):
        costs = overhead.measure([("3.12", it) for it in profilers], 0, rounds=3, rate=rate)
        for profiler, cost in zip(profilers, costs, strict=True):
            micros = taken[profiler.name, rate] = 1e6 * cost.in_all_gaps / cost.kept_in_all
            cells = [f"{micros:,.1f} µs", f"{cost.cpu:.2%}", f"{cost.kept_in_all:.1f}"]
            rows.append([profiler.name, f"{rate} Hz", *cells])
    rig.show_table(
        "A 50-frame stack on Python 3.12",
        [
            "Profiler",
            "Rate",
            "Taken from the job per sample",
            "Profiler's CPU",
            "Samples kept a second",
        ],
        rows,
    )
    verdicts = []
    for (one, other), rate in product(zip(ours, theirs, strict=True), (overhead.RATE, HIGH_RATE)):
        mine, others = taken[one.name, rate], taken[other.name, overhead.RATE]
        claim = f"`{one.name}` at {rate} Hz takes at most 1/60 of what `{other.name}` does"
        measured = f"1/{others / mine:.0f}" if mine > 0 else "lost in the noise"
        verdicts.append(Verdict(claim, measured, 0 < mine <= others / 60))
    return verdicts


def is_possible(names: Sequence[str]) -> bool:
    """The chain must be whole, and only its own leaf may be below it."""
    chain = [name for name in names if re.fullmatch(r"[ab]\d+", name)]
    letter = chain[0][0] if chain else ""
    leaves = {CHAIN_LEAVES[it] for it in re.findall("|".join(CHAIN_LEAVES), " ".join(names))}
    if "<module>" not in names:  # It says that its Python frames are missing.
        return not chain and len(leaves) <= 1
    is_whole = chain == [f"{letter}{level + 1}" for level in range(len(chain))]
    return is_whole and (not leaves or (leaves == {letter} and len(chain) == CHAIN_DEPTH))


def chains() -> list[Verdict]:
    profilers = [*(sidelight(*flags) for flags in ENGINES.values()), py_spy("--native")]
    rows, verdicts = [], []
    for profiler in profilers:
        with rig.job("3.12", rig.TARGETS / "native_chains.py") as job, rig.scratch() as folder:
            with profiler.running(Request(job.pid, CHAIN_RATE, CHAIN_SECONDS, folder / "raw")):
                pass
            lines = (folder / "raw").read_text().splitlines()
        counts: Counter[str] = Counter()
        for stack, _, count in (line.rpartition(" ") for line in lines):
            names = [frame.partition(" (")[0] for frame in stack.split(";")]
            has_leaf = "<module>" in names and any(leaf in stack for leaf in CHAIN_LEAVES)
            counts["all"] += int(count)
            counts["impossible"] += int(count) * (not is_possible(names))
            counts["native"] += int(count) * has_leaf
            counts["kernel"] += int(count) * (has_leaf and "_[k]" in stack)
        shares = [f"{counts[key] / counts['all']:.1%}" for key in ("native", "kernel")]
        rows.append([profiler.name, f"{counts['all']:,}", f"{counts['impossible']:,}", *shares])
        if profiler is not profilers[-1]:
            claim = f"Two chains, `{profiler.name}`: none impossible"
            measured = f"{counts['impossible']} of {counts['all']:,}"
            verdicts.append(Verdict(claim, measured, counts["native"] > 0 == counts["impossible"]))
    rig.show_table(
        f"Two call chains with a system call each, at {CHAIN_RATE} Hz on Python 3.12",
        ["Profiler", "Samples", "Never existed", "From Python to its leaf", "On into the kernel"],
        rows,
    )
    return verdicts


@dataclass(frozen=True)
class Take:
    samples: list[Sample]
    cpu: float
    size: int

    @property
    def microseconds(self) -> float:
        return 1e6 * self.cpu / len(self.samples)

    @property
    def whole(self) -> float:
        """The share of stacks that begin with the program's entry, and have no gap."""

        def is_whole(frames: list[Frame]) -> bool:
            has_gap = any(it.name.endswith("frames missing>") for it in frames)
            return bool(frames) and frames[0].name == "_start" and not has_gap

        return sum(is_whole(sample.frames) for sample in self.samples) / len(self.samples)

    def shares(self) -> dict[str, float]:
        """By the library that was running."""
        leaves = Counter(
            next((it.library for it in reversed(sample.frames) if it.library), "unknown")
            for sample in self.samples
        )
        return {name: count / leaves.total() for name, count in leaves.most_common()}


def take_ours(flags: Sequence[str], request: Request) -> Take:
    cpu = cpu_of(record_command([*flags, "--plumbing"], request))
    return Take(perf_script.read_recording(request.output), cpu, request.output.stat().st_size)


def take_perfs(request: Request) -> tuple[Take, Take]:
    """One recording, with the cost of plain `perf script` and of `--no-inline`."""
    text = request.output.with_suffix(".txt")
    recording = cpu_of(perf_script.record_command(request))
    plain = cpu_of(perf_script.script_command(request.output, inlined=True))
    lean = cpu_of(perf_script.script_command(request.output), text)
    samples, size = perf_script.parse(text.read_text()), request.output.stat().st_size
    return Take(samples, recording + plain, size), Take(samples, recording + lean, size)


def show_shares(ours: Take, theirs: Take) -> Verdict:
    mine, perfs = ours.shares(), theirs.shares()
    pairs = {name: (mine.get(name, 0), perfs.get(name, 0)) for name in {**perfs, **mine}}
    rig.show_table(
        "Shares by library, of the same work",
        ["Library", "Sidelight", "perf"],
        [
            ["the kernel" if name == KERNEL else f"`{name}`", f"{one:.1%}", f"{other:.1%}"]
            for name, (one, other) in pairs.items()
            if max(one, other) >= 0.005
        ],
    )
    points = 100 * max(abs(one - other) for one, other in pairs.values())
    return Verdict("Shares by library within 3 points of perf's", f"{points:.1f}", points <= 3)


def work() -> list[Verdict]:
    rows, verdicts = [], []
    with job_with_libraries("native_work.py") as job, rig.scratch() as folder:
        for rate, seconds in WORK_SECONDS.items():
            ours = take_ours(ENGINES["bpf"], Request(job.pid, rate, seconds, folder / "ours"))
            plain, theirs = take_perfs(Request(job.pid, rate, seconds, folder / "perf.data"))
            rows += [
                [
                    name,
                    f"{rate} Hz for {seconds} s",
                    f"{len(take.samples):,}",
                    f"{take.whole:.2%}",
                    f"{take.microseconds:,.0f} µs",
                    f"{take.size / 1024:,.0f} KiB",
                ]
                for name, take in (
                    ("Sidelight", ours),
                    ("perf record and perf script", plain),
                    ("the same with --no-inline", theirs),
                )
            ]
            cpu, lean = (it.microseconds / ours.microseconds for it in (plain, theirs))
            size = theirs.size / ours.size
            verdicts += [
                Verdict(
                    f"{rate} Hz: 99.5% reach the root", f"{ours.whole:.2%}", ours.whole >= 0.995
                ),
                Verdict(f"{rate} Hz: CPU at most 1/10 of perf's", f"1/{cpu:.1f}", cpu >= 10),
                Verdict(f"{rate} Hz: the same of --no-inline", f"1/{lean:.1f}", lean >= 10),
                Verdict(
                    f"{rate} Hz: size at most 1/100 of perf.data", f"1/{size:.0f}", size >= 100
                ),
            ]
    rig.show_table(
        "NumPy, zlib, hashlib and sqlite3, from each profiler's start to its exit",
        ["Profiler", "Sampling", "Samples", "Reach the root", "CPU per sample", "Recording"],
        rows,
    )
    return [*verdicts, show_shares(ours, theirs)]


def watch_library(flags: Sequence[str], output: Path) -> tuple[bool, int]:
    """Whether the library was left alone until the job entered it, and our peak memory."""
    with job_with_libraries("large_library.py") as job:
        command = record_command(flags, Request(job.pid, LIBRARY_RATE, LIBRARY_SECONDS, output))
        with rig.spawn(command, rig.PROFILER_CPU, quiet=True) as recorder:
            time.sleep(1.5)
            was_lazy = "libllvmlite" not in Path(f"/proc/{recorder.pid}/maps").read_text()
            print(file=job.stdin, flush=True)
            peak = 0
            while recorder.poll() is None:
                peak = max(peak, anonymous_bytes(recorder.pid))
                time.sleep(0.01)
    return was_lazy, peak


def large_library() -> list[Verdict]:
    rows, verdicts = [], []
    for engine in ("bpf", "ptrace"):
        with rig.scratch() as folder:
            # In wall time, or a moment when the job lacks its CPU would pass for a stall of ours.
            was_lazy, peak = watch_library([*ENGINES[engine], "--idle"], folder / "ours")
            samples = perf_script.read_recording(folder / "ours", "wall")
        gap = max(b - a for a, b in pairwise(sample.seconds for sample in samples))
        inside = [it for s in samples for it in s.frames if it.library == "libllvmlite.so"]
        named = sum(it.name != it.library for it in inside) / len(inside)
        cells = ["yes" if was_lazy else "no", f"{1000 * gap:.1f} ms", f"{peak / MIB:.1f} MiB"]
        rows.append([f"`{engine}`", f"{len(samples):,}", f"{named:.2%}", *cells])
        claim = f"libLLVM, `{engine}`: lazy, no gap of {1000 * LONGEST_GAP:.0f} ms, under 64 MiB"
        met = was_lazy and gap < LONGEST_GAP and peak < 64 * MIB
        verdicts.append(Verdict(claim, ", ".join(cells), met))
    rig.show_table(
        f"A job that enters llvmlite's LLVM, at {LIBRARY_RATE} Hz for {LIBRARY_SECONDS} s",
        [
            "Engine",
            "Samples",
            "Its frames named",
            "Opened only then",
            "Longest gap between samples",
            "Anonymous memory",
        ],
        rows,
    )
    return verdicts
