#!/usr/bin/env python3
"""Measure CPython's structures in real headers, for src/runtime/python/layout_tables.c.

    scripts/python_layouts.py PYTHON...          rewrite the tables of these interpreters
    scripts/python_layouts.py --check PYTHON...  fail if their headers disagree with the tables

From 3.13, one interpreter's headers give both the default and the free-threaded table.
"""

from __future__ import annotations

import argparse
import difflib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from python_layout_fields import FIELDS, PRELUDE

TABLES = Path(__file__).resolve().parent.parent / "src/runtime/python/layout_tables.c"
FIRST_FREE_THREADED = 13
WIDTH = 100

HEAD = """\
/* Written by scripts/python_layouts.py from CPython's headers. */
#include "runtime/python/layout.h"

/* clang-format off */
const struct python_layout python_layout_tables[] = {
"""
TAIL = """\
};
/* clang-format on */

const size_t python_layout_table_count = ARRAY_LENGTH(python_layout_tables);
"""

Flavour = tuple[int, bool]


def describe(python: str) -> tuple[Flavour, str]:
    """The interpreter's minor version, whether it is free-threaded, and its headers."""
    code = (
        "import sys, sysconfig as s;"
        "print(sys.version_info[1], s.get_config_var('Py_GIL_DISABLED') or 0,"
        " s.get_path('include'))"
    )
    answer = subprocess.check_output([python, "-c", code], text=True)
    minor, free_threaded, include = answer.rstrip("\n").split(" ", 2)
    return (int(minor), free_threaded == "1"), include


def expression(choices: dict[int, str], minor: int) -> str:
    since = [version for version in choices if version <= minor]
    return choices[max(since)] if since else "-1"


def measure(flavour: Flavour, include: str) -> dict[str, int]:
    minor, free_threaded = flavour
    prints = "".join(
        f'printf("{name} %d\\n", (int)({expression(choices, minor)}));\n'
        for name, choices in FIELDS.items()
    )
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe")
        command = [os.environ.get("CC", "cc"), "-w", "-xc", "-", "-o", str(probe)]
        command += [f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
        command += ["-DPy_GIL_DISABLED=1"] if free_threaded else []
        source = f"{PRELUDE}\nint main(void) {{\n{prints}}}\n"
        subprocess.run(command, input=source, text=True, check=True)
        lines = subprocess.check_output([probe], text=True).splitlines()
    return {name: int(value) for name, value in (line.split() for line in lines)}


def render(values: dict[str, int]) -> str:
    lines = ["    {"]
    for name, value in values.items():
        item = f".{name} = {value if value >= -1 else f'FROM_TABLE({-2 - value})'},"
        if len(lines) == 1 or len(lines[-1]) + len(item) >= WIDTH:
            lines.append(" " * 7)
        lines[-1] += " " + item
    return "\n".join([*lines, "    },\n"])


def committed() -> dict[Flavour, str]:
    text = TABLES.read_text() if TABLES.exists() else ""
    pattern = r"    \{\n +\.minor = (\d+), \.free_threaded = (\d),.*?    \},\n"
    return {(int(m[1]), m[2] == "1"): m[0] for m in re.finditer(pattern, text, re.DOTALL)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true")
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    arguments = parser.parse_args()

    tables = committed()
    differs = False
    for python in arguments.pythons:
        (minor, free_threaded), include = describe(python)
        flavours = {free_threaded, free_threaded or minor >= FIRST_FREE_THREADED}
        for flavour in ((minor, threaded) for threaded in flavours):
            old, new = tables.get(flavour, ""), render(measure(flavour, include))
            tables[flavour] = new
            if arguments.check and old != new:
                differs = True
                diff = difflib.unified_diff(old.split(","), new.split(","), TABLES.name, python)
                print(*(line.strip() for line in diff), sep="\n")
    if not arguments.check:
        TABLES.write_text(HEAD + "".join(tables[flavour] for flavour in sorted(tables)) + TAIL)
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
