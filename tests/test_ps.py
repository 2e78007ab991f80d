"""`ps`, the labels that say whose a process is, and what must not be shown or stored."""

import gzip
import json
import re
import shlex

import pytest

import slr
from harness import TARGETS, call, recorded_so_far, wait_for

pytestmark = pytest.mark.parallel

RESIDENT = TARGETS / "resident.py"
POD = {"KUBERNETES_SERVICE_HOST": "kubernetes.invalid", "HOSTNAME": "web-0"}
TASK = {
    "FLYTE_INTERNAL_EXECUTION_ID": "f8a2",
    "FLYTE_INTERNAL_TASK_NAME": "wf.train",
    "FLYTE_ATTEMPT_NUMBER": 1,
}
TASK_LABELS = {"flyte_execution": "f8a2", "flyte_task": "wf.train", "flyte_attempt": "1"}
RANK = {"SLURM_JOB_ID": 812, "SLURM_STEP_ID": 0, "SLURM_PROCID": 5}
RANK_LABELS = {"job": "812", "step": "0", "rank": "5"}


def test_the_runtime_and_its_version(sandbox, python):
    pid = sandbox.pid(python, RESIDENT)
    asked = "import sys; print(sys.version.split()[0].rstrip('+'))"
    version = sandbox.start(python, "-c", asked).hear() + "t" * python.free_threaded
    assert sandbox.ps("-p", pid)[pid]["runtime"] == f"python {version}"


@pytest.mark.serial
def test_an_unsupported_python_is_listed_with_the_reason(sandbox, old_python, one_python):
    old, new = (sandbox.pid(it, RESIDENT) for it in (old_python, one_python))
    rows = sandbox.ps()
    assert "3.8" in rows[old]["problem"]
    assert rows[new]["problem"] is None
    result = sandbox.call("ps")
    assert re.search(rf"{old}  python 3\.7 \(!\)", result.stdout)
    assert rows[old]["problem"] in result.stderr
    result = sandbox.call("record", "--all", "-i", "-d", 0.1, "-f", "raw", "-o", "-")
    assert f"warning: {rows[old]['problem']}" in result.stderr
    assert f"process {new}:" in result.stdout
    for _ in range(4):
        sandbox.pid(old_python, RESIDENT)
    assert "left out 2 more" in sandbox.call("dump", "--all").stderr


@pytest.mark.sanitized
def test_the_tree(sandbox, one_python):
    command = f"echo $$; sleep 1000 & {shlex.join([str(one_python.path), str(RESIDENT)])}; true"
    job = sandbox.start("sh", "-c", command, WORKERS=1, POD_NAMESPACE="ml", **POD, **TASK, **RANK)
    shell, parent, worker = (int(job.hear()) for _ in range(3))
    heading, *lines = sandbox.call("ps").stdout.splitlines()
    assert heading.split() == ["PID", "RUNTIME", "CPU", "MEMORY", "CONTAINER", "JOB", "COMMAND"]
    assert [int(line.split()[0]) for line in lines] == [shell, parent, worker]
    commands = [line[heading.index("COMMAND") :] for line in lines]
    assert commands == [
        f"sh -c {command}",
        *(f"{it}{one_python.path} {RESIDENT}" for it in ("  ", "    ")),
    ]
    assert "  ml/web-0   flyte f8a2 wf.train attempt 1 job 812.0 rank 5  " in lines[1]
    rows = sandbox.ps()
    assert {pid: row["ppid"] for pid, row in rows.items()} == {parent: shell, worker: parent}
    assert set(sandbox.ps("--rank", 5)) == {parent}
    assert set(sandbox.ps("--rank", 5, "-s")) == {parent, worker}


