"""sidelight.profile(), in programs that profile themselves."""

import html
import json
import shutil
import signal
import sys

import pytest

import browser
import slr
from harness import PATIENCE, TARGETS, Job, call, wait_for
from report_page import table

PRELUDE = """
import asyncio, inspect, json, os, pickle, re, signal, subprocess, sys, threading, time
import sidelight
from self_profiled import is_recorded, spin_until_recorded

def names(profile):
    assert "spin_until_recorded" in [row["function"] for row in profile.summary["hot"]]
    command = [sidelight.executable(), "report", profile.recording_path, "-f", "raw"]
    return set(re.findall(r"(\\w+) \\(", subprocess.check_output(command, text=True)))

def children():
    lists = [f"/proc/self/task/{tid}/children" for tid in os.listdir("/proc/self/task")]
    return [int(pid) for path in lists for pid in open(path).read().split()]

def refusal(kind, action):
    try:
        action()
    except kind as error:
        return str(error)
    raise AssertionError("it was not refused")
"""


@pytest.fixture
def run(package, one_python, tmp_path):
    def run(code, python=one_python, path=package, **options):
        environment = {"PYTHONPATH": f"{path}:{TARGETS}", "PYTHONDONTWRITEBYTECODE": "1"}
        (tmp_path / "job.py").write_text(PRELUDE + code)
        warnings = ["-W", "error", "-W", "ignore:This process:DeprecationWarning"]
        return call(python, *warnings, "job.py", cwd=tmp_path, env=environment, **options)

    return run


@pytest.mark.few
def test_a_block_and_its_children(run, python, tmp_path):
    result = run(
        """
def crunch(p): spin_until_recorded(p.recording_path, "crunch")
def before(): time.sleep(0.01)

before()
descriptors = os.listdir("/proc/self/fd")
with sidelight.profile("50% out", rate=200, labels={"model": "tiny"}) as p:
    assert "block ends" in refusal(sidelight.ProfilingError, lambda: p.summary)
    os.chdir("/")
    crunch(p)
    child = "def aside(): s.spin_until_recorded(sys.argv[1], 'aside')"
    child = f"import self_profiled as s, sys\\n{child}\\naside()"
    subprocess.run([sys.executable, "-c", child, p.recording_path], check=True)
assert {"crunch", "aside"} <= names(p) and "before" not in names(p), names(p)
assert not children() and os.listdir("/proc/self/fd") == descriptors and p.error is None
print(json.dumps([str(p.report_path), p.summary, repr(p)]))
""",
        python,
    )
    path, summary, shown = json.loads(result.stdout)
    assert path == str(tmp_path / "50% out/report.html") and path in shown
    assert summary == json.loads((tmp_path / "50% out/summary.json").read_text())
    assert (summary["rate"], summary["labels"]["model"]) == (200, "tiny")
    assert b"crunch" in browser.unpacked((tmp_path / "50% out/report.html").read_bytes())


def test_sampling_has_begun_when_the_block_does(run, tmp_path):
    result = run("for n in range(5):\n    with sidelight.profile(str(n)): print(time.time_ns())")
    for n, entered in enumerate(map(int, result.stdout.split())):
        recording = slr.read(tmp_path / str(n))
        began = int(recording.events_of("start")[0].attributes["unix_ns"])
        found = [it.time for it in recording.events_of("process") if "runtime" in it.attributes]
        assert began + min(found) < entered
    assert n == 4


@pytest.mark.few
def test_decorated_functions_keep_their_nature(run, python, tmp_path):
    run(
        """
p = sidelight.profile("out")

@p
def descend(depth: int = 3) -> str:
    "Its words."
    assert len(children()) == 1
    return descend(depth - 1) if depth else spin_until_recorded(p.recording_path, "descend") or "!"

assert descend() == "!" and "descend" in names(p)
assert descend.__doc__ == "Its words."
assert str(inspect.signature(descend)) == "(depth: int = 3) -> str"

@p
async def fetch():
    await asyncio.sleep(0)
    spin_until_recorded(p.recording_path, "fetch")
    raise KeyError("lost")

assert inspect.iscoroutinefunction(fetch)
assert refusal(KeyError, lambda: asyncio.run(fetch())) == "'lost'"
assert "fetch" in names(p) and "descend" not in names(p)

async def main():
    async with sidelight.profile("inner") as inner:
        with sidelight.profile("nested") as nested:
            spin_until_recorded(nested.recording_path, "main")
    return inner.summary
assert asyncio.run(main())["samples"]["kept"]

@sidelight.profile
def bare(): return 5
assert bare() + bare() == 10 and not children()
""",
        python,
    )
    assert len(list(tmp_path.glob("sidelight-2*/report.html"))) == 2


