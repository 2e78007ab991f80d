"""`record`: its flags, its outputs and its refusals."""

import fcntl
import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import termios
from pathlib import Path

import pytest

import slr
from harness import (
    PATIENCE,
    Job,
    Recorder,
    call,
    count,
    record,
    record_until,
    started,
    state_of,
    wait_for,
)

NOBODY = 65534


@pytest.fixture(scope="module")
def job(one_python):
    with started(one_python, "activities.py", "sleep", "spin", "hash_without_gil") as running:
        running.await_sleep(busy=2)
        yield running


def raw(sidelight, job, *flags):
    result = call(
        sidelight, "record", "-p", job.pid, "-d", "0.5", "-r", 400, "-f", "raw", "-o", "-", *flags
    )
    return [line.rpartition(" ")[0].split(";") for line in result.stdout.splitlines()]


def leaves(stacks):
    return {stack[-1].split()[0] for stack in stacks}


def test_which_threads_count(sidelight, job):
    assert leaves(raw(sidelight, job)) == {"spin", "hash_without_gil"}
    assert leaves(raw(sidelight, job, "--gil")) == {"spin"}
    assert leaves(raw(sidelight, job, "-i")) == {"spin", "hash_without_gil", "sleep", "_shutdown"}


@pytest.mark.parametrize(
    ("flag", "frame"),
    [
        ("--nonblocking", r"sleep \(activities.py:20\)"),
        ("-F", r"sleep \(activities.py:19\)"),
        ("--nolineno", r"sleep \(activities.py\)"),
        ("--full-filenames", r"sleep \(/.*/targets/activities.py:20\)"),
        ("-t", r"thread \(\d+\): sleep"),
        ("-s", r'process \d+:".*activities.py sleep spin hash_without_gil"'),
    ],
)
def test_how_frames_are_written(sidelight, job, flag, frame):
    assert any(
        re.fullmatch(frame, part) for stack in raw(sidelight, job, "-i", flag) for part in stack
    )


