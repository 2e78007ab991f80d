"""What must hold of any recording, tried on seeded random ones."""

import random
from collections import Counter

import pytest

import reports
import slr
from reports import TICK, UNIX_NS, parse_raw
from slr import GIL, QUEUED, RUNNING, SECOND, Frame

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]

SEEDS = range(4)
LETTERS = "abcXYZ_.é数🐍"


def word(chance):
    return "f" + "".join(chance.choices(LETTERS, k=chance.randrange(8)))


def frame(chance):
    file = f"{word(chance)}.py"
    return Frame(word(chance), f"/app/{file}", chance.randrange(1, 9999), 1, file)


def job(chance, rank=0, interval=TICK):
    """Threads with stacks that share callers, in several segments. All of it is random."""
    writer = reports.begin(rate=SECOND // interval, unix_ns=UNIX_NS + chance.randrange(SECOND))
    frames, stacks = [frame(chance) for _ in range(12)], [()]
    times = dict.fromkeys(range(7, 7 + chance.randint(1, 4)), 0)
    for step in range(chance.randint(20, 120)):
        stacks.append((*chance.choice(stacks), *chance.choices(frames, k=chance.randint(1, 5))))
        tid, count = chance.choice(list(times)), chance.randint(1, 30)
        labels = {**reports.JOB, "rank": rank, "tid": tid}
        flags = chance.choice([0, QUEUED, RUNNING, RUNNING | GIL]) if step else RUNNING
        stack = chance.choice(stacks[1:])
        writer.sample(times[tid], stack, labels, flags, count, weight=count * interval)
        times[tid] += count * interval
        if chance.random() < 0.03:
            writer.new_segment()
    writer.flush()
    return writer


def weights(*recordings):
    sums = Counter()
    for sample in (sample for recording in recordings for sample in recording.samples):
        sums[sample.labels["rank"], sample.labels["tid"], sample.stack, sample.flags] += (
            sample.weight
        )
    return sums


def output(sidelight, *arguments, **options):
    done = reports.run(sidelight, *arguments, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ["raw", "pprof", "speedscope", "perf-script", "slr"])
def test_each_stack_survives_a_round_trip(sidelight, form, seed):
    writer = job(random.Random(seed))
    expected = Counter()
    for sample in slr.parse(writer.data).samples:
        names = (f"{it.name} ({it.file}:{it.line})" for it in sample.stack)
        expected[";".join(names)] += sample.count * sample.running
    exported = reports.convert(sidelight, writer, "-f", form, "--full-filenames")
    back = output(sidelight, "-", "-f", "raw", "--full-filenames", input=exported)
    assert parse_raw(back) == +expected


@pytest.mark.parametrize("form", ["speedscope", "perf-script"])
def test_a_count_beyond_any_recorder_keeps_its_weight_in_one_entry(sidelight, form):
    writer = reports.begin()
    writer.sample(0, [reports.MODULE], reports.MAIN, count=10**6)
    writer.sample(0, [reports.FIT], reports.HELPER)
    exported = reports.convert(sidelight, writer, "-f", form)
    assert len(exported) < 2000
    back = slr.parse(output(sidelight, "-", "-f", "slr", input=exported))
    assert sum(sample.weight for sample in back.samples) == (10**6 + 1) * TICK


@pytest.mark.parametrize("seed", SEEDS)
def test_merging_conserves_weight_in_any_order_and_grouping(sidelight, tmp_path, seed):
    chance = random.Random(seed)
    writers = [job(chance, rank, chance.choice([TICK, TICK // 10])) for rank in range(5)]
    paths = [writer.save(tmp_path / f"{rank}.slr") for rank, writer in enumerate(writers)]
    expected = weights(*map(slr.read, paths))
    chance.shuffle(paths)
    assert weights(slr.parse(output(sidelight, *paths, "-f", "slr"))) == expected
    cut = chance.randint(2, 4)
    (tmp_path / "part.slr").write_bytes(output(sidelight, *paths[:cut], "-f", "slr"))
    nested = output(sidelight, *paths[cut:], tmp_path / "part.slr", "-f", "slr")
    assert weights(slr.parse(nested)) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_filter_and_its_opposite_make_the_whole(sidelight, seed):
    chance = random.Random(seed)
    writer = job(chance)
    writer.sample(0, [reports.MODULE], {**reports.JOB, "rank": 0, "tid": 99})
    edge = chance.randrange(1, 2000) / 1000
    for sides in [
        [("--to", edge), ("--from", edge)],
        [("--where", "tid=99"), ("--where", "tid!=99")],
    ]:
        parts = [
            slr.parse(reports.convert(sidelight, writer, "-f", "slr", *side)) for side in sides
        ]
        assert weights(*parts) == weights(slr.parse(writer.data))
