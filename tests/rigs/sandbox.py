"""PID and network namespaces of a test's own, so that a search sees only what the test started."""

import contextlib
import json
import os
import shlex
import subprocess

import pytest

from harness import Job, call, children_of

AS_ROOT = os.geteuid() == 0


class Sandbox:
    """Pids are those inside. A process that a test starts has no parent there."""

    def __init__(self, init, sidelight, folder, stack):
        self.folder, self.stack = folder, stack
        user = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        self.prefix = ["nsenter", "-t", str(init), *user, "-p", "-m", "-n", f"--wd={folder}"]
        self.sidelight = folder / "sidelight-inside"
        self.sidelight.write_text(
            f'#!/bin/sh\nexec {shlex.join([*self.prefix, str(sidelight)])} "$@"\n'
        )
        self.sidelight.chmod(0o755)

    def start(self, *command, stderr=None, **variables):
        """It lives until the test ends, and has no variables but PATH and these."""
        environment = {"PATH": os.environ["PATH"], **{k: str(v) for k, v in variables.items()}}
        job = Job(*self.prefix, *command, env=environment, stderr=stderr)
        return self.stack.enter_context(job)

    def pid(self, *command, **variables):
        """Starts a command whose first line is a pid."""
        return int(self.start(*command, **variables).hear())

    def call(self, *arguments, **options):
        return call(self.sidelight, *arguments, **options)

    def background(self, *arguments):
        return self.stack.enter_context(Job(self.sidelight, *arguments, stderr=subprocess.STDOUT))

    def ps(self, *target):
        """By pid."""
        return {row["pid"]: row for row in json.loads(self.call("ps", "--json", *target).stdout)}

    def dumped(self, *target):
        """The pids that `dump` takes."""
        return {thread["pid"] for thread in json.loads(self.call("dump", "-j", *target).stdout)}


@pytest.fixture
def sandbox(sidelight, program, tmp_path):
    user = [] if AS_ROOT else ["--user", "--map-root-user"]
    unshare = [program("unshare"), *user, "--pid", "--net", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a PID namespace")
    with contextlib.ExitStack() as stack:
        init = stack.enter_context(Job(*unshare, "--kill-child", "bash", "-c", "echo; read end"))
        init.hear()
        yield Sandbox(*children_of(init.pid), sidelight, tmp_path, stack)
