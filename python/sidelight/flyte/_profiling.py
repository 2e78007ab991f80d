"""The decorator, and what switches it on and off for an execution."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
from typing import Any, Callable, ContextManager, Mapping, Sequence, overload

from sidelight._messages import say
from sidelight._watcher import Alloc, Sampling
from sidelight._wrapping import Function, wrap
from sidelight.flyte._publisher import DEFAULT_INTERVAL, REPORT_TAB, Plan, Publisher

SWITCH_VARIABLE = "SIDELIGHT_PROFILE"

_OFF = ("0", "false", "no", "off")
_ON = ("1", "true", "yes", "on")
_ALLOC: dict[str, Alloc] = {"alloc": True, "exact": "exact"}


def _switched(plan: Plan, enabled: bool, settings: Mapping[str, object]) -> Plan | None:
    """The first of the settings that says anything decides."""
    for origin, value in settings.items():
        word = "" if value is None else str(value).strip().lower()
        if word in _OFF:
            return None
        if word in _ON:
            return plan
        if word in _ALLOC:
            sampling = dataclasses.replace(plan.sampling, alloc=_ALLOC[word])
            return dataclasses.replace(plan, sampling=sampling)
        if word:
            say(f"warning: {origin} cannot be {value!r}; give on, off, alloc or exact")
    return plan if enabled else None


def _reader_of_input(
    function: Callable[..., Any], name: str
) -> Callable[[Sequence[Any], Mapping[str, Any]], object]:
    signature = inspect.signature(function)
    if name not in signature.parameters:
        raise ValueError(
            f"switch cannot be {name!r}, which is no input of {function.__name__}; "
            f"add `{name}: bool = False` to its parameters"
        )

    def read(args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
        given = {**dict(zip(signature.parameters, args)), **kwargs}
        value = given.get(name, signature.parameters[name].default)
        return None if value is inspect.Parameter.empty else getattr(value, "value", value)

    return read


def decorate(function: Function, plan: Plan, enabled: bool, switch: str | None) -> Function:
    """Carry the plan out around each call."""
    if hasattr(function, "dispatch_execute") or hasattr(function, "native_interface"):
        raise TypeError("Sidelight's decorator takes the function, so it goes below the task's")
    read_input = _reader_of_input(function, switch) if switch else lambda args, kwargs: None

    names = (getattr(function, it, None) for it in ("__module__", "__name__"))
    title = ".".join(filter(None, names))
    options = (f"--title={title}", *plan.sampling.options)
    plan = dataclasses.replace(plan, sampling=dataclasses.replace(plan.sampling, options=options))

    def context_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> ContextManager[object]:
        settings = {
            SWITCH_VARIABLE: os.environ.get(SWITCH_VARIABLE),
            f"the input {switch}": read_input(args, kwargs),
        }
        chosen = _switched(plan, enabled, settings)
        return Publisher(chosen) if chosen else contextlib.nullcontext()

    return wrap(function, context_of)


@overload
def profiling(function: Function) -> Function: ...


@overload
def profiling(
    *,
    alloc: Alloc = False,
    alloc_python: bool = False,
    view: str | None = None,
    interval: float | None = DEFAULT_INTERVAL,
    enabled: bool = True,
    switch: str | None = None,
    rate: float | None = None,
    native: bool = False,
    labels: Mapping[str, object] | None = None,
    options: Sequence[str] = (),
) -> Callable[[Function], Function]: ...


def profiling(
    function: Callable[..., Any] | None = None,
    *,
    alloc: Alloc = False,
    alloc_python: bool = False,
    view: str | None = None,
    interval: float | None = DEFAULT_INTERVAL,
    enabled: bool = True,
    switch: str | None = None,
    rate: float | None = None,
    native: bool = False,
    labels: Mapping[str, object] | None = None,
    options: Sequence[str] = (),
) -> object:
    """Show a task's time and memory in its Deck or report. It goes below the task's decorator.

    A failure to profile or to upload is a warning, and never fails the task.

    Args:
        function: The task's function, where this is used without parentheses.
        alloc: Track allocations too: True samples them, and "exact" takes every one.
        alloc_python: Track single Python objects too. It implies `alloc`.
        view: The one that the report opens on, such as "wall" or "peak".
        interval: Seconds between publications while the task runs, or None for no such.
        enabled: Whether to profile when neither $SIDELIGHT_PROFILE nor the input `switch` says.
        switch: The name of an input of the task: a bool, or "on", "off", "alloc" or "exact".
        rate: Samples a second.
        native: Insist on native frames, which otherwise come only where they cost nothing.
        labels: Added to the recording.
        options: More arguments for `sidelight watch`.
    """
    if interval is not None and not (isinstance(interval, (int, float)) and interval > 0):
        raise ValueError(f"interval cannot be {interval!r}; give a number of seconds, or None")
    sampling = Sampling(alloc, alloc_python, rate, native, dict(labels or {}), options)
    tab = REPORT_TAB._replace(arguments=(f"--view={view}",) if view else ())
    plan = Plan(sampling, (tab,), interval)

    def decorator(function: Function) -> Function:
        return decorate(function, plan, enabled, switch)

    return decorator if function is None else decorator(function)
