#include "discovery/census.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "target/command_line.h"

/* A process is checked after this part of the time that it has run its program. */
#define CHECK_DIVISOR 4
#define LONGEST_CHECK_DELAY (10 * SECOND)

/* As proc(5) numbers them. */
enum {
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_THREADS = 20,
    STAT_SIZE = 23,
    STAT_RSS = 24,
    STAT_STACK = 28,
    KERNEL_THREAD = 0x200000,
};

/* A process before it has its place in the tree. The links are indexes plus 1. */
struct entry {
    struct resident resident;
    uint32_t first_child, next_sibling;
};

typedef VECTOR(struct entry) entry_list;

static void resident_deinit(struct resident *resident)
{
    runtime_probe_deinit(&resident->runtime);
    identity_deinit(&resident->identity);
    free(resident->command);
}

void census_clear(struct census *census)
{
    VECTOR_EACH (resident, &census->residents)
        resident_deinit(resident);
    census->residents.count = 0;
    map_clear(&census->by_pid);
}

void census_deinit(struct census *census)
{
    census_clear(census);
    VECTOR_DEINIT(&census->residents);
    map_deinit(&census->by_pid);
    map_deinit(&census->plain_executables);
}

static bool read_resident(pid_t pid, struct buffer *text, struct resident *resident)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    struct proc_stat stat;
    uint64_t flags = 0;
    uint64_t threads = 0;
    uint64_t pages = 0;
    if (!file_load(AT_FDCWD, path, 4 * KIB, text) || !proc_parse_stat(buffer_string(text), &stat))
        return false;
    proc_parse_stat_field(text->data, STAT_FLAGS, &flags);
    proc_parse_stat_field(text->data, STAT_THREADS, &threads);
    proc_parse_stat_field(text->data, STAT_RSS, &pages);
    *resident = (struct resident){pid, stat.parent, .rss_bytes = pages * (uint64_t)getpagesize()};
    proc_parse_stat_field(text->data, PROC_STAT_START_TIME, &resident->start_time);
    uint64_t size = 0;
    proc_parse_stat_field(text->data, STAT_STACK, &resident->program);
    proc_parse_stat_field(text->data, STAT_USER_TIME, &resident->activity);
    proc_parse_stat_field(text->data, STAT_SIZE, &size);
    resident->program ^= XXH3_64bits(text->data, (size_t)(strrchr(text->data, ')') - text->data));
    resident->activity += size;
    /* The first thread is a zombie once it has exited, though others go on. */
    return !(flags & KERNEL_THREAD) && (!strchr("ZX", stat.state) || threads > 1);
}

/* Takes over from `earlier`, which may be NULL, what still holds. */
static bool renew_resident(pid_t pid, struct resident *earlier, uint64_t now, struct buffer *text,
                           struct resident *resident)
{
    bool checks = !earlier || now >= earlier->check_due;
    if (checks && !read_resident(pid, text, resident))
        return false;
    bool is_same = !checks || (earlier && earlier->start_time == resident->start_time &&
                               earlier->program == resident->program);
    uint64_t age = is_same ? now - earlier->program_seen : 0;
    /* By running, it may have loaded a runtime or written a title over its command line. */
    bool keeps =
        is_same && (!checks || earlier->is_followed || now < earlier->reexamine_due ||
                    (earlier->activity == resident->activity && !earlier->runtime.is_starting));
    if (keeps) {
        earlier->parent_pid = checks ? resident->parent_pid : earlier->parent_pid;
        *resident = *earlier;
        *earlier = (struct resident){0};
    } else {
        resident->program_seen = now - age;
        resident->reexamine_due = now + age;
    }
    if (checks)
        resident->check_due = now + MIN(age / CHECK_DIVISOR, LONGEST_CHECK_DELAY);
    return true;
}

static void read_entries(struct census *earlier, uint64_t now, entry_list *entries,
                         struct map *by_pid)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    pid_list pids = {0};
    pid_t own = getpid();
    proc_list(AT_FDCWD, "/proc", &pids);
    VECTOR_EACH (pid, &pids) {
        struct entry entry = {0};
        if (*pid == own ||
            !renew_resident(*pid, census_find(earlier, *pid), now, &text, &entry.resident))
            continue;
        VECTOR_PUSH(entries, entry);
        map_set(by_pid, (uint64_t)*pid, (uint32_t)entries->count);
    }
    VECTOR_DEINIT(&pids);
}

