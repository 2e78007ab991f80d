"""`report` on many recordings, its filters, and views of events."""

import gzip
import json
import re
import resource

import pytest

import reports
import slr
from reports import FIT, FORMATS, LOAD, MAIN, MODULE, TICK, UNIX_NS, as_json, as_raw, complaint, run
from slr import RUNNING, SECOND

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

LOADING = "<module> (train.py:30);load (train.py:14)"
FITTING = "<module> (train.py:30);Model.fit (train.py:22)"
EXITED = {"kind": "exited", "exit_code": 0}


def worker(path, rank, stack=LOAD, seconds=1, rate=100, late=0, outcome=EXITED, host=None):
    """Every worker is pid 7, as in containers."""
    host = {"host": host or f"node-{rank}"}
    process = {**host, "rank": rank, "pid": 7, "process": "python train.py"}
    writer = slr.Writer()
    start = {"unix_ns": UNIX_NS + late * SECOND, "rate": rate, "engine": "preempt", "waiting": 1}
    writer.event(0, "start", start, host)
    writer.event(0, "process", {"ppid": 1, "runtime": "python 3.12.3"}, process)
    thread = {**process, "tid": 7}
    writer.sample(0, [MODULE, stack], thread, count=seconds * rate, weight=seconds * SECOND)
    writer.counter(0, "lost.late", 1)
    writer.counter(seconds * SECOND, "peak_rss_bytes", 1000 + rank, process)
    writer.event(0, "note", {"kind": "engine", "text": "Some threads were read."}, host)
    if outcome:
        writer.event(seconds * SECOND, "outcome", outcome)
    path.parent.mkdir(parents=True, exist_ok=True)
    return writer.save(path)


@pytest.fixture
def job(tmp_path):
    """Rank 0 loads from 0 to 2 s at 100 Hz, and rank 1 fits from 1 to 2 s at 1,000 Hz."""
    worker(tmp_path / "job/0/profile.slr", 0, LOAD, seconds=2)
    worker(tmp_path / "job/1/profile.slr", 1, FIT, rate=1000, late=1)
    return tmp_path / "job"


def output(sidelight, *arguments):
    done = run(sidelight, *arguments)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def raw(sidelight, *arguments):
    return reports.parse_raw(output(sidelight, *arguments, "-f", "raw"))


def summary(sidelight, *arguments):
    return json.loads(output(sidelight, *arguments, "-f", "json"))


def test_differing_rates_are_weighed_by_time(sidelight, job):
    assert raw(sidelight, job) == {LOADING: 2000, FITTING: 1000}
    merged = summary(sidelight, job)
    assert (merged["rate"], merged["samples"]["kept"]) == (1000, 1200)
    assert [hot["self"] for hot in merged["hot"]] == [2000, 1000, 0]
    profiles = json.loads(output(sidelight, job, "-f", "speedscope"))["profiles"]
    assert [profile["endValue"] for profile in profiles] == [2, 1]
    assert b"(2,000 samples, 66.67%)" in output(sidelight, job, "-f", "flamegraph")


