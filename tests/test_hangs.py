"""Workers grouped by where they stand: by `report` from recordings, and by `dump --group` live."""

import contextlib
import json
import os
import sys

import pytest

import ranks
import reports
from harness import Recorder, call, count, started, wait_for
from ranks import ALL_REDUCE, BACKWARD, FORWARD, READ, STILL_RUNNING, save
from slr import NATIVE, RUNNING, Frame

pytestmark = pytest.mark.parallel

WORK = [(FORWARD, 5, RUNNING), (BACKWARD, 3, RUNNING), (ALL_REDUCE, 2, 0)]
STOPPED = {None: STILL_RUNNING}


def groups(found):
    return [(group["set"], group["state"]) for group in found["stack_groups"] if group["main"]]


def job(size, **fates):
    """After 2 s of work all wait for 3 s in a collective, but for `r5=phases` and the like."""
    return [WORK * 20 + fates.get(f"r{rank}", [(ALL_REDUCE, 300, 0)]) for rank in range(size)]


@pytest.mark.sanitized
def test_the_smallest_group_comes_first(sidelight, tmp_path):
    save(tmp_path, job(64, r5=[(READ, 300, 0)]), STOPPED, labels={"world_size": 64})
    found = ranks.summary(sidelight, tmp_path)
    assert groups(found) == [("5", "stuck"), ("0-4,6-63", "stuck")]
    assert found["stack_groups"][0]["stack"][-2:] == [
        "load_batch (train.py:11)",
        "read (torch/x.py:6)",
    ]
    assert (found["missing_ranks"], found["world_size"]) == ([], 64)
    hang = found["findings"][0]
    assert (hang["kind"], hang["labels"], hang["function"]) == ("hang", {"rank": "5"}, "load_batch")
    text = reports.run(sidelight, tmp_path, text=True).stdout
    assert (
        "Hang      rank 5 is stuck in load_batch (train.py:11) for 3.0 s; ranks 0-4,6-63 are"
        in text
    )
    assert "\nranks 0-4,6-63 (63): stuck for 3.0 s\n    all_reduce (torch/x.py:6)\n" in text


@pytest.mark.sanitized
def test_stuck_is_told_from_slow(sidelight, tmp_path):
    loop = [((*ranks.STEP, ranks.own("retry", line)), 10, RUNNING) for line in (11, 12)] * 15
    polling = [(READ, 29, 0), ((*READ, ranks.library("exists")), 1, RUNNING)] * 10
    slow = [(FORWARD, 20, RUNNING), (BACKWARD, 10, RUNNING)] * 10
    spinning_collective = [(ALL_REDUCE, 300, RUNNING)]
    workers = job(8, r1=loop, r2=slow, r3=polling, r4=[], r6=spinning_collective)
    save(tmp_path, workers, {**STOPPED, 4: {"kind": "exited", "exit_code": 1}})
    assert groups(ranks.summary(sidelight, tmp_path)) == [
        ("1", "spinning"),
        ("2", "slow"),
        ("3", "stuck"),
        ("4", "ended"),
        ("0,5-7", "stuck"),
    ]


def test_a_collective_that_polls_is_one_place(sidelight, tmp_path):
    asleep, looking = ((*ALL_REDUCE, ranks.library(name)) for name in ("sleep", "exists"))
    workers = job(
        4,
        r0=[(asleep, 300, 0)],
        r1=[(looking, 1, 0), (asleep, 280, 0), (looking, 1, 0), (asleep, 17, 0), (looking, 1, 0)],
        r2=[(asleep, 20, 0), (looking, 10, RUNNING)] * 10,
        r3=[(READ, 300, 0)],
    )
    found = ranks.summary(sidelight, save(tmp_path, workers, STOPPED))
    assert groups(found) == [("3", "stuck"), ("0-2", "stuck")]
    assert found["stack_groups"][1]["stack"][-1] == "sleep (torch/x.py:6)"


