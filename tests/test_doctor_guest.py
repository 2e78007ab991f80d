"""doctor under the sysctls that only a kernel of our own may have changed, and on cgroup v2."""

import shlex
from functools import partial

import pytest

from doctors import assert_same_diagnosis, causes, means_of, permitted

pytestmark = pytest.mark.parallel

YAMA = "kernel.yama.ptrace_scope"
PARANOID = "kernel.perf_event_paranoid"
KPTR = "kernel.kptr_restrict"
BPF = "kernel.unprivileged_bpf_disabled"


@pytest.fixture
def job(guest):
    return guest.started("contained.py", user=1000)


def as_user(guest, sidelight, *prefix):
    return partial(guest.run, *prefix, sidelight, user=1000)


def as_root_with(guest, sidelight, *capabilities):
    """As in a container that has dropped all others."""
    kept = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    return partial(guest.run, "setpriv", f"--bounding-set={kept}", sidelight)


def sysctls_of(fix):
    command, flag, *settings = shlex.split(fix["sysctl"])
    assert (command, flag) == ("sysctl", "-w")
    return {name: int(value) for name, value in (each.split("=") for each in settings)}


def prove_sysctl(guest, examine, name, before):
    """The fix that takes only sysctls works, and not with any of them one step stricter."""
    (fix,) = [it for it in examine()[name]["fixes"] if it["text"].startswith("set ")]
    wanted = sysctls_of(fix)
    for stricter in [*wanted, None]:
        for key, value in wanted.items():
            guest.sysctl(key, value + (key == stricter))
        assert examine()[name]["permitted"] == (stricter is None), (fix, stricter)
    for key, value in before.items():
        guest.sysctl(key, value)
    return wanted


def test_yama_0(guest, sidelight, job):
    guest.sysctl(YAMA, 0)
    assert permitted(means_of(as_user(guest, sidelight), "-p", job.pid)) >= {"memory", "ptrace"}


@pytest.mark.parametrize("scope", [1, 2])
def test_yama(guest, sidelight, job, scope):
    guest.sysctl(YAMA, scope)
    user = as_user(guest, sidelight)
    examine = partial(means_of, user, "-p", job.pid)
    means = examine()
    assert causes(means["memory"]) == causes(means["ptrace"]) == {"yama", "capability"}
    for command in ("dump", "top", "record"):
        assert_same_diagnosis(user(command, "-p", job.pid, status=1).stderr, means["memory"])
    assert guest.read(f"/proc/sys/{YAMA.replace('.', '/')}") == f"{scope}\n"

    fixes = means["memory"]["fixes"]
    assert (fixes[0]["text"] == "start the job with `sidelight run --`") == (scope == 1)
    assert [fix["shell"] for fix in fixes if fix["text"] == "run as root"] == ["sudo"]
    as_root_with(guest, sidelight, "SYS_PTRACE")("dump", "-p", job.pid)
    assert prove_sysctl(guest, examine, "memory", {}) == {YAMA: 0}


def test_yama_1_lets_a_job_name_us(guest, sidelight):
    guest.sysctl(YAMA, 1)
    code = "import ctypes as c; c.CDLL(None).prctl(0x59616d61, c.c_long(-1)); print(); input()"
    job = guest.start(guest.python, "-u", "-c", code, user=1000)
    job.hear()
    means = means_of(as_user(guest, sidelight), "-p", job.pid)
    assert permitted(means) >= {"memory", "ptrace"}
    assert not any(YAMA in fix["text"] for it in means.values() for fix in it["fixes"])


@pytest.mark.parametrize("scope", [1, 2])
def test_the_stand_in_foretells_what_run_gets(guest, sidelight, scope):
    guest.sysctl(YAMA, scope)
    user = as_user(guest, sidelight)
    memory = means_of(user, "-p", 99999)["memory"]
    ran = user("run", "-o", "out", "--", guest.python, "-c", "sum(range(10**6))")
    assert memory["permitted"] == (scope == 1) == ("warning" not in ran.stderr)
    if scope == 2:
        assert_same_diagnosis(ran.stderr.splitlines(keepends=True)[0], memory)
        assert memory["causes"][0]["text"] in guest.read("out/summary.json")
        assert [sysctls_of(fix) for fix in memory["fixes"] if fix["sysctl"]] == [{YAMA: 1}]


@pytest.mark.parametrize("level", [-1, 0, 1, 2, 3])
def test_perf_event_paranoid(guest, sidelight, job, level):
    guest.sysctl(YAMA, 0)
    guest.sysctl(PARANOID, level)
    examine = partial(means_of, as_user(guest, sidelight), "-p", job.pid)
    means = examine()
    for name, highest in {"perf": 2, "perf_kernel": 1, "kernel_symbols": 1}.items():
        assert means[name]["permitted"] == (level <= highest)
        if level > highest:
            assert causes(means[name]) - {"capability"} == {"perf_event_paranoid"}
            assert prove_sysctl(guest, examine, name, {PARANOID: level}) == {PARANOID: highest}


