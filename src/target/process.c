#include "target/process.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "target/permission/refusal.h"
#include "target/permission/seccomp.h"
#include "target/sight.h"

enum {
    RANGES_PER_CALL = 64,
    STAT_VIRTUAL_SIZE = 23,
    STAT_START_OF_STACK = 28,
    STACK_SEARCH_LIMIT = 8 << 20 /* More than the kernel lets the pointers take. */
};

static int gather_directly(void *context, struct memory_range *ranges, size_t count)
{
    const struct process *process = context;
    for (size_t i = 0; i < count; i++)
        ranges[i].copied = 0;
    while (count) {
        struct iovec local[RANGES_PER_CALL];
        struct iovec remote[RANGES_PER_CALL];
        size_t batch = MIN(count, RANGES_PER_CALL);
        for (size_t i = 0; i < batch; i++) {
            local[i] = (struct iovec){ranges[i].destination, ranges[i].length};
            remote[i] = (struct iovec){(void *)(uintptr_t)ranges[i].address, ranges[i].length};
        }
        ssize_t copied = process_vm_readv(process->reader, local, batch, remote, batch, 0);
        if (copied < 0 && errno != EFAULT)
            return errno;

        /* The call stops at the first unreadable byte; go on with the range after that one. */
        size_t left = (size_t)MAX(copied, 0);
        for (bool whole = true; whole && batch; batch--, count--, ranges++) {
            ranges->copied = MIN(left, ranges->length);
            left -= ranges->copied;
            whole = ranges->copied == ranges->length;
        }
    }
    return 0;
}

static int gather_from_file(void *context, struct memory_range *ranges, size_t count)
{
    const struct process *process = context;
    int failure = 0;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        ssize_t copied =
            pread(process->memory_file, range->destination, range->length, (off_t)range->address);
        range->copied = (size_t)MAX(copied, 0);
        if (copied == 0 && range->length)
            failure = ESRCH;
    }
    return failure;
}

static bool has_not_exited(const char *text)
{
    struct proc_stat stat;
    return proc_parse_stat(text, &stat) && !strchr("ZX", stat.state);
}

static bool has_memory(const char *text)
{
    const int virtual_size_field = 23;
    uint64_t size = 0;
    return proc_parse_stat_field(text, virtual_size_field, &size) && size;
}

/* One whose file we lack the means to open is taken to pass: a job does not end by our shortage. */
static bool thread_passes(const struct process *process, pid_t tid, bool (*test)(const char *stat))
{
    SCOPED_FREE char *path = heap_format("task/%d/stat", tid);
    SCOPED(buffer_deinit) struct buffer text = {0};
    return file_load(process->directory, path, 4 * KIB, &text) ? test(buffer_string(&text))
                                                               : file_is_shortage(errno);
}

/* The first thread whose stat file passes the test, or 0. */
static pid_t find_thread(const struct process *process, bool (*test)(const char *stat))
{
    if (thread_passes(process, process->pid, test))
        return process->pid;
    pid_list threads = {0};
    pid_t found = 0;
    proc_list(process->directory, "task", &threads);
    for (size_t i = 0; i < threads.count && !found; i++)
        if (thread_passes(process, threads.items[i], test))
            found = threads.items[i];
    VECTOR_DEINIT(&threads);
    return found;
}

static pid_t living_thread(const struct process *process)
{
    return find_thread(process, has_not_exited);
}

bool process_is_alive(const struct process *process)
{
    return living_thread(process) != 0;
}

static bool ended_error(const struct process *process, struct error *error)
{
    struct proc_stat stat;
    if (proc_read_stat(process->directory, "stat", &stat))
        error_set(error,
                  "cannot read process %d: it has exited, and is a zombie until its parent %d "
                  "collects it; give the pid of a running process",
                  process->pid, stat.parent);
    else
        error_set(error, "cannot read process %d: no such process; check the pid", process->pid);
    error->number = ESRCH;
    return false;
}

