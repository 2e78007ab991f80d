"""Takes doctor's JSON apart. A `caller` is anything like `lambda *words, status: result`."""

import json
import re

MEANS = ["memory", "ptrace", "perf", "perf_kernel", "kernel_symbols", "bpf", "cgroup"]


def consult(caller, *arguments):
    result = caller("doctor", "--json", *arguments, status=None)
    assert result.returncode in (0, 1) and result.stdout, result
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["can_profile"] else 1)
    return report


def means_of(caller, *arguments):
    """{name: verdict} for the one target."""
    (target,) = consult(caller, *arguments)["targets"]
    assert list(target["means"]) == MEANS
    for verdict in target["means"].values():
        assert verdict["permitted"] != bool(verdict["causes"]), verdict
    return target["means"]


def causes(verdict):
    return {cause["kind"] for cause in verdict["causes"]}


def permitted(means):
    return {name for name, verdict in means.items() if verdict["permitted"]}


def assert_same_diagnosis(message, verdict):
    """What another command said: one line, with all of doctor's causes and fixes."""
    assert re.fullmatch(r"sidelight: .+; .+\n", message), message
    assert verdict["causes"] and verdict["fixes"]
    for part in verdict["causes"] + verdict["fixes"]:
        assert part["text"] in message
