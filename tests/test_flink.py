"""A real Flink cluster, on loopback in namespaces of its own."""

import json
import math
import re
import subprocess
import sys
import time

import pytest

import slr
from harness import Recorder, call, recorded_so_far
from interpreters import CACHE, ROOT
from java_stacks import total

sys.path.append(str(ROOT / "bench"))
from flink_cluster import SOURCES, Cluster

HEAVY, LIGHT, COUNT = "Source: numbers -> Heavy", "Light (v2; geo)", "Count -> out: Writer"


@pytest.fixture
def cluster(sandbox, jdks, program, tmp_path):
    if not (CACHE / "flink/bin/python").exists():
        pytest.skip("there is no Flink; `scripts/jvms.sh flink` installs it")
    subprocess.run([*sandbox.prefix, program("ip"), "link", "set", "lo", "up"], check=True)
    return Cluster(CACHE / "flink", jdks[17].home, tmp_path)


def wait_long(condition, what):
    """Flink is slow to start, and each look takes a CPU from it."""
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)


def summary_of(sidelight, *arguments):
    return json.loads(call(sidelight, "report", "-f", "json", *arguments).stdout)


def of_chain(recording, chain):
    return [it for it in recording.samples if it.labels.get("operator") == chain]


def running(samples):
    return [it for it in samples if it.running]


def waiting_for(reason, samples):
    return [it for it in samples if it.labels.get("wait") == reason]


def costs(recording):
    """From when all of Heavy is held back. Until its buffers are full, it runs ahead of Light."""
    held = {}
    for it in waiting_for("back-pressure", of_chain(recording, HEAVY)):
        held[it.labels["subtask"]] = min(it.time, held.get(it.labels["subtask"], it.time))
    start = max(held.values()) if len(held) == 8 else math.inf
    return [
        total(
            it for it in running(of_chain(recording, chain)) if name in it.names and it.time > start
        )
        for chain, name in [(HEAVY, "demo.Skewed$Heavy.map"), (LIGHT, "demo.Skewed$Light.map")]
    ]


def await_subtasks(sandbox, count):
    def started():
        dumped = sandbox.call("dump", "--flink", "--json", "--engine", "read", status=None).stdout
        return len(set(re.findall(r'"thread_name": "(Count -> .*#0)"', dumped))) == count

    wait_long(started, "the subtasks")


def test_operators_back_pressure_and_skew(sidelight, sandbox, cluster, tmp_path):
    cluster.configure(parallelism=8)
    cluster.compile()
    sandbox.start(*cluster.job_manager("demo.Skewed"))
    sandbox.start(*cluster.task_manager("tm-1"))
    await_subtasks(sandbox, 8)

    def enough(so_far):
        return (
            # On a slow machine, the first hundreds of samples are of loading classes.
            sum(costs(so_far)) >= 400
            and waiting_for("back-pressure", of_chain(so_far, LIGHT))
            and waiting_for("no input", of_chain(so_far, COUNT))
            and any("rocksdbjni" in frame.module for it in so_far.samples for frame in it.stack)
        )

    with Recorder(sandbox.sidelight, tmp_path, "--flink", "--idle", "-r", 400) as recorder:
        wait_long(lambda: enough(recorded_so_far(recorder.path)), "samples")
        path = tmp_path / "flink.slr"
        path.write_bytes(recorder.path.read_bytes())
    recording = slr.parse(path.read_bytes())

    for chain in HEAVY, LIGHT, COUNT:
        assert {it.labels["subtask"] for it in of_chain(recording, chain)} == set("12345678")
    helpers = [it for it in recording.samples if "OutputFlusher" in it.labels.get("thread", "")]
    assert {it.labels.get("operator") for it in helpers} == {HEAVY, LIGHT}
    assert {it.labels["task_manager"] for it in helpers} == {"tm-1"}
    assert not waiting_for("back-pressure", of_chain(recording, COUNT))

    on_cpu = running(it for it in recording.samples if "operator" in it.labels)
    walked = [it for it in on_cpu if it.names[0] != "<Java frames missing>"]
    assert total(it for it in walked if it.stack[0].kind == slr.JAVA) >= 0.97 * total(walked)
    heavy, light = costs(recording)
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.16)

    summary = summary_of(sidelight, path)
    chains = {it["operator"]: it for it in summary["flink"]["operators"]}
    assert set(chains) == {HEAVY, LIGHT, COUNT}
    assert chains[COUNT]["busiest_subtask_share"] > 0.5
    hot = {"operator": COUNT, "subtask": chains[COUNT]["busiest_subtask"]}
    assert any(it["labels"] == hot and "skew" in it["text"] for it in summary["findings"])


def test_a_python_worker_is_in_the_same_recording(sidelight, sandbox, cluster, tmp_path):
    cluster.configure(parallelism=1)
    job = ["org.apache.flink.client.python.PythonDriver", "-py", SOURCES / "in_python.py"]
    home = {"FLINK_HOME": cluster.package, "FLINK_CONF_DIR": tmp_path, "HOME": tmp_path}
    home |= {f"FLINK_{it.upper()}_DIR": cluster.package / it for it in ("opt", "lib", "bin")}
    # With conda-forge's compiled protobuf, the worker aborts at its first output.
    home["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    manager = sandbox.start(*cluster.job_manager(*job), **home)
    sandbox.start(*cluster.task_manager("tm-1", "-XX:TieredStopAtLevel=1"), **home)

    def has_both(so_far):
        assert manager.poll() is None, "the job has failed"
        return any("score" in it.names for it in so_far.samples) and any(
            "Score" in it.labels.get("operator", "") and it.stack[0].kind == slr.JAVA
            for it in so_far.samples
        )

    with Recorder(sandbox.sidelight, tmp_path, "--flink", "--wait", "-i", "-r", 10) as recorder:
        wait_long(lambda: has_both(recorded_so_far(recorder.path)), "Python")
        summary = summary_of(sidelight, recorder.path)
    assert {"java", "python"} <= {
        (it["runtime"] or "").split(" ")[0] for it in summary["processes"]
    }
    assert "Python workers" in {it["threads"] for it in summary["flink"]["rest"]}
