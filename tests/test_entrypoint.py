"""`run` as a container's first process. test_run.py and test_harmless.py have it elsewhere."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, Job, call, children_of, recorded_so_far, state_of, wait_for

NUMBERS = [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, signal.SIGABRT]
# Echoes each line, and says which signals it gets.
ECHO = """
import os, signal, sys, threading
numbers = set(signal.valid_signals())
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
def listen():
    while True: os.write(1, b"%d\\n" % signal.sigwait(numbers))
threading.Thread(target=listen, daemon=True).start()
os.write(1, b"ready\\n")
for line in sys.stdin: os.write(1, line.encode())
sys.exit(7)
"""
FILL = "cat /dev/zero > disk/filler 2> /dev/null"


@pytest.fixture
def contained(sidelight, program, tmp_path):
    """Starts `run` as pid 1, with a tmpfs of that size on disk/, and its output there."""
    user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = [program("unshare"), *user, "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a PID namespace")
    (tmp_path / "disk").mkdir()

    def start(*job, size="1m", before=":", options=()):
        script = f'mount -t tmpfs -o size={size} none disk; {before}; exec "$@"'
        run = [sidelight, "run", "-o", "disk/out", *options, "--", *job]
        command = [*unshare, "sh", "-c", script, "sh", *run]
        return stack.enter_context(Job(*command, cwd=tmp_path, stderr=subprocess.PIPE))

    with contextlib.ExitStack() as stack:
        yield start


def sampled(run):
    run.hear()
    (first,) = children_of(run.pid)
    wait_for(lambda: recorded_so_far(Path(f"/proc/{first}/cwd/disk/out/profile.slr")).samples)
    return run


def warnings_of(run):
    """Ends the job, which must get to give its own status."""
    errors = run.communicate(timeout=PATIENCE)[1].decode()
    assert run.returncode == 7, errors
    return [line for line in errors.splitlines() if "/report.html shows" not in line]


def test_pid_1_passes_on_signals_from_outside(contained, one_python):
    run = contained(one_python, "-c", ECHO)
    run.hear()
    for number in [*NUMBERS, signal.SIGTSTP, signal.SIGCONT]:
        os.kill(*children_of(run.pid), number)
        assert run.hear() == str(int(number))
    assert run.ask("no more") == "no more"
    run.communicate(timeout=PATIENCE)
    assert run.returncode == 7


def test_pid_1_collects_the_orphans_of_an_exec_into_the_container(contained):
    run = contained("cat")
    assert run.ask("ready") == "ready"
    (first,) = children_of(run.pid)
    user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
    before = set(children_of(first))
    orphaning = ["sh", "-c", "sleep 1000 > /dev/null 2>&1 &"]
    subprocess.run(["nsenter", "-t", str(first), *user, "-p", *orphaning], check=True)
    (orphan,) = set(children_of(first)) - before
    os.kill(orphan, signal.SIGKILL)
    wait_for(lambda: state_of(orphan) is None, "the orphan to be collected")


@pytest.mark.parametrize(
    ("before", "said"),
    [
        (FILL, "no space left on device"),
        ("mount -o remount,ro disk", "read-only file system"),
        ("ulimit -f 0", "file too large"),
    ],
    ids=["full", "read-only", "limited"],
)
@pytest.mark.parallel
def test_a_failure_before_the_start(contained, one_python, before, said):
    run = contained(one_python, "-c", ECHO, before=before)
    run.hear()
    (warning,) = warnings_of(run)
    assert warning.startswith("sidelight: warning: the job runs unprofiled") and said in warning


@pytest.mark.parametrize("options", [(), ("--max-size", "64K")])
def test_a_disk_that_fills_on_the_way(contained, one_python, options):
    spin = f"import os, select\nos.system({FILL!r})\nwhile not select.select([0], [], [], 0)[0]: 0"
    run = contained(one_python, "-c", f"{spin}\nexit(7)", options=("-r", 5000, *options))
    assert b"warning: cannot write disk/out/profile.slr: no space" in run.stderr.readline()
    assert warnings_of(run) == []


def test_a_disk_that_is_too_small_for_the_reports(contained, one_python):
    (warning,) = warnings_of(sampled(contained(one_python, "-c", ECHO, size="48k")))
    assert "no space left on device" in warning


def test_tmpfs_is_warned_of(contained, one_python):
    (warning,) = warnings_of(sampled(contained(one_python, "-c", ECHO, size="1g")))
    assert warning.startswith("sidelight: warning: disk/out is on tmpfs") and "memory" in warning


@pytest.mark.parallel
def test_too_few_descriptors(sidelight, tmp_path):
    """Each limit makes another step fail."""
    for limit in range(4, 16):
        options = {"preexec_fn": lambda n=limit: resource.setrlimit(resource.RLIMIT_NOFILE, (n, n))}
        words = ["run", "--engine", "preempt", "-o", tmp_path / str(limit), "--"]
        result = call(sidelight, *words, "sh", "-c", "echo ran; exit 7", status=7, **options)
        assert result.stdout == "ran\n"
        assert result.stderr.count("warning") <= 1, result.stderr


@pytest.mark.parallel
def test_a_warning_that_nobody_reads_does_not_end_the_job(sidelight):
    unread, errors = os.pipe()
    os.close(unread)
    command = [sidelight, "run", "-o", "/dev/null/out", "--", "sh", "-c", "exit 7"]
    assert subprocess.run(command, stderr=errors, check=False).returncode == 7
    os.close(errors)


@pytest.mark.parallel
def test_the_other_end_sees_the_job_close_a_pipe(sidelight, one_python, tmp_path):
    ours, theirs = os.pipe()
    code = f"import os, time\nfor n in (0, 1, {theirs}): os.close(n)\ntime.sleep(1000)"
    with Job(sidelight, "run", "-o", tmp_path, one_python, "-c", code, pass_fds=[theirs]) as run:
        os.close(theirs)
        assert run.stdout.read() == b""
        assert os.read(ours, 1) == b""
        with pytest.raises(BrokenPipeError):
            wait_for(run.tell, "the input to close")
        assert run.poll() is None
    os.close(ours)


def test_the_oom_killer_is_steered_to_the_job_and_its_score_is_its_own(sidelight, tmp_path):
    def score_of(pid):
        return int(Path(f"/proc/{pid}/oom_score_adj").read_text())

    # One that is raised without privilege may be lowered again.
    unprivileged = ["setpriv", "--bounding-set", "-sys_resource"] if os.geteuid() == 0 else []
    command = [*unprivileged, "choom", "-n", 1000, "--", sidelight, "run", "-o", tmp_path, "cat"]
    with Job(*command) as run:
        assert run.ask("ready") == "ready"
        (recorder,) = children_of(run.pid)
        (keeper,) = children_of(recorder)
        wait_for(lambda: {score_of(it) for it in (run.pid, recorder, keeper)} == {500})
        assert score_of(*children_of(keeper)) == 1000


def test_job_control_in_a_shell(sidelight, program, tmp_path):
    main, secondary = pty.openpty()
    shell = [program("setsid"), "--wait", "--ctty", "bash", "--norc", "--noediting", "-i"]
    with Job(*shell, stdin=secondary, stderr=secondary, env={"HOME": tmp_path}) as terminal:
        job = "/bin/sh -c 'echo $$; read line; echo $line; exit 7'"
        os.write(main, f"{sidelight} run -o {tmp_path} -- {job}\n".encode())
        pid = int(terminal.hear())
        wait_for(lambda: recorded_so_far(tmp_path / "profile.slr").events_of("process"))
        os.write(main, b"\x1a")
        wait_for(lambda: state_of(pid) == "T", "the job to stop")
        os.write(main, b"echo $?\n")
        assert terminal.hear() == str(128 + signal.SIGTSTP)
        os.write(main, b"fg > /dev/null; echo $?; exit\ntyped\n")
        assert (terminal.hear(), terminal.hear()) == ("typed", "7")
    os.close(main)
    os.close(secondary)
