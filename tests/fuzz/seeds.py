"""First inputs for the fuzzing targets. Those of live processes hold this machine's paths, so they
are made afresh and never kept. Each function yields (target, bytes)."""

import fcntl
import gzip
import os
import random
import re
import struct
import subprocess
from pathlib import Path

import ranks
import reports
import slr
from harness import Job, started
from reports import FORMATS, HOST, JOB, MAIN, MIB
from slr import SECOND

HERE = Path(__file__).resolve().parent
PAGE = 4096
FACT_THREAD, FACT_MAPS, FACTS_END = 0x2000, 0x10000, 0x20000  # As in image.h.
ALLOC_MAGIC, WRITTEN_AT = 0x01636F6C6C616C73, 3200  # As in src/alloc/format.h.
REPORT, DIFF, MERGE, DIGEST = range(4)


def options(*values):
    return bytes(values).ljust(8, b"\0")


class BareWriter(slr.Writer):
    """Collects the records alone, as the target `recording` takes them."""

    def flush(self):
        pass

    def new_segment(self):
        self.pending += b"\0\0"
        super().new_segment()


def bare(writer):
    recording, out = slr.parse(writer.flush() or writer.data), BareWriter()
    for it in recording.events:
        out.event(it.time, it.kind, it.attributes, it.labels)
    for it in recording.counters:
        out.counter(*it)
    for index, it in enumerate(recording.samples):
        if index == 12:
            out.new_segment()
        more = {"metric": it.metric, "weight": it.weight, "duration": it.duration}
        out.sample(it.time, it.stack, it.labels, it.flags, it.count, **more)
    return bytes(out.pending)


def killed_job():
    writer = reports.heap_job(mean=4096)
    case = {"cause": "tmpfs", "limit_bytes": 900 * MIB, "held_bytes": 890 * MIB, "at_limit": 1}
    case |= {f"{kind}_bytes": 400 * MIB for kind in ("anon", "shmem", "peer", "copied", "growth")}
    case |= {"rate": MIB, "peers": 3, "folder": "/dev/shm", "growth_stack": "a (a.py:1)\nb"}
    case |= {"file.0.path": "/dev/shm/a", "file.0.bytes": MIB, "origin": "a", "imminent": 1}
    for who in ("victim", "culprit", "holder.0"):
        case |= {f"{who}.pid": 7, f"{who}.command": "a", f"{who}.bytes": MIB, f"{who}.stack": "a"}
    case |= {"allocations.0.stack": "a", "allocations.0.bytes": MIB}
    case |= {"allocations.0.untouched_bytes": 9}
    writer.counter(0, "memory.limit_bytes", 900 * MIB, HOST)
    for step in range(1, 4):
        for name in ("held_bytes", "anon_bytes", "pressure_percent"):
            writer.counter(step * SECOND, f"memory.{name}", step * 200 * MIB, HOST)
        for name in ("rss_bytes", "share_bytes", "heap_bytes", "cpu_ns", "alive", "lost.late"):
            writer.counter(step * SECOND, name, step * 100 * MIB, JOB)
        writer.sample(step * SECOND, [reports.MODULE], MAIN, metric=2, weight=MIB, duration=0)
        writer.event(step * SECOND, "phase", {"name": f"step {step}"}, HOST)
    writer.allocations(SECOND, [reports.FIT], 9 * MIB, MAIN, untouched=MIB, freed=3 * SECOND)
    limits = {"quota_ns": 10**7, "period_ns": 10**8, "periods": 9, "throttled_periods": 8}
    writer.event(SECOND, "cpu_throttling", {**limits, "throttled_ns": SECOND}, HOST)
    writer.event(0, "source", {"file": "/app/train.py", "line": 29, "text": "a\nb\nc"}, HOST)
    writer.event(3 * SECOND, "memory_low", case, HOST)
    writer.event(4 * SECOND, "oom_kill", case, HOST)
    writer.event(4 * SECOND, "process_end", {}, JOB)
    writer.event(5 * SECOND, "outcome", {"kind": "oom_killed", "signal": 9})
    return writer


