"""Sleeps, and for each line "HOW SECONDS" uses that much CPU time in a function named after HOW."""

import itertools
import os
import queue
import sys
import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def on_main(seconds):
    burn(seconds)


def in_pool(seconds):
    orders.put(seconds)
    orders.join()


def pool():
    while True:
        burn(orders.get())
        orders.task_done()


def in_thread(seconds):
    thread = threading.Thread(target=burn, args=[seconds])
    thread.start()
    thread.join()


def in_child(seconds):
    if not os.fork():
        burn(seconds)
        os._exit(0)
    os.wait()


def in_drips(seconds):
    for _ in range(round(seconds / 0.002)):
        burn(0.002)
        time.sleep(0.003)


def in_long_names(seconds):
    """Each `outer` calls the `inner` with its own number. No code is freed, so none is in doubt."""
    end = time.thread_time() + seconds
    for number in itertools.count():
        name = f"{number}_{'x' * 200}"
        code = (
            f"def inner_{name}(): burn(0.0005)\ndef outer_{name}(): inner_{name}()\nouter_{name}()"
        )
        compiled.append(compile(code, f"/{name * 4}.py", "exec"))
        exec(compiled[-1], {"burn": burn})
        if time.thread_time() > end:
            break


compiled = []
orders = queue.Queue()
threading.Thread(target=pool, daemon=True).start()
print(os.getpid(), flush=True)
for line in sys.stdin:
    how, seconds = line.split()
    globals()[how](float(seconds))
    print("done", flush=True)
