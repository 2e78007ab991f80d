"""Memory in the HTML report: the verdict, the chart, the processes and the phases, in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect

import colours
import reports
import slr
from report_page import at, box_at, drag, expect_colour, rows_of, tracks
from reports import HOST, HOSTILE_NAMES, JOB, LOAD, MAIN, MODULE, TICK
from slr import MILLISECOND, SECOND

pytestmark = pytest.mark.parallel

MIB = 1 << 20
TAR = {**HOST, "pid": 9, "process": "tar -xf code.tgz"}
UNPACK = slr.Frame("unpack", "/app/train.py", 9, 7, "train.py")
KINDS = ["anon", "shmem", "dirty", "slab", "cache"]
CHART = ".usage .plot"


def levels(writer, time, labels=HOST, **mebibytes):
    for kind, size in mebibytes.items():
        writer.counter(time, f"memory.{kind}_bytes", int(size * MIB), labels)


def kill(writer, time, labels=HOST, kind="oom_kill", **more):
    facts = {
        "limit_bytes": 1000 * MIB,
        "at_limit": 1,
        "cause": "tmpfs",
        "folder": "/dev/shm",
        "anon_bytes": 200 * MIB,
        "shmem_bytes": 750 * MIB,
        "held_bytes": 1000 * MIB,
        "victim.pid": 7,
        "victim.command": JOB["process"],
        "victim.bytes": 190 * MIB,
        "culprit.pid": 9,
        "culprit.command": TAR["process"],
        "culprit.bytes": 750 * MIB,
        "file.0.path": "/dev/shm/weights.bin",
        "file.0.bytes": 700 * MIB,
        "origin": "<module> (train.py:30)\nunpack (train.py:9)",
    }
    writer.event(time, kind, {**facts, **more}, labels)


def killed_job():
    """Python loads for 4 s. A shell then becomes tar, which fills tmpfs until Python is killed."""
    writer = reports.begin()
    writer.event(0, "process", {"ppid": 1, "runtime": "python 3.12.3"}, JOB)
    writer.sample(0, [MODULE, LOAD], MAIN, count=400)
    writer.sample(4 * SECOND, [MODULE, UNPACK], MAIN, 0, count=500)
    writer.sample(SECOND, [MODULE, LOAD], MAIN, 0, metric=2, weight=190 * MIB, duration=0)
    writer.sample(6 * SECOND, [MODULE, UNPACK], TAR, 0, metric=2, weight=570 * MIB, duration=0)
    levels(writer, 0, anon=200, shmem=0, dirty=0, kernel=50, cache=100, swap=0, limit=1000)
    writer.counter(0, "share_bytes", 190 * MIB, JOB)
    writer.counter(0, "rss_bytes", 210 * MIB, JOB)
    writer.event(4 * SECOND, "process", {"ppid": 7}, {**TAR, "process": "sh -c unpack"})
    writer.counter(4 * SECOND, "share_bytes", MIB, {**TAR, "process": "sh -c unpack"})
    writer.event(5 * SECOND, "process", {"ppid": 7}, TAR)
    writer.counter(5 * SECOND, "share_bytes", 10 * MIB, TAR)
    levels(writer, 5 * SECOND, shmem=250, dirty=200, cache=150)
    levels(writer, 8 * SECOND, shmem=750, dirty=0, cache=0, swap=30)
    writer.counter(8 * SECOND, "memory.pressure_percent", 60, HOST)
    writer.counter(8 * SECOND, "alive", 1, HOST)
    kill(writer, 9 * SECOND)
    writer.event(9 * SECOND, "process_end", labels=JOB)
    levels(writer, 9 * SECOND, anon=10)
    writer.event(10 * SECOND, "outcome", {"kind": "oom_killed", "signal": 9})
    return writer


def tooltip(page, across, plot=CHART):
    page.mouse.move(*at(page, across, plot))
    entries = rows_of(page, "#tooltip .entry", ":first-child", ".share")
    return dict(entries + rows_of(page, "#tooltip tr", "th", "td"))


def test_the_verdict_leads_to_what_grew(show):
    with show(killed_job()) as page:
        expect(page.locator("#verdict.bad b")).to_contain_text("Killed at the")
        expect(page.locator("#verdict p")).to_contain_text("tar -xf code.tgz")
        stack = ["<module> (train.py:30)", "unpack (train.py:9)"]
        expect(page.locator("#verdict .stack li")).to_have_text(stack)
        expect(page.locator("#notes")).not_to_contain_text("Killed")
        expect(page.locator("#evidence")).to_be_hidden()
        page.get_by_role("button", name="Evidence").click()
        expect(page.get_by_text("/dev/shm/weights.bin").last).to_be_visible()

        page.get_by_role("button", name="Show what grew").click()
        expect(page.locator("#scope")).to_have_text("760 MiB of resident memory gained")
        page.get_by_role("button", name="Evidence").click()
        assert box_at(page, 0.1, 1) == ("pid 9 · tar -xf code.tgz", "75.0%")
        assert box_at(page, 0.1, 3) == ("unpack", "75.0%")
        drag(page, 0.05, 0.3)
        expect(page.locator("#scope")).to_have_text("190 MiB of resident memory gained")


def test_a_shortage_is_a_verdict_too_but_marks_no_kill(show):
    writer = reports.begin()
    levels(writer, 0, anon=950, limit=1000)
    kill(writer, SECOND, kind="memory_low")
    writer.event(2 * SECOND, "outcome", {"kind": "running"})
    with show(writer) as page:
        expect(page.locator("#verdict.doubtful")).to_contain_text("tar -xf code.tgz")
        expect(page.locator("#verdict .stack li").last).to_have_text("unpack (train.py:9)")
        assert tooltip(page, 0.5) == {"Anonymous": "950 MiB"}
        expect(page.locator("#tooltip .killed")).to_have_count(0)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_kinds_are_stacked_under_the_limit(show, scheme):
    with show(killed_job(), color_scheme=scheme) as page:
        for mebibytes, name in [
            *zip((100, 325, 550, 675, 775), KINDS, strict=True),
            (925, "nothing"),
        ]:
            expect_colour(page, name, f"{CHART} canvas", 0.6, -round(mebibytes * 0.095))
        expect_colour(page, "bad", f"{CHART} canvas", 0.9, 50)
        assert tooltip(page, 0.6) == {
            "Clean cache": "150 MiB",
            "Kernel": "50 MiB",
            "Dirty, writeback": "200 MiB",
            "tmpfs and shared": "250 MiB",
            "Anonymous": "200 MiB",
            "pid 7 · python train.py": "190 MiB",
            "pid 9 · tar -xf code.tgz": "10 MiB",
        }
        expect(page.locator("#tooltip .name")).to_have_text("500 MiB held, 50.0% of 1,000 MiB")
        assert tooltip(page, 0.45)["pid 9 · sh -c unpack"] == "1 MiB"
        tooltip(page, 0.9)
        expect(page.locator("#tooltip .killed")).to_have_text("OOM kill: pid 7 · python train.py")
        assert tooltip(page, 0.85, ".swap .plot") == {"In swap": "30 MiB"}
        assert tooltip(page, 0.85, ".pressure .plot") == {"Time stalled for memory": "60%"}
        expect(page.locator(".counter")).to_have_count(0)

        expect(page.locator("#memory-size small")).to_have_text("peak 1,000 MiB")
        drag(page, 0.1, 0.7)
        expect(page.locator("#memory-size small")).to_have_text("peak 500 MiB")

        read = "(it) => getComputedStyle(document.body).getPropertyValue(`--${it}`).trim().slice(1)"
        shades = {name: bytes.fromhex(page.evaluate(read, name)) for name in KINDS}
        for vision, pair in itertools.product(colours.VISION, itertools.combinations(KINDS, 2)):
            assert colours.distance(*map(shades.get, pair), vision) > 14, (pair, vision)


def test_each_process_has_its_life_and_its_share(show):
    with show(killed_job()) as page:
        python, tar = ("pid 7 · python train.py", "190 MiB"), ("pid 9 · tar -xf code.tgz", "10 MiB")
        assert tracks(page) == [python, tar]
        assert tooltip(page, 0.5, "#tracks .victim .plot") == {
            "Its share": "190 MiB",
            "Resident": "210 MiB",
            "Started": "0.000 s",
            "OOM kill": "9.000 s",
        }
        second = "#tracks .track:nth-child(2)"
        assert tooltip(page, 0.45, f"{second} .plot") == {
            "Its share": "1 MiB",
            "Started": "4.000 s",
            "exec tar -xf code.tgz": "5.000 s",
        }
        expect(page.locator("#tooltip")).to_contain_text("child of pid 7 · python train.py")
        for across, name in ((0.35, "nothing"), (0.45, "anon"), (0.99, "anon")):
            expect_colour(page, name, f"{second} canvas", across, -1)

        page.get_by_role("button", name="Growth").click()
        page.click(f"{second} button")
        expect(page.locator("#scope")).to_have_text("570 MiB of resident memory gained")
        page.select_option("#track-by", "@process")
        assert tracks(page) == [python, (tar[0], "570 MiB")]


def test_a_healthy_job_has_a_small_chart_that_keeps_a_brief_peak(show):
    writer = reports.begin()
    writer.event(0, "process", {"ppid": 1}, JOB)
    writer.sample(0, [LOAD], MAIN, count=10_000)
    writer.sample(0, [LOAD], MAIN, 0, metric=2, weight=MIB, duration=0)
    for tick in range(10_000):
        anon = 900 if tick == 777 else 64 + tick % 2
        levels(writer, tick * TICK, cache=1000 - anon, anon=anon)
    writer.event(100 * SECOND, "outcome", {"kind": "exited", "exit_code": 0})
    with show(writer) as page:
        expect(page.locator("#verdict, .swap, .pressure, .heap, .phases")).to_have_count(0)
        expect(page.locator("#memory-size[aria-expanded=false]")).to_have_text("Memorypeak 900 MiB")
        expect(page.locator("#track-by")).to_have_value("@thread")
        page.click("#memory-size")
        legend = rows_of(page, ".usage .entry", ":first-child", ".share")
        assert legend == [("Clean cache", "100 MiB"), ("Anonymous", "900 MiB")]
    with show(writer, "--view", "growth") as page:
        expect(page.locator("#views [aria-pressed=true]")).to_have_text("Growth")
        expect(page.locator("#memory-size")).to_have_attribute("aria-expanded", "true")
        expect(page.locator("#track-by")).to_have_value("@memory")


def busy_build():
    """`make` runs 10,000 compilers of 5 ms, one of them large, and a linker."""
    writer = reports.begin()
    make = {**HOST, "pid": 7, "process": "make"}
    writer.event(0, "process", {"ppid": 1}, make)
    writer.counter(0, "rss_bytes", 20 * MIB, make)
    levels(writer, 0, anon=100)
    for run in range(10_001):
        command = f"/usr/bin/cc -c {run}.c" if run < 10_000 else "ld"
        child = {**HOST, "pid": 100 + run % 3000, "process": command}
        writer.event(run * TICK, "process", {"ppid": 7}, child)
        writer.counter(run * TICK, "peak_rss_bytes", (300 if run == 5000 else 2) * MIB, child)
        writer.event(run * TICK + 5 * MILLISECOND, "process_end", labels=child)
    return writer


def test_ten_thousand_brief_processes_share_a_track(show):
    with show(busy_build()) as page:
        cc, make, ld = (
            ("10,000 × cc", "300 MiB"),
            ("pid 7 · make", "20 MiB"),
            ("pid 1100 · ld", "2 MiB"),
        )
        assert tracks(page) == [cc, make, ld]
        listed = tooltip(page, 0.5, "#tracks .plot")
        assert next(iter(listed.items())) == ("pid 2100 · cc -c 5000.c", "5 ms, 300 MiB")
        page.select_option("#track-order", "")
        assert tracks(page) == [make, cc, ld]
        page.evaluate("location.hash = 'range=50_50.02'")
        expect(page.locator("#tracks .label span")).to_have_text(
            ["pid 2100 · cc -c 5000.c", "pid 7 · make", "pid 2101 · cc -c 5001.c"]
        )


def save_ranks(folder, count):
    """Each grows by 100 MiB, but rank 7 to its death and rank 5 to 600 MiB."""
    folder.mkdir()
    for rank in range(count):
        host = {"host": f"node-{rank}", "rank": rank}
        process, writer = {**JOB, **host}, slr.Writer()
        writer.event(0, "start", {"unix_ns": reports.UNIX_NS, "rate": 100, "waiting": 1}, host)
        writer.event(0, "process", {"ppid": 1}, process)
        writer.sample(0, [LOAD], {**process, "tid": 7}, count=400)
        for second in range(4):
            size = 100 + {7: 900, 5: 500}.get(rank, 100) * second / 3
            levels(writer, second * SECOND, host, anon=size, limit=1000)
            writer.counter(second * SECOND, "share_bytes", int(size * MIB), process)
        if rank == 7:
            kill(writer, 4 * SECOND, host)
        ending = {"kind": "oom_killed"} if rank == 7 else {"kind": "exited", "exit_code": 0}
        writer.event(4 * SECOND, "outcome", ending)
        writer.save(folder / f"{rank}.slr")
    return folder


def test_a_merge_of_a_thousand_shows_the_killed_one_or_the_chosen_one(show, tmp_path):
    with show(save_ranks(tmp_path / "ranks", 1000)) as page:
        expect(page.locator("#verdict")).to_contain_text("rank 7")
        expect(page.locator("#memory-size")).to_have_text("Memory · rank 7peak 1,000 MiB")
        expect(page.locator("#fold")).to_have_text("1,000 tracks")
        assert page.locator("canvas").count() < 25
        expect(page.locator("#tracks .victim span")).to_have_text(
            "rank 7 · pid 7 · python train.py"
        )
        page.locator("#tracks .label").nth(1).click()
        expect(page.locator("#memory-size")).to_have_text("Memory · rank 5peak 600 MiB")
        page.evaluate("location.hash = 'where.rank=3&where.rank=5&where.rank=9'")
        expect(page.locator("#memory-size")).to_have_text("Memory · rank 5peak 600 MiB")
        expect(page.locator("#fold")).to_have_text("3 tracks")


def with_phases():
    writer = killed_job()
    for second, name in ((0, "download"), (2, "imports"), (4, "unpack")):
        writer.event(second * SECOND, "phase", {"name": name}, HOST)
    return writer


def test_a_click_on_a_phase_chooses_its_time(show):
    with show(with_phases()) as page:
        names = ["download 2.0 s", "imports 2.0 s", "unpack 6.0 s"]
        expect(page.locator(".band div")).to_have_text(names)
        assert tooltip(page, 0.3, ".phases .plot") == {"Began": "2.00 s", "Took": "2.0 s"}
        page.mouse.click(*at(page, 0.3, ".phases .plot"))
        expect(page.locator(".chip")).to_have_text("2.00 s to 4.00 s")
        page.click("#zoom-time")
        expect(page.locator(".band div")).to_have_text(["imports 2.0 s"])


@pytest.mark.sanitized
def test_hostile_names_and_levels(show):
    writer = reports.begin()
    levels(writer, 0, anon=2**42, shmem=-5, limit=0)
    for pid, name in enumerate(HOSTILE_NAMES, 1):
        process = {**HOST, "pid": pid, "process": name}
        writer.event(pid * TICK, "process", {}, process)
        writer.counter(pid * TICK, "share_bytes", pid, process)
        writer.event(pid * TICK, "phase", {"name": name}, HOST)
        kill(writer, pid * TICK, origin=name, **{"victim.pid": pid, "victim.command": name})
    with show(writer, viewport={"width": 880, "height": 720}) as page:
        expect(page.locator("#verdict .stack")).to_have_text(HOSTILE_NAMES[0])
        for across, plot in itertools.product(range(1, 10), (CHART, ".phases .plot")):
            tooltip(page, across / 10, plot)
        expect(page.locator("img, header script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 880
