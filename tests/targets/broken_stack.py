"""A sleeping thread whose innermost frame is made its own caller."""

import ctypes
import sys
import threading
import time


def inner():
    time.sleep(10**6)


def frame_address(frame):
    """A frame object holds its caller and then the interpreter's own frame."""
    return ctypes.c_size_t.from_address(id(frame) + object.__basicsize__ + 8).value


thread = threading.Thread(target=inner, name="broken", daemon=True)
thread.start()
while (leaf := sys._current_frames()[thread.ident]).f_code is not inner.__code__:
    time.sleep(0.001)
words = (ctypes.c_size_t * 8).from_address(frame_address(leaf))
words[list(words).index(frame_address(leaf.f_back))] = frame_address(leaf)
print("ready")
sys.stdin.read()
