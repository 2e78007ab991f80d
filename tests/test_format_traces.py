"""The formats that keep time order, speedscope and chrometrace, beside py-spy and in speedscope."""

import json
import shutil
import subprocess
from collections import defaultdict

import jsonschema
import pytest
from playwright.sync_api import expect

import browser
import reports
import slr
from reports import FIT, LOAD, LOAD_LATER, MAIN, MODULE, TICK, WAIT, begin, training_job

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def speedscope(sidelight, writer, *arguments):
    return reports.as_json(sidelight, writer, *arguments, form="speedscope")


def stacks_in(document, profile):
    frames = document["shared"]["frames"]
    return [tuple(frames[index]["name"] for index in stack) for stack in profile["samples"]]


def slices(sidelight, writer, *arguments):
    """By (pid, tid): each slice's name, start and end in milliseconds, in order of ending."""
    opened, closed, clocks = defaultdict(list), defaultdict(list), defaultdict(int)
    for event in reports.as_json(sidelight, writer, *arguments, form="chrometrace"):
        track = event["pid"], event["tid"]
        assert event["ts"] >= clocks[track]
        clocks[track] = event["ts"]
        if event["ph"] == "B":
            opened[track].append(event)
        else:
            start = opened[track].pop()
            assert {**start, "ph": "E", "ts": event["ts"]} == event
            closed[track].append((event["name"], start["ts"] / 1000, event["ts"] / 1000))
    assert not any(opened.values())
    return closed


def test_speedscope_has_each_threads_samples_in_order(sidelight):
    document = speedscope(sidelight, training_job(), "--view", "wall")
    main, helper = document["profiles"]
    assert (main["name"], helper["name"]) == ('Thread 7 "MainThread"', 'Thread 8 ""')
    assert stacks_in(document, main) == (
        [("<module>", "load", "decode")] * 40
        + [("<module>", "load")] * 20
        + [("<module>", "Model.fit", "Model.fit")] * 40
    )
    assert stacks_in(document, helper) == [("wait",)] * 100
    assert (main["weights"], main["startValue"], main["endValue"]) == ([0.01] * 100, 0, 1)
    first = {"name": "decode", "file": "/lib/json/decoder.py", "line": 337, "col": None}
    assert document["shared"]["frames"][0] == first


def test_speedscope_options(sidelight):
    document = speedscope(sidelight, training_job(), "-st", "--nolineno")
    (main,) = document["profiles"]
    assert main["name"] == 'Process 7 Thread 7 "MainThread"'
    roots = 'process 5:"sh run.sh"', 'process 7:"python train.py"', "thread (7): MainThread"
    assert {stack[:3] for stack in stacks_in(document, main)} == {roots}
    assert [frame["line"] for frame in document["shared"]["frames"]] == [None] * 7


def test_speedscope_follows_a_thread_that_is_named_late_and_a_rate_that_changes(sidelight):
    writer = begin()
    writer.sample(0, [], {"pid": 7, "tid": 7})
    writer.sample(TICK, [LOAD], MAIN, count=2, weight=TICK)
    (profile,) = speedscope(sidelight, writer)["profiles"]
    assert profile["name"] == 'Thread 7 "MainThread"'
    assert (profile["samples"], profile["weights"]) == ([[], [0], [0]], [0.01, 0.005, 0.005])


def test_speedscope_with_more_samples_than_one_pass_holds(sidelight):
    writer = begin()
    for index in range(4000):
        writer.sample(index, [slr.Frame(f"{index % 4}-{index // 4 % 5}")], {"tid": index % 4})
    writer.flush()
    writer.data += writer.data[len(slr.HEADER) :] * 99
    document = speedscope(sidelight, writer)
    assert len(document["profiles"]) == 4
    for tid, profile in enumerate(document["profiles"]):
        assert stacks_in(document, profile) == [(f"{tid}-{step}",) for step in range(5)] * 20_000


def test_chrometrace_slices(sidelight):
    assert slices(sidelight, training_job()) == {
        (7, MAIN["thread_id"]): [
            ("decode", 0, 400),
            ("load", 0, 450),
            ("load", 450, 600),
            ("Model.fit", 600, 1000),
            ("Model.fit", 600, 1000),
            ("<module>", 0, 1000),
        ]
    }


def test_chrometrace_without_lines_keeps_a_slice_across_them(sidelight):
    writer = begin()
    writer.sample(0, [LOAD], MAIN)
    writer.sample(TICK, [LOAD_LATER], MAIN)
    assert list(slices(sidelight, writer, "--nolineno").values()) == [[("load", 0, 20)]]


