#include "analysis/hot.h"

#include "analysis/frames.h"
#include "base/heap.h"
#include "base/scope.h"

/* Until the end, a function is filed under the id of the frame that the merger picks for it. */
struct finder {
    const struct tables *tables;
    struct frame_merger merger;
    struct hot_function *functions;
    uint64_t *stack_counts;
};

static struct hot_function *function_of(struct finder *finder, frame_id frame)
{
    frame = frame_merger_choose(&finder->merger, frame);
    finder->functions[frame].frame = frame;
    return &finder->functions[frame];
}

static void count_self(struct finder *finder)
{
    const struct tables *tables = finder->tables;
    SCOPED_FREE uint64_t *by_frame = heap_allocate(tables->frames.count, sizeof *by_frame);
    SCOPED_FREE uint64_t *best = heap_allocate(tables->frames.count, sizeof *best);
    for (size_t stack = 1; stack < tables->stacks.count; stack++)
        by_frame[tables->stacks.items[stack].frame] += finder->stack_counts[stack];
    for (frame_id frame = 0; frame < tables->frames.count; frame++) {
        struct hot_function *function = function_of(finder, frame);
        function->self += by_frame[frame];
        if (by_frame[frame] > best[function->frame]) {
            best[function->frame] = by_frame[frame];
            function->hottest_line = tables->frames.items[frame].line;
        }
    }
}

/* Walks the stack tree depth first. Only a function's outermost call adds to its total. */
static void count_totals(struct finder *finder)
{
    const struct stack_node *stacks = finder->tables->stacks.items;
    size_t count = finder->tables->stacks.count;
    SCOPED_FREE stack_id *unvisited = heap_allocate(count, sizeof *unvisited); /* A child. */
    SCOPED_FREE stack_id *sibling = heap_allocate(count, sizeof *sibling);
    for (stack_id stack = (stack_id)count - 1; stack > 0; stack--) {
        stack_id parent = stacks[stack].parent;
        finder->stack_counts[parent] += finder->stack_counts[stack];
        sibling[stack] = unvisited[parent];
        unvisited[parent] = stack;
    }

    SCOPED_FREE uint32_t *open_calls =
        heap_allocate(finder->tables->frames.count, sizeof(uint32_t));
    for (stack_id stack = 0; stack || unvisited[0];) {
        stack_id child = unvisited[stack];
        struct hot_function *function = function_of(finder, stacks[child ? child : stack].frame);
        if (child) {
            if (!open_calls[function->frame]++)
                function->total += finder->stack_counts[child];
            unvisited[stack] = sibling[child];
            stack = child;
        } else {
            open_calls[function->frame]--;
            stack = stacks[stack].parent;
        }
    }
}

static int compare_heat(const void *one, const void *other, void *merger)
{
    const struct hot_function *left = one;
    const struct hot_function *right = other;
    if (left->self != right->self)
        return left->self > right->self ? -1 : 1;
    if (left->total != right->total)
        return left->total > right->total ? -1 : 1;
    return frame_merger_compare(merger, left->frame, right->frame);
}

/* A stack with no Python frame stays as it is. */
static void charge_callers(struct finder *finder)
{
    const struct tables *tables = finder->tables;
    SCOPED_FREE stack_id *callers = heap_allocate(tables->stacks.count, sizeof *callers);
    for (stack_id stack = 1; stack < tables->stacks.count; stack++) {
        struct stack_node node = tables->stacks.items[stack];
        bool is_python = tables->frames.items[node.frame].kind == FRAME_PYTHON;
        stack_id caller = callers[node.parent];
        callers[stack] =
            is_python || (caller && !frame_is_native(tables, node.frame)) ? stack : caller;
        if (!callers[stack] || callers[stack] == stack)
            continue;
        finder->stack_counts[caller] += finder->stack_counts[stack];
        finder->stack_counts[stack] = 0;
    }
}

static void find(struct hot_functions *hot, const struct aggregate *aggregate, struct view view,
                 bool charges_callers)
{
    const struct tables *tables = &aggregate->tables;
    struct finder finder = {
        .tables = tables,
        .merger = {.tables = tables, .lines = LINES_FUNCTION, .full_filenames = true},
        .functions = heap_allocate(tables->frames.count, sizeof(struct hot_function)),
        .stack_counts = heap_allocate(tables->stacks.count, sizeof(uint64_t)),
    };
    VECTOR_EACH (tally, &aggregate->tallies)
        if (aggregate_in_view(aggregate, tally, view))
            finder.stack_counts[tally->stack] += tally->count;
    if (charges_callers)
        charge_callers(&finder);
    count_self(&finder);
    count_totals(&finder);

    *hot = (struct hot_functions){0};
    for (size_t frame = 0; frame < tables->frames.count; frame++)
        if (finder.functions[frame].total && (!charges_callers || finder.functions[frame].self ||
                                              !frame_is_native(tables, (frame_id)frame)))
            VECTOR_PUSH(&hot->all, finder.functions[frame]);
    if (hot->all.count)
        qsort_r(hot->all.items, hot->all.count, sizeof *hot->all.items, compare_heat,
                &finder.merger);
    frame_merger_deinit(&finder.merger);
    free(finder.functions);
    free(finder.stack_counts);
}

void hot_functions_find(struct hot_functions *hot, const struct aggregate *aggregate,
                        struct view view)
{
    find(hot, aggregate, view, false);
}

void hot_functions_find_callers(struct hot_functions *hot, const struct aggregate *aggregate,
                                struct view view)
{
    find(hot, aggregate, view, true);
}

void hot_functions_keep_native(struct hot_functions *hot, const struct tables *tables)
{
    size_t kept = 0;
    VECTOR_EACH (function, &hot->all)
        if (frame_is_native(tables, function->frame))
            hot->all.items[kept++] = *function;
    hot->all.count = kept;
}

void hot_functions_deinit(struct hot_functions *hot)
{
    VECTOR_DEINIT(&hot->all);
}
