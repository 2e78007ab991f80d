"""Whatever happens to the profiler, the job does not notice."""

import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import slr
from harness import (
    PATIENCE,
    Job,
    Recorder,
    call,
    children_of,
    count,
    record_until,
    recorded_so_far,
    started,
    state_of,
    wait_for,
)
from test_stacks import seen

ENGINES = ["bpf", "perf", "preempt", "read"]
SIGNALS = sorted(set(signal.valid_signals()) - set(range(signal.SIGRTMIN + 1, signal.SIGRTMAX)))

# Says what could tell it that something is wrong, and exits as it is told to.
WITNESS = """
import ctypes, os, signal, sys, threading
ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # Die with the parent.
def spin():
    while True: pass
threading.Thread(target=spin, daemon=True).start()
parent = os.getppid()
print(os.getpid())
for line in sys.stdin:
    if line.strip(): sys.exit(int(line))
    print(os.getppid() == parent)
"""


def status_field(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(key + ":"))


def no_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("engine", ENGINES)
def test_large_writes_to_a_pipe_arrive_whole(sidelight, one_python, tmp_path, engine):
    with (
        started(one_python, "system_calls.py", "write_lines") as job,
        Recorder(
            sidelight, tmp_path, "-p", job.pid, "-i", "-r", 2000, "--engine", engine
        ) as recorder,
        open(job.stdout.fileno(), "rb", closefd=False) as output,
    ):
        number = 0
        told = False
        while not (line := output.readline()).strip().isdigit():
            assert line == bytes([ord("a") + number % 26]) * 1000000 + b"\n"
            number += 1
            if not told and number % 50 == 0 and count(recorder.so_far(), slr.RUNNING) > 300:
                job.tell()
                told = True
        assert int(line) == number
        assert job.wait() == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_epoll_wait_is_never_interrupted(sidelight, one_python, tmp_path, engine):
    with started(one_python, "system_calls.py", "poll") as job:
        options = ["-p", job.pid, "-i", "-r", 2000, "--engine", engine]
        record_until(sidelight, tmp_path, lambda so_far: count(so_far, slr.RUNNING) > 300, *options)
        assert job.ask() == "[0]"


@pytest.mark.parametrize("engine", ENGINES[:3])
def test_every_signal_arrives(sidelight, one_python, tmp_path, engine):
    with (
        started(one_python, "system_calls.py", "take_signals") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-r", 5000, "--engine", engine) as recorder,
    ):
        assert job.hear() == "armed"
        recorder.until(count)
        assert status_field(job.pid, "TracerPid") == "0"
        for _ in range(2000):
            job.send_signal(signal.SIGRTMIN)
            time.sleep(0.0002)
        wait_for(lambda: int(status_field(job.pid, "ShdPnd"), 16) == 0)
        assert job.ask() == "2000"


def test_any_signal_at_any_moment_leaves_the_target_running(sidelight, one_python, tmp_path):
    moments = random.Random(1)
    with Job(one_python, "-u", "-c", WITNESS) as job:
        job.hear()
        for number in SIGNALS * 2:
            with Recorder(
                sidelight, tmp_path, "-p", job.pid, "-r", 10000, preexec_fn=no_cores
            ) as recorder:
                time.sleep(moments.choice([0.002, 0.03]) * moments.random())
                recorder.send_signal(number)
                assert job.ask() == "True"
            tids = os.listdir(f"/proc/{job.pid}/task")
            assert all(state_of(job.pid, tid) in "RSD" for tid in tids)
        job.tell("7")
        assert job.wait() == 7


def launch(sidelight, python, folder, *options):
    command = [sidelight, *options, "--", python, "-u", "-c", WITNESS]
    return Job(*command, cwd=folder, stderr=subprocess.PIPE, preexec_fn=no_cores)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGSTOP])
def test_the_recorders_fate_does_not_reach_the_job(sidelight, one_python, tmp_path, number):
    with launch(sidelight, one_python, tmp_path, "run", "-o", "out") as run:
        run.hear()
        path = tmp_path / "out/profile.slr"
        wait_for(lambda: seen(recorded_so_far(path), "spin", slr.RUNNING), "samples")
        (recorder,) = children_of(run.pid)
        os.kill(recorder, number)
        wait_for(lambda: state_of(recorder) in (None, "T"))
        assert run.ask() == "True"
        run.tell("7")
        assert run.wait(PATIENCE) == 7
        assert ("recorder was killed" in run.stderr.read().decode()) == (number != signal.SIGSTOP)
    assert "spin" in call(sidelight, "report", tmp_path / "out").stdout


def test_the_status_survives_the_keeper(sidelight, one_python, tmp_path):
    code = "import os, sys; print(os.getppid()); sys.exit(int(input()))"
    with Job(sidelight, "run", "-o", tmp_path, "--", one_python, "-u", "-c", code) as run:
        keeper = int(run.hear())
        os.kill(keeper, signal.SIGKILL)
        wait_for(lambda: state_of(keeper) in (None, "Z"))
        run.tell("7")
        assert run.wait(PATIENCE) == 7


def test_killing_run_leaves_the_job_and_a_report(sidelight, one_python, tmp_path):
    with launch(sidelight, one_python, tmp_path, "run", "-o", "out") as run:
        run.hear()
        run.kill()
        wait_for((tmp_path / "out/summary.json").exists, "the summary")
        assert run.ask() == "True"
    assert '"running"' in (tmp_path / "out/summary.json").read_text()


def test_a_launched_job_outlives_the_duration(sidelight, one_python, tmp_path):
    with launch(sidelight, one_python, tmp_path, "record", "-d", "0.3", "-o", "out.svg") as run:
        run.hear()
        wait_for((tmp_path / "out.svg").exists, "the output")
        wait_for(lambda: b"waiting for the command" in run.stderr.readline())
        assert run.ask() == "True"
        run.tell("7")
        assert run.wait(PATIENCE) == 7


