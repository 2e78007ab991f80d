"""`agent --listen`: what it serves, to whom, and within which bounds."""

import base64
import contextlib
import os
import re
import select
import socket

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from agents import PROFILE, SERVICE, spinner
from harness import PATIENCE, call, wait_for
from manifests import DEPLOY
from profile_server import Profile, Server, totals

pytestmark = pytest.mark.parallel

WALL = "/debug/pprof/wall"


@pytest.fixture
def watching(agent_on, sandbox, one_python):
    """Starts an agent on a job that spins, and waits until it has been sampled."""

    def start(*arguments):
        spinner(sandbox, one_python, "wanted")
        agent = agent_on("--match", "wanted$", "-r", 200, *arguments)
        wait_for(lambda: agent.fresh_metric("samples_kept_total"), "samples")
        return agent

    return start


@pytest.fixture
def ask_pprof(pprof, tmp_path):
    def ask(*arguments, status=0):
        variables = {"PATH": os.environ["PATH"], "HOME": tmp_path, "PPROF_TMPDIR": tmp_path}
        return call(pprof, *arguments, status=status, env=variables)

    return ask


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def to(agent, data=b""):
            connection = socket.create_connection(("127.0.0.1", agent.port), timeout=PATIENCE)
            stack.enter_context(connection).sendall(data)
            return connection

        yield to


def status_on(connection):
    with connection.makefile("rb") as stream:
        return int(stream.readline().split()[1])


@pytest.mark.sanitized
def test_pprof_fetches_a_profile(watching, ask_pprof):
    agent = watching("--label", "team=search")
    url = f"http://127.0.0.1:{agent.port}{PROFILE}"
    done = ask_pprof("-top", "-lines", "-seconds=1", "-tagfocus=team=search", url)
    assert "Type: cpu" in done.stdout and "Duration: " in done.stdout
    assert re.search(r"100% +wanted <string>:\d", done.stdout), done.stdout
    assert "symboliz" not in done.stderr.lower()
    refused = ask_pprof("-top", f"{url}?seconds=301", status=2)
    assert "seconds must be a whole number from 1 to 300" in refused.stderr
    agent.stop()


def test_with_nothing_running_the_profile_is_empty_but_valid(agent_on, ask_pprof):
    agent = agent_on("--all")
    done = ask_pprof("-raw", f"http://127.0.0.1:{agent.port}{PROFILE}?seconds=1")
    assert "samples/count cpu/nanoseconds\nLocations" in done.stdout


@pytest.mark.sanitized
def test_overlapping_scrapes_each_get_all_of_their_time(agent_on, sandbox, one_python):
    job = sandbox.start(one_python, SERVICE)
    job.hear()
    agent = agent_on("--all", "-r", 500)
    agent.await_processes(1)

    def work_in(way):
        goal = agent.fresh_metric("samples_kept_total") + 30
        while agent.fresh_metric("samples_kept_total") < goal:
            job.ask(f"{way} 0.1")

    early = agent.open_window()
    work_in("on_main")
    late, abandoned = agent.open_window(), agent.open_window()
    short = agent.request(f"{PROFILE}?seconds=1")
    agent.body(short)
    abandoned.close()
    agent.await_metric("open_scrapes", 2)
    work_in("in_drips")
    agent.stop()
    early, late = Profile(agent.body(early)), Profile(agent.body(late))

    def stacks_in(profile, way):
        return {names: count for names, count in totals([profile])[0].items() if way in names}

    assert stacks_in(early, "on_main") and not stacks_in(late, "on_main")
    assert stacks_in(early, "in_drips") == stacks_in(late, "in_drips") != {}
    assert early.start < late.start and early.duration > late.duration > 1e9


def test_labels_that_change_often_come_only_when_asked_for(watching):
    agent = watching()
    plain, full = agent.open_window(f"{PROFILE}?seconds=300"), agent.open_window()
    kept = agent.fresh_metric("samples_kept_total")
    wait_for(lambda: agent.fresh_metric("samples_kept_total") > kept, "samples")
    agent.stop()
    plain, full = (Profile(agent.body(it)).samples[0][1] for it in (plain, full))
    assert plain == {"service_name": "spin.py", "program": "spin.py", "host": socket.gethostname()}
    assert full.keys() >= {*plain, "pid", "tid"} and full["process"].endswith("spin.py wanted")


