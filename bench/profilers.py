"""How to run each profiler on a pid, and read what it kept."""

from __future__ import annotations

import contextlib
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import rig
from rig import Word

Frame = tuple[str, int]  # The function and the line.
Stacks = Counter[tuple[Frame, ...]]


@dataclass(frozen=True)
class Request:
    pid: int
    rate: int
    seconds: int
    output: Path


@dataclass(frozen=True)
class Profiler:
    name: str
    command: Callable[[Request], list[Word]]
    frame: re.Pattern[str]
    line_is_one_sample: bool = False  # Else a line ends with a count.
    convert: Callable[[Path], str] | None = None  # Makes lines of its output.

    def read(self, output: Path) -> Stacks:
        stacks: Stacks = Counter()
        if not output.exists():
            return stacks
        text = self.convert(output) if self.convert else output.read_text(errors="replace")
        for line, repeats in Counter(self._stack_lines(text)).items():
            stack, _, count = line.rpartition(" ")
            matches = (self.frame.fullmatch(part) for part in stack.split(";"))
            frames = tuple((m["name"], int(m["line"] or 0)) for m in matches if m)
            if frames:
                stacks[frames] += int(count) * repeats
        return stacks

    def _stack_lines(self, text: str) -> Iterator[str]:
        for line in text.splitlines():
            if line and not line.startswith("#"):
                yield line.rpartition(" ")[0] + " 1" if self.line_is_one_sample else line

    @contextlib.contextmanager
    def running(self, request: Request) -> Iterator[rig.Process]:
        """Starts it on its own CPU, and waits for its end on leaving."""
        request.output.unlink(missing_ok=True)
        with rig.spawn(self.command(request), rig.PROFILER_CPU, quiet=True) as process:
            yield process
            process.communicate()

    def sample(self, pid: int, rate: int, seconds: int) -> Stacks:
        with rig.scratch() as folder:
            with self.running(Request(pid, rate, seconds, folder / "stacks")):
                pass
            return self.read(folder / "stacks")


RAW_FRAME = re.compile(r"(?P<name>\S+)(?: \(.*?(?::(?P<line>\d+))?\))?")
COLON_FRAME = re.compile(r"(?![PT]\d|tid:).*:(?P<name>[^:]+):(?P<line>\d+)")


def _like_py_spy(name: str, program: Word, flags: tuple[str, ...]) -> Profiler:
    def command(r: Request) -> list[Word]:
        return [
            program,
            "record",
            *flags,
            "-p",
            r.pid,
            "-r",
            r.rate,
            "-d",
            r.seconds,
            "-f",
            "raw",
            "-o",
            r.output,
        ]

    return Profiler(" ".join([name, *flags]), command, RAW_FRAME)


def sidelight(*flags: str) -> Profiler:
    return _like_py_spy("Sidelight", rig.SIDELIGHT, flags)


def py_spy(*flags: str) -> Profiler:
    return _like_py_spy("py-spy", "py-spy", flags)


def austin() -> Profiler:
    def command(r: Request) -> list[Word]:
        return [
            "austin",
            "-p",
            r.pid,
            "-i",
            max(1, 10**6 // r.rate),
            "-x",
            r.seconds,
            "-o",
            r.output,
        ]

    return Profiler("Austin", command, COLON_FRAME, line_is_one_sample=True)


def tachyon(*flags: str) -> Profiler:
    """With its binary output, which costs it less than half of any other."""
    program = [str(rig.python("3.15")), "-m", "profiling.sampling"]

    def command(r: Request) -> list[Word]:
        limits: list[Word] = ["-r", r.rate, "-d", r.seconds]
        return [*program, "attach", *flags, *limits, "--binary", "-o", r.output, r.pid]

    def convert(output: Path) -> str:
        lines = output.with_suffix(".txt")
        replay = [*program, "replay", "--collapsed", "-o", str(lines), str(output)]
        subprocess.run(replay, check=True, capture_output=True)
        return lines.read_text()

    return Profiler(" ".join(["Tachyon", *flags]), command, COLON_FRAME, convert=convert)
