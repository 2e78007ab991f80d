"""The job neither crashes nor hangs because of the library, nor the recorder because of the job."""

import contextlib
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import slr
from allocs import EXACT, JOB, MIB, held_by, notes, run, through_qsort
from harness import PATIENCE, TARGETS, Job, children_of, state_of, wait_for

pytestmark = pytest.mark.parallel


@pytest.mark.sanitized
@pytest.mark.parametrize("options", [["--alloc"], [EXACT, "--native"]], ids=" ".join)
def test_signals_forks_loading_and_thread_exits(sidelight, compiled, tmp_path, options):
    result = run(sidelight, tmp_path, *options, "--", compiled("hazards.c"))
    assert result.stdout == "done\n" and "alloc_damaged" not in notes(result.recording)
    pids = {it.labels["pid"] for it in result.recording.samples if it.metric == slr.ALLOCATED}
    assert len(pids) > 75


@pytest.mark.parametrize("scene", ["daemons", "interrupted"])
def test_frames_that_change_under_us(sidelight, python, compiled, tmp_path, scene):
    library = compiled("hazards.c", "-shared", "-fPIC")
    result = run(sidelight, tmp_path, EXACT, "--", python, JOB, scene, library)
    assert result.stdout == "done\n" and "alloc_damaged" not in notes(result.recording)
    assert any(scene in it.names for it in result.recording.samples if it.metric == slr.ALLOCATED)


@pytest.mark.parametrize("options", [[EXACT], ["--alloc-python"]], ids=" ".join)
def test_a_python_that_asks_the_loader_for_its_thread(sidelight, compiled, tmp_path, options):
    python, allocator = (
        compiled("thread_locals.c", "-shared", "-fPIC", it) for it in ("-DPYTHON", "-DALLOCATOR")
    )
    copies = [shutil.copy(python, tmp_path / f"libpython{number}.so") for number in range(40)]
    command = ["env", f"LD_PRELOAD={allocator}", compiled("thread_locals.c"), *copies]
    result = run(sidelight, tmp_path, *options, "--", *command)
    assert result.stdout == "done\n" and not notes(result.recording)


def test_a_program_with_address_sanitizer_still_runs(sidelight, compiled, tmp_path):
    program = compiled("loads_python.c", "-fsanitize=address")
    command = ["env", "ASAN_OPTIONS=detect_leaks=0", program]
    assert "ASan" not in run(sidelight, tmp_path, "--alloc", "--", *command).stderr


def requested(sidelight, python, folder, *options):
    command = [sidelight, "run", *options, "-o", folder, "--", python, JOB, "on_request"]
    job = Job(*command, stderr=subprocess.PIPE)
    job.inner = int(job.hear())
    (job.recorder,) = children_of(job.pid)
    return job


def finish(job):
    job.stdin.close()
    assert job.wait(PATIENCE) == 0
    return job.stderr.read().decode()


@pytest.mark.parametrize("mode", ["--alloc-interval=1K", EXACT])
def test_a_dead_recorder(sidelight, one_python, tmp_path, mode):
    with requested(sidelight, one_python, tmp_path, mode) as job:
        os.kill(job.recorder, signal.SIGKILL)
        wait_for(lambda: state_of(job.recorder) in (None, "Z"), "its end")
        assert job.ask() == job.ask() == "done"
        assert "rings-" not in Path(f"/proc/{job.inner}/maps").read_text()
        assert "ld.so" not in finish(job)


@pytest.mark.parametrize("mode", ["--alloc-interval=1K", EXACT])
def test_a_stopped_recorder(sidelight, one_python, tmp_path, mode):
    with requested(sidelight, one_python, tmp_path, mode) as job:
        os.kill(job.recorder, signal.SIGSTOP)
        assert job.ask() == job.ask() == "done"
        os.kill(job.recorder, signal.SIGCONT)
        said = finish(job)
    lost = re.search(r"(\d+) allocations or frees were lost", said)
    assert lost and int(lost[1]) > 100000
    assert lost[0] in notes(slr.read(tmp_path / "profile.slr"))["alloc_lost"]


def test_an_orphan_starts_programs_in_silence(sidelight, tmp_path):
    script = 'exec 3<&0; (read line <&3; env sh -c "echo late") &'
    with Job(sidelight, "run", EXACT, "-o", tmp_path, "--", "sh", "-c", script, stderr=-1) as job:
        assert job.wait(PATIENCE) == 0
        assert job.ask() == "late" and "ld.so" not in job.stderr.read().decode()


MALLOC, MMAP, FREE, UNMAP, THREAD, STACK, NATIVE, RUNTIME, CODE, END = 1, 7, 9, 11, *range(13, 19)
RING_SIZE = 4096 + MIB
WRITTEN = 3200


def ring_of(words, written=None):
    header = struct.pack("<8sii16sI", b"slalloc\x01", 2**31 - 1, 1, b"", 2**32 - 1)
    header = header.ljust(WRITTEN, b"x") + struct.pack("<Q", written or len(words))
    return (header.ljust(4096, b"\0") + struct.pack(f"<{len(words)}Q", *words)).ljust(
        RING_SIZE, b"\0"
    )


