"""Puts a context manager around each call of a function, sync or async."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, ContextManager, Mapping, Sequence, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
ContextOfCall = Callable[[Sequence[Any], Mapping[str, Any]], ContextManager[object]]


def wrap(function: Function, context_of: ContextOfCall) -> Function:
    """The result has the function's name, signature and source, which Flyte reads."""
    if not callable(function):
        raise TypeError(f"cannot profile {function!r}, which is not a function; name the options")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"cannot profile {function!r}, since a generator returns before it does its work; "
            "put `with sidelight.profile():` around the loop over it"
        )

    @functools.wraps(function)
    def profiled(*args: Any, **kwargs: Any) -> Any:
        with context_of(args, kwargs):
            return function(*args, **kwargs)

    @functools.wraps(function)
    async def profiled_async(*args: Any, **kwargs: Any) -> Any:
        with context_of(args, kwargs):
            return await function(*args, **kwargs)

    return cast(Function, profiled_async if inspect.iscoroutinefunction(function) else profiled)
