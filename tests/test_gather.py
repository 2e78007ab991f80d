"""What two real nodes cannot show: a thousand of them, and answers that are damaged. Scripts stand
in for Slurm's commands, and replay what a real remote end has sent."""

import json
import os
import re
import subprocess

import pytest

from harness import PATIENCE, Job, call, children_of, started, state_of, wait_for

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

SQUEUE = """case "$*" in *--steps*) ;; *) echo "7|7|RUNNING|$(id -u)|me|n1|all|None" ;; esac"""
# As with the real one, a step with a dead node in it gives nothing.
SRUN = """for word; do
  case $word in --nodelist=*) nodes=$(echo "${word#*=}" | tr , ' ') ;; esac
done
echo "$nodes" >>steps
for node in $nodes; do [ -e "$node.dead" ] && echo "srun: error: launch failed" >&2 && exit 1; done
exec cat $nodes"""


def remote(sidelight, *arguments):
    return Job(sidelight, *arguments, "--gathered=NAME", stderr=subprocess.DEVNULL)


def read_to_end_line(end):
    lines = [end.stdout.readline()]
    while lines[-1] and not lines[-1].startswith(b"@sidelight e "):
        lines.append(end.stdout.readline())
    return b"".join(lines)


@pytest.fixture
def sleeper(one_python):
    with started(one_python, "lockstep.py", "hung") as job:
        job.await_sleep()
        yield job


class Replay:
    def __init__(self, sidelight, folder):
        self.sidelight, self.folder = sidelight, folder
        for name, script in [("squeue", SQUEUE), ("scontrol", "cat nodes"), ("srun", SRUN)]:
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    def answer(self, *arguments):
        with remote(self.sidelight, *arguments) as end:
            return read_to_end_line(end)

    def call(self, answers, *arguments, status):
        names = [f"n{number}" for number in range(1, len(answers) + 1)]
        (self.folder / "nodes").write_text("\n".join(names))
        for name, answer in zip(names, answers, strict=True):
            path = self.folder / (name if answer is not None else f"{name}.dead")
            path.write_bytes((answer or b"").replace(b" NAME ", f" {name} ".encode()))
        env = {**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}"}
        words = [*arguments, "--slurm-job", 7]
        return call(self.sidelight, *words, status=status, env=env, cwd=self.folder)


@pytest.fixture
def replay(sidelight, tmp_path):
    return Replay(sidelight, tmp_path)


def test_a_thousand_nodes_of_which_two_are_dead(replay, sleeper):
    answers = [replay.answer("dump", "-p", sleeper.pid, "--group=0.1")] * 1000
    answers[16] = answers[499] = None
    result = replay.call(answers, "dump", "--group", "--json", status=1)
    assert result.stderr.startswith(
        "sidelight: warning: nodes n17,n500 did not answer: srun: error"
    )
    seen = json.loads(result.stdout)
    assert seen["unanswered"] == ["n17", "n500"]
    (group,) = seen["stack_groups"]
    assert group["workers"] == [f"n{n}:{sleeper.pid}" for n in range(1, 1001) if n not in (17, 500)]
    sizes = [len(line.split()) for line in (replay.folder / "steps").read_text().splitlines()]
    assert sorted(sizes) == [1] * 32 + [8] + [16] * 62


def test_damaged_answers_spoil_no_other(replay, sleeper):
    good = replay.answer("dump", "-p", sleeper.pid, "--locals")
    start, *middle, end = good.splitlines(keepends=True)
    answers = [
        b"Welcome to the cluster\nno newline: " + good,
        b"".join([start, *middle[:-1], end]),
        b"".join([start, *middle]),
        start + b"@sidelight d NAME \x01\xff\xff\xff\n@sidelight e NAME 0 4\n",
        b"@sidelight s NAME 999\n",
        start + b"@sidelight m NAME sidelight: \x1b[2Jnot permitted\n@sidelight e NAME 1 0\n",
        b"",
    ]
    result = replay.call(answers, "dump", "--locals", status=1)
    local = call(replay.sidelight, "dump", "-p", sleeper.pid, "--locals").stdout
    assert result.stdout == "On node n1\n" + local
    assert re.findall(r"warning: nodes? (\S+) did not answer: (.*)", result.stderr) == [
        ("n2", "a part of the answer was lost on the way"),
        ("n3,n7", "srun ended with status 0"),
        ("n4", "the dump is damaged"),
        ("n5", "the Sidelight there is of another release; install this one"),
        ("n6", r"\x1b[2Jnot permitted"),
    ]


def test_tasks_travel_too(replay, one_python):
    script = (
        "import asyncio\n"
        "async def main():\n"
        " asyncio.get_running_loop().call_later(0.01, print, 'ready')\n"
        " await asyncio.gather(asyncio.sleep(1e6), asyncio.sleep(1e6))\n"
        "asyncio.run(main())"
    )
    with Job(one_python, "-uc", script) as job:
        job.hear()
        job.await_sleep()
        words = ["dump", "--async", "--locals"]
        far = replay.call([replay.answer(*words, "-p", job.pid)], *words, status=0).stdout
        assert far == "On node n1\n" + call(replay.sidelight, *words, "-p", job.pid).stdout
        assert "awaits gather of task" in far


@pytest.mark.parametrize("command", [["record", "-i", "-fslr", "-o-"], ["dump", "--group=3600"]])
@pytest.mark.parametrize("loss", ["closed", "silent", "deaf"])
def test_the_remote_end_finishes_when_nobody_listens(sidelight, sleeper, command, loss):
    with remote(sidelight, *command, "-p", sleeper.pid) as end:
        assert end.stdout.readline() == b"@sidelight s NAME 1\n"
        (child,) = children_of(end.pid)
        if loss == "silent":
            end.stdin.write(b"\x01")  # The next byte is due within a second.
        else:
            (end.stdin if loss == "closed" else end.stdout).close()
        if loss != "deaf":
            assert re.search(rb"\n@sidelight e NAME 0 [1-9]\d*\n$", end.stdout.read())
        assert end.wait(PATIENCE) == 0
        wait_for(lambda: not os.path.exists(f"/proc/{child}") or state_of(child) == "Z", "its end")


@pytest.mark.parametrize("loss", ["closed", "silent"])
def test_the_remote_end_stays_until_it_has_been_heard(sidelight, sleeper, loss):
    with remote(sidelight, "dump", "-p", sleeper.pid) as end:
        assert re.search(rb"\n@sidelight e NAME 0 \d+\n$", read_to_end_line(end))
        end.stdin.write(b"\xff" * (1 << 20))  # More than a pipe holds, so someone reads it.
        if loss == "silent":
            end.stdin.write(b"\x01")
        else:
            end.stdin.close()
        assert end.wait(PATIENCE) == 0