@pytest.mark.sanitized
def test_a_request_chooses_no_process_file_or_command(watching, sandbox, one_python):
    bystander = sandbox.start(one_python, SERVICE)
    pid = bystander.hear()
    bystander.tell("on_main 999")
    agent = watching()
    window = agent.open_window()
    for query in (f"pid={pid}", "match=.", "all=1", "command=touch+ran", "labels=pid", "&&=%"):
        assert agent.get(f"{PROFILE}?seconds=1&{query}").status == 400, query
    for path in (f"{PROFILE}/{pid}", "/debug/pprof/cmdline", "/../agent.log", "/agent.log"):
        assert agent.get(path).status == 404, path
    kept = agent.fresh_metric("samples_kept_total")
    wait_for(lambda: agent.fresh_metric("samples_kept_total") > kept + 10, "samples")
    agent.stop()
    assert Profile(agent.body(window)).leaves == {"wanted"}


@pytest.mark.sanitized
def test_metrics_and_health(watching):
    with Server() as server:
        server.open()
        agent = watching("--push", server.url, "--push-interval", 0.1)
        wait_for(lambda: agent.metric("push_sent_profiles_total"), "a push")
        assert agent.get("/healthz").body == b"ok\n"
        assert "--idle" in agent.get(WALL).body.decode()
        response = agent.get("/metrics")
        agent.stop()
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = list(text_string_to_metric_families(response.body.decode()))
    assert all(it.type in ("counter", "gauge") and it.documentation for it in families)
    values = {(it.name, *it.labels.values()): it.value for each in families for it in each.samples}
    assert values["sidelight_processes",] == values["sidelight_http_responses_total", "404"] == 1
    received = sum(len(it.body) for it in server.requests)
    assert 0 < values["sidelight_push_sent_bytes_total",] <= received
    assert values["process_resident_memory_bytes",] > 1 << 20
    manual = (DEPLOY.parent / "docs/continuous.md").read_text()
    assert [name for name, *_ in values if f"`{name}`" not in manual] == []


def test_it_binds_to_loopback_unless_told_otherwise(sandbox, program):
    """The sandbox has a network of its own, which leads nowhere."""
    call(*sandbox.prefix, program("ip"), "link", "set", "lo", "up")
    cases = {"6060": "0100007F:17AC", ":6061": "0100007F:17AD", "0.0.0.0:6062": "00000000:17AE"}
    for address, bound in cases.items():
        agent = sandbox.background("agent", "--all", "--listen", address)
        while "listening on" not in agent.hear():
            pass
        assert bound in call(*sandbox.prefix, "cat", "/proc/net/tcp").stdout
    assert "whoever can reach that port" in agent.hear()
    taken = sandbox.call("agent", "--all", "--listen", 6060, status=1).stderr
    assert re.search("cannot listen on 127.0.0.1:6060: .*in use; choose another port", taken)


def test_bad_options(sandbox):
    for address in ("", "http", "65536", "-1", "localhost", "name.test:80", "::1:80", "[::1]"):
        said = sandbox.call("agent", "--all", f"--listen={address}", status=2).stderr
        assert "such as 6060" in said, address
    said = sandbox.call("agent", "--listen", 0, "--listen-token-file", "absent", status=2).stderr
    assert "cannot get the token for --listen" in said
    empty = {**os.environ, "SIDELIGHT_LISTEN_TOKEN": ""}
    assert "is empty" in sandbox.call("agent", "--listen", 0, status=2, env=empty).stderr


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.sanitized
def test_a_token_guards_all_but_health(agent_on, tmp_path, ask_pprof):
    token = tmp_path / "token"
    token.write_text("open-sesame\n")
    agent = agent_on("--all", "--listen-token-file", token)
    assert agent.get("/healthz").status == 200
    for path in ("/", "/metrics", PROFILE, WALL):
        assert agent.get(path).status == 401
    wrong = ["Bearer open", "Bearer open-sesame!", "Bearer " + "x" * 9000, "Bearer", "open-sesame"]
    for header in (*wrong, basic("open-sesame"), basic("open-sesame:"), "Basic =*"):
        assert agent.get("/metrics", Authorization=header).status == 401, header
    for header in ("Bearer open-sesame", "bearer  open-sesame", basic("anyone:open-sesame")):
        assert agent.get("/metrics", Authorization=header).status == 200, header
    token.write_text("rotated")
    assert agent.get("/metrics", Authorization="Bearer open-sesame").status == 401
    ask_pprof("-raw", f"http://:rotated@127.0.0.1:{agent.port}{PROFILE}?seconds=1")
    token.unlink()
    assert agent.get("/metrics").status == 401
    assert agent.get("/metrics", Authorization="Bearer rotated").status == 200
    assert "rotated" not in agent.stop()


