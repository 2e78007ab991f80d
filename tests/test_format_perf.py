"""For perf's users: `perf script` text, trees, libraries, and kernel frames everywhere."""

import json
import subprocess

import pytest

import reports
import slr
from reports import DGEMM, FIT, MAIN, MODULE, TICK, complaint, mixed_job, run
from slr import Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def text(sidelight, writer, *arguments):
    return reports.convert(sidelight, writer, *arguments).decode()


def below_heading(sidelight, writer, *arguments):
    """The lines from the columns' names on."""
    return text(sidelight, writer, *arguments).split(":\n", 1)[1].splitlines()


@pytest.fixture
def collapse(sidelight, inferno):
    def through_inferno(writer, ours=(), theirs=()):
        script = reports.convert(sidelight, writer, "-f", "perf-script", *ours)
        command = [inferno / "inferno-collapse-perf", "--kernel", *theirs]
        done = subprocess.run(command, input=script, capture_output=True, check=True)
        assert b"Weird" not in done.stderr
        return reports.parse_raw(done.stdout)

    return through_inferno


def test_the_shape_of_perf_script(sidelight):
    writer = reports.begin()
    writer.sample(slr.SECOND, [MODULE, DGEMM, reports.FAULT], MAIN, count=2)
    frames = (
        "\tffffffff80000000 asm_exc_page_fault ([kernel.kallsyms])\n"
        "\t               0 dgemm (/lib/libblas.so.3)\n"
        "\t               0 <module> (train.py:30)\n\n"
    )
    assert text(sidelight, writer, "-f", "perf-script") == (
        f"python      7/7         1.000000:   10000000 cpu-clock: \n{frames}"
        f"python      7/7         1.010000:   10000000 cpu-clock: \n{frames}"
    )


def test_inferno_reads_time_first_and_events_on_request(collapse):
    assert collapse(mixed_job(), theirs=["--tid"]) == {
        "python-7/7;<module>;load;decode": 10 * TICK,
        "python-7/7;<module>;Model.fit;dgemm": 40 * TICK,
        "python-7/7;<module>;Model.fit;dgemm;pack": 20 * TICK,
        "python-7/7;<module>;Model.fit;dgemm;asm_exc_page_fault_[k]": 25 * TICK,
        "python-7/7;<module>;load;asm_exc_page_fault_[k]": 5 * TICK,
    }
    faults = {"python;<module>;Model.fit;dgemm": 700}
    assert collapse(mixed_job(), theirs=["--event-filter", "page-faults"]) == faults
    assert collapse(mixed_job(), ours=["--view", "page-faults"]) == faults


def test_inferno_loses_no_awkward_frame(collapse):
    writer = reports.begin()
    frozen = Frame("_load", "<frozen importlib._bootstrap>", 3)
    hidden = DGEMM._replace(name="(anonymous namespace)::f", module="/a b (1)/lib.so")
    writer.sample(
        0, [frozen, Frame("g", "[id].py"), slr.marker("<gc>"), hidden], {"process": "#a 1"}
    )
    writer.sample(0, [])
    writer.sample(0, [Frame("读取全部训练数据", "a.py")])
    assert collapse(writer) == {
        "_a;_load;g;<gc>;{anonymous namespace}::f": TICK,
        "unknown;<no frames>": TICK,
        "unknown;读取全部训练数据": TICK,
    }
    hostile = collapse(reports.hostile_job())
    assert list(hostile.values()) == [2 * TICK] * len(reports.HOSTILE_NAMES)
    assert all(stack.count(";") == 1 for stack in hostile)


@pytest.mark.parametrize("form", ["raw", "text", "flamegraph", "speedscope", "chrometrace"])
def test_kernel_frames_are_marked(sidelight, form):
    output = text(sidelight, mixed_job(), "-f", form)
    assert output.count("asm_exc_page_fault") == output.count("asm_exc_page_fault_[k]") > 0
    assert "libblas.so.3" in output and "pack.c" in output


def test_the_summary_gives_each_functions_kind(sidelight):
    hot = json.loads(text(sidelight, mixed_job(), "-f", "json"))["hot"]
    kinds = {function["function"]: function["kind"] for function in hot}
    assert [kinds[name] for name in ("load", "decode", "dgemm", "asm_exc_page_fault")] == [
        *("own", "library", "native", "kernel")
    ]


def test_the_flame_graph_colours_by_kind(sidelight):
    lines = text(sidelight, mixed_job(), "-f", "flamegraph").splitlines()

    def hue(name):
        line = next(line for line in lines if f"<title>{name}" in line)
        red, green, blue = bytes.fromhex(line.split('fill="#')[1][:6])
        return red > green, green > blue

    assert len({hue(name) for name in ("load", "decode", "dgemm", "asm_exc_page_fault")}) == 4


