"""Tasks for flytekit. One that says something on standard output then waits for a line."""

from __future__ import annotations

import asyncio
import glob
import os
import subprocess
import sys
import time

import flytekit
from flytekit import Cache, Deck, dynamic, map_task, workflow
from flytekit.deck import DeckField
from self_profiled import spin_until_recorded

from sidelight.flyte import profiling

# The Dependencies tab would run pip.
task = flytekit.task(enable_deck=True, deck_fields=[DeckField.TIMELINE, DeckField.OUTPUT])
MIB = 1 << 20


def recording():
    if "SIDELIGHT_RUN_DIR" in os.environ:
        return os.environ["SIDELIGHT_RUN_DIR"]
    return max(glob.glob(f"{os.environ['TMPDIR']}/sidelight-*/"), key=os.path.getmtime)


def pause(words):
    os.write(1, f"{words}\n".encode())
    os.read(0, 1)


def fit_model():
    spin_until_recorded(recording(), "fit_model")


@task
@profiling
def train(n: int) -> int:
    fit_model()
    return n + 40


@task
@profiling(interval=0.2, view="wall")
def fail(n: int):
    Deck("Notes", "<style>main, canvas { display: none }</style><p id=mine>The user's own</p>")
    fit_model()
    pause("task running")
    raise ZeroDivisionError("no rows")


@task
@profiling
def divide(n: int) -> int:
    return 1 // n


@flytekit.task
@profiling
async def fetch(n: int) -> int:
    await asyncio.sleep(0)
    fit_model()
    return n + 1


@dynamic(enable_deck=True, deck_fields=[])
@profiling
def plan(n: int) -> int:
    fit_model()
    return train(n=n)


@task
@profiling(interval=None)
def lose_child(n: int) -> int:
    glutton = "import time\ndef gorge():\n    kept = []\n    while True:\n"
    glutton += "        kept.append(b'x' * (4 << 20)); time.sleep(0.01)\ngorge()"
    return subprocess.run([sys.executable, "-c", glutton]).returncode


def hoard(kept):
    """It takes as many MiB as each line says."""
    while True:
        os.write(1, b"task hungry\n")
        line = sys.stdin.readline()
        if not line.strip().isdigit():
            return
        kept.append(b"x" * (int(line) * MIB))
        time.sleep(0.01)


@task
@profiling(interval=None)
def starve(n: int):
    hoard([])


@flytekit.task
def starve_unprofiled(n: int):
    hoard([])


@flytekit.task(cache=Cache(version="1", ignored_inputs=("profile",)))
@profiling(enabled=False, switch="profile")
def cached(n: int, profile: str = "") -> int:
    """Its words."""
    print("cached ran")
    return n


@workflow
def everything(n: int) -> list[int]:
    return map_task(train)(n=[plan(n=n), n])
