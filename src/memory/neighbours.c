#include "memory/neighbours.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "target/cgroup.h"
#include "target/command_line.h"

#define CALM_INTERVAL (2 * SECOND)
#define HURRIED_INTERVAL (10 * MILLISECOND)

enum {
    NEIGHBOUR_LIMIT = 64,
    ANCESTOR_LIMIT = 16,
};

static bool is_ours(const struct budget *budget, pid_t pid)
{
    VECTOR_EACH (ours, &budget->ours)
        if (*ours == pid)
            return true;
    return false;
}

static pid_t parent_of(pid_t pid)
{
    struct proc_stat stat = {0};
    SCOPED_FREE char *path = heap_format("/proc/%d/stat", pid);
    proc_read_stat(AT_FDCWD, path, &stat);
    return stat.parent;
}

static bool is_of_job(const struct budget *budget, pid_t pid)
{
    for (int depth = 0; pid > 0 && depth < ANCESTOR_LIMIT; depth++, pid = parent_of(pid))
        if (budget_find(budget, pid))
            return true;
    return false;
}

bool neighbours_exist(const struct budget *budget)
{
    SCOPED_CLOSE int folder = open(budget->gauge->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    pid_list pids = {0};
    /* A folder has a link from each one below it. */
    bool exist = fstat(folder, &status) != 0 || status.st_nlink > 2 ||
                 !proc_read_pids(folder, "cgroup.procs", &pids);
    for (size_t i = 0; !exist && i < pids.count; i++)
        exist = !is_ours(budget, pids.items[i]) && !is_of_job(budget, pids.items[i]);
    VECTOR_DEINIT(&pids);
    return exist;
}

static bool add_neighbour(struct budget *budget, pid_t pid, uint64_t now)
{
    struct error ignored;
    struct process *process = heap_allocate(1, sizeof *process);
    if (!process_init(process, pid, &ignored)) {
        process_deinit(process);
        free(process);
        return false;
    }
    SCOPED_FREE char *command = command_line_of(process, true);
    uint64_t job_start = budget->job_start;
    budget_add(budget, process, parent_of(pid), command, !budget->listed_at, now)->own_process =
        process;
    budget->job_start = job_start;
    return true;
}

/* Memory that no process of ours accounts for has risen. */
static bool is_hurried(const struct budget *budget)
{
    int64_t unheld = budget->reading.levels[MEMORY_ANON];
    VECTOR_EACH (holder, &budget->holders)
        unheld -= (*holder)->heap;
    return unheld - budget->listed_unheld > budget->limit / 32;
}

static int compare_pids(const void *one, const void *other)
{
    return *(const pid_t *)one - *(const pid_t *)other;
}

static size_t renew_neighbours(struct budget *budget, uint64_t now)
{
    size_t count = 0;
    VECTOR_EACH (item, &budget->holders) {
        struct holder *holder = *item;
        if (!holder->own_process)
            continue;
        if (!process_is_alive(holder->process)) {
            holder->fate = residence_read_fate(holder->process, holder->exit_watch);
            holder_end(holder, now);
            continue;
        }
        free(holder->command);
        holder->command = command_line_of(holder->process, true);
        holder->may_have_execed = true;
        count++;
    }
    return count;
}

void neighbours_list(struct budget *budget, uint64_t now)
{
    uint64_t age = now - budget->listed_at;
    if (!budget->gauge || budget->gauge->limit < 0 || age < HURRIED_INTERVAL ||
        (age < CALM_INTERVAL && !is_hurried(budget)))
        return;
    size_t count = renew_neighbours(budget, now);
    pid_list pids = {0};
    cgroup_list_pids(budget->gauge->folder, &pids);
    if (pids.count)
        qsort(pids.items, pids.count, sizeof *pids.items, compare_pids);
    VECTOR_EACH (pid, &pids)
        if (count<NEIGHBOUR_LIMIT && * pid> 0 && !is_ours(budget, *pid) &&
            !budget_find(budget, *pid))
            count += add_neighbour(budget, *pid, now);
    VECTOR_DEINIT(&pids);
    budget->listed_at = now;
    budget->listed_unheld = MAX(budget->unheld_anon, 0);
}
