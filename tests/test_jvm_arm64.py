"""A JVM on arm64, whose frames and registers are its own."""

import json

import pytest

from interpreters import CACHE
from java_stacks import check_mixed, has_run, of_main, total
from slr import INLINED


def test_each_engine_and_the_sleepers(arm64, jdks):
    home = CACHE / "rigs/java-arm64"
    if not home.is_dir():
        pytest.skip("there is no JVM for arm64; `scripts/rigs.sh java-arm64` fetches one")
    for path in jdks.classes.glob("demo/Mixed*"):
        arm64.run("mkdir", "-p", "demo")
        arm64.write(f"demo/{path.name}", path.read_bytes())
    options = ["-Xmx32m", "-XX:+UseSerialGC", "-XX:+PerfDisableSharedMem", "-cp", arm64.folder]
    job = arm64.start(
        home / "bin/java", *options, "demo.Mixed", env={"LD_LIBRARY_PATH": str(home / "lib")}
    )
    job.hear()

    def enough(so_far):
        samples = of_main(so_far)
        return (
            total(it for it in samples if it.names[0] == "demo.Mixed.main") >= 100
            and any(has_run(it, "demo.Mixed.fibonacci", "demo.Mixed.fibonacci") for it in samples)
            and any(frame.flags & INLINED for it in samples for frame in it.stack)
        )

    for engine in "bpf", "perf", "ptrace":
        check_mixed(arm64.record_until(enough, "-p", job.pid, "--engine", engine), 0.5)

    threads = json.loads(arm64.run(arm64.sidelight, "dump", "--json", "-p", job.pid).stdout)
    (finalizer,) = (it for it in threads if it["thread_name"] == "Finalizer")
    assert finalizer["frames"][-1]["name"] == "java.lang.ref.Finalizer$FinalizerThread.run"
