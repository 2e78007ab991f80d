"""Prints its pid and sleeps in `reside`, whatever its arguments. So does each of $WORKERS forks."""

import os
import time


def reside():
    os.write(1, f"{os.getpid()}\n".encode())
    for _ in range(int(os.environ.get("WORKERS", "0"))):
        if not os.fork():
            os.write(1, f"{os.getpid()}\n".encode())
            break
    time.sleep(10**6)


reside()
