#include "formats/verdict.h"

#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"
#include "formats/wording.h"

enum {
    COMMAND_COLUMNS = 70,
    NAME_COLUMNS = 160,
    FRAMES_SHOWN = 8,
    FILES_NAMED = 2,
};

static void add_bytes(struct buffer *out, const char *before, int64_t bytes)
{
    buffer_add_string(out, before);
    wording_add_bytes(out, (uint64_t)MAX(bytes, 0));
}

/* Where it is too long, its paths lose their folders: the program's first. */
static void add_command(struct buffer *out, const char *command)
{
    SCOPED(buffer_deinit) struct buffer brief = {0};
    for (const char *word = command; *word;) {
        size_t length = strcspn(word, " ");
        const char *slash = *word == '/' ? memrchr(word, '/', length - 1) : NULL;
        const char *start =
            slash && brief.length + strlen(word) > COMMAND_COLUMNS ? slash + 1 : word;
        word += length + (word[length] == ' ');
        buffer_add(&brief, start, (size_t)(word - start));
    }
    text_add_fitted(out, buffer_string(&brief), COMMAND_COLUMNS);
}

static void add_party(struct buffer *out, const char *before, const struct oom_party *party)
{
    buffer_format(out, "%s`", before);
    add_command(out, party->command ? party->command : "?");
    buffer_format(out, "` (pid %" PRId64 ")", party->pid);
}

typedef VECTOR(const char *) frame_list;

/* Cuts `copy` up. */
static frame_list split_stack(struct buffer *copy, const char *stack)
{
    frame_list frames = {0};
    buffer_add_string(copy, stack);
    for (char *rest = copy->data, *line; (line = strsep(&rest, "\n"));)
        VECTOR_PUSH(&frames, line);
    return frames;
}

/* These only carry out what their caller asked for. */
static bool is_go_between(const char *frame)
{
    static const char *const marks[] = {"(<frozen ", "(os.py", "(shutil.py", "(libc.so",
                                        "(libc-",    "(ld-",   "(libstdc++"};
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
        if (strstr(frame, marks[i]))
            return true;
    return *frame == '<' && !strchr(frame, '(');
}

static void add_place(struct buffer *out, const char *before, const char *stack)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    frame_list frames = split_stack(&copy, stack);
    size_t count = frames.count;
    while (count > 1 && is_go_between(frames.items[count - 1]))
        count--;
    if (count) {
        buffer_add_string(out, before);
        text_add_fitted(out, frames.items[count - 1], NAME_COLUMNS);
    }
    VECTOR_DEINIT(&frames);
}

static bool has_cause(const struct oom_case *it, const char *cause)
{
    return strcmp(it->cause, cause) == 0;
}

static void add_time(struct buffer *out, const struct oom_case *it)
{
    buffer_add_string(out, " after ");
    wording_add_duration(out, it->time);
    if (it->phase) {
        buffer_add_string(out, ", in the ");
        text_add_fitted(out, it->phase, NAME_COLUMNS);
        buffer_add_string(out, " phase");
    }
}

static void add_kill(struct buffer *out, const struct oom_case *it)
{
    buffer_add_string(out, it->is_inferred ? "Probably killed" : "Killed");
    if (it->is_at_limit) {
        add_bytes(out, " at the ", it->limit);
        buffer_add_string(out, " limit");
    }
    add_time(out, it);
    if (!it->is_at_limit) {
        buffer_add_string(out, it->limit > 0 ? ", when the machine or an outer cgroup"
                                             : ", when the machine");
        add_bytes(out, " ran out of memory; the job held ", it->levels[MEMORY_HELD]);
    }
    if (it->is_inferred) {
        add_bytes(out, ". This OOM kill is inferred: the last that was seen is ",
                  it->levels[MEMORY_HELD]);
        buffer_add_string(out, " in use");
        if (it->rate > 0) {
            add_bytes(out, ", rising by ", it->rate);
            buffer_add_string(out, " a second");
        }
    } else if (it->victim.pid < 0) {
        buffer_add_string(out, ". The OOM killer took a process that lived too briefly to be seen");
    } else {
        add_party(out, ". The OOM killer took ", &it->victim);
        if (it->is_group)
            buffer_add_string(out, ", and the whole container with it");
    }
    buffer_add_byte(out, '.');
}

static void add_shortage(struct buffer *out, const struct oom_case *it)
{
    int64_t dirty = has_cause(it, CAUSE_DIRTY) ? it->levels[MEMORY_DIRTY] : 0;
    int64_t used = (int64_t)((uint64_t)it->levels[MEMORY_HELD] + (uint64_t)dirty);
    buffer_add_string(out, it->is_at_limit ? "Memory is low" : "The machine is low on memory");
    add_time(out, it);
    add_bytes(out, it->is_at_limit ? ": " : ": the job holds ", used);
    if (it->is_at_limit) {
        add_bytes(out, " of the ", it->limit);
        buffer_add_string(out, " limit is in use");
    }
    if (it->rate > 0) {
        add_bytes(out, ", rising by ", it->rate);
        buffer_add_string(out, " a second");
    }
    buffer_add_byte(out, '.');
}

