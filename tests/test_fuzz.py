"""The fuzzing targets still reach their parsers, and the inputs that once broke those do not."""

import os
import re
import subprocess

import pytest

from fuzz import seeds
from fuzz.run import TARGETS
from harness import PATIENCE
from interpreters import ROOT

pytestmark = pytest.mark.parallel

BUILD = ROOT / "build/sanitized"
REPLAY = BUILD / "tests/fuzz/replay"


@pytest.fixture
def replay(tmp_path):
    """Runs (target, bytes) pairs, and gives what each target has printed."""
    if not REPLAY.exists():
        pytest.skip(f"there is no {REPLAY}; run `make test-unit`")

    def run(inputs):
        paths = {}
        for number, (target, data) in enumerate(inputs):
            paths.setdefault(target, []).append(tmp_path / f"{target}-{number}")
            paths[target][-1].write_bytes(data)
        printed = {}
        for target, files in paths.items():
            settings = {**os.environ, "TMPDIR": str(tmp_path)}
            command = [REPLAY, f"--target={target}", *files]
            done = subprocess.run(command, capture_output=True, env=settings, timeout=PATIENCE)
            assert done.returncode == 0, done.stderr[-2000:]
            printed[target] = done.stdout.decode(errors="replace")
        return printed

    return run


def assert_reached(printed, **expected):
    assert set(printed) == set(expected)
    for target, words in expected.items():
        assert [word for word in words if word not in printed[target]] == [], printed[target][:2000]


@pytest.mark.usefixtures("replay")
def test_every_target_is_run():
    assert subprocess.check_output([REPLAY], text=True).split() == list(TARGETS)


def test_inputs_that_once_failed(replay):
    assert "outer" in replay(seeds.kept())["elf"]


def test_no_kept_input_has_a_path_of_its_machine():
    paths = rb"/(root|home|work|tmp|opt)/"
    assert [target for target, data in seeds.kept() if re.search(paths, data)] == []


def test_profiles_reach_every_format(replay, sidelight):
    assert_reached(
        replay(seeds.profiles(sidelight)),
        recording=["<svg", "speedscope.app", '"ph"', "cpu-clock:", "/dev/shm/a", "back-pressure"],
        **{"import": ["dgemm", "b\u00e9"]},
    )


def test_recordings_with_huge_numbers(replay):
    assert "<svg" in replay(seeds.extreme_recordings(300))["recording"]


def test_files_reach_their_parsers(replay, tmp_path):
    assert_reached(
        replay([*seeds.texts(), *seeds.small_inputs(), *seeds.libraries(tmp_path, ["-g"])]),
        proc=["stat 1 1, status 1 1, role 1", "--token ***", "rank=3", "limit 1048576, stall 5"],
        job_files=["py::main", "Oven.bake", "kiln.pyx", "push_back", "def bake"],
        network=["wait 2000000000", "host profiles.test", "program module"],
        python_lines=["line 10"],
        dwarf_lines=["job.c:1"],
        call_frames=[" frames"],
        instructions=[" frames", " foreign"],
        elf=["inlined ", "outer ", "job.c:"],
    )


def test_captured_python_reaches_the_walkers(replay, tmp_path, one_python):
    inputs = [*seeds.of_python(BUILD, tmp_path, one_python, with_core=True)]
    assert_reached(
        replay([*inputs, *seeds.ring_of(BUILD, tmp_path, one_python)]),
        python=["values:41 ", "MainThread", "żółć 线程"],
        search=["python 3."],
        unwind=["values:41 "],
        core=["values (", "found no running Python"],
        ring=["grow:4 "],
    )


def test_answers_reach_their_readers(replay, sidelight, one_python):
    assert_reached(
        replay(seeds.gathered(sidelight, one_python)),
        gathered=["On node n2", "Locals:", "stuck for", "200.00%"],
    )


def test_a_captured_jvm_reaches_the_walker(replay, tmp_path, jdks):
    assert_reached(
        replay(seeds.of_parked_jvm(BUILD, tmp_path, jdks[17], "compiled")),
        search=["java 17"],
        jvm=["thread compiled", "demo.Parked.inlined", "demo.Parked.exhaust"],
    )
