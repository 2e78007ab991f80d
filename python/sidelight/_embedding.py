"""A report as a piece of another page: a notebook, or a Deck."""

import html
from pathlib import Path

# Without allow-same-origin, neither page can reach the other's styles, scripts or storage.
_SANDBOX = "allow-scripts allow-downloads"


def frame(report: Path, style: str) -> str:
    """An iframe that holds the whole report, and requests nothing."""
    page = report.read_text(encoding="utf-8").replace("&", "&amp;").replace('"', "&quot;")
    # A parser that looks only for tags, as some hosts have, must find none inside the attribute.
    page = page.replace("<", "&lt;")
    return (
        f'<iframe title="Sidelight report" sandbox="{_SANDBOX}" allow="clipboard-write" '
        f'style="display:block;width:100%;border:1px solid #8884;{style}" srcdoc="{page}"></iframe>'
    )


def remark(text: str) -> str:
    """A line of plain text."""
    style = "margin:0 0 6px;font:12px/16px system-ui,sans-serif;overflow-wrap:anywhere"
    return f'<p style="{style}">{html.escape(text)}</p>'
