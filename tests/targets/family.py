"""Each line of input starts one more kind of relative, which spins in a function of that name."""

import ctypes
import os
import shlex
import subprocess
import sys
import threading
import time

SPIN = [sys.executable, "-u", os.path.join(os.path.dirname(__file__), "spin.py")]


def spin():
    print("ready")
    while True:
        pass


def forked():
    if not os.fork():
        spin()


def forked_in_c():
    if not ctypes.PyDLL(None).fork():
        spin()


def forked_from_thread():
    threading.Thread(target=forked).start()


def spawned():
    subprocess.Popen([*SPIN, "spawned"])


def through_shells():
    inner = shlex.join([*SPIN, "through_shells"])
    subprocess.Popen(["sh", "-c", f"sh -c {shlex.quote(inner + '; :')}; :"])


def orphaned():
    subprocess.run(["sh", "-c", shlex.join([*SPIN, "orphaned"]) + " &"])


def daemonized():
    if child := os.fork():
        os.waitpid(child, 0)
        return
    os.setsid()
    if os.fork():
        os._exit(0)
    spin()


def replaced():
    os.execv("/bin/sh", ["sh", "-c", "exec " + shlex.join([*SPIN, "replaced"])])


def brief():
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass


def threads():
    print("ready")
    for number in range(10**9):
        thread = threading.Thread(target=brief, name=f"brief-{number}")
        thread.start()
        thread.join()


def outlived():
    threading.Thread(target=spin).start()
    ctypes.CDLL(None).pthread_exit(None)


print("ready")
for line in sys.stdin:
    globals()[line.strip()]()
