"""Recordings with known contents, and ways to run `report` on them."""

import json
import subprocess

import slr
from slr import GIL, LIBRARY, MILLISECOND, RUNNING, SECOND, Frame

FORMATS = [
    *("flamegraph", "raw", "speedscope", "chrometrace", "html", "pprof", "perf-script"),
    *("text", "json", "table", "csv", "slr"),
]
MIB = 1 << 20
TICK = 10 * MILLISECOND
UNIX_NS = 1_700_000_000 * SECOND

HOST = {"host": "node-3"}
SHELL = {**HOST, "pid": 5, "process": "sh run.sh"}
JOB = {**HOST, "pid": 7, "process": "python train.py"}
MAIN = {**JOB, "tid": 7, "thread_id": 140_000_000_000_000, "thread": "MainThread"}
HELPER = {**JOB, "tid": 8, "thread_id": 140_000_000_008_192}

MODULE = Frame("<module>", "/app/train.py", 30, 1, "train.py")
LOAD = Frame("load", "/app/train.py", 14, 12, "train.py")
LOAD_LATER = LOAD._replace(line=15)
FIT = Frame("Model.fit", "/app/train.py", 22, 20, "train.py")
DECODE = Frame("decode", "/lib/json/decoder.py", 337, 332, "json/decoder.py", flags=LIBRARY)
WAIT = Frame("wait", "/lib/threading.py", 359, 327, "threading.py", flags=LIBRARY)
DGEMM = Frame("dgemm", module="/lib/libblas.so.3", kind=slr.NATIVE)
PACK = Frame("pack", "/src/pack.c", 9, 5, "pack.c", "/lib/libblas.so.3", slr.NATIVE, slr.INLINED)
FAULT = Frame("asm_exc_page_fault", module="[kernel]", kind=slr.KERNEL)

HOSTILE_NAMES = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    '"><img src=x onerror=alert(2)>',
    "]]><a/>&amp;&",
    'it\'s \\ "quoted"',
    "line\nbreak\r\ttab",
    "semi;colon",
    "\x1b[2J\x1b]0;title\x07\x9b1m\x7f",
    "\x01\ufffe\uffff",
    "\u2028\u202eevil",
    "数据🐍é",
    "%s%n${x}`",
    "__proto__",
    b"bad\xff\xc0\x80\xed\xa0\x80\x00end",
]
REPAIRED = "bad" + "\ufffd" * 7 + "end"
HOSTILE_TEXTS = [name if isinstance(name, str) else REPAIRED for name in HOSTILE_NAMES]


def begin(writer=None, **attributes):
    writer = writer or slr.Writer()
    start = {"unix_ns": UNIX_NS, "rate": 100, "engine": "preempt", "waiting": 1}
    writer.event(0, "start", {**start, "title": "python train.py", **attributes}, HOST)
    return writer


def training_job():
    """100 samples on a CPU, 90 of them with the GIL, and 100 waiting in another thread."""
    writer = begin()
    writer.event(0, "process", {"ppid": 1}, SHELL)
    writer.event(0, "process", {"ppid": 5, "runtime": "python 3.12.3"}, JOB)
    writer.sample(0, [MODULE, LOAD, DECODE], MAIN, RUNNING | GIL, 40)
    writer.sample(0, [WAIT], HELPER, 0, 100)
    writer.sample(40 * TICK, [MODULE, LOAD], MAIN, RUNNING | GIL, 5)
    writer.sample(45 * TICK, [MODULE, LOAD_LATER], MAIN, RUNNING | GIL, 15)
    writer.sample(60 * TICK, [MODULE, FIT, FIT], MAIN, RUNNING | GIL, 30)
    writer.sample(90 * TICK, [MODULE, FIT, FIT], MAIN, RUNNING, 10)
    writer.counter(SECOND, "lost.late", 3)
    writer.counter(SECOND, "cpu_ns", 990 * MILLISECOND, JOB)
    writer.counter(SECOND, "peak_rss_bytes", 48 << 20, JOB)
    writer.event(SECOND, "note", {"kind": "engine", "text": "Some threads were read."}, HOST)
    writer.event(SECOND, "outcome", {"kind": "exited", "exit_code": 0})
    return writer


