#include "target/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>

#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

/* As proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FAULTS = 10,
    STAT_CPU = 39,
    STAT_POLICY = 41,
    STAT_EXIT_STATUS = 52
};

/* Takes the digits at `*text` and the spaces after them. */
static bool next_number(const char **text, uint64_t *value)
{
    const char *at = *text;
    for (*value = 0; *at >= '0' && *at <= '9'; at++)
        *value = *value * 10 + (uint64_t)(*at - '0');
    bool found = at != *text;
    while (*at == ' ' || *at == '\t')
        at++;
    *text = at;
    return found;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    /* The name before the state may hold anything, spaces and parentheses too. */
    const char *at = strrchr(text, ')');
    if (!at || at[1] != ' ')
        return false;
    at += 2;
    *stat = (struct proc_stat){.state = *at, .cpu = -1, .exit_status = -1};
    int last = stat->state == 'Z' ? STAT_EXIT_STATUS : STAT_POLICY;
    for (int field = STAT_STATE + 1; field <= last && (at = strchr(at, ' ')); field++) {
        const char *digits = ++at;
        uint64_t value = 0;
        if (field == STAT_FAULTS)
            next_number(&digits, &stat->faults);
        if (field != STAT_PARENT && field != STAT_CPU && field != STAT_POLICY && field != last)
            continue;
        if (!next_number(&digits, &value) || value > INT_MAX)
            return false;
        if (field == STAT_PARENT)
            stat->parent = (pid_t)value;
        else if (field == STAT_CPU)
            stat->cpu = (int)value;
        else if (field == STAT_EXIT_STATUS)
            stat->exit_status = (int)value;
        else
            stat->realtime = value == SCHED_FIFO || value == SCHED_RR || value == SCHED_DEADLINE;
    }
    return stat->state != '\0';
}

bool proc_parse_stat_field(const char *text, int field, uint64_t *value)
{
    const char *at = strrchr(text, ')');
    for (int passed = STAT_STATE - 1; at && passed < field; passed++)
        if ((at = strchr(at, ' ')))
            at++;
    return at && next_number(&at, value);
}

bool proc_parse_schedstat(const char *text, struct proc_schedstat *schedstat)
{
    return next_number(&text, &schedstat->runtime) && next_number(&text, &schedstat->queued) &&
           next_number(&text, &schedstat->arrivals);
}

const char *proc_status_value(const char *text, const char *key)
{
    size_t length = strlen(key);
    while (strncmp(text, key, length) != 0 || text[length] != ':') {
        text = strchr(text, '\n');
        if (!text)
            return NULL;
        text++;
    }
    text += length + 1;
    return text + strspn(text, " \t");
}

bool proc_is_nested(const char *text)
{
    uint64_t id = 0;
    text = proc_status_value(text, "NSpid");
    return text && next_number(&text, &id) && next_number(&text, &id);
}

bool proc_parse_status(const char *text, const char *key, int64_t *value)
{
    if (!(text = proc_status_value(text, key)))
        return false;
    bool found = false;
    for (uint64_t number = 0; next_number(&text, &number) && number <= INT64_MAX; found = true)
        *value = (int64_t)number;
    return found;
}

bool proc_read_stat(int directory, const char *path, struct proc_stat *stat)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    return file_load(directory, path, 4 * KIB, &text) && proc_parse_stat(text.data, stat);
}

bool proc_read_status(int directory, const char *path, const char *key, int64_t *value)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    return file_load(directory, path, MIB, &text) && proc_parse_status(text.data, key, value);
}

uint64_t proc_read_start_time(int directory)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    uint64_t ticks = 0;
    if (file_load(directory, "stat", 4 * KIB, &text))
        proc_parse_stat_field(buffer_string(&text), PROC_STAT_START_TIME, &ticks);
    return ticks;
}

bool proc_list(int directory, const char *path, pid_list *pids)
{
    int descriptor = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder) {
        scope_close(&descriptor);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int64_t pid = 0;
        if (text_to_integer(entry->d_name, &pid) && pid > 0 && pid <= INT_MAX)
            VECTOR_PUSH(pids, (pid_t)pid);
    }
    closedir(folder);
    return true;
}

bool proc_read_pids(int directory, const char *path, pid_list *pids)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!file_load(directory, path, 4 * MIB, &text))
        return false;
    const char *at = buffer_string(&text);
    for (uint64_t pid = 0; next_number(&at, &pid) && pid <= INT_MAX; at += *at == '\n')
        VECTOR_PUSH(pids, (pid_t)pid);
    return true;
}
