"""The decorators, under real flytekit and Flyte 2. A run is slow, so each checks several things."""

import contextlib
import gzip
import json
import re
import shutil
import signal
import tarfile

import pytest

import browser
import slr
from harness import PATIENCE, TARGETS, call, recorded_so_far, wait_for
from interpreters import ROOT
from report_page import table
from rigs import flyte
from rigs.flyte import hear
from rigs.limited import MIB

pytestmark = pytest.mark.parallel

TASKS = TARGETS / "flyte_tasks.py"
EXAMPLES = ROOT / "examples/flyte"
UPLOADS = {"report.html", "summary.json", "profile.slr"}
FONTS = "https://fonts.googleapis.com/"  # Flyte's own template asks for these.

# As sitecustomize, it holds the entrypoint in each phase until the test has seen that recorded.
GATES = """
import os, sys
def hold(event, arguments):
    first = str(arguments[0]) if event in ("shutil.copyfile", "subprocess.Popen", "import") else ""
    if event == "import" and first == "self_profiled":
        name = "imports"
    elif event == "subprocess.Popen" and first == "tar":
        name = "unpack"
    elif event == "shutil.copyfile" and first.endswith(("fast.tar.gz", "outputs.pb")):
        name = "upload" if first.endswith("pb") else "download"
    else:
        return
    os.write(1, f"gate {name}\\n".encode())
    os.read(0, 1)
sys.addaudithook(hold)
"""


@pytest.fixture
def start(start_pod, package, tmp_path):
    """Standard error goes to `log`. The module `wf` is in `code`, which is not yet on the path."""
    (tmp_path / "code").mkdir()
    shutil.copy(TASKS, tmp_path / "code/wf.py")
    shutil.copy(TARGETS / "self_profiled.py", tmp_path)

    def start(*command, path="code", **variables):
        with (tmp_path / "log").open("ab") as log:
            search = f"{package}:{tmp_path}:{tmp_path / path}"
            return start_pod(*command, stderr=log, PYTHONPATH=search, **variables)

    return start


def finish(pod, folder, status=0):
    """Gives the log."""
    assert pod.wait(2 * PATIENCE) == status, (folder / "log").read_text()
    return (folder / "log").read_text()


def text_of(path):
    return path.read_text() if path.exists() else ""


def uploaded(folder):
    assert {it.name for it in (folder / "out/sidelight").iterdir()} == UPLOADS
    return json.loads((folder / "out/sidelight/summary.json").read_text())


def has_function(recording, name):
    return any(name in it.names for it in slr.read(recording).samples)


def phases_in(recording):
    return [it.attributes["name"] for it in recording.events_of("phase")]


def assert_in_order(wanted, names):
    rest = iter(names)
    assert all(name in rest for name in wanted), names


@contextlib.contextmanager
def opened(launched, deck, tab):
    """Offline, and of the size of the console's dialog. Gives the page and the tab's frame."""
    size = {"width": 880, "height": 720}
    with browser.open_page(launched, deck.as_uri(), refuses=FONTS, viewport=size) as page:
        page.get_by_text(tab, exact=True).click()
        yield page, page.wait_for_selector(".active iframe").content_frame()


def test_a_local_workflow(start, tmp_path):
    """With a dynamic workflow and a map task."""
    pod = start("pyflyte", "run", "code/wf.py", "everything", "--n", 2)
    log = finish(pod, tmp_path)
    assert b"[82, 42]" in pod.stdout.read() and not flyte.failures(log)
    reports = re.findall(r"sidelight: (\S+)/report.html shows", log)
    assert len(reports) == 4 and all(has_function(it, "fit_model") for it in reports)
    decks = [it.read_text() for it in tmp_path.glob("flyte*/**/deck.html")]
    assert decks and all("<iframe" in it for it in decks)