def test_a_token_from_the_environment(agent_on):
    agent = agent_on("--all", SIDELIGHT_LISTEN_TOKEN="open-sesame")
    assert agent.get("/metrics").status == 401
    assert agent.get("/metrics", Authorization="Bearer open-sesame").status == 200


@pytest.mark.sanitized
def test_bad_requests(agent_on, connect):
    agent = agent_on("--all")
    for seconds in ("0", "-1", "301", "1.5", "", "9" * 30):
        assert agent.get(f"{PROFILE}?seconds={seconds}").status == 400, seconds
    cases = {
        b"GET /healthz HTTP/1.0\n\n": 200,
        b"HEAD /metrics HTTP/1.1\r\n\r\n": 200,
        b"HEAD /debug/pprof/profile HTTP/1.1\r\n\r\n": 405,
        b"POST /healthz HTTP/1.1\r\n\r\n": 405,
        b"GET /healthz HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n": 413,
        b"GET /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n": 413,
        b"GET /" + b"a" * 20000: 431,
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 9000: 431,
        b"GET /\0 HTTP/1.1\r\n\r\n": 400,
        b"GET / HTTP/1.1\r\nno colon\r\n\r\n": 400,
        b"PRI * HTTP/2.0\r\n\r\n": 400,
        b"GET\r\n\r\n": 400,
        b" \r\n\r\n": 400,
        b"\r\n": 400,
    }
    for request, status in cases.items():
        assert status_on(connect(agent, request)) == status, request[:60]
    agent.stop()


@pytest.mark.sanitized
def test_scrapes_are_counted_and_one_that_leaves_makes_room(agent_on):
    agent = agent_on("--all")
    waiting = [agent.request(f"{PROFILE}?seconds=300") for _ in range(16)]
    agent.await_metric("open_scrapes", 16)
    assert agent.get(f"{PROFILE}?seconds=1").status == 429
    waiting.pop().close()
    agent.await_metric("open_scrapes", 15)
    waiting.append(agent.open_window())
    agent.stop()
    assert all(Profile(agent.body(it)).types for it in waiting)


def test_slow_clients_are_sent_away_and_keep_nobody_out(watching, connect):
    agent = watching()
    window = agent.open_window()
    before = agent.descriptors()
    silent = [connect(agent) for _ in range(100)]
    dribbling = connect(agent, b"GET /healthz HTTP/1.1\r\nSlow: ")
    assert agent.get("/healthz").status == 200
    assert agent.descriptors() <= before + 64 + 8
    wait_for(
        lambda: select.select([dribbling], [], [], 0.1)[0] or dribbling.sendall(b"a"), "an answer"
    )
    assert status_on(dribbling) == status_on(silent[-1]) == 408
    assert silent[0].recv(1) == b""
    agent.stop()
    assert Profile(agent.body(window)).leaves == {"wanted"}


def parca_settings():
    (job,) = yaml.safe_load((DEPLOY / "scrape/parca.yaml").read_text())["scrape_configs"]
    return job, job["profiling_config"]["pprof_config"]


def alloy_settings():
    text = re.sub(r"^\s*//.*", "", (DEPLOY / "scrape/config.alloy").read_text(), flags=re.MULTILINE)

    def attributes(block):
        return {key: yaml.safe_load(it) for key, it in re.findall(r"(\w+) += ([^[\n]+)\n", block)}

    blocks = re.findall(r'profile\.(?:custom ")?(\w+)"? \{(.*?)\}', text, re.DOTALL)
    return attributes(text), {name: attributes(block) for name, block in blocks}


def test_the_scrape_configurations_ask_for_what_is_served(watching):
    """Neither program is packaged, so this asks as they do. A profile that a file does not mention
    would be fetched."""
    agent, windows = watching("--idle"), []
    for job, kinds in (parca_settings(), alloy_settings()):
        interval, timeout = (int(job[f"scrape_{it}"][:-1]) for it in ("interval", "timeout"))
        assert timeout > interval + 1
        assert [name for name in kinds if kinds[name]["enabled"]] == ["process_cpu"]
        assert kinds.keys() == {"process_cpu", "wall", "memory", "block", "goroutine", "mutex"}
        for name, unit in (("process_cpu", "cpu"), ("wall", "wall")):
            assert kinds[name]["delta"] is True
            windows.append((unit, agent.request(f"{kinds[name]['path']}?seconds={interval}")))
    agent.scrape()
    agent.stop()
    for unit, window in windows:
        response = agent.answer(window)
        assert response.status == 200
        assert response.headers["Content-Type"] == "application/octet-stream"
        profile = Profile(response.body)
        assert profile.types[1] == f"{unit}:nanoseconds" and "wanted" in profile.leaves
