"""deploy/, against a real API server and in runc. test_kubelet.py runs it on a kubelet."""

import json
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from harness import TARGETS, call, wait_for
from manifests import DEPLOY, containers_of, objects_in, pod_in
from rigs.containers import CGROUPS, RUNTIME_DEFAULT, USER, Security, proc
from rigs.image import NAME
from rigs.kubernetes import LEVELS

pytestmark = pytest.mark.parallel

# The levels that admit each file's pod.
ADMITTED = {"sidecar": LEVELS, "sysctl": ["privileged"], "agent": ["privileged"]}


def lost(sent, stored, path=""):
    """What the server has dropped or changed. It adds defaults of its own."""
    if isinstance(sent, dict) and isinstance(stored, dict):
        return [it for key in sent for it in lost(sent[key], stored.get(key), f"{path}.{key}")]
    if isinstance(sent, list) and isinstance(stored, list) and len(stored) >= len(sent):
        return [it for at, each in enumerate(sent) for it in lost(each, stored[at], f"{path}.{at}")]
    return (
        []
        if sent == stored or (sent, stored) == ("", None)
        else [f"{path}: {sent!r} became {stored!r}"]
    )


def test_every_manifest_is_tested():
    assert {path.stem for path in DEPLOY.glob("*.yaml")} == {*ADMITTED, "namespace"}


def test_the_objects_are_stored_as_written_and_without_a_warning(kubernetes):
    for name in ("namespace", *ADMITTED):
        for sent in objects_in(name):
            result = kubernetes.send(sent, "--validate=strict")
            assert (result.stderr, lost(sent, json.loads(result.stdout))) == ("", [])
    for name in ADMITTED.keys() - {"sidecar"}:
        kubernetes.create(pod_in(name), objects_in(name)[-1]["metadata"]["namespace"])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ADMITTED)
def test_pod_security_admits_or_refuses_the_pod(kubernetes, name, level):
    pod = pod_in(name)
    if level in ADMITTED[name]:
        assert lost(pod, kubernetes.create(pod, level)) == []
    else:
        assert f'violates PodSecurity "{level}' in kubernetes.refusal(pod, level)


@pytest.mark.parametrize("name", ADMITTED)
def test_containers_have_only_named_capabilities_and_bounded_memory(name):
    """The API server would store a capability that does not exist."""
    known = re.findall(r"#define CAP_(\w+)", Path("/usr/include/linux/capability.h").read_text())
    for container in containers_of(pod_in(name)).values():
        security = container["securityContext"]
        assert "privileged" not in security
        assert security["capabilities"]["drop"] == ["ALL"]
        assert set(security["capabilities"].get("add", [])) <= set(known)
        assert container["resources"]["limits"]["memory"]


def test_the_sidecar_records_a_job_of_its_own_user(node, one_python):
    pod = pod_in("sidecar")
    container, user = containers_of(pod)["sidelight"], pod["spec"]["securityContext"]
    assert (container["image"], container["restartPolicy"]) == (NAME, "Always")
    security = Security(uid=user["runAsUser"], gid=user["runAsGroup"])
    job = node.job(one_python, security)
    sidecar = node.sidecar(job, security)
    arguments = [re.sub("^/profiles/.*", "/out", word) for word in container["args"]]
    watcher = sidecar.start(*arguments)
    sidecar.await_recording(watcher, lambda it: it.samples, "profile.slr")
    assert watcher.interrupt() == 0
    summary = json.loads((sidecar.out / "summary.json").read_text())
    assert [it["pid"] for it in summary["processes"]] == [job.inner_pid]
    assert summary["samples"]["kept"]


def test_the_image_has_only_what_it_needs(built_image, sidelight, tmp_path):
    built_image.unpack(tmp_path)
    bundle = tmp_path / "etc/ssl/certs/ca-certificates.crt"
    assert {it for it in tmp_path.rglob("*") if not it.is_dir()} == {
        bundle,
        tmp_path / "usr/bin/sidelight",
    }
    assert (tmp_path / "usr/bin/sidelight").read_bytes() == sidelight.read_bytes()
    assert (tmp_path / "tmp").stat().st_mode & 0o7777 == 0o1777
    assert ssl.create_default_context(cafile=bundle).cert_store_stats()["x509_ca"]


