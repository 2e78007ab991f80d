/*
 * speedscope's JSON, sampled or evented. Its keys come in any order, and the frames often last, so
 * stacks are gathered by frame number as the text streams past, and named at the end.
 */
#include <inttypes.h>
#include <math.h>
#include <yajl/yajl_parse.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/import/importers.h"
#include "formats/import/names.h"

#define TOKEN_LIMIT MIB

enum {
    NESTING_LIMIT = 64
};

/* Where in the document a value is. */
enum place {
    AT_ELSEWHERE,
    AT_TOP,
    AT_TITLE,
    AT_SHARED,
    AT_FRAMES,
    AT_FRAME,
    AT_FRAME_NAME,
    AT_FRAME_FILE,
    AT_FRAME_LINE,
    AT_PROFILES,
    AT_PROFILE,
    AT_PROFILE_NAME,
    AT_UNIT,
    AT_START,
    AT_SAMPLES,
    AT_SAMPLE,
    AT_SAMPLE_FRAME,
    AT_WEIGHTS,
    AT_WEIGHT,
    AT_EVENTS,
    AT_EVENT,
    AT_EVENT_TYPE,
    AT_EVENT_TIME,
    AT_EVENT_FRAME,
};

/* The key is "" for the items of an array. */
static const struct {
    enum place parent;
    const char *key;
    enum place child;
} layout[] = {
    {AT_TOP, "name", AT_TITLE},          {AT_TOP, "shared", AT_SHARED},
    {AT_SHARED, "frames", AT_FRAMES},    {AT_FRAMES, "", AT_FRAME},
    {AT_FRAME, "name", AT_FRAME_NAME},   {AT_FRAME, "file", AT_FRAME_FILE},
    {AT_FRAME, "line", AT_FRAME_LINE},   {AT_TOP, "profiles", AT_PROFILES},
    {AT_PROFILES, "", AT_PROFILE},       {AT_PROFILE, "name", AT_PROFILE_NAME},
    {AT_PROFILE, "unit", AT_UNIT},       {AT_PROFILE, "startValue", AT_START},
    {AT_PROFILE, "samples", AT_SAMPLES}, {AT_SAMPLES, "", AT_SAMPLE},
    {AT_SAMPLE, "", AT_SAMPLE_FRAME},    {AT_PROFILE, "weights", AT_WEIGHTS},
    {AT_WEIGHTS, "", AT_WEIGHT},         {AT_PROFILE, "events", AT_EVENTS},
    {AT_EVENTS, "", AT_EVENT},           {AT_EVENT, "type", AT_EVENT_TYPE},
    {AT_EVENT, "at", AT_EVENT_TIME},     {AT_EVENT, "frame", AT_EVENT_FRAME},
};

struct profile {
    string_id name, unit;
    double start;
    bool evented;
    size_t first_entry;
};

struct parser {
    struct draft *draft;
    struct level {
        enum place place, child;
    } levels[NESTING_LIMIT];
    size_t nesting;
    bool has_profiles, progressed;

    VECTOR(struct frame) frames;
    VECTOR(struct profile) profiles;
    VECTOR(struct stack_node) nodes; /* Their frames are indexes into `frames`. */
    struct stack_index node_index;
    /* For a sample, its stack and weight. For an event, the stack after it, and its time. */
    VECTOR(uint32_t) entries;
    VECTOR(double) amounts;

    uint32_t node;
    size_t depth;
    struct {
        char type;
        double time;
        uint32_t frame;
    } event;
};

static void parser_deinit(struct parser *parser)
{
    VECTOR_DEINIT(&parser->frames);
    VECTOR_DEINIT(&parser->profiles);
    VECTOR_DEINIT(&parser->nodes);
    VECTOR_DEINIT(&parser->entries);
    VECTOR_DEINIT(&parser->amounts);
    stack_index_deinit(&parser->node_index);
}

