"""stat, against the job's own getrusage, real perf, and real limits."""

import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, TARGETS, Job, call, children_of, started, state_of, wait_for
from rigs.containers import RUNTIME_DEFAULT, Security, setting

COUNTED = TARGETS / "counted.py"
PAGES, NAPS = 2000, 100  # Of each piece of its work.
SOFTWARE = ["task-clock", "context-switches", "cpu-migrations", "page-faults"]
HARDWARE = ["cycles", "instructions", "branches", "branch-misses"]
V1_CPU = r"[:,]cpu[,:][^/]*(/.*)"  # In /proc/PID/cgroup.


@pytest.fixture
def full_perf():
    if os.geteuid() != 0 and setting("perf_event_paranoid", 2) > 1:
        pytest.skip("counting in the kernel needs root, or perf_event_paranoid at most 1")


def counters(result):
    return {it["event"]: it for it in result["counters"]}


def values(result):
    return {it["event"]: it["value"] for it in result["counters"]}


def sources(result):
    """Of the software events, with the scope, or else why there is none."""
    rows = [counters(result)[name] for name in SOFTWARE]
    return [f"{it['source']} {it['scope']}" if it["source"] else it["status"] for it in rows]


def few_files(limit):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


# With so few descriptors there is none for perf, which is how any user gets to the other source.
SOURCES = pytest.mark.parametrize(
    ("source", "options"),
    [("perf", {}), ("proc", {"preexec_fn": few_files(20)})],
    ids=["perf", "proc"],
)


class Stat(Job):
    """In the background, from the moment when it counts."""

    def __init__(self, sidelight, *arguments, **options):
        super().__init__(sidelight, "stat", "--json", *arguments, stderr=subprocess.PIPE, **options)
        self.said = ""
        while "Ctrl-C stops" not in self.said:
            line = self.stderr.readline()
            assert line, self.said
            self.said += line.decode()

    def result(self, signal=None):
        if signal:
            self.send_signal(signal)
        output, errors = self.communicate(timeout=PATIENCE)
        assert self.returncode == 0, errors
        return json.loads(output)


def used(report, *whose):
    report = json.loads(report)
    return {name: sum(report[who][name] for who in whose) for name in report["self"]}


def rise(before, after, *whose):
    return {name: n - used(before, *whose)[name] for name, n in used(after, *whose).items()}


def check(result, expected, *, switches=True):
    """The task clock runs on while a hypervisor has taken the CPU away, and rusage does not."""
    got = values(result)
    cpu = expected["task-clock"]
    assert 0.9 * cpu - 3e7 < got["task-clock"] < 2 * cpu + 3e7
    assert got["page-faults"] == pytest.approx(expected["page-faults"], rel=0.02, abs=100)
    if switches:
        wanted = expected["context-switches"]
        assert got["context-switches"] == pytest.approx(wanted, rel=0.1, abs=20)
    total = result["user_seconds"] + result["system_seconds"]
    assert total == pytest.approx(cpu / 1e9, rel=0.05, abs=0.05)


def launch(sidelight, folder, *arguments, **options):
    """The counts, and what the command printed."""
    done = call(sidelight, "stat", "--json", "-o", folder / "out.json", *arguments, **options)
    return json.loads((folder / "out.json").read_text()), done.stdout


@pytest.mark.sanitized
@SOURCES
def test_a_command_agrees_with_its_rusage(
    sidelight, one_python, tmp_path, full_perf, source, options
):
    command = [one_python, COUNTED, "work threads children"]
    result, report = launch(sidelight, tmp_path, "--", *command, **options)
    check(result, used(report, "self", "children"))
    assert counters(result)["page-faults"]["source"] == source
    assert bool(result["warnings"]) == (source == "proc")
    assert values(result)["page-faults"] > 7 * PAGES
    assert [it["pid"] for it in result["targets"]] == [json.loads(report)["pid"]]
    assert (result["ended_by"], result["subprocesses"]) == ("exit", True)


