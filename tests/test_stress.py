"""A few of the rounds of `make stress`, and the moments at which our being stopped could hold the
job."""

import os
import signal
import subprocess
import time

import pytest

import stress
from harness import PATIENCE, Job, Recorder, children_of, count, started, state_of, wait_for

pytestmark = pytest.mark.parallel

SEEDS = range(len(stress.SUBJECTS) * len(stress.ENGINES))


@pytest.mark.parametrize("engine", stress.ENGINES)
def test_every_command_and_victim(sidelight, one_python, engine):
    for plan in map(stress.draw, SEEDS):
        if plan.engine == engine:
            print(f"seed {plan.seed}: {stress.describe(plan)}")
            stress.play(sidelight, one_python, plan.seed)


def test_the_seeds_cover_everything():
    plans = [stress.draw(seed) for seed in range(450)]
    found = {(it.command, it.victim, it.engine, it.scene) for it in plans}
    assert len(found) == len(set(stress.SUBJECTS)) * len(stress.ENGINES) * len(stress.SCENES)


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ('"$@"; exit 9', "status was 9"),
        ('echo extra; exec "$@"', "said 'extra'"),
        ('"$@" | sed 2d', "the job said"),
        ('echo extra >&2; exec "$@"', "errors were"),
        ('echo ready; kill -STOP $$; exec "$@"', "did not end"),
    ],
)
def test_a_profiler_that_does_harm_is_caught(one_python, tmp_path, misdeed, complaint):
    harmful = tmp_path / "harmful"
    harmful.write_text(f'#!/bin/sh\nuntil [ "$1" = -- ]; do shift; done; shift\n{misdeed}\n')
    harmful.chmod(0o755)
    plan = stress.draw(6)._replace(is_early=True, engine="read")
    assert (plan.command, plan.victim) == ("run", "supervisor")
    with stress.Round(harmful, one_python, plan, 0.2 if "STOP" in misdeed else PATIENCE) as game:
        game.start()
        with pytest.raises(stress.HarmError, match=complaint):
            game.judge()


def test_a_stopped_keeper_holds_up_neither_signals_nor_the_end(sidelight, one_python, tmp_path):
    code = """if True:
        import os, signal, sys
        signal.signal(signal.SIGUSR1, lambda *_: print("taken"))
        print(os.getppid())
        while not os.path.exists("end"): signal.sigtimedwait([], 0.01)
        sys.exit(7)"""
    with Job(sidelight, "run", "-o", "out", "--", one_python, "-uc", code, cwd=tmp_path) as run:
        keeper = int(run.hear())
        os.kill(keeper, signal.SIGSTOP)
        run.send_signal(signal.SIGUSR1)
        assert run.hear() == "taken"
        os.kill(keeper, signal.SIGSTOP)
        (tmp_path / "end").touch()
        assert run.wait(PATIENCE) == 7


@pytest.mark.parametrize("command", ["run --alloc", "stat"])
def test_a_recorder_that_is_stopped_at_birth_does_not_hold_the_start(sidelight, tmp_path, command):
    for _ in range(4):
        words = [*command.split(), "--", "sh", "-c", "echo begun; read line"]
        with Job(sidelight, *words, cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
            deadline = time.monotonic() + PATIENCE
            while not (recorders := children_of(run.pid)):
                assert time.monotonic() < deadline
            os.kill(recorders[0], signal.SIGSTOP)
            assert run.hear() == "begun"
            run.tell()
            assert run.wait(PATIENCE) == 0


def test_being_stopped_does_not_leave_a_thread_in_a_ptrace_stop(sidelight, one_python, tmp_path):
    with (
        started(one_python, "spin.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-r", 20000, "--engine", "ptrace") as recorder,
    ):
        recorder.until(count)

        def is_caught():
            recorder.send_signal(signal.SIGCONT)
            time.sleep(0.002)
            recorder.send_signal(signal.SIGSTOP)
            time.sleep(0.002)
            return state_of(recorder.pid) == "T" and state_of(job.pid) == "t"

        for _ in range(3):
            wait_for(is_caught, "a stop within a stop")
            wait_for(lambda: state_of(job.pid) == "R", "the job to be let go")