SWITCHES = """
import contextlib, glob, inspect, os, sys, flytekit, wf, profiled_tasks
from sidelight.flyte import memray_profiling, profiling

def profiles(action):
    before = len(glob.glob("sidelight-*/report.html"))
    assert action() in (1, 2, 3)
    return len(glob.glob("sidelight-*/report.html")) - before

task, plain = wf.cached, wf.cached.task_function
assert task.name == "wf.cached" and task.docs.short_description == "Its words."
assert task.python_interface.inputs == {"n": int, "profile": str}
assert task.python_interface.default_inputs_as_kwargs == {"profile": ""}
assert "def cached" in inspect.getsource(plain)
assert profiles(lambda: task(n=1)) == 0
assert profiles(lambda: task(n=1, profile="on")) == 0  # It comes from the cache.
assert profiles(lambda: task(n=2, profile="on")) == 1
assert profiles(lambda: plain(3, True)) == 1
assert profiles(lambda: plain(3, "perhaps")) == 0
os.environ["SIDELIGHT_PROFILE"] = "1"
assert profiles(lambda: plain(3, False)) == 1
os.environ["SIDELIGHT_PROFILE"] = "off"
assert profiles(lambda: plain(3, "on")) == profiles(lambda: profiling(lambda: 1)()) == 0
del os.environ["SIDELIGHT_PROFILE"]

for name in "count_words", "count_for_team":
    assert profiles(lambda: getattr(profiled_tasks, name)(n=2)) == 1
assert profiles(lambda: profiled_tasks.count_on_request(n=2, profile="on")) == 1
assert profiled_tasks.count_for_team.name == "profiled_tasks.count_for_team"

with contextlib.suppress(ZeroDivisionError):
    wf.divide(n=0)
assert "The task raised ZeroDivisionError" in "".join(
    open(it).read() for it in glob.glob("flyte*/**/deck.html", recursive=True)
)

assert profiles(profiling(options=["--no-such"])(lambda: 1)) == 0
assert "There is no profile" in flytekit.current_context().decks[-1].html
assert profiles(profiling(view="no-such")(lambda: 1)) == 1
assert "<iframe" in flytekit.current_context().decks[-1].html

for kind, words, action in [
    (TypeError, "goes below", lambda: profiling(task)),
    (TypeError, "name the options", lambda: profiling("out")),
    (ValueError, "no input of cached", lambda: profiling(switch="debug")(plain)),
    (ValueError, "number of seconds", lambda: profiling(interval=0)),
    (ValueError, '"table"', lambda: memray_profiling(memray_html_reporter="tree")),
    (ValueError, "list of strings", lambda: memray_profiling(memray_reporter_args="--leaks")),
]:
    try:
        sys.exit(f"{action()} was not refused")
    except kind as error:
        assert words in str(error), error
"""


def test_switches_caching_and_wrong_use(start, tmp_path):
    shutil.copy(EXAMPLES / "profiled_tasks.py", tmp_path)
    pod = start("python", "-c", SWITCHES)
    log = finish(pod, tmp_path)
    assert pod.stdout.read().count(b"cached ran") == 6
    assert "the input profile cannot be 'perhaps'" in log
    assert "the task runs unprofiled" in log and "cannot make the tab Sidelight as asked" in log