def test_each_interval_has_one_tick_at_a_random_point(sidelight, one_python, tmp_path):
    with started(one_python, "two_chains.py") as chains:
        # A timer of the thread's own would give samples that are not at ticks.
        options = ["-p", chains.pid, "-r", 200, "-i", "--engine", "preempt"]
        recording = record_until(sidelight, tmp_path, 150, *options)
    interval = 5 * slr.MILLISECOND
    assert all(sample.weight == sample.count * interval for sample in recording.samples)
    assert {sample.time % interval * 4 // interval for sample in recording.samples} == {0, 1, 2, 3}
    assert count(recording) <= recording.events_of("outcome")[0].time // interval + 1


def test_a_fractional_duration(sidelight, job, tmp_path):
    recording = record(sidelight, tmp_path, "-p", job.pid, "-d", "0.25", "-i")
    assert 0 < sum(s.count for s in recording.samples if s.names[-1] == "sleep") <= 25
    assert recording.events_of("outcome")[0].time >= 0.25 * slr.SECOND


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.html", b"<!doctype html"), ("a.speedscope.json", b'{"$schema"'), ("a.pb.gz", b"\x1f\x8b"),
     ("a.slr", slr.MAGIC.lower()), ("a.svg", b"<?xml"), ("a.unknown", b"<?xml")],
)  # fmt: skip
def test_the_name_chooses_the_format(sidelight, job, tmp_path, name, start):
    call(sidelight, "record", "-p", job.pid, "-d", "0.1", "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes().lower().startswith(start)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_default_name(sidelight, job, tmp_path):
    call(sidelight, "record", "-p", job.pid, "-d", "0.1", cwd=tmp_path, env={"TZ": "XXX-5:30"})
    (path,) = tmp_path.iterdir()
    assert re.fullmatch(rf"{job.pid}-\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d\+05:30\.svg", path.name)


def test_a_recording_on_standard_output(sidelight, job):
    data = call(
        sidelight, "record", "-p", job.pid, "-d", "0.3", "-i", "-f", "slr", "-o", "-", text=False
    ).stdout
    report = call(
        sidelight, "report", "-", "-f", "json", "--view", "wall", input=data, stdin=None, text=False
    )
    assert "sleep" in [row["function"] for row in json.loads(report.stdout)["hot"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_writes_the_output(sidelight, job, tmp_path, number):
    main, secondary = pty.openpty()

    def take_terminal():
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)

    output = tmp_path / "out.txt"
    with Job(
        sidelight, "record", "-p", job.pid, "-o", output, stderr=secondary, preexec_fn=take_terminal
    ) as recorder:
        wait_for(
            lambda: re.search(rb"Sampling: [\d.]+ s, [1-9]\d* samples", os.read(main, 4096)),
            "progress",
        )
        assert not output.exists()
        recorder.send_signal(number)
        assert recorder.wait(PATIENCE) == 0
    os.close(main)
    os.close(secondary)
    assert "(activities.py:" in output.read_text()


def test_a_real_time_thread_is_left_to_read_and_that_is_said(sidelight, one_python, tmp_path):
    def notes(recording):
        every = [it.attributes for it in recording.events_of("note")]
        return [it["text"] for it in every if it["kind"] == "engine_fallback"]

    code = (
        "import os, time\n"
        "os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))\n"
        "print('ready', flush=True)\n"
        "while True: sum(range(50000)); time.sleep(0.001)"
    )
    with Job(one_python, "-c", code) as real_time:
        if real_time.stdout.readline() != b"ready\n":
            pytest.skip("real-time priority is not permitted")
        options = ["-p", real_time.pid, "--engine", "preempt"]
        recording = record_until(
            sidelight, tmp_path, lambda it: count(it) >= 10 and notes(it), *options
        )
    assert "because they have real-time priority" in notes(recording)[0]


def test_few_descriptors_are_enough_for_many_threads(sidelight, one_python, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    with started(one_python, "activities.py", *["sleep"] * 200) as many:
        many.await_sleep()
        with Recorder(sidelight, tmp_path, "-i", "-p", many.pid, preexec_fn=limit) as recorder:
            recorder.until(lambda so_far: len({s.labels["tid"] for s in so_far.samples}) == 201)
            assert set(recorder.finish().lost()) <= {"late"}


def refusal(sidelight, folder, *arguments, status=1, **options):
    result = call(sidelight, *arguments, status=status, cwd=folder, **options)
    assert result.stdout == ""
    assert re.fullmatch(r"sidelight: .+; .+\n", result.stderr), "one line, with a cause and a fix"
    assert not list(folder.iterdir())
    return result.stderr


@pytest.mark.parametrize("command", ["record", "top", "dump"])
def test_targets_that_cannot_be_profiled(sidelight, tmp_path, command):
    unused = int(Path("/proc/sys/kernel/pid_max").read_text()) + 1
    assert "no such process" in refusal(sidelight, tmp_path, command, "-p", unused)
    with Job("cat") as other:
        assert "(cat): it is not CPython" in refusal(sidelight, tmp_path, command, "-p", other.pid)
        other.stdin.close()
        wait_for(lambda: state_of(other.pid) == "Z")
        assert "zombie" in refusal(sidelight, tmp_path, command, "-p", other.pid)


@pytest.mark.parametrize("command", ["record", "top", "dump"])
def test_no_permission(sidelight, one_python, command):
    # Closed to its own user, so that it takes no second user to be refused.
    code = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print('ready'); input()"
    user = {"user": NOBODY} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, Job(one_python, "-u", "-c", code) as closed:
        closed.hear()
        os.chmod(folder, 0o755)
        os.mkdir(work := Path(folder, "work"))
        message = refusal(shutil.copy(sidelight, folder), work, command, "-p", closed.pid, **user)
    assert re.search("permission denied; the job.* SYS_PTRACE .*; run as root", message)


@pytest.mark.parametrize("output", ["missing/out.svg", "missing/out.slr", ".", "/proc/out.svg", ""])
def test_an_unwritable_output_is_found_before_sampling(sidelight, job, tmp_path, output):
    assert "cannot write" in refusal(sidelight, tmp_path, "record", "-o", output, "-p", job.pid)
    assert "cannot write" in refusal(
        sidelight, tmp_path, "record", "-o", output, "--", "touch", "ran"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "run needs a command"),
        ("record -p", "--pid needs a value"),
        ("record -p python", '--pid cannot be "python"'),
        ("record -p -5", '--pid cannot be "-5"'),
        ("record -p 1 -r 0", '--rate cannot be "0"'),
        ("record -p 1 -r nan", '--rate cannot be "nan"'),
        ("record -p 1 -d 5s", '--duration cannot be "5s"'),
        ("record -p 1 -f png", "give one of flamegraph, raw"),
        ("record -p 1 --engine steam", "give one of auto, bpf, perf, preempt, read"),
        ("record -p 1 -e steam", 'there is no event "steam"'),
        ("record -p 1 -e faults -e page-faults", "-e has page-faults twice"),
        ("record -p 1 -e cpu-clock:u", "takes no :u"),
        ("record -p 1 -e faults --engine read", "samples only time"),
        ("record -p 1 -e faults --idle", "add cpu-clock to -e"),
        ("record -p 1 --period 5", "add -e, or use --rate"),
        ("record -p 1 --kernel -r 50000", "at most 20000 samples a second"),
        ("dump -p 1 -l --engine bpf", "needs a thread that stands still"),
        ("record -p 1 --subprocess", "did you mean --subprocesses?"),
        ("record -p 1 -z", "has no option -z"),
        ("record -p 1 --idle=yes", "--idle takes no value"),
        ("record -p 1 -F --nolineno", "--nolineno"),
        ("record -p 1 --engine ptrace --nonblocking", "--nonblocking rules out"),
        ("record -p 1 -- python", "both --pid and the command"),
        ("run --label team -- true", "write KEY=VALUE"),
        ("run --label pid=1 -- true", "cannot set pid"),
        ("run -o - -- true", "run writes a folder"),
        ("top -p 1 --delay 0", '--delay cannot be "0"'),
        ("profile", 'there is no command "profile"'),
    ],
)
def test_wrong_usage(sidelight, tmp_path, arguments, message):
    # A pid that cannot exist, in case the fault goes unnoticed.
    words = ["2000000000" if word == "1" else word for word in arguments.split()]
    assert message in refusal(sidelight, tmp_path, *words, status=2)


def test_a_launcher_without_the_flag_gets_advice(sidelight, one_python, tmp_path):
    result = call(
        sidelight, "record", "-o", tmp_path / "out.svg", "--", "sh", "-c", '"$0" -V; :', one_python
    )
    assert "if the command starts one, add -s" in result.stderr


def test_a_failure_to_write_is_reported(sidelight, job):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [sidelight, "record", "-p", str(job.pid), "-d", "0.1", "-o", "-"],
            stdout=full, stderr=subprocess.PIPE, text=True, check=False,
        )  # fmt: skip
    assert result.returncode == 1
    assert "no space left on device" in result.stderr
