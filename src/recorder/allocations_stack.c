#include "recorder/allocations_stack.h"

#include <unistd.h>
#include <xxhash.h>

#include "alloc/format.h"
#include "base/heap.h"

/* Of the copies of one program's code. Past it, new code has no names. */
#define COPIES_LIMIT (64 * MIB)

enum {
    JOINED_LIMIT = 1 << 16,
    PIECE_LIMIT = 8,
    RECENT_BITS = 9,
};

/* They are kept, since the library sends each just once and names do not outlast a segment. */
struct code_copy {
    uint8_t *pieces;
    size_t size;
    uint64_t identity;
};

struct alloc_stack {
    struct tables *tables;
    struct python_runtime runtime;
    struct python_codes *codes; /* NULL until there is a runtime. */
    VECTOR(struct code_copy) copies;
    struct map copy_index; /* By address, to an index plus 1. */
    size_t copies_size;
    uint64_t serials;

    /* All root first. */
    VECTOR(struct alloc_python_frame) python;
    VECTOR(stack_id) nodes; /* For as many of those as have been named. */
    VECTOR(struct native_frame) native;
    bool is_python_cut, is_native_cut;

    /* In exact mode, the same few frames change with nearly every allocation. */
    struct recent_node {
        uint64_t code, place;
        stack_id parent, node;
    } recent[1 << RECENT_BITS];

    bool is_named;
    stack_id name;
    struct map joined; /* By a hash of all frames. */
    VECTOR(struct python_frame) leaf_first;
    VECTOR(struct native_frame) native_leaf_first;
};

/* `context` is a code_copy, or NULL for no memory at all. */
static int gather_pieces(void *context, struct memory_range *ranges, size_t count)
{
    const struct code_copy *copy = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        struct reader pieces = reader_over(copy ? copy->pieces : NULL, copy ? copy->size : 0);
        range->copied = 0;
        for (size_t i = 0; i < PIECE_LIMIT && reader_remaining(&pieces); i++) {
            uint64_t offset = range->address - reader_u64(&pieces);
            uint64_t length = reader_u64(&pieces);
            const uint8_t *bytes = reader_bytes(&pieces, length);
            reader_bytes(&pieces, -length % sizeof(uint64_t));
            if (!bytes || offset >= length || length - offset <= range->copied)
                continue;
            range->copied = MIN(length - offset, range->length);
            memcpy(range->destination, bytes + offset, range->copied);
        }
    }
    return 0;
}

static const struct memory no_memory = {NULL, gather_pieces};

struct alloc_stack *alloc_stack_create(struct tables *tables)
{
    struct alloc_stack *stack = heap_allocate(1, sizeof *stack);
    stack->tables = tables;
    stack->runtime.memory = &no_memory;
    return stack;
}

void alloc_stack_destroy(struct alloc_stack *stack)
{
    if (!stack)
        return;
    python_codes_destroy(stack->codes);
    VECTOR_EACH (copy, &stack->copies)
        free(copy->pieces);
    VECTOR_DEINIT(&stack->copies);
    map_deinit(&stack->copy_index);
    VECTOR_DEINIT(&stack->python);
    VECTOR_DEINIT(&stack->nodes);
    VECTOR_DEINIT(&stack->native);
    map_deinit(&stack->joined);
    VECTOR_DEINIT(&stack->leaf_first);
    VECTOR_DEINIT(&stack->native_leaf_first);
    free(stack);
}

/* A program that found our folder sees the files that we see. */
static bool has_file(const void *context, const char *path)
{
    (void)context;
    return access(path, F_OK) == 0;
}

bool alloc_stack_set_runtime(struct alloc_stack *stack, uint64_t operand, struct reader record)
{
    uint64_t piece[2 + ALLOC_PYTHON_TABLE_SIZE / sizeof(uint64_t)] = {reader_u64(&record),
                                                                      ALLOC_PYTHON_TABLE_SIZE};
    const uint8_t *table = reader_bytes(&record, ALLOC_PYTHON_TABLE_SIZE);
    if (!table || stack->codes)
        return false;
    memcpy(piece + 2, table, ALLOC_PYTHON_TABLE_SIZE);
    struct memory memory = {&(struct code_copy){(uint8_t *)piece, sizeof piece}, gather_pieces};
    struct error ignored;
    stack->runtime.address = piece[0];
    if (!python_layout_load(&stack->runtime.layout, &memory, piece[0], (uint32_t)operand, &ignored))
        return false;
    stack->codes =
        python_codes_create(&stack->runtime, stack->tables, (struct python_files){NULL, has_file});
    return true;
}

