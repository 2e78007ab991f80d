"""The HTML report's timeline, filters and groups, in Chromium."""

import pytest
from playwright.sync_api import expect

import reports
import slr
from ranks import ALL_REDUCE, FORWARD, READ, STILL_RUNNING, save
from report_page import at, box_at, drag, expect_colour, rows_of, table, tracks
from reports import FIT, JOB, LOAD, MAIN, MODULE, TICK, training_job
from slr import RUNNING, SECOND

pytestmark = pytest.mark.parallel


def ranks(count):
    """Each loads for a second and then fits for one. Rank 5 loads for two more."""
    writer = reports.begin()
    for rank in range(count):
        process = {"host": f"node-{rank // 2}", "rank": rank, "pid": 7, "process": "python"}
        thread = {**process, "tid": 7, "thread": "MainThread"}
        writer.sample(0, [MODULE, LOAD], thread, count=100)
        writer.sample(SECOND, [MODULE, FIT], thread, count=100)
        if rank == 5:
            writer.sample(2 * SECOND, [MODULE, LOAD], thread, count=200)
    return writer


def test_dragging_filters_everything(show):
    with show(training_job(), "--view", "wall") as page:
        expect_colour(page, "library", "#tracks canvas", 0.2, -3)
        expect_colour(page, "own", "#tracks canvas", 0.8, -3)
        expect_colour(page, "waiting", ".pinned canvas", 0.5, 3)
        assert tracks(page) == [("MainThread", "1 s"), ("thread 8", "1 s")]

        drag(page, 0.7, 0.3)
        expect(page.locator(".chip")).to_have_text("0.30 s to 0.70 s")
        assert tracks(page) == [("MainThread", "400 ms"), ("thread 8", "400 ms")]
        assert box_at(page, 0.1, 2) == ("load", "37.5%")
        assert ("Model.fit", "12.5%", "12.5%") in table(page)

        drag(page, 0.7, 0.5)
        expect(page.locator("#scope")).to_have_text("400 ms running or waiting, 40 samples")
        page.click("#zoom-time")
        drag(page, 0.25, 0.5)
        expect(page.locator(".chip")).to_have_text("0.35 s to 0.40 s")
        page.wait_for_url("**range=0.35_0.4*")
        page.reload()
        expect(page.locator(".chip")).to_have_text("0.35 s to 0.40 s")
        page.mouse.click(*at(page, 0.9))
        expect(page.locator("#scope")).to_have_text("2 s running or waiting, 200 samples")


def test_filters_and_groups_by_label(show):
    writer = ranks(6)
    writer.event(0, "note", {"kind": "slow", "text": "It is behind."}, {"rank": 5})
    with show(writer, "--group-by", "host") as page:
        assert box_at(page, 0.1, 1) == ("host=node-2", "42.9%")
        page.click("#filter")
        page.select_option("#filter-key", "rank")
        for rank in (1, 4, 5):
            page.locator("#filter-menu input[type=checkbox]").nth(rank).check()
        page.select_option("#filter-key", "host")
        assert rows_of(page, ".values label", "span", "small")[2] == ("node-2", "75.0%")
        page.locator("#filter-menu input[type=checkbox]").nth(2).check()
        page.keyboard.press("Escape")
        expect(page.locator(".chip")).to_have_text(["rank=1 and 2 more", "host=node-2"])
        page.select_option("#group-by", "rank")
        assert [box_at(page, across, 1) for across in (0.1, 0.9)] == [
            ("rank=5", "66.7%"),
            ("rank=4", "33.3%"),
        ]
        page.locator("#notes li", has_text="It is behind.").get_by_text("Show").click()
        expect(page.locator("#scope")).to_have_text("4 s on a CPU, 400 samples")


def hung_job(folder, working):
    """Ranks 1 and 2 read for 3 s, and the other three wait for them."""
    stacks = [READ if rank in (1, 2) else ALL_REDUCE for rank in range(5)]
    workers = [[(FORWARD, working, RUNNING), (stack, 300, 0)] for stack in stacks]
    return save(folder / "job", workers, {None: STILL_RUNNING})


@pytest.mark.parametrize(
    ("working", "arguments", "shown"),
    [(0, [], "Wall"), (5, [], "Wall"), (5, ["--view", "cpu"], "CPU"), (100, [], "CPU")],
)
def test_a_job_that_hardly_ran_opens_on_wall_time(show, tmp_path, working, arguments, shown):
    with show(hung_job(tmp_path, working), *arguments) as page:
        expect(page.locator("#views [aria-pressed=true]")).to_have_text(shown)