@pytest.mark.few
def test_allocations(run, python):
    result = run(
        """
def keep(): return [b"x" * (1 << 20) for _ in range(8)]
def drop(): return len(keep())
def leaked(p, name):
    command = [sidelight.executable(), "report", p.folder, "-f", "raw", "--view", "leaks"]
    lines = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    return sum(int(it.rpartition(" ")[2]) for it in lines if f"{name} (" in it) >> 20

for options in {"alloc": "exact"}, {"alloc": "exact", "alloc_python": True}:
    earlier = keep()
    with sidelight.profile("out", **options) as p:
        kept = keep()
        with sidelight.profile("inner", alloc=True) as inner:
            drop()
    assert inner.summary and not children()
    if "alloc_python" in options or getattr(sys, "_is_gil_enabled", lambda: True)():
        assert (leaked(p, "keep"), leaked(p, "drop")) == (8, 0)
""",
        python,
    )
    assert result.stderr.count("warning: the profile lacks allocations") == 2


def test_the_outcome_is_that_of_the_block(run, tmp_path):
    run(
        """
import contextlib
def outcome(error):
    with contextlib.suppress(BaseException), sidelight.profile("out") as p:
        if error: raise error
    return p.summary["outcome"]["kind"]
errors = None, KeyError(), KeyboardInterrupt(), SystemExit(0), SystemExit(3)
assert list(map(outcome, errors)) == ["returned", "raised", "raised", "returned", "raised"]
"""
    )
    assert not list((tmp_path / "out").glob(".*"))


def test_the_publishing_thread_is_left_out(run):
    """Its stack may be seen a moment before its name, so it has both before sampling begins."""
    run(
        """
begun = threading.Barrier(3)
def ours(): begun.wait(); threading.Event().wait()
def theirs(): begun.wait(); threading.Event().wait()
for target, name in (ours, "sidelight-publisher"), (theirs, "sidelight"):
    threading.Thread(target=target, name=name, daemon=True).start()
begun.wait()
with sidelight.profile("out") as p:
    while not is_recorded(p.recording_path, "theirs", "wall"): pass
assert not is_recorded(p.recording_path, "ours", "wall")
"""
    )


def test_wrong_arguments_are_refused_at_once(run):
    run(
        """
def generator(): yield
for kind, words, action in [
    (ValueError, '"exact"', lambda: sidelight.profile(alloc="all")),
    (ValueError, "samples a second", lambda: sidelight.profile(rate=0)),
    (ValueError, "without '='", lambda: sidelight.profile(labels={"a=b": 1})),
    (ValueError, "name a folder", lambda: sidelight.profile("")),
    (TypeError, "list of strings", lambda: sidelight.profile(options="--async")),
    (TypeError, "around the loop", lambda: sidelight.profile(generator)),
    (sidelight.ProfilingError, "not begun", lambda: sidelight.profile().report_path),
    (AttributeError, "no attribute", lambda: sidelight.profiler),
]:
    assert words in refusal(kind, action), words
"""
    )


def test_a_threshold_of_memrays_that_we_lack_gets_a_warning(run):
    result = run(
        """
from sidelight.flyte import memray_profiling
option = "--temporary-allocation-threshold"
for words in [f"{option}=1"], [option, "1"], [f"{option}=5"], [f"{option} 0", "--inverted"]:
    memray_profiling(memray_reporter_args=words)
"""
    )
    five, zero = result.stderr.splitlines()
    assert "always 1 here, not 5" in five and "always 1 here, not 0" in zero


def test_a_failure_is_a_warning_and_the_code_runs(run):
    result = run(
        """
for p in sidelight.profile("job.py/out"), sidelight.profile("out", options=["--no-such"]):
    with p: print("ran")
    assert "there is no profile" in refusal(sidelight.ProfilingError, lambda: p.summary)

with sidelight.profile("killed") as p:
    os.kill(*children(), signal.SIGKILL)
assert "signal 9" in refusal(sidelight.ProfilingError, lambda: p.report_path)
assert p.recording_path.exists() and not children()
"""
    )
    assert result.stdout == "ran\nran\n"
    assert result.stderr.count("warning: the code runs unprofiled") == 2
    assert "Not a directory" in result.stderr or "not a directory" in result.stderr
    assert "--no-such" in result.stderr


