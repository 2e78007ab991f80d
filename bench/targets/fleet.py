"""A node's worth of services: fleet.py IDLE BUSY. Each idle one wakes about once a second.

It says "ready". For each number that it then reads, it starts that many short programs, and says
"done".
"""

from __future__ import annotations

import random
import subprocess
import sys
import threading
import time


def work(depth: int, seconds: float) -> None:
    if depth:
        work(depth - 1, seconds)
        return
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def serve(seed: int) -> None:
    for _ in range(3):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    print(flush=True)
    chance = random.Random(seed)
    while True:
        time.sleep(chance.uniform(0.5, 1.5))
        work(20, 0.0002)


def compute() -> None:
    print(flush=True)
    while True:
        work(random.randrange(10, 50), 0.01)


def start_briefs(count: int) -> None:
    """Each lives for long enough to be found, and has a command line and names of its own."""
    running: list[subprocess.Popen[bytes]] = []
    for _ in range(count):
        name = f"f{random.getrandbits(64)}"
        code = f"import time\ndef {name}(): sum(range(100000)); time.sleep(0.3)\n{name}()"
        running.append(subprocess.Popen([sys.executable, "-ISc", code]))
        if len(running) > 16:
            running.pop(0).wait()
    for brief in running:
        brief.wait()


def main() -> None:
    idle, busy = map(int, sys.argv[1:])
    for role in [["serve", str(seed)] for seed in range(idle)] + [["compute"]] * busy:
        child = subprocess.Popen([sys.executable, __file__, *role], stdout=subprocess.PIPE)
        assert child.stdout
        child.stdout.readline()
    print("ready", flush=True)
    for line in sys.stdin:
        start_briefs(int(line))
        print("done", flush=True)


if sys.argv[1] == "serve":
    serve(int(sys.argv[2]))
elif sys.argv[1] == "compute":
    compute()
else:
    main()
