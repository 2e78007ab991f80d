"""The summary, and the analysis behind it."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reports
import slr
from reports import HOST, JOB, LOAD, MAIN, SHELL, as_json, as_raw, begin
from slr import SECOND, Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def hot(function, file, line, own, total, hottest_line):
    keys = "function", "file", "line", "self", "total", "hottest_line"
    entry = dict(zip(keys, (function, file, line, own, total, hottest_line), strict=True))
    return {**entry, "kind": "library" if file.startswith("json/") else "own"}


def test_the_whole_summary(sidelight):
    assert as_json(sidelight, reports.training_job()) == {
        "schema": 1,
        "title": "python train.py",
        "labels": HOST,
        "start_unix_seconds": 1_700_000_000,
        "duration_seconds": 1,
        "engine": "preempt",
        "rate": 100,
        "samples": {"kept": 200, "lost": {"torn": 0, "late": 3}},
        "outcome": {"kind": "exited", "exit_code": 0, "signal": None},
        "processes": [
            {
                "pid": 5,
                "ppid": 1,
                "command": "sh run.sh",
                "runtime": None,
                "peak_rss_bytes": None,
                "cpu_seconds": None,
                "labels": HOST,
            },
            {
                "pid": 7,
                "ppid": 5,
                "command": "python train.py",
                "runtime": "python 3.12.3",
                "peak_rss_bytes": 48 << 20,
                "cpu_seconds": 0.99,
                "labels": HOST,
            },
        ],
        "view": {"name": "cpu", "samples": 100},
        "hot": [
            hot("Model.fit", "train.py", 20, 40, 40, 22),
            hot("decode", "json/decoder.py", 332, 40, 40, 337),
            hot("load", "train.py", 12, 20, 60, 15),
            hot("<module>", "train.py", 1, 0, 100, None),
        ],
        "memory": None,
        "findings": [{"kind": "engine", "labels": HOST, "text": "Some threads were read."}],
    }


def test_what_was_not_measured_is_null(sidelight):
    summary = as_json(sidelight, slr.Writer())
    assert [summary[key] for key in ("title", "engine", "rate", "start_unix_seconds")] == [None] * 4
    assert summary["outcome"] == {"kind": "cut_short", "exit_code": None, "signal": None}
    assert summary["samples"] == {"kept": 0, "lost": {"torn": 0, "late": 0}}


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ({"kind": "exited", "exit_code": 3}, "exited with status 3"),
        ({"kind": "exited"}, "exited"),
        ({"kind": "signaled", "signal": 9}, "killed by SIGKILL"),
        ({"kind": "signaled", "signal": 40}, "killed by signal 40"),
        ({"kind": "running"}, "still running when sampling stopped"),
        ({"kind": "returned"}, "the profiled code returned"),
        ({"kind": "raised"}, "the profiled code raised an exception"),
    ],
)
def test_outcomes(sidelight, outcome, words):
    writer = begin()
    writer.event(SECOND, "outcome", outcome)
    assert as_json(sidelight, writer)["outcome"] == {"exit_code": None, "signal": None, **outcome}
    assert f"Outcome   {words}\n" in reports.convert(sidelight, writer).decode()


def test_views(sidelight):
    writer = begin()
    for count, flags in enumerate(
        [slr.RUNNING, slr.RUNNING | slr.GIL, slr.GIL, slr.QUEUED, slr.TASK]
    ):
        writer.sample(0, [LOAD], MAIN, flags, 10**count)
    counts = {view: as_json(sidelight, writer, "--view", view) for view in ("cpu", "wall", "gil")}
    assert [it["view"]["samples"] for it in counts.values()] == [11, 11111, 110]
    assert {it["samples"]["kept"] for it in counts.values()} == {11111}


def test_losses_add_up_and_other_counters_replace(sidelight):
    writer = begin()
    writer.event(0, "process", {}, JOB)
    for time in (1, 2):
        for name in ("lost.torn", "lost.unreadable", "peak_rss_bytes"):
            writer.counter(time, name, 10 * time, JOB)
        writer.new_segment()
    summary = as_json(sidelight, writer)
    assert summary["samples"]["lost"] == {"torn": 30, "late": 0, "unreadable": 30}
    assert summary["processes"][0]["peak_rss_bytes"] == 20


def test_later_segments_repeat_nothing(sidelight):
    writer = slr.Writer()
    for segment in range(3):
        begin(writer)
        writer.event(5, "process", {"ppid": 5, "runtime": "python 3.12.3"}, JOB)
        writer.event(segment * SECOND, "note", {"kind": "a", "text": "Once."})
        writer.sample(segment * SECOND, [LOAD], MAIN)
        writer.new_segment()
    summary = as_json(sidelight, writer)
    assert [len(summary[key]) for key in ("processes", "findings", "hot")] == [1, 1, 1]
    assert (summary["hot"][0]["self"], summary["duration_seconds"]) == (3, 2)


def described(summary):
    return [(it["pid"], it["ppid"], it["command"], it["runtime"]) for it in summary["processes"]]


def test_exec_keeps_one_process(sidelight):
    writer = begin()
    writer.event(1, "process", {"ppid": 5}, {**JOB, "process": "sh"})
    writer.event(2, "process", {"ppid": 5}, JOB)
    writer.event(3, "process", {"ppid": 5, "runtime": "python 3.12.3"}, JOB)
    assert described(as_json(sidelight, writer)) == [(7, 5, "python train.py", "python 3.12.3")]
    writer.event(4, "process", {"ppid": 1}, {**JOB, "process": "gzip"})
    assert described(as_json(sidelight, writer)) == [(7, 5, "gzip", None)]


def test_a_repeated_event_describes_the_process_as_it_is_now(sidelight):
    """It is later in the file, although its time is the process's first."""
    writer = begin()
    writer.event(1, "process", {"ppid": 5}, {**JOB, "process": "sh"})
    writer.event(2, "process", {"ppid": 5}, JOB)
    writer.new_segment()
    writer.event(1, "process", {"ppid": 5, "runtime": "python 3.12.3"}, JOB)
    assert described(as_json(sidelight, writer)) == [(7, 5, "python train.py", "python 3.12.3")]


