"""Which processes `agent` follows as they come and go, and that it counts their time."""

import itertools

import pytest

import slr
from agents import SERVICE, end, spinner
from harness import PATIENCE, TARGETS, wait_for


@pytest.mark.parallel
@pytest.mark.sanitized
@pytest.mark.parametrize("engine", ["bpf", "preempt"])
def test_jobs_come_and_go_with_their_labels(agent_on, sandbox, one_python, engine):
    agent = agent_on("--all", "--engine", engine, "--label", "team=search")
    agent.await_words("waiting for a Python or Java job")
    for number in ("812", "813"):
        job = spinner(
            sandbox,
            one_python,
            f"job_{number}",
            SLURM_JOB_ID=number,
            SLURM_STEP_ID=0,
            SLURM_PROCID=5,
        )
        labels = agent.await_sample(f"job_{number}").labels
        assert (labels["job"], labels["rank"], labels["team"]) == (number, "5", "search")
        end(job)
        agent.await_processes(0)
    agent.stop()


@pytest.mark.parallel
def test_java_python_and_native_programs_at_once(agent_on, sandbox, one_python, jdks):
    agent = agent_on("--all", "--native")
    java = sandbox.start(*jdks[17].command("Shares"))
    java.hear()
    assert "demo.Shares.main" in agent.await_sample("demo.Shares.heavy").names
    spinner(sandbox, one_python, "in_python")
    assert "<module>" in agent.await_sample("in_python").names
    sandbox.start("sha256sum", "/dev/zero")
    wait_for(
        lambda: any(
            it.labels["process"] == "sha256sum /dev/zero" and it.stack[-1].kind == slr.NATIVE
            for it in agent.scrape().samples
        ),
        "the native program",
    )
    agent.stop()


@pytest.mark.parallel
@pytest.mark.sanitized
def test_only_what_matches_and_also_after_an_exec(agent_on, sandbox, one_python):
    script = 'echo; read _; exec "$0" -u "$1" "want"ed'
    late = sandbox.start("sh", "-c", script, one_python, TARGETS / "spin.py")
    late.hear()
    spinner(sandbox, one_python, "bystander")
    agent = agent_on("--match", "wanted$")
    assert not agent.scrape().samples
    late.ask()
    agent.await_sample("wanted")
    assert {it.names[-1] for it in agent.scrape().samples} <= {"wanted"}
    assert agent.metric("processes") == 1
    agent.stop()


@pytest.mark.parallel
def test_with_no_target_it_takes_one_job_at_a_time(agent_on, sandbox, one_python):
    first = spinner(sandbox, one_python, "first")
    agent = agent_on()
    agent.await_sample("first")
    spinner(sandbox, one_python, "second")
    agent.await_words("add --all to follow them all")
    assert all("second" not in it.names for it in agent.scrape().samples)
    refused = sandbox.call("agent", "--listen", 0, status=2)
    assert "found 2 jobs where one was meant" in refused.stderr
    end(first)
    agent.await_sample("second")
    agent.stop()


@pytest.mark.parallel
@pytest.mark.sanitized
@pytest.mark.parametrize("more", [[], ["--all"]])
def test_it_ends_with_the_pid_that_it_was_given(agent_on, sandbox, one_python, more):
    job = sandbox.start(one_python, SERVICE)
    pid = job.hear()
    spinner(sandbox, one_python, "bystander")
    agent = agent_on("-p", pid, *more)
    agent.await_processes(1)
    job.stdin.close()
    assert agent.wait(PATIENCE) == 0
    assert "the target ended" in agent.log.read_text()


@pytest.mark.parallel
def test_a_command_keeps_its_output_and_status(agent_on, one_python):
    code = (
        "import select\ndef mine():\n while not select.select([0], [], [], 0)[0]: sum(range(99999))"
    )
    agent = agent_on("--", one_python, "-c", code + "\nmine(); print('out'); exit(7)")
    agent.await_sample("mine")
    assert agent.ask() == "out"
    assert agent.wait(PATIENCE) == 7


@pytest.mark.parallel
def test_wrong_usage(sandbox):
    assert "--push" in sandbox.call("agent", "--all", status=2).stderr
    assert "--rate" in sandbox.call("agent", "--listen", 0, "-r", 0.5, status=2).stderr
    gone = sandbox.call("agent", "--listen", 0, "--all", "-p", 99999, status=1)
    assert "99999" in gone.stderr
    absent = sandbox.call("agent", "--listen", 0, "--all", "--wait=0.1", status=1)
    assert "after waiting 0.1 s" in absent.stderr


@pytest.mark.parallel
def test_descriptors_come_back_after_many_processes(agent_on, sandbox, one_python):
    job = sandbox.start(one_python, SERVICE)
    job.hear()
    agent = agent_on("--all", "-r", 200)
    agent.await_processes(1)
    before = agent.descriptors()
    for _ in range(100):
        job.ask("in_child 0.01")
    wait_for(lambda: agent.fresh_metric("samples_kept_total"), "samples")
    wait_for(lambda: agent.descriptors() <= before + 8, "descriptors to be closed")
    agent.stop()


@pytest.mark.sanitized
def test_names_stay_right_when_the_tables_are_emptied(agent_on, sandbox, one_python):
    """They are at 2 MiB, and a function's names take 2 KiB."""
    job = sandbox.start(one_python, SERVICE)
    job.hear()
    agent = agent_on("--all", "-r", 2000)
    agent.await_processes(1)
    window = agent.open_window()
    while agent.fresh_metric("samples_kept_total") < 4000:
        job.ask("in_long_names 1")
    agent.stop()
    stacks = [it.names for it in agent.receive(window).samples]
    calls = [
        pair for it in stacks for pair in itertools.pairwise(it) if pair[1].startswith("inner_")
    ]
    assert len(calls) > 1000
    assert all(inner.replace("inner", "outer") == outer for outer, inner in calls)


@pytest.mark.parametrize("engine", ["bpf", "preempt"])
def test_time_is_kept_or_counted_as_lost_after_a_long_sleep(agent_on, sandbox, one_python, engine):
    """Each job's first burst may be seen late. Its second must not be."""
    ways = ["on_main", "in_pool", "in_thread", "in_drips"]
    jobs = {way: sandbox.start(one_python, SERVICE) for way in ways}
    pids = {way: job.hear() for way, job in jobs.items()}
    agent = agent_on("--all", "--engine", engine, "-r", 1000)
    agent.await_processes(len(ways))
    window = agent.open_window()
    agent.scrape()
    for seconds in (0.1, 0.4):
        for way, job in jobs.items():
            job.ask(f"{way} {seconds}")
    agent.scrape()
    wait_for(lambda: agent.fresh_metric("samples_lost_total") > 0, "the late start to be counted")
    agent.stop()
    samples = agent.receive(window).samples
    for way, pid in pids.items():
        kept = sum(it.count for it in samples if it.labels["pid"] == pid and "burn" in it.names)
        assert 300 < kept < 600, way
