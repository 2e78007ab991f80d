"""Sidelight, a profiler. The work is done by the static executable that this package installs."""

from __future__ import annotations

from pathlib import Path

TYPE_CHECKING = False  # Importing typing would double the time that we take.
if TYPE_CHECKING:
    from sidelight._messages import ProfilingError
    from sidelight._profile import Profile, profile

__all__ = ["Profile", "ProfilingError", "__version__", "executable", "profile"]

# The same as in meson.build, which a test holds it to. Asking the installer would slow the import.
__version__ = "0.1.0"


def executable() -> Path:
    """Return the path of the `sidelight` that was installed with this package, on PATH or not."""
    site = Path(__file__).parent.parent

    # `pip install --target` moves the executable here and leaves its record wrong.
    beside = site / "bin" / "sidelight"
    if beside.is_file():
        return beside.resolve()

    from importlib import metadata  # noqa: PLC0415 - it takes tens of milliseconds to import.

    for distribution in metadata.distributions(name="sidelight", path=[str(site)]):
        for file in distribution.files or ():
            if file.name == "sidelight" and (site / file).is_file():
                return (site / file).resolve()
    raise FileNotFoundError(
        f"cannot find the sidelight executable that belongs to {site / 'sidelight'}; "
        "install the package again with pip"
    )


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The rest is imported when it is first used, so `python -m sidelight` starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sidelight import _profile  # noqa: PLC0415

        return getattr(_profile, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