/* Returns the first root. A parent that is younger than its child has only been given that pid. */
static uint32_t link_entries(entry_list *entries, const struct map *by_pid)
{
    uint32_t first_root = 0;
    for (uint32_t number = (uint32_t)entries->count; number; number--) {
        struct entry *entry = &entries->items[number - 1];
        uint32_t parent = map_get(by_pid, (uint64_t)entry->resident.parent_pid);
        bool sound =
            parent && entries->items[parent - 1].resident.start_time <= entry->resident.start_time;
        uint32_t *first = sound ? &entries->items[parent - 1].first_child : &first_root;
        entry->next_sibling = *first;
        *first = number;
    }
    return first_root;
}

void census_take(struct census *census)
{
    census_clear(census);
    census_update(census, 0);
}

void census_update(struct census *census, uint64_t now)
{
    entry_list entries = {0};
    SCOPED(map_deinit) struct map numbers = {0};
    read_entries(census, now, &entries, &numbers);
    census_clear(census);
    census->check_due = now + LONGEST_CHECK_DELAY;
    VECTOR_RESERVE(&census->residents, entries.count + 1);

    struct resident *parent = NULL;
    for (uint32_t number = link_entries(&entries, &numbers); number || parent;) {
        struct resident *next = census->residents.items + census->residents.count;
        if (!number) {
            parent->end = next;
            number = entries.items[map_get(&numbers, (uint64_t)parent->pid) - 1].next_sibling;
            parent = parent->parent;
            continue;
        }
        *next = entries.items[number - 1].resident;
        next->parent = parent;
        next->is_our_ancestor = false;
        census->check_due = MIN(census->check_due, next->check_due);
        map_set(&census->by_pid, (uint64_t)next->pid, (uint32_t)++census->residents.count);
        parent = next;
        number = entries.items[number - 1].first_child;
    }
    VECTOR_DEINIT(&entries);
    for (parent = census_find(census, getppid()); parent; parent = parent->parent)
        parent->is_our_ancestor = true;
}

struct resident *census_find(const struct census *census, pid_t pid)
{
    uint32_t number = map_get(&census->by_pid, (uint64_t)pid);
    return number ? &census->residents.items[number - 1] : NULL;
}

bool census_open(const struct resident *resident, struct process *process)
{
    struct error ignored;
    return process_init(process, resident->pid, &ignored) &&
           proc_read_start_time(process->directory) == resident->start_time;
}

static void examine(struct census *census, struct resident *resident, bool named)
{
    resident->examined = true;
    SCOPED(process_deinit) struct process process;
    if (!census_open(resident, &process) ||
        !runtime_probe(&resident->runtime, &process, named, &census->plain_executables))
        return;
    resident->role = role_of(&process, NULL);
    free(resident->command);
    resident->command = command_line_of(&process, true);
    identity_deinit(&resident->identity);
    identity_read(&resident->identity, &process);
    const struct resident *above = resident->parent;
    /* A worker may have been started through a shell. */
    if (above && !above->runtime.kind)
        above = above->parent;
    if (above && above->runtime.kind)
        identity_inherit(&resident->identity, &above->identity);
}

bool census_examine(struct census *census, struct resident *resident)
{
    if (!resident->examined)
        examine(census, resident, false);
    return resident->runtime.kind != RUNTIME_NONE;
}

/* Labels are inherited, so those above it must go first. */
static void examine_ancestors(struct census *census, const struct resident *resident)
{
    VECTOR(struct resident *) line = {0};
    for (struct resident *above = resident->parent; above && !above->examined;
         above = above->parent)
        VECTOR_PUSH(&line, above);
    while (line.count)
        examine(census, line.items[--line.count], false);
    VECTOR_DEINIT(&line);
}

bool census_examine_named(struct census *census, struct resident *resident)
{
    examine_ancestors(census, resident);
    if (!resident->runtime.kind)
        examine(census, resident, true);
    return resident->runtime.kind != RUNTIME_NONE;
}

bool census_describe(struct resident *resident)
{
    SCOPED(process_deinit) struct process process;
    if (!census_open(resident, &process))
        return false;
    if (!resident->described)
        identity_read(&resident->identity, &process);
    resident->described = true;
    return census_command(resident);
}

const char *census_command(struct resident *resident)
{
    if (!resident->command) {
        SCOPED(process_deinit) struct process process;
        resident->command = census_open(resident, &process) ? command_line_of(&process, true)
                                                            : heap_copy_string("");
    }
    return resident->command;
}
