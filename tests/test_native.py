"""--native: one stack from Python through C, with no frame pointers and no debug information."""

import json
import shutil
import signal
import subprocess
from collections import Counter

import pytest

import slr
from harness import (
    PATIENCE,
    TARGETS,
    Job,
    Recorder,
    call,
    count,
    record_until,
    started,
    state_of,
    wait_for,
    with_few,
)

MISSING = "<native frames missing>"
OURS = {"stay", "other_stay", "middle", "outer", "aligned", "handler", "interrupted", "tell_time",
        "descend", "trample", "pool_worker", "main", "leaf_a", "leaf_b"}  # fmt: skip
IN_C = ("c:outer", "c:middle", "c:stay")

every_engine = pytest.mark.parametrize("engine", ["bpf", "perf", "ptrace"])


@pytest.fixture(scope="session")
def built(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    cc = [program("cc"), "-O2", "-fomit-frame-pointer", "-pthread", TARGETS / "layers.c", "-o"]
    subprocess.run([*cc, folder / "layers"], check=True)
    subprocess.run([*cc, folder / "layers.so", "-shared", "-fPIC"], check=True)
    subprocess.run(
        [*cc, folder / "layers.so.other", "-shared", "-fPIC", "-DSTAY=other_stay"], check=True
    )
    return folder


def shape(stack):
    """Python frames, markers and our own C functions: not those of libc, libffi and ctypes."""
    return tuple(
        f"c:{frame.name}" if frame.kind == slr.NATIVE else frame.name
        for frame in stack
        if frame.kind != slr.NATIVE or (frame.name in OURS and "layers" in frame.module)
    )


def shapes(recording):
    found = Counter()
    for sample in recording.samples:
        found[shape(sample.stack)] += sample.count
    return found


def settled(sidelight, folder, job, leaf, *options):
    """The samples of the job once it has reached the leaf."""

    def there(recording):
        """Under `perf`, a thread can get away from its copier on a crowded machine."""
        joined = [it for it in recording.samples if it.names[0] != "<Python frames missing>"]
        return [sample for sample in joined if leaf in shape(sample.stack)]

    options = ["-p", job.pid, "--native", "--idle", "-r", 500, *options]
    enough = record_until(
        sidelight, folder, lambda it: sum(s.count for s in there(it)) >= 20, *options
    )
    return there(enough)


@pytest.mark.parametrize(
    ("activity", "engine"), [("spin", "bpf"), with_few("spin", "ptrace"), ("sleep", "read")]
)
def test_python_and_c_interleave(sidelight, python, built, tmp_path, activity, engine):
    with started(python, "layers.py", built / "layers.so", "sandwich", activity) as job:
        samples = settled(sidelight, tmp_path, job, "c:stay", "--engine", engine)
    expected = ("<module>", "sandwich", "c:outer", "c:middle", "inside", *IN_C)
    assert {shape(sample.stack) for sample in samples} == {expected}
    assert not any("_PyEval" in name or "Py_RunMain" in name for name in samples[0].names)


@pytest.mark.parametrize("renamed", ["_PyEval_EvalFrameDefault", "_PyObject_MakeTpCall"])
def test_the_handlers_of_a_tail_calling_interpreter(
    sidelight, pythons, built, program, tmp_path, renamed
):
    """No package has such a build, so a handler's name goes to the evaluator, or to its callee."""
    python = [it for it in pythons if not it.shared and not it.free_threaded][-1]
    copy = tmp_path / "bin/python"
    copy.parent.mkdir()
    (tmp_path / "lib").symlink_to(python.path.parent.parent / "lib")
    renaming = f"--redefine-sym={renamed}=_TAIL_CALL_CALL.llvm.123456789"
    subprocess.run([program("objcopy"), renaming, python.path, copy], check=True)
    with started(copy, "layers.py", built / "layers.so", "sandwich", "spin") as job:
        plain, whole = (
            settled(sidelight, tmp_path, job, "c:stay", "--engine", "ptrace", *options)
            for options in ([], ["--plumbing"])
        )
    expected = ("<module>", "sandwich", "c:outer", "c:middle", "inside", *IN_C)
    assert {shape(sample.stack) for sample in plain + whole} == {expected}
    assert all(sample.names.count("_TAIL_CALL_CALL") == 2 for sample in whole)
    assert not any("_TAIL_CALL" in name for sample in plain for name in sample.names)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("way", "activity", "expected"),
    [
        ("aligned", "spin", ("c:aligned", *IN_C)),
        ("interrupted", "spin", ("c:interrupted", "c:handler", "c:stay")),
        ("interrupted", "sleep", ("c:interrupted", "c:handler", "c:stay")),
        ("deleted", "spin", ("inside", *IN_C)),
        ("garbage", "spin", (MISSING, "c:trample", "c:stay")),
    ],
)
@every_engine
def test_hard_frames(sidelight, one_python, built, tmp_path, way, activity, expected, engine):
    library = shutil.copy(built / "layers.so", tmp_path)
    with started(one_python, "layers.py", library, way, activity) as job:
        samples = settled(sidelight, tmp_path, job, "c:stay", "--engine", engine)
    assert {shape(sample.stack) for sample in samples} == {("<module>", way, *expected)}


