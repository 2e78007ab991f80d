"""`kubectl sidelight`, through the real kubectl and kube-apiserver, on pods that run in runc."""

import contextlib
import itertools
import json
import re
import shlex
import signal
from pathlib import Path

import pytest

import slr
from harness import PATIENCE, call, children_of, state_of, wait_for
from interpreters import ROOT
from rigs.containers import Security
from rigs.pods import RESTRICTED, pods_streamed_to
from test_top import rows, terminal  # noqa: F401

pytestmark = pytest.mark.parallel

USER = {**RESTRICTED, "runAsUser": 1000, "runAsGroup": 2000}
AS_ROOT = {
    "runAsUser": 0,
    "runAsNonRoot": False,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
}
WEB = {"app": "web"}


def as_root(*added):
    return {**AS_ROOT, "capabilities": {"drop": ["ALL"], "add": list(added)}}


def contexts(pods, pod):
    return [it["securityContext"] for it in pods.added(pod)]


def web_pod(pods, name):
    return pods.start(name, "restricted", security=USER, labels=WEB)


def runs(pods):
    """The calls of the executable so far: the pod, and the arguments."""
    return [(it[0], it[2][1:]) for it in pods.executed if "--gathered" in it[2]]


def processes_in(pod):
    found = {}
    for entry in Path(f"/proc/{pod.job.host_pid}/root/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found[int(entry.name)] = (entry / "comm").read_text().strip()
    return found


def await_job_alone(pod):
    """Not even a zombie is left: this job, as pid 1, collects none."""
    wait_for(lambda: list(processes_in(pod)) == [1], "the other processes to go")


def await_round_of_keeper(pod):
    """It looks for our executable between one `sleep` and the next."""
    sleeps = set()

    def has_slept_twice():
        sleeps.update(pid for pid, name in processes_in(pod).items() if name == "sleep")
        return len(sleeps) > 1

    wait_for(has_slept_twice, "the keeper")


@pytest.fixture
def plugin(sidelight, tmp_path):
    """With no cluster, and no kubectl."""
    (tmp_path / "kubectl-sidelight").symlink_to(sidelight)
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path)}}
    return lambda *words, status: call(
        tmp_path / "kubectl-sidelight", *words, status=status, **options
    )


def test_help_gives_the_letters_to_kubectl(plugin):
    overview = plugin("--help", status=0).stdout
    assert re.findall(r"^  (\w+)  ", overview, re.MULTILINE) == ["record", "dump", "top", "doctor"]
    for command in ("record", "dump", "top", "doctor"):
        text = plugin(command, "--help", status=0).stdout
        assert text.startswith(f"Usage: kubectl sidelight {command} ")
        assert max(map(len, text.splitlines())) <= 80
        letters = re.findall(r"^  -(\w), --([\w-]+)", text, re.MULTILINE)
        assert len(dict(letters)) == len(letters)
        assert {("n", "namespace"), ("c", "container"), ("l", "selector")} <= set(letters)
        assert not re.search("--(core|slurm-job|alloc|gathered)", text)
    assert "\n      --locals " in plugin("help", "dump", status=0).stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "try `kubectl sidelight dump POD`"),
        ("run x", "`kubectl sidelight --help` lists them"),
        ("dump", "no pod was given"),
        ("dump --selector=", "no pod was given"),
        ("dump a -l b=c", "give one of them"),
        ("dump deploy/web", "give -l SELECTOR"),
        ("dump -- --server=x", "is not a pod's name"),
        ("dump a --zzz", "see `kubectl sidelight dump --help`"),
        ("-n dump record a -r fast", "--rate cannot be"),
        ("top a --delay soon", "--delay cannot be"),
        ("doctor a -p one", "--pid cannot be"),
        ("dump a --privilege all", "give one of auto, job, ptrace, perf, bpf"),
        ("dump a --parallel 0", "--parallel cannot be"),
        ("dump a --executable /etc/passwd", "is not a 64-bit Linux executable"),
        ("dump a --executable /bin/sh", "is not a static executable"),
    ],
)
def test_wrong_usage_is_found_before_any_call(plugin, words, said):
    assert said in plugin(*words.split(), status=2).stderr


