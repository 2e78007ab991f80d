"""Gets stuck in the kernel, or makes its reader so, beside a thread that spins."""

import ctypes
import fcntl
import os
import platform
import struct
import sys
import threading

libc = ctypes.CDLL(None, use_errno=True)


def spin():
    while True:
        pass


def uninterruptible():
    """The parent of a vfork sleeps in state D until the child is done; this child never is."""
    stack = ctypes.create_string_buffer(1 << 16)
    top = ctypes.c_void_p(ctypes.addressof(stack) + (1 << 15))
    clone_vm, clone_vfork = 0x100, 0x4000
    print("ready")
    libc.clone(libc.pause, top, clone_vm | clone_vfork, None)


def unreadable():
    """A page of a function's name is handed to a userfaultfd that nobody answers."""
    name = "n" * 100000
    code = spin.__code__.replace(co_filename=name)
    page = (id(name) + 4095 + 100) & ~4095
    if sys.argv[2:] == ["at-once"]:  # Or else the page that is read first, with AT_RANDOM.
        libc.getauxval.restype = ctypes.c_ulong
        page = libc.getauxval(25) & ~4095
    number = {"x86_64": 323, "aarch64": 282}[platform.machine()]
    descriptor = libc.syscall(number, os.O_CLOEXEC)
    if descriptor < 0:
        print("no userfaultfd")
        return
    fcntl.ioctl(descriptor, 0xC018AA3F, bytearray(struct.pack("QQQ", 0xAA, 0, 0)))
    fcntl.ioctl(descriptor, 0xC020AA00, bytearray(struct.pack("QQQQ", page, 4096, 1, 0)))
    print("ready")
    sys.stdin.readline()
    libc.madvise(ctypes.c_void_p(page), 4096, 4)
    print("trapped")
    type(spin)(code, {})()


threading.Thread(target=spin, daemon=True).start()
globals()[sys.argv[1]]()
