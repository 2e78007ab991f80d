"""--help and the man page. The commands are read from the executable, so a new one is covered."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

import pytest

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


@dataclass
class Option:
    letter: str
    name: str
    value: str
    text: str

    @property
    def choices(self):
        listed = re.search(r": ([\w-]+(?:, [\w-]+)+)$", self.text)
        return listed[1].split(", ") if listed else []


@dataclass
class Help:
    name: str
    text: str
    usage: str
    description: str
    options: list
    examples: list


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def flat(text):
    return " ".join(text.split())


def read_help(sidelight, name):
    text = output(sidelight, name, "--help")
    usage, description, options, examples = re.fullmatch(
        rf"Usage: sidelight {name} ?(.*?)\n\n(.*)\nOptions:\n(.*)\nExamples:\n(.*)", text, re.DOTALL
    ).groups()
    entry = r"^  (?:-(\w), |    )--([\w-]+)(?:\[=[A-Z]+\])?"
    entry += r"(?: ([A-Z]\S*)(?= {2}| [A-Z]|\n))?(.*(?:\n {26}.*)*)"
    parsed = [Option(*it[:3], flat(it[3])) for it in re.findall(entry, options, re.MULTILINE)]
    return Help(name, text, usage, description, parsed, [it[2:] for it in examples.splitlines()])


def read_helps(sidelight):
    listing = re.search(r"Commands:\n(.*?)\n\n", output(sidelight, "--help"), re.DOTALL)[1]
    helps = {it: read_help(sidelight, it) for it in re.findall(r"^  (\S+)", listing, re.MULTILINE)}
    assert {"report", "completions", "manual"} <= helps.keys()
    return helps


@pytest.fixture(scope="module")
def helps(sidelight):
    return read_helps(sidelight)


def own_words(example, name):
    """What an example passes to the command, as far as the shell's next operator or `--`."""
    _, found, rest = example.partition(f"sidelight {name}")
    if not found or example.startswith("#"):
        return None
    return shlex.split(re.split(r" -- |[|>)&;#]|\\$", rest)[0])


def test_every_command_has_examples_that_use_only_its_own_options(helps):
    for it in helps.values():
        calls = [own_words(example, it.name) for example in it.examples]
        calls = [words for words in calls if words is not None]
        assert calls, f"{it.name} has no example"
        names = {option.name for option in it.options}
        letters = {option.letter for option in it.options}
        for word in (word for words in calls for word in words):
            if word.startswith("--"):
                assert word[2:].partition("=")[0] in names, it.name
            elif re.match(r"-[a-zA-Z]", word):
                assert word[1] in letters, it.name


def test_the_ways_to_ask_for_help_agree(sidelight, helps):
    for it in helps.values():
        assert output(sidelight, "help", it.name) == output(sidelight, it.name, "-h") == it.text


def test_no_command_has_an_option_twice(helps):
    for it in helps.values():
        names = [option.name for option in it.options]
        names += [option.letter for option in it.options if option.letter]
        assert len(names) == len(set(names)), it.name


@pytest.fixture(scope="module")
def man_page(sidelight, program):
    """As the real man shows it. Any warning of the formatter's fails."""
    man = program("man")
    if b"This system has been minimized" in man.read_bytes():
        pytest.skip("this minimized Ubuntu has a stand-in for man; run `unminimize`")
    return output(
        *(man, "--warnings=w", "--local-file", "-"),
        input=output(sidelight, "manual"),
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "120"},
    )


def test_man_page_has_the_usual_sections_and_the_version(sidelight, man_page):
    headings = re.findall(r"^[A-Z][A-Z ]+$", man_page, re.MULTILINE)
    assert headings == ["NAME", "SYNOPSIS", "DESCRIPTION", "COMMANDS", "EXIT STATUS"]
    assert output(sidelight, "--version").split()[1] in man_page.splitlines()[-1]


def test_man_page_says_all_that_help_does(helps, man_page):
    for it in helps.values():
        section = re.search(
            rf"^   {it.name}\n(.*?)^ {{0,3}}\S", man_page, re.DOTALL | re.MULTILINE
        )[1]
        assert flat(it.description.replace("`", "")) in flat(section)
        for option in it.options[:-1]:
            words = f"--{option.name} {option.value} {option.text}".replace("`", "")
            assert flat(words) in flat(re.sub(r"\[=[A-Z]+\]", "", section))
        assert set(it.examples) <= {line.strip() for line in section.splitlines()}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["completions"], "completions needs one shell; give bash, zsh or fish"),
        (["completions", "zsh", "fish"], "completions needs one shell; give bash, zsh or fish"),
        (["completions", "csh"], 'there are no completions for "csh"; give bash, zsh or fish'),
        (["manual", "run"], 'manual takes no operand; leave out "run"'),
    ],
)
def test_wrong_usage_gets_one_line(sidelight, words, message):
    done = subprocess.run([sidelight, *words], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"sidelight: {message}\n")


@pytest.mark.parametrize("words", [["manual"], ["completions", "fish"], ["--help"]])
def test_a_full_disk_is_reported(sidelight, words):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([sidelight, *words], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1
    assert b"cannot write to standard output" in done.stderr
