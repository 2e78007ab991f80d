"""The arguments of flytekit's memray plugin, in our terms."""

from __future__ import annotations

from typing import Any, Callable, Sequence, overload

from sidelight._messages import say
from sidelight._watcher import Sampling
from sidelight._wrapping import Function
from sidelight.flyte._profiling import decorate
from sidelight.flyte._publisher import DEFAULT_INTERVAL, REPORT_TAB, Plan, Tab

_THRESHOLD = "--temporary-allocation-threshold"
_VIEWS = {"--leaks": "leaks", "--temporary-allocations": "temporary", _THRESHOLD: "temporary"}
# Our report always has these, or has no need of them.
_NEEDLESS = ("--temporal", "--inverted", "--max-memory-records", "--no-web", "--force")


def _report_arguments(given: Sequence[str]) -> tuple[str, ...]:
    if isinstance(given, str) or not all(isinstance(it, str) for it in given):
        raise ValueError('memray_reporter_args must be a list of strings, such as ["--leaks"]')
    view, grouping = "peak", []
    # The plugin hands them to a shell, so one string may hold several words.
    words = " ".join(given).split()
    for word, following in zip(words, [*words[1:], ""]):
        name, _, value = word.partition("=")
        if name == _THRESHOLD and (value or following) != "1":
            say(
                f"warning: {name} is always 1 here, not {value or following or 'empty'}: an "
                "allocation is temporary if at most one other comes before it is freed"
            )
        if name in _VIEWS:
            view = _VIEWS[name]
        elif name == "--split-threads":
            grouping = ["--group-by=thread"]
        elif name not in _NEEDLESS and not word.isdigit():
            say(f"warning: memray_reporter_args has {word}, which means nothing here")
    return (f"--view={view}", *grouping)


@overload
def memray_profiling(
    task_function: Function,
    native_traces: bool = False,
    trace_python_allocators: bool = False,
    follow_fork: bool = False,
    memory_interval_ms: int = 10,
    memray_html_reporter: str = "flamegraph",
    memray_reporter_args: Sequence[str] | None = None,
) -> Function: ...


@overload
def memray_profiling(
    task_function: None = None,
    native_traces: bool = False,
    trace_python_allocators: bool = False,
    follow_fork: bool = False,
    memory_interval_ms: int = 10,
    memray_html_reporter: str = "flamegraph",
    memray_reporter_args: Sequence[str] | None = None,
) -> Callable[[Function], Function]: ...


def memray_profiling(
    task_function: Callable[..., Any] | None = None,
    native_traces: bool = False,
    trace_python_allocators: bool = False,
    follow_fork: bool = False,
    memory_interval_ms: int = 10,
    memray_html_reporter: str = "flamegraph",
    memray_reporter_args: Sequence[str] | None = None,
) -> object:
    """`profiling(alloc=True)`, with the arguments of `flytekitplugins.memray.memray_profiling`.

    Children are always followed, and memory is read faster as it gets short, so `follow_fork` and
    `memory_interval_ms` change nothing.
    """
    if memray_html_reporter not in ("flamegraph", "table"):
        raise ValueError(
            f'memray_html_reporter cannot be {memray_html_reporter!r}; give "flamegraph" or "table"'
        )
    arguments = _report_arguments(memray_reporter_args or ())
    tabs = [REPORT_TAB._replace(arguments=arguments)]
    if memray_html_reporter == "table":
        tabs.insert(0, Tab("Sidelight Table", "table.html", ("--format=table", *arguments)))
    sampling = Sampling(alloc=True, alloc_python=trace_python_allocators, native=native_traces)
    plan = Plan(sampling, tuple(tabs), DEFAULT_INTERVAL)

    def decorator(function: Function) -> Function:
        return decorate(function, plan, enabled=True, switch=None)

    return decorator if task_function is None else decorator(task_function)
