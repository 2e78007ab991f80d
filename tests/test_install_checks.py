"""The project's own checks must be able to fail."""

import os
import shutil
import subprocess
import sys

import pytest

from interpreters import ROOT
from test_install import fake_program

pytestmark = pytest.mark.parallel


def check_includes(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    script = ROOT / "scripts/check_includes.py"
    return subprocess.run([sys.executable, script, folder], capture_output=True, text=True)


def test_includes_that_point_the_right_way_pass(tmp_path):
    includes = '#include "base/a.h"\n#include "target/b.h"\n#include "b.h"\n#include <net/if.h>\n'
    done = check_includes(tmp_path, {"base/a.h": "", "target/b.h": "", "target/b.c": includes})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "line", ['#include "target/b.h"', "#  include <target/b.h>", '#include "../../target/b.h"']
)
def test_an_include_that_points_the_wrong_way_fails(tmp_path, line):
    done = check_includes(tmp_path, {"target/b.h": "", "formats/deep/a.c": f"\n{line}\n"})
    assert done.returncode == 1
    assert done.stderr == (
        f"{tmp_path}/formats/deep/a.c:2: formats/ may not use target/, which comes after it\n"
    )


@pytest.mark.parametrize(
    ("files", "message"), [({"misc/a.c": ""}, "misc has no place"), ({}, "there is no C source")]
)
def test_the_include_check_passes_over_nothing(tmp_path, files, message):
    done = check_includes(tmp_path, files)
    assert done.returncode == 1
    assert message in done.stderr


@pytest.fixture
def run_suite(pytester, monkeypatch):
    """Runs a test file under our conftest.py."""
    (pytester.path / "tests").mkdir()
    (pytester.path / "scripts").mkdir()
    helpers = [it for it in (ROOT / "tests").glob("*.py") if not it.name.startswith("test_")]
    for name in ("pyproject.toml", "scripts/pythons.txt", *(f"tests/{it.name}" for it in helpers)):
        shutil.copy(ROOT / name, pytester.path / name)
    for folder in ("tests/rigs", "tests/targets"):
        shutil.copytree(ROOT / folder, pytester.path / folder)

    def run(source, *words, ci=False):
        monkeypatch.setenv("CI", "true" if ci else "")
        (pytester.path / "tests/test_it.py").write_text(f"import pytest\n{source}")
        return pytester.runpytest_subprocess(*words)

    return run


def test_a_skip_is_a_failure_in_ci_alone(run_suite, one_python):
    given = f"--python={one_python.path}"
    in_test = "def test_it(): pytest.skip('no tool')"
    run_suite(in_test, given).assert_outcomes(skipped=1)
    run_suite(in_test, given, ci=True).assert_outcomes(failed=1)
    in_fixture = "def test_it(program): program('no-such-tool')"
    run_suite(in_fixture, given, ci=True).assert_outcomes(failed=1)
    on_import = "pytest.importorskip('no_such_module')"
    run_suite(on_import, given, ci=True).assert_outcomes(errors=1)


def test_a_missing_interpreter_is_a_failure_in_ci(run_suite, monkeypatch, tmp_path):
    monkeypatch.setenv("SIDELIGHT_CACHE", str(tmp_path))
    result = run_suite("def test_it(): pass", ci=True)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*CI needs Python 3.7, 3.8, *3.14t; run scripts/pythons.sh"])


def test_the_two_parts_run_every_test_once_and_a_file_on_one_worker(run_suite, one_python):
    source = (
        "def test_plain(): pass\n"
        "@pytest.mark.parallel\n@pytest.mark.parametrize('n', range(6))\ndef test_marked(n): pass\n"
        "@pytest.mark.parallel\n@pytest.mark.serial\ndef test_excepted(): pass\n"
    )
    given = f"--python={one_python.path}"
    result = run_suite(source, given, "-v", "--part=parallel", "-n2", "--dist=loadgroup")
    result.assert_outcomes(passed=6)
    assert len({line.split()[0] for line in result.outlines if "PASSED" in line}) == 1
    run_suite(source, given, "--part=serial").assert_outcomes(passed=2, deselected=6)


def test_a_failure_among_commands_run_together_fails_them_and_stops_none(tmp_path):
    together, pipe = ROOT / "scripts/together.sh", tmp_path / "pipe"
    os.mkfifo(pipe)
    commands = [f"cat {pipe}", "exit 255", f"echo 'both at once' >{pipe}"]
    done = subprocess.run([together, *commands], capture_output=True, text=True)
    assert done.returncode != 0
    assert (done.stdout, done.stderr) == ("both at once\n", "Failed: exit 255\n")
    assert subprocess.run([together, "true", "true"]).returncode == 0


@pytest.mark.parametrize("failing", ["parallel", "serial", "neither"])
def test_a_failure_in_either_part_fails_the_whole(tmp_path, failing):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "build/venv/bin").mkdir(parents=True)
    script = f'echo "$*"; case "$*" in *"--part {failing}"*) exit 1; esac'
    fake_program(tmp_path / "build/venv/bin/python", script)
    done = subprocess.run([tmp_path / "scripts/pytest.sh"], capture_output=True, text=True)
    assert (done.returncode == 0, done.stdout.count("--part")) == (failing == "neither", 2)


def test_version_markers_deselect(run_suite, one_python):
    major, minor = one_python.minor
    marks = [("min", minor), ("max", minor), ("min", minor + 1), ("max", minor - 1)]
    source = "".join(
        f"@pytest.mark.{end}_python({major}, {limit})\ndef test_{end}_{limit}(python): pass\n"
        for end, limit in marks
    )
    result = run_suite(source, "-v", f"--python={one_python.path}")
    result.assert_outcomes(passed=2, deselected=2)
    result.stdout.fnmatch_lines([f"*test_min_{minor}*PASSED*", f"*test_max_{minor}*PASSED*"])


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("char *p = malloc(count); free(p); return p[0];", "heap-use-after-free"),
        ("return count + 2147483647;", "signed integer overflow"),
    ],
)
def test_a_sanitizer_report_fails_a_test_that_ignores_the_status(
    run_suite, one_python, tmp_path, fault, report
):
    flags = ["-fsanitize=address,undefined", "-static-libasan", "-static-libubsan"]
    source = f"#include <stdlib.h>\nint main(int count, char **words) {{ {fault} }}"
    program = tmp_path / "faulty"
    subprocess.run(["gcc", *flags, "-xc", "-", "-o", program], input=source.encode(), check=True)
    result = run_suite(
        f"import os\ndef test_it(): os.system('{program} 2>/dev/null')",
        f"--python={one_python.path}",
    )
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines([f"*{report}*"])
