"""The memory of jobs that survive: the timeline, the peak, the `growth` view and the findings."""

import itertools
import json
import os
import subprocess
from collections import Counter

import pytest

import slr
from harness import PATIENCE, TARGETS, Job, call, children_of, recorded_so_far, started, wait_for

MIB = 1 << 20
GROWER = TARGETS / "grower.py"
NO_CGROUP = ["unshare", "--mount", "sh", "-c", 'umount -R /sys/fs/cgroup && exec "$@"', "sh"]


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def growth_by_function(sidelight, folder):
    """Bytes below each function, as `report` gives them."""
    sizes = Counter()
    for line in call(
        sidelight, "report", folder, "--view", "growth", "-f", "raw"
    ).stdout.splitlines():
        stack, _, size = line.rpartition(" ")
        assert "_[k]" not in stack
        for name in {frame.split(" (")[0] for frame in stack.split(";")}:
            sizes[name] += int(size)
    return sizes


def await_limit(folder, limit):
    def is_recorded():
        counters = recorded_so_far(folder / "profile.slr").counters
        return any((it.name, it.value) == ("memory.limit_bytes", limit) for it in counters)

    wait_for(is_recorded, "the limit")


def mebibytes(amount, within):
    return pytest.approx(amount * MIB, abs=within * MIB)


@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["bpf", "preempt"])
def test_growth_is_what_was_touched_and_kept(sidelight, one_python, tmp_path, engine):
    acts = ["reserve", "small", "large", "populate", "huge", "churn"]
    options = ["--engine", engine, "-r", 500, "-o", tmp_path]
    call(sidelight, "run", *options, "--", one_python, GROWER, *acts)
    grown = growth_by_function(sidelight, tmp_path)
    assert grown["reserve"] < 8 * MIB
    for name, size in {"small": 60, "large": 180, "populate": 200, "huge": 300}.items():
        assert grown[name] == mebibytes(size, 10 + size / 10), (name, grown)
    assert grown["churn"] < 100 * MIB, "it touched 1,200 MiB, and never had more than 40"


@pytest.mark.parametrize("engine", ["bpf", "preempt"])
@pytest.mark.parametrize("act", ["drips", "beside_a_busy_thread"])
def test_time_spent_between_allocations_gets_no_growth(
    sidelight, one_python, tmp_path, engine, act
):
    options = ["--engine", engine, "-r", 500, "-o", tmp_path]
    call(sidelight, "run", *options, "--", one_python, GROWER, act)
    grown = growth_by_function(sidelight, tmp_path)
    assert grown["drip"] > 0.55 * grown["<module>"] > 100 * MIB, grown


@pytest.fixture(params=["limit", "shared", "none"])
def place(request, limited):
    """What goes before a command: a cgroup of its own, ours, or none that it can see."""
    own = limited(900 * MIB).prefix if request.param == "limit" else []
    return NO_CGROUP if request.param == "none" else own


@pytest.mark.sanitized
def test_pages_that_forks_share_count_once(sidelight, one_python, tmp_path, place):
    call(
        *place, sidelight, "run", "-o", tmp_path, "--", one_python, GROWER, "large", "fork", "copy"
    )
    summary = summary_in(tmp_path)
    # Under a limit the figure is the cgroup's, which has us in it, sanitizers and all.
    ours = 0 if place in ([], NO_CGROUP) else 150
    assert 370 * MIB < summary["memory"]["peak"]["anon_bytes"] < (410 + ours) * MIB
    assert sum(it["peak_rss_bytes"] for it in summary["processes"]) > 1000 * MIB
    shares = {}
    for counter in slr.read(tmp_path / "profile.slr").counters:
        if counter.name == "share_bytes":
            pid = int(counter.labels["pid"])
            shares[pid] = max(shares.get(pid, 0), counter.value)
    *idle, copier, parent = sorted(shares.values())
    assert len(idle) == 3 and max(idle) < 8 * MIB
    assert (copier, parent) == (mebibytes(100, 15), mebibytes(288, 15))


