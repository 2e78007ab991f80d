"""Records one call of a task, and publishes its report while it runs and when it ends."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, NamedTuple

from sidelight import _embedding, _folder
from sidelight._folder import PATIENCE, Folder
from sidelight._messages import say, warn
from sidelight._watcher import Sampling, Watcher
from sidelight.flyte import _hosts

DEFAULT_INTERVAL = 60.0
UPLOAD_FOLDER = "sidelight"

_THREAD_NAME = "sidelight-publisher"  # The recorder keeps no time of a thread that is named so.
_TERMINATION_LOG = Path("/dev/termination-log")
_TERMINATION_LOG_SIZE = 4096
_ALARM_POLL = 0.1  # Seconds between looks at the verdict.
_FIRST_ALARM_GAP = 1.0  # It doubles, since a task can stay close to its limit for days.
_LONGEST_ALARM_GAP = 60.0
_REST_FACTOR = 20  # Periodic publishing takes at most this part of the time.
# What the Deck's own tabs leave. In less, the flame graph would show only Flyte's frames.
_FRAME_STYLE = "height:calc(100vh - 116px);min-height:960px"


class Tab(NamedTuple):
    """A tab, its file's name among the uploads, and what `sidelight report` needs to make it."""

    name: str
    file: str
    arguments: tuple[str, ...] = ()


REPORT_TAB = Tab("Sidelight", "report.html")


@dataclass(frozen=True)
class Plan:
    """What a decorator was asked for."""

    sampling: Sampling
    tabs: tuple[Tab, ...]
    interval: float | None


