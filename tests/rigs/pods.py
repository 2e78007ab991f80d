"""The `pods` fixture: pods of the real kube-apiserver that run in runc containers.

    pod = pods.start("web", "restricted", security=RESTRICTED)
    pods.plugin("dump", "web", "-n", "restricted")

A stand-in does the kubelet's part: it starts each ephemeral container as its stored spec says,
reports its state, and serves `kubectl exec` to the API server. Images are named in IMAGES.
"""

import base64
import contextlib
import ctypes
import hashlib
import http.client
import http.server
import json
import re
import select
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

import slr
from harness import Job, call, parse_once, wait_for
from interpreters import CACHE
from rigs.containers import DEFAULT_CAPABILITIES, Security, bind, proc

CLONE_NEWNET = 0x40000000
WEBSOCKET_KEY = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
# The PATH and the user of each. All but BusyBox have the host's /usr.
IMAGES = {
    "python": ("/opt/python/bin:/sbin:/bin", 0),
    "no-python": ("/tools", 0),
    "distroless": ("/opt/python/bin", 4321),
    "busybox": ("/bin", 0),
}
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def security_of(container, pod):
    """As containerd reads it."""
    stated = {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}
    user = IMAGES[container["image"]][1]
    changes = stated.get("capabilities", {})
    dropped = DEFAULT_CAPABILITIES if "ALL" in changes.get("drop", []) else changes.get("drop", [])
    return Security(
        uid=stated.get("runAsUser", user),
        gid=stated.get("runAsGroup", 0 if "runAsUser" in stated else user),
        capabilities=DEFAULT_CAPABILITIES.difference(dropped).union(changes.get("add", [])),
        seccomp=stated.get("seccompProfile", {}).get("type", ()),
    )


