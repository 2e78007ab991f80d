#include "target/throttling.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

static void cpu_limit_deinit(struct cpu_limit *limit)
{
    cgroup_files_deinit(&limit->files);
    if (limit->process)
        process_deinit(limit->process);
    free(limit->process);
}

void throttling_deinit(struct throttling *throttling)
{
    VECTOR_EACH (limit, &throttling->limits)
        cpu_limit_deinit(limit);
    VECTOR_DEINIT(&throttling->limits);
    VECTOR_EACH (text, &throttling->memberships)
        free(*text);
    VECTOR_DEINIT(&throttling->memberships);
}

/* The word at `index` in a file of microseconds. It is 0 for "max" and -1, which mean no limit. */
static uint64_t read_time(const struct cgroup_files *files, const char *name, size_t index)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!cgroup_files_load(files, name, 64, &text))
        return 0;
    char *rest = text.data;
    const char *word = NULL;
    for (size_t i = 0; i <= index; i++)
        word = strsep(&rest, " \n");
    int64_t value = 0;
    return word && text_to_integer(word, &value) && value > 0 ? (uint64_t)value * MICROSECOND : 0;
}

static bool read_limit(struct cpu_limit *limit, const struct cgroup_files *files)
{
    bool unified = files->version == 2;
    uint64_t quota = read_time(files, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = read_time(files, unified ? "cpu.max" : "cpu.cfs_period_us", unified ? 1 : 0);
    if (!quota || !period)
        return false;
    limit->quota = quota;
    limit->period = period;
    return true;
}

static bool read_counts(const struct cgroup_files *files, struct throttle_counts *counts)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!cgroup_files_load(files, "cpu.stat", 4 * KIB, &text))
        return false;
    struct throttle_counts found = {0};
    const struct {
        const char *key;
        uint64_t *place, unit;
    } fields[] = {{"nr_periods", &found.periods, 1},
                  {"nr_throttled", &found.throttled_periods, 1},
                  {"throttled_time", &found.throttled_time, 1},
                  {"throttled_usec", &found.throttled_time, MICROSECOND}};
    size_t count = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *key = strsep(&line, " ");
        int64_t value = 0;
        for (size_t i = 0; line && i < ARRAY_LENGTH(fields); i++) {
            if (strcmp(key, fields[i].key) != 0 || !text_to_integer(line, &value))
                continue;
            *fields[i].place = (uint64_t)value * fields[i].unit;
            count++;
        }
    }
    /* Each version has one of the two times. */
    if (count != ARRAY_LENGTH(fields) - 1)
        return false;
    *counts = found;
    return true;
}

static void add_if_limited(struct throttling *throttling, const struct cgroup_files *files)
{
    VECTOR_EACH (known, &throttling->limits)
        if (strcmp(known->files.path, files->path) == 0)
            return;
    struct cpu_limit limit = {.files = *files};
    if (!read_limit(&limit, files) || !read_counts(files, &limit.last))
        return;
    limit.files.folder = heap_copy_string(files->folder);
    limit.files.path = heap_copy_string(files->path);
    struct error ignored;
    if (files->process)
        limit.files.process = limit.process = heap_allocate(1, sizeof *limit.process);
    if (!files->process || process_init(limit.process, files->process->pid, &ignored))
        VECTOR_PUSH(&throttling->limits, limit);
    else
        cpu_limit_deinit(&limit);
}

void throttling_add(struct throttling *throttling, pid_t pid)
{
    struct error ignored;
    SCOPED(process_deinit) struct process process;
    SCOPED(buffer_deinit) struct buffer groups = {0};
    if (!process_init(&process, pid, &ignored))
        return;
    process_load(&process, "cgroup", MIB, &groups);
    VECTOR_EACH (known, &throttling->memberships)
        if (strcmp(*known, buffer_string(&groups)) == 0)
            return;

    SCOPED(cgroup_files_deinit) struct cgroup_files files;
    enum cgroup_search search = cgroup_files_find(&files, &process, CONTROLLER_CPU);
    if (!process_is_alive(&process))
        return;
    VECTOR_PUSH(&throttling->memberships, heap_copy_string(buffer_string(&groups)));
    if (search != CGROUP_FOUND && search != CGROUP_NO_CONTROLLER)
        throttling->unread = pid;
    for (bool more = search == CGROUP_FOUND; more; more = cgroup_files_ascend(&files))
        add_if_limited(throttling, &files);
}

void throttling_look(struct throttling *throttling)
{
    VECTOR_EACH (limit, &throttling->limits) {
        read_counts(&limit->files, &limit->last);
        read_limit(limit, &limit->files);
    }
}

void throttling_begin(struct throttling *throttling)
{
    throttling_look(throttling);
    VECTOR_EACH (limit, &throttling->limits)
        limit->first = limit->last;
}

static uint64_t rise(uint64_t first, uint64_t last)
{
    return last - MIN(first, last);
}

struct throttle_counts cpu_limit_counts(const struct cpu_limit *limit)
{
    return (struct throttle_counts){
        rise(limit->first.periods, limit->last.periods),
        rise(limit->first.throttled_periods, limit->last.throttled_periods),
        rise(limit->first.throttled_time, limit->last.throttled_time)};
}
