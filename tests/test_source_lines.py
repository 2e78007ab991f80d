"""The source that a recording keeps: the sampled functions, and nothing the job could not read."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

import slr
from harness import Job, Recorder, call

JOB = """\
import functools, sys
KEY = "a secret among the constants"

def unsampled():
    return "a secret in another function"

@functools.lru_cache(
    maxsize=2)
def wait(
    first,
):
    print("ready", flush=True)

    sys.stdin.readline()  # sampled
    return first

# A comment on what follows.
TOKEN = "a secret next to a sampled line"
wait(1)
"""

# Runs each named file's first line, as far as a profiler can tell. The last is the innermost.
IMPOSTOR = """\
import sys
def descend(names):
    if names:
        exec(compile("descend(names[1:])", names[0], "exec"), globals(), {"names": names})
    else:
        print("ready", flush=True)
        sys.stdin.readline()
descend(sys.argv[1:])
"""


def source_of(recording):
    """{file's base name: {line: text}}"""
    files = {}
    for event in recording.events_of("source"):
        lines = enumerate(event.attributes["text"].split("\n"), int(event.attributes["line"]))
        files.setdefault(Path(event.attributes["file"]).name, {}).update(lines)
    return files


def record_source(sidelight, folder, job, name, line):
    """Frames are read from the innermost, so name the line of the outermost."""
    assert job.hear() == "ready"
    job.await_sleep()
    with Recorder(sidelight, folder, "--idle", "-p", job.pid) as recorder:
        recorder.until(lambda so_far: line in source_of(so_far).get(name, ()))
        return source_of(recorder.finish())


def test_only_the_sampled_function_and_module_line_are_kept(sidelight, python, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    with Job(python, "job.py", cwd=tmp_path) as job:
        source = record_source(sidelight, tmp_path, job, "job.py", 19)
    lines = JOB.split("\n")
    assert source["job.py"] == {number: lines[number - 1] for number in [*range(7, 16), 19]}


def test_source_is_read_through_the_jobs_own_mounts(sidelight, one_python, program, tmp_path):
    if os.geteuid():
        pytest.skip("only root can mount")
    (tmp_path / "job.py").write_text(JOB.replace("wait(1)", "ours(1)"))
    (tmp_path / "theirs.py").write_text(JOB)
    script = 'mount --bind theirs.py job.py && exec "$0" "$PWD/job.py"'
    with Job(program("unshare"), "--mount", "sh", "-c", script, one_python, cwd=tmp_path) as job:
        assert record_source(sidelight, tmp_path, job, "job.py", 19)["job.py"][19] == "wait(1)"


def test_source_survives_the_recorders_death(sidelight, one_python, tmp_path):
    (tmp_path / "job.py").write_bytes(b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode())
    with Job(one_python, tmp_path / "job.py") as job:
        job.hear()
        with Recorder(sidelight, tmp_path, "--idle", "-p", job.pid) as recorder:
            recorder.until(lambda so_far: 14 in source_of(so_far).get("job.py", ()))
            recorder.send_signal(signal.SIGKILL)
    assert source_of(slr.read(recorder.path))["job.py"][14].endswith("# sampled")


@pytest.mark.sanitized
def test_each_segment_has_its_own_source(sidelight, one_python, tmp_path):
    (tmp_path / "job.py").write_text(
        "import itertools\n"
        "kept = []\n"
        "for n in itertools.count():\n"
        "    kept.append(compile('sum(range(50000))', f'<{n:3000}>', 'exec'))\n"
        "    exec(kept[-1])\n"
    )

    def copies(so_far):
        return sum("exec(kept" in it.attributes["text"] for it in so_far.events_of("source"))

    with (
        Job(one_python, tmp_path / "job.py") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-r", 1000) as recorder,
    ):
        recorder.until(lambda so_far: copies(so_far) >= 2)
        recording = recorder.finish()
    assert 2 <= copies(recording) <= recording.segments


def test_a_function_that_was_edited_meanwhile_is_left_out(sidelight, one_python, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    with Job(one_python, tmp_path / "job.py") as job:
        assert job.hear() == "ready"
        (tmp_path / "job.py").write_text(JOB.replace("def wait", "def other"))
        with Recorder(sidelight, tmp_path, "--idle", "-p", job.pid) as recorder:
            recorder.until(source_of)
            assert source_of(recorder.finish()) == {"job.py": {19: "wait(1)"}}


@pytest.mark.parametrize("command", ["record", "run"])
def test_no_source_leaves_it_out(sidelight, tmp_path, command):
    script = tmp_path / "job.py"
    script.write_text(
        "import pathlib, sys, time, slr\n"
        "def sampled():\n"
        "    return any('wait' in it.names for it in slr.read(sys.argv[1]).samples)\n"
        "def wait():\n"
        "    while not sampled():\n"
        "        time.sleep(0.1)\n"
        "wait()\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(slr.__file__).parent)}
    for flags in ([], ["--no-source"]):
        path = tmp_path / f"{len(flags)}{'.slr' if command == 'record' else ''}"
        job = [sys.executable, script, path]
        call(sidelight, command, *flags, "-o", path, "--", *job, env=environment)
        assert bool(source_of(slr.read(path))) == (not flags)


@pytest.fixture
def public_folder():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def test_a_job_gets_no_file_that_it_could_not_read(sidelight, program, public_folder, tmp_path):
    if os.geteuid():
        pytest.skip("only root can read what another user cannot")
    folder = public_folder
    (folder / "closed").mkdir(0o700)
    modes = {"private.py": 0o600, "group.py": 0o640, "closed/open.py": 0o644, "notes.txt": 0o644}
    for name, mode in {**modes, "shared.py": 0o640, "public.py": 0o644}.items():
        (folder / name).write_text(f"first line of {name}\n")
        (folder / name).chmod(mode)
    os.chown(folder / "shared.py", 0, 2345)
    os.mkfifo(folder / "pipe.py", 0o666)
    links = {"link.py": "private.py", "renamed.py": "notes.txt", "own.py": "/proc/self/environ"}
    for name, target in links.items():
        (folder / name).symlink_to(target)

    names = [folder / name for name in ["public.py", "shared.py", *modes, *links, "pipe.py"]]
    python = shutil.which("python3", path="/usr/bin")
    user = {"user": 1234, "group": 1234, "extra_groups": [2345]}
    with Job(python or program("python3"), "-c", IMPOSTOR, *names, cwd="/", **user) as job:
        source = record_source(sidelight, tmp_path, job, "public.py", 1)
    assert source == {name: {1: f"first line of {name}"} for name in ("public.py", "shared.py")}
