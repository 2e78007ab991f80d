#include "analysis/whereabouts.h"

#include <ctype.h>
#include <xxhash.h>

#include "analysis/evidence.h"
#include "analysis/frames.h"
#include "base/text.h"

enum {
    FRAME_ORDINARY = 1,
    FRAME_COLLECTIVE,
    OBSERVATIONS_PER_STRAY = 5,
};

void whereabouts_cache_deinit(struct whereabouts_cache *cache)
{
    VECTOR_DEINIT(&cache->by_stack);
    VECTOR_DEINIT(&cache->by_frame);
    VECTOR_DEINIT(&cache->path);
}

static bool names_collective(const char *name)
{
    static const char *const words[] = {
        "allreduce", "allgather", "alltoall", "reducescatter", "barrier",
        "bcast",     "nccl",      "gloo::",   "c10d::",        "collective"};
    char plain[256] = "";
    size_t length = 0;
    for (const char *letter = name; *letter && length + 1 < sizeof plain; letter++)
        if (*letter != '_')
            plain[length++] = (char)tolower((unsigned char)*letter);
    /* The barriers of OpenMP are among the threads of one worker. */
    if (text_starts_with(plain, "gomp") || text_starts_with(plain, "kmp"))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        if (strstr(plain, words[i]))
            return true;
    /* NumPy has a broadcast_to. */
    return text_ends_with(plain, "broadcast") || text_starts_with(name, "MPI_") ||
           text_starts_with(name, "PMPI_");
}

static bool is_collective(struct whereabouts_cache *cache, frame_id id)
{
    VECTOR_EXTEND(&cache->by_frame, (size_t)id + 1);
    uint8_t *known = &cache->by_frame.items[id];
    if (!*known) {
        const struct frame *frame = &cache->tables->frames.items[id];
        bool is_code = frame->kind != FRAME_MARKER && frame->kind != FRAME_KERNEL;
        *known = is_code && names_collective(tables_string(cache->tables, frame->name))
                     ? FRAME_COLLECTIVE
                     : FRAME_ORDINARY;
    }
    return *known == FRAME_COLLECTIVE;
}

static struct whereabouts descend(struct whereabouts_cache *cache, struct whereabouts where,
                                  stack_id stack)
{
    frame_id id = cache->tables->stacks.items[stack].frame;
    const struct frame *frame = &cache->tables->frames.items[id];
    bool is_own = frame_category(frame) == CATEGORY_OWN;
    if (!is_collective(cache, id)) {
        where.works_within |= is_own && where.collective;
    } else if (!where.collective || where.works_within) {
        where.collective = id;
        where.in_collective = stack;
        where.works_within = false;
    }
    if (is_own)
        where.own = stack;
    if (frame_is_interpreted(frame)) {
        where.outline =
            XXH3_64bits_withSeed(&id, sizeof id, where.has_interpreted ? where.outline : 1);
        where.interpreted = stack;
        where.has_interpreted = true;
    } else if (!where.has_interpreted && frame->kind != FRAME_KERNEL &&
               !(frame->flags & FRAME_INLINED)) {
        where.outline = XXH3_64bits_withSeed(&frame->name, sizeof frame->name, where.outline);
    }
    where.known = true;
    return where;
}

struct whereabouts whereabouts_of(struct whereabouts_cache *cache, stack_id stack)
{
    VECTOR_EXTEND(&cache->by_stack, (size_t)stack + 1);
    struct whereabouts *all = cache->by_stack.items;
    for (; stack && !all[stack].known; stack = cache->tables->stacks.items[stack].parent)
        VECTOR_PUSH(&cache->path, stack);
    struct whereabouts where = all[stack];
    while (cache->path.count) {
        stack = cache->path.items[--cache->path.count];
        all[stack] = where = descend(cache, where, stack);
    }
    if (!where.interpreted)
        where.interpreted = stack;
    return where;
}

