#include "cli/gather/sources.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>
#include <xxhash.h>

#include "analysis/names.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/gather/lines.h"
#include "cli/message.h"
#include "cli/output.h"

#define OWN_PREFIX "sidelight: "

enum {
    HELD_LIMIT = 8 * KIB,
    REASON_LIMIT = 600,
    MESSAGES_SHOWN = 40,
    REASONS_SHOWN = 8,
    READ_LIMIT = 1024 * MIB,
};

struct gather_source *gather_source_create(const char *name)
{
    struct gather_source *source = heap_allocate(1, sizeof *source);
    *source = (struct gather_source){heap_copy_string(name), .status = -1, .output = -1};
    return source;
}

struct gather_source *gather_add_source(struct gather *gather, const char *name)
{
    struct gather_source *source = gather_source_create(name);
    VECTOR_PUSH(&gather->sources, source);
    return source;
}

void gather_source_reset(struct gather_source *source)
{
    scope_close(&source->output);
    buffer_deinit(&source->said);
    free(source->reason);
    free(source->last_said);
    *source = (struct gather_source){source->name, source->context, .status = -1, .output = -1};
}

void gather_source_destroy(struct gather_source *source)
{
    gather_source_reset(source);
    free(source->name);
    free(source);
}

bool gather_source_is_open(const struct gather_source *source)
{
    return source->state == GATHER_WAITING || source->state == GATHER_RUNNING;
}

void gather_fail(struct gather_source *source, const char *format, ...)
{
    char reason[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    free(source->reason);
    source->reason = heap_copy_string(reason);
    source->state = GATHER_FAILED;
}

void gather_source_keep(const struct gather *gather, struct gather_source *source, const void *data,
                        size_t length)
{
    struct error error;
    if (source->output < 0)
        source->output = output_open_scratch(gather->scratch, &error);
    if (source->output < 0)
        gather_fail(source, "%s", error.message);
    else if (!file_write(source->output, data, length))
        gather_fail(source, "cannot keep the answer here: %s", strerror(errno));
    else
        source->length += length;
}

bool gather_read(const struct gather_source *source, struct buffer *contents, struct error *error)
{
    buffer_truncate(contents, 0);
    if (source->length > READ_LIMIT)
        return error_set(error, "the answer is too large, at %" PRIu64 " bytes", source->length);
    return !source->length ||
           pread(source->output, buffer_extend(contents, source->length), source->length, 0) ==
               (ssize_t)source->length ||
           error_set_errno(error, errno, "cannot read the answer back");
}

void gather_source_hear(struct gather_source *source, const char *line)
{
    line += text_starts_with(line, OWN_PREFIX) ? strlen(OWN_PREFIX) : 0;
    if (!*line || source->said.length > HELD_LIMIT)
        return;
    if (!source->said.length)
        source->said_at = clock_now();
    buffer_format(&source->said, "%s\n", line);
    free(source->last_said);
    source->last_said = heap_copy_string(line);
}

void gather_source_print(struct gather *gather, struct gather_source *source)
{
    for (const char *line = buffer_string(&source->said); *line; line++) {
        size_t length = strcspn(line, "\n");
        uint64_t key = XXH3_64bits(line, length);
        if (map_get(&gather->printed, key) || gather->printed.count >= MESSAGES_SHOWN) {
            gather->unprinted++;
        } else {
            message_print("%s: %.*s", source->name, (int)length, line);
            map_set(&gather->printed, key, 1);
        }
        line += length;
    }
    buffer_truncate(&source->said, 0);
}

void gather_source_end(struct gather *gather, struct gather_source *source, enum gather_state state,
                       const char *fallback)
{
    if (state == GATHER_ANSWERED) {
        gather_source_print(gather, source);
        if (source->has_started && !gather->first_answer_at)
            gather->first_answer_at = clock_now();
    } else {
        SCOPED(buffer_deinit) struct buffer reason = {0};
        for (const char *at = buffer_string(&source->said); *at && at[1]; at++)
            buffer_add(&reason, *at == '\n' ? "; " : at, *at == '\n' ? 2 : 1);
        gather_fail(source, "%.*s", REASON_LIMIT,
                    reason.length ? buffer_string(&reason) : fallback);
        buffer_truncate(&source->said, 0);
    }
    source->state = state;
}

/* `text` is the exit status and the length of the answer. */
static void take_end(struct gather *gather, struct gather_source *source, const char *text)
{
    char *rest = NULL;
    source->status = (int)(strtoul(text, &rest, 10) & UINT8_MAX);
    if (strtoull(rest, NULL, 10) != source->length) {
        gather_fail(source, "a part of the answer was lost on the way");
        return;
    }
    SCOPED_FREE char *fallback =
        source->last_said ? heap_copy_string(source->last_said)
                          : heap_format("Sidelight ended with status %d", source->status);
    enum gather_state failure = source->status == EXIT_NOTHING ? GATHER_EMPTY : GATHER_FAILED;
    gather_source_end(gather, source, source->status ? failure : GATHER_ANSWERED, fallback);
}

void gather_take_line(struct gather *gather, const struct gather_command *command, char *line)
{
    struct gather_line taken;
    if (!gather_line_parse(line, &taken))
        return;
    struct gather_source *source = NULL;
    for (size_t i = 0; i < command->source_count && !source; i++)
        if (command->source_count == 1 || strcmp(command->sources[i]->name, taken.name) == 0)
            source = command->sources[i];
    if (!source || !gather_source_is_open(source))
        return;
    source->heard_at = clock_now();
    if (taken.kind == GATHER_LINE_START && strcmp(taken.data, GATHER_PROTOCOL) != 0) {
        gather_fail(source, "the Sidelight there is of another release; install this one");
    } else if (taken.kind == GATHER_LINE_START) {
        source->state = GATHER_RUNNING;
        source->has_started = true;
        source->started_at = source->heard_at;
    } else if (taken.kind == GATHER_LINE_DATA) {
        gather_source_keep(gather, source, taken.data, taken.length);
    } else if (taken.kind == GATHER_LINE_MESSAGE) {
        gather_source_hear(source, taken.data);
    } else if (taken.kind == GATHER_LINE_END) {
        take_end(gather, source, taken.data);
    }
}

void gather_words_add(gather_words *words, const char *format, ...)
{
    char *word = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&word, format, arguments) < 0)
        abort();
    va_end(arguments);
    VECTOR_PUSH(words, word);
    VECTOR_PUSH(words, NULL);
    words->count--;
}

