#include "recorder/allocations_program.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "target/command_line.h"

/* More than any address space holds, and little enough that sums of it do not overflow soon. */
#define SIZE_LIMIT ((uint64_t)1 << 48)

#define WORDS(type) (sizeof(type) / sizeof(uint64_t))

/* For one drain. A few words can ask for thousands of frames to be named anew. */
#define TIME_LIMIT (200 * MILLISECOND)
#define LAST_TIME_LIMIT (20 * SECOND)
#define GROWTH_LIMIT (64 * MIB)

enum {
    RECORDS_AHEAD = 32,
    LOOKS_PER_CHECK = 8,
};

struct allowance {
    uint64_t cpu_time;
    size_t table_size;
    uint64_t looks, deadline;
    bool is_spent;
};

_Static_assert(ALLOC_CODE_LIMIT / sizeof(uint64_t) < ALLOC_BATCH_WORDS, "a record fits a batch");

struct alloc_program *alloc_program_create(const struct alloc_setting *setting, int folder,
                                           const char *name, uint64_t capacity)
{
    struct alloc_program *program = heap_allocate(1, sizeof *program);
    program->setting = setting;
    if (!alloc_ring_init(&program->ring, folder, name, capacity)) {
        alloc_program_destroy(program);
        return NULL;
    }
    program->stack = alloc_stack_create(setting->journal->tables);
    program->pid = program->ring.header.pid;
    program->found_at_tick = setting->journal->ticks;
    return program;
}

void alloc_program_destroy(struct alloc_program *program)
{
    alloc_ring_deinit(&program->ring);
    alloc_stack_destroy(program->stack);
    map_deinit(&program->thread_labels);
    free(program);
}

/* For a program that came and went between two looks. */
static labels_id labels_from_header(const struct alloc_program *program)
{
    const struct journal *journal = program->setting->journal;
    const struct alloc_header *header = &program->ring.header;
    SCOPED_FREE char *command = command_line_from_bytes(header->command, header->command_length);
    labels_id labels = program->inherited_labels ? program->inherited_labels : journal->labels;
    labels = tables_add_number_label(journal->tables, labels, LABEL_PID, program->pid);
    return tables_add_label(journal->tables, labels, LABEL_PROCESS, command);
}

static void label_process(struct alloc_program *program)
{
    labels_id labels = program->subject  ? program->subject->journal.labels
                       : program->labels ? program->labels
                                         : labels_from_header(program);
    if (program->subject)
        program->pid = program->subject->process.pid;
    if (program->account && labels != program->labels)
        ledger_relabel(program->account, labels);
    program->labels = labels;
    /* A thread's name may have changed. */
    map_clear(&program->thread_labels);
    program->thread.labels = 0;
}

static labels_id label_thread(struct alloc_program *program)
{
    struct tables *tables = program->setting->journal->tables;
    struct subject *subject = program->subject;
    const struct alloc_thread *thread = &program->thread;
    const struct thread *known = subject ? threads_find(&subject->threads, thread->tid) : NULL;
    const struct subject_thread *sampled = known ? known->user : NULL;
    if (sampled && sampled->journal.is_named && sampled->journal.labels &&
        !tables_label(tables, sampled->journal.labels, LABEL_THREAD_ID) == !thread->interpreter)
        return sampled->journal.labels;

    labels_id labels = tables_add_number_label(tables, program->labels, LABEL_TID,
                                               known ? known->tid : thread->tid);
    bool is_main = thread->tid == program->ring.header.pid;
    if (!thread->interpreter)
        return labels;
    SCOPED_FREE char *ident = heap_format("%" PRIu64, thread->ident);
    labels = tables_add_label(tables, labels, LABEL_THREAD_ID, ident);
    SCOPED(buffer_deinit) struct buffer name = {0};
    if (subject && subject->state == SUBJECT_PYTHON &&
        python_thread_name(&subject->names, &subject->runtime, thread->interpreter, thread->ident,
                           &name))
        return tables_add_label(tables, labels, LABEL_THREAD, buffer_string(&name));
    return is_main ? tables_add_label(tables, labels, LABEL_THREAD, "MainThread") : labels;
}

