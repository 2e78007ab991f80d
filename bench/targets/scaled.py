"""One busy thread among sleepers: scaled.py THREADS DEPTH PROCESSES SECONDS.

It says "ready", and ends SECONDS later. The sleeping processes end with it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any

threads, depth, processes, seconds = map(int, sys.argv[1:])


def spin() -> None:
    print("ready", flush=True)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(1000))


lifeline, holder = os.pipe()
for _ in range(processes - 1):
    if not os.fork():
        os.close(holder)
        os.read(lifeline, 1)
        os._exit(0)
for _ in range(threads - 1):
    threading.Thread(target=time.sleep, args=[10**6], daemon=True).start()

levels: dict[str, Any] = {"level0": spin}
for level in range(1, depth):
    exec(compile(f"def level{level}():\n    level{level - 1}()", __file__, "exec"), levels)
levels[f"level{depth - 1}"]()
