"""Native stacks through code with no unwind table, and of sleepers that need a frame pointer."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import slr
from dumps import dump, names
from harness import TARGETS, Job, count, record_until, started, wait_for

MISSING = "<native frames missing>"
WAYS = {
    "fixed": ("main", "fixed"),
    "after_others": ("main", "after_others", "varying"),
    "interrupted": ("main", "interrupted", "handler", "fixed"),
    "sorting": ("main", "sorting", "compare", "fixed"),
    "threaded": ("worker", "fixed"),
}
OURS = {"gone", "threaded", *(name for names in WAYS.values() for name in names)}
BUILDS = {
    "musl": "musl-gcc -O2 -Wl,--eh-frame-hdr",
    "static musl": "musl-gcc -O2 -static",
    "no tables": "cc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables",
    "frame pointers": "cc -O2 -fno-omit-frame-pointer",
}


@pytest.fixture(scope="session")
def build(program, tmp_path_factory):
    @functools.cache
    def built(name):
        compiler, *flags = BUILDS[name].split()
        path = tmp_path_factory.mktemp("gaps") / "gaps"
        subprocess.run([program(compiler), *flags, TARGETS / "gaps.c", "-o", path], check=True)
        return path

    return built


def with_native(recording):
    """A thread that does not stop in time has none of its native frames."""
    return [s for s in recording.samples if any(frame.kind == slr.NATIVE for frame in s.stack)]


def whole(samples):
    """Nearly all must be. An interrupt cannot copy a page of the stack that is not resident."""
    kept = [it for it in samples if MISSING not in it.names]
    assert len(kept) >= 0.9 * len(samples), {it.names for it in samples if MISSING in it.names}
    return kept


def sample(sidelight, folder, job, wanted, enough, *options):
    def chosen(recording):
        return [sample for sample in with_native(recording) if wanted(sample)]

    def has_enough(so_far):
        return count(slr.Recording(chosen(so_far))) >= enough

    options = ["-p", job.pid, "--native", "--idle", "-r", 1000, *options]
    return chosen(record_until(sidelight, folder, has_enough, *options))


@pytest.mark.sanitized
@pytest.mark.parametrize("activity", ["spin", "sleep"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", BUILDS)
def test_every_frame_and_no_other(sidelight, build, tmp_path, kind, way, activity):
    expected = WAYS[way]
    with Job(build(kind), way, activity) as job:
        job.hear()
        if activity == "sleep":
            job.await_sleep()
            stacks = [names(it)[::-1] for it in dump(sidelight, "--native", "-p", job.pid)]
        else:
            samples = sample(sidelight, tmp_path, job, lambda it: expected[-1] in it.names, 10)
            stacks = [it.names for it in samples]
    shapes = {tuple(n for n in stack if n in OURS or n == MISSING) for stack in stacks}
    if (kind, way, activity) == ("no tables", "after_others", "sleep"):
        expected = (MISSING, "varying")  # Nothing tells where that function begins.
    assert shapes - {("main", "threaded")} == {expected}


@pytest.mark.sanitized
def test_python_under_musl(sidelight, musl_python, tmp_path):
    samples = []
    with started(musl_python, "sleepers.py", "gil") as job:
        wait_for(lambda: [names(it)[0] for it in dump(sidelight, "-p", job.pid)] == ["contend"] * 2)
        for wanted in ("contend", "pthread_cond_timedwait"):
            samples += sample(
                sidelight, tmp_path, job, lambda it, w=wanted: w in it.names, 50, "--plumbing"
            )
    roots = {Path(it.stack[0].module).name for it in whole(samples)}
    assert roots == {musl_python.path.resolve().name, "libc.so"}


@pytest.mark.min_python(3, 12)
def test_the_trampolines_of_perf_support(sidelight, python, tmp_path):
    code = (
        "import zlib\n"
        "def inner(): zlib.compress(bytes(1 << 20))\n"
        "def outer(): inner()\n"
        "print(flush=True)\n"
        "while True: outer()\n"
    )
    with Job(python, "-X", "perf", "-c", code) as job:
        job.hear()
        try:
            shown, hidden = (
                sample(sidelight, tmp_path, job, lambda it: "deflate" in it.names, 20, *options)
                for options in (["--plumbing"], [])
            )
        finally:
            os.unlink(f"/tmp/perf-{job.pid}.map")
    functions = ["<module>", "outer", "inner"]
    for it in whole(shown):
        assert "__libc_start_main" in it.names[:3]
        assert [f.name for f in it.stack if f.kind == slr.PYTHON] == functions
        assert [name.split(":")[2] for name in it.names if name.startswith("py::")] == functions
    assert {it.names[:3] for it in whole(hidden)} == {tuple(functions)}


@pytest.mark.parametrize("core", ["", "Haswell", "Nehalem"])
def test_the_kernels_of_openblas(sidelight, tmp_path, core):
    """Those for older processors are written in assembly, and align their stacks to a page."""
    code = "import numpy; a = numpy.ones((400, 400)); print(flush=True)\nwhile True: a @ a"
    settings = {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_CORETYPE": core}
    with Job(sys.executable, "-c", code, env={**os.environ, **settings}) as job:
        job.hear()
        samples = sample(
            sidelight, tmp_path, job, lambda it: "dgemm_kernel" in "".join(it.names), 100
        )
    for it in whole(samples):
        assert it.names[0] == "<module>"
        assert any(re.search(r"cblas_dgemm", name) for name in it.names)


def test_a_function_without_a_name_is_one_frame(sidelight, program, tmp_path):
    whole, stripped = tmp_path / "whole", tmp_path / "layers"
    subprocess.run([program("cc"), "-O2", TARGETS / "layers.c", "-o", whole], check=True)
    subprocess.run([program("strip"), whole, "-o", stripped], check=True)
    start = re.search(r"0*(\w+) T stay", subprocess.check_output(["nm", whole], text=True))[1]
    with Job(stripped, "spin") as job:
        job.hear()
        samples = sample(sidelight, tmp_path, job, lambda it: len(it.names) >= 7, 200)
    leaves = {[f for f in it.stack if f.kind == slr.NATIVE][-1] for it in samples}
    assert {it.name for it in leaves if it.module == str(stripped)} == {f"layers+0x{start}"}