def test_without_kubectl(plugin):
    assert "install kubectl, and put it on PATH" in plugin("dump", "a", status=1).stderr


@pytest.mark.parametrize("level", ["privileged", "baseline", "restricted"])
def test_each_level_gets_the_jobs_user_and_more_only_for_native_frames(pods, level):
    pod = pods.start("web", level, security=USER)
    done = pods.plugin("dump", "web", "-n", level)
    assert "ring_up" in done.stdout
    assert not done.stderr
    (stored,) = pods.added(pod)
    assert stored["securityContext"] == USER
    assert (stored["targetContainerName"], stored["image"]) == ("app", "python")
    assert stored["imagePullPolicy"] == "IfNotPresent"

    done = pods.plugin("-n", level, "dump", "pod/web", "--native", "--plumbing")
    assert "ring_up" in done.stdout
    assert re.search(r"libc\.so|start_thread", done.stdout)
    assert "keeper" not in done.stdout
    more = as_root("SYS_PTRACE", "DAC_OVERRIDE", "PERFMON", "BPF")
    assert contexts(pods, pod) == [USER, more if level == "privileged" else USER]
    assert ("does not admit PERFMON" in done.stderr) == (level != "privileged")
    pods.await_end(pod)
    await_job_alone(pod)


def test_the_user_is_found_where_the_spec_does_not_state_it(pods):
    dropped = pods.start("dropped", "baseline", labels=WEB, runs_as=Security(uid=999, gid=998))
    root = pods.start("root", "baseline", labels=WEB)
    assert pods.plugin("dump", "-n", "baseline", "-l", "app=web").stdout.count("ring_up") == 2
    assert contexts(pods, dropped) == [{**USER, "runAsUser": 999, "runAsGroup": 998}]
    assert contexts(pods, root) == [{**AS_ROOT, "runAsGroup": 0}]


def test_yama_takes_sys_ptrace_or_no_container_is_added(pods):
    pod = pods.start("web", "privileged", security=USER, yama=1)
    assert "ring_up" in pods.plugin("dump", "web", "-n", "privileged").stdout
    assert contexts(pods, pod) == [as_root("SYS_PTRACE", "DAC_OVERRIDE")]
    closed = pods.start("closed", "baseline", security=USER, yama=1)
    errors = pods.plugin("dump", "closed", "-n", "baseline", status=1).stderr
    assert "ptrace_scope is 1" in errors
    assert "`sidelight run`" in errors
    assert not pods.added(closed)


def test_a_job_without_a_shell_takes_another_image_and_its_user_is_learnt(pods):
    pod = pods.start("web", "restricted", image="distroless", security=RESTRICTED)
    assert "give --image" in pods.plugin("dump", "web", "-n", "restricted", status=1).stderr
    assert not pods.added(pod)
    assert "ring_up" in pods.plugin("dump", "web", "-n", "restricted", "--image=busybox").stdout
    assert [it["runAsUser"] for it in contexts(pods, pod)] == [65532, 4321]
    errors = pods.plugin("dump", "web", "-n", "restricted", "--image=typo", status=1).stderr
    assert "cannot pull the image (ErrImagePull: typo: not found); give --image" in errors


