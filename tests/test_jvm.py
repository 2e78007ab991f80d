"""Java frames, on each JDK and under each engine."""

import json
import os
import re
import subprocess
from itertools import pairwise

import pytest

import slr
from dumps import dump, names
from harness import TARGETS, Job, call, record_until, wait_for
from java_stacks import check_mixed, has_run, impossible_calls, of_main, total
from rigs.containers import RUNTIME_DEFAULT, USER, bind, proc

EXACT = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")
NOT_INLINED = (
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,demo.Shares::heavy",
    "-XX:CompileCommand=dontinline,demo.Shares::light",
    "-XX:CompileCommand=dontinline,demo.Parked::acquire",
)
WORKERS = {
    "a name that is far longer than the kernel keeps",
    "café",
    "线程 🧵",
    "selecting",
    "compiled",
}


def notes_of(recording):
    return {it.attributes["kind"]: it.attributes["text"] for it in recording.events_of("note")}


def has_every_kind(recording):
    samples = of_main(recording)
    runs = [
        ("demo.Mixed.round", "demo.Mixed$$Lambda.applyAsLong", "demo.Mixed.lambda$main$0"),
        ("demo.Mixed.reflected", "demo.Mixed.fibonacci", "demo.Mixed.fibonacci"),
    ]
    return (
        total(samples) >= 600
        and all(any(has_run(it, *run) for it in samples) for run in runs)
        and any("Java_java_util_zip_Deflater" in " ".join(it.names) for it in samples)
        and any(
            "demo.Mixed.readClock" in it.names and "clock_gettime" in it.names[-1] for it in samples
        )
    )


@pytest.mark.sanitized
def test_every_kind_of_frame_and_no_impossible_call(sidelight, tmp_path, jdk):
    with jdk.started("Mixed") as job:
        recording = record_until(sidelight, tmp_path, has_every_kind, "-p", job.pid, "-r", 1000)
    check_mixed(recording)
    version = job.greeting.partition("-")[0]
    assert recording.events_of("process")[-1].attributes["runtime"] == f"java {version}"
    assert "-XX:+DebugNonSafepoints" in notes_of(recording)["inlined_frames"]


@pytest.mark.parametrize(
    ("major", "engine", "option"),
    [
        (8, "perf", "-Xint"),
        (11, "ptrace", "-XX:TieredStopAtLevel=1"),
        (17, "perf", "-XX:+PreserveFramePointer"),
        (21, "bpf", "-Xint"),
        (25, "ptrace", "-XX:-TieredCompilation"),
    ],
)
def test_each_engine_and_tier(sidelight, tmp_path, jdks, major, engine, option):
    def enough(so_far):
        return total(of_main(so_far)) >= 400

    with jdks[major].started("Mixed", option) as job:
        options = ["-p", job.pid, "-r", 500, "--engine", engine]
        recording = record_until(sidelight, tmp_path, enough, *options)
    # On a busy machine a thread may be too slow to stop, and its sample is then marked.
    check_mixed(recording, 0.5 if engine == "ptrace" else 0.95)
    assert ("inlined_frames" in notes_of(recording)) == (option != "-Xint")


@pytest.mark.parametrize("major", [8, 21])
def test_a_compiled_call_of_an_interpreted_method_adds_no_frame(sidelight, tmp_path, jdks, major):
    """It goes through a stub that lies in the caller's own code."""

    def callees(recording):
        pairs = (pair for it in of_main(recording) for pair in pairwise(it.names))
        return [callee for caller, callee in pairs if caller.endswith(".area")]

    excluded = [f"-XX:CompileCommand=exclude,demo.Mixed::{name}" for name in ("twice", "thrice")]
    with jdks[major].started("Mixed", "-XX:CompileCommand=quiet", *excluded) as job:
        enough = lambda so_far: len(callees(so_far)) >= 1500  # noqa: E731
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "-r", 3000)
    assert not [name for name in callees(recording) if name.endswith(".area")]
    assert not impossible_calls(recording)


@pytest.mark.parametrize(("major", "options"), [(8, NOT_INLINED), (21, (*EXACT, "-Xbatch"))])
def test_shares_are_the_costs(sidelight, tmp_path, jdks, major, options):
    def counts(recording):
        samples = of_main(recording)
        return [
            total(it for it in samples if f"demo.Shares.{name}" in it.names)
            for name in ("heavy", "light")
        ]

    with jdks[major].started("Shares", *options) as job:
        enough = lambda so_far: sum(counts(so_far)) >= 1500  # noqa: E731
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "-r", 1000)
    heavy, light = counts(recording)
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.08)
    assert not impossible_calls(recording)
    assert ("inlined_frames" in notes_of(recording)) == (options == NOT_INLINED)


