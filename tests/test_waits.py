"""Why threads wait."""

import json
import mmap
import os
import re
import signal
from collections import Counter

import pytest

import slr
from dumps import dump
from harness import Job, call, record_until, started, state_of, wait_for
from test_stat import throttle, v1_cgroup  # noqa: F401

EPOLL = "epoll_wait" if os.uname().machine == "x86_64" else "epoll_pwait"


def reasons(recording):
    """The samples of threads that were not running, by reason."""
    counts = Counter()
    for sample in recording.samples:
        assert not (sample.running and "wait" in sample.labels)
        if not sample.running:
            counts[sample.labels.get("wait")] += sample.count
    return counts


def record_reason(sidelight, folder, reason, count, *arguments):
    def enough(so_far):
        return reasons(so_far)[reason] >= count

    return record_until(sidelight, folder, enough, "--idle", *arguments)


@pytest.mark.sanitized
def test_each_sleeper_has_its_system_call(sidelight, one_python, tmp_path):
    expected = {name: name for name in ("futex", "recvfrom", "write")}
    expected.update(epoll=EPOLL, MainThread="read")
    with started(one_python, "sleepers.py") as job:

        def settled():
            threads = dump(sidelight, "-p", job.pid)
            return {t["thread_name"]: t["wait"] for t in threads} == expected and threads

        threads = wait_for(settled)
        text = call(sidelight, "dump", "-p", job.pid).stdout
        recording = record_reason(sidelight, tmp_path, "read", 5, "-p", job.pid)
    assert {(s.labels["thread"], s.labels["wait"]) for s in recording.samples} == {
        *expected.items()
    }
    stacks, waits = text.split("\n\n")[1:]
    assert all(re.fullmatch(r'Thread \d+ \(idle\): "\w+"|    .*', s) for s in stacks.split("\n"))
    assert waits.splitlines() == [
        f"Waiting ({thread['wait']}): {thread['os_thread_id']}" for thread in reversed(threads)
    ]


def check_gil(sidelight, python, folder):
    with started(python, "sleepers.py", "gil", env={**os.environ, "PYTHON_GIL": "1"}) as job:
        recording = record_reason(sidelight, folder, "GIL", 20, "-p", job.pid)
    contending = [s for s in recording.samples if s.names[-1] == "contend"]
    # The main thread is in `contend` only once the other has started, and neither takes a lock.
    counts = reasons(slr.Recording(contending))
    assert counts["futex"] <= counts["GIL"] / 4


def test_the_gil_is_told_from_other_locks(sidelight, python, tmp_path):
    check_gil(sidelight, python, tmp_path)


def test_the_gil_under_musl(sidelight, musl_python, tmp_path):
    check_gil(sidelight, musl_python, tmp_path)


def test_a_stopped_job(sidelight, one_python):
    with started(one_python, "spin.py") as job:
        job.send_signal(signal.SIGSTOP)
        wait_for(lambda: state_of(job.pid) == "T")
        assert [thread["wait"] for thread in dump(sidelight, "-p", job.pid)] == ["stopped"]


def test_the_run_queue(sidelight, one_python, tmp_path):
    with started(one_python, "spin.py") as job, started(one_python, "spin.py") as rival:
        for pid in (job.pid, rival.pid):
            os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])
        recording = record_reason(sidelight, tmp_path, "run queue", 20, "-p", job.pid)
    queued = [s for s in recording.samples if s.labels.get("wait") == "run queue"]
    assert {s.flags & (slr.QUEUED | slr.RUNNING) for s in queued} == {slr.QUEUED}


def test_throttling(sidelight, one_python, tmp_path, v1_cgroup):  # noqa: F811
    (v1_cgroup / "cpu.cfs_quota_us").write_text("5000")
    with started(one_python, "spin.py") as job:
        (v1_cgroup / "inner/cgroup.procs").write_text(str(job.pid))
        throttle((v1_cgroup / "cpu.stat").read_text, 2)
        counts = reasons(record_reason(sidelight, tmp_path, "throttled", 100, "-p", job.pid))
    assert counts["throttled"] > counts["run queue"]


