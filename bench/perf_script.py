"""perf as a peer, and the text of `perf script`, in which Sidelight gives its samples too."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import rig
from profilers import RAW_FRAME, Profiler, Request
from rig import Word

KERNEL = "[kernel.kallsyms]"
HEADING = re.compile(r".* (\d+\.\d+): ")
FRAME = re.compile(r"\s+[0-9a-f]+ (.*?)(?:\+0x[0-9a-f]+)? \(([^()]*)\)")


@dataclass(frozen=True)
class Frame:
    name: str
    module: str  # For Python, the file and the line.

    @property
    def library(self) -> str | None:
        is_native = re.fullmatch(r"/[^:]*|\[(vdso|kernel\.kallsyms)\]", self.module)
        return self.module.rpartition("/")[2] if is_native else None


@dataclass(frozen=True)
class Sample:
    seconds: float
    frames: list[Frame]  # Root first.


def parse(text: str) -> list[Sample]:
    samples = []
    for block in text.split("\n\n"):
        heading, *lines = block.strip("\n").split("\n")
        if time := HEADING.match(heading):
            frames = (FRAME.fullmatch(line) for line in reversed(lines))
            samples.append(Sample(float(time[1]), [Frame(m[1], m[2]) for m in frames if m]))
    return samples


def record_command(r: Request) -> list[Word]:
    sampling: list[Word] = ["-e", "cpu-clock", "-F", r.rate, "--call-graph", "dwarf"]
    # It would copy every library into a cache in the home folder.
    output: list[Word] = ["--no-buildid-cache", "-o", r.output]
    return ["perf", "record", *sampling, *output, "-p", r.pid, "--", "sleep", r.seconds]


def script_command(data: Path, inlined: bool = False) -> list[Word]:
    """By default it gives inlined calls, as we do, but from addr2line and at a high cost."""
    return ["perf", "script", *([] if inlined else ["--no-inline"]), "-i", data]


def output_of(command: list[Word]) -> str:
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def read_recording(path: Path, view: str = "cpu") -> list[Sample]:
    report: list[Word] = [rig.SIDELIGHT, "report", path, "--view", view]
    return parse(output_of([*report, "-f", "perf-script", "-o", "-"]))


def perf() -> Profiler:
    """Its stacks are left out: this is for what it takes from the job."""

    def convert(data: Path) -> str:
        return "sample 1\n" * output_of(["perf", "script", "-F", "tid", "-i", data]).count("\n")

    return Profiler("perf record --call-graph dwarf", record_command, RAW_FRAME, convert=convert)
