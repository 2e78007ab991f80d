#include "recorder/family.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

#define CHILDREN_INTERVAL (5 * MILLISECOND)
#define SCAN_INTERVAL (200 * MILLISECOND) /* Where all of /proc must be read instead. */
#define PURGE_INTERVAL (2 * SECOND)

/* Children pass to a sibling when their thread ends, and to a subreaper when their process does. */
#define ALL_CHILDREN_INTERVAL SECOND

/* From when a child gets its pid until it is listed, and we have seen that its parent ran. */
#define BIRTH_TIME (200 * MILLISECOND)

/* They pile up only while sampling is stuck, and are made again. */
#define OFFER_LIMIT (1 << 16)

#define LAUNCHER_PATIENCE (400 * MILLISECOND)
#define START_PATIENCE (5 * SECOND)

void family_init(struct family *family, struct tables *tables)
{
    *family = (struct family){.setting = {.tables = tables, .scratch = snapshot_create()},
                              .offer_lock = PTHREAD_MUTEX_INITIALIZER};
    family->kernel_lists_children = access("/proc/thread-self/children", R_OK) == 0;
    pid_counter_init(&family->pids);
}

void family_deinit(struct family *family)
{
    VECTOR_EACH (subject, &family->subjects)
        subject_destroy(*subject);
    VECTOR_DEINIT(&family->subjects);
    VECTOR_DEINIT(&family->offers);
    snapshot_destroy(family->setting.scratch);
    native_context_destroy(family->setting.native);
    native_context_destroy(family->setting.for_jvms);
    map_deinit(&family->known);
    if (family->setting.tables)
        pid_counter_deinit(&family->pids);
}

bool family_add(struct family *family, pid_t pid, uint64_t start_time, struct error *error)
{
    struct subject *subject = subject_create(pid, &family->setting, error);
    if (!subject)
        return false;
    if (start_time && proc_read_start_time(subject->process.directory) != start_time) {
        subject_destroy(subject);
        error_set(error,
                  "cannot profile process %d: it has exited, and another has its pid; try again",
                  pid);
        error->number = ESRCH;
        return false;
    }
    if (map_get(&family->known, (uint64_t)subject->process.pid)) {
        subject_destroy(subject);
        return true;
    }
    map_set(&family->known, (uint64_t)subject->process.pid, 1);
    VECTOR_PUSH(&family->subjects, subject);
    family->children_listed = 0;
    return true;
}

const struct subject *family_find_parent(const struct family *family, const struct subject *child)
{
    for (size_t i = family->subjects.count; i-- > 0;)
        if (family->subjects.items[i]->process.pid == child->parent)
            return family->subjects.items[i];
    return NULL;
}

static void add_newcomer(struct family *family, pid_t pid, uint64_t start_time)
{
    struct error ignored;
    size_t count = family->subjects.count;
    if (!map_get(&family->known, (uint64_t)pid) && pid != getpid() &&
        !family_add(family, pid, start_time, &ignored))
        map_set(&family->known, (uint64_t)pid, 1);
    struct subject *child = family->subjects.count > count ? family->subjects.items[count] : NULL;
    const struct subject *parent = child ? family_find_parent(family, child) : NULL;
    if (parent)
        identity_inherit(&child->identity, &parent->identity);
}

static void add_children(struct family *family, pid_list *children)
{
    VECTOR_EACH (pid, children)
        add_newcomer(family, *pid, 0);
    VECTOR_DEINIT(children);
}

void family_offer(struct family *family, pid_t pid, uint64_t start_time)
{
    pthread_mutex_lock(&family->offer_lock);
    if (family->offers.count < OFFER_LIMIT)
        VECTOR_PUSH(&family->offers, (struct family_offer){pid, start_time});
    pthread_mutex_unlock(&family->offer_lock);
    atomic_store(&family->has_offers, true);
}

