"""What `run --alloc` sees of jobs that allocate known amounts."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import slr
from allocs import EXACT, JOB, MIB, held_by, notes, run, through_qsort
from harness import TARGETS, Job, call, recorded_so_far, wait_for, with_few

pytestmark = pytest.mark.parallel

INTERVAL = 128 << 10
SMALL = 400000  # Tuples.


def assert_near(found, true, interval=0):
    """The slack is for lists and an arena. Sampling errs less than Poisson's does."""
    assert abs(found - true) <= MIB + 0.01 * true + 6 * (true * interval) ** 0.5, (found, true)


@pytest.mark.parametrize(
    "options",
    [
        ["--alloc"],
        [EXACT, "--alloc-python"],
        with_few([EXACT]),
        with_few(["--alloc-python"]),
    ],
    ids=" ".join,
)
def test_bytes_are_charged_to_the_lines_that_hold_them(sidelight, python, tmp_path, options):
    result = run(sidelight, tmp_path, *options, "--", python, JOB, "sizes")
    medium, small = map(int, result.stdout.split())
    held = held_by(result.recording)
    interval = 0 if EXACT in options else INTERVAL
    assert not notes(result.recording) and "warning" not in result.stderr
    for name, size in {"large": 10, "mapped": 16, "yielding": 3, "in_thread": 5}.items():
        # Besides, it may be the one to need a new arena, or to be sampled.
        assert 0 <= held[name] - size * MIB <= MIB + 3 * INTERVAL, name
    assert_near(held["medium"], 20000 * medium, interval)
    assert held["dropped"] <= MIB + 3 * INTERVAL
    if "--alloc-python" in options:
        assert_near(held["small"], SMALL * small, interval)
    else:
        assert 0.7 < held["small"] / (SMALL * small) < 1.4

    line = JOB.read_text().splitlines().index("    kept.append(bytearray(10 * MIB))  # large") + 1
    stack = max((it for it in result.recording.samples if "large" in it.names), key=weight).stack
    assert [frame.name for frame in stack] == ["<module>", "sizes", "large"]
    assert (stack[-1].file, stack[-1].line) == (str(JOB), line)


def weight(sample):
    return sample.weight * (sample.metric == slr.ALLOCATED)


def total(recording, metric, name):
    samples = [it for it in recording.samples if it.metric == metric and name in it.names]
    return sum(it.weight for it in samples), sum(it.count for it in samples)


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["--alloc", EXACT])
def test_counts_threads_and_temporary_blocks(sidelight, one_python, tmp_path, mode):
    recording = run(sidelight, tmp_path, mode, "--", one_python, JOB, "sizes").recording
    interval = 0 if mode == EXACT else INTERVAL
    for metric in (slr.ALLOCATED, slr.TEMPORARY):
        size, count = total(recording, metric, "dropped")
        assert_near(size, 2000 * 50000, interval)
        assert_near(count * 50000, 2000 * 50000, interval)
    assert total(recording, slr.TEMPORARY, "medium")[0] < MIB

    def labels_of(name):
        return max((it for it in recording.samples if name in it.names), key=weight).labels

    main, other = labels_of("large"), labels_of("in_thread")
    assert main["thread"] == "MainThread" and main["tid"] == main["pid"] == other["pid"]
    assert other["tid"] != main["tid"] and labels_of("mapped")["allocator"] == "mmap"


def test_sampling_is_not_fooled_by_a_rhythm(sidelight, one_python, tmp_path):
    # So few samples fit the ring, however late the recorder is.
    result = run(sidelight, tmp_path, "--alloc-interval=16K", "--", one_python, JOB, "rhythm")
    held = Counter()
    for it in result.recording.samples:
        if it.metric == slr.ALLOCATED and it.labels["allocator"] == "malloc" and it.stack:
            held[it.names[-1].rpartition(".")[2]] += it.weight
    assert_near(held["first"], 20000 * 1024, 16384)
    assert_near(held["second"], 20000 * 3072, 16384)


def test_code_that_is_freed_keeps_its_name(sidelight, python, tmp_path):
    held = held_by(run(sidelight, tmp_path, EXACT, "--", python, JOB, "recycled").recording)
    sizes = {name: size >> 10 for name, size in held.items() if name.startswith("made_")}
    assert sizes.keys() == {f"made_{number}" for number in range(100, 400)}
    # A few also hold the list that has grown, or an arena.
    wrong = [name for name, size in sizes.items() if size != int(name[-3:])]
    assert len(wrong) <= 3 and all(sizes[name] > int(name[-3:]) for name in wrong)
    assert "<unknown>" not in held


def test_a_stack_that_is_too_deep_is_marked(sidelight, one_python, tmp_path):
    recording = run(sidelight, tmp_path, "--alloc", "--", one_python, JOB, "deep").recording
    names = max((it for it in recording.samples if "large" in it.names), key=weight).names
    assert names[0] == "<truncated>" and set(names[1:-1]) == {"descend"} and len(names) > 4000


