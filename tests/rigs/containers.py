"""The `node` fixture: real runc containers, on a machine of their own as far as pids go.

    job = node.job(one_python, Security(uid=1000, gid=1000))
    node.sidecar(job, Security(capabilities={"SYS_PTRACE"})).call("dump", "-p", job.inner_pid)
    node.call("dump", "-p", job.node_pid)

A job's root has an interpreter in /opt/python and a package in /app. A sidecar's has only
/sidelight, and an empty /out that is `sidecar.out` to the test. Everything ends with the test.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from harness import PATIENCE, TARGETS, Job, call, children_of, recorded_so_far, wait_for

# What docker and containerd give a container unless told otherwise.
DEFAULT_CAPABILITIES = frozenset(
    "CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP "  # noqa: SIM905
    "NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE".split()
)
RUNTIME_DEFAULT = "RuntimeDefault"
FIRST_MAPPED_ID = 100000
TILL = "/app/shop/till.py"


@dataclass(frozen=True)
class Security:
    """As in a pod's securityContext. Only root's capabilities take effect, as under containerd."""

    uid: int = 0
    gid: int = 0
    capabilities: frozenset = frozenset()
    seccomp: tuple | str = ()  # The system calls to deny, or RUNTIME_DEFAULT.
    seccomp_action: str = "SCMP_ACT_ERRNO"
    own_users: bool = False  # A user namespace, whose root is FIRST_MAPPED_ID.
    shares_pids: bool = True  # Of a sidecar.
    own_cgroups: bool = True  # Of a sidecar: a cgroup namespace.
    memory_limit: int = 0  # In bytes, with no swap.

    def __post_init__(self):
        object.__setattr__(self, "capabilities", frozenset(self.capabilities))

    def denied_calls(self):
        """Of the default profile, only the two rules that concern us are here."""
        if self.seccomp != RUNTIME_DEFAULT:
            return list(self.seccomp)
        keys = {"perf_event_open": "PERFMON", "bpf": "BPF"}
        return [name for name, key in keys.items() if not self.capabilities & {key, "SYS_ADMIN"}]


USER = Security(uid=1000, gid=1000)
KUBECTL_DEBUG = Security(
    capabilities=DEFAULT_CAPABILITIES | {"SYS_PTRACE"}, seccomp=RUNTIME_DEFAULT
)


def bind(source, destination, mode="ro"):
    return {"destination": destination, "source": str(source), "options": ["rbind", mode]}


def proc(*options):
    return {"destination": "/proc", "type": "proc", "source": "proc", "options": options}


CGROUPS = {"destination": "/sys/fs/cgroup", "type": "cgroup", "options": ["ro"]}


def configuration(name, root, security, command, mounts, namespaces, env):
    names = [f"CAP_{capability}" for capability in sorted(security.capabilities)]
    # A relative path is below the cgroup that we are in.
    linux = {"cgroupsPath": name, "namespaces": [{"type": "mount"}, *namespaces]}
    if denied := security.denied_calls():
        rule = {"names": denied, "action": security.seccomp_action}
        linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}
    if security.memory_limit:
        linux["resources"] = {"memory": dict.fromkeys(("limit", "swap"), security.memory_limit)}
    if security.own_users:
        linux["namespaces"].append({"type": "user"})
        ids = [{"containerID": 0, "hostID": FIRST_MAPPED_ID, "size": 65536}]
        linux |= {"uidMappings": ids, "gidMappings": ids}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root)},
        "mounts": [{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}, *mounts],
        "process": {
            "cwd": "/",
            "args": [str(word) for word in command],
            "env": [f"{key}={value}" for key, value in env.items()],
            "user": {"uid": security.uid, "gid": security.gid},
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), names),
        },
        "linux": linux,
    }


class Container(Job):
    """Its first process, which talks in lines through runc."""

    def __init__(self, node, name, command, **options):
        super().__init__(*command, **options)
        self.node, self.id = node, name

    def pids(self):
        """As the tests, the node and the container itself know the process."""
        path = self.node.folder / self.id / "pid"
        on_node = wait_for(lambda: path.exists() and path.read_text(), "the container to start")
        for pid in children_of(children_of(self.pid)[0]):
            if (ids := ids_of(pid))[1] == int(on_node):
                return ids[0], ids[1], ids[-1]
        raise AssertionError("the container has ended")

    def interrupt(self):
        subprocess.run(self.node.runc("kill", self.id, "INT"), check=True)
        return self.wait(PATIENCE)


def ids_of(pid, tid=None):
    """A thread's id in each PID namespace, from the tests' own inwards."""
    status = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text()
    return [int(word) for word in status.partition("NSpid:")[2].splitlines()[0].split()]


class Sidecar:
    """Each command gets a new container."""

    def __init__(self, node, job, security, proc_options):
        self.node, self.security, self.out = node, security, node.new_folder(0o777)
        self.mounts = [proc(*proc_options), bind(self.out, "/out", "rw")]
        self.namespaces = [*[{"type": "cgroup"}] * security.own_cgroups, {"type": "pid"}]
        if security.shares_pids and job:
            self.namespaces[-1]["path"] = f"/proc/{job.node_pid}/ns/pid"
        elif security.shares_pids:
            self.namespaces.pop()
            if security.own_users:
                self.mounts[0] = bind("/proc", "/proc", "rw")  # It may not mount the node's anew.

    def prepare(self, arguments):
        root, command = self.node.sidecar_root, ["/sidelight", *arguments]
        return self.node.prepare(root, self.security, command, self.mounts, self.namespaces, {})

    def call(self, *arguments, status=0):
        return call(*self.prepare(arguments)[1], status=status)

    def start(self, *arguments):
        return self.node.start(*self.prepare(arguments), stderr=subprocess.PIPE)

    def await_recording(self, recorder, condition, name="job.slr"):
        """Waits until what that container has written to /out/NAME meets the condition."""

        def met():
            assert recorder.poll() is None, recorder.stderr.read()
            return condition(recorded_so_far(self.out / name))

        wait_for(met, "samples")


class Node:
    """A PID and mount namespace, in which nothing is in sight but what the test starts."""

    def __init__(self, stack, sidelight, folder):
        self.stack, self.folder = stack, folder
        self.sidecar_root = self.new_root("out")
        self.sidelight = Path(shutil.copy(sidelight, self.sidecar_root / "sidelight"))
        unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        holder = stack.enter_context(Job(*unshare, "sh", "-c", "echo ready; read line"))
        holder.hear()
        self.enter = ["nsenter", f"--target={children_of(holder.pid)[0]}", "--mount", "--pid"]
        stack.callback(self.remove_containers)

    def runc(self, *arguments):
        return [*self.enter, "runc", "--root", self.folder / "state", *arguments]

    def remove_containers(self):
        """Those that still run. Only runc knows their cgroups."""
        for state in self.folder.glob("state/*"):
            subprocess.run(self.runc("delete", "--force", state.name), capture_output=True)

    def new_folder(self, mode=0o755):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(mode)
        return folder

    def new_root(self, *folders):
        root = self.new_folder()
        for name in ("dev", "proc", "sys/fs/cgroup", *folders):
            (root / name).mkdir(parents=True)
        return root

    def prepare(self, root, security, command, mounts, namespaces, env):
        """Returns a new container's id, and the command that runs it."""
        name = secrets.token_hex(32)
        (bundle := self.folder / name).mkdir()
        wanted = configuration(name, root, security, command, mounts, namespaces, env)
        (bundle / "config.json").write_text(json.dumps(wanted))
        return name, self.runc("run", "--bundle", bundle, "--pid-file", bundle / "pid", name)

    def start(self, name, command, **options):
        container = self.stack.enter_context(Container(self, name, command, **options))
        self.stack.callback(self.remove_containers)
        return container

    def call(self, *arguments, status=0, prefix=()):
        """Runs the executable on the node, outside any container."""
        return call(*self.enter, *prefix, self.sidelight, *arguments, status=status)

    def job_root(self):
        """The host lends the C library. /app is not on the host, nor in a sidecar."""
        root = self.new_root("usr", "opt/python", "app/shop")
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "app/shop/__init__.py").touch()
        shutil.copy(TARGETS / "contained.py", root / TILL.lstrip("/"))
        return root

    def job(self, python, security=USER, *, root=None, env=None, beside=None, mounts=(CGROUPS,)):
        """Runs tests/targets/contained.py, in a new PID namespace or `beside` a container."""
        path = Path(python).resolve()
        mounts = [proc(), bind("/usr", "/usr"), bind(path.parents[1], "/opt/python"), *mounts]
        pids = {"path": f"/proc/{beside.pids()[1]}/ns/pid"} if beside else {}
        namespaces = [{"type": "cgroup"}, {"type": "pid", **pids}]
        command = [f"/opt/python/bin/{path.name}", "-B", TILL]
        env = {"LD_LIBRARY_PATH": "/opt/python/lib", **(env or {})}
        root = root or self.job_root()
        job = self.start(*self.prepare(root, security, command, mounts, namespaces, env))
        job.threads = json.loads(job.hear())
        job.host_pid, job.node_pid, job.inner_pid = job.pids()
        return job

    def sidecar(self, job, security, *, proc_options=(), **changes):
        """It shares the job's PID namespace or, if `job` is None, the node's."""
        return Sidecar(self, job, replace(security, **changes), proc_options)


def setting(name, default):
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else default


@pytest.fixture
def node(sidelight, program):
    program("runc")
    if os.geteuid() != 0:
        pytest.skip("containers need root")
    if setting("yama/ptrace_scope", 0) > 0 or setting("perf_event_paranoid", 2) > 2:
        pytest.skip("containers are tested without Yama, and with perf_event_paranoid at most 2")
    # Not tmp_path, which other users cannot enter.
    with (
        tempfile.TemporaryDirectory(prefix="sidelight-") as folder,
        contextlib.ExitStack() as stack,
    ):
        os.chmod(folder, 0o755)
        yield Node(stack, sidelight, Path(folder))
