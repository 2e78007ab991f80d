#include "target/accounts.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"

/* As proc(5) numbers them. The figure for a process's children follows each of the first two. */
enum {
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_CHILDREN_USER = 16,
    STAT_CHILDREN_SYSTEM = 17,
    STAT_THREADS = 20,
};

static void usage_add(struct usage *sum, struct usage more)
{
    for (size_t i = 0; i < USAGE_ITEMS; i++)
        sum->of[i] += more.of[i];
}

static void usage_raise(struct usage *usage, struct usage least)
{
    for (size_t i = 0; i < USAGE_ITEMS; i++)
        usage->of[i] = MAX(usage->of[i], least.of[i]);
}

static struct usage lifetime_usage(const struct account *account)
{
    struct usage usage = account->collected;
    usage_raise(&usage, account->departed);
    usage_add(&usage, account->own);
    return usage;
}

void accounts_deinit(struct accounts *accounts)
{
    VECTOR_EACH (account, &accounts->members)
        VECTOR_DEINIT(&account->threads);
    VECTOR_DEINIT(&accounts->members);
    map_deinit(&accounts->by_pid);
    map_deinit(&accounts->seen);
}

static struct account *find(const struct accounts *accounts, pid_t pid)
{
    uint32_t number = map_get(&accounts->by_pid, (uint64_t)pid);
    return number ? &accounts->members.items[number - 1] : NULL;
}

void accounts_add(struct accounts *accounts, pid_t pid, uint64_t start_time)
{
    if (find(accounts, pid))
        return;
    VECTOR_PUSH(&accounts->members, (struct account){.pid = pid, .start_time = start_time});
    map_set(&accounts->by_pid, (uint64_t)pid, (uint32_t)accounts->members.count);
}

static uint64_t field(const struct buffer *stat, int number)
{
    uint64_t value = 0;
    proc_parse_stat_field(buffer_string(stat), number, &value);
    return value;
}

static bool load_stat(pid_t pid, struct buffer *text, struct proc_stat *stat)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return file_load(AT_FDCWD, path, 4 * KIB, text) && proc_parse_stat(buffer_string(text), stat);
}

static void list_threads(pid_t pid, pid_list *threads)
{
    SCOPED_FREE char *path = heap_format("/proc/%d/task", pid);
    proc_list(AT_FDCWD, path, threads);
}

static void read_switches(struct account *account, struct buffer *text)
{
    __typeof__(account->threads) before = account->threads;
    SCOPED(map_deinit) struct map numbers = {0};
    for (size_t i = 0; i < before.count; i++)
        map_set(&numbers, (uint64_t)before.items[i].tid, (uint32_t)i + 1);
    pid_list tids = {0};
    list_threads(account->pid, &tids);
    memset(&account->threads, 0, sizeof account->threads);
    VECTOR_EACH (tid, &tids) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/status", account->pid, *tid);
        int64_t willing = 0;
        int64_t forced = 0;
        if (!file_load(AT_FDCWD, path, MIB, text) ||
            !proc_parse_status(buffer_string(text), "voluntary_ctxt_switches", &willing) ||
            !proc_parse_status(text->data, "nonvoluntary_ctxt_switches", &forced))
            continue;
        uint64_t count = (uint64_t)willing + (uint64_t)forced;
        uint32_t number = map_get(&numbers, (uint64_t)*tid);
        uint64_t last = number && before.items ? before.items[number - 1].count : 0;
        /* A count that has fallen is another thread's. */
        account->own.of[USAGE_SWITCHES] += count >= last ? count - last : count;
        VECTOR_PUSH(&account->threads, (struct thread_switches){*tid, count});
    }
    VECTOR_DEINIT(&tids);
    VECTOR_DEINIT(&before);
}

static void read_account(const struct accounts *accounts, struct account *account,
                         struct buffer *text)
{
    /* The clock is read first, so that the start time vouches for it too. */
    clockid_t clock = 0;
    struct timespec time = {0};
    bool has_clock =
        clock_getcpuclockid(account->pid, &clock) == 0 && clock_gettime(clock, &time) == 0;
    struct proc_stat stat;
    /* A process that is being collected shows no threads, and zeroes for all else. */
    account->is_gone |= !load_stat(account->pid, text, &stat) || !field(text, STAT_THREADS) ||
                        field(text, PROC_STAT_START_TIME) != account->start_time;
    if (account->is_gone)
        return;
    account->parent = stat.parent;
    account->has_ended = strchr("ZX", stat.state) && field(text, STAT_THREADS) == 1;

    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t *own = account->own.of;
    uint64_t cpu_before = own[USAGE_CPU];
    own[USAGE_USER] = field(text, STAT_USER) * tick;
    own[USAGE_SYSTEM] = field(text, STAT_SYSTEM) * tick;
    own[USAGE_CPU] = has_clock ? clock_nanoseconds(time) : own[USAGE_USER] + own[USAGE_SYSTEM];
    own[USAGE_MINOR_FAULTS] = field(text, STAT_MINOR_FAULTS);
    own[USAGE_MAJOR_FAULTS] = field(text, STAT_MAJOR_FAULTS);
    if (accounts->follows_children) {
        uint64_t *theirs = account->collected.of;
        theirs[USAGE_USER] = field(text, STAT_CHILDREN_USER) * tick;
        theirs[USAGE_SYSTEM] = field(text, STAT_CHILDREN_SYSTEM) * tick;
        theirs[USAGE_CPU] = theirs[USAGE_USER] + theirs[USAGE_SYSTEM];
        theirs[USAGE_MINOR_FAULTS] = field(text, STAT_MINOR_FAULTS + 1);
        theirs[USAGE_MAJOR_FAULTS] = field(text, STAT_MAJOR_FAULTS + 1);
    }
    if (accounts->reads_switches &&
        (!has_clock || own[USAGE_CPU] != cpu_before || !account->threads.count))
        read_switches(account, text);
}

