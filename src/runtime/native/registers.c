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