static enum place find_child(enum place parent, const char *key, size_t length)
{
    for (size_t i = 0; i < ARRAY_LENGTH(layout); i++)
        if (layout[i].parent == parent && strlen(layout[i].key) == length &&
            memcmp(layout[i].key, key, length) == 0)
            return layout[i].child;
    return AT_ELSEWHERE;
}

static enum place next_place(struct parser *parser)
{
    parser->progressed = true;
    return parser->nesting ? parser->levels[parser->nesting - 1].child : AT_TOP;
}

static struct profile *last_profile(struct parser *parser)
{
    return &parser->profiles.items[parser->profiles.count - 1];
}

static struct frame *last_frame(struct parser *parser)
{
    return &parser->frames.items[parser->frames.count - 1];
}

static uint32_t to_index(double number)
{
    return number >= 0 && number < UINT32_MAX && number == floor(number) ? (uint32_t)number
                                                                         : UINT32_MAX;
}

static bool push_frame(struct parser *parser, uint32_t frame)
{
    struct stack_node node = {parser->node, frame};
    parser->node =
        stack_index_intern(&parser->node_index, parser->nodes.items, parser->nodes.count, node);
    if (parser->node == parser->nodes.count)
        VECTOR_PUSH(&parser->nodes, node);
    if (++parser->depth > DRAFT_DEPTH_LIMIT)
        return draft_check_stack(parser->draft, parser->depth, "profile", parser->profiles.count);
    return draft_check_count(parser->draft, parser->nodes.count, "distinct calls");
}

static bool add_entry(struct parser *parser)
{
    VECTOR_PUSH(&parser->entries, parser->node);
    return draft_check_count(parser->draft, parser->entries.count, "samples and events");
}

static bool add_amount(struct parser *parser, double amount)
{
    VECTOR_PUSH(&parser->amounts, amount);
    return draft_check_count(parser->draft, parser->amounts.count, "weights");
}

/* Whatever followed a wrong event would be wrong too, so the file is refused. */
static bool end_event(struct parser *parser)
{
    size_t earlier = parser->amounts.count - last_profile(parser)->first_entry;
    double last = earlier ? parser->amounts.items[parser->amounts.count - 1] : -INFINITY;
    const char *fault = NULL;
    if (!(parser->event.time >= last))
        fault = "has no time, or goes back in time";
    else if (parser->event.type != 'O' && parser->event.type != 'C')
        fault = "is neither of type O nor C";
    else if (parser->event.type == 'C' &&
             (!parser->node || parser->nodes.items[parser->node].frame != parser->event.frame))
        fault = "closes a frame that is not the innermost open one";
    if (fault)
        return error_set(parser->draft->error, "event %zu of profile %zu %s; make the file again",
                         earlier + 1, parser->profiles.count, fault);
    if (parser->event.type == 'C') {
        parser->node = parser->nodes.items[parser->node].parent;
        parser->depth--;
    } else if (!push_frame(parser, parser->event.frame)) {
        return false;
    }
    last_profile(parser)->evented = true;
    return add_entry(parser) && add_amount(parser, parser->event.time);
}

static int on_begin(void *context)
{
    struct parser *parser = context;
    enum place place = next_place(parser);
    if (parser->nesting == NESTING_LIMIT)
        return error_set(parser->draft->error,
                         "its JSON is nested deeper than the limit of %d; give speedscope's format",
                         NESTING_LIMIT);
    parser->levels[parser->nesting++] = (struct level){place, find_child(place, "", 0)};
    parser->has_profiles |= place == AT_PROFILES;
    if (place == AT_FRAME)
        VECTOR_PUSH(&parser->frames, (struct frame){0});
    if (place == AT_PROFILE)
        VECTOR_PUSH(&parser->profiles, (struct profile){.first_entry = parser->entries.count});
    if (place == AT_PROFILE || place == AT_SAMPLE)
        parser->depth = parser->node = 0;
    if (place == AT_EVENT)
        parser->event = (__typeof__(parser->event)){0, NAN, UINT32_MAX};
    return draft_check_count(parser->draft, parser->frames.count + parser->profiles.count,
                             "frames and profiles");
}