@pytest.mark.serial
def test_cpu_and_memory(sandbox, one_python):
    code = "import os; b = b'x' * (100 << 20); print(os.getpid(), flush=True)\nwhile True: pass"
    busy, idle = sandbox.pid(one_python, "-c", code), sandbox.pid(one_python, RESIDENT)

    def settled():
        rows = sandbox.ps()
        return 20 < rows[busy]["cpu_percent"] < 125 and rows[idle]["cpu_percent"] == 0 and rows

    rows = wait_for(settled, "one to be busy and one idle")
    assert rows[busy]["cpu_seconds"] > 0.02
    assert rows[idle]["rss_bytes"] < 30 << 20 < 100 << 20 < rows[busy]["rss_bytes"] < 130 << 20


@pytest.mark.sanitized
def test_nothing_in_sight(sandbox):
    assert sandbox.ps() == {}
    result = sandbox.call("ps")
    assert result.stdout == ""
    assert "found no Python or Java job" in result.stderr


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("variables", "labels"),
    [
        ({"HOSTNAME": "laptop", "RANK": "first", "RUN_NAME": "mine", "SLURM_JOB_ID": ""}, {}),
        (RANK, RANK_LABELS),
        ({"SLURM_JOB_ID": 812, "SLURM_PROCID": 0}, {"job": "812"}),
        ({**RANK, "SLURM_STEP_ID": 4294967290}, {"job": "812"}),
        ({**RANK, "RANK": 11, "TORCHELASTIC_RUN_ID": "x"}, {**RANK_LABELS, "rank": "11"}),
        ({"RANK": 1, "TORCHELASTIC_RUN_ID": "exp"}, {"job": "exp", "rank": "1"}),
        ({"OMPI_COMM_WORLD_RANK": 2}, {"rank": "2"}),
        (TASK, TASK_LABELS),
        ({"_F_NM": "f8a2", "_F_TK_NM": "wf.train", "FLYTE_ATTEMPT_NUMBER": 1}, TASK_LABELS),
        ({"RUN_NAME": "r7", "ACTION_NAME": "a0"}, {"flyte_execution": "r7", "flyte_action": "a0"}),
        ({**POD, "POD_NAMESPACE": "ml"}, {"pod": "web-0", "namespace": "ml"}),
        ({**POD, "POD_NAME": "real", "POD_NAMESPACE": "ml"}, {"pod": "real", "namespace": "ml"}),
    ],
)
@pytest.mark.serial
def test_identity_becomes_labels(sandbox, one_python, variables, labels):
    around = sandbox.ps("-p", bare := sandbox.pid(one_python, RESIDENT))[bare]["labels"]
    pid = sandbox.pid(one_python, RESIDENT, **variables)
    assert sandbox.ps()[pid]["labels"] == {**around, **labels}
    sandbox.call("record", "-p", pid, "-i", "-d", 0.05, "-o", "out.slr")
    samples = slr.read(sandbox.folder / "out.slr").samples
    assert samples
    assert all(labels.items() <= sample.labels.items() for sample in samples)
    summary = json.loads(sandbox.call("report", "out.slr", "-f", "json").stdout)
    summary["labels"].pop("host")
    assert summary["labels"] == {**around, **labels}


