#include "runtime/native/registers.h"

void registers_set(struct registers *registers, size_t number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

bool registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

uint64_t registers_strip_signature(uint64_t address)
{
#if defined(__aarch64__)
    /* xpaclri knows which bits this kernel signs, and does nothing where none are. */
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    address = link;
#endif
    return address;
}
