"""The HTML report beside speedscope, in Chromium, on the same generated profiles."""

from __future__ import annotations

import json
import os
import random
import shutil
import statistics
import subprocess
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

import rig
from rig import Verdict

MANY, FEW, DEEP = 1_000_000, 10_000, 10_000
FUNCTIONS = 5000
CALLEES = 16  # Of each function.
DEPTH = 40
TURNS = 3
CLICKS = 100
ROW_HEIGHT = 20
PATIENCE_MS = 300_000
SPEEDSCOPE = rig.ROOT / "node_modules/speedscope/dist/release/index.html"

# Both viewers label their boxes on a 2D canvas. `painted` is when the frame that first had the
# function's name was done, counted from the start of navigation.
WATCH = """(name) => {
    const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        if (text === name) {
            CanvasRenderingContext2D.prototype.fillText = fillText;
            requestAnimationFrame(() => setTimeout(() => { window.painted = performance.now(); }));
        }
        return fillText.call(this, text, ...rest);
    };
}"""

# Reading a pixel makes the browser finish the drawing, which it would otherwise put off.
TIME_CLICKS = """() => {
    const context = document.querySelector("#flames canvas").getContext("2d");
    const start = () => {
        const began = performance.now();
        const stop = () => {
            context.getImageData(0, 0, 1, 1);
            const taken = performance.now() - began;
            window.zoomed = document.querySelector("#zoomed").textContent && taken;
        };
        addEventListener("pointerup", stop, {once: true});
    };
    addEventListener("pointerup", start, {capture: true});
}"""


def make_stacks(nodes: int, has_graph: bool = True) -> list[list[int]]:
    """Each leaves an earlier one at some depth, and goes on at random through a call graph."""
    generator = random.Random(1)
    everyone = range(1, FUNCTIONS)
    graph = [
        generator.sample(everyone, CALLEES) if has_graph else everyone for _ in range(FUNCTIONS)
    ]
    stacks = [[0]]
    tree: dict[tuple[int, int], int] = {}
    while len(tree) < nodes:
        stack = generator.choice(stacks)[: generator.randrange(1, DEPTH)]
        while len(stack) < DEPTH:
            stack.append(generator.choice(graph[stack[-1]]))
        node = 0
        for function in stack:
            node = tree.setdefault((node, function), len(tree) + 1)
        stacks.append(stack)
    return stacks


def write_files(folder: Path, name: str, stacks: list[list[int]]) -> tuple[Path, Path]:
    """speedscope's format in py-spy's shape, and the report that is made from it."""
    frames = [
        {"name": f"function_{it}", "file": f"package/module_{it // 20}.py", "line": it % 20 + 1}
        for it in range(FUNCTIONS)
    ]
    profile = {"type": "sampled", "name": "MainThread", "unit": "seconds", "samples": stacks}
    times = {"startValue": 0, "endValue": len(stacks) / 100, "weights": [0.01] * len(stacks)}
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "shared": {"frames": frames},
        "profiles": [{**profile, **times}],
    }
    theirs, ours = folder / f"{name}.speedscope.json", folder / f"{name}.html"
    theirs.write_text(json.dumps(document, separators=(",", ":")))
    subprocess.run([rig.SIDELIGHT, "report", theirs, "-o", ours], check=True)
    return theirs, ours


def open_page(browser: Browser, url: str, name: str = "function_0") -> Page:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(PATIENCE_MS)
    page.add_init_script(f"({WATCH})({name!r})")
    page.goto(url)
    return page


def await_paint(page: Page) -> float:
    return float(page.wait_for_function("() => window.painted", polling=100).json_value())


def our_paint(browser: Browser, report: Path) -> float:
    with open_page(browser, report.as_uri()) as page:
        return await_paint(page)


