"""Names, lines and inlined calls of native frames, from each kind of file."""

import lzma
import os
import re
import shutil
import struct
import subprocess
import sys
import sysconfig

import pytest
import zstandard

from dumps import dump
from harness import Job, Recorder, call, children_of
from libraries import (
    BUILD_ID,
    EXPORTED,
    NAMES,
    NO_BUILD_ID,
    PLACES,
    SOURCES,
    UNNAMED,
    await_pause,
    frames_in,
    marked,
    names,
    places,
    replace_section,
    sections,
)

pytestmark = pytest.mark.parallel


def test_symbol_table(build, look):
    assert names(look(build())) == NAMES


def test_a_stripped_function_does_not_take_its_neighbours_name(build, look, tool):
    library = build("-fno-toplevel-reorder")
    listing = subprocess.check_output(["nm", "-S", library], text=True)
    start, size = (int(n, 16) for n in re.search(r"(\w+) (\w+) t copied", listing).groups())
    tool("strip", library)
    frames = look(library, function="aliased")
    assert names(frames) == [UNNAMED, "entry", UNNAMED, "aliased"]
    assert start <= int(frames[2]["name"].partition("+")[2], 16) < start + size


def test_aliases_and_suffixes(build, look):
    assert names(look(build(), function="weak")) == [*NAMES, "copied", "aliased"]


@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-3",
        "-gdwarf-4",
        "-gdwarf-5",
        "-g -gdwarf64",
        "-g -flto",
        "-g -ffunction-sections",
        "-g -Wl,--compress-debug-sections=zlib",
    ],
)
def test_lines_and_inlined_calls(build, look, flags):
    assert places(look(build(*flags.split()))) == PLACES


def test_dwarf_without_a_list_of_units_or_symbols(build, look, tool):
    library = build("-g")
    tool("objcopy", "--strip-all", "--keep-section=.debug_*", library)
    tool("objcopy", "--remove-section=.debug_aranges", library)
    assert not {".debug_aranges", ".symtab"} & set(sections(library.read_bytes()))
    assert places(look(library)) == PLACES


@pytest.mark.sanitized
def test_zstandard(build, look):
    library = build("-g")
    data = library.read_bytes()
    _, offset, size = sections(data)[".debug_info"]
    packed = struct.pack("IIQQ", 2, 0, size, 1) + zstandard.compress(data[offset : offset + size])
    replace_section(library, ".debug_info", packed, flags=0x800)
    assert places(look(library)) == PLACES


@pytest.mark.sanitized
def test_dwz(build, look, tool):
    library, twin = build("-g"), build("-g", "-DHIDDEN=other", name="twin.so")
    tool("dwz", "-m", "shared.debug", library, twin)
    assert places(look(library)) == PLACES

    shared = library.with_name("shared.debug")
    shared.unlink()
    os.mkfifo(shared)
    assert names(look(library))[-2:] == NAMES


@pytest.mark.parametrize(("build_id", "folder"), [(BUILD_ID, "."), (NO_BUILD_ID, ".debug")])
def test_debug_link(build, look, split, tmp_path, build_id, folder):
    library, debug = build("-g", build_id), tmp_path / folder / "plain.debug"
    split(library, debug)
    assert places(look(library)) == PLACES

    split(build("-g", build_id, "-DHIDDEN=impostor", name="other.so"), debug)
    assert names(look(library)) == EXPORTED

    debug.unlink()
    os.mkfifo(debug)
    assert names(look(library)) == EXPORTED


@pytest.mark.parametrize("side", ["the job's", "ours"])
def test_build_id_folder(sidelight, build, visiting, split, with_mounts, tmp_path, side):
    library = build("-g", "-Wl,--build-id=0xabcdef0123456789")
    split(library, tmp_path / "lib/debug/.build-id/ab/cdef0123456789.debug", link=False)
    (tmp_path / "work").mkdir()
    layers = f"lowerdir=/usr/lib,upperdir={tmp_path}/lib,workdir={tmp_path}/work"
    prefix = with_mounts(f"mount -t overlay -o {layers} overlay /usr/lib")
    with visiting(library, prefix=prefix if side == "the job's" else ()) as job:
        ours = prefix if side == "ours" else ()
        said = call(*ours, sidelight, "dump", "--native", "-p", job.pid).stdout
    assert f"innermost (plain.c:{PLACES[0][2]})" in said


