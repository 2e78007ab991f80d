"""Makes, runs and frees one function after another, so that they share their addresses. Caller
`call_N` only ever runs `made_N` from `file_N.py`, whose loop is on line N // 2 + 2. With a second
argument, that leaves the loop to `wait`."""

import sys
from time import perf_counter

KINDS = 4
lifetime = float(sys.argv[1])
body = "wait(end)" if sys.argv[2:] else "while perf_counter() < end: pass"
template = compile(f"def made(end):\n {body}", "", "exec").co_consts[0]


def wait(end):
    while perf_counter() < end:
        pass


def make(kind):
    names = {"co_name": "made_%d" % kind, "co_filename": "file_%d.py" % kind}
    if hasattr(template, "co_qualname"):
        names["co_qualname"] = names["co_name"]
    # The first line is the same in half of the kinds: then nothing but the texts differs.
    return type(make)(template.replace(co_firstlineno=kind // 2 + 1, **names), globals())


for kind in range(KINDS):
    exec(f"def call_{kind}(): make({kind})(perf_counter() + lifetime)")
callers = [globals()[f"call_{kind}"] for kind in range(KINDS)]
print(len({id(make(kind).__code__) for kind in list(range(KINDS)) * 25}))
while True:
    for caller in callers:
        caller()
