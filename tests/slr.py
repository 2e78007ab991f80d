"""A writer and a reader of .slr recordings that follow docs/recording-format.md and share no code
with the executable.

    recording = slr.read(path)
    for sample in recording.samples:
        sample.labels["thread"], sample.running, sample.names, sample.stack[-1].line
"""

import struct
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from pathlib import Path

import xxhash
import zstandard

MAGIC = b"\x89SLR\r\n\x1a\n"
VERSION = 1
HEADER = MAGIC + struct.pack("<I", VERSION)
BLOCK_HEADER = struct.Struct("<IIQ")

SEGMENT, RECORDS, SUPERSEDED = 1, 2, 3
STRING, FRAME, STACK, LABELS, SAMPLE, COUNTER, EVENT = range(1, 8)
MARKER, PYTHON, NATIVE, KERNEL, JAVA = range(5)
LIBRARY, INLINED = 1, 2
RUNNING, GIL, QUEUED, TASK, SUMMED = 1, 2, 4, 8, 256
ALLOCATED, FREED, TEMPORARY, UNTOUCHED, UNTOUCHED_FREED = range(3, 8)
BRIEF, AT_END, ESTIMATED, UNCOUNTED, EARLIER = 16, 32, 64, 128, 1 << 15
SIZE_SHIFT = 9

MILLISECOND = 10**6
SECOND = 10**9

Frame = namedtuple(
    "Frame",
    "name file line first_line short_file module kind flags",
    defaults=("", 0, 0, "", "", PYTHON, 0),
)
Count = namedtuple("Count", "time name value labels")
Event = namedtuple("Event", "time kind attributes labels")


def marker(name):
    return Frame(name, kind=MARKER)


@dataclass
class Sample:
    time: int
    labels: dict
    stack: tuple  # Of Frame, root first.
    metric: int
    flags: int
    count: int
    weight: int
    duration: int

    @property
    def names(self):
        return tuple(frame.name for frame in self.stack)

    @property
    def running(self):
        return bool(self.flags & RUNNING)

    @property
    def gil(self):
        return bool(self.flags & GIL)


@dataclass
class Recording:
    samples: list = field(default_factory=list)
    counters: list = field(default_factory=list)
    events: list = field(default_factory=list)
    segments: int = 0
    torn: bool = False

    def events_of(self, kind):
        return [event for event in self.events if event.kind == kind]

    def stacks(self, flags=0):
        """How many of the samples that have all of `flags` had each tuple of names."""
        counts = Counter()
        for sample in self.samples:
            if sample.flags & flags == flags:
                counts[sample.names] += sample.count
        return counts

    def alive(self, time=None):
        """The bytes allocated and not freed, by stack: at `time`, or else as `leaks` has them."""
        sizes = Counter()
        for it in self.samples:
            counts = not it.flags & AT_END if time is None else it.time + it.duration <= time
            if it.metric in (ALLOCATED, FREED) and counts and not it.flags & BRIEF:
                sizes[it.stack] += it.weight if it.metric == ALLOCATED else -it.weight
        return +sizes

    def lost(self):
        counts = Counter()
        for counter in self.counters:
            if counter.name.startswith("lost."):
                counts[counter.name[len("lost.") :]] += counter.value
        return counts


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def zigzag(value):
    return value * 2 if value >= 0 else -value * 2 - 1


def unzigzag(value):
    return -(value + 1) // 2 if value & 1 else value // 2


def checksum(kind, payload):
    return xxhash.xxh3_64_intdigest(payload, seed=kind << 32 | len(payload))


def block(kind, payload=b""):
    return BLOCK_HEADER.pack(kind, len(payload), checksum(kind, payload)) + payload


