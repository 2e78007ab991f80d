"""Classes that are unloaded, a code cache that is flushed, and each collector."""

import signal
import time

import pytest

from harness import Recorder
from java_stacks import has_run, impossible_calls, of_main, total

SIDES = ("Left", "Rite")


def check_sides(recording):
    """The two classes take each other's addresses, and neither may get the other's name."""
    for sample in recording.samples:
        text = " ".join(sample.names)
        assert not all(side in text for side in SIDES), sample.names
    assert not impossible_calls(recording)


def has_both_sides(recording):
    return all(
        total(
            it
            for it in of_main(recording)
            if has_run(it, f"demo.Churn.via{side}", f"demo.Churn${side}.applyAsLong")
        )
        >= 100
        for side in SIDES
    )


@pytest.mark.parametrize(
    ("major", "collector"),
    [
        (8, "Parallel"),
        (8, "ConcMarkSweep"),
        (11, "G1"),
        (17, "Shenandoah"),
        pytest.param(21, "Serial", marks=pytest.mark.sanitized),
        (25, "Z"),
    ],
)
def test_no_frame_of_a_class_that_took_anothers_place(sidelight, tmp_path, jdks, major, collector):
    options = [f"-XX:+Use{collector}GC", "-XX:ReservedCodeCacheSize=4m"]
    with (
        jdks[major].started("Churn", *options) as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-r", 1000) as recorder,
    ):
        recorder.until(has_both_sides)
        # The copies wait in the kernel's ring meanwhile, and their classes come and go.
        for delay in range(10, 90, 10):
            recorder.send_signal(signal.SIGSTOP)
            time.sleep(delay / 1000)
            recorder.send_signal(signal.SIGCONT)
            time.sleep(0.02)
        recording = recorder.finish()
        assert job.poll() is None
    check_sides(recording)
