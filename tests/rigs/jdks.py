"""JDKs, and the programs in tests/targets/java.

    with jdk.started("Mixed", "-Xint") as job: ...

`jdk` is each version in turn and `jdks[17]` a single one; scripts/jvms.sh installs them.
"""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import TARGETS, Job
from interpreters import CACHE

VERSIONS = (8, 11, 17, 21, 25)
SOURCES = TARGETS / "java"
SMALL = ("-Xmx64m", "-XX:ActiveProcessorCount=2", "-XX:+PerfDisableSharedMem")


@dataclass(frozen=True)
class Jdk:
    major: int
    home: Path
    classes: Path

    def command(self, main, *options):
        return [self.home / "bin/java", *SMALL, *options, "-cp", self.classes, f"demo.{main}"]

    @contextlib.contextmanager
    def started(self, main, *options):
        """Runs a program until it has printed its first line, which is `job.greeting`."""
        with Job(*self.command(main, *options)) as job:
            job.greeting = job.hear()
            yield job


def home_of(major):
    folder = CACHE / "jdks" / str(major)
    if not (folder / "bin/javac").exists():
        pytest.skip(f"there is no JDK {major}; `scripts/jvms.sh {major}` installs it")
    return (folder / "bin/javac").resolve().parents[1]


class Jdks:
    def __init__(self, classes):
        self.classes = classes

    def __getitem__(self, major):
        return Jdk(major, home_of(major), self.classes)


@pytest.fixture(scope="session")
def jdks(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    classes.chmod(0o755)
    subprocess.run([home_of(8) / "bin/javac", "-d", classes, *SOURCES.glob("*.java")], check=True)
    return Jdks(classes)


@pytest.fixture(scope="session", params=VERSIONS, ids="jdk{}".format)
def jdk(jdks, request):
    return jdks[request.param]
