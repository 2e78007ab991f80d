"""Has LLVM mapped, and runs only Python until a line of input comes. Then it compiles for ever."""

from __future__ import annotations

import select
import sys

import llvmlite.binding as llvm

BODY = "".join(f"%v{n + 1} = mul i64 %v{n}, %v{n // 2}\n" for n in range(200))
SOURCE = f"define i64 @f(i64 %v0) {{\n{BODY}ret i64 %v200\n}}"

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
machine = llvm.Target.from_default_triple().create_target_machine()

print("ready")
while not select.select([sys.stdin], [], [], 0)[0]:
    sum(range(1000))
while True:
    machine.emit_object(llvm.parse_assembly(SOURCE))