/* Only pids that are new in /proc are read: no process becomes a descendant later in its life. */
static void add_children(struct accounts *accounts, struct buffer *text)
{
    pid_list pids = {0};
    VECTOR(struct account) strangers = {0};
    proc_list(AT_FDCWD, "/proc", &pids);
    pid_t own = getpid();
    VECTOR_EACH (pid, &pids) {
        struct proc_stat stat;
        if (!map_get(&accounts->seen, (uint64_t)*pid) && *pid != own &&
            load_stat(*pid, text, &stat))
            VECTOR_PUSH(&strangers,
                        (struct account){*pid, stat.parent, field(text, PROC_STAT_START_TIME)});
    }
    map_clear(&accounts->seen);
    VECTOR_EACH (pid, &pids)
        map_set(&accounts->seen, (uint64_t)*pid, 1);

    /* Once pids have wrapped around, a child can be listed before its parent. */
    for (size_t known = 0; known != accounts->members.count;) {
        known = accounts->members.count;
        VECTOR_EACH (stranger, &strangers) {
            const struct account *parent = find(accounts, stranger->parent);
            if (parent ? parent->start_time <= stranger->start_time
                       : accounts->adopter && stranger->parent == accounts->adopter)
                accounts_add(accounts, stranger->pid, stranger->start_time);
        }
    }
    VECTOR_DEINIT(&strangers);
    VECTOR_DEINIT(&pids);
}

/* Children come after their parents, so going backwards hands usage up through generations. */
static void remove_gone(struct accounts *accounts)
{
    for (size_t i = accounts->members.count; i-- > 0;) {
        struct account *account = &accounts->members.items[i];
        if (!account->is_gone)
            continue;
        struct account *parent = find(accounts, account->parent);
        bool inherits =
            accounts->follows_children && parent && (parent < account || !parent->is_gone);
        usage_add(inherits ? &parent->departed : &accounts->departed, lifetime_usage(account));
        VECTOR_DEINIT(&account->threads);
    }
    size_t kept = 0;
    map_clear(&accounts->by_pid);
    VECTOR_EACH (account, &accounts->members) {
        if (account->is_gone)
            continue;
        accounts->members.items[kept++] = *account;
        map_set(&accounts->by_pid, (uint64_t)account->pid, (uint32_t)kept);
    }
    accounts->members.count = kept;
}

void accounts_look(struct accounts *accounts)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    /* A parent is read before its children, or one that it collects meanwhile would count twice. */
    VECTOR_EACH (account, &accounts->members)
        read_account(accounts, account, &text);
    remove_gone(accounts);
    size_t known = accounts->members.count;
    if (accounts->follows_children)
        add_children(accounts, &text);
    for (size_t i = known; i < accounts->members.count; i++)
        read_account(accounts, &accounts->members.items[i], &text);
}

static struct usage sum(const struct accounts *accounts)
{
    struct usage total = accounts->departed;
    VECTOR_EACH (account, &accounts->members)
        usage_add(&total, lifetime_usage(account));
    return total;
}

void accounts_begin(struct accounts *accounts)
{
    accounts_look(accounts);
    VECTOR_EACH (account, &accounts->members)
        usage_raise(&account->departed, account->collected);
    accounts->baseline = sum(accounts);
}

static uint64_t nanoseconds_of(struct timeval time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

void accounts_settle(struct accounts *accounts, pid_t job, const struct rusage *used)
{
    struct account *account = find(accounts, job);
    if (account)
        account->is_gone = true;
    map_set(&accounts->seen, (uint64_t)job, 1);
    accounts_look(accounts);
    uint64_t user = nanoseconds_of(used->ru_utime);
    uint64_t system = nanoseconds_of(used->ru_stime);
    usage_raise(&accounts->departed,
                (struct usage){{[USAGE_CPU] = user + system,
                                [USAGE_USER] = user,
                                [USAGE_SYSTEM] = system,
                                [USAGE_MINOR_FAULTS] = (uint64_t)used->ru_minflt,
                                [USAGE_MAJOR_FAULTS] = (uint64_t)used->ru_majflt,
                                [USAGE_SWITCHES] = (uint64_t)(used->ru_nvcsw + used->ru_nivcsw)}});
}

struct usage accounts_total(const struct accounts *accounts)
{
    struct usage total = sum(accounts);
    for (size_t i = 0; i < USAGE_ITEMS; i++)
        total.of[i] -= MIN(total.of[i], accounts->baseline.of[i]);
    return total;
}

pid_t accounts_living(const struct accounts *accounts)
{
    VECTOR_EACH (account, &accounts->members)
        if (!account->has_ended && !account->is_gone)
            return account->pid;
    return 0;
}

void accounts_list_threads(const struct accounts *accounts, pid_list *threads)
{
    VECTOR_EACH (account, &accounts->members)
        if (!account->has_ended && !account->is_gone)
            list_threads(account->pid, threads);
}