def test_a_task_that_raises(start, launched, tmp_path):
    deck = tmp_path / "out/deck.html"
    pod = start(*flyte.execute_command(tmp_path, "fail"))
    hear(pod, "task running")
    wait_for(lambda: "when the task was running" in text_of(deck), "a periodic Deck")
    wait_for((tmp_path / "out/sidelight/summary.json").exists, "a periodic upload")
    pod.tell()
    assert not flyte.failures(finish(pod, tmp_path))
    assert b"ZeroDivisionError: no rows" in (tmp_path / "out/error.pb").read_bytes()
    summary = uploaded(tmp_path)
    assert (summary["title"], summary["labels"]["flyte_execution"]) == ("wf.fail", "f8a2")
    assert summary["outcome"]["kind"] == "raised"
    assert has_function(tmp_path / "out/sidelight", "fit_model")
    assert not list(tmp_path.glob("sidelight-*/*"))

    with opened(launched, deck, "Sidelight") as (page, frame):
        assert "The task raised ZeroDivisionError" in page.inner_text("div.active")
        # The user's tab hides every canvas of its page, and ours sets the font of its own.
        frame.wait_for_function("document.querySelector('#flames canvas')?.offsetWidth > 700")
        assert "Wall" in frame.inner_text("#views [aria-pressed=true]")
        assert page.evaluate("document.documentElement.scrollWidth") <= 880
        assert table(frame)
        page.get_by_text("Notes").click()
        assert "Times" in page.eval_on_selector("#mine", "it => getComputedStyle(it).fontFamily")
        page.get_by_text("Timeline", exact=True).click()
        assert "sidelight" not in page.inner_text("div.active")


def test_an_async_task_with_no_deck(start, tmp_path):
    log = finish(start(*flyte.execute_command(tmp_path, "fetch")), tmp_path)
    assert (tmp_path / "out/outputs.pb").read_bytes().endswith(bytes([3]))
    assert "add enable_deck=True" in log and not (tmp_path / "out/deck.html").exists()
    assert [it["name"] for it in uploaded(tmp_path)["phases"]] == ["task"]
    assert has_function(tmp_path / "out/sidelight", "fit_model")


def test_a_map_task_gets_the_deck_that_flytekit_leaves_out(start, tmp_path):
    pod = start(*flyte.execute_command(tmp_path, "train", "map"), **flyte.INDEX)
    assert not flyte.failures(finish(pod, tmp_path))
    assert (tmp_path / "out/outputs.pb").read_bytes().endswith(bytes([42]))
    assert uploaded(tmp_path)["labels"]["flyte_index"] == "0"
    assert "The task returned" in (tmp_path / "out/deck.html").read_text()


