"""Workers whose profiles depart from those of their peers."""

from random import Random

import pytest

import ranks
import reports
from ranks import ALL_REDUCE, BACKWARD, FORWARD, MATMUL, READ, STEP, draws, library, own, save
from slr import RUNNING

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def stragglers(sidelight, *arguments):
    """{worker: function}"""
    found = ranks.findings(sidelight, "straggler", *arguments)
    return {next(iter(one["labels"].values())): one.get("function") for one in found}


def steps(work, ticks, wait=ALL_REDUCE, flags=(RUNNING, 0), count=20):
    """Each step takes 10 samples, and what the work leaves of them is spent waiting."""
    return [(work, ticks, flags[0]), (BACKWARD, 1, RUNNING), (wait, 9 - ticks, flags[1])] * count


@pytest.mark.parametrize("size", [2, 3, 8, 64])
@pytest.mark.parametrize(
    ("wait", "flags"),
    [(ALL_REDUCE, 0), (ALL_REDUCE, RUNNING), ((*STEP, own("meet")), 0)],
    ids=["sleeping", "spinning", "unknown"],
)
def test_the_rank_that_the_others_wait_for(sidelight, tmp_path, size, wait, flags):
    workers = [steps(FORWARD, 9 if n == 1 else 4, wait, (RUNNING, flags)) for n in range(size)]
    assert stragglers(sidelight, save(tmp_path, workers)) == {"1": "forward"}


def test_peers_whose_steps_mostly_fall_between_samples(sidelight, tmp_path):
    """Only a step of three samples ends a wait, so they seem to have waited three times."""
    peer = [(ALL_REDUCE, 20, 0), (FORWARD, 1, RUNNING)] * 50
    peer[9] = peer[55] = (FORWARD, 3, RUNNING)
    slow = [(ALL_REDUCE, 103, 0), *[(FORWARD, 18, RUNNING), (ALL_REDUCE, 2, 0)] * 50]
    assert stragglers(sidelight, save(tmp_path, [peer, slow, peer])) == {"1": "forward"}


def test_the_finding_gives_its_evidence(sidelight, tmp_path):
    save(tmp_path, [steps(MATMUL, 9 if rank == 5 else 4) for rank in range(8)])
    text = (
        "rank 5 spent 1.8 s of 2.0 s in forward (train.py:10), mostly in sgemm (libblas.so), "
        "against 800 ms for the median of its 7 peers, which waited 50% of the time in "
        "all_reduce (torch/x.py:5)."
    )
    assert ranks.summary(sidelight, tmp_path)["findings"] == [
        {"kind": "straggler", "labels": {"rank": "5"}, "text": text, "function": "forward"}
    ]
    assert f"Straggler {text}" in reports.run(sidelight, tmp_path, text=True).stdout


@pytest.mark.parametrize("size", [2, 8])
def test_a_rank_with_a_slow_disk(sidelight, tmp_path, size):
    workers = [steps(READ, 8 if rank == 1 else 2, flags=(0, 0)) for rank in range(size)]
    assert stragglers(sidelight, save(tmp_path, workers)) == {"1": "load_batch"}


@pytest.mark.parametrize("size", [2, 4, 1000])
def test_one_function_is_slower_on_one_rank(sidelight, tmp_path, size):
    random = Random(size)
    workers = [
        draws(random, 500, {FORWARD: 12 if rank == 1 else 3, BACKWARD: 3, READ: 1})
        for rank in range(size)
    ]
    assert stragglers(sidelight, save(tmp_path, workers)) == {"1": "forward"}


def test_without_waiting_samples(sidelight, tmp_path):
    """Every rank is always in `forward` when it runs, but one runs twice as much."""
    for rank in range(4):
        writer = reports.begin(waiting=0)
        for step in range(20):
            phase = FORWARD, 9 if rank == 2 else 4, RUNNING
            ranks.add_worker(writer, {"rank": rank}, [phase], step * 10 * reports.TICK)
        writer.event(200 * reports.TICK, "outcome", ranks.EXITED)
        writer.save(tmp_path / f"{rank}.slr")
    assert stragglers(sidelight, tmp_path) == {"2": "forward"}


def test_finishing_late_counts_and_being_watched_longer_does_not(sidelight, tmp_path):
    workers = [[(FORWARD, 600 if rank == 3 else 200, RUNNING)] for rank in range(4)]
    assert stragglers(sidelight, save(tmp_path, workers)) == {"3": "forward"}
    assert not stragglers(sidelight, save(tmp_path, workers, {None: ranks.STILL_RUNNING}))


