#include "memory/blame.h"

#include "base/clock.h"
#include "memory/stack_text.h"

enum {
    RECENT_PART = 4
};

struct recent {
    int64_t bytes[GAIN_KINDS];
    int64_t total;
};

/* Leaves in each holder and site its part of the last `wanted` bytes of these kinds. */
static struct recent sum_recent(struct budget *budget, int64_t wanted, bool heap, bool shmem)
{
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        memset(holder->recent, 0, sizeof holder->recent);
        VECTOR_EACH (site, &holder->sites)
            (*site)->recent = 0;
    }
    struct recent recent = {0};
    for (size_t i = budget->gains.all.count; i-- > 0 && recent.total < wanted;) {
        const struct gain *gain = &budget->gains.all.items[i];
        if (!(gain->kind == GAIN_HEAP ? heap : shmem))
            continue;
        int64_t bytes = MIN(gain->bytes, wanted - recent.total);
        recent.total += bytes;
        recent.bytes[gain->kind] += bytes;
        if (gain->holder)
            gain->holder->recent[gain->kind] += bytes;
        if (gain->site)
            gain->site->recent += bytes;
    }
    return recent;
}

static bool are_alike(const struct holder *one, const struct holder *other)
{
    return one->is_fork == other->is_fork && strcmp(one->command, other->command) == 0;
}

/* Workers count together. NULL if even they have little of `total`. */
static struct holder *find_gainer(const struct budget *budget, enum gain_kind kind, int64_t total)
{
    struct holder *found = NULL;
    int64_t most = total / 8;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        int64_t together = 0;
        for (size_t i = 0; holder->recent[kind] && i < budget->holders.count; i++)
            if (budget->holders.items[i]->recent[kind] &&
                are_alike(holder, budget->holders.items[i]))
                together += budget->holders.items[i]->recent[kind];
        if (together > most ||
            (found && together == most && holder->recent[kind] > found->recent[kind])) {
            found = holder;
            most = together;
        }
    }
    return found;
}

struct oom_party blame_party(const struct budget *budget, struct holder *holder, int64_t bytes)
{
    return (struct oom_party){holder->pid, bytes, holder->command,
                              kept_stack_text(&holder->last, budget->growth.tables)};
}

static void name_culprit(const struct budget *budget, struct oom_case *it, struct holder *holder,
                         int64_t bytes)
{
    it->culprit = blame_party(budget, holder, bytes);
    it->origin = kept_stack_text(&holder->origin, budget->growth.tables);
    it->is_awaited = it->origin && holder->is_awaited;
}

static void name_growth(const struct budget *budget, struct oom_case *it, struct holder *holder,
                        enum gain_kind kind)
{
    const struct growth_site *most = NULL;
    VECTOR_EACH (site, &holder->sites)
        if ((*site)->text && (*site)->recent > (most ? most->recent : 0))
            most = *site;
    const struct tables *tables = budget->growth.tables;
    stack_id guess = growth_guess(holder);
    if (most && (!guess || most->recent >= MIN(holder->uncharged, holder->recent[kind]) / 3)) {
        it->growth_stack = most->text;
        it->growth_bytes = most->bytes;
        it->growth_is_python = most->is_python;
    } else if (guess) {
        holder->guess.id = guess;
        it->growth_stack = kept_stack_text(&holder->guess, tables);
        it->growth_is_python = stack_interpreted_part(tables, guess) != 0;
    }
}

static void blame_gainer(struct budget *budget, struct oom_case *it, enum gain_kind kind,
                         int64_t wanted)
{
    struct recent recent = sum_recent(budget, wanted, kind == GAIN_HEAP, kind == GAIN_SHMEM);
    struct holder *holder = find_gainer(budget, kind, MAX(recent.total, wanted / 4));
    if (!holder)
        return;
    name_culprit(budget, it, holder, kind == GAIN_HEAP ? holder->heap : holder->shmem);
    name_growth(budget, it, holder, kind);
    it->is_mapped = kind == GAIN_SHMEM && holder->maps_shmem;
    it->copied = kind == GAIN_HEAP ? holder->copied : 0;
    VECTOR_EACH (item, &budget->holders) {
        const struct holder *peer = *item;
        if (peer == holder || !peer->recent[kind] || !are_alike(holder, peer))
            continue;
        it->peers++;
        it->peer_bytes += kind == GAIN_HEAP ? peer->heap : peer->shmem;
        it->copied += kind == GAIN_HEAP ? peer->copied : 0;
    }
}

/* A parent's count includes its children's once they have ended, but it has not run lately. */
static void blame_writer(const struct budget *budget, struct oom_case *it)
{
    struct holder *found = NULL;
    int64_t most = it->levels[MEMORY_DIRTY] / 4;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        struct writes writes = holder->writes;
        if (holder->process)
            residence_read_writes(holder->process, &writes);
        bool is_active = holder->own_process || budget->read_at - holder->last_moved < 2 * SECOND;
        if (is_active && writes.to_disk > most) {
            found = holder;
            most = writes.to_disk;
        }
    }
    if (found)
        name_culprit(budget, it, found, MIN(most, it->levels[MEMORY_DIRTY]));
}

/* Returns the largest, or NULL. */
static struct holder *list_largest(const struct budget *budget, struct oom_case *it)
{
    struct holder *largest[OOM_CASE_HOLDERS + 1] = {0};
    VECTOR_EACH (holder, &budget->holders) {
        if ((*holder)->heap < (int64_t)MIB)
            continue;
        size_t index = OOM_CASE_HOLDERS;
        for (; index && (!largest[index - 1] || largest[index - 1]->heap < (*holder)->heap);
             index--)
            largest[index] = largest[index - 1];
        largest[index] = *holder;
    }
    for (size_t i = 0; i < OOM_CASE_HOLDERS && largest[i]; i++)
        it->holders[i] = (struct oom_party){largest[i]->pid, largest[i]->heap, largest[i]->command};
    return largest[0];
}

