"""Every way to name a job. Each test has a PID namespace of its own."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import slr
from harness import PATIENCE, TARGETS, Recorder, children_of, state_of, wait_for
from test_builds import shared_library

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

RESIDENT = TARGETS / "resident.py"
STEP = {"SLURM_JOB_ID": 812, "SLURM_STEP_ID": 0}

# A Python program that starts the commands of its arguments, and says its own pid first.
STARTER = """
import os, subprocess, sys
print(os.getpid(), flush=True)
for job in [subprocess.Popen(line, shell=True) for line in sys.argv[1:]]: job.wait()
sys.stdin.readline()
"""


@pytest.fixture
def resident(one_python):
    """Its command line."""
    return shlex.join([str(one_python.path), str(RESIDENT)])


@pytest.fixture
def launcher(one_python, tmp_path):
    """launcher("torchrun") is the start of a command that goes by that name."""

    def named(name):
        (tmp_path / name).write_text(STARTER)
        return one_python, tmp_path / name

    return named


def hear_pids(job, number):
    return [int(job.hear()) for _ in range(number)]


@pytest.mark.serial
def test_no_target_is_the_one_job_with_its_workers(sandbox, one_python):
    pids = hear_pids(sandbox.start(one_python, RESIDENT, WORKERS=2), 3)
    sandbox.start("sleep", "1000")
    assert sandbox.dumped() == set(pids)
    result = sandbox.call("record", "-i", "-d", 0.2, "-f", "raw", "-o", "-")
    assert f"taking process {pids[0]} ({one_python.path} " in result.stderr
    assert set(map(int, re.findall(r"process (\d+):", result.stdout))) == set(pids)


@pytest.mark.serial
def test_a_lone_process_gets_no_frame_for_itself(sandbox, one_python):
    sandbox.pid(one_python, RESIDENT)
    result = sandbox.call("record", "-i", "-d", 0.2, "-f", "raw", "-o", "-")
    assert result.stdout.startswith("<module> (resident.py:")


@pytest.mark.parametrize("command", ["dump", "top", "record"])
def test_several_jobs_are_listed(sandbox, one_python, command):
    pids = {sandbox.pid(one_python, RESIDENT, name): name for name in ("train", "serve")}
    result = sandbox.call(command, status=2)
    assert result.stdout == ""
    advice, _, *rows = result.stderr.splitlines()
    assert "found 2 jobs" in advice
    assert "--all" in advice
    assert {int(row.split()[0]): row.split()[-1] for row in rows} == pids


@pytest.mark.parametrize("command", ["dump", "top", "record"])
def test_no_job_in_sight(sandbox, command):
    message = sandbox.call(command, status=1).stderr
    assert re.fullmatch(r"sidelight: found no Python or Java job; .*--wait.*\n", message)
    assert "shareProcessNamespace" in message
    assert list(sandbox.folder.iterdir()) == [sandbox.sidelight]


@pytest.mark.serial
def test_every_form_works_on_every_command(sandbox, one_python, launcher):
    sandbox.pid(one_python, RESIDENT, "other")
    _, script = launcher("pyflyte-execute")
    pid = sandbox.pid(one_python, script, **STEP, SLURM_PROCID=3)
    forms = [["-p", pid], ["--match", "flyte-e"], ["--flyte"], ["--slurm-job", 812], ["--rank", 3]]
    for form in [*forms, ["--all", "--flyte"], ["--wait", "--flyte"]]:
        assert set(sandbox.ps(*form)) == sandbox.dumped(*form) == {pid}
        summary = sandbox.call("record", *form, "-d", 0.05, "-f", "json", "-o", "-").stdout
        assert [process["pid"] for process in json.loads(summary)["processes"]] == [pid]
        top = sandbox.background("top", *form, "--delay", 0.05)
        assert any(f"{script}' (python v" in top.hear() for _ in range(3))


@pytest.mark.parametrize("command", ["dump", "ps"])
@pytest.mark.serial
def test_a_command_as_the_target(sandbox, one_python, command):
    code = "import os; print(os.getpid(), flush=True); input(); exit(3)"
    job = sandbox.background(
        command, "--json", "--", "sh", "-c", '"$@"; exit', "-", one_python, "-c", code
    )
    pid = int(job.hear())
    lines = [job.hear()]
    while lines[-1] != "]":
        lines.append(job.hear())
    assert [it["pid"] for it in json.loads("".join(lines))] == [pid]
    job.tell()
    assert job.wait(PATIENCE) == 3
    assert "ended before" in sandbox.call(command, "--", "false", status=1).stderr


def test_the_program_that_calls_us_is_not_the_job(sandbox, one_python, resident, sidelight):
    caller = (
        "import subprocess, sys\n"
        "job = subprocess.Popen(sys.argv[1], shell=True, stdout=subprocess.PIPE)\n"
        "print(int(job.stdout.readline()), flush=True)\n"
        "subprocess.run(sys.argv[2:])"
    )
    for target in [], ["--match", "resident"]:
        with sandbox.start(
            one_python, "-c", caller, resident, sidelight, "dump", "-j", *target
        ) as job:
            pid = int(job.hear())
            assert [thread["pid"] for thread in json.load(job.stdout)] == [pid]
        wait_for(lambda: not sandbox.ps(), "the job's end")


def test_we_never_select_ourselves(sandbox, one_python, sidelight):
    job = sandbox.start(sidelight, "run", "-o", "out", "--", one_python, RESIDENT)
    pid = int(job.hear())
    for target in [], ["--all"], ["--match", "resident|sidelight"]:
        assert sandbox.dumped(*target) == {pid}
    own = sandbox.start("sh", "-c", 'exec "$0" dump -p $$ 2>&1', sidelight)
    assert "this very sidelight" in own.hear()


def test_match_takes_all_that_match(sandbox, one_python, resident):
    first = hear_pids(sandbox.start(one_python, RESIDENT, "shard-1", WORKERS=1), 2)
    second = sandbox.pid("sh", "-c", f"{resident} shard-2; true")
    sandbox.pid(one_python, RESIDENT, "shard-x")
    assert sandbox.dumped("--match", "shard-[0-9]$") == {*first, second}
    assert sandbox.dumped("--match", "shard-2", "-p", first[0], "-p", second) == {second}
    message = sandbox.call("dump", "--match", "shard-3", status=1).stderr
    assert 'that matches "shard-3"; `sidelight ps` shows the 4 processes in sight' in message


@pytest.mark.parametrize("kind", ["shell", "python"])
def test_a_launcher_stands_for_its_one_job(sandbox, resident, launcher, kind):
    shell = ["sh", "-c", f"echo $$; sh -c {shlex.quote(resident + '; true')}; true"]
    job = sandbox.start(*(shell if kind == "shell" else [*launcher("supervisord"), resident]))
    above, pid = hear_pids(job, 2)
    result = sandbox.call("dump", "-p", above)
    assert f"process {above} is a launcher, so taking process {pid} (" in result.stderr
    assert re.findall(r"^Process (\d+)", result.stdout, re.MULTILINE) == [str(pid)]
    assert sandbox.dumped() == {pid}
    assert sandbox.dumped("-s", "-p", above) == ({pid} if kind == "shell" else {above, pid})


def test_a_plain_python_stands_for_itself(sandbox, resident, launcher):
    above, _ = hear_pids(sandbox.start(*launcher("train.py"), resident), 2)
    assert sandbox.dumped("-p", above) == {above}
    assert sandbox.call("dump", "-p", above).stderr == ""


@pytest.mark.parametrize("kind", ["shell", "python"])
def test_a_launcher_with_two_jobs_is_ambiguous(sandbox, resident, launcher, kind):
    shell = ["sh", "-c", f"echo $$; {resident} & {resident}; true"]
    command = shell if kind == "shell" else [*launcher("supervisord"), resident, resident]
    above, *pids = hear_pids(sandbox.start(*command), 3)
    rows = sandbox.call("dump", "-p", above, status=2).stderr.splitlines()[2:]
    assert {int(row.split()[0]) for row in rows} == set(pids)
    assert sandbox.dumped("-p", above, "--all") - {above} == set(pids)


@pytest.mark.parametrize("words", ["-m accelerate.commands.launch", "-u -mtorch.distributed.run"])
def test_a_launcher_that_is_run_as_a_module(sandbox, one_python, resident, tmp_path, words):
    module = tmp_path / (words.split()[-1].removeprefix("-m").replace(".", "/") + ".py")
    module.parent.mkdir(parents=True)
    module.write_text(STARTER)
    above, pid = hear_pids(sandbox.start(one_python, *words.split(), resident), 2)
    assert sandbox.dumped("-p", above) == {pid}


@pytest.mark.serial
def test_a_process_that_two_pids_lead_to_is_taken_once(sandbox, resident):
    above, pid = hear_pids(sandbox.start("sh", "-c", f"echo $$; {resident}; true"), 2)
    for other in above, pid:
        result = sandbox.call("record", "-p", other, "-p", pid, "-id", 0.2, "-f", "raw", "-o", "-")
        assert result.stdout.startswith("<module> (resident.py:")


def test_a_wrong_pid_fails_beside_a_launcher(sandbox, resident):
    script = f"echo $$; RANK=0 {resident} & RANK=1 {resident}; true"
    above, *_ = hear_pids(sandbox.start("sh", "-c", script), 3)
    other = sandbox.pid("sh", "-c", "echo $$; read end")
    for wrong, cause in (30000, "no such process"), (other, "it is not CPython"):
        assert cause in sandbox.call("dump", "-p", above, "-p", wrong, status=1).stderr


def test_two_runs_from_one_shell_are_two_jobs(sandbox, resident, launcher):
    ranks = [f"RANK={rank} exec {resident}" for rank in range(2)]
    python, script = launcher("torchrun")
    run = shlex.join([str(python.path), str(script), *ranks])
    hear_pids(sandbox.start("sh", "-c", f"{run} & {run}; true"), 6)
    assert "found 2 jobs" in sandbox.call("dump", status=2).stderr


def test_ranks_in_two_pods_are_two_jobs(sandbox, resident):
    """As on a node, where each pod's shim is a child of init."""
    pods = [f"sh -c 'POD_NAME={it} RANK={rank} {resident}; true'" for rank, it in enumerate("ab")]
    hear_pids(sandbox.start("sh", "-c", " & ".join(pods) + "; true"), 2)
    assert "found 2 jobs" in sandbox.call("dump", status=2).stderr


