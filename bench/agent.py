"""What `agent` costs on a node, and whether it stays flat. All runs in namespaces of our own."""

from __future__ import annotations

import contextlib
import http.server
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rig
from rig import Verdict

IDLE, BUSY = 100, 2
RATE = 19
WARMING, SECONDS = 10, 60
STARTS, OUTAGE_MINUTES = 10_000, 10
PORT = 4040
MIB = 1 << 20
CPUS = rig.PROFILER_CPU, rig.JOB_CPU
AGENT: list[rig.Word] = [rig.SIDELIGHT, "agent", "--all", "--push", f"http://127.0.0.1:{PORT}"]


class Sink(http.server.BaseHTTPRequestHandler):
    """It takes whatever is pushed."""

    pushes = 0

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        Sink.pushes += 1
        self.send_response(200)
        self.send_header("Content-Type", "application/proto")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serving() -> Iterator[None]:
    with http.server.HTTPServer(("127.0.0.1", PORT), Sink) as server:
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


@contextlib.contextmanager
def fleet() -> Iterator[rig.Process]:
    with rig.spawn([rig.python("3.12"), rig.TARGETS / "fleet.py", IDLE, BUSY], *CPUS) as process:
        rig.ask(process)
        yield process


def peak_resident(pid: int) -> float:
    return status_mebibytes(pid, "VmHWM")


def status_mebibytes(pid: int, key: str) -> float:
    match = re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match[1]) * 1024 / MIB


def cost_inside() -> dict[str, list[float]]:
    results = {}
    with serving(), fleet() as jobs, rig.scratch() as folder:
        below: list[rig.Word] = ["-p", jobs.pid]
        peer: list[rig.Word] = ["py-spy", "record", "-s", "-r", RATE, "-o", folder / "out", *below]
        commands: dict[str, list[rig.Word]] = {
            "`sidelight agent`, `bpf`": [*AGENT, "--engine", "bpf"],
            "`sidelight agent --native`, `bpf`": [*AGENT, "--engine", "bpf", "--native"],
            "`sidelight agent`, `preempt`": [*AGENT, "--engine", "preempt"],
            "`py-spy record -s --nonblocking`": [*peer, "--nonblocking"],
        }
        for name, command in commands.items():
            pushes = Sink.pushes
            with rig.spawn(command, *CPUS, quiet=True) as profiler:
                time.sleep(WARMING)
                before = rig.cpu_seconds(profiler.pid)
                time.sleep(SECONDS)
                share = (rig.cpu_seconds(profiler.pid) - before) / SECONDS
                results[name] = [share, peak_resident(profiler.pid)]
            assert Sink.pushes > pushes or "py-spy" in name
    return results


def cost() -> list[Verdict]:
    results: dict[str, list[float]] = inside("cost")
    *_, (peer_share, _) = results.values()
    rig.show_table(
        f"{IDLE} mostly idle Python processes and {BUSY} busy ones, at {RATE} Hz",
        ["Profiler", "Of a core", "Against py-spy", "Peak resident"],
        [
            [name, f"{share:.2%}", f"1/{peer_share / share:.1f}", f"{memory:.1f} MiB"]
            for name, (share, memory) in results.items()
        ],
    )
    return [
        Verdict(
            f"{name} under 1% of a core and 64 MiB",
            f"{share:.2%}, {memory:.1f} MiB",
            share < 0.01 and memory < 64,
        )
        for name, (share, memory) in results.items()
        if "py-spy" not in name
    ]


def flat_inside() -> list[list[Any]]:
    rows: list[list[Any]] = []
    with fleet() as jobs, rig.spawn(AGENT, *CPUS, quiet=True) as agent:

        def spend_minute(server: str, starts: int) -> None:
            """The reading is taken when the short programs have all been gone for a while."""
            end, pushes = time.monotonic() + 60, Sink.pushes
            rig.ask(jobs, starts)
            time.sleep(max(end - time.monotonic(), 5))
            descriptors = len(os.listdir(f"/proc/{agent.pid}/fd"))
            memory = status_mebibytes(agent.pid, "VmRSS")
            rows.append([server, starts, memory, descriptors, Sink.pushes - pushes])

        each = STARTS // OUTAGE_MINUTES
        with serving():
            spend_minute("up", each)
        for _ in range(OUTAGE_MINUTES // 2):
            spend_minute("refuses", each)
        with socket.create_server(("127.0.0.1", PORT)):
            for _ in range(OUTAGE_MINUTES // 2):
                spend_minute("never answers", each)
        with serving():
            spend_minute("up", 0)
    return rows


def flat() -> list[Verdict]:
    rows: list[list[Any]] = inside("flat")
    rig.show_table(
        f"The agent through {STARTS:,} process starts and an outage of {OUTAGE_MINUTES} minutes",
        ["Minute", "Server", "Starts", "Resident", "Descriptors", "Pushes received"],
        [
            [str(minute), server, f"{starts:,}", f"{memory:.1f} MiB", str(files), str(pushes)]
            for minute, (server, starts, memory, files, pushes) in enumerate(rows, 1)
        ],
    )
    memory, files = [row[2] for row in rows], [row[3] for row in rows]
    return [
        Verdict(
            "The agent's memory stays within 4 MiB of that before the outage",
            f"{memory[0]:.1f} MiB, then at most {max(memory):.1f}",
            max(memory) - memory[0] <= 4,
        ),
        Verdict(
            "Its descriptors stay within 2%",
            f"{files[0]}, then at most {max(files)}",
            max(files) <= files[0] * 1.02,
        ),
    ]


def inside(name: str) -> Any:
    """This script is the namespaces' first process, whose end is that of all the others."""
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    unshare = ["unshare", *user, "--pid", "--net", "--fork", "--mount-proc", "--kill-child"]
    return json.loads(subprocess.check_output([*unshare, sys.executable, __file__, name]))


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(json.dumps(cost_inside() if sys.argv[1] == "cost" else flat_inside()))
