"""--flyte, on the commands that Flyte's pods run, from flytekit and from Flyte 2's SDK."""

import json
import tarfile

import pytest

from harness import PATIENCE
from interpreters import ROOT

pytestmark = pytest.mark.parallel

QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": 1,
    "FLYTE_SECRETS_DISABLED": "true",
    "FLYTE_DISABLE_SENTRY": "true",
}
IDENTITY = {
    "FLYTE_INTERNAL_EXECUTION_ID": "f8a2",
    "FLYTE_INTERNAL_EXECUTION_PROJECT": "ml",
    "FLYTE_INTERNAL_EXECUTION_DOMAIN": "dev",
    "FLYTE_INTERNAL_TASK_NAME": "wf.train",
    "FLYTE_ATTEMPT_NUMBER": 0,
}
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
RESOLVER = ["flytekit.core.python_auto_container.default_task_resolver"]
TASK = ["task-module", "wf", "task-name", "train"]

# A LiteralMap with n = 2, and one with n = [2].
NUMBER = bytes.fromhex("0a0b0a016e12060a040a020802")
NUMBERS = bytes.fromhex("0a0f0a016e120a12080a060a040a020802")


@pytest.fixture(scope="session")
def flyte_programs():
    folder = ROOT / "build/venv-flyte/bin"
    if not (folder / "a0").exists():
        pytest.skip("Flyte is not installed; `make test` installs it")
    return folder


@pytest.fixture
def start_pod(sandbox, flyte_programs, tmp_path):
    def start(*command, **variables):
        path = f"{flyte_programs}:/usr/bin:/bin"
        return sandbox.start(
            *command, PATH=path, HOME=tmp_path, TMPDIR=tmp_path, **QUIET, **IDENTITY, **variables
        )

    return start


def task_pid(pod):
    while not (line := pod.hear()).startswith("task "):
        pass
    return int(line.split()[1])


def flytekit_command(folder, kind, registration):
    (folder / "source.py").write_text(FLYTEKIT)
    (folder / "in.pb").write_bytes(NUMBERS if kind == "map" else NUMBER)
    paths = [
        "--inputs",
        "in.pb",
        "--output-prefix",
        "out",
        "--raw-output-data-prefix",
        folder / "raw",
    ]
    command = ["pyflyte-execute", *paths, "--resolver", *RESOLVER, "--", *TASK]
    if kind == "map":
        resolver = "flytekit.core.array_node_map_task.ArrayNodeMapTaskResolver"
        command = [
            "pyflyte-map-execute",
            *paths,
            "--resolver",
            resolver,
            "--",
            "vars",
            "",
            "resolver",
            *RESOLVER,
            *TASK,
        ]
    if registration == "full":
        (folder / "source.py").rename(folder / "wf.py")
        return command
    (folder / "blobs").mkdir()
    with tarfile.open(folder / "blobs/fast.tar.gz", "w:gz") as archive:
        archive.add(folder / "source.py", "wf.py")
    download = ["--additional-distribution", folder / "blobs/fast.tar.gz", "--dest-dir", "."]
    return ["pyflyte-fast-execute", *download, "--", *command]


@pytest.mark.parametrize("registration", ["full", "fast"])
@pytest.mark.parametrize("kind", ["plain", "map"])
def test_flytekit(sandbox, start_pod, kind, registration):
    sidecar = sandbox.background("dump", "--flyte", "--wait")
    assert sidecar.hear() == "sidelight: waiting for a Flyte task"
    index = {"BATCH_JOB_ARRAY_INDEX_VAR_NAME": "FLYTE_K8S_ARRAY_INDEX", "FLYTE_K8S_ARRAY_INDEX": 0}
    command = flytekit_command(sandbox.folder, kind, registration)
    pid = task_pid(start_pod(*command, PYTHONPATH=".", **(index if kind == "map" else {})))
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
    """As a worker of a clustered task, which is the one kind that runs with no control plane."""
    (sandbox.folder / "wf.py").write_text(FLYTE_2)
    (sandbox.folder / "in.pb").write_bytes(b"")
    paths = [
        "--inputs",
        "in.pb",
        "--outputs-path",
        "out",
        "--run-base-dir",
        "base",
        "--raw-data-path",
        "raw",
    ]
    resolver = ["--resolver", "flyte._internal.resolvers.default.DefaultTaskResolver"]
    pod = start_pod(
        *["a0", *paths, "--version", 1, "--org", "o", *resolver, "mod", "wf", "instance", "train"],
        RUN_NAME="f8a2",
        ACTION_NAME="a1",
        TORCHELASTIC_RUN_ID="none",
        _U_EP_OVERRIDE="127.0.0.1:9",
    )
    pid = task_pid(pod)
    assert sandbox.dumped("--flyte") == {pid}
    assert "train_model (wf.py:" in sandbox.call("dump", "--flyte").stdout
    assert sandbox.ps("--flyte")[pid]["labels"]["flyte_action"] == "a1"
