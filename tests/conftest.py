"""Fixtures, markers and options for every test. docs/development.md describes them."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import interpreters
from interpreters import ROOT

IN_CI = os.environ.get("CI") == "true"
SLOW_FIXTURES = {
    "arm64",
    "built_image",
    "chromium",
    "flyte_programs",
    "java",
    "jdks",
    "kubernetes",
    "pprof",
    "inferno",
    "speedscope_dir",
    "guest",
    "musl_python",
    "slurm",
    "counted_guest",
    "node",
}

pytest_plugins = [
    "agents",
    "allocs",
    "libraries",
    "rigs.containers",
    "rigs.guest",
    "rigs.arm64",
    "rigs.image",
    "rigs.jdks",
    "rigs.limited",
    "rigs.flyte",
    "rigs.kubelet",
    "rigs.kubernetes",
    "rigs.musl",
    "rigs.pods",
    "rigs.slurm",
    "rigs.sandbox",
    "report_page",
]

FOUND = pytest.StashKey[list]()  # Of any version.
TESTED = pytest.StashKey[list]()
FEW = pytest.StashKey[list]()
ABSENT = pytest.StashKey[list]()  # Names in CI's matrix that could not be had.


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="one interpreter, no browser, pprof, rigs or packaging"
    )
    parser.addoption(
        "--few", action="store_true", help="the oldest, the usual and the newest two interpreters"
    )
    parser.addoption(
        "--part", choices=["parallel", "serial"], help="the tests marked parallel, or the others"
    )
    parser.addoption(
        "--kubelet",
        action="store_true",
        help="only the tests on a kubelet, which are else left out",
    )
    parser.addoption(
        "--python",
        action="append",
        type=Path,
        metavar="PATH",
        help="test against this interpreter, not those found; may be repeated",
    )


def find_interpreters(config):
    if paths := config.getoption("--python"):
        found = [interpreters.describe(path.absolute(), "given") for path in paths]
        if None in found:
            raise pytest.UsageError(f"{paths[found.index(None)]} is not a working CPython")
        return found
    if not IN_CI:
        return interpreters.discover()
    matrix = interpreters.matrix()
    if missing := [name for name, role, it in matrix if not it and role != "if-served"]:
        raise pytest.UsageError(f"CI needs Python {', '.join(missing)}; run scripts/pythons.sh")
    config.stash[ABSENT] = [name for name, _, it in matrix if not it]
    return [it for _, _, it in matrix if it]


def pytest_configure(config):
    config.stash[FOUND] = find_interpreters(config)
    tested = [it for it in config.stash[FOUND] if it.supported]
    if not tested:
        raise pytest.UsageError("found no CPython from 3.8 to 3.15; install one, or give --python")
    ordered = sorted(tested, key=lambda it: (it.minor, it.free_threaded))
    config.stash[FEW] = [ordered[0], interpreters.default(tested), *ordered[-2:]]
    if config.getoption("--few"):
        tested = [it for it in tested if it in config.stash[FEW]]
    config.stash[TESTED] = [interpreters.default(tested)] if config.getoption("--quick") else tested


def pytest_report_header(config):
    return f"interpreters: {' '.join(it.label for it in config.stash[TESTED])}"


def pytest_terminal_summary(terminalreporter, config):
    for name in config.stash.get(ABSENT, []):
        terminalreporter.line(f"Python {name} was NOT RUN: conda-forge did not serve it", red=True)


def pytest_generate_tests(metafunc):
    if "python" in metafunc.fixturenames:
        tested = metafunc.config.stash[TESTED]
        metafunc.parametrize("python", tested, ids=lambda it: it.label, indirect=True)


def suits(item, interpreter):
    return (
        all(interpreter.minor >= mark.args for mark in item.iter_markers("min_python"))
        and all(interpreter.minor <= mark.args for mark in item.iter_markers("max_python"))
        and (interpreter.free_threaded or not item.get_closest_marker("free_threaded"))
        and (interpreter in item.config.stash[FEW] or not item.get_closest_marker("few"))
        and not (interpreter.free_threaded and item.get_closest_marker("with_gil"))
    )


def part_of(item):
    marks = {mark.name for mark in item.iter_markers()}
    return "parallel" if "parallel" in marks and "serial" not in marks else "serial"


def is_wanted(item, config):
    fixtures = set(item.fixturenames)
    if config.getoption("--part") not in (None, part_of(item)):
        return False
    if config.getoption("--kubelet") != ("kubelet" in fixtures):
        return False
    if config.getoption("--quick") and (
        fixtures & SLOW_FIXTURES or item.get_closest_marker("packaging")
    ):
        return False
    if "python" in fixtures:
        return suits(item, item.callspec.params["python"])
    return "one_python" not in fixtures or suits(item, interpreters.default(config.stash[TESTED]))


def turn_and_group(item):
    """A worker takes a whole group, so that each machine boots once. The emulators take longest,
    and go first. Builds use every core, and go last."""
    for turn, machine in enumerate(("arm64", "guest")):
        if machine in item.fixturenames:
            return turn, machine
    return 3 if item.get_closest_marker("packaging") else 2, item.path.stem


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item, config)])
    items[:] = [item for item in items if is_wanted(item, config)]
    if hasattr(config, "workerinput"):
        items.sort(key=turn_and_group)
        for item in items:
            item.add_marker(pytest.mark.xdist_group(turn_and_group(item)[1]))


def refuse_skip(report):
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


@pytest.fixture(scope="session")
def sidelight():
    """The executable under test: $SIDELIGHT, else build/sidelight."""
    path = Path(os.environ.get("SIDELIGHT") or ROOT / "build/sidelight").absolute()
    if not path.is_file():
        pytest.fail(f"there is no {path}; run `make`", pytrace=False)
    return path


@pytest.fixture(scope="session")
def package(sidelight):
    """A folder for PYTHONPATH, as `pip install --target` leaves it. Every user may read it."""
    with tempfile.TemporaryDirectory(prefix="sidelight-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(ROOT / "python/sidelight", folder / "sidelight")
        (folder / "bin").mkdir()
        shutil.copy(sidelight, folder / "bin/sidelight")
        yield folder


@pytest.fixture(scope="session")
def sanitizer_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitizers")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            ours = f"log_path={folder}/log:print_stacktrace=1"
            patch.setenv(name, f"{os.environ.get(name, '')}:{ours}")
        yield folder


@pytest.fixture(autouse=True)
def no_sanitizer_reports(sanitizer_logs):
    """`run` hides a crash of its recorder from the exit status, so the reports go to files."""
    yield
    reports = []
    for log in sanitizer_logs.iterdir():
        reports.append(log.read_text(errors="replace"))
        log.unlink()
    if any(reports):
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture(scope="session")
def python(request):
    """Each interpreter in turn."""
    return request.param


@pytest.fixture(scope="session")
def pythons(pytestconfig):
    """All of them at once, oldest first."""
    return sorted(pytestconfig.stash[TESTED], key=lambda it: (it.minor, not it.free_threaded))


@pytest.fixture(scope="session")
def one_python(pytestconfig):
    """A single interpreter, for tests where the version is not the point."""
    return interpreters.default(pytestconfig.stash[TESTED])


@pytest.fixture(scope="session")
def old_python(pytestconfig):
    """An interpreter from before the supported versions."""
    old = [it for it in pytestconfig.stash[FOUND] if it.minor < interpreters.OLDEST]
    if not old:
        pytest.skip("found no Python older than 3.8; `scripts/pythons.sh 3.7` installs one")
    return max(old, key=lambda it: it.version)


@pytest.fixture(scope="session")
def program():
    """program("tmux") gives that program's path, or skips the test."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path=ROOT / "build/venv/bin")
        if not path:
            pytest.skip(f"{name} is not installed")
        return Path(path)

    return find


