/* A thread's general registers, by their DWARF numbers. */
#pragma once

#include "base/common.h"

enum {
#if defined(__x86_64__)
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_COUNT = 17, /* The last is the return address, which is no real register. */
#elif defined(__aarch64__)
    REGISTER_FP = 29,
    REGISTER_SP = 31,
    REGISTER_COUNT = 32,
#endif
};

/* All zeroes knows none. */
struct registers {
    uint64_t pc;
    uint64_t values[REGISTER_COUNT];
    uint32_t known; /* A bit for each value. */
};

void registers_set(struct registers *registers, size_t number, uint64_t value);

/* Fails for one that is not known, or does not exist. */
bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value);

/* On arm64, a return address may be signed in its upper bits. */
uint64_t registers_strip_signature(uint64_t address);
