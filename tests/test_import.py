"""Other tools' files, crafted: what is recovered, what is reported, and what is refused."""

import csv
import gzip
import io
import json
import random
import zlib

import pytest

import reports
import slr
from harness import call
from reports import FORMATS, complaint, parse_raw, run
from slr import Frame, varint

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def convert(sidelight, data, *arguments, warnings=()):
    """What `report` makes of the data. It must warn of just these things, in order."""
    done = run(sidelight, "-", *arguments, input=data.encode() if isinstance(data, str) else data)
    assert done.returncode == 0, done.stderr
    lines = done.stderr.decode().splitlines()
    assert len(lines) == len(warnings), lines
    assert all(wanted in line for wanted, line in zip(warnings, lines, strict=True)), lines
    return done.stdout


def stacks(sidelight, data, *arguments, **options):
    return parse_raw(convert(sidelight, data, "-f", "raw", *arguments, **options))


def recording(sidelight, data, **options):
    return slr.parse(convert(sidelight, data, "-f", "slr", **options))


def refusal(sidelight, data):
    return complaint(run(sidelight, "-", input=data.encode() if isinstance(data, str) else data), 1)


def message(*fields):
    """A protocol buffer from pairs of a number and an integer or bytes."""
    return b"".join(
        varint(number << 3) + varint(value % 2**64)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def pprof_file(*samples, types=((b"cpu", b"milliseconds"),), more=()):
    """Location 1 is `inner` inlined into `outer`, and location 2 has only an address."""
    strings = [b"", b"outer", b"inner", b"/src/a.c", b"/lib/liba.so", *sum(types, ())]
    return message(
        *((1, message((1, 5 + 2 * i), (2, 6 + 2 * i))) for i in range(len(types))),
        *((2, message(*sample)) for sample in samples),
        (3, message((1, 9), (2, 0x7000), (4, 0x100), (5, 4))),
        (4, message((1, 1), (2, 9), (4, message((1, 2), (2, 7))), (4, message((1, 1), (2, 3))))),
        (4, message((1, 2), (2, 9), (3, 0x7020))),
        (5, message((1, 1), (2, 1), (4, 3))),
        (5, message((1, 2), (2, 2), (4, 3))),
        *((6, string) for string in strings),
        *more,
    )


def speedscope_file(*profiles):
    return json.dumps({"profiles": profiles, "shared": {"frames": [{"name": n} for n in "abc"]}})


def sampled(samples, weights, unit="none", **more):
    return {"type": "sampled", "samples": samples, "weights": weights, "unit": unit, **more}


def evented(*events, unit="milliseconds"):
    events = [{"at": at, "frame": frame, "type": kind} for kind, frame, at in events]
    return {"type": "evented", "events": events, "unit": unit, "name": "worker"}


COLLAPSED = "main;数据🐍 3\nmain 1\nmain;数据🐍 2\n"
SCRIPT = (
    "# captured on: today\n"
    "job 7/8 [001] 10.500000: 1000000 cpu-clock:u: \n"
    "\t 1f 数据🐍+0x1f (/bin/job)\n\t 2 main (/bin/job)\n\n"
)
SPEEDSCOPE = json.dumps(
    {"shared": {"frames": [{"name": "数据🐍"}]}, "profiles": [sampled([[0]], [4])]},
    ensure_ascii=False,
    indent=1,
)
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "unended": lambda text: text.rstrip().encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzipped utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "two gzips": lambda text: gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode()),
}


@pytest.mark.parametrize("saved", SAVED)
def test_text_however_it_was_saved(sidelight, saved):
    save = SAVED[saved]
    assert stacks(sidelight, save(COLLAPSED)) == {"main": 1, "main;数据🐍": 5}
    assert stacks(sidelight, save(SCRIPT)) == {"main (job);数据🐍 (job)": 1}
    assert stacks(sidelight, save(SPEEDSCOPE)) == {"数据🐍": 4}


@pytest.mark.parametrize("saved", ["plain", "utf-16-le", "gzipped utf-16"])
def test_a_long_pipe_is_read_to_its_end(sidelight, saved):
    generator = random.Random(1)
    names = ["a", "ab", "a b", "🐍", "🐍🐍", "c"]
    expected, lines = {}, []
    for count in range(1, 40_000):
        stack = ";".join(generator.choices(names, k=generator.randint(1, 6)))
        expected[stack] = expected.get(stack, 0) + count
        lines.append(f"{stack} {count}\n")
    assert stacks(sidelight, SAVED[saved]("".join(lines))) == expected


