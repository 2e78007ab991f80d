"""Container images for the kubelet rig, made of files at hand, since it has no registry."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

from harness import TARGETS
from rigs.qemu import parts_of

PAUSE = "localhost/pause:rig"
# As deploy/ names them.
BUSYBOX = "docker.io/library/busybox:1.37"
PYTHON = "registry.example/shop:1"
DISTROLESS = "registry.example/distroless:1"
WITHOUT_TMP = "registry.example/without-tmp:1"
CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
LIST_MODULES = """
import encodings.ascii, os, sys, warnings
for it in list(sys.modules.values()):
    print(getattr(it, "__file__", ""), getattr(it, "__cached__", None) or "")
"""
OCI = "application/vnd.oci.image"


def tar_of(files):
    """A value is a file's content, the Path of a file to copy, or a str that a link leads to."""
    packed = io.BytesIO()
    folders = {str(above) for name in files for above in Path(name).parents} - {"."}
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in sorted({*folders, *files}):
            entry, value = tarfile.TarInfo(name), files.get(name)
            entry.mode, data = 0o1777 if name == "tmp" else 0o755, b""
            if value is None:
                entry.type = tarfile.DIRTYPE
            elif isinstance(value, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, value
            else:
                data = value if isinstance(value, bytes) else value.read_bytes()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def archive_of(images):
    """An OCI archive of {name: (files, configuration)}. Layers are plain: gzip is slow there."""
    blobs, manifests = {}, []

    def stored(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        blobs[f"blobs/sha256/{digest}"] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    for name, (files, settings) in images.items():
        layer = stored("layer.v1.tar", tar_of(files))
        root = {"type": "layers", "diff_ids": [layer["digest"]]}
        whole = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": root}
        parts = {"schemaVersion": 2, "config": stored("config.v1+json", whole), "layers": [layer]}
        names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
        manifests.append({**stored("manifest.v1+json", parts), "annotations": names})
    index = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
    return tar_of({"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": index, **blobs})


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def pause(folder):
    output_of("cc", "-static", "-Os", "-s", TARGETS / "pause.c", "-o", folder / "pause")
    return {"pause": folder / "pause"}, {"Entrypoint": ["/pause"], "User": "65535:65535"}


def busybox():
    """With a bundle of certificates where Alpine has one."""
    program = parts_of("amd64") / "busybox"
    files = {f"bin/{name}": "busybox" for name in output_of(program, "--list").split()}
    files |= {"bin/busybox": program, "tmp": None, str(CERTIFICATES)[1:]: CERTIFICATES}
    return files, {"Cmd": ["sh"], "Env": ["PATH=/bin"]}


def with_libraries(*paths):
    programs = [path for path in paths if "/bin/" in path]
    paths += tuple(re.findall(r"\s(/\S+) \(", output_of("ldd", *programs)))
    return {path[1:]: Path(path) for path in paths if Path(path).is_file()}


def python(*tools):
    """Of Python's library, it has only what the job imports."""
    program = Path("/usr/bin/python3").resolve()
    modules = output_of(program, "-ISc", LIST_MODULES).split()
    files = with_libraries(*modules, *(f"/usr/bin/{name}" for name in ("python3", *tools)))
    files |= {f"usr/lib/{program.name}/lib-dynload": None, "app/shop.py": TARGETS / "shop.py"}
    return files, {"Cmd": ["python3", "/app/shop.py"], "Env": ["PATH=/usr/bin"]}


def write_images(folder):
    path = folder / "images.tar"
    files, settings = python("sh", "cat", "chmod", "sleep", "uname", "wc")
    images = {PAUSE: pause(folder), BUSYBOX: busybox(), DISTROLESS: python()}
    images |= {PYTHON: ({**files, "tmp": None}, settings), WITHOUT_TMP: (files, settings)}
    path.write_bytes(archive_of(images))
    return path
