"""A real program, black on the standard library: do we and py-spy name the same functions?"""

from __future__ import annotations

import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import rig
from profilers import Stacks, py_spy, sidelight
from rig import Verdict

FILES = 50
ROWS = 10


def own_shares(stacks: Stacks) -> dict[str, float]:
    """py-spy has no qualified names, and counts a collection as its caller's."""
    leaves: Counter[str] = Counter()
    for stack, count in stacks.items():
        name = next(name for name, _ in reversed(stack) if name != "<gc>")
        leaves[name.rpartition(".")[2]] += count
    return {name: count / stacks.total() for name, count in leaves.most_common()}


def real() -> list[Verdict]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:FILES]
    # One file after another, in this process: black's own command would start a pool of workers.
    script = (
        "import black, sys\n"
        "for path in sys.argv[1:]: black.format_str(open(path).read(), mode=black.Mode())"
    )
    subprocess.run([sys.executable, "-c", "import black; assert not black.COMPILED"], check=True)
    found = {}
    for profiler in (sidelight("--engine", "preempt"), py_spy()):
        with rig.spawn([sys.executable, "-c", script, *files], rig.JOB_CPU) as job:
            found[profiler.name] = profiler.sample(job.pid, 200, 600)
    ours, theirs = map(own_shares, found.values())
    hottest = sorted(
        {*list(ours)[:ROWS], *list(theirs)[:ROWS]}, key=lambda name: -ours.get(name, 0)
    )
    rig.show_table(
        f"Own time in black, formatting {FILES} modules",
        ["Function", *(f"{name}, of {stacks.total():,} samples" for name, stacks in found.items())],
        [
            [f"`{name}`", f"{ours.get(name, 0):.1%}", f"{theirs.get(name, 0):.1%}"]
            for name in hottest
        ],
    )
    gap = 100 * max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in hottest)
    return [
        Verdict(
            "black: the hottest functions agree with py-spy's within 3 points",
            f"{gap:.1f} at most",
            gap <= 3,
        )
    ]
