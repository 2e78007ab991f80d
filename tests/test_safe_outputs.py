"""We are root, and another user can write to the folders that we write to."""

import json
import os
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

import reports
import slr
from harness import PATIENCE, Job, call
from test_max_size import OPTIONS, RESTLESS, await_compaction
from test_oom import HOG, MIB
from test_watch import watching

pytestmark = pytest.mark.parallel

OTHER = 4321
NAMES = ["profile.slr", "report.html", "summary.json", "verdict.txt", ".outcome"]
FILE_COMMANDS = {
    "report": "report {recording} -f raw -o {path}",
    "diff": "diff {recording} {recording} -f text -o {path}",
    "record": "record -f speedscope -o {path} -- true",
    "record-slr": "record -f slr -o {path} -- true",
    "stat": "stat -o {path} -- true",
}


@pytest.fixture(autouse=True)
def as_root(monkeypatch):
    if os.geteuid():
        pytest.skip("only root can make another user's files")
    monkeypatch.delenv("SUDO_UID", raising=False)


@pytest.fixture
def vault(tmp_path):
    """A folder of root's, which the test must leave as it was."""
    folder = tmp_path / "vault"
    folder.mkdir(0o700)
    for name in NAMES:
        (folder / name).write_text("precious")
    yield folder
    assert {it.name: it.read_text() for it in folder.iterdir()} == dict.fromkeys(NAMES, "precious")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.fixture
def shared(tmp_path):
    """The other user's."""
    (tmp_path / "shared").mkdir()
    os.chown(tmp_path / "shared", OTHER, OTHER)
    return tmp_path / "shared"


def plant(kind, path, target=None, owner=OTHER):
    path.unlink(missing_ok=True)
    if kind == "hard":
        return path.hardlink_to(target)
    if kind == "pipe":
        os.mkfifo(path)
    else:
        path.symlink_to(target.with_name("new") if kind == "dangling" else target)
    return os.lchown(path, owner, owner)


@pytest.fixture(params=FILE_COMMANDS)
def write(request, sidelight, tmp_path):
    """write(path) runs each command that makes one file."""
    recording = reports.deep_job().save(tmp_path / "input.slr")

    def run(path, **options):
        words = FILE_COMMANDS[request.param].format(recording=recording, path=path).split()
        return call(sidelight, *words, errors="replace", **options)

    return run


def is_new_file(path):
    status = path.lstat()
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_size > 8


def test_a_link_in_the_place_of_a_file_is_replaced(write, shared, vault):
    for kind, owner in [("link", OTHER), ("link", 0), ("dangling", OTHER), ("hard", 0)]:
        plant(kind, shared / "out", vault / "report.html", owner)
        write(shared / "out")
        assert is_new_file(shared / "out")
    plant("link", shared / "out", Path("/dev/full"))
    write(shared / "out")
    assert is_new_file(shared / "out")


@pytest.mark.sanitized
def test_another_users_pipe_or_link_to_a_folder_is_refused(write, shared, vault):
    plant("pipe", shared / "pipe")
    assert "a pipe that another user" in write(shared / "pipe", status=1).stderr
    plant("link", shared / "theirs", vault)
    plant("link", shared / "ours", shared / "theirs", owner=0)
    plant("link", shared / "first", vault, owner=0)
    os.link(shared / "first", shared / "second", follow_symlinks=False)
    for name, culprit in [("theirs", "theirs"), ("ours", "theirs"), ("second", "second")]:
        said = write(shared / name / "report.html", status=1).stderr
        assert f"{culprit} is a symbolic link that another user" in said and "; remove it" in said


def test_what_the_user_means_works(write, shared, tmp_path):
    plant("link", shared / "folder", tmp_path, owner=0)
    write(shared / "folder/one")
    plant("link", shared / "under-sudo", tmp_path)
    write(shared / "under-sudo/two", env={**os.environ, "SUDO_UID": str(OTHER)})
    write(f"/proc/{os.getpid()}/root/{tmp_path}/three")
    assert all(is_new_file(tmp_path / name) for name in ("one", "two", "three"))

    plant("link", shared / "standard", Path("/dev/stdout"), owner=0)
    assert write("/dev/stdout").stdout and write(shared / "standard").stdout
    plant("pipe", shared / "pipe", owner=0)
    plant("link", shared / "to-pipe", Path("pipe"), owner=0)
    for name in ("pipe", "to-pipe"):
        with Job("wc", "-c", shared / "pipe") as reader:
            write(shared / name)
            assert int(reader.hear().split()[0]) > 8