@pytest.mark.parametrize(("finding", "seconds"), [("rank 1 waited", 4), ("are stuck", 8)])
def test_a_finding_about_waiting_is_shown_in_wall_time(show, tmp_path, finding, seconds):
    with show(hung_job(tmp_path, 100)) as page:
        page.locator("#notes li", has_text=finding).get_by_text("Show").click()
        scope = f"{seconds} s running or waiting, {seconds}00 samples"
        expect(page.locator("#scope")).to_have_text(scope)


def test_several_groups_stay_nested(show):
    with show(ranks(6), "--group-by", "host", "--group-by", "rank") as page:
        assert [box_at(page, 0.1, row)[0] for row in (1, 2)] == ["host=node-2", "rank=5"]


def test_a_thousand_processes(show):
    with show(ranks(1000)) as page:
        expect(page.locator("#fold")).to_have_text("1,000 tracks")
        assert page.locator("canvas").count() < 25
        page.evaluate("document.querySelector('#tracks').scrollTop = 1e9")
        expect(page.locator("#tracks .label span").last).to_have_text("rank 999 · pid 7 · python")
        page.select_option("#track-order", "1")
        expect(page.locator("#tracks .label").first).to_have_text("rank 5 · pid 7 · python4 s")
        page.locator("#tracks .label").first.click()
        assert box_at(page, 0.1, 2) == ("load", "75.0%")
        page.locator("#tracks .label").nth(1).click(modifiers=["Control"])
        expect(page.locator("#scope")).to_have_text("6 s on a CPU, 600 samples")
        page.locator(".chip").click()
        page.select_option("#track-by", "host")
        expect(page.locator("#fold")).to_have_text("500 tracks")


def test_any_counter_gets_a_track_that_keeps_its_peak(show):
    writer = reports.begin()
    writer.sample(0, [LOAD], MAIN, count=10_000)
    for tick in range(10_000):
        writer.counter(tick * TICK, "anon_bytes", (900 if tick == 777 else 64) << 20, JOB)
    writer.counter(0, "open_files", 12)
    writer.counter(SECOND, "cpu_ns", 5, JOB)
    with show(writer) as page:
        expect(page.locator(".counter .label")).to_have_text(["anon900 MiB", "open files12"])
        page.mouse.move(*at(page, 0.5, ".counter .plot"))
        expect(page.locator("#tooltip td")).to_have_text("64 MiB")
        expect(page.locator("#coarsened")).to_have_count(0)


def test_a_long_and_wide_recording_is_coarsened_and_keeps_every_stack(show):
    day = 8_640_000
    writer = reports.begin()
    for thread in range(40):
        writer.sample(0, [slr.Frame(f"f{thread}")], {**JOB, "tid": thread}, count=day)
    writer.sample(day // 3 * TICK, [slr.Frame("once")], MAIN)
    with show(writer) as page:
        expect(page.locator("#coarsened")).to_contain_text("coarsened to steps of 41 s")
        expect(page.locator("#scope")).to_contain_text(f"{40 * day + 1:,} samples")
        page.fill("#search", "once")
        assert table(page) == [("once", "<0.1%", "<0.1%")]
        drag(page, 0.5, 0.9)
        expect(page.locator("#matched")).to_have_text("No match")


def test_a_merge_weighs_rates_and_keeps_source(show, tmp_path):
    folder = tmp_path / "ranks"
    folder.mkdir()
    for rate, frame in ((100, LOAD), (10, FIT)):
        writer = reports.begin(rate=rate)
        writer.sample(0, [frame], {**MAIN, "rank": rate}, count=rate, weight=SECOND)
        writer.new_segment()
        writer.event(0, "source", {"file": frame.file, "line": frame.line, "text": f"at_{rate}()"})
        writer.save(folder / f"{rate}.slr")
    with show(folder) as page:
        assert table(page) == [("Model.fit", "50.0%", "50.0%"), ("load", "50.0%", "50.0%")]
        page.keyboard.type("4")
        expect(page.locator("#source code")).to_have_text("at_10()")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#source code")).to_have_text("at_100()")


def test_a_profile_without_times_threads_a_rate_or_an_outcome(show, tmp_path):
    (tmp_path / "a.folded").write_text("main;load 30\n")
    with show(tmp_path / "a.folded") as page:
        expect(page.locator("#outcome")).to_have_count(0)
        expect(page.locator("#scope")).to_have_text("30 samples on a CPU")
        expect(page.locator("#timeline")).to_be_hidden()
        assert box_at(page, 0.5, 2) == ("load", "100.0%")
