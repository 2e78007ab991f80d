"""deploy/ and `kubectl sidelight` on a real kubelet and containerd: `make test-kubelet`."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import TARGETS, Job, call
from manifests import containers_of, objects_in, pod_in
from rigs.kubelet import GUEST_ADDRESS, NODE, PATIENCE
from rigs.kubelet_images import BUSYBOX, CERTIFICATES, DISTROLESS, PYTHON, WITHOUT_TMP
from rigs.pods import pods_streamed_to

pytestmark = pytest.mark.timeout(900)

JOB = "python3 /app/shop.py"
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "runAsGroup": 1000,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}


def thing(kind, name, **rest):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **rest}


def start_shop(kubelet, namespace, name="shop", image=PYTHON):
    container = {"name": "app", "image": image, "securityContext": RESTRICTED}
    pod = thing("Pod", name, spec={"containers": [container]})
    pod["metadata"]["labels"] = {"app": "shop"}
    pod = kubelet.start(pod, namespace)
    kubelet.until(lambda: "open" in kubelet.logs(pod, "app"), "the job")
    return pod


def pid_of_job(kubelet):
    return next((pid for pid, line in kubelet.processes().items() if line == JOB), None)


def bind_claim(kubelet, claim, namespace):
    """Does the work of a storage class and its controller. Gives the volume's folder."""
    folder, name = "/disk/profiles", claim["metadata"]["name"]
    kubelet.guest.run("install", "-d", "-m", "777", folder)
    claim["spec"]["volumeName"] = name
    uid = kubelet.kubernetes.create(claim, namespace)["metadata"]["uid"]
    spec = {
        "capacity": claim["spec"]["resources"]["requests"],
        "accessModes": claim["spec"]["accessModes"],
        "hostPath": {"path": folder},
        "claimRef": {"name": name, "namespace": namespace, "uid": uid},
    }
    kubelet.kubernetes.send(thing("PersistentVolume", name, spec=spec))
    bound = ["--subresource=status", "--type=merge", '--patch={"status": {"phase": "Bound"}}']
    kubelet.kubernetes.kubectl("patch", "pvc", name, "-n", namespace, *bound)
    return folder


def test_the_sidecar_explains_an_oom_kill_of_the_job(kubelet):
    guest = kubelet.guest
    volume = bind_claim(kubelet, objects_in("sidecar")[0], "restricted")
    pod = kubelet.start(pod_in("sidecar"), "restricted")
    (name,) = kubelet.until(lambda: guest.run("ls", volume).stdout, "the folder").split()
    folder = f"{volume}/{name}"
    kubelet.until(lambda: guest.recording(f"{folder}/profile.slr").samples, "samples")

    guest.run("install", "-D", "/dev/null", f"/proc/{pid_of_job(kubelet)}/root/tmp/grow")
    pod = kubelet.await_pod(pod, lambda it: it["status"]["phase"] == "Failed", "to end")

    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"
    sidecar = pod["status"]["initContainerStatuses"][0]["state"]["terminated"]
    assert sidecar["exitCode"] == 0
    assert "at the 256 MiB limit" in sidecar["message"]
    assert guest.run("ls", volume).stdout.split() == [name]
    summary = json.loads(guest.read(f"{folder}/summary.json"))
    assert summary["outcome"]["kind"] == "oom_killed"
    assert summary["memory"]["limit_bytes"] == 256 << 20
    (kill,) = summary["memory"]["oom_kills"]
    assert (kill["cause"], kill["culprit_command"]) == ("heap", JOB)
    assert kill["stack"][-1].startswith("fill_shelves ")
    assert summary["labels"].items() >= {"pod": "shop", "namespace": "restricted"}.items()
    assert guest.read(f"{folder}/report.html").rstrip().endswith("</html>")


@pytest.mark.parametrize(("before", "yama", "after"), [((3, 1), "", (2, 1)), ((1, 1), "0", (1, 0))])
def test_sysctls_are_lowered_as_asked_and_never_raised(kubelet, before, yama, after):
    names = ["perf_event_paranoid", "yama/ptrace_scope"]
    for name, value in zip(names, before, strict=True):
        kubelet.guest.sysctl(f"kernel/{name}", value)
    pod = pod_in("sysctl")
    if yama:
        containers_of(pod)["lower"]["env"][1]["value"] = yama
    kubelet.start(pod, "privileged")
    assert tuple(int(kubelet.guest.read(f"/proc/sys/kernel/{it}")) for it in names) == after


