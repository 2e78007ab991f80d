"""For each line "HOW SECONDS", uses that much CPU time in stacks that a server would refuse."""

import itertools
import random
import sys
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def left(path):
    if path > 1:
        (left, right)[path & 1](path >> 1)
    else:
        sum(range(3000))


def right(path):
    if path > 1:
        (left, right)[path & 1](path >> 1)
    else:
        sum(range(3000))


def many(seconds):
    """Hardly any stack comes twice."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        left(1 << 22 | random.getrandbits(22))


def wordy(seconds):
    for _ in range(round(seconds / 0.002)):
        names = [f"f{next(numbers)}_{'é' * 100}" for _ in range(10)]
        scope = {"burn": burn}
        for name, callee in zip(names, [*names[1:], "burn"]):
            exec(compile(f"def {name}(it): {callee}(it)", f"/{name * 4}.py", "exec"), scope)
        scope[names[0]](0.002)


def deep(seconds, depth=1500):
    if depth:
        deep(seconds, depth - 1)
    else:
        burn(seconds)


numbers = itertools.count()
sys.setrecursionlimit(2000)
print("ready", flush=True)
for line in sys.stdin:
    how, seconds = line.split()
    globals()[how](float(seconds))
    print("done", flush=True)