static void add_culprit(struct buffer *out, const char *before, const struct oom_case *it,
                        bool is_kill)
{
    if (is_kill && !it->is_inferred && it->culprit.pid == it->victim.pid)
        buffer_format(out, "%sthat process", before);
    else
        add_party(out, before, &it->culprit);
    if (it->peers)
        buffer_format(out, " and %" PRId64 " more like it", it->peers);
    if (it->origin && !it->growth_is_python)
        add_place(out, it->is_awaited ? ", awaited in " : ", started from ", it->origin);
}

static void add_live_size(struct buffer *out, const struct oom_case *it,
                          const struct oom_allocations *live)
{
    add_bytes(out, it->are_estimated ? "an estimated " : "", live->bytes);
    if (live->untouched > live->bytes / 100) {
        add_bytes(out, " (", live->untouched);
        buffer_add_string(out, " untouched)");
    }
}

static void add_heap(struct buffer *out, const struct oom_case *it, bool is_kill)
{
    const char *was = is_kill ? "was" : "is";
    add_bytes(out, " ", (int64_t)((uint64_t)it->culprit.bytes + (uint64_t)it->peer_bytes));
    buffer_format(out, " %s", was);
    add_culprit(out, " the heap of ", it, is_kill);
    if (it->growth_stack)
        add_place(out,
                  it->origin && !it->growth_is_python ? ". It grew last in "
                                                      : ", which grew last in ",
                  it->growth_stack);
    buffer_add_byte(out, '.');
    if (it->allocations[0].stack) {
        buffer_add_string(out, " Of its live allocations, ");
        add_live_size(out, it, &it->allocations[0]);
        add_place(out, " came from ", it->allocations[0].stack);
        buffer_add_byte(out, '.');
    }
    const struct oom_party *largest = &it->holders[0];
    if (largest->pid >= 0 && largest->pid != it->culprit.pid &&
        largest->bytes - it->peer_bytes > it->culprit.bytes) {
        if (is_kill && !it->is_inferred && largest->pid == it->victim.pid)
            buffer_add_string(out, " The victim");
        else
            add_party(out, " ", largest);
        add_bytes(out, " had more, ", largest->bytes);
        buffer_add_string(out, ", but less of the latest growth.");
    }
    if (it->limit > 0 && it->levels[MEMORY_SHMEM] > it->limit / 5) {
        add_bytes(out, " Another ", it->levels[MEMORY_SHMEM]);
        buffer_format(out, " %s tmpfs and shared memory.", was);
    }
    if (it->copied / 2 > it->culprit.bytes / 4 + it->peer_bytes / 4)
        buffer_add_string(out, " Most of that is copies of pages that were shared since a fork, "
                               "which even a reference count dirties. Keep shared data in arrays, "
                               "call gc.freeze() before forking, or use fewer workers.");
    else
        buffer_format(out, " Hold less %sat once, or %s.", it->growth_stack ? "there " : "",
                      it->is_at_limit ? "raise the limit" : "give the job more memory");
}

static void add_tmpfs(struct buffer *out, const struct oom_case *it, bool is_kill)
{
    const char *was = is_kill ? "was" : "is";
    add_bytes(out, " ", it->levels[MEMORY_SHMEM]);
    if (it->is_mapped)
        buffer_format(out, " %s shared memory", was);
    else
        buffer_format(out, " %s files %s", was, it->folder ? "in " : "on tmpfs, or shared memory");
    if (it->folder && !it->is_mapped)
        text_add_fitted(out, it->folder, NAME_COLUMNS);
    if (it->culprit.pid >= 0) {
        bool is_most = it->culprit.bytes > it->levels[MEMORY_SHMEM] / 4 * 3 - it->peer_bytes;
        add_culprit(out, is_most ? ", written by " : ", the latest written by ", it, is_kill);
    }
    if (it->growth_stack && it->growth_is_python)
        add_place(out, " in ", it->growth_stack);
    for (size_t i = 0; i < FILES_NAMED && it->files[i].path; i++) {
        buffer_add_string(out, i ? " and " : ". The largest: ");
        text_add_fitted(out, it->files[i].path, NAME_COLUMNS);
        add_bytes(out, " (", it->files[i].bytes);
        buffer_add_byte(out, ')');
    }
    buffer_add_string(out, it->is_mapped ? ". Release it sooner, or allow for it in the limit."
                                         : ". Files on tmpfs count as memory: put them on a disk, "
                                           "or allow for them in the limit.");
}

