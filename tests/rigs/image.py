"""The `built_image` fixture: deploy/Dockerfile, built by buildah with no network."""

import json
import os
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import call
from interpreters import CACHE, ROOT
from rigs.kubelet_images import BUSYBOX, archive_of, busybox
from rigs.qemu import parts_of

BUILDAH = CACHE / "rigs/buildah"
NAME = "registry.example/sidelight:1"
BUILD = f"""
# It starts itself again without LD_LIBRARY_PATH, and keeps a cache in /var/lib.
mount -t overlay -o lowerdir=/usr/lib/x86_64-linux-gnu:{BUILDAH}/lib none /usr/lib/x86_64-linux-gnu
mount -t tmpfs none /run
mkdir /run/upper /run/work
mount -t overlay -o lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work none /var/lib
build() {{
    buildah --root "$PWD/store" --runroot "$PWD/state" --storage-driver vfs "$@" >&2
}}
build pull --signature-policy policy.json oci-archive:base.tar
build build --signature-policy policy.json --isolation chroot --pull-never --tag {NAME} \\
    --build-arg CERTIFICATES={BUSYBOX} --file "$1" context
build push --signature-policy policy.json {NAME} oci-archive:image.tar:{NAME}
"""


@dataclass
class Image:
    archive: Path

    def blob(self, descriptor):
        with tarfile.open(self.archive) as archive:
            return archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}").read()

    def manifest(self):
        with tarfile.open(self.archive) as archive:
            (only,) = json.load(archive.extractfile("index.json"))["manifests"]
        return json.loads(self.blob(only))

    def settings(self):
        return json.loads(self.blob(self.manifest()["config"]))["config"]

    def unpack(self, folder):
        for layer in self.manifest()["layers"]:
            call("tar", "-xzpC", folder, input=self.blob(layer), stdin=None, text=False)


@pytest.fixture(scope="module")
def built_image(sidelight, tmp_path_factory, program):
    if not BUILDAH.is_dir() or not parts_of("amd64").is_dir():
        pytest.skip("there is no buildah or BusyBox; scripts/rigs.sh fetches Debian's")
    if os.geteuid() or os.uname().machine != "x86_64":
        pytest.skip("the image is built as root, on x86-64")
    folder = tmp_path_factory.mktemp("image")
    (folder / "base.tar").write_bytes(archive_of({BUSYBOX: busybox()}))
    (folder / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    (folder / "context").mkdir()
    shutil.copy(sidelight, folder / "context/sidelight")
    path = f"{BUILDAH}:/usr/sbin:/usr/bin:/sbin:/bin"
    environment = {"PATH": path, "HOME": str(folder), "TMPDIR": str(folder)}
    alone = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    script = ["sh", "-ec", BUILD, "sh", ROOT / "deploy/Dockerfile"]
    call(program("unshare"), *alone, *script, cwd=folder, env=environment)
    return Image(folder / "image.tar")
