"""JVMs and Flink, beside async-profiler."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from playwright.sync_api import sync_playwright

import html_report
import rig
from flink_cluster import Cluster
from rig import Verdict, Word

CACHE = Path(os.environ["SIDELIGHT_PYTHONS"]).parent
PEER = CACHE / "async-profiler/libasyncProfiler.so"
VERSIONS = (8, 11, 17, 21, 25)
EXACT = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")
ROWS = 10
TURNS = 3

Stacks = Counter[tuple[str, ...]]


def tool(major: int, name: str) -> Path:
    return CACHE / "jdks" / str(major) / "bin" / name


@contextlib.contextmanager
def compiled() -> Iterator[Path]:
    sources = [*rig.TARGETS.glob("*.java"), rig.ROOT / "tests/targets/java/Mixed.java"]
    with rig.scratch() as folder:
        subprocess.run([tool(8, "javac"), "-d", folder, *sources], check=True)
        yield folder


@contextlib.contextmanager
def started(major: int, classes: Path, *words: Word) -> Iterator[rig.Process]:
    java: list[Word] = [tool(major, "java"), "-Xmx128m", *EXACT, "-cp", classes, *words]
    with rig.spawn(java, rig.JOB_CPU, quiet=True) as job:
        rig.ask(job)
        yield job


def parse(collapsed: str) -> Stacks:
    stacks: Stacks = Counter()
    for line in collapsed.splitlines():
        stack, _, count = line.rpartition(" ")
        stacks[tuple(stack.split(";"))] += int(count)
    return stacks


def record(pid: int, rate: int, seconds: float, *flags: Word) -> list[Word]:
    return [rig.SIDELIGHT, "record", "-p", pid, "-r", rate, "-d", seconds, *flags]


def ours(pid: int, rate: int, seconds: float) -> Stacks:
    command = record(pid, rate, seconds, "-f", "raw", "-o", "-")
    with rig.spawn(command, rig.PROFILER_CPU, quiet=True) as recorder:
        return parse(recorder.communicate()[0])


@contextlib.contextmanager
def peer_running(major: int, pid: int, rate: int, output: Path) -> Iterator[None]:
    """JDK 8's jcmd cannot load an agent, so it only has the JVM open its socket for us."""

    def order(text: str) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"/tmp/.java_pid{pid}")
            connection.sendall(f"1\0load\0{PEER}\0true\0{text},file={output}\0".encode())
            answer = connection.makefile().read().split()
            assert answer[0] == answer[-1] == "0", answer

    rig.timed([tool(major, "jcmd"), pid, "VM.version"], rig.PROFILER_CPU)
    order(f"start,event=cpu,interval={10**9 // rate}")
    yield
    order("stop,collapsed,ann,dot")


def theirs(major: int, pid: int, rate: int, seconds: float) -> Stacks:
    with rig.scratch() as folder:
        with peer_running(major, pid, rate, folder / "stacks"):
            time.sleep(seconds)
        return parse((folder / "stacks").read_text())


def java_name(frame: str) -> str | None:
    """As either profiler writes a Java frame; a lambda's class differs, and is passed over."""
    found = re.fullmatch(r"(\S+)(?: \(.*\.(?:java|scala)(?::\d+)?\)|_\[[ji01]\])", frame)
    return found[1] if found and "$$Lambda" not in frame else None


def method_shares(stacks: Stacks) -> dict[str, float]:
    """By the innermost Java method, so that native code counts for its caller."""
    leaves: Counter[str] = Counter()
    for stack, count in stacks.items():
        if name := next(filter(None, map(java_name, reversed(stack))), None):
            leaves[name] += count
    return {name: count / leaves.total() for name, count in leaves.most_common()}


def whole_share(stacks: Stacks) -> float:
    """A stack that does not reach its root begins with a marker."""
    return sum(n for stack, n in stacks.items() if not stack[0].startswith("<")) / stacks.total()


def largest_gap(one: Stacks, other: Stacks) -> float:
    """In points, among the hottest methods of either."""
    shares = [method_shares(one), method_shares(other)]
    hottest = {name for each in shares for name in list(each)[:ROWS]}
    return 100 * max(abs(shares[0].get(name, 0) - shares[1].get(name, 0)) for name in hottest)


def show_accuracy(title: str, found: dict[str, tuple[Stacks, Stacks]]) -> list[Verdict]:
    whole = {name: whole_share(own) for name, (own, _) in found.items()}
    gaps = {name: largest_gap(*both) for name, both in found.items()}
    rig.show_table(
        title,
        ["", "Samples", "Reach the root", "Largest gap to async-profiler, in the top ten"],
        [
            [name, f"{own.total():,}", f"{whole[name]:.2%}", f"{gaps[name]:.1f} points"]
            for name, (own, _) in found.items()
        ],
    )
    least, widest = min(whole.values()), max(gaps.values())
    return [
        Verdict(f"{title}: 99.5% of samples reach the root", f"{least:.2%}", least >= 0.995),
        Verdict(f"{title}: the top ten agree within 3 points", f"{widest:.1f}", widest <= 3),
    ]


def stacks() -> list[Verdict]:
    found = {}
    with compiled() as classes:
        for major in VERSIONS:
            with started(major, classes, "demo.Mixed") as job:
                time.sleep(2)  # For the compilers.
                own, peer = found[f"JDK {major}"] = Stacks(), Stacks()
                for _ in range(4):  # The job's own shares drift with the machine.
                    own.update(ours(job.pid, 1000, 2))
                    peer.update(theirs(major, job.pid, 1000, 2))
    return show_accuracy("Java stacks", found)


