"""Collapsed stacks to SVG, beside inferno."""

from __future__ import annotations

import random
import statistics
from pathlib import Path

import rig

INFERNO = rig.ROOT / "build/inferno/inferno-flamegraph"
# A name, the distinct stacks, the distinct frames, and how many runs to take the median of.
INPUTS = [("typical", 2_000, 1_500, 21), ("large", 200_000, 30_000, 3)]


def write_stacks(path: Path, stacks: int, frames: int) -> None:
    """Sorted, as collapsers write them. Each stack branches off an earlier one."""
    generator = random.Random(stacks)
    names = [
        f"function_{index // 3} (package_{index % 40}/module_{index // 30}.py:{index % 900 + 1})"
        for index in range(frames)
    ]
    made = [tuple(generator.choices(names, k=20))]
    while len(made) < stacks:
        base = generator.choice(made)
        kept = min(generator.randint(len(base) // 2, len(base)), 60)
        made.append(base[:kept] + tuple(generator.choices(names, k=generator.randint(1, 14))))
    lines = (f"{';'.join(stack)} {int(generator.paretovariate(1.1))}\n" for stack in made)
    path.write_text("".join(sorted(lines)))


def flamegraph() -> list[rig.Verdict]:
    rows, verdicts = [], []
    for name, stacks, frames, runs in INPUTS:
        with rig.scratch() as folder:
            path = folder / "stacks.txt"
            write_stacks(path, stacks, frames)
            size = path.stat().st_size / 2**20
            commands: dict[str, list[rig.Word]] = {
                "sidelight report -f flamegraph": [rig.SIDELIGHT, "report", "-f", "flamegraph"],
                "inferno-flamegraph": [INFERNO],
                "inferno-flamegraph --no-sort": [INFERNO, "--no-sort"],
            }
            times: dict[str, list[float]] = {program: [] for program in commands}
            boxes = {}
            for _ in range(runs):
                for program, command in commands.items():
                    seconds, picture = rig.timed([*command, path], rig.PROFILER_CPU)
                    times[program].append(seconds)
                    boxes[program] = picture.count("<title>")
        ours, *theirs = medians = [statistics.median(times[program]) for program in commands]
        rows += [
            [
                f"{name}: {stacks:,} stacks, {size:.1f} MiB",
                f"`{program}`",
                f"{median * 1000:.1f} ms",
                f"{median / ours:.2f}",
                f"{boxes[program]:,}",
            ]
            for program, median in zip(commands, medians, strict=True)
        ]
        claim = f"Collapsed stacks to SVG faster than inferno, on a {name} input"
        verdicts.append(rig.Verdict(claim, f"{min(theirs) / ours:.2f} times", ours < min(theirs)))
    rig.show_table("Collapsed stacks to SVG", ["Input", "Program", "Time", "Ratio", "Boxes"], rows)
    return verdicts
