#include "runtime/python/walker.h"

#include "base/reader.h"

/* A borrowed state belongs to the thread whose C stack it runs on, this close below its own. */
#define NESTING_REACH (512 * KIB)

enum {
    FRAME_HEAD_LIMIT = 128,
    SEARCH_REACH = 2048,
    SHIM_RUN_LIMIT = 16,
    FIRST_MINOR_WITH_ANCHORS = 10,
};

uint64_t python_walker_field(const struct python_walker *walker, uint64_t address, size_t size)
{
    const uint8_t *bytes = walker->view(walker->context, address, size);
    struct reader field = reader_over(bytes, bytes ? size : 0);
    return reader_field(&field, 0, size);
}

static uint64_t pointer_at(const struct python_walker *walker, uint64_t base, int32_t offset)
{
    return offset < 0 ? 0 : python_walker_field(walker, base + (uint64_t)offset, 8);
}

/* Before 3.11 a frame is an object on the heap. */
static void decode_frame_object(const struct python_layout *layout, struct reader *head,
                                struct python_frame *frame)
{
    int32_t lasti = (int32_t)reader_field(head, (size_t)layout->frame_lasti, 4);
    frame->instruction = (uint64_t)((int64_t)lasti * layout->lasti_unit);
    frame->flags = PYTHON_FRAME_ENTRY;
    if ((int8_t)reader_field(head, (size_t)layout->frame_state, 1) != layout->state_executing)
        frame->flags |= PYTHON_FRAME_IDLE;
    head->failed |= !frame->code || lasti < -1;
}

static void decode_interpreter_frame(const struct python_layout *layout, struct reader *head,
                                     struct python_frame *frame)
{
    uint64_t owner = reader_field(head, (size_t)layout->frame_owner, 1);
    head->failed |= owner > PYTHON_OWNER_LIMIT;
    if (owner >= PYTHON_OWNED_BY_SHIM) {
        frame->code = 0;
        return;
    }
    head->failed |= !frame->code;
    frame->instruction = reader_field(head, (size_t)layout->frame_instruction, 8);
    frame->function =
        reader_field(head, (size_t)layout->frame_function, 8) & ~(uint64_t)layout->reference_tags;
    if (owner == PYTHON_OWNED_BY_GENERATOR)
        frame->flags |= PYTHON_FRAME_GENERATOR;
    if (layout->frame_is_entry >= 0 && reader_field(head, (size_t)layout->frame_is_entry, 1))
        frame->flags |= PYTHON_FRAME_ENTRY;
    if (layout->frame_bytecode_index >= 0)
        frame->bytecode_index =
            (uint32_t)reader_field(head, (size_t)layout->frame_bytecode_index, 4);

    if (layout->frame_stack_pointer >= 0) {
        frame->stack_top = reader_field(head, (size_t)layout->frame_stack_pointer, 8);
    } else {
        int32_t depth = (int32_t)reader_field(head, (size_t)layout->frame_stack_depth, 4);
        if (depth >= 0)
            frame->stack_top =
                frame->address + (uint64_t)layout->frame_locals + (uint64_t)depth * 8;
    }
}

size_t python_frame_head_size(const struct python_layout *layout)
{
    return MIN((size_t)layout->frame_locals, FRAME_HEAD_LIMIT);
}

bool python_read_frame(const struct python_walker *walker, uint64_t address,
                       struct python_frame *frame, uint64_t *previous)
{
    const struct python_layout *layout = walker->layout;
    size_t size = python_frame_head_size(layout);
    const uint8_t *bytes = address % 8 ? NULL : walker->view(walker->context, address, size);
    if (!bytes)
        return false;
    struct reader head = reader_over(bytes, size);
    *previous = reader_field(&head, (size_t)layout->frame_previous, 8);
    *frame = (struct python_frame){.address = address};
    frame->code =
        reader_field(&head, (size_t)layout->frame_code, 8) & ~(uint64_t)layout->reference_tags;
    if (layout->frame_lasti >= 0)
        decode_frame_object(layout, &head, frame);
    else
        decode_interpreter_frame(layout, &head, frame);
    return !head.failed;
}

/* Appends the chain from `address` to its root, which must be a frame that C called. */
static bool walk_chain(const struct python_walker *walker, uint64_t address,
                       struct python_stack *stack)
{
    size_t first = stack->count;
    size_t shims = 0;
    /* A cycle comes back to the frame that was noted at the last power of two. */
    uint64_t noted = 0;
    for (size_t step = 1; address; step++) {
        if (address == noted || shims > SHIM_RUN_LIMIT)
            return false;
        if (!(step & (step - 1)))
            noted = address;
        if (stack->count == stack->capacity) {
            stack->cut = true;
            return true;
        }
        struct python_frame *frame = &stack->frames[stack->count];
        if (!python_read_frame(walker, address, frame, &address))
            return false;
        shims = frame->code ? 0 : shims + 1;
        if (frame->code)
            stack->count++;
        else if (stack->count > first)
            frame[-1].flags |= PYTHON_FRAME_ENTRY;
        if (shims == 1 && stack->count > first)
            frame[-1].anchor = frame->address;
    }
    return stack->count == first || stack->frames[stack->count - 1].flags & PYTHON_FRAME_ENTRY;
}