uint64_t whereabouts_place(struct whereabouts_cache *cache, stack_id stack)
{
    struct whereabouts where = whereabouts_of(cache, stack);
    if (where.has_interpreted)
        return where.outline;
    const struct stack_node *stacks = cache->tables->stacks.items;
    stack_id above = stack;
    while (cache->tables->frames.items[stacks[above].frame].kind == FRAME_KERNEL)
        above = stacks[above].parent;
    return above ? above : stack;
}

bool whereabouts_awaits_peers(struct whereabouts where, bool waiting)
{
    return where.collective && (waiting || !where.works_within);
}

/* A loop goes from line to line without getting anywhere. */
static bool in_same_call(const struct tables *tables, stack_id one, stack_id other)
{
    struct stack_node left = tables->stacks.items[one];
    struct stack_node right = tables->stacks.items[other];
    const struct frame *frames = tables->frames.items;
    return left.parent == right.parent && frames[left.frame].name == frames[right.frame].name &&
           frames[left.frame].file == frames[right.frame].file;
}

/* Polling stays within the function that waits. Work between two waits is outside it. */
static bool is_wake_up(const struct stay *stay, struct whereabouts_cache *cache,
                       struct sighting_run run)
{
    if (run.waiting || !stay->waiting || stay->strays_in_a_row + run.count > WAKE_UP_SAMPLES ||
        (stay->strays + run.count) * OBSERVATIONS_PER_STRAY > stay->count)
        return false;
    struct whereabouts where = whereabouts_of(cache, stay->stack);
    if (where.collective)
        return whereabouts_of(cache, run.stack).collective;
    stack_id waiter = where.own ? where.own : where.interpreted;
    stack_id stack = run.stack;
    while (stack && !in_same_call(cache->tables, stack, waiter))
        stack = cache->tables->stacks.items[stack].parent;
    return stack;
}

/* One that polls waits in several places, and can lose its CPU anywhere between them. */
static bool in_same_collective(const struct tables *tables, struct whereabouts one,
                               struct whereabouts other)
{
    return whereabouts_awaits_peers(one, false) && whereabouts_awaits_peers(other, false) &&
           in_same_call(tables, one.in_collective, other.in_collective);
}

bool stay_extend(struct stay *stay, struct whereabouts_cache *cache, struct sighting_run run)
{
    struct whereabouts now = whereabouts_of(cache, run.stack);
    struct whereabouts before = whereabouts_of(cache, stay->stack);
    bool same = in_same_call(cache->tables, before.interpreted, now.interpreted);
    if (run.waiting && stay->waiting_place)
        same = whereabouts_place(cache, run.stack) == stay->waiting_place;
    bool is_place = run.waiting || !stay->waiting_place;
    uint64_t votes = is_place ? run.count : 0;
    if (!stay->count || same) {
        stay->since = stay->count ? stay->since : run.first;
        stay->lead += votes;
    } else if (in_same_collective(cache->tables, before, now)) {
        /* A running vote keeps its usual place, so that peers which wait alike are shown alike. */
        is_place &= votes >= stay->lead;
        stay->lead = MAX(votes, stay->lead) - MIN(votes, stay->lead);
    } else {
        if (!is_wake_up(stay, cache, run))
            return false;
        stay->strays += run.count;
        stay->strays_in_a_row += run.count;
        return true;
    }
    if (is_place && run.waiting)
        stay->waiting_place = whereabouts_place(cache, run.stack);
    if (is_place)
        stay->stack = run.stack;
    stay->until = run.last;
    stay->count += run.count;
    stay->waiting += run.waiting || whereabouts_awaits_peers(now, false) ? run.count : 0;
    stay->strays_in_a_row = 0;
    return true;
}

uint64_t stay_length(const struct stay *stay)
{
    return MAX(stay->until, stay->since) - stay->since;
}

bool command_is_launcher(const char *command)
{
    static const char *const words[] = {"torchrun ", "torch.distributed.run ",
                                        "torch.distributed.launch ", "accelerate launch ",
                                        "deepspeed.launcher."};
    for (size_t i = 0; command && i < ARRAY_LENGTH(words); i++)
        if (strstr(command, words[i]))
            return true;
    return false;
}
