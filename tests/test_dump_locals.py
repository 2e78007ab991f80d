"""`dump --locals`."""

import re
import sys

import pytest

from dumps import dump, variables
from harness import Job, call, started

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

VALUES = {
    "first": "9",
    "second": '"second"',
    "zero": "0",
    "small": "7",
    "negative": "-123456789012",
    "largest": str(2**60 - 1),
    "huge": "+bigint",
    "very_negative": "-bigint",
    "yes": "True",
    "no": "False",
    "nothing": "None",
    "half": "0.5",
    "whole": "3",
    "tiny": "0.000000125",
    "vast": str(10**22),
    "minus_zero": "-0",
    "third": repr(1 / 3),
    "infinite": "-inf",
    "undefined": "NaN",
    "empty": '""',
    "text": '"plain"',
    "lines": r'"it\"s\ntwo"',
    "latin": '"café"',
    "wide": '"żółć 线程"',
    "widest": '"🧵"',
    "exact": '"' + "x" * 123 + '"',
    "over": '"' + "x" * 123 + '..."',
    "long_text": '"' + "é" * 123 + '..."',
    "numbers": '[1, 2.5, "three", None]',
    "no_items": "[]",
    "one_item": "(1)",
    "nested": '{"a": [1, (2, 3)], 4: {"b": True}}',
    "holes": '{"a": 0, "c": 0, "d": 0}',
    "long_list": str(list(range(32)))[:-1] + ", ...]",
    "long_dict": "{" + "".join(f'"{key}": {key}, ' for key in range(14)) + "...}",
    "cycle": "[1, " * 23 + "..." + "]" * 23,
    "mirror": '{"self": ' * 10 + "{...}" + "}" * 10,
    "pair": "(1, 2)",
    "colour": "7",
}


def test_values(sidelight, python):
    with started(python, "variables.py") as job:
        job.await_sleep()
        (thread,) = dump(sidelight, "-p", job.pid, "-l")
    found = variables(thread, "values")
    assert found.pop("thing") == f"<Thing at {int(job.greeting):#x}>"
    assert found.pop("data").startswith("<bytes at 0x")
    assert found == VALUES


def test_arguments_cells_and_unbound_variables(sidelight, python):
    with started(python, "variables.py") as job:
        job.await_sleep()
        (thread,) = dump(sidelight, "-p", job.pid, "-l")
    inner, signature = (
        [(local["name"], local["arg"], local["repr"][:12]) for local in frame["locals"]]
        for frame in thread["frames"][2:4]
    )
    assert inner == [
        ("own", True, "9"),
        ("plain", False, '"captured"'),
        ("shared", False, '"in a cell"'),
    ]
    assert signature == [
        ("only", True, "1"),
        ("plain", True, '"captured"'),
        ("keyword", True, "5"),
        ("rest", True, "(3, 4)"),
        ("others", True, '{"extra": 6}'),
        ("inner", False, "<function at"),
        ("shared", False, '"in a cell"'),
    ]


def test_each_flag_gives_more_room_and_tangles_stay_bounded(sidelight, one_python):
    with started(one_python, "variables.py") as job:
        job.await_sleep()
        for count in (2, 40):
            (thread,) = dump(sidelight, "-p", job.pid, "-" + "l" * count)
            shown = variables(thread, "values")["long_text"].count("é")
            assert shown == min(128 * count - 5, 1000)
            for name in ("tangle", "deep"):
                value = variables(thread, "awkward")[name]
                assert "..." in value and len(value) <= 128 * count
                assert value.count("[") == value.count("]")


@pytest.mark.max_python(3, 14)
@pytest.mark.with_gil
@pytest.mark.parametrize("flags", ["-l", "-ll", "-lj"])
def test_output_is_py_spys(as_py_spy, python, program, flags):
    with started(python, "variables.py", "plain") as job:
        job.await_sleep()
        theirs = call(program("py-spy"), "dump", "-p", job.pid, flags).stdout
        job.await_sleep()
        ours = call(as_py_spy, "dump", "-p", job.pid, flags).stdout
    # py-spy 0.4.4 loses the sign of a big integer.
    assert "-bigint" in ours
    assert ours.replace("-bigint", "+bigint") == theirs.replace("-bigint", "+bigint")


def test_numpy_scalars(sidelight, program):
    code = (
        "import sys, numpy as n\n"
        "def f(*values): print(flush=True); sys.stdin.read()\n"
        "f(n.bool_(1), n.int8(-8), n.int16(-16), n.int32(-32), n.int64(-64), n.uint8(255),"
        " n.uint16(16), n.uint32(32), n.uint64(2**64 - 1), n.float32(0.1), n.float64(0.1),"
        " n.zeros(1))\n"
    )
    with Job(sys.executable, "-c", code) as job:
        job.hear()
        job.await_sleep()
        ours = variables(dump(sidelight, "-p", job.pid, "-ll")[-1], "f")["values"]
        theirs = variables(dump(program("py-spy"), "-p", job.pid, "-ll")[-1], "f")["values"]
    expected = f"(1, -8, -16, -32, -64, 255, 16, 32, {2**64 - 1}, 0.1, 0.1, <numpy.ndarray at 0x"
    assert ours.startswith(expected)
    assert ours == theirs


@pytest.mark.parametrize("engine", ["auto", "read"])
def test_a_running_thread_shows_its_own_values_or_none(sidelight, python, engine):
    with started(python, "restless.py", "count") as job:
        dumps = [dump(sidelight, "-p", job.pid, "-l", "--engine", engine) for _ in range(20)]
    for (thread,) in dumps:
        found = variables(thread, "count")
        assert found["constant"] == '"steady"'
        assert re.fullmatch(r"\d{7,}|\?", found["number"]), found
        assert re.fullmatch(r'"n\d{7,}"|\?', found.get("text", "?")), found