def plausible_words(chance):
    """Records of the right shapes, with any contents."""

    def word():
        return chance.choice([0, 1, 8, 4096, 4104, 2**47, 2**64 - 1, chance.getrandbits(64)])

    def some(count):
        return [word() for _ in range(count)]

    version = chance.choice([0x030800F0, 0x030B00F0, 0x030C00F0, 0x030E00F0])
    words = [RUNTIME | version << 8, 4096, *(chance.randrange(0, 200, 8) for _ in range(128))]
    words[4] = 0  # It is not free-threaded.
    for _ in range(300):
        address, added = chance.choice([4096, 4104, 8192, 2**56 - 4096]), chance.randrange(4)
        words += chance.choice(
            [
                [chance.randint(MALLOC, MMAP + 1) | address << 8, word() % 2**48],
                [FREE | address << 8],
                [UNMAP | address << 8, word()],
                [THREAD | word() % 2**56 << 8, *some(2)],
                [STACK | added << 24, *some(3 * added)],
                [NATIVE | added << 24, *some(3 * added)],
                [CODE | 42 << 8, address, chance.choice([320, word()]), *some(40)],
                [END],
            ]
        )
    return words


@pytest.mark.sanitized
def test_hostile_rings(sidelight, one_python, tmp_path):
    chance = random.Random(7)
    rings = [ring_of(plausible_words(chance)) for _ in range(16)]
    rings += [ring_of([chance.getrandbits(64) for _ in range(99)]), ring_of([], 2**63), b"short"]
    rings += [ring_of([CODE | 2**55 << 8]), ring_of([STACK | 0xFFFF << 8]), ring_of([MALLOC, 0])]
    rings += [ring_of([MALLOC | 4096 << 8, 77777])]
    script = "import os, sys; print(os.environ['SIDELIGHT_ALLOC']); sys.stdin.readline()"
    command = ["--alloc", "--native", "-o", tmp_path, "--", one_python, "-uc", script]
    with Job(sidelight, "run", *command, stderr=subprocess.PIPE) as job:
        folder = Path(job.hear())
        os.mkfifo(folder / "f1f0")
        (folder / "111").symlink_to(tmp_path / "profile.slr")
        for number, ring in enumerate(rings):
            (folder / ".draft").write_bytes(ring)
            (folder / ".draft").rename(folder / f"a{number}")
        # One is cut short while we hold it as its writer would.
        with (folder / ".draft").open("w+b") as file:
            file.write(ring_of([]))
            subprocess.run(["flock", "0"], stdin=file, check=True)
            (folder / ".draft").rename(folder / "b")
            wait_for(lambda: not (folder / "b").exists(), "the ring to be taken")
            file.truncate(0)
            said = finish(job)
    assert "wrote over the memory" in said and "report.html shows" in said
    assert not folder.exists()
    assert any(it.weight == 77777 for it in slr.read(tmp_path / "profile.slr").samples)


def test_arm64(arm64, arm64_built):
    hazards = arm64_built("hazards", "-DROUNDS=4", "-DPERIOD=20000", TARGETS / "hazards.c")
    run_it = [arm64.sidelight, "run", "--alloc", "--native", "--engine=preempt", "-o", "out", "--"]
    job = arm64.start(*run_it, "sh", "-c", f"{hazards} && exec python3 -S {JOB} native")
    assert job.hear() == "done"
    arm64.await_recording(job, "out/profile.slr", through_qsort)


CPYTHON_TESTS = "bytes code ctypes fork1 gc generators json mmap tracemalloc weakref"


def same_with_alloc(sidelight, folder, options, command, outcomes):
    """Runs both at once, since much of a test suite's time is spent waiting."""
    ways = {"plain": [], "traced": [sidelight, "run", *options, "-o", folder / "out", "--"]}
    with contextlib.ExitStack() as stack:
        jobs = []
        for name, prefix in ways.items():
            (folder / name).mkdir()
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            job = Job(*prefix, *command, cwd=folder / name, stdin=subprocess.DEVNULL, stdout=log)
            jobs.append(stack.enter_context(job))
        assert jobs[0].wait(PATIENCE * 3) == jobs[1].wait(PATIENCE)
    plain, traced = (outcomes((folder / f"{name}.log").read_text()) for name in ways)
    assert traced == plain and len(plain) > 300
    assert held_by(slr.read(folder / "out/profile.slr"))


def test_cpythons_own_tests(sidelight, tmp_path):
    if not list(Path("/usr/lib").glob("python3*/test/test_gc.py")):
        pytest.skip("the system's Python has no test suite installed")
    names = [f"test_{name}" for name in CPYTHON_TESTS.split()]
    same_with_alloc(
        sidelight,
        tmp_path,
        ["--alloc-interval=16K", "--alloc-python"],
        ["/usr/bin/python3", "-m", "test", "-v", *names],
        lambda text: sorted(
            re.findall(r"^(?:FAIL|ERROR): .*| \.\.\. (?:ok|skipped)", text, re.MULTILINE)
        ),
    )


def test_numpys_own_tests(sidelight, tmp_path):
    modules = [f"numpy.lib.tests.test_{name}" for name in ("arraysetops", "arraypad")]
    same_with_alloc(
        sidelight,
        tmp_path,
        [EXACT],
        [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--pyargs", *modules],
        lambda text: re.findall(r"::(\S+) (PASSED|FAILED|ERROR|SKIPPED|XFAIL)", text),
    )
