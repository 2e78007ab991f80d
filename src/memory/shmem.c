#include "memory/shmem.h"

#include "base/clock.h"
#include "target/root_files.h"

#define CLEAR_CHANGE ((int64_t)(512 * KIB))
#define WRITER_MEMORY SECOND /* Between two files, a writer has none open. */

static void weigh_writer(struct budget *budget, struct holder *holder, uint64_t now)
{
    struct writes writes = holder->writes;
    residence_read_writes(holder->process, &writes);
    int64_t written = (writes.all - holder->writes.all) - (writes.to_disk - holder->writes.to_disk);
    holder->writes = writes;
    int64_t mapped = residence_read_status(holder->process, "RssShmem");
    int64_t touched = mapped - holder->mapped_shmem;
    holder->mapped_shmem = mapped;

    struct tmpfs_writing writing =
        tmpfs_look_at_writer(holder->process, &budget->mounts, &budget->files, now);
    if (writing.may_write)
        holder->last_wrote = now;
    if (now - holder->last_wrote > WRITER_MEMORY)
        written = 0;
    holder->write_weight = MAX(MAX(written, touched), 0);
    holder->grown_files = writing.grown;
    if (holder->write_weight >= CLEAR_CHANGE / 2)
        holder->maps_shmem = touched > written;
}

static void attribute_shmem(struct budget *budget, int64_t gain, uint64_t now)
{
    int64_t weight = 0;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        holder->write_weight = holder->grown_files = 0;
        if (holder->process &&
            (holder->own_process ||
             holder->last_moved + 2 * budget->growth.interval >= budget->shmem_settled_at))
            weigh_writer(budget, holder, now);
        weight += holder->write_weight;
    }
    /* fallocate neither writes nor touches. */
    bool goes_by_files = weight < gain / 4;
    VECTOR_EACH (holder, &budget->holders) {
        (*holder)->write_weight += goes_by_files ? (*holder)->grown_files : 0;
        weight += goes_by_files ? (*holder)->grown_files : 0;
    }
    int64_t rest = gain;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        int64_t bytes =
            (int64_t)((double)gain * (double)holder->write_weight / (double)MAX(weight, gain));
        /* The machine's count has others in it, and is a little behind. */
        if (!budget->is_whole)
            bytes = MAX(bytes, MIN(holder->write_weight, holder->grown_files));
        gains_add(&budget->gains, (struct gain){now, bytes, holder, .kind = GAIN_SHMEM});
        rest -= bytes;
        if (bytes > gain / 4)
            budget->last_writer = holder;
    }
    /* A writer's last bytes can come after our last look at it. */
    struct holder *last = budget->last_writer;
    bool is_last = last && now - MAX(last->last_wrote, last->maps_shmem ? last->last_moved : 0) <
                               WRITER_MEMORY / 10;
    if (budget->is_whole)
        gains_add(&budget->gains,
                  (struct gain){now, rest, is_last ? last : NULL, NULL, GAIN_SHMEM, !is_last});
}

/* What the job can be seen to have still: its mappings, and the files that we know of. */
static int64_t recount_shmem(struct budget *budget, uint64_t now)
{
    int64_t mapped = 0;
    const struct process *reader = NULL;
    VECTOR_EACH (item, &budget->holders) {
        const struct holder *holder = *item;
        if (!holder->process || !holder->residence.resident)
            continue;
        reader = reader ? reader : holder->process;
        if (!holder->shmem)
            continue;
        mapped = MAX(mapped, residence_read_status(holder->process, "RssShmem"));
        tmpfs_look_at_writer(holder->process, &budget->mounts, &budget->files, now);
    }
    tmpfs_files_forget(&budget->files, NULL, now);
    int64_t files = 0;
    VECTOR_EACH (file, &budget->files.all)
        if (!budget->is_whole && (!file->folder || (reader && root_has_file(reader, file->path))))
            files += file->bytes;
    return MAX(files, mapped);
}

static void release_shmem(struct budget *budget, int64_t fall, uint64_t now)
{
    int64_t ours = 0;
    VECTOR_EACH (holder, &budget->holders) {
        ours += (*holder)->shmem;
        if ((*holder)->shmem && (*holder)->uncharged)
            growth_charge(&budget->growth, *holder, true);
    }
    int64_t left = ours ? recount_shmem(budget, now) : 0;
    /* Where others share the count, the fall may be theirs. */
    gains_release(&budget->gains, NULL, GAIN_SHMEM,
                  budget->is_whole ? fall : MIN(fall, ours - left));
}

void shmem_settle(struct budget *budget, bool only_gains, uint64_t now)
{
    int64_t shmem = budget->gauge ? budget->reading.levels[MEMORY_SHMEM] : budget->machine.shmem;
    int64_t change = budget->settled_shmem < 0 ? 0 : shmem - budget->settled_shmem;
    if (budget->settled_shmem >= 0 && (llabs(change) < CLEAR_CHANGE || (only_gains && change < 0)))
        return;
    if (change > 0)
        attribute_shmem(budget, change, now);
    else
        release_shmem(budget, -change, now);
    budget->settled_shmem = shmem;
    budget->shmem_settled_at = now;
}
