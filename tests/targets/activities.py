"""Threads that run or wait, with the GIL or without, as the arguments ask."""

import ctypes
import hashlib
import sys
import threading
import time


def spin():
    while True:
        pass


def hash_without_gil():
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 2**31 - 1)


def sleep():
    time.sleep(3600)


def sleep_with_gil():
    sys.stdin.readline()
    ctypes.PyDLL(None).sleep(3600)


for name in sys.argv[1:]:
    (thread := threading.Thread(target=globals()[name], name=name)).start()
    while sys._current_frames()[thread.ident].f_code.co_name != name:
        time.sleep(0.001)
print("ready")
