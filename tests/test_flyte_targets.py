"""--flyte, on the commands that Flyte's pods run, from flytekit and from Flyte 2's SDK."""

import json

import pytest

from harness import PATIENCE
from rigs import flyte

pytestmark = pytest.mark.parallel

BODY = """
import os, time
def train_model():
    if not os.fork():
        time.sleep(1000)
    os.write(1, f"task {os.getpid()}\\n".encode())
    time.sleep(1000)
"""
FLYTEKIT = BODY + "import flytekit\n@flytekit.task\ndef train(n: int): train_model()\n"
FLYTE_2 = (
    BODY
    + "import flyte\nenv = flyte.TaskEnvironment('e')\n"
    + "@env.task\nasync def train(): train_model()\n"
)


def task_pid(pod):
    return int(flyte.hear(pod, "task "))


def flytekit_command(folder, kind, registration):
    (folder / "source.py").write_text(FLYTEKIT)
    command = flyte.execute_command(folder, "train", kind)
    if registration == "full":
        (folder / "source.py").rename(folder / "wf.py")
        return command
    return flyte.fast_command(flyte.archive_of(folder / "source.py", folder), command)


@pytest.mark.parametrize("registration", ["full", "fast"])
@pytest.mark.parametrize("kind", ["plain", "map"])
def test_flytekit(sandbox, start_pod, kind, registration):
    sidecar = sandbox.background("dump", "--flyte", "--wait")
    assert sidecar.hear() == "sidelight: waiting for a Flyte task"
    command = flytekit_command(sandbox.folder, kind, registration)
    pid = task_pid(start_pod(*command, PYTHONPATH=".", **(flyte.INDEX if kind == "map" else {})))
    assert f"taking process {pid} (" in sidecar.hear()
    assert sidecar.wait(PATIENCE) == 0

    (thread,) = (
        it
        for it in json.loads(sandbox.call("dump", "--flyte", "-j").stdout)
        if it["os_thread_id"] == pid
    )
    assert thread["frames"][0]["name"] == "train_model"
    assert sandbox.dumped("--flyte") == {pid}
    rows = sandbox.ps()
    (worker,) = (it["pid"] for it in rows.values() if it["ppid"] == pid)
    assert sandbox.dumped() == sandbox.dumped("--match", "pyflyte-(map-)?execute") == {pid, worker}
    assert sandbox.dumped("-p", min(rows)) == {pid}
    assert len(rows) == 2 + (registration == "fast")
    assert {key: value for key, value in rows[pid]["labels"].items() if "flyte" in key} == {
        "flyte_project": "ml",
        "flyte_domain": "dev",
        "flyte_execution": "f8a2",
        "flyte_task": "wf.train",
        "flyte_attempt": "0",
        **({"flyte_index": "0"} if kind == "map" else {}),
    }


def test_two_tasks_on_a_node_are_ambiguous(sandbox, start_pod):
    command = flytekit_command(sandbox.folder, "plain", "full")
    pods = [start_pod(*command, PYTHONPATH=".") for _ in range(2)]
    pids = set(map(task_pid, pods))
    assert sandbox.call("dump", "--flyte", status=2).stderr.count("flyte f8a2 wf.train") == 2
    assert sandbox.dumped("--flyte", "--all") == set(sandbox.ps("--flyte")) == pids


def test_flyte_2(sandbox, start_pod):
    (sandbox.folder / "wf.py").write_text(FLYTE_2)
    pod = start_pod(*flyte.a0_command(sandbox.folder, "train"), **flyte.WORKER)
    pid = task_pid(pod)
    assert sandbox.dumped("--flyte") == {pid}
    assert "train_model (wf.py:" in sandbox.call("dump", "--flyte").stdout
    assert sandbox.ps("--flyte")[pid]["labels"]["flyte_action"] == "a1"
