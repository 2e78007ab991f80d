"""The manual's links lead somewhere, and the `sidelight` commands that it shows work.

Those behind `srun` or `kubectl`, and those that need a server, have tests of their own on the rigs.
"""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import slr
from harness import PATIENCE, TARGETS, Job, call, children_of, recorded_so_far, wait_for

pytestmark = pytest.mark.parallel

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PIDS = re.compile(r"(?<=-p )\d+")
JOB = """
import os, sys, time
print(os.getpid(), flush=True)
kept = []
while time.process_time() < 0.1 or sys.argv[1:] == ["on"]:
    kept = [*kept[-9:], bytearray(1 << 20)]
    time.sleep(0.001)
"""


def commands_of(page):
    blocks = [text for kind, text in BLOCK.findall(page.read_text()) if kind in ("sh", "console")]
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    found = [re.match(r"(?:\$ )?(sidelight .*?)(?: +#.*)?$", line) for line in lines]
    return [match[1] for match in found if match]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}


def test_links():
    broken = []
    for page in PAGES:
        text = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def recording_of_everything(path):
    writer = slr.Writer()
    writer.event(0, "start", {"unix_ns": 10**18, "rate": 100, "engine": "bpf", "waiting": 1})
    labels = {"pid": 7, "process": "python job.py", "tid": 7, "rank": 0, "subtask": 6}
    stack = [slr.Frame("main", "job.py", 3), slr.Frame("loads", "json/__init__.py", 9)]
    writer.event(0, "process", {"ppid": 1, "runtime": "python 3.12.3"}, labels)
    writer.event(0, "allocations", {"mean_bytes": 0}, labels)
    writer.sample(0, stack, labels, count=6000)
    writer.sample(60 * slr.SECOND, stack, {**labels, "wait": "disk"}, flags=0, count=1000)
    writer.sample(70 * slr.SECOND, stack, labels, flags=0, metric=2, weight=1 << 20, duration=0)
    writer.allocations(70 * slr.SECOND, stack, 1 << 20, labels)
    writer.event(80 * slr.SECOND, "outcome", {"kind": "exited", "exit_code": 0})
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.save(path)


class Reader:
    """Someone who follows a page, with the jobs and files that it takes for granted."""

    def __init__(self, sandbox, sidelight, python, jdk):
        self.sandbox, self.sidelight, self.jdk = sandbox, sidelight, jdk
        self.tools = sandbox.folder / "bin"
        self.tools.mkdir()
        (self.tools / "sidelight").symlink_to(sidelight)
        (self.tools / "python").symlink_to(python.path)
        (self.tools / "java").symlink_to(jdk.home / "bin/java")
        for name in ("job.py", "train.py", "pyflyte-execute"):
            (sandbox.folder / name).write_text(JOB)

    def start_job(self, command):
        folder = self.sandbox.folder
        if "--flink" in command:
            call(self.jdk.home / "bin/javac", "-d", folder, TARGETS / "TaskManagerRunner.java")
            main = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
            return self.sandbox.start(self.tools / "java", "-XX:-UsePerfData", main, "-Dx")
        rank = re.search(r"(?<=--rank )\d+|$", command)[0] or 0
        ranks = {"SLURM_JOB_ID": 812, "SLURM_STEP_ID": 0, "SLURM_PROCID": rank}
        script = "pyflyte-execute" if "--flyte" in command else "job.py"
        return self.sandbox.start(self.tools / "python", script, "on", **ranks)

    def prepare_inputs(self, command):
        folder = self.sandbox.folder
        for word in re.split(r" -", command)[0].split()[2:]:
            path = folder / word.replace("*", "one")
            if word.endswith(".txt"):
                path.write_text("main (job.py:3);loads (job.py:9) 5\n")
            elif word.endswith(".pb.gz"):
                recording_of_everything(folder / "heap.slr")
                call(self.sidelight, "report", folder / "heap.slr", "--view", "peak", "-o", path)
            elif word != "job.slr":  # The line before makes that one.
                shutil.rmtree(path, ignore_errors=True)
                recording_of_everything(path if word.endswith(".slr") else path / "profile.slr")

    def follow(self, command):
        name = command.split()[1]
        command = command.replace(" /profiles/", " profiles/")
        command = re.sub(r"(?<= -d )\d+", "0.2", command).replace(",cycles", "")
        if name in ("report", "diff"):
            self.prepare_inputs(command)
        elif name != "run" and " -- " not in command:
            job = self.start_job(command)
            pid = job.hear().split()[0]
            command = PIDS.sub(pid, command)
            if " -c job." in command:
                self.run(f"gcore -o job {pid} && mv job.{pid} job.4711")
            self.run(command, stops=name in ("top", "watch", "agent", "record"))
            self.run(f"kill -KILL {pid}")
            job.wait(PATIENCE)
            return
        self.run(command)

    def run(self, command, stops=False):
        stops = stops and " -d " not in command
        line = f"PATH={self.tools}:$PATH; {'exec ' * stops}{command}"
        with Job(*self.sandbox.prefix, "bash", "-c", line, stderr=subprocess.STDOUT) as shell:
            if stops:
                self.interrupt(shell, command)
            output, _ = shell.communicate(timeout=PATIENCE)
            assert shell.returncode == 0, f"{command}\n{output.decode()}"

    def interrupt(self, shell, command):
        """As with Ctrl-C, once it listens for that and has what a later line needs."""

        def has_enough():
            if "job.slr" not in command:
                return True
            samples = recorded_so_far(self.sandbox.folder / "job.slr").samples
            return any(it.labels.get("event") == "context-switches" for it in samples)

        def told():
            for pid in children_of(shell.pid):
                files = call("ls", "-l", f"/proc/{pid}/fd", status=None).stdout
                if "signalfd" in files and has_enough():
                    os.kill(pid, signal.SIGINT)
                    return True
            return False

        wait_for(lambda: shell.poll() is not None or told(), "sampling")


@pytest.mark.parametrize("page", [it for it in PAGES if commands_of(it)], ids=lambda it: it.stem)
@pytest.mark.parametrize("engine", ["bpf"])
def test_commands(page, sandbox, sidelight, one_python, jdks, program, engine):
    program("gcore")
    reader = Reader(sandbox, sidelight, one_python, jdks[17])
    if page.stem == "jvm":
        make_jar(sandbox.folder, jdks[17])
    for command in commands_of(page):
        reader.follow(command)


def make_jar(folder, jdk):
    (folder / "Job.java").write_text(
        "public class Job { public static void main(String[] a) throws Exception {"
        " Thread.sleep(300); } }"
    )
    call(jdk.home / "bin/javac", "Job.java", cwd=folder)
    call(jdk.home / "bin/jar", "cfe", "job.jar", "Job", "Job.class", cwd=folder)
