"""`agent --push`, against a server that stands in for Pyroscope and Parca."""

import base64
import contextlib
import datetime
import itertools
import re
import socket
import socketserver
import ssl
import struct
import threading

import pytest
import trustme

from agents import PROFILE, end, spinner
from harness import PATIENCE, TARGETS, await_sleep, call, children_of, wait_for
from profile_server import HANG_UP, PATHS, Answer, Profile, Server, failure, totals

pytestmark = pytest.mark.parallel

OFTEN = ["--all", "-r", 200, "--push-interval", 0.1]
BOTH = pytest.mark.parametrize("api", PATHS)
SECRET = "s3cr3t:with a space"
BASIC = "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(*arguments, is_open=True, **options):
            server = stack.enter_context(Server(*arguments, **options))
            if is_open:
                server.open()
            return server

        yield start


@pytest.fixture
def job(sandbox, one_python):
    return spinner(sandbox, one_python, "spin")


@pytest.fixture
def push_to(agent_on, job):
    def start(server, *arguments, url=None, **variables):
        where = ["--push", url or server.url, "--push-api", server.api]
        return agent_on(*OFTEN, *where, *arguments, **variables)

    return start


def dropped(agent, reason):
    return agent.metric(f'push_dropped_profiles_total{{reason="{reason}"}}')


def await_all_counted(agent, job):
    """Ends the job, and returns how many samples were taken of it."""
    end(job)
    agent.await_processes(0)
    return agent.fresh_metric("samples_kept_total")


@BOTH
@pytest.mark.sanitized
def test_every_sample_arrives_once(push_to, serve, job, api):
    server = serve(api)
    agent = push_to(server)
    server.await_requests(4)
    kept = await_all_counted(agent, job)
    assert agent.stop().endswith(f"pushed {len(server.profiles)} profiles\n")
    counts, times = totals(server.profiles)
    assert counts.total() == kept and counts.most_common()[0][0] == ("<module>", "spin")
    assert times.total() == kept * 5_000_000
    assert len({it.port for it in server.requests}) == 1
    for profile in server.profiles:
        assert profile.labels == {
            "__name__": "process_cpu",
            "service_name": "spin.py",
            "program": "spin.py",
            "host": socket.gethostname(),
        }
        assert profile.types == ["samples:count", "cpu:nanoseconds"]
        assert profile.period == ("cpu", "nanoseconds", 5_000_000)
    for one, later in itertools.pairwise(server.profiles):
        assert later.start > one.start + one.duration / 2


@BOTH
def test_a_url_may_have_a_prefix_and_name_the_api(agent_on, serve, job, api):
    server = serve(api, prefix="/behind/a/proxy")
    agent_on(*OFTEN, "--push", server.url + PATHS[api] + "/")
    server.await_profile()


def test_waiting_goes_into_a_profile_of_its_own(push_to, serve, sandbox, one_python):
    sandbox.start(one_python, "-c", "import time\ndef nap(): print(); time.sleep(999)\nnap()")
    server = serve()
    push_to(server, "--idle")
    wall = server.await_profile(lambda it: "nap" in it.leaves and "wall" in it.period)
    assert (wall.labels["__name__"], wall.types[1]) == ("wall", "wall:nanoseconds")
    server.await_profile(lambda it: it.labels["__name__"] == "process_cpu" and "spin" in it.leaves)


@pytest.mark.sanitized
def test_labels_make_the_series(push_to, serve, sandbox, one_python):
    spinner(sandbox, one_python, "rank_5", SLURM_JOB_ID=812, SLURM_STEP_ID=0, SLURM_PROCID=5)
    server = serve()
    given = ["app.kubernetes.io/name=a", "__name__=b", "9lives=c", "long=x" + "é" * 2000]
    push_to(
        server,
        *[f"--label={it}" for it in given],
        *["--service-name", "slurm-{job}/{program}", "--keep-label", "pid", "--drop-label", "host"],
    )
    ranked = server.await_profile(lambda it: "rank" in it.labels)
    assert ranked.leaves == {"rank_5"} and ranked.labels.pop("pid").isdigit()
    assert ranked.labels == {
        "__name__": "process_cpu",
        "service_name": "slurm-812/spin.py",
        "program": "spin.py",
        "job": "812",
        "step": "0",
        "rank": "5",
        "app_kubernetes_io_name": "a",
        "_name__": "b",
        "_9lives": "c",
        "long": "x" + "é" * 1023,
    }
    plain = server.await_profile(lambda it: "spin" in it.leaves)
    assert plain.labels["service_name"] == "spin.py"


