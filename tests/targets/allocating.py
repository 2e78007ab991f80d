"""Allocates in known ways. Usage: allocating.py SCENE [ARGUMENT...]"""

import ctypes
import mmap
import os
import select
import signal
import subprocess
import sys
import threading

MIB = 1 << 20
kept = []


def large():
    kept.append(bytearray(10 * MIB))  # large


def medium():
    for _ in range(20000):
        kept.append(bytes(2000))


def small():
    chain = None
    for _ in range(400000):
        chain = (chain, None, None, None)
    kept.append(chain)


def mapped():
    kept.append(mmap.mmap(-1, 16 * MIB))


def dropped():
    for _ in range(2000):
        bytes(50000)


def yielding():
    yield bytes(3 * MIB)


def in_thread():
    kept.append(bytes(5 * MIB))


def sizes():
    for function in (large, medium, small, mapped, dropped):
        function()
    kept.extend(yielding())
    thread = threading.Thread(target=in_thread, name="worker")
    thread.start()
    thread.join()
    print(sys.getsizeof(bytes(2000)), sys.getsizeof((None,) * 4))


def recycled():
    """Each function takes the addresses of the one before, and its name gives its size."""
    for number in range(100, 400):
        scope = {"kept": kept}
        exec(f"def made_{number}(): kept.append(bytes({number} << 10))", scope)
        scope.pop(f"made_{number}")()


def rhythm():
    """The two take turns in a period that divides the interval, which a fixed step would favour."""

    def first():
        kept.append(malloc(1024))

    def second():
        kept.append(malloc(3072))

    malloc = ctypes.CDLL(None).malloc
    for _ in range(20000):
        first()
        second()


def descend(depth):
    if depth:
        return descend(depth - 1)
    return large()


def deep():
    sys.setrecursionlimit(10000)
    descend(5000)


def compare(_one, _other):
    bytes(MIB)
    return 0


def native():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        ctypes.CDLL(None).qsort(ctypes.create_string_buffer(2), 2, 1, callback)


def environment():
    large()
    print(sorted(name for name in os.environ if name.startswith(("LD_", "SIDELIGHT_ALLOC"))))


def family():
    in_thread()
    if not os.fork():
        mapped()
        os._exit(0)
    os.wait()
    again = [sys.executable, __file__, "environment"]
    subprocess.run(again, env={}, check=True)
    os.waitpid(os.posix_spawn(again[0], again, {}), 0)
    os.system(" ".join(again))
    os.execve(again[0], again, {"LD_PRELOAD": "libm.so.6"})


def killed():
    medium()
    os.kill(os.getpid(), signal.SIGKILL)


def on_request():
    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        for _ in range(400000):
            bytes(600)
        subprocess.run(["true"], check=True)
        large()
        print("done", flush=True)


def daemons():
    """They allocate without the GIL while the interpreter frees their states."""
    churn = ctypes.CDLL(sys.argv[2]).churn_for_ever
    started = threading.Barrier(4)

    def below(depth):
        started.wait() if not depth else below(depth - 1)
        churn()

    class Late:
        def __del__(self):
            bytes(MIB)

    kept.append(Late())
    for _ in range(3):
        threading.Thread(target=below, args=(300,), daemon=True).start()
    started.wait()
    dropped()
    print("done")


def interrupted():
    """A handler in C allocates while the interpreter is linking and unlinking frames."""
    library = ctypes.CDLL(sys.argv[2])

    def through_c(depth):
        return depth and sum(map(through_c, [depth - 1]))

    library.start_timer()
    while library.handled_signals() < 10000:
        through_c(20)
    library.stop_timer()
    print("done")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