@pytest.mark.sanitized
def test_the_vdso_and_the_plt(sidelight, one_python, built, tmp_path):
    def leaves(recording):
        return {
            s.stack[-1].module.rpartition("/")[2]
            for s in recording.samples
            if "c:tell_time" in shape(s.stack)
        }

    with started(one_python, "layers.py", built / "layers.so", "vdso", "spin") as job:
        settled(sidelight, tmp_path, job, "c:tell_time")
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: count(it) > 1000 and {"[vdso]", "layers.so"} <= leaves(it),
            "-p",
            job.pid,
            "-n",
            "-r",
            2000,
        )
    found = shapes(recording)
    # Where the thread has not stopped in time, there is Python alone.
    assert set(found) - {("<module>", "vdso", MISSING)} == {("<module>", "vdso", "c:tell_time")}
    assert not any(MISSING in sample.names[:-1] for sample in recording.samples)


@pytest.mark.sanitized
@every_engine
def test_a_stack_deeper_than_the_copy_keeps_its_python(
    sidelight, one_python, built, tmp_path, engine
):
    with started(one_python, "layers.py", built / "layers.so", "deep", "spin") as job:
        samples = settled(sidelight, tmp_path, job, "c:stay", "--engine", engine)
    (found,) = {shape(sample.stack) for sample in samples}
    assert found[:3] == ("<module>", "deep", MISSING)
    assert set(found[3:-1]) == {"c:descend"}
    assert 50 < len(found) < 100


@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_a_library_that_takes_anothers_place(sidelight, one_python, built, tmp_path, engine):
    def pairs(recording):
        return Counter(
            {(it[2], it[-1]): n for it, n in shapes(recording).items() if it and "stay" in it[-1]}
        )

    with started(one_python, "layers.py", built / "layers.so", "alternating", "spin") as job:
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: sum(pairs(it).values()) > 500,
            "-p",
            job.pid,
            *("-n", "-r", 1000, "--engine", engine),
        )
    found = pairs(recording)
    # One that is new to us can have been replaced between the copy and our first look at it.
    assert found["first", "c:stay"] + found["second", "c:other_stay"] > 0.99 * found.total()
    assert min(found["first", "c:stay"], found["second", "c:other_stay"]) > 100


@pytest.mark.few
def test_no_impossible_stack_under_ptrace(sidelight, python, built, tmp_path):
    def leaves(recording):
        return Counter(
            {it[2:]: n for it, n in shapes(recording).items() if it and "leaf" in it[-1]}
        )

    with started(python, "layers.py", built / "layers.so", "chains", "spin") as job:
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: leaves(it).total() > 1000,
            *("-p", job.pid, "-n", "-r", 2000, "--engine", "ptrace"),
        )
    found = leaves(recording)
    assert set(found) == {("a", "c:leaf_a"), ("b", "c:leaf_b")}
    assert 0.65 < found["a", "c:leaf_a"] / found.total() < 0.85


