"""How the package tells of a failure. Profiling never ends the program that it profiles."""

import contextlib
import sys


class ProfilingError(RuntimeError):
    """There is no profile, or not the one that was asked for."""


def say(text: str) -> None:
    """Write a line to standard error, as the executable does. A `warnings` filter could raise."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"sidelight: {text}\n")
        sys.stderr.flush()


def warn(what: str, error: BaseException) -> None:
    """Say what went undone, and why."""
    is_plain = isinstance(error, (ProfilingError, OSError))
    say(f"warning: {what}: {error if is_plain else repr(error)}")
