"""The `bpf` and `perf` engines on arm64, whose registers and kernel entries are their own."""

import re

import pytest

import slr
from test_arm64 import LIBRARY, SIGNED
from test_event_engines import NO_PYTHON, in_function, names_of, total
from test_native import shape, shapes

pytestmark = [pytest.mark.parallel, pytest.mark.parametrize("engine", ["bpf", "perf"])]

CALLS = {"a": "getppid", "b": "uname"}


def kinds(sample):
    return "".join(str(frame.kind) for frame in sample.stack)


def test_one_stack_from_python_to_the_kernel_and_none_impossible(arm64, engine):
    def calls_in(sample, kind):
        return set(re.findall("getppid|uname", " ".join(names_of(sample, kind))))

    def in_a_call(recording):
        return [
            sample
            for sample in recording.samples
            if names_of(sample, slr.PYTHON)
            and calls_in(sample, slr.NATIVE)
            and "el0_svc" in names_of(sample, slr.KERNEL)
        ]

    def enough(so_far):
        found = in_a_call(so_far)
        chains = {sample.names[2] for sample in found}
        return len(found) >= 40 and len(chains) > 1 and any(calls_in(s, slr.KERNEL) for s in found)

    job = arm64.started("into_kernel.py", "chains")
    recording = arm64.record_until(enough, "-p", job.pid, "--kernel", "-r", 200, "--engine", engine)
    assert recording.events_of("start")[0].attributes["engine"] == engine
    for sample in in_a_call(recording):
        assert re.fullmatch(f"{slr.PYTHON}{{3}}{slr.NATIVE}+{slr.KERNEL}+", kinds(sample))
        assert names_of(sample, slr.KERNEL)[0] == "el0t_64_sync"
        assert calls_in(sample, slr.NATIVE) | calls_in(sample, slr.KERNEL) == {
            CALLS[sample.names[2]]
        }


def test_signed_frames_below_a_signals_handler(arm64, arm64_built, engine):
    in_c = ("c:interrupted", "c:handler", "c:stay")
    whole = ("<module>", "interrupted", *in_c)
    library = arm64_built("layers.so", *LIBRARY, SIGNED)
    job = arm64.started("layers.py", library, "interrupted", "spin")
    options = ["-p", job.pid, "--native", "--engine", engine]
    recording = arm64.record_until(lambda so_far: shapes(so_far)[whole] >= 20, *options)
    found = {shape(sample.stack) for sample in recording.samples if "stay" in sample.names}
    assert found <= {whole, (NO_PYTHON, *in_c)}


def test_page_faults(arm64, engine):
    job = arm64.started("into_kernel.py", "faults")
    options = ["-p", job.pid, "--native", "-e", "page-faults", "--engine", engine]
    recording = arm64.record_until(lambda it: total(it, in_function("touch")) >= 10, *options)
    for sample in filter(in_function("touch"), recording.samples):
        assert sample.labels["event"] == "page-faults"
        assert re.fullmatch(f"{slr.PYTHON}{{3}}{slr.NATIVE}+", kinds(sample)), sample.names
