"""The `bpf` and `perf` engines: one stack from Python to the kernel, taken at the job's events."""

import json
import os
import re
import resource
import signal
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import slr
from harness import TARGETS, Job, Recorder, call, count, record_until, started, state_of, wait_for

pytestmark = pytest.mark.parametrize("engine", ["bpf", "perf"])

NO_PYTHON = "<Python frames missing>"
EVENT = 1


def names_of(sample, kind):
    return tuple(frame.name for frame in sample.stack if frame.kind == kind)


def total(recording, test):
    return sum(sample.count for sample in recording.samples if test(sample))


def in_function(name):
    return lambda sample: name in names_of(sample, slr.PYTHON)


def cpu_time(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks) / slr.SECOND


@pytest.mark.sanitized
def test_one_stack_from_python_to_the_kernel(sidelight, one_python, tmp_path, engine):
    def is_fault(sample):
        return "handle_mm_fault" in names_of(sample, slr.KERNEL) and in_function("touch")(sample)

    with started(one_python, "into_kernel.py", "faults") as job:
        options = ["-p", job.pid, "--kernel", "-r", 500, "--engine", engine]
        recording = record_until(sidelight, tmp_path, lambda it: total(it, is_fault) > 50, *options)
    assert recording.events_of("start")[0].attributes["engine"] == engine
    for sample in filter(is_fault, recording.samples):
        kinds = "".join(str(frame.kind) for frame in sample.stack)
        assert re.fullmatch(f"{slr.PYTHON}{{3}}{slr.NATIVE}+{slr.KERNEL}+", kinds), sample.names
    raw = call(sidelight, "report", tmp_path / "growing.slr", "-f", "raw").stdout
    assert re.search(r";touch \(into_kernel.py:\d+\);.*;asm_exc_page_fault_\[k\];", raw)


def test_no_impossible_stack(sidelight, python, tmp_path, engine):
    def found(recording):
        """By chain and by kind of frame, which system call the frames name."""
        triples = Counter()
        for sample in recording.samples:
            for kind in (slr.NATIVE, slr.KERNEL):
                for name in re.findall("getppid|uname", " ".join(names_of(sample, kind)))[:1]:
                    triples[names_of(sample, slr.PYTHON)[-1:], kind, name] += sample.count
        return {key: n for key, n in triples.items() if key[0]}

    expected = {
        ((chain,), kind, name)
        for chain, name in (("a", "getppid"), ("b", "uname"))
        for kind in (slr.NATIVE, slr.KERNEL)
    }
    with started(python, "into_kernel.py", "chains") as job:
        options = ["-p", job.pid, "--kernel", "-r", 3000, "--engine", engine]
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: count(it) > 1000 and expected <= set(found(it)),
            *options,
        )
    assert set(found(recording)) == expected


def test_new_threads_in_forked_children_in_another_pid_namespace(
    sidelight, one_python, program, tmp_path, engine
):
    def whole(recording, name):
        return total(recording, lambda it: in_function(name)(it) and names_of(it, slr.KERNEL))

    unshare = [program("unshare"), "--user", "--pid", "--fork", "--kill-child"]
    with Job(*unshare, one_python, TARGETS / "into_kernel.py", "forks") as job:
        job.hear()
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: min(whole(it, "in_thread"), whole(it, "in_child")) > 100,
            *("-p", job.pid, "-s", "--kernel", "-r", 500, "--engine", engine),
        )
    burning = {names_of(it, slr.PYTHON)[-3:] for it in recording.samples if "burn" in it.names}
    run = "Thread.run" if one_python.minor >= (3, 11) else "run"
    assert burning == {(run, "in_thread", "burn"), ("forks", "in_child", "burn")}


def test_samples_add_up_to_the_cpu_time(sidelight, one_python, tmp_path, engine):
    with (
        started(one_python, "into_kernel.py", "faults") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-r", 1000, "--engine", engine) as recorder,
    ):
        # Long enough for the ticks to slow down.
        recorder.until(lambda so_far: count(so_far) > 1500)
        recording = recorder.finish()
    used = [it.value for it in recording.counters if it.name == "cpu_ns"][-1] / slr.MILLISECOND
    # The timer also runs while a hypervisor has the CPU, which the kernel does not charge.
    assert 0.85 < (count(recording) + recording.lost().total()) / used < 1.5
    assert all(it.weight == it.count * slr.MILLISECOND for it in recording.samples)
    times = [(it.time, it.time + it.duration) for it in recording.samples]
    assert all(one[1] <= other[0] for one, other in pairwise(times))


