"""Parses, rewrites and compares the standard library for the given seconds: deep, varied stacks."""

from __future__ import annotations

import ast
import difflib
import itertools
import sys
import threading
import time
from pathlib import Path

for _ in range(160):
    threading.Thread(target=time.sleep, args=[10**6], daemon=True).start()
print("ready", flush=True)
end = time.monotonic() + float(sys.argv[1])
for path in itertools.cycle(sorted(Path(ast.__file__).parent.glob("*.py"))):
    source = path.read_text(errors="replace")
    rewritten = ast.unparse(ast.parse(source))
    list(difflib.unified_diff(source.splitlines(), rewritten.splitlines()))
    if time.monotonic() > end:
        break
