"""Presses Tab in the real bash, zsh and fish, and looks at the command line that results."""

import os
import pty
import select
import subprocess

import pytest

from test_help import output, read_helps

pytestmark = pytest.mark.parallel

PROMPT = b"ready> "

# The command line, and what to type first. Each loads the script as --help tells users to.
SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile", "-i"],
        "PS1='ready''> '; source <(real completions bash)",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        "PS1='ready''> '; autoload compinit; compinit -Du; source <(real completions zsh)",
    ),
    "zsh-fpath": (
        ["zsh", "-f", "-i"],
        "PS1='ready''> '; real completions zsh > ~/_sidelight; fpath+=(~); "
        "autoload compinit; compinit -Du",
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        "function fish_prompt; printf 'ready''> '; end; real completions fish | source; "
        "set fish_function_path $__fish_data_dir/functions; fish_default_key_bindings",
    ),
}


class Terminal:
    """A shell in which `sidelight` only prints its arguments."""

    def __init__(self, command, home):
        self.master, slave = pty.openpty()
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=home / "work",
            env={"HOME": home, "PATH": f"{home}/bin:{os.environ['PATH']}", "TERM": "vt100"},
        )
        os.close(slave)

    def read_until(self, mark):
        seen = b""
        while not seen.endswith(mark):
            assert select.select([self.master], [], [], 30)[0], f"the shell stopped at {seen!r}"
            seen += os.read(self.master, 1)
            if seen.endswith(b"\x1b[0c"):  # fish 4 waits to hear what the terminal is.
                os.write(self.master, b"\x1b[?1;0c")
        return seen[: -len(mark)]

    def type(self, keys):
        os.write(self.master, keys.encode() + b"\n")

    def complete(self, line):
        self.type(f"sidelight {line}\t")
        self.read_until(b"<<<")
        words = self.read_until(b">>>").decode()
        self.read_until(PROMPT)
        return words.rstrip("/=")

    def close(self):
        self.shell.kill()
        self.shell.wait()
        os.close(self.master)


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, sidelight, program, tmp_path_factory):
    command, first_line = SHELLS[request.param]
    program(command[0])
    home = tmp_path_factory.mktemp("home")
    for folder in ("bin", "work/results", ".local/share/fish/generated_completions"):
        (home / folder).mkdir(parents=True)
    for file in ("recording.slr", "results.txt", "two words.slr"):
        (home / "work" / file).touch()
    (home / "bin/real").symlink_to(sidelight)
    for name in ("sidelight", "train-model"):
        (home / "bin" / name).write_text('#!/bin/sh\necho "<<<$*>>>"\n')
        (home / "bin" / name).chmod(0o755)

    terminal = Terminal(command, home)
    try:
        terminal.type(first_line)
        terminal.read_until(PROMPT)
        yield terminal.complete
    finally:
        terminal.close()


@pytest.fixture(scope="module")
def helps(sidelight):
    return read_helps(sidelight)


def unique_starts(words):
    """Each word without its last letter, where no other starts the same."""
    return [(it[:-1], it) for it in words if sum(other.startswith(it[:-1]) for other in words) == 1]


def test_commands(complete, helps):
    for start, name in unique_starts(helps):
        assert complete(start) == name
    assert complete("help man") == "help manual"
    assert complete("--ver") == "--version"


def test_options(complete, helps):
    for it in helps.values():
        for start, name in unique_starts([option.name for option in it.options]):
            assert complete(f"{it.name} --{start}") == f"{it.name} --{name}"
    assert complete("manual --out") == "manual --out"


def test_values_from_a_list(complete, helps):
    assert complete("report -f ra") == "report -f raw"
    assert complete("report --format=ra") == "report --format=raw"
    assert complete("completions z") == "completions zsh"
    for it in helps.values():
        for option in it.options:
            line = f"{it.name} --{option.name}"
            for start, choice in unique_starts(option.choices):
                assert complete(f"{line} {start}") == f"{line} {choice}"


def test_files(complete):
    assert complete("report rec") == "report recording.slr"
    assert complete("report -f raw tw") == "report -f raw two words.slr"
    assert complete("report -o rec") == "report -o recording.slr"
    assert complete("report --output=rec") == "report --output=recording.slr"
    assert complete("manual rec") == "manual rec"


def test_values_that_are_paths(complete, helps):
    cases = {"DIR": ("re", "results"), "FILE": ("rec", "recording.slr")}
    for it in helps.values():
        for option in it.options:
            if option.value in cases:
                line, (start, whole) = f"{it.name} --{option.name}", cases[option.value]
                assert complete(f"{line} {start}") == f"{line} {whole}"


def test_the_program_to_run(complete, helps):
    for it in helps.values():
        if "COMMAND" not in it.usage:
            assert complete(f"{it.name} -- train-mo") == f"{it.name} -- train-mo"
            continue
        valued = next(f"{it.name} -{o.letter} 50" for o in it.options if o.letter in ("r", "d"))
        for line in (it.name, f"{it.name} --", f"{valued} --", valued):
            assert complete(f"{line} train-mo") == f"{line} train-model"
            assert complete(f"{line} train-model rec") == f"{line} train-model recording.slr"
            assert complete(f"{line} train-model --outp") == f"{line} train-model --outp"


@pytest.mark.sanitized
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_script_parses(sidelight, program, shell):
    script = output(sidelight, "completions", shell)
    assert "report" in script
    assert output(program(shell), "-n", input=script) == ""
