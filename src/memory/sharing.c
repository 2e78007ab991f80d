#include "memory/sharing.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "memory/shmem.h"

#define CLEAR_CHANGE ((int64_t)(512 * KIB))
#define UNSEEN_TIME (200 * MILLISECOND)
#define SEARCH_PATIENCE (200 * MILLISECOND)
#define LEAST_SURVEY_REST (20 * MILLISECOND)
#define DEFERRED_REST (20 * SECOND) /* So a job that has just forked gets several in a row. */

enum {
    SURVEYED_LIMIT = 256,
    REST_FACTOR = 100, /* A survey is followed by a rest of this many times its length. */
    HURRIED_REST_FACTOR = 10,
};

void sharing_add_fork(struct budget *budget, struct holder *holder, struct holder *elder)
{
    if (!elder->kin) {
        elder->kin = ++budget->last_kin;
        elder->faults = residence_read_faults(elder->process);
    }
    holder->faults = holder->was_there ? residence_read_faults(holder->process) : 0;
    holder->kin = elder->kin;
    holder->is_fork = true;
    holder->residence = elder->is_read ? elder->residence : (struct residence){0};
    budget->wants_sharing |= holder->was_there;
    if (!elder->is_read)
        residence_read(elder->process, &holder->residence);
}

void sharing_remove(struct budget *budget, struct holder *holder)
{
    holder_change_heap(holder, &budget->gains, -holder->heap, false, 0);
    holder->residence = (struct residence){0};
    holder->unsettled_faults = holder->peak_resident = 0;
    holder->is_fork = false;
    holder->kin = 0;
}

/* The last of its kin has all their pages to itself. */
static void find_loners(struct budget *budget, uint64_t now)
{
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        if (holder->kin && holder->is_read && !holder->residence.resident) {
            budget->wants_sharing |= !holder->is_fork;
            holder->kin = 0;
        }
    }
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        bool is_alone = holder->kin;
        for (size_t i = 0; is_alone && i < budget->holders.count; i++)
            is_alone =
                budget->holders.items[i] == holder || budget->holders.items[i]->kin != holder->kin;
        if (!is_alone)
            continue;
        holder_change_heap(holder, &budget->gains, holder->residence.anon - holder->heap, false,
                           now);
        holder->kin = 0;
        holder->copied = 0;
    }
}

static void change_copied(struct budget *budget, struct holder *holder, int64_t change,
                          uint64_t now)
{
    change = MIN(change, holder->residence.anon - holder->copied);
    holder->copied = MAX(holder->copied + change, 0);
    holder_change_heap(holder, &budget->gains, change, true, now);
}

/* The count is a little off either way, so what it gives it must be able to take back. */
static void settle_copies(struct budget *budget, bool only_gains, uint64_t now)
{
    int64_t unheld = budget->reading.levels[MEMORY_ANON];
    int64_t faults = 0;
    int64_t copied = 0;
    bool has_kin = false;
    VECTOR_EACH (holder, &budget->holders) {
        has_kin |= (*holder)->kin;
        unheld -= (*holder)->heap;
        faults += (*holder)->kin ? (*holder)->unsettled_faults : 0;
        copied += (*holder)->copied;
    }
    int64_t change = unheld - budget->unheld_anon;
    /* The copies of a fork that we have yet to see are on their way. */
    if (!has_kin && change > CLEAR_CHANGE && now - budget->copies_settled_at < UNSEEN_TIME)
        return;
    budget->copies_settled_at = now;
    if (budget->unheld_anon == NOT_MEASURED || !has_kin) {
        budget->unheld_anon = MAX(unheld, 0);
        return;
    }
    if (llabs(change) < CLEAR_CHANGE || (only_gains && change < 0))
        return;
    double part = change > 0 ? (double)MIN(change, faults) / (double)MAX(faults, 1)
                             : -(double)MIN(-change, copied) / (double)MAX(copied, 1);
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        if (!holder->kin)
            continue;
        int64_t before = holder->heap;
        int64_t weight = change > 0 ? holder->unsettled_faults : holder->copied;
        change_copied(budget, holder, (int64_t)(part * (double)weight), now);
        unheld -= holder->heap - before;
        holder->unsettled_faults = change > 0 ? 0 : holder->unsettled_faults;
    }
    budget->unheld_anon = MAX(MIN(unheld, budget->unheld_anon), 0);
}

/* A fork has its unshared pages, and the eldest of its kin all the rest. */
static void take_sharing(struct budget *budget, const struct survey *survey, uint64_t now)
{
    VECTOR_EACH (process, &survey->processes) {
        struct holder *holder = budget_find(budget, process->pid);
        if (!holder || !holder->kin || !process->is_read)
            continue;
        int64_t own = process->unshared;
        bool is_eldest = true;
        int64_t rest = process->proportional;
        for (size_t i = 0; is_eldest && i < survey->processes.count; i++) {
            const struct surveyed_process *other = &survey->processes.items[i];
            const struct holder *relative = budget_find(budget, other->pid);
            if (other == process || !relative || relative->kin != holder->kin)
                continue;
            is_eldest = other > process;
            rest += other->proportional - other->unshared;
        }
        int64_t change = (is_eldest ? rest : own) - process->heap_before;
        int64_t copied = MIN(MAX(change, 0), holder->unsettled_faults);
        change_copied(budget, holder, copied, now);
        holder_change_heap(holder, &budget->gains, change - copied, false, now);
        /* Later faults may have come after it was read, and call for another survey. */
        holder->unsettled_faults = MAX(holder->unsettled_faults - process->faults_before, 0);
    }
    budget->unheld_anon = survey->processes.count ? NOT_MEASURED : budget->unheld_anon;
}

