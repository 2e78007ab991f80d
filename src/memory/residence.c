#include "memory/residence.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/scope.h"
#include "target/exit_watch.h"

enum {
    TEXT_SIZE = 2048,
    STAT_FLAGS = 9,
    STAT_FAULTS = 10,
    STAT_PENDING_SIGNALS = 31,
    STAT_EXIT_STATUS = 52,
    FLAG_EXITING = 0x4,
    FLAG_FORKED_WITHOUT_EXEC = 0x40,
};

static bool read_text(const struct process *process, const char *name, char text[static TEXT_SIZE])
{
    SCOPED_CLOSE int file = process_open(process, name, O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, TEXT_SIZE - 1);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

static int64_t find_number(const char *text, const char *key)
{
    int64_t value = 0;
    return proc_parse_status(text, key, &value) ? value : 0;
}

/* "SIZE RESIDENT FILE-BACKED-AND-SHARED ...", in pages. */
bool residence_read(const struct process *process, struct residence *residence)
{
    char text[TEXT_SIZE];
    if (!read_text(process, "statm", text))
        return false;
    char *rest = text;
    int64_t size = strtoll(rest, &rest, 10);
    int64_t resident = strtoll(rest, &rest, 10);
    int64_t backed = strtoll(rest, &rest, 10);
    int64_t page = getpagesize();
    if (size)
        *residence = (struct residence){resident * page, MAX(resident - backed, 0) * page};
    return size != 0;
}

int64_t residence_read_status(const struct process *process, const char *key)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    process_load(process, "status", 64 * KIB, &text);
    return find_number(buffer_string(&text), key) * (int64_t)KIB;
}

bool residence_read_writes(const struct process *process, struct writes *writes)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!file_load(process->directory, "io", TEXT_SIZE, &text))
        return false;
    *writes =
        (struct writes){find_number(text.data, "wchar"), find_number(text.data, "write_bytes")};
    return true;
}

uint64_t residence_read_membership(const struct process *process)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    return process_load(process, "cgroup", MIB, &text) ? XXH3_64bits(text.data, text.length) : 0;
}

static uint64_t field(const char *stat, int number)
{
    uint64_t value = 0;
    return proc_parse_stat_field(stat, number, &value) ? value : 0;
}

int64_t residence_read_faults(const struct process *process)
{
    char stat[TEXT_SIZE];
    return read_text(process, "stat", stat) ? (int64_t)field(stat, STAT_FAULTS) * getpagesize() : 0;
}

bool residence_is_fork(const struct process *process)
{
    char stat[TEXT_SIZE];
    return read_text(process, "stat", stat) && field(stat, STAT_FLAGS) & FLAG_FORKED_WITHOUT_EXEC;
}

static enum fate fate_of_status(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? FATE_KILLED : FATE_ENDED;
}

enum fate residence_read_fate(const struct process *process, int exit_watch)
{
    char stat[TEXT_SIZE];
    if (!read_text(process, "stat", stat)) {
        int status = exit_watch_status(exit_watch, process->directory);
        return status < 0 ? FATE_UNKNOWN : fate_of_status(status);
    }
    /* The status shows as 0 where we may not trace the process, and before it is set. */
    int status = (int)(field(stat, STAT_EXIT_STATUS) & UINT16_MAX);
    bool is_exiting = field(stat, STAT_FLAGS) & FLAG_EXITING;
    if (status == SIGKILL || (is_exiting && status))
        return fate_of_status(status);
    if (is_exiting)
        return exit_watch_status(exit_watch, process->directory) == 0 ? FATE_ENDED : FATE_UNKNOWN;
    /* exit_group sends the other threads the same signal, but has then set a status. */
    return !status && field(stat, STAT_PENDING_SIGNALS) & 1U << (SIGKILL - 1) ? FATE_UNKNOWN
                                                                              : FATE_ALIVE;
}

bool residence_read_sharing(int directory, int64_t *proportional, int64_t *unshared)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!file_load(directory, "smaps_rollup", 8 * KIB, &text) || !text.length)
        return false;
    int64_t anon = find_number(text.data, "Anonymous");
    /* Pss_Anon dates from Linux 5.3. */
    int64_t divided = find_number(text.data, strstr(text.data, "Pss_Anon") ? "Pss_Anon" : "Pss");
    *proportional = MIN(divided, anon) * (int64_t)KIB;
    *unshared = MIN(find_number(text.data, "Private_Dirty"), anon) * (int64_t)KIB;
    return true;
}
