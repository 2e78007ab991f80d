"""Jobs in other mount, PID and user namespaces and in chroots, from the node and from sidecars."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import slr
from doctors import assert_same_diagnosis, causes, consult, means_of, permitted
from dumps import names
from harness import Job, count, wait_for
from rigs.containers import (
    DEFAULT_CAPABILITIES,
    KUBECTL_DEBUG,
    TILL,
    USER,
    Security,
    ids_of,
)

PTRACE = frozenset({"SYS_PTRACE"})
ROOT_JOB = Security(capabilities=DEFAULT_CAPABILITIES)
FUNCTIONS = {"MainThread": "<module>", "cashier": "ring_up", "counter": "count_coins"}
ALL = {"memory", "ptrace", "perf"}
OTHER_IDS = {"uid", "gid"}

# The job, the sidecar, what it may do, and what it lacks for reading memory.
ROWS = {
    "same-user": (USER, USER, ALL, set()),
    "same-user-listed": (USER, replace(USER, capabilities=PTRACE), ALL, set()),
    "other-group": (USER, replace(USER, gid=2000), set(), {"gid", "capability"}),
    "other-user": (USER, Security(2000, 2000), set(), {*OTHER_IDS, "capability"}),
    "other-user-listed": (
        USER,
        Security(2000, 2000, PTRACE),
        set(),
        {*OTHER_IDS, "capability_not_effective"},
    ),
    "root": (USER, Security(), set(), {*OTHER_IDS, "capability"}),
    "root-default": (USER, ROOT_JOB, set(), {*OTHER_IDS, "capability"}),
    "root-ptrace": (USER, Security(capabilities=PTRACE), ALL, set()),
    "root-default-ptrace": (USER, replace(KUBECTL_DEBUG, seccomp=()), ALL, set()),
    "root-ptrace-dac": (USER, Security(capabilities=PTRACE | {"DAC_READ_SEARCH"}), ALL, set()),
    "root-ptrace-dac-checkpoint": (
        USER,
        Security(capabilities=PTRACE | {"DAC_READ_SEARCH", "CHECKPOINT_RESTORE"}),
        ALL,
        set(),
    ),
    "root-perfmon": (
        USER,
        Security(capabilities={"PERFMON"}),
        {"perf"},
        {*OTHER_IDS, "capability"},
    ),
    "root-job-root": (ROOT_JOB, Security(), set(), {"job_capabilities", "capability"}),
    "root-job-root-ptrace": (ROOT_JOB, Security(capabilities=PTRACE), ALL, set()),
    "root-job-root-default": (ROOT_JOB, ROOT_JOB, ALL, set()),
}


def dumped(caller, *target):
    return json.loads(caller("dump", "--json", *target).stdout)


def node_tids(job):
    """{thread name: its id on the node}, as the kernel pairs the ids."""
    ids = [ids_of(job.host_pid, task.name) for task in Path(f"/proc/{job.host_pid}/task").iterdir()]
    outer = {each[-1]: each[1] for each in ids}
    return {name: outer[inner] for name, inner in job.threads.items()}


def assert_dump_is_right(caller, pid, tids):
    threads = dumped(caller, "-p", pid)
    assert {thread["thread_name"]: thread["os_thread_id"] for thread in threads} == tids
    for thread in threads:
        assert FUNCTIONS[thread["thread_name"]] in names(thread)
        files = {it["short_filename"] for it in thread["frames"] if it["filename"] == TILL}
        assert files == {"shop/till.py"}, "found through the job's root"


def assert_recording_is_right(path, tids):
    samples = slr.read(path).samples
    assert {it.labels["thread"]: int(it.labels["tid"]) for it in samples} == tids
    assert all(FUNCTIONS[it.labels["thread"]] in it.names for it in samples)


def record_in(sidecar, enough, *arguments):
    """Records until the condition holds, and returns the file."""
    recorder = sidecar.start("record", "-o", "/out/job.slr", *arguments)
    sidecar.await_recording(recorder, enough)
    assert recorder.interrupt() == 0
    return sidecar.out / "job.slr"


def spin(job):
    job.threads = json.loads(job.ask("spin"))


def is_counting(recording):
    return any("count_coins" in stack for stack in recording.stacks(slr.RUNNING))


@pytest.mark.parametrize("row", ROWS)
def test_what_a_sidecar_may_do(node, one_python, row):
    of_job, of_sidecar, allowed, lacking = ROWS[row]
    job = node.job(one_python, of_job)
    sidecar = node.sidecar(job, of_sidecar)
    means = means_of(sidecar.call, "-p", 1)
    assert permitted(means) & ALL == allowed
    assert causes(means["memory"]) == causes(means["ptrace"]) == lacking
    if lacking:
        for command in (["dump"], ["record", "-o", "/out/job.svg"]):
            refused = sidecar.call(*command, "-p", 1, status=1)
            assert_same_diagnosis(refused.stderr, means["memory"])
        assert not list(sidecar.out.iterdir())
        return
    assert means["cgroup"]["detail"].endswith("in the job's root")
    spin(job)
    assert_dump_is_right(sidecar.call, 1, job.threads)
    assert_recording_is_right(record_in(sidecar, is_counting, "-i", "-p", 1), job.threads)


def test_every_python_from_the_node_and_with_only_sys_ptrace(node, python):
    job = node.job(python)
    assert_dump_is_right(node.call, job.node_pid, node_tids(job))
    assert_dump_is_right(node.sidecar(job, Security(capabilities=PTRACE)).call, 1, job.threads)


def test_a_python_on_musl(node, musl_python):
    job = node.job(musl_python)
    spin(job)
    assert_dump_is_right(node.call, job.node_pid, node_tids(job))
    sidecar = node.sidecar(job, Security(capabilities=PTRACE))
    assert_recording_is_right(record_in(sidecar, is_counting, "-i", "-p", 1), job.threads)


@pytest.mark.parametrize("own_users", [False, True], ids=["host-users", "own-users"])
def test_from_the_node_and_from_a_container_that_sees_it(node, one_python, own_users):
    job = node.job(one_python, replace(USER, own_users=own_users))
    spin(job)
    tids = node_tids(job)
    assert not set(tids.values()) & set(job.threads.values())
    assert_dump_is_right(node.call, job.node_pid, tids)
    assert_dump_is_right(node.call, tids["cashier"], tids)
    assert permitted(means_of(node.call, "-p", job.node_pid)) >= {*ALL, "cgroup"}
    agent = node.sidecar(None, Security(capabilities=PTRACE))
    assert_recording_is_right(record_in(agent, is_counting, "-i", "-p", job.node_pid), tids)


SAME_PID_IN_BOTH = """
import ctypes, os, signal, struct, sys
wanted = (ctypes.c_int * 2)(500, 500)
arguments = struct.pack("10Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 2)
if ctypes.PyDLL(None).syscall(435, arguments, len(arguments)) == 0:  # clone3
    os.execv(sys.executable, [sys.executable, sys.argv[1]])
os.wait()
"""


def test_threads_are_translated_when_the_pid_happens_to_need_none(node, one_python):
    script = node.job_root() / TILL.lstrip("/")
    nested = [*node.enter, "unshare", "--pid", "--fork", one_python, "-c", SAME_PID_IN_BOTH, script]
    with Job(*nested) as job:
        inner = json.loads(job.hear())
        threads = {thread["thread_name"]: thread for thread in dumped(node.call, "-p", 500)}
    assert inner["MainThread"] == threads["MainThread"]["os_thread_id"] == 500
    assert threads["cashier"]["os_thread_id"] not in (None, inner["cashier"])
    assert "ring_up" in names(threads["cashier"])


def test_a_chroot(node):
    root = node.job_root()
    subprocess.run([*node.enter, "mount", "--rbind", "-o", "ro", "/usr", root / "usr"], check=True)
    with Job(*node.enter, "chroot", root, "/usr/bin/python3", "-B", TILL) as job:
        tids = json.loads(job.hear())
        assert_dump_is_right(node.call, tids["MainThread"], tids)


def test_kubectl_debug_profiles_another_users_job(node, one_python):
    job = node.job(one_python)
    spin(job)
    debugger = node.sidecar(job, KUBECTL_DEBUG)
    assert_recording_is_right(record_in(debugger, is_counting, "-i", "-p", 1), job.threads)
    top = debugger.start("top", "-p", 1, "--delay", 0.1)
    wait_for(lambda: re.search(r"% .*count_coins \(shop/till\.py\)", top.hear()), "the table")
    assert top.interrupt() == 0
    means = means_of(debugger.call, "-p", 1)
    assert permitted(means) >= {"memory", "ptrace", "cgroup"}
    assert causes(means["perf"]) == {"seccomp"}


@pytest.mark.parametrize("action", ["SCMP_ACT_ERRNO", "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_TRAP"])
def test_without_process_vm_readv_memory_is_read_through_proc(node, one_python, action):
    job = node.job(one_python)
    spin(job)
    denied = ("process_vm_readv", "ptrace", "perf_event_open", "bpf")
    sidecar = node.sidecar(job, USER, seccomp=denied, seccomp_action=action)
    assert_dump_is_right(sidecar.call, 1, job.threads)
    assert_recording_is_right(record_in(sidecar, is_counting, "-i", "-p", 1), job.threads)
    means = means_of(sidecar.call, "-p", 1)
    assert "/proc/PID/mem" in means["memory"]["detail"]
    assert all("seccomp" in causes(means[name]) for name in ("ptrace", "perf", "bpf"))


@pytest.mark.parametrize(
    "security",
    [Security(capabilities=PTRACE), replace(USER, seccomp=("process_vm_readv",))],
    ids=["no-auxv", "no-process_vm_readv"],
)
def test_an_exec_is_followed(node, one_python, security):
    root = node.job_root()
    (root / "app/next.py").write_text("def after():\n    while True: pass\nafter()\n")
    # Removing variables moves the pointers that come before the auxiliary vector.
    job = node.job(one_python, root=root, env={f"FILLER_{n}": n for n in range(2000)})
    job.ask("unsetenv")
    spin(job)

    def enough(recording):
        if is_counting(recording) and not job.stdin.closed:
            job.tell("exec /app/next.py")
            job.stdin.close()
        return any("after" in stack for stack in recording.stacks())

    assert count(slr.read(record_in(node.sidecar(job, security), enough, "-p", 1)))


STUCK_IN_EXIT = """
import ctypes, os
ctypes.CDLL(None).unshare(0x20000000)  # A PID namespace, whose first process ends last.
reader, writer = os.pipe()
if not (first := os.fork()):
    os.setgid(1000), os.setuid(1000), os.read(reader, 1), os._exit(0)
os.fork() or os._exit(0)
os.write(writer, b"!")
while "VmSize" in open(f"/proc/{first}/status").read():
    pass
print(first, flush=True)
input()
"""


def test_a_process_that_is_exiting_is_not_taken_for_a_refusal(node, one_python):
    """Its /proc/PID/mem has passed to root."""
    with Job(*node.enter, one_python, "-c", STUCK_IN_EXIT) as job:
        sidecar = node.sidecar(None, USER, seccomp=("process_vm_readv",))
        assert "permission" not in sidecar.call("dump", "-p", job.hear(), status=1).stderr


def short_name_of_till(node, job):
    frames = [frame for it in dumped(node.call, "-p", job.node_pid) for frame in it["frames"]]
    (name,) = {frame["short_filename"] for frame in frames if frame["filename"] == TILL}
    return name


@pytest.mark.parametrize("way", ["absolute", "upwards", "through-a-folder", "through-proc"])
def test_a_link_never_leads_out_of_the_jobs_root(node, one_python, way):
    """An __init__.py makes a folder a package. Here it is a link to a file on the node."""
    outside = node.new_folder() / "marker"
    outside.touch()
    root = node.job_root()
    (root / "app/top").symlink_to("/")
    (marker := root / "app/shop/__init__.py").unlink()
    marker.symlink_to(
        {
            "absolute": outside,
            "upwards": "../" * 20 + str(outside),
            "through-a-folder": f"../top/../..{outside}",
            "through-proc": f"/proc/1/root/../../../..{outside}",
        }[way]
    )
    job = node.job(one_python, root=root)
    assert short_name_of_till(node, job) == "till.py"

    (inside := root / outside.relative_to("/")).parent.mkdir(parents=True)
    shutil.move(outside, inside)
    assert short_name_of_till(node, job) == "shop/till.py", "the same link, within the root"


def test_a_pid_namespace_that_is_not_shared(node, one_python):
    job = node.job(one_python)
    apart = node.sidecar(job, USER, shares_pids=False)
    report = consult(apart.call, "-p", job.node_pid)
    assert not report["can_profile"] and causes(report["search"]) == {"pid_namespace"}
    assert [target["stand_in"] for target in report["targets"]] == [True]
    refused = apart.call("dump", "-p", job.node_pid, status=1)
    assert "no such process" in refused.stderr
    assert_same_diagnosis(refused.stderr, report["search"])
