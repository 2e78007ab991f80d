"""Real recordings of format version 1, as release 0.1.0 wrote them. Every later release must open
them, so they are never regenerated, and what is expected of them here never changes."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest

import slr
from reports import FORMATS, run

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

FOLDER = Path(__file__).parent / "recordings/1"

# The samples kept and lost, the outcome, the engine, and the hottest function with its amount.
FACTS = {
    "allocations": (156, 0, "exited", "preempt", ("spike", 2)),
    "compacted": (10170, 11416, "signaled", "read", ("<module>", 2938)),
    "events": (0, 0, "exited", "bpf", ("touch", 8150)),
    "imported": (8, 0, "unknown", "imported collapsed stacks", ("fit", 5)),
    "java": (724, 38, "running", "bpf", ("demo.Shares.heavy", 19)),
    "merged": (167, 0, "exited", "preempt", None),
    "oom-kill": (63, 1, "oom_killed", "bpf", ("grow", 10)),
    "phases": (30, 0, "exited", "preempt", None),
    "python": (117, 9, "exited", "bpf", ("spin", 18)),
    "sampled-allocations": (156, 0, "exited", "preempt", ("CFUNCTYPE", 1)),
    "superseded": (9635, 10394, "running", "read", ("<module>", 2819)),
    "throttled": (54, 20, "exited", "ptrace", ("<module>", 8)),
    "torn": (167, 238, "cut_short", "preempt", ("<module>", 42)),
}


def report(sidelight, name, *arguments):
    done = run(sidelight, FOLDER / f"{name}.slr", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def summary(sidelight, name):
    return json.loads(report(sidelight, name, "-f", "json"))


def stacks(sidelight, name, *arguments):
    """Each stack as a line of the collapsed format has it, with its amount."""
    lines = report(sidelight, name, "-f", "raw", *arguments).decode().splitlines()
    return {stack: int(amount) for stack, _, amount in (it.rpartition(" ") for it in lines)}


def test_they_are_as_they_were_made():
    sums = [
        f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}" for it in FOLDER.glob("*.slr")
    ]
    assert sorted(sums) == sorted((FOLDER / "SHA256SUMS").read_text().splitlines())
    assert {it.stem for it in FOLDER.glob("*.slr")} == set(FACTS)


def test_they_hold_every_kind():
    recordings = {name: slr.read(FOLDER / f"{name}.slr") for name in FACTS}
    samples = [sample for it in recordings.values() for sample in it.samples]
    frames = {frame for sample in samples for frame in sample.stack}
    assert {it.metric for it in samples} == set(range(8))
    assert all(any(it.flags >> bit & 1 for it in samples) for bit in [*range(9), 15])
    assert {it.kind for it in frames} == set(range(6))
    assert {it.flags for it in frames} >= {slr.LIBRARY, slr.INLINED}
    assert {event.kind for it in recordings.values() for event in it.events} == {
        *("start", "process", "allocations", "process_end", "phase", "outcome"),
        *("oom_kill", "memory_low", "cpu_throttling", "note", "source"),
    }
    assert [name for name, it in recordings.items() if it.torn] == ["torn"]
    assert recordings["superseded"].segments > 2
    assert (FOLDER / "superseded.slr").read_bytes().endswith(slr.block(slr.SUPERSEDED))


@pytest.mark.parametrize("name", FACTS)
def test_the_summary(sidelight, name):
    found = summary(sidelight, name)
    samples = found["samples"]["kept"], sum(found["samples"]["lost"].values())
    hottest = next(((it["function"], it["self"]) for it in found["hot"]), None)
    assert (*samples, found["outcome"]["kind"], found["engine"], hottest) == FACTS[name]


def contents(recording):
    """In a form that does not depend on how records are ordered or segments cut."""
    samples = Counter(
        (
            frozenset(it.labels.items()),
            it.stack,
            it.metric,
            it.flags,
            it.time,
            it.duration,
            it.count,
            it.weight,
        )
        for it in recording.samples
    )
    counters = Counter((*it[:3], frozenset(it.labels.items())) for it in recording.counters)
    events = {
        (it.time, it.kind, frozenset(it.attributes.items()), frozenset(it.labels.items()))
        for it in recording.events
        if "growing" not in it.attributes
    }
    return samples, counters, events


@pytest.mark.parametrize("name", FACTS)
def test_every_record_is_read(sidelight, name):
    rewritten = slr.parse(report(sidelight, name, "-f", "slr"))
    assert contents(rewritten) == contents(slr.read(FOLDER / f"{name}.slr"))


@pytest.mark.parametrize("form", FORMATS)
def test_every_format(sidelight, form):
    assert report(sidelight, "python", "-f", form) and report(sidelight, "compacted", "-f", form)


def test_frames_of_each_language(sidelight):
    python = stacks(sidelight, "python", "--view", "wall")
    assert "task;main (work.py:21);awaits waiter" in python
    assert any("größe (work.py:11)" in it and "(libz.so.1.2.13)" in it for it in python)
    assert any(it.endswith("_[k]") for it in python)
    callers = "demo.Shares.main (Shares.java:29);demo.Shares.both (Shares.java:20)"
    assert f"{callers};demo.Shares.heavy (Shares.java:8)" in stacks(sidelight, "java")
    assert stacks(sidelight, "imported") == {"main;load": 3, "main;fit": 5}


def test_allocations(sidelight):
    leak, spike = (
        "<module> (heap.py:22);leak (heap.py:5)",
        "<module> (heap.py:23);spike (heap.py:9)",
    )
    peak, leaks = (stacks(sidelight, "allocations", "--view", it) for it in ("peak", "leaks"))
    assert (peak[leak], peak[spike]) == (3_000_001, 20_000_001)
    assert leaks[leak] == 3_000_001 and spike not in leaks
    assert summary(sidelight, "sampled-allocations")["allocations"]["estimated"]


def test_the_oom_kill(sidelight):
    memory = summary(sidelight, "oom-kill")["memory"]
    (kill,) = memory["oom_kills"]
    assert (memory["limit_bytes"], kill["cause"]) == (120 << 20, "heap")
    assert kill["culprit_command"] == "python3 -BS hog.py"
    assert kill["growth_stack"] == ["<module> (hog.py:11)", "grow (hog.py:7)"]


def test_labels_phases_and_findings(sidelight):
    labels = {"host": "node", "team": "search", "job": "812", "rank": "0"}
    assert summary(sidelight, "python")["labels"] == labels
    assert [it["name"] for it in summary(sidelight, "phases")["phases"]] == ["imports", "upload"]
    for name, kind in [
        ("throttled", "cpu_throttling"),
        ("compacted", "compacted"),
        ("merged", "unreadable"),
    ]:
        assert kind in [it["kind"] for it in summary(sidelight, name)["findings"]]
