"""Spins or sleeps at the bottom of a recursion of the given depth."""

import sys
import threading
import time


def bottom():
    print("ready")
    while sys.argv[2] == "spin":
        pass
    time.sleep(3600)


def descend(depth):
    return descend(depth - 1) if depth > 1 else bottom()


sys.setrecursionlimit(10**6)
threading.stack_size(512 << 20)
threading.Thread(target=descend, args=[int(sys.argv[1])]).start()