static bool unseen_error(const struct process *process, struct error *error)
{
    if (sight_is_hidden(process->pid)) {
        error_set(error, "cannot read process %d: permission denied", process->pid);
        error->number = EPERM;
    } else {
        ended_error(process, error);
    }
    SCOPED(diagnosis_deinit) struct diagnosis diagnosis = {0};
    sight_diagnose(process->pid, &diagnosis);
    diagnosis_advise(&diagnosis, error);
    return false;
}

static bool open_directory(struct process *process, pid_t pid)
{
    SCOPED_FREE char *path = heap_format("/proc/%d", pid);
    scope_close(&process->directory);
    process->pid = pid;
    process->directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return process->directory >= 0;
}

bool process_init(struct process *process, pid_t pid, struct error *error)
{
    *process = (struct process){.directory = -1, .memory_file = -1};
    process->memory = (struct memory){process, gather_directly};
    if (!sight_check(error))
        return false;
    SCOPED(buffer_deinit) struct buffer status = {0};
    if (!open_directory(process, pid) || !file_load(process->directory, "status", MIB, &status)) {
        if (errno != ENOENT && errno != ESRCH && errno != EPERM)
            return error_set_errno(error, errno, "cannot open /proc/%d", pid);
        return unseen_error(process, error);
    }
    int64_t id = pid;
    if (proc_parse_status(buffer_string(&status), "Tgid", &id) && id != pid)
        open_directory(process, (pid_t)id);
    process->has_own_pid_namespace = proc_is_nested(buffer_string(&status));
    if (clock_getcpuclockid(process->pid, &process->cpu_clock) != 0)
        process->cpu_clock = 0;
    process->reader = living_thread(process);
    return process->reader || ended_error(process, error);
}

void process_deinit(struct process *process)
{
    scope_close(&process->directory);
    scope_close(&process->memory_file);
}

/* Once the first thread has exited, the files that describe the address space are the others'. */
static char *own_file(const struct process *process, const char *name)
{
    return process->reader == process->pid ? heap_copy_string(name)
                                           : heap_format("../%d/%s", process->reader, name);
}

int process_open(const struct process *process, const char *name, int flags)
{
    SCOPED_FREE char *path = own_file(process, name);
    return openat(process->directory, path, flags | O_CLOEXEC);
}

bool process_load(const struct process *process, const char *name, size_t limit,
                  struct buffer *text)
{
    SCOPED_FREE char *path = own_file(process, name);
    return file_load(process->directory, path, limit, text);
}

/* 0 if it cannot be read. */
static uint64_t stat_field(const struct process *process, int field)
{
    SCOPED(buffer_deinit) struct buffer stat = {0};
    uint64_t value = 0;
    if (process_load(process, "stat", 4 * KIB, &stat))
        proc_parse_stat_field(buffer_string(&stat), field, &value);
    return value;
}

/* Returns 0 or an errno. The kernel checks our right to read before it looks at the address. */
static int choose_way_in(struct process *process)
{
    uint8_t byte = 0;
    struct memory_range nothing = {0, 1, &byte, 0};
    int failure = seccomp_denies(CALL_READ_MEMORY) ? ENOSYS : gather_directly(process, &nothing, 1);
    if (failure != ENOSYS && failure != EPERM)
        return failure;
    process->memory_file = process_open(process, "mem", O_RDONLY);
    if (process->memory_file < 0) {
        /* The file of a process that is exiting passes to root, which is no refusal. */
        failure = errno;
        return stat_field(process, STAT_VIRTUAL_SIZE) ? failure : ESRCH;
    }
    process->memory.gather = gather_from_file;
    return 0;
}

/*
 * The program's first stack holds argc, the pointers to the arguments and the environment, and then
 * the auxiliary vector. Programs rearrange the pointers, so we look for the entry itself.
 */
