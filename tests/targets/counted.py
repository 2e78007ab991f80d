"""Does what each argument, or else each line, names; then prints what it has used so far."""

import json
import mmap
import os
import resource
import sys
import threading
import time
import warnings

PAGES = 2000
NAPS = 100
parked = threading.Event()
warnings.simplefilter("ignore")  # Of a fork while a joined thread has yet to exit.


def faults():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as memory:
        for page in range(PAGES):
            memory[page * mmap.PAGESIZE] = 1


def work():
    faults()
    for _ in range(NAPS):
        time.sleep(0.0002)
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass


def threads():
    for _ in range(3):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def child(action):
    pid = os.fork()
    if not pid:
        action()
        os._exit(0)
    return pid


def children():
    for action in (work, faults, lambda: os.waitpid(child(work), 0)):
        os.waitpid(child(action), 0)


def orphan():
    """Its usage never reaches ours. It is waited for until it has been collected."""
    reader, writer = os.pipe()
    os.waitpid(child(lambda: os.write(writer, b"%d" % child(faults))), 0)
    pid = int(os.read(reader, 20))
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.001)


def park():
    threading.stack_size(256 * 1024)
    for _ in range(2000):
        threading.Thread(target=parked.wait, daemon=True).start()


def worker():
    """A child that is there beforehand, and works when `release` tells it to."""
    global waiting
    reader, writer = os.pipe()
    waiting = writer, child(lambda: os.read(reader, 1) and work())


def release():
    os.write(waiting[0], b"x")
    os.waitpid(waiting[1], 0)


def report():
    used = {"pid": os.getpid()}
    for name, who in (("self", resource.RUSAGE_SELF), ("children", resource.RUSAGE_CHILDREN)):
        usage = resource.getrusage(who)
        used[name] = {
            "task-clock": (usage.ru_utime + usage.ru_stime) * 1e9,
            "page-faults": usage.ru_minflt + usage.ru_majflt,
            "context-switches": usage.ru_nvcsw + usage.ru_nivcsw,
        }
    print(json.dumps(used), flush=True)


if not sys.argv[1:]:
    report()
for line in sys.argv[1:] or sys.stdin:
    for word in line.split():
        globals()[word]()
    report()
os._exit(0)
