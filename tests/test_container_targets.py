"""Finding a job in a container without its pid, from the node and from sidecars."""

import json
from dataclasses import replace

import pytest

from doctors import assert_same_diagnosis, causes, consult
from harness import PATIENCE
from rigs.containers import KUBECTL_DEBUG, USER, Security

pytestmark = pytest.mark.parallel

ONLY_PTRACE = Security(capabilities={"SYS_PTRACE"})
READERS = {"same-user": USER, "only-ptrace": ONLY_PTRACE, "kubectl-debug": KUBECTL_DEBUG}
STRANGERS = {
    "other-user": Security(2000, 2000, {"SYS_PTRACE"}),
    "root": Security(),
    "only-perfmon": Security(capabilities={"PERFMON"}),
}
SECRET = "hunter2-of-the-job"
IN_POD = {
    "KUBERNETES_SERVICE_HOST": "127.0.0.1",
    "HOSTNAME": "shop-0",
    "FLYTE_INTERNAL_EXECUTION_ID": "f00d",
    "DATABASE_PASSWORD": SECRET,
}
ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"


def listed(caller, *target):
    return json.loads(caller("ps", "--json", *target).stdout)


def dumped_pids(caller, *target):
    return {thread["pid"] for thread in json.loads(caller("dump", "--json", *target).stdout)}


def pod_root(node):
    """As in real images, /var/run is a link to /run, which must not become ours."""
    root = node.job_root()
    (account := root / ACCOUNT.removeprefix("var/")).mkdir(parents=True)
    (root / "var").mkdir()
    (root / "var/run").symlink_to("/run")
    (account / "..data").mkdir()
    (account / "..data/namespace").write_text("groceries")
    (account / "namespace").symlink_to("..data/namespace")
    return root


@pytest.mark.parametrize("who", ["node", *READERS])
def test_the_one_job_in_sight(node, one_python, who):
    job = node.job(one_python, root=pod_root(node), env=IN_POD)
    caller = node.call if who == "node" else node.sidecar(job, READERS[who]).call
    pid = job.node_pid if who == "node" else 1
    (process,) = listed(caller)
    assert process["pid"] == pid and process["problem"] is None
    assert process["runtime"].startswith("python {}.{}.".format(*one_python.minor))
    wanted = {"pod": "shop-0", "namespace": "groceries", "flyte_execution": "f00d"}
    assert process["labels"].items() >= wanted.items()
    assert job.id.startswith(process["labels"]["container"])
    assert SECRET not in json.dumps(process) + caller("ps").stdout

    assert dumped_pids(caller) == {pid}
    report = consult(caller)
    assert report["can_profile"] and [target["pid"] for target in report["targets"]] == [pid]


def test_the_namespace_is_not_read_through_a_link_out_of_the_root(node, one_python):
    (outside := node.new_folder() / "file").write_text("of-the-node")
    root = pod_root(node)
    (link := root / ACCOUNT.removeprefix("var/") / "namespace").unlink()
    link.symlink_to("../" * 20 + str(outside))
    node.job(one_python, root=root, env=IN_POD)
    (process,) = listed(node.call)
    assert process["labels"]["pod"] == "shop-0" and "namespace" not in process["labels"]


@pytest.mark.parametrize("who", STRANGERS)
def test_a_job_that_is_visible_but_unreadable(node, one_python, who):
    job = node.job(one_python, env=IN_POD)
    sidecar = node.sidecar(job, STRANGERS[who])
    report = consult(sidecar.call)
    (target,) = report["targets"]
    assert target["pid"] == 1 and not report["can_profile"]
    assert target["runtime"].startswith("python")
    memory = target["means"]["memory"]

    (process,) = listed(sidecar.call)
    assert process["pid"] == 1 and process["runtime"].startswith("python")
    assert_same_diagnosis(f"sidelight: {process['problem']}\n", memory)
    for form in ([], ["--wait"], ["--all"], ["--container", job.id[:12]], ["--match", "till"]):
        refused = sidecar.call("dump", *form, status=1)
        assert_same_diagnosis(refused.stderr.splitlines(keepends=True)[-1], memory)


@pytest.mark.parametrize("who", ["node", "only-ptrace"])
def test_one_of_two_containers(node, one_python, who):
    first = node.job(one_python)
    second = node.job(one_python, replace(USER, uid=3000), beside=first)
    caller = node.call if who == "node" else node.sidecar(first, ONLY_PTRACE).call
    pids = {job: job.node_pid if who == "node" else job.inner_pid for job in (first, second)}
    for job, pid in pids.items():
        assert dumped_pids(caller, "--container", job.id[:12]) == {pid}
        assert [process["pid"] for process in listed(caller, "--container", job.id)] == [pid]
        (target,) = consult(caller, "--container", job.id[:12])["targets"]
        assert target["pid"] == pid
    for command in ("dump", "doctor"):
        assert "2 jobs" in caller(command, status=2).stderr
    assert {target["pid"] for target in consult(caller, "--all")["targets"]} == {*pids.values()}

    report = consult(caller, "--container", "f" * 64)
    assert not report["can_profile"] and "found no" in report["search"]["problem"]


def test_one_unreadable_job_fails_doctor_but_not_the_dump_of_the_other(node, one_python):
    ours = node.job(one_python)
    theirs = node.job(one_python, replace(USER, uid=3000), beside=ours)
    sidecar = node.sidecar(ours, USER)
    report = consult(sidecar.call, "--all")
    verdicts = {target["pid"]: target["can_profile"] for target in report["targets"]}
    assert verdicts == {1: True, theirs.inner_pid: False} and not report["can_profile"]
    result = sidecar.call("dump", "--all")
    assert "ring_up" in result.stdout and "uid is 3000" in result.stderr


@pytest.mark.parametrize("who", ["same-user", "only-ptrace"])
def test_a_sidecar_that_starts_before_its_job(node, one_python, who):
    """The sidecar makes the PID namespace, and the job's container joins it."""
    sidecar = node.sidecar(None, READERS[who], shares_pids=False)
    waiting = sidecar.start("record", "--wait", "-i", "-o", "/out/job.slr")
    assert b"waiting" in waiting.stderr.readline()
    node.job(one_python, beside=waiting)
    sidecar.await_recording(waiting, lambda so_far: any("ring_up" in it for it in so_far.stacks()))
    assert waiting.interrupt() == 0


def test_the_node_waits_for_a_container(node, one_python):
    agent = node.sidecar(None, ONLY_PTRACE)
    waiting = agent.start("doctor", "--json", "--wait", "--match", "till")
    assert b"waiting" in waiting.stderr.readline()
    job = node.job(one_python)
    (target,) = json.loads(waiting.stdout.read())["targets"]
    assert waiting.wait(PATIENCE) == 0 and target["pid"] == job.node_pid


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"shares_pids": False}, "pid_namespace"), ({"proc_options": ["hidepid=2"]}, "hidepid")],
)
def test_nothing_in_sight(node, one_python, options, cause):
    sidecar = node.sidecar(node.job(one_python), Security(2000, 2000), **options)
    report = consult(sidecar.call)
    assert not report["search"]["found"] and cause in causes(report["search"])
    (child,) = report["targets"]
    assert child["stand_in"] and child["means"]["memory"]["permitted"] and report["can_profile"]
    assert_same_diagnosis(sidecar.call("dump", status=1).stderr, report["search"])
    assert_same_diagnosis(sidecar.call("ps").stderr, report["search"])
    screen = sidecar.call("doctor").stdout
    assert "a child of our own" in screen and "shareProcessNamespace: true" in screen