static labels_id thread_labels(struct alloc_program *program)
{
    struct alloc_thread *thread = &program->thread;
    if (thread->labels)
        return thread->labels;
    uint64_t key = map_key((uint32_t)thread->tid, thread->interpreter != 0);
    thread->labels = map_get(&program->thread_labels, key);
    if (!thread->labels)
        map_set(&program->thread_labels, key, thread->labels = label_thread(program));
    return thread->labels;
}

static bool allocate(struct alloc_program *program, const uint64_t *record, uint64_t time)
{
    static const enum allocator allocators[UINT8_MAX + 1] = {
        [ALLOC_MALLOC] = ALLOCATOR_MALLOC,   [ALLOC_CALLOC] = ALLOCATOR_CALLOC,
        [ALLOC_REALLOC] = ALLOCATOR_REALLOC, [ALLOC_ALIGNED] = ALLOCATOR_ALIGNED,
        [ALLOC_NEW] = ALLOCATOR_NEW,         [ALLOC_OBJECT] = ALLOCATOR_PYTHON,
        [ALLOC_MMAP] = ALLOCATOR_MMAP,       [ALLOC_MREMAP] = ALLOCATOR_MREMAP};
    const struct alloc_setting *setting = program->setting;
    uint64_t address = record[0] >> ALLOC_KIND_BITS;
    uint64_t hits = record[1] >> ALLOC_HITS_SHIFT;
    uint64_t size = record[1] - (hits << ALLOC_HITS_SHIFT);
    if (!address || size >= SIZE_LIMIT || hits > 2 || (hits && (!size || !setting->interval)))
        return false;
    if (!program->account)
        program->account =
            ledger_begin(setting->ledger, program->pid, program->labels, setting->interval, time);
    uint64_t bytes = hits ? hits * setting->interval : size;
    program->refused += !ledger_allocate(
        program->account,
        &(struct allocation){
            .address = address,
            .size = size,
            .bytes = bytes,
            .count = hits ? (double)bytes / (double)size : 1,
            .time = time,
            .labels = thread_labels(program),
            .stack = alloc_stack_name(program->stack, program->subject, setting->shows_plumbing),
            .allocator = allocators[(uint8_t)record[0]]});
    return true;
}

static void end_account(struct alloc_program *program, uint64_t time)
{
    if (program->account)
        ledger_end(program->account, time);
    program->account = NULL;
}

/* In words, with the first. More than a batch if it is no record. */
static uint64_t length_of(uint64_t first)
{
    uint64_t operand = first >> ALLOC_KIND_BITS;
    uint64_t added = (uint16_t)(operand >> 16);
    switch ((uint8_t)first) {
    case ALLOC_MALLOC ... ALLOC_MREMAP:
    case ALLOC_UNMAP:
    case ALLOC_UNMAP_TEMPORARY:
        return 2;
    case ALLOC_FREE:
    case ALLOC_FREE_TEMPORARY:
    case ALLOC_END:
        return 1;
    case ALLOC_THREAD:
        return 3;
    case ALLOC_PYTHON_STACK:
        return 1 + added * WORDS(struct alloc_python_frame);
    case ALLOC_NATIVE_STACK:
        return 1 + added * WORDS(struct native_frame);
    case ALLOC_PYTHON_RUNTIME:
        return 2 + ALLOC_PYTHON_TABLE_SIZE / sizeof(uint64_t);
    case ALLOC_CODE:
        return 1 + operand;
    default:
        return UINT64_MAX;
    }
}