def test_a_gzipped_recording(sidelight):
    writer = reports.training_job()
    expected = reports.as_raw(sidelight, writer)
    assert stacks(sidelight, gzip.compress(writer.data)) == expected


def test_collapsed_frames_give_away_their_kind_file_and_line(sidelight):
    site = "/venv/lib/python3.12/site-packages/numpy/core.py"
    frames = {
        'process 7:"python a.py"': slr.marker('process 7:"python a.py"'),
        "thread (8): pool (x)": slr.marker("thread (8): pool (x)"),
        "<module> (a (1).py:3)": Frame("<module>", "a (1).py", 3, 0, "a (1).py"),
        f"dot ({site})": Frame("dot", site, 0, 0, site, flags=slr.LIBRARY),
        "<gc>": slr.marker("<gc>"),
        "f(int) (f.cpp:9)": Frame("f(int)", "f.cpp", 9, 0, "f.cpp", kind=slr.NATIVE),
        "gemm (libm.so.6)": Frame("gemm", "", 0, 0, "libm.so.6", "libm.so.6", slr.NATIVE),
        "a.B.run (B.java:4)": Frame("a.B.run", "B.java", 4, 0, "B.java", kind=slr.JAVA),
        "a/B.call_[j]": Frame("a/B.call", kind=slr.JAVA),
        "tiny_[i]": Frame("tiny", kind=5, flags=slr.INLINED),
        "schedule_[k]": Frame("schedule", module="[kernel]", kind=slr.KERNEL),
    }
    (sample,) = recording(sidelight, ";".join(frames) + " 6\n").samples
    assert (list(sample.stack), sample.count) == (list(frames.values()), 6)
    assert sample.labels == {"pid": "7", "process": "python a.py", "tid": "8", "thread": "pool (x)"}


@pytest.mark.parametrize("job", [reports.training_job, reports.mixed_job, reports.deep_job])
@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script"])
def test_round_trips(sidelight, job, form):
    data = reports.convert(sidelight, job(), "-f", form, "--full-filenames")
    expected = reports.as_raw(sidelight, job(), "--full-filenames")
    if form == "perf-script":  # It has a native frame's library, and not its source.
        expected = {k.replace("/src/pack.c:9", "/lib/libblas.so.3"): v for k, v in expected.items()}
    assert stacks(sidelight, data, "--full-filenames") == expected


@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script"])
def test_a_recording_does_not_differ_from_its_export(sidelight, tmp_path, form):
    leaves = [
        Frame("<module>", "<string>", 1, 1, "<string>"),
        Frame("dot", "/venv/lib/python3.12/site-packages/numpy/core.py", 8, 5, "numpy/core.py"),
        Frame("libz.so.1+0x5d80", module="/lib/libz.so.1", kind=slr.NATIVE),
        reports.DGEMM,
        reports.FAULT,
        slr.marker("<gc>"),
    ]
    if form != "speedscope":  # It has only whole paths.
        leaves.append(Frame("step", "/app/models/gpt/layer.py", 8, 5, "models/gpt/layer.py"))
        leaves.append(Frame("main", "./tools/run.py", 3, 1, "run.py"))
    if form != "perf-script":  # It has a native frame's library, and not its source.
        for file in ("time/../sysdeps/unix/sleep.c", "/src/a.c"):
            name = file.rpartition("/")[2]
            leaves.append(Frame("nap", file, 71, 30, name, "/lib/libc.so.6", slr.NATIVE))
    writer = reports.begin()
    for index, leaf in enumerate(leaves):
        writer.sample(index * slr.SECOND, [reports.MODULE, leaf], reports.MAIN, count=100)
    ours = writer.save(tmp_path / "a.slr")
    other = reports.as_file(sidelight, writer, tmp_path / "b", "-f", form)
    assert stacks(sidelight, other.read_bytes()) == reports.as_raw(sidelight, writer)
    compared = call(sidelight, "diff", other, ours, "--fail-above", "0").stdout
    assert "Seen only" not in compared and "[new]" not in compared


def test_a_native_path_is_shortened_even_if_relative(sidelight):
    frames = [{"name": "nap", "file": "time/../sysdeps/nap.c", "line": 3}]
    data = json.dumps({"profiles": [sampled([[0]], [2])], "shared": {"frames": frames}})
    assert stacks(sidelight, data) == {"nap (nap.c:3)": 2}


def test_pprof_counts_give_way_to_time(sidelight):
    types = (b"samples", b"count"), (b"wall", b"milliseconds")
    data = pprof_file([(1, 1), (2, 30), (2, 900)], [(1, 2), (2, 30), (2, 300)], types=types)
    assert sorted(stacks(sidelight, data).values()) == [1, 3]


