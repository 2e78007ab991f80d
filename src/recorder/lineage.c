#include "recorder/lineage.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

void lineage_init(struct lineage *lineage)
{
    *lineage = (struct lineage){births_create()};
}

void lineage_deinit(struct lineage *lineage)
{
    births_destroy(lineage->births);
    for (size_t i = 0; i < LINEAGE_MEMORY; i++)
        free(lineage->latest[i].command);
}

static struct subject *find_subject(const struct family *family, pid_t pid)
{
    for (size_t i = family->subjects.count; i-- > 0;)
        if (family->subjects.items[i]->process.pid == pid)
            return family->subjects.items[i];
    return NULL;
}

static const struct birth_event *find_latest(const struct lineage *lineage, pid_t pid)
{
    for (size_t i = 1; i <= MIN(lineage->count, LINEAGE_MEMORY); i++)
        if (lineage->latest[(lineage->count - i) % LINEAGE_MEMORY].pid == pid)
            return &lineage->latest[(lineage->count - i) % LINEAGE_MEMORY];
    return NULL;
}

/* A fork has its parent's command, and an exec the parent of the fork before it. */
static void complete(const struct lineage *lineage, const struct family *family,
                     struct birth_event *event)
{
    pid_t source = event->kind == BIRTH_FORK ? event->parent : event->pid;
    const struct birth_event *earlier = find_latest(lineage, source);
    const struct subject *subject = find_subject(family, source);
    if (event->kind == BIRTH_EXEC)
        event->parent = earlier ? earlier->parent : subject ? subject->parent : 0;
    else
        event->command = heap_copy_string(earlier   ? earlier->command
                                          : subject ? subject->command
                                                    : "?");
}

static bool names_program(const char *command, const char *name)
{
    SCOPED_FREE char *program = heap_format("%.*s", (int)strcspn(command, " "), command);
    return text_starts_with(text_base_name(program), name);
}

static void rename_subject(struct subject *subject, const char *command)
{
    free(subject->command);
    subject->command = heap_copy_string(command);
    subject->has_only_name = false;
    subject->descriptions++;
}

/* A process that ends just after an exec is gone before a look can notice that. */
static void correct_subject(const struct family *family, const struct birth_event *event)
{
    struct subject *subject = find_subject(family, event->pid);
    if (!subject || strcmp(subject->command, event->command) == 0)
        return;
    if (subject->has_only_name || (event->kind == BIRTH_EXEC && subject->state != SUBJECT_PYTHON &&
                                   !names_program(subject->command, event->command)))
        rename_subject(subject, event->command);
}

static void write_birth(struct journal *journal, const struct family *family,
                        const struct birth_event *event)
{
    /* The journal's own word is the later, unless a correction waits for a tick that may not come.
     */
    struct subject *subject = find_subject(family, event->pid);
    if (subject && event->kind == BIRTH_EXIT)
        subject->has_exited = true;
    if (subject &&
        (event->kind == BIRTH_EXIT || (subject->journal.described_at > event->time &&
                                       subject->journal.descriptions == subject->descriptions &&
                                       subject->state != SUBJECT_ENDED)))
        return;
    const struct subject *relative = subject ? subject : find_subject(family, event->parent);
    if ((!relative || !relative->journal.labels) && family->subjects.count)
        relative = family->subjects.items[0];
    struct tables *tables = journal->tables;
    labels_id labels =
        relative && relative->journal.labels ? relative->journal.labels : journal->labels;
    labels = tables_add_number_label(tables, labels, LABEL_PID, event->pid);
    labels = tables_add_label(tables, labels, LABEL_PROCESS, event->command);
    bool is_end = event->kind == BIRTH_EXIT;
    journal_event(
        journal, MAX(event->time, journal->start), labels,
        is_end ? EVENT_PROCESS_END : EVENT_PROCESS,
        is_end || !event->parent ? 0 : tables_add_number_label(tables, 0, "ppid", event->parent));
}

/* The journal dates an end by its tick, which began earlier. What came after that would be a new
 * process. */
static void keep_before_end(const struct lineage *lineage, struct birth_event *event)
{
    for (size_t i = 0; i < LINEAGE_MEMORY && event->kind != BIRTH_EXIT; i++) {
        const struct birth_event *end = &lineage->ends[i];
        if (end->pid == event->pid && event->time - end->time < SECOND)
            event->time = end->time - 1;
    }
}

static void write_births(struct lineage *lineage, struct journal *journal,
                         const struct family *family)
{
    birth_events events = births_take(lineage->births);
    VECTOR_EACH (event, &events) {
        /* One that was followed twice, by itself and by way of its parent, comes twice. */
        const struct birth_event *last = find_latest(lineage, event->pid);
        if (last && last->kind == event->kind && event->kind != BIRTH_EXEC)
            continue;
        complete(lineage, family, event);
        keep_before_end(lineage, event);
        correct_subject(family, event);
        write_birth(journal, family, event);
        struct birth_event *slot = &lineage->latest[lineage->count++ % LINEAGE_MEMORY];
        free(slot->command);
        *slot = *event;
    }
    VECTOR_DEINIT(&events);
}

/* A large process is slow to exit, and a look may first find it then, without its command line. */
static void introduce(const struct lineage *lineage, struct subject *subject)
{
    const struct birth_event *last = find_latest(lineage, subject->process.pid);
    if (last && subject->has_only_name)
        rename_subject(subject, last->command);
    if (last && last->kind == BIRTH_EXIT && !subject->has_exited) {
        subject->has_exited = true;
        subject->journal.exited_at = last->time;
    }
}

void lineage_tick(struct lineage *lineage, struct journal *journal, const struct family *family,
                  uint64_t now)
{
    if (!lineage->births)
        return;
    write_births(lineage, journal, family);
    /* The others inherit their events. Of one that was born before its parent had any, no fork is
     * reported; it is given a tick's time for that to come. */
    VECTOR_EACH (item, &family->subjects) {
        struct subject *subject = *item;
        if (!subject->journal.described_at)
            introduce(lineage, subject);
        if (subject->state == SUBJECT_ENDED)
            lineage->ends[lineage->end_count++ % LINEAGE_MEMORY] =
                (struct birth_event){BIRTH_EXIT, now, subject->process.pid};
        if (subject->is_traced || subject->state == SUBJECT_ENDED)
            continue;
        bool is_inherited = find_latest(lineage, subject->process.pid);
        bool is_due = subject->journal.described_at || !journal->ticks;
        if (!is_inherited && is_due)
            births_follow(lineage->births, subject->process.pid);
        subject->is_traced = is_inherited || is_due;
    }
}

void lineage_finish(struct lineage *lineage, struct journal *journal, const struct family *family)
{
    if (!lineage->births)
        return;
    births_stop(lineage->births);
    write_births(lineage, journal, family);
    /* No look will notice these any more. A first thread can end before the others. */
    VECTOR_EACH (item, &family->subjects) {
        const struct subject *subject = *item;
        if (subject->has_exited && subject->state != SUBJECT_ENDED &&
            subject->threads.all.count <= 1)
            journal_event(journal, clock_now(), subject->journal.labels, EVENT_PROCESS_END, 0);
    }
}
