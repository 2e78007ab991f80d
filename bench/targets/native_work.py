"""NumPy, zlib, hashlib and sqlite3, a few milliseconds of each, in a random order."""

from __future__ import annotations

import hashlib
import os
import random
import sqlite3
import zlib

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

chance = random.Random(1)
matrix = np.random.default_rng(1).random((300, 300))
text = " ".join(str(chance.randrange(5000)) for _ in range(8000)).encode()
database = sqlite3.connect(":memory:")
database.execute("create table pairs (key integer, value text)")
database.executemany(
    "insert into pairs values (?, ?)", [(chance.randrange(99), str(n)) for n in range(6000)]
)


def arrays() -> None:
    np.sort(np.sin(matrix @ matrix), axis=0)


def pack() -> None:
    zlib.decompress(zlib.compress(text))


def digest() -> None:
    for _ in range(60):
        hashlib.sha256(text).digest()


def query() -> None:
    database.execute("select key, max(value) from pairs group by key order by 2").fetchall()


print("ready")
while True:
    for step in chance.sample([arrays, pack, digest, query], 4):
        step()
