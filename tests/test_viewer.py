"""The HTML report, in Chromium."""

import html
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import browser
import reports
import slr
from reports import training_job

ROW_HEIGHT = 21

# Whether the canvas has the colour of a CSS variable, or of one of its shades, at a point.
PAINTED = """([name, across, y]) => {
    const canvas = document.querySelector("canvas");
    const at = [across * canvas.width, y * devicePixelRatio, 1, 1];
    const [red, green, blue, alpha] = canvas.getContext("2d").getImageData(...at).data;
    const colour = "#" + ((1 << 24) | (red << 16) | (green << 8) | blue).toString(16).slice(1);
    const style = getComputedStyle(document.documentElement);
    const value = (shade) => style.getPropertyValue(`--${name}${shade}`);
    const shades = ["", "-0", "-1", "-2", "-3"].map(value);
    return name === "nothing" ? alpha === 0 : alpha === 255 && shades.includes(colour);
}"""


@pytest.fixture(scope="module")
def launched(chromium):
    with browser.launch(chromium) as it:
        yield it


@pytest.fixture
def show(sidelight, launched, tmp_path):
    @contextmanager
    def open_report(writer, *arguments, **options):
        path = reports.as_file(sidelight, writer, tmp_path / "a.html", *arguments)
        with browser.open_page(launched, path.as_uri(), **options) as page:
            page.wait_for_selector("main")
            yield page

    return open_report


def point(page, across, row):
    box = page.locator("canvas").bounding_box()
    return box["x"] + across * box["width"], box["y"] + (row + 0.5) * ROW_HEIGHT


def expect_painted(page, name, across, row):
    """Looks above the label, near the box's upper edge."""
    page.wait_for_function(PAINTED, arg=[name, across, row * ROW_HEIGHT + 2])


def table(page):
    rows = [row.locator("td").all_text_contents() for row in page.locator("#hot tbody tr").all()]
    return [(name, own, total) for name, _, own, _, _, total, _, _ in rows]


def test_the_header_and_the_table(show):
    with show(training_job()) as page:
        expect(page.locator("h1")).to_have_text("python train.py")
        expect(page.locator("#outcome.good")).to_have_text("exited with status 0")
        expect(page.locator("#notes")).to_have_text("Some threads were read.")
        facts = set(page.locator("#facts dd").all_text_contents())
        assert {"1.0 s", "200 kept, 3 lost (3 late)", "preempt, 100 Hz", "node-3"} <= facts
        assert table(page) == [
            ("Model.fit", "40.0%", "40.0%"),
            ("decode", "40.0%", "40.0%"),
            ("load", "20.0%", "60.0%"),
            ("<module>", "0.0%", "100.0%"),
        ]


@pytest.mark.parametrize(("scheme", "scale"), [("light", 1), ("dark", 2)])
def test_frames_are_coloured_by_kind(show, scheme, scale):
    with show(training_job(), color_scheme=scheme, device_scale_factor=scale) as page:
        for _ in range(2):
            expect_painted(page, "marker", 0.5, 0)
            expect_painted(page, "own", 0.39, 3)
            expect_painted(page, "library", 0.41, 3)
            expect_painted(page, "nothing", 0.81, 3)
            page.emulate_media(color_scheme="dark" if scheme == "light" else "light")


def test_tooltip_and_zoom(show):
    with show(training_job()) as page:
        page.mouse.move(*point(page, 0.82, 2))
        expect(page.locator("#tooltip .place")).to_have_text("train.py:14")
        cells = ["45.0%", "45 samples", "450 ms", "5.0%", "5 samples", "50 ms"]
        expect(page.locator("#tooltip td")).to_have_text(cells)
        page.mouse.move(*point(page, 0.82, 3))
        expect(page.locator("#tooltip")).to_be_hidden()

        page.mouse.click(*point(page, 0.82, 2))
        expect(page.locator("#scope")).to_have_text("45 samples (45.0%) in load")
        expect_painted(page, "library", 0.87, 3)
        expect_painted(page, "nothing", 0.9, 3)
        assert table(page) == [("decode", "88.9%", "88.9%"), ("load", "11.1%", "100.0%")]
        page.click("#reset")
        expect(page.locator("#scope")).to_have_text("100 samples on a CPU")


def test_search(show):
    with show(training_job()) as page:
        for query, result in [
            ("FIT$|decode", "80.0% matched"),
            ("load (train.py:15)", "15.0% matched"),
            ("load (", "60.0% matched"),
            ("all", "No match"),
            ("json/", "40.0% matched"),
        ]:
            page.fill("#search", query)
            expect(page.locator("#matched")).to_have_text(result)
        expect_painted(page, "match", 0.6, 3)
        page.locator("#hot tr", has_text="Model.fit").click()
        expect_painted(page, "match", 0.2, 3)
        expect(page.locator("#search")).to_have_value("")


