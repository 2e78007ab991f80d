"""The HTML report's header, flame graph, table, callers and source, in Chromium."""

import html
import itertools
import random
from collections import Counter

import pytest
from playwright.sync_api import expect

import browser
import colours
import reports
import slr
from report_page import box_at, expect_colour, expect_painted, point, rows_of, table
from reports import DECODE, FIT, LOAD, MAIN, MODULE, training_job

pytestmark = pytest.mark.parallel

KINDS = ["own", "library", "native", "kernel", "java"]
SOURCE = (
    "def load(path):\n\ttext = read(path)\n\trows = decode(text)  # </script>\x1b\n\treturn [*rows]"
)


def with_source():
    writer = training_job()
    writer.event(0, "source", {"file": "/app/train.py", "line": 12, "text": SOURCE})
    writer.event(0, "source", {"file": "/app/train.py", "line": 30, "text": "main()"})
    return writer


def test_the_header_and_the_table(show):
    with show(training_job()) as page:
        expect(page.locator("h1")).to_have_text("python train.py")
        expect(page.locator("#outcome.good")).to_have_text("exited with status 0")
        expect(page.locator("#notes")).to_have_text("Some threads were read.")
        facts = set(page.locator("#facts dd").all_text_contents())
        assert {"1.0 s", "200 kept, 3 lost (3 late)", "preempt, 100 Hz", "node-3"} <= facts
        assert table(page) == [
            ("decode", "40.0%", "40.0%"),
            ("Model.fit", "40.0%", "40.0%"),
            ("load", "20.0%", "60.0%"),
            ("<module>", "0.0%", "100.0%"),
        ]
        for column, names in [
            ("Total", ["<module>", "load", "decode", "Model.fit"]),
            ("Function", ["<module>", "decode", "load", "Model.fit"]),
            ("Function", ["Model.fit", "load", "decode", "<module>"]),
            ("File", ["decode", "<module>", "load", "Model.fit"]),
        ]:
            page.locator("#table .head button", has_text=column).click()
            expect(page.locator("#table .rows .name")).to_have_text(names)


@pytest.mark.parametrize(("scheme", "scale"), [("light", 1), ("dark", 2)])
def test_kinds_have_colours_that_every_reader_can_tell_apart(show, scheme, scale):
    writer = reports.begin()
    kinds = [
        (slr.PYTHON, 0),
        (slr.PYTHON, slr.LIBRARY),
        (slr.NATIVE, 0),
        (slr.KERNEL, 0),
        (slr.JAVA, 0),
    ]
    for name, (kind, flags) in zip(KINDS, kinds, strict=True):
        writer.sample(0, [slr.Frame(name, kind=kind, flags=flags)])
    with show(writer, color_scheme=scheme, device_scale_factor=scale) as page:
        read = "(it) => getComputedStyle(document.body).getPropertyValue(`--${it}`).trim().slice(1)"
        names = [*KINDS, "marker", "waiting", "match", "text"]
        colour = {name: bytes.fromhex(page.evaluate(read, name)) for name in names}
        assert (sum(colour["text"]) > 400) == (scheme == "dark")
        for vision in colours.VISION:
            for one, other in itertools.combinations(names[:-1], 2):
                least = 10 if {one, other} & {"marker", "waiting"} else 14
                assert colours.distance(colour[one], colour[other], vision) > least, (
                    one,
                    other,
                    vision,
                )
        assert all(colours.contrast(colour[name], colour["text"]) >= 4.5 for name in names[:-2])

        for _ in range(2):
            for index, name in enumerate(KINDS):
                expect_painted(page, name, (index + 0.5) / len(KINDS), 1)
            page.click("#theme")
            assert bytes.fromhex(page.evaluate(read, "own")) != colour["own"]
            colour["own"] = bytes.fromhex(page.evaluate(read, "own"))


def test_tooltip_and_zoom(show):
    with show(training_job()) as page:
        assert box_at(page, 0.5, 2) == ("load", "60.0%")
        expect(page.locator("#tooltip .place")).to_have_text("train.py:12")
        cells = ["60.0%", "600 ms", "60 samples", "20.0%", "200 ms", "20 samples", "60.0%"]
        expect(page.locator("#tooltip td")).to_have_text(cells)
        assert box_at(page, 0.5, 3) is None

        page.mouse.click(*point(page, 0.5, 2))
        expect(page.locator("#zoomed")).to_have_text("600 ms (60.0%) in load")
        expect_painted(page, "library", 0.65, 3)
        expect_painted(page, "nothing", 0.68, 3)
        page.click("#reset")
        expect_painted(page, "own", 0.65, 3)

        page.mouse.move(*point(page, 0.001, 1))
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        expect(page.locator("#zoomed")).to_have_text("Zoomed to 74.1%")
        page.keyboard.up("Control")
        assert box_at(page, 0.78, 2) == ("load", "60.0%")
        page.mouse.down()
        page.mouse.move(*point(page, 0.1, 2), steps=2)
        page.mouse.up()
        assert box_at(page, 0.5, 2) == ("Model.fit", "40.0%")


