"""--max-size, on live jobs. tests/unit/test_digest.c has crafted recordings."""

import json
import os
import subprocess

import pytest

import slr
from harness import PATIENCE, Job, call, recorded_so_far, wait_for

LIMIT = 64 << 10
# Few stacks, so that the totals fit, in an order that does not compress.
RESTLESS = """
import _random, _thread, os
os.system("echo; read line")
random = _random.Random(1).random
def one(): return random()
def two(): return one() + one()
def spin():
    while True: [one, two][random() < 0.5]()
_thread.start_new_thread(spin, ())
input()
"""
OPTIONS = ("--max-size", "64Ki", "-r", 10000, "--engine", "read")


def totals_of(recording):
    totals = recording.lost()
    for it in recording.samples:
        key = (frozenset(it.labels.items()), it.stack, it.metric, it.flags & ~slr.SUMMED)
        totals[key, "count"] += it.count
        totals[key, "weight"] += it.weight
    return totals


def is_child(command):
    return command.startswith("sh -c")


def processes_so_far(path):
    return recorded_so_far(path).events_of("process")


def await_compaction(path):
    """Gives the last contents of the file that it replaced, and the first of the new one."""
    with path.open("rb") as old:
        wait_for(lambda: os.pread(old.fileno(), 1 << 20, 0).endswith(slr.block(slr.SUPERSEDED)))
        return old.read(), path.read_bytes()


@pytest.mark.sanitized
def test_the_size_holds_and_the_totals_stay_exact(sidelight, one_python, tmp_path):
    path = tmp_path / "profile.slr"
    command = [sidelight, "run", *OPTIONS, "-o", tmp_path, "--", one_python, "-S", "-c", RESTLESS]
    with Job(*command, stderr=subprocess.PIPE) as run:
        wait_for(lambda: any(is_child(it.labels["process"]) for it in processes_so_far(path)))
        run.tell()
        compared = 0
        while compared < 2:
            old, new = await_compaction(path)
            assert max(len(old), len(new)) <= LIMIT
            # Both got the same last blocks, unless we were so slow that this is a later file.
            last = old[-80:-16]
            before, after = slr.parse(old), slr.parse(new[: new.find(last) + len(last)])
            if last in new:
                assert totals_of(after) == totals_of(before)
                assert len(after.samples) < len(before.samples)
                compared += 1
        assert "still running" in call(sidelight, "report", tmp_path).stdout
        (tmp_path / "superseded.slr").write_bytes(old)
        assert "still running" in call(sidelight, "report", tmp_path / "superseded.slr").stdout
        run.tell()
        assert run.wait(PATIENCE) == 0
        assert b"warning" not in run.stderr.read()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["outcome"]["exit_code"] == 0
    assert any(is_child(it["command"]) for it in summary["processes"])
    (note,) = (it["text"] for it in summary["findings"] if it["kind"] == "compacted")
    assert "kept as totals" in note and "did not fit" not in note
    assert not slr.read(path).samples[-1].flags & slr.SUMMED
    assert len(os.listdir(tmp_path)) == 4


def test_it_follows_a_recording_that_was_moved_aside(sidelight, one_python, tmp_path):
    with Job(one_python, "-S", "-c", RESTLESS) as job:
        job.hear()
        job.tell()
        words = ["watch", *OPTIONS, "-p", job.pid, "-o", tmp_path / "a", "--ready-fd", 1]
        with Job(sidelight, *words) as watch:
            watch.hear()
            (tmp_path / "a").rename(tmp_path / "b")
            call(sidelight, "run", "-o", tmp_path / "b", "--", "sh", "-c", "exit 9", status=9)
            await_compaction(tmp_path / "b/profile.slr.1")
    assert slr.read(tmp_path / "b").events_of("outcome")[0].attributes["exit_code"] == "9"
    assert "kept as totals" in call(sidelight, "report", tmp_path / "b/profile.slr.1").stdout


@pytest.mark.parametrize("size", ["", "63K", "100", "-1G", "1X", "1 G", "nan", "1e30", "1MM"])
@pytest.mark.parallel
def test_a_size_that_will_not_do(sidelight, tmp_path, size):
    result = call(sidelight, "run", "--max-size", size, "--", "true", status=2, cwd=tmp_path)
    assert f'--max-size cannot be "{size}"; give 64K or more' in result.stderr


@pytest.mark.parametrize("size", ["65536", "64k", "1.5G", "100MB", "2GiB", "1T"])
@pytest.mark.parallel
def test_the_ways_to_write_a_size(sidelight, tmp_path, size):
    call(sidelight, "run", "--max-size", size, "-o", tmp_path, "--", "true")
    assert slr.read(tmp_path).events_of("outcome")


def test_the_views_of_allocations_survive(sidelight, one_python, tmp_path):
    before = "def spike(): return len(b's' * 70_000_000)\ndef leak(): return b'l' * 9_000_000\n"
    code = f"{before}kept = leak()\nspike()\n{RESTLESS}os._exit(0)"
    options = [*OPTIONS, "--alloc", "-o", tmp_path]
    with Job(sidelight, "run", *options, "--", one_python, "-S", "-c", code) as run:
        run.hear()
        run.tell()
        # The second takes in the digest of the first.
        for _ in range(2):
            await_compaction(tmp_path / "profile.slr")
        run.tell()
        assert run.wait(PATIENCE) == 0

    def megabytes(view, function):
        lines = call(sidelight, "report", tmp_path, "-f", "raw", "--view", view).stdout.splitlines()
        return sum(int(it.split()[-1]) for it in lines if f";{function} (" in it) // 10**6

    found = [[megabytes(view, it) for it in ("spike", "leak")] for view in ("peak", "leaks")]
    assert found == [[70, 9], [0, 9]]
    assert megabytes("allocated", "spike") == 70
