"""The views of memory, in `report` and `diff`, on crafted recordings."""

import csv
import io
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

import reports
import slr
from harness import call
from reports import DECODE, FIT, HOST, LOAD, MAIN, MIB, MODULE, TICK, heap_job
from slr import SECOND

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

GROWTH = 2
VIEWS = ["peak", "leaks", "allocated", "temporary"]
OTHER = {**HOST, "pid": 9, "process": "python worker.py", "tid": 9}


def leaves(sidelight, writer, view, *arguments):
    stacks = reports.as_raw(sidelight, writer, "--view", view, *arguments)
    return {stack.split(";")[-1].split()[0]: amount for stack, amount in stacks.items()}


def text_of(sidelight, writer, *arguments):
    return reports.convert(sidelight, writer, *arguments).decode()


BYTES = {
    "peak": {"load": 10 * MIB, "dgemm": 64 * MIB},
    "leaks": {"load": 10 * MIB, "Model.fit": MIB},
    "allocated": {"load": 10 * MIB, "dgemm": 64 * MIB, "decode": 500_000, "Model.fit": MIB},
    "temporary": {"decode": 500_000},
}
COUNTS = {
    "peak": {"load": 10240, "dgemm": 2},
    "leaks": {"load": 10240, "Model.fit": 1},
    "allocated": {"load": 10240, "dgemm": 2, "decode": 5000, "Model.fit": 1},
    "temporary": {"decode": 5000},
}


@pytest.mark.parametrize("view", VIEWS)
def test_bytes_and_counts(sidelight, view):
    assert leaves(sidelight, heap_job(), view) == BYTES[view]
    assert leaves(sidelight, heap_job(), view, "--counts") == COUNTS[view]


def total_in(form, data):
    text = data.decode()
    if form == "flamegraph":
        return max(int(g.get("data-samples", 0)) for g in ElementTree.fromstring(text).iter())
    if form == "speedscope":
        return sum(sum(profile["weights"]) for profile in json.loads(text)["profiles"])
    if form == "chrometrace":
        return sum(sum(it["args"].values()) for it in json.loads(text) if it["ph"] == "C")
    if form == "perf-script":
        return sum(map(int, re.findall(r": +(\d+) \w+: $", text, re.MULTILINE)))
    return json.loads(text)["view"]["samples"]


@pytest.mark.parametrize("form", ["flamegraph", "speedscope", "chrometrace", "perf-script", "json"])
def test_each_format_has_the_totals(sidelight, form):
    for view in VIEWS:
        for amounts, flags in (BYTES, []), (COUNTS, ["--counts"]):
            data = reports.convert(sidelight, heap_job(), "-f", form, "--view", view, *flags)
            assert total_in(form, data) == sum(amounts[view].values())


@pytest.mark.parametrize(
    ("view", "window", "expected"),
    [
        ("leaks", ["--to", 2.5], {"load": 10 * MIB, "dgemm": 64 * MIB}),
        ("leaks", ["--from", 1.5, "--to", 2.5], {"dgemm": 64 * MIB}),
        ("leaks", ["--from", 2.5], {"Model.fit": MIB}),
        ("peak", ["--from", 2.5], BYTES["peak"]),
        ("peak", ["--from", 3.5], {"load": 10 * MIB, "Model.fit": MIB}),
        ("peak", ["--to", 1.5], {"load": 10 * MIB}),
        ("allocated", ["--from", 2.5], {"Model.fit": MIB}),
        ("temporary", ["--from", 2.5], {}),
    ],
)
def test_a_range_of_time(sidelight, tmp_path, view, window, expected):
    assert leaves(sidelight, heap_job(), view, *window) == expected
    cut = reports.as_file(sidelight, heap_job(), tmp_path / "cut.slr", *window)
    assert {it.metric for it in slr.read(cut).samples} <= set(range(8))
    again = reports.run(sidelight, cut, "--view", view, "-f", "raw").stdout
    assert sorted(reports.parse_raw(again).values()) == sorted(expected.values())


