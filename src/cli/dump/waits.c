#include "cli/dump/waits.h"

#include "base/scope.h"

void dump_add_waits(struct buffer *text, const struct dump_process *process)
{
    SCOPED(map_deinit) struct map told = {0};
    const struct dump_thread *threads = process->threads.items;
    for (size_t first = process->threads.count; first-- > 0;) {
        const char *reason = threads[first].wait;
        if (!reason || map_get(&told, (uintptr_t)reason))
            continue;
        buffer_format(text, "%sWaiting (%s): %d", told.count ? "" : "\n", reason,
                      threads[first].tid);
        map_set(&told, (uintptr_t)reason, 1);
        for (size_t i = first; i-- > 0;)
            if (threads[i].wait == reason)
                buffer_format(text, ", %d", threads[i].tid);
        buffer_add_byte(text, '\n');
    }
}
