/* A thread's registers as the kernel saves them on entry: its struct pt_regs, in words. */
#pragma once

enum {
#if defined(FOR_x86_64) || defined(__x86_64__)
    SAVED_REGISTER_WORDS = 21,
    SAVED_STACK_POINTER = 19,
#elif defined(FOR_aarch64) || defined(__aarch64__)
    SAVED_REGISTER_WORDS = 34,
    SAVED_STACK_POINTER = 31,
#endif
};