def test_the_workers_of_a_rank_below_a_rank_are_no_ranks(sandbox, resident, launcher):
    second = f"RANK=1 WORKERS=1 exec {resident}"
    job = sandbox.start(*launcher("train.py"), second, **STEP, SLURM_PROCID=0)
    *ranks, _ = hear_pids(job, 3)
    assert sandbox.dumped("--slurm-job", 812) == set(ranks)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_multiprocessing_is_one_job(sandbox, one_python, method):
    code = (
        "import multiprocessing, os\n"
        f"pool = multiprocessing.get_context({method!r}).Pool(1)\n"
        "print(os.getpid(), pool.apply(os.getpid), flush=True); input()"
    )
    parent, worker = map(int, sandbox.start(one_python, "-c", code, RANK=2).hear().split())
    assert sandbox.dumped() >= {parent, worker}
    assert sandbox.dumped("--rank", 2) == {parent}


def test_a_stopped_job_is_found(sandbox, one_python):
    job = sandbox.start(one_python, RESIDENT)
    pid = int(job.hear())
    (outer,) = children_of(job.pid)
    os.kill(outer, signal.SIGSTOP)
    wait_for(lambda: state_of(outer) == "T", "the stop")
    assert sandbox.dumped() == sandbox.dumped("--wait") == {pid}
    assert state_of(outer) == "T"


