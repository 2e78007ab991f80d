"""Work that goes through C into the kernel, in the way that is named.

into_kernel.py WAY [NUMBER]
"""

import hashlib
import mmap
import os
import sys
import threading
import time

way = sys.argv[1]
number = int(sys.argv[2]) if sys.argv[2:] else 0


def a():
    os.getppid()


def b():
    os.uname()


def chains():
    """Two chains that swap every microsecond or so, each with a system call of its own."""
    while True:
        a()
        b()


def new_generators():
    """C enters a generator over and over, and every few milliseconds its code is new."""
    kept = []
    while True:
        kept.append(compile("sum(it for it in range(40000))", f"made{len(kept)}.py", "exec"))
        exec(kept[-1])


def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1


def faults():
    while True:
        touch(256)


def nap(times):
    for _ in range(times):
        time.sleep(0.001)


def on_request():
    """For each line, takes that many page faults and then sleeps 50 times."""
    for line in sys.stdin:
        touch(int(line))
        nap(50)
        print("done")


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def brief():
    burn(0.001)


def lasting():
    burn(0.001)


def short_threads():
    """Half of the time goes to threads that live for a millisecond."""
    while True:
        thread = threading.Thread(target=brief)
        thread.start()
        thread.join()
        lasting()


def in_thread():
    burn(0.15)


def in_child():
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    burn(0.15)
    os._exit(0)


def forks():
    while True:
        if not os.fork():
            in_child()
        os.wait()


def crowd():
    def digest():
        while True:
            hashlib.sha256(data).digest()
            time.sleep(0.05)

    data = bytes(1 << 19)
    for _ in range(number):
        threading.Thread(target=digest, daemon=True).start()
    time.sleep(10**6)


def descend(depth):
    return descend(depth - 1) if depth else burn(0.3)


def tides():
    """Deeper than an interrupt may copy, and back."""
    sys.setrecursionlimit(10**5)
    while True:
        descend(3000)
        for _ in range(300):
            lasting()


print("ready", flush=True)
globals()[way]()
