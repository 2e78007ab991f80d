#include "capture/events/raw_sample.h"

#include "base/heap.h"
#include "base/reader.h"
#include "capture/events/event_registers.h"
#include "runtime/python/code_object.h"

struct raw_view {
    uint64_t address, length, identity;
    const uint8_t *bytes;
};

static struct raw_layout reduce_layout(const struct python_layout *layout)
{
    return (struct raw_layout){
        .thread_frame = layout->thread_frame,
        .thread_cframe = layout->thread_cframe,
        .cframe_frame = layout->cframe_frame,
        .cframe_link = python_cframe_link(layout),
        .has_cframe_anchors = layout->cframe_previous >= 0,
        .frame_size = (int32_t)python_frame_head_size(layout),
        .frame_previous = layout->frame_previous,
        .frame_code = layout->frame_code,
        .frame_owner = layout->frame_owner,
        .first_shim_owner = PYTHON_OWNED_BY_SHIM,
        .reference_tags = layout->reference_tags,
        .code_size = (int32_t)python_code_head_size(layout),
        .code_name = python_code_name_field(layout),
        .code_file = layout->code_file,
        .code_line_table = layout->code_line_table,
        .code_first_line = layout->code_first_line,
        .code_version = layout->code_version,
        .object_size = layout->object_size,
        .bytes_data = layout->bytes_data,
        .string_length = layout->string_length,
        .string_state = layout->string_state,
        .string_ascii = layout->string_ascii,
        .string_ascii_data = layout->string_ascii_data,
        .string_compact_data = layout->string_compact_data,
    };
}

bool raw_order_python(struct raw_order *order, const struct python_runtime *runtime,
                      const struct python_thread_state *states, size_t count)
{
    order->state_count = order->range_count = 0;
    if (count > RAW_STATE_LIMIT)
        return false;
    int32_t generation = count == 1 ? runtime->layout.interpreter_code_generation : -1;
    order->code_generation = generation < 0 ? 0 : states->interpreter + (uint64_t)generation;
    if (count)
        order->layout = reduce_layout(&runtime->layout);
    for (size_t i = 0; i < count; i++) {
        struct python_extent extents[PYTHON_EXTENT_LIMIT];
        size_t found = python_walk_extents(&runtime->layout, runtime->address, &states[i], extents);
        if (order->range_count + found > RAW_RANGE_LIMIT)
            return false;
        for (size_t e = 0; e < found; e++)
            order->ranges[order->range_count++] =
                (struct raw_range){extents[e].address, extents[e].length};
        order->states[order->state_count++] = states[i].address;
    }
    return true;
}

void raw_sample_deinit(struct raw_sample *sample)
{
    buffer_deinit(&sample->native.stack);
    VECTOR_DEINIT(&sample->kernel);
    VECTOR_DEINIT(&sample->views);
    free(sample->python.frames);
    *sample = (struct raw_sample){0};
}

/* Readers go the way that the copier went, so the search begins where the last one ended. */
static const struct raw_view *find_view(struct raw_sample *sample, uint64_t address, size_t length)
{
    for (size_t tried = 0, i = sample->recent; tried < sample->views.count; tried++, i++) {
        i = i < sample->views.count ? i : 0;
        const struct raw_view *view = &sample->views.items[i];
        if (address - view->address < view->length &&
            length <= view->length - (address - view->address)) {
            sample->recent = i;
            return view;
        }
    }
    return NULL;
}

static const uint8_t *view_bytes(void *sample, uint64_t address, size_t length)
{
    const struct raw_view *view = find_view(sample, address, length);
    return view ? view->bytes + (address - view->address) : NULL;
}

static int gather(void *sample, struct memory_range *ranges, size_t count)
{
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        const struct raw_view *view = NULL;
        for (range->copied = 0; range->copied < range->length &&
                                (view = find_view(sample, range->address + range->copied, 1));) {
            size_t start = range->address + range->copied - view->address;
            size_t length = MIN(range->length - range->copied, view->length - start);
            memcpy((uint8_t *)range->destination + range->copied, view->bytes + start, length);
            range->copied += length;
        }
    }
    return 0;
}

/* A hole is filled with what is no address, so unwinding ends there if it needs it. */
static void add_stack(struct native_copy *copy, const struct raw_chunk *chunk, const uint8_t *bytes)
{
    if (!copy->stack.length)
        copy->stack_address = chunk->address;
    uint64_t hole = chunk->address - copy->stack_address - copy->stack.length;
    if (hole > RAW_STACK_LIMIT)
        return;
    memset(buffer_extend(&copy->stack, hole), 0xff, hole);
    buffer_add(&copy->stack, bytes, chunk->length);
}