def test_threads_that_live_for_less_than_a_period_are_seen(sidelight, one_python, tmp_path, engine):
    with started(one_python, "into_kernel.py", "short_threads") as job:
        options = ["-p", job.pid, "-r", 200, "--engine", engine]
        recording = record_until(
            sidelight, tmp_path, lambda it: total(it, in_function("brief")) >= 30, *options
        )
    assert len({it.labels["tid"] for it in recording.samples if "brief" in it.names}) >= 25


def test_a_stack_too_deep_for_an_interrupt_goes_to_ticks_and_back(
    sidelight, one_python, tmp_path, engine
):
    def has_come_back(recording):
        deep = [it.time for it in recording.samples if it.names.count("descend") == 3001]
        later = [it for it in recording.samples if deep and it.time > deep[0]]
        return any(in_function("lasting")(it) and names_of(it, slr.KERNEL) for it in later)

    with started(one_python, "into_kernel.py", "tides") as job:
        options = ["-p", job.pid, "--kernel", "--engine", engine]
        recording = record_until(sidelight, tmp_path, has_come_back, *options)
    assert not any("<truncated>" in names for names in recording.stacks())


def weights(recording, event, function):
    chosen = [it for it in recording.samples if it.labels.get("event") == event]
    assert all(it.metric == EVENT for it in chosen)
    return sum(it.weight for it in chosen if in_function(function)(it))


@pytest.mark.sanitized
def test_several_events_at_once(sidelight, one_python, tmp_path, engine):
    def has_every_event():
        asked.append(job.ask(500))
        so_far = recorder.so_far()
        has_time = any(it.metric == 0 for it in so_far.samples)
        return has_time and weights(so_far, "context-switches", "nap")

    asked = []
    options = ["-e", "faults,cs", "-e", "cpu-clock", "--period", 10, "--kernel", "--engine", engine]
    with (
        started(one_python, "into_kernel.py", "on_request") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, *options) as recorder,
    ):
        wait_for(has_every_event)
        job.ask(20000)
        job.ask(1)
        recording = recorder.finish()
    faults = [it for it in recording.samples if it.labels.get("event") == "page-faults"]
    assert {it.weight for it in faults} == {10}
    assert 20000 <= 10 * (len(faults) + recording.lost().total()) < 25000 + 1000 * len(asked)
    in_touch = weights(recording, "page-faults", "touch")
    assert in_touch > (18000 if engine == "bpf" else 0)
    assert weights(recording, "page-faults", "nap") < 100
    asleep = [it for it in recording.samples if in_function("nap")(it) and it.metric == EVENT]
    assert any("schedule" in " ".join(names_of(it, slr.KERNEL)) for it in asleep)

    view = call(sidelight, "report", recorder.path, "--view", "page-faults", "-f", "json").stdout
    assert json.loads(view)["view"]["samples"] == 10 * len(faults)


def test_an_event_alone_at_a_rate(sidelight, one_python, tmp_path, engine):
    with started(one_python, "into_kernel.py", "faults") as job:
        options = ["-p", job.pid, "-e", "page-faults", "--engine", engine]
        recording = record_until(
            sidelight,
            tmp_path,
            lambda it: len(it.samples) > 100 and it.samples[-1].weight > 10,
            *options,
        )
        raw = call(sidelight, "record", *options, "-d", 1, "-f", "raw", "-o", "-").stdout
    assert {it.metric for it in recording.samples} == {EVENT}
    assert re.search(r";touch \(into_kernel.py:\d+\) \d{3,}$", raw, re.MULTILINE)


