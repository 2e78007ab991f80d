"""Real OOM kills, in cgroups below our own."""

import fcntl
import json
import os
import signal
import subprocess
import tempfile

import pytest

import ooms
from harness import PATIENCE, TARGETS, Job, call, children_of, recorded_so_far, state_of, wait_for

MIB = 1 << 20
HOG = "kept = []\ndef grow():\n  while 1: kept.append(b'x' * (1 << 20)); time.sleep(0.001)\ngrow()"
HOG = f"import time\n{HOG}"
SEEDS = range(3)


@pytest.fixture(scope="module")
def programs(tmp_path_factory, program):
    program("javac")
    return ooms.build(tmp_path_factory.mktemp("programs"))


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def reported(sidelight, folder):
    return json.loads(call(sidelight, "report", folder, "-f", "json").stdout)


def kinds_found(summary):
    return [finding["kind"] for finding in summary["findings"]]


@pytest.fixture
def attempt(sidelight, one_python, programs, limited, tmp_path):
    """Runs a case until the verdict is right. A machine that keeps us from its CPUs can spoil one,
    so a case has three chances here, and `make bench` has the rate."""

    def run(name, *options, check=lambda case, summary: []):
        faults = []
        for seed in SEEDS:
            with ooms.drawn(name, seed, programs, tmp_path) as case:
                group, folder = limited(case.limit), tmp_path / f"out{seed}"
                command = [*group.prefix, *case.command(one_python)]
                result = call(sidelight, "run", "-o", folder, *options, "--", *command, status=None)
                summary = summary_in(folder)
                assert bool(group.kills()) == bool(case.cause), result.stderr
                faults.append(case.faults(summary, result.stdout) or check(case, summary))
                group.remove()
                if not faults[-1] or not case.cause:
                    assert not faults[-1]
                    return case, summary, result
        pytest.fail(f"{faults}\n{result.stderr}")

    return run


def lacks_stack(case, summary):
    return [] if case.names_stack(summary) else [summary["memory"]["oom_kills"][0]["stack"]]


@pytest.mark.parametrize("name", [it for it in ooms.KILLS if it not in ("tmpfs", "pipes")])
def test_the_culprit_is_not_the_largest_process(attempt, name):
    # Beside a busy bystander, few samples catch the culprit on a CPU.
    checks = {} if name == "beside_churn" else {"check": lacks_stack}
    case, summary, result = attempt(name, **checks)
    kill = summary["memory"]["oom_kills"][0]
    assert summary["memory"]["limit_bytes"] == case.limit
    assert not kill["inferred"] and kill["at_limit"]
    verdict = summary["findings"][0]
    assert verdict["kind"] == "oom_kill" and f"sidelight: {verdict['text']}\n" in result.stderr
    assert verdict["text"].startswith(f"Killed at the {case.limit // MIB} MiB limit after ")
    assert ("gc.freeze()" in verdict["text"]) == (name == "forks")


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["slow_heap", "fast_child", "forks"])
def test_the_same_without_bpf_or_perf(attempt, name):
    attempt(name, "--engine", "preempt", check=lacks_stack)


def test_the_kernels_own_memory_has_no_culprit(attempt):
    _, summary, _ = attempt("pipes")
    assert "the kernel's own" in summary["findings"][0]["text"]


@pytest.mark.sanitized
def test_an_archive_unpacked_to_tmpfs(attempt):
    def check(case, summary):
        kill = summary["memory"]["oom_kills"][0]
        sizes = sorted(
            (os.path.getsize(it) for it in case.files if os.path.exists(it)), reverse=True
        )
        assert {file["path"] for file in kill["files"]} <= set(case.files)
        is_large = kill["files"] and kill["files"][0]["bytes"] >= sizes[2]
        return lacks_stack(case, summary) or ([] if is_large else [kill["files"]])

    case, summary, result = attempt("tmpfs", check=check)
    text = summary["findings"][0]["text"]
    assert " was files in /dev/shm, " in text and "written by `tar -xf " in text
    assert f"started from {case.plan['function']} (job.py:" in text
    assert (result.returncode, summary["outcome"]["kind"]) == (0, "exited"), (
        "only a child was killed"
    )


def test_a_full_page_cache_is_no_risk(attempt):
    case, summary, result = attempt("unpack")
    peak = summary["memory"]["peak"]
    assert peak["cache_bytes"] + peak["dirty_bytes"] > case.limit / 3
    assert peak["held_bytes"] < case.plan["bystander"] + 30 * MIB
    assert "Memory is low" not in result.stderr


def test_churn_is_no_growth(attempt):
    _, summary, result = attempt("churn")
    assert "memory_growth" not in kinds_found(summary) and "Memory is low" not in result.stderr