@pytest.mark.sanitized
def test_mini_debug_info(build, look, tool, tmp_path):
    library = build()
    tool("objcopy", "--only-keep-debug", library, "mini")
    tool("objcopy", "--strip-all", "--keep-symbol=hidden", "mini")
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    tool("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", library)
    assert names(look(library)) == NAMES


def test_cpp(build, look):
    library = build("-g", source="shapes.cpp", compiler="c++")
    assert places(look(library)) == marked(
        "shapes.cpp",
        ("shapes::Box<int>::rest", "rest"),
        ("shapes::Box<int>::label", "label"),
        ("entry::{lambda(int)#1}::operator()", "lambda"),
        "entry",
    )


MANGLED = [
    ("_ZN7orchard5trees5ripen17h0123456789abcdefE", "orchard::trees::ripen"),
    ("_ZN7orchard5ripen17h0123456789abcdefE.llvm.42", "orchard::ripen"),
    (
        "_ZN42_$LT$a..part..Pear$u20$as$u20$a..Fruit$GT$5ripen17h0123456789abcdefE",
        "<a::part::Pear as a::Fruit>::ripen",
    ),
    ("_RNvNtCs1234_7orchard5trees5ripen", "orchard::trees::ripen"),
    ("_ZN3net4sendEPKcm.part.1.lto_priv.0", "net::send"),
    ("_Znonsense", "_Znonsense"),
    ("read@@VERSION_2", "read"),
    ("main.(*Server).serve.func1", "main.(*Server).serve.func1"),
    ("__pyx_fuse_1__pyx_f_3pkg_8libplain_add_up", "add_up"),
    ("__pyx_pf_8libplain_4work_hard", "work_hard"),
    ("__pyx_pf_8libplain_4Kiln_fire", "Kiln.fire"),
    ("__pyx_pw_5other_4Kiln_3fire", "other.Kiln.fire"),
]


@pytest.mark.sanitized
def test_demangling(sidelight, build, visiting, tool, tmp_path):
    plain = build()
    libraries = [tmp_path / f"libplain.{number}.so" for number in range(len(MANGLED))]
    for (symbol, _), library in zip(MANGLED, libraries, strict=True):
        tool("objcopy", f"--redefine-sym=hidden={symbol}", plain, library)
    with visiting(*libraries) as job:
        dumped = dump(sidelight, "--native", "-p", job.pid)
    assert [names(frames_in(dumped, it))[0] for it in libraries] == [name for _, name in MANGLED]


@pytest.mark.sanitized
def test_a_name_that_doubles_with_every_few_bytes(build, look, tool):
    library = build()
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    symbol = "_Z1fI1AIiiE" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:]) + "Evv"
    tool("objcopy", f"--redefine-sym=hidden={symbol}", library)
    name = names(look(library))[0]
    assert name.startswith("f<A<int, int>, A<A<int, int>")
    assert len(name) < 2000


# CI does not install Rust. Without it, the names in MANGLED stand in.
if shutil.which("rustc"):

    @pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
    def test_rust(look, tool, tmp_path, flags):
        library = tmp_path / "liborchard.so"
        tool(
            "rustc",
            "--crate-type=cdylib",
            "-O",
            "-g",
            *flags,
            SOURCES / "orchard.rs",
            "-o",
            library,
        )
        found = [(re.sub("[<>]", "", name), *rest) for name, *rest in places(look(library))]
        assert found == marked(
            "orchard.rs",
            ("orchard::trees::Pear::rest", "rest"),
            ("orchard::trees::ripen", "ripen"),
            "entry",
        )


