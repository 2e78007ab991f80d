"""What sampling costs the job and the machine, and how fast it can go."""

from __future__ import annotations

import json
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass

import rig
from profilers import Profiler, Request, austin, py_spy, sidelight, tachyon
from rig import Verdict

CLOCK_LOOP = rig.TARGETS / "clock_loop.py"
PREEMPT = ("--engine", "preempt")  # The default without privilege.
RATE = 100
ROUNDS = 5
SECONDS = 4  # Of each profiler's turn. The first is for its start, and the next two are measured.
WINDOWS = 20

Entry = tuple[str, Profiler]  # With the version of Python to profile.


@dataclass(frozen=True)
class Cost:
    job_loses: float  # A share of its time, in gaps with a context switch.
    in_all_gaps: float
    cpu: float  # The profiler's, as a share of a core.
    kept: float  # Samples of the running thread, a second.
    kept_in_all: float  # Of all threads.

    @property
    def microseconds_per_sample(self) -> float:
        return 1e6 * self.job_loses / self.kept if self.kept else float("nan")


def lost_shares(job: rig.Process, windows: int) -> list[float]:
    """Means without the best and worst fifth: at times the machine itself stalls."""
    kinds = zip(*json.loads(rig.ask(job, windows)), strict=True)
    return [statistics.mean(sorted(shares)[windows // 5 : -(windows // 5)]) for shares in kinds]


def finish(profiler: rig.Process, started: float) -> float:
    """How long it sampled. py-spy counts ticks, not time, and goes on when it falls behind."""
    try:
        profiler.wait(SECONDS)
    except subprocess.TimeoutExpired:
        profiler.send_signal(signal.SIGINT)
        return time.monotonic() - started
    return SECONDS


def one_turn(job: rig.Process, profiler: Profiler, rate: int) -> Cost:
    before = lost_shares(job, WINDOWS // 2)
    with rig.scratch() as folder:
        with profiler.running(Request(job.pid, rate, SECONDS, folder / "stacks")) as process:
            started = time.monotonic()
            time.sleep(1)
            cpu, began = rig.cpu_seconds(process.pid), time.monotonic()
            during = lost_shares(job, WINDOWS)
            cpu = (rig.cpu_seconds(process.pid) - cpu) / (time.monotonic() - began)
            seconds = finish(process, started)
        stacks = profiler.read(folder / "stacks")
    after = lost_shares(job, WINDOWS // 2)
    lost = [during[kind] - (before[kind] + after[kind]) / 2 for kind in (0, 1)]
    running = sum(count for stack, count in stacks.items() if len(stack) > 40)
    return Cost(lost[0], lost[1], cpu, running / seconds, stacks.total() / seconds)


def measure(
    entries: list[Entry], sleepers: int, rounds: int = ROUNDS, rate: int = RATE
) -> list[Cost]:
    """The profilers take turns, so that a drift in the machine's speed reaches them all."""
    turns = defaultdict(list)
    for _ in range(rounds):
        for index, (version, profiler) in enumerate(entries):
            with rig.job(version, CLOCK_LOOP, sleepers) as job:
                turns[index].append(vars(one_turn(job, profiler, rate)).values())
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in turns.values()]


def time_taken() -> list[Verdict]:
    entries = [
        ("3.12", sidelight(*PREEMPT)),
        ("3.12", py_spy()),
        ("3.12", sidelight("--engine", "read")),
        ("3.12", austin()),
        ("3.15", sidelight(*PREEMPT)),
        ("3.15", tachyon()),
        ("3.15", tachyon("--blocking")),
    ]
    costs = measure(entries, sleepers=0)
    rig.show_table(
        f"A 50-frame stack at {RATE} Hz",
        [
            "Profiler",
            "Python",
            "Taken from the job per sample",
            "In all gaps",
            "Profiler's CPU",
            "Samples kept a second",
        ],
        [
            [
                p.name,
                version,
                f"{c.microseconds_per_sample:,.1f} µs",
                f"{1e6 * c.in_all_gaps / c.kept:,.0f} µs",
                f"{c.cpu:.2%}",
                f"{c.kept:.1f}",
            ]
            for (version, p), c in zip(entries, costs, strict=True)
        ],
    )
    ratio = costs[1].microseconds_per_sample / costs[0].microseconds_per_sample
    return [
        Verdict("Time taken per sample at most 1/30 of py-spy's", f"1/{ratio:.0f}", ratio >= 30)
    ]


def sleepers() -> list[Verdict]:
    entries = [
        ("3.15", sidelight(*PREEMPT)),
        ("3.15", tachyon("--all-threads", "--mode", "cpu")),
        ("3.15", sidelight(*PREEMPT, "--idle")),
        ("3.15", tachyon("--all-threads")),
        ("3.12", sidelight(*PREEMPT)),
        ("3.12", py_spy()),
        ("3.12", austin()),
        ("3.15", sidelight("--engine", "bpf", "--idle")),
    ]
    costs = measure(entries, sleepers=160)
    rig.show_table(
        f"The same, with 160 more threads asleep, at {RATE} Hz",
        [
            "Profiler",
            "Python",
            "The job loses",
            "In all gaps",
            "Profiler's CPU",
            "Kept a second: running thread",
            "All threads",
        ],
        [
            [
                p.name,
                version,
                f"{c.job_loses:.2%}",
                f"{c.in_all_gaps:.2%}",
                f"{c.cpu:.2%}",
                f"{c.kept:.1f}",
                f"{c.kept_in_all:,.0f}",
            ]
            for (version, p), c in zip(entries, costs, strict=True)
        ],
    )
    verdicts = []
    for how, ours, theirs in [("", costs[0], costs[1]), (", --idle", costs[2], costs[3])]:
        ratio = theirs.cpu / ours.cpu
        verdicts += [
            Verdict(
                f"160 sleepers{how}: the job loses under 1%",
                f"{ours.job_loses:.2%}",
                ours.job_loses < 0.01,
            ),
            Verdict(
                f"160 sleepers{how}: CPU at most 1/15 of Tachyon's", f"1/{ratio:.0f}", ratio >= 15
            ),
        ]
    return verdicts


def dump() -> list[Verdict]:
    programs: dict[str, rig.Word] = {"Sidelight": rig.SIDELIGHT, "py-spy": "py-spy"}
    times: dict[str, list[float]] = defaultdict(list)
    threads = {}
    with rig.job("3.12", CLOCK_LOOP, 160) as job:
        for _ in range(21):
            for name, program in programs.items():
                seconds, output = rig.timed([program, "dump", "-p", job.pid], rig.PROFILER_CPU)
                times[name].append(seconds)
                threads[name] = output.count("\nThread ")
    medians = {name: statistics.median(values) for name, values in times.items()}
    rig.show_table(
        "`dump` of that process, from start to exit",
        ["Profiler", "Time", "Threads shown"],
        [[name, f"{1000 * medians[name]:.1f} ms", str(threads[name])] for name in programs],
    )
    ratio = medians["py-spy"] / medians["Sidelight"]
    return [Verdict("`dump` takes at most 1/10 of py-spy's time", f"1/{ratio:.1f}", ratio >= 10)]


def top_rate() -> list[Verdict]:
    entries = [
        ("3.15", sidelight("--engine", "read")),
        ("3.15", tachyon()),
        ("3.12", sidelight("--engine", "read")),
        ("3.12", austin()),
    ]
    seconds = 2
    rates = defaultdict(list)
    for _ in range(5):
        for index, (version, profiler) in enumerate(entries):
            with rig.job(version, CLOCK_LOOP, 0) as job:
                rates[index].append(profiler.sample(job.pid, 10**6, seconds).total() / seconds)
    medians = [statistics.median(values) for values in rates.values()]
    rig.show_table(
        "The highest rate, on the 50-frame stack",
        ["Profiler", "Python", "Samples kept a second"],
        [
            [p.name, version, f"{rate:,.0f}"]
            for (version, p), rate in zip(entries, medians, strict=True)
        ],
    )
    ratio = medians[0] / medians[1]
    return [
        Verdict("Top rate under `read` at least twice Tachyon's", f"{ratio:.1f} times", ratio >= 2)
    ]
