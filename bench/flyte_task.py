"""What a decorator adds to an empty Flyte task, beside flytekit's memray plugin."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import rig

ROUNDS = 9
TASK = """
from flytekit import task
{decorator}

@task(enable_deck=True, deck_fields=[])
@decorator
def empty() -> None:
    pass
"""
PLUGIN = "flytekit's memray plugin"
DECORATORS = {
    "none": "decorator = lambda function: function",
    "`profiling`": "from sidelight.flyte import profiling as decorator",
    "our `memray_profiling`": "from sidelight.flyte import memray_profiling as decorator",
    PLUGIN: "from flytekitplugins.memray import memray_profiling as decorator",
}
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "FLYTE_SECRETS_DISABLED": "true",
}


def execute(folder: Path, module: str, has_report: bool) -> float:
    """The seconds that a pod's command takes, imports and uploads included."""
    out = folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    shutil.rmtree(folder / "memray_bin", ignore_errors=True)
    command = ["pyflyte-execute", "--inputs", "inputs.pb", "--output-prefix", str(out)]
    command += ["--raw-output-data-prefix", str(folder / "raw")]
    command += ["--resolver", "flytekit.core.python_auto_container.default_task_resolver"]
    command += ["--", "task-module", module, "task-name", "empty"]
    places = dict.fromkeys(("PYTHONPATH", "HOME", "TMPDIR"), str(folder))
    environment = {**os.environ, **OFFLINE, **places}
    began = time.perf_counter()
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    seconds = time.perf_counter() - began
    assert (out / "outputs.pb").exists() and b"sidelight: warning" not in result.stderr, result
    assert has_report == ((out / "deck.html").stat().st_size > 20_000), "the Deck is wrong"
    return seconds


def decorator() -> list[rig.Verdict]:
    with rig.scratch() as folder:
        shutil.copytree(rig.ROOT / "python/sidelight", folder / "sidelight")
        (folder / "bin").mkdir()
        (folder / "bin/sidelight").symlink_to(rig.SIDELIGHT.absolute())
        (folder / "inputs.pb").touch()
        times: dict[str, list[float]] = {name: [] for name in DECORATORS}
        for number, line in enumerate(DECORATORS.values()):
            (folder / f"task_{number}.py").write_text(TASK.format(decorator=line))
        for _ in range(ROUNDS + 1):
            for number, name in enumerate(DECORATORS):
                times[name].append(execute(folder, f"task_{number}", name != "none"))
    # The first round has compiled the modules.
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    added = {name: seconds - medians["none"] for name, seconds in medians.items()}
    rig.show_table(
        "An empty Flyte task",
        ["Decorator", "`pyflyte-execute` takes", "Added"],
        [[name, f"{medians[name]:.2f} s", f"{added[name] * 1000:.0f} ms"] for name in DECORATORS],
    )
    return [
        rig.Verdict(
            f"{name} adds less to an empty task than the memray plugin",
            f"{added[name] / added[PLUGIN]:.2f} of its time",
            added[name] < added[PLUGIN],
        )
        for name in list(DECORATORS)[1:3]
    ]