@pytest.mark.sanitized
def test_cython(sidelight, tool, build, tmp_path):
    generated = tmp_path / "kiln.c"
    (tmp_path / "pottery").mkdir()
    (tmp_path / "pottery/__init__.py").touch()
    shutil.copy(SOURCES / "kiln.pyx", tmp_path / "pottery")
    tool("cython", "-3", "pottery/kiln.pyx", "-o", generated)
    headers = f"-I{sysconfig.get_path('include')}"
    library = build("-g", "-O1", headers, source=generated, name="pottery/kiln.so")
    expected = marked(
        "kiln.pyx",
        "cool_down",
        "Kiln.fire",
        "Kiln.__init__",
        ("batches.<genexpr>", "batches"),
        "batches",
        "load_up",
    )

    def ours():
        frames = frames_in(dump(sidelight, "--native", "-p", job.pid), library)
        return [
            place
            for place in places(frames)
            if not place[0].lower().startswith(("__pyx", "_py", "py"))
        ]

    with Job(sys.executable, "-c", "import pottery.kiln as k; k.load_up()", cwd=tmp_path) as job:
        await_pause(job)
        assert ours() == [(name, "pottery/kiln.pyx", line) for name, _, line in expected]
        generated.unlink()
        assert [place[:2] for place in ours()] == [(it[0], str(generated)) for it in expected]


@pytest.mark.parametrize("flags", ["-fcf-protection=none", "-Wl,-z,ibtplt"])
def test_plt(sidelight, build, one_python, flags):
    """The stub's slot is made to point at the stub, which then spins."""
    library = build(flags)
    code = subprocess.check_output(["objdump", "-d", library], text=True)
    stub, slot = re.search(r"(\w+) <pause@plt>:\n.*?# (\w+) ", code, re.DOTALL).groups()
    entry = re.search(r"(\w+) <entry>:", code)[1]
    script = f"""if True:
        from ctypes import *
        entry = CDLL({str(library)!r}).entry
        base = cast(entry, c_void_p).value - 0x{entry}
        c_void_p.from_address(base + 0x{slot}).value = base + 0x{stub}
        entry()"""
    with (
        Job(one_python, "-c", script) as job,
        Recorder(sidelight, library.parent, "--native", "-p", job.pid) as recorder,
    ):
        recorder.until(lambda it: any(s.names[-1:] == ("pause@plt",) for s in it.samples))


@pytest.mark.sanitized
def test_perf_map(sidelight, one_python, with_mounts, tmp_path):
    """The job has a /tmp and a pid of its own."""
    prefix = with_mounts("true", "--pid", "--fork")
    with Job(*prefix, one_python, "-u", SOURCES / "generator.py") as job:
        inner_pid, address = map(int, job.hear().split())
        (pid,) = children_of(job.pid)
        # Only now, since the interpreter may be installed below /tmp.
        subprocess.run(
            ["nsenter", "-m", "-t", str(pid), "mount", "--bind", tmp_path, "/tmp"], check=True
        )
        path = tmp_path / f"perf-{inner_pid}.map"

        def leaf():
            return dump(sidelight, "--native", "-p", pid)[0]["frames"][0]["name"]

        def await_leaf(name):
            recorder.until(lambda it: any(sample.names[-1:] == (name,) for sample in it.samples))

        with Recorder(sidelight, tmp_path, "--native", "-p", pid) as recorder:
            await_leaf("<generated code>")
            path.write_text(f"nonsense\n{address - 4:x} 4 too short\n{address + 1:x} 9 too late\n")
            assert leaf() == "<generated code>"
            with path.open("ab", buffering=0) as growing:
                growing.write(
                    f"{address:x} 9 old\n1 1 {'long' * 40_000}\n{address:#x} 9 py::n".encode()
                )
                await_leaf("old")
                assert leaf() == "old"
                growing.write(b"ew:a b.py\n")
                await_leaf("py::new:a b.py")
        os.chown(path, 12345, 12345)
        assert leaf() == "<generated code>"
