"""Native frames whose files are deleted, replaced, hidden, damaged or too large."""

import json
import lzma
import os
import random
import re
import resource
import struct
import zlib
from pathlib import Path

import pytest

from dumps import dump
from harness import Recorder, call
from libraries import (
    BUILD_ID,
    EXPORTED,
    NAMES,
    NO_BUILD_ID,
    PLACES,
    frames_in,
    names,
    places,
    replace_section,
    sections,
)

pytestmark = pytest.mark.parallel


@pytest.mark.parametrize(("build_id", "style"), [(BUILD_ID, "gnu"), (NO_BUILD_ID, "sysv")])
@pytest.mark.sanitized
def test_deleted_and_replaced(sidelight, by_path, build, visiting, build_id, style):
    flags = [build_id, f"-Wl,--hash-style={style}"]
    library, other = build(*flags), build(*flags, "-DHIDDEN=impostor", name="other.so")
    with visiting(library, function="second_entry") as job:

        def seen(executable):
            return names(frames_in(dump(executable, "--native", "-p", job.pid), library))

        assert seen(by_path) == [*NAMES, "second_entry"]
        library.unlink()
        assert seen(by_path) == [*EXPORTED, "second_entry"]
        other.rename(library)
        assert seen(by_path) == [*EXPORTED, "second_entry"]
        if os.geteuid() == 0:
            assert seen(sidelight) == [*NAMES, "second_entry"]


def test_on_overlayfs_in_a_chroot_without_a_build_id(
    by_path, build, visiting, with_mounts, tmp_path
):
    for name in ("lower", "more", "merged", "root"):
        (tmp_path / name).mkdir()
    built = build("-g", NO_BUILD_ID)
    script = f"""cd {tmp_path}; mount -t tmpfs none lower; cp {built} lower; mount --rbind / root
        mount -t overlay -o lowerdir=lower:more overlay root{tmp_path}/merged"""
    prefix = [*with_mounts(script), "chroot", tmp_path / "root"]
    with visiting(tmp_path / "merged" / built.name, prefix=prefix) as job:
        assert places(frames_in(dump(by_path, "--native", "-p", job.pid), built)) == PLACES


@pytest.mark.sanitized
def test_files_cut_short_while_we_have_them_mapped(sidelight, build, visiting, split, tmp_path):
    library, debug = build("-g"), tmp_path / "plain.debug"
    split(library, debug)

    def has(name):
        return lambda recording: any(name in sample.names for sample in recording.samples)

    with (
        visiting(library, function="entry,aliased") as job,
        Recorder(sidelight, tmp_path, "--native", "--idle", "-p", job.pid) as recorder,
    ):
        recorder.until(has("innermost"))
        assert str(debug) in Path(f"/proc/{recorder.pid}/maps").read_text()
        os.truncate(debug, 0)
        job.ask()
        recorder.until(has("aliased"))
        assert not has("copied")(recorder.finish())


@pytest.mark.sanitized
def test_hundreds_of_damaged_libraries_and_few_descriptors(sidelight, build, visiting, tmp_path):
    whole = build("-g", NO_BUILD_ID).read_bytes()
    spans = [
        span[1:]
        for name, span in sections(whole).items()
        if re.match(r"\.(debug|sym|s.*tab)", name)
    ]
    unloaded = min(offset for offset, _ in spans)
    headers = sections(whole)[""][0]
    spans += [(headers, len(whole) - headers), (58, 6)]
    chance = random.Random(1)
    libraries = [tmp_path / f"lib{number}.so" for number in range(300)]
    for number, library in enumerate(libraries):
        data = bytearray(whole)
        if number % 10 == 1:
            del data[chance.randrange(unloaded, len(whole)) :]
        elif number % 10:
            offset, size = chance.choice(spans)
            for _ in range(chance.choice([1, 4, 32])):
                data[offset + chance.randrange(size)] = chance.choice(
                    [0, 255, chance.randrange(256)]
                )
        library.write_bytes(data)

    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    with visiting(*libraries) as job:
        said = call(
            sidelight, "dump", "--native", "--json", "-p", job.pid, preexec_fn=few_descriptors
        )
    dumped = json.loads(said.stdout)
    for number, library in enumerate(libraries):
        frames = frames_in(dumped, library)
        assert len(frames) >= 2
        if number % 10 == 0:
            assert places(frames) == PLACES
        elif number % 10 == 1:
            assert names(frames) == EXPORTED


@pytest.mark.sanitized
@pytest.mark.serial
def test_a_sleeper_is_named_again_once_a_large_library_has_been_read(
    sidelight, build, visiting, tmp_path
):
    """Too many symbols and too much DWARF to wait for, at this rate."""
    constants = ",".join(f"constant_{number}" for number in range(60_000))
    labels = "".join(f"label_{number}:" for number in range(100_000))
    (tmp_path / "bulk.h").write_text(f'enum {{{constants}}} bulk; __asm__(".text;{labels}");')
    library = build("-g", "-include", "bulk.h")

    def seen(recording):
        stacks = [[f for f in s.stack if f.module == str(library)] for s in recording.samples]
        return [[(f.name, f.file, f.line) for f in reversed(it)] for it in stacks]

    with (
        visiting(library) as job,
        Recorder(sidelight, tmp_path, "-n", "-i", "-r", 5000, "-p", job.pid) as recorder,
    ):
        recorder.until(lambda it: PLACES in seen(it))
        stacks = seen(recorder.finish())
    true_names = {name for name, _, _ in PLACES}
    assert all(name in true_names or "+0x" in name for it in stacks for name, _, _ in it)


def test_sections_that_unpack_to_too_much(sidelight, build, visiting, tool, tmp_path):
    zeroes = bytes(80 << 20)
    (tmp_path / "mini.xz").write_bytes(lzma.compress(zeroes, preset=0))
    library = build("-g")
    tool("objcopy", "--strip-symbol=hidden", "--add-section", ".gnu_debugdata=mini.xz", library)
    packed = struct.pack("IIQQ", 1, 0, len(zeroes), 1) + zlib.compress(zeroes, 1)
    replace_section(library, ".debug_info", packed, flags=0x800)
    with (
        visiting(library) as job,
        Recorder(sidelight, tmp_path, "--native", "--idle", "-p", job.pid) as recorder,
    ):
        recorder.until(lambda it: any("entry" in sample.names for sample in it.samples))
        status = Path(f"/proc/{recorder.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 64 * 1024