@SOURCES
def test_a_commands_orphans_count(sidelight, one_python, tmp_path, full_perf, source, options):
    result, report = launch(sidelight, tmp_path, "--", one_python, COUNTED, "orphan", **options)
    beyond = values(result)["page-faults"] - used(report, "self", "children")["page-faults"]
    assert PAGES * 0.9 < beyond < PAGES * 1.5


def test_a_command_agrees_with_perf(sidelight, one_python, program, tmp_path, full_perf):
    events = "faults,faults:u,faults:k,minor-faults,cs,cycles,LLC-load-misses"
    command = ["--", one_python, COUNTED, "work threads children"]
    theirs = call(program("perf"), "stat", "-x,", "-e", events, *command).stderr
    theirs = [line.split(",")[0] for line in theirs.splitlines()]
    ours = launch(sidelight, tmp_path, "-e", events, *command)[0]["counters"]
    assert [it["value"] for it in ours[:4]] == pytest.approx(
        [int(it) for it in theirs[:4]], rel=0.01, abs=10
    )
    assert ours[0]["value"] == ours[1]["value"] + ours[2]["value"]
    assert min(ours[4]["value"], int(theirs[4])) >= 6 * NAPS * 0.9
    if len(theirs) == len(ours):  # With two kinds of core, perf has a line for each.
        absent = [it["status"] == "not_supported" for it in ours]
        assert absent == [it == "<not supported>" for it in theirs]


def test_counting_begins_at_exec(sidelight, program, tmp_path, full_perf):
    """Anything of ours before it would show beside so small a program."""
    theirs = call(program("perf"), "stat", "-x,", "-e", "faults", "--", "true").stderr
    ours, _ = launch(sidelight, tmp_path, "-e", "faults", "--", "true")
    assert values(ours)["page-faults"] == pytest.approx(int(theirs.split(",")[0]), abs=8)


def test_every_name_means_what_it_does_to_perf(sidelight, program, tmp_path, full_perf):
    listed = re.search(r"r01c2:(.*?)\n +-d", call(sidelight, "stat", "-h").stdout, re.DOTALL)[1]
    aliases = "cs,faults,migrations,cpu-cycles,branch-instructions,idle-cycles-backend,r01c2"
    names = [*listed.replace(",", " ").split(), *aliases.split(",")]
    assert len(names) > 40

    def opened(*command):
        trace = ["-f", "-o", tmp_path / "trace", "-e", "trace=perf_event_open"]
        call(program("strace"), *trace, *command, "stat", "-e", ",".join(names), "--", "true")
        return set(re.findall(r"type=(\w+),.*? config=(.*?),", (tmp_path / "trace").read_text()))

    ours = opened(sidelight)
    assert len(ours) == len(names) - 6
    assert ours <= opened(program("perf"))


@pytest.mark.sanitized
@SOURCES
@pytest.mark.parametrize("follows", [False, True])
def test_threads_and_children_that_come_and_go(
    sidelight, one_python, full_perf, follows, source, options
):
    with started(one_python, "counted.py") as job:
        before = job.ask("work children worker")
        with Stat(sidelight, "-p", job.pid, *["-s"] * follows, **options) as stat:
            after = job.ask("work threads children release")
            result = stat.result(signal.SIGTERM if follows else signal.SIGINT)
    expected = rise(before, after, "self", *["children"] * follows)
    check(result, expected, switches=source == "perf")
    assert NAPS * 0.9 <= values(result)["context-switches"] <= expected["context-switches"] + 20
    assert counters(result)["task-clock"]["source"] == source
    assert (result["ended_by"], result["subprocesses"]) == ("signal", follows)


def test_several_pids_add_up_and_the_last_to_end_ends_it(sidelight, one_python, full_perf):
    with (
        started(one_python, "counted.py") as one,
        started(one_python, "counted.py") as two,
        Stat(sidelight, "-p", one.pid, "-p", two.pid, "-p", one.pid) as stat,
    ):
        for job in (one, two):
            job.ask("faults")
            job.stdin.close()
            job.wait(PATIENCE)
        result = stat.result()
    assert values(result)["page-faults"] == pytest.approx(2 * PAGES, abs=200)
    assert [it["pid"] for it in result["targets"]] == [one.pid, two.pid]
    assert result["ended_by"] == "exit"


