"""Writes a C file that holds a file's bytes. Usage: embed_object.py OUTPUT INPUT"""

import re
import sys
from pathlib import Path

if __name__ == "__main__":
    source = Path(sys.argv[2])
    data = source.read_bytes()
    name = "embedded_" + re.sub(r"\W", "_", source.name)
    Path(sys.argv[1]).write_text(
        "#include <stddef.h>\n"
        f"_Alignas(8) const unsigned char {name}[] = {{{','.join(map(str, data))}}};\n"
        f"const size_t {name}_size = {len(data)};\n"
    )
