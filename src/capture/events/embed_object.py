"""Writes a C file that holds the BPF object. Usage: embed_object.py OUTPUT INPUT"""

import sys
from pathlib import Path

if __name__ == "__main__":
    data = Path(sys.argv[2]).read_bytes()
    Path(sys.argv[1]).write_text(
        "#include <stddef.h>\n"
        f"_Alignas(8) const unsigned char embedded_sample_o[] = {{{','.join(map(str, data))}}};\n"
        f"const size_t embedded_sample_o_size = {len(data)};\n"
    )
