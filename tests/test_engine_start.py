"""A job that we launch is sampled at ticks until the engine for events has started."""

import os

import pytest

import slr
from harness import TARGETS, Job, recorded_so_far, wait_for

pytestmark = pytest.mark.parametrize("engine", ["bpf"])


def run_with_loading(fault, program, sidelight, python, folder):
    """Each thread's first call of bpf is left alone, and ours makes only one to ask."""
    strace = [program("strace"), "-f", "-o", os.devnull, "-e", "bpf", "-e", f"inject=bpf:{fault}"]
    return Job(*strace, sidelight, "run", "-o", folder, "--", python, TARGETS / "spin.py")


def await_spin(folder, is_whole):
    def found():
        so_far = recorded_so_far(folder / "profile.slr")
        stacks = [names for names in so_far.stacks(slr.RUNNING) if "spin" in names]
        return is_whole in {"<native frames missing>" not in names for names in stacks} and so_far

    return wait_for(found, "a sample")


def notes_of(recording):
    return [it.attributes["text"] for it in recording.events_of("note")]


def test_the_job_is_sampled_while_the_program_loads(
    program, sidelight, one_python, tmp_path, engine
):
    stall = "delay_enter=600s:when=2"
    with run_with_loading(stall, program, sidelight, one_python, tmp_path) as strace:
        await_spin(tmp_path, is_whole=False)
        strace.kill()
        recording = await_spin(tmp_path, is_whole=True)
    assert recording.events_of("start")[0].attributes["engine"] == engine
    assert not any("not of bpf" in text for text in notes_of(recording))


def test_perf_steps_in_if_the_program_is_rejected(program, sidelight, one_python, tmp_path, engine):
    with run_with_loading("error=EINVAL:when=2+", program, sidelight, one_python, tmp_path):
        recording = await_spin(tmp_path, is_whole=True)
    assert f"the samples are those of the perf engine, not of {engine}" in notes_of(recording)