def jstack(jdk, pid):
    """Each thread's methods and places, leaf first."""
    command = [jdk.home / "bin/jstack", "-J-Xmx32m", "-J-XX:TieredStopAtLevel=1", str(pid)]
    text = subprocess.check_output(command, encoding="utf-8", errors="replace")
    stacks = {}
    for block in text.split("\n\n"):
        if heading := re.match(r'"(.*)" .*nid=(\w+)', block):
            frames = re.findall(r"^\tat (\S+)\((?:\S+/)?(.*)\)$", block, re.MULTILINE)
            stacks[int(heading[2], 0)] = [it for it in frames if "$$Lambda" not in it[0]]
    return stacks


def java_frames(thread):
    return [
        (it["name"], f"{it['short_filename']}:{it['line']}" if it["line"] else "Native Method")
        for it in thread["frames"]
        if it["filename"].endswith(".java")
    ]


def settled_workers(sidelight, pid):
    def look():
        threads = {it["thread_name"]: it for it in dump(sidelight, "-p", pid)}
        wanted = {"demo.Parked." + it for it in ("descend", "await", "block", "select", "acquire")}
        resting = [threads[name] for name in WORKERS if not threads[name]["active"]]
        return wanted <= {name for it in resting for name in names(it)} and threads

    return wait_for(look, "the threads to park")


def test_sleepers_match_jstack_also_once_deoptimized(sidelight, tmp_path, jdk):
    def agree():
        theirs = jstack(jdk, job.pid)
        ours = settled_workers(sidelight, job.pid)
        return all(
            java_frames(ours[name]) == theirs[ours[name]["os_thread_id"]]
            for name in WORKERS | {"Finalizer"}
        )

    def compiled_stack():
        def stacks(so_far):
            return [it.stack for it in so_far.samples if it.labels.get("thread") == "compiled"]

        return stacks(record_until(sidelight, tmp_path, stacks, "-p", job.pid, "-i"))[0]

    with jdk.started("Parked", "-Xbatch", "-XX:-UsePerfData", *NOT_INLINED) as job:
        job.await_sleep()
        before = compiled_stack()
        assert any(it.flags & slr.INLINED for it in before if it.name == "demo.Parked$Step.take")
        assert job.ask() == "deoptimized"
        assert compiled_stack() == before
        wait_for(agree, "jstack to agree")


@pytest.mark.parametrize(
    ("major", "options"),
    [
        (8, "-XX:-UseCompressedOops"),
        (11, "-XX:-CompactStrings -XX:ObjectAlignmentInBytes=32"),
        (17, "-XX:+UseZGC -XX:-UseCompressedClassPointers"),
        (21, "-XX:+UseZGC -XX:+ZGenerational"),
        (25, "-XX:+UseCompactObjectHeaders -XX:+DisableAttachMechanism"),
        (25, "-XX:+UseZGC"),
    ],
)
def test_thread_names_in_each_shape_of_heap(sidelight, jdks, major, options):
    with jdks[major].started("Parked", *options.split()) as job:
        found = {thread["thread_name"] for thread in dump(sidelight, "-p", job.pid)}
    assert found >= WORKERS | {"main", "Reference Handler"}


@pytest.mark.parametrize("major", [21, 25])
def test_a_virtual_thread_shows_its_carrier_and_the_cut(sidelight, tmp_path, jdks, major):
    def computing(recording):
        return [it for it in recording.samples if "demo.Virtual.compute" in it.names]

    def cut(recording):
        marked = ("jdk.internal.vm.Continuation.run", "<virtual thread's older frames>")
        return [it for it in computing(recording) if has_run(it, *marked, "demo.Virtual.descend")]

    with jdks[major].started("Virtual") as job:
        enough = lambda so_far: total(cut(so_far)) >= 100  # noqa: E731
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "-r", 500)
    assert {it.names[0] for it in cut(recording)} == {
        "java.util.concurrent.ForkJoinWorkerThread.run"
    }
    assert not impossible_calls(recording)


@pytest.mark.parametrize("engine", ["bpf"])
def test_the_kernel_and_the_jvms_own_threads(sidelight, tmp_path, jdks, engine):
    def enough(so_far):
        libraries = {
            it.labels.get("thread", "")[:2]
            for it in so_far.samples
            if any(frame.module.endswith("libjvm.so") for frame in it.stack)
        }
        return {"GC", "C2"} <= libraries and any(
            it.stack[0].kind == slr.JAVA and it.stack[-1].kind == slr.KERNEL
            for it in so_far.samples
        )

    with jdks[17].started("Churn", "-XX:+UseG1GC") as job:
        options = ["-p", job.pid, "-r", 1000, "--kernel", "--engine", engine]
        recording = record_until(sidelight, tmp_path, enough, *options)
    for sample in recording.samples:
        kinds = "".join(str(frame.kind) for frame in sample.stack)
        assert not re.search(f"{slr.KERNEL}[{slr.JAVA}{slr.NATIVE}]", kinds)