static void take_offers(struct family *family)
{
    if (!atomic_load(&family->has_offers))
        return;
    atomic_store(&family->has_offers, false);
    pthread_mutex_lock(&family->offer_lock);
    __typeof__(family->offers) offers = family->offers;
    memset(&family->offers, 0, sizeof family->offers);
    pthread_mutex_unlock(&family->offer_lock);
    VECTOR_EACH (offer, &offers)
        add_newcomer(family, offer->pid, offer->start_time);
    VECTOR_DEINIT(&offers);
}

/* Only a thread that has run can have a new child. */
static void follow_children(struct family *family, struct subject *subject, uint64_t now)
{
    bool dozes = subject->doze.is_on;
    if (dozes && !subject->doze.has_run)
        return;
    subject->doze.has_run = false;
    bool all = !dozes && (now >= subject->all_children_due || subject->doze.has_slept);
    pid_list children = {0};
    VECTOR_EACH (thread, all ? &subject->threads.all : &subject->threads.watched)
        if (all || dozes || (*thread)->moved || (*thread)->last_moved >= subject->children_listed)
            thread_children(*thread, &children);
    subject->children_listed = now;
    if (all)
        subject->all_children_due = now + ALL_CHILDREN_INTERVAL;
    size_t count = family->subjects.count;
    add_children(family, &children);
    subject->surprises += family->subjects.count - count;
    /* Its next children may be too brief to wait for. */
    subject->doze.is_on &= family->subjects.count == count;
}

static void follow_orphans(struct family *family)
{
    pid_list children = {0};
    SCOPED_FREE char *path =
        heap_format("/proc/%d/task/%d/children", family->adopter, family->adopter);
    proc_read_pids(AT_FDCWD, path, &children);
    add_children(family, &children);
}

static void scan_for_children(struct family *family)
{
    SCOPED(map_deinit) struct map parents = {0};
    VECTOR_EACH (subject, &family->subjects)
        map_set(&parents, (uint64_t)(*subject)->process.pid, 1);
    if (family->adopter)
        map_set(&parents, (uint64_t)family->adopter, 1);
    pid_list pids = {0};
    pid_list children = {0};
    proc_list(AT_FDCWD, "/proc", &pids);
    VECTOR_EACH (pid, &pids) {
        struct proc_stat stat;
        SCOPED_FREE char *path = heap_format("/proc/%d/stat", *pid);
        if (*pid == getpid() || map_get(&family->known, (uint64_t)*pid) ||
            !proc_read_stat(AT_FDCWD, path, &stat) || !map_get(&parents, (uint64_t)stat.parent))
            continue;
        map_set(&parents, (uint64_t)*pid, 1);
        VECTOR_PUSH(&children, *pid);
    }
    VECTOR_DEINIT(&pids);
    add_children(family, &children);
}

static void drop_ended(struct family *family, uint64_t now)
{
    size_t kept = 0;
    VECTOR_EACH (subject, &family->subjects) {
        if ((*subject)->state == SUBJECT_ENDED)
            subject_destroy(*subject);
        else
            family->subjects.items[kept++] = *subject;
    }
    family->subjects.count = kept;

    /* A zombie stays among its parent's children, so its pid is not tried again for a while. */
    if (now < family->purge_due)
        return;
    family->purge_due = now + PURGE_INTERVAL;
    map_clear(&family->known);
    VECTOR_EACH (subject, &family->subjects)
        map_set(&family->known, (uint64_t)(*subject)->process.pid, 1);
}

/* When the job ends its orphans leave our tree, and Yama then closes them to us. */
static bool has_left_with_job(const struct family *family, const struct subject *subject)
{
    if (!family->adopter || subject->state != SUBJECT_REFUSED || subject->problem.number != EPERM ||
        subject->journal.descriptions == subject->descriptions)
        return false;
    struct proc_stat stat;
    SCOPED_FREE char *path = heap_format("/proc/%d/stat", family->adopter);
    return !proc_read_stat(AT_FDCWD, path, &stat) || strchr("ZX", stat.state);
}