def test_lines_inversion_and_hiding_libraries(show):
    with show(training_job()) as page:
        page.click("#lines")
        assert [box_at(page, across, 2)[1] for across in (0.2, 0.6, 0.9)] == [
            "45.0%",
            "40.0%",
            "15.0%",
        ]
        expect(page.locator("#tooltip .place")).to_have_text("train.py:15")
        page.click("#lines")
        page.click("#inverted")
        assert [box_at(page, 0.2, row) for row in (1, 2, 3, 4)] == [
            ("decode", "40.0%"),
            ("load", "40.0%"),
            ("<module>", "40.0%"),
            None,
        ]
        assert box_at(page, 0.9, 1) == ("load", "20.0%")
        page.click("#hideLibraries")
        assert box_at(page, 0.2, 1) == ("load", "60.0%")
        page.get_by_role("button", name="Wall").click()
        assert table(page)[:2] == [("<library code>", "50.0%", "50.0%"), ("load", "30.0%", "30.0%")]


def test_hiding_libraries_keeps_a_native_programs_frames(show):
    writer = reports.begin()
    native = [slr.Frame("write", kind=slr.NATIVE), slr.Frame("vfs_write", kind=slr.KERNEL)]
    writer.sample(0, [LOAD, *native], count=3)
    writer.sample(0, native)
    with show(writer, fragment="hideLibraries=1") as page:
        assert [row[:2] for row in table(page)] == [
            ("load", "75.0%"),
            ("vfs_write", "25.0%"),
            ("write", "0.0%"),
        ]


def test_search(show):
    with show(training_job(), fragment="lines=1") as page:
        for query, result in [
            ("FIT$|decode", "80.0% matched"),
            ("load (train.py:15)", "15.0% matched"),
            ("load (", "60.0% matched"),
            ("all", "No match"),
            ("json/", "40.0% matched"),
        ]:
            page.fill("#search", query)
            expect(page.locator("#matched")).to_have_text(result)
        expect_painted(page, "match", 0.2, 3)
        expect_painted(page, "faded", 0.6, 3)
        expect_colour(page, "match", ".pinned canvas", 0.2, -3)
        assert table(page) == [("decode", "40.0%", "40.0%")]


def test_frames_too_thin_to_draw_are_counted_and_found(show):
    writer = reports.begin()
    for index in range(5000):
        writer.sample(0, [slr.Frame(f"f{index}"), slr.Frame("even" if index % 2 else "odd")])
    with show(writer) as page:
        expect_painted(page, "own", 0.5, 2)
        page.fill("#search", "^even$")
        expect(page.locator("#matched")).to_have_text("50.0% matched")
        page.fill("#search", "^f0$")
        expect(page.locator("#matched")).to_have_text("<0.1% matched")
        expect_painted(page, "match", 0, 1)
        page.mouse.click(*point(page, 0.5, 1))
        assert box_at(page, 0.1, 2)[0] in ("even", "odd")
        expect(page.locator("#tooltip td").last).to_have_text("100.0%")


def test_every_total_agrees_with_a_count_of_the_stacks(show):
    """Random stacks of few functions are full of recursion."""
    generator = random.Random(1)
    writer = reports.begin()
    own, total, callers, callees = Counter(), Counter(), Counter(), Counter()
    for tick in range(1000):
        names = generator.choices("abcdef", k=generator.randint(1, 8))
        writer.sample(
            tick * reports.TICK, [slr.Frame(it, "f.py", generator.randint(1, 3), 1) for it in names]
        )
        own[names[-1]] += 1
        total.update(set(names))
        if "a" in names:
            first = names.index("a")
            callers.update(names[:first][-1:])
            callees.update(names[first + 1 :][:1])
    with show(writer) as page:
        assert sorted(table(page)) == [
            (it, f"{own[it] / 10}%", f"{total[it] / 10}%") for it in "abcdef"
        ]
        page.locator("#table .rows .name", has_text="a").dblclick()
        for graph, row, counts in (("#callers", -2, callers), ("#callees", 1, callees)):
            left = 0
            for count in sorted(counts.values(), reverse=True):
                name, share = box_at(page, (left + count / 2) / total["a"], row, graph)
                assert share == f"{count / 10}%" and counts[name] == count
                left += count
        chosen = point(page, 0.01, -2, "#callers")
        page.mouse.dblclick(*chosen)
        expect(page.locator("#calls h2 .name")).to_have_text(callers.most_common()[0][0])


