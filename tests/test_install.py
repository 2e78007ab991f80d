"""What `make` and `make install` leave, and how the build names missing packages."""

import os
import shutil
import subprocess

import pytest

from interpreters import ROOT

INSTALLED = {
    "bin/kubectl-sidelight",
    "bin/sidelight",
    "share/bash-completion/completions/sidelight",
    "share/fish/vendor_completions.d/sidelight.fish",
    "share/man/man1/sidelight.1",
    "share/zsh/site-functions/_sidelight",
}


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)


def output(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def path_without(folder, *hidden):
    """A PATH with every program of ours except the hidden ones."""
    folder.mkdir()
    for directory in filter(os.path.isdir, os.get_exec_path()):
        for entry in os.scandir(directory):
            if entry.name not in hidden and not (folder / entry.name).is_symlink():
                (folder / entry.name).symlink_to(entry.path)
    return {**os.environ, "PATH": str(folder)}


def test_the_executable_asks_for_no_loader_or_library(sidelight, program):
    headers = output(program("readelf"), "--program-headers", "--dynamic", sidelight)
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "NEEDED" not in headers


def test_the_executable_runs_in_an_empty_chroot(sidelight, one_python, tmp_path):
    enter = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if run(*enter, "true").returncode != 0:
        pytest.skip("a chroot needs root or a user namespace")
    root = tmp_path / "root"
    root.mkdir()
    shutil.copy(sidelight, root)
    inside = [*enter, f"--root={root}", "/sidelight"]
    assert output(*inside, "--version") == output(sidelight, "--version")

    output(sidelight, "run", "-o", tmp_path, "--", one_python, "-c", "sum(range(10**7))")
    shutil.copy(tmp_path / "profile.slr", root)
    output(*inside, "report", "/profile.slr", "-o", "/report.html")
    outside = output(sidelight, "report", root / "profile.slr", "-f", "html", encoding="utf-8")
    assert (root / "report.html").read_text(encoding="utf-8") == outside
    assert files_in(root) == {"sidelight", "profile.slr", "report.html"}


@pytest.mark.packaging
def test_make_demo_profiles_the_example_and_says_where_the_report_is(sidelight):
    report = ROOT / "build/demo/report.html"
    assert f"The report is {report};" in output("make", "demo")
    assert report.is_file()
    stacks = output(sidelight, "report", report.parent, "-f", "raw")
    for function in ("parse_module", "find_duplicates", "compress_shard", "serve"):
        assert f"{function} (index_library.py:" in stacks


@pytest.mark.packaging
def test_make_install_and_uninstall(tmp_path):
    place = (f"DESTDIR={tmp_path}/staging area", "PREFIX=/opt/tools")
    prefix = tmp_path / "staging area/opt/tools"
    output("make", "install", *place)
    assert files_in(prefix) == INSTALLED
    assert len(files_in(tmp_path)) == len(INSTALLED)

    installed = prefix / "bin/sidelight"
    assert (prefix / "share/man/man1/sidelight.1").read_text() == output(installed, "manual")
    for shell in ("bash", "zsh", "fish"):
        (script,) = (prefix / name for name in INSTALLED if name.startswith(f"share/{shell}"))
        assert script.read_text() == output(installed, "completions", shell)

    output("make", "uninstall", *place)
    assert files_in(tmp_path) == set()


def test_make_names_missing_packages_and_installs_nothing(tmp_path):
    environment = path_without(tmp_path / "bin", "meson", "pkg-config", "apt-get")
    fake_program(tmp_path / "bin/apt-get", f"touch {tmp_path}/called")
    done = run("make", env=environment)
    assert done.returncode != 0
    assert "as root, run: apt-get install meson pkg-config\n" in done.stderr
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("target", ["demo", "test"])
def test_without_apt_the_missing_packages_are_named(tmp_path, target):
    done = run("make", target, env=path_without(tmp_path / "bin", "meson", "ninja", "apt-get"))
    assert done.returncode != 0
    assert "equivalents of Debian's meson ninja-build (with the static" in done.stderr


def fake_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(("user", "sudo_calls"), [(0, 0), (1000, 2)])
def test_apt_is_asked_for_what_is_missing_through_sudo_unless_root(tmp_path, user, sudo_calls):
    programs, log = tmp_path / "bin", tmp_path / "log"
    environment = path_without(programs, "meson", "apt-get", "sudo", "id")
    fake_program(programs / "id", f"echo {user}")
    fake_program(programs / "sudo", f'echo sudo >>{log}; exec "$@"')
    fake_program(programs / "apt-get", f'echo "$*" >>{log}; ln -sf /bin/true {programs}/meson')

    done = run("scripts/packages.sh", "install", "build", env=environment)
    assert (done.returncode, done.stderr) == (0, "Installing with apt-get: meson\n")
    calls = log.read_text().splitlines()
    assert calls.count("sudo") == sudo_calls
    assert calls[-1].endswith("install --no-install-recommends meson")

    log.unlink()
    assert run("scripts/packages.sh", "install", "build", env=environment).stderr == ""
    assert not log.exists()
