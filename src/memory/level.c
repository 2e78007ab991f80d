#include "memory/level.h"

#include "base/clock.h"

#define SLIGHT_CHANGE ((int64_t)(64 * KIB))
#define SLIGHT_SPACING SECOND

bool level_is_due(struct level *level, int64_t bytes, uint64_t now, uint64_t spacing)
{
    if (bytes < 0)
        return false;
    int64_t change = llabs(bytes - level->written);
    uint64_t waited = now - level->written_at;
    bool is_due = !level->written_at || (change && !spacing) ||
                  bytes > level->peak + MAX(level->peak / 256, SLIGHT_CHANGE) ||
                  (change > MAX(level->peak / 128, 4 * SLIGHT_CHANGE) && waited >= spacing) ||
                  (change >= SLIGHT_CHANGE && waited >= SLIGHT_SPACING + 4 * spacing);
    if (is_due)
        *level = (struct level){bytes, MAX(level->peak, bytes), now};
    return is_due;
}
