"""sidelight.flyte.sidecar(): the pod that Flyte registers, before kube-apiserver and under runc."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import slr
from harness import PATIENCE, TARGETS, call, children_of, recorded_so_far, wait_for
from interpreters import ROOT
from rigs import flyte
from rigs.containers import CGROUPS, RUNTIME_DEFAULT, Security, bind, proc
from rigs.limited import MIB

pytestmark = pytest.mark.parallel

LIMIT = 400 * MIB


@pytest.fixture(scope="module")
def specifications(flyte_programs, package, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pods")
    shutil.copy(TARGETS / "flyte_pods.py", folder)
    shutil.copy(ROOT / "examples/flyte/whole_pod.py", folder)
    (folder / "dist").mkdir()
    environment = {"PYTHONPATH": package, "HOME": folder, "TMPDIR": folder, **flyte.QUIET}
    offline = [program("unshare"), "--map-root-user", "--net", flyte_programs / "python"]
    environment = {name: str(value) for name, value in environment.items()}
    return json.loads(call(*offline, "flyte_pods.py", cwd=folder, env=environment).stdout)


def pod_of(specification):
    spec = {**specification, "restartPolicy": "Never"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "task-"}, "spec": spec}


@pytest.mark.parametrize(
    ("name", "level", "image"),
    [
        ("plain", "baseline", "team/own:3"),
        ("mapped", "baseline", "team/default:1"),
        ("pickled", "baseline", "team/default:1"),
        ("restricted", "restricted", "team/default:1"),
        ("ptrace", "privileged", "tools:4"),
        ("flyte 2", "baseline", "team/two:2"),
    ],
)
def test_kubernetes_takes_the_pod(specifications, kubernetes, name, level, image):
    stored = kubernetes.create(pod_of(specifications[name]), level)["spec"]
    sidecar = stored["initContainers"][-1]
    assert stored["shareProcessNamespace"] and len(stored["containers"]) == 1
    assert (sidecar["restartPolicy"], sidecar["image"]) == ("Always", image)
    assert sidecar["args"][:3] == ["watch", "--flyte", "--wait"]
    assert sidecar["resources"]["requests"] == {"cpu": "50m", "memory": "64Mi"}
    assert not sidecar["securityContext"]["allowPrivilegeEscalation"]
    assert ("add" in sidecar["securityContext"].get("capabilities", {})) == (name == "ptrace")
    if name == "plain":
        assert {"name": "STORE", "value": "here"} in sidecar["env"]
    if name == "restricted":
        assert stored["nodeSelector"] == {"pool": "large"}
        assert stored["initContainers"][0]["name"] == "fetch"
    if name == "ptrace":
        assert sidecar["resources"]["limits"] == {"cpu": "1", "memory": "1Gi"}
        assert "SYS_PTRACE" in kubernetes.refusal(pod_of(specifications[name]), "baseline")


class Pod:
    """What a kubelet would make of the specification. `out` is the blob store of both sides."""

    def __init__(self, node, specification, programs, package):
        self.node, self.specification = node, specification
        self.work, self.scratch = node.new_folder(0o777), node.new_folder(0o777)
        self.path = f"{programs.resolve()}:/usr/bin"
        self.package, self.last_words = package, self.work / "last-words"
        self.last_words.touch()
        self.last_words.chmod(0o666)
        installed = [programs.resolve().parent, (programs / "python").resolve().parents[1], package]
        self.image = [bind("/usr", "/usr"), *(bind(it, str(it)) for it in installed)]
        self.pause, self.has_sidecar = None, False
        self.pause = self.start({"command": ["sh", "-c", "echo; read end"]})
        self.pause.hear()

    def start(self, container, *, command=None, limit=None, **variables):
        context = container.get("securityContext", {})
        ids = context.get("runAsUser", 0), context.get("runAsGroup", 0)
        security = Security(*ids, seccomp=RUNTIME_DEFAULT)
        mounts = [proc(), CGROUPS, *self.image, bind(self.work, str(self.work), "rw")]
        if command:
            mounts.append(bind(self.last_words, "/dev/termination-log", "rw"))
        volumes = container.get("volumeMounts", ())
        mounts += [bind(self.scratch, it["mountPath"], "rw") for it in volumes]
        pids = {"path": f"/proc/{self.pause.pids()[1]}/ns/pid"} if self.pause else {}
        namespaces = [{"type": "cgroup"}, {"type": "network"}, {"type": "pid", **pids}]
        env = {"PATH": self.path, "PYTHONPATH": f"{self.package}:.", "HOME": "/", **flyte.QUIET}
        env |= {it["name"]: it["value"] for it in container.get("env", ())} | variables
        words = command or [*container["command"], *container.get("args", ())]
        root = self.node.job_root()
        (root / "etc").mkdir()
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        name, runc = self.node.prepare(root, security, words, mounts, namespaces, env)

        path = self.node.folder / name / "config.json"
        wanted = json.loads(path.read_text())
        wanted["root"]["readonly"] = context.get("readOnlyRootFilesystem", False)
        wanted["process"]["cwd"] = str(self.work) if command else "/"
        if limit:
            wanted["linux"]["resources"] = {"memory": {"limit": limit, "swap": limit}}
        path.write_text(json.dumps(wanted))
        log = self.node.folder / name / "log"
        with log.open("wb") as errors:
            started = self.node.start(name, runc, stderr=errors)
        started.log = log
        self.node.stack.callback(lambda: print(log.read_text()))  # A test that fails shows it.
        return started

    def start_sidecar(self):
        sidecar = self.start(self.specification["initContainers"][-1], limit=512 * MIB)
        wait_for(lambda: "waiting for" in sidecar.log.read_text(), "the sidecar")
        self.has_sidecar = True
        return sidecar

    def start_task(self, name):
        shutil.copy(TARGETS / "self_profiled.py", self.work)
        archive = flyte.archive_of(TARGETS / "flyte_tasks.py", self.work)
        command = flyte.fast_command(archive, flyte.execute_command(self.work, name))
        (primary,) = self.specification["containers"]
        task = self.start(primary, command=command, limit=LIMIT, TMPDIR=self.work, **flyte.IDENTITY)
        flyte.hear(task, "task hungry")
        recording = self.scratch / "profile/profile.slr"
        if self.has_sidecar:
            wait_for(lambda: any("hoard" in it.names for it in recorded_so_far(recording).samples))
        return task

    def end(self, sidecar):
        """As the kubelet does once the task's container has ended. Gives the log."""
        assert sidecar.poll() is None
        subprocess.run(self.node.runc("kill", sidecar.id, "TERM"), check=True)
        assert sidecar.wait(PATIENCE) == 0
        return sidecar.log.read_text()


