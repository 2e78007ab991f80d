"""Native frames differ with the CPU, the permissions and the moment. Conclusions must not."""

import json

import pytest

import ranks
import reports
import slr
from harness import call
from ranks import ALL_REDUCE, BACKWARD, FORWARD, STEP, STILL_RUNNING, own, save
from slr import KERNEL, NATIVE, RUNNING, Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def native(name, file="", line=7):
    return Frame(name, file, line if file else 0, 5 if file else 0, file, "/lib/libc.so.6", NATIVE)


MISSING = slr.marker("<native frames missing>")
PIPE_READ = Frame("pipe_read", module="[kernel]", kind=KERNEL)
LOAD = (*STEP, own("load_batch"))
POOL = (native("start_thread"), native("pool"))
# One sleep, before and after the debug information has loaded.
EARLY = (native("time_sleep"), native("nanosleep"))
LATE = (
    native("time_sleep", "time.c"),
    native("pysleep", "time.c")._replace(flags=slr.INLINED),
    native("nanosleep", "sleep.c"),
)


def stragglers(sidelight, folder):
    found = ranks.findings(sidelight, "straggler", folder)
    return {one["labels"]["rank"]: one["function"] for one in found}


def busy(*stacks, count=300):
    return [(stack, count, RUNNING) for stack in stacks]


def profile(path, phases, unasked=1):
    writer = reports.begin(unasked_native=unasked)
    ranks.add_worker(writer, {}, phases)
    return writer.save(path)


def compare(sidelight, *arguments, **options):
    found = json.loads(call(sidelight, "diff", *arguments, "-f", "json", **options).stdout)
    return {one["function"]: one["status"] for one in found["functions"]}


@pytest.mark.parametrize(
    ("odd", "usual"),
    [
        ((*FORWARD, native("gemm_HASWELL")), (*FORWARD, native("gemm_SKYLAKEX"))),
        ((*FORWARD, native("gemm"), PIPE_READ), FORWARD),
        ((*FORWARD, MISSING), (*FORWARD, native("gemm"))),
        ((*STEP, native("apply"), own("forward")), FORWARD),
        ((*POOL, native("gemm_HASWELL")), (*POOL, native("gemm_SKYLAKEX"))),
    ],
    ids=["cpu", "permissions", "missing", "callback", "pool"],
)
def test_native_frames_alone_make_no_straggler(sidelight, tmp_path, odd, usual):
    save(tmp_path, [busy(BACKWARD, odd if rank == 1 else usual) for rank in range(4)])
    assert stragglers(sidelight, tmp_path) == {}


@pytest.mark.parametrize("name", ["gomp_team_barrier_wait_end", "__kmp_barrier"])
def test_a_barrier_of_openmp_is_work(sidelight, tmp_path, name):
    slow = (*FORWARD, native(name))
    save(tmp_path, [busy(BACKWARD, slow if rank == 1 else ALL_REDUCE) for rank in range(4)])
    assert stragglers(sidelight, tmp_path) == {"1": "forward"}


@pytest.mark.parametrize("beside", [[], busy(STEP, count=100)], ids=["alone", "beside_python"])
def test_native_programs_have_stragglers(sidelight, tmp_path, beside):
    solve, wait = (native("main"), native("solve")), (native("main"), native("MPI_Wait"))
    shares = [(400, 500), (900, 0), (400, 500), (400, 500)]
    save(tmp_path, [[*beside, (solve, a, RUNNING), (wait, b, RUNNING)] for a, b in shares])
    assert stragglers(sidelight, tmp_path) == {"1": "solve"}


@pytest.mark.parametrize(
    ("caller", "blamed"), [(LOAD, "load_batch"), ((native("main"),), "nanosleep")]
)
def test_a_wait_goes_on_when_its_frames_get_files(sidelight, tmp_path, caller, blamed):
    slow = [((*caller, *EARLY), 23, 0), ((*caller, *LATE), 123, 0)]
    save(tmp_path, [slow if rank == 2 else [(ALL_REDUCE, 146, 0)] for rank in range(4)])
    (found,) = ranks.findings(sidelight, "straggler", tmp_path, "--view", "wall")
    assert found["function"] == blamed
    assert found["text"].startswith(f"rank 2 waited 1.5 s of 1.5 s in {blamed} (")
    assert "nanosleep (sleep.c:5)" in found["text"]