def cost_of_ours(job: rig.Process, *flags: Word) -> tuple[float, float]:
    """The share of its time that the job loses, and of a core that we use."""
    with rig.scratch() as folder:
        command = record(job.pid, 100, 60, "-o", folder / "out.slr", *flags)
        with rig.spawn(command, rig.PROFILER_CPU, quiet=True) as recorder:
            rig.ask(job, 0.5)
            before = rig.cpu_seconds(recorder.pid)
            lost = float(rig.ask(job, 1.5))
            return lost, (rig.cpu_seconds(recorder.pid) - before) / 1.5


def cost() -> list[Verdict]:
    engines = ("bpf", "perf", "ptrace")
    lost: dict[str, list[float]] = {name: [] for name in (*engines, "async-profiler")}
    used: dict[str, list[float]] = {name: [] for name in engines}
    with compiled() as classes, started(21, classes, "demo.Gaps") as job:
        for _ in range(TURNS):
            alone = float(rig.ask(job, 1.5))
            for engine in engines:
                share, cpu = cost_of_ours(job, "--engine", engine)
                lost[engine].append(share - alone)
                used[engine].append(cpu)
            with peer_running(21, job.pid, 100, classes / "stacks"):
                rig.ask(job)  # It says on the job's output that it has started.
                lost["async-profiler"].append(float(rig.ask(job, 1.5)) - alone)
    losses = {name: statistics.median(shares) for name, shares in lost.items()}
    cpus = {name: statistics.median(shares) for name, shares in used.items()}
    rig.show_table(
        "A busy Java thread, 50 calls deep, at 100 Hz",
        ["", "The thread loses", "The profiler's own CPU"],
        [
            [name, f"{loss:.2%}", f"{cpus[name]:.1%}" if name in cpus else "within the JVM"]
            for name, loss in losses.items()
        ],
    )
    own, peer = losses["bpf"], losses["async-profiler"]
    return [
        Verdict(
            "a JVM loses no more than to async-profiler", f"{own:.2%}, {peer:.2%}", own <= peer
        ),
        Verdict(
            "under 2% of a core for a busy Java thread", f"{cpus['bpf']:.1%}", cpus["bpf"] < 0.02
        ),
    ]


def count_of(found: Stacks, method: str) -> int:
    return sum(n for stack, n in found.items() if method in map(java_name, stack))


@contextlib.contextmanager
def flink_job(folder: Path) -> Iterator[int]:
    """The TaskManager's pid, once the job runs. It has a network of its own."""
    cluster = Cluster(CACHE / "flink", tool(17, "java").resolve().parents[1], folder)
    cluster.configure(parallelism=8)
    cluster.compile()
    cpus = rig.PROFILER_CPU, rig.JOB_CPU
    network = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && read end"]
    with rig.spawn(network, *cpus) as holder:
        rig.ask(holder)
        inside: Sequence[Word] = ["nsenter", "--net", "--target", holder.pid]
        with (
            rig.spawn([*inside, *cluster.job_manager("demo.Skewed")], *cpus, quiet=True),
            rig.spawn([*inside, *cluster.task_manager("tm", *EXACT)], *cpus, quiet=True) as worker,
        ):
            while not count_of(ours(worker.pid, 100, 1), "demo.Skewed$Count.map"):
                assert worker.poll() is None, "the TaskManager has ended"
            yield worker.pid


def flink() -> list[Verdict]:
    with rig.scratch() as folder, flink_job(folder) as pid:
        time.sleep(8)  # For the compilers, and until the buffers are full.
        own, peer = ours(pid, 1000, 12), theirs(17, pid, 1000, 12)
    ratio = count_of(own, "demo.Skewed$Heavy.map") / count_of(own, "demo.Skewed$Light.map")
    return [
        *show_accuracy("Flink", {"Flink 2.1, JDK 17": (own, peer)}),
        Verdict("operators that cost 3:1 measure so", f"{ratio:.2f}:1", abs(ratio / 3 - 1) <= 0.1),
    ]


def subtasks() -> list[Verdict]:
    nodes, paints = {}, {}
    with compiled() as classes, sync_playwright() as playwright:
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        for count in 8, 1000:
            path, report = classes / f"{count}.slr", classes / f"{count}.html"
            with started(17, classes, "demo.Subtasks", count) as job:
                rig.timed(record(job.pid, 100, 3, "--idle", "-o", path), rig.PROFILER_CPU)
            rig.timed([rig.SIDELIGHT, "report", path, "-o", report], rig.PROFILER_CPU)
            raw: list[Word] = [rig.SIDELIGHT, "report", path, "-f", "raw", "--view", "wall"]
            found = parse(rig.timed(raw, rig.PROFILER_CPU)[1])
            nodes[count] = len({stack[:end] for stack in found for end in range(len(stack) + 1)})
            times = []
            for _ in range(2 * TURNS + 1):
                with html_report.open_page(
                    browser, report.as_uri(), "java.lang.Thread.run"
                ) as page:
                    times.append(html_report.await_paint(page))
            paints[count] = statistics.median(times)
    rig.show_table(
        "Threads that are named as subtasks",
        ["Subtasks", "Nodes in the graph", "First paint"],
        [[f"{count:,}", str(nodes[count]), f"{paints[count]:.0f} ms"] for count in nodes],
    )
    ratios = nodes[1000] / nodes[8], paints[1000] / paints[8]
    claim = "the graph of 1,000 subtasks has about the nodes of that of 8, and opens as fast"
    return [Verdict(claim, "{:.2f} and {:.2f} times".format(*ratios), max(ratios) <= 1.25)]
