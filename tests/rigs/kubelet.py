"""The `kubelet` fixture: a real kubelet and containerd in a guest, as a node of `kubernetes`.

    kubelet.start(pod, "restricted")
    kubernetes.kubectl("exec", "-n", "restricted", "shop", "--", "python3", "-V")

QEMU runs in the API server's network namespace, which has only loopback, and relays between that
and the guest. There is no scheduler or controller: `start` binds a pod to the node. `kubelet.guest`
is the node's machine. Pods are removed after each test.
"""

import contextlib
import copy
import json
import time
from pathlib import Path

import pytest

from interpreters import CACHE
from rigs.guest import Guest
from rigs.kubelet_images import PAUSE, write_images
from rigs.qemu import Machine, parts_of

PROGRAMS = CACHE / "rigs/kubelet"
PATIENCE = 240  # Seconds. It only bounds a test that is failing.
# The API server reaches a kubelet by its node's name.
NODE = "localhost"
# As QEMU's own network has them: the guest, and what stands for the loopback outside it.
GUEST_ADDRESS, OUTSIDE = "10.0.2.15", "10.0.2.2"
SOCKET = "/run/containerd/containerd.sock"

PREPARE = f"""
for module in {parts_of("amd64")}/network-modules/*; do /run/busybox insmod $module; done
ip address add {GUEST_ADDRESS}/24 dev eth0
ip link set eth0 up
ip route add default via {OUTSIDE}
mount --make-rshared /
mkdir -p cni /disk/kubelet /var/lib/kubelet /var/lib/containerd
mount --bind /disk/kubelet /var/lib/kubelet
mount -t tmpfs images /var/lib/containerd
"""

CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
stats_collect_period = 3600
cni = {{bin_dir = "{PROGRAMS}", conf_dir = "{Guest.folder}/cni"}}
"""

# A pod can reach the node, and nothing beyond it.
ADDRESSES = {
    "type": "host-local",
    "subnet": "10.1.0.0/24",
    "routes": [{"dst": f"{GUEST_ADDRESS}/32"}],
}
POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": ADDRESSES}],
}

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    # Only the API server can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "10Mi"},
    # Emulated, a program takes many times the CPU that its limit allows for.
    "cpuCFSQuota": False,
    "runtimeRequestTimeout": "10m",
}

# Of what a cluster gives each pod for its service account, the one file that we read.
NAMESPACE_FILE = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
ACCOUNT = {"name": "account", "downwardAPI": {"items": [NAMESPACE_FILE]}}
ACCOUNT_MOUNT = {"name": "account", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}


class NetworkedMachine(Machine):
    def __init__(self, folder, kubernetes):
        super().__init__(folder, megabytes=2048)
        self.enter = ["nsenter", *map(str, kubernetes.enter)]

    def command(self, channel):
        network = "user,id=outside,ipv6=off,hostfwd=tcp:127.0.0.1:10250-:10250"
        card = ["-netdev", network, "-device", "virtio-net-pci,netdev=outside,romfile="]
        return [*self.enter, *super().command(channel), *card]


def credentials_of(kubernetes):
    """The rig's own kubeconfig, for use in the guest."""
    settings = json.loads(Path(kubernetes.environment["KUBECONFIG"]).read_text())
    cluster = settings["clusters"][0]["cluster"]
    cluster["server"] = cluster["server"].replace("127.0.0.1", OUTSIDE)
    cluster["tls-server-name"] = "127.0.0.1"
    return json.dumps(settings)