def start_pyroscope(guest):
    """A receiver on the node, with a certificate for the manifest's name."""
    names = ["-subj", "/CN=pyroscope.example", "-addext", "subjectAltName=DNS:pyroscope.example"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key"]
    guest.run("openssl", "req", "-x509", *key, *names, "-out", "certificate")
    return guest.started("receiver.py", GUEST_ADDRESS, "certificate", "key")


def test_the_agent_profiles_another_users_pod(kubelet, sidelight, tmp_path):
    guest = kubelet.guest
    guest.sysctl("kernel.yama.ptrace_scope", 1)
    receiver = start_pyroscope(guest)
    secrets = {"listen-token": "sesame", "push-token": "ticket"}
    kubelet.kubernetes.send(objects_in("namespace")[0])
    kubelet.kubernetes.create(thing("Secret", "sidelight", stringData=secrets), "sidelight")
    pod = pod_in("agent")
    pod["spec"]["hostAliases"] = [{"ip": GUEST_ADDRESS, "hostnames": ["pyroscope.example"]}]
    authority = {"path": f"{guest.folder}/certificate"}
    pod["spec"]["volumes"].append({"name": "authority", "hostPath": authority})
    mount = {"name": "authority", "mountPath": str(CERTIFICATES)}
    containers_of(pod)["agent"]["volumeMounts"].append(mount)
    pod = kubelet.start(pod, "sidelight")
    start_shop(kubelet, "restricted")

    def has_kernel_timers():
        (pid,) = (pid for pid, line in kubelet.processes().items() if " agent " in line)
        files = guest.run("ls", "-l", f"/proc/{pid}/fd", status=None).stdout
        return "bpf-prog" in files and "perf_event" in files

    def is_profiled():
        request = [pod["status"]["podIP"], 6060, "/debug/pprof/profile?seconds=3", "got", "sesame"]
        assert guest.run(guest.python, TARGETS / "fetch.py", *request).stdout == "200\n"
        (tmp_path / "got").write_bytes(guest.read_bytes("got"))
        wanted = ("pod=shop", "namespace=restricted", "container_name=app", f"host={NODE}")
        labels = [f"--where={it}" for it in wanted]
        report = call(sidelight, "report", tmp_path / "got", "-f", "raw", *labels, status=None)
        return "count_coins" in report.stdout

    def is_pushed():
        authorization, body = json.loads(receiver.hear())
        assert authorization == "Bearer ticket"
        return "restricted/app" in body

    kubelet.until(is_profiled, "the job's samples")
    kubelet.until(has_kernel_timers, "the bpf engine")
    kubelet.until(is_pushed, "a push")
    receiver.send_signal(signal.SIGKILL)


class Plugin:
    """The real kubectl, which finds the executable on PATH."""

    def __init__(self, kubelet, sidelight, folder):
        self.kubelet, self.sidelight, self.folder = kubelet, sidelight, folder
        (folder / "kubectl-sidelight").symlink_to(sidelight)
        self.environment = dict(kubelet.kubernetes.environment)
        self.environment["PATH"] += f":{folder}"

    def start(self, *arguments):
        command = ["nsenter", *self.kubelet.kubernetes.enter, "kubectl", "sidelight", *arguments]
        options = {"env": self.environment, "cwd": self.folder, "stderr": subprocess.PIPE}
        return Job(*command, f"--timeout={PATIENCE}", **options)

    def call(self, *arguments, status=0):
        with self.start(*arguments) as job:
            output, errors = (it.decode() for it in job.communicate(timeout=PATIENCE))
        assert job.returncode == status, errors
        return subprocess.CompletedProcess(arguments, status, output, errors)

    def await_nothing_left(self, *pods):
        """Gives the containers that were added, once they have ended and left no process."""

        def have_ended(pod):
            states = pod["status"].get("ephemeralContainerStatuses", [])
            ended = [it for it in states if "terminated" in it["state"]]
            return len(ended) == len(pod["spec"]["ephemeralContainers"])

        pods = [self.kubelet.await_pod(it, have_ended, "to be left alone") for it in pods]
        assert sorted(self.kubelet.processes().values()) == sorted(["/pause", JOB] * len(pods))
        for pod in pods:
            assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        # One that has ended and not been collected is in no cgroup.
        states = self.kubelet.guest.run("/run/busybox", "ps", "-o", "stat,ppid").stdout
        jobs = [pid for pid, line in self.kubelet.processes().items() if line == JOB]
        assert not {int(it) for it in re.findall(r"^Z\S* +(\d+)", states, re.MULTILINE)} & set(jobs)
        return [it for pod in pods for it in pod["spec"]["ephemeralContainers"]]


@pytest.fixture
def plugin(kubelet, sidelight, tmp_path):
    return Plugin(kubelet, sidelight, tmp_path)


def added_to(container):
    return set(container["securityContext"]["capabilities"].get("add", []))


def test_dump_and_doctor_need_no_privilege(kubelet, plugin):
    pod = start_shop(kubelet, "restricted")
    assert "<module> (shop.py:" in plugin.call("dump", "shop", "-n", "restricted").stdout
    (found,) = json.loads(plugin.call("doctor", "shop", "-n", "restricted", "--json").stdout)
    assert (found["can_profile"], found["privilege"]) == (True, "job")
    assert [added_to(it) for it in plugin.await_nothing_left(pod)] == [set(), set()]


def test_ctrl_c_keeps_the_samples_of_each_pod_and_leaves_nothing_running(kubelet, plugin):
    images = {"east": PYTHON, "west": WITHOUT_TMP}
    pods = [start_shop(kubelet, "restricted", name, image) for name, image in images.items()]
    with plugin.start("record", "-l", "app=shop", "-n", "restricted", "-o", "shop.slr") as job:
        kubelet.until(lambda: pods_streamed_to(job, "count_coins") == set(images), "samples")
        os.killpg(job.pid, signal.SIGINT)  # As a terminal does.
        assert job.wait(PATIENCE) == 0, job.stderr.read().decode()
    report = call(
        plugin.sidelight, "report", plugin.folder / "shop.slr", "-f", "raw", "--group-by=pod"
    )
    for name in images:
        assert re.search(rf"^pod={name};.*count_coins", report.stdout, re.MULTILINE)
    plugin.await_nothing_left(*pods)


def test_a_killed_top_leaves_nothing_running(kubelet, plugin):
    pod = start_shop(kubelet, "restricted")
    with plugin.start("top", "shop", "-n", "restricted") as job:
        assert any(b"count_coins" in line for line in job.stdout), job.stderr.read().decode()
    plugin.await_nothing_left(pod)


def test_a_privileged_namespace_gives_kernel_frames_under_yama(kubelet, plugin):
    kubelet.guest.sysctl("kernel.yama.ptrace_scope", 1)
    pod = start_shop(kubelet, "privileged")
    plugin.call("record", "shop", "-n", "privileged", "--kernel", "-d", 10, "-o", "shop.slr")
    report = call(plugin.sidelight, "report", plugin.folder / "shop.slr", "-f", "raw").stdout
    assert re.search(r"<module> .*_\[k\]", report)
    plain = plugin.call("record", "shop", "-n", "privileged", "-d", 5, "-f", "raw", "-o", "-")
    assert "count_coins" in plain.stdout
    least = {"SYS_PTRACE", "DAC_OVERRIDE"}
    added = sorted(map(added_to, plugin.await_nothing_left(pod)), key=len)
    assert added == [least, least | {"BPF", "PERFMON"}]


def test_a_restricted_namespace_under_yama_is_refused_and_left_alone(kubelet, plugin):
    kubelet.guest.sysctl("kernel.yama.ptrace_scope", 1)
    start_shop(kubelet, "restricted")
    assert "ptrace_scope" in plugin.call("dump", "shop", "-n", "restricted", status=1).stderr
    assert "ephemeralContainers" not in kubelet.get("pod", "shop", "-n", "restricted")["spec"]


def test_a_job_without_a_shell_is_reached_with_another_image(kubelet, plugin):
    pod = start_shop(kubelet, "restricted", image=DISTROLESS)
    assert "--image" in plugin.call("dump", "shop", "-n", "restricted", status=1).stderr
    dump = plugin.call("dump", "shop", "-n", "restricted", "--image", BUSYBOX)
    assert "<module> (shop.py:" in dump.stdout
    plugin.await_nothing_left(pod)
