"""A rank that meets its peers at a barrier after each step. The barrier is a pair of pipes to the
test. Usage: [slow|hung|spinning|wandering]; the last three never reach the barrier."""

import os
import sys
import threading

fate = sys.argv[1] if sys.argv[1:] else None


def barrier():
    os.write(1, b"arrived\n")
    return os.read(0, 1)


def forward():
    total = 0
    for number in range(2_000_000 if fate == "slow" else 100_000):
        total += number


def load_batch():
    threading.Event().wait()


def retry():
    while True:
        pass


def wander(depth):
    """Its stack differs from one look to the next."""
    for _ in range(3000):
        pass
    if depth:
        wander(depth - 1)


if fate in ("hung", "spinning", "wandering"):
    os.write(1, b"astray\n")
while fate == "wandering":
    wander(200)
while True:
    {"hung": load_batch, "spinning": retry}.get(fate, forward)()
    if not barrier():
        break
