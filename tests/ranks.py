"""Recordings of simulated workers, with the noise that sampling gives."""

import json
from collections import Counter

import reports
import slr
from reports import MODULE, TICK, UNIX_NS
from slr import LIBRARY, NATIVE, RUNNING, Frame

EXITED = {"kind": "exited", "exit_code": 0}
STILL_RUNNING = {"kind": "running"}


def own(name, line=11):
    return Frame(name, "/app/train.py", line, 10, "train.py")


def library(name):
    return Frame(name, "/lib/torch/x.py", 6, 5, "torch/x.py", flags=LIBRARY)


STEP = (MODULE, own("step"))
FORWARD = (*STEP, own("forward"))
BACKWARD = (*STEP, own("backward"))
MATMUL = (*FORWARD, library("linear"), Frame("sgemm", module="libblas.so", kind=NATIVE))
READ = (*STEP, own("load_batch"), library("read"))
ALL_REDUCE = (*STEP, library("all_reduce"))


def add_worker(writer, labels, phases, time=0):
    """`phases` are (stack, samples, flags), one after the other. Returns when they end."""
    process = {"pid": 7, "process": "python train.py", **labels}
    writer.event(0, "process", {"ppid": 1, "runtime": "python 3.12.3"}, process)
    thread = {"tid": process["pid"], **process}
    for stack, count, flags in phases:
        if count:
            writer.sample(time, stack, thread, flags, count)
            time += count * TICK
    return time


def save(folder, workers, outcomes=None, key="rank", labels=None, waiting=1):
    """A file for each of `workers`, a list or a dict of phases. Returns the folder."""
    folder.mkdir(exist_ok=True)
    for rank, phases in workers.items() if isinstance(workers, dict) else enumerate(workers):
        writer = slr.Writer()
        writer.event(0, "start", {"unix_ns": UNIX_NS, "rate": 100, "waiting": waiting})
        end = add_worker(writer, {key: rank, **(labels or {})}, phases)
        writer.event(end, "outcome", (outcomes or {}).get(rank, (outcomes or {}).get(None, EXITED)))
        writer.save(folder / f"{rank}.slr")
    return folder


def draws(random, count, shares):
    """The samples of a running thread that is in each stack for that share of its time."""
    counts = Counter(random.choices(range(len(shares)), list(shares.values()), k=count))
    return [(stack, counts[index], RUNNING) for index, stack in enumerate(shares)]


def summary(sidelight, *arguments):
    done = reports.run(sidelight, *arguments, "-f", "json")
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def findings(sidelight, kind, *arguments):
    return [found for found in summary(sidelight, *arguments)["findings"] if found["kind"] == kind]