def test_a_colleagues_link_is_followed_to_their_own_folder_only(sidelight):
    with tempfile.TemporaryDirectory(dir="/tmp") as name, sidelight.open("rb") as program:
        top = Path(name)
        top.chmod(0o755)
        for owner, status in ((OTHER, 0), (OTHER + 1, 1)):
            (top / str(owner)).mkdir()
            (top / str(owner)).chmod(0o777)
            os.chown(top / str(owner), owner, owner)
            plant("link", top / "link", top / str(owner))
            words = ["stat", "-o", top / "link/out", "--", "true"]
            options = {"user": OTHER + 1, "pass_fds": [program.fileno()], "cwd": top}
            call(f"/proc/self/fd/{program.fileno()}", *words, status=status, **options)
            assert (top / f"{owner}/out").exists() == (status == 0)


@pytest.mark.sanitized
def test_an_earlier_recording_is_kept(write, tmp_path):
    earlier = [slr.HEADER + bytes([number]) for number in range(2)]
    for contents in earlier:
        (tmp_path / "out").write_bytes(contents)
        assert "kept the earlier recording as" in write(tmp_path / "out").stderr
    assert [(tmp_path / f"out.{number}").read_bytes() for number in (1, 2)] == earlier


def test_runs_that_share_a_folder_lose_no_recording(sidelight, tmp_path):
    words = ["run", "--engine", "read", "-o", tmp_path, "--label"]
    script = 'for n in $(seq 12); do "$@" n=$n -- true & done; wait'
    said = call("sh", "-c", script, "sh", sidelight, *words).stderr
    assert "unprofiled" not in said
    found = [slr.read(it).events_of("start")[0].labels["n"] for it in tmp_path.glob("profile.slr*")]
    assert sorted(map(int, found)) == list(range(1, 13))


@pytest.mark.parametrize("kind", ["link", "dangling", "hard", "pipe"])
def test_plants_among_the_folders_files(sidelight, shared, vault, kind):
    """Nobody but we names these, so even what is root's is a plant."""
    for name in NAMES:
        plant(kind, shared / name, vault / name, owner=0)
    with Job("cat") as job, watching(sidelight, shared, "-p", job.pid) as watch:
        for name in NAMES[1:]:
            plant(kind, shared / name, vault / name, owner=0)
        watch.terminate()
        assert watch.wait(PATIENCE) == 0
    assert all(is_new_file(shared / name) for name in NAMES[:3])


def test_a_link_where_the_job_or_rank_goes_is_refused(sidelight, shared, vault):
    labels = ["--label", "job=7", "--label", "rank=2"]
    for path in (shared / "7", shared / "7/2"):
        path.parent.mkdir(exist_ok=True)
        plant("link", path, vault)
        with Job("cat") as job:
            words = ["watch", *labels, "-p", job.pid, "-o", shared / "%j/%r"]
            assert "symbolic link" in call(sidelight, *words, status=1).stderr
        ran = call(sidelight, "run", *labels, "-o", shared / "%j/%r", "--", "echo", "ran")
        assert ran.stdout == "ran\n" and "symbolic link" in ran.stderr
        path.unlink()


def swap(folder, vault):
    """The job may be root, so the link is one that we would follow."""
    moved = folder.rename(folder.with_name("moved"))
    folder.symlink_to(vault)
    return moved


def test_a_folder_that_is_swapped_during_record(sidelight, shared, vault):
    words = ["record", "-f", "speedscope", "-o", shared / "report.html", "--"]
    with Job(sidelight, *words, "sh", "-c", "echo; read line") as record:
        record.hear()
        moved = swap(shared, vault)
        record.tell()
        assert record.wait(PATIENCE) == 0
    assert is_new_file(moved / "report.html")