/*
 * The pointer to the leaf is copied at another instant than the frames, when other frames may have
 * lain there. Giving up would favour long calls, so start from the nearest frame below instead.
 */
static bool walk_from_below(const struct python_walker *walker, uint64_t leaf,
                            struct python_stack *stack, size_t first)
{
    if (!walker->moving || walker->layout->frame_owner < 0)
        return false;
    for (uint64_t address = leaf - 8; leaf - address < SEARCH_REACH; address -= 8) {
        uint64_t previous = pointer_at(walker, address, walker->layout->frame_previous);
        stack->count = first;
        if (previous < address && address - previous < SEARCH_REACH &&
            walk_chain(walker, address, stack))
            return stack->count > first;
    }
    return false;
}

/*
 * In 3.10 and 3.11 each evaluator links a cframe. It does that and links its frame at different
 * instructions, so the innermost of either may be spare. The last cframe is in the thread state.
 */
static void anchor_by_cframes(const struct python_walker *walker, uint64_t state,
                              struct python_stack *stack, size_t first)
{
    const struct python_layout *layout = walker->layout;
    uint64_t cframe = pointer_at(walker, state, layout->thread_cframe);
    size_t entries = 0;
    size_t cframes = 0;
    for (size_t i = first; i < stack->count; i++)
        entries += (stack->frames[i].flags & PYTHON_FRAME_ENTRY) != 0;
    for (uint64_t at = cframe;
         cframes <= entries && (at = pointer_at(walker, at, layout->cframe_previous));)
        cframes++;
    if (cframes > entries && !stack->cut)
        cframe = pointer_at(walker, cframe, layout->cframe_previous);
    for (size_t i = first; i < stack->count; i++) {
        if (!(stack->frames[i].flags & PYTHON_FRAME_ENTRY) || entries-- > cframes)
            continue;
        stack->frames[i].anchor = cframe;
        cframe = pointer_at(walker, cframe, layout->cframe_previous);
    }
}

static bool holds_gil(const struct python_walker *walker, uint64_t state)
{
    const struct python_layout *layout = walker->layout;
    if (layout->thread_status >= 0)
        return python_walker_field(walker, state + (uint64_t)layout->thread_status, 4) &
               (uint32_t)layout->status_active;
    return python_walker_field(walker, walker->runtime + (uint64_t)layout->runtime_gil_locked, 4) ==
               1 &&
           pointer_at(walker, walker->runtime, layout->runtime_gil_holder) == state;
}

static bool is_only_thread(const struct python_walker *walker, uint64_t state)
{
    return !pointer_at(walker, state, walker->layout->thread_next) &&
           !pointer_at(walker, state, walker->layout->thread_previous);
}

/* The layout's offsets beyond a GIL leave out its two mutexes, whose size is the C library's. */
static uint64_t past_gil(uint64_t base)
{
    return base + 2 * sizeof(pthread_mutex_t);
}

/* Only with a GIL does holding it tell which thread is the one that collects. */
static bool may_be_collector(const struct python_walker *walker,
                             const struct python_thread_state *state)
{
    const struct python_layout *layout = walker->layout;
    return !layout->free_threaded || is_only_thread(walker, state->address) ||
           pointer_at(walker, past_gil(state->interpreter + (uint64_t)layout->interpreter_gil),
                      layout->gil_to_world_stopper) == state->address;
}

static uint64_t collector_of(const struct python_layout *layout, uint64_t runtime,
                             const struct python_thread_state *state)
{
    return layout->runtime_gc >= 0 ? runtime + (uint64_t)layout->runtime_gc
                                   : state->interpreter + (uint64_t)layout->interpreter_gc;
}

/* The state's own frames begin at `first`. */
static void mark_collection(const struct python_walker *walker,
                            const struct python_thread_state *state, struct python_stack *stack,
                            size_t first)
{
    const struct python_layout *layout = walker->layout;
    uint64_t collector = collector_of(layout, walker->runtime, state);
    if ((layout->gc_frame < 0 && !stack->holds_gil) ||
        !python_walker_field(walker, collector + (uint64_t)layout->gc_collecting, 4))
        return;
    if (layout->gc_frame < 0) {
        stack->collecting |= !first && may_be_collector(walker, state);
        return;
    }
    uint64_t starter = pointer_at(walker, collector, layout->gc_frame);
    for (size_t i = first; i < stack->count; i++)
        if (stack->frames[i].address == starter)
            stack->frames[i].flags |= PYTHON_FRAME_COLLECTING;
}

/*
 * Before 3.10 nothing in a state points into the C stack. The borrower is known while the state is
 * the current one: the GIL is then held in the borrower's name, or by a thread that can run.
 */
static bool is_current_here(const struct python_walker *walker, uint64_t state, uint64_t own)
{
    return pointer_at(walker, past_gil(walker->runtime), walker->layout->runtime_current_state) ==
               state &&
           (holds_gil(walker, own) || (walker->runnable && holds_gil(walker, state)));
}

