"""A rank of a Slurm job, in a function named after its rank. It says who it is in the file
JOB.STEP.RANK of its folder, and works until a file `stop` appears. Usage: [WORKERS]"""

import json
import os
import sys
import time

job, step, rank = (os.environ.get(f"SLURM_{name}") for name in ("JOB_ID", "STEP_ID", "PROCID"))


def work():
    while not os.path.exists("stop"):
        sum(range(50000))
        time.sleep(0.02)


def start_worker():
    pid = os.fork()
    if not pid:
        work()
        os._exit(0)
    return pid


def announce():
    workers = [start_worker() for _ in range(int(sys.argv[1]) if sys.argv[1:] else 0)]
    labels = {"job": job, "step": step, "rank": rank, "node": os.environ["SLURMD_NODENAME"]}
    name = f"{job}.{step or 'batch'}.{rank}"
    with open(f"partial-{name}", "w") as file:
        json.dump({"pid": os.getpid(), "workers": workers, "labels": labels}, file)
    os.rename(f"partial-{name}", name)


exec(f"def rank_{rank}():\n announce()\n work()")
globals()[f"rank_{rank}"]()