@pytest.mark.parametrize("form", ["pprof", "speedscope", "perf-script"])
def test_threads_and_events_survive_a_round_trip(sidelight, form):
    data = reports.convert(sidelight, reports.training_job(), "-f", form, "--view", "wall")
    assert stacks(sidelight, data, "--where", "tid=8") == {"wait (threading.py:359)": 100}
    data = reports.convert(sidelight, reports.mixed_job(), "-f", form, "--view", "page-faults")
    assert list(stacks(sidelight, data).values()) == [700]


def test_malformed_lines_are_reported_by_number(sidelight):
    text = "# a comment 1\n\na;b 2\nno count\na -1\na 0\n#x;y 4\na 0x10\na 1e99\na;;b\t3\n"
    faults = [
        "line 4 does not end",
        "line 5 has a negative",
        "line 8 does not",
        "line 9 has a count",
    ]
    assert stacks(sidelight, text, warnings=faults) == {"a;b": 5, "_x;y": 4}
    summary = json.loads(convert(sidelight, text, "-f", "json", warnings=faults))
    assert "4 malformed parts were left out: line 4" in summary["findings"][0]["text"]
    assert summary["outcome"]["kind"] == "unknown"
    assert summary["rate"] is summary["duration_seconds"] is None


def test_many_malformed_lines_are_counted(sidelight):
    warnings = [f"line {number} " for number in range(51, 71)] + ["30 more are malformed"]
    assert stacks(sidelight, "a 1\n" * 50 + "junk\n" * 50, warnings=warnings) == {"a": 50}
    for count in (21, 5000):
        assert "(line 2 does not end in a count)" in refusal(sidelight, "a 1\n" + "junk\n" * count)


def test_doubtful_counts_are_pointed_out(sidelight):
    assert stacks(sidelight, "a 0.25\nb 2\n", warnings=["thousandths"]) == {"a": 250, "b": 2000}
    assert stacks(sidelight, "a 1 2\nb 3 4\n", warnings=["differential"]) == {"a_1": 2, "b_3": 4}


@pytest.mark.parametrize("form", FORMATS)
def test_huge_counts_make_no_huge_output(sidelight, form):
    data = convert(sidelight, f"a;b {2**40 + 1}\na;c {2**40}\n", "-f", form)
    assert len(data) < 1_000_000
    if form == "slr":
        assert stacks(sidelight, data) == {"a;b": 2**40 + 1, "a;c": 2**40}