def test_lost_samples_do_not_make_the_others_stragglers(sidelight, tmp_path):
    """The recorders of all ranks but one were late for half of their samples."""
    writer = reports.begin()
    for rank in range(4):
        for step in range(50):
            phase = FORWARD, 5 if rank else 10, RUNNING
            labels = {"rank": rank, "pid": 10 + rank}
            ranks.add_worker(writer, labels, [phase], step * 10 * reports.TICK)
    assert not stragglers(sidelight, writer.save(tmp_path / "a.slr"))


def test_a_rank_that_is_early_at_the_collective_is_no_straggler(sidelight, tmp_path):
    workers = [steps(FORWARD, 2 if rank == 0 else 8) for rank in range(8)]
    assert not stragglers(sidelight, save(tmp_path, workers))


def test_a_slow_node(sidelight, tmp_path):
    found = stragglers(
        sidelight, save(tmp_path, [steps(FORWARD, 4 + 5 * (n < 20)) for n in range(64)])
    )
    assert found == {**{str(rank): "forward" for rank in range(16)}, "16-19": None}


def test_idle_threads_and_launchers_are_not_work(sidelight, tmp_path):
    writer = reports.begin()
    for rank in range(4):
        ranks.add_worker(writer, {"rank": rank, "pid": 10 + rank}, steps(FORWARD, 4))
    idle = [((library("wait"),), 200, 0)]
    ranks.add_worker(writer, {"rank": 0, "pid": 10, "tid": 99}, idle)
    ranks.add_worker(writer, {"rank": 1, "pid": 5, "process": "python /bin/torchrun a.py"}, idle)
    assert not ranks.summary(sidelight, writer.save(tmp_path / "a.slr"))["findings"]


def test_subtasks_are_held_against_those_of_their_operator(sidelight, tmp_path):
    writer = reports.begin()
    for operator, work in ("Map", FORWARD), ("Sink", READ):
        for subtask in range(4):
            labels = {"operator": operator, "subtask": subtask, "tid": f"{len(operator)}{subtask}"}
            ticks = 9 if (operator, subtask) == ("Map", 2) else 3
            ranks.add_worker(writer, labels, steps(work, ticks, (library("poll"),)))
    (found,) = ranks.findings(sidelight, "straggler", writer.save(tmp_path / "a.slr"))
    assert found["labels"] == {"subtask": "2", "operator": "Map"}
    assert found["text"].startswith("subtask 2 of Map spent")


@pytest.mark.parametrize("key", ["pod", "flyte_index", "shard"])
def test_workers_without_ranks(sidelight, tmp_path, key):
    save(tmp_path, [steps(FORWARD, 9 if index == 1 else 4) for index in range(4)], key=key)
    name = str(tmp_path / "1.slr") if key == "shard" else "1"
    assert stragglers(sidelight, tmp_path) == {name: "forward"}


def test_the_processes_of_a_pool(sidelight, tmp_path):
    writer = reports.begin()
    ranks.add_worker(writer, {"pid": 3, "process": "python other.py"}, [(READ, 200, RUNNING)])
    for pid in range(10, 14):
        ranks.add_worker(writer, {"pid": pid}, steps(FORWARD, 9 if pid == 12 else 3, READ))
    assert stragglers(sidelight, writer.save(tmp_path / "a.slr")) == {"12": "forward"}


def noisy_worker(random, samples):
    """Draws among some functions, and waits of random number and length."""
    shares = {(*STEP, own(f"f{index}")): 1 / (index + 1) for index in range(6)}
    phases = []
    while sum(count for _, count, _ in phases) < samples:
        phases += draws(random, max(samples // 40, 3), shares)
        wait = random.choice([READ, ALL_REDUCE])
        phases.append((wait, round(random.expovariate(40 / samples)), 0))
    return phases


@pytest.mark.parametrize(("size", "seeds"), [(2, 60), (3, 40), (8, 15), (64, 2), (1000, 1)])
@pytest.mark.parametrize("samples", [30, 1000])
def test_equal_workers_give_no_finding(sidelight, tmp_path, size, seeds, samples):
    for seed in range(seeds):
        random = Random(seed)
        writer = reports.begin()
        for rank in range(size):
            ranks.add_worker(writer, {"rank": rank, "pid": rank + 2}, noisy_worker(random, samples))
        writer.event(0, "outcome", ranks.EXITED)
        assert not ranks.summary(sidelight, writer.save(tmp_path / "a.slr"))["findings"], seed
