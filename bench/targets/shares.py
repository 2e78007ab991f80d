"""Splits its CPU time between `heavy` and `light`, and reports what each got.

    shares.py PROCESSES SECONDS PAUSE

Every process works in bursts of about a millisecond, with a sleep of PAUSE seconds after each.
"""

from __future__ import annotations

import json
import os
import random
import sys
import time
from time import perf_counter, thread_time


def heavy(end: float) -> None:
    while perf_counter() < end:
        pass


def light(end: float) -> None:
    while perf_counter() < end:
        pass


def work(seconds: float, pause: float) -> None:
    used = {"heavy": 0.0, "light": 0.0}
    end = perf_counter() + seconds
    while perf_counter() < end:
        function = heavy if random.random() < 0.75 else light
        before = thread_time()
        function(perf_counter() + 0.001)
        used[function.__name__] += thread_time() - before
        if pause:
            time.sleep(pause)
    os.write(1, f"{json.dumps({**used, 'all': time.process_time()})}\n".encode())


processes = int(sys.argv[1])
for _ in range(processes - 1):
    if not os.fork():
        work(float(sys.argv[2]), float(sys.argv[3]))
        os._exit(0)
work(float(sys.argv[2]), float(sys.argv[3]))
for _ in range(processes - 1):
    os.wait()
