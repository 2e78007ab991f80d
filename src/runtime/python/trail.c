#include "runtime/python/trail.h"

#include <xxhash.h>

enum {
    STEPS_PER_COPY = 64
};

void trail_deinit(struct trail *trail)
{
    VECTOR_DEINIT(&trail->steps);
    trail->hash = 0;
}

void trail_clear(struct trail *trail)
{
    trail->steps.count = 0;
    trail->hash = 0;
}

bool trail_read(struct trail *trail, const struct memory *memory, uint64_t address,
                void *destination, size_t length)
{
    if (length > TRAIL_STEP_LIMIT || !memory_read(memory, address, destination, length))
        return false;
    VECTOR_PUSH(&trail->steps, (struct trail_step){address, length});
    trail->hash = XXH3_64bits_withSeed(destination, length, trail->hash);
    return true;
}

uint64_t trail_field(struct trail *trail, const struct memory *memory, uint64_t address,
                     size_t size)
{
    uint64_t value = 0;
    return size <= sizeof value && trail_read(trail, memory, address, &value, size) ? value : 0;
}

bool trail_holds(const struct trail *trail, const struct memory *memory)
{
    uint64_t hash = 0;
    for (size_t done = 0; done < trail->steps.count; done += STEPS_PER_COPY) {
        const struct trail_step *steps = trail->steps.items + done;
        size_t count = MIN(trail->steps.count - done, STEPS_PER_COPY);
        uint8_t room[STEPS_PER_COPY][TRAIL_STEP_LIMIT];
        struct memory_range ranges[STEPS_PER_COPY];
        for (size_t i = 0; i < count; i++)
            ranges[i] = (struct memory_range){steps[i].address, steps[i].length, room[i], 0};
        memory_gather(memory, ranges, count);
        for (size_t i = 0; i < count; i++)
            hash = XXH3_64bits_withSeed(room[i], ranges[i].copied, hash);
    }
    return trail->steps.count && hash == trail->hash;
}
