"""Whether the samples are true: stacks that existed, in the right shares."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass

import rig
from profilers import Frame, Profiler, Stacks, austin, py_spy, sidelight, tachyon
from rig import Verdict

TWO_CHAINS = rig.ROOT / "tests/targets/two_chains.py"
DEFAULT_ENGINES = ("bpf", "preempt")  # With privilege, and without.
CHAIN_RATE, CHAIN_SECONDS = 1000, 8
SHARE_RATE, SHARE_SECONDS = 100, 40


@dataclass(frozen=True)
class ChainScore:
    impossible: float
    first_share: float
    kept: float  # A share of the samples due.


def is_possible(stack: tuple[Frame, ...], source: list[str]) -> bool:
    """A chain must be whole, and hang from a line of main() that calls it."""
    names = [name for name, _ in stack]
    if len(names) <= 2:
        return names == ["<module>", "main"]
    letter = names[2][0]
    whole = ["<module>", "main", *(f"{letter}{level + 1}" for level in range(len(names) - 2))]
    return names == whole and source[stack[1][1] - 1].strip() == f"{letter}1()"


def score_chains(stacks: Stacks) -> ChainScore:
    source = TWO_CHAINS.read_text().splitlines()
    impossible = sum(count for stack, count in stacks.items() if not is_possible(stack, source))
    letters: Counter[str] = Counter()
    for stack, count in stacks.items():
        letters[stack[-1][0][0]] += count
    return ChainScore(
        impossible / max(stacks.total(), 1),
        letters["a"] / (letters["a"] + letters["b"] or float("nan")),
        stacks.total() / (CHAIN_RATE * CHAIN_SECONDS),
    )


def chains() -> list[Verdict]:
    read = sidelight("--engine", "read")
    defaults = [sidelight("--engine", engine) for engine in DEFAULT_ENGINES]
    entries: list[tuple[str, Profiler]] = [
        *((version, exact) for exact in defaults for version in ("3.12", "3.15", "3.10")),
        *((version, read) for version in ("3.12", "3.15", "3.10")),
        ("3.12", py_spy()),
        ("3.12", py_spy("--nonblocking")),
        ("3.12", austin()),
        ("3.15", tachyon()),
    ]
    rows, verdicts = [], []
    for version, profiler in entries:
        with rig.job(version, TWO_CHAINS) as job:
            score = score_chains(profiler.sample(job.pid, CHAIN_RATE, CHAIN_SECONDS))
        share = f"{score.first_share:.1%}".replace("nan%", "none")
        cells = [f"{score.impossible:.2%}", share, f"{score.kept:.1%}"]
        rows.append([profiler.name, version, *cells])
        measured = "{} impossible, {} share, {} kept".format(*cells)
        error = abs(score.first_share - 0.75)
        if profiler in defaults:
            claim = f"`{profiler.name}`, {version}: none impossible, within 2 points, 99% kept"
            verdicts.append(
                Verdict(
                    claim, measured, not score.impossible and error <= 0.02 and score.kept >= 0.99
                )
            )
        elif profiler is read:
            claim = f"Two chains, {version}, `read`: under 1% impossible, within 5 points"
            verdicts.append(Verdict(claim, measured, score.impossible < 0.01 and error <= 0.05))
    rig.show_table(
        f"Two call chains, 75% and 25%, at {CHAIN_RATE} Hz",
        [
            "Profiler",
            "Python",
            "Stacks that never existed",
            "Share of the first chain",
            "Samples kept",
        ],
        rows,
    )
    return verdicts


def score_shares(profiler: Profiler, processes: int, pause: float) -> tuple[int, float, float]:
    """Samples, their ratio to the job's own CPU time, and the error in the share of `heavy`."""
    cpus = [rig.JOB_CPU] if processes == 1 else [rig.JOB_CPU, rig.PROFILER_CPU]
    command: list[rig.Word] = [
        rig.python("3.12"),
        rig.TARGETS / "shares.py",
        processes,
        SHARE_SECONDS,
        pause,
    ]
    with rig.spawn(command, *cpus) as job:
        stacks = profiler.sample(job.pid, SHARE_RATE, SHARE_SECONDS + 5)
        truth: Counter[str] = Counter()
        for line in job.communicate()[0].splitlines():
            truth.update(json.loads(line))
    leaves: Counter[str] = Counter()
    for stack, count in stacks.items():
        leaves[stack[-1][0]] += count
    error = leaves["heavy"] / stacks.total() - truth["heavy"] / truth["all"]
    return stacks.total(), stacks.total() / SHARE_RATE / truth["all"], error


def shares() -> list[Verdict]:
    jobs = {"1 ms bursts between 1 ms sleeps": (1, 0.001), "6 busy processes on 2 CPUs": (6, 0.0)}
    rows, verdicts = [], []
    for title, (processes, pause) in jobs.items():
        defaults = [sidelight("-s", "--engine", engine) for engine in DEFAULT_ENGINES]
        for profiler in (*defaults, sidelight("-s", "--engine", "read"), py_spy("-s")):
            samples, ratio, error = score_shares(profiler, processes, pause)
            cells = [f"{ratio:.1%}", f"{100 * error:+.1f} points"]
            rows.append([title, profiler.name, f"{samples:,}", *cells])
            if profiler in defaults:
                claim = (
                    f"{title}, `{profiler.name}`: within 10% of CPU time, shares within 3 points"
                )
                verdicts.append(
                    Verdict(claim, ", ".join(cells), abs(ratio - 1) <= 0.1 and abs(error) <= 0.03)
                )
    rig.show_table(
        f"Samples against the job's own CPU clock, at {SHARE_RATE} Hz on Python 3.12",
        [
            "Job",
            "Profiler",
            "Samples kept",
            "Of its CPU time",
            "Error in the hottest function's share",
        ],
        rows,
    )
    return verdicts