static int on_end(void *context)
{
    struct parser *parser = context;
    enum place place = parser->levels[--parser->nesting].place;
    if (place == AT_SAMPLE)
        return add_entry(parser);
    if (place == AT_EVENT)
        return end_event(parser);
    if (place == AT_FRAME)
        return draft_check_stack(parser->draft, 0, "frame", parser->frames.count);
    if (place != AT_PROFILE || parser->entries.count == parser->amounts.count)
        return true;
    size_t first = last_profile(parser)->first_entry;
    return error_set(
        parser->draft->error, "profile %zu has %zu samples but %zu weights; make the file again",
        parser->profiles.count, parser->entries.count - first, parser->amounts.count - first);
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    struct parser *parser = context;
    struct level *level = &parser->levels[parser->nesting - 1];
    level->child = find_child(level->place, (const char *)key, length);
    return true;
}

/* Any other value where a number belongs is NAN. */
static bool add_number(struct parser *parser, double number)
{
    enum place place = next_place(parser);
    if (place == AT_SAMPLE_FRAME)
        return push_frame(parser, to_index(number));
    if (place == AT_WEIGHT)
        return add_amount(parser, number);
    if (place == AT_EVENT_TIME)
        parser->event.time = number;
    else if (place == AT_EVENT_FRAME)
        parser->event.frame = to_index(number);
    else if (place == AT_START && number > 0)
        last_profile(parser)->start = number;
    else if (place == AT_FRAME_LINE && to_index(number) != UINT32_MAX)
        last_frame(parser)->line = to_index(number);
    else if (place == AT_FRAME || place == AT_SAMPLE || place == AT_EVENT || place == AT_PROFILE)
        return import_refuse(parser->draft->error, "it is JSON, but not in speedscope's shape");
    return true;
}

static int on_number(void *context, const char *text, size_t length)
{
    double number = 0;
    size_t digits = 0;
    for (; digits < MIN(length, 15) && text[digits] >= '0' && text[digits] <= '9'; digits++)
        number = number * 10 + (text[digits] - '0');
    if (digits < length) {
        SCOPED_FREE char *copy = heap_format("%.*s", (int)length, text);
        number = text_to_number(copy, &number) ? number : NAN;
    }
    return add_number(context, number);
}

static int on_null(void *context)
{
    return add_number(context, NAN);
}

static int on_boolean(void *context, int value)
{
    (void)value;
    return add_number(context, NAN);
}

static int on_string(void *context, const unsigned char *bytes, size_t length)
{
    struct parser *parser = context;
    struct tables *tables = parser->draft->tables;
    const char *text = (const char *)bytes;
    enum place place = next_place(parser);
    if (place == AT_FRAME_NAME)
        last_frame(parser)->name = tables_add_bytes(tables, text, length);
    else if (place == AT_FRAME_FILE)
        last_frame(parser)->file = tables_add_bytes(tables, text, length);
    else if (place == AT_PROFILE_NAME)
        last_profile(parser)->name = tables_add_bytes(tables, text, length);
    else if (place == AT_UNIT)
        last_profile(parser)->unit = tables_add_bytes(tables, text, length);
    else if (place == AT_TITLE && length)
        parser->draft->title = tables_string(tables, tables_add_bytes(tables, text, length));
    else if (place == AT_EVENT_TYPE && length == 1)
        parser->event.type = *text;
    else
        return add_number(parser, NAN);
    return true;
}

static uint64_t count_newlines(const char *text, size_t length)
{
    uint64_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '\n';
    return count;
}

