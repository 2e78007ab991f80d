"""A second thread runs a subinterpreter that the main thread made, while that one sleeps."""

import sys
import threading
import time

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SOURCE = """
import os
def inside():
    os.write(1, b"ready\\n")
    while True:
        os.urandom(sum(range(20000)) % 9 + 1)
inside()
"""


def enter(interpreter):
    interpreters.run_string(interpreter or interpreters.create(), SOURCE)


def outside():
    time.sleep(3600)


made = interpreters.create() if sys.argv[1] == "borrowed" else None
threading.Thread(target=enter, args=[made], name="guest").start()
outside()
