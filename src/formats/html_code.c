#include "formats/html_code.h"

#include "base/heap.h"
#include "base/scope.h"
#include "formats/html_packing.h"

enum {
    CALL_LIMIT = 1 << 17
};

void code_deinit(struct code *code)
{
    free(code->nodes);
    free(code->place_numbers);
    VECTOR_DEINIT(&code->places);
    VECTOR_DEINIT(&code->functions);
    VECTOR_DEINIT(&code->lines);
    map_deinit(&code->line_index);
}

static string_id find_file(const struct tables *tables, labels_id attributes)
{
    for (; attributes; attributes = tables->labels.items[attributes].parent) {
        const struct label_node *node = &tables->labels.items[attributes];
        if (strcmp(tables_string(tables, node->key), "file") == 0)
            return node->value;
    }
    return 0;
}

void code_add_event(struct code *code, const struct event *event)
{
    const struct tables *tables = code->tables;
    if (code->options->omits_source || code->options->lines == LINES_NONE ||
        strcmp(tables_string(tables, event->kind), EVENT_SOURCE) != 0)
        return;
    string_id file = find_file(tables, event->attributes);
    int64_t number = tables_number_label(tables, event->attributes, "line", 0);
    const char *text = tables_label(tables, event->attributes, "text");
    for (; file && text && number > 0 && number <= UINT32_MAX; number++) {
        uint64_t key = map_key(file, (uint32_t)number);
        if (!map_get(&code->line_index, key)) {
            map_set(&code->line_index, key, 1);
            VECTOR_PUSH(&code->lines, (struct code_line){file, (uint32_t)number, text});
        }
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
}

struct numbering {
    struct frame_merger merger;
    struct map functions, places;
};

static void numbering_deinit(struct numbering *numbering)
{
    frame_merger_deinit(&numbering->merger);
    map_deinit(&numbering->functions);
    map_deinit(&numbering->places);
}

static uint32_t number_place(struct code *code, struct numbering *numbering, frame_id frame)
{
    frame_id function = frame_merger_choose(&numbering->merger, frame);
    if (!map_get(&numbering->functions, function)) {
        map_set(&numbering->functions, function, (uint32_t)code->functions.count);
        VECTOR_PUSH(&code->functions, function);
    }
    struct code_place place = {
        map_get(&numbering->functions, function),
        code->options->lines == LINES_NONE ? 0 : code->tables->frames.items[frame].line};
    uint64_t key = map_key(place.function, place.line);
    if (!map_get(&numbering->places, key)) {
        map_set(&numbering->places, key, (uint32_t)code->places.count);
        VECTOR_PUSH(&code->places, place);
    }
    return map_get(&numbering->places, key);
}

static void mark_used(struct code *code, stack_id stack)
{
    for (; stack && !code->nodes[stack]; stack = code->tables->stacks.items[stack].parent)
        code->nodes[stack] = 1;
}

/* In the order of the tables, a node is mostly its predecessor's child, which compresses well. */
void code_number(struct code *code, const struct cells *cells, const struct lots *lots)
{
    const struct tables *tables = code->tables;
    const struct stack_node *stacks = tables->stacks.items;
    code->nodes = heap_allocate(tables->stacks.count, sizeof(uint32_t));
    code->place_numbers = heap_allocate(tables->frames.count, sizeof(uint32_t));
    for (struct cell_cursor at = cells_begin(cells); cells_next(&at);)
        mark_used(code, at.cell.stack);
    VECTOR_EACH (lot, &lots->all)
        mark_used(code, lot->stack);

    SCOPED(numbering_deinit)
    struct numbering numbering = {{tables,
                                   code->options->lines == LINES_NONE ? LINES_NONE : LINES_FUNCTION,
                                   code->options->full_filenames}};
    VECTOR_EXTEND(&code->places, 1);
    VECTOR_EXTEND(&code->functions, 1);
    code->node_count = 1;
    for (size_t stack = 1; stack < tables->stacks.count; stack++) {
        if (!code->nodes[stack])
            continue;
        code->nodes[stack] = code->node_count++;
        frame_id frame = stacks[stack].frame;
        if (!code->place_numbers[frame])
            code->place_numbers[frame] = number_place(code, &numbering, frame);
    }
}

static int compare_lines(const void *one, const void *other)
{
    const struct code_line *left = one;
    const struct code_line *right = other;
    uint64_t first = map_key(left->file, left->number);
    uint64_t second = map_key(right->file, right->number);
    return (first > second) - (first < second);
}

/* For each file of a function in the report, its lines. `numbers` gets its place, from 1. */
static void write_sources(struct code *code, struct json_writer *json, struct map *numbers)
{
    SCOPED(map_deinit) struct map used = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    VECTOR_EACH (function, &code->functions)
        map_set(&used, code->tables->frames.items[*function].file, 1);
    if (code->lines.count)
        qsort(code->lines.items, code->lines.count, sizeof *code->lines.items, compare_lines);
    json_begin_array(json);
    json_begin_array(json);
    VECTOR_EACH (line, &code->lines) {
        if (!map_get(&used, line->file))
            continue;
        if (!map_get(numbers, line->file)) {
            map_set(numbers, line->file, (uint32_t)numbers->count + 1);
            json_end_array(json);
            json_begin_array(json);
        }
        buffer_truncate(&text, 0);
        buffer_add(&text, line->text, strcspn(line->text, "\n"));
        json_begin_array(json);
        json_unsigned(json, line->number);
        json_string(json, buffer_string(&text));
        json_end_array(json);
    }
    json_end_array(json);
    json_end_array(json);
}

void code_write(struct code *code, struct json_writer *json)
{
    const struct tables *tables = code->tables;
    SCOPED(map_deinit) struct map sources = {0};
    write_sources(code, json_key(json, "sources"), &sources);
    json_begin_array(json_key(json, "functions"));
    VECTOR_EACH (function, &code->functions) {
        const struct frame *frame = &tables->frames.items[*function];
        json_begin_array(json);
        json_string(json,
                    function == code->functions.items ? "all" : tables_string(tables, frame->name));
        json_string(json, frame_shown_file(tables, frame, code->options->full_filenames));
        json_unsigned(json, code->options->lines == LINES_NONE ? 0 : frame->first_line);
        json_unsigned(json, frame_category(frame));
        json_boolean(json, frame->flags & FRAME_LIBRARY);
        json_unsigned(json, map_get(&sources, frame->file));
        json_end_array(json);
    }
    json_end_array(json);
    json_unsigned(json_key(json, "frameCount"), code->places.count);
    json_unsigned(json_key(json, "nodeCount"), code->node_count);
}

/*
 * A frame calls few others. So a node's frame is stored as a number among the callees that its
 * parent's frame has had so far, or as 0 for a new one, which the next columns spell out.
 */
static void pack_frames(const struct code *code, FILE *packed)
{
    const struct stack_node *stacks = code->tables->stacks.items;
    SCOPED_FREE uint32_t *callee_counts = heap_allocate(code->places.count, sizeof(uint32_t));
    SCOPED(map_deinit) struct map calls = {0};
    VECTOR(uint32_t) callees = {0}; /* 0 for a frame that no node has had: the next in number. */
    uint32_t highest = 0;
    for (size_t stack = 1; stack < code->tables->stacks.count; stack++) {
        if (!code->nodes[stack])
            continue;
        stack_id parent = stacks[stack].parent;
        uint32_t caller = parent ? code->place_numbers[stacks[parent].frame] : 0;
        uint32_t callee = code->place_numbers[stacks[stack].frame];
        uint32_t known = map_get(&calls, map_key(caller, callee));
        html_pack(packed, known);
        if (known)
            continue;
        /* Where calls hardly repeat, remembering them all would only cost memory. */
        if (calls.count < CALL_LIMIT)
            map_set(&calls, map_key(caller, callee), ++callee_counts[caller]);
        VECTOR_PUSH(&callees, callee > highest ? 0 : callee);
        highest = MAX(highest, callee);
    }
    for (size_t place = 0; place < code->places.count; place++)
        html_pack(packed, callee_counts[place]);
    /* Bits of like significance compress better together. */
    VECTOR_EACH (callee, &callees)
        html_pack(packed, *callee & 0x7f);
    VECTOR_EACH (callee, &callees)
        html_pack(packed, *callee >> 7);
    VECTOR_DEINIT(&callees);
}

void code_pack(const struct code *code, FILE *packed)
{
    const struct stack_node *stacks = code->tables->stacks.items;
    VECTOR_EACH (place, &code->places)
        html_pack(packed, place->function);
    VECTOR_EACH (place, &code->places)
        html_pack(packed, place->line);
    for (size_t stack = 0; stack < code->tables->stacks.count; stack++)
        if (!stack || code->nodes[stack])
            html_pack(packed, code->nodes[stack] - code->nodes[stacks[stack].parent]);
    pack_frames(code, packed);
}