def test_the_code_runs_without_the_executable(run, package, tmp_path):
    shutil.copytree(package / "sidelight", tmp_path / "site/sidelight")
    result = run("with sidelight.profile(): print('ran')", path=tmp_path / "site")
    assert result.stdout == "ran\n" and "install the package again" in result.stderr
    assert not list(tmp_path.glob("sidelight-*"))


def test_forks_and_signals_leave_it_running(run):
    run(
        """
os.setsid()
signal.signal(signal.SIGINT, lambda *_: None)
def afterwards(p): spin_until_recorded(p.recording_path, "afterwards")
with sidelight.profile("out") as p:
    if not os.fork():
        with p: sys.exit(len(children()))
    assert os.wait()[1] == 0 and not pickle.loads(pickle.dumps(p)).error
    os.killpg(0, signal.SIGINT)
    afterwards(p)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
assert "afterwards" in names(p)
"""
    )


def test_the_report_outlives_the_program(run, tmp_path):
    """The watcher holds standard error, so `run` returns only once it has ended by itself."""
    run(
        """
def doomed(p): spin_until_recorded(p.recording_path, "doomed")
with sidelight.profile("out") as p:
    doomed(p)
    os.kill(os.getpid(), signal.SIGKILL)
""",
        status=-signal.SIGKILL,
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert "spin_until_recorded" in [row["function"] for row in summary["hot"]]


def test_importing_takes_nothing_that_is_not_needed(package, python):
    code = """
import sys
def added(): return {name.partition(".")[0] for name in sys.modules} - before
import pathlib, __future__
before = set()
before = added()
import sidelight
assert added() == {"sidelight"}, added()
from sidelight import *
from sidelight.flyte import memray_profiling, profiling, sidecar
assert not added() & {"asyncio", "ctypes", "flyte", "flytekit", "kubernetes"}, added()
"""
    call(python, "-S", "-B", "-c", code, env={"PYTHONPATH": str(package)})


@pytest.mark.parallel
def test_under_yama_with_no_capabilities(guest, package):
    guest.sysctl("kernel.yama.ptrace_scope", 1)
    guest.expose(package)
    guest.write("self_profiled.py", (TARGETS / "self_profiled.py").read_text())
    code = """
import os, subprocess, sidelight, self_profiled
def parent(): self_profiled.spin_until_recorded(p.recording_path, "parent")
def forked(): self_profiled.spin_until_recorded(p.recording_path, "forked")
def dump(): return subprocess.call([sidelight.executable(), "dump", "-p", str(os.getpid())])
assert dump() == 1
with sidelight.profile("out", rate=20) as p:
    parent()
    if not os.fork():
        os._exit(forked() or 0)
    os.wait()
assert all(self_profiled.is_recorded(p.recording_path, it) for it in ("parent", "forked"))
assert dump() == 1
"""
    guest.run(guest.python, "-B", "-c", code, user=1000, env={"PYTHONPATH": f"{package}:."})


NOTEBOOK = """
import json, sys
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready()
for cell in json.loads(sys.argv[1]):
    shown = []
    def keep(message): shown.append(message["content"].get("data", {}).get("text/html"))
    reply = client.execute_interactive(cell, output_hook=keep)["content"]
    print(json.dumps([reply["status"], [it for it in shown if it]]), flush=True)
manager.shutdown_kernel(now=True)
"""


def test_it_shows_itself_in_jupyter(package, launched, tmp_path):
    cells = [
        "import sidelight, self_profiled\n"
        "def study(): self_profiled.spin_until_recorded(p.recording_path, 'study')\n"
        "with sidelight.profile() as p: study()",
        "with sidelight.profile(show=False) as quiet: pass",
        "p",
    ]
    environment = {"PYTHONPATH": f"{package}:{TARGETS}", "HOME": str(tmp_path)}
    command = [sys.executable, "-c", NOTEBOOK, json.dumps(cells)]
    with Job(*command, cwd=tmp_path, env=environment, bufsize=-1) as notebook:
        lines = notebook.communicate(timeout=PATIENCE * 2)[0].splitlines()
    first, second, third = map(json.loads, lines)
    assert first == third and first[0] == "ok" and second == ["ok", []]
    (shown,) = first[1]
    (tmp_path / "cell.html").write_text(f"<!doctype html><meta charset=utf-8>{shown}")
    with browser.open_page(launched, (tmp_path / "cell.html").as_uri()) as page:
        frame = wait_for(lambda: page.query_selector("iframe").content_frame())
        assert table(frame) and b"study" in browser.unpacked(html.unescape(shown).encode())
