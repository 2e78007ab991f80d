"""Kills, stops and resumes the profiler at random moments, and holds the job's output and status
against those of the same job alone. A seed decides all of a round but the machine's own timing."""

import argparse
import contextlib
import functools
import itertools
import os
import random
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, namedtuple
from pathlib import Path

import slr
from harness import PATIENCE, TARGETS, Job, children_of

ENGINES = ["bpf", "perf", "preempt", "read", "ptrace"]
SCENES = ["forks", "execs", "threads", "signals", "calls"]
ATTACHED = ["record", "dump", "watch"]
RUNS = ["run", "run --alloc", "run --alloc=exact"]
ROLES = ["supervisor", "recorder", "keeper"]
# Any 450 seeds in a row take each command and victim under each engine in each scene.
SUBJECTS = [(command, "profiler") for command in ATTACHED] * 2
SUBJECTS += list(itertools.product(RUNS, [*ROLES, "all"]))

Blow = namedtuple("Blow", "delay role signal")
Plan = namedtuple("Plan", "seed command victim engine scene end options is_early blows stays")


class HarmError(Exception):
    pass


def draw_blows(chance, victim, is_early):
    """Some pauses, and then a fate for the victim, or for each of `all`."""
    roles = chance.sample(ROLES, len(ROLES)) if victim == "all" else [victim]
    blows = []

    def add(role, number):
        longest = chance.choice([0, 0.002, 0.02] if is_early and not blows else [0.001, 0.01, 0.06])
        blows.append(Blow(chance.random() * longest, role, number))

    for role in roles:
        for paused in chance.choices(roles, k=chance.choice([0, 0, 1, 2, 4]) // len(roles)):
            add(paused, signal.SIGSTOP)
            add(paused, signal.SIGCONT)
        add(role, chance.choice([signal.SIGKILL, signal.SIGSTOP]))
    return blows


def draw(seed):
    chance = random.Random(seed)
    command, victim = SUBJECTS[seed % len(SUBJECTS)]
    engine = ENGINES[seed % len(ENGINES)]
    scene = SCENES[(seed + seed // len(ENGINES)) % len(SCENES)]
    options = ["--engine", engine]
    options += ["--native"] * (engine not in ("preempt", "read") and chance.random() < 0.6)
    options += ["-s"] * (command in ("record", "dump"))
    options += ["--group=0.1"] * (command == "dump" and chance.random() < 0.5)
    options += ["-r", chance.choice(["100", "1000", "5000"])] * (command != "dump")
    is_early = victim != "all" and (command == "dump" or chance.random() < 0.35)
    # The supervisor stands for the job, and one that is stopped should look so. A thread that ends
    # under ptrace is let go a moment after the timer that would resume us.
    may_stay = victim not in ("supervisor", "all") and engine != "ptrace"
    end = chance.choice([0, 0, 3, 77, -signal.SIGTERM, -signal.SIGKILL])
    blows = draw_blows(chance, victim, is_early)
    return Plan(seed, command, victim, engine, scene, int(end), options, is_early, blows, may_stay)


def job_command(python, scene, end):
    return [python, "-IS", TARGETS / "stressed.py", scene, str(end)]


@functools.cache
def lap_alone(python, scene):
    """The line that each lap prints with no profiler."""
    said = subprocess.check_output(job_command(python, scene, 0), stdin=subprocess.DEVNULL)
    return said.decode().splitlines()[1]


class Round(contextlib.ExitStack):
    """Victims are held by descriptors, so a signal cannot reach the next owner of a pid."""

    def __init__(self, sidelight, python, plan, patience):
        super().__init__()
        self.sidelight, self.python, self.plan, self.patience = sidelight, python, plan, patience
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sidelight-")))
        self.errors = self.enter_context((self.folder / "errors").open("a+"))
        self.recording = self.folder / "profile.slr"
        self.victims, self.stopped, self.killed = {}, set(), set()
        self.counts = Counter()

    def until(self, condition, what):
        deadline = time.monotonic() + self.patience
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise HarmError(f"gave up waiting for {what}")
            time.sleep(0.0001)
        return value

    def hold(self, role, pid):
        self.victims[role] = os.pidfd_open(pid)
        self.callback(os.close, self.victims[role])

    def await_job(self):
        if not select.select([self.job.stdout], [], [], self.patience)[0]:
            raise HarmError("the job never began")

    def start(self):
        plan, job = self.plan, job_command(self.python, self.plan.scene, self.plan.end)
        command = [self.sidelight, *plan.command.split(), *plan.options]
        if plan.command != "dump":
            command += ["-o", self.recording if plan.command == "record" else self.folder]
        launched = plan.command in RUNS
        self.job = self.profiler = self.enter_context(
            Job(*([*command, "--"] if launched else []), *job, stderr=self.errors)
        )
        if launched:
            pid = self.job.pid
            for role in ROLES:
                if role != "supervisor":
                    pid = self.until(functools.partial(children_of, pid), f"the {role}")[0]
                self.hold(role, pid)
                if role == plan.victim:
                    break
        else:
            self.await_job()
            streams = {"stdout": subprocess.DEVNULL, "stderr": self.errors}
            self.profiler = self.enter_context(Job(*command, "-p", self.job.pid, **streams))
            self.hold("profiler", self.profiler.pid)
        if not plan.is_early:
            self.await_job()
            self.until(self.has_begun, "the recording")

    def has_begun(self):
        is_written = self.recording.exists() and self.recording.stat().st_size > len(slr.HEADER)
        return is_written or self.profiler.poll() is not None

    def send(self, role, number):
        if select.select([self.victims[role]], [], [], 0)[0] or role in self.killed:
            return
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.victims[role], number)
            self.counts[number.name] += 1
            self.stopped.discard(role)
            if number != signal.SIGCONT:
                (self.killed if number == signal.SIGKILL else self.stopped).add(role)

    def strike(self):
        for blow in self.plan.blows:
            time.sleep(blow.delay)
            self.send(blow.role, blow.signal)
        for role in [] if self.plan.stays else list(self.stopped):
            self.send(role, signal.SIGCONT)
        self.counts["left stopped"] += bool(self.stopped)

    def judge(self):
        """Every thread has a part in the last lap, so none can have been left stopped."""
        try:
            lines = self.job.communicate(timeout=self.patience)[0].decode().splitlines()
        except subprocess.TimeoutExpired:
            raise HarmError("the job did not end") from None
        if "supervisor" in self.killed and self.plan.is_early and not lines:
            self.counts["killed before there was a job"] += 1
            return
        lap = lap_alone(self.python, self.plan.scene)
        if self.plan.engine == "ptrace":
            self.counts["laps with a call cut by ptrace"] += sum(it != lap for it in lines[1:-1])
            lines = [re.sub(r"\d+ cut", "0 cut", line) for line in lines]
        laps = max(len(lines) - 2, 1)
        for said, due in itertools.zip_longest(lines, ["ready", *[lap] * laps, f"{laps} laps"]):
            if said != due:
                raise HarmError(f"the job said {said!r} in place of {due!r}")
        if "supervisor" not in self.killed and self.job.returncode != self.plan.end:
            raise HarmError(f"the status was {self.job.returncode} in place of {self.plan.end}")
        self.errors.seek(0)
        if others := [line for line in self.errors if not line.startswith("sidelight: ")]:
            raise HarmError(f"the job's errors were {others}")
        self.counts["laps"] += laps


def play(sidelight, python, seed, patience=PATIENCE):
    """Raises HarmError, or gives counts of what was done."""
    with Round(sidelight, python, draw(seed), patience) as game:
        game.start()
        game.strike()
        game.judge()
        if game.recording.exists() and game.recording.stat().st_size:
            game.counts["rounds with samples"] += bool(slr.read(game.recording).samples)
        return game.counts


def describe(plan):
    blows = ", ".join(f"{it.delay * 1000:.1f} ms {it.signal.name} {it.role}" for it in plan.blows)
    since = "launch" if plan.is_early else "first block"
    return f"{plan.command} {' '.join(plan.options)} on {plan.scene}; from its {since}: {blows}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first round's seed")
    parser.add_argument("--seed", type=int, help="play this seed in every round")
    parser.add_argument("--python", default=sys.executable, help="the job's interpreter")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds for a job to end")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="may be repeated")
    arguments = parser.parse_args()
    sidelight = Path(os.environ.get("SIDELIGHT") or TARGETS.parents[1] / "build/sidelight")
    engines = arguments.engine or ENGINES
    for engine in engines:
        trial = [sidelight, "record", "--engine", engine, "-o", "-", "--", "true"]
        if b"cannot use the" in subprocess.run(trial, capture_output=True, check=False).stderr:
            parser.error(f"this machine refuses us {engine}; be root, or name others with --engine")
    seeds = (it for it in itertools.count(arguments.first) if draw(it).engine in engines)
    seeds = seeds if arguments.seed is None else itertools.repeat(arguments.seed)
    counts = Counter()
    for seed in itertools.islice(seeds, arguments.rounds):
        counts["rounds"] += 1
        try:
            counts += play(sidelight, arguments.python, seed, arguments.patience)
        except HarmError as harm:
            counts["harmed"] += 1
            print(f"seed {seed}: {harm}\n  {describe(draw(seed))}")
            print(f"  replay it with: make stress ARGS='--seed {seed} --rounds 100'", flush=True)
        if counts["rounds"] % 100 == 0:
            print(f"{counts['rounds']} rounds, {counts['harmed']} harmed", flush=True)
    for name, count in sorted({"harmed": 0, **counts}.items()):
        print(f"{count:8} {name}")
    return bool(counts["harmed"])


if __name__ == "__main__":
    sys.exit(main())
