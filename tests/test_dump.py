"""`dump` on live processes, held against what the target says of itself and against py-spy."""

import contextlib
import json
import os
import pty
import re
import subprocess
from functools import partial

import pytest

from dumps import dump, names
from harness import TARGETS, Job, call, children_of, started, state_of, wait_for

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def test_stacks_are_those_that_python_sees(sidelight, python):
    with started(python, "parked.py") as job:
        for command in ("stay", "move", "move"):
            told = json.loads(job.ask(command))
            job.await_sleep()
            seen = {
                thread["thread_name"]: [
                    [frame["name"], frame["filename"], frame["line"]]
                    for frame in reversed(thread["frames"])
                ]
                for thread in dump(sidelight, "-p", job.pid)
            }
            assert {name: seen[name] for name in told} == told


def test_thread_names_however_they_are_stored(sidelight, python):
    with started(python, "named_threads.py", 160) as job:
        threads = dump(sidelight, "-p", job.pid)
        tids = {int(tid) for tid in os.listdir(f"/proc/{job.pid}/task")}
    assert {str(it["thread_id"]): it["thread_name"] for it in threads} == json.loads(job.greeting)
    assert {thread["os_thread_id"] for thread in threads} == tids


@pytest.mark.serial
def test_a_name_that_keeps_changing_is_never_another_string(sidelight, python):
    with started(python, "restless.py", "rename") as job:
        seen = {dump(sidelight, "-p", job.pid)[0]["thread_name"] for _ in range(30)}
    assert all(re.fullmatch(r"name \d+|MainThread", name) for name in seen), seen


@pytest.mark.max_python(3, 14)
@pytest.mark.with_gil
@pytest.mark.parametrize("flags", ["", "--json", "--full-filenames", "--json --full-filenames"])
def test_output_is_py_spys(sidelight, as_py_spy, python, program, flags):
    with started(python, "waiting.py") as job:
        job.await_sleep()
        theirs = call(program("py-spy"), "dump", "-p", job.pid, *flags.split()).stdout
        job.await_sleep()
        ours = call(as_py_spy, "dump", "-p", job.pid, *flags.split()).stdout
        with_waits = call(sidelight, "dump", "-p", job.pid, *flags.split()).stdout
    assert re.sub(r' +"wait": .*\n|\n(Waiting .*\n)+$', "", with_waits) == theirs
    assert "wait" in ours
    assert ours == theirs


@pytest.mark.serial
def test_a_busy_thread_is_active_and_has_the_gil(sidelight, python):
    with started(python, "spin.py") as job:
        for engine in ("auto", "read"):
            # It gives up the GIL to say that it is ready.
            attempt = partial(call, sidelight, "dump", "-p", job.pid, "--engine", engine)
            text = wait_for(lambda it=attempt: "gil)" in (said := it().stdout) and said, "the GIL")
            assert f'Thread {job.pid} (active+gil): "MainThread"\n' in text
            assert "\n    spin (<string>:" in text


def test_py_spys_name_and_flags(as_py_spy, one_python):
    with started(one_python, "variables.py", "plain") as job:
        job.await_sleep()
        flags = ["--nonblocking", "--type-check", "-jl", f"--pid={job.pid:#x}"]
        (thread,) = json.loads(call(as_py_spy, "d", *flags).stdout)
    assert names(thread)[0] == "values" and names(thread)[1].endswith("method")


def test_a_deep_stack_is_whole_or_marked(sidelight, python):
    code = (
        "import sys; sys.setrecursionlimit(10**5)\n"
        "def down(n): down(n - 1) if n else (print(flush=True), sys.stdin.read())\n"
        "import threading; threading.stack_size(1 << 28)\n"
        "for n in 10000, 20000: threading.Thread(target=down, args=[n], name=str(n)).start()\n"
    )
    with Job(python, "-c", code) as job:
        job.hear(), job.hear()
        job.await_sleep()
        stacks = {it["thread_name"]: names(it) for it in dump(sidelight, "-p", job.pid, "-l")}
    assert stacks["10000"].count("down") == 10001
    assert stacks["20000"][0] == "down" and stacks["20000"][-1] == "<truncated>"


def test_several_pids(sidelight, one_python):
    with started(one_python, "spin.py") as one, started(one_python, "waiting.py") as other:
        threads = dump(sidelight, "-p", one.pid, "-p", other.pid, "-p", one.pid)
    assert [thread["pid"] for thread in threads] == [one.pid] + [other.pid] * 3


