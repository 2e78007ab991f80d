"""What must hold of any stack of the programs in tests/targets/java."""

import functools
import itertools

import slr
from rigs.jdks import SOURCES

UNKNOWN = "<unknown>"


@functools.cache
def source_of(file):
    return ["", *(SOURCES / file).read_text().splitlines()]


def is_own(frame):
    return frame.kind == slr.JAVA and frame.name.startswith("demo.") and frame.line


def impossible_calls(recording):
    """The calls of one of the program's methods by another, at a line that does not name it."""
    found = set()
    for stack in {sample.stack for sample in recording.samples}:
        for caller, callee in itertools.pairwise(stack):
            if not (is_own(caller) and callee.kind == slr.JAVA and callee.name.startswith("demo.")):
                continue
            method = callee.name.rpartition(".")[2]
            line = source_of(caller.short_file)[caller.line]
            if method.isidentifier() and f"{method}(" not in line:
                found.add((caller.name, caller.line, callee.name))
    return found


def of_main(recording):
    return [it for it in recording.samples if it.labels.get("thread") == "main" and it.running]


def total(samples):
    return sum(sample.count for sample in samples)


def has_run(sample, *names):
    """Whether these frames follow each other."""
    return ";".join(("", *names, "")) in ";".join(("", *sample.names, ""))


def check_mixed(recording, least=0.97):
    samples = of_main(recording)
    cut = [it for it in samples if it.stack[0].name != "demo.Mixed.main"]
    assert total(cut) <= (1 - least) * total(samples), {it.names for it in cut}
    assert not {it.names for it in cut if it.stack[0].kind != slr.MARKER}
    assert not impossible_calls(recording)
