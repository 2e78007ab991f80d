"""Profiles the example, and remakes the README's picture of its report. Use an idle machine."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        # The label and the relative names keep this machine's name and paths out of the picture.
        run = [str(ROOT / "build/sidelight"), "run", "--label", "host=example", "-o", folder]
        job = ["python3", "index_library.py"]
        subprocess.run([*run, "--", *job], cwd=ROOT / "examples", check=True)

        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1240, "height": 900})
        page.goto(Path(folder, "report.html").as_uri())
        page.locator("#table .rows .name", has_text="score").first.click()
        page.mouse.move(0, 0)
        picture = page.screenshot()
    smaller = subprocess.check_output(["pngquant", "--nofs", "--strip", "-"], input=picture)
    (ROOT / "docs/report.png").write_bytes(smaller)


if __name__ == "__main__":
    main()
