"""For each line of input, a child keeps that many MiB more. At the end of input, both exit."""

import os
import sys
import time


def hoard(kept, mebibytes):
    for _ in range(mebibytes):
        kept.append(b"h" * (1 << 20))
        time.sleep(0.004)


if os.fork():
    os.wait()
    sys.exit()
kept = []
print(os.getpid(), flush=True)
for line in sys.stdin:
    hoard(kept, int(line))
    print(flush=True)
os._exit(0)
