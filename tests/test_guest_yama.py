"""Launching a job under Yama, as a user with no capabilities."""

import json

import pytest

import slr
from harness import TARGETS, wait_for

pytestmark = pytest.mark.parallel

USER = 1000
LAUNCHERS = {
    "run": ["run", "-r", 20, "-o", "."],
    "record": ["record", "-r", 20, "-s", "-o", "profile.slr"],
}


def launch(guest, sidelight, launcher, *command):
    return guest.start(sidelight, *LAUNCHERS[launcher], "--", *command, user=USER)


def pids_in(recording, name):
    """Those that spin under that name, and not the ones that pass through it to start them."""
    return {
        s.labels["pid"]
        for s in recording.samples
        if s.running and name in s.names and ("spin" in s.names or "spin.py" in s.stack[0].file)
    }


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_scope_1_lets_us_profile_the_whole_tree(guest, sidelight, launcher):
    guest.sysctl("kernel.yama.ptrace_scope", 1)
    job = launch(guest, sidelight, launcher, guest.python, "-u", TARGETS / "family.py")
    job.hear()
    kinds = ["forked", "through_shells", "orphaned", "daemonized"]
    for kind in kinds:
        job.ask(kind)

    guest.await_recording(job, "profile.slr", lambda it: all(pids_in(it, kind) for kind in kinds))
    relatives = {kind: pids_in(guest.recording("profile.slr"), kind) for kind in kinds}

    # Yama is in force: the same user cannot read the same daemon from outside the tree.
    (daemon,) = relatives["daemonized"]
    session = guest.read(f"/proc/{daemon}/stat").split()[5]
    assert session not in (daemon, str(job.pid))
    guest.run(sidelight, "dump", "-p", daemon, user=USER, status=1)

    job.close_input()
    assert "warning" not in job.wait().stderr
    if launcher == "run":
        processes = json.loads(guest.read("summary.json"))["processes"]
        pythons = {str(process["pid"]) for process in processes if process["runtime"]}
        assert set().union(*relatives.values()) <= pythons


def test_scope_1_lets_us_profile_a_daemon_whose_parents_we_never_saw(guest, sidelight):
    guest.sysctl("kernel.yama.ptrace_scope", 1)
    script = f"(setsid {guest.python} -u {TARGETS / 'spin.py'} daemon &); read end; exit 3"
    job = launch(guest, sidelight, "run", "sh", "-c", script)
    job.hear()
    guest.await_recording(job, "profile.slr", lambda so_far: pids_in(so_far, "daemon"))
    job.tell()
    job.wait(status=3)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_scope_2_leaves_the_job_running_with_a_warning(guest, sidelight, launcher):
    guest.sysctl("kernel.yama.ptrace_scope", 2)
    code = "print(input().upper(), flush=True); input(); exit(7)"
    job = launch(guest, sidelight, launcher, guest.python, "-c", code)
    assert job.ask("hello") == "HELLO"
    guest.await_recording(job, "profile.slr", lambda so_far: so_far.events_of("process"))
    warning = wait_for(lambda: (it := job.result(0.1).stderr).endswith("\n") and it, "a warning")
    assert "warning: the job runs unprofiled" in warning and "SYS_PTRACE" in warning
    assert "ptrace_scope" in warning and "sidelight run --" not in warning
    job.tell()
    assert "SYS_PTRACE" not in job.wait(status=7).stderr.removeprefix(warning)
    assert not guest.recording("profile.slr").stacks(slr.RUNNING)