static uint64_t find_mark_on_stack(const struct process *process)
{
    uint64_t start = stat_field(process, STAT_START_OF_STACK);
    if (!start)
        return 0;
    uint64_t words[MEMORY_PAGE / sizeof(uint64_t)];
    for (uint64_t at = start + sizeof *words; at - start < STACK_SEARCH_LIMIT;) {
        size_t count = memory_read_some(&process->memory, at, words, sizeof words) / sizeof *words;
        if (count < 2)
            break;
        for (size_t i = 0; i + 1 < count; i++, at += sizeof *words)
            if (words[i] == AT_RANDOM && words[i + 1] > at && words[i + 1] - at < MEMORY_PAGE)
                return words[i + 1];
    }
    return 0;
}

/* With SYS_PTRACE alone we may read another user's memory, but not the files that it owns. */
static uint64_t find_mark(const struct process *process)
{
    SCOPED(buffer_deinit) struct buffer vector = {0};
    if (!process_load(process, "auxv", 4 * KIB, &vector))
        return find_mark_on_stack(process);
    struct reader entries = reader_over(vector.data, vector.length);
    while (reader_remaining(&entries)) {
        uint64_t type = reader_u64(&entries);
        uint64_t value = reader_u64(&entries);
        if (type == AT_RANDOM)
            return value;
    }
    return 0;
}

/* Returns 0 or an errno. */
static int read_mark(struct process *process)
{
    int failure = choose_way_in(process);
    if (failure)
        return failure;
    process->mark_address = find_mark(process);
    bool found = process->mark_address && memory_read(&process->memory, process->mark_address,
                                                      process->mark, PROCESS_MARK_SIZE);
    return found ? 0 : ENOEXEC;
}

/* Returns 0 or an errno. */
static int try_memory(struct process *process)
{
    scope_close(&process->memory_file);
    process->memory.gather = gather_directly;
    process->reader = living_thread(process);
    int failure = process->reader ? read_mark(process) : ESRCH;
    if (failure)
        process->mark_address = 0;
    return failure == EACCES ? EPERM : failure;
}

bool process_open_memory(struct process *process, struct error *error)
{
    int failure = try_memory(process);
    if (failure == EPERM) {
        error_set(error, "cannot read process %d: permission denied", process->pid);
        error->number = EPERM;
        /* An exec may have lifted the refusal meanwhile, and then nothing would explain it. */
        if (!refusal_explain_memory(process, error))
            failure = try_memory(process);
    }
    if (!failure)
        return true;
    if (!process_is_alive(process))
        return ended_error(process, error);
    if (failure == EPERM)
        return false;
    /* It is in the middle of an exec or an exit, or it has no address space like ours. */
    error_set(error, "cannot read process %d: it runs no 64-bit program; check the pid",
              process->pid);
    error->number = ENOEXEC;
    return false;
}

static bool mark_holds(const struct process *process)
{
    uint8_t mark[PROCESS_MARK_SIZE];
    return memory_read(&process->memory, process->mark_address, mark, sizeof mark) &&
           memcmp(mark, process->mark, sizeof mark) == 0;
}

enum process_change process_check(struct process *process)
{
    if (mark_holds(process))
        return PROCESS_UNCHANGED;
    pid_t holder = find_thread(process, has_memory);
    if (holder == process->reader)
        return PROCESS_REPLACED;
    if (!holder)
        return process_is_alive(process) ? PROCESS_ENDING : PROCESS_ENDED;
    /* The thread that we read through has exited, alone or as the first of all. */
    process->reader = holder;
    return mark_holds(process) ? PROCESS_UNCHANGED : PROCESS_ENDING;
}

bool process_cpu_time(const struct process *process, uint64_t *nanoseconds)
{
    struct timespec time;
    if (!process->cpu_clock || clock_gettime(process->cpu_clock, &time) != 0)
        return false;
    *nanoseconds = clock_nanoseconds(time);
    return true;
}

char *process_link(const struct process *process, const char *name)
{
    char target[PATH_MAX];
    SCOPED_FREE char *path = own_file(process, name);
    ssize_t length = readlinkat(process->directory, path, target, sizeof target);
    return heap_format("%.*s", (int)MAX(length, 0), target);
}

bool process_mappings(const struct process *process, mapping_list *mappings)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!process_load(process, "maps", 64 * MIB, &text))
        return false;
    mappings_parse(text.data, mappings);
    return true;
}