static bool take_record(struct alloc_program *program, const uint64_t *record, size_t length,
                        uint64_t time)
{
    enum alloc_kind kind = (uint8_t)record[0];
    uint64_t operand = record[0] >> ALLOC_KIND_BITS;
    struct reader rest = {(const uint8_t *)(record + 1), (length - 1) * sizeof *record};
    switch (kind) {
    case ALLOC_FREE:
    case ALLOC_FREE_TEMPORARY:
        if (program->account && operand)
            ledger_free(program->account, operand, kind == ALLOC_FREE_TEMPORARY);
        return true;
    case ALLOC_UNMAP:
    case ALLOC_UNMAP_TEMPORARY:
        if (program->account && record[1] < SIZE_LIMIT)
            ledger_unmap(program->account, operand, record[1], kind == ALLOC_UNMAP_TEMPORARY);
        return true;
    case ALLOC_THREAD:
        program->thread = (struct alloc_thread){(pid_t)operand, record[1], record[2]};
        return true;
    case ALLOC_PYTHON_STACK:
        return alloc_stack_change_python(program->stack, operand, rest);
    case ALLOC_NATIVE_STACK:
        return alloc_stack_change_native(program->stack, operand, rest);
    case ALLOC_PYTHON_RUNTIME:
        return alloc_stack_set_runtime(program->stack, operand, rest);
    case ALLOC_CODE:
        return alloc_stack_add_code(program->stack, rest);
    case ALLOC_END:
        end_account(program, time);
        return true;
    default:
        return allocate(program, record, time);
    }
}

/* Returns where the next few whole records end. The ledger's cache misses for them overlap. */
static size_t look_ahead(const struct alloc_program *program, size_t end, size_t count)
{
    const uint64_t *words = program->setting->batch;
    for (size_t i = 0; i < RECORDS_AHEAD && end < count; i++) {
        uint64_t length = length_of(words[end]);
        if (length > count - end)
            break;
        if (program->account && (uint8_t)words[end] <= ALLOC_FREE_TEMPORARY)
            ledger_prefetch(program->account, words[end] >> ALLOC_KIND_BITS);
        end += length;
    }
    return end;
}

/* The clock is slow to read, and most drains are over before it is. */
static void spend(struct allowance *allowance, const struct tables *tables)
{
    if (++allowance->looks % LOOKS_PER_CHECK)
        return;
    uint64_t used = clock_thread_time();
    if (!allowance->deadline)
        allowance->deadline = used + allowance->cpu_time;
    allowance->is_spent = used > allowance->deadline || tables_size(tables) > allowance->table_size;
}

/* Returns how many words the whole records at its start have, or 0 if one is damaged. */
static size_t take_batch(struct alloc_program *program, size_t count, uint64_t time,
                         struct allowance *allowance)
{
    const uint64_t *words = program->setting->batch;
    size_t taken = 0;
    for (size_t end = 0;
         !allowance->is_spent && (end = look_ahead(program, taken, count)) > taken;) {
        for (size_t length = 0; taken < end; taken += length)
            if (!take_record(program, words + taken, length = length_of(words[taken]), time))
                return 0;
        spend(allowance, program->setting->journal->tables);
    }
    return taken;
}

uint64_t alloc_program_drain(struct alloc_program *program, uint64_t now, bool is_last)
{
    struct alloc_ring *ring = &program->ring;
    const struct alloc_setting *setting = program->setting;
    struct allowance allowance = {is_last ? LAST_TIME_LIMIT : TIME_LIMIT,
                                  tables_size(setting->journal->tables) + GROWTH_LIMIT};
    uint64_t total = 0;
    size_t count = alloc_ring_peek(ring, setting->batch, ALLOC_BATCH_WORDS);
    if (count)
        label_process(program);
    while (count) {
        size_t taken = take_batch(program, count, now - setting->journal->start, &allowance);
        ring->is_damaged |= !taken || (is_last && allowance.is_spent);
        ring->read += taken;
        total += taken;
        /* To follow the writer closely would take each line of the cache away from it. */
        bool goes_on = count == ALLOC_BATCH_WORDS && total < ring->capacity && !allowance.is_spent;
        count = alloc_ring_peek(ring, setting->batch, goes_on ? ALLOC_BATCH_WORDS : 0);
    }
    return total;
}

void alloc_program_end(struct alloc_program *program, uint64_t now)
{
    if (program->account && program->ring.header.executing)
        ledger_exec(program->account);
    end_account(program, now - program->setting->journal->start);
}

void alloc_program_forget_names(struct alloc_program *program)
{
    alloc_stack_forget_names(program->stack);
    program->labels = 0;
}
