/* The part of a ptrace stop that depends on the processor. */
#pragma once

#include "runtime/native/registers.h"

/*
 * Reads the registers of a thread that we have stopped. If `stop_is_ours` and has made a system
 * call fail with EINTR, the thread will make that call again, where the processor lets us arrange
 * it.
 */
bool ptrace_registers_take(pid_t tid, bool stop_is_ours, struct registers *registers);