def test_the_peak_is_that_of_the_processes_together(sidelight):
    writer = heap_job()
    writer.allocations(SECOND, [DECODE], 20 * MIB, OTHER, ended=SECOND + TICK)
    writer.allocations(2 * SECOND, [reports.WAIT], 5 * MIB, {**OTHER, "pid": 10}, freed=4 * SECOND)
    assert leaves(sidelight, writer, "peak") == {**BYTES["peak"], "wait": 5 * MIB}
    assert leaves(sidelight, writer, "peak", "--where", "pid=9") == {"decode": 20 * MIB}
    assert leaves(sidelight, writer, "leaks") == {**BYTES["leaks"], "decode": 20 * MIB}


def test_each_recording_of_a_merge_has_its_own_peak(sidelight, tmp_path):
    heap_job().save(tmp_path / "a.slr")
    heap_job(scale=2, unix_ns=reports.UNIX_NS + 60 * SECOND).save(tmp_path / "b.slr")
    call(sidelight, "report", "a.slr", "b.slr", "-o", "both.slr", cwd=tmp_path)
    for inputs in ["a.slr", "b.slr"], ["both.slr"]:
        words = [*inputs, "--view", "peak", "-f", "raw", "--group-by", "recording"]
        stacks = reports.parse_raw(reports.run(sidelight, *words, cwd=tmp_path).stdout)
        assert sorted((stack.split(";")[0], size // MIB) for stack, size in stacks.items()) == [
            ("recording=a.slr", 10),
            ("recording=a.slr", 64),
            ("recording=b.slr", 20),
            ("recording=b.slr", 64),
        ]


def test_allocators_select_and_group(sidelight):
    assert leaves(sidelight, heap_job(), "peak", "--where", "allocator=mmap") == {"dgemm": 64 * MIB}
    text = text_of(sidelight, heap_job(), "--view", "peak", "--group-by", "allocator")
    assert re.search(r"86.5% +64.0 MiB  allocator=mmap", text)


def test_a_job_that_died_keeps_its_peak_and_leaks(sidelight):
    writer = reports.begin()
    writer.allocations(SECOND, [MODULE, LOAD], MIB, MAIN, count=3)
    writer.flush()
    writer.data += slr.block(slr.RECORDS, b"the rest")[:-3]
    assert leaves(sidelight, writer, "peak") == leaves(sidelight, writer, "leaks")
    assert leaves(sidelight, writer, "peak") == {"load": 3 * MIB}


def test_frees_without_their_allocations_count_as_nothing(sidelight):
    writer = heap_job()
    writer.sample(0, [DECODE], MAIN, 0, metric=slr.FREED, weight=900 * MIB, duration=SECOND)
    assert leaves(sidelight, writer, "peak") == BYTES["peak"]
    assert leaves(sidelight, writer, "leaks") == BYTES["leaks"]


def test_untouched_memory_is_marked(sidelight):
    writer = heap_job()
    writer.allocations(0, [MODULE, DECODE], 4096 * MIB, MAIN, untouched=4090 * MIB)
    for view in "peak", "leaks":
        marked = {"decode": 6 * MIB, "<untouched>": 4090 * MIB}
        assert leaves(sidelight, writer, view) == {**BYTES[view], **marked}
    text = text_of(sidelight, writer, "--view", "peak")
    assert "decode (json/decoder.py:337) [4.0 GiB untouched]" in text
    assert "4.1 GiB in 10,243 allocations, after 2.0 s; 4.0 GiB of it untouched" in text


def test_text(sidelight):
    lines = [
        " ".join(it.split()) for it in text_of(sidelight, heap_job(), "--view", "peak").split("\n")
    ]
    for line in (
        "Heap peak 74.0 MiB in 10,242 allocations, after 2.0 s",
        "temporary 488 KiB in 5,000 allocations",
        "Largest lines, of 74.0 MiB alive at the peak:",
        "86.5% 64.0 MiB 2 Model.fit (train.py:22)",
        "13.5% 10.0 MiB 10,240 load (train.py:14)",
        "13.5% 10.0 MiB 10,240 1.0 KiB to 2.0 KiB ████",
        "86.5% 64.0 MiB 2 mmap",
    ):
        assert line in lines
    by_function = text_of(sidelight, heap_job(), "--view", "peak", "--by", "function")
    assert re.search(r"86.5% +86.5% +64.0 MiB  dgemm", by_function)
    by_count = text_of(sidelight, heap_job(), "--view", "peak", "--counts", "--limit", 1)
    assert "of 10,242 allocations alive at the peak" in by_count
    assert "load (" in by_count and "Model.fit" not in by_count


def test_csv(sidelight):
    text = text_of(sidelight, heap_job(), "--view", "peak", "-f", "csv", "--group-by", "host")
    first, second = csv.DictReader(io.StringIO(text))
    assert second == {
        "host": "node-3",
        "function": "load",
        "file": "train.py",
        "line": "14",
        "library": "[python]",
        "allocator": "malloc",
        "pid": "7",
        "tid": "7",
        "thread": "MainThread",
        "bytes": str(10 * MIB),
        "allocations": "10240",
        "untouched_bytes": "0",
        "estimated": "false",
    }
    assert (first["function"], first["allocator"], first["tid"]) == ("Model.fit", "mmap", "8")


def test_summary(sidelight):
    found = reports.as_json(sidelight, heap_job())["allocations"]
    assert (found["estimated"], found["mean_bytes"], found["peak_seconds"]) == (False, None, 2)
    for view in VIEWS:
        totals = sum(BYTES[view].values()), sum(COUNTS[view].values())
        assert (found[view]["bytes"], found[view]["count"]) == totals
        for rows in (found[view][key] for key in ("lines", "sizes", "allocators")):
            assert (sum(it["bytes"] for it in rows), sum(it["count"] for it in rows)) == totals
    assert found["temporary"]["sizes"] == [
        {"least_bytes": 64, "most_bytes": 127, "bytes": 500_000, "count": 5000}
    ]
    assert [(it["function"], it["line"]) for it in found["leaks"]["lines"]] == [
        ("load", 14),
        ("Model.fit", 22),
    ]
    assert "allocations" not in reports.as_json(sidelight, reports.training_job())


@pytest.mark.parametrize("view", VIEWS)
def test_pprof_has_the_sample_types_of_a_heap(sidelight, pprof, tmp_path, view):
    path = reports.as_file(sidelight, heap_job(4096), tmp_path / "a.pb.gz", "--view", view)

    def ask(*words):
        done = subprocess.run([pprof, *words, path], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def flat(*words):
        text = ask("-top", "-nodefraction=0", *words)
        rows = re.findall(r"^ *([1-9]\d*)B? +\S+% +\S+% +\S+ +\S+% +(.*)$", text, re.MULTILINE)
        return {name: int(amount) for amount, name in rows}

    kind = "inuse" if view in ("peak", "leaks") else "alloc"
    assert flat("-unit=B") == BYTES[view]
    assert flat(f"-{kind}_objects") == COUNTS[view]
    if kind == "inuse":
        assert flat("-unit=B", "-alloc_space") == BYTES["allocated"]
    raw = ask("-raw")
    assert "PeriodType: space bytes\nPeriod: 4096" in raw and "an estimated" in raw


@pytest.mark.parametrize("form", sorted(set(reports.FORMATS) - {"html", "pprof", "slr"}))
def test_estimates_are_marked(sidelight, form):
    def is_marked(mean):
        writer = heap_job(mean)
        writer.flush()
        done = reports.run(sidelight, "-", "--view", "peak", "-f", form, input=bytes(writer.data))
        marks = {"csv": b",true\n", "json": b'"estimated": true'}
        return marks.get(form, b"estimate") in done.stdout + done.stderr

    assert is_marked(4096) and not is_marked(0)


def test_a_view_without_its_data_gives_the_fix(sidelight, tmp_path):
    path = reports.training_job().save(tmp_path / "a.slr")
    for view in VIEWS:
        line = reports.complaint(reports.run(sidelight, path, "--view", view), 1)
        assert "allocations were not recorded" in line and "run --alloc" in line
    assert "`sidelight run`" in reports.complaint(reports.run(sidelight, path, "--view=growth"), 1)
    assert "--view peak" in reports.complaint(reports.run(sidelight, path, "--counts"), 2)
    growing_job().save(path)
    assert "use --view growth" in reports.complaint(reports.run(sidelight, path, "--view=peak"), 1)


def test_allocations_leave_the_other_views_alone(sidelight):
    assert leaves(sidelight, heap_job(), "wall") == {"<module>": 500}
    assert reports.as_json(sidelight, heap_job())["samples"]["kept"] == 500


def growing_job(size=300 * MIB):
    writer = reports.training_job()
    writer.sample(TICK, [MODULE, LOAD], MAIN, 0, metric=GROWTH, weight=size, duration=0)
    writer.sample(SECOND, [MODULE, FIT], MAIN, 0, metric=GROWTH, weight=100 * MIB, duration=0)
    return writer


def test_growth(sidelight, tmp_path):
    expected = {"load": 300 * MIB, "Model.fit": 100 * MIB}
    assert leaves(sidelight, growing_job(), "growth") == expected
    text = text_of(sidelight, growing_job(), "--view", "growth")
    assert "of 400 MiB of resident memory gained" in text
    assert re.search(r"75.0% +75.0% +300 MiB  load", text)
    for form in "flamegraph", "speedscope", "chrometrace", "perf-script", "json":
        data = reports.convert(sidelight, growing_job(), "-f", form, "--view", "growth")
        assert total_in(form, data) == 400 * MIB
    path = reports.as_file(sidelight, growing_job(), tmp_path / "a.pb.gz", "--view", "growth")
    again = reports.run(sidelight, path, "-f", "raw").stdout
    assert sorted(reports.parse_raw(again).values()) == sorted(expected.values())


def changes(sidelight, tmp_path, before, after, *words):
    paths = before.save(tmp_path / "before.slr"), after.save(tmp_path / "after.slr")
    found = json.loads(call(sidelight, "diff", *paths, "-f", "json", *words).stdout)
    rows = [it for it in found["functions"] if it["self"]["significant"]]
    return {it["function"]: it["self"]["after"] - it["self"]["before"] for it in rows}


def test_diff_compares_amounts(sidelight, tmp_path):
    grown = heap_job(), heap_job(scale=2)
    assert changes(sidelight, tmp_path, *grown, "--view", "peak") == {"load": 10 * MIB}
    assert changes(sidelight, tmp_path, *grown, "--view", "leaks", "--counts") == {"load": 10240}
    grown = growing_job(), growing_job(600 * MIB)
    assert changes(sidelight, tmp_path, *grown, "--view", "growth") == {"load": 300 * MIB}


def test_diff_allows_for_the_noise_of_sampling(sidelight, tmp_path):
    for mean, expected in (4096, {"load": 10 * MIB}), (4 * MIB, {}):
        grown = heap_job(mean), heap_job(mean, scale=2)
        assert changes(sidelight, tmp_path, *grown, "--view", "peak") == expected


@pytest.mark.parametrize("form", ["text", "csv", "table", "json"])
def test_hostile_names_are_harmless(sidelight, form):
    writer = reports.begin()
    for name in reports.HOSTILE_NAMES:
        labels = {"pid": name, "tid": name, "thread": name}
        writer.allocations(0, [slr.Frame(name, name, 1, 1, name)], 8, labels, allocator=name)
    writer.allocations(0, [], 2**62, count=3, untouched=2**64 - 1)
    text = text_of(sidelight, writer, "--view", "allocated", "-f", form)
    assert "数据🐍é" in text and "\x1b" not in text and "\u202e" not in text
    assert form != "table" or "<img" not in text