static struct code_copy *find_copy(const struct alloc_stack *stack, uint64_t address)
{
    uint32_t place = map_get(&stack->copy_index, address);
    return place ? &stack->copies.items[place - 1] : NULL;
}

bool alloc_stack_add_code(struct alloc_stack *stack, struct reader record)
{
    const size_t overhead = 64;
    uint64_t address = reader_u64(&record);
    struct code_copy *copy = find_copy(stack, address);
    if (record.failed || (!copy && stack->copies_size > COPIES_LIMIT))
        return !record.failed;
    if (copy) {
        memset(stack->recent, 0, sizeof stack->recent);
    } else {
        VECTOR_PUSH(&stack->copies, (struct code_copy){0});
        map_set(&stack->copy_index, address, (uint32_t)stack->copies.count);
        copy = &stack->copies.items[stack->copies.count - 1];
        stack->copies_size += overhead;
    }
    stack->copies_size -= copy->size;
    copy->size = stack->copies_size > COPIES_LIMIT ? 0 : record.length;
    stack->copies_size += copy->size;
    copy->pieces = heap_resize(copy->pieces, copy->size, 1);
    memcpy(copy->pieces, record.data, copy->size);
    copy->identity = ++stack->serials << 1 | 1;
    return true;
}

/* Returns how many frames stay, or SIZE_MAX. */
static size_t check_change(uint64_t operand, size_t count, size_t limit)
{
    size_t kept = (uint16_t)operand;
    return kept <= count && kept + (uint16_t)(operand >> 16) <= limit ? kept : SIZE_MAX;
}

#define APPLY_CHANGE(vector, kept, record)                                                         \
    ((vector)->count = (kept) + (record).length / sizeof *(vector)->items,                         \
     VECTOR_RESERVE(vector, (vector)->count + 1),                                                  \
     memcpy((vector)->items + (kept), (record).data, (record).length))

bool alloc_stack_change_python(struct alloc_stack *stack, uint64_t operand, struct reader record)
{
    size_t kept = check_change(operand, stack->python.count, ALLOC_DEPTH_LIMIT);
    bool is_cut = operand >> 32;
    if (kept == SIZE_MAX || !stack->codes)
        return false;
    APPLY_CHANGE(&stack->python, kept, record);
    stack->nodes.count = is_cut == stack->is_python_cut ? MIN(stack->nodes.count, kept) : 0;
    stack->is_python_cut = is_cut;
    stack->is_named = false;
    return true;
}

bool alloc_stack_change_native(struct alloc_stack *stack, uint64_t operand, struct reader record)
{
    size_t kept = check_change(operand, stack->native.count, ALLOC_NATIVE_DEPTH_LIMIT);
    if (kept == SIZE_MAX)
        return false;
    APPLY_CHANGE(&stack->native, kept, record);
    stack->is_native_cut = operand >> 32;
    stack->is_named = false;
    return true;
}

/* Leaves its code in the cache, if there is a copy of that. */
static struct python_frame adopt(struct alloc_stack *stack, const struct alloc_python_frame *given)
{
    int32_t bytecode = stack->runtime.layout.code_bytecode;
    struct code_copy *copy = find_copy(stack, given->code);
    struct python_frame frame = {.code = given->code,
                                 .instruction = (uint64_t)(int32_t)given->place,
                                 .anchor = given->anchor,
                                 .identity = copy ? copy->identity : 1,
                                 .flags = given->place >> ALLOC_FLAGS_SHIFT};
    if (bytecode >= 0)
        frame.instruction += given->code + (uint64_t)bytecode;
    python_codes_adopt(stack->codes, &(struct python_stack){&frame, 1, 1},
                       &(struct memory){copy, gather_pieces});
    return frame;
}

