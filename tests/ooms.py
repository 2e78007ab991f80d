"""Ways to run out of memory, with sizes and names drawn at random, and what a verdict must say.

The benchmark runs these too.
"""

import contextlib
import dataclasses
import io
import json
import random
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

MIB = 1 << 20
SOURCES = Path(__file__).resolve().parent / "targets" / "oom"

# These end in a kill. The bystander is the largest process in each.
KILLS = ("slow_heap", "fast_child", "tmpfs", "forks", "imports", "jvm", "huge", "populate")
KILLS += ("beside_churn", "shared_mapping", "pipes")
HEALTHY = ("unpack", "churn")


@dataclasses.dataclass
class Case:
    plan: dict
    cause: str = None  # None for a healthy job.
    files: tuple = ()  # On tmpfs, in the order of writing.

    @property
    def limit(self):
        return self.plan["limit"]

    def command(self, python):
        return [python, "-IS", SOURCES / "job.py", json.dumps(self.plan)]

    def faults(self, summary, output):
        """What is wrong with the verdict on the first kill, given the job's standard output."""
        kills = summary["memory"]["oom_kills"]
        if not self.cause:
            alarming = [
                it for it in summary["findings"] if it["kind"] in ("oom_kill", "memory_low")
            ]
            return [f"false verdict: {it}" for it in kills + alarming]
        if not kills:
            return ["no kill is reported"]
        culprits = [int(pid) for pid in re.findall(r"^culprit (\d+)$", output, re.MULTILINE)]
        faults = [f"the cause is {kills[0]['cause']}"] * (kills[0]["cause"] != self.cause)
        # Nothing says whose the kernel's memory is.
        if kills[0]["culprit_pid"] not in (culprits if self.cause != "kernel" else [None]):
            faults.append(f"the culprit is {kills[0]['culprit_command']}")
        return faults

    def names_stack(self, summary):
        stack = summary["memory"]["oom_kills"][0]["stack"] or []
        # The JVM's own frames are the better answer, where a sample has caught them.
        return any(self.plan["function"] in frame or "Hog.main " in frame for frame in stack)


def build(folder):
    """Compiles the programs that the cases need into a folder."""
    subprocess.run(
        ["cc", "-O1", "-D_GNU_SOURCE", "-o", folder / "hog", SOURCES / "hog.c"], check=True
    )
    subprocess.run(["javac", "-d", folder, SOURCES / "Hog.java"], check=True)
    return folder


def word(chance):
    return (
        "".join(chance.choices("bdfgklmnprstvz", k=3)) + "_" + "".join(chance.choices("aeiou", k=3))
    )


def make_archive(path, chance, size):
    """Files of up to a sixth of `size` each. Returns their names."""
    names = []
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        while size > 0:
            member = tarfile.TarInfo(f"{word(chance)}/{word(chance)}.bin")
            member.size = chance.choice([2000, 50000, chance.randrange(4 * MIB, 40 * MIB)])
            archive.addfile(member, io.BytesIO(bytes(member.size)))
            size -= member.size
            names.append(member.name)
    return tuple(names)


def make_modules(folder, chance, top, size):
    names = [f"{word(chance)}{number}" for number in range(size // (4 * MIB))]
    for name in names:
        count = chance.randrange(30000, 50000)
        (folder / f"{name}.py").write_text(f"TABLE = [(i, str(i)) for i in range({count})]\n")
    (folder / f"{top}.py").write_text("".join(f"import {name}\n" for name in names))


@contextlib.contextmanager
def drawn(name, seed, programs, folder, memory_folder="/dev/shm"):
    """A case, with its files in `folder`, which must be on a disk."""
    chance = random.Random(f"{name} {seed}")
    limit = chance.randrange(220, 300) * MIB
    plan = {"limit": limit, "act": name, "function": word(chance)}
    plan["bystander"] = int(limit * chance.uniform(0.48, 0.55))
    case = Case(plan, None if name in HEALTHY else "heap")
    scratch = Path(tempfile.mkdtemp(dir=folder))
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch)
        step = chance.randrange(400, 1500)
        if name in ("slow_heap", "beside_churn"):
            plan.update(act="slow_heap", step=step << 10, churns=name == "beside_churn")
        elif name in ("fast_child", "huge", "populate", "pipes"):
            program = shutil.copy(programs / "hog", scratch / word(chance))
            plan.update(act="child", command=[str(program), name, str(step)])
            if name == "pipes":
                plan["bystander"] //= 2
                case.cause = "kernel"
        elif name == "jvm":
            options = ["-Xmx600m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", str(programs)]
            plan.update(act="child", command=["java", *options, "Hog"])
        elif name in ("tmpfs", "unpack"):
            place = Path(tempfile.mkdtemp(dir=memory_folder if name == "tmpfs" else scratch))
            stack.callback(shutil.rmtree, place)
            archive = scratch / f"{word(chance)}.tgz"
            names = make_archive(archive, chance, limit * 3 // (5 if name == "tmpfs" else 2))
            plan.update(act="child", command=["tar", "-xf", str(archive), "-C", str(place)])
            if name == "tmpfs":
                case.cause, case.files = "tmpfs", tuple(str(place / each) for each in names)
        elif name == "forks":
            plan.update(shared=limit // 5, workers=chance.randrange(3, 6))
        elif name == "imports":
            make_modules(scratch, chance, plan["function"], limit)
            plan["modules"] = str(scratch)
        elif name == "shared_mapping":
            case.cause = "tmpfs"
        elif name == "churn":
            plan["size"] = int(limit * chance.uniform(0.05, 0.15))
        yield case