@pytest.mark.parametrize("waiting_was_sampled", [True, False])
def test_chrometrace_closes_slices_while_a_thread_waits(sidelight, waiting_was_sampled):
    writer = begin()
    writer.sample(0, [LOAD], MAIN, count=2)
    if waiting_was_sampled:
        writer.sample(2 * TICK, [LOAD], MAIN, 0, 48)
    writer.sample(50 * TICK, [LOAD], MAIN)
    assert list(slices(sidelight, writer).values()) == [[("load", 0, 20), ("load", 500, 510)]]


def test_chrometrace_keeps_forked_workers_and_tasks_apart(sidelight):
    writer = begin()
    for tick in range(3):
        writer.sample(tick * TICK, [LOAD], MAIN)
        writer.sample(tick * TICK, [FIT], {**MAIN, "pid": 9, "tid": 9})
        for task in ("task a", "task b"):
            writer.sample(tick * TICK, [slr.marker(task), WAIT], MAIN, slr.TASK)
    assert sorted(slices(sidelight, writer, "--view", "wall").values()) == [
        [("Model.fit", 0, 30)],
        [("load", 0, 30)],
        [("wait", 0, 30), ("task a", 0, 30)],
        [("wait", 0, 30), ("task b", 0, 30)],
    ]


def test_hostile_names_and_deep_stacks(sidelight):
    frames = speedscope(sidelight, reports.hostile_job())["shared"]["frames"]
    assert {frame["name"] for frame in frames} == set(reports.HOSTILE_TEXTS)
    tracks = slices(sidelight, reports.hostile_job()).values()
    assert {name for ((name, _, _),) in tracks} == set(reports.HOSTILE_TEXTS)
    assert len(speedscope(sidelight, reports.deep_job())["profiles"][0]["samples"][0]) == 10_000
    assert [len(track) for track in slices(sidelight, reports.deep_job()).values()] == [10_000]


def shape(value):
    """The keys in order, and the types; a list has the distinct shapes of its items."""
    if isinstance(value, dict):
        return tuple((key, shape(item)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(shape(item) for item in value if item != [])
    return type(value)


@pytest.mark.parametrize("options", [["-t"], ["--nolineno"]], ids=" ".join)
@pytest.mark.parametrize("form", ["speedscope", "chrometrace"])
@pytest.mark.serial
def test_the_shape_is_py_spys(sidelight, program, tmp_path, form, options):
    output = tmp_path / "theirs.json"
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    record = [program("py-spy"), "record", "-i", "-f", form, "-o", output, *options]
    subprocess.run([*record, "--", program("python3"), "-c", spin], capture_output=True)
    ours = reports.convert(sidelight, training_job(), "-f", form, *options)
    assert shape(json.loads(ours)) == shape(json.loads(output.read_bytes()))
    assert ours.count(b"\n") == 1 and ours.endswith(b"\n")


def test_speedscopes_own_schema(sidelight, speedscope_dir):
    schema = json.loads((speedscope_dir / "dist/release/file-format-schema.json").read_text())
    document = speedscope(sidelight, training_job())
    # Like py-spy, we write null for these, which speedscope takes although its schema does not.
    del document["activeProfileIndex"]
    for frame in document["shared"]["frames"]:
        del frame["col"]
    jsonschema.validate(document, schema)


@pytest.mark.parametrize("name", ["a.speedscope.json", "a.trace.json", "a.folded"])
def test_speedscope_opens_it(sidelight, speedscope_dir, chromium, tmp_path, name):
    shutil.copytree(speedscope_dir / "dist/release", tmp_path, dirs_exist_ok=True)
    reports.as_file(sidelight, training_job(), tmp_path / name, "-F")
    with browser.serve(tmp_path) as site, browser.launch(chromium) as launched:
        url = f"{site}index.html#profileURL={site}{name}"
        with browser.open_page(launched, url, may_request=site) as page:
            page.get_by_text("Sandwich").click()
            for function, total, own in ((LOAD, 60, 20), (FIT, 40, 40), (MODULE, 100, 0)):
                row = page.locator("tr", has_text=function.name)
                expect(row.locator("td").nth(0)).to_contain_text(f"({total}%)")
                expect(row.locator("td").nth(1)).to_contain_text(f"({own}%)" if own else "0")
