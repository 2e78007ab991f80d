"""Spends its time in the garbage collector, or in a finalizer that the collector calls."""

import gc
import sys
import threading
import time


class Cycle:
    def __del__(self):
        print("ready")
        while True:
            pass


def collect():
    heap = [[] for _ in range(200000)]
    print("ready")
    while True:
        gc.collect()


def finalize():
    gc.disable()
    cycle = Cycle()
    cycle.self = cycle
    del cycle
    gc.collect()


def bystander():
    time.sleep(3600)


threading.Thread(target=bystander, daemon=True).start()
globals()[sys.argv[1]]()
