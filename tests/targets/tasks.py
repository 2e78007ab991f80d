"""asyncio tasks in every posture. Prints what asyncio itself says of them, then waits.

With "python", they are of the pure-Python classes. With "late", asyncio is imported only after a
line of input.
"""

import json
import sys
import threading
import types

if "python" in sys.argv:
    sys.modules["_asyncio"] = None
if "late" in sys.argv:
    print("{}", flush=True)
    sys.stdin.readline()

import asyncio  # noqa: E402

FOREVER = 10**6
KEPT = []
UNDER = {}  # What the wrappers around asynchronous generators hide.


async def sleeper():
    await asyncio.sleep(FOREVER)


async def nested(depth):
    if depth:
        await nested(depth - 1)
    await asyncio.Event().wait()


async def ticks():
    yield 1
    await asyncio.sleep(FOREVER)


async def iterates():
    generator = UNDER[asyncio.current_task()] = ticks()
    async for _ in generator:
        pass


async def with_default():
    generator = UNDER[asyncio.current_task()] = ticks()
    await anext(generator)  # noqa: F821
    await anext(generator, None)  # noqa: F821


@types.coroutine
def old_style():
    yield from sleeper()


@types.coroutine
def bare_yield(future):
    """It is suspended with a generator on its value stack, which it does not await."""
    for _ in (number for number in range(2)):
        future._asyncio_future_blocking = True
        yield future


class Awaitable:
    def __await__(self):
        yield from asyncio.get_running_loop().create_future()


async def awaits(awaitable):
    await awaitable


class OwnTask(asyncio.Task):
    pass


def start(coroutine, name=None):
    KEPT.append(asyncio.create_task(coroutine, name=name))
    return KEPT[-1]


def frames_of(task):
    link, frames = task.get_coro(), []
    while link is not None:
        if type(link).__name__ in ("async_generator_asend", "anext_awaitable"):
            link = UNDER[task]
        prefix = next((p for p in ("cr", "gi", "ag") if hasattr(link, p + "_frame")), None)
        if not prefix:
            break
        frame = getattr(link, prefix + "_frame")
        frames.insert(0, [frame.f_code.co_qualname, frame.f_lineno])
        link = getattr(link, "gi_yieldfrom" if prefix == "gi" else prefix + "_await")
    return frames


def describe(task):
    waiter = task._fut_waiter
    awaited = None if waiter is None or waiter.done() else id(waiter)
    return {"name": task.get_name(), "frames": frames_of(task), "awaits": awaited}


def second_loop(name, forever):
    loop = asyncio.new_event_loop()
    KEPT.append(loop.create_task(sleeper(), name=name))
    parked = threading.Event()
    loop.call_soon(parked.set if forever else loop.stop)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    parked.wait() if forever else thread.join()
    return loop


def report(loops):
    # From 3.14, all_tasks() passes over the Python class where the C class is there too.
    listings = [asyncio.all_tasks, getattr(asyncio.tasks, "_py_all_tasks", asyncio.all_tasks)]
    tasks = [task for loop in loops for listing in listings for task in listing(loop)]
    return json.dumps({id(task): describe(task) for task in tasks})


async def hold(loops):
    print(report(loops), flush=True)
    sys.stdin.read()


async def main():
    loop = asyncio.get_running_loop()
    asyncio.current_task().set_name("main")
    loops = [loop, second_loop("other thread", True), second_loop("orphan", False)]
    leader = start(sleeper(), "leader")
    start(awaits(leader), "follower")
    start(awaits(start(sleeper())), "follows a default name")
    start(nested(40), "deep 任务\x1b")
    start(iterates(), "iterates")
    start(with_default(), "with default")
    start(awaits(old_style()), "old style")
    start(awaits(bare_yield(loop.create_future())), "bare yield")
    start(awaits(Awaitable()), "awaitable")
    finished = start(asyncio.sleep(0), "finished")
    gathered = asyncio.gather(leader, finished, start(sleeper(), "member"), loop.create_future())
    start(awaits(gathered), "gathers")
    start(sleeper(), "cancelled").cancel()
    KEPT.append(OwnTask(sleeper(), name="subclass"))
    KEPT.append(asyncio.tasks._PyTask(awaits(leader), name="python class"))
    if sys.version_info >= (3, 12):
        KEPT.append(asyncio.Task(sleeper(), loop=loop, name="eager", eager_start=True))
    wakes = loop.create_future()
    start(awaits(wakes), "woken")
    for _ in range(5):
        await asyncio.sleep(0)
    wakes.set_result(None)
    start(sleeper(), "unstarted")
    if "eager" in sys.argv:
        asyncio.Task(hold(loops), loop=loop, name="eager and running", eager_start=True)
    await hold(loops)


asyncio.run(main())
