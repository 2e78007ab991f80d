"""Each fix that doctor prints for a container is applied to one: it works, with no spare part."""

import argparse
import functools
import json
import shlex
from dataclasses import fields, replace

import pytest
import yaml

from doctors import assert_same_diagnosis, causes, consult, means_of
from harness import Job
from rigs.containers import (
    DEFAULT_CAPABILITIES,
    FIRST_MAPPED_ID,
    RUNTIME_DEFAULT,
    TILL,
    USER,
    Security,
)

pytestmark = pytest.mark.parallel

PTRACE = {"SYS_PTRACE"}
DOCKER = Security(capabilities=DEFAULT_CAPABILITIES, seccomp=RUNTIME_DEFAULT)


def with_pod(security, snippet):
    spec = yaml.safe_load(snippet)
    context = spec.pop("securityContext", {})
    unconfined = context.pop("seccompProfile", None) == {"type": "Unconfined"}
    changed = replace(
        security,
        uid=context.pop("runAsUser", security.uid),
        gid=context.pop("runAsGroup", security.gid),
        capabilities=security.capabilities | {*context.pop("capabilities", {"add": []})["add"]},
        seccomp=() if unconfined else security.seccomp,
        own_users=not spec.pop("hostUsers", not security.own_users),
        shares_pids=spec.pop("shareProcessNamespace", security.shares_pids),
    )
    assert not spec and not context, "these are not keys of a pod"
    return changed


def with_docker(security, flags):
    parser = argparse.ArgumentParser()
    parser.add_argument("--user", default=f"{security.uid}:{security.gid}")
    parser.add_argument("--cap-add", action="append", default=[])
    parser.add_argument("--security-opt", choices=["seccomp=unconfined"])
    parser.add_argument("--userns", choices=["host"])
    parser.add_argument("--pid", choices=["container:NAME"])
    given = parser.parse_args(shlex.split(flags))
    uid, gid = map(int, given.user.split(":"))
    return replace(
        security,
        uid=uid,
        gid=gid,
        capabilities=security.capabilities | {*given.cap_add},
        seccomp=() if given.security_opt else security.seccomp,
        own_users=security.own_users and not given.userns,
        shares_pids=security.shares_pids or bool(given.pid),
    )


def applied(security, fix):
    fixed = with_pod(security, fix["pod"])
    assert fixed == with_docker(security, fix["docker"]) != security
    return fixed


def each_without_one_part(before, after):
    for capability in after.capabilities - before.capabilities:
        yield replace(after, capabilities=after.capabilities - {capability})
    for name in (field.name for field in fields(Security) if field.name != "capabilities"):
        if getattr(before, name) != getattr(after, name):
            yield replace(after, **{name: getattr(before, name)})


def prove_fixes(examine, security):
    """Returns the first verdicts. The fixes that take a sysctl are proved in the guest."""

    def works(candidate, name):
        return examine(candidate)[name]["permitted"] and examine(candidate)["memory"]["permitted"]

    for name, verdict in examine(security).items():
        for_us = [fix for fix in verdict["fixes"] if fix["pod"] and not fix["sysctl"]]
        assert verdict["permitted"] or for_us, (name, verdict)
        for fix in for_us:
            fixed = applied(security, fix)
            assert works(fixed, name), (name, fix)
            for less in each_without_one_part(security, fixed):
                assert not works(less, name), (name, fix, less)
    return examine(security)


def examiner(node, beside, pid):
    return functools.cache(lambda it: means_of(node.sidecar(beside, it).call, "-p", pid))


