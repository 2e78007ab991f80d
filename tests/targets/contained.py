"""A job for containers. Prints {thread name: its id in here}, and then obeys lines of input."""

import json
import os
import sys
import threading


def ring_up():
    arrived.release()
    threading.Event().wait()


def count_coins():
    arrived.release()
    while True:
        pass


def start(name, function):
    threading.Thread(target=function, name=name, daemon=True).start()
    arrived.acquire()


def tell_threads():
    print(json.dumps({it.name: it.native_id for it in threading.enumerate()}), flush=True)


arrived = threading.Semaphore(0)
start("cashier", ring_up)
tell_threads()
for line in sys.stdin:
    word, *rest = line.split()
    if word == "spin":
        start("counter", count_coins)
    elif word == "undumpable":
        import ctypes

        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
    elif word == "unsetenv":
        os.environ.clear()
    elif word == "exec":
        os.execv(sys.executable, [sys.executable, *rest])
    tell_threads()
