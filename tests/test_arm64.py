"""The cross-built executable, under an arm64 kernel and on Debian's arm64 Python."""

import json
import re
import subprocess

import pytest

import slr
from dumps import names, variables
from harness import TARGETS, count, wait_for
from reports import convert, hostile_job
from test_dump_locals import VALUES
from test_native import IN_C, MISSING, shape
from test_stacks import ENGINES, assert_none_impossible, by_leaf, last_stacks, seen
from test_stat import check, guest_result, guest_stat, rise, sources
from test_waits import reasons

pytestmark = pytest.mark.parallel

LAYERS = [TARGETS / "layers.c", "-fomit-frame-pointer", "-pthread"]
LIBRARY = [*LAYERS, "-shared", "-fPIC"]
SIGNED = "-mbranch-protection=standard"


def dump(arm64, *arguments):
    return json.loads(arm64.run(arm64.sidelight, "dump", "--json", *arguments).stdout)


def samples_in(arm64, job, leaf, *options, enough=30):
    """Those with that frame, once there are enough."""

    def there(recording):
        return [sample for sample in recording.samples if leaf in shape(sample.stack)]

    options = ["-p", job.pid, "--native", "--idle", *options]
    return there(arm64.record_until(lambda it: sum(s.count for s in there(it)) >= enough, *options))


def test_it_is_static_and_for_arm64(arm64_sidelight, program):
    headers = subprocess.check_output([program("readelf"), "-hld", arm64_sidelight], text=True)
    assert "AArch64" in headers and "INTERP" not in headers and "NEEDED" not in headers


def test_stacks_are_those_that_python_sees(arm64):
    job = arm64.started("parked.py")
    for engine in ENGINES:
        told = json.loads(job.ask("move"))
        dumped = {
            thread["thread_name"]: [
                [frame["name"], frame["filename"], frame["line"]]
                for frame in reversed(thread["frames"])
            ]
            for thread in dump(arm64, "-p", job.pid, "--engine", engine)
        }
        assert told.items() <= dumped.items()
        recording = arm64.record_until(count, "-p", job.pid, "--idle", "--engine", engine)
        assert told.items() <= last_stacks(recording).items()


def test_threads_their_ids_and_the_gil(arm64, arm64_built):
    """After a fork that Python has not seen, only the C library's record has the thread's id."""
    forking = arm64_built("fork.so", TARGETS / "fork_on_signal.c", "-shared", "-fPIC")
    job = arm64.started("portable.py", "forked", env={"LD_PRELOAD": str(forking)})
    ids = json.loads(job.greeting)
    assert ids["MainThread"] != job.pid

    def enough(so_far):
        return all(seen(so_far, name, slr.RUNNING) >= 30 for name in ("spin", "draw_without_gil"))

    for engine in ENGINES:
        recording = arm64.record_until(enough, "-p", ids["MainThread"], "-i", "--engine", engine)
        assert {s.labels["thread"]: int(s.labels["tid"]) for s in recording.samples} == ids
        states = by_leaf(recording)
        assert states["spin"][True, True] > 3 * states["spin"][True, False]
        assert states["draw_without_gil"][True, False] > 3 * states["draw_without_gil"][True, True]


def test_no_impossible_stack(arm64):
    job = arm64.started("two_chains.py", "uneven")
    options = ["-p", job.pid, "-r", 200, "--engine", "preempt"]
    assert_none_impossible(arm64.record_until(lambda so_far: count(so_far) >= 400, *options))


def test_locals(arm64):
    job = arm64.started("variables.py")
    (thread,) = dump(arm64, "-p", job.pid, "-l")
    assert VALUES.items() <= variables(thread, "values").items()


@pytest.mark.parametrize(
    ("way", "activity", "expected"),
    [
        ("sandwich", "spin", ("c:outer", "c:middle", "inside", *IN_C)),
        ("sandwich", "sleep", ("c:outer", "c:middle", "inside", *IN_C)),
        ("aligned", "spin", ("c:aligned", *IN_C)),
        ("interrupted", "spin", ("c:interrupted", "c:handler", "c:stay")),
        ("interrupted", "sleep", ("c:interrupted", "c:handler", "c:stay")),
    ],
)
def test_native_frames_with_signed_return_addresses(arm64, arm64_built, way, activity, expected):
    job = arm64.started("layers.py", arm64_built("layers.so", *LIBRARY, SIGNED), way, activity)
    samples = samples_in(arm64, job, "c:stay", "--engine", "ptrace")
    assert {shape(sample.stack) for sample in samples} == {("<module>", way, *expected)}


def test_the_guest_signs_pointers(arm64):
    assert " paca " in arm64.read("/proc/cpuinfo")


def test_the_vdso(arm64, arm64_built):
    job = arm64.started("layers.py", arm64_built("layers.so", *LIBRARY), "vdso", "spin")
    samples = samples_in(arm64, job, "c:tell_time", "--engine", "ptrace", enough=100)
    assert {shape(it.stack) for it in samples} == {("<module>", "vdso", "c:tell_time")}
    assert any(it.names[-1] == "__kernel_clock_gettime" for it in samples)


