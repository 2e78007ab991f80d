"""The views of allocations in the HTML report, in Chromium, held against `report -f raw`."""

import functools
import random
from collections import Counter

import pytest
from playwright.sync_api import expect

import reports
import slr
from report_page import at, box_at, drag, expect_painted, rows_of
from reports import FIT, HOST, JOB, LOAD, MAIN, MODULE, TICK
from slr import MILLISECOND, SECOND

pytestmark = pytest.mark.parallel

MIB = 1 << 20
PARSE = slr.Frame("parse", "/app/train.py", 42, 40, "train.py")


def heap_job(**more):
    """`load` keeps 100 MiB. `fit` has 300 MiB from 3 s to 7 s, and later reserves 50 MiB."""
    writer = reports.begin()
    writer.event(0, "process", {"ppid": 1}, JOB)
    writer.sample(0, [MODULE], MAIN, count=1000)
    end = {"ended": 10 * SECOND, **more}
    writer.allocations(SECOND, [MODULE, LOAD], MIB, MAIN, 100, **end)
    writer.allocations(3 * SECOND, [MODULE, FIT], 100 * MIB, MAIN, 3, freed=7 * SECOND, **more)
    writer.allocations(5 * SECOND, [MODULE, PARSE], 1024, MAIN, 4096, temporary=True, **more)
    mapped = {"allocator": "mmap", "untouched": 45 * MIB}
    writer.allocations(8 * SECOND, [MODULE, FIT], 50 * MIB, MAIN, **mapped, **end)
    for second, heap, resident in ((1, 100, 120), (3, 400, 420), (7, 100, 380), (8, 150, 385)):
        writer.counter(second * SECOND, "heap_bytes", heap * MIB, JOB)
        writer.counter(second * SECOND, "rss_bytes", resident * MIB, JOB)
    writer.event(10 * SECOND, "outcome", {"kind": "exited", "exit_code": 0})
    return writer


def choose(page, view):
    page.locator("#views").get_by_text(view).click()


def test_each_view_has_its_bytes_and_counts(show):
    with show(heap_job(), "--view", "peak") as page:
        scope = page.locator("#scope")
        expect(scope).to_have_text("400 MiB alive at the peak (3.00 s), 103 allocations")
        assert box_at(page, 0.9, 2) == ("load", "25.0%")
        expect(page.locator("#tooltip tr", has_text="Allocations")).to_have_text("Allocations100")
        page.keyboard.press("i")
        assert box_at(page, 0.1, 2) == ("<module>", "75.0%")
        expect(page.locator("#tooltip tr", has_text="Allocations")).to_have_text("Allocations3")
        page.keyboard.press("i")

        choose(page, "Allocated")
        expect(scope).to_contain_text("454 MiB")
        expect(scope).to_contain_text("4,200 allocations, 45 MiB never touched")
        choose(page, "Temporary")
        expect(scope).to_contain_text("4 MiB")
        assert box_at(page, 0.5, 2) == ("parse", "100.0%")

        choose(page, "Leaks")
        expect(scope).to_contain_text("101 allocations, 45 MiB never touched")
        expect_painted(page, "waiting", 0.7, 3)
        assert box_at(page, 0.7, 3) == ("<untouched>", "30.0%")
        page.keyboard.press("2")
        cells = (".name", ".self .amount", ".count", ".untouched")
        load, fit = ("load", "100 MiB", "100", "0 B"), ("Model.fit", "50 MiB", "1", "45 MiB")
        module = ("<module>", "0 B", "101", "45 MiB")
        assert rows_of(page, "#table .rows .row", *cells) == [load, fit, module]
        page.locator("#table .head button", has_text="Untouched").click()
        assert rows_of(page, "#table .rows .row", *cells) == [fit, module, load]
        page.select_option("#group-by", "allocator")
        page.keyboard.press("Escape")
        page.click("[data-tab=flame]")
        assert box_at(page, 0.9, 1) == ("allocator=mmap", "33.3%")

        choose(page, "CPU")
        page.click("[data-tab=table]")
        expect(page.locator("#table .count:visible")).to_have_count(0)


def test_dragging_shows_what_was_allocated_then_and_is_still_alive(show):
    with show(heap_job(), "--view", "leaks") as page:
        scope = page.locator("#scope")
        drag(page, 0.2, 0.6)
        expect(scope).to_have_text("300 MiB allocated then and still alive, 3 allocations")
        drag(page, 0.6, 0.75)
        expect(page.locator("#empty")).to_have_text("No bytes meet the filters.")
        choose(page, "Peak")
        drag(page, 0.9, 0.72)
        expect(scope).to_contain_text("150 MiB alive at the peak (8.00 s), 101 allocations")


