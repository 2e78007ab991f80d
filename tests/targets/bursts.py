"""Works for BURST seconds, half in `early` and half in `late`, then sleeps for about PAUSE seconds.
It begins at a line of input. When those two have had SECONDS of CPU time, it prints exactly how
much. Usage: BURST PAUSE SECONDS"""

import random
import sys
import time

BURST, PAUSE, SECONDS = map(float, sys.argv[1:])


def early(turns):
    for _ in range(turns):
        pass


def late(turns):
    for _ in range(turns):
        pass


def main():
    used, turns = 0, 1000
    while used < SECONDS:
        began = time.thread_time()
        early(turns)
        late(turns)
        taken = time.thread_time() - began
        used += taken
        turns += turns // 16 if taken < BURST else -(turns // 16)
        time.sleep(PAUSE * random.uniform(0.5, 1.5))
    print(used)


print("ready", flush=True)
sys.stdin.readline()
main()