def test_the_plt(arm64, arm64_built, program, tmp_path):
    """The stub's slot is made to point at the stub, which then spins."""
    library = arm64_built("layers.so", *LIBRARY)
    objdump = [program("aarch64-linux-gnu-objdump"), "-d", tmp_path / "layers.so"]
    code = subprocess.check_output(objdump, text=True)
    stub, outer = (re.search(rf"(\w+) <{name}>:", code)[1] for name in ("sleep@plt", "outer"))
    slots = subprocess.check_output([program("readelf"), "-rW", tmp_path / "layers.so"], text=True)
    slot = re.search(r"(?m)^(\w+) .*JUMP_SLOT.* sleep@", slots)[1]
    script = f"""if True:
        from ctypes import *
        outer = CDLL("{library}").outer
        base = cast(outer, c_void_p).value - 0x{outer}
        c_void_p.from_address(base + 0x{slot}).value = base + 0x{stub}
        print(flush=True)
        outer(None)"""
    job = arm64.start(arm64.python, "-c", script)
    job.hear()
    last = samples_in(arm64, job, "c:stay", "--engine", "ptrace")[-1]
    assert (shape(last.stack), last.names[-1]) == (("<module>", *IN_C), "sleep@plt")


def test_a_vdso_whose_functions_have_frames(arm64, arm64_built):
    def depths(recording):
        return {sum(it.module == "[vdso]" for it in s.stack) for s in recording.samples}

    job = arm64.start(arm64_built("grafted", TARGETS / "grafted.c", SIGNED))
    job.hear()
    options = ["-p", job.pid, "-n", "-r", 300, "--engine", "ptrace"]
    recording = arm64.record_until(lambda it: count(it) > 300 and depths(it) >= {1, 2, 3}, *options)
    stacks = [s.names for s in recording.samples if any(it.module for it in s.stack)]
    assert all(stack[0] == "_start" and "main" in stack for stack in stacks)
    assert max(depths(recording)) == 3


def test_pythons_own_sleepers_reach_the_root(arm64):
    job = arm64.started("waiting.py")

    def asleep():
        threads = dump(arm64, "-p", job.pid, "--native", "--plumbing")
        return not any(thread["active"] for thread in threads) and threads

    threads = wait_for(asleep, "sleep")
    assert [MISSING in names(thread) for thread in threads] == [False] * 3
    assert all("_PyEval_EvalFrameDefault" in names(thread) for thread in threads)


def test_why_threads_wait(arm64):
    job = arm64.started("sleepers.py")
    expected = {name: name for name in ("futex", "recvfrom", "write")}
    expected.update(epoll="epoll_pwait", MainThread="read")
    wait_for(lambda: {t["thread_name"]: t["wait"] for t in dump(arm64, "-p", job.pid)} == expected)
    job = arm64.started("sleepers.py", "gil")
    arm64.record_until(lambda so_far: reasons(so_far)["GIL"] >= 10, "-p", job.pid, "--idle")


def test_run(arm64):
    code = "import time\ndef work():\n    while time.process_time() < end: sum(range(9999))\n"
    code += "end = time.process_time() + 1\nwork()\nexit(3)"
    arm64.run(arm64.sidelight, "run", "-o", "out", "--", arm64.python, "-Ic", code, status=3)
    summary = json.loads(arm64.read("out/summary.json"))
    assert summary["outcome"]["exit_code"] == 3
    assert re.fullmatch(r"python 3\.\d+\.\d+", summary["processes"][0]["runtime"])
    assert any("work" in stack for stack in arm64.recording("out/profile.slr").stacks(slr.RUNNING))
    assert "work" in arm64.read("out/report.html")


def test_a_recording_reads_the_same_on_both_processors(arm64, sidelight):
    writer = hostile_job()
    expected = {form: convert(sidelight, writer, "-f", form) for form in ("json", "html", "pprof")}
    arm64.write("in.slr", bytes(writer.data))
    for form, data in expected.items():
        arm64.run(arm64.sidelight, "report", "in.slr", "-f", form, "-o", "out")
        assert arm64.read_bytes("out") == data


def test_stat(arm64):
    job = arm64.started("counted.py")
    before = job.ask()
    stat = guest_stat(arm64, arm64.sidelight, "-p", job.pid)
    after = job.ask("work")
    result = guest_result(arm64, stat)
    assert sources(result) == ["perf all"] * 4
    check(result, rise(before, after, "self"))


def test_doctor_finds_every_means_open_to_root(arm64):
    job = arm64.started("spin.py", cgroup=arm64.cgroup("job"))
    said = arm64.run(arm64.sidelight, "doctor", "--json", "-p", job.pid).stdout
    (target,) = json.loads(said)["targets"]
    assert [name for name, it in target["means"].items() if not it["permitted"]] == []
