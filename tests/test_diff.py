"""The `diff` command."""

import json
from random import Random
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import browser
import ranks
import reports
import slr
from harness import call
from ranks import BACKWARD, FORWARD, READ, STEP, draws, own
from reports import MAIN, TICK
from slr import RUNNING

pytestmark = [pytest.mark.parallel, pytest.mark.sanitized]


def profile(path, phases):
    writer = reports.begin()
    ranks.add_worker(writer, {}, phases)
    return writer.save(path)


def running(**counts):
    return [((*STEP, own(name)), count, RUNNING) for name, count in counts.items()]


@pytest.fixture
def pair(tmp_path):
    before = running(forward=300, backward=500, old_path=198, rare=2)
    after = running(forward=1100, backward=700, new_path=200)
    return profile(tmp_path / "before.slr", before), profile(tmp_path / "after.slr", after)


def compare(sidelight, *arguments):
    return json.loads(call(sidelight, "diff", *arguments, "-f", "json").stdout)


def changes(sidelight, *arguments):
    functions = compare(sidelight, *arguments)["functions"]
    return {one["function"]: one["status"] for one in functions if one["significant"]}


def test_text(sidelight, pair):
    done = call(sidelight, "diff", "before.slr", "after.slr", cwd=pair[0].parent)
    assert done.stdout.splitlines() == [
        "Before  before.slr: 1,000 samples on a CPU in 10.0 s",
        "After   after.slr: 2,000 samples on a CPU in 20.0 s",
        "",
        "4 of 7 functions changed by more than sampling noise, as a share of each profile's total.",
        "",
        "    Self                    Total",
        "  Before   After  Change   Before   After  Change  Function",
        "   30.0%   55.0%   +25.0    30.0%   55.0%   +25.0  forward (train.py)",
        "    0.0%   10.0%   +10.0     0.0%   10.0%   +10.0  new_path (train.py) [new]",
        "   19.8%    0.0%   -19.8    19.8%    0.0%   -19.8  old_path (train.py) [gone]",
        "   50.0%   35.0%   -15.0    50.0%   35.0%   -15.0  backward (train.py)",
        "",
        "Seen only before, but too seldom to tell: rare (train.py)",
    ]


def test_json(sidelight, pair):
    found = compare(sidelight, *pair)
    assert (found["view"], found["unit"], found["largest_growth_percent"]) == ("cpu", "seconds", 25)
    assert (found["before"]["total"], found["after"]["samples"]) == (10, 2000)
    change = {"before": 3, "after": 11, "before_percent": 30, "after_percent": 55}
    change |= {"change_percent": 25, "significant": True}
    assert found["functions"][0] == {
        "function": "forward",
        "file": "train.py",
        "status": "grew",
        "significant": True,
        "self": change,
        "total": change,
    }
    rare = next(one for one in found["functions"] if one["function"] == "rare")
    assert (rare["status"], rare["significant"]) == ("gone", False)


def test_length_rate_lines_and_paths_are_not_changes(sidelight, tmp_path):
    before = profile(tmp_path / "a.slr", running(forward=3000, backward=1000))
    writer = reports.begin(rate=1000)
    for stack, count in (FORWARD, 90_000), (BACKWARD, 30_000):
        moved = [f._replace(line=f.line + 9, first_line=19, file="/v2/train.py") for f in stack]
        writer.sample(0, moved, MAIN, count=count, weight=count * slr.MILLISECOND)
    after = writer.save(tmp_path / "b.slr")
    assert not changes(sidelight, before, after)
    grown = compare(sidelight, before, after, "--absolute")["functions"][0]
    assert (grown["function"], grown["self"]["change_percent"]) == ("forward", 150)


@pytest.mark.parametrize("sizes", [(50, 50), (2000, 2000), (100, 20_000)])
def test_noise_among_many_functions_is_no_change(sidelight, tmp_path, sizes):
    shares = {(*STEP, own(f"f{index}")): 1 / (index + 1) for index in range(200)}
    for seed in range(15):
        random = Random(seed)
        files = [profile(tmp_path / f"{n}.slr", draws(random, sizes[n], shares)) for n in (0, 1)]
        assert not changes(sidelight, *files), seed


def test_a_small_change_shows_once_there_are_enough_samples(sidelight, tmp_path):
    def found(scale):
        before = profile(tmp_path / "a.slr", running(forward=10 * scale, backward=90 * scale))
        after = profile(tmp_path / "b.slr", running(forward=12 * scale, backward=88 * scale))
        return changes(sidelight, before, after)

    assert found(10) == {}
    assert found(300) == {"forward": "grew", "backward": "shrank"}


def sleeper(path, lengths):
    return profile(path, [p for n in lengths for p in ((FORWARD, 100, RUNNING), (READ, n, 0))])


def test_a_few_long_waits_are_little_evidence(sidelight, tmp_path):
    """Taken as independent, their thousands of samples would make most of these a change."""
    for seed in range(25):
        random = Random(seed)
        files = [
            sleeper(tmp_path / f"{n}.slr", [round(random.expovariate(1 / 200)) for _ in range(12)])
            for n in (0, 1)
        ]
        assert not changes(sidelight, *files, "--view", "wall"), seed


@pytest.mark.parametrize("waits", [1, 30])
def test_waits_that_grew_do_show(sidelight, tmp_path, waits):
    files = sleeper(tmp_path / "a.slr", [50] * waits), sleeper(tmp_path / "b.slr", [400] * waits)
    assert changes(sidelight, *files, "--view", "wall")["load_batch"] == "grew"


