"""With --native, a place or a pattern takes programs that are not Python too."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

import slr
from harness import TARGETS, Job, children_of, started, wait_for

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="session")
def layers(program, tmp_path_factory):
    path = tmp_path_factory.mktemp("targets") / "layers"
    subprocess.run([program("cc"), "-O2", "-g", TARGETS / "layers.c", "-o", path], check=True)
    return path


def start(sandbox, *command):
    """Gives its pid inside, and outside."""
    job = sandbox.start("sh", "-c", 'echo $$; exec "$@"', "sh", *command)
    pid = int(job.hear())
    job.hear()
    return pid, children_of(job.pid)[0]


def test_all_and_a_pattern(sandbox, layers, one_python):
    native, _ = start(sandbox, layers, "sleep")
    for target in (["--all"], ["--match", "layers"]):
        message = sandbox.call("dump", *target, status=1).stderr
        assert re.search(r"found no Python or Java job.*; add --native for the \d other", message)
    assert "--native" not in sandbox.call("dump", "--match", "absent", status=1).stderr
    assert (
        "found no process that" in sandbox.call("dump", "-n", "--match", "absent", status=1).stderr
    )
    for target in (["-p", native], ["-p", native, "-s"]):
        assert "--native" in sandbox.call("dump", *target, status=1).stderr

    python, _ = start(sandbox, one_python, "-u", TARGETS / "waiting.py")
    assert sandbox.dumped("--all") == {python}
    assert sandbox.dumped("--native") == {python}
    assert sandbox.dumped("--native", "--all") == {1, native, python}
    assert sandbox.dumped("--native", "--match", "layers sleep$") == {native}
    assert sandbox.dumped("--native", "--match", "layers|waiting") == {native, python}


def test_a_program_that_starts_later_below_one_that_is_taken(sandbox, layers):
    script = 'echo $$; read go; "$0" spin; :'
    shell = sandbox.start("sh", "-c", script, layers)
    pid = int(shell.hear())
    path = sandbox.folder / "all.slr"
    recorder = sandbox.background("record", "--native", "-s", "-p", pid, "-o", path)
    wait_for(lambda: path.exists() and path.stat().st_size > len(slr.HEADER))
    shell.tell()
    wait_for(lambda: any("stay" in names for names in slr.read(path).stacks()))
    assert recorder.poll() is None


def test_a_cgroup_and_a_container(sandbox, layers):
    ours = re.search(r"^\d+:pids:(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    unified = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    parent = Path(f"/sys/fs/cgroup/pids{ours[1]}" if ours else f"/sys/fs/cgroup{unified[1]}")
    if not os.access(parent, os.W_OK):
        pytest.skip("cannot make a cgroup")
    group = parent / f"sidelight-native-{os.getpid()}"
    inside, outer_pid = start(sandbox, layers, "sleep")
    start(sandbox, layers, "sleep")
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(outer_pid))
        for target in (["--cgroup", group], ["--container", group.name]):
            assert "add --native for the 1 other" in sandbox.call("dump", *target, status=1).stderr
            assert sandbox.dumped("--native", *target) == {inside}
    finally:
        with contextlib.suppress(ProcessLookupError):
            (parent / "cgroup.procs").write_text(str(outer_pid))
        group.rmdir()


def test_top_names_the_library_beside_the_source(sidelight, layers):
    with Job(layers, "spin") as job:
        job.hear()
        with Job(sidelight, "top", "-n", "-p", job.pid, "--delay", 0.2) as top:
            assert top.hear().endswith("(no Python)")
            wait_for(lambda: re.search(r"  stay \(layers\.c(:\d+)?\) in layers$", top.hear()))


def test_top_marks_the_kernel(sidelight, one_python):
    with (
        started(one_python, "into_kernel.py", "faults") as job,
        Job(sidelight, "top", "--kernel", "-p", job.pid, "--delay", 0.2) as top,
    ):
        wait_for(lambda: re.search(r"s  \[k\] \w+ \(kernel\)$", top.hear()))
