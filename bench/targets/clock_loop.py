"""Reads the clock in a loop, 50 frames deep, and reports the time that went missing in gaps.

    clock_loop.py SLEEPING_THREADS

Each line of input asks for that many windows; the answer is two shares for each: the time lost in
gaps during which the kernel took the CPU away, and in all gaps, interrupts and the host's included.
"""

from __future__ import annotations

import json
import select
import sys
import threading
import time
from resource import RUSAGE_THREAD, getrusage
from time import perf_counter_ns
from typing import Any

DEPTH = 50
WINDOW_NS = 100_000_000
GAP_NS = 1_000  # A turn of the loop takes about a tenth of this.


def window() -> tuple[float, float]:
    start = last = perf_counter_ns()
    end = start + WINDOW_NS
    lost = lost_to_switches = 0
    switches = sum(getrusage(RUSAGE_THREAD)[-2:])
    while last < end:
        now = perf_counter_ns()
        if now - last > GAP_NS:
            lost += now - last
            earlier, switches = switches, sum(getrusage(RUSAGE_THREAD)[-2:])
            if switches != earlier:
                lost_to_switches += now - last
            now = perf_counter_ns()
        last = now
    return lost_to_switches / (last - start), lost / (last - start)


def serve() -> None:
    print("ready", flush=True)
    while True:
        window()
        if select.select([sys.stdin], [], [], 0)[0]:
            count = int(sys.stdin.readline())
            shares = []
            for _ in range(count):
                shares.append(window())  # A comprehension would be one more frame.
            print(json.dumps(shares), flush=True)


def rest(depth: int) -> None:
    if depth:
        rest(depth - 1)
    time.sleep(10**6)


for _ in range(int(sys.argv[1])):
    threading.Thread(target=rest, args=[5], daemon=True).start()

# Distinct functions, as in a real program. The module, serve() and window() make up the rest.
levels: dict[str, Any] = {"level0": serve}
for level in range(1, DEPTH - 2):
    exec(compile(f"def level{level}():\n    level{level - 1}()", __file__, "exec"), levels)
levels[f"level{DEPTH - 3}"]()