def test_a_dynamic_workflow_whose_upload_fails(start, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/sidelight").write_text("A file, where we need a folder.")
    settings = (
        "from flytekit.configuration import *; import os, sys\n"
        "it = SerializationSettings(ImageConfig.from_images('x:1'), 'ml', 'dev', '1')\n"
        "os.environ['_F_SS_C'] = it.serialized_context\n"
        "from flytekit.bin.entrypoint import execute_task_cmd; execute_task_cmd(sys.argv[2:])"
    )
    log = finish(
        start("python", "-c", settings, *flyte.execute_command(tmp_path, "plan")), tmp_path
    )
    assert b"wf.train" in (tmp_path / "out/futures.pb").read_bytes()
    (kept,) = re.findall(r"warning: cannot upload the profile, which is in (\S+):", log)
    assert has_function(kept, "fit_model")
    assert "<iframe" in (tmp_path / "out/deck.html").read_text()


def test_run_covers_the_entrypoint(start, sidelight, launched, tmp_path):
    (tmp_path / "gates").mkdir()
    (tmp_path / "gates/sitecustomize.py").write_text(GATES)
    archive = flyte.archive_of(TASKS, tmp_path)
    command = flyte.fast_command(archive, flyte.execute_command(tmp_path, "train"))
    pod = start(sidelight, "run", "-o", "whole", "--", *command, path="gates")
    for name in ("download", "unpack", "imports", "upload"):
        assert hear(pod, "gate") == name
        wait_for(
            lambda name=name: (
                phases_in(recorded_so_far(tmp_path / "whole/profile.slr"))[-1:] == [name]
            ),
            f"the phase {name}",
        )
        pod.tell()
    assert not flyte.failures(finish(pod, tmp_path))
    assert (tmp_path / "out/outputs.pb").read_bytes().endswith(bytes([42]))

    assert uploaded(tmp_path)["outcome"]["kind"] == "running"
    for summary in uploaded(tmp_path), json.loads((tmp_path / "whole/summary.json").read_text()):
        names = [it["name"] for it in summary["phases"]]
        assert_in_order(["download", "unpack", "imports", "task", "upload"], names)
        assert names[-2:] == ["task", "upload"] and names.count("task") == 1
        commands = [it["command"] for it in summary["processes"]]
        assert "pyflyte-fast-execute" in commands[0] and " watch " not in str(commands)
    (task,) = (it for it in summary["phases"] if it["name"] == "task")
    work = [
        it.time / slr.SECOND
        for it in slr.read(tmp_path / "whole").samples
        if "fit_model" in it.names
    ]
    assert max(work) < task["end_seconds"]
    with opened(launched, tmp_path / "out/deck.html", "Sidelight") as (_, frame):
        frame.wait_for_selector("#flames canvas")


def bomb(path, size):
    """An archive of zeroes. Pieces of gzip may be joined, so only one has to be compressed."""
    member = tarfile.TarInfo("weights.bin")
    member.size = size
    pieces = [member.tobuf(), bytes(8 * MIB), bytes(1024)]
    head, middle, end = map(gzip.compress, pieces)
    path.write_bytes(head + middle * (size // (8 * MIB)) + end)
    return path


def test_an_oom_kill_while_unpacking_to_tmpfs(start, sidelight, limited, tmp_path):
    (tmp_path / "ram").mkdir()
    archive = bomb(tmp_path / "fast.tar.gz", 800 * MIB)
    command = flyte.execute_command(tmp_path, "train")
    command = flyte.fast_command(archive, command, tmp_path / "ram")
    group = limited(400 * MIB)
    mounted = ["sh", "-c", f'mount -t tmpfs none {tmp_path}/ram && exec "$@"', "sh"]
    run = [sidelight, "run", "-o", "whole", "--termination-log", "last-words", "--"]
    log = finish(start(*mounted, *group.prefix, *run, *command), tmp_path, -signal.SIGKILL)

    summary = json.loads(call(sidelight, "report", tmp_path / "whole", "-f", "json").stdout)
    kill = summary["memory"]["oom_kills"][0]
    assert group.kills() and (kill["cause"], kill["phase"]) == ("tmpfs", "unpack")
    assert kill["culprit_command"].startswith("tar ")
    for text in log, text_of(tmp_path / "last-words"), text_of(tmp_path / "whole/verdict.txt"):
        assert "in the unpack phase" in text and "`tar -xvf" in text


def test_a_task_whose_child_is_killed(start, limited, launched, tmp_path):
    command = flyte.execute_command(tmp_path, "lose_child")
    finish(start(*limited(400 * MIB).prefix, *command), tmp_path)
    assert (tmp_path / "out/outputs.pb").exists()
    # A report that is being made at that moment is killed first.
    kills = uploaded(tmp_path)["memory"]["oom_kills"]
    assert ("task", True) in [(it["phase"], "gorge" in str(it["culprit_command"])) for it in kills]
    with opened(launched, tmp_path / "out/deck.html", "Sidelight") as (_, frame):
        frame.get_by_text("in the task phase").first.wait_for()


def bytes_by_function(sidelight, folder, view):
    summary = json.loads(call(sidelight, "report", folder, "-f", "json", "--view", view).stdout)
    return {row["function"].partition(".")[0]: row["total"] for row in summary["hot"]}


@pytest.mark.parametrize("outer", [None, [], ["--alloc"]], ids=["alone", "run", "run --alloc"])
def test_the_memray_plugins_table(start, sidelight, launched, tmp_path, outer):
    example = (EXAMPLES / "from_memray.py").read_text()
    (tmp_path / "code/wf.py").write_text(example.replace("True)", "True, deck_fields=[])"))
    run = [] if outer is None else [sidelight, "run", "-o", "whole", *outer, "--"]
    log = finish(start(*run, *flyte.execute_command(tmp_path, "memory_usage")), tmp_path)
    assert not flyte.failures(log) and ("lacks --alloc" in log) == (outer == [])
    assert bytes_by_function(sidelight, tmp_path / "out/sidelight", "peak")["build_rows"] > 30 * MIB
    assert "build_rows" in (tmp_path / "out/sidelight/table.html").read_text()
    if outer is None:
        with opened(launched, tmp_path / "out/deck.html", "Sidelight Table") as (_, frame):
            assert "build_rows" in frame.inner_text("tbody tr")


def test_the_memray_plugins_leaks(start, sidelight, launched, tmp_path):
    example = (EXAMPLES / "from_memray.py").read_text()
    (tmp_path / "code/wf.py").write_text(example.replace("True)", "True, deck_fields=[])"))
    log = finish(start(*flyte.execute_command(tmp_path, "memory_leakage")), tmp_path)
    leaks = bytes_by_function(sidelight, tmp_path / "out/sidelight", "leaks")
    assert 12 * MIB < leaks["remember"] < 40 * MIB and leaks.get("build_rows", 0) < MIB
    assert not flyte.failures(log)
    with opened(launched, tmp_path / "out/deck.html", "Sidelight") as (_, frame):
        assert "leak" in frame.inner_text("#views [aria-pressed=true]").lower()


FLYTE_2 = """
import asyncio, os, flyte
from self_profiled import spin_until_recorded
from sidelight.flyte import profiling
env = flyte.TaskEnvironment("e")

@env.task(report=True)
@profiling
async def fail():
    flyte.report.get_tab("Notes").log("<p>The user's own</p>")
    spin_until_recorded(os.environ["SIDELIGHT_RUN_DIR"], "fail")
    raise ZeroDivisionError("no rows")
"""


def test_flyte_2_under_its_exec_wrapper(start, sidelight, launched, tmp_path):
    (tmp_path / "source.py").write_text(FLYTE_2)
    bundle = ["--tgz", flyte.archive_of(tmp_path / "source.py", tmp_path), "--dest", tmp_path]
    (tmp_path / "out").mkdir()
    pod = start(
        *flyte.a0_command(tmp_path, "fail", *bundle),
        path="nothing",
        _F_EXEC_WRAPPER=f"{sidelight} run -o whole --",
        _F_EXEC_WRAPPER_CLUSTERED=1,
        **flyte.WORKER,
    )
    assert not flyte.failures(finish(pod, tmp_path, status=1))
    assert b"no rows" in (tmp_path / "out/error.pb").read_bytes()
    summary = uploaded(tmp_path)
    assert_in_order(["imports", "task"], [it["name"] for it in summary["phases"]])
    assert " watch " not in str(summary["processes"])
    with opened(launched, tmp_path / "out/report.html", "Sidelight") as (page, frame):
        assert "The task raised ZeroDivisionError" in page.inner_text("div.active")
        assert page.get_by_text("Notes").is_visible()
        frame.wait_for_selector("#flames canvas")


def test_flyte_2_locally(start, tmp_path):
    code = (
        "import flyte, flyte_2_task as it; from sidelight.flyte import profiling\n"
        "@it.environment.task\n@profiling\ndef plain(n: int) -> int: return n\n"
        "flyte.init()\n"
        f"here = flyte.with_runcontext(raw_data_path='{tmp_path}/raw')\n"
        f"here._metadata_path = '{tmp_path}/metadata'\n"
        "for task in it.count, plain: print(here.run(task, n=3).outputs()[0])"
    )
    (tmp_path / "local.py").write_text(code)
    pod = start("python", "local.py", path=EXAMPLES, PYTHONDONTWRITEBYTECODE=1)
    log = finish(pod, tmp_path)
    assert pod.stdout.read().split() == [b"3", b"3"] and not flyte.failures(log)
    places = re.findall(r"uploaded the profile to (\S+)/sidelight/", log)
    assert len(places) == 2
    assert all("<iframe" in text_of(tmp_path / it / "report.html") for it in places)
