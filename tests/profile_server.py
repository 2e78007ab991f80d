"""Stands in for Pyroscope and Parca, with their paths, messages, default limits and errors."""

import collections
import contextlib
import dataclasses
import functools
import gzip
import http.server
import json
import re
import shutil
import socketserver
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

from google.protobuf import descriptor_pb2, json_format, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet

from harness import wait_for

PROTOS = Path(__file__).resolve().parent / "protos"
PATHS = {"pyroscope": "/push.v1.PusherService/Push", "parca": "/api/profiles/writeraw"}
RATE, BURST = 4e6, 2e6  # Bytes, uncompressed.
HANG_UP = "hang up"


@functools.cache
def messages():
    compiler = shutil.which("protoc") or shutil.which("protoc-c")
    with tempfile.NamedTemporaryFile() as out:
        names = [it.name for it in PROTOS.glob("*.proto")]
        subprocess.run([compiler, f"-o{out.name}", *names], cwd=PROTOS, check=True)
        return message_factory.GetMessages(
            descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
        )


class Profile:
    """One that both servers would take whole, or else an AssertionError."""

    def __init__(self, packed, labels=()):
        data = gzip.decompress(packed)
        self.message = message = messages()["perftools.profiles.Profile"].FromString(data)
        self.size, self.labels = len(data), dict(labels)
        self.start, self.duration = message.time_nanos, message.duration_nanos
        self.strings = strings = list(message.string_table)
        assert strings[0] == "", "string 0 is not empty"
        assert max(len(it.encode()) for it in strings) <= 65535, "a string would be cut"
        for table in (message.mapping, message.location, message.function):
            assert [it.id for it in table] == list(range(1, len(table) + 1)), "ids are not 1..N"
        assert all(it.has_functions for it in message.mapping), "it would be symbolised again"
        assert not any(len(UnknownFieldSet(it)) for it in message.function), "an unknown field"
        self.types = [f"{strings[it.type]}:{strings[it.unit]}" for it in message.sample_type]
        period = message.period_type
        self.period = (strings[period.type], strings[period.unit], message.period)
        assert self.types and "-" not in "".join(self.types), "bad sample types"
        assert all(self.period), "no period"
        assert -3600 < self.start / 1e9 - time.time() < 600, "outside the ingestion window"
        for sample in message.sample:
            assert len(sample.value) == len(self.types) and min(sample.value) > 0, "bad values"
            assert len(sample.location_id) <= 1000, "a stack would lose its leaf"
            assert len(sample.label) <= 100, "too many labels on a sample"

    @functools.cached_property
    def samples(self):
        """Each is (names from the root, labels, count, nanoseconds)."""
        message, strings = self.message, self.strings
        functions = {it.id: strings[it.name] for it in message.function}
        names = {it.id: functions[it.line[0].function_id] for it in message.location}
        return [
            (
                tuple(names[it] for it in reversed(sample.location_id)),
                {strings[it.key]: strings[it.str] for it in sample.label},
                *sample.value,
            )
            for sample in message.sample
        ]

    @property
    def leaves(self):
        return {names[-1] for names, *_ in self.samples}


def totals(profiles):
    """The count and the nanoseconds of each stack."""
    counts, times = collections.Counter(), collections.Counter()
    for profile in profiles:
        for names, _, count, nanoseconds in profile.samples:
            counts[names] += count
            times[names] += nanoseconds
    return counts, times


def check_series(api, labels, profile):
    names = [name for name, _ in labels]
    assert len(set(names)) == len(names) <= 30, "too many labels, or one twice"
    for name, value in labels:
        assert re.fullmatch(r"[a-zA-Z_]\w{0,1023}", name, re.ASCII), f"bad label name {name}"
        assert name == "__name__" or not name.startswith("__"), f"{name} is reserved"
        assert 0 < len(value.encode()) <= 2048, f"bad value for {name}"
    assert "__name__" in names, "no __name__"
    if api == "pyroscope":
        assert "service_name" in names, "no service_name"
        assert profile.size <= 4 << 20, "the profile is too large"
        assert len(profile.message.sample) <= 16000, "too many samples"
    else:
        assert profile.duration > 0, "it would be taken for a snapshot"


