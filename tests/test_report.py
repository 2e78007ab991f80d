"""The `report` command: its inputs, outputs, options and refusals."""

import os
import pty
import resource
import subprocess

import pytest

import reports
import slr
from reports import FORMATS, complaint, run

pytestmark = pytest.mark.parallel


@pytest.fixture
def recording(tmp_path):
    return reports.training_job().save(tmp_path / "profile.slr")


def test_prints_text_by_default(sidelight, recording):
    done = run(sidelight, recording)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode().splitlines() == [
        "Job       python train.py",
        "Outcome   exited with status 0",
        "Duration  1.0 s",
        "Samples   200 kept, 3 lost (3 late)",
        "Engine    preempt, 100 samples a second",
        "Labels    host=node-3",
        "Note      Some threads were read.",
        "",
        "     PID    CPU time    Peak RSS  Command",
        "       7      990 ms    48.0 MiB  python train.py [python 3.12.3]",
        "       5           -           -  sh run.sh",
        "",
        "Hottest functions, of 100 samples on a CPU:",
        "    Self    Total   Samples  Function",
        "   40.0%    40.0%        40  Model.fit (train.py:20), most at line 22",
        "   40.0%    40.0%        40  decode (json/decoder.py:332), most at line 337",
        "   20.0%    60.0%        20  load (train.py:12), most at line 15",
        "    0.0%   100.0%         0  <module> (train.py:1)",
    ]


def test_a_folder_means_its_recording(sidelight, recording):
    assert run(sidelight, recording.parent).stdout == run(sidelight, recording).stdout != b""


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.svg", "flamegraph"),
        ("a.HTML", "html"),
        ("a.txt", "raw"),
        ("a.folded", "raw"),
        ("a.collapsed", "raw"),
        ("a.speedscope.json", "speedscope"),
        ("a.trace.json", "chrometrace"),
        ("a.json", "json"),
        ("a.pb.gz", "pprof"),
        ("a.pprof", "pprof"),
        ("a.slr", "slr"),
    ],
)
def test_the_extension_chooses_the_format(sidelight, recording, name, form):
    output = recording.with_name(name)
    done = run(sidelight, recording, "-o", output)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert output.read_bytes() == run(sidelight, recording, "-f", form.upper()).stdout


def test_the_format_overrides_the_extension(sidelight, recording):
    run(sidelight, recording, "-f", "text", "-o", recording.with_name("a.svg"), check=True)
    assert recording.with_name("a.svg").read_text().startswith("Job ")


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs a recording"),
        (["profile.slr", "--where", "rank"], "give KEY=VALUE"),
        (["profile.slr", "--group-by", "rank=1"], "give a label's key"),
        (["profile.slr", "--from", "2", "--to", "1"], "is not after"),
        (["profile.slr", "--from", "-1"], "give a number"),
        (["profile.slr", "-o", "a.png"], "give -f"),
        (["profile.slr", "-f", "png"], "give one of flamegraph, raw"),
        (["profile.slr", "--view", "bogus"], "give one of cpu, wall, gil"),
        (["profile.slr", "-F", "--nolineno"], "only one"),
    ],
)
def test_wrong_usage(sidelight, recording, arguments, words):
    assert words in complaint(run(sidelight, *arguments, cwd=recording.parent), 2)
    assert os.listdir(recording.parent) == ["profile.slr"]


def test_missing_inputs_and_unwritable_outputs(sidelight, recording, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty/profile.slr: no such file" in complaint(run(sidelight, tmp_path / "empty"), 1)
    assert "give a .slr file" in complaint(run(sidelight, tmp_path / "absent.slr"), 1)
    assert "create its folder" in complaint(
        run(sidelight, recording, "-o", tmp_path / "a/b.svg"), 1
    )


@pytest.mark.parametrize("form", FORMATS)
def test_a_full_disk_is_an_error(sidelight, tmp_path, form):
    recording = reports.deep_job().save(tmp_path / "deep.slr")
    assert "no space left" in complaint(run(sidelight, recording, "-f", form, "-o", "/dev/full"), 1)


def test_a_failure_leaves_the_old_output(sidelight, tmp_path):
    (tmp_path / "a.svg").write_text("old")
    (tmp_path / "bad.slr").write_text("something else entirely")
    complaint(run(sidelight, tmp_path / "bad.slr", "-o", tmp_path / "a.svg"), 1)
    assert (tmp_path / "a.svg").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a.svg", "bad.slr"]


def test_never_overwrites_its_input(sidelight, recording):
    before = recording.read_bytes()
    recording.with_name("soft").symlink_to(recording)
    recording.with_name("hard").hardlink_to(recording)
    for name in ("profile.slr", "soft", "hard"):
        done = run(sidelight, recording.parent, "-f", "raw", "-o", recording.with_name(name))
        assert "the recording being read" in complaint(done, 2)
    with recording.open("ab") as file:
        done = run(sidelight, recording, capture_output=False, stdout=file, stderr=subprocess.PIPE)
    assert "the recording being read" in complaint(done, 2)
    assert recording.read_bytes() == before


def test_wall_time_needs_waiting_samples(sidelight, tmp_path):
    writer = reports.begin(waiting=0)
    writer.sample(0, [reports.LOAD])
    recording = writer.save(tmp_path / "a.slr")
    assert "--idle" in complaint(run(sidelight, recording, "--view", "wall"), 1)
    assert run(sidelight, recording, "--view", "wall", "-f", "slr").stdout == writer.data


@pytest.mark.sanitized
@pytest.mark.parametrize("form", sorted(set(FORMATS) - {"text", "slr"}))
def test_an_empty_view_gives_a_warning(sidelight, form):
    assert "no samples on a CPU" in complaint(run(sidelight, "-", "-f", form, input=slr.HEADER), 0)


def test_text_points_a_waiting_job_to_the_wall_view(sidelight):
    writer = reports.begin()
    writer.sample(0, [reports.WAIT], flags=0)
    assert b"No samples on a CPU. --view wall shows" in reports.convert(sidelight, writer)


def test_an_endless_pipe_of_something_else_is_refused(sidelight):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        done = run(sidelight, "-", stdin=source.stdout)
        source.kill()
    assert "not a Sidelight recording" in complaint(done, 1)


@pytest.mark.parametrize("form", ["pprof", "slr"])
def test_binary_formats_are_refused_to_a_terminal(sidelight, recording, form):
    terminal, device = pty.openpty()
    streams = {"capture_output": False, "stdout": device, "stderr": subprocess.PIPE}
    done = run(sidelight, recording, "-f", form, **streams)
    os.close(device)
    os.close(terminal)
    assert "to a terminal" in complaint(done, 2)


@pytest.mark.parametrize("form", FORMATS)
def test_memory_does_not_follow_the_samples(sidelight, tmp_path, form):
    """A million samples of eight threads, in less memory than eight bytes for each."""
    writer = reports.begin()
    for index in range(10_000):
        stack = [reports.MODULE, reports.LOAD if index // 800 % 2 else reports.FIT]
        writer.sample(index // 8 * reports.TICK, stack, {"pid": 7, "tid": index % 8})
    writer.flush()
    recording = tmp_path / "long.slr"
    recording.write_bytes(slr.HEADER + writer.data[len(slr.HEADER) :] * 100)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (6 << 20, 6 << 20))

    done = run(sidelight, recording, "-t", "-f", form, "-o", os.devnull, preexec_fn=limit)
    assert (done.returncode, done.stderr) == (0, b"")