def pods_streamed_to(plugin, function="ring_up"):
    """Those whose samples of that function have reached the scratch files of a running `record`."""
    assert plugin.poll() is None, plugin.stderr.read().decode()
    found = set()
    for path in Path(f"/proc/{plugin.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if path.is_file() and (data := path.read_bytes()).startswith(slr.HEADER):
                samples = parse_once(data).samples
                found.update(it.labels["pod"] for it in samples if function in it.names)
    return found


class Exec(http.server.BaseHTTPRequestHandler):
    """The kubelet's /exec, over WebSocket: each message starts with the number of its stream."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def send(self, stream, data):
        with self.turn, contextlib.suppress(OSError):
            self.wfile.write(struct.pack("!BBHB", 0x82, 126, len(data) + 1, stream) + data)

    def messages(self):
        parts = b""
        while len(head := self.rfile.read(2)) == 2 and (kind := head[0] & 15) != 8:
            size = head[1] & 127
            if size > 125:
                size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
            mask = int.from_bytes((self.rfile.read(4) * (size // 4 + 1))[:size], "big")
            data = (int.from_bytes(self.rfile.read(size), "big") ^ mask).to_bytes(size, "big")
            if kind == 9:
                with self.turn:
                    self.wfile.write(bytes([0x8A, size]) + data)
            elif kind < 8:
                parts += data
                if head[0] & 0x80:
                    yield parts
                    parts = b""

    def feed(self, process):
        """A connection that ends closes the input, and kills nothing."""
        with contextlib.suppress(OSError, ValueError), process.stdin:
            for message in self.messages():
                if message == b"\xff\x00":
                    process.stdin.close()
                elif not process.stdin.closed:
                    with contextlib.suppress(BrokenPipeError):
                        process.stdin.write(message[1:])
                        process.stdin.flush()

    def drain(self, stream, pipe):
        with pipe:
            while data := pipe.read1(32000):
                self.send(stream, data)

    def do_GET(self):
        url = urlsplit(self.path)
        query, name = parse_qs(url.query, keep_blank_values=True), url.path.split("/")[3:]
        process = self.server.pods.execute(*name, query["command"])
        key = self.headers["Sec-WebSocket-Key"].encode() + WEBSOCKET_KEY
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key).digest()).decode()
        )
        self.end_headers()
        self.turn, self.close_connection = threading.Lock(), True
        if "input" not in query:
            process.stdin.close()
        with ThreadPoolExecutor(2) as pool:
            pool.submit(self.feed, process)
            errors = pool.submit(self.drain, 2, process.stderr)
            self.drain(1, process.stdout)
            errors.result()
            status = {"status": "Success"}
            if code := process.wait():
                details = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
                status = {"status": "Failure", "reason": "NonZeroExitCode", "details": details}
            self.send(3, json.dumps(status).encode())
            with self.turn, contextlib.suppress(OSError):
                self.wfile.write(b"\x88\x02\x03\xe8")


class Pod:
    def __init__(self, name, namespace, machine):
        self.name, self.namespace, self.machine = name, namespace, machine
        self.path = f"namespaces/{namespace}/pods/{name}"
        self.containers, self.states = {}, {}
        self.yama = None  # What the probe is to find, since the host has none.
        self.is_silent = False  # Its node never starts an ephemeral container.
        self.args = None  # In place of an ephemeral container's own, to shorten a wait.


class Pods:
    def __init__(self, kubernetes, node, python, folder):
        self.kubernetes, self.node, self.python = kubernetes, node, python
        self.all, self.executed, self.processes, self.faults = {}, [], [], []
        self.home = Path(kubernetes.environment["HOME"])
        self.token = (self.home / "tokens.csv").read_text().split(",")[0]
        self.stopping = threading.Event()
        self.inside = ThreadPoolExecutor(1, initializer=self.enter_network)
        trust = ssl.create_default_context(cafile=self.home / "certs/apiserver.crt")
        self.client = http.client.HTTPSConnection("127.0.0.1", 6443, context=trust)
        (folder / "kubectl-sidelight").symlink_to(node.sidelight)
        path = f"{kubernetes.environment['PATH']}:{folder}"
        self.environment = {**kubernetes.environment, "PATH": path}

        self.server = self.inside.submit(
            http.server.ThreadingHTTPServer, ("127.0.0.1", 0), Exec
        ).result()
        secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        secure.load_cert_chain(self.home / "certs/apiserver.crt", self.home / "certs/apiserver.key")
        self.server.pods, self.front = self, Front(self.server, secure)
        self.node_name = f"node-{self.server.server_port}"
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.server_port}},
        }
        self.api("POST", "nodes", {"metadata": {"name": self.node_name}, "status": status})
        self.threads = [
            threading.Thread(target=self.server.serve_forever, args=[0.02]),
            threading.Thread(target=self.follow),
        ]
        for thread in self.threads:
            thread.start()

    def enter_network(self):
        with open(f"/proc/{self.kubernetes.enter[1]}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    def api(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        path = path if path.startswith("/") else f"/api/v1/{path}"

        def ask():
            self.client.request(method, path, body and json.dumps(body), headers)
            answer = self.client.getresponse()
            return answer.status, json.load(answer)

        status, found = self.inside.submit(ask).result()
        assert status < 300, found
        return found

    def stop(self):
        self.stopping.set()
        self.server.shutdown()
        for thread in self.threads:
            thread.join()
        self.server.server_close()
        for pod in self.all.values():
            self.api("DELETE", f"{pod.path}?gracePeriodSeconds=0")
        self.api("DELETE", f"nodes/{self.node_name}")
        self.client.close()
        self.inside.shutdown()
        assert not self.faults, self.faults[0]

    def root_of(self, image, pod):
        root = self.node.new_root("bin") if image == "busybox" else self.node.job_root()
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        tools = root / {"busybox": "bin", "no-python": "tools"}.get(image, "sbin")
        tools.mkdir(exist_ok=True)
        if image in ("busybox", "no-python"):
            shutil.copy(CACHE / "rigs/guest-amd64/busybox", tools)
            for name in ("sh", "sleep", "cat", "chmod", "wc", "uname"):
                (tools / name).symlink_to("busybox")
        elif pod.machine:
            (tools / "uname").write_text(f"#!/bin/sh\necho {pod.machine}\n")
            (tools / "uname").chmod(0o755)
        if pod.yama is not None:
            # No newline: a shell that reads the real one a byte at a time gets only the first.
            (root / "yama").write_text(str(pod.yama))
        return root

    def start(self, name, namespace, *, image="python", security=None, **more):
        """Each container runs tests/targets/contained.py. `more` may have `labels`, `annotations`,
        `containers` (their names), `spec`, `env`, `runs_as`, `machine`, `yama` and `pending`."""
        pod = Pod(name, namespace, more.get("machine"))
        pod.yama = more.get("yama")
        containers = [
            {"name": it, "image": image, "securityContext": security or {}}
            for it in more.get("containers", ["app"])
        ]
        spec = {"containers": containers, "nodeName": self.node_name, **more.get("spec", {})}
        metadata = {"name": name, **{it: more.get(it, {}) for it in ("labels", "annotations")}}
        stored = self.api(
            "POST", f"namespaces/{namespace}/pods", {"metadata": metadata, "spec": spec}
        )
        statuses = []
        for container in [] if more.get("pending") else containers:
            beside = spec.get("shareProcessNamespace") and next(iter(pod.containers.values()), None)
            job = pod.containers[container["name"]] = self.node.job(
                self.python,
                more.get("runs_as") or security_of(container, stored),
                root=self.root_of(image, pod),
                env={"PATH": IMAGES[image][0], **more.get("env", {})},
                beside=beside,
            )
            statuses.append(self.status(container, job, {"running": {}}))
        if statuses:
            pod.job = pod.containers[containers[0]["name"]]
            status = {"phase": "Running", "containerStatuses": statuses}
            self.api("PATCH", f"{pod.path}/status", {"status": status})
        self.all[name] = pod
        return pod

    def status(self, container, process, state):
        known = {"containerID": f"containerd://{process.id}"} if process else {}
        return {"name": container["name"], "image": container["image"], "state": state, **known}

    def launch(self, pod, stored, container):
        image, stated = container["image"], container["securityContext"]
        if image not in IMAGES:
            return {"waiting": {"reason": "ErrImagePull", "message": f"{image}: not found"}}
        security = security_of(container, stored)
        if stated.get("runAsNonRoot") and not security.uid:
            return {"waiting": {"reason": "CreateContainerConfigError", "message": "it is root"}}
        target = pod.containers[container["targetContainerName"]]
        mounts = [proc()]
        if image != "busybox":
            interpreter = Path(self.python).resolve().parents[1]
            mounts += [bind("/usr", "/usr"), bind(interpreter, "/opt/python")]
        namespaces = [
            {"type": "cgroup"},
            {"type": "pid", "path": f"/proc/{target.node_pid}/ns/pid"},
        ]
        words = [re.sub(r"\$\$", "$", it) for it in container["command"]]
        words += pod.args or container["args"]
        env = {"PATH": IMAGES[image][0], "LD_LIBRARY_PATH": "/opt/python/lib"}
        root = self.root_of(image, pod)
        name, command = self.node.prepare(root, security, words, mounts, namespaces, env)
        path = self.node.folder / name / "config.json"
        wanted = json.loads(path.read_text())
        wanted["root"]["readonly"] = stated.get("readOnlyRootFilesystem", False)
        wanted["mounts"][0]["options"] = ["mode=755"]
        path.write_text(json.dumps(wanted))
        process = pod.containers[container["name"]] = self.node.start(name, command)
        started = self.node.folder / name / "pid"
        wait_for(lambda: started.exists() or process.poll() is not None, "the container")
        return {"running": {}}

    def reconcile(self, pod):
        stored, before = self.api("GET", pod.path), dict(pod.states)
        statuses = []
        for container in [] if pod.is_silent else stored["spec"].get("ephemeralContainers", []):
            name = container["name"]
            if name not in pod.states:
                pod.states[name] = self.launch(pod, stored, container)
            process = pod.containers.get(name)
            if process and process.poll() is not None:
                pod.states[name] = {"terminated": {"exitCode": process.returncode}}
            statuses.append(self.status(container, process, pod.states[name]))
        if pod.states != before:
            status = {"ephemeralContainerStatuses": statuses}
            self.api("PATCH", f"{pod.path}/status", {"status": status})

    def follow(self):
        try:
            while not self.stopping.wait(0.1):
                for pod in list(self.all.values()):
                    self.reconcile(pod)
        except Exception:
            self.faults.append(traceback.format_exc())

    def execute(self, name, container, command):
        pod = self.all[name]
        self.executed.append((name, container, command))
        if pod.yama is not None:
            command = [it.replace("/proc/sys/kernel/yama/ptrace_scope", "/yama") for it in command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = self.node.runc("exec", pod.containers[container].id, *command)
        process = subprocess.Popen(words, **pipes)
        self.processes.append(process)
        return process

    def added(self, pod):
        """Its ephemeral containers, as the API server has stored them, oldest first."""
        return self.api("GET", pod.path)["spec"].get("ephemeralContainers", [])[::-1]

    def await_end(self, pod):
        """Waits until each of those has ended by itself, and checks that the job has not."""
        for container in self.added(pod):
            name = container["name"]
            state = wait_for(lambda it=name: pod.states.get(it, {}).get("terminated"), "its end")
            assert state == {"exitCode": 0}
        assert pod.job.ask("nothing")

    def words(self, *arguments):
        return ["nsenter", *self.kubernetes.enter, "kubectl", "sidelight", *arguments]

    def plugin(self, *arguments, **options):
        """As harness.call, for `kubectl sidelight`."""
        return call(*self.words(*arguments), **{"env": self.environment, **options})

    def background(self, *arguments):
        return Job(*self.words(*arguments), env=self.environment, stderr=subprocess.PIPE)


class Front:
    """Puts TLS before the server. Two threads may not share one SSL socket, so each connection
    has a single one that passes its plain bytes to and from a socket pair."""

    def __init__(self, server, context):
        self.accept, self.context = server.get_request, context
        server.get_request = self.get_request

    def get_request(self):
        outer, address = self.accept()
        inner, handlers = socket.socketpair()
        threading.Thread(target=self.relay, args=[outer, inner], daemon=True).start()
        return handlers, address

    def relay(self, outer, inner):
        with (
            contextlib.suppress(OSError),
            inner,
            self.context.wrap_socket(outer, server_side=True) as secure,
        ):
            while True:
                for source in select.select([secure, inner], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (inner if source is secure else secure).sendall(data)


@pytest.fixture
def pods(kubernetes, node, one_python, tmp_path):
    rig = Pods(kubernetes, node, one_python, tmp_path)
    yield rig
    rig.stop()
