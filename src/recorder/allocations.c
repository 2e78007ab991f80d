#include "recorder/allocations.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/futex.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define QUIET_INTERVAL (15 * MILLISECOND) /* So that ticks at the usual rate do. */
#define BUSY_INTERVAL MILLISECOND
#define BUSY_TIME (100 * MILLISECOND)

/* A program that is this old has loaded what it was told to. */
#define LOADING_TIME SECOND

#define FALLBACK "`report --view growth` shows where resident memory grew"

enum {
    BUSY_SHARE = 8, /* Of a ring, in one drain. */
    PROGRAM_LIMIT = 4096,
    CHECKED_LIMIT = 1 << 14,
};

static void warn(struct allocations *allocations, const char *kind, const char *format, ...)
    PRINTF_LIKE(3);

static void warn(struct allocations *allocations, const char *kind, const char *format, ...)
{
    char text[sizeof allocations->warning.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!allocations->warning.message[0])
        error_set(&allocations->warning, "%s", text);
    SCOPED_FREE char *sentence = heap_format("%c%s.", toupper(*text), text + 1);
    journal_note(allocations->setting.journal, clock_now(), kind, sentence);
}

void allocations_init(struct allocations *allocations, struct allocation_wishes wishes,
                      struct journal *journal, struct family *family)
{
    *allocations = (struct allocations){{.journal = journal}, family, wishes.folder};
    if (wishes.obstacle)
        warn(allocations, "alloc_unavailable", "allocations were not recorded: %s; " FALLBACK,
             wishes.obstacle);
    if (!wishes.folder)
        return;
    allocations->setting = (struct alloc_setting){
        ledger_create(journal->tables, journal->sink), journal, wishes.folder->settings.interval,
        wishes.shows_plumbing, heap_allocate(ALLOC_BATCH_WORDS, sizeof(uint64_t))};
    allocations->listing = file_list(wishes.folder->rings);
    allocations->is_preloaded = !journal->heading.attached;
}

