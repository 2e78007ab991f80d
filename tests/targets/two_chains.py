"""Two chains of 13 calls that never call each other, swapped every few microseconds: three turns of
`a` to one of `b`. With `uneven`, their frames differ in size. The benchmark uses this too."""

import sys

DEPTH = 13
LEAF_TURNS = 40

for chain in "ab":
    for level in range(1, DEPTH + 1):
        # Locals that are never reached make the frame larger and cost next to nothing.
        unused = "; x = y = z = 0" if chain == "b" and level % 3 and "uneven" in sys.argv else ""
        body = f"return {chain}{level + 1}(){unused}"
        if level == DEPTH:
            body = f"for _ in range({LEAF_TURNS}): pass"
        exec(compile(f"def {chain}{level}():\n    {body}", "chains.py", "exec"))
a1, b1 = globals()["a1"], globals()["b1"]


def main():
    print("ready")
    while True:
        a1()
        a1()
        a1()
        b1()


main()
