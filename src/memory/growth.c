#include "memory/growth.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "memory/stack_text.h"

/* More than a thread can touch in a second, so a gain of several samples' worth has had a touch. */
#define TOUCHING_SPEED (8e9)

/* A write to tmpfs that is older than this says little about the next. */
#define WRITE_MEMORY (200 * MILLISECOND)

enum {
    SITE_LIMIT = 128,
    TOUCH_LIMIT = 16,
    LIKELY_TOUCHES = 5, /* Memory for this many touches can come without one, by chance. */
    PAUSE_INTERVALS = 16,
};

void growth_deinit(struct growth *growth)
{
    map_deinit(&growth->touching_frames);
}

static enum touching touching_of(const char *function)
{
    static const char *const names[] = {
        "handle_mm_fault",       "asm_exc_page_fault", "page_fault",
        "do_mem_abort",          "__mm_populate",      "shmem_fallocate",
        "shmem_file_write_iter", "shmem_write_begin"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (strcmp(function, names[i]) == 0)
            return text_starts_with(function, "shmem_") ? TOUCHING_TMPFS : TOUCHING_PAGES;
    return TOUCHING_NOTHING;
}

enum touching growth_touching(struct growth *growth, stack_id stack)
{
    const struct tables *tables = growth->tables;
    enum touching found = TOUCHING_NOTHING;
    for (; stack && !found; stack = tables->stacks.items[stack].parent) {
        frame_id id = tables->stacks.items[stack].frame;
        const struct frame *frame = &tables->frames.items[id];
        if (frame->kind != FRAME_KERNEL)
            break;
        if (!map_get(&growth->touching_frames, id))
            map_set(&growth->touching_frames, id,
                    1 + touching_of(tables_string(tables, frame->name)));
        found = map_get(&growth->touching_frames, id) - 1;
    }
    return found;
}

void growth_add_write(struct growth *growth, struct holder *holder, struct touch touch)
{
    if (holder->maps_shmem)
        growth_add_touch(growth, holder, touch);
    touch.stack = stack_without_kernel(growth->tables, touch.stack);
    holder->last_write = touch;
}

void growth_add_touch(struct growth *growth, struct holder *holder, struct touch touch)
{
    touch.stack = stack_without_kernel(growth->tables, touch.stack);
    if (!touch.stack)
        return;
    VECTOR_EACH (known, &holder->touches) {
        if (known->stack == touch.stack && known->labels == touch.labels &&
            !known->least_gain == !touch.least_gain) {
            known->weight += touch.weight;
            return;
        }
    }
    if (holder->touches.count < TOUCH_LIMIT)
        VECTOR_PUSH(&holder->touches, touch);
}

void growth_add_bystander(struct growth *growth, struct holder *holder, stack_id stack)
{
    stack_id python = stack_interpreted_part(growth->tables, stack);
    stack = python ? python : stack_without_kernel(growth->tables, stack);
    holder->around =
        holder->has_around ? stack_common_part(growth->tables, holder->around, stack) : stack;
    holder->has_around = true;
}

static uint64_t site_key(const struct tables *tables, stack_id stack)
{
    uint64_t key = 0;
    for (; stack; stack = tables->stacks.items[stack].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
        const char *name = tables_string(tables, frame->name);
        key = XXH3_64bits_withSeed(name, strlen(name), key + frame->line);
    }
    return key;
}

static struct growth_site *find_site(struct growth *growth, struct holder *holder, stack_id stack)
{
    stack_id python = stack_interpreted_part(growth->tables, stack);
    stack = python ? python : stack;
    uint64_t key = site_key(growth->tables, stack);
    struct growth_site *least = NULL;
    VECTOR_EACH (item, &holder->sites) {
        struct growth_site *site = *item;
        if (site->key == key)
            return site;
        if (!least || site->bytes + site->high < least->bytes + least->high)
            least = site;
    }
    if (holder->sites.count < SITE_LIMIT) {
        least = heap_allocate(1, sizeof *least);
        VECTOR_PUSH(&holder->sites, least);
    } else {
        gains_forget_site(growth->gains, least);
        free(least->text);
    }
    *least = (struct growth_site){key, stack_text(growth->tables, stack), python != 0};
    return least;
}

static void charge(struct growth *growth, struct gain gain, struct touch touch, bool is_certain)
{
    struct holder *holder = gain.holder;
    gain.is_charged = true;
    gain.site = find_site(growth, holder, touch.stack);
    gains_add(growth->gains, gain);
    int64_t growth_bytes = gain.site->bytes - gain.site->high;
    if (growth_bytes <= 0)
        return;
    gain.site->high = gain.site->bytes;
    if (!holder->labels)
        return;
    struct tables *tables = growth->tables;
    if (!touch.stack) {
        SCOPED_FREE char *name = heap_format("process %d: %.80s", holder->pid, holder->command);
        touch.stack = tables_add_stack(tables, 0, tables_add_marker(tables, name));
    }
    if (!is_certain)
        touch.stack =
            tables_add_stack(tables, touch.stack, tables_add_marker(tables, MARKER_UNATTRIBUTED));
    holder->last_sample_time = MAX(holder->last_sample_time, MAX(gain.time, growth->start));
    growth->sink.sample(growth->sink.context,
                        &(struct sample){.time = holder->last_sample_time - growth->start,
                                         .count = 1,
                                         .weight = (uint64_t)growth_bytes,
                                         .labels = touch.labels ? touch.labels : holder->labels,
                                         .stack = touch.stack,
                                         .metric = METRIC_GROWTH});
}

static void charge_touches(struct growth *growth, struct holder *holder)
{
    uint64_t weight = 0;
    VECTOR_EACH (touch, &holder->touches)
        weight += touch->weight;
    struct touch earlier = holder->last_touch;
    uint64_t midway = earlier.time / 2 + holder->touches.items[0].time / 2;
    holder->bytes_per_touch +=
        (holder->uncharged - holder->bytes_per_touch) / (earlier.time ? 4 : 1);
    for (struct gain gain; gains_take_uncharged(growth->gains, holder, GAIN_KINDS, &gain);) {
        if (earlier.stack && gain.time < midway) {
            charge(growth, gain, earlier, true);
            continue;
        }
        uint64_t weight_left = weight;
        VECTOR_EACH (touch, &holder->touches) {
            struct gain part = gain;
            part.bytes = (int64_t)((double)gain.bytes * touch->weight / (double)weight_left);
            gain.bytes -= part.bytes;
            weight_left -= touch->weight;
            charge(growth, part, *touch, true);
        }
    }
    holder->last_touch = holder->touches.items[holder->touches.count - 1];
}

/* Whether what has come since the last touch is likely to be more of the same. */
static bool follows_last_touch(const struct holder *holder)
{
    return holder->last_touch.stack &&
           holder->uncharged <= LIKELY_TOUCHES * holder->bytes_per_touch;
}

stack_id growth_guess(const struct holder *holder)
{
    return follows_last_touch(holder) ? holder->last_touch.stack
           : holder->has_around       ? holder->around
                                      : 0;
}

/* A burst that comes after a pause may be another stack's, which its first touch will show. */
static bool awaits_touch(const struct growth *growth, const struct holder *holder)
{
    return follows_last_touch(holder) &&
           holder->last_moved > holder->last_touch.time + PAUSE_INTERVALS * growth->interval;
}

/* Shared memory is read less often than samples come, so its touch may be many ticks old. */
static void charge_writes(struct growth *growth, struct holder *holder, bool is_last)
{
    struct touch write = holder->last_write;
    bool awaits_next = !is_last && holder->last_wrote > write.time + WRITE_MEMORY;
    if (!write.stack || holder->maps_shmem || awaits_next)
        return;
    for (struct gain gain; gains_take_uncharged(growth->gains, holder, GAIN_SHMEM, &gain);)
        charge(growth, gain, write, true);
}

void growth_charge(struct growth *growth, struct holder *holder, bool is_last)
{
    charge_writes(growth, holder, is_last);
    size_t kept = 0;
    VECTOR_EACH (touch, &holder->touches)
        if (touch->least_gain <= holder->fresh_gain)
            holder->touches.items[kept++] = *touch;
    holder->touches.count = kept;
    holder->fresh_gain = 0;
    double overdue = TOUCHING_SPEED * clock_seconds(growth->interval);
    if (holder->touches.count && holder->uncharged) {
        charge_touches(growth, holder);
    } else if (is_last || ((double)holder->uncharged > overdue && !awaits_touch(growth, holder))) {
        bool is_certain = follows_last_touch(holder);
        struct touch touch =
            is_certain ? holder->last_touch : (struct touch){.stack = growth_guess(holder)};
        for (struct gain gain; gains_take_uncharged(growth->gains, holder, GAIN_KINDS, &gain);)
            charge(growth, gain, touch, is_certain);
    }
    holder->touches.count = 0;
    holder->has_around &= holder->uncharged > 0;
}

void growth_end_segment(struct growth *growth, struct holder *holder)
{
    growth_charge(growth, holder, true);
    holder->last_touch = holder->last_write = (struct touch){0};
    map_clear(&growth->touching_frames);
}
