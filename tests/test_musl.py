"""A Python on musl, whose loader and thread records differ from glibc's."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import slr
from dumps import dump, names
from harness import (
    TARGETS,
    Job,
    await_sleep,
    children_of,
    record_until,
    recorded_so_far,
    started,
    wait_for,
)
from test_stacks import assert_none_impossible, by_leaf, last_stacks, seen

LEAVES = {
    "MainThread": "<module>",
    "spin é": "spin",
    "draw_without_gil é": "draw_without_gil",
    "wait é": "Condition.wait",
}


def outer_ids(pid):
    """From the id that each thread sees to the one that we do."""
    lists = (
        re.search(r"NSpid:(.*)", status.read_text())[1].split()
        for status in Path(f"/proc/{pid}/task").glob("*/status")
    )
    return {int(ids[-1]): int(ids[0]) for ids in lists}


@pytest.fixture(scope="module")
def forking_library(program, tmp_path_factory):
    """After its fork, only musl's own record has the thread's id, as always before Python 3.11."""
    path = tmp_path_factory.mktemp("musl") / "fork_on_signal.so"
    source = TARGETS / "fork_on_signal.c"
    subprocess.run([program("musl-gcc"), "-shared", "-fPIC", source, "-o", path], check=True)
    return path


@pytest.fixture(params=["plain", "forked", "pid namespace", "forked in a pid namespace"])
def job(request, musl_python, program, forking_library):
    """The pid of portable.py, and its threads' ids by name, as they are outside."""
    prefix = []
    if "namespace" in request.param:
        prefix = [program("unshare"), "--user", "--map-root-user", "--pid", "--fork"]
        if subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("cannot make a PID namespace")
    python = ["env", f"LD_PRELOAD={forking_library}", musl_python]
    with Job(*prefix, *python, "-u", TARGETS / "portable.py", *request.param.split()) as job:
        inner = json.loads(job.hear())
        pid = job.pid
        while children := children_of(pid):
            (pid,) = children
        assert "-musl" in Path(f"/proc/{pid}/maps").read_text()
        assert (inner["MainThread"] != pid) == bool(prefix)
        yield pid, {name: outer_ids(pid)[tid] for name, tid in inner.items()}


@pytest.mark.sanitized
def test_dump(sidelight, job):
    pid, ids = job

    def settled():
        threads = {thread["thread_name"]: thread for thread in dump(sidelight, "-p", pid)}
        states = {name: (it["active"], it["owns_gil"]) for name, it in threads.items()}
        assert {name: it["os_thread_id"] for name, it in threads.items()} == ids
        expected = dict.fromkeys(LEAVES, (False, False))
        expected |= {"spin é": (True, True), "draw_without_gil é": (True, False)}
        return states == expected and threads

    threads = wait_for(settled, "each thread to be in its state")
    assert {name: names(thread)[0] for name, thread in threads.items()} == LEAVES


@pytest.mark.parametrize("engine", ["preempt", "read"])
def test_record(sidelight, job, tmp_path, engine):
    def enough(so_far):
        return all(seen(so_far, name, slr.RUNNING) >= 60 for name in ("spin", "draw_without_gil"))

    pid, ids = job
    await_sleep(pid, busy=2)
    options = ["-p", pid, "--idle", "-r", 500, "--engine", engine]
    recording = record_until(sidelight, tmp_path, enough, *options)
    last = {s.labels["thread"]: (int(s.labels["tid"]), s.names[-1]) for s in recording.samples}
    assert last == {name: (ids[name], leaf) for name, leaf in LEAVES.items()}
    states = by_leaf(recording)
    assert states["spin"][True, True] > 3 * states["spin"][True, False]
    assert states["draw_without_gil"][True, False] > 3 * states["draw_without_gil"][True, True]
    assert states["Condition.wait"].most_common(1)[0][0] == (False, False)


def test_stacks_are_what_python_shows(sidelight, musl_python, tmp_path):
    with started(musl_python, "parked.py") as job:
        expected = json.loads(job.ask("stay"))
        job.await_sleep()
        recording = record_until(sidelight, tmp_path, 100, "-p", job.pid, "--idle")
    assert expected.items() <= last_stacks(recording).items()


def test_no_impossible_stack(sidelight, musl_python, tmp_path):
    with started(musl_python, "two_chains.py", "uneven") as job:
        recording = record_until(sidelight, tmp_path, 1000, "-p", job.pid, "-r", 2000)
    assert_none_impossible(recording)


@pytest.mark.parametrize("through_loader", [False, True])
def test_run_follows_it_from_its_start(sidelight, musl_python, tmp_path, through_loader):
    loader = list(Path("/lib").glob("ld-musl-*.so.1")) if through_loader else []
    assert loader or not through_loader
    command = [*loader, musl_python, "-u", TARGETS / "portable.py"]
    with Job(sidelight, "run", "-o", tmp_path, "--", *command) as job:
        ids = json.loads(job.hear())

        def threads():
            samples = recorded_so_far(tmp_path / "profile.slr").samples
            return {s.labels.get("thread"): int(s.labels["tid"]) for s in samples}

        wait_for(lambda: ids.items() <= threads().items(), "every thread")
        job.stdin.close()
        assert job.wait() == 0
    (process,) = json.loads((tmp_path / "summary.json").read_text())["processes"]
    assert process["runtime"] == "python " + ".".join(map(str, musl_python.version))
