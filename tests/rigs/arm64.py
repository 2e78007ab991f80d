"""The `arm64` fixture: a guest like `guest`, of the other architecture.

    job = arm64.started("spin.py")
    arm64.run(arm64.sidelight, "dump", "-p", job.pid)

Its /usr is Debian's for arm64, with Python, a shell, coreutils and util-linux.
"""

import subprocess

import pytest

from interpreters import ROOT
from rigs.guest import booted, fresh_guest

COMPILER = "aarch64-linux-gnu-gcc"


@pytest.fixture(scope="session")
def arm64_sidelight():
    path = ROOT / "build/arm64/sidelight"
    if not path.is_file():
        pytest.skip("there is no executable for arm64; `make arm64` builds it")
    return path


@pytest.fixture(scope="session")
def arm64_machine(arm64_sidelight, tmp_path_factory):
    yield from booted(tmp_path_factory.mktemp("arm64"), "arm64")


@pytest.fixture
def arm64(arm64_machine, arm64_sidelight):
    yield from fresh_guest(arm64_machine, arm64_sidelight)


@pytest.fixture
def arm64_built(arm64, program, tmp_path):
    """arm64_built(name, *arguments) compiles a program or a library, and gives its path there."""

    def build(name, *arguments):
        subprocess.run([program(COMPILER), "-O2", *arguments, "-o", tmp_path / name], check=True)
        arm64.write(name, (tmp_path / name).read_bytes())
        arm64.run("chmod", "+x", name)
        return arm64.folder / name

    return build