def test_the_disk(sidelight, one_python, tmp_path):
    """The checkout is on a disk where the temporary folder may not be."""
    code = f"""if True:
        import os, tempfile
        file = tempfile.TemporaryFile(dir={os.fspath(sidelight.parent)!r})
        print(flush=True)
        while True:
            os.pwrite(file.fileno(), bytes({1024 * mmap.PAGESIZE}), 0)
            os.fsync(file.fileno())
        """
    with Job(one_python, "-c", code) as job:
        job.hear()
        counts = reasons(record_reason(sidelight, tmp_path, "disk", 5, "-p", job.pid, "-r", 500))
    assert counts["fsync"] < counts["disk"]


@pytest.mark.sanitized
def test_a_thread_stays_one_whatever_it_waits_for(sidelight, one_python, tmp_path):
    with started(one_python, "sleepers.py", "alternate") as job:

        def has_both(so_far):
            seen = reasons(so_far)
            return seen[EPOLL] and seen["clock_nanosleep"] + seen["pselect6"] + seen["select"]

        record_until(sidelight, tmp_path, has_both, "--idle", "-p", job.pid)

    def report(*arguments):
        path = tmp_path / "growing.slr"
        return call(sidelight, "report", path, "--view", "wall", "-o", "-", *arguments).stdout

    assert len(json.loads(report("-f", "speedscope"))["profiles"]) == 1
    events = json.loads(report("-f", "chrometrace"))
    assert [event["name"] for event in events if event["ph"] == "B"].count("<module>") == 1
    assert len({line.split(";")[0] for line in report("-f", "raw", "-t").splitlines()}) == 1


@pytest.mark.sanitized
def test_the_summaries_give_each_reasons_share(sidelight, tmp_path):
    main, load = (
        slr.Frame("<module>", "job.py", 9, 1, "job.py"),
        slr.Frame("load", "job.py", 4, 3, "job.py"),
    )
    wait = slr.Frame("wait", "threading.py", 7, 5, "threading.py", flags=slr.LIBRARY)
    writer = slr.Writer()
    for stack, reason, flags, count in [
        ([main, load, wait], "futex", 0, 30),
        ([main, load._replace(line=5), wait], "futex", 0, 30),
        ([main, wait], "futex", 0, 40),
        ([wait], "run\x1bqueue", slr.QUEUED, 75),
        ([main], None, 0, 25),
        ([main], None, slr.RUNNING, 1000),
        ([main], None, slr.TASK, 500),
    ]:
        writer.sample(0, stack, {"tid": "1", **({"wait": reason} if reason else {})}, flags, count)
    path = tmp_path / "waits.slr"
    writer.save(path)

    def report(*options):
        return call(sidelight, "report", path, "-o", "-", *options).stdout

    keys = "reason", "samples", "share", "function", "file", "function_samples"
    assert [tuple(map(it.get, keys)) for it in json.loads(report("-f", "json"))["waits"]] == [
        ("futex", 100, 0.5, "load", "job.py", 60),
        ("run\x1bqueue", 75, 0.375, "wait", "threading.py", 75),
        (None, 25, 0.125, "<module>", "job.py", 25),
    ]
    lines = report("-f", "text").split("\n\n")[-1].splitlines()
    assert lines[0] == "Why threads waited, in 200 of their 1,200 samples:"
    assert lines[2] == "   50.0%       100  futex             load (job.py:3), 60%"
    assert "\x1b" not in lines[3]
    assert lines[4] == "   12.5%        25  not known         <module> (job.py:1), 100%"
    chosen = report("-f", "raw", "--view", "wall", "--where", "wait=futex", "--group-by", "wait")
    assert {line.partition(";")[0].split()[-1].split("=")[-1] for line in chosen.splitlines()} == {
        "futex"
    }
    assert sum(int(line.split()[-1]) for line in chosen.splitlines()) == 100
