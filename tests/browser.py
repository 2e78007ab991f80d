"""Drives Chromium. `open_page` fails if the page raises, opens a dialog or makes a request."""

import base64
import functools
import gzip
import re
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect, sync_playwright

from harness import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(browser, url, may_request=None, fragment="", refuses=None, **options):
    """Only `url` itself may be requested, and whatever starts with `may_request`. What starts with
    `refuses` fails as it would offline."""
    context = browser.new_context(**{"viewport": {"width": 1200, "height": 800}, **options})
    faults = []

    def check(route):
        wanted = route.request.url
        if wanted == url or (may_request and wanted.startswith(may_request)):
            route.continue_()
        else:
            if not (refuses and wanted.startswith(refuses)):
                faults.append(f"request for {wanted}")
            route.abort()

    def note(message):
        is_expected = may_request or (refuses and message.location["url"].startswith(refuses))
        if message.type == "error" and not is_expected:
            faults.append(f"console: {message.text}")

    try:
        context.route("**/*", check)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(f"exception: {error}"))
        page.on("console", note)
        page.on("dialog", lambda dialog: (faults.append("dialog"), dialog.dismiss()))
        page.goto(f"{url}#{fragment}" if fragment else url)
        yield page
        assert not faults
    finally:
        context.close()


def unpacked(report):
    """The compressed parts of a report's bytes."""
    parts = re.findall(rb'type="text/plain">([^<]*)', report)
    return b"".join(gzip.decompress(base64.b64decode(part)) for part in parts)


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder):
    """Serves the folder on loopback, and gives its URL."""
    handler = functools.partial(QuietHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()
