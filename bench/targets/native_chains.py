"""Two chains of 13 calls that never call each other, three turns of `a` to one of `b`. Each ends in
a system call of its own, through a C function of its own."""

from __future__ import annotations

import os
from typing import Any

DEPTH = 13

chains: dict[str, Any] = {"os": os}
for chain, leaf in (("a", "os.getppid()"), ("b", "os.uname()")):
    for level in range(1, DEPTH + 1):
        body = leaf if level == DEPTH else f"{chain}{level + 1}()"
        exec(compile(f"def {chain}{level}():\n    {body}", "chains.py", "exec"), chains)


def main() -> None:
    first, second = chains["a1"], chains["b1"]
    print("ready")
    while True:
        first()
        first()
        first()
        second()


main()
