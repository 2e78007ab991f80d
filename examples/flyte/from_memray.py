"""Tasks written for flytekit's memray plugin. Only the import has changed.

Try `pyflyte run from_memray.py both --n 2`.
"""

# mypy: allow-untyped-decorators

from __future__ import annotations

from flytekit import task, workflow

from sidelight.flyte import memray_profiling  # Was: from flytekitplugins.memray import ...

SEEN: list[bytes] = []


def build_rows(n: int) -> list[bytes]:
    return [b"x" * 1_000_000 for _ in range(20 * n)]


def remember(n: int) -> None:
    for number in range(100_000 * n):
        SEEN.append(number.to_bytes(64, "little"))


@task(enable_deck=True)
@memray_profiling(memray_html_reporter="table")
def memory_usage(n: int) -> int:
    return len(build_rows(n))


@task(enable_deck=True)
@memray_profiling(trace_python_allocators=True, memray_reporter_args=["--leaks"])
def memory_leakage(n: int) -> int:
    build_rows(n)
    remember(n)
    return len(SEEN)


@workflow
def both(n: int) -> None:
    memory_usage(n=n)
    memory_leakage(n=n)
