"""Threads whose names are stored in every way that CPython has. Prints {ident: name}."""

import json
import sys
import threading


class Crowded(threading.Thread):
    """Too many attributes for shared keys."""

    def __init__(self, **arguments):
        for number in range(300):
            setattr(self, "field%d" % number, number)
        super().__init__(**arguments)


class Slotted(threading.Thread):
    __slots__ = ("one", "other")


class NameInSlot(threading.Thread):
    __slots__ = ("_name",)


class Label(str):
    pass


def start(name, kind=threading.Thread):
    thread = kind(target=threading.Event().wait, name=name, daemon=True)
    thread.start()
    return thread


for name in ("plain", "café", "żółć", "线程", "🧵 thread", "x" * 200):
    start(name)
start("crowded", Crowded)
start("slotted", Slotted)
start("in a slot", NameInSlot)
start("before").name = "renamed"
start("subclass")._name = Label("a str subclass")
vars(start("materialised"))
vars(start("general keys"))[1] = 2
replaced = start("replaced")
replaced.__dict__ = dict(vars(replaced), _name="replaced dict")
deleted = start("deleted")
del deleted._name
deleted._name = "set again"
grown = start("grown")
for number in range(100):
    setattr(grown, "late%d" % number, number)
grown.name = "grown late"
for number in range(int(sys.argv[1]) if sys.argv[1:] else 0):
    start("worker %d" % number)

print(json.dumps({thread.ident: thread.name for thread in threading.enumerate()}), flush=True)
sys.stdin.read()