void verdict_add(struct buffer *out, const struct oom_case *it, bool is_kill)
{
    const char *was = is_kill ? "was" : "is";
    (is_kill ? add_kill : add_shortage)(out, it);
    if (has_cause(it, CAUSE_HEAP) && it->culprit.pid >= 0) {
        add_heap(out, it, is_kill);
    } else if (has_cause(it, CAUSE_TMPFS)) {
        add_tmpfs(out, it, is_kill);
    } else if (has_cause(it, CAUSE_DIRTY)) {
        add_bytes(out, " ", it->levels[MEMORY_DIRTY]);
        buffer_format(out, " %s file data that the disk had yet to take", was);
        if (it->culprit.pid >= 0)
            add_culprit(out, ", written by ", it, is_kill);
        buffer_add_string(out, ". Call fsync as you go, use a faster disk, or raise the limit.");
    } else if (has_cause(it, CAUSE_KERNEL)) {
        add_bytes(out, " ", it->levels[MEMORY_KERNEL]);
        buffer_format(out,
                      " %s the kernel's own: page tables, pipe and socket buffers, threads and "
                      "files. Keep fewer of those, or raise the limit.",
                      was);
    } else if (is_kill && it->is_at_limit) {
        buffer_add_string(out, " What took the memory was not seen.");
    } else if (is_kill) {
        buffer_add_string(out, " Look at what else ran there, or reserve this job's memory.");
    }
}

static void add_kinds(struct buffer *out, const struct oom_case *it)
{
    static const char *const names[] = {"anonymous", "tmpfs and shared", "clean cache",
                                        "dirty",     "kernel",           "swap"};
    const char *separator = "  Memory: ";
    for (size_t kind = 0; kind < ARRAY_LENGTH(names); kind++) {
        if (it->levels[kind] < (int64_t)(MIB / 2))
            continue;
        add_bytes(out, separator, it->levels[kind]);
        buffer_format(out, " %s", names[kind]);
        separator = ", ";
    }
    if (*separator == ',')
        buffer_add_byte(out, '\n');
}

static void add_amount_column(struct buffer *out, int64_t bytes)
{
    SCOPED(buffer_deinit) struct buffer amount = {0};
    add_bytes(&amount, "", bytes);
    buffer_format(out, "  %10s  ", buffer_string(&amount));
}

/* Innermost last, as Python prints them. */
static void add_stack(struct buffer *out, const char *stack)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    frame_list frames = split_stack(&copy, stack);
    size_t first = frames.count - MIN(frames.count, FRAMES_SHOWN);
    buffer_add_string(out, first ? ":\n      ...\n" : ":\n");
    for (size_t i = first; i < frames.count; i++) {
        buffer_add_string(out, "      ");
        text_add_fitted(out, frames.items[i], NAME_COLUMNS);
        buffer_add_byte(out, '\n');
    }
    VECTOR_DEINIT(&frames);
}

static void add_last_stack(struct buffer *out, const struct oom_party *party, const char *shown)
{
    if (!party->stack || (shown && strcmp(party->stack, shown) == 0))
        return;
    buffer_format(out, "  Last seen in pid %" PRId64, party->pid);
    add_stack(out, party->stack);
}

void verdict_add_details(struct buffer *out, const struct oom_case *it)
{
    add_kinds(out, it);
    for (size_t i = 0; i < OOM_CASE_HOLDERS && it->holders[i].pid >= 0; i++) {
        add_amount_column(out, it->holders[i].bytes);
        add_party(out, "", &it->holders[i]);
        buffer_add_byte(out, '\n');
    }
    for (size_t i = 0; i < OOM_CASE_FILES && it->files[i].path; i++) {
        add_amount_column(out, it->files[i].bytes);
        text_add_fitted(out, it->files[i].path, NAME_COLUMNS);
        buffer_add_byte(out, '\n');
    }
    /* Where in `tar` the writing was done helps nobody. */
    bool shows_own = it->growth_is_python || !it->origin || has_cause(it, CAUSE_HEAP);
    if (it->growth_stack && shows_own) {
        buffer_format(out, "  Pid %" PRId64 " grew", it->culprit.pid);
        if (it->growth_bytes > 0)
            add_bytes(out, " by ", it->growth_bytes);
        buffer_add_string(out, " in");
        add_stack(out, it->growth_stack);
    }
    for (size_t i = 0; i < OOM_CASE_ALLOCATIONS && it->allocations[i].stack; i++) {
        buffer_format(out, "  Pid %" PRId64 " holds ", it->culprit.pid);
        add_live_size(out, it, &it->allocations[i]);
        add_place(out, " allocated in ", it->allocations[i].stack);
        buffer_add_byte(out, '\n');
    }
    if (it->origin) {
        buffer_format(out, "  Pid %" PRId64 " was %s", it->culprit.pid,
                      it->is_awaited ? "awaited in" : "started from");
        add_stack(out, it->origin);
    }
    if (shows_own)
        add_last_stack(out, &it->culprit, it->growth_stack);
    if (it->victim.pid != it->culprit.pid)
        add_last_stack(out, &it->victim, it->origin);
}
