"""--async in `dump`, `record` and `run`, held against asyncio's own account of its tasks."""

import json
import re
from collections import Counter

import pytest

import slr
from dumps import dump, names, tasks_as_told
from harness import Recorder, call, count, record_until, started

pytestmark = pytest.mark.sanitized
needs_tasks = pytest.mark.min_python(3, 11)

RUNNING = ("main", "eager and running")


def suspended(tasks):
    return {key: task for key, task in tasks.items() if task["name"] not in RUNNING}


def as_sampled(told):
    """The stacks, root first, that a profile should have for these tasks."""
    stacks = Counter()
    for task in suspended(told).values():
        stack = [(f"task {task['name']}" if not task["name"].startswith("Task-") else "task", 0)]
        stack += map(tuple, reversed(task["frames"]))
        awaited = told.get(str(task["awaits"]))
        if awaited and not awaited["name"].startswith("Task-"):
            stack.append((f"awaits {awaited['name']}", 0))
        stacks[tuple(stack)] += 1
    return stacks


def task_samples(recording):
    stacks = Counter()
    for sample in recording.samples:
        if sample.flags & slr.TASK:
            assert sample.flags == slr.TASK
            stacks[tuple((frame.name, frame.line) for frame in sample.stack)] += sample.count
    return stacks


@needs_tasks
@pytest.mark.parametrize("classes", ["c", "python"])
@pytest.mark.parallel
def test_dump_has_every_task_as_asyncio_sees_it(sidelight, python, classes):
    with started(python, "tasks.py", classes) as job:
        job.await_sleep()
        dumped = dump(sidelight, "-p", job.pid, "--async")
        assert dumped["threads"] == dump(sidelight, "-p", job.pid)
    told, found = json.loads(job.greeting), tasks_as_told(dumped)
    assert found.keys() == told.keys()
    assert suspended(found) == suspended(told)

    tasks = {task["name"]: task for task in dumped["tasks"]}
    states = {name: task["state"] for name, task in tasks.items() if task["state"] != "waiting"}
    assert states == {"main": "running", "unstarted": "new", "woken": "ready"}
    assert (tasks["main"]["os_thread_id"], names(tasks["main"])) == (job.pid, ["hold", "main"])
    assert tasks["follower"]["awaits"]["kind"] == "task"
    gather = tasks["gathers"]["awaits"]
    assert gather["kind"] == "gather"
    assert [(child["kind"], child["name"]) for child in gather["children"]] == [
        ("task", "leader"),
        ("task", "member"),
        ("future", "Future"),
    ]


@pytest.mark.min_python(3, 12)
@pytest.mark.parametrize("classes", ["c", "python"])
@pytest.mark.parallel
def test_a_task_in_its_eager_start(sidelight, python, classes):
    with started(python, "tasks.py", classes, "eager") as job:
        job.await_sleep()
        dumped = dump(sidelight, "-p", job.pid, "--async")
    assert tasks_as_told(dumped).keys() == json.loads(job.greeting).keys()
    (eager,) = (task for task in dumped["tasks"] if task["name"] == "eager and running")
    assert (eager["state"], names(eager)) == ("running", ["hold"])


@needs_tasks
@pytest.mark.parallel
def test_text_with_locals(sidelight, one_python):
    with started(one_python, "tasks.py") as job:
        job.await_sleep()
        plain = call(sidelight, "dump", "-p", job.pid, "-l").stdout
        text = call(sidelight, "dump", "-p", job.pid, "-l", "--async").stdout
    assert text.startswith(plain + "\nTask 0x")
    text = re.sub(r"0x[0-9a-f]+|(?<=\.py:)\d+", "N", text)
    assert f'Task N (running in thread {job.pid}): "main"\n    hold (tasks.py:N)\n' in text
    assert '"follower"\n    awaits task "leader"\n    awaits (tasks.py:N)\n' in text
    assert '    awaits gather of task "leader", task "member", Future at N\n' in text
    assert '(waiting): "deep 任务\\x1b"\n    awaits Future at N\n' in text
    assert "    nested (tasks.py:N)\n        Arguments:\n            depth: 40\n" in text


@pytest.mark.parallel
def test_a_job_without_asyncio_has_no_tasks(sidelight, python):
    with started(python, "waiting.py") as job:
        result = call(sidelight, "dump", "-p", job.pid, "--async", "--json")
    assert json.loads(result.stdout)["tasks"] == []
    assert len(json.loads(result.stdout)["threads"]) == 3
    assert ("needs Python 3.11 or later" in result.stderr) == (python.minor < (3, 11))


@pytest.mark.max_python(3, 10)
def test_record_explains_an_old_python(sidelight, python):
    arguments = [
        "--async",
        "-f",
        "raw",
        "-o",
        "-",
        "--",
        python,
        "-c",
        "import time; time.sleep(1)",
    ]
    result = call(sidelight, "record", *arguments)
    assert "<module>" in result.stdout
    assert result.stderr.count("--async needs Python 3.11 or later") == 1


