"""Three threads that wait: in a method, below a call from C, and in a package's module."""

import concurrent.futures
import sys
import threading

arrived = threading.Semaphore(0)


class Worker:
    def wait(self, item):
        arrived.release()
        threading.Event().wait()


def through_c():
    sorted([1], key=Worker().wait)


threading.Thread(target=through_c, name="żółć", daemon=True).start()
concurrent.futures.ThreadPoolExecutor(1).submit(Worker().wait, 2)
arrived.acquire()
arrived.acquire()
print("ready")
sys.stdin.read()
