"""Runs `dump`, and takes its JSON apart."""

import json

from harness import call


def dump(sidelight, *arguments):
    return json.loads(call(sidelight, "dump", "--json", *arguments).stdout)


def names(owner):
    """The functions of a thread or a task, leaf first."""
    return [frame["name"] for frame in owner["frames"]]


def variables(thread, function):
    """{name: value} in the innermost frame of that function."""
    frame = next(frame for frame in thread["frames"] if frame["name"].split(".")[-1] == function)
    return {local["name"]: local["repr"] for local in frame["locals"]}


def tasks_as_told(dumped):
    """The tasks in the shape in which tests/targets/tasks.py prints them."""
    return {
        str(task["id"]): {
            "name": task["name"],
            "frames": [[frame["name"], frame["line"]] for frame in task["frames"]],
            "awaits": task["awaits"] and task["awaits"]["id"],
        }
        for task in dumped["tasks"]
    }