@pytest.fixture(scope="session")
def pprof():
    path = ROOT / "build/pprof"
    if not path.exists():
        pytest.skip("pprof is not built; `make test` builds it where there is a current Go")
    return path


@pytest.fixture(scope="session")
def inferno():
    """The folder of its programs."""
    for path in (ROOT / "build/inferno", ROOT / "build/inferno-debug"):
        if path.exists():
            return path
    pytest.skip("inferno is not built; `make test` builds it where there is cargo")


@pytest.fixture(scope="session")
def speedscope_dir():
    """The npm package's folder; the application is dist/release/index.html in it."""
    path = ROOT / "node_modules/speedscope"
    if not path.is_dir():
        pytest.skip("speedscope is not installed; `make test` installs it where there is npm")
    return path


def is_snap(path):
    if path.startswith("/snap/"):
        return True
    with open(path, "rb") as file:
        return b"/snap/bin/" in file.read(4096)


@pytest.fixture(scope="session")
def chromium():
    """The browser's path: $CHROMIUM, else one on PATH. A snap cannot read our temporary files."""
    for name in (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"):
        if name and (path := shutil.which(name)) and not is_snap(path):
            return Path(path)
    pytest.skip("found no Chromium or Chrome outside a snap; set CHROMIUM to the path of one")


@functools.cache
def refusal_of(sidelight, engine):
    """Why the engine cannot give kernel frames here, or ""."""
    command = [sidelight, "record", "--engine", engine, "--kernel", "-o", "-", "--", "true"]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    return errors if "cannot use the" in errors or "user space only" in errors else ""


@pytest.fixture(autouse=True)
def engine_is_permitted(request):
    """Skips a test on this machine whose parameter `engine` names one that it refuses us."""
    engine = getattr(request.node, "callspec", None) and request.node.callspec.params.get("engine")
    on_host = not any("guest" in name or name == "arm64" for name in request.fixturenames)
    if engine in ("bpf", "perf") and on_host:
        refusal = refusal_of(request.getfixturevalue("sidelight"), engine)
        if refusal:
            pytest.skip(refusal)


@pytest.fixture
def as_py_spy(sidelight, tmp_path):
    """The executable under py-spy's name."""
    (tmp_path / "py-spy").symlink_to(sidelight)
    return tmp_path / "py-spy"
