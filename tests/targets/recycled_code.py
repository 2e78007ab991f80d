"""Makes, runs and frees one function after another, so that they share their addresses. Caller
`call_N` only ever runs `made_N` from `file_N.py`, whose loop is on line N // 2 + 2."""

import sys
from time import perf_counter  # noqa: F401 - the generated functions call it.

KINDS = 4
lifetime = float(sys.argv[1])
template = compile("def made(end):\n while perf_counter() < end: pass", "", "exec").co_consts[0]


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
