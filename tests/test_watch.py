"""`watch`, beside a job that something else has started."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

import slr
from harness import PATIENCE, Job, children_of, recorded_so_far, started, state_of, wait_for

FILES = ["profile.slr", "report.html", "summary.json"]
PARENT = """
import subprocess, sys
print(flush=True)
input()
code = "def in_child():\\n  while True: pass\\nin_child()"
child = subprocess.Popen([sys.executable, "-c", code])
input()
child.kill()
sys.exit(3)
"""


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def await_function(folder, name):
    def is_there():
        return any(name in it for it in recorded_so_far(folder / "profile.slr").stacks(0))

    wait_for(is_there, name)


@contextlib.contextmanager
def watching(sidelight, folder, *arguments, **options):
    """Gives `watch` once it has said that it is ready."""
    words = ["watch", "-o", folder, "--ready-fd", 1, *arguments]
    with Job(sidelight, *words, stderr=subprocess.PIPE, **options) as watch:
        assert watch.stdout.read() == b"\n", watch.stderr.read()
        yield watch


@pytest.mark.sanitized
def test_it_follows_children_and_ends_with_the_job(sidelight, one_python, tmp_path):
    with Job(one_python, "-c", PARENT) as job:
        job.hear()
        with watching(sidelight, tmp_path, "-p", job.pid, "--label", "team=a") as watch:
            job.tell()
            await_function(tmp_path, "in_child")
            job.tell()
            assert watch.wait(PATIENCE) == 0
            assert "/report.html shows " in watch.stderr.read().decode()
    assert sorted(os.listdir(tmp_path)) == FILES
    summary = summary_in(tmp_path)
    assert summary["outcome"] == {"kind": "exited", "exit_code": 3, "signal": None}
    assert summary["labels"]["team"] == "a"
    assert [it["ppid"] for it in summary["processes"]] == [os.getpid(), job.pid]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_and_not_the_job(sidelight, one_python, tmp_path, number):
    with started(one_python, "spin.py") as job, watching(sidelight, tmp_path, "-p", job.pid) as it:
        it.send_signal(number)
        assert it.wait(PATIENCE) == 0
        assert job.poll() is None
    assert summary_in(tmp_path)["outcome"]["kind"] == "running"
    assert sorted(os.listdir(tmp_path)) == FILES


@pytest.mark.parametrize("engine", ["auto", "preempt"])
def test_a_job_that_is_not_python_and_leaves_a_daemon(sidelight, tmp_path, engine):
    with Job("sh", "-c", "sleep 1000 & echo $!; read line; kill -9 $$") as job:
        daemon = int(job.hear())
        with watching(sidelight, tmp_path, "-p", job.pid, "--engine", engine) as watch:
            job.tell()
            assert watch.wait(PATIENCE) == 0
        assert state_of(daemon) in ("R", "S")
    summary = summary_in(tmp_path)
    assert summary["outcome"] == {"kind": "signaled", "exit_code": None, "signal": 9}
    assert {it["pid"] for it in summary["processes"]} == {job.pid, daemon}


@pytest.mark.sanitized
def test_sigusr2_gives_reports_and_sampling_goes_on(sidelight, one_python, tmp_path):
    with Job(one_python, "-c", PARENT) as job:
        job.hear()
        with watching(sidelight, tmp_path, "-p", job.pid) as watch:
            watch.send_signal(signal.SIGUSR2)
            wait_for((tmp_path / "summary.json").exists, "the summary")
            assert summary_in(tmp_path)["outcome"]["kind"] == "running"
            assert (tmp_path / "report.html").read_text().rstrip().endswith("</html>")
            job.tell()
            await_function(tmp_path, "in_child")
            watch.send_signal(signal.SIGUSR2)
            wait_for(lambda: len(summary_in(tmp_path)["processes"]) == 2, "the second summary")
            watch.terminate()
            assert watch.wait(PATIENCE) == 0
    assert slr.read(tmp_path / "profile.slr").events_of("outcome")


def test_under_nohup_a_hang_up_does_not_end_it(sidelight, one_python, tmp_path):
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with Job(one_python, "-c", PARENT) as job:
        job.hear()
        with watching(sidelight, tmp_path, "-p", job.pid, **ignore) as watch:
            watch.send_signal(signal.SIGHUP)
            job.tell()
            await_function(tmp_path, "in_child")


def test_its_own_parent_can_start_it(sidelight, one_python, tmp_path):
    code = """
import os, subprocess, sys
ours, theirs = os.pipe()
words = ["watch", "-p", str(os.getpid()), "-o", sys.argv[2], "--ready-fd", str(theirs)]
watch = subprocess.Popen([sys.argv[1], *words], pass_fds=[theirs])
os.close(theirs)
assert (os.read(ours, 9), os.read(ours, 9)) == (b"\\n", b"")
watch.terminate()
sys.exit(watch.wait())
"""
    with Job(one_python, "-c", code, sidelight, tmp_path) as job:
        assert job.wait(PATIENCE) == 0
    assert [it["pid"] for it in summary_in(tmp_path)["processes"]] == [job.pid]


def test_a_sidecar_records_flytes_launcher_before_there_is_a_task(sandbox, one_python):
    (sandbox.folder / "pyflyte-fast-execute").write_text("def unpack(): input()\nunpack()")
    watch = sandbox.background("watch", "--flyte", "--wait", "-o", "out")
    assert watch.hear() == "sidelight: waiting for a Flyte task"
    job = sandbox.start(one_python, "pyflyte-fast-execute")
    await_function(sandbox.folder / "out", "unpack")
    job.tell()
    assert watch.wait(PATIENCE) == 0
    assert summary_in(sandbox.folder / "out")["outcome"]["kind"] == "exited"


def test_sigterm_while_waiting_leaves_the_folder_as_it_was(sandbox):
    (sandbox.folder / "summary.json").write_text("earlier")
    watch = sandbox.background("watch", "--flyte", "--wait", "-o", ".")
    watch.hear()
    (inside,) = children_of(watch.pid)
    os.kill(inside, signal.SIGUSR2)
    os.kill(inside, signal.SIGTERM)
    assert watch.wait(PATIENCE) == 0
    assert (sandbox.folder / "summary.json").read_text() == "earlier"
    assert not (sandbox.folder / "profile.slr").exists()


def test_what_cannot_work_is_said_before_any_wait(sandbox):
    (sandbox.folder / "file").touch()
    for words, status, said in [
        (["--wait", "-o", "file/%j/out"], 1, "cannot write ./file/: not a directory; choose"),
        (["--wait", "--ready-fd", 9], 2, "not open for writing"),
        (["--wait", "-o", "-"], 2, "watch writes a folder"),
        (["--", "true"], 2, "use `sidelight run -- true`"),
        (["-p", 4000000], 1, "4000000"),
    ]:
        assert said in sandbox.call("watch", *words, status=status).stderr
    assert sorted(os.listdir(sandbox.folder)) == ["file", "sidelight-inside"]
