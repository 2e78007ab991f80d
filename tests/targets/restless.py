"""Keeps changing what a reader wants: its variables, its thread's name, or its tasks."""

import asyncio
import sys
import threading
import time

KEPT = []


def count():
    constant, number = "steady", 10**6
    print("ready")
    while True:
        number += 1
        text, decoy = "n%d" % number, ["decoy %d" % number][0]


def rename():
    thread = threading.current_thread()
    thread.name = "name 0"
    print("ready")
    for number in range(10**12):
        thread.name = "name %d" % number
        decoy = "fake %d" % number


async def left_leaf():
    await asyncio.sleep(0)


async def right_leaf():
    await asyncio.sleep(0)


async def left():
    for _ in range(3):
        await left_leaf()


async def right():
    for _ in range(3):
        await right_leaf()


async def parked():
    await asyncio.Event().wait()


async def churn():
    """Short tasks of two kinds come and go among twenty that stay."""
    kept = [asyncio.create_task(parked(), name="parked") for _ in range(20)]
    print("ready")
    while True:
        await asyncio.gather(*(kind() for kind in (left, right) * 10))
        await asyncio.gather(*(kind() for kind in (right, left) * 10))


async def busy():
    while True:
        for _ in range(10**6):
            pass
        await asyncio.sleep(0)


async def crowd():
    """Three quarters of many tasks have one name, beside one that never rests."""
    names = ["many", "many", "many", "few"] * (int(sys.argv[2]) // 4)
    kept = [asyncio.create_task(parked(), name=name) for name in names]
    await asyncio.sleep(0)
    print("ready")
    await busy()


async def newcomers():
    """Tasks of the Python class, and of new classes, that are made while we watch and then stay."""
    print("ready")
    for line in sys.stdin:
        for number in range(int(line)):
            new = type("New", (asyncio.Task,), {})
            kind = asyncio.tasks._PyTask if number % 2 else new
            KEPT.append(kind(parked(), name=f"new {len(KEPT)}"))
            if number % 20 == 0:
                time.sleep(0.002)
        await asyncio.sleep(0)
        print(len(KEPT))


async def alone():
    kept = asyncio.create_task(parked(), name="parked")
    await asyncio.sleep(0)
    print("ready")
    while True:
        pass


coroutine = globals()[sys.argv[1]]()
asyncio.run(coroutine)