def until_held(sidelight, folder, name, *arguments, **options):
    """Native names need a process that we know, so the job waits for a line, and then for more."""
    with Job(sidelight, "run", "-o", folder, *arguments, **options) as job:
        wait_for(lambda: held_by(recorded_so_far(folder / "profile.slr"))["greet"], "a first name")
        job.tell()
        wait_for(lambda: held_by(recorded_so_far(folder / "profile.slr"))[name], name)
        job.stdin.close()
        assert job.wait() == 0
        return slr.read(folder / "profile.slr"), job.stdout.read().decode()


@pytest.mark.few
def test_native_frames_are_joined(sidelight, python, tmp_path):
    command = ["run", "--alloc", "--native", "-o", tmp_path, "--", python, JOB, "native"]
    with Job(sidelight, *command):
        stack = wait_for(lambda: through_qsort(recorded_so_far(tmp_path / "profile.slr")), "qsort")
    assert [it.name for it in stack if it.kind == slr.PYTHON] == ["<module>", "native", "compare"]
    assert not any("libsidelight" in frame.module for frame in stack)


def preloading(name):
    found = subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
    if not os.path.isabs(found):
        pytest.skip(f"{name} is not installed")
    return f"LD_PRELOAD={found}"


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["--alloc", EXACT])
@pytest.mark.parametrize("allocator", ["libm.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_every_allocator_counts_once(sidelight, compiled, alloc_plugin, tmp_path, allocator, mode):
    # The sanitized executable is not static, so it must not be given the allocator itself.
    command = ["env", preloading(allocator), compiled("allocators.cpp"), alloc_plugin]
    recording, said = until_held(
        sidelight, tmp_path, "in_plugin_17", mode, "--native", "--", *command
    )
    assert said.split() == ["refused", "done"]
    held = held_by(recording)
    for name in re.findall(
        r"^SITE\((\w+)\)", (TARGETS / "allocators.cpp").read_text(), re.MULTILINE
    ):
        assert held[name] == int(name.rpartition("_")[2]) * MIB, name


@pytest.mark.few
def test_children_and_new_programs_are_followed(sidelight, python, tmp_path):
    result = run(sidelight, tmp_path, "--alloc", "--", python, JOB, "family")
    # Only the program that inherited the environment finds our variables in it.
    assert result.stdout.splitlines() == [
        "[]",
        "[]",
        "['LD_PRELOAD', 'SIDELIGHT_ALLOC']",
        "['LD_PRELOAD']",
    ]
    samples = result.recording.samples

    def pids(name):
        return {it.labels["pid"] for it in samples if name in it.names and weight(it) > 4 * MIB}

    assert len(pids("large")) == 4 and pids("in_thread") < pids("large")
    assert len(pids("mapped") - pids("large")) == 1
    held = held_by(result.recording)
    assert (held["large"] // (10 * MIB), held["mapped"] >> 24, held["in_thread"]) == (4, 1, 0)


def test_what_a_killed_job_wrote_is_kept(sidelight, one_python, tmp_path):
    command = ["--rate=1", EXACT, "--", one_python, JOB, "killed"]
    recording = run(sidelight, tmp_path, *command, status=-signal.SIGKILL).recording
    assert_near(held_by(recording)["medium"], 20000 * 2033)


def test_musl(sidelight, musl_python, tmp_path):
    code = "def large(): return bytearray(10 << 20)\nkept = large(); large()"
    result = run(sidelight, tmp_path, EXACT, "--", musl_python, "-c", code)
    assert held_by(result.recording)["large"] // (10 * MIB) == 1 and "warning" not in result.stderr


def test_a_python_that_the_program_loads_itself(sidelight, compiled, pythons, tmp_path):
    python = next(it for it in pythons if list(libraries_of(it)))
    code = "def large(): return bytearray(10 << 20)\nkept = large()"
    command = [compiled("loads_python.c"), next(libraries_of(python)), code]
    environment = {**os.environ, "PYTHONHOME": str(Path(python.path).resolve().parents[1])}
    result = run(sidelight, tmp_path, "--alloc", "--", *command, env=environment)
    assert held_by(result.recording)["large"] // (10 * MIB) == 1


def libraries_of(python):
    return (Path(python.path).resolve().parents[1] / "lib").glob("libpython3.*.so.1.0")


def test_a_static_program_runs_with_a_note(sidelight, compiled, tmp_path):
    result = run(sidelight, tmp_path, "--alloc", "--", compiled("loads_python.c", "-static"))
    assert "static" in notes(result.recording)["alloc_unavailable"]
    assert "allocations were not recorded" in result.stderr and "--view growth" in result.stderr

    below = ["sh", "-c", '"$0" wait; true', compiled("loads_python.c", "-static")]
    with Job(sidelight, "run", "--alloc", "-o", tmp_path / "below", "--", *below):
        found = wait_for(lambda: notes(recorded_so_far(tmp_path / "below/profile.slr")), "a note")
    assert "were not recorded: it is a static" in found["alloc_unavailable"]


def test_without_an_executable_place_the_job_runs_with_a_note(sidelight, program, tmp_path):
    shutil.copy(sidelight, tmp_path / "sidelight")
    script = """
        exec 3<sidelight
        for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $folder; done
        cd /tmp && /proc/self/fd/3 run --alloc -o out -- sh -c 'echo "[$LD_PRELOAD]"'
        cat out/summary.json
    """
    environment = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
    result = call(program("unshare"), "-rm", "sh", "-ec", script, cwd=tmp_path, env=environment)
    assert result.stdout.startswith("[]\n") and "noexec" in result.stdout
    assert "set TMPDIR" in result.stderr and "--view growth" in result.stderr


@pytest.mark.parametrize("mode", [0o755, 0o1777, 0o777], ids=oct)
def test_the_library_avoids_a_place_where_others_could_replace_it(sidelight, tmp_path, mode):
    with tempfile.TemporaryDirectory(dir="/tmp") as outer:
        inner = Path(outer, "inner")
        inner.mkdir()
        inner.chmod(0o755)
        inner.parent.chmod(mode)
        environment = {**os.environ, "TMPDIR": str(inner)}
        said = run(sidelight, tmp_path, "--alloc", "--", "printenv", "LD_PRELOAD", env=environment)
    assert "libsidelight" in said.stdout and said.stdout.startswith(outer) == (mode != 0o777)


def test_a_program_that_may_not_write_files_runs_with_a_note(sidelight, tmp_path):
    result = run(sidelight, tmp_path, "--alloc", "--", "sh", "-c", "ulimit -f 1; env echo fine")
    assert result.stdout == "fine\n" and "ulimit -f" in notes(result.recording)["alloc_unavailable"]


def test_the_library_needs_only_an_old_glibc_and_the_rings_are_removed(
    sidelight, program, tmp_path
):
    said = run(sidelight, tmp_path, "--alloc", "--", "printenv", "LD_PRELOAD", "SIDELIGHT_ALLOC")
    library, rings = said.stdout.split()
    assert not os.path.exists(rings)
    listing = subprocess.check_output([program("readelf"), "-W", "-V", library], text=True)
    versions = {tuple(map(int, it.split("."))) for it in re.findall(r"GLIBC_([\d.]+)", listing)}
    assert max(versions) <= (2, 17)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--alloc=all", "true"], "write --alloc or --alloc=exact"),
        (["run", EXACT, "--alloc-interval=1M", "true"], "leave out --alloc-interval"),
        (["run", "--alloc-interval=0", "true"], "give 1 or more"),
        (["run", "--alloc-interval=lots", "true"], "such as"),
        (["watch", "--alloc", "-p", os.getpid()], "use `sidelight run --alloc`"),
    ],
    ids=["mode", "exact", "zero", "word", "watch"],
)
def test_wrong_usage(sidelight, tmp_path, arguments, words):
    assert words in call(sidelight, *arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def inside(sidelight, python, folder, plugin, *options):
    return [python, TARGETS / "allocating_inside.py", sidelight, folder, plugin, *options]


@pytest.mark.parametrize(
    "options", [[EXACT, "--alloc-python"], with_few(["--alloc"])], ids=" ".join
)
def test_it_starts_and_stops_in_a_running_process(
    sidelight, python, alloc_plugin, tmp_path, options
):
    result = call(*inside(sidelight, python, tmp_path, alloc_plugin, *options))
    assert result.stdout.splitlines() == ["[]", "1 copy"] and "warning" not in result.stderr
    first, second = (held_by(slr.read(tmp_path / it / "profile.slr")) for it in ("first", "second"))
    interval = 0 if EXACT in options else INTERVAL
    assert first["large"] // (10 * MIB) == 2 and first["in_thread"] // (5 * MIB) == 1
    assert first["dropped"] <= MIB + 3 * INTERVAL and first["small"] > SMALL * 50
    assert 0 <= first["first"] - first["large"] // 2 - first["small"] - 17 * MIB + MIB < 4 * MIB
    assert_near(second["medium"], 20000 * 2040, interval)
    assert not (first["mapped"] or first["medium"] or second["mapped"] or second["large"])


def test_it_is_not_loaded_twice(sidelight, one_python, alloc_plugin, tmp_path):
    command = inside(sidelight, one_python, tmp_path, alloc_plugin, "--alloc")
    result = run(sidelight, tmp_path, "--alloc", "--", *command)
    *refusals, copies = result.stdout.splitlines()
    assert copies == "1 copy" and len(refusals) == 2
    assert all("an outer `sidelight run --alloc`" in line for line in refusals)
    assert held_by(result.recording)["mapped"] // (16 * MIB) == 3
