"""Builds small libraries, holds a job inside them, and gives the frames that are seen there."""

import contextlib
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from dumps import dump
from harness import TARGETS, Job, wait_for

SOURCES = TARGETS / "symbols"
UNNAMED = "an offset"
NAMES = ["hidden", "entry"]
EXPORTED = [UNNAMED, "entry"]
NO_BUILD_ID = "-Wl,--build-id=none"
BUILD_ID = "-Wl,--build-id"


def marked(source, *marks):
    """(name, path, line) for each line whose comment is a name, or a (name, comment) pair's."""
    lines = (SOURCES / source).read_text().splitlines()
    found = []
    for mark in marks:
        name, comment = (mark, mark) if isinstance(mark, str) else mark
        ends = (f"/* {comment} */", f"# {comment}")
        line = next(i for i, text in enumerate(lines, 1) if text.endswith(ends))
        found.append((name, str(SOURCES / source), line))
    return found


PLACES = marked("plain.c", "innermost", "between", "hidden", "entry")


@pytest.fixture
def tool(program, tmp_path):
    return lambda name, *words: subprocess.run([program(name), *words], cwd=tmp_path, check=True)


@pytest.fixture
def build(tool, tmp_path):
    def library(*flags, name="libplain.so", source="plain.c", compiler="cc"):
        tool(compiler, "-O2", "-shared", "-fPIC", SOURCES / source, "-o", name, *flags)
        return tmp_path / name

    return library


@pytest.fixture
def split(tool):
    """Moves a library's symbols and DWARF into another file."""

    def move(library, debug, link=True):
        debug.parent.mkdir(parents=True, exist_ok=True)
        tool("objcopy", "--only-keep-debug", library, debug)
        tool("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, library)

    return move


def await_pause(job, threads=1):
    def paused():
        states = [path.read_text() for path in Path(f"/proc/{job.pid}/task").glob("*/wchan")]
        return sum("pause" in state for state in states) >= threads

    wait_for(paused, "pause()")


@pytest.fixture
def visiting(one_python):
    @contextlib.contextmanager
    def visit(*libraries, function="entry", prefix=()):
        with Job(*prefix, one_python, "-u", SOURCES / "visitor.py", function, *libraries) as job:
            job.hear()
            await_pause(job, len(libraries))
            yield job

    return visit


def frames_in(dumped, library):
    """Leaf first."""
    ending = f"/{library.name}"
    frames = [frame for thread in dumped for frame in thread["frames"]]
    return [frame for frame in frames if (frame["module"] or "").endswith(ending)]


def names(frames):
    return [re.sub(r"^lib.*\.so\+0x[0-9a-f]+$", UNNAMED, frame["name"]) for frame in frames]


def places(frames):
    return [(frame["name"], frame["filename"], frame["line"]) for frame in frames]


@pytest.fixture
def look(sidelight, visiting):
    def frames(library, **options):
        with visiting(library, **options) as job:
            return frames_in(dump(sidelight, "--native", "-p", job.pid), library)

    return frames


@pytest.fixture(scope="session")
def by_path(sidelight, program, tmp_path_factory):
    """The executable, without the capabilities that open /proc/PID/map_files."""
    if os.geteuid() != 0:
        return sidelight
    script = tmp_path_factory.mktemp("by_path") / "sidelight"
    drop = f"{program('setpriv')} --bounding-set -all,+sys_ptrace,+dac_override"
    script.write_text(f'#!/bin/sh\nexec {drop} "{sidelight}" "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture(scope="session")
def with_mounts(program):
    """A prefix that runs a shell command in a new mount namespace, and then the job."""
    if os.geteuid() != 0:
        pytest.skip("only root can make mounts")
    unshare = [program("unshare"), "--mount"]
    return lambda script, *more: [*unshare, *more, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def sections(data):
    """{name: (offset of the header, offset, size)}"""
    (table,), (count, names_index) = (
        struct.unpack_from("Q", data, 40),
        struct.unpack_from("HH", data, 60),
    )
    headers = [
        (at, *struct.unpack_from("I20xQQ", data, at)) for at in range(table, table + 64 * count, 64)
    ]
    text = data[headers[names_index][2] :]
    return {text[name:].partition(b"\0")[0].decode(): (at, *span) for at, name, *span in headers}


def replace_section(library, name, contents, flags):
    data = bytearray(library.read_bytes())
    header = sections(data)[name][0]
    struct.pack_into("QQQQ", data, header + 8, flags, 0, len(data), len(contents))
    library.write_bytes(data + contents)
