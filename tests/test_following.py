"""Processes and threads as they come and go."""

import contextlib
import json
import os
import shlex
import signal
import subprocess

import pytest

import slr
from harness import (
    TARGETS,
    Job,
    Recorder,
    call,
    children_of,
    count,
    recorded_so_far,
    started,
    wait_for,
)


def having(name):
    return lambda so_far: [s for s in so_far.samples if name in s.names and s.running]


@contextlib.contextmanager
def followed(sidelight, python, folder, *options):
    """family.py, once it is being sampled."""
    with (
        started(python, "family.py") as job,
        Recorder(sidelight, folder, "-p", job.pid, "-i", *options) as recorder,
    ):
        recorder.until(lambda so_far: so_far.events_of("process"))
        yield job, recorder


@pytest.mark.sanitized
def test_children_of_every_kind(sidelight, python, tmp_path):
    def below(recording, kind):
        return [s for s in having(kind)(recording) if s.labels["pid"] != str(job.pid)]

    kinds = ["forked", "forked_in_c", "spawned", "through_shells", "forked_from_thread"]
    with followed(sidelight, python, tmp_path, "-s") as (job, recorder):
        for kind in kinds:
            job.ask(kind)
        recorder.until(lambda so_far: len({s.labels["pid"] for s in below(so_far, "forked")}) >= 2)
        recorder.until(lambda so_far: all(below(so_far, kind) for kind in kinds[:-1]))
        recording = recorder.finish()

    parents = {e.labels["pid"]: e.attributes["ppid"] for e in recording.events_of("process")}
    for kind, generations in [("forked_in_c", 1), ("spawned", 1), ("through_shells", 3)]:
        sample = below(recording, kind)[-1]
        pid = sample.labels["pid"]
        assert sample.labels["tid"] == pid
        for _ in range(generations):
            pid = parents[pid]
        assert pid == str(job.pid)


def test_children_are_left_alone_without_the_flag(sidelight, one_python, tmp_path):
    with followed(sidelight, one_python, tmp_path) as (job, recorder):
        job.ask("forked")
        already = count(recorder.so_far())
        recorder.until(lambda so_far: count(so_far) > already + 100)
        assert {s.labels["pid"] for s in recorder.finish().samples} == {str(job.pid)}


def test_exec_through_a_shell(sidelight, python, tmp_path):
    with followed(sidelight, python, tmp_path) as (job, recorder):
        job.ask("replaced")
        recorder.until(lambda so_far: ("<module>", "replaced") in so_far.stacks(slr.RUNNING))
        recorder.until(lambda so_far: "spin.py" in having("replaced")(so_far)[-1].labels["process"])
        last = recorder.finish().samples[-1]
    assert last.labels["pid"] == str(job.pid)
    assert last.stack[0].file.endswith("spin.py")


def test_short_lived_threads_are_seen_and_named(sidelight, python, tmp_path):
    def twenty_in_a_row(so_far):
        # On a busy machine, a thread can end between its one sample and the look for its name.
        names = {s.labels.get("thread") for s in having("brief")(so_far)} - {None}
        numbers = {int(name.split("-")[1]) for name in names}
        return any(numbers.issuperset(range(first, first + 20)) for first in numbers)

    with followed(sidelight, python, tmp_path, "-r", 500) as (job, recorder):
        job.ask("threads")
        recorder.until(twenty_in_a_row)


def test_a_process_whose_first_thread_has_exited(sidelight, one_python, tmp_path):
    with followed(sidelight, one_python, tmp_path) as (job, recorder):
        job.ask("outlived")
        recorder.until(lambda so_far: sum(s.count for s in having("spin")(so_far)) > 50)
        assert recorder.finish().events_of("outcome")[0].attributes["kind"] == "running"


@pytest.mark.parametrize("threads", [0, 3])
def test_a_process_that_is_slow_to_end_keeps_its_name(sidelight, one_python, tmp_path, threads):
    code = (
        "import mmap, os, threading\n"
        "memory = mmap.mmap(-1, 300 << 20, mmap.MAP_PRIVATE)\n"
        "memory.madvise(mmap.MADV_NOHUGEPAGE)\n"
        "memory[::4096] = b'x' * (len(memory) // 4096)\n"
        f"for _ in range({threads}): threading.Thread(target=threading.Event().wait).start()\n"
        "os._exit(0)\n"
    )
    call(sidelight, "run", "-o", tmp_path, "-r", 1000, "--", one_python, "-c", code)
    (process,) = json.loads((tmp_path / "summary.json").read_text())["processes"]
    assert "import mmap" in process["command"] and process["runtime"].startswith("python 3.")


