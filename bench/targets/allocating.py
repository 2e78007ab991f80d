"""Programs for the allocation profilers. Usage: allocating.py NAME REPEATS

With 0 repeats, it says when it is ready. Then it does its work once for each line of input, and
answers with the seconds that this took.
"""

import importlib
import io
import json
import random
import sys
import time
from typing import Any


def fibonacci(number: int) -> int:
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def calls() -> None:
    fibonacci(30)


class Order:
    def __init__(self, number: int) -> None:
        self.name = f"order {number}"
        self.items = [(number + line, line * 0.5) for line in range(4)]
        self.notes = {"number": number, "tags": [self.name]}


def objects() -> None:
    for _ in range(15):
        orders = [Order(number) for number in range(2000)]
        json.loads(json.dumps([order.notes for order in orders]))


def buffers() -> None:
    """Small buffers, each dropped at once. All are too large for Python's own allocator."""
    sizes = random.Random(1).choices(range(600, 8192), k=1000)
    for _ in range(500):
        for size in sizes:
            bytearray(size)


def table(pandas: Any, numpy: Any) -> None:
    chance = numpy.random.default_rng(1)
    rows = 100_000
    sales = pandas.DataFrame(
        {
            "shop": chance.integers(0, 500, rows),
            "item": [f"item-{number}" for number in chance.integers(0, 20_000, rows)],
            "price": chance.random(rows).round(2),
            "day": pandas.Timestamp("2024")
            + pandas.to_timedelta(chance.integers(0, 365, rows), "D"),
        }
    )
    sales = pandas.read_csv(io.StringIO(sales.to_csv(index=False)), parse_dates=["day"])
    totals = sales.groupby("item").price.agg(["sum", "mean", "count"]).reset_index()
    joined = sales.merge(totals, on="item").sort_values(["shop", "day"])
    joined["code"] = joined.item.str.upper().str.split("-").str[1]
    joined.pivot_table(index="shop", columns=joined.day.dt.month, values="price", aggfunc="sum")
    joined.groupby("shop").apply(lambda shop: shop.price.rolling(7).mean().max())


def peak() -> None:
    """1 GiB, a fifth or a tenth on each line, with garbage in between."""
    kept: list[object] = []
    for _ in range(1024):
        kept.append([bytearray(1024) for _ in range(103)])
        kept.append([bytearray(4096) for _ in range(26)])
        kept.append([bytearray(20 << 10) for _ in range(11)])
        kept.append(bytearray(105 << 10))
        kept.append(bytearray(300 << 10))
        kept.append([bytearray(600) for _ in range(330)])
        for size in random.choices(range(600, 50_000), k=30):
            bytearray(size)


if __name__ == "__main__":
    modules = ["pandas", "numpy"] if sys.argv[1] == "table" else []
    arguments = [importlib.import_module(name) for name in modules]
    work = globals()[sys.argv[1]]
    for _ in range(int(sys.argv[2])):
        work(*arguments)
    if sys.argv[2] == "0":
        print("ready", flush=True)
        while sys.stdin.readline():
            began = time.perf_counter()
            work(*arguments)
            print(time.perf_counter() - began, flush=True)
