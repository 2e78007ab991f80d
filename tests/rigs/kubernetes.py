"""The `kubernetes` fixture: a real kube-apiserver and etcd, in namespaces of their own.

    kubernetes.create(pod, "restricted")
    kubernetes.kubectl("get", "pods", "-n", "restricted")

There is no kubelet, scheduler or controller, so pods are checked and stored, and never run. The
namespaces `privileged`, `baseline` and `restricted` enforce the Pod Security level of that name.
"""

import json
import os
import secrets
import subprocess

import pytest

from harness import Job, call, children_of, wait_for
from interpreters import CACHE

PROGRAMS = CACHE / "rigs/kubernetes"
LEVELS = ("privileged", "baseline", "restricted")
SERVER = "https://127.0.0.1:6443"
# `kubectl exec` then reaches the stand-in of pods.py as WebSocket, and not SPDY.
FOR_STAND_IN = "--feature-gates=TranslateStreamCloseWebsocketRequests=false"
START = f"""
set -e
ip link set lo up
openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 \\
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 &
echo started
exec kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \\
    --advertise-address=127.0.0.1 --secure-port=6443 --endpoint-reconciler-type=none \\
    --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \\
    --allow-privileged=true --service-account-key-file=accounts.key \\
    --service-account-signing-key-file=accounts.key --service-account-issuer={SERVER} \\
    --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount "$@" >&2
"""


def configuration(folder, token):
    cluster = {"server": SERVER, "certificate-authority": str(folder / "certs/apiserver.crt")}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "rig", "cluster": cluster}],
        "users": [{"name": "rig", "user": {"token": token}}],
        "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        "current-context": "rig",
    }


class Kubernetes:
    def __init__(self, servers, environment):
        self.servers, self.environment = servers, environment
        servers.hear()
        self.enter = ["--target", *children_of(servers.pid), "--net"]

    def run(self, *command, **options):
        """As harness.call, for any program. It can reach the server, and has KUBECONFIG."""
        return call("nsenter", *self.enter, *command, env=self.environment, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def send(self, manifest, *options, status=0):
        arguments = ["create", "--filename=-", "--output=json", *options]
        return self.kubectl(*arguments, input=json.dumps(manifest), stdin=None, status=status)

    def create(self, manifest, namespace, *options):
        """Gives the object as it was stored. Check that: some wrong values are just dropped."""
        return json.loads(self.send(manifest, f"--namespace={namespace}", *options).stdout)

    def refusal(self, manifest, namespace):
        return self.send(manifest, f"--namespace={namespace}", status=1).stderr

    def prepare(self, log):
        def is_ready():
            assert self.servers.poll() is None, log.read_text()[-3000:]
            return b"Serving securely" in log.read_bytes() and not (
                self.kubectl("get", "--raw=/readyz", status=None).returncode
            )

        wait_for(is_ready, "kube-apiserver")
        key = "pod-security.kubernetes.io/enforce"
        kind = {"apiVersion": "v1", "kind": "Namespace"}
        items = [{**kind, "metadata": {"name": it, "labels": {key: it}}} for it in LEVELS]
        self.send({"apiVersion": "v1", "kind": "List", "items": items})


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, program, pytestconfig):
    """One for each file of tests: an idle server still takes CPU time from those that follow."""
    if not PROGRAMS.is_dir():
        pytest.skip("there is no kube-apiserver; scripts/rigs.sh fetches conda-forge's")
    unshare = [program("unshare"), "--net", "--pid", "--fork", "--kill-child"]
    if os.geteuid() or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("the Kubernetes rig needs root, and namespaces of its own")
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "config").write_text(json.dumps(configuration(folder, token)))
    path = f"{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin"
    environment = {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(folder / "config")}
    command = ["setpriv", "--pdeathsig", "KILL", *unshare, "sh", "-c", START, "servers"]
    command += [] if pytestconfig.getoption("--kubelet") else [FOR_STAND_IN]
    with (
        (folder / "log").open("wb") as log,
        Job(*command, cwd=folder, env=environment, stderr=log) as servers,
    ):
        cluster = Kubernetes(servers, environment)
        cluster.prepare(folder / "log")
        yield cluster
