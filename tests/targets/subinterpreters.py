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
    # Before 3.12, a thread cannot ask one of another interpreter for the GIL.
    while sys._current_frames()[threading.main_thread().ident].f_code is not outside.__code__:
        time.sleep(0.001)
    interpreters.run_string(interpreter or interpreters.create(), SOURCE)


def outside():
    time.sleep(3600)


made = interpreters.create() if sys.argv[1] == "borrowed" else None
threading.Thread(target=enter, args=[made], name="guest").start()
outside()
