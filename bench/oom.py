"""How often the verdict on a real OOM kill is right, and that a healthy job gets none."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import rig

RUNS = int(os.environ.get("OOM_RUNS", "20"))
WANTED = 0.95


def helpers() -> tuple[Any, Any]:
    """The cases and the cgroups are the tests' own."""
    sys.path.insert(0, str(rig.ROOT / "tests"))
    return __import__("ooms"), __import__("cgroups")


def judge(name: str, seed: int, programs: Path, folder: Path) -> Counter[str]:
    """Sidelight is inside the limit, as a container's entrypoint is. Every other run has no BPF."""
    ooms, cgroups = helpers()
    with ooms.drawn(name, seed, programs, folder) as case, rig.scratch() as out:
        group = cgroups.Group(*cgroups.own_memory_cgroup(), case.limit)
        engine = "preempt" if seed % 2 else "auto"
        command = [*group.prefix, rig.SIDELIGHT, "run", "--engine", engine, "-o", out, "--"]
        try:
            with (out / "output").open("w") as output:
                words = [*command, *case.command(rig.python("3.12"))]
                subprocess.run(words, stdout=output, stderr=subprocess.DEVNULL, check=False)
            was_killed = bool(group.kills())
        finally:
            group.remove()
        report = [rig.SIDELIGHT, "report", out / "profile.slr", "-f", "json"]
        summary = json.loads(subprocess.check_output(list(map(str, report))))
        faults = case.faults(summary, (out / "output").read_text())
    if faults:
        print(f"{name}, seed {seed}: {faults}", file=sys.stderr)
    has_stack = bool(summary["memory"]["oom_kills"]) and case.names_stack(summary)
    return Counter(killed=was_killed, right=not faults, stack=has_stack)


def verdicts() -> list[rig.Verdict]:
    ooms, _ = helpers()
    counts: dict[str, Counter[str]] = {}
    with rig.scratch() as folder:
        programs = ooms.build(folder)
        for name in ooms.KILLS + ooms.HEALTHY:
            counts[name] = sum(
                (judge(name, seed, programs, folder) for seed in range(RUNS)), Counter()
            )
    rig.show_table(
        f"Verdicts in {RUNS} runs of each case",
        ["Case", "Killed", "Right", "With the function in its stack"],
        [
            [name, *(str(it[key]) for key in ("killed", "right", "stack"))]
            for name, it in counts.items()
        ],
    )
    worst = min(counts[name]["right"] for name in ooms.KILLS)
    false = sum(RUNS - counts[name]["right"] for name in ooms.HEALTHY)
    return [
        rig.Verdict(
            "the right cause and culprit in 19 of 20 runs of each case",
            f"{worst} of {RUNS} at worst",
            worst >= WANTED * RUNS,
        ),
        rig.Verdict("no false verdict", f"{false} in {RUNS * len(ooms.HEALTHY)}", not false),
    ]
