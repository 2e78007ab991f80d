"""Does a fixed piece of pure Python work for each line of input, and answers with its seconds."""

from __future__ import annotations

import ast
import sys
import time
from pathlib import Path

tree = ast.parse(Path(ast.__file__).read_text())
print("ready", flush=True)
for line in sys.stdin:
    began = time.perf_counter()
    for _ in range(int(line)):
        ast.unparse(tree)
    print(time.perf_counter() - began, flush=True)