def test_a_shell_that_starts_python_later(sidelight, one_python, tmp_path):
    spin = shlex.join([str(one_python.path), str(TARGETS / "spin.py")])
    with (
        Job("sh", "-c", f"read go; {spin}; :") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-s") as recorder,
    ):
        recorder.until(lambda so_far: so_far.events_of("process"))
        job.tell()
        recorder.until(having("spin"))
        assert having("spin")(recorder.finish())[0].labels["pid"] == str(children_of(job.pid)[0])


def test_run_follows_orphans(sidelight, one_python, tmp_path):
    family = TARGETS / "family.py"
    with Job(sidelight, "run", "-o", tmp_path, "--", one_python, "-u", family) as job:
        job.hear()
        job.ask("orphaned")
        path = tmp_path / "profile.slr"
        wait_for(lambda: ("<module>", "orphaned") in recorded_so_far(path).stacks(slr.RUNNING))
        job.stdin.close()
        assert job.wait() == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert "orphaned" in [row["function"] for row in summary["hot"]]


def test_several_pids_and_a_threads_id(sidelight, one_python, tmp_path):
    with (
        started(one_python, "spin.py", "first") as first,
        started(one_python, "activities.py", "spin") as second,
    ):
        thread = max(
            map(int, os.listdir(f"/proc/{second.pid}/task")), key=lambda t: t != second.pid
        )
        options = ["-p", hex(first.pid), "-p", thread, "-p", second.pid]
        with Recorder(sidelight, tmp_path, *options) as recorder:
            recorder.until(lambda so_far: having("first")(so_far) and having("spin")(so_far))
            recording = recorder.finish()
    pids = [event.labels["pid"] for event in recording.events_of("process")]
    assert pids == [str(first.pid), str(second.pid)]


def test_threads_in_another_pid_namespace(sidelight, python, program, tmp_path):
    unshare = [program("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a PID namespace")
    with Job(*unshare, python, "-u", TARGETS / "activities.py", "sleep", "spin") as job:
        job.hear()
        (pid,) = children_of(job.pid)
        with Recorder(sidelight, tmp_path, "-p", pid) as recorder:
            recorder.until(having("spin"))
            sample = having("spin")(recorder.finish())[-1]
        assert sample.labels["tid"] in os.listdir(f"/proc/{pid}/task")
        assert sample.labels["thread"] == "spin"


@pytest.mark.parametrize("collected", [False, True])
def test_a_target_that_ends_gives_the_profile_so_far(sidelight, one_python, tmp_path, collected):
    with (
        started(one_python, "spin.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid) as recorder,
    ):
        recorder.until(having("spin"))
        job.send_signal(signal.SIGTERM)
        if collected:
            job.wait()
        assert recorder.wait() == 0
        assert "the target ended" in recorder.stderr.read().decode()
        outcome = recorder.so_far().events_of("outcome")[0].attributes
    # Once its parent has collected it, only a recent kernel still tells how it ended.
    assert outcome == {"kind": "signaled", "signal": "15"} or (
        collected and outcome == {"kind": "exited"}
    )
    assert "spin" in call(sidelight, "report", recorder.path).stdout


@pytest.mark.sanitized
def test_a_long_recording_goes_on_in_new_segments(sidelight, one_python, tmp_path):
    code = (
        "import threading, time\n"
        "def rest(): time.sleep(3600)\n"
        "threading.Thread(target=rest, name='resting').start()\n"
        "for n in range(10**9):\n"
        "    name = f'f{n}_' + 'x' * 3000\n"
        "    exec(f'def {name}(end):\\n while time.time() < end: pass\\n'\n"
        "         f'{name}(time.time() + 0.001)')\n"
    )
    with (
        Job(one_python, "-c", code) as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-i", "-r", 2000) as recorder,
    ):
        recorder.until(lambda so_far: so_far.segments >= 3)
        recording = recorder.finish()
    assert len(recording.events_of("start")) == recording.segments
    resting = [s for s in recording.samples if s.labels.get("thread") == "resting"]
    assert resting[-1].names[-1] == "rest"
    ticks = sum(s.count for s in recording.samples if s.labels.get("thread") == "MainThread")
    # A tick that we are too late for costs the sleeper its sample, but not a thread with a timer.
    rested = sum(s.count for s in resting)
    assert 0.8 * ticks - recording.lost()["late"] <= rested <= 1.2 * ticks
    assert rested >= 0.4 * ticks
    summary = json.loads(call(sidelight, "report", recorder.path, "-f", "json").stdout)
    assert len(summary["processes"]) == 1
    assert summary["samples"]["kept"] == count(recording)