@pytest.fixture
def pod(node, specifications, flyte_programs, package):
    return lambda name: Pod(node, specifications[name], flyte_programs, package)


def test_it_explains_an_oom_kill_and_uploads_the_report(pod):
    pod = pod("restricted")
    sidecar = pod.start_sidecar()
    task = pod.start_task("starve_unprofiled")
    flyte.feed_to_death(task)
    assert task.wait(PATIENCE) == 247

    log = pod.end(sidecar)
    assert "at the 400 MiB limit" in log and not flyte.failures(log)
    uploads = pod.work / "out/sidelight/sidecar"
    summary = json.loads((uploads / "summary.json").read_text())
    (kill,) = summary["memory"]["oom_kills"]
    assert (kill["cause"], kill["phase"]) == ("heap", "task")
    assert "pyflyte-execute" in kill["culprit_command"] and "hoard" in str(kill["stack"])
    assert summary["labels"]["flyte_execution"] == "f8a2"
    assert (uploads / "report.html").stat().st_size and slr.read(uploads).samples


def anonymous_bytes(pid):
    """Of the process and those below it."""
    try:
        found = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        return 1024 * sum(map(int, found)) + sum(map(anonymous_bytes, children_of(pid)))
    except (FileNotFoundError, ProcessLookupError):
        return 0


def test_with_no_sidecar_the_decorator_publishes_before_the_kill(pod):
    pod = pod("restricted")
    task = pod.start_task("starve")
    while (missing := LIMIT * 91 // 100 - anonymous_bytes(task.pids()[0])) > 0:
        task.tell(missing // MIB // 4 + 1)
        flyte.hear(task, "task hungry")
    link = f"Profile: {pod.work}/out/sidelight/report.html"
    wait_for(lambda: link in pod.last_words.read_text(), "the report's address")
    flyte.feed_to_death(task)
    assert task.wait(PATIENCE) == 247

    words = pod.last_words.read_text()
    assert link in words and "in the task phase" in words and "hoard" in words
    assert "when memory was short" in (pod.work / "out/deck.html").read_text()
    assert slr.read(pod.work / "out/sidelight").events_of("memory_low")


@pytest.mark.parametrize("name", ["restricted", "always"])
def test_after_a_good_end_it_uploads_only_if_asked(pod, name):
    pod = pod(name)
    sidecar = pod.start_sidecar()
    task = pod.start_task("starve_unprofiled")
    task.tell("enough")
    assert task.wait(PATIENCE) == 0
    assert not flyte.failures(pod.end(sidecar))
    assert (pod.work / "out/sidelight/sidecar/report.html").exists() == (name == "always")
    summary = json.loads((pod.scratch / "profile/summary.json").read_text())
    assert summary["rate"] == (50 if name == "always" else 100)


def test_it_ends_when_told_though_no_task_came(pod):
    pod = pod("plain")
    assert not flyte.failures(pod.end(pod.start_sidecar()))


def test_under_yama_the_task_lets_the_sidecar_in(guest, sidelight, package):
    guest.sysctl("kernel.yama.ptrace_scope", 1)
    guest.expose(package)
    code = """
import contextlib, sidelight.flyte
print("refusing", flush=True)
input()
with contextlib.suppress(ImportError):  # The guest has no Flyte.
    sidelight.flyte.sidecar()
def opened():
    while True: pass
opened()
"""
    variables = {"PYTHONPATH": str(package), "SIDELIGHT_SIDECAR": "1"}
    task = guest.start(guest.python, "-B", "-c", code, user=1000, env=variables)
    task.hear()
    guest.run(sidelight, "dump", "-p", task.pid, user=1000, status=1)
    watch = ["watch", "-p", task.pid, "-r", 20, "-o", ".", "--ready-fd", 1]
    sidecar = guest.start(sidelight, *watch, user=1000)
    sidecar.hear()
    task.tell()
    guest.await_recording(
        sidecar, "profile.slr", lambda so_far: any("opened" in it.names for it in so_far.samples)
    )
