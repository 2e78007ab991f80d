"""The report of a Flink job, from recordings with known contents."""

import pytest
from playwright.sync_api import expect

import ranks
import reports
from report_page import table
from reports import TICK
from slr import JAVA, LIBRARY, NATIVE, RUNNING, Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def java(name, flags=LIBRARY):
    return Frame(name, "X.java", 6, 5, "X.java", kind=JAVA, flags=flags)


TASK = (java("java.lang.Thread.run"), java("org.apache.flink.Task.run"))
PARSE = (*TASK, java("shop.Parse.map", 0), java("java.lang.String.split"))
COUNT = (*TASK, java("shop.Count.map", 0), Frame("rocksdb::Get", module="r.so", kind=NATIVE))
MAIL = (
    *TASK,
    java("org.apache.flink.Mailbox.take"),
    java("jdk.Unsafe.park"),
    Frame("futex", kind=NATIVE),
)
SOURCE, SINK = "Source: orders -> Parse", "Count"


def task_manager(path, subtasks, hot=None, waiting=1):
    """For 10 s. The hot subtask of Count holds back the source, most of all its first subtask."""
    writer = reports.begin(waiting=waiting)
    process = {"pid": 7, "process": "java TaskManagerRunner", "task_manager": path.stem}
    writer.event(0, "process", {"ppid": 1, "runtime": "java 17.0.1"}, process)
    threads = [("GC Thread#0", {}, [((Frame("evacuate", kind=NATIVE),), 100, None)])]
    for index in subtasks:
        busy = 900 if index == hot else 100
        held = 800 if index == 1 else 400
        source = [(PARSE, 200, None), (MAIL, held, "back-pressure"), (MAIL, 800 - held, "no input")]
        for chain, prefix, phases in [
            (SOURCE, "", source),
            (SOURCE, "OutputFlusher for ", [(MAIL, 1000, "futex")]),
            (SINK, "", [(COUNT, busy, None), (MAIL, 1000 - busy, "no input")]),
        ]:
            name = f"{prefix}{chain} ({index}/1000)#0"
            threads.append((name, {"operator": chain, "subtask": index}, phases))
    for tid, (name, labels, phases) in enumerate(threads, 8):
        time = 0
        for stack, count, wait in phases:
            own = {**process, "tid": tid, "thread": name, **labels}
            if count and (waiting or not wait):
                own |= {"wait": wait} if wait else {}
                writer.sample(time, stack, own, 0 if wait else RUNNING, count)
            time += count * TICK
    writer.event(1000 * TICK, "outcome", {"kind": "running"})
    return writer.save(path)


def test_task_managers_merge_into_one_table_with_one_skewed_subtask(sidelight, tmp_path):
    files = [task_manager(tmp_path / "a.slr", [1, 2]), task_manager(tmp_path / "b.slr", [3, 4], 3)]
    summary = ranks.summary(sidelight, *files)
    sink, source = summary["flink"]["operators"]
    assert sink == {
        "operator": SINK,
        "cpu_samples": 1200,
        "cpu_share": pytest.approx(1200 / 2200, abs=1e-3),
        "function": "shop.Count.map",
        "subtasks": 4,
        "back_pressure_share": 0,
        "no_input_share": 0.7,
        "busiest_subtask": "3",
        "busiest_subtask_share": 0.75,
    }
    assert (source["back_pressure_share"], source["no_input_share"]) == (0.5, 0.3)
    assert [(it["threads"], it["cpu_samples"]) for it in summary["flink"]["rest"]] == [
        ("garbage collection", 200)
    ]
    assert {it["function"] for it in summary["waits"]} == {"org.apache.flink.Mailbox.take"}
    (finding,) = summary["findings"]
    assert finding["labels"] == {"operator": SINK, "subtask": "3"}
    assert finding["function"] == "shop.Count.map"
    assert "skew" in finding["text"]

    rows = [line.split() for line in reports.run(sidelight, *files).stdout.decode().splitlines()]
    assert ["36.4%", "4", "50.0%", "30.0%", *SOURCE.split()] in rows
    assert ["9.1%", "(garbage", "collection)"] in rows


def test_even_subtasks_are_no_finding_and_unsampled_waiting_is_no_figure(sidelight, tmp_path):
    summary = ranks.summary(sidelight, task_manager(tmp_path / "a.slr", range(1, 9), waiting=0))
    assert not summary["findings"]
    assert {it["back_pressure_share"] for it in summary["flink"]["operators"]} == {None}


def test_the_graph_does_not_grow_with_the_subtasks(sidelight, tmp_path):
    def stacks(count):
        path = task_manager(tmp_path / f"{count}.slr", range(1, count + 1))
        raw = reports.run(sidelight, path, "-f", "raw", "--view", "wall", "--group-by", "operator")
        return {line.rpartition(b" ")[0] for line in raw.stdout.splitlines()}

    assert len(stacks(8)) == 5
    assert stacks(1000) == stacks(8)


def test_the_page_has_the_table_and_its_figures_choose_samples(show, tmp_path):
    with show(task_manager(tmp_path / "a.slr", [1, 2, 3, 4], 3)) as page:
        sink, source = (page.locator("#operators tbody tr").nth(it).locator("td") for it in (0, 1))
        expect(sink).to_have_text(
            [SINK, "57.1%", "4", "0.0%", "70.0%", "3 (75.0%)", "shop.Count.map"]
        )
        expect(page.locator("#operators p")).to_contain_text("garbage collection 4.8%")
        expect(page.locator("#notes")).to_contain_text("skew")
        expect(page.locator("#group-by")).to_have_value("operator")
        expect(page.locator("#track-by")).to_have_value("operator")
        # Subtasks are threads of one process.
        assert "each process" not in page.locator("#group-by option").all_text_contents()

        for cell, seconds, view in [
            (source.nth(3), "20 s", "Wall"),
            (sink.nth(5), "9 s", "CPU"),
            (source.nth(0), "8 s", "CPU"),
            (page.locator("#operators p"), "1 s", "CPU"),
        ]:
            cell.locator("button").click()
            expect(page.locator("#scope b")).to_have_text(seconds)
            expect(page.locator("#views [aria-pressed=true]")).to_have_text(view)
        assert table(page)[0][0] == "evacuate"


def test_another_job_has_no_such_table(sidelight, tmp_path):
    assert "flink" not in ranks.summary(sidelight, reports.training_job().save(tmp_path / "a.slr"))