def test_pprof_has_a_mapping_for_each_library(sidelight, pprof, tmp_path):
    path = reports.as_file(sidelight, mixed_job(), tmp_path / "a.pb.gz")
    for pattern, share in (("kallsyms", "30.00%"), ("libblas", "85.00%")):
        command = [pprof, "-top", f"-focus={pattern}", path]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert f", {share} of 1000ms total" in done.stdout and not done.stderr


def test_callees_from_the_root(sidelight):
    assert below_heading(sidelight, mixed_job(), "--callees") == [
        "   Total     Self  Function",
        "  100.0%           <module> (train.py:1)",
        "   85.0%           ├─ Model.fit (train.py:20)",
        "   85.0%    40.0%  │  dgemm (libblas.so.3)",
        "   25.0%    25.0%  │  ├─ asm_exc_page_fault_[k]",
        "   20.0%    20.0%  │  └─ pack (pack.c:5)",
        "   15.0%           └─ load (train.py:12)",
        "   10.0%    10.0%     ├─ decode (json/decoder.py:332)",
        "    5.0%     5.0%     └─ asm_exc_page_fault_[k]",
    ]


def test_callers_of_the_hottest_count_only_their_own_samples(sidelight):
    assert below_heading(sidelight, mixed_job(), "--callers", "--min-percent", "25") == [
        "    Self  Function",
        "   40.0%  dgemm (libblas.so.3)",
        "   40.0%  └─ Model.fit (train.py:20)",
        "   40.0%     <module> (train.py:1)",
        "",
        "   30.0%  asm_exc_page_fault_[k]",
        "   25.0%  └─ dgemm (libblas.so.3)",
        "   25.0%     Model.fit (train.py:20)",
        "   25.0%     <module> (train.py:1)",
    ]


@pytest.mark.parametrize("pattern", ["fit$", "train.py:20", "Model.fit (train.py:20)"])
def test_a_recursive_function_counts_each_sample_once(sidelight, pattern):
    writer = reports.begin()
    writer.sample(0, [MODULE, FIT, FIT, DGEMM], count=3)
    writer.sample(0, [MODULE, FIT], count=1)
    lines = below_heading(sidelight, writer, f"--callers={pattern}", f"--callees={pattern}")
    assert lines[1:5] + lines[8:] == [
        "  100.0%  Model.fit (train.py:20)",
        "   75.0%  ├─ Model.fit (train.py:20)",
        "   75.0%  │  <module> (train.py:1)",
        "   25.0%  └─ <module> (train.py:1)",
        "  100.0%    25.0%  Model.fit (train.py:20)",
        "   75.0%           └─ Model.fit (train.py:20)",
        "   75.0%    75.0%     dgemm (libblas.so.3)",
    ]


def test_a_deep_stack_stays_narrow(sidelight):
    lines = below_heading(sidelight, reports.deep_job(), "--callees")
    assert len(lines) == 10_001 and max(map(len, lines)) < 60


def test_the_table_by_library(sidelight):
    assert below_heading(sidelight, mixed_job(), "--by", "library") == [
        "    Self    Total   Samples  Library",
        "   60.0%    85.0%        60  libblas.so.3",
        "   30.0%    30.0%        30  [kernel]",
        "   10.0%    10.0%        10  json [python]",
        "    0.0%   100.0%         0  [python]",
    ]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--by file --limit 3", ["train.py", "json/decoder.py"]),
        (
            "--by line --min-percent 10",
            ["Model.fit (train.py:22)", "decode (json/decoder.py:337)", "load (train.py:15)"],
        ),
        ("--sort total --limit 2 --nolineno", ["<module> (train.py)", "load (train.py)"]),
    ],
)
def test_rows_order_and_limits(sidelight, options, names):
    lines = below_heading(sidelight, reports.training_job(), *options.split())
    assert [line[29:] for line in lines[1:]] == names


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--callers=(", 2, "give a regular expression"),
        ("--callees=absent", 1, 'no function in the cpu view matches "absent"'),
        ("--callers -f csv", 2, "does nothing in the csv format"),
        ("--by library -f raw", 2, "does nothing in the raw format"),
        ("--by library --callers", 2, "give only one"),
        ("--limit 0", 2, "a count from 1, or all"),
        ("--min-percent 101", 2, "--min-percent"),
    ],
)
def test_wrong_options(sidelight, tmp_path, options, status, words):
    done = run(sidelight, mixed_job().save(tmp_path / "a.slr"), *options.split())
    assert words in complaint(done, status) and not done.stdout
