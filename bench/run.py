"""Measures Sidelight beside its peers. docs/performance.md explains the method."""

from __future__ import annotations

import argparse
import platform
import subprocess
import sys
from collections.abc import Callable

import accuracy
import agent
import alloc
import durability
import flamegraph
import flyte_task
import footprint
import html_report
import jvm
import merging
import native
import oom
import overhead
import real_job
import rig
import run_cost
import scaling
import selection

BENCHMARKS: dict[str, Callable[[], list[rig.Verdict]]] = {
    "taken": overhead.time_taken,
    "sleepers": overhead.sleepers,
    "dump": overhead.dump,
    "rate": overhead.top_rate,
    "chains": accuracy.chains,
    "shares": accuracy.shares,
    "memory": footprint.memory,
    "run-ends": run_cost.ends,
    "run-time": run_cost.time_added,
    "lag": durability.lag,
    "kills": durability.kills,
    "compaction": durability.compaction,
    "oom": oom.verdicts,
    "real": real_job.real,
    "scaling": scaling.scaling,
    "selection": selection.selection,
    "viewer": html_report.viewer,
    "merging": merging.merging,
    "native-taken": native.time_taken,
    "native-chains": native.chains,
    "native-work": native.work,
    "native-library": native.large_library,
    "flamegraph": flamegraph.flamegraph,
    "flyte": flyte_task.decorator,
    "alloc": alloc.overhead,
    "alloc-size": alloc.sizes,
    "alloc-answers": alloc.answers,
    "jvm-stacks": jvm.stacks,
    "jvm-cost": jvm.cost,
    "flink": jvm.flink,
    "flink-subtasks": jvm.subtasks,
    "agent": agent.cost,
    "agent-flat": agent.flat,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; all by default"
    )
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(BENCHMARKS)}")

    programs: list[rig.Word] = [
        rig.SIDELIGHT,
        "py-spy",
        "austin",
        rig.python("3.12"),
        rig.python("3.15"),
    ]
    versions = [subprocess.check_output([str(p), "--version"], text=True).strip() for p in programs]
    print(f"Linux {platform.release()}; {', '.join(versions)}")
    verdicts = [verdict for name in names for verdict in BENCHMARKS[name]()]
    rig.show_table(
        "Goals",
        ["Goal", "Measured", "Met"],
        [[v.claim, v.measured, "yes" if v.met else "**no**"] for v in verdicts],
    )
    return int(not all(verdict.met for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
