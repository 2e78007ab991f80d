"""Files from the real perf, py-spy and Go, held against what their own tools say of them."""

import csv
import io
import json
import os
import re
from collections import Counter

import pytest

from harness import TARGETS, call, started
from reports import parse_raw


def table(sidelight, path, *arguments):
    done = call(sidelight, "report", path, "-f", "csv", *arguments)
    assert not done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def costs(rows, key, column="self"):
    found = Counter()
    for row in rows:
        found[row[key]] += int(row[column])
    return +found


@pytest.fixture(scope="module")
def perf(program, one_python, tmp_path_factory):
    """Runs one of perf's commands on a recording of two events."""
    folder = tmp_path_factory.mktemp("perf")

    def run(*arguments):
        return call(program("perf"), *arguments, cwd=folder, errors="replace").stdout

    if call(program("perf"), "stat", "-e", "cpu-clock", "true", status=None).returncode:
        pytest.skip("perf is not permitted")
    work = "import zlib; zlib.compress(repr([*range(500_000)]).encode())"
    options = ["-o", "perf.data", "-N", "-g", "-F", "999", "-e", "cpu-clock,page-faults"]
    run("record", *options, one_python, "-c", work)
    return run


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--header", "--ns", "--show-mmap-events", "--show-task-events"],
        ["-F", "comm,pid,tid,event,period,ip,sym,dso"],
        ["--hide-call-graph"],
    ],
    ids=["default", "more", "fewer", "flat"],
)
def test_perf_script_agrees_with_perf_report(sidelight, perf, tmp_path, options):
    (tmp_path / "script").write_text(perf("script", "-i", "perf.data", "--no-inline", *options))
    report = perf(
        "report",
        "-i",
        "perf.data",
        "--stdio",
        "--no-children",
        "-g",
        "none",
        "-F",
        "sample,period,dso",
    )
    clock, faults = report.split("of event 'page-faults")
    for view, text, column in (("cpu", clock, 0), ("page-faults", faults, 1)):
        theirs = Counter()
        for row in re.findall(r"^ *(\d+) +(\d+) +(\S+)", text, re.MULTILINE):
            theirs[row[2]] += int(row[column])
        ours = costs(table(sidelight, tmp_path / "script", "--view", view), "library")
        assert sum(ours.values()) == sum(theirs.values()) > 0
        libraries = [name for name in theirs if ".so" in name or name.startswith("python")]
        # Where the kernel could take no call chain, only perf report knows the sample's place.
        assert libraries and sum(abs(ours[name] - theirs[name]) for name in libraries) <= ours[""]


@pytest.mark.parametrize("form", ["raw", "speedscope"])
def test_py_spy(sidelight, program, one_python, tmp_path, form):
    path = tmp_path / "profile"
    with started(one_python, "spin.py") as job:
        options = ["-f", form, "-o", path, "-d", 1, "-r", 50, "--idle", "-s", "-t"]
        call(program("py-spy"), "record", "-p", job.pid, *options)
    done = call(sidelight, "report", path, "-f", "raw", "--where", f"pid={job.pid}")
    ours = parse_raw(done.stdout.encode())
    if form == "raw":
        assert ours == parse_raw(path.read_bytes())
    else:
        (profile,) = json.loads(path.read_text())["profiles"]
        assert sum(ours.values()) == len(profile["samples"])
        assert json.loads(call(sidelight, "report", path, "-f", "json").stdout)["rate"] == 50
    hottest = table(sidelight, path)[0]
    assert (hottest["function"], hottest["file"], hottest["kind"]) == ("spin", "<string>", "own")


@pytest.fixture(scope="module")
def go_profiles(program, pprof, tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    environment = {**os.environ, "CGO_ENABLED": "0"}
    call(program("go"), "run", TARGETS / "go_profiles.go", cwd=folder, env=environment)
    return folder


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "function"),
    [
        ("cpu", [], ["-sample_index=samples"], "main.compute"),
        ("heap", [], ["-unit=B"], "main.hoard"),
        ("heap", ["--view", "alloc_objects"], ["-sample_index=alloc_objects"], "main.hoard"),
        ("block", [], ["-unit=ns"], "main.main"),
    ],
)
def test_go_agrees_with_pprof(sidelight, pprof, go_profiles, name, ours, theirs, function):
    path = go_profiles / f"{name}.pb.gz"
    text = call(pprof, "-top", "-nodefraction=0", "-nodecount=0", *theirs, path).stdout
    top = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$", text, re.MULTILINE)
    top = [
        {"self": flat, "total": total, "function": re.sub(r" \((partial-)?inline\)$", "", name)}
        for flat, total, name in top
    ]
    rows = table(sidelight, path, *ours)
    # pprof shortens the names of generic functions.
    for column in ("self", "total"):
        mine, its = (
            costs([r for r in side if r["function"].startswith("main.")], "function", column)
            for side in (rows, top)
        )
        assert mine == its
    assert sum(costs(rows, "function").values()) == sum(costs(top, "function").values())
    assert costs(rows, "function", "total")[function] > 0
