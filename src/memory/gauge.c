#include "memory/gauge.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"

/* Version 1 writes the lack of a limit as the largest number of whole pages. */
#define NO_LIMIT ((int64_t)1 << 60)

enum {
    TEXT_SIZE = 4096
};

static const char *const file_names[GAUGE_FILES][2] = {
    [GAUGE_USAGE] = {"memory.usage_in_bytes", "memory.current"},
    [GAUGE_STAT] = {"memory.stat", "memory.stat"},
    [GAUGE_LIMIT] = {"memory.limit_in_bytes", "memory.max"},
    [GAUGE_EVENTS] = {"memory.max_usage_in_bytes", "memory.events"},
    [GAUGE_KERNEL] = {"memory.kmem.usage_in_bytes", NULL},
    [GAUGE_SWAP] = {NULL, "memory.swap.current"},
    [GAUGE_SWAP_LIMIT] = {NULL, "memory.swap.max"},
    [GAUGE_PRESSURE] = {NULL, "memory.pressure"},
    [GAUGE_GROUP] = {NULL, "memory.oom.group"},
    [GAUGE_KILLS] = {"memory.oom_control", "memory.events.local"},
};

static bool read_text(int descriptor, char text[static TEXT_SIZE])
{
    ssize_t length = descriptor < 0 ? 0 : pread(descriptor, text, TEXT_SIZE - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static int64_t parse_number(const char *text)
{
    char *end = NULL;
    long long value = strtoll(text, &end, 10);
    return end != text && value >= 0 && value < NO_LIMIT ? value : NOT_MEASURED;
}

static int64_t read_number(int descriptor)
{
    char text[TEXT_SIZE];
    return read_text(descriptor, text) ? parse_number(text) : NOT_MEASURED;
}

/* Of the line that begins with `key`, which includes the separator. */
static int64_t find_number(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return parse_number(at + strlen(key));
    return NOT_MEASURED;
}

static int64_t find_amount(const char *text, const char *key)
{
    return MAX(find_number(text, key), 0);
}

static int64_t read_keyed(int descriptor, const char *key)
{
    char text[TEXT_SIZE];
    return read_text(descriptor, text) ? find_number(text, key) : NOT_MEASURED;
}

static int open_file(const struct cgroup_files *files, enum gauge_file file)
{
    const char *name = file_names[file][files->version - 1];
    return name ? cgroup_files_open(files, name) : -1;
}

static void settle_on(struct gauge *gauge, const struct cgroup_files *files)
{
    for (enum gauge_file file = 0; file < GAUGE_GROUP; file++) {
        scope_close(&gauge->files[file]);
        gauge->files[file] = open_file(files, file);
    }
    free(gauge->folder);
    gauge->folder = files->process
                        ? heap_format("/proc/%d/root%s", files->process->pid, files->folder)
                        : heap_copy_string(files->folder);
    gauge->limit = read_number(gauge->files[GAUGE_LIMIT]);
}

struct gauge *gauge_create(const struct process *process)
{
    SCOPED(cgroup_files_deinit) struct cgroup_files files;
    if (cgroup_files_find(&files, process, CONTROLLER_MEMORY) != CGROUP_FOUND)
        return NULL;
    struct gauge *gauge = heap_allocate(1, sizeof *gauge);
    *gauge = (struct gauge){files.version, heap_copy_string(files.path)};
    memset(gauge->files, -1, sizeof gauge->files);
    gauge->files[GAUGE_GROUP] = open_file(&files, GAUGE_GROUP);
    gauge->files[GAUGE_KILLS] = open_file(&files, GAUGE_KILLS);
    /* Before Linux 5.2 there is only this one. */
    if (gauge->files[GAUGE_KILLS] < 0 && files.version == 2)
        gauge->files[GAUGE_KILLS] = open_file(&files, GAUGE_EVENTS);
    settle_on(gauge, &files);
    size_t below = 0;
    VECTOR_PUSH(&gauge->stats_below, open_file(&files, GAUGE_STAT));
    while (cgroup_files_ascend(&files)) {
        SCOPED_CLOSE int file = open_file(&files, GAUGE_LIMIT);
        int64_t limit = read_number(file);
        if (limit >= 0 && (gauge->limit < 0 || limit < gauge->limit)) {
            settle_on(gauge, &files);
            below = gauge->stats_below.count;
        }
        VECTOR_PUSH(&gauge->stats_below, open_file(&files, GAUGE_STAT));
    }
    while (gauge->stats_below.count > below)
        scope_close(&gauge->stats_below.items[--gauge->stats_below.count]);
    gauge->kills = read_keyed(gauge->files[GAUGE_KILLS], "oom_kill ");
    gauge->was_group = gauge_kills_together(gauge);
    gauge->first_shortages = read_keyed(gauge->files[GAUGE_EVENTS], "oom ");
    if (gauge_read(gauge, &(struct gauge_reading){0}))
        return gauge;
    gauge_destroy(gauge);
    return NULL;
}

void gauge_destroy(struct gauge *gauge)
{
    if (!gauge)
        return;
    for (enum gauge_file file = 0; file < GAUGE_FILES; file++)
        scope_close(&gauge->files[file]);
    VECTOR_EACH (file, &gauge->stats_below)
        scope_close(file);
    VECTOR_DEINIT(&gauge->stats_below);
    free(gauge->own_path);
    free(gauge->folder);
    free(gauge);
}

/* It does not say how much of the kernel's memory is cache, so none of that counts as held. */
static void read_version_1(struct gauge *gauge, const char *stat, struct gauge_reading *reading)
{
    int64_t *levels = reading->levels;
    levels[MEMORY_ANON] = find_amount(stat, "total_rss ");
    levels[MEMORY_SHMEM] = find_amount(stat, "total_shmem ");
    levels[MEMORY_CACHE] = find_amount(stat, "total_cache ");
    levels[MEMORY_DIRTY] =
        find_amount(stat, "total_dirty ") + find_amount(stat, "total_writeback ");
    levels[MEMORY_KERNEL] = read_number(gauge->files[GAUGE_KERNEL]);
    levels[MEMORY_SWAP] = find_number(stat, "total_swap ");
    levels[MEMORY_HELD] = levels[MEMORY_ANON] + levels[MEMORY_SHMEM];
    /* This takes in the cgroups above what a container has mounted. */
    gauge->limit = find_number(stat, "hierarchical_memory_limit ");
    int64_t with_swap = find_number(stat, "hierarchical_memsw_limit ");
    reading->swap_room =
        with_swap < 0 ? NO_LIMIT : with_swap - gauge->limit - MAX(levels[MEMORY_SWAP], 0);
}

static void read_version_2(struct gauge *gauge, const char *stat, struct gauge_reading *reading)
{
    int64_t *levels = reading->levels;
    levels[MEMORY_ANON] = find_amount(stat, "anon ");
    levels[MEMORY_SHMEM] = find_amount(stat, "shmem ");
    levels[MEMORY_CACHE] = find_amount(stat, "file ");
    levels[MEMORY_DIRTY] = find_amount(stat, "file_dirty ") + find_amount(stat, "file_writeback ");
    int64_t kernel = find_number(stat, "kernel ");
    if (kernel < 0) /* Before Linux 5.18. */
        kernel = find_amount(stat, "kernel_stack ") + find_amount(stat, "pagetables ") +
                 find_amount(stat, "slab ") + find_amount(stat, "percpu ");
    levels[MEMORY_KERNEL] = kernel + find_amount(stat, "sock ");
    levels[MEMORY_SWAP] = read_number(gauge->files[GAUGE_SWAP]);
    levels[MEMORY_HELD] = levels[MEMORY_ANON] + levels[MEMORY_SHMEM] +
                          MAX(levels[MEMORY_KERNEL] - find_amount(stat, "slab_reclaimable "), 0);
    char limit[TEXT_SIZE];
    if (read_text(gauge->files[GAUGE_LIMIT], limit))
        gauge->limit = parse_number(limit);
    int64_t swap_limit = read_number(gauge->files[GAUGE_SWAP_LIMIT]);
    reading->swap_room = swap_limit < 0 ? NO_LIMIT : swap_limit - MAX(levels[MEMORY_SWAP], 0);
}

bool gauge_read(struct gauge *gauge, struct gauge_reading *reading)
{
    char stat[TEXT_SIZE];
    if (!read_text(gauge->files[GAUGE_STAT], stat))
        return false;
    (gauge->version == 1 ? read_version_1 : read_version_2)(gauge, stat, reading);
    int64_t *levels = reading->levels;
    levels[MEMORY_CACHE] =
        MAX(levels[MEMORY_CACHE] - levels[MEMORY_SHMEM] - levels[MEMORY_DIRTY], 0);
    reading->swap_room = MAX(reading->swap_room, 0);
    return true;
}

void gauge_refresh(const struct gauge *gauge)
{
    char ignored[TEXT_SIZE];
    VECTOR_EACH (file, &gauge->stats_below)
        read_text(*file, ignored);
}

int64_t gauge_read_usage(const struct gauge *gauge)
{
    return read_number(gauge->files[GAUGE_USAGE]);
}

/* "some avg10=0.00 avg60=0.00 avg300=0.00 total=0", and then the same for "full". */
int64_t gauge_read_stall(const struct gauge *gauge)
{
    char text[TEXT_SIZE];
    const char *total =
        read_text(gauge->files[GAUGE_PRESSURE], text) ? strstr(text, "total=") : NULL;
    return total ? parse_number(total + strlen("total=")) : NOT_MEASURED;
}

int64_t gauge_take_kills(struct gauge *gauge)
{
    int64_t kills = read_keyed(gauge->files[GAUGE_KILLS], "oom_kill ");
    if (kills < 0)
        return NOT_MEASURED;
    int64_t fresh = MAX(kills - gauge->kills, 0);
    gauge->kills = kills;
    return fresh;
}

bool gauge_was_full(const struct gauge *gauge)
{
    if (gauge->limit < 0)
        return false;
    return gauge->version == 1
               ? read_number(gauge->files[GAUGE_EVENTS]) >= gauge->limit - gauge->limit / 50
               : read_keyed(gauge->files[GAUGE_EVENTS], "oom ") > gauge->first_shortages;
}

bool gauge_kills_together(const struct gauge *gauge)
{
    int64_t setting = read_number(gauge->files[GAUGE_GROUP]);
    return setting < 0 ? gauge->was_group : setting == 1;
}

bool machine_read_memory(struct machine_memory *machine)
{
    char text[TEXT_SIZE];
    SCOPED_CLOSE int file = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (!read_text(file, text) || find_number(text, "MemAvailable:") < 0)
        return false;
    const int64_t unit = KIB;
    *machine = (struct machine_memory){
        unit * find_amount(text, "MemTotal:"), unit * find_amount(text, "MemAvailable:"),
        unit * find_amount(text, "SwapFree:"), unit * find_amount(text, "Shmem:")};
    return true;
}

int64_t machine_read_kills(void)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    file_load(AT_FDCWD, "/proc/vmstat", 64 * KIB, &text);
    return find_number(buffer_string(&text), "oom_kill ");
}