@pytest.mark.max_python(3, 14)  # conda-forge's later builds come without a libpython.
def test_a_program_that_only_links_python_is_no_job(sandbox, python, resident):
    """As an editor with Python scripting does."""
    if not (library := shared_library(python)):
        pytest.skip("this build has no libpython")
    alone = sandbox.start("env", f"LD_PRELOAD={library}", "cat")
    assert alone.ask("loaded") == "loaded"
    script = f"unset LD_PRELOAD; echo $$; {resident}; true"
    job = sandbox.start("env", f"LD_PRELOAD={library}", "sh", "-c", script)
    above, pid = hear_pids(job, 2)
    assert set(sandbox.ps()) == sandbox.dumped() == sandbox.dumped("-p", above) == {pid}


def test_the_ranks_below_torchrun_are_one_job(sandbox, resident, launcher):
    ranks = [f"RANK={rank} TORCHELASTIC_RUN_ID=none exec {resident}" for rank in range(3)]
    agent, *pids = hear_pids(
        sandbox.start(*launcher("torchrun"), *ranks, **STEP, SLURM_PROCID=0), 4
    )
    for target in [], ["-p", agent], ["--slurm-job", "812"], ["--match", "torchrun"]:
        assert sandbox.dumped(*target) == set(pids)
    labels = [row["labels"] for row in sandbox.ps("--rank", "0,2-9").values()]
    assert labels == [{"job": "812", "step": "0", "rank": rank} for rank in "02"]


def test_the_ranks_of_mpirun_are_one_job(sandbox, one_python, program):
    job = sandbox.start(
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
        program("mpiexec.hydra"),
        "-launcher",
        "fork",
        "-hosts",
        "127.0.0.1",
        "-localhost",
        "127.0.0.1",
        "-n",
        3,
        one_python,
        RESIDENT,
    )
    pids = hear_pids(job, 3)
    assert sandbox.dumped() == set(pids)
    assert sorted(row["labels"]["rank"] for row in sandbox.ps().values()) == ["0", "1", "2"]


