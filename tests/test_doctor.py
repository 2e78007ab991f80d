"""doctor on this machine, refusals that need no container, and borrowed privilege."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from doctors import MEANS, assert_same_diagnosis, causes, consult, means_of, permitted
from harness import PATIENCE, TARGETS, Job, call, started, wait_for

pytestmark = pytest.mark.parallel

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture
def job(one_python):
    with started(one_python, "waiting.py") as job:
        job.await_sleep()
        yield job


@pytest.fixture
def public(sidelight):
    """A copy of the executable that every user can run, in a folder that every user can write."""
    if os.geteuid() != 0:
        pytest.skip("changing users needs root")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(shutil.copy(sidelight, folder))


@pytest.mark.sanitized
def test_the_json(sidelight, job, one_python):
    report = consult(partial(call, sidelight), "-p", job.pid)
    assert list(report) == ["schema", "can_profile", "system", "search", "targets"]
    assert report["schema"] == 1 and report["can_profile"]
    assert report["search"] == {"found": True, "problem": None, "causes": [], "fixes": []}
    system = report["system"]
    assert (system["uid"], system["gid"]) == (os.getuid(), os.getgid())
    assert system["kernel"] == os.uname().release
    assert len(system["sysctls"]) == 4
    for name, value in system["sysctls"].items():
        path = Path("/proc/sys", *name.split("."))
        assert value == (int(path.read_text()) if path.exists() else None)

    (target,) = report["targets"]
    means = target.pop("means")
    assert target.pop("command").endswith("waiting.py")
    assert target.pop("runtime").startswith("python {}.{}.".format(*one_python.minor))
    assert target == {
        "pid": job.pid,
        "stand_in": False,
        "can_profile": True,
        "problem": None,
        "records": ["python_frames", "native_frames"]
        + ["kernel_frames"] * means["perf_kernel"]["permitted"],
    }
    assert list(means) == MEANS
    for verdict in means.values():
        assert list(verdict) == ["permitted", "purpose", "detail", "causes", "fixes"]


@pytest.mark.sanitized
def test_what_cannot_be_profiled_for_other_reasons(sidelight, job, old_python):
    doctor = partial(call, sidelight)
    with Job("cat") as cat, Job(old_python, "-u", "-c", "print('ready'); input()") as old:
        old.hear()
        report = consult(doctor, "-p", job.pid, "-p", cat.pid, "-p", old.pid)
        good, not_python, too_old = sorted(report["targets"], key=lambda it: it["pid"] != job.pid)
        assert not report["can_profile"] and good["can_profile"]
        assert "not CPython" in not_python["problem"] and not_python["records"] == []
        assert not_python["means"]["memory"]["permitted"]
        assert "3.8" in too_old["problem"]

    unused = int(Path("/proc/sys/kernel/pid_max").read_text()) + 1
    report = consult(doctor, "-p", unused)
    assert not report["can_profile"] and "no such process" in report["search"]["problem"]
    assert "--pid" in call(sidelight, "doctor", "-p", "many", status=2).stderr


@pytest.mark.sanitized
def test_a_launched_command(sidelight, one_python):
    with Job(sidelight, "doctor", "--json", "--", one_python, "-c", "input(); exit(3)") as doctor:
        (target,) = json.loads("".join(iter(doctor.hear, "}")) + "}")["targets"]
        assert target["can_profile"] and target["command"].endswith("exit(3)")
        doctor.tell()
        assert doctor.wait(PATIENCE) == 3


def switches(pid):
    statuses = [path.read_text() for path in sorted(Path(f"/proc/{pid}/task").glob("*/status"))]
    return [re.findall(r"ctxt_switches:\s*(\d+)", status) for status in statuses]


def test_the_job_is_never_woken_traced_or_signalled(sidelight, job, program, tmp_path):
    before = switches(job.pid)
    calls = (
        "ptrace,kill,tgkill,pidfd_send_signal,perf_event_open,bpf,openat,ioctl,process_vm_writev"
    )
    tracing = [program("strace"), "-o", tmp_path / "calls", "-e", calls, sidelight]
    means = means_of(partial(call, *tracing), "-p", job.pid)
    assert switches(job.pid) == before

    made = (tmp_path / "calls").read_text()
    (seized,) = re.findall(r"^ptrace\(PTRACE_SEIZE, (\d+)", made, re.MULTILINE)
    assert means["ptrace"]["permitted"] and int(seized) != job.pid
    assert re.findall(
        r"^(?:ptrace|\w*kill|pidfd_send\w*|process_vm\w*)\(.*?\d+", made, re.MULTILINE
    ) == [
        f"ptrace(PTRACE_SEIZE, {seized}",
        f"kill({seized}",
    ]
    events = re.findall(r"^perf_event_open\((.*)}, (-?\d+), ", made, re.MULTILINE)
    assert {int(pid) for _, pid in events} == {0, job.pid}
    assert all("disabled=1" in attributes for attributes, _ in events)
    assert re.findall(r"^bpf\((\w+)", made, re.MULTILINE) == ["BPF_PROG_LOAD"]
    assert not re.search("PERF_EVENT_IOC|O_WRONLY|O_RDWR", made)


def test_a_read_that_never_returns_ends_with_a_message(sidelight, one_python):
    with started(one_python, "stuck.py", "unreadable", "at-once") as job:
        if job.greeting != "ready":
            pytest.skip("userfaultfd is not permitted")
        job.tell()
        result = wait_for(
            lambda: (it := call(sidelight, "doctor", "-p", job.pid, status=None)).returncode and it
        )
        assert "gave up after a read was blocked" in result.stderr and job.poll() is None


def test_a_debugger_keeps_the_job(sidelight, job, program):
    def tracer():
        status = Path(f"/proc/{job.pid}/status").read_text()
        return int(re.search(r"TracerPid:\s*(\d+)", status)[1])

    with Job(program("strace"), "-qq", "-o", os.devnull, "-p", job.pid) as debugger:
        wait_for(tracer, "the debugger")
        means = means_of(partial(call, sidelight), "-p", job.pid)
        assert tracer() == debugger.pid
        debugger.send_signal(signal.SIGINT)
        debugger.wait(PATIENCE)
    assert means["memory"]["permitted"] and causes(means["ptrace"]) == {"traced"}
    assert str(debugger.pid) in means["ptrace"]["causes"][0]["text"]
    assert [fix["text"] for fix in means["ptrace"]["fixes"]] == ["detach the tracer"]
    assert "ptrace" in permitted(means_of(partial(call, sidelight), "-p", job.pid))


@pytest.mark.sanitized
def test_the_screen_says_all_that_the_json_does(public, job):
    doctor = partial(call, public, **AS_NOBODY)
    means = means_of(doctor, "-p", job.pid)
    screen = doctor("doctor", "-p", job.pid, status=1).stdout
    assert "\x1b" not in screen
    assert max(len(it) for it in screen.splitlines() if " " in it.strip()) <= 100
    assert "Nothing will be recorded" in screen
    flowing = " ".join(screen.split())
    for name, verdict in means.items():
        assert f"{name} {'permitted' if verdict['permitted'] else 'refused'} for" in flowing
        assert all(part["text"] in flowing for part in verdict["causes"] + verdict["fixes"])
        snippets = [value for fix in verdict["fixes"][:1] for value in fix.values() if value]
        assert all(snippet in flowing for snippet in snippets)
    assert flowing.endswith(f"To record Python frames, {means['memory']['fixes'][0]['text']}.")


@pytest.mark.sanitized
def test_jobs_that_fare_alike_share_a_table_and_cannot_drive_the_terminal(
    sidelight, job, one_python
):
    ours, theirs = pty.openpty()
    with started(one_python, "waiting.py", "\x1b]0;title\x07") as other:
        command = [sidelight, "doctor", "-p", job.pid, "-p", other.pid]
        with Job(
            *command, stdout=theirs, env={**os.environ, "TERM": "xterm", "NO_COLOR": ""}
        ) as it:
            os.close(theirs)
            screen = b""
            with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
                while True:
                    screen += os.read(ours, 4096)
            assert it.wait(PATIENCE) == 0
    os.close(ours)
    assert screen.count(b"Process ") == 2 and screen.count(b"Python frames will be recorded") == 1
    assert b"\x1b[32mpermitted" in screen and b"\x1b]" not in screen


def test_run_gives_the_diagnosis_in_its_findings(public):
    # A process that has changed its user is not dumpable until it calls exec.
    code = "import os, sys; os.setuid(1000); print('ready', flush=True); sys.stdin.read()"
    limited = ["setpriv", "--bounding-set=-sys_ptrace", public]
    folder = public.parent / "out"
    with Job(*limited, "run", "-o", folder, "--", "/usr/bin/python3", "-c", code) as run:
        run.hear()
        summary = partial(call, public, "report", "-f", "json", folder / "profile.slr", status=None)
        wait_for(lambda: "permission denied" in summary().stdout, "the refusal")
        run.stdin.close()
        assert run.wait(PATIENCE) == 0
    findings = [it["text"] for it in json.loads((folder / "summary.json").read_text())["findings"]]
    (finding,) = [text for text in findings if "permission denied" in text]
    assert "uid is 1000 and ours is 0" in finding and "not dumpable" in finding
    assert "add the SYS_PTRACE capability" in finding


@pytest.mark.parametrize("which", ["above", "below", "missing"])
def test_a_proc_that_is_not_ours_is_refused(public, one_python, which):
    """In each case there is a pid 1 to mistake for another."""
    below = 'unshare --pid --fork mount -t proc proc /proc && exec "$@"'
    prefix = {
        "above": ["--pid", "--fork"],
        "below": ["--mount", "sh", "-c", below, "sh"],
        "missing": ["--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"],
    }[which]
    ours = partial(call, "unshare", "--pid", "--fork", "--mount-proc", "unshare", *prefix, public)
    report = consult(ours, "-p", 1)
    assert causes(report["search"]) == {"no_proc" if which == "missing" else "foreign_proc"}
    assert report["targets"] == [] and not consult(ours)["can_profile"]
    for command in ("dump", "top", "record"):
        refused = ours(command, "-p", 1, status=1, cwd=public.parent)
        assert_same_diagnosis(refused.stderr, report["search"])
    ran = ours("run", "-o", public.parent / "out", "--", one_python, "-c", "exit(7)", status=7)
    assert report["search"]["causes"][0]["text"] in ran.stderr


@pytest.mark.parametrize(
    ("grant", "words"),
    [
        (["chmod", "u+s"], "setuid"),
        (["chmod", "g+s"], "setgid"),
        (["setcap", "cap_sys_ptrace+ep"], "with file capabilities"),
        (["setcap", "cap_sys_ptrace+p"], "with file capabilities"),
    ],
    ids=["setuid", "setgid", "effective", "permitted"],
)
def test_privilege_from_the_file_is_refused(public, job, program, grant, words):
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip("the folder for temporary files is mounted nosuid")
    public.parent.chmod(0o770)  # Nobody else on this machine gets to the file meanwhile.
    os.chown(public.parent, 0, NOBODY)
    subprocess.run([program(grant[0]), *grant[1:], public], check=True)
    for command in (["dump", "-p", job.pid], ["run", "--", "touch", "ran"], ["--version"]):
        refused = call(public, *command, status=1, cwd=public.parent, **AS_NOBODY)
        assert refused.stdout == "" and refused.stderr.count("\n") == 1
        assert f"refusing to run {words}: " in refused.stderr
    assert list(public.parent.iterdir()) == [public]
    call(public, "dump", "-p", job.pid)  # Root borrows nothing.

    undoing = re.search(r"`(.*) FILE`", refused.stderr)[1].split()
    subprocess.run([program(undoing[0]), *undoing[1:], public], check=True)
    call(public, "--version", **AS_NOBODY)


def test_an_ambient_capability_is_a_gift_and_is_used(public, job):
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    gift = ["--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"]
    assert "waiting.py" in call("setpriv", *user, *gift, public, "dump", "-p", job.pid).stdout


def test_the_refusal_of_a_process_whose_uids_differ(public):
    code = "import os; os.setresuid(1000, 2000, 3000); print('ready', flush=True); input()"
    with Job("/usr/bin/python3", "-c", code, group=1000) as mixed:
        mixed.hear()
        memory = means_of(partial(call, public, user=2000, group=1000), "-p", mixed.pid)["memory"]
    assert "uids differ (1000, 2000, 3000)" in memory["causes"][0]["text"]
    (fix,) = memory["fixes"]
    assert fix["text"].startswith("run as root"), "no user is all three"


def test_the_owner_of_a_user_namespace_reads_what_is_in_it(public):
    script = shutil.copy(TARGETS / "waiting.py", public.parent)
    with Job(
        "unshare", "--map-root-user", "/usr/bin/python3", "-u", script, **AS_NOBODY
    ) as rootless:
        rootless.hear()
        owner = means_of(partial(call, public, **AS_NOBODY), "-p", rootless.pid)
        beside = partial(call, "unshare", "--map-root-user", public, **AS_NOBODY)
        assert causes(means_of(beside, "-p", rootless.pid)["memory"]) == {"user_namespace"}
    assert {"memory", "ptrace"} <= permitted(owner)
