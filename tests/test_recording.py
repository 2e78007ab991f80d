"""Reading .slr files that are torn, damaged, malformed or from a later release."""

import json
import random
import struct
import subprocess
from collections import Counter

import pytest
import zstandard

import reports
import slr
from reports import FORMATS, LOAD, MAIN, as_raw, complaint, run

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def in_three_blocks():
    """A recording, and for each block that holds a sample, where it ends."""
    writer, ends = slr.Writer(), []
    for index in range(3):
        if index == 2:
            writer.new_segment()
        writer.sample(index, [slr.Frame("f")])
        writer.flush()
        ends.append(len(writer.data))
    return bytes(writer.data), ends


def kept(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["samples"]["kept"]


def test_cut_at_every_byte(sidelight):
    data, ends = in_three_blocks()
    empty = slr.BLOCK_HEADER.size
    whole = {len(slr.HEADER), len(slr.HEADER) + empty, ends[1] + empty, *ends}
    for length in range(len(data) + 1):
        done = run(sidelight, "-", "-f", "json", input=data[:length])
        if length < len(slr.HEADER):
            assert "give a .slr file" in complaint(done, 1)
            continue
        assert kept(done) == sum(end <= length for end in ends)
        assert (b"cut off or damaged" in done.stderr) == (length not in whole)
        assert slr.parse(data[:length]).torn == (length not in whole)


def test_damage_at_every_byte(sidelight):
    data, ends = in_three_blocks()
    for position in range(len(slr.HEADER), len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 1 << position % 8
        done = run(sidelight, "-", "-f", "json", input=bytes(damaged))
        assert kept(done) == sum(end <= position for end in ends)
        assert b"cut off or damaged" in done.stderr


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_stops_at_the_tear(sidelight, form):
    data, ends = in_three_blocks()
    torn = run(sidelight, "-", "-f", form, input=data[: ends[1] + 5])
    assert "warning" in complaint(torn, 0)
    whole = run(sidelight, "-", "-f", form, input=data[: ends[1]])
    assert torn.stdout.replace(b'"torn":true', b'"torn":false') == whole.stdout


def test_slr_is_a_copy(sidelight):
    writer = reports.training_job()
    assert reports.convert(sidelight, writer, "-f", "slr") == writer.data


def test_a_later_version_is_refused(sidelight):
    done = run(sidelight, "-", input=slr.MAGIC + struct.pack("<I", 2))
    assert "format version 2 and we know 1; open it with" in complaint(done, 1)


def test_extensions_are_passed_over(sidelight):
    writer = slr.Writer()
    writer.extra_fields = b"\x05\xff\xff"
    writer.sample(0, [LOAD], MAIN)
    writer.flush()
    writer.data += slr.block(77, b"not zstd")
    writer.record(300, b"\xff" * 200)
    writer.sample(1, [LOAD], MAIN, metric=9, count=100)
    writer.sample(2, [LOAD._replace(kind=50, flags=1 << 20)], MAIN, slr.RUNNING | 1 << 20)
    writer.counter(3, "novel", 1, MAIN)
    writer.event(4, "novel", {"a": "b"}, MAIN)
    assert reports.as_json(sidelight, writer)["samples"]["kept"] == 2
    assert slr.parse(writer.data).stacks()["load",] == 102
    for form in FORMATS:
        assert reports.convert(sidelight, writer, "-f", form)


def test_segments_stand_alone(sidelight):
    data, ends = in_three_blocks()
    assert run(sidelight, "-", "-f", "raw", input=slr.HEADER + data[ends[1] :]).stdout == b"f 1\n"


def test_equal_table_entries_are_one(sidelight):
    writer = slr.Writer()
    for string in (1, 2):
        writer.record(slr.STRING, b"f")
        writer.numbers(slr.FRAME, 1, 0, string, 0, 0, 0, 0, 0)
        writer.numbers(slr.STACK, string, string)
        writer.numbers(slr.SAMPLE, 0, 0, string, 0, 1, 1, 1, 0)
    assert as_raw(sidelight, writer) == {"f": 2}


def too_many_labels(writer):
    writer.labels({f"key{index}": "" for index in range(1025)})


def bomb(writer):
    writer.data += slr.block(slr.RECORDS, zstandard.compress(bytes(64 << 20)))


MALFORMED = {
    "unknown string": lambda it: it.numbers(slr.FRAME, 1, 0, 99, 0, 0, 0, 0, 0),
    "unknown frame": lambda it: it.numbers(slr.STACK, 1, 99),
    "own parent": lambda it: it.numbers(slr.STACK, 0, 0),
    "parent before the root": lambda it: it.numbers(slr.STACK, 99, 0),
    "own parent label": lambda it: it.numbers(slr.LABELS, 0, 0, 0),
    "unknown stack": lambda it: it.numbers(slr.SAMPLE, 0, 0, 99, 0, 1, 1, 1, 0),
    "no observations": lambda it: it.sample(0, [], count=0),
    "too many observations": lambda it: it.sample(0, [], count=1 << 32),
    "negative time": lambda it: it.sample(-1, []),
    "missing fields": lambda it: it.numbers(slr.SAMPLE, 0, 0),
    "endless varint": lambda it: it.record(slr.COUNTER, b"\xff" * 40),
    "record past the block": lambda it: it.pending.extend(b"\x01\x7fabc"),
    "not zstd": lambda it: it.data.extend(slr.block(slr.RECORDS, b"plain words")),
    "too many labels": too_many_labels,
    "decompression bomb": bomb,
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_malformed_blocks_are_named_and_the_advice_works(sidelight, fault):
    writer = slr.Writer()
    writer.sample(0, [LOAD])
    writer.new_segment()
    sound = len(writer.data)
    MALFORMED[fault](writer)
    writer.flush()
    line = complaint(run(sidelight, "-", input=bytes(writer.data)), 1)
    assert f"the block at byte {sound} is malformed; `head -c {sound}`" in line
    assert kept(run(sidelight, "-", "-f", "json", input=bytes(writer.data[:sound]))) == 1


@pytest.mark.parametrize("form", FORMATS)
def test_altered_records_never_crash(sidelight, form):
    """The checksums are right, so the damage reaches the analysis and the formats."""
    chance = random.Random(form)
    statuses = set()
    for _ in range(40):
        writer = reports.training_job()
        for _ in range(2):
            writer.pending[chance.randrange(len(writer.pending))] = chance.randrange(12)
        writer.flush()
        statuses.add(run(sidelight, "-", "-st", "-f", form, input=bytes(writer.data)).returncode)
    assert statuses == {0, 1}


@pytest.mark.serial
def test_both_readers_agree_on_a_real_recording(sidelight, one_python, tmp_path):
    job = "import time\nwhile time.process_time() < 0.3: pass"
    command = [sidelight, "run", "-o", tmp_path / "out", "--", one_python.path, "-c", job]
    subprocess.run(command, check=True, capture_output=True)
    recording = slr.read(tmp_path / "out")
    done = run(sidelight, tmp_path / "out", "-f", "raw", "--nolineno")
    ours = Counter()
    for stack, count in reports.parse_raw(done.stdout).items():
        if stack != "<no frames>":
            ours[
                tuple(frame.split(" (")[0].removesuffix("_[k]") for frame in stack.split(";"))
            ] += count
    assert ours == {names: n for names, n in recording.stacks(slr.RUNNING).items() if names}
    assert any(names[0] == "<module>" for names in ours) and not recording.torn