def test_search_counts_frames_too_thin_to_draw(show):
    writer = reports.begin()
    for index in range(5000):
        writer.sample(0, [slr.Frame(f"f{index}"), slr.Frame("even" if index % 2 else "odd")])
    with show(writer) as page:
        page.fill("#search", "^even$")
        expect(page.locator("#matched")).to_have_text("50.0% matched")


def test_keyboard(show):
    with show(training_job()) as page:
        for key, place in [
            ("ArrowDown", "train.py:30"),
            ("ArrowDown", "train.py:14"),
            ("ArrowRight", "train.py:15"),
            ("ArrowRight", "train.py:15"),
            ("ArrowLeft", "train.py:14"),
            ("ArrowDown", "json/decoder.py:337"),
            ("ArrowUp", "train.py:14"),
        ]:
            page.keyboard.press(key)
            expect(page.locator("#tooltip .place")).to_have_text(place)
        page.keyboard.press("Enter")
        page.keyboard.press("/")
        page.keyboard.type("json/")
        expect(page.locator("#matched")).to_have_text("88.9% matched")
        page.keyboard.press("Escape")
        expect(page.locator("#search")).to_have_value("")
        expect(page.locator("#scope")).to_contain_text("in load")
        page.keyboard.press("Escape")
        expect(page.locator("#reset")).to_be_hidden()


def test_switching_views(show):
    with show(training_job(), "--view", "wall") as page:
        expect(page.locator("#scope")).to_have_text("200 samples running or waiting")
        page.mouse.click(*point(page, 0.75, 1))
        expect(page.locator("#scope")).to_have_text("100 samples (50.0%) in wait")
        page.get_by_role("button", name="GIL").click()
        expect(page.locator("#scope")).to_have_text("90 samples holding the GIL")


def test_only_views_with_data_are_offered(show):
    writer = reports.begin(waiting=0)
    writer.sample(0, [reports.LOAD])
    with show(writer) as page:
        expect(page.locator("#views button")).to_have_text(["CPU"])


def test_a_job_that_only_waited_in_a_torn_recording(show):
    writer = reports.begin()
    writer.sample(0, [reports.WAIT], flags=0)
    writer.flush()
    writer.data += b"torn"
    with show(writer) as page:
        expect(page.locator("#outcome")).to_contain_text("cut short")
        expect(page.locator("#notes")).to_contain_text("cut off or damaged")
        expect(page.locator("#empty")).to_contain_text("The Wall view shows")
        page.get_by_role("button", name="Wall").click()
        expect_painted(page, "library", 0.5, 1)


def test_a_deep_stack_draws_on_a_small_canvas(show):
    with show(reports.deep_job()) as page:
        page.evaluate("document.querySelector('#graph').scrollTop = 1e9")
        box = page.locator("#graph").bounding_box()
        page.wait_for_function(PAINTED, arg=["library", 0.5, int(box["height"]) - 10])
        page.mouse.move(600, box["y"] + box["height"] - 10)
        expect(page.locator("#tooltip .name")).to_have_text("decode")
        assert page.evaluate("document.querySelector('canvas').height") < 800


def test_hostile_names_stay_text(show):
    with show(reports.hostile_job(), "-st") as page:
        names = {name for name, _, _ in table(page)}
        assert {*reports.HOSTILE_TEXTS[:5], reports.REPAIRED, r"\u2028\u202eevil"} <= names
        for column in range(len(reports.HOSTILE_NAMES)):
            page.mouse.move(*point(page, (column + 0.5) / len(reports.HOSTILE_NAMES), 3))
            expect(page.locator("#tooltip")).to_be_visible()
        assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)
        assert "\u202e" not in page.locator("body").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 1200


def test_in_a_sandboxed_frame_that_starts_hidden(sidelight, launched, tmp_path):
    report = html.escape(reports.convert(sidelight, training_job(), "-f", "html").decode())
    outer = tmp_path / "outer.html"
    outer.write_text(
        f'<iframe hidden sandbox=allow-scripts width=880 height=720 srcdoc="{report}">'
    )
    with browser.open_page(launched, outer.as_uri()) as page:
        frame = page.frames[1]
        frame.wait_for_selector("canvas", state="attached")
        page.evaluate("document.querySelector('iframe').hidden = false")
        expect_painted(frame, "library", 0.6, 3)
