"""Spins in code that it has generated, and prints its pid and that code's address."""

import ctypes
import mmap
import os
import platform

# A jump to itself.
CODE = {"x86_64": "ebfe", "aarch64": "00000014"}[platform.machine()]

page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex(CODE))
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
print(os.getpid(), address)
ctypes.CFUNCTYPE(None)(address)()
