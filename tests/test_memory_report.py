"""What `report` makes of recorded memory: verdicts, inferences, trends and merges."""

import json
import math
import random

import pytest

from harness import call
from reports import HOST, HOSTILE_NAMES, JOB, LOAD, MAIN, MIB, MODULE, begin
from slr import MILLISECOND, SECOND, Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

GIB = 1 << 30
TMPFS = {
    "limit_bytes": 2 * GIB,
    "at_limit": 1,
    "cause": "tmpfs",
    "anon_bytes": 300 * MIB,
    "shmem_bytes": 1740 * MIB,
    "held_bytes": 2040 * MIB,
    "folder": "/dev/shm",
    "origin": "main (job.py:3)\ndownload (fast.py:88)",
    "victim.pid": 7,
    "victim.command": "python train.py",
    "culprit.pid": 9,
    "culprit.command": "tar -xf code.tgz",
    "culprit.bytes": 1740 * MIB,
    "file.0.path": "/dev/shm/weights.bin",
    "file.0.bytes": GIB,
}


def job(levels=(), limit=2 * GIB, outcome=None, rank=None):
    """`levels` are pairs of seconds and MiB held."""
    writer = begin()
    labels = {**HOST, "rank": rank} if rank else HOST
    writer.event(0, "process", {"ppid": 1}, {**JOB, **labels})
    writer.sample(0, [MODULE, LOAD], {**MAIN, **labels})
    writer.counter(0, "memory.limit_bytes", limit, HOST)
    for seconds, held in levels:
        writer.counter(int(seconds * SECOND), "memory.held_bytes", int(held * MIB), HOST)
    if outcome:
        writer.event(int(max([0, *dict(levels)]) * SECOND), "outcome", outcome)
    return writer


def summary_of(sidelight, *paths):
    return json.loads(call(sidelight, "report", *paths, "-f", "json").stdout)


def found(summary, kind):
    return [finding["text"] for finding in summary["findings"] if finding["kind"] == kind]


def test_a_verdict(sidelight, tmp_path):
    writer = job([(41, 2040)], outcome={"kind": "oom_killed", "signal": 9})
    writer.event(41 * SECOND, "oom_kill", TMPFS, HOST)
    summary = summary_of(sidelight, writer.save(tmp_path / "a.slr"))
    assert found(summary, "oom_kill") == [
        "Killed at the 2.0 GiB limit after 41.0 s. The OOM killer took `python train.py` (pid 7). "
        "1.7 GiB was files in /dev/shm, written by `tar -xf code.tgz` (pid 9), started from "
        "download (fast.py:88). The largest: /dev/shm/weights.bin (1.0 GiB). Files on tmpfs count "
        "as memory: put them on a disk, or allow for them in the limit."
    ]
    (kill,) = summary["memory"]["oom_kills"]
    assert kill["stack"] == ["main (job.py:3)", "download (fast.py:88)"]
    assert (kill["victim_pid"], kill["culprit_pid"], kill["cause"]) == (7, 9, "tmpfs")
    assert kill["levels"]["dirty_bytes"] is None


@pytest.mark.parametrize(
    ("last", "outcome", "expected", "finding"),
    [
        ({"imminent": 1}, None, "oom_killed", "oom_kill"),
        ({}, None, "cut_short", "memory_low"),
        ({"eased": 1}, None, "cut_short", None),
        ({"imminent": 1}, {"kind": "running"}, "running", "memory_low"),
        ({"imminent": 1}, {"kind": "signaled", "signal": 9}, "signaled", None),
        ({"imminent": 1}, {"kind": "exited", "exit_code": 0}, "exited", None),
    ],
)
def test_only_the_last_shortage_of_a_cut_recording_implies_a_kill(
    sidelight, tmp_path, last, outcome, expected, finding
):
    writer = job([(9, 2040)], outcome=outcome)
    writer.event(5 * SECOND, "memory_low", {**TMPFS, "imminent": 1}, HOST)
    writer.new_segment()
    writer.event(9 * SECOND, "memory_low", {**TMPFS, **last}, HOST)
    path = writer.save(tmp_path / "a.slr")
    call(sidelight, "report", path, "-o", tmp_path / "copy.slr")
    for summary in summary_of(sidelight, path), summary_of(sidelight, tmp_path / "copy.slr"):
        assert summary["outcome"]["kind"] == expected
        assert [it["kind"] for it in summary["findings"]] == [finding] * bool(finding)
        kills = summary["memory"]["oom_kills"]
        assert [it["inferred"] for it in kills] == [True] * (expected == "oom_killed")
        assert all(it.startswith("Probably killed") for it in found(summary, "oom_kill"))