static bool may_have_new_children(struct family *family, uint64_t now)
{
    return now - pid_counter_changed_at(&family->pids, now) < BIRTH_TIME ||
           now - family->children_listed >= ALL_CHILDREN_INTERVAL || !family->kernel_lists_children;
}

void family_look_at(struct family *family, struct subject *subject, uint64_t now)
{
    struct subject_setting *setting = &family->setting;
    subject_look(subject, now);
    if (subject->state != SUBJECT_JAVA)
        return;
    family->has_had_jvm = true;
    if (subject_native(subject))
        return;
    setting->for_jvms = native_context_create(setting->tables);
    native_context_skip_dwarf(setting->for_jvms);
}

void family_look(struct family *family, uint64_t now)
{
    drop_ended(family, now);
    take_offers(family);
    bool follow = family->follows_children && now >= family->children_due &&
                  may_have_new_children(family, now);
    if (follow) {
        family->children_listed = now;
        family->children_due =
            now + (family->kernel_lists_children ? CHILDREN_INTERVAL : SCAN_INTERVAL);
        if (!family->kernel_lists_children)
            scan_for_children(family);
        else if (family->adopter)
            follow_orphans(family);
    }
    for (size_t i = 0; i < family->subjects.count; i++) {
        struct subject *subject = family->subjects.items[i];
        family_look_at(family, subject, now);
        if (family->has_had_threads && has_left_with_job(family, subject))
            subject->state = SUBJECT_ENDED;
        family->has_had_threads |= subject_is_ready(subject);
        if (subject->state == SUBJECT_REFUSED && !family->refusal.message[0])
            family->refusal = subject->problem;
        if (follow && family->kernel_lists_children && subject->state != SUBJECT_ENDED)
            follow_children(family, subject, now);
    }
}

bool family_has_ended(const struct family *family)
{
    VECTOR_EACH (subject, &family->subjects)
        if ((*subject)->state != SUBJECT_ENDED)
            return false;
    return !family->is_open;
}

static bool explain(const struct subject *subject, struct error *error)
{
    pid_t pid = subject->process.pid;
    if (subject->state == SUBJECT_REFUSED) {
        *error = subject->problem;
    } else if (subject->state == SUBJECT_ENDED) {
        error_set(error,
                  "cannot profile process %d: it has just exited; start a short job with "
                  "`sidelight run --`",
                  pid);
        error->number = ESRCH;
    } else {
        error_set(
            error,
            "cannot profile process %d (%.60s): %s; give the pid of a Python process or a JVM, "
            "add -s to include the ones below it, or add --native for any program",
            pid, subject->command,
            subject->state == SUBJECT_STARTING ? "its Python or JVM is not running"
                                               : "it is not CPython");
        error->number = ENOEXEC;
    }
    return false;
}

static bool await_python(struct family *family, struct subject *subject, struct error *error)
{
    for (uint64_t began = clock_now(), now = began;; now = clock_now()) {
        subject->probe_due = now;
        subject_look(subject, now);
        if (subject_is_ready(subject))
            return true;
        bool hopeful = subject->state == SUBJECT_SEARCHING || subject->state == SUBJECT_STARTING;
        if (family->follows_children && (hopeful || subject->problem.number == 0) &&
            subject->state != SUBJECT_ENDED)
            return true;
        bool starting = subject->state == SUBJECT_STARTING && subject->moved;
        if (!hopeful || now - began >= (starting ? START_PATIENCE : LAUNCHER_PATIENCE))
            return explain(subject, error);
        clock_sleep_until(now + 10 * MILLISECOND);
    }
}

bool family_attach(struct family *family, bool needs_each, struct error *error)
{
    size_t failures = 0;
    VECTOR_EACH (subject, &family->subjects) {
        struct error later;
        failures += !await_python(family, *subject, failures ? &later : error);
        if (failures && (needs_each || failures == family->subjects.count))
            return false;
    }
    family_look(family, clock_now());
    /* Those that were due just now have not been sampled. */
    VECTOR_EACH (subject, &family->subjects)
        subject_forget_names(*subject);
    return true;
}
