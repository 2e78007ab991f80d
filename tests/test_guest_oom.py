"""OOM kills on cgroup v2, where the kernel may kill a container whole; and throttling."""

import json
import tarfile

import pytest

MIB = 1 << 20
HOG = "def grow(kept):\n  while 1: kept.append(b'x' * (1 << 19))\ngrow([])"


def container(guest, limit=100 * MIB, group=True):
    path = guest.cgroup("pod/app")
    guest.write(path / "memory.max", limit)
    guest.write(path / "memory.oom.group", int(group))
    return path


def events(guest, path):
    lines = guest.read(path / "memory.events").splitlines()
    return {key: int(value) for key, value in map(str.split, lines)}


def reported(guest, sidelight):
    return json.loads(guest.run(sidelight, "report", "out", "-f", "json").stdout)


def run(guest, sidelight, path, *command, status=-9):
    options = ["-o", "out", "-r", 20, "--engine", "preempt", "--termination-log", "log"]
    return guest.run(sidelight, "run", *options, "--", *command, cgroup=path, status=status)


def test_a_kill_that_takes_us_too_is_inferred(guest, sidelight):
    path = container(guest)
    result = run(guest, sidelight, path, guest.python, "-IS", "-c", HOG)
    assert events(guest, path)["oom_group_kill"] == 1
    summary = reported(guest, sidelight)
    assert summary["outcome"] == {"kind": "oom_killed", "exit_code": None, "signal": 9}
    (kill,) = summary["memory"]["oom_kills"]
    assert kill["cause"] == "heap" and kill["whole_container"]
    assert kill["culprit_pid"] == kill["victim_pid"] == summary["processes"][0]["pid"]
    assert kill["stack"][-1].startswith("grow (")
    assert summary["memory"]["limit_bytes"] == 100 * MIB
    # We may live just long enough to see the count.
    assert ("is inferred" in summary["findings"][0]["text"]) == kill["inferred"]
    for text in (guest.read("log"), result.stderr):
        assert "100 MiB limit" in text and "grow (<string>:2)" in text


def unpacking(guest, folder):
    """A job that unpacks 70 MiB of zeroes. The archive is a header and a hole."""
    member = tarfile.TarInfo("big")
    member.size = 70 * MIB
    guest.write("code.tar", member.tobuf())
    guest.run("truncate", "-s", "71M", "code.tar")
    words = ["tar", "-xf", "code.tar", "-C", str(folder)]
    return f"import subprocess\ndef unpack(): subprocess.run({words})\nunpack()"


def test_files_on_tmpfs_kill_the_container(guest, sidelight):
    code = unpacking(guest, "/dev/shm")
    try:
        run(guest, sidelight, container(guest, 60 * MIB), guest.python, "-IS", "-c", code)
    finally:
        guest.run("rm", "-f", "/dev/shm/big")
    (kill,) = reported(guest, sidelight)["memory"]["oom_kills"]
    assert (kill["cause"], kill["culprit_command"]) == ("tmpfs", "tar -xf code.tar -C /dev/shm")
    assert kill["files"][0]["path"] == "/dev/shm/big" and kill["stack"][-1].startswith("unpack (")
    assert "files in /dev/shm, written by `tar -xf code.tar" in guest.read("log")


@pytest.mark.parametrize("generations", ["n", "y"])
def test_dirty_pages_pile_up_before_a_slow_disk(guest, sidelight, generations):
    """Classic reclaim waits for the disk. This kernel's multi-generational one kills instead."""
    folder, device = guest.disk()
    code = unpacking(guest, folder)
    guest.sysctl("vm.dirty_ratio", 100)
    guest.sysctl("vm.dirty_background_ratio", 50)
    path = container(guest, 50 * MIB)
    guest.write(path / "io.max", f"{device} wbps={(40 if generations == 'n' else 1) * MIB}")
    guest.write("/sys/kernel/mm/lru_gen/enabled", generations)
    try:
        run(guest, sidelight, path, guest.python, "-IS", "-c", code, status=None)
    finally:
        guest.write("/sys/kernel/mm/lru_gen/enabled", "n")
        guest.write(path / "io.max", f"{device} wbps=max")
    summary = reported(guest, sidelight)
    assert summary["memory"]["peak"]["dirty_bytes"] > 18 * MIB
    assert summary["memory"]["peak"]["held_bytes"] < 22 * MIB
    assert summary["memory"]["peak_pressure_percent"] is not None
    verdicts = [(it["cause"], it["culprit_command"][:3]) for it in summary["memory"]["oom_kills"]]
    assert verdicts == [("dirty_pages", "tar")] * min(events(guest, path)["oom_kill"], 1)


def test_the_machine_runs_out(guest, sidelight):
    """In the root cgroup, which has no memory files."""
    code = HOG.replace("1 << 19", "1 << 23")
    run(guest, sidelight, None, guest.python, "-IS", "-c", code)
    summary = reported(guest, sidelight)
    (kill,) = summary["memory"]["oom_kills"]
    assert (kill["cause"], kill["at_limit"], kill["inferred"]) == ("heap", False, False)
    assert summary["memory"]["limit_bytes"] is None and summary["outcome"]["kind"] == "oom_killed"
    assert "when the machine ran out of memory" in summary["findings"][0]["text"]


@pytest.mark.parametrize(("quota", "is_throttled"), [(20000, True), (400000, False)])
def test_throttling_is_a_finding(guest, sidelight, quota, is_throttled):
    path = guest.cgroup("job")
    guest.write(path / "cpu.max", f"{quota} 100000")
    script = f"echo 0 >{path}/cgroup.procs; exec timeout 2 sh -c 'while :; do :; done'"
    run(guest, sidelight, None, "sh", "-c", script, status=124)
    found = [
        it["text"]
        for it in reported(guest, sidelight)["findings"]
        if it["kind"] == "cpu_throttling"
    ]
    assert [text.startswith("The limit of 0.2 CPU throttled") for text in found] == [
        True
    ] * is_throttled