def test_a_policy_may_insist_on_a_read_only_root(pods):
    path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    rules = {
        "resourceRules": [{**rule, "resources": ["pods/ephemeralcontainers"]}],
        "objectSelector": {"matchLabels": {"root": "read-only"}},
    }
    check = "object.spec.ephemeralContainers.all(c, has(c.securityContext.readOnlyRootFilesystem))"
    named = {"metadata": {"name": "read-only"}}
    policy = {"matchConstraints": rules, "validations": [{"expression": check}]}
    pods.api("POST", f"{path}ies", {**named, "spec": policy})
    binding = {"policyName": "read-only", "validationActions": ["Deny"]}
    pods.api("POST", f"{path}ybindings", {**named, "spec": binding})
    more = {"security": USER, "labels": {"root": "read-only"}}
    pod = pods.start("web", "restricted", **more)
    pods.start("bare", "restricted", image="no-python", **more)

    dry = ("dump", "web", "-n", "restricted", "--dry-run")
    wait_for(lambda: "# Refused" in pods.plugin(*dry).stdout, "the policy to apply")
    done = pods.plugin("dump", "web", "bare", "-n", "restricted", status=1)
    assert "ring_up" in done.stdout
    assert contexts(pods, pod) == [{**USER, "readOnlyRootFilesystem": True}]
    assert re.search("pod bare .* no folder to write and run a file in", done.stderr), done.stderr


def test_pods_merge_and_those_that_fail_are_named(pods, tmp_path):
    good = [web_pod(pods, name) for name in ("web-a", "web-b")]
    pods.start("waits", "restricted", security=USER, labels=WEB, pending=True)
    odd = pods.start("odd", "restricted", security=USER, labels=WEB, machine="s390x")
    other = pods.start("other", "restricted", security=USER)
    path, hostile = tmp_path / "all.slr", "'\"; touch /tmp/x; $(id) `id` $$"
    words = ["record", "-n", "restricted", "-l", "app=web", "--idle", "-o", path]
    with pods.background(*words, "--label", f"note={hostile}") as plugin:
        wait_for(lambda: pods_streamed_to(plugin) == {"web-a", "web-b"}, "samples")
        plugin.send_signal(signal.SIGINT)
        errors = plugin.stderr.read().decode()
        assert plugin.wait(PATIENCE) == 1, errors
    assert re.search(r"pod waits .*not running \(Pending\)", errors)
    assert re.search('pod odd .*its node is "s390x"', errors)
    assert "from 2 of 4 pods" in errors
    assert not pods.added(odd)
    assert not pods.added(other)

    keys = ("pod", "namespace", "container_name", "container", "note")
    samples = [it for it in slr.read(path).samples if "ring_up" in it.names]
    assert {tuple(it.labels[key] for key in keys) for it in samples} == {
        (it.name, "restricted", "app", it.job.id, hostile) for it in good
    }
    shells = [it[2] for it in pods.executed if it[2][0] == "sh"]
    shells += [it["command"] + it["args"] for pod in good for it in pods.added(pod)]
    assert shells
    assert not any(text in word for it in shells for word in it for text in ("touch", "web"))
    for pod in good:
        pods.await_end(pod)
        await_job_alone(pod)


def test_a_wave_waits_for_its_slowest_pod_and_the_next_for_that_wave(pods, tmp_path):
    _, slow, _ = (web_pod(pods, name) for name in "abc")
    slow.is_silent = True
    words = ["record", "-n", "restricted", "-l", "app=web", "--parallel=2", "--timeout=300", "-i"]
    assert "give --parallel 3, or -d" in pods.plugin(*words, status=2, cwd=tmp_path).stderr
    with pods.background(*words, "-d", "0.3", "-o", tmp_path / "all.slr") as plugin:
        wait_for(lambda: any("is_whole" in it[2][2] for it in pods.executed), "an upload")
        wait_for(lambda: pods.added(slow), "its container")
        wait_for(lambda: not any(it.poll() is None for it in pods.processes), "the upload's end")
        assert not runs(pods)
        slow.is_silent = False
        assert plugin.wait(PATIENCE) == 0, plugin.stderr.read()
    order = [(it[0], "--gathered" in it[2]) for it in pods.executed]
    last_upload = max(i for i, it in enumerate(pods.executed) if it[0] == "b" and "cat" in it[2][2])
    assert last_upload < order.index(("a", True)) < order.index(("c", False))
    assert {it.labels["pod"] for it in slr.read(tmp_path / "all.slr").samples} == set("abc")