def test_native_ranks_below_shells(sidelight, tmp_path):
    writer = reports.begin()
    for rank in range(3):
        for pid, ppid, name in (10, 1, "wait4"), (20, 10, "read" if rank == 1 else "MPI_Barrier"):
            labels = {"rank": rank, "pid": pid + rank, "tid": pid + rank}
            writer.event(0, "process", {"ppid": ppid + rank}, labels)
            writer.sample(0, [Frame(name, kind=NATIVE)], labels, 0, 300)
    found = ranks.summary(sidelight, writer.save(tmp_path / "a.slr"), "--view", "wall")
    assert [group["stack"] for group in found["stack_groups"]] == [["read"], ["MPI_Barrier"]]


def test_a_collective_that_timed_out(sidelight, tmp_path):
    dying = [(ALL_REDUCE, 300, 0), ((ranks.library("print_exception"),), 5, RUNNING)]
    workers = job(3, r0=dying, r1=dying, r2=[(READ, 310, 0)])
    outcomes = {None: {"kind": "exited", "exit_code": 1}, 2: {"kind": "signaled", "signal": 15}}
    found = ranks.summary(sidelight, save(tmp_path, workers, outcomes))
    assert groups(found) == [("2", "stuck"), ("0-1", "stuck")]


@pytest.mark.parametrize(
    ("workers", "outcomes"),
    [
        ([WORK * 50] * 4, STOPPED),
        ([[(FORWARD, 500, RUNNING)]] * 4, STOPPED),
        ([[(FORWARD, 20, RUNNING), (ALL_REDUCE, 100, 0)] * 4] * 4, STOPPED),
        ([[(FORWARD, 1, RUNNING), (ALL_REDUCE, 19, 0)] * 20] * 4, STOPPED),
        ([[(FORWARD, 1, RUNNING), (READ, 19, 0)] * 20] * 4, STOPPED),
        (job(4), None),
    ],
    ids=["working", "one long call", "long steps", "little work", "much reading", "finished"],
)
def test_a_healthy_job_does_not_hang(sidelight, tmp_path, workers, outcomes):
    found = ranks.summary(sidelight, save(tmp_path, workers, outcomes))
    assert not found["findings"] and "stack_groups" not in found


@pytest.mark.sanitized
def test_missing_ranks(sidelight, tmp_path):
    workers = dict.fromkeys((0, 1, 3, 4), WORK)
    (found,) = ranks.findings(sidelight, "missing_ranks", save(tmp_path, workers))
    assert found["text"] == "rank 2 has no recording here."
    save(tmp_path, workers, labels={"world_size": 8})
    (found,) = ranks.findings(sidelight, "missing_ranks", tmp_path)
    assert found["text"] == "ranks 2,5-7 of 8 have no recording here."
    assert found["labels"] == {"rank": "2,5-7"}
    assert not ranks.findings(sidelight, "missing_ranks", tmp_path, "--where", "rank=0,3")


@contextlib.contextmanager
def lockstep(fates, world_size):
    """Real ranks, {rank: job}, that have reached the barrier or gone astray."""
    with contextlib.ExitStack() as stack:
        jobs = {}
        for rank, fate in fates.items():
            env = {**os.environ, "RANK": str(rank), "WORLD_SIZE": str(world_size)}
            jobs[rank] = stack.enter_context(started(sys.executable, "lockstep.py", fate, env=env))
        for rank, fate in fates.items():
            if fate not in ("spinning", "wandering"):
                jobs[rank].await_sleep()
        yield jobs


def pids(jobs):
    return [f"-p{job.pid}" for job in jobs.values()]


def dump_until(sidelight, expected, *arguments):
    """A busy rank that the machine does not run for a while is as still as one that spins."""

    def settled():
        found = json.loads(call(sidelight, "dump", "--json", "--group=0.5", *arguments).stdout)
        return groups(found) == expected and found

    return wait_for(settled, f"the groups {expected}")


def test_dump_groups_live_ranks(sidelight):
    fates = {0: "", 1: "", 2: "hung", 3: "", 4: "spinning", 5: "wandering", 7: ""}
    with lockstep(fates, 9) as jobs:
        expected = [("2", "stuck"), ("4", "spinning"), ("5", "slow"), ("0-1,3,7", "stuck")]
        found = dump_until(sidelight, expected, *pids(jobs))
    assert (found["missing_ranks"], found["world_size"], found["processes"]) == (["6", "8"], 9, 7)
    assert found["stack_groups"][0]["stack"][1].startswith("load_batch (lockstep.py:")
    assert found["stack_groups"][3]["workers"] == ["0", "1", "3", "7"]
    assert found["stack_groups"][3]["stack"][-1].startswith("barrier (lockstep.py:")


