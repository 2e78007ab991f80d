"""`top`, in a real terminal and without one."""

import contextlib
import os
import re
import shlex
import signal
import subprocess

import pytest

from harness import PATIENCE, TARGETS, Job, call, started, wait_for

ROW = re.compile(r" *([\d.]+)% +([\d.]+)% +([\d.]+)s +([\d.]+)s  (.*)")
HOSTILE = "\x1b]0;title\x07\x1b[31m\n函数"


class Terminal:
    """A shell in tmux, on a socket of its own."""

    def __init__(self, tmux, folder):
        self.command = [tmux, "-u", "-f", "/dev/null", "-S", folder / "tmux"]

    def tmux(self, *words):
        return subprocess.check_output([*self.command, *words], text=True)

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def run(self, *words):
        self.type(shlex.join(map(str, words)), "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def showing(self, condition):
        """Waits for a screen that holds the text or meets the condition, and returns it."""
        check = condition if callable(condition) else lambda screen: condition in screen
        try:
            return wait_for(lambda: check(screen := self.screen()) and screen, condition)
        finally:
            print(self.screen())


@pytest.fixture
def terminal(program, tmp_path):
    terminal = Terminal(program("tmux"), tmp_path)
    terminal.tmux("new-session", "-d", "-x", "100", "-y", "24", "PS1='$ ' bash --norc --noediting")
    terminal.showing("$")
    yield terminal
    terminal.tmux("kill-server")


def rows(screen):
    found = (ROW.fullmatch(line) for line in screen.splitlines())
    return [(*map(float, match.groups()[:4]), match[5]) for match in found if match]


def total(screen):
    found = re.search(r"Total Samples (\d+)", screen)
    return int(found[1]) if found else 0


def sorted_by(column):
    def check(screen):
        values = [row[column] for row in rows(screen)]
        return len(values) > 10 and values == sorted(values, reverse=True)

    return check


@contextlib.contextmanager
def chains_in_top(terminal, sidelight, python):
    with started(python, "two_chains.py") as job:
        terminal.run(
            "env",
            "TERMINFO=/nowhere",
            "TERM=unknown",
            sidelight,
            "top",
            "-p",
            job.pid,
            "-r",
            500,
            "--delay",
            0.3,
        )
        terminal.showing(lambda screen: total(screen) > 200 and "a13 (chains.py)" in screen)
        yield job


def test_the_header_and_the_keys(terminal, sidelight, one_python):
    with chains_in_top(terminal, sidelight, one_python):
        screen = terminal.showing(sorted_by(2))
        lines = screen.splitlines()
        assert re.fullmatch(r"Collecting samples from '.*' \(python v3\.\d+\.\d+\)", lines[0])
        assert re.match(r"Total Samples \d+", lines[1])
        assert re.fullmatch(r"GIL: [\d.]+%, Active: [\d.]+%, Threads: 1", lines[2])
        assert " ".join(lines[4].split()) == "%Own %Total OwnTime TotalTime Function (filename)"
        assert rows(screen)[0][4] == "a13 (chains.py)"

        for column in (1, 0, 3, 2):
            terminal.type(str(column + 1))
            terminal.showing(
                lambda s, c=column: sorted_by(c)(s) and rows(s)[0][4].startswith("a13") != c % 2
            )
        terminal.type("L")
        assert "Function (filename:line)" in terminal.showing("a13 (chains.py:2)")
        terminal.type("?")
        terminal.showing("Reset the figures")
        terminal.type("X")
        terminal.showing("Press Q to quit")

        terminal.showing(lambda screen: total(screen) > 1000)
        terminal.type("R")
        terminal.showing(lambda screen: 0 < total(screen) < 1000)


def test_resizing(terminal, sidelight, one_python):
    with chains_in_top(terminal, sidelight, one_python):
        terminal.tmux("resize-window", "-x", "46", "-y", "9")
        screen = terminal.showing(
            lambda s: len(rows(s)) == 3 and s.splitlines()[-1].startswith("Press")
        )
        assert rows(screen)[0][4] == "a13 (ch…"
        terminal.tmux("resize-window", "-x", "3", "-y", "2")
        terminal.showing("Co…\nTo…")
        terminal.tmux("resize-window", "-x", "120", "-y", "50")
        terminal.showing(lambda screen: len(rows(screen)) > 20)


@pytest.mark.parametrize("key", ["q", "C-c", "C-z"])
def test_the_terminal_is_given_back(terminal, sidelight, one_python, key):
    terminal.run("echo", "earlier")
    terminal.showing("\nearlier\n$")
    with chains_in_top(terminal, sidelight, one_python):
        terminal.type(key)
        screen = terminal.showing(lambda it: "\nearlier\n" in it and it.rstrip().endswith("$"))
        assert "%Own" not in screen
        terminal.type("echo $(stty -a | grep -cE ' icanon.* echo ') $((6 * 7))", "Enter")
        assert "stty -a" in terminal.showing("1 42\n")
        if key == "C-z":
            terminal.run("fg")
            terminal.showing("a13 (chains.py)")


def test_a_launched_commands_output_comes_at_the_end(terminal, sidelight, one_python):
    code = "import time\nprint('said' * 2)\nwhile time.process_time() < 0.5: pass\nexit(3)"
    terminal.run(sidelight, "top", "--delay", 0.1, "--", one_python.path, "-c", code)
    terminal.showing("saidsaid")
    screen = terminal.tmux("capture-pane", "-p", "-S", "-")
    assert re.search(r"<module> \(<string>\).*process \d+ ended\nsaidsaid", screen, re.DOTALL)
    terminal.type("echo status $?", "Enter")
    terminal.showing("status 3")


def test_names_stay_text(terminal, sidelight, one_python):
    code = (
        "def f():\n while True: pass\n"
        f"names = dict.fromkeys({{'co_name', 'co_qualname'}} & set(dir(f.__code__)), {HOSTILE!r})\n"
        "f.__code__ = f.__code__.replace(**names); f()"
    )
    with Job(one_python, "-c", code) as job:
        terminal.run(sidelight, "top", "-p", job.pid, "--delay", 0.1)
        terminal.showing(r"\x1b]0;title\x07\x1b[31m\x0a函数 (<string>)")
        assert terminal.tmux("display", "-p", "#{pane_title}") != "title\n"


def third_snapshot(top):
    lines = []
    while sum(line.startswith("Collecting") for line in lines) < 4:
        lines.append(top.hear())
    return "\n".join(lines).split("Collecting")[3]


@pytest.mark.sanitized
def test_plain_snapshots_without_a_terminal(sidelight, one_python):
    with started(one_python, "activities.py", "sleep", "sleep") as job:
        job.await_sleep()
        options = ["-p", job.pid, "--idle", "-s", "--delay", 0.2]
        with Job(sidelight, "top", *options, stderr=subprocess.PIPE) as top:
            snapshot = third_snapshot(top)
            job.kill()
            assert top.wait(PATIENCE) == 0
            assert top.stderr.read().decode() == f"sidelight: process {job.pid} ended\n"
    assert "\x1b" not in snapshot
    assert "and subprocesses\n" in snapshot
    assert "GIL: 0.00%, Active: 0.00%, Threads: 3, Processes 1\n" in snapshot
    table = {row[4]: row for row in rows(snapshot)}
    assert table["sleep (activities.py)"][:2] == (200, 200)
    assert table["sleep (activities.py)"][2] == pytest.approx(2 * total(snapshot) / 100, abs=0.05)
    assert next(row[:2] for name, row in table.items() if "_bootstrap_inner" in name) == (0, 200)


def test_recursion_counts_once(sidelight, one_python):
    with started(one_python, "recursion.py", 50, "sleep") as job:
        job.await_sleep()
        with Job(sidelight, "top", "-p", job.pid, "-i", "--delay", 0.2) as top:
            snapshot = third_snapshot(top)
    assert [row[:2] for row in rows(snapshot) if row[4].startswith("descend")] == [(0, 100)]


def test_it_ends_when_nobody_reads(sidelight, one_python):
    with (
        started(one_python, "spin.py") as job,
        Job(sidelight, "top", "-p", job.pid, "--delay", 0.05) as top,
    ):
        top.hear()
        top.stdout.close()
        assert top.wait(PATIENCE) == 0


HOLDING = TARGETS / "holding.py"
SIZE = r" +([\d.]+ \w*B)"


def sizes(screen, function):
    """A function's four figures, and what follows its name."""
    found = re.search(rf"^{SIZE * 4}  {function} \(holding.py\)(.*)$", screen, re.MULTILINE)
    return found.groups() if found else ()


def test_live_allocations(terminal, sidelight, one_python):
    hoard = ("0 B", "0 B", "100 MiB", "100 MiB", "")
    reserve = ("0 B", "0 B", "1.0 GiB", "1.0 GiB", " [1.0 GiB untouched]")
    process = re.compile(rf"^ +(\d+){SIZE} +1.1 GiB  ", re.MULTILINE)

    def has_settled(screen):
        shown = sizes(screen, "hoard"), sizes(screen, "reserve")
        return shown == (hoard, reserve) and process.search(screen)

    terminal.tmux("resize-window", "-x", "200", "-y", "50")
    job = [one_python.path, "-IS", HOLDING]
    terminal.run(sidelight, "top", "--alloc-python", "--delay", 0.1, "--", *job)
    screen = terminal.showing(has_settled)
    assert "Heap: 1.1 GiB (estimated)" in screen and "150 MiB" not in sizes(screen, "spike")
    terminal.type("M")
    terminal.showing("OwnTime")
    terminal.type("M")
    terminal.showing("OwnLive")
    pid = int(process.search(screen)[1])
    os.kill(pid, signal.SIGUSR1)
    assert sizes(terminal.showing(f"process {pid} ended"), "hoard")[2:] == hoard[2:]


def test_resident_growth(sidelight, one_python):
    with (
        Job(one_python, "-IS", HOLDING, "nibble") as job,
        Job(sidelight, "top", "--memory", "-p", int(job.hear()), "--delay", 0.1) as top,
    ):
        wait_for(lambda: re.match(rf" +{job.pid} +1\d\d MiB  ", top.hear()), "the process")
        job.send_signal(signal.SIGUSR1)
        gain = wait_for(lambda: sizes(top.hear(), "<module>"), "growth")[3]
        assert gain != "0 B"


def test_alloc_needs_a_command(sidelight):
    done = call(sidelight, "top", "--alloc", "-p", os.getpid(), status=2)
    assert "-- COMMAND, or use --memory" in done.stderr