def decode(api, content_type, body):
    if api == "pyroscope":
        assert content_type == "application/proto"
        (series,) = messages()["push.v1.PushRequest"].FromString(body).series
        (sample,), pairs = series.samples, series.labels
        assert str(uuid.UUID(sample.ID)) == sample.ID
    else:
        assert content_type == "application/json"
        request = messages()["parca.profilestore.v1alpha1.WriteRawRequest"]()
        (series,) = json_format.Parse(body, request).series
        (sample,), pairs = series.samples, series.labels.labels
    labels = [(it.name, it.value) for it in pairs]
    profile = Profile(sample.raw_profile, labels)
    check_series(api, labels, profile)
    return profile


@dataclasses.dataclass
class Answer:
    status: int
    body: str = ""
    headers: dict = dataclasses.field(default_factory=dict)


def failure(status, code, message="no", **headers):
    return Answer(status, json.dumps({"code": code, "message": message}), headers)


Request = collections.namedtuple("Request", "time port headers body")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(time.monotonic(), self.client_address[1], self.headers, body)
        self.server.requests.append(request)
        self.server.is_awake.wait()
        answer = self.server.answer(self.path, request)
        if answer == HANG_UP or isinstance(answer, bytes):
            self.wfile.write(b"" if answer == HANG_UP else answer)
            self.close_connection = True
            return
        self.send_response(answer.status)
        body = answer.body.encode()
        if answer.headers.get("Transfer-Encoding") == "chunked":
            body = b"".join(b"%x\r\n%s\r\n" % (len(it), it) for it in (body[:9], body[9:], b""))
        else:
            self.send_header("Content-Length", len(body))
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(socketserver.ThreadingTCPServer):
    """It refuses connections until `open`, and gives the answers of `script` before its own, where
    None stands for its own. `faults` says why it found a request invalid."""

    daemon_threads = True

    def __init__(self, api="pyroscope", script=(), tls=None, prefix="", demands=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        messages()
        self.api, self.tls, self.prefix, self.demands = api, tls, prefix, demands or {}
        self.port = self.server_address[1]
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}{prefix}"
        self.script = collections.deque(script)
        self.requests, self.profiles, self.faults = [], [], []
        self.allowance, self.counted = BURST, time.monotonic()
        self.is_awake, self.is_open = threading.Event(), False
        self.is_awake.set()

    def open(self):
        self.server_activate()
        self.is_open = True
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.is_awake.set()
        if self.is_open:
            self.shutdown()
        self.server_close()
        assert not self.faults

    def finish_request(self, request, address):
        with contextlib.suppress(OSError):
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, address)

    def has_room_for(self, size):
        now = time.monotonic()
        self.allowance = min(self.allowance + (now - self.counted) * RATE, BURST)
        self.counted = now
        if size > self.allowance:
            return False
        self.allowance -= size
        return True

    def answer(self, path, request):
        if path != self.prefix + PATHS[self.api]:
            return Answer(404, "404 page not found\n")
        if any(request.headers[name] != value for name, value in self.demands.items()):
            return failure(401, "unauthenticated", f"{request.headers['Authorization']} is wrong")
        if self.script and (scripted := self.script.popleft()):
            return scripted
        try:
            profile = decode(self.api, request.headers["Content-Type"], request.body)
        except Exception as error:
            self.faults.append(repr(error))
            return failure(400, "invalid_argument", repr(error))
        if self.api == "pyroscope" and not self.has_room_for(profile.size):
            return failure(429, "resource_exhausted")
        self.profiles.append(profile)
        return Answer(200, "{}" * (self.api == "parca"))

    def await_profile(self, condition=lambda it: True):
        def find():
            assert not self.faults
            return next(filter(condition, self.profiles), None)

        return wait_for(find, "a profile")

    def await_requests(self, number):
        wait_for(lambda: len(self.requests) >= number, f"{number} requests")
        return self.requests[:number]
