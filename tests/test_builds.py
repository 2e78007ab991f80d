"""Interpreters that are hard to find, and ones that must be refused."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import TARGETS, Job, call, record_until, started, with_few
from interpreters import SYSTEM_PYTHON

pytestmark = pytest.mark.parallel

SPIN = "def spin():\n print('ready', flush=True)\n while True: pass\nspin()"


def ask(python, expression):
    code = f"import sys, sysconfig; config = sysconfig.get_config_var; print({expression})"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def assert_spins(sidelight, job, folder):
    recording = record_until(sidelight, folder, 5, "-p", job.pid)
    assert set(recording.stacks()) == {("<module>", "spin")}
    return recording


def embed(program, python, output, *libraries):
    include = ask(python, "sysconfig.get_path('include')")
    source = TARGETS / "embedded.c"
    subprocess.run(
        [program("cc"), "-s", f"-I{include}", source, "-o", output, *libraries], check=True
    )


def shared_library(python):
    """Its libpython, or None: not every build has one."""
    name = "libpython" + ask(python, "config('LDVERSION')") + ".so.1.0"
    path = Path(ask(python, "config('LIBDIR')"), name)
    return path if path.exists() else None


def home_of(python, **more):
    prefix = ask(python, "sys.base_prefix")
    return {**os.environ, "PYTHONHOME": prefix, **more}


def hide_exports(path):
    """Leaves the file as one that was linked without exporting the symbols that we look for."""
    data = path.read_bytes()
    for name in (b"_PyRuntime\0", b"Py_GetVersion\0", b"Py_Version\0"):
        data = data.replace(name, name.replace(b"Py", b"Xy"))
    path.write_bytes(data)


def test_the_version_is_recorded(sidelight, python, tmp_path):
    with started(python, "spin.py") as job:
        recording = assert_spins(sidelight, job, tmp_path)
    version = ask(python, "__import__('platform').python_version()") + "t" * python.free_threaded
    assert recording.events_of("process")[-1].attributes["runtime"] == f"python {version}"


@pytest.mark.sanitized
@pytest.mark.parametrize("fate", ["deleted", with_few("replaced"), "without exports"])
def test_a_copy_whose_file_is_of_no_use(sidelight, python, tmp_path, fate):
    executable = Path(shutil.copy(python, tmp_path / "worker"))
    files = [executable]
    if python.shared:
        files.append(Path(shutil.copy(shared_library(python), tmp_path)))
    if fate == "without exports":
        if python.shared:  # The executable needs none of these names.
            files.pop(0)
        hide_exports(files[0])
    libraries = f"{tmp_path}:{ask(python, 'sys.base_prefix')}/lib"
    preload = {"LD_PRELOAD": str(files[-1])} if python.shared else {}
    environment = home_of(python, LD_LIBRARY_PATH=libraries, **preload)
    with Job(executable, "-S", "-c", SPIN, env=environment) as job:
        assert job.hear() == "ready"
        assert str(files[-1]) in Path(f"/proc/{job.pid}/maps").read_text()
        for path in files if fate != "without exports" else []:
            path.unlink()
            if fate == "replaced":
                shutil.copy("/bin/sh", path)
        assert_spins(sidelight, job, tmp_path)


@pytest.mark.max_python(3, 14)  # conda-forge's later builds come without a libpython.
@pytest.mark.parametrize("fate", ["kept", with_few("deleted"), with_few("replaced")])
def test_embedded_with_a_shared_library(sidelight, python, program, tmp_path, fate):
    if not (original := shared_library(python)):
        pytest.skip("this build has no libpython")
    library = Path(shutil.copy(original, tmp_path))
    host = tmp_path / "host"
    embed(program, python, host, library, f"-Wl,-rpath,{tmp_path},--allow-shlib-undefined")
    with Job(host, SPIN, env=home_of(python)) as job:
        assert job.hear() == "ready"
        assert str(library) in Path(f"/proc/{job.pid}/maps").read_text()
        if fate != "kept":
            library.unlink()
        if fate == "replaced":
            shutil.copy("/bin/sh", library)
        assert_spins(sidelight, job, tmp_path)


@pytest.mark.parametrize("linking", ["-no-pie", "-static"])
def test_embedded_statically_and_stripped(sidelight, program, tmp_path, linking):
    archive = Path(ask(SYSTEM_PYTHON, "config('LIBPL') + '/' + config('LIBRARY')"))
    if not archive.exists():
        pytest.skip("python3-dev is not installed")
    host = tmp_path / "host"
    embed(program, SYSTEM_PYTHON, host, archive, linking, "-lexpat", "-lz", "-lm", "-w")
    assert b"_PyRuntime\0" not in subprocess.check_output([program("readelf"), "-WsD", host])
    with Job(host, SPIN) as job:
        assert job.hear() == "ready"
        assert_spins(sidelight, job, tmp_path)


def test_an_old_python_is_refused(sidelight, old_python, tmp_path):
    with Job(old_python, "-u", "-c", "print('ready')\nwhile True: pass") as job:
        job.hear()
        result = call(sidelight, "record", "-p", job.pid, "-o", tmp_path / "out.svg", status=1)
    version = ".".join(map(str, old_python.version))
    assert f"Python {version} is not supported; run the job on Python 3.8 to" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.serial
def test_an_old_python_still_runs_under_run(sidelight, old_python, tmp_path):
    code = "import sys, time; time.sleep(0.5); sys.exit(4)"
    result = call(sidelight, "run", "-o", tmp_path, "--", old_python, "-c", code, status=4)
    assert "is not supported" in result.stderr
    assert "is not supported" in (tmp_path / "summary.json").read_text()


@pytest.mark.min_python(3, 13)
@pytest.mark.parametrize(
    ("word", "value", "message"),
    [
        (1, "0x036300F0", "Python 3.99.0 is not supported; this release reads 3.8 to 3.15"),
        (1, "sys.hexversion & ~0xFFFF | 0xB2", ".0b2 is a pre-release"),
        (5, "2**40", "has a damaged table of offsets"),
    ],
)
def test_an_unknown_table_is_refused(sidelight, python, tmp_path, word, value, message):
    forge = (
        "import ctypes, sys\n"
        f"(ctypes.c_uint64 * 8).in_dll(ctypes.pythonapi, '_PyRuntime')[{word}] = {value}\n"
    )
    with Job(python, "-c", forge + SPIN) as job:
        job.hear()
        result = call(sidelight, "record", "-p", job.pid, "-o", tmp_path / "out.svg", status=1)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_file_names_are_short_and_libraries_marked(sidelight, tmp_path):
    (tmp_path / "top/package/inner").mkdir(parents=True)
    for folder in ("package", "package/inner"):
        (tmp_path / "top" / folder / "__init__.py").touch()
    (tmp_path / "top/package/inner/work.py").write_text(
        "import json\nprint('ready', flush=True)\nwhile True: json.dumps([0.5] * 999)"
    )
    with Job(sys.executable, "-c", "import package.inner.work", cwd=tmp_path / "top") as job:
        job.hear()
        recording = record_until(
            sidelight, tmp_path, lambda it: "encode'" in str(it.stacks()), "-p", job.pid
        )
    files = {frame.short_file: frame.flags for s in recording.samples for frame in s.stack}
    assert files["package/inner/work.py"] == 0
    assert files["json/encoder.py"] == 1
