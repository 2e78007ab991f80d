"""Finding the ranks of real Slurm jobs, against what each rank says of itself."""

import json
import shlex

import pytest

import slr
from harness import TARGETS, recorded_so_far

IDENTITY = ("job", "step", "rank", "node")


class Cluster:
    def __init__(self, slurm, sidelight, python, folder):
        self.slurm, self.sidelight, self.python, self.folder = slurm, sidelight, python, folder
        self.rank = shlex.join([str(python.path), str(TARGETS / "ranked.py")])

    def submit(self, script, *options):
        script = script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"
        return self.slurm.submit(self.folder, script, "-N2", "-n4", *options)

    def ranks(self, job, step=0, count=4):
        """What they say of themselves, once they all run."""
        paths = [self.folder / f"{job}.{step}.{rank}" for rank in range(count)]
        self.slurm.until(lambda: all(path.exists() for path in paths), f"ranks of {job}.{step}")
        return [json.loads(path.read_text()) for path in paths]

    def call(self, *arguments, **options):
        return self.slurm.run(self.sidelight, *arguments, cwd=self.folder, **options)

    def listed(self, *target):
        return {row["pid"]: row for row in json.loads(self.call("ps", "--json", *target).stdout)}

    def dumped(self, *target):
        return {thread["pid"] for thread in json.loads(self.call("dump", "--json", *target).stdout)}

    def recorded(self, *target):
        """The labels of each process that has samples."""

        def attempt():
            self.call("record", "--idle", "-d", 0.3, "-o", "out.slr", *target)
            return slr.read(self.folder / "out.slr").samples

        samples = self.slurm.until(attempt, "samples")
        return {int(sample.labels["pid"]): sample.labels for sample in samples}

    def check(self, ranks, *target):
        """Every command takes those ranks and nothing else, and knows whose they are."""
        expected = {rank["pid"]: rank["labels"] for rank in ranks}
        listed = self.listed(*target)
        assert {pid: identity(row["labels"]) for pid, row in listed.items()} == expected
        assert self.dumped(*target) == set(expected)
        assert {pid: identity(it) for pid, it in self.recorded(*target).items()} == expected


def identity(labels):
    return {key: labels.get(key) for key in IDENTITY}


def pids(ranks, workers=False):
    return {pid for rank in ranks for pid in [rank["pid"], *(rank["workers"] if workers else [])]}


@pytest.fixture
def cluster(slurm, sidelight, one_python, tmp_path):
    return Cluster(slurm, sidelight, one_python, tmp_path)


@pytest.mark.sanitized
def test_jobs_steps_and_ranks_are_told_apart(cluster):
    job = cluster.submit(
        f"srun --overlap {cluster.rank} &\n"
        "until [ -e $SLURM_JOB_ID.0.0 ]; do sleep 0.1; done\n"
        f"srun --overlap -n2 {cluster.rank}"
    )
    other = cluster.submit(f"srun {cluster.rank}")
    first, second, others = cluster.ranks(job), cluster.ranks(job, 1, 2), cluster.ranks(other)
    assert {rank["labels"]["node"] for rank in first} == {"n1", "n2"}

    cluster.check(first + second, "--slurm-job", job)
    cluster.check(others, "--slurm-job", other)
    cluster.check(second, "--slurm-job", f"{job}.1")
    cluster.check([first[0], *first[2:]], "--slurm-job", f"{job}.0", "--rank", "0,2-3")
    cluster.check([first[1], second[1]], "--slurm-job", job, "--rank", 1)

    table = cluster.call("ps").stdout
    for rank in first + second + others:
        (line,) = [line for line in table.splitlines() if line.split()[:1] == [str(rank["pid"])]]
        assert "job {job}.{step}".format(**rank["labels"]) in line
        assert "rank {rank}".format(**rank["labels"]) in line

    # Which of two jobs is not for us to guess.
    refusal = cluster.call("dump", status=2).stderr
    assert "found 2 jobs" in refusal and "--slurm-job" in refusal
    for absent in (["--slurm-job", 999], ["--slurm-job", f"{job}.7"], ["--rank", 4]):
        assert f"{absent[1]}" in cluster.call("dump", *absent, status=1).stderr


