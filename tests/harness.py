"""Starts the programs in tests/targets, and runs the executable on them."""

import contextlib
import functools
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

import slr

TARGETS = Path(__file__).resolve().parent / "targets"
PATIENCE = 60  # Seconds. It only bounds a test that is failing.


def wait_for(condition, what="the condition"):
    """Returns condition()'s first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def state_of(pid, tid=None):
    """R, S, D, T, Z and so on, or None if there is no such process."""
    try:
        stat = Path(f"/proc/{pid}/task/{tid or pid}/stat").read_text(errors="replace")
        return stat.rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def sleepers_of(pid):
    """For each thread, how often it has left a CPU, or None if it is not asleep."""
    found = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        found[task.name] = None
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = (task / "status").read_bytes()
            if not re.search(rb"^State:\s+[RD]", status, re.MULTILINE):
                found[task.name] = re.findall(rb"ctxt_switches:\s+(\d+)", status)
    return found


def await_sleep(pid, busy=0):
    """Waits until all but `busy` threads have come to rest. One that waits for the GIL is asleep
    too, but wakes every 5 ms."""

    def at_rest():
        before = sleepers_of(pid)
        time.sleep(0.012)
        moving = [tid for tid, it in sleepers_of(pid).items() if not it or it != before.get(tid)]
        return len(moving) <= busy

    wait_for(at_rest, "sleep")


class Job(subprocess.Popen):
    """A process in a group of its own, which is killed on leaving `with`. It talks in lines."""

    def __init__(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        words = [os.fspath(w) if isinstance(w, os.PathLike) else str(w) for w in command]
        super().__init__(words, start_new_session=True, **{**pipes, **options})

    def __exit__(self, *exception):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*exception)

    def hear(self):
        assert select.select([self.stdout], [], [], PATIENCE)[0], "the job said nothing"
        line = self.stdout.readline()
        assert line, "the job closed its output"
        return line.decode().rstrip("\n")

    def tell(self, line=""):
        self.stdin.write(f"{line}\n".encode())

    def ask(self, line=""):
        self.tell(line)
        return self.hear()

    def await_sleep(self, busy=0):
        await_sleep(self.pid, busy)


@contextlib.contextmanager
def started(python, target, *arguments, **options):
    """Runs tests/targets/TARGET until it has printed its first line, which is `job.greeting`."""
    with Job(python, "-u", TARGETS / target, *arguments, **options) as job:
        job.greeting = job.hear()
        yield job


def call(sidelight, *arguments, status=0, **options):
    """Runs the executable to its end. `status` is the one expected, or None for any."""
    words = [os.fspath(w) if isinstance(w, os.PathLike) else str(w) for w in arguments]
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, **options}
    result = subprocess.run([sidelight, *words], timeout=PATIENCE * 2, check=False, **options)
    assert status is None or result.returncode == status, result.stderr
    return result


def record(sidelight, folder, *arguments):
    """`sidelight record` into a .slr file, read back."""
    path = folder / "recorded.slr"
    path.unlink(missing_ok=True)
    call(sidelight, "record", "-o", path, *arguments)
    return slr.read(path)


# A test looks far more often than the recorder writes, and parsing takes a CPU from the job.
parse_once = functools.lru_cache(maxsize=1)(slr.parse)


def recorded_so_far(path):
    """A .slr file that is being written, or has yet to be begun."""
    begun = path.exists() and path.stat().st_size >= len(slr.HEADER)
    return parse_once(path.read_bytes()) if begun else slr.Recording()


class Recorder(Job):
    """`sidelight record` in the background, for tests that wait until it has seen enough."""

    def __init__(self, sidelight, folder, *arguments, **options):
        self.path = folder / "growing.slr"
        self.path.unlink(missing_ok=True)
        options = {"stderr": subprocess.PIPE, **options}
        super().__init__(sidelight, "record", "-o", self.path, *arguments, **options)

    def so_far(self):
        return recorded_so_far(self.path)

    def until(self, condition):
        """Waits until the recording so far meets the condition."""

        def met():
            ended = self.poll() is not None
            if condition(self.so_far()):
                return True
            assert not ended, self.stderr.read().decode()
            time.sleep(0.05)
            return False

        wait_for(met, "samples")

    def finish(self):
        self.send_signal(signal.SIGINT)
        assert self.wait(PATIENCE) == 0, self.stderr.read().decode()
        return slr.read(self.path)


def count(recording, flags=0):
    return sum(recording.stacks(flags).values())


def record_until(sidelight, folder, condition, *arguments):
    """Records until the condition holds; a number asks for that many samples."""
    wanted = condition if callable(condition) else lambda so_far: count(so_far) >= condition
    with Recorder(sidelight, folder, *arguments) as recorder:
        recorder.until(wanted)
        return recorder.finish()


def with_few(*values):
    """A parameter that only a few of the interpreters are tested with."""
    return pytest.param(*values, marks=pytest.mark.few)