@pytest.mark.sanitized
@pytest.mark.parametrize("activity", ["spin", "sleep"])
def test_threads_and_programs_without_python(sidelight, one_python, built, tmp_path, activity):
    with started(one_python, "layers.py", built / "layers.so", "pool", activity) as job:
        samples = settled(sidelight, tmp_path, job, "c:stay")
    assert {(it.labels["thread"], shape(it.stack)) for it in samples} == {
        ("pool", ("c:pool_worker", *IN_C))
    }
    with Job(built / "layers", activity) as job:
        job.hear()
        samples = settled(sidelight, tmp_path, job, "c:stay")
        assert "No Python" in call(sidelight, "dump", "-n", "-p", job.pid).stdout
    assert {(it.names[0], shape(it.stack)) for it in samples} == {("_start", ("c:main", *IN_C))}


@every_engine
def test_python_frames_never_go_missing_unmarked(sidelight, one_python, built, tmp_path, engine):
    def in_python(recording):
        wanted = {"called_back", "_PyEval_EvalFrameDefault"}
        return [it for it in recording.samples if wanted & set(it.names)]

    with started(one_python, "layers.py", built / "layers.so", "callbacks", "spin") as job:
        options = ["-p", job.pid, "-n", "-r", 1000, "--engine", engine]
        recording = record_until(sidelight, tmp_path, lambda it: len(in_python(it)) > 100, *options)
    for sample in in_python(recording):
        assert "called_back" in sample.names or sample.names[0] == "<Python frames missing>"


@pytest.mark.few
def test_plumbing_on_request(sidelight, python, built, tmp_path):
    with started(python, "layers.py", built / "layers.so", "sandwich", "spin") as job:
        (names,) = {
            tuple(frame.name for frame in it.stack[:-1] if not frame.flags & slr.INLINED)
            for it in settled(sidelight, tmp_path, job, "c:stay", "--plumbing")
        }
    assert "__libc_start_main" in names[:3]
    assert "_PyEval_EvalFrameDefault" in names[: names.index("<module>")]
    assert MISSING not in names


@pytest.mark.sanitized
def test_dump_and_top(sidelight, one_python, built):
    with started(one_python, "layers.py", built / "layers.so", "sandwich", "spin") as job:
        text = wait_for(
            lambda: "stay" in (it := call(sidelight, "dump", "-n", "-p", job.pid).stdout) and it
        )
        (thread,) = wait_for(
            lambda: (
                "stay" in (it := call(sidelight, "dump", "-nlj", "-p", job.pid).stdout)
                and json.loads(it)
            )
        )
        with Job(sidelight, "top", "-n", "-p", job.pid, "--delay", 0.2) as top:
            assert any(top.hear().endswith("  stay (layers.so)") for _ in range(200))
    assert "    stay (layers.so)\n    middle (layers.so)\n    outer (layers.so)\n" in text
    leaf = thread["frames"][0]
    assert (leaf["name"], leaf["module"], leaf["is_entry"]) == (
        "stay",
        str(built / "layers.so"),
        True,
    )
    assert [it["name"] for it in thread["frames"] if not it["module"]] == [
        "inside",
        "sandwich",
        "<module>",
    ]


def ptrace_calls(program, sidelight, tmp_path, job, *options):
    trace = [program("strace"), "-f", "-o", tmp_path / "trace", "-e", "ptrace", sidelight]
    output = call(
        *trace, "record", "-i", "-d", 0.3, "-f", "raw", "-o", "-", "-p", job.pid, *options
    ).stdout
    return (tmp_path / "trace").read_text().count("PTRACE_SEIZE"), output