@pytest.mark.sanitized
@pytest.mark.serial
def test_a_recording_has_the_labels_that_its_processes_share(sidelight, one_python, tmp_path):
    work = shlex.join(
        [str(one_python.path), "-c", "import time\nwhile time.process_time() < 0.2: 0"]
    )
    script = f"RANK=0 {work} & RANK=1 {work} & wait"
    variables = {"SLURM_JOB_ID": "812", "SLURM_STEP_ID": "3"}
    call(
        sidelight,
        "run",
        "-o",
        tmp_path,
        "--label",
        "step=mine",
        "--",
        "/bin/sh",
        "-c",
        script,
        env=variables,
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {"job": "812", "step": "mine"}.items() <= summary["labels"].items()
    assert "rank" not in summary["labels"]
    ranks = [it["labels"] for it in summary["processes"] if it["runtime"]]
    assert sorted((it["rank"], it["step"]) for it in ranks) == [("0", "mine"), ("1", "mine")]


@pytest.mark.serial
def test_a_worker_with_a_bare_environment_is_its_parents(sandbox, one_python):
    code = "import subprocess, sys; subprocess.run([sys.executable, sys.argv[1]], env={})"
    worker = sandbox.pid(one_python, "-c", code, RESIDENT, **RANK)
    for target in [], ["-p", worker]:
        assert RANK_LABELS.items() <= sandbox.ps(*target)[worker]["labels"].items()
    summary = sandbox.call("record", "-d", 0.05, "-f", "json", "-o", "-").stdout
    assert [it["labels"]["rank"] for it in json.loads(summary)["processes"]] == ["5", "5"]


@pytest.mark.sanitized
@pytest.mark.serial
def test_no_secret_is_shown_or_stored(sandbox, one_python, sidelight):
    secrets = {
        "AWS_SECRET_ACCESS_KEY": "hunter2",
        "SLURM_JWT": "hunter2",
        "XSLURM_JOB_ID": "hunter2",
    }
    command = [one_python, RESIDENT, "--password", "hunter2", "visible"]
    job = sandbox.start(sidelight, "run", "-o", "run", "--", *command, **secrets, **POD)
    job.hear()
    outputs = [sandbox.call(*it).stdout for it in (["ps"], ["ps", "-j"], ["dump"])]
    outputs += [
        sandbox.call("dump", "-j").stderr,
        sandbox.background("top", "--delay", 0.05).hear(),
    ]
    sandbox.call("record", "-i", "-d", 0.05, "-o", "out.slr")
    for path in "out.slr", "run/profile.slr":
        outputs.append(
            wait_for(
                lambda p=path: (it := recorded_so_far(sandbox.folder / p)).samples and repr(it)
            )
        )
    pprof = sandbox.call("report", "out.slr", "-f", "pprof", "-o", "-", text=False).stdout
    outputs.append(gzip.decompress(pprof).decode("latin-1"))
    assert all("hunter2" not in it and POD["KUBERNETES_SERVICE_HOST"] not in it for it in outputs)
    assert all("--password *** visible" in outputs[i] for i in (0, 1, 2, 5, 6, 7))


MASKED = [
    ("--token abc next", "--token *** next"),
    (
        "--api-key='a b' --hf_token=a --dbPassword a",
        "--api-key=*** --hf_token=*** --dbPassword ***",
    ),
    ("-Ds3.secret-key=a -D s3.access.key=a", "-Ds3.secret-key=*** -D s3.access.key=***"),
    ("db.password=a,b PGPASSWORD=a", "db.password=*** PGPASSWORD=***"),
    (
        "--env=GITHUB_TOKEN=a --conf spark.x.secret=a",
        "--env=GITHUB_TOKEN=*** --conf spark.x.secret=***",
    ),
    ("--password -a --use-token --fast", "--password *** --use-token --fast"),
    ("postgres://me:a/b@c@host/db", "postgres://me:***@host/db"),
    ("https://0123456789abcdef0123@host/x ssh://git@host", "https://***@host/x ssh://git@host"),
    ("'https://h/x?a=1&X-Amz-Signature=a&b=2'", "https://h/x?a=1&X-Amz-Signature=***&b=2"),
    ("-H 'Authorization: Bearer a'", "-H Authorization: ***"),
    ("""'{"password": "a,b", "user": "me"}'""", """{"password": ***, "user": "me"}"""),
    ("""-c 'TOKEN=a run --secret "b c" --n 1'""", "-c TOKEN=*** run --secret *** --n 1"),
    ("-c 'run --password \\\n  a \\\n  --n 1'", "-c run --password \\\n  *** \\\n  --n 1"),
    ("""-c 'run -e "PASSWORD=a b" -n 1'""", """-c run -e "PASSWORD=***" -n 1"""),
    ("""-c 'env["API_KEY"] = "a b"; run()'""", """-c env["API_KEY"] = *** run()"""),
    ("""-c 'run "TOKEN="a -n'""", """-c run "TOKEN=***"""),
    ("""'["--token", "a b", "--n"]'""", """["--token", ***, "--n"]"""),
    ("'--env=HEADERS=Authorization=Bearer a' b", "--env=HEADERS=Authorization=*** b"),
    (
        "sql://me@corp.com:a@host 'sql://me:a?b@host'",
        "sql://me@corp.com:***@host sql://me:***@host",
    ),
    (
        "HF_TOKEN_2=a --api-keys a --requirepass a",
        "HF_TOKEN_2=*** --api-keys *** --requirepass ***",
    ),
]
PLAIN = (
    "--max-tokens 5 --tokenizer t --key-column k --password-file f --passes 2 token x http://h:80/p"
    " http://h:80?to=a@b ssh://git@h:22/p --bypass x"
)


@pytest.mark.sanitized
def test_what_is_masked(sandbox, one_python):
    cases = [*MASKED, (PLAIN, PLAIN)]
    pids = [sandbox.pid(one_python, "-S", RESIDENT, *shlex.split(typed)) for typed, _ in cases]
    rows = sandbox.ps()
    shown = [rows[pid]["command"].partition("resident.py ")[2] for pid in pids]
    assert shown == [expected for _, expected in cases]


@pytest.mark.sanitized
def test_commands_and_labels_stay_text(sandbox, one_python):
    hostile = "\x1b[2J\n函数\udcff"
    pid = sandbox.pid(one_python, RESIDENT, hostile, "x" * 50000, SLURM_JOB_ID=hostile)
    (line,) = sandbox.call("ps").stdout.splitlines()[1:]
    assert line.count(r"\x1b[2J\x0a函数�") == 2
    assert len(line) < 5000
    assert sandbox.ps()[pid]["labels"]["job"] == "\x1b[2J\n函数�"


@pytest.fixture(scope="session")
def java(program, tmp_path_factory):
    """A JVM's command line up to its main class. That has Flink's name, and runs its arguments."""
    folder = tmp_path_factory.mktemp("java")
    call(program("javac"), "-d", folder, TARGETS / "TaskManagerRunner.java")
    return [program("java"), "-Xshare:auto", "-XX:-UsePerfData", "-cp", f"{folder}:{'x:' * 20000}"]


def test_a_task_manager(sandbox, java, one_python):
    main = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
    lone = sandbox.start(*java, main, "-Dtaskmanager.resource-id=tm-1")
    first, version = lone.hear().split()
    parent = sandbox.start(*java, main, one_python, RESIDENT)
    second, worker = int(parent.hear().split()[0]), int(parent.hear())

    rows = sandbox.ps("--flink")
    assert {pid: it["labels"]["task_manager"] for pid, it in rows.items()} == {
        int(first): "tm-1",
        second: f"pid-{second}",
    }
    assert rows[second]["runtime"] == f"java {version}"
    assert sandbox.ps()[worker]["labels"]["task_manager"] == f"pid-{second}"
    everything = {int(first), second, worker}
    assert sandbox.dumped("--flink", "-s") == sandbox.dumped("--all") == everything
    assert sandbox.dumped("-p", first) == {int(first)}


@pytest.mark.serial
def test_the_job_does_not_choose_our_folder_or_leak_into_a_name(sandbox, one_python):
    sandbox.pid(one_python, RESIDENT, SLURM_JOB_ID="../..")
    sandbox.call("record", "-d", 0.01, "-o", "%j.txt")
    sandbox.call("record", "-o", "%j.txt", "--", "true", "--password", "hunter2.py")
    assert {it.name for it in sandbox.folder.glob("*.txt")} == {"_._...txt", "true.txt"}


@pytest.mark.serial
def test_a_worker_that_we_may_not_read_is_reported(sandbox, one_python, program, sidelight):
    bare = [program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    code = (
        "import ctypes, os, time\n"
        "if not os.fork(): ctypes.CDLL(None).prctl(4, 0); print(os.getpid(), flush=True)\n"
        "time.sleep(1000)"
    )
    worker = sandbox.pid(*bare, one_python, "-c", code)
    for command in ["record", "-i", "-d", "0.1", "-o", "out.txt"], ["dump"], ["dump", "--all"]:
        result = call(*sandbox.prefix, *bare, sidelight, *command)
        assert result.stderr.count(f"warning: cannot read process {worker}") == 1
