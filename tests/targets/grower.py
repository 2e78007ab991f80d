"""grower.py ACT...: gains memory in known amounts and places. It prints its peak resident size."""

import contextlib
import mmap
import os
import resource
import sys
import tempfile
import threading
import time

MIB = 1 << 20
kept = []


def compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def small():
    kept.append(b"s" * (60 * MIB))


def large():
    kept.append(b"l" * (180 * MIB))


def reserve():
    kept.append(mmap.mmap(-1, 4 << 30, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))


def populate():
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x8000  # MAP_POPULATE
    kept.append(mmap.mmap(-1, 200 * MIB, flags=flags))


def huge():
    block = mmap.mmap(-1, 300 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    kept.append(block)
    any(block.__setitem__(at, 1) for at in range(0, len(block), mmap.PAGESIZE))


def churn():
    for _ in range(30):
        len(b"c" * (40 * MIB))


def drip():
    kept.append(b"d" * MIB)


def drips():
    """A tenth of the time goes to the function that has all the memory."""
    for _ in range(300):
        drip()
        compute(0.004)


def beside_a_busy_thread():
    thread = threading.Thread(target=compute, args=[1])
    thread.start()
    for _ in range(200):
        drip()
        time.sleep(0.002)
    thread.join()


def leak():
    began = time.monotonic()
    for step in range(150):
        drip()
        time.sleep(max(began + step * 0.02 - time.monotonic(), 0))


def spike():
    len(b"p" * (150 * MIB))


def late_spike():
    """A rise, a rest, and a last rise that is gone before the next look."""
    block = b"r" * (100 * MIB)
    time.sleep(0.3)
    last = mmap.mmap(-1, 24 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x8000)
    last.close()
    del block


def fork():
    """Three children that share all that is kept, and copy none of it."""
    children = []
    for _ in range(3):
        children.append(os.fork())
        if not children[-1]:
            time.sleep(0.5)
            os._exit(0)
    for child in children:
        os.waitpid(child, 0)


def copy():
    """A child that copies 100 MiB by writing to it."""
    shared = bytearray(b"c") * (100 * MIB)
    if not (child := os.fork()):
        scribble(shared)
        time.sleep(0.5)
        os._exit(0)
    os.waitpid(child, 0)


def fork_briefly():
    """Children whose whole life is their exit, which is slow with so many pages."""
    block = mmap.mmap(-1, 200 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):
        block.madvise(mmap.MADV_NOHUGEPAGE)
    block[:: mmap.PAGESIZE] = bytes(len(block) // mmap.PAGESIZE)
    for _ in range(100):
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)


def scribble(shared):
    for at in range(0, len(shared), mmap.PAGESIZE):
        shared[at] = 0


def write_file():
    block = bytes(MIB)
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        for _ in range(120):
            file.write(block)
            time.sleep(0.001)
        time.sleep(0.1)


def spill(file, block):
    file.write(block)


def spill_between_drips():
    block = bytes(MIB)
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        for _ in range(200):
            spill(file, block)
            drip()
        time.sleep(0.1)


def pause():
    print(flush=True)
    input()


for act in sys.argv[1:]:
    time.sleep(0.1)
    globals()[act]()
time.sleep(0.1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10, flush=True)
os._exit(0)
