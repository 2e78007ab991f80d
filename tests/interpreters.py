"""Finds the interpreters that the tests profile."""

import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(
    os.environ.get("SIDELIGHT_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sidelight"
)
SYSTEM_PYTHON = Path("/usr/bin/python3")
OLDEST, NEWEST = (3, 8), (3, 15)
DEFAULT = (3, 12)

# Runs under Python 2.7 too. The build's own settings can be wrong about libpython, so it looks.
PROBE = """
import json, platform, sys, sysconfig
print(json.dumps([
    platform.python_implementation(),
    sys.version_info[:3],
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "/libpython" in open("/proc/self/maps").read(),
]))
"""


@dataclass(frozen=True)
class Interpreter:
    """An installed CPython. It can stand in an argument list: subprocess.run([python, ...])."""

    path: Path
    version: tuple  # (3, 12, 1); compare it with >= and <, or use `minor`.
    free_threaded: bool
    shared: bool  # The interpreter is in libpython, not in the executable.
    label: str  # "3.13t-conda": the id of its tests.

    def __fspath__(self):
        return str(self.path)

    @property
    def minor(self):
        return self.version[:2]

    @property
    def supported(self):
        return OLDEST <= self.minor <= NEWEST


@functools.cache
def describe(path, origin):
    """The interpreter at `path`, or None if no working CPython is there."""
    try:
        output = subprocess.run(
            [path, "-E", "-s", "-c", PROBE], capture_output=True, check=True, timeout=60
        ).stdout
        implementation, version, free_threaded, shared = json.loads(output)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    if implementation != "CPython":
        return None
    label = f"{version[0]}.{version[1]}{'t' * free_threaded}-{origin}{'-shared' * shared}"
    return Interpreter(path.resolve(), tuple(version), free_threaded, shared, label)


def cached(name):
    """The interpreter that scripts/pythons.sh installs under `name`, or None."""
    return describe(CACHE / "pythons" / name / "bin/python", "conda")


def candidates():
    for folder in map(Path, os.get_exec_path()):
        if folder.name != "shims":  # pyenv's, which lead to the versions below.
            for path in sorted(folder.glob("python*")):
                if re.fullmatch(r"python[23](\.\d+t?)?", path.name):
                    yield path.resolve(), "system" if path.resolve().parts[1] == "usr" else "path"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for path in sorted(pyenv.glob("versions/*/bin/python")):
        yield path, "pyenv"
    for path in sorted(CACHE.glob("pythons/*/bin/python")):
        yield path, "conda"


def discover():
    """One interpreter for each version, flavour and link style on this machine, of any version."""
    kinds = {}
    for path, origin in candidates():
        if found := describe(path, origin):
            kinds.setdefault((found.minor, found.free_threaded, found.shared), found)
    return [kinds[kind] for kind in sorted(kinds)]


def matrix():
    """CI's fixed set, as (name, role, interpreter or None). scripts/pythons.txt has the roles."""
    lines = (ROOT / "scripts/pythons.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    return [
        *((name, role, cached(name)) for name, role, _ in rows),
        (str(SYSTEM_PYTHON), "required", describe(SYSTEM_PYTHON, "system")),
    ]


def default(found):
    """The one to use where the version is not the point."""
    return max(found, key=lambda it: (not it.free_threaded, it.minor == DEFAULT, it.version))
