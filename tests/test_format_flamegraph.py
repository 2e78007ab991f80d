"""The SVG flame graph, in an XML parser and in Chromium."""

from contextlib import contextmanager
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import browser
import reports
import slr
from reports import training_job

pytestmark = pytest.mark.parallel

SVG = "{http://www.w3.org/2000/svg}"


def parse(sidelight, writer, *arguments):
    return ElementTree.fromstring(
        reports.convert(sidelight, writer, "-f", "flamegraph", *arguments)
    )


def boxes(picture):
    """Each box's title, and its left edge, width and row."""
    found = []
    for title, rect, _ in picture.find(f"{SVG}svg"):
        left, width = (float(rect.get(key).rstrip("%")) for key in ("x", "width"))
        found.append((title.text, left, width, int(rect.get("y")) // 19))
    return found


@pytest.mark.sanitized
def test_the_picture_is_whole_without_its_script(sidelight):
    picture = parse(sidelight, training_job())
    assert boxes(picture) == [
        ("all (100 samples, 100.00%)", 0, 100, 0),
        ("<module> (train.py:30) (100 samples, 100.00%)", 0, 100, 1),
        ("Model.fit (train.py:22) (40 samples, 40.00%)", 0, 40, 2),
        ("Model.fit (train.py:22) (40 samples, 40.00%)", 0, 40, 3),
        ("load (train.py:14) (45 samples, 45.00%)", 40, 45, 2),
        ("decode (json/decoder.py:337) (40 samples, 40.00%)", 40, 40, 3),
        ("load (train.py:15) (15 samples, 15.00%)", 85, 15, 2),
    ]
    texts = {text.text for text in picture.iter(f"{SVG}text")}
    assert {"python train.py", "load (train.py:15)", "Own code", "Library"} <= texts
    assert "100 samples on a CPU · 3 lost · 1.0 s · exited with status 0" in texts


@pytest.mark.sanitized
def test_hostile_names_add_no_elements(sidelight):
    hostile = parse(sidelight, reports.hostile_job(), "-st")
    plain = parse(sidelight, training_job())
    assert {it.tag for it in hostile.iter()} == {it.tag for it in plain.iter()}
    assert len(list(hostile.iter(f"{SVG}script"))) == 1
    for name in reports.HOSTILE_TEXTS[:5]:
        assert any(title.startswith(f"{name} ({name}:1)") for title, *_ in boxes(hostile))


@pytest.mark.sanitized
def test_a_huge_graph_leaves_out_only_what_is_too_thin_to_see(sidelight):
    writer = reports.begin()
    for index in range(21_000):
        writer.sample(0, [slr.Frame(f"a{index}")])
    writer.sample(0, [slr.Frame("z")], count=21_000)
    picture = parse(sidelight, writer)
    assert boxes(picture)[1:] == [("z (21,000 samples, 50.00%)", 50, 50, 1)]
    assert "frames under 2 samples left out" in "".join(picture.itertext())


@pytest.fixture(scope="module")
def launched(chromium):
    with browser.launch(chromium) as it:
        yield it


@pytest.fixture
def show(sidelight, launched, tmp_path):
    @contextmanager
    def open_picture(writer, *arguments):
        path = reports.as_file(sidelight, writer, tmp_path / "a.svg", *arguments)
        with browser.open_page(launched, path.as_uri()) as page:
            yield page

    return open_picture


def rect(page, title):
    return page.locator("#frames g", has=page.locator("title", has_text=title)).locator("rect")


def test_zoom_and_details(show):
    with show(training_job()) as page:
        whole = rect(page, "all (").bounding_box()["width"]
        rect(page, "load (train.py:14)").click()
        expect(page.locator("#details")).to_have_text("load (train.py:14) (45 samples, 45.00%)")
        expect(rect(page, "load (train.py:15)")).to_be_hidden()
        assert rect(page, "decode").bounding_box()["width"] == pytest.approx(whole * 40 / 45, abs=2)
        page.click("#reset")
        expect(rect(page, "load (train.py:15)")).to_be_visible()
        assert rect(page, "decode").bounding_box()["width"] == pytest.approx(whole * 0.4, abs=2)


def test_search(show):
    with show(training_job()) as page:
        page.keyboard.press("/")
        page.keyboard.type("fit$|decode")
        expect(page.locator("#matched")).to_have_text("80.0% matched")
        expect(page.locator(".match")).to_have_count(3)
        rect(page, "load (train.py:14)").click()
        expect(page.locator("#matched")).to_have_text("88.9% matched")
        page.keyboard.press("Escape")
        expect(page.locator(".match")).to_have_count(0)
        page.keyboard.press("Escape")
        page.fill("#search", "load (")
        expect(page.locator("#matched")).to_have_text("60.0% matched")


def test_hostile_names_run_nothing(show):
    with show(reports.hostile_job()) as page:
        for box in page.locator("#frames rect").all():
            box.click()
            page.keyboard.press("Escape")
        rect(page, "alert(1)").click()
        expect(page.locator("#details")).to_contain_text(reports.HOSTILE_NAMES[0])
        assert page.locator("script, img").count() == 1


def test_a_deep_stack_and_an_empty_one(show):
    with show(reports.deep_job()) as page:
        rect(page, "decode").hover()
        expect(page.locator("#details")).to_contain_text("decode")
        expect(page.locator("#search")).to_be_in_viewport()
    with show(reports.begin()) as page:
        expect(page.locator("#subtitle")).to_contain_text("0 samples on a CPU")