@pytest.mark.sanitized
def test_the_job_itself_is_killed(sidelight, one_python, tmp_path, limited):
    log = tmp_path / "log"
    log.write_text("the job's own words")
    command = [*limited(120 * MIB).prefix, one_python, "-c", HOG]
    options = ["-o", tmp_path, "--termination-log", log]
    result = call(sidelight, "run", *options, "--", *command, status=-signal.SIGKILL)
    summary = summary_in(tmp_path)
    assert summary["outcome"] == {"kind": "oom_killed", "exit_code": None, "signal": 9}
    (kill,) = summary["memory"]["oom_kills"]
    assert kill["victim_pid"] == kill["culprit_pid"] == summary["processes"][0]["pid"]
    assert kill["victim_stack"][-1].startswith("grow (")
    assert summary["memory"]["suggested_limit_bytes"] is None
    assert result.stderr.index("Memory is low") < result.stderr.index("Killed at the 120 MiB limit")
    verdict = summary["findings"][0]["text"]
    assert log.read_text().startswith(f"the job's own words\n{verdict}\n  Memory: ")
    text = call(sidelight, "report", tmp_path).stdout
    assert "Outcome   killed for lack of memory" in text and f"OOM kill  {verdict}" in text


def test_we_share_the_cgroup_as_an_entrypoint_does(sidelight, one_python, tmp_path, limited):
    command = [sidelight, "run", "-o", tmp_path, "--", "sh", "-c", '"$@"; exit 0', "sh"]
    call(*limited(150 * MIB).prefix, *command, one_python, "-c", HOG)
    summary = summary_in(tmp_path)
    assert summary["outcome"]["exit_code"] == 0
    (kill,) = summary["memory"]["oom_kills"]
    assert kill["cause"] == "heap" and "grow()" in kill["victim_command"]


def test_a_culprit_that_is_no_part_of_the_job(sidelight, one_python, tmp_path, limited):
    prefix = limited(200 * MIB).prefix
    with Job(
        *prefix, one_python, "-c", "kept = b'x' * (115 << 20); print(flush=True); input()"
    ) as job:
        job.hear()
        with Job(sidelight, "watch", "-p", job.pid, "-o", tmp_path, "--ready-fd", 1) as watch:
            watch.stdout.read()
            with Job(*prefix, one_python, "-c", HOG.replace("0.001", "0.004")) as stranger:
                assert watch.wait(PATIENCE) == 0
    summary = summary_in(tmp_path)
    kill = summary["memory"]["oom_kills"][0]
    assert (kill["victim_pid"], kill["culprit_pid"]) == (job.pid, stranger.pid)
    assert summary["outcome"]["kind"] == "oom_killed"


@pytest.mark.parametrize("size", [20, 165])
def test_a_plain_kill_is_no_oom(sidelight, one_python, tmp_path, limited, size):
    code = f"import os; kept = b'x' * ({size} << 20); os.kill(os.getpid(), 9)"
    log = tmp_path / "log"
    command = [*limited(200 * MIB).prefix, one_python, "-c", code]
    options = ["-o", tmp_path, "--termination-log", log]
    result = call(sidelight, "run", *options, "--", *command, status=-signal.SIGKILL)
    summary = summary_in(tmp_path)
    assert summary["outcome"] == {"kind": "signaled", "exit_code": None, "signal": 9}
    assert summary["memory"]["oom_kills"] == [] and "OOM" not in result.stderr
    assert not log.exists() or log.read_text() == ""


def last_shortage(folder):
    events = recorded_so_far(folder / "profile.slr").events_of("memory_low")
    return events[-1].attributes if events else {}


def test_a_plain_kill_of_us_too_is_no_oom(sidelight, one_python, tmp_path, limited):
    """The job is near its limit, and has come to rest there."""
    group, log = limited(240 * MIB), tmp_path / "log"
    command = [*group.prefix, one_python, TARGETS / "grower.py", "populate", "pause"]
    with Job(sidelight, "run", "-o", tmp_path, "--termination-log", log, "--", *command) as job:
        job.hear()
        wait_for(
            lambda: "cause" in (it := last_shortage(tmp_path)) and "imminent" not in it, "rest"
        )
        assert reported(sidelight, tmp_path)["outcome"]["kind"] == "running"
        os.killpg(job.pid, signal.SIGKILL)
        wait_for(lambda: reported(sidelight, tmp_path)["outcome"]["kind"] != "running", "our end")
    summary = reported(sidelight, tmp_path)
    assert summary["outcome"]["kind"] == "cut_short" and summary["memory"]["oom_kills"] == []
    assert kinds_found(summary)[0] == "memory_low"
    assert log.read_text().startswith("Memory is low after ")


def test_a_shortage_that_passes_leaves_no_message(sidelight, one_python, tmp_path, limited):
    code = "kept = b'x' * (170 << 20); input(); del kept; input()"
    log = tmp_path / "log"
    command = [*limited(200 * MIB).prefix, one_python, "-c", code]
    with Job(sidelight, "run", "-o", tmp_path, "--termination-log", log, "--", *command) as job:
        wait_for(lambda: log.exists() and "of the 200 MiB limit" in log.read_text(), "the message")
        job.tell()
        wait_for(lambda: last_shortage(tmp_path).get("eased") and not log.read_text(), "relief")
        assert "memory_low" not in kinds_found(reported(sidelight, tmp_path))