def test_the_heap_lies_beside_the_resident_size_and_estimates_are_marked(show):
    with show(heap_job(estimated=True), "--view", "peak") as page:
        text = "~400 MiB (estimated) alive at the peak (3.00 s), ~103 allocations"
        expect(page.locator("#scope")).to_have_text(text)
        expect(page.locator(".heap .entry")).to_have_text(["Heap~400 MiB", "Resident420 MiB"])
        page.mouse.move(*at(page, 0.75, ".heap .plot"))
        expect(page.locator("#tooltip .entry")).to_have_text(["Heap~100 MiB", "Resident380 MiB"])
        choose(page, "CPU")
        expect(page.locator("#scope")).to_have_text("10 s on a CPU, 1,000 samples")


def churn(seed, length):
    """Two processes, of which one ends early. Blocks are whole KiB, and live for any time."""
    chance, writer = random.Random(seed), reports.begin()
    for pid, end in ((7, length), (8, length // 3)):
        process = {**HOST, "pid": pid, "process": "python"}
        writer.event(0, "process", {"ppid": 1}, process)
        for _ in range(150):
            made = chance.randrange(end)
            freed = made + int(chance.choice([MILLISECOND, end]) * chance.random())
            fate = {"freed": freed} if freed < end else {"ended": end}
            frame = slr.Frame(f"f{chance.randrange(8)}")
            writer.allocations(made, [frame], 1024, process, chance.randrange(1, 4), **fate)
        brief = {"freed": end // 2 + 9}  # The peak is far shorter than a step.
        writer.allocations(end // 2 + 1, [slr.Frame("f0")], 1024, process, 60 * (9 - pid), **brief)
        writer.event(end, "process_end", labels=process)
    return writer


@pytest.mark.parametrize("length", [10 * SECOND, 86400 * SECOND], ids=["short", "coarsened"])
@pytest.mark.sanitized
def test_the_page_agrees_with_the_other_formats(sidelight, show, tmp_path, length):
    folder = tmp_path / "merge"
    folder.mkdir()
    for seed in (1, 2):
        churn(seed, length).save(folder / f"{seed}.slr")
    cases = [("peak", [], ""), ("leaks", [], ""), ("allocated", [], "")]
    if length == 10 * SECOND:
        cases.append(("leaks", ["--from", 2, "--to", 6], "&range=2_6"))
    with show(folder) as page:
        for view, options, fragment in cases:
            raw = reports.run(sidelight, folder, "-f", "raw", "--view", view, *options, check=True)
            expected = Counter()
            for stack, size in reports.parse_raw(raw.stdout).items():
                expected[stack.rpartition(";")[2]] += size // 1024
            page.goto(f"{page.url.partition('#')[0]}#tab=table&view={view}{fragment}")
            expect(page.locator("main")).to_have_attribute("data-tab", "table")
            expect(page.locator("#scope")).to_contain_text(f", {expected.total():,} allocations")
            rows = rows_of(page, "#table .rows .row", ".name", ".self .amount")
            assert dict(rows) == {name: f"{size:,} KiB" for name, size in expected.items()}


def test_too_many_lifetimes_coarsen_time_and_keep_the_totals(show):
    """Each of 600 steps allocates 250 KiB, and they are freed one a step."""
    writer = reports.begin()
    writer.sample(0, [MODULE], MAIN, count=850)
    for made in range(600):
        record = functools.partial(writer.sample, made * TICK, [LOAD], MAIN, 0)
        record(count=250, metric=slr.ALLOCATED, weight=250 << 10, duration=0)
        for life in range(1, 251):
            record(metric=slr.FREED, weight=1024, duration=life * TICK)
    with show(writer, "--view", "peak") as page:
        expect(page.locator("#coarsened")).to_contain_text("steps of 20 ms")
        expect(page.locator("#scope")).to_contain_text(f", {sum(range(251)):,} allocations")
        choose(page, "Leaks")
        expect(page.locator("#scope")).to_have_text("0 B alive at the end, 0 allocations")
        choose(page, "CPU")
        drag(page, 0.2, 0.6)
        expect(page.locator("#scope")).to_have_text("3.4 s on a CPU, 340 samples")
