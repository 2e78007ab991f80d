/*
 * The `ptrace` engine: stops one running thread, copies its registers and frames, and lets it go.
 *
 * A stop is not harmless. If the thread has just entered a system call, that is cut short: we
 * restart what can be restarted, but a large write to a pipe comes back with less written. So a
 * sleeping thread is never stopped, and this engine is only for what no other can give. If we die,
 * the kernel lets the thread go, with any signal that it was about to take.
 */
#pragma once

#include "capture/capture.h"

struct ptrace_engine;

struct ptrace_engine *ptrace_engine_create(void);
void ptrace_engine_destroy(struct ptrace_engine *engine);

/*
 * Leaves the result pending if the thread is asleep, or has not stopped within `patience`
 * nanoseconds. If that is for a lasting reason, returns the words that follow "because"; else NULL.
 */
const char *ptrace_engine_capture(struct ptrace_engine *engine, struct capture *capture,
                                  uint64_t patience);
