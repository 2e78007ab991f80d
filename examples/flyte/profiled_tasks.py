"""Profiles in the Deck. Try `pyflyte run profiled_tasks.py count_words --n 200000`."""

# mypy: allow-untyped-decorators

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

from flytekit import Cache, task

from sidelight.flyte import profiling


def vocabulary(n: int) -> int:
    words = [f"w{number * number % 9973}" for number in range(n)]
    return len(Counter(words))


@task(enable_deck=True)
@profiling
def count_words(n: int) -> int:
    return vocabulary(n)


# Off unless an execution asks: `--profile on`, or `--profile alloc` for allocations too.
@task(enable_deck=True, cache=Cache(version="1", ignored_inputs=("profile",)))
@profiling(enabled=False, switch="profile")
def count_on_request(n: int, profile: str = "") -> int:
    return vocabulary(n)


def team_task(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A team's own decorator, which gives every task a profile."""

    def decorate(function: Callable[..., Any]) -> Any:
        return task(enable_deck=True, **options)(profiling(function))

    return decorate


@team_task(retries=2)
def count_for_team(n: int) -> int:
    return vocabulary(n)
