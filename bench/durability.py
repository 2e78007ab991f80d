"""The recording on disk: how far behind it is, whether it survives a kill, and --max-size."""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import footprint
import rig
from rig import Verdict

LAG_SECONDS = 12
LOOKS = 400
KILLS = 200
KIB = 1 << 10
MIB = 1 << 20

SPIN = "print(flush=True)\nwhile True: pass"
IDLE = "print(flush=True)\ninput()"
CROWD = (
    "import threading\nfor _ in range(160): threading.Thread(target=threading.Event().wait).start()"
)


def report(path: Path, form: str) -> str:
    command: list[str | Path] = [rig.SIDELIGHT, "report", path, "-f", form]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def summary_of(path: Path) -> Any:
    return json.loads(report(path, "json"))


@contextlib.contextmanager
def recording(command: str, job: Sequence[rig.Word], *options: rig.Word) -> Iterator[int]:
    """Gives the pid that leads the profiler's process group, without waiting for anything."""
    both = rig.JOB_CPU, rig.PROFILER_CPU
    if command == "run":
        with rig.spawn([rig.SIDELIGHT, "run", *options, "--", *job], *both, quiet=True) as run:
            yield run.pid
        return
    with rig.spawn(job, rig.JOB_CPU) as target:
        rig.ask(target)
        words: list[rig.Word] = [rig.SIDELIGHT, command, *options, "-p", target.pid]
        with rig.spawn(words, *both, quiet=True) as profiler:
            yield profiler.pid


def reached(path: Path, runs: bool) -> float:
    """The wall clock at the last sample on a CPU, or at the last record if nothing runs."""
    summary = summary_of(path)
    seconds = summary["duration_seconds"]
    if runs:
        seconds = max(map(float, re.findall(r" (\d+\.\d+): ", report(path, "perf-script"))))
    return float(summary["start_unix_seconds"] + seconds)


def measure_lag(command: str, code: str) -> tuple[list[float], float, float]:
    """The sorted lags at random moments; the share of a core used; the bytes a second."""
    moments = random.Random(1)
    with rig.scratch() as folder:
        path = folder / "profile.slr"
        output: list[rig.Word] = ["-i", "-n", "-o", path] if command == "record" else ["-o", folder]
        with recording(command, [rig.python("3.12"), "-c", code], *output) as leader:
            time.sleep(1.5)
            pid = footprint.only_child(leader) if command == "run" else leader
            used = rig.cpu_seconds(pid)
            looks = []
            for _ in range(LOOKS):
                time.sleep(moments.uniform(0, 2 * LAG_SECONDS / LOOKS))
                looks.append((path.stat().st_size, time.time()))
            used = rig.cpu_seconds(pid) - used
        data = path.read_bytes()
        ends = {}
        for size in {size for size, _ in looks}:
            (folder / "part.slr").write_bytes(data[:size])
            ends[size] = reached(folder / "part.slr", SPIN in code)
    (first_size, began), (last_size, ended) = looks[0], looks[-1]
    lags = sorted(now - ends[size] for size, now in looks)
    return lags, used / (ended - began), (last_size - first_size) / (ended - began)


def lag() -> list[Verdict]:
    jobs = {"one running": SPIN, "one running, 160 asleep": f"{CROWD}\n{SPIN}", "one asleep": IDLE}
    cases = [("run", name) for name in jobs] + [("watch", "one running"), ("record", "one running")]
    rows, worst = [], 0.0
    for command, name in cases:
        lags, share, growth = measure_lag(command, jobs[name])
        late = lags[len(lags) * 99 // 100]
        worst = worst if command == "record" else max(worst, late)
        figures = [f"{1000 * it:.0f} ms" for it in (lags[len(lags) // 2], late)]
        rows.append([f"`{command}`", name, *figures, f"{share:.2%}", f"{growth / KIB:.1f} KiB/s"])
    rig.show_table(
        "How far the recording on disk is behind",
        ["Command", "Threads", "Median", "99th percentile", "Of a core", "Growth"],
        rows,
    )
    claim = "The recording within 50 ms of the present, 99th percentile"
    return [Verdict(claim, f"{1000 * worst:.0f} ms", worst <= 0.05)]


def kill_once(command: str, options: Sequence[rig.Word], moment: float) -> tuple[bool, bool]:
    """Whether the recording opens, and whether it had been compacted."""
    job: list[rig.Word] = [rig.python("3.12"), rig.TARGETS / "varied.py", 100]
    with rig.scratch() as folder:
        path = folder / "profile.slr"
        with recording(command, job, "-r", 5000, "-o", folder, *options) as pid:
            while not path.exists():
                time.sleep(0)
            time.sleep(moment)
            os.killpg(pid, signal.SIGKILL)
        try:
            report(path, "html")
            return True, any(it["kind"] == "compacted" for it in summary_of(path)["findings"])
        except subprocess.CalledProcessError:
            return False, False


def kills() -> list[Verdict]:
    moments = random.Random(1)
    cases = [(command, it) for command in ("run", "watch") for it in ((), ("--max-size", "64K"))]
    rows, opened = [], 0
    for command, options in cases:
        # Squaring crowds the moments at the start, when the file has least in it.
        times = [1.5 * moments.random() ** 2 for _ in range(KILLS // len(cases))]
        results = [kill_once(command, options, it) for it in times]
        opens, compacted = (sum(column) for column in zip(*results, strict=True))
        opened += opens
        rows.append(
            [f"`{' '.join([command, *options])}`", *map(str, (len(times), opens, compacted))]
        )
    rig.show_table("`kill -9` at random moments", ["Command", "Kills", "Opened", "Compacted"], rows)
    claim = f"`kill -9` at {KILLS} random moments leaves a recording that opens"
    return [Verdict(claim, f"{opened} times", opened == KILLS)]


def compaction() -> list[Verdict]:
    job: list[rig.Word] = [rig.python("3.12"), rig.TARGETS / "varied.py", 1000]
    limit, seconds = MIB, 60
    largest = memory = last = compactions = 0
    with (
        rig.scratch() as folder,
        recording("run", job, "-r", 2000, "-o", folder, "--max-size", limit) as pid,
    ):
        time.sleep(1)
        recorder = footprint.only_child(pid)
        for _ in range(seconds * 200):
            size = (folder / "profile.slr").stat().st_size
            compactions += size < last
            largest, last = max(largest, size), size
            memory = max(memory, footprint.anonymous_bytes(recorder))
            time.sleep(0.005)
    rig.show_table(
        f"`run -r 2000 --max-size 1M` for {seconds} s, on a varied job",
        ["Compactions", "Largest size", "Recorder's peak anonymous memory"],
        [[str(compactions), f"{largest / KIB:.0f} KiB", f"{memory / MIB:.1f} MiB"]],
    )
    met = compactions > 0 and largest <= limit
    return [Verdict("The recording stays within `--max-size 1M`", f"{largest / KIB:.0f} KiB", met)]