def test_more_distinct_calls_than_the_packing_remembers(show):
    writer = reports.begin()
    frames = [slr.Frame(f"f{index}") for index in range(370)]
    stacks = [[caller, callee] for caller in frames for callee in frames]
    for stack in stacks:
        writer.sample(0, stack)
    for stack in (stacks[5], stacks[-2]):
        writer.sample(0, [MODULE, *stack], count=len(stacks))
    with show(writer) as page:
        assert [box_at(page, across, 3)[0] for across in (0.1, 0.5)] == ["f5", "f368"]


def test_source_lines_stand_beside_their_cost(show):
    with show(with_source(), viewport={"width": 1400, "height": 1000}) as page:
        expect(page.locator("#source")).to_contain_text("Its source is not in this report")
        page.mouse.click(*point(page, 0.5, 2))
        expect(page.locator("#source h2 .name")).to_have_text("load")
        assert rows_of(
            page, "#source .row:has(code)", ".number", ".self .share", ".total .share", "code"
        ) == [
            ("12", "0.0%", "0.0%", "def load(path):"),
            ("13", "0.0%", "0.0%", "    text = read(path)"),
            ("14", "5.0%", "45.0%", r"    rows = decode(text)  # </script>\x1b"),
            ("15", "15.0%", "15.0%", "    return [*rows]"),
        ]


def test_no_source_takes_it_out_of_reports_and_recordings(sidelight):
    assert b"read(path)" in browser.unpacked(
        reports.convert(sidelight, with_source(), "-f", "html")
    )
    page = reports.convert(sidelight, with_source(), "-f", "html", "--no-source")
    assert b"read(path)" not in page + browser.unpacked(page)

    data = reports.convert(sidelight, with_source(), "-f", "slr", "--no-source")
    assert b"Model.fit" in slr.decompressed(data) and b"read(path)" not in slr.decompressed(data)
    training = training_job()
    training.flush()
    assert slr.parse(data) == slr.parse(bytes(training.data))


def test_keyboard(show):
    with show(training_job(), fragment="lines=1") as page:
        for key, place in [
            ("ArrowDown", "train.py:30"),
            ("ArrowDown", "train.py:14"),
            ("ArrowRight", "train.py:22"),
            ("ArrowLeft", "train.py:14"),
            ("ArrowDown", "json/decoder.py:337"),
            ("ArrowUp", "train.py:14"),
        ]:
            page.keyboard.press(key)
            expect(page.locator("#tooltip .place")).to_have_text(place)
        page.keyboard.press("Enter")
        page.keyboard.type("/json/")
        expect(page.locator("#zoomed")).to_have_text(
            "450 ms (45.0%) in load, of which 88.9% matched"
        )
        page.keyboard.press("Escape")
        expect(page.locator("#search")).to_have_value("")
        page.keyboard.press("Escape")
        expect(page.locator("#reset")).to_be_hidden()

        page.keyboard.type("lv3")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#calls h2")).to_contain_text("decodejson/decoder.py:33220.0% self")
        page.keyboard.type("t")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Shift+ArrowRight")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".chip")).to_have_text("0.05 s to 0.15 s")
        page.keyboard.type("?")
        expect(page.locator("#help")).to_be_visible()


def test_the_url_holds_the_state(show):
    with show(training_job()) as page:
        page.get_by_role("button", name="Wall").click()
        page.select_option("#group-by", "thread")
        page.click("#inverted")
        page.mouse.click(*point(page, 0.1, 2))
        page.fill("#search", "lo&a=d|load")
        zoomed = "400 ms (20.0%) in decode, of which 100.0% matched"
        expect(page.locator("#zoomed")).to_have_text(zoomed)
        page.reload()
        expect(page.locator("#zoomed")).to_have_text(zoomed)
        assert box_at(page, 0.5, 1) == ("thread=MainThread", "50.0%")
        page.go_back()
        expect(page.locator("#search")).to_have_value("")

        nonsense = (
            "view=x&tab=__proto__&group=x&func=99&zoom=9*1e99.x&range=x&window=8_9&sort=x&tracks=x"
        )
        page.evaluate("(it) => { location.hash = it; }", nonsense)
        expect(page.locator("#scope")).to_have_text("1 s on a CPU, 100 samples")
        expect_painted(page, "library", 0.2, 3)


def test_views_come_with_their_units(show):
    writer = training_job()
    for event, stack, weight in (("page-faults", LOAD, 1500), ("alloc_space", FIT, 3 << 20)):
        writer.sample(0, [MODULE, stack], {**MAIN, "event": event}, 0, metric=1, weight=weight)
    with show(writer, "--view", "wall") as page:
        expect(page.locator("#scope")).to_have_text("2 s running or waiting, 200 samples")
        for view, scope, name in [
            ("GIL", "900 ms holding the GIL, 90 samples", "load"),
            ("page-faults", "1,500 page-faults, 1 sample", "load"),
            ("alloc_space", "3 MiB of alloc_space, 1 sample", "Model.fit"),
        ]:
            page.get_by_role("button", name=view).click()
            expect(page.locator("#scope")).to_have_text(scope)
            assert box_at(page, 0.5, 2)[0] == name