static stack_id add_marker(struct alloc_stack *stack, stack_id parent, const char *name)
{
    return tables_add_stack(stack->tables, parent, tables_add_marker(stack->tables, name));
}

static stack_id add_python(struct alloc_stack *stack, stack_id parent,
                           const struct alloc_python_frame *given)
{
    uint64_t hash = (given->code + given->place + ((uint64_t)parent << 20)) * 0x9e3779b97f4a7c15U;
    struct recent_node *recent = &stack->recent[hash >> (64 - RECENT_BITS)];
    if (recent->code == given->code && recent->place == given->place && recent->parent == parent)
        return recent->node;
    struct python_frame frame = adopt(stack, given);
    frame_id named = 0;
    enum python_naming naming = python_codes_name(stack->codes, &frame, &named);
    if (naming == PYTHON_UNNAMED)
        return add_marker(stack, parent, MARKER_UNKNOWN);
    stack_id node =
        naming == PYTHON_NAMED ? tables_add_stack(stack->tables, parent, named) : parent;
    *recent = (struct recent_node){given->code, given->place, parent, node};
    return node;
}

static stack_id name_python(struct alloc_stack *stack)
{
    stack_id node = stack->nodes.count     ? stack->nodes.items[stack->nodes.count - 1]
                    : stack->is_python_cut ? add_marker(stack, 0, MARKER_TRUNCATED)
                                           : 0;
    while (stack->nodes.count < stack->python.count) {
        node = add_python(stack, node, &stack->python.items[stack->nodes.count]);
        VECTOR_PUSH(&stack->nodes, node);
    }
    return node;
}

static stack_id name_joined(struct alloc_stack *stack, struct subject *subject, bool shows_plumbing)
{
    stack->leaf_first.count = stack->native_leaf_first.count = 0;
    for (size_t i = stack->python.count; i-- > 0;)
        VECTOR_PUSH(&stack->leaf_first, adopt(stack, &stack->python.items[i]));
    for (size_t i = stack->native.count; i-- > 0;)
        VECTOR_PUSH(&stack->native_leaf_first, stack->native.items[i]);
    struct python_stack python = {stack->leaf_first.items, stack->leaf_first.count,
                                  stack->leaf_first.count, stack->is_python_cut,
                                  .has_anchors = stack->runtime.layout.minor >= 10};
    struct join join = {
        subject->setting->native,
        &subject->space,
        {stack->native_leaf_first.items, stack->native.count, !stack->is_native_cut},
        stack->codes ? &stack->runtime : NULL,
        shows_plumbing};
    return join_stacks(&join, &(struct python_naming_request){stack->codes, stack->tables},
                       &python);
}

static stack_id name_with_native(struct alloc_stack *stack, stack_id python,
                                 struct subject *subject, bool shows_plumbing)
{
    uint64_t key = XXH3_64bits_withSeed(stack->native.items,
                                        stack->native.count * sizeof *stack->native.items, python);
    stack_id name = map_get(&stack->joined, key);
    if (name)
        return name;
    if (!subject || !subject->setting->native)
        return add_marker(stack, python, MARKER_NATIVE_MISSING);
    if (stack->joined.count == JOINED_LIMIT)
        map_clear(&stack->joined);
    name = name_joined(stack, subject, shows_plumbing);
    stack->is_named = !native_context_gave_stopgap(subject->setting->native);
    if (name && stack->is_named)
        map_set(&stack->joined, key, name);
    return name;
}

stack_id alloc_stack_name(struct alloc_stack *stack, struct subject *subject, bool shows_plumbing)
{
    if (stack->is_named)
        return stack->name;
    if (stack->codes && python_codes_is_full(stack->codes))
        python_codes_clear(stack->codes);
    stack->name = name_python(stack);
    stack->is_named = true;
    if (stack->native.count)
        stack->name = name_with_native(stack, stack->name, subject, shows_plumbing);
    return stack->name;
}

void alloc_stack_forget_names(struct alloc_stack *stack)
{
    if (stack->codes)
        python_codes_clear(stack->codes);
    map_clear(&stack->joined);
    memset(stack->recent, 0, sizeof stack->recent);
    stack->nodes.count = 0;
    stack->is_named = false;
}
