"""The commands that Flyte's pods run, with real flytekit and Flyte 2, and a folder as the store.

pod = start_pod(*execute_command(sandbox.folder, "train"), PYTHONPATH=".")

The task is in the module `wf`, takes n=2, and has `out` as its output prefix. There is no network.
"""

import re
import tarfile

import pytest

from interpreters import ROOT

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
INDEX = {"BATCH_JOB_ARRAY_INDEX_VAR_NAME": "FLYTE_K8S_ARRAY_INDEX", "FLYTE_K8S_ARRAY_INDEX": 0}

# Of a clustered task, which is the one kind that Flyte 2 runs with no control plane.
WORKER = {
    "RUN_NAME": "f8a2",
    "ACTION_NAME": "a1",
    "TORCHELASTIC_RUN_ID": "none",
    "_U_EP_OVERRIDE": "127.0.0.1:9",
}
RESOLVER = "flytekit.core.python_auto_container.default_task_resolver"
MAP_RESOLVER = "flytekit.core.array_node_map_task.ArrayNodeMapTaskResolver"

# A LiteralMap with n = 2, and one with n = [2].
NUMBER = bytes.fromhex("0a0b0a016e12060a040a020802")
NUMBERS = bytes.fromhex("0a0f0a016e120a12080a060a040a020802")


def execute_command(folder, task, kind="plain"):
    (folder / "in.pb").write_bytes(NUMBERS if kind == "map" else NUMBER)
    paths = ["--inputs", "in.pb", "--output-prefix", folder / "out"]
    paths += ["--raw-output-data-prefix", folder / "raw"]
    named = ["task-module", "wf", "task-name", task]
    if kind == "map":
        mapped = [MAP_RESOLVER, "--", "vars", "", "resolver", RESOLVER]
        return ["pyflyte-map-execute", *paths, "--resolver", *mapped, *named]
    return ["pyflyte-execute", *paths, "--resolver", RESOLVER, "--", *named]


def archive_of(source, folder):
    (folder / "blobs").mkdir()
    with tarfile.open(folder / "blobs/fast.tar.gz", "w:gz") as archive:
        archive.add(source, "wf.py")
    return folder / "blobs/fast.tar.gz"


def fast_command(archive, command, destination="."):
    download = ["--additional-distribution", archive, "--dest-dir", destination]
    return ["pyflyte-fast-execute", *download, "--", *command]


def a0_command(folder, task, *options):
    (folder / "in.pb").write_bytes(b"")
    paths = ["--inputs", "in.pb", "--outputs-path", folder / "out", "--run-base-dir", "base"]
    paths += ["--raw-data-path", "raw", "--version", 1, "--org", "o", *options]
    resolver = ["--resolver", "flyte._internal.resolvers.default.DefaultTaskResolver"]
    return ["a0", *paths, *resolver, "mod", "wf", "instance", task]


def hear(pod, start):
    """The rest of the next line that starts so."""
    while not (line := pod.hear()).startswith(start):
        pass
    return line[len(start) :].strip()


def failures(log):
    """The warnings of our Python package. The recorder's own may come of a busy machine."""
    beginnings = "cannot|gave up|the profile|the task runs"
    return re.findall(f"sidelight: warning: (?:{beginnings}).*", log)


def feed_to_death(pod):
    """For the task `hoard` of tests/targets/flyte_tasks.py, once it is hungry."""
    pod.tell(2)
    while pod.stdout.readline():
        pod.tell(2)


@pytest.fixture(scope="session")
def flyte_programs():
    folder = ROOT / "build/venv-flyte/bin"
    if not (folder / "a0").exists():
        pytest.skip("Flyte is not installed; `make test` installs it")
    return folder


@pytest.fixture
def start_pod(sandbox, flyte_programs, tmp_path):
    def start(*command, **variables):
        usual = {"PATH": f"{flyte_programs}:/usr/bin:/bin", "HOME": tmp_path, "TMPDIR": tmp_path}
        return sandbox.start(*command, **{**usual, **QUIET, **IDENTITY, **variables})

    return start