class Kubelet:
    def __init__(self, kubernetes, guest):
        self.kubernetes, self.guest, self.daemons = kubernetes, guest, []

    def until(self, condition, what):
        """Returns condition()'s first true value. Each question takes time from the guest."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{self.troubles()}"
            time.sleep(0.5)
        return value

    def troubles(self):
        events = self.kubernetes.kubectl("get", "events", "--all-namespaces").stdout
        return "\n".join([*(it.result(0).stderr[-1500:] for it in self.daemons), events[-2500:]])

    def start_daemon(self, name, *arguments):
        path = {"PATH": f"{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin", "GOGC": "400"}
        self.daemons.append(self.guest.start(PROGRAMS / name, *arguments, env=path, talks=False))

    def join(self, images):
        guest = self.guest
        guest.disk()
        guest.run("sh", "-ec", PREPARE)
        guest.write("containerd.toml", CONTAINERD)
        guest.write("cni/pods.conflist", json.dumps(POD_NETWORK))
        guest.write("kubelet.json", json.dumps(KUBELET))
        guest.write("kubeconfig", credentials_of(self.kubernetes))
        self.start_daemon("containerd", "--config=containerd.toml")
        self.until(lambda: "successfully booted" in self.daemons[0].result(0).stderr, "containerd")
        self.start_daemon(
            "kubelet",
            *("--config=kubelet.json", "--kubeconfig=kubeconfig", "--housekeeping-interval=1m"),
            *(f"--hostname-override={NODE}", f"--node-ip={GUEST_ADDRESS}"),
        )
        for path in images:
            guest.run(PROGRAMS / "ctr", "--namespace=k8s.io", "images", "import", path)
        self.until(lambda: any(map(is_ready, self.get("nodes")["items"])), "the node")

    def get(self, *arguments):
        return json.loads(self.kubernetes.kubectl("get", "--output=json", *arguments).stdout)

    def create(self, manifest, namespace):
        bound = copy.deepcopy(manifest)
        spec = bound["spec"]
        spec["nodeName"] = NODE
        if spec.get("automountServiceAccountToken", True):
            spec.setdefault("volumes", []).append(ACCOUNT)
            for container in [*spec.get("initContainers", []), *spec["containers"]]:
                container.setdefault("volumeMounts", []).append(ACCOUNT_MOUNT)
        return self.kubernetes.create(bound, namespace)

    def await_pod(self, pod, condition, what):
        """Gives the pod as it is stored, once that meets the condition."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]

        def met():
            now = self.get("pod", name, f"--namespace={namespace}")
            return condition(now) and now

        return self.until(met, f"pod {name} {what}")

    def start(self, manifest, namespace):
        return self.await_pod(self.create(manifest, namespace), is_ready, "to be ready")

    def logs(self, pod, container):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        return self.kubernetes.kubectl("logs", name, "-n", namespace, "-c", container).stdout

    def processes(self):
        """{pid: command line} of all that runs in pods."""
        script = "cat $(find /sys/fs/cgroup/kubepods -name cgroup.procs) 2>/dev/null"
        found = {}
        for pid in self.guest.run("sh", "-c", script, status=None).stdout.split():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found[int(pid)] = self.guest.read(f"/proc/{pid}/cmdline").replace("\0", " ").strip()
        return found

    def remove_pods(self):
        for namespace in {it["metadata"]["namespace"] for it in self.get("pods", "-A")["items"]}:
            options = [f"--namespace={namespace}", "--grace-period=1", "--wait=false"]
            self.kubernetes.kubectl("delete", "pods", "--all", *options)
        self.until(lambda: not self.get("pods", "-A")["items"], "the pods to end")


def is_ready(thing):
    conditions = thing["status"].get("conditions", [])
    return any((it["type"], it["status"]) == ("Ready", "True") for it in conditions)


@pytest.fixture(scope="module")
def joined_kubelet(kubernetes, built_image, sidelight, tmp_path_factory):
    if not PROGRAMS.is_dir():
        pytest.fail("there is no kubelet; `make test-kubelet` fetches it", pytrace=False)
    folder = tmp_path_factory.mktemp("kubelet")
    images = [write_images(folder), built_image.archive]
    machine = NetworkedMachine(folder, kubernetes)
    try:
        machine.boot()
        machine.request("reset", timeout=PATIENCE)
        node = Kubelet(kubernetes, Guest(machine, sidelight))
        node.join(images)
        yield node
    finally:
        machine.stop()


@pytest.fixture
def kubelet(joined_kubelet):
    """With the sysctls of a kernel that no distribution has changed."""
    joined_kubelet.guest.sysctl("kernel.perf_event_paranoid", 2)
    joined_kubelet.guest.sysctl("kernel.yama.ptrace_scope", 0)
    yield joined_kubelet
    joined_kubelet.remove_pods()