static void take_chunk(struct raw_sample *sample, const struct raw_chunk *chunk,
                       const uint8_t *bytes)
{
    struct reader words = reader_over(bytes, chunk->length);
    switch ((enum raw_chunk_kind)chunk->kind) {
    case RAW_MEMORY:
        VECTOR_PUSH(&sample->views,
                    (struct raw_view){chunk->address, chunk->length, chunk->identity, bytes});
        break;
    case RAW_STACK:
        add_stack(&sample->native, chunk, bytes);
        break;
    case RAW_KERNEL:
        while (reader_remaining(&words))
            VECTOR_PUSH(&sample->kernel, reader_u64(&words));
        break;
    case RAW_KERNEL_REGISTERS:
    case RAW_PERF_REGISTERS:
        sample->native.is_taken = event_registers_decode(
            bytes, chunk->length, chunk->kind == RAW_PERF_REGISTERS, &sample->native.registers);
        break;
    }
}

void raw_sample_read(struct raw_sample *sample, const struct raw_copy *copy)
{
    sample->memory = (struct memory){sample, gather};
    sample->views.count = sample->kernel.count = sample->recent = 0;
    sample->native.is_taken = false;
    sample->native.time = copy->head.time;
    buffer_truncate(&sample->native.stack, 0);
    sample->python =
        (struct python_stack){.frames = sample->python.frames, .capacity = sample->python.capacity};

    struct reader chunks = reader_over(copy->chunks, copy->length);
    for (const uint8_t *head; (head = reader_bytes(&chunks, sizeof(struct raw_chunk)));) {
        struct raw_chunk chunk;
        memcpy(&chunk, head, sizeof chunk);
        const uint8_t *bytes = reader_bytes(&chunks, ((size_t)chunk.length + 7) / 8 * 8);
        if (bytes)
            take_chunk(sample, &chunk, bytes);
    }
}

/* A text that was copied with some slack can cover a frame too. */
static uint64_t identity_of(struct raw_sample *sample, uint64_t frame)
{
    for (size_t tried = 0, i = sample->recent; tried < sample->views.count; tried++, i++) {
        i = i < sample->views.count ? i : 0;
        if (sample->views.items[i].address == frame && sample->views.items[i].identity) {
            sample->recent = i;
            return sample->views.items[i].identity;
        }
    }
    return 0;
}

enum python_walk_result raw_sample_walk(struct raw_sample *sample,
                                        const struct python_runtime *runtime,
                                        const struct python_thread_state *states, size_t count,
                                        bool is_too_deep)
{
    struct python_stack *stack = &sample->python;
    if (stack->capacity <= sample->views.count) {
        stack->capacity = 2 * sample->views.count + 1;
        stack->frames = heap_resize(stack->frames, stack->capacity, sizeof *stack->frames);
    }
    struct python_walker walker = {&runtime->layout, runtime->address,
                                   sample,           view_bytes,
                                   .runnable = true, .wants_anchors = sample->native.is_taken};
    /* Up to half of the frames that were copied are shims. */
    size_t capacity = stack->capacity;
    stack->capacity = is_too_deep ? MIN(capacity, RAW_DEPTH_LIMIT / 2 - 1) : capacity;
    enum python_walk_result result = python_walk(&walker, states, count, stack);
    stack->capacity = capacity;
    if (stack->cut && !is_too_deep)
        return PYTHON_WALK_BROKEN;
    sample->recent = 0;
    for (size_t i = 0; i < stack->count && result == PYTHON_WALKED; i++)
        stack->frames[i].identity = identity_of(sample, stack->frames[i].address);
    return result;
}

bool raw_sample_teach(struct raw_sample *sample, const struct python_layout *layout,
                      struct python_codes *codes)
{
    if (!python_codes_adopt(codes, &sample->python, &sample->memory))
        return false;
    size_t copied = 0;
    VECTOR_EACH (view, &sample->views)
        copied += view->identity != 0;
    if (copied <= sample->python.count)
        return true;
    /* The copier follows a stale pointer to the leaf, too, which the walk has set aside. */
    struct python_walker walker = {layout, .context = sample, view_bytes};
    VECTOR_EACH (view, &sample->views) {
        struct python_frame frame;
        uint64_t previous;
        if (!view->identity || !python_read_frame(&walker, view->address, &frame, &previous))
            continue;
        frame.identity = view->identity;
        python_codes_adopt_stray(codes, &frame, &sample->memory);
    }
    return true;
}