@needs_tasks
@pytest.mark.parametrize("classes", ["c", "python"])
def test_each_suspended_task_is_a_sample_at_every_tick(sidelight, python, tmp_path, classes):
    with started(python, "tasks.py", classes) as job:
        job.await_sleep()
        recording = record_until(sidelight, tmp_path, 600, "-p", job.pid, "--async")
    expected, found = as_sampled(json.loads(job.greeting)), task_samples(recording)
    assert found.keys() == expected.keys()
    ticks = sum(n for stack, n in recording.stacks().items() if stack[-1] == "hold")
    # Tasks begin a tick after their process, and their first reading may take a few.
    assert all(ticks / 2 < found[stack] / expected[stack] <= ticks for stack in expected)


@needs_tasks
@pytest.mark.parallel
def test_asyncio_imported_late(sidelight, python, tmp_path):
    with (
        started(python, "tasks.py", "late") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "--async") as recorder,
    ):
        recorder.until(count)
        expected = as_sampled(json.loads(job.ask()))
        recorder.until(lambda so_far: task_samples(so_far).keys() >= expected.keys())


@needs_tasks
@pytest.mark.parallel
def test_tasks_that_are_first_seen_half_made_are_not_lost(sidelight, one_python, tmp_path):
    with (
        started(one_python, "restless.py", "newcomers") as job,
        Recorder(sidelight, tmp_path, "-p", job.pid, "--async", "-r", 200) as recorder,
    ):
        recorder.until(count)
        expected = {f"task new {number}" for number in range(int(job.ask("3000")))}
        recorder.until(lambda so_far: {it[0] for it in so_far.stacks(slr.TASK)} >= expected)


@needs_tasks
def test_the_running_task_is_counted_once(sidelight, python, tmp_path):
    with started(python, "restless.py", "alone") as job:
        recording = record_until(sidelight, tmp_path, 60, "-p", job.pid, "--async")
    assert set(recording.stacks(slr.TASK)) == {("task parked", "parked", "Event.wait")}
    assert any(stack[-1] == "alone" for stack in recording.stacks())


@needs_tasks
def test_tasks_that_come_and_go_never_show_a_stack_that_did_not_exist(sidelight, python, tmp_path):
    def enough(so_far):
        return count(so_far) >= 5000 and len(so_far.stacks(slr.TASK)) >= 4

    with started(python, "restless.py", "churn") as job:
        recording = record_until(sidelight, tmp_path, enough, "-p", job.pid, "--async", "-r", 300)
        dumps = [dump(sidelight, "-p", job.pid, "--async") for _ in range(5)]
    possible = {("task", "churn"), ("task parked", "parked", "Event.wait")}
    for side in ("left", "right"):
        possible |= {("task", side), ("task", side, f"{side}_leaf", "sleep", "__sleep0")}
    assert set(recording.stacks(slr.TASK)) <= possible
    for dumped in dumps:
        assert [task["name"] for task in dumped["tasks"]].count("parked") == 20


@needs_tasks
def test_a_crowd_is_read_in_turns_and_the_rest_counted_as_lost(sidelight, one_python, tmp_path):
    with started(one_python, "restless.py", "crowd", 20000) as job:
        recording = record_until(sidelight, tmp_path, 20000, "-p", job.pid, "--async")
        assert len(dump(sidelight, "-p", job.pid, "--async")["tasks"]) == 20001
    roots = Counter()
    for stack, samples in recording.stacks(slr.TASK).items():
        roots[stack[0]] += samples
    assert roots["task many"] / roots.total() == pytest.approx(0.75, abs=0.03)
    ticks = count(recording) - roots.total()
    due = roots.total() + recording.lost()["too_many_tasks"]
    assert 0.7 * ticks < due / 20000 <= ticks + recording.lost()["torn"] + 1


@needs_tasks
def test_run(sidelight, one_python, tmp_path):
    code = (
        "import asyncio\n"
        "async def main(): await asyncio.create_task(asyncio.sleep(1), name='nap')\n"
        "asyncio.run(main())\n"
    )
    call(sidelight, "run", "--async", "-o", tmp_path, "--", one_python, "-c", code)
    stacks = slr.read(tmp_path / "profile.slr").stacks(slr.TASK)
    assert {("task", "main", "awaits nap"), ("task nap", "sleep")} <= set(stacks)
    wall = call(sidelight, "report", tmp_path, "--view", "wall", "-f", "raw").stdout
    cpu = call(sidelight, "report", tmp_path, "-f", "raw").stdout
    assert "task nap;sleep (" in wall and "task nap" not in cpu
