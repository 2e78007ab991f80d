"""The build backend: meson-python, after a check of the system packages and with wider wheel tags.

meson-python tags a wheel `linux_ARCH`, for the building machine alone. Our executable is static and
needs no C library, so the wheel suits glibc and musl systems alike.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import mesonpy
from mesonpy import get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

PLATFORMS = ("manylinux_2_17", "manylinux2014", "musllinux_1_1")


def check_system() -> None:
    """Exit, with the names of the packages to install, if the build cannot work."""
    if sys.platform != "linux":
        sys.exit("Sidelight runs only on Linux.")
    script = Path(__file__).with_name("packages.sh")
    if shutil.which("bash") and subprocess.call(["bash", script, "check", "build"]) != 0:
        sys.exit(1)


def build_sdist(sdist_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    """Build the source archive and return its name."""
    check_system()
    return str(mesonpy.build_sdist(sdist_directory, config_settings))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Build the wheel and return its name."""
    check_system()
    wheel = Path(
        wheel_directory, mesonpy.build_wheel(wheel_directory, config_settings, metadata_directory)
    )
    machine = wheel.stem.rpartition("-linux_")[2]
    tags = ".".join(f"{platform}_{machine}" for platform in PLATFORMS)
    retag = [sys.executable, "-m", "wheel", "tags", "--remove", f"--platform-tag={tags}"]
    return subprocess.check_output([*retag, str(wheel)], text=True).strip()