def test_the_image_profiles_a_job_as_its_own_user(built_image, node, one_python):
    settings, root = built_image.settings(), node.new_root()
    built_image.unpack(root)
    security = Security(*map(int, settings["User"].split(":")))
    assert security.uid != 0
    job = node.job(one_python, security)
    environment = dict(it.split("=", 1) for it in settings["Env"])
    beside = [{"type": "pid", "path": f"/proc/{job.node_pid}/ns/pid"}]

    def output_of(*arguments):
        command = [*settings["Entrypoint"], *arguments]
        return call(*node.prepare(root, security, command, [proc()], beside, environment)[1]).stdout

    assert "Usage: sidelight" in output_of(*settings["Cmd"])
    assert "ring_up" in output_of("dump")


class Agent:
    """The DaemonSet's container in runc, with a network of its own, beside another user's pod."""

    def __init__(self, node, built_image, python):
        self.node, self.root = node, node.new_root("secrets")
        self.container = containers_of(pod_in("agent"))["agent"]
        self.capabilities = set(self.container["securityContext"]["capabilities"]["add"])
        built_image.unpack(self.root)
        (self.root / "secrets/listen-token").write_text("sesame")

        root = node.job_root()
        (account := root / "var/run/secrets/kubernetes.io/serviceaccount").mkdir(parents=True)
        (account / "namespace").write_text("retail")
        os.chown(account, USER.uid, USER.gid)
        account.chmod(0o700)
        variables = {"HOSTNAME": "shop", "KUBERNETES_SERVICE_HOST": "10.0.0.1"}
        self.job = node.job(python, USER, root=root, env=variables)

    def prepare(self, capabilities, *arguments):
        security = Security(capabilities=capabilities, seccomp=RUNTIME_DEFAULT)
        command, namespaces = ["/usr/bin/sidelight", *arguments], ["network", "cgroup"]
        own = [{"type": it} for it in namespaces]
        return self.node.prepare(self.root, security, command, [proc(), CGROUPS], own, {})

    def seen_with(self, capabilities):
        (job,) = json.loads(call(*self.prepare(capabilities, "ps", "--json")[1]).stdout)
        return job


@pytest.fixture
def agent(node, built_image, one_python):
    return Agent(node, built_image, one_python)


def test_the_agent_serves_another_users_pod_with_its_labels(agent, sidelight, tmp_path):
    agent.job.ask("spin")
    changes = {"$(NODE_NAME)": "node-3", "pyroscope.example": "127.0.0.1", "0.0.0.0": "127.0.0.1"}
    arguments = agent.container["args"]
    for old, new in changes.items():
        arguments = [word.replace(old, new) for word in arguments]
    running = agent.node.start(
        *agent.prepare(agent.capabilities, *arguments), stderr=subprocess.PIPE
    )
    (port,) = agent.container["ports"]
    client = [f"--target={running.pids()[0]}", "--net", sys.executable, TARGETS / "fetch.py"]

    def status_of(path, *token):
        assert running.poll() is None, running.stderr.read()
        address = ["127.0.0.1", port["containerPort"]]
        return call("nsenter", *client, *address, path, tmp_path / "got", *token).stdout.strip()

    def is_profiled():
        assert status_of("/debug/pprof/profile?seconds=1", "sesame") == "200"
        labels = [f"--where={it}" for it in ("pod=shop", "namespace=retail", "host=node-3")]
        report = call(sidelight, "report", tmp_path / "got", "-f", "raw", *labels, status=None)
        return "count_coins" in report.stdout

    for probe in ("readinessProbe", "livenessProbe"):
        request = agent.container[probe]["httpGet"]
        assert request["port"] == port["name"]
        wait_for(lambda path=request["path"]: status_of(path) == "200", probe)
    assert status_of("/debug/pprof/profile?seconds=1") == "401"
    wait_for(is_profiled, "the job's samples")


def test_the_agent_needs_the_capabilities_that_read_a_pod(agent):
    whole = agent.seen_with(agent.capabilities)
    assert (whole["problem"], whole["labels"]["namespace"]) == (None, "retail")
    assert "namespace" not in agent.seen_with(agent.capabilities - {"DAC_READ_SEARCH"})["labels"]
    assert agent.seen_with(agent.capabilities - {"SYS_PTRACE"})["problem"]
