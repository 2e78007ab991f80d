"""For programs that profile themselves: work that lasts until it has been recorded."""

import subprocess
import time

import sidelight


def is_recorded(recording, name, view="cpu"):
    command = [sidelight.executable(), "report", recording, "-f", "raw", "--view", view]
    return f"{name} (" in subprocess.run(command, capture_output=True, text=True).stdout


def spin_until_recorded(recording, name):
    while True:
        end = time.thread_time() + 0.1
        while time.thread_time() < end:
            sum(range(1000))
        if is_recorded(recording, name):
            return