def test_rounding_does_not_favour_a_rate(sidelight, tmp_path):
    for rate in (100, 150):
        writer = reports.begin(rate=rate)
        for index in range(rate):
            stack = [slr.marker(str(rate)), LOAD._replace(line=index + 1)]
            writer.sample(index * SECOND // rate, stack, MAIN, weight=SECOND // rate)
        writer.save(tmp_path / f"{rate}.slr")
    totals = {hot["function"]: hot["self"] for hot in summary(sidelight, tmp_path)["hot"]}
    stacks = raw(sidelight, tmp_path)
    assert totals["load"] == 300
    assert sum(count for stack, count in stacks.items() if stack.startswith("100")) == 150


def test_equal_pids_stay_apart(sidelight, job):
    processes = summary(sidelight, job)["processes"]
    assert [(p["pid"], p["peak_rss_bytes"]) for p in processes] == [(7, 1000), (7, 1001)]
    assert raw(sidelight, job, "-s") == {
        f'process 7:"python train.py" on node-0;{LOADING}': 2000,
        f'process 7:"python train.py" on node-1;{FITTING}': 1000,
    }
    assert set(raw(sidelight, job, "-t")) == {
        f"thread (7) on node-0;{LOADING}",
        f"thread (7) on node-1;{FITTING}",
    }


def test_equal_pids_on_one_host_stay_apart_too(sidelight, tmp_path):
    files = [worker(tmp_path / f"{rank}.slr", rank, host="same") for rank in range(2)]
    assert len(raw(sidelight, *files, "-s")) == 2
    assert len(json.loads(output(sidelight, *files, "-f", "speedscope"))["profiles"]) == 2


def test_recordings_are_aligned_by_their_clocks(sidelight, job):
    events = json.loads(output(sidelight, job / "1", job / "0", "-f", "chrometrace"))
    begun = {event["name"]: event for event in events if event["ph"] == "B"}
    assert (begun["load"]["ts"], begun["Model.fit"]["ts"]) == (0, 1_000_000)
    assert begun["load"]["pid"] != begun["Model.fit"]["pid"]
    merged = summary(sidelight, job / "1", job / "0")
    assert (merged["start_unix_seconds"], merged["duration_seconds"]) == (UNIX_NS / SECOND, 2)


def test_a_merge_opens_again(sidelight, job, tmp_path):
    merged = tmp_path / "all.slr"
    output(sidelight, job, "-o", merged)
    assert sum(slr.read(merged).stacks().values()) == 1200
    for arguments in (["-f", "json"], ["-f", "raw", "-s"], ["-f", "json", "--where", "rank=1"]):
        assert output(sidelight, merged, *arguments) == output(sidelight, job, *arguments)
    twice = summary(sidelight, merged, merged)
    assert (len(twice["recordings"]), twice["samples"]["kept"]) == (4, 2400)


def test_the_summary_says_how_the_workers_ended(sidelight, tmp_path):
    endings = {5: {"kind": "signaled", "signal": 9}, 7: None}
    for rank in range(12):
        worker(tmp_path / f"{rank}.slr", rank, outcome=endings.get(rank, EXITED), host="one")
    assert output(sidelight, tmp_path).decode().splitlines()[:4] == [
        "Merged    12 recordings",
        "Outcome   killed by SIGKILL (rank 5)",
        "          unknown: the recording was cut short (rank 7)",
        "          exited with status 0 (ranks 0-4,6,8-11)",
    ]
    merged = summary(sidelight, tmp_path)
    assert merged["outcome"] == {"kind": "signaled", "exit_code": None, "signal": 9}
    assert merged["recordings"][5]["labels"]["rank"] == "5"
    assert merged["recordings"][5]["outcome"] == merged["outcome"]
    assert (merged["labels"], merged["samples"]["lost"]["late"]) == ({"host": "one"}, 12)
    assert [finding["kind"] for finding in merged["findings"]] == ["engine"]


def test_a_bad_file_is_named_and_the_rest_are_merged(sidelight, job):
    # Its first blocks are sound, and must not count.
    half = reports.training_job()
    half.flush()
    half.numbers(slr.SAMPLE, 0, 999, 999, 0, 0, 1, 1, 0)
    half.save(job / "half.slr")
    done = run(sidelight, job, job / "absent.slr", "-f", "raw")
    assert done.returncode == 1
    assert reports.parse_raw(done.stdout) == {LOADING: 2000, FITTING: 1000}
    half_line, absent_line, last = done.stderr.decode().splitlines()
    assert "half.slr: the block at" in half_line and "absent.slr: no such file" in absent_line
    assert "2 of 4 files" in last

    done = run(sidelight, job / "half.slr", job / "absent.slr", "-o", job / "a.svg")
    assert done.returncode == 1 and b"none of the 2 files" in done.stderr
    assert not (job / "a.svg").exists()


def test_a_folder_gives_its_recordings_and_nothing_else(sidelight, job):
    (job / "0/summary.json").write_text("{}")
    (job / "notes.txt").write_text("main 5\n")
    (job / "loop").symlink_to(job)
    worker(job / ".hidden/profile.slr", 2)
    names = [part["name"] for part in summary(sidelight, f"{job}/")["recordings"]]
    assert names == [f"{job}/0/profile.slr", f"{job}/1/profile.slr"]


@pytest.mark.parametrize("length", [0, 5, 12, 40])
def test_a_bad_file_leaves_a_note_in_the_report(sidelight, job, tmp_path, length):
    bad = worker(job / "2/profile.slr", 2)
    worker(job / "3/profile.slr", 3)
    bad.write_bytes(bad.read_bytes()[:length])
    done = run(sidelight, job, "-f", "json")
    assert done.returncode == 1 and b"covers the part" not in done.stderr
    merged = json.loads(done.stdout)
    found = {finding["kind"]: finding for finding in merged["findings"]}
    assert f"cannot read {bad}" in found["unreadable"]["text"]
    assert found["missing_ranks"]["text"].endswith("has no readable recording here.")
    assert len(merged["recordings"]) == 3
    assert f"left out: cannot read {bad}" in " ".join(run(sidelight, job).stdout.decode().split())

    saved = tmp_path / "all.slr"
    assert run(sidelight, job, "-o", saved).returncode == 1
    assert summary(sidelight, saved) == merged
    twice = summary(sidelight, saved, saved)
    assert len(twice["recordings"]) == 6 and found["unreadable"] in twice["findings"]


@pytest.mark.parametrize("cut", [[], ["--from", 1.5], ["--where", "rank=1"]])
def test_a_merge_among_its_parts_does_not_count_again(sidelight, job, cut):
    expected = output(sidelight, job, "-f", "json")
    assert run(sidelight, ".", *cut, "-o", "all.slr", cwd=job).returncode == 0
    done = run(sidelight, job, "-f", "json")
    assert (done.returncode, done.stdout) == (0, expected)
    assert b"all.slr is left out: it is a merge that holds" in done.stderr


def test_a_merge_counts_if_it_is_named_or_of_other_recordings(sidelight, job, tmp_path):
    merged = tmp_path / "more/all.slr"
    worker(tmp_path / "more/0/profile.slr", 2, late=100)
    output(sidelight, job, "-o", merged)
    assert len(summary(sidelight, merged.parent)["recordings"]) == 3
    assert len(summary(sidelight, job, merged)["recordings"]) == 4


def test_profiles_in_a_folder_are_told_by_content(sidelight, job, tmp_path):
    folder = tmp_path / "others"
    folder.mkdir()
    for form in ("raw", "pprof", "speedscope", "perf-script", "slr", "json", "html"):
        output(sidelight, job / "0", "-f", form, "-o", folder / f"{form}.out")
    (folder / "flat.txt").write_text("main 5\n")
    (folder / "train.log").write_text("step 1\nloss fell; step 2\n")
    done = run(sidelight, folder, "-f", "raw")
    assert (done.returncode, reports.parse_raw(done.stdout)) == (0, {LOADING: 1000, "main": 5})
    assert b"html.out and 2 more, in which no profile" in done.stderr

    worker(folder / "1.slr", 1, FIT)
    done = run(sidelight, folder, "-f", "raw")
    assert (done.returncode, reports.parse_raw(done.stdout)) == (0, {FITTING: 100})
    assert b"perf-script.out and 4 more, which may be made from" in done.stderr


def test_a_pprof_file_of_a_merge_has_its_recordings(sidelight, job, tmp_path):
    path = tmp_path / "all.pb.gz"
    output(sidelight, job, "-o", path)
    merged = summary(sidelight, path)
    assert [part["outcome"]["kind"] for part in merged["recordings"]] == ["unknown"] * 2
    assert (merged["outcome"]["kind"], len(merged["processes"])) == ("unknown", 2)
    assert raw(sidelight, path) == {LOADING: 2000, FITTING: 1000}
    assert len(summary(sidelight, path, job)["recordings"]) == 4


@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script"])
def test_differing_rates_in_one_file_are_weighed_by_time(sidelight, tmp_path, form):
    files = [
        worker(tmp_path / "0.slr", 0, LOAD, seconds=10, rate=30),
        worker(tmp_path / "1.slr", 1, FIT, seconds=30),
    ]
    path = tmp_path / "both"
    output(sidelight, *files, "-f", form, "-o", path)
    assert raw(sidelight, path) == {LOADING: 1000, FITTING: 3000}
    assert summary(sidelight, path, files[1])["rate"] == 100


def test_csv_has_a_column_for_each_group_key(sidelight, job):
    options = "-f", "csv", "--by", "file", "--group-by", "rank", "--group-by", "pod"
    worker(job / "10/profile.slr", 10)
    worker(job / "2/profile.slr", 2)
    assert output(sidelight, job, *options).decode().splitlines() == [
        '"rank","pod",file,kind,self,total,self_percent,total_percent,unit',
        *(
            f'"{rank}","(none)","train.py",own,{count},{count},100.0000,100.0000,samples'
            for rank, count in [(0, 2000), (1, 1000), (2, 1000), (10, 1000)]
        ),
    ]


def test_the_table_has_one_too_and_limits_each_group(sidelight, job):
    page = output(sidelight, job, "-f", "table", "--group-by", "rank", "--limit", 1).decode()
    assert "<th><button>rank</button><th><button>Kind" in page and "2 rows left out" in page
    rows = re.findall(r"<td>([\w.]+)<td>train.py:\d+<td>\[python\]<td>(\d)<", page)
    assert rows == [("load", "0"), ("Model.fit", "1")]


def test_more_files_than_descriptors(sidelight, tmp_path):
    for rank in range(100):
        worker(tmp_path / f"{rank}.slr", rank)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    done = run(sidelight, tmp_path, "-f", "raw", preexec_fn=limit)
    assert reports.parse_raw(done.stdout) == {LOADING: 10_000}


@pytest.mark.parametrize(
    ("conditions", "ranks"),
    [
        (["rank=3"], {3}),
        (["rank=1", "rank=10"], {1, 10}),
        (["rank=0-2,9"], {0, 1, 2, 9}),
        (["rank=0-3", "rank!=2"], {0, 1, 3}),
        (["rank=0-3", "host=node-2"], {2}),
        (["tid=7", "rank!=2-10"], {0, 1}),
    ],
)
def test_where(sidelight, tmp_path, conditions, ranks):
    for rank in range(11):
        worker(tmp_path / f"{rank}.slr", rank)
    arguments = [tmp_path, *(f"--where={condition}" for condition in conditions)]
    assert raw(sidelight, *arguments, "--group-by", "rank") == {
        f"rank={rank};{LOADING}": 100 for rank in ranks
    }
    chosen = summary(sidelight, *arguments)
    assert len(chosen["processes"]) == chosen["samples"]["lost"]["late"] == len(ranks)


def test_where_says_what_there_is_when_nothing_matches(sidelight, job):
    assert "it has ranks 0-1" in complaint(run(sidelight, job, "--where", "rank=9"), 1)
    assert "keys are host,pid,process,rank" in complaint(run(sidelight, job, "--where", "x=1"), 1)


def test_groups_are_the_outermost_frames(sidelight, job):
    assert raw(sidelight, job / "1", "-t", "--group-by", "rank", "--group-by", "pod") == {
        f"rank=1;pod=(none);thread (7);{FITTING}": 1000
    }


def test_the_summary_lists_the_groups(sidelight, job):
    assert summary(sidelight, job, "--group-by", "rank")["groups"] == [
        {"labels": {"rank": "0"}, "samples": 2000, "function": "load", "self": 2000},
        {"labels": {"rank": "1"}, "samples": 1000, "function": "Model.fit", "self": 1000},
    ]


def test_a_sample_across_the_edge_is_cut(sidelight, job):
    assert raw(sidelight, job, "--from", 0.5, "--to", 1.25) == {LOADING: 750, FITTING: 250}
    cut = summary(sidelight, job, "--from", 0.5, "--to", 1.25)
    assert (cut["start_unix_seconds"], cut["duration_seconds"]) == (UNIX_NS / SECOND + 0.5, 0.75)
    assert (cut["samples"]["lost"]["late"], cut["outcome"]["kind"]) == (1, "exited")


@pytest.mark.parametrize("edge", [0.001, 0.01, 0.395, 0.4, 0.99])
def test_the_two_sides_of_an_edge_make_the_whole(sidelight, edge):
    early, late, whole = (
        as_raw(sidelight, reports.training_job(), "--view", "wall", *arguments)
        for arguments in (["--to", edge], ["--from", edge], [])
    )
    assert early["wait (threading.py:359)"] == -(-round(edge * SECOND) // TICK)
    assert {stack: early.get(stack, 0) + late.get(stack, 0) for stack in whole} == whole


@pytest.mark.parametrize("form", sorted(set(FORMATS) - {"slr", "html"}))
def test_filters_reach_every_format(sidelight, job, form):
    def text(*arguments):
        data = output(sidelight, job, "-f", form, *arguments)
        return gzip.decompress(data) if form == "pprof" else data

    assert b"Model.fit" in text()
    assert b"Model.fit" not in text("--where", "rank=0")
    assert b"Model.fit" not in text("--to", 1)
    group = {"csv": b'"1","Model.fit"', "table": b"<td>1<", "json": b'"groups"'}.get(
        form, b"rank=1"
    )
    assert group in text("--group-by", "rank")


def test_a_filtered_recording_opens_again(sidelight, job, tmp_path):
    arguments = ["--where", "rank=0", "--from", 1.5, "--group-by", "rank"]
    output(sidelight, job, *arguments, "-o", tmp_path / "cut.slr")
    assert raw(sidelight, tmp_path / "cut.slr") == {f"rank=0;{LOADING}": 50}


def with_events(writer):
    for name, stack, count, weight in [
        ("page-faults", LOAD, 3, 1000),
        ("page-faults", FIT, 1, 250),
        ("context-switches", FIT, 7, 7),
    ]:
        labels = {**MAIN, "event": name}
        writer.sample(0, [MODULE, stack], labels, RUNNING, count, weight=weight, metric=1)
    return writer


def test_an_event_is_a_view(sidelight):
    writer = with_events(reports.training_job())
    view = "--view", "page-faults"
    assert as_raw(sidelight, writer, *view) == {LOADING: 1000, FITTING: 250}
    assert as_raw(sidelight, writer) == as_raw(sidelight, reports.training_job())
    found = as_json(sidelight, writer, *view)
    assert found["view"] == {"name": "page-faults", "samples": 1250, "unit": "events"}
    assert found["events"] == [
        {"name": "page-faults", "unit": "events", "total": 1250, "samples": 4},
        {"name": "context-switches", "unit": "events", "total": 7, "samples": 7},
    ]
    text = reports.convert(sidelight, writer, *view).decode()
    assert "Events    1,250 page-faults\n" in text and "of 1,250 page-faults:" in text
    assert b"(1,000 events, 80.00%)" in reports.convert(
        sidelight, writer, *view, "-f", "flamegraph"
    )
    (profile,) = as_json(sidelight, writer, *view, form="speedscope")["profiles"]
    assert (profile["unit"], profile["weights"]) == ("none", [1000, 250])
    trace = as_json(sidelight, writer, *view, form="chrometrace")
    assert [event["args"]["events"] for event in trace if event["ph"] == "C"] == [1000, 250]


def test_a_recording_of_events_alone_shows_its_first(sidelight):
    writer = with_events(reports.begin())
    assert as_raw(sidelight, writer) == {LOADING: 1000, FITTING: 250}
    done = run(sidelight, "-", "--view", "cycles", input=bytes(writer.data))
    assert complaint(done, 2).endswith("give one of page-faults, context-switches")
