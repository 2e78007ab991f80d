"""The `slurm` fixture: a real cluster of two nodes, n1 and n2, with eight CPUs each.

    job = slurm.submit(tmp_path, "#!/bin/sh\\nsrun python train.py", "-N2", "-n4")
    slurm.run(sidelight, "ps", "--slurm-job", job)

It has PID, mount and network namespaces of its own, with only loopback. Commands run in them, so
they see the cluster's processes and no others, by the pids that those have inside. The files are
the host's. Slurm tracks processes through /proc, and makes no cgroups.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, call, children_of, wait_for
from interpreters import CACHE

UNPACKED = CACHE / "rigs/slurm"
NAMESPACES = ["--pid", "--mount", "--net", "--uts", "--ipc"]


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        unshare = ["unshare", *NAMESPACES, "--fork", "--mount-proc", "--kill-child"]
        script = ["bash", Path(__file__).with_name("slurm_init.sh"), folder, UNPACKED]
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *unshare, *script],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.environment,
            )
        self.first = None  # The namespaces' pid 1, as we see it.

    def until(self, condition, what):
        """As harness.wait_for, with the daemons' log in a failure."""

        def met():
            assert self.process.poll() is None, f"Slurm ended while we waited for {what}"
            return condition()

        try:
            return wait_for(met, what)
        except AssertionError as error:
            log = (self.folder / "log").read_text(errors="replace").splitlines()[-30:]
            raise AssertionError("\n".join([str(error), *log])) from None

    def await_nodes(self):
        self.until((self.folder / "ready").exists, "the daemons")
        (self.first,) = children_of(self.process.pid)
        idle = ["sinfo", "--noheader", "--states=idle", "--format=%D"]
        self.until(lambda: self.run(*idle, status=None).stdout == "2\n", "two idle nodes")

    def stop(self):
        """`unshare` ends once every process in the namespace has."""
        if self.first and self.process.poll() is None:
            os.kill(self.first, signal.SIGKILL)
        else:
            self.process.kill()
        self.process.wait(PATIENCE)

    def entering(self, *command, cwd=None, env=None):
        """The words and the environment that run a command in the cluster."""
        enter = ["--target", self.first, *NAMESPACES, f"--wdns={cwd or self.folder}"]
        sanitizers = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
        environment = {**self.environment, **sanitizers, **(env or {})}
        return ["nsenter", *enter, *command], environment

    def run(self, *command, cwd=None, env=None, **options):
        """As harness.call, for any program."""
        words, environment = self.entering(*command, cwd=cwd, env=env)
        return call(*words, env=environment, **options)

    @contextlib.contextmanager
    def stopped(self, node):
        """The node's daemon takes connections and answers none."""
        pid = self.run("cat", f"/run/{node}.pid").stdout.strip()
        self.run("sh", "-c", f"kill -STOP {pid}")
        try:
            yield
        finally:
            self.run("sh", "-c", f"kill -CONT {pid}")

    def submit(self, folder, script, *options):
        """Gives the job's id. It runs in `folder`, and its output goes to slurm-ID.out there."""
        submit = ["sbatch", "--parsable", *options]
        return self.run(*submit, cwd=folder, input=script, stdin=None).stdout.strip()

    def cancel_all(self):
        self.run("scancel", "--partition=all")
        self.until(lambda: not self.run("squeue", "--noheader").stdout, "the jobs to end")


@pytest.fixture(scope="session")
def slurm_cluster(tmp_path_factory, program):
    if not UNPACKED.is_dir():
        pytest.skip("there is no Slurm for the rig; scripts/rigs.sh fetches Debian's")
    if os.geteuid() or subprocess.run([program("unshare"), *NAMESPACES, "true"]).returncode:
        pytest.skip("the Slurm rig needs root, and namespaces of its own")
    cluster = Slurm(tmp_path_factory.mktemp("slurm"))
    try:
        cluster.await_nodes()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def slurm(slurm_cluster):
    """With no jobs."""
    yield slurm_cluster
    slurm_cluster.cancel_all()
