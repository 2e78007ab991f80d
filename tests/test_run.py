"""`run`, and what it shares with the other commands that launch a job."""

import itertools
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import pytest

import slr
from harness import PATIENCE, Job, call, children_of, recorded_so_far, state_of, wait_for

WORK = "import time\ndef work():\n    while time.process_time() < 0.3: pass\nwork()\n"
LAUNCHERS = [("run", "-o", "out"), ("record", "-o", "out.svg"), ("top",)]

# Says which signals it gets, and ends at the end of input.
LISTENER = """
import os, signal, sys, threading
numbers = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
def listen():
    while True: os.write(1, b"%d\\n" % signal.sigwait(numbers))
threading.Thread(target=listen, daemon=True).start()
os.write(1, b"ready\\n")
for line in sys.stdin: os.write(1, b"heard\\n")
"""


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.sanitized
def test_it_leaves_a_recording_a_report_and_a_summary(sidelight, python, tmp_path):
    (tmp_path / "my job.py").write_text(WORK)
    result = call(sidelight, "run", "--label", "team=a=b", "--", python, "my job.py", cwd=tmp_path)
    (folder,) = tmp_path.glob("my-job-*")
    assert re.fullmatch(r"my-job-\d{8}-\d{6}", folder.name)
    assert sorted(p.name for p in folder.iterdir()) == [
        "profile.slr",
        "report.html",
        "summary.json",
    ]
    assert result.stdout == ""
    assert re.fullmatch(rf"sidelight: {folder.name}/report.html .*\n", result.stderr)

    summary = summary_in(folder)
    assert summary["outcome"] == {"kind": "exited", "exit_code": 0, "signal": None}
    assert summary["labels"] == {"host": os.uname().nodename, "team": "a=b"}
    hottest = summary["hot"][0]
    assert (hottest["function"], hottest["file"], hottest["line"]) == ("work", "my job.py", 2)
    (process,) = summary["processes"]
    assert process["command"].endswith(" my job.py")
    assert process["runtime"].startswith("python 3.")
    assert process["peak_rss_bytes"] > 2**20
    assert 0.2 < process["cpu_seconds"] < 0.5


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("status", [0, 3, 255, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGSEGV])
def test_the_status_is_the_commands(sidelight, tmp_path, launcher, status):
    end = f"exit {status}" if status >= 0 else f"ulimit -c 0; kill {status} $$"
    call(sidelight, *launcher, "--", "sh", "-c", end, status=status, cwd=tmp_path)
    if launcher[0] == "run":
        outcome = summary_in(tmp_path / "out")["outcome"]
        assert (outcome["exit_code"], outcome["signal"]) == (
            (status, None) if status >= 0 else (None, -status)
        )


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_command_that_cannot_start(sidelight, tmp_path, launcher):
    result = call(sidelight, *launcher, "--", "no-such-program", status=127, cwd=tmp_path)
    assert result.stderr == (
        "sidelight: cannot run no-such-program: no such file or directory; "
        "check its spelling and PATH\n"
    )
    call(sidelight, *launcher, "--", __file__, status=126, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_job_inherits_what_it_would_without_us(sidelight, tmp_path):
    probe = (
        "import os, resource, sys\n"
        "keys = ('SigBlk', 'SigIgn', 'Cpus_', 'Umask')\n"
        "print([l for l in open('/proc/self/status') if l.startswith(keys)], os.getpgrp(),\n"
        "      sorted(os.listdir('/proc/self/fd')), dict(os.environ), sys.argv, sys.stdin.read(),\n"
        "      resource.getrlimit(resource.RLIMIT_NOFILE), open('/proc/self/timerslack_ns').read())"
    )

    def set_up():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(2)

    command = [sys.executable, "-c", probe, "-r", "--help", "", "é"]
    options = {"input": "in\0put", "text": True, "preexec_fn": set_up}
    environment = {**os.environ, "SIDELIGHT_RUN_DIR": str(tmp_path)}
    alone = subprocess.check_output(command, env=environment, **options)
    options["env"] = {**environment, "SIDELIGHT_RUN_DIR": "/of/an/outer/run"}
    assert subprocess.check_output([sidelight, "run", "-o", tmp_path, *command], **options) == alone
    assert slr.read(tmp_path / "profile.slr").events_of("outcome")


@pytest.mark.parametrize("to_group", [False, True])
def test_each_signal_reaches_the_job_once(sidelight, one_python, tmp_path, to_group):
    with Job(sidelight, "run", "-o", tmp_path, "--", one_python, "-u", "-c", LISTENER) as run:
        run.hear()
        for number in (
            signal.SIGTERM,
            signal.SIGINT,
            signal.SIGHUP,
            signal.SIGUSR1,
            signal.SIGRTMIN,
        ):
            (os.killpg if to_group else os.kill)(run.pid, number)
            assert run.hear() == str(int(number))
            assert run.ask() == "heard"
        assert run.communicate()[0] == b""
        assert run.returncode == 0
    assert summary_in(tmp_path)["outcome"]["exit_code"] == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_record_writes_at_a_signal_and_passes_it_on(sidelight, one_python, tmp_path, number):
    output = tmp_path / "out.txt"
    with Job(
        sidelight, "record", "-i", "-o", output, "--", one_python, "-u", "-c", LISTENER
    ) as run:
        run.hear()
        run.send_signal(number)
        assert run.hear() == str(int(number))
        wait_for(output.exists, "the output")
        run.stdin.close()
        assert run.wait(PATIENCE) == 0


def test_the_terminals_keys_reach_the_job_once(sidelight, one_python, program, tmp_path):
    main, secondary = pty.openpty()
    command = [sidelight, "run", "-o", tmp_path, "--", one_python, "-u", "-c", LISTENER]
    with Job(program("setsid"), "--wait", "--ctty", *command, stdin=secondary) as run:
        run.hear()
        os.write(main, b"\x03")
        assert run.hear() == str(int(signal.SIGINT))
        os.write(main, b"line\n")
        assert run.hear() == "heard"
        os.write(main, b"\x04")
        assert run.wait(PATIENCE) == 0
    os.close(main)
    os.close(secondary)


def test_orphans_are_collected(sidelight, tmp_path):
    with Job(
        sidelight, "run", "-o", tmp_path, "--", "sh", "-c", "(true & echo $!); read end"
    ) as run:
        orphan = int(run.hear())
        wait_for(lambda: state_of(orphan) is None, "the orphan to be collected")


def test_as_pid_1(sidelight, one_python, program, tmp_path):
    unshare = [program("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a PID namespace")
    code = WORK + "import os; os.kill(os.getpid(), 15)"
    command = [*unshare, sidelight, "run", "-o", tmp_path, "--", one_python, "-c", code]
    assert subprocess.run(command, check=False).returncode == 128 + 15
    assert summary_in(tmp_path)["hot"][0]["function"] == "work"


def test_an_unwritable_folder_costs_the_profile_and_not_the_job(sidelight, tmp_path):
    (tmp_path / "file").touch()
    result = call(
        sidelight,
        "run",
        "-o",
        tmp_path / "file/out",
        "--",
        "sh",
        "-c",
        "echo ran; exit 5",
        status=5,
    )
    assert result.stdout == "ran\n"
    assert re.fullmatch(
        r"sidelight: warning: .*: not a directory; choose another path with -o\n", result.stderr
    )


def test_an_earlier_recording_is_kept(sidelight, tmp_path):
    for status in range(3):
        call(sidelight, "run", "-o", tmp_path, "--", "sh", "-c", f"exit {status}", status=status)
    for status, name in enumerate(["profile.slr.1", "profile.slr.2", "profile.slr"]):
        assert slr.read(tmp_path / name).events_of("outcome")[0].attributes["exit_code"] == str(
            status
        )


def test_placeholders_in_the_folders_name(sidelight, tmp_path):
    environment = {"SLURM_JOB_ID": "812", "SLURM_STEP_ID": "0", "SLURM_PROCID": "5"}
    pattern = tmp_path / "%h/%j/%r-%p-100%%-%x"
    with Job(sidelight, "run", "-o", pattern, shutil.which("true"), env=environment) as run:
        assert run.wait() == 0
    assert (tmp_path / f"{os.uname().nodename}/812/5-{run.pid}-100%-%x/profile.slr").exists()


def summary_once_cut_short(sidelight, folder):
    """A recorder takes a moment to die."""

    def summary():
        found = json.loads(call(sidelight, "report", folder, "-f", "json").stdout)
        return found["outcome"]["kind"] == "cut_short" and found

    return wait_for(summary, "the recording to lose its writer")


def test_the_recording_opens_after_everything_is_killed(sidelight, one_python, tmp_path):
    code = "def work():\n    while True: pass\nwork()"
    with Job(sidelight, "run", "-o", tmp_path, "--", one_python, "-c", code):
        path = tmp_path / "profile.slr"
        wait_for(lambda: ("<module>", "work") in recorded_so_far(path).stacks(slr.RUNNING))
        so_far = call(sidelight, "report", tmp_path)
        assert "still running, and being recorded" in so_far.stdout
        assert so_far.stderr == ""
    summary = summary_once_cut_short(sidelight, tmp_path)
    assert "work" in [row["function"] for row in summary["hot"]]


def test_a_recorder_that_dies_alone_is_not_taken_to_live(sidelight, tmp_path):
    with Job(sidelight, "run", "-o", tmp_path, "--", "cat", stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: recorded_so_far(tmp_path / "profile.slr").events_of("process"))
        os.kill(*children_of(run.pid), signal.SIGKILL)
        summary_once_cut_short(sidelight, tmp_path)
        assert run.ask("alive") == "alive"


@pytest.mark.parametrize("rate", [100, 0.1])
def test_the_file_shows_the_time_reached_though_all_sleep(sidelight, one_python, tmp_path, rate):
    """Delays only widen the gaps, so the narrowest says how often the recorder means to write."""
    code = "import threading as t\nfor _ in range(9): t.Thread(target=t.Event().wait).start()"

    def has_close_marks():
        counters = recorded_so_far(tmp_path / "profile.slr").counters
        marks = [it.time for it in counters if it.name == "alive"]
        return any(b - a < 50 * slr.MILLISECOND for a, b in itertools.pairwise(marks))

    with Job(sidelight, "run", "-r", rate, "-o", tmp_path, "--", one_python, "-c", code):
        wait_for(has_close_marks, "two marks within 50 ms")
