"""deploy/ and `kubectl sidelight` on a real kubelet and containerd: `make test-kubelet`."""

import json

import pytest

from manifests import containers_of, objects_in, pod_in
from rigs.kubelet_images import PYTHON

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


def start_shop(kubelet, namespace, name="shop", security=RESTRICTED):
    container = {"name": "app", "image": PYTHON, "securityContext": security}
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
