"""Waits with variables of every kind. Prints the id() of one of them."""

import collections
import enum
import sys
import threading  # noqa: F401  It names the main thread.


class Colour(enum.IntEnum):
    RED = 7


class Thing:
    def method(self, count):
        return values(count, "second")


def values(first, second):
    zero, small, negative = 0, 7, -123456789012
    largest, huge, very_negative = 2**60 - 1, 2**60, -(10**40)
    yes, no, nothing = True, False, None
    half, whole, tiny, vast, minus_zero = 0.5, 3.0, 1.25e-7, 1e22, -0.0
    third, infinite, undefined = 1 / 3, float("-inf"), float("nan")
    empty, text, lines = "", "plain", "it's\ntwo"
    latin, wide, widest = "café", "żółć 线程", "🧵"
    exact, over, long_text = "x" * 123, "x" * 124, "é" * 1000
    numbers, no_items, one_item = [1, 2.5, "three", None], [], (1,)
    nested = {"a": [1, (2, 3)], 4: {"b": True}}
    holes = dict.fromkeys("abcd", 0)
    del holes["b"]
    long_list, long_dict = list(range(1000)), {str(key): key for key in range(1000)}
    cycle = [1]
    cycle.append(cycle)
    mirror = {}
    mirror["self"] = mirror
    pair = collections.namedtuple("Pair", "left right")(1, 2)
    colour, thing, data = Colour.RED, Thing(), b"bytes"
    deleted = 1
    del deleted
    print(id(thing), flush=True)
    later = sys.stdin.read()


def signature(only, /, plain, *rest, keyword=5, **others):
    shared = "in a cell"
    unset: int

    def inner(own):
        Thing().method(own)
        return plain, shared, unset  # noqa: F821

    inner(9)


def awkward():
    escape = "\x1b[2J\u202e"
    tangle = []
    tangle += [tangle] * 50
    deep = []
    for _ in range(100_000):
        deep = [deep]
    signature(1, "captured", 3, 4, extra=6)


if sys.argv[1:] == ["plain"]:
    Thing().method(9)
else:
    awkward()
