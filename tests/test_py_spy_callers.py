"""The command lines of programs that call py-spy, with the executable under that name."""

import json
import os
import re
import signal
import sys

import pytest

from harness import PATIENCE, Job, call, started

CHAINS = "<module> (two_chains.py:"


@pytest.fixture(scope="module")
def alias(sidelight, tmp_path_factory):
    path = tmp_path_factory.mktemp("bin") / "py-spy"
    path.symlink_to(sidelight)
    return path


@pytest.fixture(scope="module")
def job(one_python):
    with started(one_python, "two_chains.py") as running:
        yield running


@pytest.mark.parametrize(
    ("form", "words", "start"),
    [
        ("flamegraph", "flamegraph data", "<?xml"),
        ("raw", "raw flamegraph data", CHAINS),
        ("speedscope", "speedscope file", '{"$schema"'),
    ],
)
def test_rays_record(alias, job, tmp_path, form, words, start):
    output = tmp_path / f"{form}_{job.pid}_cpu_profiling.svg"
    result = call(alias, "record", "-o", output, "-p", job.pid, "-d", "0.5", "-f", form)
    assert output.read_text().startswith(start)
    assert re.fullmatch(
        r"py-spy> Sampling process 100 times a second for 0.5 seconds. Press Control-C to exit.\n\n"
        rf"py-spy> Wrote {words} to '{output}'. Samples: \d+ Errors: \d+\n",
        result.stdout,
    )


def test_dask_pyspy_records_its_parent_until_interrupted(alias, one_python, tmp_path):
    worker = """
import os, signal, subprocess, sys, time
flags = "--subprocesses --function --gil --threads --idle --nonblocking".split()
spy = subprocess.Popen(
    [sys.argv[1], "record", "--pid", str(os.getpid()), "--output", "out.json", "--format",
     "speedscope", "--rate", "100", *flags], stdout=subprocess.PIPE, text=True)
spy.stdout.readline()
def task():
    end = time.process_time() + 0.3
    while time.process_time() < end: pass
task()
spy.send_signal(signal.SIGINT)
print(spy.stdout.read(), spy.wait())
"""
    said = call(one_python, "-c", worker, alias, cwd=tmp_path).stdout
    assert "Stopped sampling because Control-C pressed" in said
    assert said.endswith(" 0\n")
    profile = json.loads((tmp_path / "out.json").read_text())
    assert {"name": "task", "file": "<string>", "line": 8, "col": None} in profile["shared"][
        "frames"
    ]
    assert len(profile["profiles"]) == 1


def test_gprofilers_record(alias, job, tmp_path):
    flags = [
        "-r",
        "50",
        "-d",
        "1",
        "--nonblocking",
        "--format",
        "raw",
        "-F",
        "--full-filenames",
        "--gil",
    ]
    call(alias, "record", *flags, "--output", tmp_path / "out.col", "-p", job.pid)
    assert "/two_chains.py:1);main (" in (tmp_path / "out.col").read_text()


def test_prefixes_bundles_and_any_case(alias, job, tmp_path):
    call(
        alias, "r", f"-tip{job.pid}", "-d=0.1", "--format=RAW", "-o", tmp_path / "100%p", "ignored"
    )
    assert (tmp_path / "100%p").read_text().startswith(f"thread ({job.pid}): MainThread;{CHAINS}")


def test_the_extension_does_not_choose_the_format(alias, job, tmp_path):
    call(alias, "record", "-p", job.pid, "-d", "0.1", "-o", tmp_path / "out.json")
    assert (tmp_path / "out.json").read_text().startswith("<?xml")


@pytest.mark.max_python(3, 14)
def test_raw_lines_are_the_real_py_spys(alias, one_python, program, tmp_path):
    def stacks(executable, pid):
        call(
            executable,
            "record",
            "-p",
            pid,
            "-d",
            1,
            "-i",
            "-t",
            "-s",
            "-f",
            "raw",
            "-o",
            tmp_path / "out",
        )
        return {line.rpartition(" ")[0] for line in (tmp_path / "out").read_text().splitlines()}

    with started(one_python, "activities.py", "sleep", "sleep") as sleepers:
        sleepers.await_sleep()
        assert stacks(alias, sleepers.pid) == stacks(program("py-spy"), sleepers.pid)


@pytest.mark.parametrize("command", ["record", "dump"])
def test_the_errors_that_callers_match(alias, tmp_path, command):
    gone = call(alias, command, "-p", 2000000000, status=1, cwd=tmp_path).stderr
    assert gone.startswith(
        "Error: Failed to get process executable name. Check that the process is running."
    )
    with Job("cat") as other:
        foreign = call(alias, command, "-p", other.pid, status=1, cwd=tmp_path).stderr
    assert foreign.startswith("Error: Failed to find python version from target process")


def test_a_launched_commands_end_and_captured_output(alias, tmp_path):
    code = "import sys, time; time.sleep(0.2); print('said', sys.stdin.read()); sys.exit(3)"
    result = call(
        alias, "record", "--capture", "--", sys.executable, "-c", code, status=3, cwd=tmp_path
    )
    assert "Stopped sampling because process exited" in result.stdout
    assert result.stdout.endswith("said \n")
    assert len(list(tmp_path.glob(f"{os.path.basename(sys.executable)}-*.svg"))) == 1


def test_sigterm_writes_the_output_too(alias, job, tmp_path):
    with Job(alias, "record", "-p", job.pid, "-o", tmp_path / "out.svg") as spy:
        spy.hear()
        spy.send_signal(signal.SIGTERM)
        assert spy.wait(PATIENCE) == 0
    assert (tmp_path / "out.svg").exists()
