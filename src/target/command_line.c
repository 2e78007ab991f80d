#include "target/command_line.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/secrets.h"

enum {
    LENGTH_LIMIT = 4096,
    READ_LIMIT = 4 * LENGTH_LIMIT /* A secret is known by what follows it too. */
};

char *command_line_from_bytes(const char *arguments, size_t length)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    buffer_add(&copy, arguments, MIN(length, READ_LIMIT));
    /* A program that rewrites its title pads it. */
    while (copy.length && strchr("\n ", copy.data[copy.length - 1]))
        buffer_truncate(&copy, copy.length - 1);

    SCOPED(buffer_deinit) struct buffer line = {0};
    struct secret_scan scan = {0};
    for (size_t at = 0; at < copy.length; at += strlen(copy.data + at) + 1) {
        if (at)
            buffer_add_byte(&line, ' ');
        secrets_add_masked(&scan, copy.data + at, &line);
    }
    SCOPED(buffer_deinit) struct buffer valid = {0};
    text_add_valid(&valid, line.data, MIN(line.length, LENGTH_LIMIT));
    return heap_copy_string(buffer_string(&valid));
}

char *command_line_from_words(char *const *words)
{
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    for (; *words; words++)
        buffer_add(&bytes, *words, strlen(*words) + 1);
    return command_line_from_bytes(buffer_string(&bytes), bytes.length);
}

char *command_line_of(const struct process *process, bool or_name)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    process_load(process, "cmdline", READ_LIMIT, &text);
    if (!text.length && or_name)
        process_load(process, "comm", READ_LIMIT, &text);
    return command_line_from_bytes(buffer_string(&text), text.length);
}
