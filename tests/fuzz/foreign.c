/* Builds the other processor's decoder under other names, so that one machine can fuzz both. */
#include "fuzz.h"

#define calling_convention foreign_convention
#define instruction_decode foreign_decode
#define instruction_call_before foreign_call_before
#define instruction_is_outermost foreign_is_outermost
#define instruction_ends_signal foreign_ends_signal

// NOLINTBEGIN(bugprone-suspicious-include)
#ifdef __x86_64__
#undef __x86_64__
#define __aarch64__ 1
#include "runtime/native/instruction_aarch64.c"
#else
#undef __aarch64__
#define __x86_64__ 1
#include "runtime/native/instruction_x86_64.c"
#endif
// NOLINTEND(bugprone-suspicious-include)

size_t decode_foreign(const struct memory *code, uint64_t start, size_t length)
{
    size_t known = 0;
    for (uint64_t at = start; at < start + length; at++) {
        struct instruction found = foreign_decode(code, at);
        REQUIRE(found.effect_count <= ARRAY_LENGTH(found.effects));
        for (size_t i = 0; i < found.effect_count; i++)
            REQUIRE(found.effects[i].number < REGISTER_COUNT);
        known += found.flow != FLOW_STOP;
    }
    foreign_call_before(code, start + length);
    foreign_is_outermost(code, start + length / 2);
    foreign_ends_signal(code, start);
    return known;
}