def mixed_job():
    """100 samples from Python through a library to the kernel, and 700 page faults before them."""
    writer = begin()
    writer.event(0, "process", {"ppid": 1}, JOB)
    faults = {**MAIN, "event": "page-faults"}
    writer.sample(0, [MODULE, FIT, DGEMM], faults, count=3, metric=1, weight=700, duration=TICK)
    writer.sample(0, [MODULE, LOAD, DECODE], MAIN, count=10)
    writer.sample(10 * TICK, [MODULE, FIT, DGEMM], MAIN, count=40)
    writer.sample(50 * TICK, [MODULE, FIT, DGEMM, PACK], MAIN, count=20)
    writer.sample(70 * TICK, [MODULE, FIT, DGEMM, FAULT], MAIN, count=25)
    writer.sample(95 * TICK, [MODULE, LOAD, FAULT], MAIN, count=5)
    return writer


def heap_job(mean=0, scale=1, unix_ns=UNIX_NS):
    """`load` keeps 10 MiB from 1 s on. `fit` has 64 MiB from 2 s to 3 s, and keeps 1 MiB from 4 s
    on. `decode` frees 5,000 small blocks at once. The process ends at 5 s."""
    writer = begin(unix_ns=unix_ns)
    writer.event(0, "process", {"ppid": 1}, JOB)
    writer.event(0, "allocations", {"mean_bytes": mean}, JOB)
    writer.sample(0, [MODULE], MAIN, count=500)

    def add(time, stack, size, labels, **fate):
        writer.allocations(time * SECOND, stack, size, labels, estimated=bool(mean), **fate)

    add(1, [MODULE, LOAD], 1024, MAIN, count=10 * 1024 * scale, ended=5 * SECOND)
    add(2, [MODULE, FIT, DGEMM], 32 * MIB, HELPER, count=2, freed=3 * SECOND, allocator="mmap")
    writer.new_segment()
    add(2, [MODULE, LOAD, DECODE], 100, MAIN, count=5000, temporary=True)
    add(4, [MODULE, FIT], MIB, MAIN, ended=5 * SECOND)
    writer.event(5 * SECOND, "outcome", {"kind": "exited", "exit_code": 0})
    return writer


def hostile_job():
    """Each hostile name is a function, a file, a thread, a process, a label and a note."""
    writer = slr.Writer()
    everything = "".join(HOSTILE_TEXTS)
    start = {"rate": 100, "engine": everything, "title": everything}
    writer.event(0, "start", start, [(name, name) for name in HOSTILE_NAMES])
    for pid, name in enumerate(HOSTILE_NAMES, 1):
        labels = {"pid": pid, "process": name, "tid": pid, "thread": name}
        writer.event(0, "process", {"runtime": name}, labels)
        writer.event(0, "note", {"kind": name, "text": name})
        writer.sample(0, [Frame(name, name, 1, 1, name)], labels, count=2)
    writer.counter(0, "lost." + everything, 1)
    writer.event(SECOND, "outcome", {"kind": everything})
    return writer


def deep_job(depth=10_000):
    writer = begin()
    writer.sample(0, [MODULE, *[FIT] * (depth - 2), DECODE], MAIN, count=2)
    return writer


def run(sidelight, *arguments, **options):
    command = [sidelight, "report", *map(str, arguments)]
    return subprocess.run(command, **{"capture_output": True, **options})


def convert(sidelight, writer, *arguments):
    """The bytes that `report` writes for the recording."""
    writer.flush()
    done = run(sidelight, "-", *arguments, input=bytes(writer.data))
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_json(sidelight, writer, *arguments, form="json"):
    return json.loads(convert(sidelight, writer, "-f", form, *arguments).decode())


def parse_raw(data):
    lines = [line.rsplit(" ", 1) for line in data.decode().splitlines()]
    stacks = {stack: int(count) for stack, count in lines}
    assert len(stacks) == len(lines)
    return stacks


def as_raw(sidelight, writer, *arguments):
    return parse_raw(convert(sidelight, writer, "-f", "raw", *arguments))


def as_file(sidelight, writer, path, *arguments):
    convert(sidelight, writer, "-o", path, *arguments)
    return path


def complaint(done, status):
    """The one line that a command which ended with `status` printed."""
    assert done.returncode == status, done.stderr
    (line,) = done.stderr.decode().splitlines()
    assert line.startswith("sidelight: ")
    return line
