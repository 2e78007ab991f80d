#include "runtime/python/naming.h"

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

stack_id python_name_stack(struct python_codes *codes, struct tables *tables, stack_id root,
                           const struct python_stack *stack, size_t confirmed, bool *unnamed)
{
    stack_id node = stack->cut ? add_marker(tables, root, MARKER_TRUNCATED) : root;
    /* Where the version does not say, the collector is the leaf, or else the finalizer's caller. */
    bool collector_unplaced = stack->collecting;
    *unnamed = false;
    for (size_t depth = 0; depth < stack->count; depth++) {
        const struct python_frame *frame = &stack->frames[stack->count - 1 - depth];
        frame_id named = 0;
        if (depth >= confirmed && python_codes_is_doubted(codes, frame)) {
            node = add_marker(tables, node, MARKER_UNKNOWN);
            continue;
        }
        enum python_naming naming = python_codes_name(codes, frame, &named);
        if (naming == PYTHON_UNNAMED) {
            node = add_marker(tables, node, MARKER_UNKNOWN);
            *unnamed = true;
        } else if (naming == PYTHON_NAMED) {
            if (collector_unplaced && is_finalizer(tables, named)) {
                node = add_marker(tables, node, MARKER_GC);
                collector_unplaced = false;
            }
            node = tables_add_stack(tables, node, named);
        }
        if (frame->flags & PYTHON_FRAME_COLLECTING)
            node = add_marker(tables, node, MARKER_GC);
    }
    return collector_unplaced ? add_marker(tables, node, MARKER_GC) : node;
}