def ranked_job():
    """One rank is slow, and then all hang."""
    writer = reports.begin()
    for rank in range(3):
        busy = 8 if rank == 1 else 2
        step = [(ranks.MATMUL, 30 * busy, slr.RUNNING), (ranks.ALL_REDUCE, 30 * (9 - busy), 0)]
        last = [(ranks.READ if rank else ranks.ALL_REDUCE, 400, 0)]
        ranks.add_worker(writer, {"rank": rank, "pid": 7 + rank, "world_size": 4}, step * 2 + last)
    writer.event(10 * SECOND, "outcome", ranks.STILL_RUNNING)
    return writer


def flink_job():
    writer = reports.begin()
    for tid, (operator, index) in enumerate([("Map", 1), ("Map", 2), ("Sink", 1), ("Sink", 2)]):
        own = {**JOB, "tid": tid, "operator": operator, "subtask": index}
        frames = [slr.Frame(f"a.{operator}.run", "A.java", 3, kind=slr.JAVA)]
        writer.sample(0, frames, own, count=900 if tid == 3 else 100)
        writer.sample(SECOND, frames, {**own, "wait": ("back-pressure", "futex")[tid // 2]}, 0, 700)
    writer.sample(0, [reports.WAIT], {**JOB, "asyncio_task": 1}, slr.TASK, 50)
    return writer


JOBS = [reports.training_job, reports.mixed_job, killed_job, ranked_job, flink_job]
EXTREMES = [0, 1, 2**62, 2**63 - 2, 2**63 - 1, 2**63, 2**64 - 1]


def stretched(chance, records):
    """Sums overflow only where many numbers are huge at once, as mutation seldom has them."""
    share, huge = chance.choice([0.05, 0.2, 0.5, 1]), chance.choice(EXTREMES)
    changes = {
        (slr.SAMPLE, 5): 2**32 - 1,
        (slr.SAMPLE, 6): huge,
        (slr.SAMPLE, 7): min(huge, 2**63 - 1),
        (slr.COUNTER, 1): chance.choice([huge, 2**64 - 2]),
        (slr.STRING, 0): chance.choice([huge, huge, -(2**63), -1, 1e300, 1e-300]),
    }
    changes = dict(chance.sample(sorted(changes.items()), chance.randint(1, 3)))
    shift = delay = chance.choice([0, 0, 0, 2**62, 2**63 - 20 * SECOND])
    out, position = BareWriter(), 0
    out.pending.clear()
    while position < len(records):
        kind, position = slr.take_varint(records, position)
        length, position = slr.take_varint(records, position)
        body, position = records[position : position + length], position + length
        chosen = changes if chance.random() < share else {}
        if kind >= slr.SAMPLE:
            fields = slr.take_numbers(body, 8 if kind == slr.SAMPLE else 4)
            fields[0], delay = slr.zigzag(slr.unzigzag(fields[0]) + delay), 0
            out.numbers(kind, *(chosen.get((kind, i), old) for i, old in enumerate(fields)))
        else:
            delay = delay if kind else shift
            is_changed = body.isdigit() and (kind, 0) in chosen
            out.record(kind, str(chosen[kind, 0]).encode() if is_changed else body)
    return bytes(out.pending)


def extreme_recordings(count):
    chance, jobs = random.Random(1), [bare(job()) for job in JOBS]
    for _ in range(count):
        use = chance.choice([REPORT, REPORT, REPORT, DIFF, MERGE, DIGEST])
        rest = (chance.choice([0, chance.randrange(8)]) for _ in range(5))
        head = options(use, chance.randrange(16), *rest)
        yield "recording", head + stretched(chance, chance.choice(jobs))


def profiles(sidelight):
    for job in JOBS:
        records = bare(job())
        for index in range(len(FORMATS)):
            yield "recording", options(REPORT, index) + records
            if job is killed_job:
                yield "recording", options(REPORT, index, 4 + index % 4) + records
        for use in (DIFF, MERGE, DIGEST):
            yield "recording", options(use, 7) + records
    job = reports.begin()
    job.sample(0, [reports.MODULE, reports.DGEMM, reports.PACK, reports.FAULT], MAIN, count=2)
    job.sample(0, [reports.FIT], {**MAIN, "event": "page-faults"}, metric=1, weight=9)
    forms = ("raw", "perf-script", "speedscope", "pprof", "slr")
    files = [reports.convert(sidelight, job, "-f", form) for form in forms]
    files += [gzip.decompress(files[3]), files[0].decode().encode("utf-16")]
    files += [path.read_bytes() for path in sorted((HERE / "texts").glob("*.json"))]
    for data in files:
        yield "import", options(REPORT, FORMATS.index("raw")) + data


def texts():
    """In these files, a line "=== NAME" begins each part, and "\\0" stands for a zero."""
    for path in sorted((HERE / "texts").glob("*.txt")):
        data = re.sub(rb"(^|\n)=== ", b"\x1e", path.read_bytes())[1:].replace(b"\\0", b"\0")
        yield path.stem.partition(".")[0], data


def sections_of(library):
    """By name: the address and the contents."""
    (start,), (count, names) = struct.unpack_from("<Q", library, 40), library[60:64:2]
    rows = [struct.unpack_from("<I12xQQQ", library, start + 64 * i) for i in range(count)]
    table = library[rows[names][2] :]
    return {
        table[name:].partition(b"\0")[0].decode(): (address, library[offset : offset + size])
        for name, address, offset, size in rows
    }


def libraries(folder, variants=("-gdwarf-5", "-gdwarf-4", "-gdwarf-3 -O0", "-g -gz")):
    path = folder / "libjob.so"
    for variant in variants:
        small = ["-nostdlib", "-Wl,--build-id,-z,noseparate-code,-z,norelro,--hash-style=both"]
        command = ["cc", "-O2", "-shared", "-fPIC", *small, *variant.split(), "-o", path]
        subprocess.run(
            [*command, f"-ffile-prefix-map={HERE}=.", "texts/job.c"], cwd=HERE, check=True
        )
        yield "elf", path.read_bytes()
        sections = sections_of(path.read_bytes())
        text, code = sections[".text"]
        if "-gz" not in variant:
            strings = sections.get(".debug_line_str", (0, b""))[1][:255]
            head = struct.pack("<QB", text, len(strings))
            yield "dwarf_lines", head + strings + sections[".debug_line"][1]
        (index, head), (frames, body) = sections[".eh_frame_hdr"], sections[".eh_frame"]
        whole = head.ljust(frames - index, b"\0") + body
        yield "call_frames", struct.pack("<q", text - index) + whole
        yield "call_frames", struct.pack("<q", text - frames) + body
        yield "instructions", b"\0" + code[:256]


def kept():
    for path in sorted((HERE / "kept").glob("*/*.gz")):
        yield path.parent.name, gzip.decompress(path.read_bytes())


def small_inputs():
    table = (lambda a: [a + 1, str(a)]).__code__.co_linetable
    yield "python_lines", struct.pack("<Ii", 10, 4) + table
    # arm64's stp x29, x30, [sp, #-32]!; mov x29, sp; bl; ldp x29, x30, [sp], #32; ret
    words = (0xA9BE7BFD, 0x910003FD, 0x94000010, 0xA8C27BFD, 0xD65F03C0)
    yield "instructions", struct.pack("<x5I", *words)


def capture(build, folder, target, pid, tid=None):
    path = folder / "captured"
    command = [
        build / "tests/fuzz/replay",
        f"--target={target}",
        "--capture",
        pid,
        tid or pid,
        path,
    ]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return target, path.read_bytes()


def chunks_of(image):
    position = 0
    while position < len(image):
        address, length = struct.unpack_from("<QI", image, position)
        position += 12 + length
        yield address, image[position - length : position]


def core_of(*images):
    """A core file of the pages that the images have."""
    pages = {}
    for address, data in (chunk for image in images for chunk in chunks_of(image)):
        page = pages.setdefault(address - address % PAGE, bytearray(PAGE))
        page[address % PAGE : address % PAGE + len(data)] = data
    tid = bytes(pages.get(FACT_THREAD, b"\7\0\0\0")[:4])
    maps = b"".join(pages[at] for at in sorted(pages) if FACT_MAPS <= at < FACTS_END)
    files = re.findall(rb"(\w+)-(\w+) .... (\w+) \S+ \d+ +(/.*python.*)", maps)
    files = files or [(b"400000", b"402000", b"0", b"/bin/sh")]
    ranges = [int(number, 16) for file in files for number in file[:3]]
    notes, paths = b"", b"".join(file[3] + b"\0" for file in files)
    for kind, body in [
        (1, bytes(32) + tid),
        (3, bytes(24) + tid + bytes(28) + b"python job.py".ljust(80, b"\0")),
        (6, struct.pack("<2Q", 9, ranges[0])),
        (0x46494C45, struct.pack(f"<{2 + len(ranges)}Q", len(files), 1, *ranges) + paths),
    ]:
        notes += struct.pack("<3I8s", 5, len(body), kind, b"CORE") + body + bytes(-len(body) % 4)
    parts = [(4, 0, notes), *((1, at, pages[at]) for at in sorted(pages) if at >= FACTS_END)]
    parts += [] if images else [(1, 0x500000, bytes(16))]
    core = struct.pack("<16sHH12xQ16xH6x", b"\x7fELF\2\1\1", 4, 62, 64, len(parts))
    offset = 64 + 56 * len(parts)
    for kind, address, data in parts:
        core += struct.pack("<II6Q", kind, 6, offset, address, 0, len(data), len(data), 0)
        offset += len(data)
    return core + b"".join(data for _, _, data in parts)


def of_python(build, folder, python, with_core):
    with started(python, "variables.py", "plain") as job:
        job.await_sleep()
        images = [capture(build, folder, name, job.pid) for name in ("python", "search", "unwind")]
        yield from images
    if with_core:
        yield "core", core_of(images[0][1], images[1][1])
        yield "core", core_of()
    if python.minor >= (3, 11):
        with started(python, "tasks.py") as job:
            job.await_sleep()
            yield capture(build, folder, "python", job.pid)


def answer_of(sidelight, *arguments):
    """What a remote end sends, without its lines. For `top`, just the start."""
    data = b""
    with Job(sidelight, *arguments, "--gathered=n1", stderr=subprocess.DEVNULL) as end:
        for line in end.stdout:
            if line.startswith(b"@sidelight d n1 "):
                data += re.sub(rb"(?s)\\(.)", lambda it: bytes([it[1][0] ^ 32]), line[16:-1])
            if line.startswith(b"@sidelight e ") or (arguments[0] == "top" and b"<module>" in data):
                end.stdin.close()
    return data


def gathered(sidelight, python):
    with started(python, "lockstep.py", "hung") as job:
        job.await_sleep()
        for words in (["dump", "--locals"], ["dump", "--group=0.1"], ["top", "-i", "--delay=0.1"]):
            yield "gathered", answer_of(sidelight, *words, "-p", job.pid)


def of_parked_jvm(build, folder, jdk, names=("java", "compiled", "caf", "selecting", "a name")):
    with jdk.started("Parked", "-Xbatch") as job:
        job.await_sleep()
        yield capture(build, folder, "search", job.pid)
        for task in Path(f"/proc/{job.pid}/task").iterdir():
            name = (task / "comm").read_text(errors="replace")
            if task.name != str(job.pid) and name.startswith(names):
                yield capture(build, folder, "jvm", job.pid, task.name)


def of_running_jvm(build, folder, jdk, *flags):
    with jdk.started("Mixed", *flags) as job:
        main = sorted(map(int, os.listdir(f"/proc/{job.pid}/task")))[1]
        for _ in range(6):
            yield capture(build, folder, "jvm", job.pid, main)


ALLOCATING = """
import mmap, sys
def grow(count):
    return [bytearray(size << 12) for size in range(1, count)] + [bytes(2 << 20)]
for count in (3, 6, 4):
    kept = grow(count)
    area = mmap.mmap(-1, 3 << 20)
    area.resize(1 << 20)
"""


def ring_of(build, folder, python, native=False):
    """Stands in for the recorder, and takes what the real library writes."""
    rings, interval = folder / "rings", 1 << 19
    rings.mkdir(exist_ok=True)
    with open(rings / "settings", "wb", buffering=0) as settings:
        settings.write(struct.pack("<3Q2I", ALLOC_MAGIC, interval, 1 << 17, 0, native))
        fcntl.flock(settings, fcntl.LOCK_EX)
        library = build / "src/alloc/libsidelight-alloc.so"
        variables = {"LD_PRELOAD": str(library), "SIDELIGHT_ALLOC": str(rings)}
        with Job(python, "-S", "-c", ALLOCATING, env=variables) as job:
            assert job.wait() == 0
    (path,) = (path for path in rings.iterdir() if path.name != "settings")
    data = path.read_bytes()
    path.unlink()
    (written,) = struct.unpack_from("<Q", data, WRITTEN_AT)
    yield "ring", options(19, 0x55, 0x10, 250, 2 * native) + data[PAGE : PAGE + 8 * written]