@pytest.mark.sanitized
def test_the_shape_of_the_json_for_a_sleeper_that_is_not_python(sidelight, full_perf):
    with Job("sh", "-c", "echo; read line", "--token=abc", env={"RANK": "3"}) as job:
        job.hear()
        job.await_sleep()
        result = json.loads(call(sidelight, "stat", "-p", job.pid, "-d", 0.1, "-j").stdout)
    assert result.pop("duration_seconds") >= 0.1
    assert list(counters(result)) == SOFTWARE + HARDWARE
    for row in result.pop("counters"):
        counted = row["event"] in SOFTWARE or row["status"] == "counted"
        is_clock = row.pop("event") == "task-clock"
        assert row == {
            "scope": "all",
            "unit": "nanoseconds" if is_clock else "count",
            "status": "counted" if counted else "not_supported",
            "source": "perf" if counted else None,
            "value": 0 if counted else None,
            "raw_value": 0 if counted else None,
            "running_share": 1 if counted else None,
            "ratio": {"kind": "cpus", "value": 0, "of": None} if is_clock else None,
        }
    (target,) = result.pop("targets")
    assert target.pop("labels")["rank"] == "3"
    assert target == {"pid": job.pid, "command": "sh -c echo; read line --token=***"}
    assert isinstance(result.pop("throttling"), list)
    assert result == {
        "schema": 1,
        "subprocesses": False,
        "ended_by": "duration",
        "user_seconds": 0,
        "system_seconds": 0,
        "warnings": [],
    }


@pytest.mark.sanitized
def test_the_table_stays_out_of_a_commands_output(sidelight, full_perf):
    done = call(
        sidelight, "stat", "--", "sh", "-c", "cat; exit 7", input="data", stdin=None, status=7
    )
    assert done.stdout == "data"
    assert re.match(r"Process \d+ \(sh -c cat; exit 7\), with its descendants\n", done.stderr)
    for line in (
        r"[\d,]+\.\d\d ms  task-clock +\d\.\d{3} CPUs utilized",
        r"[\d,]+ +page-faults +[\d.]+ [KM]?/s of CPU time",
        r"(<not supported> +cycles|[\d,]+ +cycles +[\d.]+ GHz.*)",
        r"\d+\.\d{3} s +elapsed",
    ):
        assert re.search(rf"^ +{line}$", done.stderr, re.MULTILINE), done.stderr


