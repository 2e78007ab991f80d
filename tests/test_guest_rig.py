"""The guest itself: what its users rely on."""

import signal

import pytest

from rigs.qemu import GuestError

pytestmark = pytest.mark.parallel

YAMA = "/proc/sys/kernel/yama/ptrace_scope"


def test_another_user_has_no_capabilities_and_reaches_the_executable(guest, sidelight):
    status = guest.run("cat", "/proc/self/status", user=1000).stdout
    assert "Uid:\t1000\t1000\t1000\t1000" in status and f"CapPrm:\t{0:016}" in status
    assert "sidelight" in guest.run(sidelight, "--version", user=1000).stdout


def test_status_output_and_files_come_back(guest):
    data = bytes(range(256)) * 1000
    guest.write("in", data)
    result = guest.run("sh", "-c", "cp in out; echo é; echo no >&2; exit 3", user=7, status=3)
    assert (result.stdout, result.stderr, guest.read_bytes("out")) == ("é\n", "no\n", data)


def test_nothing_of_a_test_is_left(guest):
    before = guest.read(YAMA)
    guest.sysctl("kernel.yama.ptrace_scope", 2)
    group = guest.cgroup("a/b")
    daemon = guest.run("sh", "-c", "touch file; setsid sleep 999 & echo $!", cgroup=group).stdout
    assert guest.read(group / "cgroup.procs") == daemon
    guest.machine.request("reset", timeout=60)
    assert guest.read(YAMA) == before != "2\n"
    for path in (group / "cgroup.procs", f"/proc/{int(daemon)}/stat", "file"):
        with pytest.raises(FileNotFoundError):
            guest.read(path)


def test_an_oom_kill_spares_the_agent(guest):
    group = guest.cgroup("small")
    guest.write(group / "memory.max", "30M")
    guest.run(guest.python, "-c", "b'x' * (200 << 20)", cgroup=group, status=-signal.SIGKILL)
    assert "oom_kill 1" in guest.read(group / "memory.events")


def test_the_kernel_can_patch_itself_while_the_other_cpu_runs_that_code(guest):
    guest.start(guest.python, "-IS", "-c", "import time\nwhile True: time.sleep(0.00005)")
    for turn in range(100):
        guest.sysctl("kernel.sched_schedstats", turn % 2)
    assert guest.read("/proc/sys/kernel/sched_schedstats") == "1\n"


def test_a_panic_is_reported_with_the_console(guest):
    with pytest.raises(GuestError, match=r"(?s)the guest ended.*sysrq triggered crash"):
        guest.write("/proc/sysrq-trigger", "c")