@contextlib.contextmanager
def _tolerating(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(what, error)


def _leave_word(line: str) -> None:
    """Beside the recorder's verdict in the termination message: Flyte may lose the Deck's link."""
    entry = f"{line}\n".encode()
    with contextlib.suppress(OSError):
        message = _TERMINATION_LOG.read_bytes()
        if message and entry not in message and len(message) + len(entry) < _TERMINATION_LOG_SIZE:
            with _TERMINATION_LOG.open("ab") as file:
                file.write(entry)


class Publisher:
    """A context manager for the task's body. It raises nothing of its own."""

    _host: _hosts.Host
    _scratch: Path
    _folder: Folder

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._owner = os.getpid()
        self._watcher: Watcher | None = None
        self._thread: threading.Thread | None = None
        self._has_begun = False
        self._ended = threading.Event()
        self._showing = threading.Lock()

    def __enter__(self) -> None:
        with _tolerating("the task runs unprofiled"):
            self._host = _hosts.current()
            try:
                self._begin()
            except Exception as error:
                remark = _embedding.remark(f"There is no profile: {error}. See the task's log.")
                self._host.show(REPORT_TAB.name, remark)
                raise
        if self._has_begun:
            with _tolerating("the profile will be published only at the end"):
                thread = threading.Thread(
                    target=self._accompany_task, name=_THREAD_NAME, daemon=True
                )
                thread.start()
                self._thread = thread

    def _begin(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="sidelight-"))
        enclosing = _folder.of_enclosing_run()
        if enclosing and self._plan.sampling.has_allocations and not _folder.run_has_allocations():
            say("the task is recorded by itself, since the outer `sidelight run` lacks --alloc")
            enclosing = None
        self._folder = enclosing or Folder(self._scratch)
        if not enclosing:
            self._watcher = Watcher(self._folder, self._plan.sampling)
        self._has_begun = True

    def _verdict_stamp(self) -> int | None:
        try:
            return self._folder.verdict.stat().st_mtime_ns
        except OSError:
            return None

    def _accompany_task(self) -> None:
        """The recorder knows this function's name as a sign of the phase `task`."""
        if not self._host.prefix:
            self._ended.wait()
            return
        interval = self._plan.interval or math.inf
        due, alarm_due, alarm_gap = time.monotonic() + interval, 0.0, _FIRST_ALARM_GAP
        published_stamp = None
        while not self._ended.wait(_ALARM_POLL):
            began, stamp = time.monotonic(), self._verdict_stamp()
            is_alarm = stamp != published_stamp and began >= alarm_due
            if not is_alarm and began < due:
                continue
            published_stamp = stamp
            with _tolerating("cannot publish the profile so far"):
                self._publish_so_far("memory was short" if is_alarm else "the task was running")
                if is_alarm:
                    _leave_word(f"Profile: {self._host.prefix}/{UPLOAD_FOLDER}/{REPORT_TAB.file}")
            now = time.monotonic()
            due = now + max(interval, _REST_FACTOR * (now - began))
            if is_alarm:
                alarm_due, alarm_gap = now + alarm_gap, min(2 * alarm_gap, _LONGEST_ALARM_GAP)

    def _publish_so_far(self, occasion: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
            pages = self._render(Path(name), is_final=False)
            with self._showing:
                if self._ended.is_set():
                    return
                self._show(pages, f"As of {moment}, when {occasion}.")
            self._upload_page()
            self._upload(pages, Path(name), is_final=False)

    def _upload_page(self) -> None:
        """It has the task's own tabs too, whose failure must not cost the recording."""
        with _tolerating("cannot publish the page"):
            self._host.upload_page()

    def _render(self, into: Path, is_final: bool) -> dict[Tab, Path]:
        """`is_final` says that the recorder has ended, and has written its own reports."""
        if not is_final:
            # A busy node may hold the recorder up, and nothing will make up for the last report.
            self._folder.await_present(2.0 if self._ended.is_set() else 0.5)
        pages = {}
        for tab in self._plan.tabs:
            page = into / tab.file
            if tab.arguments:
                with _tolerating(f"cannot make the tab {tab.name} as asked"):
                    self._folder.render(page, tab.arguments)
            if not page.exists() and tab.file == REPORT_TAB.file:
                if is_final:
                    page = self._folder.report
                else:
                    self._folder.render(page)
            if page.exists():
                pages[tab] = page
        return pages

    def _show(self, pages: dict[Tab, Path], occasion: str) -> None:
        prefix = self._host.prefix
        place = f"{prefix}/{UPLOAD_FOLDER}" if prefix else self._folder.path
        remark = _embedding.remark(f"{occasion} Recording: {place}/{self._folder.recording.name}")
        for tab, page in pages.items():
            content = remark + _embedding.frame(page, _FRAME_STYLE)
            self._host.show(tab.name, f'<div style="margin:-1.5rem -1.5rem 0">{content}</div>')

    def _upload(self, pages: dict[Tab, Path], scratch: Path, is_final: bool) -> None:
        files = self._folder if is_final else Folder(scratch)
        for page in pages.values():
            self._host.upload(page, f"{UPLOAD_FOLDER}/{page.name}")
        if not is_final:
            # A store may refuse a file that grows while it is sent.
            shutil.copyfile(self._folder.recording, files.recording)
            # The copy has no writer, so it would pass for the recording of a job that was killed.
            self._folder.render(files.summary)
        for file in (files.recording, files.summary):
            self._host.upload(file, f"{UPLOAD_FOLDER}/{file.name}")

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if not self._has_begun or os.getpid() != self._owner:
            return
        with self._showing:
            self._ended.set()
        is_final = False
        if self._watcher:
            with _tolerating("the profile is not complete"):
                self._watcher.stop(raised)
                is_final = True
        occasion = f"The task raised {type(raised).__name__}." if kind else "The task returned."
        self._publish_last(occasion, is_final, with_page=bool(kind) or not self._host.writes_page)
        if not self._watcher:
            # That recording goes on, so the page can show the upload of the outputs too.
            self._host.before_last_page(lambda: self._publish_last(occasion, False, False))

    def _publish_last(self, occasion: str, is_final: bool, with_page: bool) -> None:
        with _tolerating("cannot publish the profile"):
            scratch = self._scratch / "last"
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            pages = self._render(scratch, is_final)
            self._show(pages, occasion)
            if not self._host.prefix:
                if with_page:
                    self._host.keep_page()
                return

            def upload() -> None:
                with _tolerating(f"cannot upload the profile, which is in {self._folder.path}"):
                    if self._thread:
                        self._thread.join()  # Or an older report could land on top of this one.
                    if with_page:
                        self._upload_page()
                    self._upload(pages, scratch, is_final)
                    say(f"uploaded the profile to {self._host.prefix}/{UPLOAD_FOLDER}/")
                    shutil.rmtree(self._scratch, ignore_errors=True)

            # A store that never answers must not hold the task's result back for ever.
            uploader = threading.Thread(target=upload, name=_THREAD_NAME, daemon=True)
            uploader.start()
            uploader.join(PATIENCE)
            if uploader.is_alive():
                say(f"warning: gave up waiting for the profile's upload after {PATIENCE:.0f} s")
