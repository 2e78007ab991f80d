"""Has a child that spins in `first`. At a line of input, a twin with its pid spins in `second`."""

import ctypes
import os
import signal
import sys

CLONE3 = 435


def first():
    while True:
        pass


def second():
    while True:
        pass


pid = os.fork() or first()
print(pid, flush=True)
sys.stdin.readline()
os.kill(pid, signal.SIGKILL)
os.waitpid(pid, 0)

wanted = ctypes.c_int(pid)
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1)
twin = ctypes.PyDLL(None).syscall(CLONE3, arguments, ctypes.sizeof(arguments)) or second()
print(twin, flush=True)
sys.stdin.readline()
