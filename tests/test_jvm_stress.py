"""Classes that are unloaded, a code cache that is flushed, each collector, and damaged memory."""

import contextlib
import os
import random
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import Recorder, call, state_of, wait_for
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


def words_at(memory, address, count):
    with contextlib.suppress(OSError, OverflowError, struct.error):
        return struct.unpack(f"<{count}Q", os.pread(memory, 8 * count, address))
    return ()


def damage(memory, stack_pointer, chance):
    """Overwrites a word of a stack, or of something that a few pointers lead to from there."""
    address = stack_pointer + 8 * chance.randrange(200)
    for _ in range(chance.randrange(4)):
        pointers = [it & ~7 for it in words_at(memory, address, 16) if words_at(memory, it, 1)]
        address = chance.choice(pointers or [address]) + 8 * chance.randrange(-8, 8)
    value = chance.choice([0, 2**64 - 1, 2**31 - 1, address, stack_pointer, chance.getrandbits(64)])
    with contextlib.suppress(OSError):
        os.pwrite(memory, struct.pack("<Q", value), address)


def stopped_threads(pid):
    """Until all have stopped, a JVM may start or end one."""
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir())
    return all(state_of(pid, it.name) == "T" for it in tasks) and tasks


@pytest.mark.sanitized
@pytest.mark.parametrize("major", [8, 25])
def test_damaged_memory_is_survived(sidelight, jdks, major):
    chance = random.Random(major)
    with jdks[major].started("Parked", "-Xbatch", "-XX:-UsePerfData") as job:
        job.send_signal(signal.SIGSTOP)
        tasks = wait_for(lambda: stopped_threads(job.pid), "the stop")
        pointers = [int((it / "syscall").read_text().split()[-2], 16) for it in tasks]
        dumps = {call(sidelight, "dump", "-p", job.pid).stdout}
        with open(f"/proc/{job.pid}/mem", "r+b", buffering=0) as memory:
            for _ in range(12):
                for pointer in pointers * 3:
                    damage(memory.fileno(), pointer, chance)
                result = call(sidelight, "dump", "-p", job.pid, status=None, errors="replace")
                assert result.returncode in (0, 1), result.stderr
                dumps.add(result.stdout)
    assert len(dumps) > 1
