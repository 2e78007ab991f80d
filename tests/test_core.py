"""`dump --core`, on cores from the kernel and from gdb."""

import json
import os
import random
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest

from dumps import dump, tasks_as_told, variables
from harness import PATIENCE, TARGETS, Job, call, started

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

FIND_LIBPYTHON = "print(next(l.split()[-1] for l in open('/proc/self/maps') if 'libpython' in l))"


def allow_cores():
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))


def gcore(program, job, folder):
    path = folder / "core"
    call(program("gdb"), "-q", "-nx", "-batch", "-readnever", "-p", job.pid, "-ex", f"gcore {path}")
    return path


def kernel_core(job, folder):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if "/" in pattern or pattern[0] in "|@" or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        return None
    job.send_signal(signal.SIGABRT)
    job.wait(PATIENCE)
    (path,) = folder.iterdir()
    return path


def essence(threads):
    keys = ("pid", "thread_id", "thread_name", "os_thread_id", "owns_gil")
    return [
        ([thread[key] for key in keys], [dict(it, short_filename=None) for it in thread["frames"]])
        for thread in threads
    ]


@pytest.fixture(scope="module")
def core(one_python, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    with started(one_python, "variables.py") as job:
        job.await_sleep()
        yield gcore(program, job, folder)
    shutil.rmtree(folder)


@pytest.mark.parametrize("target", ["waiting.py", "variables.py"])
def test_a_core_says_what_the_process_said(sidelight, python, program, tmp_path, target):
    """The kernel's core is used where the machine puts it in the working folder, else gdb's."""
    with started(python, target, cwd=tmp_path, preexec_fn=allow_cores) as job:
        job.await_sleep()
        live = dump(sidelight, "-p", job.pid, "-l")
        path = kernel_core(job, tmp_path) or gcore(program, job, tmp_path)
    assert essence(dump(sidelight, "-c", path, "-l")) == essence(live)
    path.unlink()


@pytest.mark.min_python(3, 11)
def test_gdbs_core_with_tasks(sidelight, python, program, tmp_path):
    with started(python, "tasks.py") as job:
        job.await_sleep()
        live = dump(sidelight, "-p", job.pid, "--async")
        path = gcore(program, job, tmp_path)
    found = dump(sidelight, "-c", path, "--async")
    path.unlink()
    assert tasks_as_told(found).keys() == json.loads(job.greeting).keys()
    assert tasks_as_told(found) == tasks_as_told(live)
    assert essence(found["threads"]) == essence(live["threads"])


def test_text(sidelight, one_python, program, tmp_path):
    with started(one_python, "spin.py", cwd=tmp_path, preexec_fn=allow_cores) as job:
        path = kernel_core(job, tmp_path) or gcore(program, job, tmp_path)
    lines = call(sidelight, "dump", "--core", path).stdout.splitlines()
    assert job.returncode != -signal.SIGABRT or lines[0] == f"Signal {signal.SIGABRT:d}: {path}"
    assert lines[1].startswith(f"Process {job.pid}: {str(one_python.path)[:70]}")
    assert lines[2].startswith("Python v{}.{}.{}".format(*one_python.version))
    assert lines[3] == "" and lines[4].startswith(f"Thread {job.pid}")
    assert lines[-1].startswith(f"    <module> ({TARGETS}/spin.py:")


@pytest.mark.parametrize("fate", ["kept", "deleted", "replaced"])
def test_only_the_same_executable_is_read(sidelight, python, program, tmp_path, fate):
    """The names of built-in types are in the file alone; stacks need none of it."""
    original = python.path
    if python.shared:
        original = Path(call(python, "-c", FIND_LIBPYTHON).stdout.strip())
    copy = Path(shutil.copy(original, tmp_path))
    home = call(python, "-c", "import sys; print(sys.base_prefix)").stdout.strip()
    environment = {"PYTHONHOME": home, "LD_LIBRARY_PATH": f"{home}/lib"}
    if python.shared:
        environment["LD_PRELOAD"] = str(copy)
    with started(python if python.shared else copy, "variables.py", env=environment) as job:
        path = gcore(program, job, tmp_path)
    if fate == "deleted":
        copy.unlink()
    elif fate == "replaced":
        other = bytearray(copy.read_bytes().replace(b"NoneType\0", b"Imposter\0"))
        other[15] ^= 1  # Another build differs in its first page, which has the build id.
        copy.write_bytes(other)
    (thread,) = dump(sidelight, "-c", path, "-l")
    found = variables(thread, "values")
    assert found["nested"].startswith('{"a": [1, (2, 3)]')
    assert found["nothing"] in (["None"] if fate == "kept" else ["None", "?"])
    shutil.rmtree(tmp_path)


def test_an_arm64_core_is_accepted(sidelight, core, tmp_path):
    """The notes that we read are laid out alike on both processors."""
    data = bytearray(core.read_bytes())
    struct.pack_into("<H", data, 18, {62: 183, 183: 62}[data[18]])
    (tmp_path / "other").write_bytes(data)
    assert dump(sidelight, "-c", tmp_path / "other") == dump(sidelight, "-c", core)

    struct.pack_into("<H", data, 18, 243)
    (tmp_path / "other").write_bytes(data)
    result = call(sidelight, "dump", "-c", tmp_path / "other", status=1)
    assert "another kind of processor" in result.stderr


def test_a_truncated_core_says_so(sidelight, one_python, program, tmp_path):
    with started(one_python, "waiting.py", cwd=tmp_path, preexec_fn=allow_cores) as job:
        job.await_sleep()
        path = kernel_core(job, tmp_path) or gcore(program, job, tmp_path)
    size = path.stat().st_size
    for length in (size * 9 // 10, size // 2, size // 8, 20000, 3000, 200, 64):
        os.truncate(path, length)
        result = call(sidelight, "dump", "-c", path, "-l", status=None)
        assert result.returncode == (0 if result.stdout else 1)
        assert "cut short" in result.stderr and result.stderr.count("\n") == 1


def test_a_damaged_core_never_crashes_us(sidelight, core, tmp_path):
    data = core.read_bytes()
    (thread,) = dump(sidelight, "-c", core, "-l")
    addresses = [local["addr"] for frame in thread["frames"] for local in frame["locals"]]
    start, count = struct.unpack_from("<Q", data, 32)[0], struct.unpack_from("<H", data, 56)[0]
    headers = [struct.unpack_from("<IIQQQQ", data, start + 56 * index) for index in range(count)]
    spots = [(0, start + 56 * count)]
    spots += [(offset, size) for kind, _, offset, _, _, size in headers if kind == 4]
    objects = [
        (offset + address - base - 16, 96)
        for _, _, offset, base, _, size in headers
        for address in addresses
        if base + 16 <= address < base + size - 96
    ]
    chance = random.Random(1)
    path = Path(shutil.copy(core, tmp_path))
    outcomes = set()
    with open(path, "r+b", buffering=0) as file:
        for turn in range(150):
            chosen = chance.choices(objects if turn % 2 else spots, k=20)
            places = [first + chance.randrange(size - 8) for first, size in chosen]
            for place in places:
                os.pwrite(file.fileno(), chance.choice([b"\xff" * 8, chance.randbytes(1)]), place)
            result = call(sidelight, "dump", "-c", path, "-l", "--async", status=None)
            assert result.returncode in (0, 1), result.stderr
            outcomes.add(result.returncode)
            for place in places:
                os.pwrite(file.fileno(), data[place : place + 8], place)
    assert outcomes == {0, 1}


def test_what_is_not_a_python_core(sidelight, program, tmp_path):
    with Job("sleep", "1000") as job:
        sleeper = gcore(program, job, tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    for path, words in [
        (sleeper, "found no running Python"),
        (tmp_path / "absent", "no such file"),
        (tmp_path, "not a regular file"),
        (tmp_path / "pipe", "not a regular file"),
        (tmp_path / "empty", "not an ELF file"),
        (sidelight, "a program or a library"),
    ]:
        result = call(sidelight, "dump", "-c", path, status=1)
        assert words in result.stderr and result.stderr.count("\n") == 1
