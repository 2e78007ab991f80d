"""A rank of a Slurm job, which meets its peers at a barrier after each step. Rank 1 is slow. Rank 2
hangs once a file `hang` appears, and all end once a file `stop` does.
Each tells its pid in `pid.RANK`, and each barrier that it reaches by a byte in `arrivals`."""

import os
import threading
import time

rank, world = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
arrivals = os.open("arrivals", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def barrier(step):
    os.write(arrivals, b".")
    while os.fstat(arrivals).st_size < step * world and not os.path.exists("stop"):
        time.sleep(0.01)


def forward():
    # On one line, the slow rank's steps would pass for a few long waits, which prove little.
    time.sleep(0.025 if rank == 1 else 0.001)
    time.sleep(0.025 if rank == 1 else 0.001)


def load_batch(shard):
    if rank == 2 and os.path.exists("hang"):
        os.rename("hang", "hung")
        threading.Event().wait()


with open(f"partial.{rank}", "w") as file:
    file.write(str(os.getpid()))
os.rename(f"partial.{rank}", f"pid.{rank}")
step = 0
while not os.path.exists("stop"):
    step += 1
    load_batch(f"shard-{rank}")
    forward()
    barrier(step)
