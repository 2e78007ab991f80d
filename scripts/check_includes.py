"""Checks that includes point one way: a folder of src/ uses only those before it in LAYERS.

Usage: check_includes.py [SOURCE_FOLDER]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "base",
    "profile",
    "analysis",
    "formats",
    "target",
    "runtime",
    "discovery",
    "alloc",
    "capture",
    "memory",
    "recorder",
    "net",
    "cli",
)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def included_layer(root: Path, source: Path, name: str, *, quoted: bool) -> str | None:
    """Return the folder of `root` that an include leads into, as the compiler would search."""
    if quoted and (source.parent / name).exists():
        name = os.path.relpath(source.parent / name, root)
    elif not quoted and not (root / name).exists():
        return None  # A system header, such as <net/if.h>.
    folder = Path(os.path.normpath(name)).parts[0]
    return folder if folder in LAYERS else None


def faults(root: Path, source: Path) -> Iterator[str]:
    """Describe each include of one file that points the wrong way."""
    layer = source.relative_to(root).parts[0]
    if layer not in LAYERS:
        yield f"{source}: {layer} has no place in the order; add it to LAYERS in {__file__}"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if include := INCLUDE.match(line):
            used = included_layer(root, source, include[2], quoted=include[1] == '"')
            if used and LAYERS.index(used) > LAYERS.index(layer):
                yield f"{source}:{number}: {layer}/ may not use {used}/, which comes after it"


def main() -> None:
    """Exit with the faults, if there are any."""
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "src")
    sources = sorted(path for path in root.rglob("*") if path.suffix in (".c", ".h", ".inc"))
    if not sources:
        sys.exit(f"there is no C source in {root}")
    if found := [fault for source in sources for fault in faults(root, source)]:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
