"""Targets by cgroup and by container, on cgroup v2."""

import hashlib
import json

import pytest

pytestmark = pytest.mark.parallel

FIRST, SECOND = (hashlib.sha256(name).hexdigest() for name in (b"first", b"second"))
POD = "0d3c5e1a-7b52-4c8e-9f10-2a6b4d8e1c37"
SLICE = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"

# As containerd names a container's cgroup, with each of the kubelet's drivers.
DRIVERS = {
    "systemd": SLICE + POD.replace("-", "_") + ".slice/cri-containerd-{}.scope",
    "cgroupfs": f"kubepods/burstable/pod{POD}/{{}}",
}


def listed(guest, sidelight, *target, **options):
    rows = json.loads(guest.run(sidelight, "ps", "--json", *target, **options).stdout)
    return {row["pid"]: row["labels"] for row in rows}


def dumped(guest, sidelight, *target):
    return {it["pid"] for it in json.loads(guest.run(sidelight, "dump", "--json", *target).stdout)}


def recorded(guest, sidelight, count, *target):
    """The labels of each process, once that many have samples."""

    def labels(recording):
        return {int(sample.labels["pid"]): sample.labels for sample in recording.samples}

    guest.write("out.slr", "")
    recorder = guest.start(sidelight, "record", "--idle", "-r", 20, "-o", "out.slr", *target)
    guest.await_recording(recorder, "out.slr", lambda so_far: len(labels(so_far)) >= count)
    recorder.interrupt()
    return labels(guest.recording("out.slr"))


def sleeper(guest, cgroup):
    job = guest.start(guest.python, "-uIS", "-c", "print(); input()", cgroup=guest.cgroup(cgroup))
    job.hear()
    return job.pid


def test_a_cgroup_gives_what_is_in_it_and_below(guest, sidelight):
    one, two, _ = (sleeper(guest, name) for name in ("jobs/a/one", "jobs/a/two/deep", "jobs/ab"))
    for path in ("/sys/fs/cgroup/jobs/a", "/jobs/a", "/jobs/a/"):
        assert set(listed(guest, sidelight, "--cgroup", path)) == {one, two}
    assert dumped(guest, sidelight, "--cgroup", "/sys/fs/cgroup/jobs/a/two") == {two}
    assert set(recorded(guest, sidelight, 2, "--cgroup", "/jobs/a")) == {one, two}
    second = sleeper(guest, "jobs/a/one")
    assert set(listed(guest, sidelight, "--cgroup", "/sys/fs/cgroup/jobs/a/one")) == {one, second}
    for path in (guest.cgroup("jobs/empty"), "/jobs/absent"):
        assert str(path) in guest.run(sidelight, "dump", "--cgroup", path, status=1).stderr


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_container_by_its_id(guest, sidelight, driver):
    first, second = (sleeper(guest, DRIVERS[driver].format(name)) for name in (FIRST, SECOND))
    labels = listed(guest, sidelight)
    assert labels[first]["container"] in (FIRST, FIRST[:12])
    assert labels[second]["container"] in (SECOND, SECOND[:12])
    for name in (FIRST, FIRST[:12], f"containerd://{FIRST}"):
        assert dumped(guest, sidelight, "--container", name) == {first}
    taken = recorded(guest, sidelight, 1, "--container", SECOND[:12])
    assert {pid: it["container"] for pid, it in taken.items()} == {
        second: labels[second]["container"]
    }
    assert "abcdef" in guest.run(sidelight, "dump", "--container", "abcdef", status=1).stderr


def test_a_sidecar_in_its_own_cgroup_namespace_finds_its_sibling(guest, sidelight):
    job = sleeper(guest, DRIVERS["systemd"].format(FIRST))
    sleeper(guest, "elsewhere")
    own = guest.cgroup(DRIVERS["systemd"].format(SECOND))
    command = ["unshare", "--cgroup", sidelight, "ps", "--json", "--container", FIRST[:12]]
    assert [row["pid"] for row in json.loads(guest.run(*command, cgroup=own).stdout)] == [job]


def test_a_process_that_joins_the_cgroup_later_is_waited_for(guest, sidelight):
    group = guest.cgroup("late")
    options = ["--cgroup", group, "--wait", "--idle", "-r", 20, "-o", "out.slr"]
    sleeper(guest, "elsewhere")
    recorder = guest.start(sidelight, "record", *options)
    while "wait" not in (result := recorder.result(0.2)).stderr:
        assert result.returncode is None, result
    job = sleeper(guest, "late")
    guest.await_recording(recorder, "out.slr", lambda so_far: so_far.samples)
    assert {s.labels["pid"] for s in guest.recording("out.slr").samples} == {str(job)}