def test_a_rank_that_is_a_shell_around_python(cluster):
    job = cluster.submit(f"srun sh -c {shlex.quote(cluster.rank + '; echo done')}")
    ranks = cluster.ranks(job)
    cluster.check(ranks, "--slurm-job", job)
    cluster.check(ranks[:1], "--slurm-job", job, "--rank", 0)
    assert cluster.dumped() == pids(ranks)


def test_forked_workers_are_not_ranks(cluster):
    job = cluster.submit(f"srun {cluster.rank} 2")
    ranks = cluster.ranks(job)
    cluster.check(ranks, "--slurm-job", job)
    target = ["--slurm-job", job, "--rank", 2, "--subprocesses"]
    assert cluster.dumped(*target) == pids(ranks[2:3], workers=True)
    recorded = cluster.recorded(*target)
    assert set(recorded) == pids(ranks[2:3], workers=True)
    assert all(identity(labels) == ranks[2]["labels"] for labels in recorded.values())


def test_a_batch_script_in_python_is_not_rank_0(cluster):
    job = cluster.submit(
        f"#!{cluster.python.path}\nimport subprocess\n"
        f"subprocess.run({['srun', *shlex.split(cluster.rank)]})\n"
    )
    ranks = cluster.ranks(job)
    cluster.check(ranks, "--slurm-job", job)
    cluster.check(ranks[:1], "--slurm-job", job, "--rank", 0)

    (script,) = [row for pid, row in cluster.listed().items() if pid not in pids(ranks)]
    assert "slurm_script" in script["command"]
    assert identity(script["labels"]) == {"job": job, "step": None, "rank": None, "node": "n1"}

    # With no target, the one job is meant.
    assert cluster.dumped() == set(cluster.recorded()) == pids(ranks)


def test_a_job_with_no_step(cluster):
    job = cluster.submit(cluster.rank)
    only = cluster.ranks(job, "batch", 1)
    assert cluster.dumped("--slurm-job", job) == pids(only)


def test_a_step_beside_the_job_sees_the_ranks_of_its_own_node(cluster):
    job = cluster.submit(f"srun {cluster.rank}")
    ranks = cluster.ranks(job)
    beside = ["srun", "--overlap", "--jobid", job, "-N2", "-n2", "--ntasks-per-node=1"]
    dump = f'"$0" dump --json --slurm-job {job} >$SLURMD_NODENAME.json'
    cluster.slurm.run(*beside, "sh", "-c", dump, cluster.sidelight, cwd=cluster.folder)
    for node in ("n1", "n2"):
        threads = json.loads((cluster.folder / f"{node}.json").read_text())
        here = [rank for rank in ranks if rank["labels"]["node"] == node]
        assert {thread["pid"] for thread in threads} == pids(here) != set()


def test_run_under_srun_labels_each_rank(cluster):
    run = shlex.join([str(cluster.sidelight), "run", "-o", "out/%j/%r", "--"])
    job = cluster.submit(f"srun {run} {cluster.rank}; echo $? >partial; mv partial status")
    ranks = cluster.ranks(job)
    folders = [cluster.folder / "out" / job / str(number) for number in range(4)]

    def has_begun(folder):
        return any("work" in names for names in recorded_so_far(folder / "profile.slr").stacks())

    cluster.slurm.until(lambda: all(map(has_begun, folders)), "samples")
    cluster.check(ranks, "--slurm-job", job)
    (cluster.folder / "stop").touch()
    cluster.slurm.until((cluster.folder / "status").exists, "the job to end")
    assert (cluster.folder / "status").read_text() == "0\n"

    for number, (rank, folder) in enumerate(zip(ranks, folders, strict=True)):
        samples = slr.read(folder).samples
        assert all(identity(sample.labels) == rank["labels"] for sample in samples)
        assert any(f"rank_{number}" in sample.names for sample in samples)
        summary = json.loads((folder / "summary.json").read_text())
        assert identity(summary["labels"]) == rank["labels"]
        assert summary["outcome"]["exit_code"] == 0


def test_scancel_leaves_each_ranks_report(cluster):
    run = shlex.join([str(cluster.sidelight), "run", "-o", "%r", "--"])
    job = cluster.submit(f"srun {run} {cluster.rank}")
    cluster.ranks(job)
    cluster.slurm.cancel_all()
    for number in range(4):
        outcome = json.loads((cluster.folder / f"{number}/summary.json").read_text())["outcome"]
        assert (outcome["kind"], outcome["signal"]) == ("signaled", 15)
