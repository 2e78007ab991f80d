#include "memory/gains.h"

#include "base/clock.h"
#include "memory/holder.h"

#define SAME_GAIN_TIME (50 * MILLISECOND)

enum {
    LEAST_LIMIT = 512
};

void gains_deinit(struct gains *gains)
{
    VECTOR_DEINIT(&gains->all);
}

static void count(const struct gain *gain, int64_t bytes)
{
    if (gain->site)
        gain->site->bytes += bytes;
    if (gain->holder && !gain->is_charged)
        gain->holder->uncharged += bytes;
    if (gain->holder && !gain->is_charged && bytes > 0)
        gain->holder->fresh_gain += bytes;
    if (gain->holder && gain->kind == GAIN_SHMEM)
        gain->holder->shmem += bytes;
}

static int compare_owners(const void *one, const void *other)
{
    const struct gain *left = one;
    const struct gain *right = other;
    if (left->holder != right->holder)
        return (uintptr_t)left->holder < (uintptr_t)right->holder ? -1 : 1;
    if (left->site != right->site)
        return (uintptr_t)left->site < (uintptr_t)right->site ? -1 : 1;
    return left->kind != right->kind ? (int)left->kind - (int)right->kind
                                     : left->is_charged - right->is_charged;
}

static int compare_times(const void *one, const void *other)
{
    const struct gain *left = one;
    const struct gain *right = other;
    return (left->time > right->time) - (left->time < right->time);
}

/* The older half becomes one gain for each owner, at the mean time of its bytes. */
static void condense(struct gains *gains)
{
    struct gain *all = gains->all.items;
    size_t half = gains->all.count / 2;
    qsort(all, half, sizeof *all, compare_owners);
    size_t kept = 1;
    for (size_t i = 1; i < half; i++) {
        struct gain *sum = &all[kept - 1];
        if (compare_owners(sum, &all[i]) != 0) {
            all[kept++] = all[i];
            continue;
        }
        sum->bytes += all[i].bytes;
        double part = (double)all[i].bytes / (double)sum->bytes;
        sum->time += (uint64_t)(int64_t)(part * (double)(int64_t)(all[i].time - sum->time));
    }
    qsort(all, kept, sizeof *all, compare_times);
    memmove(all + kept, all + half, (gains->all.count - half) * sizeof *all);
    gains->all.count -= half - kept;
    gains->limit = gains->all.count + gains->all.count / 2;
}

void gains_add(struct gains *gains, struct gain gain)
{
    if (gain.bytes <= 0)
        return;
    if (gains->all.count > MAX(gains->limit, LEAST_LIMIT))
        condense(gains);
    count(&gain, gain.bytes);
    size_t index = gains->all.count;
    while (index && gains->all.items[index - 1].time > gain.time)
        index--;
    struct gain *before = index ? &gains->all.items[index - 1] : NULL;
    if (before && compare_owners(before, &gain) == 0 && gain.time - before->time < SAME_GAIN_TIME) {
        before->bytes += gain.bytes;
        return;
    }
    VECTOR_PUSH(&gains->all, gain);
    struct gain *place = &gains->all.items[index];
    memmove(place + 1, place, (gains->all.count - 1 - index) * sizeof *place);
    *place = gain;
}

static void drop(struct gains *gains, size_t index)
{
    struct gain *place = &gains->all.items[index];
    memmove(place, place + 1, (--gains->all.count - index) * sizeof *place);
}

void gains_release(struct gains *gains, const struct holder *holder, enum gain_kind kind,
                   int64_t bytes)
{
    for (size_t i = gains->all.count; i-- > 0 && bytes > 0;) {
        struct gain *gain = &gains->all.items[i];
        if (gain->kind != kind || (holder && gain->holder != holder))
            continue;
        int64_t taken = MIN(bytes, gain->bytes);
        count(gain, -taken);
        bytes -= taken;
        gain->bytes -= taken;
        if (!gain->bytes)
            drop(gains, i);
    }
}

bool gains_take_uncharged(struct gains *gains, struct holder *holder, enum gain_kind kind,
                          struct gain *gain)
{
    for (size_t i = 0; holder->uncharged && i < gains->all.count; i++) {
        *gain = gains->all.items[i];
        if (gain->holder != holder || gain->is_charged ||
            (kind != GAIN_KINDS && gain->kind != kind))
            continue;
        count(gain, -gain->bytes);
        drop(gains, i);
        return true;
    }
    return false;
}

void gains_forget_holder(struct gains *gains, struct holder *holder)
{
    VECTOR_EACH (gain, &gains->all)
        if (gain->holder == holder)
            *gain = (struct gain){gain->time, gain->bytes, .kind = gain->kind, .is_charged = true};
}

void gains_forget_site(struct gains *gains, const struct growth_site *site)
{
    VECTOR_EACH (gain, &gains->all)
        if (gain->site == site)
            gain->site = NULL;
}
