#include "target/memory.h"

int memory_gather(const struct memory *memory, struct memory_range *ranges, size_t count)
{
    return memory->gather(memory->context, ranges, count);
}

size_t memory_read_some(const struct memory *memory, uint64_t address, void *destination,
                        size_t length)
{
    struct memory_range range = {address, length, destination, 0};
    if (length && address >= MEMORY_PAGE)
        memory_gather(memory, &range, 1);
    return range.copied;
}

bool memory_read(const struct memory *memory, uint64_t address, void *destination, size_t length)
{
    return memory_read_some(memory, address, destination, length) == length;
}

uint64_t memory_field(const struct memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return size <= sizeof value && memory_read(memory, address, &value, size) ? value : 0;
}

uint64_t memory_pointer(const struct memory *memory, uint64_t address)
{
    return memory_field(memory, address, sizeof(uint64_t));
}

void memory_string(const struct memory *memory, uint64_t address, char *text, size_t size)
{
    text[memory_read_some(memory, address, text, size - 1)] = '\0';
}
