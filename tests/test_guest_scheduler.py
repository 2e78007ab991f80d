"""The engines under the scheduler of kernels before 6.6, which grants no short slices."""

import json

import pytest

import slr
from harness import TARGETS, count
from test_stacks import assert_none_impossible


def notes(recording):
    return {event.attributes["kind"] for event in recording.events_of("note")}


def record_bursts(guest, sidelight, burst, seconds, rate, *options, job_cgroup=None, **where):
    """The recording, the samples on a CPU in each half of the bursts, and how many were due."""
    command = [guest.python, TARGETS / "bursts.py", burst, burst, seconds]
    job = guest.start(*command, cgroup=job_cgroup)
    job.hear()
    options = ["-p", job.pid, "-r", rate, "-o", "out.slr", *options]
    recorder = guest.start(sidelight, "record", *options, **where)
    guest.await_recording(recorder, "out.slr", lambda so_far: so_far.events_of("process"))
    due = float(job.ask()) * rate
    recorder.wait()
    recording = guest.recording("out.slr")
    stacks = recording.stacks(slr.RUNNING)
    halves = [stacks["<module>", "main", half] for half in ("early", "late")]
    return recording, halves, due


def test_the_kernel_shows_what_the_engines_rely_on(guest):
    job = guest.start("sh", "-c", "sleep 99 & echo $!; wait", user=1000)
    child = job.hear()
    files = [f"/proc/{job.pid}/task/{job.pid}/{name}" for name in ("schedstat", "children")]
    counters, children = guest.run("cat", *files, user=1000).stdout.splitlines()
    runtime, _, arrivals = map(int, counters.split())
    assert runtime > 0 and arrivals > 0 and children.split() == [child]


@pytest.mark.parametrize("cpus", ["0,1", "0"])
def test_no_impossible_stack(guest, sidelight, cpus):
    job = guest.started("two_chains.py", "uneven", user=1000)
    guest.run("taskset", "-pc", cpus, job.pid)
    options = ["-p", job.pid, "-r", 200, "--engine", "preempt", "-o", "out.slr"]
    recorder = guest.start("taskset", "-c", cpus, sidelight, "record", *options, user=1000)
    guest.await_recording(recorder, "out.slr", lambda so_far: count(so_far) >= 600)
    recorder.interrupt()
    recording = guest.recording("out.slr")
    assert_none_impossible(recording)
    first = sum(n for names, n in recording.stacks().items() if "a1" in names)
    assert 0.62 < first / count(recording) < 0.85


def test_bursts_on_two_cpus_get_their_samples_or_we_say_why_not(guest, sidelight):
    recording, halves, due = record_bursts(guest, sidelight, 0.02, 3, 100, "--engine", "preempt")
    assert sum(halves) < 1.25 * due
    assert sum(halves) + recording.lost().total() > 0.6 * due
    assert min(halves) > 0.3 * sum(halves) or "engine_fallback" in notes(recording)


@pytest.mark.parametrize("engine", ["preempt", "read"])
def test_bursts_of_a_millisecond_get_their_samples(counted_guest, sidelight, engine):
    recording, halves, due = record_bursts(
        counted_guest, sidelight, 0.001, 1, 500, "--engine", engine
    )
    assert sum(halves) == pytest.approx(due, rel=0.18)
    assert min(halves) > 0.4 * sum(halves)
    assert notes(recording) == set()


def record_starved(guest, sidelight, engine):
    """From a sidecar that gets the CPU only between the job's bursts."""
    job, sidecar = guest.cgroup("job"), guest.cgroup("sidecar")
    guest.write(sidecar / "cpu.weight", 1)
    return record_bursts(
        guest, sidelight, 0.002, 1.2, 100, "--engine", engine, job_cgroup=job, cgroup=sidecar
    )


def test_a_starved_sidecar_misses_nothing_under_bpf(counted_guest, sidelight):
    recording, halves, due = record_starved(counted_guest, sidelight, "bpf")
    assert (sum(halves), notes(recording)) == (pytest.approx(due, rel=0.25), set())


def test_a_starved_sidecar_says_so_under_preempt(counted_guest, sidelight):
    guest = counted_guest
    recording, halves, due = record_starved(guest, sidelight, "preempt")
    assert sum(halves) < due / 2 and notes(recording) == {"engine_fallback", "recorder_starved"}
    # The last few, which chance could explain, are not counted.
    assert 0.4 * due < sum(halves) + recording.lost()["late"] < 1.3 * due
    summary = json.loads(guest.run(sidelight, "report", "out.slr", "-f", "json").stdout)
    assert any("CPU request" in finding["text"] for finding in summary["findings"])