def test_fail_above(sidelight, pair, tmp_path):
    done = call(sidelight, "diff", *pair, "--fail-above", 20, "-o", tmp_path / "d.txt", status=1)
    assert "forward (train.py) grew by 25.0% of the total" in done.stderr
    assert "+25.0" in (tmp_path / "d.txt").read_text()
    call(sidelight, "diff", *pair, "--fail-above", 25)
    call(sidelight, "diff", pair[0], pair[0], "--fail-above", 0)
    few = [profile(tmp_path / f"{n}.slr", running(forward=n, backward=10 - n)) for n in (3, 6)]
    call(sidelight, "diff", *few, "--fail-above", 5)


def test_folders_filters_and_groups(sidelight, tmp_path):
    even = running(forward=500, backward=500)
    before = ranks.save(tmp_path / "a", [even, even])
    after = ranks.save(tmp_path / "b", [even, running(forward=900, backward=100)])
    assert changes(sidelight, before, after) == {"forward": "grew", "backward": "shrank"}
    assert not changes(sidelight, before, after, "--where", "rank=0")
    assert not changes(sidelight, before, after, "--to", 5)
    functions = compare(sidelight, before, after, "--group-by", "rank")["functions"]
    assert {one["group"] for one in functions if one["significant"]} == {"rank=1"}
    (after / "bad.slr").write_bytes(b"\0")
    done = call(sidelight, "diff", before, after, status=1)
    assert "bad.slr" in done.stderr and "forward" in done.stdout


def test_events(sidelight, tmp_path):
    for name, weight in ("a", 1000), ("b", 9000):
        writer = reports.begin()
        for stack, amount in (FORWARD, weight), (BACKWARD, 1000):
            labels = {"event": "page-faults"}
            writer.sample(TICK, stack, labels, count=amount // 10, weight=amount, metric=1)
        writer.save(tmp_path / f"{name}.slr")
    found = compare(sidelight, tmp_path / "a.slr", tmp_path / "b.slr")
    assert (found["view"], found["unit"], found["after"]["total"]) == ("page-faults", "events", 1e4)
    assert found["largest_growth_percent"] == 40


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["before.slr"], 2, "was given 1"),
        (["-", "-"], 2, "only one"),
        (["before.slr", "after.slr", "-f", "pprof"], 2, "text, json, flamegraph, html"),
        (["before.slr", "after.slr", "-o", "a.slr"], 2, "give -f"),
        (["before.slr", "after.slr", "-f", "text", "-o", "after.slr"], 2, "being read"),
        (["before.slr", "after.slr", "--fail-above", "x"], 2, "give a number"),
        (["before.slr", "after.slr", "--view", "cycles"], 2, "give one of cpu"),
        (["before.slr", "after.slr", "--from", "15"], 1, "before.slr: it has nothing in the view"),
        (["before.slr", "absent.slr"], 1, "no such file"),
    ],
)
def test_refusals(sidelight, pair, arguments, status, words):
    assert words in call(sidelight, "diff", *arguments, status=status, cwd=pair[0].parent).stderr


def test_the_flame_graph_keeps_what_vanished(sidelight, pair):
    picture = ElementTree.fromstring(call(sidelight, "diff", *pair, "-f", "flamegraph").stdout)
    legend = list(picture.find(".//*[@id='legend']"))
    meanings = {
        dot.get("fill"): word.text for dot, word in zip(legend[::2], legend[1::2], strict=True)
    }
    boxes = {
        title.text.split()[0]: (meanings[rect.get("fill")], float(rect.get("width")[:-1]))
        for title, rect, _ in picture.find(".//*[@id='frames']")
    }
    assert boxes["forward"] == ("Grew", 42.5)
    assert boxes["old_path"] == ("Gone", 9.9)
    assert boxes["new_path"] == ("New", 5)
    assert boxes["backward"] == ("Shrank", 42.5)
    assert (boxes["rare"], boxes["step"]) == (("Rare, only before", 0.1), ("Within noise", 100))


def hostile_pair(folder):
    for side, count in enumerate((1, 900)):
        writer = reports.begin()
        writer.sample(0, FORWARD, count=5000)
        for name in reports.HOSTILE_NAMES:
            writer.sample(0, [slr.Frame(name, name)], count=count)
        writer.sample(0, [slr.Frame("</textarea><script>alert(3)</script>")], count=count)
        yield writer.save(folder / f"<{side}>\x1b&.slr")


def test_hostile_names_stay_text(sidelight, tmp_path):
    files = list(hostile_pair(tmp_path))
    assert set(reports.HOSTILE_TEXTS) < set(changes(sidelight, *files))
    assert "\x1b" not in call(sidelight, "diff", *files).stdout
    picture = ElementTree.fromstring(call(sidelight, "diff", *files, "-f", "flamegraph").stdout)
    assert len(picture.findall(".//{*}script")) == 1


def test_the_page_works_offline(sidelight, chromium, tmp_path):
    call(sidelight, "diff", *hostile_pair(tmp_path), "-o", tmp_path / "diff.html")
    url = (tmp_path / "diff.html").as_uri()
    with browser.launch(chromium) as program, browser.open_page(program, url) as page:
        expect(page.get_by_role("row", name="forward")).to_contain_text("shrank")
        expect(page.get_by_role("cell", name=reports.HOSTILE_NAMES[0])).to_be_visible()
        picture = page.frame_locator("iframe")
        picture.locator("input").fill("forward")
        expect(picture.locator("#matched")).to_contain_text("matched")
