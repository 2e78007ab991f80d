"""The pprof format, read by the real pprof, and held to the rules of Pyroscope and Parca."""

import gzip
import re
import subprocess
from collections import defaultdict

import pytest

import reports
import slr
from reports import training_job

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


@pytest.fixture
def ask_pprof(sidelight, pprof, tmp_path):
    def ask(writer, ours, *theirs):
        path = reports.as_file(sidelight, writer, tmp_path / "a.pb.gz", *ours)
        done = subprocess.run([pprof, *theirs, path], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    return ask


def top(text):
    rows = re.findall(r"^ *(\S+) +\S+% +\S+% +(\S+) +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (flat, cumulative) for flat, cumulative, name in rows if flat != "flat"}


def test_functions_and_times(ask_pprof):
    text = ask_pprof(training_job(), [], "-top")
    assert "Type: cpu" in text and "Duration: 1s, Total samples = 1000ms" in text
    assert top(text) == {
        "Model.fit": ("400ms", "400ms"),
        "decode": ("400ms", "400ms"),
        "load": ("200ms", "600ms"),
        "<module>": ("0", "1000ms"),
    }


def test_an_event_is_the_sample_type(ask_pprof):
    writer = training_job()
    writer.sample(0, [reports.LOAD], {"event": "page-faults"}, count=2, weight=700, metric=1)
    text = ask_pprof(writer, ["--view", "page-faults"], "-top")
    assert "Type: page-faults" in text and top(text) == {"load": ("700", "700")}


def test_lines_and_counts(ask_pprof):
    rows = top(ask_pprof(training_job(), [], "-top", "-lines", "-sample_index=samples"))
    assert rows["load /app/train.py:14"] == ("5", "45")
    assert rows["load /app/train.py:15"] == ("15", "15")


def test_labels_select_a_thread(ask_pprof):
    text = ask_pprof(training_job(), ["--view", "wall"], "-top", "-tagfocus=tid=^8$")
    assert "Type: wall" in text
    assert top(text) == {"wait": ("1s", "1s")}


def test_root_frames(ask_pprof):
    rows = top(ask_pprof(training_job(), ["-st"], "-top"))
    assert rows['process 5:"sh run.sh"'] == rows["thread (7): MainThread"] == ("0", "1000ms")


def test_odd_recordings_load(ask_pprof):
    assert "数据🐍é" in ask_pprof(reports.hostile_job(), ["-st"], "-raw")
    assert ask_pprof(reports.deep_job(), [], "-traces").count("Model.fit") == 9998
    assert "Samples:" in ask_pprof(reports.begin(), [], "-raw")


def fields(message):
    found, position = defaultdict(list), 0
    while position < len(message):
        tag, position = slr.take_varint(message, position)
        value, position = slr.take_varint(message, position)
        if tag & 7 == 2:
            value, position = message[position : position + value], position + value
        found[tag >> 3].append(value)
    return found


@pytest.mark.parametrize("job", [training_job, reports.hostile_job])
def test_keeps_to_what_the_servers_accept(sidelight, job):
    writer = job()
    writer.sample(0, [], {"empty": "", "pprof::base": "true", "tid": 1})
    profile = fields(gzip.decompress(reports.convert(sidelight, writer, "-f", "pprof")))
    strings = [string.decode() for string in profile[6]]
    assert strings[0] == "" and len(set(strings)) == len(strings)
    assert "empty" not in strings and "pprof::base" not in strings
    for table in (3, 4, 5):  # Mappings, locations and functions.
        ids = [fields(entry)[1][0] for entry in profile[table]]
        assert ids == list(range(1, len(ids) + 1)) != []
    labels = [fields(label) for sample in profile[2] for label in fields(sample)[3]]
    assert {tuple(label) for label in labels} == {(1, 2)}
    (period_type,) = map(fields, profile[11])
    assert [strings[period_type[field][0]] for field in (1, 2)] == ["cpu", "nanoseconds"]
    assert (profile[10], profile[12]) == ([slr.SECOND], [reports.TICK])
    assert profile[9] == ([reports.UNIX_NS] if job is training_job else [])
