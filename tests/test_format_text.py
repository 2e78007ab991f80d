"""The formats that people and line-based tools read: raw and text."""

import re
import unicodedata

import pytest

import reports
import slr
from reports import LOAD, MAIN, as_raw, begin, training_job
from slr import Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def test_raw_is_root_first_and_sorted(sidelight):
    assert reports.convert(sidelight, training_job(), "-f", "raw").decode().splitlines() == [
        "<module> (train.py:30);Model.fit (train.py:22);Model.fit (train.py:22) 40",
        "<module> (train.py:30);load (train.py:14) 5",
        "<module> (train.py:30);load (train.py:14);decode (json/decoder.py:337) 40",
        "<module> (train.py:30);load (train.py:15) 15",
    ]


@pytest.mark.parametrize(
    ("option", "stack", "count"),
    [
        ("-F", "<module> (train.py:1);load (train.py:12)", 20),
        ("--nolineno", "<module> (train.py);load (train.py)", 20),
        ("--full-filenames", "<module> (/app/train.py:30);load (/app/train.py:15)", 15),
        ("-t", "thread (7): MainThread;<module> (train.py:30);load (train.py:15)", 15),
        ("-t", "thread (8);wait (threading.py:359)", 100),
        (
            "-st",
            'process 5:"sh run.sh";process 7:"python train.py";thread (8);wait (threading.py:359)',
            100,
        ),
    ],
)
def test_raw_options(sidelight, option, stack, count):
    stacks = as_raw(sidelight, training_job(), "--view", "wall", option)
    assert (stacks[stack], sum(stacks.values())) == (count, 200)


def test_raw_frames_of_every_kind(sidelight):
    writer = begin()
    native = Frame("dgemm", module="/lib/libblas.so", kind=slr.NATIVE)
    stack = [slr.marker("<gc>"), native, Frame("page_fault", kind=slr.KERNEL)]
    writer.sample(0, stack, {"thread_id": 0xABC})
    writer.sample(0, [], MAIN)
    assert as_raw(sidelight, writer, "-t") == {
        "thread (0xABC);<gc>;dgemm (libblas.so);page_fault_[k]": 1,
        "thread (7): MainThread;<no frames>": 1,
    }


def test_files_with_one_short_name_share_a_line(sidelight):
    writer = begin()
    writer.sample(0, [LOAD])
    writer.sample(0, [LOAD._replace(file="/other/train.py")])
    assert as_raw(sidelight, writer) == {"load (train.py:14)": 2}
    assert len(as_raw(sidelight, writer, "--full-filenames")) == 2


@pytest.mark.parametrize("name", ["task worker 12", "task 1.5", "task 3 ", "# comment"])
def test_raw_never_looks_like_a_differential_or_a_comment(sidelight, name):
    writer = begin()
    writer.sample(0, [slr.marker(name)])
    line = reports.convert(sidelight, writer, "-f", "raw").decode()
    assert line.endswith(" 1\n") and not re.search(r"^#|\s[\d.]+\s+1$", line)


def test_raw_keeps_hostile_names_in_their_frames(sidelight):
    stacks = as_raw(sidelight, reports.hostile_job(), "-st")
    assert [stack.count(";") for stack in stacks] == [2] * len(reports.HOSTILE_NAMES)
    leaves = {stack.split(";")[-1].split(" (")[0] for stack in stacks}
    assert {"semi:colon", r"line\x0abreak\x0d\x09tab", "数据🐍é", reports.REPAIRED} <= leaves


@pytest.mark.parametrize("form", ["text", "raw", "json", "speedscope", "chrometrace", "flamegraph"])
def test_a_terminal_obeys_no_name(sidelight, form):
    text = reports.convert(sidelight, reports.hostile_job(), "-st", "-f", form).decode()
    assert "数据🐍é" in text
    obeyed = {it for it in text if unicodedata.category(it) in ("Cc", "Zl") or it == "\u202e"}
    assert obeyed == {"\n"}


def test_json_keeps_hostile_names_exactly(sidelight):
    summary = reports.as_json(sidelight, reports.hostile_job())
    assert {it["function"] for it in summary["hot"]} == set(reports.HOSTILE_TEXTS)
    assert summary["labels"] == {name: name for name in reports.HOSTILE_TEXTS}


def test_depth_has_no_limit(sidelight):
    writer = reports.deep_job(200_000)
    assert [stack.count(";") + 1 for stack in as_raw(sidelight, writer)] == [200_000]
    assert [it["total"] for it in reports.as_json(sidelight, writer)["hot"]] == [2, 2, 2]
