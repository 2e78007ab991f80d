"""What `report` takes to merge the recordings of many workers."""

from __future__ import annotations

import json
import statistics
import subprocess
from pathlib import Path

import rig
from rig import Verdict

ROUNDS = 3
MIB = 1 << 20
HEADER_SIZE = 12


def record_rank(folder: Path) -> bytes:
    path = folder / "rank.slr"
    job: list[rig.Word] = [rig.python("3.12"), rig.TARGETS / "varied.py", 2]
    command: list[rig.Word] = [rig.SIDELIGHT, "record", "--idle", "-o", path, "--", *job]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return path.read_bytes()


def spread(folder: Path, recording: bytes, workers: int, repeats: int) -> Path:
    """A recording's segments stand alone, so repeating them adds samples and no stacks."""
    folder = folder / f"{workers}x{repeats}"
    folder.mkdir()
    for worker in range(workers):
        (folder / f"{worker}.slr").write_bytes(recording + recording[HEADER_SIZE:] * (repeats - 1))
    return folder


def merge(folder: Path, form: str) -> tuple[float, float]:
    """Seconds, and the peak resident size in MiB."""
    peak = folder.parent / "peak"
    report: list[rig.Word] = [rig.SIDELIGHT, "report", folder, "-f", form, "-o", "/dev/null"]
    seconds, _ = rig.timed(["time", "-f", "%M", "-o", peak, *report], rig.PROFILER_CPU)
    return seconds, int(peak.read_text()) * 1024 / MIB


def merging() -> list[Verdict]:
    with rig.scratch() as scratch:
        recording = record_rank(scratch)
        summary = rig.timed([rig.SIDELIGHT, "report", scratch, "-f", "json"], rig.PROFILER_CPU)[1]
        samples = json.loads(summary)["samples"]["kept"]
        cases = [(100, 1), (1000, 1), (100, 10)]
        folders = {case: spread(scratch, recording, *case) for case in cases}
        keys = [(form, case) for form in ("flamegraph", "json") for case in cases]
        rounds = [[merge(folders[case], form) for form, case in keys] for _ in range(ROUNDS)]
    runs = dict(zip(keys, zip(*rounds, strict=True), strict=True))
    seconds = {key: statistics.median(run[0] for run in runs[key]) for key in keys}
    memory = {key: max(run[1] for run in runs[key]) for key in keys}
    rig.show_table(
        f"Merging copies of one recording, as the median of {ROUNDS} runs",
        ["Format", "Recordings", "Samples", "Time", "Peak resident size"],
        [
            [
                f"`{form}`",
                f"{case[0]:,}",
                f"{case[0] * case[1] * samples:,}",
                f"{seconds[form, case]:.2f} s",
                f"{memory[form, case]:.1f} MiB",
            ]
            for form, case in keys
        ],
    )
    forms = {form for form, _ in keys}
    growth = max(seconds[form, (1000, 1)] / seconds[form, (100, 1)] for form in forms)
    more = max(memory[form, (100, 10)] - memory[form, (100, 1)] for form in forms)
    return [
        Verdict(
            "1,000 recordings merge in 11 times the time of 100", f"{growth:.1f}", growth <= 11
        ),
        Verdict("Ten times the samples merge within 1 MiB more", f"{more:.1f} MiB", more <= 1),
    ]