def test_sums_are_laid_end_to_end_in_a_trace(sidelight):
    events = json.loads(convert(sidelight, "a;b 3\na 2\n", "-f", "chrometrace"))
    assert [(e["ph"], e["name"], e["ts"] // 1000) for e in events] == [
        *(("B", "a", 0), ("B", "b", 0), ("E", "b", 30), ("E", "a", 50))
    ]


def test_perf_script_headers_and_frames(sidelight):
    text = (
        "GC Thread 2 7/9 [003] 5.000001: 250 cpu_core/cycles/P: \n"
        "\tffffffffc0 nf_hook+0x1 ([nf_tables])\n"
        "\t  10 clock_gettime+0x5 ([vdso])\n"
        "\t  20 f(int, g<(x)>) const+0xa (/tmp/a b (1)/lib.so (deleted))\n"
        "  /src/f.cc:12\n"
        "\t  21 small (inlined)\n"
        "\t  30 py::A.run:/app/a.py+0x6 (/tmp/perf-7.map)\n"
        "\t  40 Lorg/A;::call+0x6 (/tmp/perf-7.map)\n"
        "\n"
        "              dd    11     6.000001: sched:sched_switch: prev_comm=dd ==> next_pid=0\n"
        "              dd    11     7.000001:  5 page-faults:   4f0 memset+0x1 (/lib/libc.so)\n"
    )
    cycles, switch, fault, time = recording(sidelight, text).samples
    thread = {"pid": "7", "process": "GC Thread 2", "tid": "9", "thread": "GC Thread 2"}
    assert (cycles.labels, cycles.weight) == ({**thread, "event": "cycles"}, 250)
    assert (time.labels, time.metric, time.stack) == (thread, 0, cycles.stack)
    assert cycles.stack == (
        Frame("Lorg/A;::call", kind=slr.JAVA),
        Frame("A.run", "/app/a.py", short_file="a.py"),
        Frame("small", kind=slr.NATIVE, flags=slr.INLINED),
        Frame(
            "f(int, g<(x)>) const", "/src/f.cc", 12, 0, "f.cc", "/tmp/a b (1)/lib.so", slr.NATIVE
        ),
        Frame("clock_gettime", module="[vdso]", kind=slr.NATIVE),
        Frame("nf_hook", module="[nf_tables]", kind=slr.KERNEL),
    )
    assert (switch.labels["event"], switch.time, switch.stack) == ("sched:sched_switch", 10**9, ())
    assert (fault.labels["tid"], fault.weight, fault.names) == ("11", 5, ("memset",))
    assert list(stacks(sidelight, text).values()) == [250]


def test_a_bad_perf_line_joins_no_frames_and_no_samples(sidelight):
    text = "a 1 1.0: cpu-clock:\n\t1 f (x)\n\t???\n\t2 g (x)\njunk\n\t3 h (x)\n\n\t4 i (x)\n"
    faults = ["line 3 is not a frame", "line 5 is not a sample's", "line 8 follows no"]
    assert stacks(sidelight, text, warnings=faults) == {"g (x);<unknown>;f (x)": 1}


def test_pprof_inlining_addresses_units_and_faults(sidelight):
    data = pprof_file(
        [(1, 2), (1, 1), (2, 30)],
        [(1, b"\1"), (2, b"\x14")],
        [(1, 5), (2, 10)],
        [(1, 1), (2, -10)],
        [(1, 1)],
    )
    faults = ["sample 3 names a location", "sample 4 has a negative", "sample 5 does not have"]
    first, second = recording(sidelight, data, warnings=faults).samples
    assert first.stack == (
        Frame("outer", "/src/a.c", 3, 0, "a.c", "/lib/liba.so", slr.NATIVE),
        Frame("inner", "/src/a.c", 7, 0, "a.c", "/lib/liba.so", slr.NATIVE, slr.INLINED),
        Frame("liba.so+0x120", module="/lib/liba.so", kind=slr.NATIVE),
    )
    assert [(s.count, s.weight // slr.MILLISECOND) for s in (first, second)] == [(3, 30), (2, 20)]


def test_pprof_types_are_views(sidelight):
    types = (b"objects", b"count"), (b"space", b"bytes"), (b"delay", b"nanoseconds")
    sample = [(1, 1), (2, 2), (2, 4096), (2, 77)]
    data = pprof_file(sample, types=types)
    assert b"of 77 delay_nanoseconds" in convert(sidelight, data)
    assert b"of 2 objects" in convert(sidelight, data, "--view", "objects")
    assert b"of 4.0 KiB of space_bytes" in convert(
        sidelight, pprof_file(sample, types=types, more=[(14, 7)])
    )


def test_speedscope_events_and_units(sidelight):
    events = [("O", 0, 0), ("O", 1, 2), ("C", 1, 8), ("C", 0, 10), ("O", 2, 50), ("C", 2, 54)]
    data = speedscope_file(evented(*events), sampled([[0, 1], []], [0.004, 0.002], "seconds"))
    assert stacks(sidelight, data) == {"a": 2, "a;b": 5, "c": 2, "<no frames>": 1}
    assert stacks(sidelight, data, "--where", "thread=worker", "--from", "0.05") == {"c": 2}
    data = speedscope_file(sampled([[0], [1]], [1024, 2048], "bytes"))
    assert b"of 3.0 KiB of bytes" in convert(sidelight, data)


def test_speedscope_faults_are_reported_by_number(sidelight):
    data = speedscope_file(
        sampled([[0], [3, 0], [0], [None], [1]], [1, 1, -1, 1, "2"]),
        evented(("O", 1, 0), ("O", 2, 5), unit="none"),
    )
    faults = ["profile 1, sample 2 names", "sample 3 has a", "sample 4 names", "sample 5 has a"]
    assert stacks(sidelight, data, warnings=[*faults, "2, event 2 is the last"]) == {"a": 1, "b": 5}


def bomb(piece, size=80 << 20):
    compressor = zlib.compressobj(6, wbits=31)
    block = piece * ((1 << 20) // len(piece))
    return b"".join(compressor.compress(block) for _ in range(size >> 20)) + compressor.flush()


REFUSED = {
    "it is empty": lambda: b"",
    "convert it with `perf script": lambda: b"PERFILE2" + bytes(100),
    "compressed with zstd": lambda: b"\x28\xb5\x2f\xfd....",
    "picture or a page": lambda: '<?xml version="1.0"?>\n<svg/>',
    "not a Sidelight recording or a profile": lambda: bytes(range(256)) * 50,
    "(it holds no stacks)": lambda: "# nothing\n",
    'has no "profiles"': lambda: '[{"ph": "B"}]',
    "JSON is malformed at line 3": lambda: '{"profiles":\n[\n}',
    "JSON is cut off at line 2": lambda: '{"profiles":\n[',
    "nested deeper than the limit of 64": lambda: '{"a":' + "[" * 100_000,
    "value longer than the limit of 1 MiB": lambda: '{"a":"' + "x" * (2 << 20),
    "has 1 samples but 0 weights": lambda: speedscope_file(sampled([[0]], [])),
    "event 2 of profile 1 closes": lambda: speedscope_file(evented(("O", 0, 0), ("C", 1, 1))),
    "event 2 of profile 1 has no time": lambda: speedscope_file(evented(("O", 0, 2), ("C", 0, 1))),
    "cut off or damaged at byte": lambda: pprof_file([(1, 1), (2, 1)])[:-3],
    "gzip stream is damaged": lambda: gzip.compress(b"a 1\n")[:-8] + bytes(8),
    "line 2 has a stack deeper": lambda: "a 1\n" + "a;" * 100_000 + "a 1\n",
    "line 1 has a stack deeper": lambda: "a 1 1.0:\n" + "\t1 f (x)\n" * 100_001,
    "sample 1 has a stack deeper": lambda: pprof_file([(1, b"\1" * 50_001), (2, 1)]),
    "profile 1 has a stack deeper": lambda: speedscope_file(sampled([[0] * 100_001], [1])),
    "line 1 is longer than the limit of 16 MiB": lambda: bomb(b"x", 17 << 20),
    "decompression bomb": lambda: bomb(b"a" * 250 + b" 1\n"),
    "add up to more than the limit": lambda: f"a {2**53}\nb 1\n",
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_name_their_cause(sidelight, words):
    line = refusal(sidelight, REFUSED[words]())
    assert line.startswith("sidelight: cannot read standard input: ") and words in line


def test_a_file_over_the_size_limit_is_not_read(sidelight, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(17 << 30)
    assert "limit of 16 GiB" in complaint(run(sidelight, tmp_path / "sparse"), 1)


def test_a_cut_gzip_keeps_its_whole_lines(sidelight):
    data = gzip.compress(b"a 10\nb 12345\n", 0)[:-11]
    assert stacks(sidelight, data, warnings=["cut off"]) == {"a": 10}


def test_files_of_every_kind_merge_and_a_bad_one_is_named(sidelight, tmp_path):
    for form in ("slr", "raw", "pprof", "speedscope", "perf-script"):
        reports.as_file(sidelight, reports.training_job(), tmp_path / form, "-f", form)
    (tmp_path / "bad").write_text("a 1\n" + "a;" * 100_000 + "a 1\n")
    done = run(sidelight, *tmp_path.iterdir(), "-f", "csv", "--by", "line", text=True)
    assert done.returncode == 1 and "bad: line 2 has a stack deeper" in done.stderr
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert sum(int(row["self"]) for row in rows) == 500
    assert sum(int(row["self"]) for row in rows if row["function"] == "decode") == 200


@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script"])
def test_kernel_frames_merge_with_our_own(sidelight, tmp_path, form):
    paths = [
        reports.as_file(sidelight, reports.mixed_job(), tmp_path / name, "-f", name)
        for name in ("slr", form)
    ]
    rows = csv.DictReader(io.StringIO(call(sidelight, "report", *paths, "-f", "csv").stdout))
    assert [row["self"] for row in rows if row["kind"] == "kernel"] == ["60"]


def test_diff_compares_files_of_different_kinds(sidelight, tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    before.write_text("a;b 900\na;c 100\n")
    for weights, status in (([900, 100], 0), ([500, 500], 1)):
        after.write_text(speedscope_file(sampled([[0, 1], [0, 2]], weights)))
        done = call(sidelight, "diff", before, after, "--fail-above", 10, status=status)
        assert ("+40.0" in done.stdout) == bool(status)


@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script"])
def test_damaged_files_never_crash(sidelight, tmp_path, form):
    writer = reports.begin()
    writer.sample(0, [reports.MODULE, reports.DGEMM, reports.FAULT], reports.MAIN, count=2)
    writer.sample(0, [reports.PACK], reports.HELPER)
    data = reports.convert(sidelight, writer, "-f", form, "-st")
    data = gzip.decompress(data) if form == "pprof" else data
    generator = random.Random(form)
    for index in range(300):
        copy = bytearray(data)
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(copy))
            noise = generator.choice(
                [generator.randbytes(1), generator.choice(data).to_bytes(1, "big")]
            )
            copy[at : at + generator.choice([0, 1, 1, 9])] = noise
        (tmp_path / f"{index}.txt").write_bytes(copy)
    done = run(sidelight, tmp_path, "-f", "raw")
    assert done.returncode in (0, 1) and done.stdout, done.stderr[-2000:]