static bool parse(yajl_handle json, struct parser *parser, struct input *input)
{
    struct error *error = parser->draft->error;
    uint64_t line = 1;
    size_t stalled = 0;
    yajl_status status = yajl_status_ok;
    do {
        const struct buffer *piece = &input->window;
        parser->progressed = false;
        status = yajl_parse(json, (const unsigned char *)piece->data, piece->length);
        line += count_newlines(piece->data, MIN(yajl_get_bytes_consumed(json), piece->length));
        stalled = parser->progressed ? 0 : stalled + piece->length;
        if (stalled > TOKEN_LIMIT)
            return error_set(error,
                             "line %" PRIu64 " has a value longer than the limit of %zu MiB; "
                             "shorten it",
                             line, TOKEN_LIMIT / MIB);
        input->position = piece->length;
    } while (status == yajl_status_ok && input_fill(input));
    if (input->failed || status == yajl_status_client_canceled)
        return false;
    if (status == yajl_status_ok && yajl_complete_parse(json) == yajl_status_ok)
        return true;
    return error_set(error, "its JSON is %s at line %" PRIu64 "; fetch or make it again",
                     status == yajl_status_ok ? "cut off" : "malformed", line);
}

/* py-spy's names are `Process 7 Thread 8 "NAME"`, with or without the process. */
static labels_id label_profile(struct tables *tables, const char *name, size_t number)
{
    labels_id labels = 0;
    const char *rest = name;
    if (text_starts_with(rest, "Process ")) {
        char *end = NULL;
        labels = tables_add_number_label(tables, 0, LABEL_PID,
                                         strtoll(rest + strlen("Process "), &end, 10));
        rest = end + (*end == ' ');
    }
    const char *id = text_starts_with(rest, "Thread ") ? rest + strlen("Thread ") : "";
    labels = names_add_thread_id(tables, labels, id, &rest);
    if (rest != id && text_starts_with(rest, " \"") && text_ends_with(rest + 2, "\"")) {
        SCOPED_FREE char *thread = heap_format("%.*s", (int)strlen(rest) - 3, rest + 2);
        return *thread ? tables_add_label(tables, labels, LABEL_THREAD, thread) : labels;
    }
    labels = tables_add_number_label(tables, 0, LABEL_THREAD_ID, (int64_t)number);
    return *name ? tables_add_label(tables, labels, LABEL_THREAD, name) : labels;
}

#define NO_STACK UINT32_MAX

/* By node. One with a frame that is not there is NO_STACK. */
static stack_id *name_stacks(struct parser *parser)
{
    struct tables *tables = parser->draft->tables;
    SCOPED_FREE frame_id *frames = heap_allocate(parser->frames.count, sizeof *frames);
    for (size_t i = 0; i < parser->frames.count; i++)
        frames[i] = names_add_frame(tables, parser->frames.items[i]);
    stack_id *stacks = heap_allocate(parser->nodes.count, sizeof *stacks);
    for (size_t i = 1; i < parser->nodes.count; i++) {
        struct stack_node node = parser->nodes.items[i];
        stacks[i] = stacks[node.parent] == NO_STACK || node.frame >= parser->frames.count
                        ? NO_STACK
                        : tables_add_stack(tables, stacks[node.parent], frames[node.frame]);
    }
    return stacks;
}

static uint64_t to_whole(double amount)
{
    return amount > 0 ? (uint64_t)round(MIN(amount, 2.0 * (double)DRAFT_WEIGHT_LIMIT)) : 0;
}

/* Weights without a unit are counts, in thousandths if any is a fraction. */
static double scale_of_counts(struct parser *parser)
{
    VECTOR_EACH (amount, &parser->amounts) {
        if (isfinite(*amount) && *amount != floor(*amount)) {
            draft_note(parser->draft,
                       "some weights are fractions, so all are shown in thousandths");
            return 1000;
        }
    }
    return 1;
}