static const struct process *any_process(const struct budget *budget)
{
    const struct holder *writer = budget->last_writer;
    if (writer && writer->residence.resident && writer->process)
        return writer->process;
    VECTOR_EACH (holder, &budget->holders)
        if ((*holder)->process && (*holder)->fresh.resident && !(*holder)->own_process)
            return (*holder)->process;
    return NULL;
}

/* Where no writing was seen, any of the job's mounts may hold the files. */
static void plan_search(struct budget *budget, struct survey *survey)
{
    const struct process *process = any_process(budget);
    bool any_written = false;
    VECTOR_EACH (mount, &budget->mounts.all)
        any_written |= mount->is_written;
    if (!any_written && process && !(budget->last_writer && budget->last_writer->maps_shmem))
        tmpfs_mounts_learn(&budget->mounts, process);
    VECTOR_EACH (mount, &budget->mounts.all)
        if (mount->is_written || !any_written)
            VECTOR_PUSH(&survey->mounts.all,
                        (struct tmpfs_mount){mount->device, heap_copy_string(mount->point)});
    survey->root = process ? process_open(process, "root", O_PATH) : -1;
    /* Files are known by their device, so our own root cannot give wrong ones. */
    if (survey->root < 0)
        survey->root = open("/", O_PATH | O_CLOEXEC);
    survey->job_start = budget->job_start;
    budget->searched_shmem = budget->levels[MEMORY_SHMEM];
}

static void plan_sharing(struct budget *budget, struct survey *survey)
{
    VECTOR_EACH (item, &budget->holders) {
        const struct holder *holder = *item;
        if (holder->kin && holder->process && survey->processes.count < SURVEYED_LIMIT)
            VECTOR_PUSH(&survey->processes,
                        (struct surveyed_process){
                            holder->pid, fcntl(holder->process->directory, F_DUPFD_CLOEXEC, 0),
                            holder->heap, holder->unsettled_faults});
    }
    budget->wants_sharing = false;
}

static bool is_pressed(const struct budget *budget)
{
    struct headroom headroom = budget_headroom(budget);
    return headroom.bytes < headroom.of / 2 && budget->levels[MEMORY_HELD] > headroom.of / 10;
}

static void take_survey(struct budget *budget, bool forgets, uint64_t now)
{
    struct survey *survey = budget->survey;
    VECTOR_EACH (file, &survey->files.all)
        tmpfs_files_note(&budget->files, *file);
    VECTOR_EACH (mount, &survey->mounts.all)
        if (forgets && mount->is_written)
            tmpfs_files_forget(&budget->files, mount->point, survey->began);
    if (forgets)
        take_sharing(budget, survey, now);
    uint64_t rest = survey->took * (is_pressed(budget) ? HURRIED_REST_FACTOR : REST_FACTOR);
    budget->rested_at = MAX(budget->rested_at, now) + rest;
    budget->survey_due = MAX(budget->rested_at - MIN(budget->rested_at, DEFERRED_REST),
                             now + MAX(4 * survey->took, LEAST_SURVEY_REST));
    survey_abandon(survey);
    budget->survey = NULL;
}

static void tend_survey(struct budget *budget, uint64_t now)
{
    if (budget->survey && survey_finish(budget->survey, 0))
        take_survey(budget, true, now);
    if (budget->survey || now < budget->survey_due)
        return;
    int64_t faults = 0;
    VECTOR_EACH (holder, &budget->holders)
        faults += (*holder)->kin ? (*holder)->unsettled_faults : 0;
    bool wants_sharing = budget->wants_sharing || (!budget->is_whole && faults > 2 * CLEAR_CHANGE);
    int64_t held = budget->levels[MEMORY_HELD];
    bool wants_files = is_pressed(budget) && budget->levels[MEMORY_SHMEM] > held / 10 &&
                       llabs(budget->levels[MEMORY_SHMEM] - budget->searched_shmem) > held / 32;
    if (!wants_sharing && !wants_files)
        return;
    budget->survey = survey_create();
    if (wants_sharing)
        plan_sharing(budget, budget->survey);
    if (wants_files)
        plan_search(budget, budget->survey);
    survey_start(budget->survey, now);
}

void sharing_settle(struct budget *budget, bool only_gains, uint64_t now)
{
    if (!only_gains)
        find_loners(budget, now);
    bool is_fresh = (budget->gauge ? budget->gauge_read_at : budget->machine_read_at) == now;
    if (is_fresh && budget->is_whole)
        settle_copies(budget, only_gains, now);
    if (is_fresh)
        shmem_settle(budget, only_gains, now);
    if (!only_gains)
        tend_survey(budget, now);
}

/* The job may be clearing up by now, so no file is forgotten. */
void sharing_find_files(struct budget *budget, uint64_t now)
{
    if (budget->survey && survey_finish(budget->survey, now + SEARCH_PATIENCE))
        take_survey(budget, false, now);
    if (budget->survey)
        return;
    budget->survey = survey_create();
    plan_search(budget, budget->survey);
    survey_start(budget->survey, now);
    if (survey_finish(budget->survey, clock_now() + SEARCH_PATIENCE))
        take_survey(budget, false, now);
}
