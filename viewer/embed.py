"""Writes a C file that holds each input as a string: report.js becomes viewer_report_js.

Usage: embed.py OUTPUT INPUT...
"""

import sys
from pathlib import Path

BYTES_PER_LINE = 24


def definition(path: Path) -> str:
    data = path.read_bytes() + b"\0"
    if not data.isascii():
        sys.exit(f"{path} is not ASCII")
    rows = (data[at : at + BYTES_PER_LINE] for at in range(0, len(data), BYTES_PER_LINE))
    body = ",\n".join(",".join(map(str, row)) for row in rows)
    return f"const char viewer_{path.name.replace('.', '_')}[] = {{\n{body}}};\n"


def main() -> None:
    output, *inputs = map(Path, sys.argv[1:])
    output.write_text("\n".join(['#include "formats/markup.h"\n', *map(definition, inputs)]))


if __name__ == "__main__":
    main()
