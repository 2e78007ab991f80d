#include "memory/stack_text.h"

#include "base/heap.h"
#include "base/scope.h"
#include "formats/frame_text.h"

enum {
    OUTER_FRAMES = 8,
    INNER_FRAMES = 32,
};

typedef VECTOR(frame_id) frame_list;

static const struct frame *leaf_of(const struct tables *tables, stack_id stack)
{
    return &tables->frames.items[tables->stacks.items[stack].frame];
}

stack_id stack_without_kernel(const struct tables *tables, stack_id stack)
{
    while (stack && leaf_of(tables, stack)->kind == FRAME_KERNEL)
        stack = tables->stacks.items[stack].parent;
    return stack;
}

stack_id stack_interpreted_part(const struct tables *tables, stack_id stack)
{
    while (stack && !frame_is_interpreted(leaf_of(tables, stack)))
        stack = tables->stacks.items[stack].parent;
    return stack;
}

char *stack_text(const struct tables *tables, stack_id stack)
{
    bool is_interpreted = stack_interpreted_part(tables, stack);
    frame_list frames = {0};
    for (stack = stack_without_kernel(tables, stack); stack;
         stack = tables->stacks.items[stack].parent)
        if (is_interpreted ? frame_is_interpreted(leaf_of(tables, stack))
                           : leaf_of(tables, stack)->kind != FRAME_MARKER)
            VECTOR_PUSH(&frames, tables->stacks.items[stack].frame);
    struct buffer text = {0};
    for (size_t i = frames.count; i-- > 0;) {
        if (text.length)
            buffer_add_byte(&text, '\n');
        if (i > INNER_FRAMES && frames.count - i > OUTER_FRAMES) {
            buffer_format(&text, "<%zu frames>", i + 1 - INNER_FRAMES);
            i = INNER_FRAMES;
            continue;
        }
        size_t start = text.length;
        frame_text_add(&text, tables, frames.items[i], LINES_EXACT, false);
        for (char *at = text.data + start; text.length > start && (at = strchr(at, '\n'));)
            *at = ' ';
    }
    VECTOR_DEINIT(&frames);
    return text.data;
}

const char *kept_stack_text(struct kept_stack *kept, const struct tables *tables)
{
    if (kept->id) {
        free(kept->text);
        *kept = (struct kept_stack){0, stack_text(tables, kept->id)};
    }
    return kept->text;
}

/* A parent's id is below its children's. */
stack_id stack_common_part(struct tables *tables, stack_id one, stack_id other)
{
    stack_id sides[] = {one, other};
    stack_id below[] = {0, 0};
    while (sides[0] != sides[1]) {
        size_t deeper = sides[1] > sides[0];
        below[deeper] = sides[deeper];
        sides[deeper] = tables->stacks.items[sides[deeper]].parent;
    }
    struct frame left = *leaf_of(tables, below[0]);
    struct frame right = *leaf_of(tables, below[1]);
    left.line = right.line = 0;
    if (!below[0] || !below[1] || memcmp(&left, &right, sizeof left) != 0)
        return sides[0];
    return tables_add_stack(tables, sides[0], tables_add_frame(tables, left));
}
