/* A thread's user registers, in the two orders in which the kernel gives them at an event. */
#pragma once

#include "runtime/native/registers.h"

enum {
#if defined(__x86_64__)
    PERF_REGISTER_MASK = 0xff01ff,
    PERF_REGISTER_WORDS = 17,
    PERF_STACK_POINTER = 7,
#elif defined(__aarch64__)
#define PERF_REGISTER_MASK 0x1ffffffffULL
    PERF_REGISTER_WORDS = 33,
    PERF_STACK_POINTER = 31,
#endif
};

/* From PERF_REGISTER_WORDS words, or else SAVED_REGISTER_WORDS. Fails if there are too few. */
bool event_registers_decode(const uint8_t *bytes, size_t length, bool in_perf_order,
                            struct registers *registers);

/* Of two in perf's order: whether they are the same but for what a system call returns. */
bool event_registers_match(const uint64_t *one, const uint64_t *other);