def test_only_running_threads_are_stopped_and_only_on_request(
    sidelight, one_python, built, program, tmp_path
):
    with started(one_python, "layers.py", built / "layers.so", "inside", "sleep") as job:
        job.await_sleep()
        stops, output = ptrace_calls(program, sidelight, tmp_path, job, "-n", "--engine", "ptrace")
        assert (stops, "stay (layers.so)" in output) == (0, True)
    with started(one_python, "layers.py", built / "layers.so", "inside", "spin") as job:
        assert ptrace_calls(program, sidelight, tmp_path, job, "-n", "--engine", "ptrace")[0] > 0
        assert ptrace_calls(program, sidelight, tmp_path, job)[0] == 0
        stops, output = ptrace_calls(program, sidelight, tmp_path, job, "-n", "--engine", "preempt")
        assert (stops, f";{MISSING} " in output) == (0, True)


def test_a_job_under_a_debugger_gives_python_and_the_reason(
    sidelight, one_python, built, program, tmp_path
):
    with (
        started(one_python, "layers.py", built / "layers.so", "inside", "spin") as job,
        Job(program("strace"), "-p", job.pid, stderr=subprocess.STDOUT) as tracer,
    ):
        assert "attached" in tracer.hear()
        recording = record_until(sidelight, tmp_path, 20, "-p", job.pid, "-n", "--engine", "ptrace")
    assert shapes(recording).most_common(1)[0][0] == ("<module>", "inside", MISSING)
    assert any("another tracer" in it.attributes.get("text", "") for it in recording.events)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_our_death_loses_no_signal_and_leaves_nothing_stopped(
    sidelight, one_python, tmp_path, number
):
    code = (
        "import signal, sys, threading\n"
        "got, done = [], threading.Event()\n"
        "signal.signal(signal.SIGRTMIN, lambda *_: got.append(1))\n"
        "threading.Thread(target=lambda: (input(), done.set())).start()\n"
        "print('ready')\n"
        "while not done.is_set():\n"
        "    signal.raise_signal(signal.SIGRTMIN)\n"
        "    got.pop()\n"
    )
    with Job(one_python, "-u", "-c", code) as job:
        job.hear()
        for _ in range(6):
            with Recorder(
                sidelight, tmp_path, "-p", job.pid, "-n", "-r", 20000, "--engine", "ptrace"
            ) as recorder:
                recorder.until(count)
                recorder.send_signal(number)
                recorder.wait(PATIENCE)
            assert state_of(job.pid) in "RSD"
        job.tell()
        assert job.wait(PATIENCE) == 0


def test_epoll_wait_is_restarted(sidelight, one_python, tmp_path):
    code = (
        "import ctypes, select, time\n"
        "wait, poller, room = ctypes.CDLL(None).epoll_wait, select.epoll(), bytes(64)\n"
        "print('ready')\n"
        "while wait(poller.fileno(), room, 1, 1) == 0:\n"
        "    end = time.monotonic() + 0.0002\n"
        "    while time.monotonic() < end: pass\n"
    )
    with Job(one_python, "-u", "-c", code) as job:
        job.hear()
        record_until(sidelight, tmp_path, 1000, "-p", job.pid, "--engine", "ptrace", "-r", 10000)
        assert job.poll() is None


@every_engine
def test_run_follows_exec_and_exit(sidelight, one_python, tmp_path, engine):
    code = (
        "import os, sys, threading, time\n"
        "def spin():\n"
        "    left = int(sys.argv[2])\n"
        "    end = time.thread_time() + (0.02 if left else 1)\n"
        "    while time.thread_time() < end: pass\n"
        "    if not left: os._exit(7)\n"
        "    os.execv(sys.executable, [sys.executable, '-c', *sys.argv[1:2] * 2, str(left - 1)])\n"
        "threading.Thread(target=spin).start()\n"
    )
    result = call(
        sidelight,
        *("run", "-n", "-r", 5000, "--engine", engine),
        "-o",
        tmp_path,
        "--",
        one_python,
        "-c",
        code,
        code,
        20,
        status=7,
    )
    assert ("stopping running threads with ptrace" in result.stderr) == (engine == "ptrace")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["engine"], summary["outcome"]["exit_code"]) == (engine, 7)
    assert any("spin" in names for names in slr.read(tmp_path / "profile.slr").stacks())