/* The kernel goes by resident size, and counts shared pages for each who has them. */
static void name_likely_victim(const struct budget *budget, struct oom_case *it)
{
    struct holder *found = NULL;
    VECTOR_EACH (holder, &budget->holders)
        if ((*holder)->residence.resident > (found ? found->residence.resident : 0))
            found = *holder;
    if (found)
        it->victim = blame_party(budget, found, found->heap);
}

static bool is_written(const struct budget *budget, const struct tmpfs_file *file)
{
    VECTOR_EACH (mount, &budget->mounts.all)
        if (mount->device == file->device)
            return mount->is_written;
    return false;
}

void blame_add_files(const struct budget *budget, struct oom_case *it)
{
    if (it->levels[MEMORY_SHMEM] < it->levels[MEMORY_HELD] / 10)
        return;
    int64_t small = it->levels[MEMORY_SHMEM] / 1000;
    /* Such as a source tree. The paths then say where that is. */
    bool are_all_small = strcmp(it->cause, CAUSE_TMPFS) == 0 && !it->is_mapped &&
                         budget->files.all.count >= OOM_CASE_FILES &&
                         budget->files.all.items[0].bytes < small;
    for (size_t i = 0; i < MIN(budget->files.all.count, OOM_CASE_FILES); i++) {
        const struct tmpfs_file *file = &budget->files.all.items[i];
        /* Small ones in a mount where nothing was written would point the wrong way. */
        if (file->bytes < small && !(are_all_small && is_written(budget, file)))
            break;
        /* A writer that survives goes on until the search is done. */
        it->files[i] = (struct oom_file){file->path, MIN(file->bytes, it->levels[MEMORY_SHMEM])};
    }
    it->folder = it->files[0].path ? budget->files.all.items[0].folder : NULL;
    VECTOR_EACH (mount, &budget->mounts.all)
        if (!it->files[0].path && mount->is_written)
            it->folder = mount->point;
}

static const char *find_cause(struct budget *budget, const struct oom_case *it, int64_t scale,
                              int64_t wanted, bool is_kill)
{
    const int64_t *levels = it->levels;
    int64_t unreclaimable = levels[MEMORY_HELD] - levels[MEMORY_ANON] - levels[MEMORY_SHMEM];
    /* Before it kills, the kernel has given back what it can of its own. */
    if ((is_kill ? levels[MEMORY_KERNEL] : unreclaimable) > scale / 5 * 2)
        return CAUSE_KERNEL;
    if (levels[MEMORY_DIRTY] > scale / 5)
        return CAUSE_DIRTY;
    if (levels[MEMORY_HELD] < scale / 3)
        return CAUSE_UNKNOWN;
    struct recent recent = sum_recent(budget, wanted, true, true);
    bool is_tmpfs =
        levels[MEMORY_SHMEM] > scale / 2 ||
        (recent.bytes[GAIN_SHMEM] > recent.bytes[GAIN_HEAP] && levels[MEMORY_SHMEM] > scale / 10);
    return is_tmpfs ? CAUSE_TMPFS : CAUSE_HEAP;
}

struct oom_case blame_find(struct budget *budget, bool is_kill)
{
    struct oom_case it = oom_case_blank();
    struct headroom headroom = budget_headroom(budget);
    memcpy(it.levels, budget->levels, sizeof it.levels);
    it.limit = budget->limit;
    it.rate = climb_rate(&budget->climb);
    it.is_group = budget->gauge && gauge_kills_together(budget->gauge);
    it.is_at_limit = headroom.is_of_limit;
    int64_t used = it.levels[MEMORY_ANON] + it.levels[MEMORY_SHMEM] + it.levels[MEMORY_DIRTY] +
                   it.levels[MEMORY_KERNEL];
    if (is_kill && budget->limit >= 0)
        it.is_at_limit = used > budget->limit / 10 * 9 || gauge_was_full(budget->gauge);
    struct holder *largest = list_largest(budget, &it);
    name_likely_victim(budget, &it);

    /* Where the machine ran out, the job is at fault only if it had much of that. */
    if (!it.is_at_limit && it.levels[MEMORY_HELD] < budget->machine.total / 4)
        return it;
    int64_t scale = it.is_at_limit ? it.limit : it.levels[MEMORY_HELD];
    /* Some of the last quarter may have come after our last look. */
    int64_t unseen = is_kill && it.is_at_limit ? MAX(scale - used, 0) : 0;
    int64_t wanted = MAX(scale / RECENT_PART - unseen, scale / RECENT_PART / 4);
    it.cause = find_cause(budget, &it, scale, wanted, is_kill);
    bool is_heap = strcmp(it.cause, CAUSE_HEAP) == 0;
    if (is_heap || strcmp(it.cause, CAUSE_TMPFS) == 0)
        blame_gainer(budget, &it, is_heap ? GAIN_HEAP : GAIN_SHMEM, wanted);
    else if (strcmp(it.cause, CAUSE_DIRTY) == 0)
        blame_writer(budget, &it);
    if (is_heap && it.culprit.pid < 0 && largest && largest->heap > scale / 2)
        name_culprit(budget, &it, largest, largest->heap);
    if (is_heap && it.culprit.pid < 0)
        it.cause = CAUSE_UNKNOWN;
    blame_add_files(budget, &it);
    return it;
}