void allocations_deinit(struct allocations *allocations)
{
    VECTOR_EACH (program, &allocations->programs)
        alloc_program_destroy(*program);
    VECTOR_DEINIT(&allocations->programs);
    if (allocations->listing)
        closedir(allocations->listing);
    ledger_destroy(allocations->setting.ledger);
    free(allocations->setting.batch);
    map_deinit(&allocations->checked);
    *allocations = (struct allocations){0};
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Their names begin with the time. */
static void find_programs(struct allocations *allocations)
{
    VECTOR(char *) names = {0};
    if (!allocations->listing)
        return;
    rewinddir(allocations->listing);
    for (struct dirent *entry; (entry = readdir(allocations->listing)) &&
                               allocations->programs.count + names.count < PROGRAM_LIMIT;)
        if (strcmp(entry->d_name, ALLOC_NO_ROOM_FILE) == 0)
            warn(allocations, "alloc_unavailable",
                 "some processes' allocations were not recorded, since they could not make a file "
                 "of %" PRIu64 " MiB; check the room in /dev/shm, and their `ulimit -f` and `-n`",
                 allocations->folder->settings.ring_words * sizeof(uint64_t) / MIB);
        else if (isxdigit((unsigned char)*entry->d_name))
            VECTOR_PUSH(&names, heap_copy_string(entry->d_name));
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    VECTOR_EACH (name, &names) {
        struct alloc_program *program =
            alloc_program_create(&allocations->setting, dirfd(allocations->listing), *name,
                                 allocations->folder->settings.ring_words);
        if (program)
            VECTOR_PUSH(&allocations->programs, program);
        allocations->has_had_programs |= program != NULL;
        free(*name);
    }
    VECTOR_DEINIT(&names);
}

/* A child has its parent's mark until it calls exec. We know no mark where we may not read. */
static bool is_running(const struct subject *subject, pid_t pid, const uint8_t *mark)
{
    const struct process *process = &subject->process;
    const struct thread *first =
        process->has_own_pid_namespace ? threads_find(&subject->threads, pid) : NULL;
    return (first                            ? first->tid
            : process->has_own_pid_namespace ? 0
                                             : pid) == process->pid &&
           subject->journal.labels &&
           (!mark || !process->mark_address || memcmp(process->mark, mark, PROCESS_MARK_SIZE) == 0);
}

static struct subject *find_subject(const struct family *family, pid_t pid, const uint8_t *mark)
{
    VECTOR_EACH (subject, &family->subjects)
        if (is_running(*subject, pid, mark))
            return *subject;
    return NULL;
}

/* A new program's labels and native names are worth waiting for a look or two. */
static bool awaits_subject(struct alloc_program *program)
{
    if (program->subject || program->setting->journal->ticks > program->found_at_tick + 1)
        return false;
    alloc_ring_peek(&program->ring, program->setting->batch, 0);
    return program->ring.header.written - program->ring.read < program->ring.capacity / 2;
}

/* Returns whether it has ended. */
static bool drain_program(struct allocations *allocations, struct alloc_program *program,
                          uint64_t now, bool is_last)
{
    struct alloc_ring *ring = &program->ring;
    bool has_ended = is_last || alloc_ring_has_ended(ring);
    program->subject = find_subject(allocations->family, ring->header.pid, ring->header.mark);
    if (!has_ended && awaits_subject(program))
        return false;
    const struct subject *parent =
        program->subject ? NULL : find_subject(allocations->family, ring->header.parent, NULL);
    program->inherited_labels = parent ? parent->journal.labels : 0;

    uint64_t lost = ring->header.lost;
    if (alloc_program_drain(program, now, has_ended) > ring->capacity / BUSY_SHARE)
        allocations->busy_until = now + BUSY_TIME;
    if (ring->is_damaged)
        warn(allocations, "alloc_damaged",
             "process %d wrote over the memory that it shares with us, so its later allocations "
             "and frees are missing",
             program->pid);
    else if (ring->header.lost != lost && !allocations->lost)
        journal_note(allocations->setting.journal, now, "alloc_losing",
                     "Some allocations or frees could not be recorded, so the sums may be off.");
    if (program->refused)
        warn(allocations, "alloc_full",
             "process %d had more live allocations than we can follow, so some are missing; use "
             "--alloc rather than --alloc=exact, or raise --alloc-interval",
             program->pid);
    program->refused = 0;
    if (has_ended && !ring->is_damaged)
        allocations->lost += MIN(ring->header.lost, UINT32_MAX);
    if (has_ended)
        alloc_program_end(program, now);
    return has_ended;
}

static void drain_all(struct allocations *allocations, uint64_t now, bool is_last)
{
    find_programs(allocations);
    size_t kept = 0;
    VECTOR_EACH (program, &allocations->programs) {
        if (drain_program(allocations, *program, now, is_last))
            alloc_program_destroy(*program);
        else
            allocations->programs.items[kept++] = *program;
    }
    allocations->programs.count = kept;
    ledger_tick(allocations->setting.ledger, now - allocations->setting.journal->start);
}

static bool lacks_library(struct subject *subject)
{
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    process_mappings(&subject->process, &mappings);
    VECTOR_EACH (mapping, &mappings)
        if (text_starts_with(text_base_name(mapping->path), ALLOC_LIBRARY_PREFIX))
            return false;
    return mappings.count && process_check(&subject->process) == PROCESS_UNCHANGED;
}

static void check_subjects(struct allocations *allocations, uint64_t now)
{
    if (allocations->checked.count > CHECKED_LIMIT)
        map_clear(&allocations->checked);
    VECTOR_EACH (item, &allocations->family->subjects) {
        struct subject *subject = *item;
        uint64_t key = subject->program_began + (uint64_t)subject->process.pid;
        if (subject->program_began + LOADING_TIME > now || !subject->process.mark_address ||
            map_get(&allocations->checked, key))
            continue;
        map_set(&allocations->checked, key, 1);
        if (lacks_library(subject))
            warn(allocations, "alloc_unavailable",
                 "the allocations of `%.60s` were not recorded: it is a static, set-user-ID or "
                 "32-bit program, or was started without LD_PRELOAD; " FALLBACK,
                 subject->command);
    }
}

void allocations_drain(struct allocations *allocations, uint64_t now)
{
    if (!allocations->setting.ledger)
        return;
    drain_all(allocations, now, false);
    if (allocations->is_preloaded && now >= allocations->check_due) {
        check_subjects(allocations, now);
        allocations->check_due = now + LOADING_TIME / 4;
    }
}

uint64_t allocations_next_drain(const struct allocations *allocations, uint64_t now)
{
    if (!allocations->setting.ledger)
        return NO_DEADLINE;
    return now + (now < allocations->busy_until ? BUSY_INTERVAL : QUIET_INTERVAL);
}

void allocations_flush(struct allocations *allocations, uint64_t now)
{
    if (allocations->setting.ledger)
        ledger_flush(allocations->setting.ledger, now - allocations->setting.journal->start);
}

void allocations_end_segment(struct allocations *allocations, uint64_t now)
{
    if (allocations->setting.ledger)
        ledger_end_segment(allocations->setting.ledger, now - allocations->setting.journal->start);
    VECTOR_EACH (program, &allocations->programs)
        alloc_program_forget_names(*program);
}

void allocations_finish(struct allocations *allocations, uint64_t now)
{
    if (!allocations->setting.ledger)
        return;
    drain_all(allocations, now, true);
    allocations_flush(allocations, now);
    if (allocations->lost)
        warn(allocations, "alloc_lost",
             "%" PRIu64 " allocations or frees were lost, since Sidelight could not keep up or a "
             "signal's handler made them; give it more CPU time%s",
             allocations->lost, allocations->setting.interval ? ", or raise --alloc-interval" : "");
    if (!allocations->has_had_programs && !allocations->warning.message[0])
        warn(allocations, "alloc_unavailable", "allocations were not recorded: %s; " FALLBACK,
             allocations->is_preloaded
                 ? "the job is a static, set-user-ID or 32-bit program, which loads no library"
                 : "the job never started our library");
}