def test_a_reused_pid_is_another_process(sidelight):
    writer = begin()
    writer.event(0, "process", {"ppid": 1}, SHELL)
    writer.event(0, "process", {"ppid": 1}, {"pid": 6, "process": "make"})
    for start, ppid in ((10, 5), (20, 6)):
        writer.event(start, "process", {"ppid": ppid}, JOB)
        writer.sample(start + 1, [LOAD], MAIN, count=ppid)
        writer.event(start + 5, "process_end", {}, JOB)
        writer.counter(start + 5, "cpu_ns", ppid * SECOND, JOB)
    processes = as_json(sidelight, writer)["processes"]
    assert [(it["pid"], it["ppid"], it["cpu_seconds"]) for it in processes[2:]] == [
        (7, 5, 5),
        (7, 6, 6),
    ]
    assert as_raw(sidelight, writer, "-s") == {
        'process 5:"sh run.sh";process 7:"python train.py";load (train.py:14)': 5,
        'process 6:"make";process 7:"python train.py";load (train.py:14)': 6,
    }


def test_processes_that_are_each_others_parents(sidelight):
    writer = begin()
    writer.event(0, "process", {"ppid": 7}, SHELL)
    writer.event(0, "process", {"ppid": 5}, JOB)
    writer.sample(0, [LOAD], MAIN)
    (stack,) = as_raw(sidelight, writer, "-s")
    assert stack.count("process 7:") == 1


def test_a_newer_label_hides_an_older_one(sidelight):
    writer = slr.Writer()
    writer.event(0, "start", {}, [("host", "old"), ("job", "812"), ("host", "new")])
    assert b'"old"' not in reports.convert(sidelight, writer, "-f", "json")
    assert as_json(sidelight, writer)["labels"] == {"job": "812", "host": "new"}


FRAMES = st.builds(
    lambda name, file, line: Frame(name, file, line, 1),
    st.sampled_from("abc"),
    st.sampled_from("xy"),
    st.integers(1, 2),
)
SAMPLES = st.tuples(
    st.lists(FRAMES, min_size=1, max_size=8),
    st.integers(1, 3),
    st.integers(0, 1),
    st.integers(1, 9),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(SAMPLES, max_size=12), max_size=3))
def test_counts_match_a_plain_tally(sidelight, segments):
    writer, own, total, stacks = begin(), Counter(), Counter(), Counter()
    for segment in segments:
        writer.new_segment()
        for stack, tid, running, count in segment:
            writer.sample(0, stack, {"tid": tid}, running, count)
            if running:
                own[stack[-1][:2]] += count
                total.update(dict.fromkeys((frame[:2] for frame in stack), count))
                texts = [f"{frame.name} ({frame.file}:{frame.line})" for frame in stack]
                stacks[";".join([f"thread ({tid})", *texts])] += count
    found = as_json(sidelight, writer)["hot"]
    assert {(it["function"], it["file"]): (it["self"], it["total"]) for it in found} == {
        function: (own[function], total[function]) for function in total
    }
    assert as_raw(sidelight, writer, "-t") == stacks


def test_each_phase_lasts_until_the_next(sidelight):
    writer = begin()
    for time, name in [(0, "imports"), (1, "brief"), (1, "unpack"), (3, "task"), (4, "")]:
        writer.event(time * SECOND, "phase", {"name": name}, HOST)
    writer.new_segment()
    writer.event(3 * SECOND, "phase", {"name": "task"}, HOST)
    writer.event(7 * SECOND, "outcome", {"kind": "exited", "exit_code": 0})

    def phases(*options):
        return [tuple(it.values()) for it in as_json(sidelight, writer, *options)["phases"]]

    assert phases() == [("imports", 0, 1), ("unpack", 1, 3), ("task", 3, 7)]
    assert phases("--from", 2, "--to", 5) == [("unpack", 0, 1), ("task", 1, 3)]
    text = reports.convert(sidelight, writer).decode()
    assert "Phases    imports 1.0 s, unpack 2.0 s, task 4.0 s\n" in text
