"""pip, from a wheel, a folder and a git URL, into the oldest and the newest Python at hand."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest

from interpreters import ROOT
from test_install import output, path_without, run

pytestmark = [pytest.mark.parallel, pytest.mark.packaging, pytest.mark.timeout(900)]

# Halves the time of the builds whose executable only has to start.
UNOPTIMISED = {**os.environ, "CFLAGS": "-O0 -fno-lto", "LDFLAGS": "-fno-lto"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, program):
    """The working tree, uncommitted changes included, as a repository of its own."""
    folder = tmp_path_factory.mktemp("source") / "sidelight"
    changing = (".hypothesis", ".*_cache", "__pycache__", "pytest-cache-files-*")  # By other tests.
    leave_out = shutil.ignore_patterns(".git", ".venv", "build", "dist", "node_modules", *changing)
    shutil.copytree(ROOT, folder, ignore=leave_out)
    git = [program("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        output(*git, *words)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    """Built as a release would be: first the source archive, then the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "build", "--outdir", folder, checkout)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def version(sidelight):
    return output(sidelight, "--version").split()[1]


def make_venv(python, folder):
    output(python, "-m", "venv", folder)
    return folder / "bin"


def pip_install(programs, *words, **options):
    output(programs / "pip", "install", "--disable-pip-version-check", *words, **options)


def check_installation(programs, version):
    expected = f"sidelight {version}\n"
    assert output("sidelight", "--version", env={"PATH": str(programs)}) == expected
    assert (programs / "sidelight").read_bytes().startswith(b"\x7fELF")
    assert not (programs / "py-spy").exists()
    assert "Usage: kubectl sidelight" in output(programs / "kubectl-sidelight", "--help", env={})

    python = programs / "python"
    assert output(python, "-m", "sidelight", "--version", env={}) == expected
    facts = "import sidelight; print(sidelight.__version__, sidelight.executable())"
    assert output(python, "-c", facts, env={}) == f"{version} {programs.resolve()}/sidelight\n"
    use = f"import sidelight.flyte\nwith sidelight.profile('{programs}/../out') as p: pass"
    assert output(python, "-c", f"{use}\nprint(p.summary['schema'])", env={}) == "1\n"


def test_the_wheel_is_tagged_for_any_python_and_either_libc(wheel, version):
    platforms = [
        f"{name}_{platform.machine()}"
        for name in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")
    ]
    assert wheel.name == f"sidelight-{version}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel) as archive:
        lines = archive.read(f"sidelight-{version}.dist-info/WHEEL").decode().splitlines()
        assert any(name.endswith("sidelight/py.typed") for name in archive.namelist())
    assert sorted(it for it in lines if "Tag" in it) == [f"Tag: py3-none-{it}" for it in platforms]


@pytest.mark.parametrize("end", [0, -1], ids=["oldest", "newest"])
def test_install_from_the_wheel(wheel, version, pythons, end, tmp_path, program):
    programs = make_venv(pythons[end], tmp_path)
    pip_install(programs, "--no-index", wheel)
    check_installation(programs, version)
    assert "INTERP" not in output(program("readelf"), "--program-headers", programs / "sidelight")

    wrong = run(programs / "python", "-m", "sidelight", "nothing")
    assert (wrong.returncode, wrong.stderr) == (2, run(programs / "sidelight", "nothing").stderr)

    (programs / "sidelight").unlink()
    gone = run(programs / "python", "-m", "sidelight")
    assert gone.returncode == 1
    assert gone.stderr.endswith("; install the package again with pip\n")
    assert gone.stderr.count("\n") == 1


def test_python_m_leaves_no_signal_ignored(wheel, tmp_path):
    output(sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path, wheel)
    stand_in = tmp_path / "bin/sidelight"
    assert stand_in.is_file()
    stand_in.write_text("#!/bin/sh\nexec grep SigIgn /proc/self/status\n")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    assert output(sys.executable, "-m", "sidelight", env=environment) == output(stand_in)


def test_install_from_a_folder(checkout, version, pythons, tmp_path):
    programs = make_venv(pythons[0], tmp_path)
    subprocess.run([programs / "pip", "install", "."], cwd=checkout, env=UNOPTIMISED, check=True)
    check_installation(programs, version)


def test_install_from_a_git_url(checkout, version, pythons, tmp_path):
    programs = make_venv(pythons[-1], tmp_path)
    pip_install(programs, f"git+{checkout.as_uri()}", env=UNOPTIMISED)
    check_installation(programs, version)


def test_a_source_install_names_missing_packages(checkout, tmp_path):
    environment = path_without(tmp_path / "bin", "cc", "pkg-config")
    environment.pop("CC", None)
    pip = [sys.executable, "-m", "pip", "install", "--target", tmp_path / "site"]
    done = run(*pip, checkout, env=environment)
    assert done.returncode != 0
    (advice,) = (line for line in done.stderr.splitlines() if "Packages are missing" in line)
    assert {"gcc", "pkg-config", "libzstd-dev"} <= set(advice.split())