def test_a_function_is_one_with_and_without_its_file(sidelight, tmp_path):
    phases = busy((*LOAD, native("read")), (*LOAD, native("read", "read.c")), count=50)
    path = profile(tmp_path / "a.slr", phases, unasked=0)
    text = reports.run(sidelight, path, text=True).stdout
    assert "read (read.c:5)" in text
    for arguments in [("-f", "text"), ("-f", "flamegraph"), ("-f", "csv", "--by", "file")]:
        output = reports.run(sidelight, path, *arguments, text=True, check=True).stdout
        assert "read (libc" not in output
        assert "libc.so.6," not in output
        assert "read.c" in output
    ((stack, count),) = reports.parse_raw(reports.run(sidelight, path, "-f", "raw").stdout).items()
    assert (stack.split(";")[-1], count) == ("read (read.c:7)", 100)


@pytest.mark.parametrize(
    ("others", "arguments"),
    [
        ([native("init", "a.c"), native("init", "b.c")], ["-F"]),
        ([native("init", "a.c")._replace(module="/lib/libm.so.6")], ["-F"]),
        ([native("init", "a.c", 7), native("init", "a.c", 8)], []),
    ],
    ids=["two_functions", "another_library", "two_lines"],
)
def test_a_file_is_not_guessed(sidelight, others, arguments):
    writer = reports.begin()
    ranks.add_worker(writer, {}, busy(*[(frame,) for frame in (native("init"), *others)]))
    assert reports.as_raw(sidelight, writer, *arguments)["init (libc.so.6)"] == 300


def test_ranks_on_one_python_line_are_one_group(sidelight, tmp_path):
    tails = [(native("read"),), (native("read", "read.c"), PIPE_READ), (MISSING,), ()]
    stacks = [(*LOAD, *tail) for tail in tails] + [(*STEP, native("apply"), LOAD[-1]), ALL_REDUCE]
    save(tmp_path, [[(stack, 300, 0)] for stack in stacks], {None: STILL_RUNNING})
    groups = ranks.summary(sidelight, tmp_path, "--view", "wall")["stack_groups"]
    assert [group["set"] for group in groups] == ["5", "0-4"]
    assert groups[1]["stack"][-3:] == [
        "load_batch (train.py:11)",
        "read (read.c:7)",
        "pipe_read_[k]",
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("unasked", [0, 1])
def test_diff_of_runs_with_and_without_native_frames(sidelight, tmp_path, order, unasked):
    callback = (*STEP, native("apply"), own("backward"))
    rich = busy((*FORWARD, native("gemm"), PIPE_READ), (*FORWARD, MISSING), callback, POOL)
    paths = [
        profile(tmp_path / "plain.slr", busy(FORWARD, FORWARD, BACKWARD), unasked=0),
        profile(tmp_path / "rich.slr", rich, unasked),
    ]
    found = compare(sidelight, *paths[::order], "--fail-above", "5")
    assert found == dict.fromkeys(["<module>", "step", "forward", "backward"], "same")


@pytest.mark.parametrize(("unasked", "status"), [(1, None), (0, "new")])
def test_diff_compares_native_functions_if_asked(sidelight, tmp_path, unasked, status):
    before = profile(tmp_path / "a.slr", busy((*FORWARD, native("gemv"))), unasked=0)
    after = profile(tmp_path / "b.slr", busy((*FORWARD, native("gemm"))), unasked)
    assert compare(sidelight, before, after).get("gemm") == status


def test_diff_keeps_native_threads_that_both_could_see(sidelight, tmp_path):
    before = profile(tmp_path / "a.slr", busy(FORWARD))
    after = profile(tmp_path / "b.slr", busy(FORWARD, POOL))
    assert compare(sidelight, before, after)["pool"] == "new"


@pytest.mark.parametrize("order", [1, -1])
def test_diff_matches_a_function_that_has_a_file_on_one_side(sidelight, tmp_path, order):
    paths = [
        profile(tmp_path / f"{file}a.slr", busy((*LOAD, native("read", file))), unasked=0)
        for file in ("", "read.c")
    ]
    assert compare(sidelight, *paths[::order], "--fail-above", "5")["read"] == "same"


@pytest.mark.parametrize(("unasked", "hottest"), [(1, "100% in forward"), (0, "67% in gemm")])
def test_the_hottest_function_of_a_group(sidelight, tmp_path, unasked, hottest):
    gemm = (*FORWARD, native("gemm"))
    path = profile(tmp_path / "a.slr", busy(gemm, gemm, (*FORWARD, MISSING)), unasked)
    assert (
        f"pid=7  {hottest} (" in reports.run(sidelight, path, "--group-by", "pid", text=True).stdout
    )
