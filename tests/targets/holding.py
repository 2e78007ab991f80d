"""holding.py [ENDING]: holds known amounts of memory and prints its pid. SIGUSR1 makes it go on."""

import mmap
import os
import signal
import sys
import time

MIB = 1 << 20
KEPT = []


def reserve():
    KEPT.append(mmap.mmap(-1, 1024 * MIB, mmap.MAP_PRIVATE))


def spike():
    return len(b"s" * (150 * MIB))


def hoard():
    for _ in range(50):
        KEPT.append(b"h" * (2 * MIB))


def creep():
    while True:
        KEPT.append(b"c" * MIB)
        time.sleep(0.005)


def nibble():
    while True:
        KEPT.append(b"n" * MIB)
        time.sleep(0.05 if len(KEPT) < 400 else 1000)


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
reserve()
spike()
hoard()
print(os.getpid(), flush=True)
signal.sigwait([signal.SIGUSR1])
if sys.argv[1:]:
    globals()[sys.argv[1]]()