def test_a_file_in_memory_is_its_writers(sidelight, one_python, tmp_path, place):
    call(
        *place, sidelight, "run", "-r", 500, "-o", tmp_path, "--", one_python, GROWER, "write_file"
    )
    assert summary_in(tmp_path)["memory"]["peak"]["shmem_bytes"] == mebibytes(120, 15)
    assert growth_by_function(sidelight, tmp_path)["write_file"] == mebibytes(120, 20)


def test_a_file_and_the_heap_that_grow_in_turns_are_told_apart(
    sidelight, one_python, tmp_path, place
):
    options = ["--engine", "bpf", "-r", 1000, "-o", tmp_path]
    call(*place, sidelight, "run", *options, "--", one_python, GROWER, "spill_between_drips")
    grown = growth_by_function(sidelight, tmp_path)
    assert (grown["spill"], grown["drip"]) == (mebibytes(200, 35), mebibytes(200, 35))


def test_forks_that_were_there_before_us_share_too(sidelight, one_python, tmp_path):
    code = "import os\nkept = b'x' * (100 << 20)\nos.fork(); os.fork()\nprint(flush=True); input()"
    with Job(one_python, "-c", code) as job:
        assert [job.hear() for _ in range(4)] == [""] * 4
        with Job(sidelight, "watch", "-p", job.pid, "-o", tmp_path, "--ready-fd", 1) as watch:
            watch.stdout.read()
            watch.terminate()
            assert watch.wait(PATIENCE) == 0
    assert summary_in(tmp_path)["memory"]["peak"]["anon_bytes"] == mebibytes(110, 12)
    assert not any(
        it.metric == 2 and it.weight > MIB for it in slr.read(tmp_path / "profile.slr").samples
    )


@pytest.mark.parametrize("act", ["spike", "late_spike"])
def test_a_healthy_run_gives_its_true_peak_and_a_limit(sidelight, one_python, tmp_path, act):
    """At a low rate, and though the peak lasts for an instant."""
    result = call(
        sidelight, "run", "-r", 20, "-o", tmp_path, "--", one_python, GROWER, "small", act
    )
    summary = summary_in(tmp_path)
    memory = summary["memory"]
    assert memory["peak"]["held_bytes"] == pytest.approx(int(result.stdout), abs=14 * MIB)
    assert summary["processes"][0]["peak_rss_bytes"] == pytest.approx(
        int(result.stdout), abs=2 * MIB
    )
    assert 1.2 < memory["suggested_limit_bytes"] / memory["peak"]["held_bytes"] < 1.4
    assert memory["oom_kills"] == []
    assert "suggested limit 2" in call(sidelight, "report", tmp_path).stdout


def test_the_tightest_limit_above_the_job_counts(sidelight, one_python, tmp_path, limited):
    """The job enters it after we have begun, and it changes later."""
    tightest = limited(400 * MIB, limited(800 * MIB))
    inner = limited(None, tightest)
    command = [*inner.prefix, one_python, GROWER, "small", "pause"]
    with Job(sidelight, "run", "-o", tmp_path, "--", *command) as job:
        job.hear()
        await_limit(tmp_path, 400 * MIB)
        tightest.set_limit(300 * MIB)
        await_limit(tmp_path, 300 * MIB)
        job.tell()
        assert job.wait(PATIENCE) == 0
    memory = summary_in(tmp_path)["memory"]
    assert memory["limit_bytes"] == 300 * MIB
    assert memory["peak"]["anon_bytes"] == mebibytes(66, 8)
    assert None not in [memory["peak"][f"{kind}_bytes"] for kind in ("cache", "dirty", "kernel")]


def test_without_a_cgroup_what_is_not_measured_is_null(sidelight, one_python, tmp_path, limited):
    call(*NO_CGROUP, sidelight, "run", "-o", tmp_path, "--", one_python, GROWER, "small")
    memory = summary_in(tmp_path)["memory"]
    assert memory["peak"]["anon_bytes"] == mebibytes(66, 8)
    assert memory["limit_bytes"] is memory["peak"]["cache_bytes"] is None


