"""Profiles of Flyte tasks. Importing this imports neither flytekit nor Flyte 2's SDK."""

from sidelight.flyte._memray import memray_profiling
from sidelight.flyte._pod import sidecar
from sidelight.flyte._profiling import profiling

__all__ = ["memray_profiling", "profiling", "sidecar"]
