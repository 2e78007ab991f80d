"""The `musl_python` fixture: a CPython that is linked against musl, as Alpine's is."""

import pytest

from interpreters import CACHE, describe


@pytest.fixture(scope="session")
def musl_python():
    python = describe(CACHE / "rigs/musl-python/bin/python", "musl")
    if not python:
        pytest.skip("there is no Python for musl; `make test` builds one from Debian's source")
    return python
