"""`sidelight agent` in a sandbox, with a port through which a test can watch it."""

import http.client
import os
import re
import signal
import time

import pytest

import slr
from harness import PATIENCE, TARGETS, Job, call, children_of, wait_for

SERVICE = TARGETS / "service.py"
PROFILE = "/debug/pprof/profile"


class Agent(Job):
    """It sees the sandbox's processes, and listens on our own loopback."""

    def __init__(self, sandbox, sidelight, *arguments, **variables):
        prefix = [word for word in sandbox.prefix if word != "-n"]
        self.sidelight, self.folder = sidelight, sandbox.folder
        self.log = self.folder / "agent.log"
        command = [*prefix, sidelight, "agent", "--listen", 0, *arguments]
        with self.log.open("w") as log:
            super().__init__(*command, stderr=log, env={**os.environ, **variables})
        self.port = int(self.await_words(r"listening on http://127\.0\.0\.1:(\d+)")[1])
        (self.outer_pid,) = children_of(self.pid)

    def await_words(self, pattern):
        def find():
            has_ended, said = self.poll() is not None, self.log.read_text()
            found = re.search(pattern, said)
            assert found or not has_ended, said
            return found

        return wait_for(find, pattern)

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, headers=headers)
        return connection

    def answer(self, connection):
        """The response, with its `body`."""
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, path, method="GET", **headers):
        return self.answer(self.request(path, method, **headers))

    def body(self, connection):
        response = self.answer(connection)
        assert response.status == 200, response.body
        return response.body

    def metric(self, name, default=None):
        text = self.body(self.request("/metrics")).decode()
        found = re.search(rf"^sidelight_{name} (\S+)$", text, re.MULTILINE)
        return float(found[1] if found else default)

    def await_metric(self, name, value):
        wait_for(lambda: self.metric(name) == value, f"{name} to be {value}")

    def fresh_metric(self, name):
        """The sampler's figures are brought up to date when a window opens."""
        before = self.metric("open_scrapes")
        self.open_window().close()
        self.await_metric("open_scrapes", before)
        return self.metric(name)

    def await_processes(self, number):
        wait_for(lambda: self.fresh_metric("processes") == number, f"{number} processes")

    def await_tick(self):
        """One that began after this call."""
        now = time.monotonic()
        wait_for(
            lambda: time.monotonic() - self.metric("last_tick_age_seconds", "inf") > now, "a tick"
        )

    def receive(self, connection):
        fetched, converted = self.folder / "fetched.pb.gz", self.folder / "fetched.slr"
        fetched.write_bytes(self.body(connection))
        converted.unlink(missing_ok=True)
        if call(self.sidelight, "report", fetched, "-o", converted, status=None).returncode:
            return slr.Recording()
        return slr.read(converted)

    def scrape(self):
        return self.receive(self.request(f"{PROFILE}?seconds=1&labels=all"))

    def await_sample(self, function):
        def find():
            return next((it for it in self.scrape().samples if function in it.names), None)

        return wait_for(find, function)

    def open_window(self, path=f"{PROFILE}?seconds=300&labels=all"):
        """It is open when this returns, and lasts until the agent stops."""
        before = self.metric("open_scrapes")
        connection = self.request(path)
        self.await_metric("open_scrapes", before + 1)
        self.await_tick()
        self.await_tick()
        return connection

    def stop(self, status=0):
        """Returns all that it has said."""
        os.kill(self.outer_pid, signal.SIGTERM)
        assert self.wait(PATIENCE) == status, self.log.read_text()
        return self.log.read_text()

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.outer_pid}/fd"))


@pytest.fixture
def agent_on(sandbox, sidelight):
    def start(*arguments, **variables):
        return sandbox.stack.enter_context(Agent(sandbox, sidelight, *arguments, **variables))

    return start


def spinner(sandbox, python, name, **variables):
    job = sandbox.start(python, "-u", TARGETS / "spin.py", name, **variables)
    job.hear()
    return job


def end(job):
    os.kill(*children_of(job.pid), signal.SIGKILL)
    job.wait(PATIENCE)
