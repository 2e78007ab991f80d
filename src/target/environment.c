#include "target/environment.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    SIZE_LIMIT = 2 << 20,
    VALUE_LIMIT = 512,
    STAT_ENVIRONMENT_START = 50,
    STAT_ENVIRONMENT_END = 51,
};

/* The file belongs to the job's user, and SYS_PTRACE alone does not open it. */
static bool load_from_memory(const struct process *process, struct buffer *block)
{
    uint64_t start = 0;
    uint64_t end = 0;
    if (!process_load(process, "stat", 4 * KIB, block) ||
        !proc_parse_stat_field(block->data, STAT_ENVIRONMENT_START, &start) ||
        !proc_parse_stat_field(block->data, STAT_ENVIRONMENT_END, &end) || !start || end < start)
        return false;
    size_t size = MIN(end - start, SIZE_LIMIT);
    buffer_truncate(block, 0);
    return memory_read(&process->memory, start, buffer_extend(block, size), size);
}

static void pick(const char *entry, const char *const *names, size_t count, char **values)
{
    size_t length = strcspn(entry, "=");
    if (!entry[length] || !entry[length + 1])
        return;
    const char *value = entry + length + 1;
    for (size_t i = 0; i < count; i++) {
        if (values[i] || strncmp(names[i], entry, length) != 0 || names[i][length])
            continue;
        SCOPED(buffer_deinit) struct buffer valid = {0};
        text_add_valid(&valid, value, strnlen(value, VALUE_LIMIT));
        values[i] = heap_copy_string(buffer_string(&valid));
    }
}

bool environment_pick(const struct process *process, const char *const *names, size_t count,
                      char **values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NULL;
    SCOPED(buffer_deinit) struct buffer block = {0};
    if (!process_load(process, "environ", SIZE_LIMIT, &block) && !load_from_memory(process, &block))
        return false;
    for (size_t at = 0; at < block.length; at += strlen(block.data + at) + 1)
        pick(block.data + at, names, count, values);
    return true;
}
