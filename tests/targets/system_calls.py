"""Makes the system calls that a profiler's stop would disturb, until there is input."""

import ctypes
import os
import select
import signal
import sys


def has_input():
    return select.select([0], [], [], 0)[0]


def write_lines():
    number = 0
    while not has_input():
        print(chr(ord("a") + number % 26) * 1000000)
        number += 1
    print(number)


def poll():
    # Straight to the C library: Python itself would retry after EINTR.
    libc = ctypes.CDLL(None)
    descriptor = libc.epoll_create1(0)
    results = []
    while not has_input():
        results.append(libc.epoll_wait(descriptor, ctypes.create_string_buffer(16), 1, 1))
        sum(range(20000))
    print(sorted(set(results)))


def take_signals():
    """Real-time signals queue, so each one leaves a byte."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.signal(signal.SIGRTMIN, lambda *_: None)
    signal.set_wakeup_fd(writer)
    print("armed")
    while not has_input():
        sum(range(20000))
    print(len(os.read(reader, 60000)))


print("ready")
globals()[sys.argv[1]]()
