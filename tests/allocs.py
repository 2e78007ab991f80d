"""What the tests of the library for --alloc share."""

import functools
import subprocess
from collections import Counter

import pytest

import slr
from harness import TARGETS, call

MIB = 1 << 20
JOB = TARGETS / "allocating.py"
EXACT = "--alloc=exact"


def run(sidelight, folder, *arguments, **options):
    """`run`'s result, with the recording as `recording`."""
    result = call(sidelight, "run", "-o", folder / "out", *arguments, **options)
    result.recording = slr.read(folder / "out/profile.slr")
    return result


def held_by(recording):
    """The bytes that leaked, under the name of each function in their stacks."""
    held = Counter()
    for stack, size in recording.alive().items():
        held.update(dict.fromkeys((frame.name for frame in stack), size))
    return held


def through_qsort(recording):
    """The stack of the scene `native`, once its libraries' names have been read; or None."""
    for it in recording.samples:
        kinds = [frame.kind for frame in it.stack]
        if it.metric == slr.ALLOCATED and "compare" in it.names and slr.MARKER not in kinds:
            callers = it.names[it.names.index("native") : it.names.index("compare")]
            if kinds[-1] == slr.NATIVE and any("qsort" in name for name in callers):
                return it.stack
    return None


def notes(recording):
    found = [event.attributes for event in recording.events_of("note")]
    return {it["kind"]: it["text"] for it in found if it["kind"].startswith("alloc")}


@pytest.fixture(scope="session")
def compiled(program, tmp_path_factory):
    """compiled(source, *flags) builds one of tests/targets, and gives the result's path."""

    @functools.cache
    def build(source, *flags):
        path = tmp_path_factory.mktemp("built") / source.partition(".")[0]
        compiler = program("c++" if source.endswith(".cpp") else "cc")
        command = [compiler, "-O1", "-w", "-D_GNU_SOURCE", "-pthread", TARGETS / source, *flags]
        subprocess.run([*command, "-o", path], check=True)
        return path

    return build


@pytest.fixture(scope="session")
def alloc_plugin(compiled):
    return compiled("allocators.cpp", "-shared", "-fPIC")