def test_a_full_disk_does_not_reach_the_job(sidelight, one_python, tmp_path):
    command = [
        sidelight,
        "run",
        "-r",
        "1000",
        "-o",
        tmp_path,
        "--",
        one_python,
        "-u",
        "-c",
        WITNESS,
    ]
    with Job("sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *command, stderr=subprocess.PIPE) as run:
        run.hear()
        assert b"warning: cannot write" in run.stderr.readline()
        assert run.ask() == "True"
        run.tell("7")
        assert run.wait(PATIENCE) == 7
        assert run.stderr.read() == b""


def test_uninterruptible_sleep_does_not_hang_us(sidelight, one_python, tmp_path):
    with started(one_python, "stuck.py", "uninterruptible") as job:
        wait_for(lambda: state_of(job.pid) == "D", "state D")
        result = call(sidelight, "record", "-p", job.pid, "-i", "-d", "0.5", "-f", "raw", "-o", "-")
    assert "uninterruptible (stuck.py" in result.stdout
    assert "spin (stuck.py" in result.stdout


def test_a_read_that_never_returns_does_not_hang_us(sidelight, one_python, tmp_path):
    with started(one_python, "stuck.py", "unreadable") as job:
        if job.greeting != "ready":
            pytest.skip("userfaultfd is not permitted")
        with Recorder(sidelight, tmp_path, "-p", job.pid) as recorder:
            recorder.until(lambda so_far: seen(so_far, "spin"))
            job.ask()
            tasks = Path(f"/proc/{recorder.pid}/task")
            wait_for(lambda: any("userfault" in p.read_text() for p in tasks.glob("*/wchan")))
            recorder.terminate()
            assert recorder.wait(PATIENCE) == 1
            assert "sampling is stuck in the kernel" in recorder.stderr.read().decode()
    assert "spin" in call(sidelight, "report", recorder.path).stdout


@pytest.mark.parallel
def test_a_slow_end_is_not_taken_for_being_stuck(sidelight, one_python, program, tmp_path):
    def turns_on_a_cpu(task):
        return int((task / "schedstat").read_text().split()[2])

    with (
        started(one_python, "spin.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "--engine", "read") as recorder,
    ):
        recorder.until(lambda so_far: count(so_far) > 50)
        sampler = max(Path(f"/proc/{recorder.pid}/task").iterdir(), key=turns_on_a_cpu)
        calls = tmp_path / "calls"
        calls.touch()
        slowly = ["-qq", "-o", calls, "-e", "inject=all:delay_exit=1000000"]
        with Job(program("strace"), *slowly, "-p", sampler.name) as tracer:
            wait_for(calls.read_text, "the first call")
            recorder.terminate()
            wait_for(lambda: calls.read_text().count("DELAYED") >= 6 or recorder.poll() is not None)
            tracer.terminate()
        assert recorder.wait(PATIENCE) == 0, recorder.stderr.read().decode()
    assert slr.read(recorder.path).events_of("outcome")


@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["bpf", "preempt"])
def test_a_time_with_no_descriptor_is_not_the_jobs_end(sidelight, one_python, tmp_path, engine):
    def cpu_ticks(pid):
        return int(Path(f"/proc/{pid}/stat").read_text().split()[13])

    with (
        started(one_python, "into_kernel.py", "short_threads") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-i", "--engine", engine) as recorder,
    ):
        recorder.until(count)
        limits = resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE)
        # Every number below this is in use.
        resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, (4, limits[1]))
        began = cpu_ticks(job.pid)
        wait_for(lambda: cpu_ticks(job.pid) > began + 30, "the job to run on")
        resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, limits)
        old = len(recorder.so_far().samples)
        recorder.until(
            lambda so_far: (
                {"brief", "lasting"} <= {name for it in so_far.samples[old:] for name in it.names}
            )
        )
        assert not recorder.finish().events_of("process_end")


def test_a_target_under_a_debugger(sidelight, one_python, program, tmp_path):
    with started(one_python, "spin.py") as job:
        with Job(
            program("gdb"), "-q", "-nx", "-readnever", "-p", job.pid, stderr=subprocess.DEVNULL
        ):
            wait_for(lambda: state_of(job.pid) == "t", "gdb to stop it")
            stopped = record_until(sidelight, tmp_path, 5, "-p", job.pid, "-i")
        assert set(stopped.stacks()) == {("<module>", "spin")}
        assert not stopped.stacks(slr.RUNNING)

    with started(one_python, "spin.py") as job, Job(program("strace"), "-q", "-p", job.pid):
        wait_for(lambda: status_field(job.pid, "TracerPid") != "0", "strace to attach")
        traced = record_until(sidelight, tmp_path, 5, "-p", job.pid)
        assert set(traced.stacks(slr.RUNNING)) == {("<module>", "spin")}


def test_being_stopped_skips_samples_and_counts_them(sidelight, one_python, tmp_path):
    with (
        started(one_python, "spin.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-i", "--engine", "preempt") as recorder,
    ):
        recorder.until(count)
        recorder.send_signal(signal.SIGSTOP)
        time.sleep(1)
        recorder.send_signal(signal.SIGCONT)
        recorder.until(lambda so_far: so_far.lost()["late"] >= 90)
        recording = recorder.finish()
    due = recording.events_of("outcome")[0].time / (10 * slr.MILLISECOND)
    assert count(recording) + recording.lost().total() == pytest.approx(due, rel=0.1)
    assert "recorder_starved" not in {it.attributes["kind"] for it in recording.events_of("note")}