def test_a_slurm_job_without_steps_is_its_batch_program(sandbox, one_python):
    array = {"SLURM_ARRAY_JOB_ID": 810, "SLURM_ARRAY_TASK_ID": 2}
    batch = sandbox.pid(one_python, RESIDENT, SLURM_JOB_ID=812, SLURM_PROCID=0, **array)
    sandbox.pid(one_python, RESIDENT, SLURM_JOB_ID=8120, SLURM_STEP_ID=0, SLURM_PROCID=0)
    for name in "812", "810_2", "812.batch":
        assert sandbox.dumped("--slurm-job", name) == {batch}
    rank = sandbox.pid(one_python, RESIDENT, **STEP, SLURM_PROCID=0)
    assert sandbox.dumped("--slurm-job", "812") == {rank}
    assert sandbox.dumped("--slurm-job", "812.batch") == {batch}
    sandbox.call("dump", "--slurm-job", "812.1", status=1)


@pytest.fixture
def cgroup():
    """A new one below our own: its folder, and its path as /proc gives it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in {"": ["", "unified"], "pids": ["pids"]}.get(controllers, []):
            own = Path("/sys/fs/cgroup", mount, path.lstrip("/"))
            if os.access(own / "cgroup.procs", os.W_OK):
                folder = own / f"sidelight-test-{os.getpid()}"
                (folder / "inner").mkdir(parents=True)
                yield folder, Path(path, folder.name)
                members = folder / "inner/cgroup.procs"
                wait_for(lambda it=members: not it.read_text(), "an empty cgroup")
                (folder / "inner").rmdir()
                folder.rmdir()
                return
    pytest.skip("cannot make a cgroup")


def test_a_cgroup_by_folder_or_by_path(cgroup, sandbox, resident):
    folder, path = cgroup
    inside = sandbox.pid("sh", "-c", f"echo 0 >{folder}/inner/cgroup.procs; exec {resident}")
    sandbox.pid("sh", "-c", f"exec {resident}")
    for name in folder, folder / "inner", path, f"{path}/inner/":
        assert sandbox.dumped("--cgroup", name) == {inside}
    sandbox.call("dump", "--cgroup", f"{path}/inn", status=1)


@pytest.mark.serial
def test_wait_lets_us_start_first(sandbox, one_python):
    recorder = sandbox.background("record", "--wait", "-o", "%j-%r.json")
    assert recorder.hear() == "sidelight: waiting for a Python or Java job"
    job = sandbox.start(one_python, "-u", TARGETS / "spin.py", "late", **STEP, SLURM_PROCID=5)
    assert "taking process" in recorder.hear()
    (outer,) = children_of(job.pid)
    began = cpu_ticks(outer)
    wait_for(lambda: cpu_ticks(outer) > began + 50, "half a second of work")
    os.kill(outer, signal.SIGKILL)
    assert recorder.wait(PATIENCE) == 0
    assert json.loads((sandbox.folder / "812-5.json").read_text())["hot"][0]["function"] == "late"


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


def test_wait_passes_over_a_launcher(sandbox, one_python, resident, launcher):
    job = sandbox.start(*launcher("torchrun"), f"read go; exec {resident}")
    above = int(job.hear())
    dumps = [
        sandbox.background("dump", "--wait", *it) for it in (["-p", above], ["--match", "resident"])
    ]
    assert all("waiting for" in dump.hear() for dump in dumps)
    pid = int(job.ask())
    assert all(f"taking process {pid} (" in dump.hear() for dump in dumps)
    assert sandbox.dumped("-p", above) == {pid}


def test_wait_follows_a_script_that_becomes_the_job(sandbox, resident):
    script = sandbox.start("sh", "-c", f"echo $$; read go; exec {resident}")
    pid = script.hear()
    dump = sandbox.background("dump", "--wait", "-p", pid)
    assert "waiting for" in dump.hear()
    assert script.ask() == pid
    assert dump.hear().startswith(f"Process {pid}: ")
    assert dump.wait(PATIENCE) == 0


@pytest.mark.serial
def test_a_refusal_that_may_hide_the_job_is_told(sandbox, one_python, sidelight):
    code = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print(os.getpid()); input()"
    pid = sandbox.pid(one_python, "-uc", code, RANK=0)  # That is PR_SET_DUMPABLE.
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", sidelight]
    dump = sandbox.start(*powerless, "dump", "--rank", 0, "--wait=0.2", stderr=subprocess.STDOUT)
    cause = f"it may be there, but we cannot read process {pid}: permission denied"
    assert "waiting for" in dump.hear()
    assert f"warning: {cause}" in dump.hear()
    assert f"found no Python or Java job with rank 0; {cause}" in dump.hear()


@pytest.mark.serial
def test_waiting_ends(sandbox):
    assert "after waiting 0.1 s: found no" in sandbox.call("dump", "--wait=0.1", status=1).stderr
    assert (
        "cannot write /no/such.svg"
        in sandbox.call("record", "--wait", "-o", "/no/such.svg", status=1).stderr
    )

    dump = sandbox.background("dump", "--wait")
    dump.hear()
    (inner,) = children_of(dump.pid)
    wait_for(lambda: state_of(inner) == "S", "the pause")
    os.kill(inner, signal.SIGTERM)
    assert dump.wait(PATIENCE) != 0

    shell = sandbox.start("sh", "-c", "echo $$; read end")
    dump = sandbox.background("dump", "--wait", "-p", shell.hear())
    dump.hear()
    shell.tell()
    assert dump.wait(PATIENCE) == 1


@pytest.mark.parametrize("engine", ["preempt", "read"])
@pytest.mark.serial
def test_a_reused_pid_is_not_the_old_process(sandbox, engine):
    """The twin has the same parent, program, addresses and random bytes."""
    job = sandbox.start(sys.executable, TARGETS / "reused_pid.py")
    pid = job.hear()
    options = ["-p", pid, "-r", 2000, "--engine", engine]
    with Recorder(sandbox.sidelight, sandbox.folder, *options) as recorder:
        recorder.until(lambda so_far: ("<module>", "first") in so_far.stacks())
        (inner,) = children_of(recorder.pid)
        os.kill(inner, signal.SIGSTOP)
        wait_for(lambda: state_of(inner) == state_of(recorder.pid) == "T", "the stop")
        assert job.ask() == pid
        os.killpg(recorder.pid, signal.SIGCONT)
        assert recorder.wait(PATIENCE) == 0
        assert b"the target ended" in recorder.stderr.read()
    assert not any("second" in names for names in slr.read(recorder.path).stacks())


def test_a_renamed_interpreter_is_found(sandbox, one_python, tmp_path):
    shutil.copy(one_python.path, tmp_path / "worker")
    home = one_python.path.resolve().parent.parent
    variables = {"PYTHONHOME": home, "LD_LIBRARY_PATH": home / "lib"}
    pid = sandbox.pid(tmp_path / "worker", "-S", RESIDENT, **variables)
    shutil.copy(shutil.which("cat"), tmp_path / "python3")
    assert sandbox.start(tmp_path / "python3").ask("only by name") == "only by name"
    assert sandbox.dumped() == {pid}


def test_only_a_candidates_memory_is_read(sandbox, one_python, program, sidelight):
    pid = sandbox.pid(one_python, RESIDENT)
    sandbox.pid("sh", "-c", "for i in 1 2 3 4 5; do sleep 1000 & done; echo $$; wait")
    trace = [program("strace"), "-fy", "-o", "trace", "-e", "openat,process_vm_readv", sidelight]
    for command in ["ps"], ["dump"], ["dump", "--match", "."], ["dump", "--all"]:
        # LeakSanitizer does not work under a tracer.
        assert sandbox.start(*trace, *command, ASAN_OPTIONS="detect_leaks=0").wait(PATIENCE) == 0
        text = (sandbox.folder / "trace").read_text()
        assert set(re.findall(r"process_vm_readv\((\d+),", text)) == {str(pid)}
        assert set(re.findall(r"</proc/(\d+)/(?:mem|environ|auxv)>", text)) == {str(pid)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--match", "("], "give a regular expression"),
        (["--match", ""], "--match cannot be empty"),
        (["--container", "docker://"], "--container cannot be empty"),
        (["--match", "a", "--match", "b"], "--match was given more than once"),
        *(
            (["--rank", it], "give a list such as 0,4-7")
            for it in ("", "1,", "3-1", "-1", "1-", "a", "1 2")
        ),
        *((["--slurm-job", it], "give JOB or JOB.STEP") for it in ("", "x", "1.", "1.x", "1.2.3")),
        (["--wait", "30"], "write --wait=30"),
        (["--wait=soon"], '--wait cannot be "soon"'),
        (["--flyte", "--flink"], "give one of them"),
        (["--flyte", "--", "true"], "both --flyte and the command"),
    ],
)
def test_wrong_usage(sandbox, arguments, message):
    for command in "ps", "record":
        result = sandbox.call(command, *arguments, status=2)
        assert message in result.stderr
        assert result.stderr.count("\n") == 1
