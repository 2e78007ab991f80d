"""Records parts of itself. Usage: allocating_inside.py SIDELIGHT FOLDER PLUGIN OPTION..."""

import ctypes
import importlib.util
import os
import subprocess
import sys
import threading

import allocating

sidelight, folder, plugin, *options = sys.argv[1:]
path = os.path.join(os.path.dirname(__file__), "../../python/sidelight/_alloc.py")
spec = importlib.util.spec_from_file_location("_alloc", path)
alloc = importlib.util.module_from_spec(spec)
spec.loader.exec_module(alloc)


def record(name, work):
    command = [sidelight, "watch", f"-p{os.getpid()}", "--ready-fd=1", "-o", f"{folder}/{name}"]
    with subprocess.Popen(command + options, stdout=subprocess.PIPE) as watch:
        try:
            alloc.start(watch.stdout.readline())
        except OSError as error:
            print(error)
        else:
            work()
            alloc.stop()
        allocating.mapped()
        watch.terminate()


def first():
    allocating.large()
    allocating.small()
    allocating.dropped()
    go.set()
    older.join()
    ctypes.CDLL(plugin).allocate()
    subprocess.run([sys.executable, allocating.__file__, "environment"], check=True)


go = threading.Event()
older = threading.Thread(target=lambda: (go.wait(), allocating.in_thread()), daemon=True)
older.start()
allocating.mapped()
record("first", first)
record("second", allocating.medium)
with open("/proc/self/maps") as maps:
    print(sum("libsidelight-alloc" in line and " r-x" in line for line in maps), "copy")
