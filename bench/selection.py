"""How finding a job scales with the processes in sight, in a PID namespace of our own."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys

import rig
from rig import Verdict

SIZES = (200, 2000)
PYTHON_SHARE = 20  # One process in this many is Python.
REPEATS = 15
COMMANDS: dict[str, list[rig.Word]] = {
    "`sidelight ps`": [rig.SIDELIGHT, "ps"],
    "`sidelight dump --match`": [rig.SIDELIGHT, "dump", "--match", "needle$"],
    "`ps aux`": ["ps", "aux"],
}


def cpu_of(command: list[rig.Word]) -> float:
    """Not its length: `sidelight ps` also sleeps, to measure the processes' CPU."""
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime


def measure_inside() -> None:
    """As the namespace's first process, whose end is that of all the others."""
    sleeper = [str(rig.python("3.12")), "-uSc", "import time; print(); time.sleep(10**6)"]
    results = []
    started: list[subprocess.Popen[bytes]] = []
    for size in SIZES:
        for number in range(len(started), size):
            if number % PYTHON_SHARE:
                started.append(subprocess.Popen(["sleep", "1000000"]))
                continue
            name = "hay" if number else "needle"
            started.append(python := subprocess.Popen([*sleeper, name], stdout=subprocess.PIPE))
            assert python.stdout and python.stdout.readline()
        rounds = [[cpu_of(command) for command in COMMANDS.values()] for _ in range(REPEATS)]
        results.append([statistics.median(times) for times in zip(*rounds, strict=True)])
    print(json.dumps(results))


def selection() -> list[Verdict]:
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    unshare = ["unshare", *user, "--pid", "--fork", "--mount-proc", "--kill-child"]
    few, many = json.loads(subprocess.check_output([*unshare, sys.executable, __file__]))
    rig.show_table(
        f"CPU time to find a job, where one process in {PYTHON_SHARE} is Python",
        ["Command", *(f"{size:,} processes" for size in SIZES), "Growth"],
        [
            [name, f"{1000 * small:.1f} ms", f"{1000 * large:.1f} ms", f"{large / small:.1f} times"]
            for name, small, large in zip(COMMANDS, few, many, strict=True)
        ],
    )
    growth = max(large / small for small, large in zip(few[:2], many[:2], strict=True))
    claim = "Ten times the processes cost `ps` and selection at most 12 times as much"
    return [Verdict(claim, f"{growth:.1f} times", growth <= 12)]


if __name__ == "__main__":
    measure_inside()