def test_dump_groups_as_text(sidelight):
    with lockstep({0: "", 1: "hung", 2: ""}, 4) as jobs:
        lines = call(sidelight, "dump", "--group=0.1", *pids(jobs)).stdout.splitlines()
    assert lines[0].startswith("Watched 3 processes for ")
    assert lines[1].startswith("rank 1 is stuck in load_batch (lockstep.py:")
    assert lines[2].startswith("Missing: rank 3 of 4")
    headings = [line.partition(" for ")[0] for line in lines[3:] if line and line[0] != " "]
    assert headings == ["rank 1: stuck", "ranks 0,2 (2): stuck"]


def test_dump_groups_by_pid_without_ranks(sidelight):
    with lockstep({"x": "", "y": ""}, 2) as jobs:
        found = json.loads(call(sidelight, "dump", "-j", "--group=0.05", *pids(jobs)).stdout)
    (group,) = found["stack_groups"]
    assert (group["key"], set(group["workers"])) == ("pid", {str(j.pid) for j in jobs.values()})
    assert (found["missing_ranks"], found["world_size"]) == ([], None)


@pytest.mark.parametrize("arguments", [["-l"], ["--async"], ["-c", "core"], ["--group=0"]])
def test_dump_group_refuses_what_does_not_fit(sidelight, arguments):
    target = [] if "-c" in arguments else ["-p", os.getpid()]
    assert "--group" in call(sidelight, "dump", "--group", *arguments, *target, status=2).stderr


@contextlib.contextmanager
def recorded(sidelight, folder, jobs):
    """A recorder for each rank, as on a cluster."""
    with contextlib.ExitStack() as stack:
        recorders = []
        for rank, job in jobs.items():
            (folder / str(rank)).mkdir()
            recorder = Recorder(sidelight, folder / str(rank), "-i", "-p", job.pid)
            recorders.append(stack.enter_context(recorder))
        for recorder in recorders:
            recorder.until(count)
        yield recorders
        for recorder in recorders:
            recorder.finish()


@pytest.mark.serial
def test_a_real_slow_rank(sidelight, tmp_path):
    with (
        lockstep({0: "", 1: "slow", 2: ""}, 3) as jobs,
        recorded(sidelight, tmp_path, jobs) as recorders,
    ):

        def stepped_enough():
            for job in jobs.values():
                job.tell()
            for job in jobs.values():
                job.hear()
            stacks = recorders[1].so_far().stacks()
            working = sum(samples for names, samples in stacks.items() if "forward" in names)
            return working >= max(300, sum(stacks.values()) * 0.5)

        wait_for(stepped_enough, "steps")
    (found,) = ranks.findings(sidelight, "straggler", tmp_path)
    assert (found["labels"], found["function"]) == ({"rank": "1"}, "forward")
    assert "barrier" in found["text"]


@pytest.mark.serial
def test_a_real_hung_rank(sidelight, tmp_path):
    with (
        lockstep({0: "", 1: "", 2: "hung"}, 4) as jobs,
        recorded(sidelight, tmp_path, jobs) as recorders,
    ):
        for recorder in recorders:
            recorder.until(lambda so_far: count(so_far) >= 100)
    found = ranks.summary(sidelight, tmp_path, "--view", "wall")
    assert groups(found) == [("2", "stuck"), ("0-1", "stuck")]
    assert found["findings"][0]["function"] == "load_batch"
    assert found["missing_ranks"] == ["3"]


@pytest.mark.parametrize(
    ("more", "size"),
    [({}, 4), ({"RANK": "9"}, None), ({"RANK": "9", "WORLD_SIZE": "32"}, 32)],
)
def test_the_world_size_is_that_of_the_launcher_of_the_rank(sidelight, more, size):
    slurm = {"SLURM_STEP_ID": "0", "SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "4"}
    with started(sys.executable, "lockstep.py", env={**slurm, **more}) as job:
        found = json.loads(call(sidelight, "dump", "-j", "--group=0.01", "-p", job.pid).stdout)
    assert found["world_size"] == size