class Writer:
    """Builds a recording in `data`. Text may be str, or bytes that need not be UTF-8."""

    def __init__(self):
        self.data = bytearray(HEADER)
        self.pending = bytearray()
        self.extra_fields = b""  # Follows the known fields of every record but a string.
        self.new_segment()

    def new_segment(self):
        self.flush()
        self.data += block(SEGMENT)
        self.compressor = zstandard.ZstdCompressor(level=1).compressobj()
        self.tables = {STRING: {b"": 0}, FRAME: {None: 0}, STACK: {None: 0}, LABELS: {None: 0}}
        self.time = 0

    def flush(self):
        if self.pending:
            payload = self.compressor.compress(bytes(self.pending))
            payload += self.compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            self.data += block(RECORDS, payload)
            self.pending.clear()

    def save(self, path):
        self.flush()
        Path(path).write_bytes(self.data)
        return path

    def record(self, kind, body):
        self.pending += varint(kind) + varint(len(body)) + body
        if len(self.pending) >= 128 << 10:
            self.flush()

    def numbers(self, kind, *fields):
        self.record(kind, b"".join(map(varint, fields)) + self.extra_fields)

    def string(self, text):
        key = text if isinstance(text, bytes) else str(text).encode()
        table = self.tables[STRING]
        if key not in table:
            table[key] = len(table)
            self.record(STRING, key)
        return table[key]

    def frame(self, frame):
        table = self.tables[FRAME]
        if frame not in table:
            names = map(self.string, (frame.name, frame.file, frame.short_file, frame.module))
            self.numbers(FRAME, frame.kind, frame.flags, *names, frame.line, frame.first_line)
            table[frame] = len(table)
        return table[frame]

    def node(self, kind, parent, *fields):
        table = self.tables[kind]
        key = (parent, *fields)
        if key not in table:
            self.numbers(kind, len(table) - parent, *fields)
            table[key] = len(table)
        return table[key]

    def stack(self, frames):
        stack = 0
        for frame in frames:
            stack = self.node(STACK, stack, self.frame(frame))
        return stack

    def labels(self, labels):
        """`labels` is a dict, or pairs in which a key may come twice."""
        node = 0
        for key, value in labels.items() if isinstance(labels, dict) else labels or ():
            node = self.node(LABELS, node, self.string(key), self.string(value))
        return node

    def timed(self, kind, time, *fields):
        self.numbers(kind, zigzag(time - self.time), *fields)
        self.time = time

    def sample(self, time, stack, labels=None, flags=RUNNING, count=1, **more):
        """`stack` is frames, root first. The interval is 10 ms unless `weight` says otherwise."""
        weight = more.pop("weight", count * 10 * MILLISECOND)
        duration = more.pop("duration", weight - weight // max(count, 1))
        metric = more.pop("metric", 0)
        assert not more
        ids = self.labels(labels), self.stack(stack)
        self.timed(SAMPLE, time, *ids, metric, flags, count, weight, duration)

    def allocations(self, time, stack, size, labels=None, count=1, **fate):
        """`count` blocks of `size` bytes, made at `time`. They stay alive unless they are `freed`
        at a time, or their process `ended` at one. `untouched` bytes of them are never resident.
        They may be `temporary` or `estimated`, and have another `allocator` than malloc."""
        freed, ended = fate.pop("freed", None), fate.pop("ended", None)
        untouched, temporary = fate.pop("untouched", 0), fate.pop("temporary", False)
        flags = size.bit_length() << SIZE_SHIFT | ESTIMATED * fate.pop("estimated", False)
        labels = {**(labels or {}), "allocator": fate.pop("allocator", "malloc")}
        assert not fate

        def add(metric, weight, at=time, more=0, duration=0):
            fields = {"metric": metric, "weight": weight, "duration": duration}
            self.sample(at, stack, labels, flags | more, count, **fields)

        if temporary:
            add(TEMPORARY, size * count)
        if temporary or freed == time:
            add(ALLOCATED, size * count, more=BRIEF)
            return
        for made, gone, weight in (
            (ALLOCATED, FREED, size * count),
            (UNTOUCHED, UNTOUCHED_FREED, untouched),
        ):
            if weight:
                add(made, weight)
            if weight and freed is not None:
                add(gone, weight, duration=freed - time)
            elif weight and ended is not None:
                add(gone, weight, ended, AT_END)

    def counter(self, time, name, value, labels=None):
        self.timed(COUNTER, time, zigzag(value), self.labels(labels), self.string(name))

    def event(self, time, kind, attributes=None, labels=None):
        self.timed(EVENT, time, self.labels(labels), self.string(kind), self.labels(attributes))


def take_varint(data, position):
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position


def take_numbers(body, count):
    numbers, position = [], 0
    for _ in range(count):
        number, position = take_varint(body, position)
        numbers.append(number)
    return numbers


class Segment:
    def __init__(self, recording):
        self.recording = recording
        self.decompressor = zstandard.ZstdDecompressor().decompressobj()
        self.strings, self.frames, self.labels = [""], [marker("")], [{}]
        self.nodes, self.stacks = [None], {0: ()}
        self.time = 0

    def stack(self, number):
        if number not in self.stacks:
            frames, node = [], number
            while node not in self.stacks:
                node, frame = self.nodes[node]
                frames.append(frame)
            self.stacks[number] = self.stacks[node] + tuple(reversed(frames))
        return self.stacks[number]

    def add_block(self, payload):
        data, position = self.decompressor.decompress(payload), 0
        while position < len(data):
            kind, position = take_varint(data, position)
            length, position = take_varint(data, position)
            body = data[position : position + length]
            position += length
            if kind in (STRING, FRAME, STACK, LABELS):
                self.define(kind, body)
            elif kind in (SAMPLE, COUNTER, EVENT):
                self.observe(kind, body)

    def define(self, kind, body):
        text = self.strings
        if kind == STRING:
            text.append(body.decode(errors="replace"))
        elif kind == FRAME:
            sort, flags, name, file, short, module, line, first = take_numbers(body, 8)
            self.frames.append(
                Frame(text[name], text[file], line, first, text[short], text[module], sort, flags)
            )
        elif kind == STACK:
            back, frame = take_numbers(body, 2)
            self.nodes.append((len(self.nodes) - back, self.frames[frame]))
        else:
            back, key, value = take_numbers(body, 3)
            self.labels.append({**self.labels[-back], text[key]: text[value]})

    def observe(self, kind, body):
        step, *fields = take_numbers(body, 8 if kind == SAMPLE else 4)
        self.time += unzigzag(step)
        if kind == SAMPLE:
            labels, stack, *rest = fields
            sample = Sample(self.time, self.labels[labels], self.stack(stack), *rest)
            self.recording.samples.append(sample)
        elif kind == COUNTER:
            value, labels, name = fields
            count = Count(self.time, self.strings[name], unzigzag(value), self.labels[labels])
            self.recording.counters.append(count)
        else:
            labels, name, attributes = fields
            event = Event(
                self.time, self.strings[name], self.labels[attributes], self.labels[labels]
            )
            self.recording.events.append(event)


def parse(data):
    if not data.startswith(HEADER):
        raise ValueError("not a recording of version 1")
    recording = Recording()
    segment, position = Segment(recording), len(HEADER)
    while position + BLOCK_HEADER.size <= len(data):
        kind, length, expected = BLOCK_HEADER.unpack_from(data, position)
        start = position + BLOCK_HEADER.size
        payload = bytes(data[start : start + length])
        if len(payload) < length or checksum(kind, payload) != expected:
            break
        if kind == SEGMENT:
            segment = Segment(recording)
            recording.segments += 1
        elif kind == RECORDS:
            segment.add_block(payload)
        position = start + length
    recording.torn = position < len(data)
    return recording


def decompressed(data):
    """Every record of a recording of one segment, used or not."""
    decompressor, records, position = zstandard.ZstdDecompressor().decompressobj(), b"", len(HEADER)
    while position < len(data):
        kind, length, _ = BLOCK_HEADER.unpack_from(data, position)
        position += BLOCK_HEADER.size + length
        if kind == RECORDS:
            records += decompressor.decompress(data[position - length : position])
    return records


def read(path):
    """Reads a .slr file, or the profile.slr in a folder. It may be torn or still growing."""
    path = Path(path)
    return parse((path / "profile.slr" if path.is_dir() else path).read_bytes())