def test_run_and_the_text_of_each_command(sidelight, tmp_path, jdks):
    java = [*jdks[17].command("Mixed"), 1000]
    call(sidelight, "run", "-o", tmp_path / "out", "--", "sh", "-c", '"$@"; true', "sh", *java)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert any((it["runtime"] or "").startswith("java 17.") for it in summary["processes"])
    raw = call(sidelight, "report", tmp_path / "out", "-f", "raw").stdout
    assert re.search(
        r"demo\.Mixed\.main \(Mixed\.java:\d+\);demo\.Mixed\.round \(Mixed\.java:", raw
    )
    assert "DebugNonSafepoints" in call(sidelight, "report", tmp_path / "out").stdout

    with jdks[17].started("Mixed") as job:
        assert "\nJava v17." in call(sidelight, "dump", "-p", job.pid).stdout
        wait_for(lambda: "demo.Mixed.round (" in call(sidelight, "dump", "-p", job.pid).stdout)
        assert "\nJava frames will be recorded" in call(sidelight, "doctor", "-p", job.pid).stdout
        (seen,) = json.loads(call(sidelight, "doctor", "--json", "-p", job.pid).stdout)["targets"]
        assert seen["records"][:2] == ["java_frames", "native_frames"]
        with Job(sidelight, "top", "-p", job.pid) as top:
            wait_for(lambda: "demo.Mixed." in top.hear(), "top's table")
        with Job(sidelight, "watch", "-p", job.pid, "-o", tmp_path / "watched"):
            path = tmp_path / "watched/profile.slr"
            wait_for(
                lambda: "demo.Mixed.round" in call(sidelight, "report", path, status=None).stdout
            )


def test_a_thread_that_waits_for_a_cpu_in_native_code_has_java_frames(sidelight, tmp_path, jdks):
    def queued(recording):
        main = [it for it in recording.samples if it.labels.get("thread") == "main"]
        return [it for it in main if not it.running and it.names[-1] == "<native frames missing>"]

    def enough(so_far):
        return total(it for it in queued(so_far) if "demo.Mixed.compress" in it.names) >= 5

    cpu = max(os.sched_getaffinity(0))
    pinned = ["taskset", "-c", cpu]
    with Job(*pinned, *jdks[21].command("Mixed")) as job:
        job.hear()
        with Job(*pinned, "sh", "-c", "while :; do :; done"):
            recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "-i", "-r", 500)
    assert not impossible_calls(recording)
    assert {it.names[0] for it in queued(recording) if it.stack[0].kind != slr.MARKER} == {
        "demo.Mixed.main"
    }


def test_an_engine_with_no_registers_says_so(sidelight, tmp_path, jdks):
    with jdks[17].started("Shares") as job:
        enough = lambda so_far: total(of_main(so_far)) >= 5  # noqa: E731
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "--engine", "read")
    assert ("<Java frames missing>",) in {it.names for it in of_main(recording)}
    assert "leave out --engine" in notes_of(recording)["not_permitted"]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("flag", "cause"),
    [("-DNO_TABLES", "does not export HotSpot's tables"), ("-DLOOPING", "does not list")],
)
def test_an_unknown_jvm_gets_native_frames(sidelight, tmp_path, program, flag, cause):
    library, launcher = tmp_path / "libjvm.so", tmp_path / "java"
    source = TARGETS / "java/strange_jvm.c"
    call(program("cc"), "-shared", "-fPIC", flag, source, "-o", library)
    call(program("cc"), "-DLAUNCHER", source, library, "-pthread", "-o", launcher)
    with Job(launcher) as job:
        job.hear()
        job.await_sleep()
        dumped = call(sidelight, "dump", "-p", job.pid)
        enough = lambda so_far: any("interpret" in it.names for it in so_far.samples)  # noqa: E731
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "-i")
    assert "interpret (" in dumped.stdout
    assert cause in dumped.stderr
    assert cause in notes_of(recording)["unknown_jvm"]


@pytest.mark.parametrize("seccomp", [RUNTIME_DEFAULT, ()], ids=["no perf", "perf"])
def test_from_a_sidecar_as_the_jvms_own_user(node, jdks, seccomp):
    jdk = jdks[21]
    root = node.job_root()
    mounts = [
        proc(),
        bind("/usr", "/usr"),
        bind(jdk.home, "/opt/python"),
        bind(jdk.classes, "/app"),
    ]
    command = ["/opt/python/bin/java", "-Xmx64m", "-XX:-UsePerfData", "-cp", "/app", "demo.Mixed"]
    job = node.start(*node.prepare(root, USER, command, mounts, [{"type": "pid"}], {}))
    job.hear()
    job.host_pid, job.node_pid, job.inner_pid = job.pids()

    sidecar = node.sidecar(job, USER, seccomp=seccomp)
    recorder = sidecar.start("record", "-r", 200, "-o", "/out/job.slr")
    sidecar.await_recording(recorder, lambda so_far: total(of_main(so_far)) >= 100)
    recorder.interrupt()
    recording = slr.read(sidecar.out / "job.slr")
    check_mixed(recording, 0.5)
    engine = recording.events_of("start")[0].attributes["engine"]
    assert engine in (["ptrace"] if seccomp else ["perf", "ptrace"])

    from_node = json.loads(node.call("dump", "--json", "-p", job.node_pid).stdout)
    assert "Reference Handler" in {thread["thread_name"] for thread in from_node}