def test_a_hardware_event_is_sampled_or_refused_before_the_launch(sidelight, tmp_path, engine):
    stat = json.loads(
        call(sidelight, "stat", "-j", "-e", "cycles", "-p", os.getpid(), "-d", 0.01).stdout
    )
    has_counter = "not_supported" not in json.dumps(stat)
    work = "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done; touch ran"
    command = [
        "record",
        "-n",
        "-e",
        "cycles",
        "--engine",
        engine,
        "-o",
        "out.slr",
        "--",
        "sh",
        "-c",
        work,
    ]
    result = call(sidelight, *command, status=0 if has_counter else 1, cwd=tmp_path)
    assert (tmp_path / "ran").exists() == has_counter
    if has_counter:
        assert {it.labels["event"] for it in slr.read(tmp_path / "out.slr").samples} == {"cycles"}
    else:
        assert "has no such counter; use cpu-clock" in result.stderr


def test_a_full_ring_costs_samples_and_not_the_run(sidelight, one_python, tmp_path, engine):
    with (
        started(one_python, "into_kernel.py", "faults") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "-n", "-r", 5000, "--engine", engine) as ours,
    ):
        ours.until(lambda so_far: count(so_far) > 100)
        ours.send_signal(signal.SIGSTOP)
        wait_for(lambda: state_of(ours.pid) == "T")
        end = cpu_time(job.pid) + 1.5
        wait_for(lambda: cpu_time(job.pid) > end, "the ring to fill")
        ours.send_signal(signal.SIGCONT)
        ours.until(lambda so_far: so_far.lost()["ring_full"])
        since = max(it.time for it in ours.so_far().samples)
        ours.until(
            lambda so_far: total(so_far, lambda it: it.time > since and "touch" in it.names) > 50
        )
        assert not any("<unknown>" in names for names in ours.finish().stacks())


def test_running_out_of_descriptors_degrades_with_a_message(
    sidelight, one_python, tmp_path, engine
):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    def threads(recording):
        return {it.labels["tid"] for it in recording.samples if "digest" in " ".join(it.names)}

    options = ["-n", "-r", 200, "--engine", engine]
    with (
        started(one_python, "into_kernel.py", "crowd", 60) as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, *options, preexec_fn=few_files) as recorder,
    ):
        recorder.until(lambda so_far: len(threads(so_far)) > 25 and so_far.events_of("note"))
        recording = recorder.finish()
        assert "ran out of descriptors" in recorder.stderr.read().decode()
    assert "events_not_opened" in {it.attributes["kind"] for it in recording.events_of("note")}


def test_dump_has_every_kind_of_frame_and_stops_nothing(
    sidelight, one_python, program, tmp_path, engine
):
    trace = [program("strace"), "-f", "-o", tmp_path / "trace", "-e", "ptrace", sidelight]

    def dumped(job):
        text = call(*trace, "dump", "--kernel", "--engine", engine, "-p", job.pid).stdout
        assert "PTRACE_SEIZE" not in (tmp_path / "trace").read_text()
        return text

    with started(one_python, "into_kernel.py", "faults") as job:
        wait_for(lambda: re.search(r"(?s)handle_mm_fault.*\n    touch \(into_kernel", dumped(job)))
    with started(one_python, "into_kernel.py", "on_request") as job:
        job.await_sleep()
        text = dumped(job)
    assert "on_request (into_kernel" in text
    assert os.geteuid() != 0 or re.search(r"(?s)pipe_read.*vfs_read.*on_request", text)


def test_run_has_native_and_kernel_frames_unasked(sidelight, one_python, tmp_path, engine):
    code = "import os, time\ndef work():\n while time.thread_time() < 0.7: os.urandom(9999)\nwork()"
    options = ["--engine", engine] if engine == "perf" else []
    result = call(sidelight, "run", *options, "-o", tmp_path, "--", one_python, "-c", code)
    assert result.stderr.count("\n") == 1
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["engine"], summary["hot"][0]["function"]) == (engine, "work")
    assert summary["hot_native"][0]["file"] == "[kernel]"
    text = call(sidelight, "report", tmp_path).stdout
    assert re.search(r"Function\n.* work \(.*\n(?s:.*)Hottest native.*\n.*\n.*_\[k\]\n", text)
    recording = slr.read(tmp_path)
    assert total(recording, lambda it: "work" in it.names and names_of(it, slr.KERNEL)) > 10