def test_labels_past_the_limit_are_left_out_with_a_warning(push_to, serve):
    server = serve()
    agent = push_to(server, *[f"--label=key{it}=x" for it in range(40)])
    labels = server.await_profile().labels
    assert len(labels) == 25 and labels["service_name"] == labels["program"] == "spin.py"
    assert agent.await_words(r'can have 24 labels, so "(\w+)"')[1] not in labels


def test_a_service_is_named_after_what_it_runs(agent_on, serve, sandbox, one_python):
    for name in ("module", "script"):
        (sandbox.folder / f"{name}.py").write_text("while True: pass")
    sandbox.start(one_python, "-X", "utf8", "-um", "module", "argument")
    sandbox.start(one_python, "-Wignore", sandbox.folder / "script.py", "-m", "argument")
    sandbox.start(one_python, "-c", "while True: pass")
    sandbox.start(one_python, "script.py", FLYTE_INTERNAL_TASK_NAME="wf.train")
    server = serve()
    agent_on(*OFTEN, "--push", server.url)
    for name in ("module", "script.py", one_python.path.name, "wf.train"):
        server.await_profile(lambda it, name=name: it.labels["service_name"] == name)


@pytest.fixture
def in_one_interval(agent_on, serve, sandbox, one_python):
    """Gives what was pushed of some work, once that is seen to equal a scrape of the same time."""

    def run(api, rate, order, samples):
        job = sandbox.start(one_python, TARGETS / "outsized.py")
        job.hear()
        await_sleep(*children_of(job.pid))
        server = serve(api)
        where = ["--push", server.url, "--push-api", api, "--push-interval", 600]
        agent = agent_on("--all", "-r", rate, *where)
        agent.await_processes(1)
        window = agent.open_window(f"{PROFILE}?seconds=300")
        while agent.fresh_metric("samples_kept_total") < samples:
            job.ask(order)
        assert "dropped" not in agent.stop()
        whole = Profile(agent.body(window))
        assert totals(server.profiles) == totals([whole])
        assert len({it.start // 10**6 for it in server.profiles}) == len(server.profiles)
        return whole, server.profiles

    return run


@pytest.mark.parametrize("engine", ["bpf"])  # For its rate.
def test_too_many_stacks_are_split(in_one_interval, engine):
    whole, parts = in_one_interval("pyroscope", 10000, "many 0.2", 18000)
    assert len(whole.samples) > 16000 == len(parts[0].samples)


@pytest.mark.parametrize("api", [pytest.param("pyroscope", marks=pytest.mark.sanitized), "parca"])
def test_too_many_bytes_are_split(in_one_interval, api):
    whole, parts = in_one_interval(api, 500, "wordy 0.2", 300)
    assert whole.size > 2e6 > max(it.size for it in parts)


def test_a_deep_stack_keeps_its_leaf(push_to, serve, sandbox, one_python):
    sandbox.start(one_python, TARGETS / "outsized.py").tell("deep 999")
    server = serve()
    push_to(server)
    stacks, _ = totals([server.await_profile(lambda it: "burn" in it.leaves)])
    assert ("<truncated>", *["deep"] * 998, "burn") in stacks


@BOTH
@pytest.mark.parametrize("source", ["file", "variable"])
@pytest.mark.parametrize("kind", ["token", "password"])
def test_credentials_and_tenant(push_to, serve, tmp_path, api, source, kind):
    header = f"Bearer {SECRET}" if kind == "token" else BASIC
    server = serve(api, demands={"Authorization": header, "X-Scope-OrgID": "team-1"})
    (tmp_path / "secret").write_text(SECRET + "\n")
    arguments, variables = [], {f"SIDELIGHT_PUSH_{kind.upper()}": SECRET}
    if source == "file":
        arguments = [f"--push-{kind}-file", tmp_path / "secret"]
        arguments += ["--push-user", "ada"] * (kind == "password")
        variables = {"SIDELIGHT_PUSH_TOKEN": "passed over"}
    elif kind == "password":
        variables["SIDELIGHT_PUSH_USER"] = "ada"
    agent = push_to(server, "--push-tenant", "team-1", *arguments, **variables)
    server.await_profile()
    assert "dropped" not in agent.stop()


@pytest.mark.sanitized
def test_a_secret_is_read_again_and_never_shown(push_to, serve, tmp_path):
    token, fresh = tmp_path / "token", tmp_path / "fresh"
    token.write_text("expired-secret")
    server = serve(demands={"Authorization": "Bearer fresh-secret"})
    agent = push_to(server, "--push-token-file", token)
    agent.await_words("it answered 401; check the credentials")
    fresh.write_text("fresh-secret")
    fresh.replace(token)
    agent.await_words("is taking profiles")
    token.unlink()
    agent.await_words("using what it held before")
    taken = len(server.profiles)
    wait_for(lambda: len(server.profiles) > taken + 1, "more profiles")
    assert "-secret" not in agent.stop()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.file = tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.cert_pem.write_to_path(authority.file)
    return authority


def tls_for(authority, name, **options):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name, **options).configure_cert(context)
    return context


@pytest.mark.sanitized
@pytest.mark.parametrize(("api", "host"), [("pyroscope", "localhost"), ("parca", "127.0.0.1")])
def test_tls(push_to, serve, authority, api, host):
    server, asked_for = serve(api, tls=tls_for(authority, host)), set()
    server.tls.sni_callback = lambda _, name, __: asked_for.add(name)
    url = f"https://{host}:{server.port}"
    if api == "pyroscope":
        agent = push_to(server, "--push-ca-file", authority.file, url=url)
    else:
        agent = push_to(server, url=url, SSL_CERT_FILE=str(authority.file))
    server.await_requests(2)
    agent.stop()
    assert server.profiles and asked_for == {"localhost" if host == "localhost" else None}


LONG_AGO = {
    f"not_{it}": datetime.datetime(year, 1, 1) for it, year in [("before", 2001), ("after", 2002)]
}
BAD_CERTIFICATES = {
    "stranger": ("127.0.0.1", lambda _: tls_for(trustme.CA(), "127.0.0.1"), "is not trusted"),
    "name": ("localhost", lambda it: tls_for(it, "other.test"), "is not for localhost"),
    "address": ("127.0.0.1", lambda it: tls_for(it, "127.0.0.2"), "is not for 127.0.0.1"),
    "expired": ("127.0.0.1", lambda it: tls_for(it, "127.0.0.1", **LONG_AGO), "has expired"),
    "none": ("127.0.0.1", lambda _: None, "if that port speaks plain HTTP"),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("case", BAD_CERTIFICATES)
def test_nothing_is_sent_past_a_bad_certificate(push_to, serve, authority, case):
    host, make_tls, words = BAD_CERTIFICATES[case]
    server = serve(tls=make_tls(authority))
    agent = push_to(server, "--push-ca-file", authority.file, url=f"https://{host}:{server.port}")
    agent.await_words(f"cannot push to {host}:{server.port} for now: .*{words}")
    agent.stop(status=1)
    assert not server.requests


def test_the_system_does_not_trust_our_authority(push_to, serve, authority):
    server = serve(tls=tls_for(authority, "127.0.0.1"))
    push_to(server).await_words("is not trusted: .*--push-ca-file")
    assert not server.requests


class NameServer(socketserver.BaseRequestHandler):
    """Knows one name, which has a dead address before the live one."""

    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        is_known = question.startswith(b"\x08profiles\x03svc\x04test\x00")
        lasts = [2, 1] if is_known and question.endswith(b"\0\1\0\1") else []
        head = query[:2] + struct.pack(">5H", 0x8180 if is_known else 0x8183, 1, len(lasts), 0, 0)
        records = [struct.pack(">3HIH4B", 0xC00C, 1, 1, 5, 4, 127, 0, 0, it) for it in lasts]
        connection.sendto(head + question + b"".join(records), self.client_address)


@pytest.mark.sanitized
def test_names_come_from_the_dns_and_the_hosts_file(push_to, serve, sandbox):
    with socketserver.UDPServer(("127.0.0.1", 0), NameServer) as names:
        threading.Thread(target=names.serve_forever, args=[0.02], daemon=True).start()
        files = {
            "resolv.conf": f"nameserver 127.0.0.1:{names.server_address[1]}\n"
            "search elsewhere.test svc.test\noptions ndots:5\n",
            "hosts": "127.0.0.1 listed\n",
        }
        try:
            for name, text in files.items():
                (sandbox.folder / name).write_text(text)
                call(*sandbox.prefix, "mount", "--bind", sandbox.folder / name, f"/etc/{name}")
            for host in ("profiles", "listed"):
                server = serve()
                agent = push_to(server, url=f"http://{host}:{server.port}")
                server.await_profile()
                agent.stop()
                assert server.requests[0].headers["Host"] == f"{host}:{server.port}"
            agent = push_to(server, url=f"http://absent:{server.port}")
            agent.await_words("cannot find the address of absent: there is no such name")
            agent.stop(status=1)
        finally:
            names.shutdown()


@pytest.mark.sanitized
def test_what_may_pass_is_tried_again(push_to, serve):
    passing = [
        HANG_UP,
        Answer(408),
        failure(409, "aborted"),
        failure(429, "resource_exhausted"),
        failure(503, "unavailable", **{"Transfer-Encoding": "chunked"}),
        b"SSH-2.0-not HTTP\r\n\r\n",
    ]
    server = serve(script=[it for answer in passing for it in (answer, None)])
    agent = push_to(server)
    requests = server.await_requests(2 * len(passing) + 1)
    for first, second in zip(requests[:-1:2], requests[1::2], strict=True):
        assert second.body == first.body and second.time - first.time > 0.24
    assert agent.metric("push_failed_requests_total") == len(passing)
    assert "dropped" not in agent.stop()


def test_waits_grow_until_a_profile_that_breaks_the_server_is_given_up(push_to, serve):
    server = serve(script=[failure(500, "internal")] * 4)
    agent = push_to(server)
    *attempts, after = server.await_requests(5)
    assert {it.body for it in attempts} == {attempts[0].body} != {after.body}
    gaps = [later.time - one.time for one, later in itertools.pairwise(attempts)]
    assert gaps[0] > 0.24 and gaps[1] > 0.49 and gaps[2] > 0.99
    assert "dropped: 1 refused" in agent.stop()


def test_retry_after_is_obeyed(push_to, serve):
    server = serve("parca", script=[Answer(503, headers={"Retry-After": 1})])
    push_to(server)
    first, second = server.await_requests(2)
    assert second.body == first.body and second.time - first.time > 0.99


@BOTH
def test_what_is_refused_is_not_sent_again(push_to, serve, api):
    elsewhere = serve(api)
    refusals = [
        failure(400, "invalid_argument", "too many series"),
        *map(Answer, (401, 403, 404, 413, 501)),
        failure(409, "already_exists"),
        Answer(307, headers={"Location": elsewhere.url + PATHS[api]}),
        Answer(200, "<html>" + "x" * 9999, {"Content-Type": "text/html"}),
    ]
    server = serve(api, script=refusals)
    agent = push_to(server)
    server.await_profile()
    assert dropped(agent, "rejected") == len(refusals)
    said = agent.stop()
    assert len({it.body for it in server.requests}) == len(server.requests)
    assert said.count("refused a profile") == 1 and re.search(
        "answered 400: .*too many series", said
    )
    assert not elsewhere.requests


def test_the_wrong_kind_of_server(agent_on, serve, job):
    agent = agent_on(*OFTEN, "--push", serve("parca").url)
    agent.await_words("it answered 404: 404 page not found; check the URL, and that --push-api")
    assert "pushed 0 profiles; dropped: " in agent.stop(status=1)


@pytest.mark.sanitized
def test_nothing_is_lost_while_the_server_is_down(push_to, serve, job):
    server = serve(is_open=False)
    agent = push_to(server)
    agent.await_words("cannot connect: .*refused")
    wait_for(lambda: agent.metric("push_queued_profiles") >= 5, "a queue")
    kept = await_all_counted(agent, job)
    server.open()
    agent.await_words("is taking profiles")
    agent.stop()
    assert totals(server.profiles)[0].total() == kept
    assert [it.start for it in server.profiles] == sorted({it.start for it in server.profiles})


@pytest.mark.sanitized
def test_sampling_goes_on_while_a_server_hangs_and_the_oldest_are_dropped(push_to, serve, job):
    server = serve()
    server.is_awake.clear()
    agent = push_to(server, "--push-queue", "2K", "--push-timeout", 600)
    server.await_requests(1)
    wait_for(lambda: dropped(agent, "queue_full") >= 3, "drops")
    agent.await_words("the oldest profiles .* are being dropped")
    assert agent.get("/healthz").status == 200
    kept = await_all_counted(agent, job)
    assert 1024 < agent.metric("push_queued_bytes") <= 2048 and len(server.requests) == 1
    server.is_awake.set()
    agent.await_metric("push_queued_profiles", 0)
    lost = dropped(agent, "queue_full")
    said = agent.stop()
    assert f"pushed {len(server.profiles)} profiles; dropped: {lost:g} found the queue full" in said
    first, second, *_ = server.profiles
    assert second.start - first.start > first.duration + lost * 0.05e9
    assert totals(server.profiles)[0].total() <= kept - lost


def test_a_silent_server_times_out_and_old_profiles_expire(push_to, serve):
    server = serve()
    server.is_awake.clear()
    agent = push_to(server, "--push-timeout", 0.2, "--push-max-age", 0.3)
    agent.await_words("it did not answer in 0.2 s")
    wait_for(lambda: dropped(agent, "too_old") >= 2, "drops")
    assert re.search(r"\d+ waited too long, \d+ unsent at the end", agent.stop(status=1))


def test_a_server_that_hangs_cannot_keep_the_agent_from_ending(push_to, serve):
    server = serve()
    server.is_awake.clear()
    agent = push_to(server, "--push-timeout", 10 * PATIENCE)
    server.await_requests(1)
    assert "unsent at the end" in agent.stop(status=1)


def test_a_short_command_is_pushed_at_its_end(agent_on, serve, one_python):
    server = serve()
    code = "import time\ndef brief():\n while time.process_time() < 0.4: pass"
    code += "\ninput(); brief(); exit(7)"
    agent = agent_on("--push", server.url, "-r", 200, "--", one_python, "-c", code)
    agent.tell()
    assert agent.wait(PATIENCE) == 7
    assert any("brief" in it.leaves for it in server.profiles)


@pytest.mark.sanitized
def test_bad_options(sandbox):
    for name, text in {"good": "hunter2", "empty": "\n", "lines": "hunter2\nmore\n"}.items():
        (sandbox.folder / name).write_text(text)
    plain, secure = "--push http://127.0.0.1:1", "--push https://127.0.0.1:1"
    cases = {
        "--push 127.0.0.1:1": "not an http or https URL",
        "--push grpc://127.0.0.1:1": "not an http or https URL",
        "--push http://127.0.0.1:99999": "not an http or https URL",
        "--push http://ada:hunter2@127.0.0.1:1": "give them with --push-user",
        f"{plain}/?token=hunter2": "has a query",
        f"{plain} {secure}": "once each",
        "--listen 0 --push-tenant a": "--push-tenant does nothing without --push",
        f"{plain} --push-api otlp": "parca",
        f"{plain} --push-interval 0": "--push-interval",
        f"{plain} --push-timeout soon": "--push-timeout",
        f"{plain} --push-max-age -1": "--push-max-age",
        f"{plain} --push-queue 10": "--push-queue",
        f"{plain} --push-tenant a/b": "letters, digits",
        f"{plain} --push-token-file hunter2": "name a file that holds the secret",
        f"{plain} --push-token-file empty": "empty is empty",
        f"{plain} --push-token-file lines": "several lines",
        f"{plain} --push-token-file .": "name a regular file",
        f"{plain} --push-token-file good --push-password-file good": "give one",
        f"{plain} --push-password-file good": "has no user",
        f"{plain} --push-user ada": "has no password",
        f"{plain} --push-user ada:hunter2": "has a colon",
        f"{plain} --push-ca-file good": "write https://",
        f"{secure} --push-ca-file good": "must be in PEM form",
        f"{secure} --push-ca-file absent": "cannot read the certificates in absent",
        f"{plain} --service-name {{job": "braces",
        f"{plain} --keep-label a=b": "give one key",
        f"{plain} --drop-label service_name": "--service-name",
    }
    for line, words in cases.items():
        said = sandbox.call("agent", *line.split(), "--", "touch", "ran", status=2).stderr
        assert words in said and "hunter2" not in said, line
    assert not (sandbox.folder / "ran").exists()