def test_a_folder_that_is_swapped_before_compaction(sidelight, one_python, shared, vault):
    with Job(sidelight, "run", *OPTIONS, "-o", shared, "--", one_python, "-Sc", RESTLESS) as run:
        run.hear()
        moved = swap(shared, vault)
        run.tell()
        await_compaction(moved / "profile.slr")
        run.tell()
        assert run.wait(PATIENCE) == 0
    assert sorted(os.listdir(moved)) == NAMES[:3]


@pytest.mark.parametrize(("successor", "is_used"), [("mkdir", True), ("ln -s vault", False)])
def test_a_folder_that_the_job_removes(sidelight, tmp_path, vault, successor, is_used):
    script = f"rm -r out; {successor} out"
    said = call(sidelight, "run", "-o", "out", "--", "sh", "-c", script, cwd=tmp_path).stderr
    assert ("report.html shows" in said) == is_used
    assert not is_used or is_new_file(tmp_path / "out/report.html")


@pytest.mark.parametrize("kind", ["swap", "hard", "pipe"])
def test_the_verdict_and_the_termination_log(sidelight, one_python, shared, vault, limited, kind):
    log = shared / ".outcome"
    command = [*limited(100 * MIB).prefix, one_python, "-uc", f"print(); input()\n{HOG}"]
    words = ["run", "-o", shared, "--termination-log", log, "--", *command]
    with Job(sidelight, *words, stderr=subprocess.PIPE) as run:
        run.hear()
        plant("link", shared / "verdict.txt", vault / "verdict.txt")
        if kind == "swap":
            shared = swap(shared, vault)
        else:
            plant(kind, log, vault / log.name)
        run.tell()
        assert run.wait(PATIENCE) == -signal.SIGKILL
        assert (b"cannot write the termination log" in run.stderr.read()) == (kind != "swap")
    assert is_new_file(shared / "verdict.txt") and (
        kind != "swap" or is_new_file(shared / log.name)
    )


def test_the_python_package(package, one_python, shared, vault):
    code = f"""if True:
        import os, sidelight
        with sidelight.profile({str(shared)!r}):
            os.symlink({str(vault / ".outcome")!r}, {str(shared / ".outcome")!r})"""
    call(one_python, "-Bc", code, env={**os.environ, "PYTHONPATH": str(package)})
    assert json.loads((shared / "summary.json").read_text())["outcome"]["kind"] == "returned"


@pytest.mark.parametrize("kind", ["link", "hard", "pipe"])
def test_the_sidecar_uploads_no_plant(package, one_python, shared, vault, kind):
    (shared / "report.html").write_text("the report")
    plant(kind, shared / "summary.json", vault / "summary.json")
    code = f"""if True:
        from sidelight.flyte import _store
        _store._sender = lambda task: lambda file, remote: print(file.read_text())
        _store.upload(_store.Folder(_store.Path({str(shared)!r})), _store.Task("store", False))"""
    said = call(one_python, "-Bc", code, env={"PYTHONPATH": str(package)}, status=1)
    assert said.stdout == "the report\n" and "summary.json" in said.stderr


def test_a_cleaner_and_another_user_cannot_plant_the_library(sidelight, compiled, program, vault):
    """All happens on a /dev/shm of our own, which holds the library and the rings."""
    script = 'echo "$LD_PRELOAD $SIDELIGHT_ALLOC"; read line; cat /proc/self/maps'
    private = 'mount -t tmpfs none /dev/shm; TMPDIR=/dev/shm exec "$@"'
    words = [sidelight, "run", "--alloc", "-o", vault.with_name("out"), "--", "sh", "-c", script]
    names = set()
    for _ in range(2):
        with Job(program("unshare"), "-m", "sh", "-ec", private, "sh", *words) as run:
            library, rings = (Path(f"/proc/{run.pid}/root{it}") for it in run.hear().split())
            names.add(library.name)
            library.parent.rename(library.parent.with_name("cleaned"))
            library.parent.mkdir()
            library.write_bytes(compiled("hazards.c", "-shared", "-fPIC").read_bytes())
            plant("link", rings, vault)
            for path in (library.parent, library):
                os.chown(path, OTHER, OTHER)
            maps = run.communicate(b"\n", PATIENCE)[0].decode()
            assert run.returncode == 0 and "libc" in maps and "libsidelight" not in maps
    assert len(names) == 2