static bool add_profile(struct parser *parser, size_t index, const stack_id *stacks,
                        double *count_scale)
{
    struct draft *draft = parser->draft;
    struct profile profile = parser->profiles.items[index];
    size_t end = index + 1 < parser->profiles.count ? parser->profiles.items[index + 1].first_entry
                                                    : parser->entries.count;
    const char *unit = tables_string(draft->tables, profile.unit);
    bool is_time = import_unit_of_time(unit);
    bool is_bytes = strcmp(unit, "bytes") == 0;
    if (!is_time && !is_bytes && *count_scale == 0)
        *count_scale = scale_of_counts(parser);
    double scale = is_time ? (double)import_unit_of_time(unit) : is_bytes ? 1 : *count_scale;
    struct sample model = {
        .labels =
            label_profile(draft->tables, tables_string(draft->tables, profile.name), index + 1),
        .flags = SAMPLE_RUNNING,
    };
    if (is_bytes) {
        model.labels = tables_add_label(draft->tables, model.labels, LABEL_EVENT, unit);
        model.metric = METRIC_EVENT;
        model.count = 1;
        draft->view = index ? draft->view : unit;
    }
    draft->timed |= is_time;

    SCOPED_FREE char *part =
        heap_format("profile %zu, %s", index + 1, profile.evented ? "event" : "sample");
    const double *amounts = parser->amounts.items;
    uint64_t time = to_whole(profile.start * scale);
    for (size_t i = profile.first_entry; i + profile.evented < end; i++) {
        double amount = profile.evented ? amounts[i + 1] - amounts[i] : amounts[i];
        uint64_t whole = to_whole(amount * scale);
        struct sample sample = model;
        sample.stack = stacks[parser->entries.items[i]];
        time = MIN(profile.evented ? to_whole(amounts[i] * scale) : time, DRAFT_WEIGHT_LIMIT - 1);
        sample.time = is_time ? time : 0;
        time += whole;
        *(is_time || is_bytes ? &sample.weight : &sample.count) = whole;
        if (sample.stack == NO_STACK)
            draft_warn(draft, part, i - profile.first_entry + 1, "names a frame that is not there");
        else if (!(amount >= 0))
            draft_warn(draft, part, i - profile.first_entry + 1, "has a weight below 0, or none");
        else if (whole && (sample.stack || !profile.evented) && !draft_add(draft, sample))
            return false;
    }
    if (profile.evented && parser->entries.items[end - 1])
        draft_warn(draft, part, end - profile.first_entry, "is the last but leaves frames open");
    return true;
}

static bool read_speedscope(struct input *input, struct draft *draft)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_begin,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_begin,
        .yajl_end_array = on_end,
    };
    SCOPED(parser_deinit) struct parser parser = {.draft = draft};
    VECTOR_EXTEND(&parser.nodes, 1);
    yajl_handle json = yajl_alloc(&callbacks, NULL, &parser);
    yajl_config(json, yajl_dont_validate_strings, 1);
    bool parsed = parse(json, &parser, input);
    yajl_free(json);
    if (!parsed)
        return false;
    if (!parser.has_profiles)
        return import_refuse(draft->error, "it is JSON, but has no \"profiles\"");
    SCOPED_FREE stack_id *stacks = name_stacks(&parser);
    double count_scale = 0;
    for (size_t i = 0; i < parser.profiles.count; i++)
        if (!add_profile(&parser, i, stacks, &count_scale))
            return false;
    return true;
}

/* Any JSON, so that another kind gets a clear message. A frame may start with a bracket too. */
static bool recognises_speedscope(const char *head, size_t length)
{
    (void)length;
    static const char blanks[] = " \t\r\n";
    head += strspn(head, blanks);
    if (*head == '[')
        head += 1 + strspn(head + 1, blanks);
    return *head == '{' && head[1 + strspn(head + 1, blanks)] == '"';
}

const struct importer importer_speedscope = {"speedscope", recognises_speedscope, read_speedscope};
