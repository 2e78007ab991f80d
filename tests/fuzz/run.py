"""Runs libFuzzer on each target in turn, and then says how much of each parser it has reached."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import interpreters
from fuzz import seeds
from rigs import jdks

# For each target: the longest input, and the sources that it is there for.
TARGETS = {
    "recording": (12_000, r"profile/|analysis/|formats/(?!import)"),
    "import": (4000, r"formats/import/"),
    "proc": (
        4000,
        r"target/(proc|mappings|mounts|cgroup|cgroup_files|container|command_line"
        r"|environment|identity|role|secrets|throttling)\.c|memory/(gauge|residence)",
    ),
    "job_files": (1500, r"perf_map|cython|demangling|source_excerpt"),
    "network": (1000, r"net/(http_head|program_name|push_verdict)"),
    "gathered": (3000, r"cli/.*(wire|lines|groups)|standings"),
    "core": (0, r"target/core"),
    "ring": (0, r"memory/ledger|allocations_(ring|program|stack)"),
    "python_lines": (64, r"line_table"),
    "dwarf_lines": (1000, r"dwarf_lines"),
    "call_frames": (600, r"eh_frame|unwind_rule|unwinder"),
    "instructions": (300, r"instruction_|code_rule"),
    "elf": (0, r"native/(elf_|symbol|debug_|dwarf_sec|plt|unpacking|loaded_|module_)"),
    "python": (0, r"python/(?!runtime)|raw_copy|raw_sample"),
    "jvm": (0, r"jvm/(?!layout|runtime)"),
    "unwind": (0, r"native/(address_space|native_stack|rule_cache|stack_scan|unwinder)|join"),
    "search": (0, r"python/runtime|jvm/(layout|runtime)|loaded_image"),
}
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=512", "-close_fd_mask=3"]


def all_seeds(build, folder):
    yield from seeds.profiles(build / "sidelight")
    yield from seeds.extreme_recordings(1000)
    yield from seeds.texts()
    yield from seeds.small_inputs()
    yield from seeds.libraries(folder)
    for python in interpreters.discover():
        if python.supported and not python.shared:
            yield from seeds.of_python(build, folder, python, python.minor == (3, 13))
            yield from seeds.ring_of(build, folder, python, native=python.minor[1] % 2)
            yield from seeds.gathered(build / "sidelight", python)
    homes = {major: jdks.home_of(major) for major in jdks.VERSIONS}
    subprocess.run([homes[8] / "bin/javac", "-d", folder, *jdks.SOURCES.glob("*.java")], check=True)
    for major, home in homes.items():
        jdk = jdks.Jdk(major, home, folder)
        yield from seeds.of_parked_jvm(build, folder, jdk)
        yield from seeds.of_running_jvm(build, folder, jdk, *["-XX:+UseZGC"] * (major == 21))


def make_seeds(build, work):
    print("Making seeds", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for target, data in all_seeds(build, Path(scratch)):
            (work / "corpus" / target).mkdir(parents=True, exist_ok=True)
            (work / "corpus" / target / hashlib.sha1(data).hexdigest()).write_bytes(data)
    (work / "seeded").touch()


def coverage(log, pattern):
    """By source file: the edges that were reached, and all that there are."""
    files = defaultdict(lambda: [0, 0])
    for reached, total, file in re.findall(r"COVERED_FUNC: .* (\d+)/(\d+) \S+ \S*src/(\S+):", log):
        if re.search(pattern, file):
            files[file][0] += int(reached)
            files[file][1] += int(total)
    return files


def fuzz(build, work, target, seconds, measures):
    longest, pattern = TARGETS[target]
    command = [build / "tests/fuzz/fuzzer", f"--target={target}", work / "corpus" / target]
    command += [*LIMITS, f"-max_len={longest}", f"-max_total_time={seconds}"]
    command += [f"-artifact_prefix={work}/found/{target}-", f"-print_coverage={int(measures)}"]
    path = work / f"{target}.log"
    with open(path, "wb") as stream:
        settings = {**os.environ, "UBSAN_OPTIONS": "print_stacktrace=1"}
        status = subprocess.call([*command, "-print_final_stats=1"], stderr=stream, env=settings)
    log = path.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", log)
    line = f"{target:13} {int(runs[-1]) if runs else 0:10,} runs"
    if files := coverage(log, pattern):
        reached, total = (sum(counts) for counts in zip(*files.values(), strict=True))
        line += f", {reached:,} of {total:,} edges ({reached / total:.0%})"
        rows = (f"{file} {counts[0]}/{counts[1]}\n" for file, counts in sorted(files.items()))
        (work / f"{target}.coverage").write_text("".join(rows))
    print(line + (f", FAILED: see {path}" if status else ""), flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=60, help="for each target")
    parser.add_argument("targets", nargs="*", help=" ".join(TARGETS))
    parser.add_argument("--no-coverage", action="store_true", help="saves some seconds a target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}; give any of {' '.join(TARGETS)}")
    build = interpreters.ROOT / "build/fuzz"
    work = build / "work"
    (work / "found").mkdir(parents=True, exist_ok=True)
    if not (work / "seeded").exists():
        make_seeds(build, work)
    seconds, measures = max(arguments.seconds, 1), not arguments.no_coverage
    results = [fuzz(build, work, name, seconds, measures) for name in arguments.targets or TARGETS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