def test_perfmon_lifts_paranoid_2_but_not_debians_3(guest, sidelight, job):
    def examine(*capabilities):
        return means_of(as_root_with(guest, sidelight, "SYS_PTRACE", *capabilities), "-p", job.pid)

    guest.sysctl(PARANOID, 2)
    assert examine()["perf_kernel"]["fixes"][0]["docker"] == "--cap-add PERFMON"
    assert examine("PERFMON")["perf_kernel"]["permitted"]
    guest.sysctl(PARANOID, 3)
    perf = examine("PERFMON")["perf"]
    assert causes(perf) == {"perf_event_paranoid"}
    lower, last_resort = perf["fixes"]
    assert sysctls_of(lower) == {PARANOID: 2} and last_resort["docker"] == "--cap-add SYS_ADMIN"
    assert examine("SYS_ADMIN")["perf"]["permitted"]


@pytest.mark.parametrize(("level", "capabilities"), [(1, []), (2, ["SYSLOG"])])
def test_kptr_restrict(guest, sidelight, job, level, capabilities):
    guest.sysctl(PARANOID, 1)
    guest.sysctl(KPTR, level)
    caller = as_root_with(guest, sidelight, "SYS_PTRACE", *capabilities)
    examine = partial(means_of, caller, "-p", job.pid)
    assert causes(examine()["kernel_symbols"]) - {"capability"} == {"kptr_restrict"}
    assert prove_sysctl(guest, examine, "kernel_symbols", {}) == {KPTR: level - 1}


@pytest.mark.parametrize("disabled", [0, 2])
def test_no_sysctl_opens_bpf(guest, sidelight, job, disabled):
    guest.sysctl(BPF, disabled)
    bpf = means_of(as_root_with(guest, sidelight, "SYS_PTRACE"), "-p", job.pid)["bpf"]
    assert ("unprivileged_bpf_disabled" in causes(bpf)) == bool(disabled)
    assert [fix["docker"] for fix in bpf["fixes"]] == ["--cap-add PERFMON --cap-add BPF"]
    fixed = as_root_with(guest, sidelight, "SYS_PTRACE", "PERFMON", "BPF")
    assert means_of(fixed, "-p", job.pid)["bpf"]["permitted"]


def test_the_files_of_cgroup_v2(guest, sidelight, job):
    def examine(pid=job.pid):
        return means_of(as_user(guest, sidelight), "-p", pid)["cgroup"]

    assert causes(examine()) == {"no_memory_cgroup"}, "the root cgroup has no such files"
    group = guest.cgroup("job")
    guest.write(group / "cgroup.procs", job.pid)
    assert examine()["detail"] == f"v2, at {group}"

    guest.run("mkdir", group / "worker")
    guest.write(group / "worker/cgroup.procs", job.pid)
    assert examine()["detail"] == f"v2, at {group}", "the nearest that has the controller"

    # As in a sidecar: a cgroup namespace of our own, and only our own cgroup mounted.
    remount = 'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    beside = ["unshare", "--cgroup", "--mount", "sh", "-c", remount, "sh", sidelight]
    sidecar = partial(guest.run, *beside, cgroup=guest.cgroup("sidecar"))
    found = means_of(sidecar, "-p", job.pid)["cgroup"]
    assert found["detail"] == f"v2, at {group} in the job's root"

    # From two levels down, the job's is "/../x", and the name of the level between is unknown.
    pod = guest.cgroup("pod")
    guest.run("mkdir", pod / "app", pod / "agent")
    guest.write(pod / "app/cgroup.procs", job.pid)
    deep = partial(guest.run, "sh", "-c", f'echo 0 >{pod}/agent/cgroup.procs; exec "$@"', "sh")
    lost = means_of(partial(deep, *beside), "-p", job.pid)["cgroup"]
    assert causes(lost) == {"cgroup_namespace"} and lost["fixes"][0]["docker"] == "--cgroupns host"
    assert means_of(partial(deep, sidelight), "-p", job.pid)["cgroup"]["detail"] == f"v2, at {pod}"


IN_LANDLOCK = """
import ctypes, os, sys
libc, sockets = ctypes.CDLL(None), ctypes.c_uint64(1 << 9)
assert libc.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
assert libc.syscall(446, libc.syscall(444, ctypes.byref(sockets), 8, 0), 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_security_module_is_the_remainder(guest, sidelight, job):
    """Whatever its rules, Landlock keeps a process from reading those outside it."""
    guest.sysctl(YAMA, 0)
    confined = as_user(guest, sidelight, guest.python, "-c", IN_LANDLOCK)
    memory = means_of(confined, "-p", job.pid)["memory"]
    assert causes(memory) == {"lsm"}
    assert_same_diagnosis(confined("dump", "-p", job.pid, status=1).stderr, memory)


def test_yama_3_refuses_even_root(guest, sidelight, job):
    """Last, since the guest must boot again after it."""
    guest.sysctl(YAMA, 3)
    root = partial(guest.run, sidelight)
    memory = means_of(root, "-p", job.pid)["memory"]
    assert causes(memory) == {"yama"}
    (fix,) = memory["fixes"]
    assert f"{YAMA}=2" in fix["text"] and "reboot" in fix["text"] and fix["sysctl"] is None
    assert_same_diagnosis(root("dump", "-p", job.pid, status=1).stderr, memory)