def test_a_command_keeps_its_limits_descriptors_and_signals(sidelight):
    probe = ["sh", "-c", "ulimit -Sn; ls /proc/self/fd; grep ^Sig[BI] /proc/self/status"]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, hard))}
    assert call(sidelight, "stat", "--", *probe, **options).stdout == call(*probe, **options).stdout
    killed = call(sidelight, "stat", "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "task-clock" in killed.stderr
    absent = call(sidelight, "stat", "--", "/no/such/program", status=127)
    assert "cannot run /no/such/program" in absent.stderr
    assert "task-clock" not in absent.stderr


@pytest.mark.parametrize("end", ["duration", "signal", "our death", "the keeper's death"])
def test_a_command_outlives_the_counting(sidelight, tmp_path, end):
    path = tmp_path / "out.json"
    limit = ["-d", 0.05] * (end == "duration")
    script = "trap '' TERM; echo $PPID; read line; echo alive; exit 5"
    with Job(sidelight, "stat", "-j", "-o", path, *limit, "--", "sh", "-c", script) as stat:
        keeper = int(stat.hear())
        if end == "the keeper's death":
            os.kill(keeper, signal.SIGKILL)
            wait_for(lambda: state_of(keeper) in ("Z", None))
        else:
            if not limit:
                stat.send_signal(signal.SIGTERM if end == "signal" else signal.SIGKILL)
            wait_for(path.exists, "the counts")
        assert stat.ask() == "alive"
        assert stat.wait(PATIENCE) == (-signal.SIGKILL if end == "our death" else 5)
    ended_by = {"our death": "signal", "the keeper's death": "exit"}.get(end, end)
    assert json.loads(path.read_text())["ended_by"] == ended_by


def test_a_setuid_program_that_perf_loses_is_reported(sidelight, program, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("changing the effective uid needs root")
    spin = "while read -r ran rest </proc/$$/schedstat && [ $ran -lt 300000000 ]; do :; done"
    command = [program("setpriv"), "--euid=65534", "bash", "-pc", spin]
    result, _ = launch(sidelight, tmp_path, "--", *command)
    assert re.match(r"perf saw only 0\.0\d s of the job's 0\.3\d s", result["warnings"][-1])


def test_thousands_of_threads_and_too_few_descriptors(sidelight, one_python, full_perf):
    with started(one_python, "counted.py") as job:
        job.ask("park")
        job.await_sleep()
        before = job.ask()
        with Stat(sidelight, "-p", job.pid, preexec_fn=few_files(4096)) as stat:
            after = job.ask("work")
            result = stat.result(signal.SIGINT)
    assert re.search(r"ran out of descriptors.* needs 2001,.* is 4096; raise `ulimit", stat.said)
    assert result["warnings"][0] in stat.said
    assert sum(it["source"] == "perf" for it in result["counters"]) == 2
    assert counters(result)["page-faults"]["source"] == "proc"
    check(result, rise(before, after, "self"))


@SOURCES
def test_a_reused_pid_is_another_process(sidelight, one_python, full_perf, source, options):
    if os.geteuid() != 0:
        pytest.skip("choosing a pid needs root")
    with started(one_python, "reused_pid.py") as job:
        with Stat(sidelight, "-p", job.greeting, **options) as stat:
            stat.send_signal(signal.SIGSTOP)
            wait_for(lambda: state_of(stat.pid) == "T")
            assert job.ask() == job.greeting
            stat.send_signal(signal.SIGCONT)
            assert stat.result()["ended_by"] == "exit"
        assert state_of(int(job.greeting)) in "RD"


def test_targets_that_are_searched_for(sandbox, one_python, full_perf):
    def counted(*target, asking=()):
        with Stat(sandbox.sidelight, *target) as stat:
            for job in asking:
                job.ask("faults children")
            os.kill(*children_of(stat.pid), signal.SIGINT)
            result = stat.result()
        return {it["pid"] for it in result["targets"]}, values(result)["page-faults"] // PAGES

    assert "found no" in sandbox.call("stat", status=1).stderr
    one = sandbox.start(one_python, COUNTED)
    first = json.loads(one.hear())["pid"]
    assert counted(asking=[one]) == ({first}, 4)

    shell = sandbox.start("sh", "-c", 'echo $$; "$@"; :', "sh", one_python, "-B", COUNTED)
    launcher, second = int(shell.hear()), json.loads(shell.hear())["pid"]
    assert "found 2 jobs" in sandbox.call("stat", status=2).stderr
    assert counted("--match", " -B ", "--wait", asking=[one, shell]) == ({second}, 1)
    assert counted("-p", launcher, asking=[shell]) == ({launcher, second}, 1)
    pids, pieces = counted("--all", asking=[one, shell])
    assert pids == {first, second}
    assert pieces in (8, 9)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-e", "cycle", "true"], 2, 'there is no event "cycle"'),
        (["-e", "cs,", "true"], 2, 'there is no event ""'),
        (["-e", "r" + "f" * 17, "true"], 2, "there is no event"),
        (["-e", "sched:sched_switch", "true"], 2, "tracepoints"),
        (["-e", "cycles:pp", "true"], 2, "give :u for user space or :k"),
        (["-e", "cs:u", "true"], 2, "would always be 0"),
        (["-e", "{cycles,instructions}", "true"], 2, "neither groups"),
        (["-e", ",".join(["cs"] * 65), "true"], 2, "more than 64 events"),
        (["-d", "0", "true"], 2, "--duration"),
        (["-p", "4194305", "true"], 2, "give one of them"),
        (["-p", "4194305"], 1, "no such process"),
        (["-o", "/no/such/folder", "echo", "ran"], 1, "cannot write /no/such/folder"),
    ],
)
def test_bad_input_gets_one_line(sidelight, words, status, message):
    done = call(sidelight, "stat", *words, status=status)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def check_throttling(limit, kernel_periods):
    """Of a job that was throttled for two periods or more, and as long before we began."""
    assert 2 <= limit["throttled_periods"] <= kernel_periods
    assert limit["throttled_periods"] <= limit["periods"] + 1
    longest = (limit["periods"] + 2) * limit["period_seconds"] * 2
    assert 0.01 < limit["throttled_seconds"] < longest