def their_paint(browser: Browser, profile: Path) -> float:
    """From when the file is chosen, so the time to load speedscope itself is left out."""
    with open_page(browser, SPEEDSCOPE.as_uri()) as page:
        page.wait_for_selector("input[type=file]", state="attached")
        page.evaluate("addEventListener('change', () => window.chosen = performance.now(), true)")
        page.set_input_files("input[type=file]", profile)
        return await_paint(page) - float(page.evaluate("window.chosen"))


def zoom_times(browser: Browser, report: Path) -> list[float]:
    """Of clicks at random places in the upper rows, each from the whole graph."""
    generator = random.Random(2)
    times: list[float] = []
    with open_page(browser, report.as_uri()) as page:
        page.wait_for_selector("#source h2")
        page.evaluate(TIME_CLICKS)
        box = page.locator("#flames canvas").bounding_box()
        assert box
        while len(times) < CLICKS:
            y = box["y"] + (generator.randrange(1, 10) + 0.5) * ROW_HEIGHT
            page.mouse.click(box["x"] + generator.random() * box["width"], y)
            if taken := page.evaluate("window.zoomed"):
                times.append(taken)
            page.keyboard.press("Escape")
    return times


def draws_deep_leaf(browser: Browser, folder: Path) -> float:
    """The milliseconds from scrolling to the end until the innermost frame is painted."""
    _, report = write_files(folder, "deep", [[0, *[1, 2] * (DEEP // 2 - 1), 3]])
    with open_page(browser, report.as_uri(), "function_3") as page:
        page.wait_for_selector("#source h2")
        began = page.evaluate(
            "document.querySelector('#flames .scroller').scrollTop = 1e9, performance.now()"
        )
        return await_paint(page) - float(began)


def viewer() -> list[Verdict]:
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with rig.scratch() as folder, sync_playwright() as playwright:
        theirs, ours = write_files(folder, "many", make_stacks(MANY))
        _, small = write_files(folder, "few", make_stacks(FEW))
        shapeless = write_files(folder, "shapeless", make_stacks(MANY, has_graph=False))
        worst = shapeless[0].stat().st_size / shapeless[1].stat().st_size
        flags = ["--enable-unsafe-swiftshader"]  # For speedscope's WebGL, where there is no GPU.
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        turns = [[our_paint(browser, ours), their_paint(browser, theirs)] for _ in range(TURNS)]
        paints = [statistics.median(column) for column in zip(*turns, strict=True)]
        sizes = [path.stat().st_size for path in (ours, theirs)]
        zooms = [zoom_times(browser, report) for report in (small, ours)]
        deep = draws_deep_leaf(browser, folder)
        title = f"A million stack nodes in Chromium {browser.version}"

    rows = [
        [name, f"{size / 1e6:.1f} MB", f"{paint:,.0f} ms"]
        for name, size, paint in zip(["Sidelight", "speedscope"], sizes, paints, strict=True)
    ]
    rig.show_table(title, ["", "File", "First paint"], rows)
    print(f"\nWhere any function may call any other, the report is 1/{worst:.1f} of the size.")
    medians = [statistics.median(times) for times in zooms]
    rows = [
        [f"{nodes:,}", f"{median:.1f} ms", f"{statistics.quantiles(times, n=10)[-1]:.1f} ms"]
        for nodes, median, times in zip([FEW, MANY], medians, zooms, strict=True)
    ]
    rig.show_table("A zoom", ["Nodes", "Median", "90th percentile"], rows)
    quicker, smaller, dearer = paints[1] / paints[0], sizes[1] / sizes[0], medians[1] / medians[0]
    return [
        Verdict(
            "First paint in at most 1/3 of speedscope's time", f"1/{quicker:.1f}", quicker >= 3
        ),
        Verdict("A report at most 1/5 of speedscope's file", f"1/{smaller:.1f}", smaller >= 5),
        Verdict("A zoom within 1.5 times of one at 10,000 nodes", f"{dearer:.2f}", dearer <= 1.5),
        Verdict("A 10,000-deep stack draws, in under a second", f"{deep:.0f} ms", deep < 1000),
    ]
