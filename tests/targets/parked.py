"""Threads that sleep in awkward places. Each line of input prints where they are, as Python sees
it, and the next moves them all on."""

import json
import sys
import threading
import time

gates, passed = {}, {}


def park():
    gates[threading.get_ident()].acquire()
    passed[threading.get_ident()] += 1


def żółć_函数_𠀀():
    park()


def café():
    żółć_函数_𠀀()


class Outer:
    class Inner:
        def __init__(self):
            park()

        @property
        def value(self):
            return park()

        def __getitem__(self, key):
            return park()

    def method(self):
        def closure():
            return self.Inner().value, [park() for _ in "ab"]

        # Enough turns for the interpreter to specialise the calls.
        for _ in range(4):
            closure()
            self.Inner()[0]


def generators():
    def inner():
        yield park()
        park()

    def outer():
        yield from inner()

    list(outer())
    sum(park() or 0 for _ in outer())


def coroutines():
    async def leaf():
        park()

    async def stream():
        yield await leaf()

    async def top():
        async for _ in stream():
            await leaf()

    try:
        top().send(None)
    except StopIteration:
        pass


def through_c():
    sorted(
        [1, 2],
        key=lambda item: (
            park(),
            item,
        )[1],
    )
    try:
        raise ValueError
    except ValueError:
        park()
    finally:
        park()


# Steps in both directions, and too long for one entry of any line table.
SCATTERED = "def scattered():\n" + "".join(
    "    (park(\n" + "\n" * gap + "    ), " + "x, " * padding + "\n" * gap + "     park())\n"
    for gap, padding in [
        (0, 0),
        (1, 1),
        (2, 40),
        (31, 0),
        (126, 200),
        (129, 0),
        (300, 3),
        (70000, 0),
    ]
)
x = 0
exec(compile(SCATTERED, "/nowhere/Łódź 😀/scattered.py", "exec"))


def repeat(work):
    gates[threading.get_ident()] = gate = threading.Lock()
    gate.acquire()
    passed[threading.get_ident()] = 0
    while True:
        work()


def describe(frame):
    stack = []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return stack[::-1]


def is_parked(thread):
    if passed.get(thread.ident) != moves:
        return False
    frame = sys._current_frames()[thread.ident]
    return frame.f_code is park.__code__ and frame.f_lineno == park.__code__.co_firstlineno + 1


def await_parking():
    while not all(map(is_parked, threads)):
        time.sleep(0.001)


works = [café, Outer().method, generators, coroutines, through_c, globals()["scattered"]]
threads = [
    threading.Thread(target=repeat, args=[work], name=f"{work.__name__} 🧵", daemon=True)
    for work in works
]
for thread in threads:
    thread.start()
moves = 0
await_parking()
print("ready")
for command in sys.stdin:
    if command == "move\n":
        moves += 1
        for thread in threads:
            gates[thread.ident].release()
    await_parking()
    frames = sys._current_frames()
    print(json.dumps({thread.name: describe(frames[thread.ident]) for thread in threads}))