def test_a_leak_is_a_finding_with_the_time_left(sidelight, one_python, tmp_path, limited):
    prefix = limited(700 * MIB).prefix
    call(sidelight, "run", "-r", 500, "-o", tmp_path, "--", *prefix, one_python, GROWER, "leak")
    (text,) = [
        it["text"] for it in summary_in(tmp_path)["findings"] if it["kind"] == "memory_growth"
    ]
    assert "mostly in drip (grower.py:" in text and "left to the 700 MiB limit" in text


@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["perf"])
def test_every_process_is_seen_however_brief(sidelight, tmp_path, engine):
    """The first `read` gives perf the time to start."""
    script = "echo; read _; for i in $(seq 100); do env true $i; done"
    with Job(sidelight, "run", "-o", tmp_path, "--", "sh", "-c", script) as job:
        await_perf(job, tmp_path)
        assert job.wait(PATIENCE) == 0
    shell, *children = summary_in(tmp_path)["processes"]
    assert Counter(it["command"].split()[0] for it in children) == {"seq": 1, "true": 100}
    assert {it["ppid"] for it in children} == {shell["pid"]}
    recording = slr.read(tmp_path / "profile.slr")
    programs = {
        (it.labels["pid"], it.labels["process"][:3]) for it in recording.events_of("process")
    }
    assert sum(name == "env" for _, name in programs) >= 95
    assert {int(it.labels["pid"]) for it in recording.events_of("process_end")} >= {
        it["pid"] for it in children
    }


@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["perf"])
def test_a_process_that_is_first_met_in_its_exit_is_listed_once(
    sidelight, one_python, tmp_path, engine
):
    command = [one_python, GROWER, "pause", "fork_briefly"]
    with Job(sidelight, "run", "-r", 1000, "-o", tmp_path, "--", *command) as job:
        await_perf(job, tmp_path)
        assert job.wait(PATIENCE) == 0
    parent, *children = summary_in(tmp_path)["processes"]
    assert Counter(it["command"] for it in children) == {parent["command"]: 100}


def await_perf(job, folder):
    """Answers the job's first line once its births are followed."""
    job.hear()
    (recorder,) = children_of(job.pid)
    wait_for(lambda: recorded_so_far(folder / "profile.slr").events_of("process"), "a look")
    wait_for(lambda: count_perf_events(recorder) >= 2 * len(os.sched_getaffinity(0)), "perf")
    job.tell()


def count_perf_events(pid):
    found = subprocess.run(
        ["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True, check=False
    )
    return found.stdout.count("[perf_event]")


@pytest.mark.parametrize("engine", ["bpf"])
def test_ticks_that_are_left_out_still_count_for_sleepers(sidelight, one_python, tmp_path, engine):
    """A job that only computes is looked at less often."""
    code = (
        "import threading, time\ndef doze(): time.sleep(99)\n"
        "threading.Thread(target=doze, daemon=True).start()\n"
        "end = time.monotonic() + 2.5\nwhile time.monotonic() < end: pass"
    )
    call(sidelight, "run", "--engine", engine, "-o", tmp_path, "--", one_python, "-c", code)
    recording = slr.read(tmp_path / "profile.slr")
    dozing = [it for it in recording.samples if "doze" in it.names and it.metric == 0]
    span = dozing[-1].time + dozing[-1].duration - dozing[0].time
    assert span > 2 * slr.SECOND
    counted = sum(it.weight for it in dozing)
    assert (
        span - (recording.lost()["late"] + 10) * 10 * slr.MILLISECOND
        < counted
        < span + slr.SECOND / 10
    )
    assert all(a.time + a.duration <= b.time for a, b in itertools.pairwise(dozing))


def test_record_has_no_memory(sidelight, one_python, tmp_path):
    with started(one_python, "spin.py") as job:
        call(sidelight, "record", "-p", job.pid, "-d", 0.1, "-o", tmp_path / "summary.json")
    assert summary_in(tmp_path)["memory"] is None
