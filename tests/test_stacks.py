"""Stacks, on every interpreter, against what the target itself says or is built to do."""

import json
import re
from collections import Counter

import pytest

import slr
from harness import TARGETS, Recorder, count, record_until, started, wait_for, with_few

ENGINES = ["bpf", "preempt", "read"]
exact_engines = pytest.mark.parametrize("engine", ["bpf", "preempt"])
PARKED_LINE = 13


def last_stacks(recording):
    return {
        sample.labels.get("thread"): [[f.name, f.file, f.line] for f in sample.stack]
        for sample in recording.samples
    }


def by_leaf(recording):
    """For each leaf function, how many samples had each pair of (on a CPU, holds the GIL)."""
    found = {}
    for sample in recording.samples:
        states = found.setdefault(sample.names[-1], Counter())
        states[sample.running, sample.gil] += sample.count
    return found


def seen(recording, leaf, flags=0):
    return sum(n for names, n in recording.stacks(flags).items() if names[-1:] == (leaf,))


@pytest.mark.sanitized
def test_sleepers_that_move_show_what_python_shows(sidelight, python, tmp_path):
    def history(recording, name):
        return [
            [[f.name, f.file, f.line] for f in sample.stack]
            for sample in recording.samples
            if sample.labels.get("thread") == name
            and not sample.running
            and sample.stack[-1].line == PARKED_LINE
        ]

    def most_places_seen():
        """The threads go round, so a stay that the recorder has missed comes again."""
        for _ in range(17):
            expected.append(json.loads(job.ask("move")))
            job.await_sleep()
        recorder.until(lambda so_far: expected[-1].items() <= last_stacks(so_far).items())
        histories = {name: history(recorder.so_far(), name) for name in expected[0]}
        return all(
            sum(step[name] in stacks for step in expected) > len(expected) * 2 // 3
            for name, stacks in histories.items()
        )

    with (
        started(python, "parked.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "--idle", "-r", 500) as recorder,
    ):
        expected = [json.loads(job.ask("stay"))]
        wait_for(most_places_seen, "samples in most places")
        recording = recorder.finish()
    for name in expected[0]:
        places = [step[name] for step in expected]
        assert [stack for stack in history(recording, name) if stack not in places] == []


@pytest.mark.parallel
def test_a_sleeper_that_wakes_after_a_long_rest_is_seen(sidelight, one_python, tmp_path):
    with (
        started(one_python, "parked.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "--idle") as recorder,
    ):
        for _ in range(2):
            # Long enough for its threads to be watched no longer.
            rested = max((s.time for s in recorder.so_far().samples), default=0) + 2 * slr.SECOND
            recorder.until(lambda so_far, t=rested: any(s.time > t for s in so_far.samples))
            moved = json.loads(job.ask("move"))
            recorder.until(lambda so_far, m=moved: m.items() <= last_stacks(so_far).items())
        assert moved.items() <= last_stacks(recorder.finish()).items()


@pytest.mark.parametrize("engine", [ENGINES[0], *map(with_few, ENGINES[1:])])
def test_running_waiting_and_the_gil(sidelight, python, tmp_path, engine):
    def enough(so_far):
        return all(seen(so_far, name, slr.RUNNING) >= 30 for name in ("spin", "hash_without_gil"))

    with started(python, "activities.py", "sleep", "hash_without_gil", "spin") as job:
        job.await_sleep(busy=2)
        options = ["-p", job.pid, "--idle", "-r", 500, "--engine", engine]
        recording = record_until(sidelight, tmp_path, enough, *options)
    states = by_leaf(recording)
    assert states["spin"][True, True] > 10 * states["spin"][True, False]
    assert states["hash_without_gil"][True, False] > 10 * states["hash_without_gil"][True, True]
    assert states["sleep"][False, False] > 10 * (
        states["sleep"].total() - states["sleep"][False, False]
    )
    assert {s.labels["thread"] for s in recording.samples if s.names[-1] == "spin"} == {"spin"}
    assert recording.events_of("start")[0].attributes["engine"] == engine


def test_code_that_is_first_met_while_being_entered_costs_no_sample(sidelight, python, tmp_path):
    with started(python, "into_kernel.py", "new_generators") as job:
        options = ["-p", job.pid, "-r", 2000, "--engine", "bpf"]
        recording = record_until(sidelight, tmp_path, 1500, *options)
    assert sum(it.count for it in recording.samples if "<genexpr>" in it.names) > 300
    assert recording.lost()["torn"] < 0.005 * count(recording)


@pytest.mark.parallel
def test_a_thread_can_wait_and_hold_the_gil(sidelight, python, tmp_path):
    def holders(so_far):
        return {s.names[-1] for s in so_far.samples if s.gil and not s.running and s.count > 5}

    with started(python, "activities.py", "sleep", "sleep_with_gil") as job:
        job.await_sleep()
        job.tell()
        recording = record_until(sidelight, tmp_path, holders, "-p", job.pid, "--idle")
    assert holders(recording) == {"sleep_with_gil"}


@exact_engines
def test_garbage_collection_is_a_frame_of_the_collecting_thread(
    sidelight, python, tmp_path, engine
):
    with started(python, "collecting.py", "collect") as job:
        job.await_sleep(busy=1)
        recording = record_until(
            sidelight,
            tmp_path,
            lambda so_far: seen(so_far, "<gc>") >= 50,
            "-p",
            job.pid,
            *("-i", "-r", 500, "--engine", engine),
        )
    collecting = {names for names in recording.stacks() if "<gc>" in names}
    assert collecting == {("<module>", "collect", "<gc>")}
    assert seen(recording, "<gc>") > seen(recording, "collect")


def test_a_finalizer_is_never_the_collectors_caller(sidelight, python, tmp_path):
    with started(python, "collecting.py", "finalize") as job:
        job.await_sleep(busy=1)
        recording = record_until(sidelight, tmp_path, 20, "-p", job.pid, "-r", 500)
    finalizer = "Cycle.__del__" if python.version >= (3, 11) else "__del__"
    # Without a GIL, these versions do not tell which thread collects once the others run again.
    marker = () if python.free_threaded and python.version < (3, 15) else ("<gc>",)
    assert set(recording.stacks()) == {("<module>", "finalize", *marker, finalizer)}


@pytest.mark.parametrize("activity", ["spin", with_few("sleep")])
@pytest.mark.parallel
def test_ten_thousand_frames_are_whole(sidelight, python, tmp_path, activity):
    with started(python, "recursion.py", 10000, activity) as job:
        job.await_sleep(busy=activity == "spin")
        recording = record_until(
            sidelight, tmp_path, lambda so_far: seen(so_far, "bottom") >= 10, "-p", job.pid, "-i"
        )
    (names,) = [names for names in recording.stacks() if "descend" in names]
    assert names[0].endswith("_bootstrap")
    assert names[3:] == ("descend",) * 10000 + ("bottom",)


@pytest.mark.few
@pytest.mark.sanitized
def test_a_deeper_stack_keeps_its_leaf_and_marks_the_cut(sidelight, python, tmp_path):
    with started(python, "recursion.py", 20000, "spin") as job:
        job.await_sleep(busy=1)
        recording = record_until(sidelight, tmp_path, 5, "-p", job.pid)
    assert ("<truncated>", *["descend"] * 16383, "bottom") in recording.stacks()
    assert all(names[0] == "<truncated>" for names in recording.stacks() if "descend" in names)


@pytest.mark.parametrize("lifetime", [with_few(0.003), 0.00002])
@exact_engines
def test_code_at_a_reused_address_gets_its_own_name(sidelight, python, tmp_path, lifetime, engine):
    with started(python, "recycled_code.py", lifetime) as job:
        # The free-threaded builds leave code to the collector, and so reuse addresses later.
        assert int(job.greeting) < 100 or python.free_threaded
        options = ["-p", job.pid, "-r", 2000, "--engine", engine]
        recording = record_until(sidelight, tmp_path, 1000, *options)
    right = 0
    # The first two can come before any sign that code is being replaced; docs/limits.md says so.
    for sample in recording.samples[0 if engine == "bpf" else 2 :]:
        leaf = sample.stack[-1]
        if made := re.fullmatch(r"made_(\d)", leaf.name):
            kind = int(made[1])
            assert (sample.names[-2], leaf.file) == (f"call_{kind}", f"file_{kind}.py")
            assert leaf.first_line == kind // 2 + 1
            right += sample.count
    assert right > 0.8 * count(recording) or lifetime < 0.001
    assert engine != "bpf" or not any("<unknown>" in names for names in recording.stacks())


@pytest.mark.min_python(3, 14)
@pytest.mark.parametrize("engine", ["bpf"])
def test_a_caller_at_a_reused_address_gets_its_own_name(sidelight, python, tmp_path, engine):
    """Callers' code is not read again while the interpreter's count of freed code stays."""
    with started(python, "recycled_code.py", 0.003, "nested") as job:
        options = ["-p", job.pid, "-r", 2000, "--engine", engine]
        recording = record_until(sidelight, tmp_path, lambda it: seen(it, "wait") > 300, *options)
    pairs = {names[-3:-1] for names in recording.stacks() if names[-1:] == ("wait",)}
    assert pairs == {(f"call_{kind}", f"made_{kind}") for kind in range(4)}


@pytest.mark.parametrize("origin", [with_few("own"), "borrowed"])
@exact_engines
def test_a_subinterpreter_continues_the_stack_of_its_thread(
    sidelight, python, tmp_path, origin, engine
):
    with started(python, "subinterpreters.py", origin) as job:
        options = ["-p", job.pid, "-i", "-r", 500, "--engine", engine]
        recording = record_until(
            sidelight, tmp_path, lambda it: seen(it, "inside", slr.RUNNING) >= 25, *options
        )
    stacks = {(s.labels["thread"], s.names[-3:]) for s in recording.samples}
    assert {names for thread, names in stacks if thread == "MainThread"} == {
        ("<module>", "outside")
    }
    assert ("guest", ("enter", "<module>", "inside")) in stacks


def count_impossible(recording):
    """Of two_chains.py: a chain must be whole, and hang from a line of main that calls it."""
    lines = (TARGETS / "two_chains.py").read_text().splitlines()
    impossible = 0
    for sample in recording.samples:
        chain = sample.names[2:]
        letter = chain[0][0] if chain else ""
        whole = chain == tuple(f"{letter}{level + 1}" for level in range(len(chain)))
        called = sample.names[:2] == ("<module>", "main") and (
            not chain or lines[sample.stack[1].line - 1].strip() == f"{letter}1()"
        )
        impossible += 0 if whole and called else sample.count
    return impossible


def assert_none_impossible(recording):
    """Where the recording says that it had to use `read`, that engine's bound holds."""
    kinds = {it.attributes["kind"] for it in recording.events_of("note")}
    allowed = 0.01 * count(recording) if "engine_fallback" in kinds else 0
    assert count_impossible(recording) <= allowed


@pytest.mark.parametrize("shape", [with_few("even"), "uneven"])
@exact_engines
def test_no_impossible_stack(sidelight, python, tmp_path, shape, engine):
    with started(python, "two_chains.py", shape) as job:
        rate, enough = (5000, 3000) if engine == "bpf" else (2000, 1500)
        options = ["-p", job.pid, "-r", rate, "--engine", engine]
        recording = record_until(sidelight, tmp_path, enough, *options)
    assert_none_impossible(recording)
    first = sum(n for names, n in recording.stacks().items() if "a1" in names)
    second = sum(n for names, n in recording.stacks().items() if "b1" in names)
    # A crowded machine shifts it under `preempt`. `make bench` holds both to two points.
    least, most = (0.68, 0.82) if engine == "bpf" else (0.6, 0.87)
    assert least < first / (first + second) < most


@pytest.mark.parametrize("shape", [with_few("even"), "uneven"])
def test_few_impossible_stacks_under_read(sidelight, python, tmp_path, shape):
    def enough(so_far):
        # Before 3.11 nearly all such samples must be given up.
        given_up = python.minor < (3, 11) and so_far.lost()["torn"] >= 8000
        return given_up or count(so_far) >= 1000

    with started(python, "two_chains.py", shape) as job:
        options = ["-p", job.pid, "-r", 5000, "--engine", "read"]
        recording = record_until(sidelight, tmp_path, enough, *options)
    assert count_impossible(recording) < 0.01 * max(count(recording), 300)