def test_nothing_is_left_when_we_are_killed(pods, tmp_path):
    pod = web_pod(pods, "web")
    with pods.background("record", "web", "-in", "restricted", "-o", tmp_path / "x.svg") as plugin:
        wait_for(lambda: pods_streamed_to(plugin), "samples")
        await_round_of_keeper(pod)
        (kubectl,) = children_of(plugin.pid)
        plugin.kill()
        wait_for(lambda: state_of(kubectl) in (None, "Z"), "kubectl's end")
    pods.await_end(pod)
    await_job_alone(pod)


def test_ctrl_c_ends_a_container_that_is_just_starting(pods):
    pod = pods.start("web", "restricted", security=USER)
    pod.is_silent = True
    with pods.background("dump", "web", "-n", "restricted", "--timeout=300") as plugin:
        wait_for(lambda: pods.added(pod), "its container")
        plugin.send_signal(signal.SIGINT)
        pod.is_silent = False
        assert plugin.wait(PATIENCE) == 1
        assert b"we were interrupted" in plugin.stderr.read()
    pods.await_end(pod)
    assert not runs(pods)


def test_a_container_that_nobody_comes_for_ends_by_itself(pods):
    pod = pods.start("web", "restricted", security=USER)
    pod.is_silent = True
    with pods.background("dump", "web", "-n", "restricted") as plugin:
        (stored,) = wait_for(lambda: pods.added(pod), "its container")
        plugin.kill()
    assert stored["args"] == ["120", "0"]
    pod.args, pod.is_silent = ["1", "0"], False
    pods.await_end(pod)


def test_one_container_of_a_shared_namespace_and_its_reuse(pods):
    pod = pods.start(
        "web",
        "restricted",
        security=USER,
        containers=["proxy", "app"],
        annotations={"kubectl.kubernetes.io/default-container": "app"},
        spec={"shareProcessNamespace": True},
    )

    def dumped(*words):
        threads = json.loads(pods.plugin("dump", "web", "-n", "restricted", "-j", *words).stdout)
        return {it["pid"] for it in threads}

    assert dumped("--keep=600") == dumped() == {pod.containers["app"].inner_pid}
    assert dumped("-c", "proxy") == {pod.containers["proxy"].inner_pid}
    assert [it["targetContainerName"] for it in pods.added(pod)] == ["app", "proxy"]
    errors = pods.plugin("dump", "web", "gone", "-n", "restricted", "-c", "db", status=1).stderr
    assert "give -c one of proxy, app" in errors
    assert re.search("pod gone .*there is no such pod", errors)


def test_the_executable_is_that_of_the_nodes_processor(pods, sidelight, tmp_path):
    pod = pods.start("web", "restricted", security=USER, machine="aarch64")
    words = ("dump", "web", "-n", "restricted", "--keep=600")
    assert "put it on PATH as sidelight-aarch64" in pods.plugin(*words, status=1).stderr
    assert not pods.added(pod)
    other = bytearray(sidelight.read_bytes()[:4096])
    other[18] = 183  # EM_AARCH64.
    (tmp_path / "sidelight-aarch64").write_bytes(other)
    pods.plugin(*words, status=1)
    (name,) = (it["name"] for it in pods.added(pod))
    keeper = pod.containers[name].pids()[0]
    assert Path(f"/proc/{keeper}/root/tmp/sidelight").read_bytes() == other


