"""Which engine each level of privilege gets, on a kernel whose settings are ours to change."""

import re

import pytest

import slr
from test_event_engines import NO_PYTHON, in_function, names_of, total

pytestmark = pytest.mark.parallel

USER = 1000


def recorded(guest, sidelight, condition, *options, prefix=(), **who):
    """The recording once it meets the condition, and our messages."""
    recorder = guest.start(*prefix, sidelight, "record", "-o", "out.slr", "-r", 50, *options, **who)
    guest.await_recording(recorder, "out.slr", condition)
    errors = recorder.interrupt().stderr
    recording = guest.recording("out.slr")
    guest.run("rm", "out.slr")
    return recording, errors


def engine_of(recording):
    return recording.events_of("start")[0].attributes["engine"]


def notes_of(recording):
    return {it.attributes["kind"] for it in recording.events_of("note")}


def has_whole_stacks(recording):
    def is_whole(sample):
        kernel = names_of(sample, slr.KERNEL)
        return (
            in_function("touch")(sample)
            and names_of(sample, slr.NATIVE)
            and "handle_mm_fault" in kernel
        )

    return total(recording, is_whole) >= 5


def has_native(recording):
    return total(recording, lambda it: in_function("touch")(it) and names_of(it, slr.NATIVE)) >= 5


def test_root_gets_bpf_for_every_program_on_the_machine(guest, sidelight):
    guest.started("into_kernel.py", "faults", user=USER)
    shell = guest.start("sh", "-c", "while :; do :; done", talks=False)

    def has_both(recording):
        of_shell = total(
            recording, lambda it: it.labels["pid"] == str(shell.pid) and len(it.stack) > 3
        )
        return has_whole_stacks(recording) and of_shell >= 5

    recording, _ = recorded(guest, sidelight, has_both, "--all", "--kernel")
    assert engine_of(recording) == "bpf"


def test_sys_ptrace_and_perf_without_bpf_give_every_kind_of_frame(guest, sidelight):
    guest.sysctl("kernel.perf_event_paranoid", -1)
    job = guest.started("into_kernel.py", "faults", user=USER)
    only_ptrace = ["setpriv", "--bounding-set", "-all,+sys_ptrace,+dac_override"]
    recording, errors = recorded(
        guest, sidelight, has_whole_stacks, "-p", job.pid, "--kernel", prefix=only_ptrace
    )
    assert (engine_of(recording), notes_of(recording), "warning" in errors) == (
        "perf",
        set(),
        False,
    )

    refused = guest.run(
        *only_ptrace, sidelight, "record", "--engine", "bpf", "-p", job.pid, status=1
    )
    assert re.search("cannot use the bpf engine: .*BPF", refused.stderr)


def test_hidden_kernel_addresses_give_one_unnamed_frame(guest, sidelight):
    guest.sysctl("kernel.kptr_restrict", 2)
    job = guest.started("into_kernel.py", "faults")
    recording, _ = recorded(
        guest, sidelight, notes_of, "-p", job.pid, "--kernel", "--engine", "perf"
    )
    assert notes_of(recording) == {"kernel_symbols"}
    assert {names_of(it, slr.KERNEL) for it in recording.samples} - {()} == {("<kernel>",)}


def test_perf_in_user_space_only(guest, sidelight):
    guest.sysctl("kernel.perf_event_paranoid", 2)
    job = guest.started("into_kernel.py", "faults", user=USER)
    recording, errors = recorded(guest, sidelight, has_native, "-p", job.pid, "--kernel", user=USER)
    assert engine_of(recording) == "ptrace"
    assert re.search("there are no kernel frames.*perf_event_paranoid=2", errors)

    options = ["-p", job.pid, "-n", "-e", "page-faults"]
    recording, errors = recorded(
        guest, sidelight, lambda it: len(it.samples) > 5, *options, user=USER
    )
    assert (engine_of(recording), "user space only" in errors) == ("perf", True)
    assert {(it.labels["event"], it.names[0]) for it in recording.samples} == {
        ("page-faults:u", NO_PYTHON)
    }

    refused = guest.run(sidelight, "record", "-e", "cs", "-p", job.pid, user=USER, status=1)
    assert re.search("cannot sample context-switches.*perf_event_paranoid=2", refused.stderr)


def test_run_without_perf_has_python_frames_and_never_traces(guest, sidelight):
    guest.sysctl("kernel.perf_event_paranoid", 3)
    code = "import time\nend = time.thread_time() + 0.3\nwhile time.thread_time() < end: pass"
    result = guest.run(sidelight, "run", "-o", "out", "--", "python3", "-c", code, user=USER)
    recording = guest.recording("out/profile.slr")
    assert (engine_of(recording), "warning" in result.stderr) == ("preempt", False)
    assert {frame.kind for it in recording.samples for frame in it.stack} <= {
        slr.PYTHON,
        slr.MARKER,
    }
    assert ("<module>",) in recording.stacks()

    refused = guest.run(
        sidelight, "record", "-e", "faults", "--", "touch", "ran", user=USER, status=1
    )
    assert re.search("cannot sample events: .*perf_event_paranoid=3", refused.stderr)
    guest.run("test", "-e", "ran", status=1)


def test_running_out_of_locked_memory_degrades_with_a_message(guest, sidelight):
    guest.sysctl("kernel.perf_event_paranoid", 1)
    guest.sysctl("kernel.perf_event_mlock_kb", 0)
    job = guest.started("into_kernel.py", "faults", user=USER)
    recording, errors = recorded(
        guest,
        sidelight,
        lambda it: notes_of(it) and total(it, in_function("touch")) >= 5,
        *("-p", job.pid, "-n"),
        prefix=["prlimit", "--memlock=0"],
        user=USER,
    )
    assert "events_not_opened" in notes_of(recording)
    assert "locked memory; raise" in errors


def test_a_rate_that_the_kernel_would_throttle_is_left_to_ticks(guest, sidelight):
    guest.sysctl("kernel.perf_event_max_sample_rate", 90)
    job = guest.started("spin.py")
    recording, _ = recorded(guest, sidelight, lambda it: it.samples, "-p", job.pid)
    assert engine_of(recording) == "preempt"
    refused = guest.run(sidelight, "record", "-e", "faults", "-p", job.pid, status=1)
    assert "perf_event_max_sample_rate is 90; give a --rate" in refused.stderr
