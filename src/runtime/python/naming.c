#include "runtime/python/naming.h"

struct python_memo_frame {
    uint64_t code, instruction;
    uint32_t flags;
    stack_id node;
};

void python_memo_deinit(struct python_memo *memo)
{
    VECTOR_DEINIT(&memo->frames);
}

static size_t remembered_depth(const struct python_memo *memo, const struct python_stack *stack)
{
    size_t depth = 0;
    for (; depth < MIN(memo->frames.count, stack->count); depth++) {
        const struct python_frame *frame = &stack->frames[stack->count - 1 - depth];
        const struct python_memo_frame *known = &memo->frames.items[depth];
        if (known->code != frame->code || known->instruction != frame->instruction ||
            known->flags != frame->flags)
            break;
    }
    return depth;
}

bool python_memo_refresh(struct python_memo *memo, struct python_codes *codes,
                         const struct python_stack *stack)
{
    uint64_t edition = python_codes_edition(codes);
    bool holds = edition && edition == memo->edition && !stack->cut && !stack->collecting;
    memo->frames.count = holds ? remembered_depth(memo, stack) : 0;

    struct python_stack rest = *stack;
    if (stack->code_generation && stack->code_generation == memo->code_generation)
        rest.count -= memo->frames.count;
    bool doubted = python_codes_refresh(codes, &rest);
    memo->edition = python_codes_edition(codes);
    memo->code_generation = stack->code_generation;
    if (doubted || memo->edition != edition)
        memo->frames.count = 0;
    if (doubted || stack->cut || stack->collecting)
        memo->edition = 0;
    return doubted;
}

static stack_id add_marker(struct tables *tables, stack_id parent, const char *name)
{
    return tables_add_stack(tables, parent, tables_add_marker(tables, name));
}

static bool is_finalizer(const struct tables *tables, frame_id frame)
{
    const char *name = tables_string(tables, tables->frames.items[frame].name);
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, "__del__") == 0;
}

stack_id python_name_stack(struct python_naming_request *request, const struct python_stack *stack)
{
    struct tables *tables = request->tables;
    struct python_memo *memo = request->memo;
    size_t depth = memo ? memo->frames.count : 0;
    stack_id node = depth        ? memo->frames.items[depth - 1].node
                    : stack->cut ? add_marker(tables, request->root, MARKER_TRUNCATED)
                                 : request->root;
    /* Where the version does not say, the collector is the leaf, or else the finalizer's caller. */
    bool collector_unplaced = stack->collecting;
    request->unnamed = false;
    for (; depth < stack->count; depth++) {
        const struct python_frame *frame = &stack->frames[stack->count - 1 - depth];
        frame_id named = 0;
        if (request->before_entry && frame->flags & PYTHON_FRAME_ENTRY)
            node = request->before_entry(request->context, node, frame);
        if (depth >= request->confirmed && python_codes_is_doubted(request->codes, frame)) {
            node = add_marker(tables, node, MARKER_UNKNOWN);
            continue;
        }
        enum python_naming naming = python_codes_name(request->codes, frame, &named);
        if (naming == PYTHON_UNNAMED) {
            node = add_marker(tables, node, MARKER_UNKNOWN);
            request->unnamed = true;
        } else if (naming == PYTHON_NAMED) {
            if (collector_unplaced && is_finalizer(tables, named)) {
                node = add_marker(tables, node, MARKER_GC);
                collector_unplaced = false;
            }
            node = tables_add_stack(tables, node, named);
        }
        if (frame->flags & PYTHON_FRAME_COLLECTING)
            node = add_marker(tables, node, MARKER_GC);
        if (memo && memo->edition && !request->unnamed)
            VECTOR_PUSH(&memo->frames, (struct python_memo_frame){frame->code, frame->instruction,
                                                                  frame->flags, node});
    }
    return collector_unplaced ? add_marker(tables, node, MARKER_GC) : node;
}
