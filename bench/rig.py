"""What the benchmarks share: interpreters, pinned processes, and how a result is shown."""

from __future__ import annotations

import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIDELIGHT = Path(os.environ.get("SIDELIGHT") or ROOT / "build/sidelight")
TARGETS = ROOT / "bench/targets"
PROFILER_CPU, JOB_CPU = sorted(os.sched_getaffinity(0))[:2]

Word = str | int | float | Path
Process = subprocess.Popen[str]


def python(version: str) -> Path:
    return Path(os.environ["SIDELIGHT_PYTHONS"], version, "bin/python")


@contextlib.contextmanager
def spawn(command: Sequence[Word], *cpus: int, quiet: bool = False) -> Iterator[Process]:
    """A process on the given CPUs, killed with its group on leaving."""
    pinning = ["taskset", "--cpu-list", ",".join(map(str, cpus))]
    with subprocess.Popen(
        [*pinning, *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ask(process: Process, line: Word | None = None) -> str:
    """Sends the line, if any, and returns the next line of output."""
    assert process.stdin and process.stdout
    if line is not None:
        print(line, file=process.stdin, flush=True)
    return str(process.stdout.readline())


@contextlib.contextmanager
def resumed(process: Process) -> Iterator[None]:
    """Its whole group is stopped on leaving, so that others pay nothing for its profiler."""
    os.killpg(process.pid, signal.SIGCONT)
    yield
    os.killpg(process.pid, signal.SIGSTOP)


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    return statistics.mean(values), statistics.stdev(values) / len(values) ** 0.5


@contextlib.contextmanager
def job(version: str, script: Path, *arguments: Word) -> Iterator[Process]:
    """A target on its own CPU, once it has said that it is ready."""
    with spawn([python(version), "-u", script, *arguments], JOB_CPU) as process:
        ask(process)
        yield process


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The clock's id is what clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass(frozen=True)
class Verdict:
    claim: str
    measured: str
    met: bool


def show_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, as docs/performance.md has it."""
    print(f"\n### {title}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print("|", " | ".join(row), "|", flush=True)


def timed(command: Sequence[Word], cpu: int) -> tuple[float, str]:
    """The seconds from its start to its exit, and its output. No helper program is in the time."""
    ours = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), stdout=output, check=True)
        seconds = time.perf_counter() - began
        os.sched_setaffinity(0, ours)
        output.seek(0)
        return seconds, output.read()