def throttle(read, count):
    """Waits for that many more throttled periods, and gives the total."""

    def periods():
        return int(re.search(r"nr_throttled (\d+)", read())[1])

    wanted = periods() + count
    wait_for(lambda: periods() >= wanted, "throttling")
    return periods()


@pytest.fixture
def v1_cgroup():
    """Below the one that we are in."""
    ours = re.search(V1_CPU, Path("/proc/self/cgroup").read_text())
    folder = Path(f"/sys/fs/cgroup/cpu{ours[1]}/sidelight-{os.getpid()}") if ours else None
    if not folder or not os.access(folder.parent, os.W_OK):
        pytest.skip("cannot make a cgroup v1 with the cpu controller")
    (folder / "inner").mkdir(parents=True)
    yield folder
    (folder / "inner").rmdir()
    folder.rmdir()


@pytest.mark.sanitized
def test_throttling_on_cgroup_v1(sidelight, one_python, v1_cgroup):
    (v1_cgroup / "cpu.cfs_period_us").write_text("50000")
    (v1_cgroup / "cpu.cfs_quota_us").write_text("5000")
    read = (v1_cgroup / "cpu.stat").read_text
    with started(one_python, "spin.py") as job:
        (v1_cgroup / "inner/cgroup.procs").write_text(str(job.pid))
        before = throttle(read, 4)
        with Stat(sidelight, "-p", job.pid) as stat:
            throttle(read, 4)
            limit = stat.result(signal.SIGINT)["throttling"][0]
        check_throttling(limit, throttle(read, 0) - before)
        text = call(sidelight, "stat", "-p", job.pid, "-d", 0.1).stdout
    assert limit["cgroup"].endswith(v1_cgroup.name)
    assert (limit["cgroup_version"], limit["limit_cpus"], limit["period_seconds"]) == (1, 0.1, 0.05)
    assert f"{v1_cgroup.name} is limited to 0.1 CPU (5 ms in every 50 ms)" in text
    assert re.search(r"\d +periods? throttled, of \d", text)


def guest_stat(guest, sidelight, *arguments, **options):
    script = 'exec "$@" 2>&1 >out.json'
    stat = guest.start("sh", "-c", script, "sh", sidelight, "stat", "-j", *arguments, **options)
    while "Ctrl-C stops" not in stat.hear():
        pass
    return stat


def guest_result(guest, stat):
    stat.interrupt()
    return json.loads(guest.read("out.json"))


def test_throttling_on_cgroup_v2(guest, sidelight):
    inner = guest.cgroup("pod/job")
    job = guest.started("spin.py", cgroup=inner)
    assert guest_result(guest, guest_stat(guest, sidelight, "-p", job.pid))["throttling"] == []

    guest.write(inner.parent / "cpu.max", "10000 100000")
    guest.write(inner / "cpu.max", "150000 100000")

    def read():
        return guest.read(inner.parent / "cpu.stat")

    before = throttle(read, 4)
    stat = guest_stat(guest, sidelight, "--cgroup", "/pod")
    throttle(read, 4)
    own, pod = guest_result(guest, stat)["throttling"]
    check_throttling(pod, throttle(read, 0) - before)
    assert (pod["cgroup"], pod["cgroup_version"], pod["limit_cpus"]) == ("/pod", 2, 0.1)
    assert (own["cgroup"], own["limit_cpus"], own["throttled_periods"]) == ("/pod/job", 1.5, 0)