def test_the_documented_role_is_enough_and_each_missing_right_is_named(pods):
    pod = pods.start("web", "restricted", security=USER, labels=WEB)
    page = (ROOT / "docs/kubernetes.md").read_text()
    found = re.findall(r"resources: \[(.*)\]\n *verbs: \[(.*)\]", page)
    assert [it[0] for it in found] == ["pods", "pods/exec", "pods/ephemeralcontainers"]
    path = "/apis/rbac.authorization.k8s.io/v1/namespaces/restricted"
    words = ("dump", "-n", "restricted", "-l", "app=web", "--context=rig", "--as=ada")
    for number, (resource, verbs) in enumerate(found):
        said = pods.plugin(*words, status=1).stderr
        assert f"ask for a Role with {verbs.replace(', ', ' and ')} on {resource}\n" in said
        assert not pods.added(pod)
        named = {"metadata": {"name": f"role-{number}"}}
        rule = {"apiGroups": [""], "resources": [resource], "verbs": verbs.split(", ")}
        pods.api("POST", f"{path}/roles", {**named, "rules": [rule]})
        role = {"kind": "Role", "name": f"role-{number}"}
        binding = {"roleRef": role, "subjects": [{"kind": "User", "name": "ada"}]}
        pods.api("POST", f"{path}/rolebindings", {**named, **binding})
        name, _, part = resource.partition("/")
        asked = {"namespace": "restricted", "verb": "get", "resource": name, "subresource": part}
        review = {"spec": {"user": "ada", "resourceAttributes": asked}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda it=review, at=reviews: pods.api("POST", at, it)["status"]["allowed"])
    assert "ring_up" in pods.plugin(*words).stdout


def test_a_dry_run_shows_the_calls_and_changes_nothing(pods, tmp_path):
    pod = pods.start("web", "baseline", security=USER)
    before = pods.api("GET", pod.path)
    words = ("record", "web", "-n", "baseline", "--native", "--match", "it's", "--dry-run")
    text = pods.plugin(*words, "-o", tmp_path / "out.html").stdout
    assert (pods.api("GET", pod.path), pods.executed) == (before, [])
    assert not (tmp_path / "out.html").exists()
    assert text.count("# Refused\n") == 2
    assert "# Admitted: uid 1000 with no capabilities\n" in text
    shown = shlex.split(text, comments=True)
    verbs = [verb for word, verb in itertools.pairwise(shown) if word == "kubectl"]
    assert verbs == ["get", "exec", "patch", "patch", "patch", "get", "exec", "exec", "exec"]
    assert shown.count("--dry-run=server") == 3
    assert "--match=it's" in shown


def test_doctor_reports_on_each_pod(pods):
    pods.start("web", "restricted", security=USER, labels=WEB)
    text = pods.plugin("doctor", "web", "-n", "restricted").stdout
    assert text.startswith("Pod web, container app, seen by uid 1000 with no capabilities\n")
    assert re.search(r"memory +permitted", text)
    pods.start("closed", "restricted", security=USER, labels=WEB).job.ask("undumpable")
    pods.start("waits", "restricted", security=USER, labels=WEB, pending=True)
    done = pods.plugin("doctor", "-l", "app=web", "-n", "restricted", "--json", status=1)
    closed, waits, web = json.loads(done.stdout)
    assert (web["can_profile"], web["privilege"], web["problem"]) == (True, "job", None)
    assert web["doctor"]["system"]["uid"] == 1000
    assert not closed["can_profile"]
    assert not closed["doctor"]["can_profile"]
    assert (waits["doctor"], "Pending" in waits["problem"]) == (None, True)


def test_top_adds_the_pods_up_on_a_terminal(pods, terminal):  # noqa: F811
    both = [web_pod(pods, name) for name in ("a", "b")]
    settings = [f"{key}={value}" for key, value in pods.environment.items()]
    words = pods.words("top", "-n", "restricted", "-l", "app=web", "--idle", "--delay=0.3")
    terminal.type(f"{shlex.join(map(str, ['env', *settings, *words]))}; echo status $?", "Enter")

    def waiting(screen):
        """Each pod has one thread that is always there."""
        return "2 of 2 pods" in screen and any(
            row[1] > 150 and row[4].startswith("ring_up") for row in rows(screen)
        )

    assert "Threads: 4, Processes 2" in terminal.showing(waiting)
    terminal.type("l")
    terminal.showing("Function (filename:line)")
    terminal.type("q")
    assert "Function" not in terminal.showing("status 0")
    for pod in both:
        pods.await_end(pod)
