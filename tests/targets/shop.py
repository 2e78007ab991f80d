"""A job for pods. It works a little all the time, and outgrows any limit once /tmp/grow exists."""

import os
import time


def count_coins():
    until = time.monotonic() + 0.02
    while time.monotonic() < until:
        pass


def fill_shelves():
    shelves = []
    while True:
        shelves.append(b"x" * (1 << 20))
        time.sleep(0.02)


print("open", flush=True)
while not os.path.exists("/tmp/grow"):
    count_coins()
    time.sleep(0.1)
fill_shelves()