def test_the_wall_view_says_why_threads_waited(show):
    writer = reports.begin()
    writer.sample(0, [LOAD], MAIN, count=10)
    writer.sample(10 * reports.TICK, [LOAD], {**MAIN, "wait": "GIL"}, 0, count=60)
    writer.sample(70 * reports.TICK, [LOAD], {**MAIN, "wait": "disk"}, 0, count=30)
    with show(writer, "--view", "wall") as page:
        assert box_at(page, 0.3, 2) == ("waiting: GIL", "60.0%")
        expect_painted(page, "waiting", 0.8, 2)
        assert table(page) == [("load", "100.0%", "100.0%")]
        assert page.locator("#track-by option").all_text_contents() == ["wait"]


def test_only_views_with_data_are_offered(show):
    writer = reports.begin(waiting=0)
    writer.sample(0, [LOAD])
    with show(writer) as page:
        expect(page.locator("#views button")).to_have_text(["CPU"])


def test_a_job_that_only_waited_in_a_torn_recording(show):
    writer = reports.begin()
    writer.sample(0, [reports.WAIT], flags=0)
    writer.flush()
    writer.data += b"torn"
    with show(writer, "--view", "cpu") as page:
        expect(page.locator("#outcome")).to_contain_text("cut short")
        expect(page.locator("#notes")).to_contain_text("cut off or damaged")
        expect(page.locator("#empty")).to_contain_text("The Wall view shows")
        page.get_by_role("button", name="Wall").click()
        expect_painted(page, "library", 0.5, 1)


def test_a_recording_without_samples(show):
    with show(reports.begin()) as page:
        page.keyboard.type("234i1+")
        expect(page.locator("#empty")).to_have_text("There are no samples on a CPU.")


def test_a_deep_stack_draws_on_a_small_canvas(show):
    with show(reports.deep_job()) as page:
        page.evaluate("document.querySelector('#flames .scroller').scrollTop = 1e9")
        expect_painted(page, "library", 0.5, -1)
        assert box_at(page, 0.5, -1) == (DECODE.name, "100.0%")
        assert page.evaluate("document.querySelector('#flames canvas').height") < 800
        page.mouse.click(*point(page, 0.5, -1))
        assert len(page.url.partition("#")[2]) < 50
        page.reload()
        expect_painted(page, "library", 0.5, -1)
        page.click("#inverted")
        expect_painted(page, "library", 0.5, 1)


def test_hostile_names_stay_text(show):
    writer = reports.hostile_job()
    for name in reports.HOSTILE_NAMES:
        writer.event(0, "source", {"file": name, "line": 1, "text": name})
        writer.counter(0, name, 1, [(name, name)])
    with show(writer, "-st", viewport={"width": 1200, "height": 1400}) as page:
        for column in range(len(reports.HOSTILE_NAMES)):
            assert box_at(page, (column + 0.5) / len(reports.HOSTILE_NAMES), 2)
        names = {name for name, _, _ in table(page)}
        assert {*reports.HOSTILE_TEXTS[:5], reports.REPAIRED, r"\u2028\u202eevil"} <= names
        page.keyboard.type("4f")
        expect(page.locator("#source code")).to_have_text(reports.HOSTILE_TEXTS[0])
        page.locator("#filter-menu .values input").first.check()
        assert (page.locator("script").count(), page.locator("img").count()) == (4, 0)
        assert "\u202e" not in page.locator("body").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 1200


@pytest.mark.parametrize("sandbox", ["allow-scripts", "allow-scripts allow-same-origin"])
def test_in_a_sandboxed_frame_that_starts_hidden(sidelight, launched, tmp_path, sandbox):
    report = html.escape(reports.convert(sidelight, training_job(), "-f", "html").decode())
    outer = tmp_path / "outer.html"
    outer.write_text(f'<iframe hidden sandbox="{sandbox}" width=880 height=720 srcdoc="{report}">')
    with browser.open_page(launched, outer.as_uri()) as page:
        frame = page.frames[1]
        frame.wait_for_selector("#flames canvas", state="attached")
        page.evaluate("document.querySelector('iframe').hidden = false")
        expect_painted(frame, "library", 0.2, 3)
        expect_colour(frame, "own", "#tracks canvas", 0.8, -3)
        frame.click("#inverted")
        expect_painted(frame, "library", 0.2, 1)
        size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        assert frame.evaluate(size) == [880, 720]
        assert frame.locator("#flames").bounding_box()["height"] > 300
