"""Goes through layers.c in the way that is named, and then spins or sleeps there.

layers.py LIBRARY WAY spin|sleep
"""

import _ctypes
import ctypes
import os
import sys
import time

path, way, activity = sys.argv[1:]


def load(path):
    library = ctypes.CDLL(path)
    ctypes.c_int.in_dll(library, "spins").value = activity == "spin"
    return library


def inside():
    library.outer(None)


def sandwich():
    library.outer(ctypes.CFUNCTYPE(None)(inside))


def aligned():
    library.aligned(100)


def interrupted():
    library.interrupted()


def vdso():
    library.tell_time()


def deep():
    library.descend(100)


def garbage():
    library.trample()


def pool():
    library.start_pool()
    time.sleep(10**6)


def called_back():
    for _ in range(5000):
        pass


def callbacks():
    callback = ctypes.CFUNCTYPE(None)(called_back)
    library.start_calling_back(callback)
    time.sleep(10**6)


def deleted():
    os.unlink(path)
    inside()


def alternating():
    """With a second library, which takes the first one's place in memory."""
    _ctypes.dlclose(library._handle)
    while True:
        first()
        second()


def visit(path):
    import threading

    guest = load(path)
    released = ctypes.c_int.in_dll(guest, "released")
    threading.Timer(0.02, setattr, [released, "value", 1]).start()
    guest.outer(None)
    _ctypes.dlclose(guest._handle)


def first():
    visit(path)


def second():
    visit(path + ".other")


def a():
    library.leaf_a()


def b():
    library.leaf_b()


def chains():
    while True:
        a()
        a()
        a()
        b()


library = load(path)
print("ready")
globals()[way]()
