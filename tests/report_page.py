"""Opens reports in Chromium, and reads what they show."""

from contextlib import contextmanager

import pytest

import browser
import reports

ROW_HEIGHT = 20

# The colour at a point of a canvas, as the CSS variable that it is or is a near shade of.
COLOUR_AT = """([selector, across, y]) => {
    const canvas = document.querySelector(selector);
    if (!canvas?.style.width) return "";
    const down = y < 0 ? canvas.height + y * devicePixelRatio : y * devicePixelRatio;
    const pixel = canvas.getContext("2d").getImageData(across * canvas.width, down, 1, 1).data;
    if (!pixel[3]) return "nothing";
    const style = getComputedStyle(document.documentElement);
    const parts = (name) => {
        const digits = style.getPropertyValue(`--${name}`).trim().slice(1);
        const long = digits.length === 3 ? digits.replace(/./g, "$&$&") : digits;
        return long.match(/../g).map((it) => parseInt(it, 16));
    };
    const page = parts("page");
    const mixed = (name, share) => parts(name).map((it, at) => it + (page[at] - it) * share);
    const isShade = (name) => [0, 0.07, 0.14, 0.25].some(
        (share) => mixed(name, share).every((it, at) => Math.abs(it - pixel[at]) <= 1));
    const names = ["own", "library", "native", "kernel", "java", "marker", "waiting", "match"];
    names.push("anon", "shmem", "dirty", "slab", "bad");
    if (parts("cache").every((it, at) => it === pixel[at])) return "cache";
    return names.find(isShade) ?? "faded";
}"""


@pytest.fixture(scope="module")
def launched(chromium):
    with browser.launch(chromium) as it:
        yield it


@pytest.fixture
def show(sidelight, launched, tmp_path):
    """`recording` is a slr.Writer, or the path of what `report` reads."""

    @contextmanager
    def open_report(recording, *arguments, fragment="", **options):
        path = tmp_path / "a.html"
        if hasattr(recording, "flush"):
            reports.as_file(sidelight, recording, path, *arguments)
        else:
            reports.run(sidelight, recording, "-o", path, *arguments, check=True)
        with browser.open_page(launched, path.as_uri(), fragment=fragment, **options) as page:
            page.wait_for_selector("main")
            yield page

    return open_report


def settled_box(page, selector):
    """A change of layout is drawn in the next frame, which would hide a tooltip shown before it."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(selector).first.bounding_box()


def point(page, across, row, graph="#flames"):
    """A negative row counts from the bottom."""
    box = settled_box(page, f"{graph} canvas")
    top = box["y"] + (box["height"] if row < 0 else 0)
    return box["x"] + across * box["width"], top + (row + 0.5) * ROW_HEIGHT


def expect_colour(page, name, selector, across, y):
    wanted = f"(place) => ({COLOUR_AT})(place) === {name!r}"
    page.wait_for_function(wanted, arg=[selector, across, y])


def expect_painted(page, name, across, row, graph="#flames"):
    """Looks above the label, near the box's upper edge."""
    expect_colour(page, name, f"{graph} canvas", across, row * ROW_HEIGHT + 2)


def box_at(page, across, row, graph="#flames"):
    """The name and the share that its tooltip gives, or None."""
    page.mouse.move(*point(page, across, row, graph))
    tooltip = page.locator("#tooltip:not([hidden])")
    if not tooltip.count():
        return None
    return tooltip.locator(".name").text_content(), tooltip.locator("td").first.text_content()


def rows_of(page, selector, *cells):
    read = (
        "(rows, cells) => rows.map((row) => cells.map((it) => row.querySelector(it).textContent))"
    )
    return [tuple(row) for row in page.locator(selector).evaluate_all(read, cells)]


def table(page):
    """Goes to the table's tab, and gives each name with its own and total share."""
    page.click("[role=tab][data-tab=table]")
    page.wait_for_selector("#table .rows .row")
    return rows_of(page, "#table .rows .row", ".name", ".self .share", ".total .share")


def at(page, across, selector=".pinned .plot"):
    box = settled_box(page, selector)
    return box["x"] + across * box["width"], box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*at(page, start))
    page.mouse.down()
    page.mouse.move(*at(page, end), steps=3)
    page.mouse.up()


def tracks(page):
    return rows_of(page, "#tracks .label", "span", "small")