void gather_words_deinit(gather_words *words)
{
    VECTOR_EACH (word, words)
        free(*word);
    VECTOR_DEINIT(words);
}

static bool fared_alike(const struct gather_source *one, const struct gather_source *other)
{
    return !one->length == !other->length && strcmp(one->reason, other->reason) == 0;
}

void gather_describe(const struct gather *gather, enum gather_state state, gather_words *sentences)
{
    size_t count = gather->sources.count;
    SCOPED_FREE bool *told = heap_allocate(count + 1, sizeof *told);
    for (size_t first = 0, reasons = 0; first < count; first++) {
        const struct gather_source *source = gather->sources.items[first];
        if (told[first] || source->state != state)
            continue;
        bool takes_rest = ++reasons > REASONS_SHOWN;
        SCOPED(names_deinit) struct names names = {0};
        for (size_t i = first; i < count; i++) {
            const struct gather_source *other = gather->sources.items[i];
            if (told[i] || other->state != state || !(takes_rest || fared_alike(source, other)))
                continue;
            told[i] = true;
            VECTOR_PUSH(&names.all, other->name);
        }
        SCOPED(buffer_deinit) struct buffer list = {0};
        names_add_list(&list, &names);
        const char *fate = state == GATHER_EMPTY ? "had nothing to show"
                           : source->length      ? "answered only in part"
                                                 : "did not answer";
        bool several = names.all.count > 1;
        gather_words_add(sentences, "%s%s %s %s%s: %s", gather->noun, several ? "s" : "",
                         buffer_string(&list), fate,
                         takes_rest && several ? ", for reasons such as" : "", source->reason);
    }
}
