"""The views of allocations, and the verdict that they feed, from real jobs."""

import contextlib
import json
import os
import signal

import pytest

import slr
from harness import PATIENCE, TARGETS, Job, call, recorded_so_far, wait_for

pytestmark = pytest.mark.parallel

MIB = 1 << 20
HOLDING = TARGETS / "holding.py"


def mebibytes(view):
    """The lines of a view that have several MiB, and how much of that is untouched."""
    lines = [it for it in view["lines"] if it["file"] and it["bytes"] > 10 * MIB]
    return {it["function"]: (it["bytes"] // MIB, it["untouched_bytes"] // MIB) for it in lines}


@contextlib.contextmanager
def holding(sidelight, python, folder, *ending, prefix=(), mode="--alloc"):
    """Yields the running job and its pid, once the recording has what it holds."""

    def is_recorded():
        recording = recorded_so_far(folder / "profile.slr")
        signs = {slr.UNTOUCHED: 1, slr.UNTOUCHED_FREED: -1}
        untouched = sum(it.weight * signs.get(it.metric, 0) for it in recording.samples)
        hoard = sum(
            size
            for stack, size in recording.alive().items()
            if "hoard" in (it.name for it in stack)
        )
        return (hoard // MIB, untouched // MIB) == (100, 1024)

    # Without --alloc-python, any line might happen to need a new arena.
    options = [mode, "--alloc-python", "-o", folder]
    command = [*prefix, sidelight, "run", *options, "--", python, "-IS", HOLDING, *ending]
    with Job(*command) as job:
        pid = int(job.hear())
        try:
            wait_for(is_recorded, "the job's allocations")
            yield job, pid
        finally:
            if job.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("mode", ["--alloc", "--alloc=exact"])
def test_the_peak_is_found_and_globals_leak(sidelight, one_python, tmp_path, mode):
    with holding(sidelight, one_python, tmp_path, mode=mode) as (job, pid):
        so_far = json.loads(call(sidelight, "report", tmp_path, "-f", "json").stdout)
        os.kill(pid, signal.SIGUSR1)
        assert job.wait(PATIENCE) == 0
    for summary in so_far, json.loads((tmp_path / "summary.json").read_text()):
        found = summary["allocations"]
        assert found["estimated"] == (mode == "--alloc")
        peak = mebibytes(found["peak"])
        assert (peak.keys(), peak["spike"][0]) == ({"reserve", "spike"}, 150)
        assert mebibytes(found["leaks"]) == {"reserve": (1024, 1024), "hoard": (100, 0)}


def test_live_allocations_are_in_the_verdict(sidelight, one_python, tmp_path, limited):
    group = limited(None)
    with holding(sidelight, one_python, tmp_path, "creep", prefix=group.prefix) as (job, pid):
        group.set_limit(190 * MIB)
        os.kill(pid, signal.SIGUSR1)
        job.wait(PATIENCE)
    assert group.kills() >= 1
    summary = json.loads((tmp_path / "summary.json").read_text())
    first = summary["memory"]["oom_kills"][0]["allocations"][0]
    assert first["stack"][-1].startswith("hoard (") and first["bytes"] // MIB == 100
    (verdict,) = [it["text"] for it in summary["findings"] if it["kind"] == "oom_kill"]
    assert "Of its live allocations, an estimated 100 MiB came from hoard (" in verdict
    assert mebibytes(summary["allocations"]["leaks"]).keys() == {"reserve", "hoard", "creep"}
