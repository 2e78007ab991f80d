"""`watch` outlives the container that it observes, and the container's cgroup."""

import json
import os
import shutil
import signal
from dataclasses import replace

import pytest

from harness import PATIENCE, TARGETS, children_of, recorded_so_far, wait_for
from rigs.containers import USER

MIB = 1 << 20
LIMIT = 100 * MIB


def follows(recording, pid):
    return any(it.labels.get("pid") == str(pid) for it in recording.samples)


def assert_explained(summary, child):
    (kill,) = summary["memory"]["oom_kills"]
    assert (kill["culprit_pid"], kill["cause"]) == (child, "heap")
    assert summary["memory"]["limit_bytes"] == LIMIT
    assert "oom_kill" in [it["kind"] for it in summary["findings"]]


def test_a_sidecar_that_started_first_explains_the_kill(node, one_python):
    pause = node.job(one_python)
    sidecar = node.sidecar(pause, USER)
    watch = sidecar.start("watch", "--match", "hoarder", "--wait", "-o", "/out")
    assert b"waiting for" in watch.stderr.readline()

    root = node.job_root()
    shutil.copy(TARGETS / "hoarder.py", root / "app")
    job = node.job(one_python, replace(USER, memory_limit=LIMIT), root=root, beside=pause)
    child = int(job.ask("exec /app/hoarder.py"))
    wait_for(lambda: follows(recorded_so_far(sidecar.out / "profile.slr"), child), "samples")
    job.tell(1000)
    job.wait(PATIENCE)
    assert watch.wait(PATIENCE) == 0
    assert b"Killed at the 100" in watch.stderr.read()
    assert_explained(json.loads((sidecar.out / "summary.json").read_text()), child)
    assert (sidecar.out / "report.html").exists()


def test_a_sidecar_that_may_not_read_the_job_says_no_more_than_it_knows(node, one_python):
    pause = node.job(one_python)
    job = node.job(one_python, beside=pause)
    job.tell("exec -c o=__import__('os');o.write(1,b'%d\\n'%o.fork());input()")
    child = max(int(job.hear()), int(job.hear()))
    sidecar = node.sidecar(pause, USER, uid=1001)
    watch = sidecar.start("watch", "-p", child, "-o", "/out", "--ready-fd", 1)
    watch.hear()
    os.kill(*children_of(job.host_pid), signal.SIGKILL)
    assert watch.wait(PATIENCE) == 0
    assert watch.stderr.read().decode().count("permission denied") == 1
    summary = json.loads((sidecar.out / "summary.json").read_text())
    assert summary["outcome"]["exit_code"] is None
    assert summary["processes"][0]["peak_rss_bytes"] > MIB


class Pod:
    """A job whose cgroup is killed as one and then removed, as under Kubernetes, and `watch`."""

    def __init__(self, guest, sidelight):
        self.guest = guest
        self.cgroup = cgroup = guest.cgroup("pod/job")
        guest.write(cgroup / "memory.max", LIMIT)
        guest.write(cgroup / "memory.oom.group", 1)
        self.job = guest.start(guest.python, "-IS", TARGETS / "hoarder.py", cgroup=cgroup)
        self.child = int(self.job.hear())
        words = ["watch", "--cgroup", cgroup, "-r", 20, "--engine", "read", "-o", "out"]
        self.watch = guest.start(sidelight, *words, cgroup=guest.cgroup("pod/sidecar"))
        self.until(lambda so_far: follows(so_far, self.child))

    def until(self, condition):
        self.guest.await_recording(self.watch, "out/profile.slr", condition)

    def stop_watch_near_the_limit(self):
        """So the cgroup is gone, with its count of kills, before `watch` looks again."""
        # memory.stat can lag by the job's whole start.
        rollups = [self.guest.read(f"/proc/{it}/smaps_rollup") for it in (self.job.pid, self.child)]
        held = sum(int(it.partition("Pss_Anon:")[2].split()[0]) << 10 for it in rollups)
        self.job.ask((LIMIT - held) // MIB - 4)
        self.until(lambda so_far: any(map(is_imminent, so_far.events_of("memory_low")[-1:])))
        self.watch.send_signal(signal.SIGSTOP)

    def summary(self, is_collected=True):
        """On this kernel, how a process ended is lost once its parent has collected it."""
        if is_collected:
            self.job.wait(status=None)
        self.guest.run("sh", "-c", f"until rmdir {self.cgroup}; do sleep 0.01; done")
        self.watch.send_signal(signal.SIGCONT)
        self.watch.wait()
        assert self.guest.read("out/report.html").rstrip().endswith("</html>")
        return json.loads(self.guest.read("out/summary.json"))


def is_imminent(event):
    return event.attributes.get("imminent") == "1"


@pytest.mark.parametrize("is_late", [False, True], ids=["prompt", "late"])
def test_a_group_kill_whose_cgroup_vanishes(guest, sidelight, is_late):
    pod = Pod(guest, sidelight)
    if is_late:
        pod.stop_watch_near_the_limit()
    pod.job.tell(1000)
    summary = pod.summary()
    assert summary["outcome"]["kind"] == "oom_killed"
    assert_explained(summary, pod.child)


def test_an_exit_near_the_limit_is_no_kill_although_the_cgroup_vanishes(guest, sidelight):
    pod = Pod(guest, sidelight)
    pod.stop_watch_near_the_limit()
    pod.job.close_input()
    summary = pod.summary(is_collected=False)
    assert summary["outcome"] == {"kind": "exited", "exit_code": 0, "signal": None}
    assert summary["memory"]["oom_kills"] == []
