"""job.py PLAN: runs out of memory, or does not, in the way that a plan of tests/ooms.py says.

It prints "culprit PID" for each process that is at fault. Its functions take the plan's names.
"""

import importlib
import json
import mmap
import os
import subprocess
import sys
import time

MIB = 1 << 20
BYSTANDER = (
    "import sys; kept = b'x' * int(sys.argv[1]); print(flush=True); sys.stdin.read()",
    "import sys\nkept = b'x' * int(sys.argv[1]); print(flush=True)\nwhile 1: b'y' * (5 << 20)",
)


def confess(pid):
    os.write(1, b"culprit %d\n" % pid)


def named(function):
    """The function under the plan's name."""
    changes = {"co_name": PLAN["function"]}
    if hasattr(function.__code__, "co_qualname"):
        changes["co_qualname"] = PLAN["function"]
    function.__code__ = function.__code__.replace(**changes)
    return function


def compute():
    """It allocates nothing that lasts, and takes most of the time."""
    return sum(i * i for i in range(20000))


def start_bystander(churns=False):
    command = [sys.executable, "-IS", "-c", BYSTANDER[churns], str(PLAN["bystander"])]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    time.sleep(0.05)
    return child


def slow_heap():
    def keep(kept):
        kept.append(b"k" * PLAN["step"])

    confess(os.getpid())
    kept = []
    for _ in range(2 * PLAN["limit"] // PLAN["step"]):
        named(keep)(kept)
        compute()
        time.sleep(0.002)


def child():
    def launch():
        subprocess.run(
            ["sh", "-c", 'echo culprit $$; exec "$@"', "sh", *PLAN["command"]], check=False
        )

    named(launch)()


def forks():
    def scribble(shared):
        for at in range(0, len(shared), mmap.PAGESIZE):
            shared[at] = 2
            if at % MIB == 0:
                time.sleep(0.004)

    shared = bytearray(b"s") * PLAN["shared"]
    workers = []
    for _ in range(PLAN["workers"]):
        workers.append(os.fork())
        if not workers[-1]:
            confess(os.getpid())
            named(scribble)(shared)
            time.sleep(0.5)
            os._exit(0)
    for worker in workers:
        os.waitpid(worker, 0)


def imports():
    confess(os.getpid())
    sys.path.insert(0, PLAN["modules"])
    importlib.import_module(PLAN["function"])


def shared_mapping():
    def fill(block):
        for at in range(0, len(block), MIB):
            block[at : at + MIB] = b"m" * MIB

    confess(os.getpid())
    named(fill)(mmap.mmap(-1, 2 * PLAN["limit"]))


def churn():
    until = time.monotonic() + 1.5
    while time.monotonic() < until:
        len(b"c" * PLAN["size"])


if __name__ == "__main__":
    PLAN = json.loads(sys.argv[1])
    bystander = start_bystander(PLAN.get("churns", False)) if PLAN["bystander"] else None
    try:
        globals()[PLAN["act"]]()
    finally:
        if bystander:
            bystander.kill()
