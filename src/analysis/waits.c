#include "analysis/waits.h"

#include "analysis/frames.h"
#include "base/text.h"

/* The lower, the more it tells. The JDK's own methods tell least of all Java. */
static unsigned rank_of(const struct tables *tables, frame_id id)
{
    const struct frame *frame = &tables->frames.items[id];
    if (frame->kind != FRAME_JAVA || frame_is_own(frame))
        return frame_is_own(frame) ? 0 : 2 * frame_category(frame);
    const char *name = tables_string(tables, frame->name);
    return 2 * CATEGORY_LIBRARY + (text_starts_with(name, "java.") ||
                                   text_starts_with(name, "jdk.") ||
                                   text_starts_with(name, "sun."));
}

/* The leaf would be the same few functions of threading, selectors or libc in every job. */
static frame_id waiter_of(const struct tables *tables, stack_id stack)
{
    frame_id best = 0;
    unsigned best_rank = 2 * CATEGORY_COUNT;
    for (; stack && best_rank; stack = tables->stacks.items[stack].parent) {
        frame_id frame = tables->stacks.items[stack].frame;
        unsigned rank = rank_of(tables, frame);
        if (rank < best_rank) {
            best = frame;
            best_rank = rank;
        }
    }
    return best;
}

static int compare_reasons(const void *one, const void *other)
{
    const struct wait_reason *left = one;
    const struct wait_reason *right = other;
    if (left->samples != right->samples)
        return left->samples > right->samples ? -1 : 1;
    return strcmp(left->name ? left->name : "", right->name ? right->name : "");
}

struct finder {
    struct frame_merger merger;
    struct map by_name, by_function; /* To an index, plus 1. */
    VECTOR(uint64_t) function_samples;
};

static void add_tally(struct finder *finder, struct wait_reasons *reasons, const char *name,
                      const struct tally *tally)
{
    /* The tables keep each string once. */
    if (!map_get(&finder->by_name, (uintptr_t)name)) {
        VECTOR_PUSH(&reasons->all, (struct wait_reason){name});
        map_set(&finder->by_name, (uintptr_t)name, (uint32_t)reasons->all.count);
    }
    uint32_t number = map_get(&finder->by_name, (uintptr_t)name);
    frame_id function =
        frame_merger_choose(&finder->merger, waiter_of(finder->merger.tables, tally->stack));
    uint64_t key = map_key(number, function);
    if (!map_get(&finder->by_function, key))
        map_set(&finder->by_function, key, (uint32_t)finder->by_function.count + 1);
    VECTOR_EXTEND(&finder->function_samples, finder->by_function.count);
    uint64_t *samples = &finder->function_samples.items[map_get(&finder->by_function, key) - 1];

    struct wait_reason *reason = &reasons->all.items[number - 1];
    reasons->samples += tally->count;
    reason->samples += tally->count;
    *samples += tally->count;
    if (*samples > reason->function_samples) {
        reason->function = function;
        reason->function_samples = *samples;
    }
}

void wait_reasons_find(struct wait_reasons *reasons, const struct aggregate *aggregate)
{
    *reasons = (struct wait_reasons){0};
    struct finder finder = {
        {.tables = &aggregate->tables, .lines = LINES_FUNCTION, .full_filenames = true}};
    bool has_any = false;
    VECTOR_EACH (origin, &aggregate->origins)
        has_any |= origin->wait != NULL;
    for (size_t i = 0; has_any && i < aggregate->tallies.count; i++) {
        const struct tally *tally = &aggregate->tallies.items[i];
        const struct origin *origin = &aggregate->origins.items[tally->origin];
        if (!aggregate_in_view(aggregate, tally, VIEW_WALL) || origin->view.flags & SAMPLE_TASK)
            continue;
        reasons->thread_samples += tally->count;
        if (!(origin->view.flags & SAMPLE_RUNNING))
            add_tally(&finder, reasons, origin->wait, tally);
    }
    if (reasons->all.count)
        qsort(reasons->all.items, reasons->all.count, sizeof *reasons->all.items, compare_reasons);
    frame_merger_deinit(&finder.merger);
    map_deinit(&finder.by_name);
    map_deinit(&finder.by_function);
    VECTOR_DEINIT(&finder.function_samples);
}

void wait_reasons_deinit(struct wait_reasons *reasons)
{
    VECTOR_DEINIT(&reasons->all);
}
