"""Where a task's report is shown and stored: flytekit's Deck, Flyte 2's report, or nowhere.

Flyte is imported only by a method, once we know that it is the one in use.
"""

# ruff: noqa: PLC0415

from __future__ import annotations

import contextvars
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Mapping

from sidelight._messages import say


class Host:
    """This one is for a function that no Flyte has called. Make one in the task's own thread."""

    prefix: str | None = None
    """Where the task's outputs go. None in a local run, which uploads nothing."""
    writes_page = False
    """Whether Flyte itself uploads the page after a task that has returned."""

    def show(self, name: str, html: str) -> None:
        """Add a tab to the page, or replace it."""

    def upload_page(self) -> None:
        """With the task's own tabs as they are now."""

    def keep_page(self) -> None:
        """In a local run, where Flyte would have put it had the task returned."""

    def upload(self, file: Path, destination: str) -> None:
        """To a path below `prefix`."""

    def before_last_page(self, refresh: Callable[[], None]) -> None:
        """Call this once when Flyte makes the page after uploading the outputs, if it does."""

    def _upload_text(self, text: str, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(text, encoding="utf-8")
            self.upload(Path(folder, name), name)


def legacy_map_folder(command: list[str], environment: Mapping[str, str]) -> str:
    """What the older kind of map task adds to the output prefix of its command line."""
    if "flytekit.core.legacy_map_task.MapTaskResolver" not in command:
        return ""
    index = environment.get(environment.get("BATCH_JOB_ARRAY_INDEX_VAR_NAME", ""), 0)
    return f"/{int(index) + int(environment.get('BATCH_JOB_ARRAY_INDEX_OFFSET', 0))}"


class _Tab:
    """What flytekit reads of a Deck."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.content = ""
        self.before_reading: Callable[[], None] | None = None

    @property
    def html(self) -> str:
        refresh, self.before_reading = self.before_reading, None
        if refresh:
            refresh()
        return self.content


def put_with_flytekit(files: Any, file: Path, remote: str) -> None:
    """A browser shows a page only if the store says that it is one."""
    kind = {"ContentType": "text/html", "content_type": "text/html"}  # For S3, and for GCS.
    if files.is_remote(remote):
        files.put_data(str(file), remote, **(kind if file.suffix == ".html" else {}))
        return
    # Unlike an object, a file is written in place, so a kill would tear the last publication.
    path = remote.replace("file://", "", 1)
    part = f"{path}.{os.urandom(8).hex()}.part"  # Nobody can have put a link there.
    files.put_data(str(file), part)
    os.replace(part, path)


class Flytekit(Host):
    """Uploads run in a context of their own, which keeps them out of the task's Timeline tab."""

    def __init__(self) -> None:
        from flytekit import FlyteContextManager

        context = FlyteContextManager.current_context()
        self._files, self._parameters = context.file_access, context.user_space_params
        self._tabs: dict[str, _Tab] = {}
        state, prefix = context.execution_state, self._parameters.output_metadata_prefix
        if prefix and state and not state.is_local_execution():
            self.prefix = prefix.rstrip("/") + legacy_map_folder(sys.argv, os.environ)
        # flytekit makes no Deck for an element of a map task, whatever the task asks for.
        is_mapped = any(word.endswith("pyflyte-map-execute") for word in sys.argv[:2])
        self.writes_page = getattr(self._parameters, "enable_deck", True) and not is_mapped
        self._has_page = self.writes_page or is_mapped
        if self.prefix and not self._has_page:
            say("the task has no Deck to show its profile; add enable_deck=True to @task")

    def show(self, name: str, html: str) -> None:
        if name not in self._tabs:
            self._tabs[name] = _Tab(name)
            # The tasks of a local run share one list, in which only the last of a name is shown.
            decks = self._parameters.decks
            decks[:] = [it for it in decks if not (isinstance(it, _Tab) and it.name == name)]
            decks.append(self._tabs[name])
        self._tabs[name].content = html

    def _page(self) -> str:
        # Deck.publish() would refuse in a map task, and hide a failure.
        from flytekit.deck.deck import _get_deck

        return str(_get_deck(self._parameters, ignore_jupyter=True))

    def upload_page(self) -> None:
        if self._has_page:
            self._upload_text(self._page(), "deck.html")

    def keep_page(self) -> None:
        if self._has_page:
            path = Path(self._files.get_random_local_directory(), "deck.html")
            path.write_text(self._page(), encoding="utf-8")
            say(f"the task's Deck is {path}")

    def upload(self, file: Path, destination: str) -> None:
        remote = f"{self.prefix}/{destination}"
        contextvars.Context().run(put_with_flytekit, self._files, file, remote)

    def before_last_page(self, refresh: Callable[[], None]) -> None:
        if self._tabs and self.prefix and self.writes_page:
            next(iter(self._tabs.values())).before_reading = refresh


def put_with_flyte_2(file: Path, remote: str) -> None:
    """In a loop of our own: Flyte's synchronous calls wait for the one that a local task holds."""
    import asyncio

    from flyte import storage

    if not storage.is_remote(remote):
        os.makedirs(os.path.dirname(remote.replace("file://", "", 1)), exist_ok=True)
    # Only put_stream can mark a page as one, and only put spares our memory.
    if file.suffix == ".html":
        kind = {"Content-Type": "text/html", "content_type": "text/html"}
        asyncio.run(storage.put_stream(file.read_bytes(), to_path=remote, attributes=kind))
    else:
        asyncio.run(storage.put(str(file), remote))


class Flyte2(Host):
    """It always uploads the page itself: Flyte does not after an error, or without report=True."""

    def __init__(self, task: Any) -> None:
        self._report = task.report
        self.prefix = str(task.output_path).rstrip("/")

    def show(self, name: str, html: str) -> None:
        self._report.get_tab(name).replace(html)

    def upload_page(self) -> None:
        page = self._report.get_final_report()
        self._upload_text(getattr(page, "data", page), "report.html")  # It is wrapped in IPython.

    def upload(self, file: Path, destination: str) -> None:
        put_with_flyte_2(file, f"{self.prefix}/{destination}")


def current() -> Host:
    """The Flyte that has called the task."""
    task = getattr(sys.modules.get("flyte"), "ctx", lambda: None)()
    if task:
        return Flyte2(task)
    return Flytekit() if "flytekit" in sys.modules else Host()
