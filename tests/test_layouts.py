"""The tables of offsets, held against each interpreter's own headers."""

import re
import shutil
import subprocess
import sys

import pytest

from interpreters import ROOT

pytestmark = pytest.mark.parallel

TABLES = "src/runtime/python/layout_tables.c"


def check(root, python):
    include = subprocess.check_output(
        [python, "-c", "import sysconfig; print(sysconfig.get_path('include'), end='')"], text=True
    )
    if not (ROOT / include / "Python.h").exists():
        pytest.skip(f"{include} has no headers; install the interpreter's development package")
    command = [sys.executable, root / "scripts/python_layouts.py", "--check", python]
    return subprocess.run(command, capture_output=True, text=True)


def test_tables_agree_with_the_headers(python):
    result = check(ROOT, python)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_wrong_offset_is_noticed(one_python, tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / TABLES).parent.mkdir(parents=True)
    wrong = re.sub(r"\.cell_contents = \d+", ".cell_contents = 8", (ROOT / TABLES).read_text())
    (tmp_path / TABLES).write_text(wrong)
    result = check(tmp_path, one_python)
    assert result.returncode == 1 and "cell_contents = 8" in result.stdout


def test_every_field_of_the_structure_is_measured():
    """One that is left out would silently be 0."""
    header = (ROOT / "src/runtime/python/layout.h").read_text()
    declared = re.findall(r"^    int32_t (\w+);", header, re.MULTILINE)
    for table in (ROOT / TABLES).read_text().split("\n    {\n")[1:]:
        assert re.findall(r"\.(\w+) = ", table) == declared