def test_subprocesses_pass_over_what_is_not_python(sidelight, one_python):
    child = f"{one_python.path} -u {TARGETS / 'waiting.py'}"
    code = (
        "import subprocess; subprocess.Popen(['sleep', '1000']);"
        f"subprocess.run(['sh', '-c', '{child}; :'])"
    )
    with Job("sh", "-c", '"$0" -c "$1"; :', one_python, code) as job:
        job.hear()
        (parent,) = children_of(job.pid)
        shell = children_of(parent)[1]
        (grandchild,) = children_of(shell)
        threads = dump(sidelight, "-p", job.pid, "-s")
        text = call(sidelight, "dump", "-p", parent, "-s").stdout
    assert [thread["pid"] for thread in threads] == [parent] + [grandchild] * 3
    first, second = text.split("\n\n" + "-" * 80 + "\n")
    assert first.startswith(f"Process {parent}: ") and "Parent Process" not in first
    assert second.splitlines()[0] == f"Process {grandchild}: {child}"
    assert second.splitlines()[2] == f"Parent Process {shell}: sh -c {child}; :"


def test_as_the_child_of_its_target(as_py_spy, one_python):
    """The output is larger than a pipe holds, and the target is the one that drains it."""
    code = (
        "import os, sys, threading\n"
        "for _ in range(200):\n"
        "    threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "print(os.getpid())\n"
        "print(os.popen(f'{sys.argv[1]} dump --pid {os.getpid()} -sjl 2>&1; :').read())\n"
    )
    pid, text = call(one_python, "-c", code, as_py_spy).stdout.split("\n", 1)
    assert len(text) > 1 << 16
    assert [thread["pid"] for thread in json.loads(text)] == [int(pid)] * 201


def test_names_stay_text_on_a_terminal(sidelight, one_python):
    code = (
        "import sys, threading; threading.current_thread().name = 'a\\x1b[2Jb\\nc'\n"
        "def f(value='\\x1b]0;x\\x07'): print(flush=True); sys.stdin.read()\n"
        "f.__code__ = f.__code__.replace(co_filename='\\x9bfile\\u202e'); f()\n"
    )
    with Job(one_python, "-c", code) as job:
        job.hear()
        job.await_sleep()
        master, terminal = pty.openpty()
        command = [sidelight, "dump", "-l", "-p", str(job.pid)]
        subprocess.run(
            command, stdout=terminal, env={**os.environ, "TERM": "xterm", "NO_COLOR": ""}
        )
        os.close(terminal)
        pieces = []
        with contextlib.suppress(OSError):  # A terminal's end of file.
            while piece := os.read(master, 1 << 16):
                pieces.append(piece)
        os.close(master)
    shown = b"".join(pieces).decode()
    assert "\x1b[32mf\x1b[0m" in shown
    plain = re.sub(r"\x1b\[[\d;]+m", "", shown)
    assert all(character.isprintable() or character in "\r\n" for character in plain)
    assert r'"a\x1b[2Jb' in plain and r"file\u202e" in plain and r"\x1b]0;x\x07" in plain


@pytest.mark.min_python(3, 11)
def test_a_broken_stack_is_shown_as_such(sidelight, python):
    with started(python, "broken_stack.py") as job:
        job.await_sleep()
        stacks = {it["thread_name"]: names(it) for it in dump(sidelight, "-p", job.pid)}
    assert stacks == {"MainThread": ["<module>"], "broken": ["<stack could not be read>"]}


def test_uninterruptible_sleep_does_not_hang_us(sidelight, one_python):
    with started(one_python, "stuck.py", "uninterruptible") as job:
        wait_for(lambda: state_of(job.pid) == "D", "state D")
        assert names(dump(sidelight, "-p", job.pid)[-1]) == ["uninterruptible", "<module>"]


def test_a_read_that_never_returns_ends_with_a_message(sidelight, one_python):
    with started(one_python, "stuck.py", "unreadable") as job:
        if job.greeting != "ready":
            pytest.skip("userfaultfd is not permitted")
        job.ask()
        result = wait_for(
            lambda: (it := call(sidelight, "dump", "-p", job.pid, status=None)).returncode and it
        )
        assert (result.returncode, result.stdout) == (1, "")
        assert "gave up after a read was blocked" in result.stderr
        assert job.poll() is None


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["1234"], 2, "name a process with -p PID"),
        (["-p", "x"], 2, "give one process id"),
        (["-p", "1", "-c", "core"], 2, "--pid does not go with --core"),
        (["-s", "-c", "core"], 2, "--subprocesses does not go with --core"),
        (["-p", 2**22 + 1], 1, str(2**22 + 1)),
    ],
)
def test_bad_input(sidelight, arguments, status, words):
    result = call(sidelight, "dump", *arguments, status=status)
    assert words in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_no_python_in_py_spys_words(as_py_spy):
    with Job("sleep", "1000") as job:
        alone = call(as_py_spy, "dump", "-p", job.pid, status=1)
        below = call(as_py_spy, "dump", "-p", job.pid, "-s", status=1)
    assert alone.stderr.startswith("Error: Failed to find python version from target process")
    assert f"No python processes found in process {job.pid} or any of its" in below.stderr


def test_a_full_disk_is_an_error(sidelight, one_python):
    with started(one_python, "waiting.py") as job, open("/dev/full", "w") as full:
        options = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        result = call(sidelight, "dump", "-p", job.pid, status=1, **options)
    assert "cannot write to standard output" in result.stderr