/* `own` is the thread's state in the oldest interpreter, and may be `state` itself. */
static bool is_borrowed_here(const struct python_walker *walker,
                             const struct python_thread_state *state,
                             const struct python_thread_state *own)
{
    int32_t cframe = walker->layout->thread_cframe;
    if (state == own || is_only_thread(walker, own->address))
        return state->ident == own->ident;
    if (cframe < 0)
        return is_current_here(walker, state->address, own->address);
    uint64_t distance =
        pointer_at(walker, own->address, cframe) - pointer_at(walker, state->address, cframe);
    return distance < NESTING_REACH;
}

static uint64_t current_frame(const struct python_walker *walker, uint64_t state)
{
    const struct python_layout *layout = walker->layout;
    if (layout->thread_frame >= 0)
        return pointer_at(walker, state, layout->thread_frame);
    return pointer_at(walker, pointer_at(walker, state, layout->thread_cframe),
                      layout->cframe_frame);
}

int32_t python_cframe_link(const struct python_layout *layout)
{
    return layout->thread_frame < 0 ? layout->cframe_frame + 8 : layout->cframe_previous;
}

/*
 * In 3.11 and 3.12 a new evaluator links its cframe a few instructions before it puts a frame
 * there. The thread is still in the caller's frame then.
 */
static bool walk_from_caller(const struct python_walker *walker, uint64_t state,
                             struct python_stack *stack, size_t first)
{
    const struct python_layout *layout = walker->layout;
    if (walker->moving || !walker->runnable || layout->thread_frame >= 0)
        return false;
    uint64_t cframe = pointer_at(walker, state, layout->thread_cframe);
    uint64_t outer = pointer_at(walker, cframe, python_cframe_link(layout));
    stack->count = first;
    return outer > cframe &&
           walk_chain(walker, pointer_at(walker, outer, layout->cframe_frame), stack) &&
           stack->count > first;
}

enum python_walk_result python_walk(const struct python_walker *walker,
                                    const struct python_thread_state *states, size_t state_count,
                                    struct python_stack *stack)
{
    const struct python_layout *layout = walker->layout;
    *stack = (struct python_stack){.frames = stack->frames, .capacity = stack->capacity};
    for (const struct python_thread_state *state = states; state < states + state_count; state++) {
        if (pointer_at(walker, state->address, layout->thread_interpreter) != state->interpreter ||
            pointer_at(walker, state->address, layout->thread_ident) != state->ident)
            return PYTHON_WALK_STALE;
        if (state->lent && !is_borrowed_here(walker, state, &states[state_count - 1]))
            continue;
        stack->holds_gil |= holds_gil(walker, state->address);

        size_t first = stack->count;
        uint64_t leaf = current_frame(walker, state->address);
        if (!walk_chain(walker, leaf, stack) && !walk_from_below(walker, leaf, stack, first) &&
            !walk_from_caller(walker, state->address, stack, first))
            return PYTHON_WALK_BROKEN;
        if (stack->count > first)
            mark_collection(walker, state, stack, first);
        if (walker->wants_anchors && layout->cframe_previous >= 0)
            anchor_by_cframes(walker, state->address, stack, first);
        stack->has_anchors = layout->minor >= FIRST_MINOR_WITH_ANCHORS;
    }
    /* Each interpreter counts for itself, so the address tells the counts apart. */
    if (state_count == 1 && layout->interpreter_code_generation >= 0)
        stack->code_generation =
            (states->interpreter << 16) +
            pointer_at(walker, states->interpreter, layout->interpreter_code_generation);
    return PYTHON_WALKED;
}

size_t python_walk_extents(const struct python_layout *layout, uint64_t runtime,
                           const struct python_thread_state *state,
                           struct python_extent extents[static PYTHON_EXTENT_LIMIT])
{
    const int32_t fields[] = {layout->thread_previous,    layout->thread_next,
                              layout->thread_interpreter, layout->thread_frame,
                              layout->thread_cframe,      layout->thread_ident,
                              layout->thread_status};
    int32_t last = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        last = MAX(last, fields[i]);
    size_t count = 0;
    extents[count++] = (struct python_extent){state->address, (uint64_t)last + 8};

    uint64_t collector = collector_of(layout, runtime, state);
    const struct {
        uint64_t base;
        int32_t offset;
    } words[] = {
        {runtime, layout->thread_status < 0 ? layout->runtime_gil_locked : -1},
        {runtime, layout->thread_status < 0 ? layout->runtime_gil_holder : -1},
        {past_gil(runtime), state->lent ? layout->runtime_current_state : -1},
        {collector, layout->gc_collecting},
        {collector, layout->gc_frame},
        {past_gil(state->interpreter + (uint64_t)layout->interpreter_gil),
         layout->free_threaded ? layout->gil_to_world_stopper : -1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        if (words[i].offset >= 0)
            extents[count++] = (struct python_extent){words[i].base + (uint64_t)words[i].offset, 8};
    return count;
}