def test_each_level_of_perf_event_paranoid(guest, sidelight):
    job = guest.started("counted.py", user=1000)
    for level, expected, warning in (
        (1, ["perf all"] * 4, None),
        (2, ["perf all", "proc all", "not_permitted", "perf user"], "in user space only"),
        (3, ["proc all", "proc all", "not_permitted", "proc all"], "perf events are refused"),
    ):
        guest.sysctl("kernel.perf_event_paranoid", level)
        before = job.ask()
        stat = guest_stat(guest, sidelight, "-p", job.pid, user=1000)
        after = job.ask("work")
        result = guest_result(guest, stat)
        assert sources(result) == expected
        check(result, rise(before, after, "self"))
        assert len(result["warnings"]) == bool(warning)
        if warning:
            assert values(result)["cpu-migrations"] is None
            assert re.search(f"{warning}.*perf_event_paranoid={level}", result["warnings"][0])


def test_a_command_and_another_users_job_without_privilege(guest, sidelight):
    guest.sysctl("kernel.perf_event_paranoid", 2)
    guest.sysctl("kernel.yama.ptrace_scope", 2)
    done = guest.run(sidelight, "stat", "-e", "faults,faults:k,cs", "sleep", "0.01", user=1000)
    assert re.search(
        r"\d +page-faults:u\n +<not permitted> +page-faults:k\n"
        r" +[1-9]\d* +context-switches +\(/proc\)",
        done.stderr,
    )
    assert done.stderr.count("warning") == 1

    guest.sysctl("kernel.yama.ptrace_scope", 0)
    ours, theirs = (guest.started("counted.py", user=user) for user in (1000, 1001))
    brief = [sidelight, "stat", "-j", "-d", 0.01]
    result = json.loads(guest.run(*brief, "--match", "counted", user=1000).stdout)
    assert [it["pid"] for it in result["targets"]] == [ours.pid]
    assert re.search(f"left out process {theirs.pid}.*uid is 1001", result["warnings"][0])
    result = json.loads(guest.run(*brief, "-p", theirs.pid, user=1000).stdout)
    assert sources(result)[0] == "proc all"
    assert "uid is 1001" in result["warnings"][0]


@pytest.mark.parametrize("mounted", [True, False])
def test_a_sidecar_whose_seccomp_filter_kills_for_perf(node, one_python, mounted):
    job = node.job(one_python, **({} if mounted else {"mounts": ()}))
    groups = Path(f"/proc/{job.host_pid}/cgroup").read_text()
    if v1 := re.search(V1_CPU, groups):
        Path(f"/sys/fs/cgroup/cpu{v1[1]}/cpu.cfs_quota_us").write_text("50000")
    else:
        Path(f"/sys/fs/cgroup{groups.split('::')[1].strip()}/cpu.max").write_text("50000")
    security = Security(1000, 1000, seccomp=RUNTIME_DEFAULT, seccomp_action="SCMP_ACT_KILL_PROCESS")
    done = node.sidecar(job, security).call("stat", "-j", "-d", 0.01)
    result = json.loads(done.stdout)
    assert sources(result) == ["proc all", "proc all", "not_permitted", "proc all"]
    assert counters(result)["cycles"]["status"] == "not_permitted"
    assert "seccomp filter denies us perf_event_open" in result["warnings"][0]
    if mounted:  # Only in the job's root.
        assert [it["limit_cpus"] for it in result["throttling"]] == [0.5]
    else:
        assert result["throttling"] is None
    assert ("throttling is not measured" in done.stderr) != mounted
