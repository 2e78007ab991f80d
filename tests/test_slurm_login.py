"""A whole Slurm job from a login node, which sees none of the job's processes. The nodes in turn
see neither its executable nor its working folder."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import slr
from browser import expect, launch, open_page
from harness import PATIENCE, TARGETS, Job, children_of, recorded_so_far

pytestmark = pytest.mark.parallel

SBATCH = Path(__file__).parents[1] / "deploy/slurm/profile.sbatch"
NODES = {"0": "n1", "1": "n1", "2": "n2", "3": "n2"}
SHAPE = ["--nodes=2", "--ntasks=4", "--ntasks-per-node=2"]
LOGIN = """mount -t tmpfs none private && cp "$0" private/sidelight && cd private &&
./sidelight "$@"; status=$?; [ $status != 137 ] || sleep 1000; exit $status"""


class Login:
    def __init__(self, slurm, sidelight, python, folder):
        self.slurm, self.sidelight, self.folder = slurm, sidelight, folder
        self.rank = [str(python.path), str(TARGETS / "meeting.py")]
        self.apart = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", LOGIN, sidelight]
        (folder / "private").mkdir()
        (folder / "bin").mkdir()
        self.path = {"PATH": f"{folder / 'bin'}:{slurm.environment['PATH']}"}

    def submit(self, *options, script=None, ranks=4):
        """Gives the job's id once its ranks run, and keeps their pids."""
        script = "#!/bin/sh\n" + (script or "srun {rank}").format(rank=shlex.join(self.rank))
        job = self.slurm.submit(self.folder, script, *(options or SHAPE))
        paths = [self.folder / f"pid.{rank}" for rank in range(ranks)]
        self.slurm.until(lambda: all(path.exists() for path in paths), "the ranks")
        self.pids = {str(rank): int(path.read_text()) for rank, path in enumerate(paths)}
        return job

    def hang(self):
        """Returns once rank 2 hangs, and the others have reached the barrier."""
        (self.folder / "hang").touch()
        self.slurm.until((self.folder / "hung").exists, "rank 2 to hang")
        arrivals = self.folder / "arrivals"
        self.slurm.until(lambda: arrivals.exists() and arrivals.stat().st_size % 4 == 3, "the rest")

    def call(self, *arguments, env=None, **options):
        env = {**self.path, **(env or {})}
        return self.slurm.run(*self.apart, *arguments, cwd=self.folder, env=env, **options)

    def dumped(self, *arguments, **options):
        """Each rank's node, having checked its pid."""
        threads = json.loads(self.call("dump", "--json", *arguments, **options).stdout)
        assert all(thread["pid"] == self.pids[thread["labels"]["rank"]] for thread in threads)
        assert len({thread["pid"] for thread in threads}) == len(threads)
        return {thread["labels"]["rank"]: thread["labels"]["node"] for thread in threads}

    @contextlib.contextmanager
    def background(self, *arguments):
        """Gives the command, and as its `own` the pid of the executable."""
        words, env = self.slurm.entering(*self.apart, *arguments, cwd=self.folder, env=self.path)
        with Job(*words, env=env, stderr=subprocess.PIPE) as command:
            command.own = self.slurm.until(lambda: find_below(command.pid), "the executable")
            yield command

    def await_samples(self, command, nodes=2):
        """Until that many nodes have sent samples of two ranks."""

        def have_come():
            assert command.poll() is None, command.stderr.read().decode()
            count = 0
            for path in Path(f"/proc/{command.own}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if path.is_file() and path.read_bytes().startswith(slr.HEADER):
                        count += len(ranks_of(recorded_so_far(path))) == 2
            return count == nodes

        self.slurm.until(have_come, "samples")

    def visitors(self):
        """The remote Sidelights, by node: the relay and its child."""
        found = {}
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (path / "ns/net").samefile(f"/proc/{self.slurm.first}/ns/net"):
                    line = (path / "cmdline").read_text()
                    if node := re.search(r"--gathered=(n\d)\0$", line):
                        found.setdefault(node[1], []).append(int(path.name))
        return found

    def await_nothing_left(self):
        steps = ["squeue", "--noheader", "--steps", "--format=%j"]
        self.slurm.until(lambda: not self.visitors(), "our processes to end")
        self.slurm.until(
            lambda: "sidelight" not in self.slurm.run(*steps).stdout, "our steps to end"
        )

    def stand_in(self, name, script):
        """A program that both sides find first."""
        (self.folder / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)


def find_below(pid):
    with contextlib.suppress(OSError):
        if Path(f"/proc/{pid}/comm").read_text() == "sidelight\n":
            return pid
        return next(filter(None, map(find_below, children_of(pid))), None)
    return None


def ranks_of(recording):
    return {sample.labels["rank"]: sample.labels["node"] for sample in recording.samples}


def findings(summary, kind):
    return [finding for finding in summary["findings"] if finding["kind"] == kind]


@pytest.fixture
def login(slurm, sidelight, one_python, tmp_path):
    yield Login(slurm, sidelight, one_python, tmp_path)
    # Slurm takes seconds longer over a job that it has to cancel.
    (tmp_path / "stop").touch()
    slurm.run("sh", "-c", "[ ! -e hung ] || kill $(cat pid.2)", cwd=tmp_path)
    if (tmp_path / "pid.0").exists():
        slurm.until(lambda: not slurm.run("squeue", "--noheader").stdout, "the job to end")


def test_a_slow_rank_and_then_a_hung_one(login, chromium):
    job = login.submit()
    hint = login.call("ps", "--slurm-job", job, status=1).stderr
    assert "found no Python or Java job" in hint and "srun --overlap --jobid" in hint

    # How many samples fit into a time is up to the machine's load.
    with launch(chromium) as browser:

        def shows_straggler():
            told = login.call(
                "record", "--slurm-job", job, "-i", "-d", 2, "-o", "../%j.html"
            ).stderr
            assert "from 2 of 2 nodes" in told
            with open_page(browser, (login.folder / f"{job}.html").as_uri()) as page:
                expect(page.locator("canvas").first).to_be_visible()
                return re.search(r"rank 1 .* in forward", page.locator("#notes").inner_text())

        login.slurm.until(shows_straggler, "a straggler")

    login.hang()
    text = login.call("dump", "--slurm-job", job, "--group=0.3").stdout
    assert text.startswith("Watched 4 processes for ")
    assert re.search(r"rank 2 is stuck in load_batch .*; ranks 0-1,3 are stuck in barrier", text)
    assert "Missing" not in text


@pytest.mark.sanitized
def test_dumps_are_those_of_local_processes_with_their_origin(login):
    job = login.submit()
    login.hang()

    def both(*arguments):
        target = ["dump", "--slurm-job", f"{job}.0", *arguments]
        return login.call(*target).stdout, login.slurm.run(login.sidelight, *target).stdout

    far, near = both("--rank", 2, "--locals")
    assert far == "Rank 2 on node n2\n" + near and 'shard: "shard-2"' in far

    far, near = map(json.loads, both("--rank", 2, "--locals", "--json"))
    labels = far[0].pop("labels")
    assert far == near
    assert labels == {"job": job, "step": "0", "node": "n2", "rank": "2", "world_size": "4"}

    def classes(text):
        return [(it["set"], it["state"], it["stack"]) for it in json.loads(text)["stack_groups"]]

    far, near = map(classes, both("--group=0.3", "--json"))
    assert far[0] == near[0] and far[0][:2] == ("2", "stuck")
    assert {it[0] for it in far} == {it[0] for it in near} == {"2", "0-1,3"}

    # Those of the caller's allocation must not become our step's options.
    inherited = {"SLURM_JOB_ID": "999", "SLURM_CPUS_PER_TASK": "64", "SQUEUE_USERS": "nobody"}
    assert login.dumped("--slurm-job", job, "--slurm-steps", 1, env=inherited) == NODES
    assert login.dumped("--slurm-job", job, "--match", "meeting|'; $(touch pwned)") == NODES
    assert "with rank 9" in login.call("dump", "--slurm-job", job, "--rank", 9, status=1).stderr
    assert "found no" in login.call("dump", "--slurm-job", job, "--this-node", status=1).stderr
    login.await_nothing_left()


@pytest.mark.parametrize("steps", [1, 2])
def test_a_dead_node_is_named_and_the_rest_is_kept(login, steps):
    job = login.submit()
    login.hang()
    target = ["--slurm-job", job, "--slurm-steps", steps]

    def attempt():
        """A short timeout may lose the live node too, on a busy machine."""
        timeout = next(timeouts)
        result = login.call(
            "dump", "--group=0.3", "--json", *target, "--timeout", timeout, status=1
        )
        assert re.search(
            rf"nodes? (n1,)?n2 did not answer: nothing came for {timeout} s", result.stderr
        )
        return result.stdout

    timeouts = iter([2, 6, 20])
    with login.slurm.stopped("n2"):
        seen = json.loads(attempt() or attempt() or attempt())
    assert seen["unanswered"] == ["n2"] and seen["missing_ranks"] == ["2", "3"]
    assert [(it["set"], it["state"]) for it in seen["stack_groups"]] == [("0-1", "stuck")]
    login.await_nothing_left()


@pytest.mark.sanitized
def test_ctrl_c_keeps_what_came_and_the_job_has_lost_nothing(login):
    job = login.submit(
        "-N2", "-n6", "--ntasks-per-node=3", script="srun --exact -n4 --ntasks-per-node=2 {rank}"
    )
    (login.folder / "out.slr").write_bytes(slr.HEADER)
    with login.background("record", "--slurm-job", job, "--idle", "-o", "../out.slr") as command:
        login.await_samples(command)
        # The CPUs that the job has left free are still its own to use.
        spare = ["srun", "--jobid", job, "--exact", "-N2", "-n2", f"--immediate={PATIENCE // 2}"]
        login.slurm.run(*spare, "true")
        for pid in login.visitors()["n1"] + login.visitors()["n2"]:
            assert os.readlink(f"/proc/{pid}/exe").endswith(" (deleted)")
        os.kill(command.own, signal.SIGINT)
        assert command.wait(PATIENCE) == 0, command.stderr.read().decode()
    assert not login.visitors()
    login.await_nothing_left()
    recording = slr.read(login.folder / "out.slr")
    assert ranks_of(recording) == NODES
    assert {int(sample.labels["pid"]) for sample in recording.samples} == {*login.pids.values()}
    assert (login.folder / "out.slr.1").read_bytes() == slr.HEADER
    assert login.dumped("--slurm-job", job) == NODES


def test_a_node_that_falls_silent_keeps_its_part(login, sidelight):
    job = login.submit()
    arguments = ["--slurm-job", job, "--idle", "--slurm-steps", 1, "-o", "../out.slr"]
    with login.background("record", *arguments) as command:
        login.await_samples(command)
        for pid in login.visitors()["n2"]:
            os.kill(pid, signal.SIGSTOP)
        os.kill(command.own, signal.SIGINT)
        login.slurm.until(lambda: "n1" not in login.visitors(), "n1 to finish")
        os.kill(command.own, signal.SIGINT)
        assert command.wait(PATIENCE) == 1
        assert re.search(r"nodes? (n1,)?n2 answered only in part", command.stderr.read().decode())
        login.await_nothing_left()
    assert ranks_of(slr.read(login.folder / "out.slr")) == NODES
    summary = json.loads(login.call("report", "../out.slr", "-f", "json").stdout)
    assert "n2 answered only in part" in findings(summary, "unanswered")[0]["text"]


def test_nothing_stays_if_we_are_killed(login):
    job = login.submit()
    with login.background("record", "--slurm-job", job, "--idle", "-o", "../out.svg") as command:
        login.await_samples(command)
        os.kill(command.own, signal.SIGKILL)
        login.await_nothing_left()
    assert login.dumped("--slurm-job", job) == NODES


def test_nodes_that_cannot_run_our_copy(login):
    job = login.submit()
    closed = login.folder / "noexec"
    closed.mkdir()
    login.slurm.run("mount", "-t", "tmpfs", "-o", "noexec", "none", closed)
    login.stand_in(
        "srun", f'exec /usr/bin/srun "${{@/#--export=PATH/--export=PATH,TMPDIR={closed}}}"'
    )
    login.stand_in("mktemp", f'/usr/bin/mktemp "$@" | tee -a {login.folder}/made')
    assert login.dumped("--slurm-job", job) == NODES
    made = (login.folder / "made").read_text().split()
    assert sorted(str(Path(path).parent) for path in made) == sorted(2 * [str(closed), "/tmp"])
    assert not login.slurm.run("ls", *made, status=2).stdout
    login.slurm.run("umount", closed)

    login.stand_in("uname", '[ "$SLURMD_NODENAME" = n2 ] && echo riscv64 || /usr/bin/uname "$@"')
    result = login.call("record", "--slurm-job", job, "-d", 0.2, "-f", "json", "-o", "-", status=1)
    (finding,) = findings(json.loads(result.stdout), "unanswered")
    assert re.fullmatch(r"Node n2 did not answer: it is riscv64.*executable\.", finding["text"])
    assert "node n2 did not answer" in result.stderr and "from 1 of 2 nodes" in result.stderr
    assert login.dumped("--slurm-job", job, "--node-executable", login.sidelight) == NODES


def test_a_node_of_another_kind_records_for_the_whole_time_with_its_own_copy(login):
    job = login.submit()
    login.stand_in("uname", '[ "$SLURMD_NODENAME" = n2 ] && echo riscv64 || /usr/bin/uname "$@"')
    (login.folder / "bin/sidelight").symlink_to(login.sidelight)
    assert login.dumped("--slurm-job", job) == NODES
    out = login.folder / "job.slr"
    login.call("record", "--slurm-job", job, "-d", 1.5, "--idle", "-o", out)
    recording = slr.read(out)
    assert ranks_of(recording) == NODES
    for node in "n1", "n2":
        times = [it.time for it in recording.samples if it.labels["node"] == node]
        assert max(times) - min(times) > slr.SECOND / 2


@pytest.mark.parametrize("steps", [1, 2])
def test_a_nodes_own_reason_is_the_whole_reason(login, steps):
    """Slurm's words about the task's end race with the task's, so each case has many turns."""
    dump = ["dump", "--slurm-job", login.submit(), "--slurm-steps", steps]
    login.stand_in("uname", "echo riscv64")
    fix = "install Sidelight there, and give its path with --node-executable"
    for options, cause in [
        ([], f"it is riscv64, and this executable is for {os.uname().machine}"),
        (["--node-executable", "/no/such"], "it has no program /no/such"),
        (["--node-executable", "/etc/passwd"], "it has no program /etc/passwd"),
    ]:
        said = {login.call(*dump, *options, status=1).stderr for _ in range(5)}
        assert said == {f"sidelight: nodes n1,n2 did not answer: {cause}; {fix}\n"}
    login.await_nothing_left()


def test_a_batch_script_sees_one_node_and_reaches_both(login):
    job = login.submit(
        script="srun {rank} &\nuntil [ -e go ]; do sleep 0.05; done\n"
        f"{login.sidelight} dump --json --slurm-job $SLURM_JOB_ID >all\n"
        f"{login.sidelight} dump --json --slurm-job $SLURM_JOB_ID --this-node >here\n"
        "touch done; wait"
    )
    (login.folder / "go").touch()
    login.slurm.until((login.folder / "done").exists, "the dumps")
    for name, ranks in [("all", "0123"), ("here", "01")]:
        threads = json.loads((login.folder / name).read_text())
        assert {thread["pid"] for thread in threads} == {login.pids[rank] for rank in ranks}

    # Without Slurm's help, what is in sight is better than nothing.
    login.stand_in("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    result = login.slurm.run(login.sidelight, "dump", "--slurm-job", job, env=login.path)
    assert re.search("only this node: .*Unable to contact", result.stderr)
    assert "meeting.py" in result.stdout
    assert "Unable to contact" in login.call("dump", "--slurm-job", job, status=1).stderr


def test_jobs_that_cannot_be_profiled(login):
    def refusal(job, *more, status=1):
        return login.call("dump", "--slurm-job", job, *more, status=status).stderr

    def submit(state, *options):
        job = login.slurm.submit("/", "#!/bin/sh\nsleep 1000", "-o", "/dev/null", *options)
        ask = ["squeue", "--noheader", "--format=%T", "--jobs", job]
        login.slurm.until(lambda: set(login.slurm.run(*ask).stdout.split()) == {state}, state)
        return job

    held = submit("PENDING", "--hold")
    assert "knows no job 9999" in refusal(9999)
    assert re.search("has not started .*JobHeld.*--wait", refusal(held))
    assert "after waiting 0.1 s" in refusal(held, "--wait=0.1")
    assert "--rank cannot be" in refusal(held, "--rank", "x", status=2)
    assert "--timeout cannot be" in refusal(held, "--timeout", 0, status=2)
    assert "is for a Slurm job" in login.call("dump", "--this-node", status=2).stderr
    login.slurm.run("scancel", held)
    assert "has ended (CANCELLED)" in refusal(held)

    array = submit("RUNNING", "--array=1-2")
    assert re.search(rf"is an array; .* such as {array}_\d", refusal(array))
    assert f"no step {array}_1.7 is running" in refusal(f"{array}_1.7")
    granted = login.slurm.run("salloc", "--no-shell", "--uid=nobody", "--chdir=/").stderr
    assert "belongs to nobody" in refusal(re.search(r"Granted job allocation (\d+)", granted)[1])


def test_a_task_of_an_array_is_waited_for(login):
    script = f"#!/bin/sh\nsrun -N1 -n2 -w n2 {shlex.join(login.rank)}"
    job = login.slurm.submit(login.folder, script, "--array=5", "--hold", *SHAPE)
    arguments = ["--slurm-job", f"{job}_5", "--wait", "--json"]
    with login.background("dump", *arguments, "--timeout", 9) as command:
        assert b"has not started" in command.stderr.readline()
        login.slurm.run("scontrol", "release", job)
        output, told = command.communicate(timeout=PATIENCE)
        assert command.returncode == 0, told
    labels = [thread["labels"] for thread in json.loads(output)]
    assert {(it["array_task"], it["node"]) for it in labels} == {(f"{job}_5", "n2")}


def test_a_heterogeneous_job_and_its_parts(login):
    parts = ["-n2", "-w", "n1", ":", "-n2", "-w", "n2"]
    job = login.submit(*parts, script="srun {rank} : {rank}")
    assert login.dumped("--slurm-job", job) == login.dumped("--slurm-job", f"{job}.0") == NODES
    assert login.dumped("--slurm-job", f"{job}+1") == {"2": "n2", "3": "n2"}


def test_the_example_gives_one_report_with_ranks_and_stragglers(login):
    (login.folder / "bin/sidelight").symlink_to(login.sidelight)
    submit = ["sbatch", "--parsable", *SHAPE, SBATCH, *login.rank]
    job = login.slurm.run(*submit, cwd=login.folder, env=login.path).stdout.strip()
    out = login.folder / "out" / job

    def has_enough():
        counts = [
            sum(recorded_so_far(out / rank / "profile.slr").stacks().values()) for rank in NODES
        ]
        arrivals = login.folder / "arrivals"
        return min(counts) >= 200 and arrivals.stat().st_size >= 4 * 50

    login.slurm.until(has_enough, "samples")
    (login.folder / "stop").touch()
    state = ["squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job]
    login.slurm.until(lambda: login.slurm.run(*state).stdout == "COMPLETED\n", "the job's end")
    assert re.search(
        r"Straggler +rank 1 .* in forward", (login.folder / f"slurm-{job}.out").read_text()
    )
    assert out.with_suffix(".html").stat().st_size
    summary = json.loads(
        login.call("report", out, "-f", "json", "--group-by", "rank", "--view", "wall").stdout
    )
    assert {"rank": "1"} in [finding["labels"] for finding in findings(summary, "straggler")]
    assert not findings(summary, "missing_ranks") and len(summary["groups"]) == 4