def test_the_termination_log_stays_under_4_kib(sidelight, one_python, tmp_path, limited):
    log = tmp_path / "log"
    log.write_text("é" * 1900 + "\n")
    command = [*limited(100 * MIB).prefix, one_python, "-c", HOG]
    call(sidelight, "run", "-o", tmp_path, "--termination-log", log, "--", *command, status=None)
    assert log.stat().st_size < 4096 and log.read_text().splitlines()[1].startswith("Killed at")


def test_a_termination_log_that_is_a_link_is_left_alone(sidelight, one_python, tmp_path, limited):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "log").symlink_to("precious")
    command = [*limited(100 * MIB).prefix, one_python, "-c", HOG]
    options = ["-o", tmp_path, "--termination-log", tmp_path / "log"]
    result = call(sidelight, "run", *options, "--", *command, status=None, stdin=subprocess.DEVNULL)
    assert result.stderr.count("warning: cannot write the termination log") == 1
    assert (tmp_path / "precious").read_text() == "kept"
    assert summary_in(tmp_path)["outcome"]["kind"] == "oom_killed"


def test_bytes_are_not_called_samples(sidelight, tmp_path, limited):
    """This engine samples no native program, so the report opens on its growth."""
    command = [*limited(200 * MIB).prefix, "sh", "-c", "tail /dev/zero"]
    result = call(sidelight, "run", "-o", tmp_path, "--engine", "read", "--", *command, status=None)
    view = summary_in(tmp_path)["view"]
    assert f"report.html shows {view['samples']} {view['unit']} " in result.stderr


SMALL_FILES = """
import itertools, sys, time
kept = b'x' * (25 << 20)
for number in itertools.count():
    with open(f"{sys.argv[1]}/{number}", "wb", 0) as file:
        file.write(bytes(40960))
        number % 4 or time.sleep(0.001)
"""


def test_thousands_of_small_files_on_tmpfs(sidelight, one_python, tmp_path, limited):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as place:
        command = [*limited(150 * MIB).prefix, one_python, "-c", SMALL_FILES, place]
        call(sidelight, "run", "-o", tmp_path, "--", *command, status=-signal.SIGKILL)
    (kill,) = summary_in(tmp_path)["memory"]["oom_kills"]
    assert kill["cause"] == "tmpfs"
    assert {os.path.dirname(file["path"]) for file in kill["files"]} == {place}


def test_a_full_standard_error_does_not_stall_the_recording(
    sidelight, one_python, tmp_path, limited
):
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    hog = [*limited(100 * MIB).prefix, one_python, "-c", HOG]
    command = ["sh", "-c", '"$@" 2> /dev/null & wait 2> /dev/null; read line', "sh", *hog]
    run = Job(sidelight, "run", "-o", tmp_path, "--", *command, stderr=writing)
    os.close(writing)
    with run, open(reading) as errors:
        wait_for(lambda: recorded_so_far(tmp_path / "profile.slr").events_of("oom_kill"), "a kill")
        run.tell()
        said = errors.read()
    assert said.index("Killed at the 100 MiB limit") < said.index("report.html shows")
    assert summary_in(tmp_path)["outcome"]["kind"] == "exited"


def test_a_verdict_after_the_recording_has_failed(sidelight, one_python, tmp_path, limited):
    log = tmp_path / "log"
    code = f"import select\nwhile not select.select([0], [], [], 0)[0]: 0\n{HOG}"
    command = [*limited(100 * MIB).prefix, one_python, "-Bc", code]
    run = [sidelight, "run", "-o", tmp_path, "--termination-log", log, "--", *command]
    with Job("prlimit", "--fsize=4096", *run, stderr=subprocess.PIPE) as job:
        assert b"profile.slr: file too large" in job.stderr.readline()
        said = job.communicate(timeout=PATIENCE)[1].decode()
    assert "Killed at the 100 MiB limit" in said and "warning" not in said
    assert log.read_text().startswith("Killed at the 100 MiB limit")


def test_the_recorder_is_killed_just_before_the_job(sidelight, one_python, tmp_path, limited):
    """The job comes to rest within 4% of its limit."""
    group = limited(400 * MIB)
    code = """
kept = []
def heap(): return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
while heap() < 388 << 20: kept.append(b'x' * (1 << 20))
print(flush=True); input()
while 1: kept.append(b'x' * (1 << 20))
"""
    command = [*group.prefix, one_python, "-c", code]
    with Job(sidelight, "run", "-o", tmp_path, "--", *command, stderr=subprocess.PIPE) as run:
        run.hear()
        wait_for(lambda: int(last_shortage(tmp_path).get("held_bytes", 0)) > 381 * MIB, "rest")
        (recorder,) = children_of(run.pid)
        os.kill(recorder, signal.SIGKILL)
        wait_for(lambda: state_of(recorder) is None)
        said = run.communicate(b"\n", timeout=PATIENCE)[1].decode()
    assert run.returncode == -signal.SIGKILL and "the recorder was killed" in said
    summary = summary_in(tmp_path)
    assert summary["memory"]["oom_kills"][0]["inferred"]
    assert f"sidelight: {summary['findings'][0]['text']}\n" in said