SHAPES = {
    "line": (lambda t: 100 + 5 * t, True),
    "saw on a slope": (lambda t: 100 + 5 * t + 200 * (t % 3) / 3, True),
    "late leak": (lambda t: 100 + 10 * max(t - 45, 0), True),
    "freed at the end": (lambda t: 100 + 5 * t if t < 99 else 20, True),
    "seen while it frees": (lambda t: 100 + 5 * t if t < 97 else 480 if t < 99 else 20, True),
    "freed slowly": (lambda t: min(100 + 5 * t, 560 - 68 * (t - 92)), True),
    "last seen while it frees": (lambda t: 100 + 5 * t if t < 97 else 480, True),
    "levelled off, and freed": (lambda t: 100 + 5 * min(t, 75) if t < 99 else 20, False),
    "flat": (lambda t: 500, False),
    "saw": (lambda t: 100 + 900 * (t % 7) / 7, False),
    "one step": (lambda t: 100 + 900 * (t > 80), False),
    "warm-up": (lambda t: 1000 * (1 - math.exp(-t / 10)), False),
    "levelled off": (lambda t: 100 + 5 * min(t, 75), False),
    "slight": (lambda t: 1000 + t / 10, False),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_steady_growth(sidelight, tmp_path, shape):
    held, grows = SHAPES[shape]
    noise = random.Random(1)
    levels = [(step / 10, held(step / 10) + noise.uniform(0, 2)) for step in range(1001)]
    writer = job(levels, outcome={"kind": "exited", "exit_code": 0})
    writer.sample(90 * SECOND, [MODULE, LOAD], MAIN, 0, metric=2, weight=300 * MIB, duration=0)
    texts = found(summary_of(sidelight, writer.save(tmp_path / "a.slr")), "memory_growth")
    assert len(texts) == grows, texts
    if shape == "line":
        assert "by 5.0 MiB a second" in texts[0] and "mostly in load (train.py:14)" in texts[0]
        assert "At that rate 4 min " in texts[0] and "left to the 2.0 GiB limit" in texts[0]


def test_imports_are_no_leak(sidelight, tmp_path):
    writer = job([(step, 100 + 5 * step) for step in range(100)], outcome={"kind": "exited"})
    stack = [MODULE, Frame("_find_and_load"), LOAD]
    writer.sample(90 * SECOND, stack, MAIN, 0, metric=2, weight=300 * MIB, duration=0)
    assert summary_of(sidelight, writer.save(tmp_path / "a.slr"))["findings"] == []


def test_a_merge_has_every_kill_and_the_largest_peak(sidelight, tmp_path):
    for rank in range(1, 13):
        writer = job([(1, 100 * rank)], outcome={"kind": "exited", "exit_code": 0}, rank=rank)
        if rank > 2:
            writer.event(SECOND, "oom_kill", TMPFS, HOST)
        writer.save(tmp_path / f"{rank:02}.slr")
    summary = summary_of(sidelight, tmp_path)
    assert summary["memory"]["peak"]["held_bytes"] == 1200 * MIB
    assert [it["recording"][-6:] for it in summary["memory"]["oom_kills"]] == [
        f"{rank:02}.slr" for rank in range(3, 13)
    ]
    texts = found(summary, "oom_kill")
    assert texts[0].startswith("rank 3: Killed at") and "10 OOM kills in all" in texts[-1]
    healthy = summary_of(sidelight, tmp_path / "01.slr", tmp_path / "02.slr")
    assert healthy["memory"]["suggested_limit_bytes"] == 256 * MIB


def test_nonsense_in_a_case_harms_nothing(sidelight, tmp_path):
    chance = random.Random(2)
    keys = [*TMPFS, "growth_stack", "growth_bytes", "peers", "peer_bytes", "copied_bytes", "rate"]
    keys += ["holder.0.pid", "holder.0.bytes", "victim.stack", "culprit.stack", "dirty_bytes"]
    values = [*HOSTILE_NAMES, "", "/", "\n", "/a " * 900, -5, 0, 1, 2**63 - 1, 2**64]
    for number in range(6):
        writer = job([(0, 2**35), (2**32, 0)])
        writer.event(
            0, "cpu_throttling", dict.fromkeys(("periods", "throttled_periods"), 2**63 - 1)
        )
        for kill in range(8):
            case = {key: chance.choice(values) for key in keys if chance.random() < 0.8}
            case["cause"] = chance.choice(["heap", "tmpfs", "dirty_pages", "kernel", "new"])
            writer.event(kill * MILLISECOND, "oom_kill", case, HOST)
        writer.event(SECOND, "memory_low", case, HOST)
        path = writer.save(tmp_path / f"{number}.slr")
        assert len(summary_of(sidelight, path)["memory"]["oom_kills"]) == 8
        assert "\x1b" not in call(sidelight, "report", path).stdout
