"""Threads that run or wait, with the GIL or without, made of what even the barest build has. Prints
{name: thread id}. With `forked`, which needs fork_on_signal.c, they are in a child whose first
state still has its parent's id."""

import json
import os
import signal
import sys
import threading


def spin():
    while True:
        pass


def draw_without_gil():
    while True:
        os.urandom(32 << 20)


def wait():
    threading.Event().wait()


if "forked" in sys.argv:
    parent = os.getpid()
    signal.raise_signal(signal.SIGUSR1)
    if os.getpid() == parent:
        os.wait()
        sys.exit()

ids = {"MainThread": threading.get_native_id()}
for work in (wait, draw_without_gil, spin):
    thread = threading.Thread(target=work, name=work.__name__ + " é", daemon=True)
    thread.start()
    ids[thread.name] = thread.native_id
print(json.dumps(ids))
sys.stdin.read()