# The job, the sidecar, the means, its causes, and its first fix.
CASES = {
    "other-group": (
        USER,
        Security(1000, 2000),
        "memory",
        {"gid", "capability"},
        "securityContext: {runAsGroup: 1000}",
    ),
    "listed-but-not-root": (
        USER,
        Security(2000, 2000, PTRACE),
        "memory",
        {"uid", "gid", "capability_not_effective"},
        "securityContext: {runAsUser: 1000, runAsGroup: 1000}",
    ),
    "docker": (
        DOCKER,
        DOCKER,
        "perf",
        {"seccomp"},
        "securityContext: {capabilities: {add: [PERFMON]}}",
    ),
    "docker-not-root": (
        USER,
        replace(USER, seccomp=RUNTIME_DEFAULT),
        "perf",
        {"seccomp"},
        "securityContext: {capabilities: {add: [PERFMON]}}",
    ),
    "job-with-capabilities": (
        DOCKER,
        Security(),
        "memory",
        {"job_capabilities", "capability"},
        "securityContext: {capabilities: {add: [SYS_PTRACE]}}",
    ),
    "root-job": (
        DOCKER,
        replace(DOCKER, uid=1000, gid=1000),
        "memory",
        {"uid", "gid", "job_capabilities", "capability"},
        "securityContext: {runAsUser: 0, runAsGroup: 0}",
    ),
    "own-profile": (
        USER,
        Security(
            capabilities={*PTRACE, "PERFMON", "BPF"},
            seccomp=("process_vm_readv", "ptrace", "perf_event_open", "bpf"),
        ),
        "memory",
        {"seccomp", "capability"},
        "securityContext: {runAsUser: 1000, runAsGroup: 1000}",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_in_a_sidecar(node, one_python, case):
    of_job, of_sidecar, name, kinds, first_fix = CASES[case]
    job = node.job(one_python, of_job)
    verdict = prove_fixes(examiner(node, job, 1), of_sidecar)[name]
    assert causes(verdict) == kinds
    assert verdict["fixes"][0]["pod"] == first_fix
    node.sidecar(job, applied(of_sidecar, verdict["fixes"][0])).call("dump", "-p", 1)


@pytest.mark.parametrize("security", [USER, Security()], ids=["user", "root"])
def test_a_job_that_is_not_dumpable(node, one_python, security):
    job = node.job(one_python, security)
    job.ask("undumpable")
    memory = prove_fixes(examiner(node, job, 1), security)["memory"]
    assert causes(memory) == {"not_dumpable", "capability"}
    refused = node.sidecar(job, security).call("top", "-p", 1, status=1)
    assert_same_diagnosis(refused.stderr, memory)
    node.sidecar(job, applied(security, memory["fixes"][0])).call("dump", "-p", 1)


def test_a_job_in_a_user_namespace_of_its_own(node, one_python):
    job = node.job(one_python, replace(USER, own_users=True))
    examine = examiner(node, None, job.node_pid)
    memory = examine(Security(FIRST_MAPPED_ID + 1000, FIRST_MAPPED_ID + 1000))["memory"]
    assert causes(memory) == {"user_namespace", "capability"}, "though we are its user"
    assert memory["fixes"][0]["text"] == "run as the user who made that namespace"
    assert examine(Security())["memory"]["permitted"], "root made it, with runc"


def test_a_rootless_job(node):
    user = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
    script = node.job_root() / TILL.lstrip("/")
    with Job(*node.enter, *user, "unshare", "--map-root-user", "/usr/bin/python3", script) as job:
        examine = examiner(node, None, json.loads(job.hear())["MainThread"])
        memory = prove_fixes(examine, Security(2000, 2000, own_cgroups=False))["memory"]
        assert causes(memory) == {"user_namespace", "capability"}
        owner = prove_fixes(examine, replace(USER, own_cgroups=False))
        assert owner["memory"]["permitted"] and owner["cgroup"]["permitted"]


def test_from_a_user_namespace_of_our_own(node, one_python):
    job = node.job(one_python)
    security = Security(capabilities=PTRACE, own_users=True)
    memory = prove_fixes(examiner(node, None, job.node_pid), security)["memory"]
    assert causes(memory) == {"user_namespace"}
    assert memory["fixes"][0]["pod"] == "hostUsers: true"


def test_an_unshared_pid_namespace(node, one_python):
    job = node.job(one_python)
    apart = replace(USER, shares_pids=False)
    fix = consult(node.sidecar(job, apart).call, "-p", 77)["search"]["fixes"][0]
    assert consult(node.sidecar(job, applied(apart, fix)).call, "-p", 1)["can_profile"]


@pytest.mark.parametrize("level", [1, 2])
def test_hidepid(node, one_python, level):
    job = node.job(one_python)

    def sidecar(security):
        return node.sidecar(job, security, proc_options=[f"hidepid={level}"])

    stranger = Security(2000, 2000)
    search = consult(sidecar(stranger).call, "-p", 1)["search"]
    assert causes(search) == {"hidepid"}
    refused = sidecar(stranger).call("dump", "-p", 1, status=1)
    assert "permission denied" in refused.stderr
    assert_same_diagnosis(refused.stderr, search)
    assert "no such process" in sidecar(stranger).call("dump", "-p", 777, status=1).stderr

    sidecar(USER).call("dump", "-p", 1)
    fixed = applied(stranger, search["fixes"][1])
    sidecar(fixed).call("dump", "-p", 1)
    for less in each_without_one_part(stranger, fixed):
        sidecar(less).call("dump", "-p", 1, status=1)


def test_a_cgroup_that_nobody_has_mounted(node, one_python):
    job = node.job(one_python, mounts=())
    assert causes(means_of(node.sidecar(job, USER).call, "-p", 1)["cgroup"]) == {
        "cgroup_not_mounted"
    }
    assert job.id in means_of(node.call, "-p", job.node_pid)["cgroup"]["detail"]
