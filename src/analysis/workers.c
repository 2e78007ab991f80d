#include "analysis/workers.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

/* Of a worker's busiest function. Anything below it is too little to make a straggler. */
#define SHARE_KEPT 0.01

/* The first whose label has several values is taken. */
static const struct worker_kind kinds[] = {
    {LABEL_SUBTASK, {LABEL_OPERATOR}, 2},
    {LABEL_RANK, {LABEL_WORLD_SIZE}, 2, true},
    {"flyte_index", {"flyte_task"}, 2, true},
    {"array_task", {0}, 2, true},
    {"pod", {"namespace", "flyte_task", LABEL_PROCESS}, 2, true},
    {LABEL_RECORDING, {LABEL_PROCESS}, 3, true},
    {LABEL_PID, {LABEL_PROCESS}, 3},
};

static bool has_several(const struct tables *tables, const char *key)
{
    string_id first = 0;
    for (size_t i = 1; i < tables->labels.count; i++) {
        const struct label_node *node = &tables->labels.items[i];
        if (strcmp(tables_string(tables, node->key), key) != 0)
            continue;
        if (first && node->value != first)
            return true;
        first = node->value;
    }
    return false;
}

bool workers_init(struct workers *workers, struct aggregate *aggregate)
{
    *workers = (struct workers){
        .aggregate = aggregate,
        .numbers = {aggregate},
        .whereabouts = {&aggregate->tables},
        .merger = {&aggregate->tables, LINES_FUNCTION},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(kinds) && !workers->kind; i++)
        if (has_several(&aggregate->tables, kinds[i].key))
            workers->kind = &kinds[i];
    VECTOR_EACH (process, &aggregate->summary.processes.all) {
        workers->has_runtimes |= process->runtime != NULL;
        map_set(&workers->parents, process->parent, 1);
    }
    return workers->kind && aggregate->summary.kept;
}

void workers_deinit(struct workers *workers)
{
    VECTOR_EACH (worker, &workers->all)
        VECTOR_DEINIT(&worker->functions);
    VECTOR_EACH (thread, &workers->threads)
        free(thread->history);
    VECTOR_DEINIT(&workers->all);
    VECTOR_DEINIT(&workers->threads);
    map_deinit(&workers->parents);
    map_deinit(&workers->worker_index);
    map_deinit(&workers->function_index);
    thread_numbers_deinit(&workers->numbers);
    evidence_collector_deinit(&workers->collector);
    whereabouts_cache_deinit(&workers->whereabouts);
    frame_merger_deinit(&workers->merger);
}

/* Peers run one program, but may be given different arguments. */
static size_t program_length(const char *command)
{
    size_t length = strcspn(command, " ");
    while (command[length] && command[length + 1] == '-')
        length += 1 + strcspn(command + length + 1, " ");
    return command[length] ? length + 1 + strcspn(command + length + 1, " ") : length;
}

static uint64_t find_cohort(const struct workers *workers, labels_id labels, process_id parent)
{
    uint64_t cohort = strcmp(workers->kind->key, LABEL_PID) == 0 ? parent : 0;
    for (const char *const *key = workers->kind->cohort; *key; key++) {
        const char *value = tables_label(&workers->aggregate->tables, labels, *key);
        if (!value)
            continue;
        size_t length = strcmp(*key, LABEL_PROCESS) == 0 ? program_length(value) : strlen(value);
        cohort = XXH3_64bits_withSeed(value, length, cohort);
    }
    return cohort;
}

/* A process that a worker has started, such as a data loader, is a part of that worker. */
static const struct recorded_process *find_head(const struct workers *workers, process_id id,
                                                const char *name)
{
    const struct aggregate *aggregate = workers->aggregate;
    const struct recorded_process *head = processes_get(&aggregate->summary.processes, id);
    for (const struct recorded_process *above = head; above;
         above = processes_get(&aggregate->summary.processes, above->parent))
        if (above->runtime && !command_is_launcher(above->command) &&
            tables_label(&aggregate->tables, above->labels, workers->kind->key) == name)
            head = above;
    return head;
}

static void meet_thread(struct workers *workers, struct worker_thread *thread,
                        const struct sample *sample)
{
    struct aggregate *aggregate = workers->aggregate;
    const struct tables *tables = &aggregate->tables;
    *thread = (struct worker_thread){true, .process = aggregate_process(aggregate, sample),
                                     .labels = sample->labels, .first = sample->time};
    const char *name = tables_label(tables, sample->labels, workers->kind->key);
    if (!name || command_is_launcher(tables_label(tables, sample->labels, LABEL_PROCESS)))
        return;
    const struct recorded_process *own =
        processes_get(&aggregate->summary.processes, thread->process);
    const struct recorded_process *head = find_head(workers, thread->process, name);
    /* Shells and their like only start what does. */
    bool does_work = !own || own->runtime ||
                     (!workers->has_runtimes && !map_get(&workers->parents, thread->process));
    bool is_threads_own = workers->kind == &kinds[0];
    const char *tid = tables_label(tables, sample->labels, LABEL_TID);
    thread->is_main = is_threads_own
                          ? operator_thread_is_own(tables, sample->labels)
                          : (head == own && does_work &&
                             (!tid || tid == tables_label(tables, sample->labels, LABEL_PID)));

    thread->history = thread->is_main ? heap_allocate(1, sizeof *thread->history) : NULL;
    labels_id labels = head && !is_threads_own ? head->labels : sample->labels;
    uint64_t cohort = find_cohort(workers, labels, head ? head->parent : 0);
    uint64_t key = cohort ^ (uintptr_t)name;
    if (!map_get(&workers->worker_index, key)) {
        VECTOR_PUSH(&workers->all,
                    (struct worker){name, labels, cohort, .succeeded = true, .first = UINT64_MAX});
        map_set(&workers->worker_index, key, (uint32_t)workers->all.count);
    }
    thread->worker = map_get(&workers->worker_index, key);
}

static void add_to_functions(struct workers *workers, const struct evidence_cell *cell,
                             uint32_t *last_cells, uint32_t number)
{
    const struct stack_node *stacks = workers->aggregate->tables.stacks.items;
    struct worker *worker = &workers->all.items[cell->owner];
    bool has_interpreted = whereabouts_of(&workers->whereabouts, cell->stack).has_interpreted;
    uint32_t depth = 0;
    for (stack_id stack = cell->stack; stack; stack = stacks[stack].parent)
        depth++;
    for (stack_id stack = cell->stack; stack; stack = stacks[stack].parent, depth--) {
        frame_id frame = frame_merger_choose(&workers->merger, stacks[stack].frame);
        if (last_cells[frame] == number) /* Recursion. */
            continue;
        last_cells[frame] = number;
        uint32_t index = map_get(&workers->function_index, frame);
        if (!index) {
            VECTOR_PUSH(&worker->functions, (struct worker_function){frame, depth});
            index = (uint32_t)worker->functions.count;
            map_set(&workers->function_index, frame, index);
        }
        struct worker_function *function = &worker->functions.items[index - 1];
        evidence_add(&function->evidence, &cell->evidence);
        function->interpreted += has_interpreted ? cell->evidence.amount : 0;
        if (cell->evidence.amount > function->commonest) {
            function->commonest = cell->evidence.amount;
            function->depth = depth;
        }
    }
}

static void drop_small_functions(struct worker *worker)
{
    double most = worker->collective_seconds;
    VECTOR_EACH (function, &worker->functions)
        most = fmax(most, function->evidence.amount);
    size_t kept = 0;
    VECTOR_EACH (function, &worker->functions)
        if (function->evidence.amount >= most * SHARE_KEPT)
            worker->functions.items[kept++] = *function;
    worker->functions.count = kept;
    worker->functions.capacity = MAX(kept, 1);
    worker->functions.items = heap_resize(worker->functions.items, worker->functions.capacity,
                                          sizeof(struct worker_function));
}

static void add_cell(struct workers *workers, const struct evidence_cell *cell,
                     uint32_t *last_cells, uint32_t number)
{
    struct worker *worker = &workers->all.items[cell->owner];
    struct whereabouts where = whereabouts_of(&workers->whereabouts, cell->stack);
    if (!whereabouts_awaits_peers(where, 2 * cell->evidence.waited > cell->evidence.amount)) {
        evidence_add(&worker->work, &cell->evidence);
        add_to_functions(workers, cell, last_cells, number);
        return;
    }
    evidence_add(&worker->rest, &cell->evidence);
    worker->collective_seconds += cell->evidence.amount;
    if (cell->evidence.amount > worker->longest_collective) {
        worker->longest_collective = cell->evidence.amount;
        worker->collective = where.collective;
    }
}

static int compare_owners(const void *one, const void *other)
{
    const struct evidence_cell *left = one;
    const struct evidence_cell *right = other;
    uint64_t keys[] = {map_key(left->owner, left->stack), map_key(right->owner, right->stack)};
    return (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

/* Turns the stacks of the recording that has just been read into functions. */
static void fold(struct workers *workers)
{
    evidence_collector_close(&workers->collector);
    struct evidence_cell *cells = workers->collector.cells.items;
    size_t count = workers->collector.cells.count;
    if (!count)
        return;
    qsort(cells, count, sizeof *cells, compare_owners);
    SCOPED_FREE uint32_t *last_cells =
        heap_allocate(workers->aggregate->tables.frames.count, sizeof *last_cells);
    for (size_t at = 0; at < count;) {
        uint32_t owner = cells[at].owner;
        struct worker *worker = &workers->all.items[owner];
        map_clear(&workers->function_index);
        for (uint32_t i = 0; i < worker->functions.count; i++)
            map_set(&workers->function_index, worker->functions.items[i].frame, i + 1);
        for (; at < count && cells[at].owner == owner; at++)
            add_cell(workers, &cells[at], last_cells, (uint32_t)at + 1);
        drop_small_functions(worker);
    }
    evidence_collector_clear(&workers->collector);
}

static void follow(struct workers *workers, struct history *history, struct sighting_run run)
{
    if (stay_extend(&history->stay, &workers->whereabouts, run))
        return;
    uint64_t length = stay_length(&history->stay);
    history->next_longest = MAX(history->next_longest, MIN(length, stay_length(&history->longest)));
    if (length > stay_length(&history->longest))
        history->longest = history->stay;
    history->stay = (struct stay){0};
    stay_extend(&history->stay, &workers->whereabouts, run);
}

static void add_gap(struct workers *workers, const struct worker_thread *thread,
                    const struct sample *sample)
{
    double interval = evidence_amount(sample) / (double)sample->count;
    double gap = clock_seconds(sample->time) - clock_seconds(thread->last) - interval;
    if (thread->seconds > 0 && gap > interval / 2)
        evidence_add(&workers->all.items[thread->worker - 1].rest,
                     &(struct evidence){gap, gap * interval, 1, gap, gap * gap, gap});
}

/* Such a subtask waits for others, or for the outside world. */
static bool is_held_up(const struct tables *tables, const struct sample *sample)
{
    const char *wait = tables_label(tables, sample->labels, LABEL_WAIT);
    return wait && (strcmp(wait, WAIT_BACK_PRESSURE) == 0 || strcmp(wait, WAIT_NO_INPUT) == 0);
}

/* Waiting counts only in main threads: one idle helper more does not make a worker slow. */
static void add_sample(void *context, const struct sample *sample)
{
    struct workers *workers = context;
    struct aggregate *aggregate = workers->aggregate;
    if (sample->metric != METRIC_TIME || sample->flags & SAMPLE_TASK)
        return;
    uint32_t part = summary_part(&aggregate->summary, &aggregate->tables, sample->labels);
    if (part != workers->part)
        fold(workers);
    workers->part = part;

    uint32_t number = thread_number(&workers->numbers, sample->labels);
    VECTOR_EXTEND(&workers->threads, (size_t)number + 1);
    struct worker_thread *thread = &workers->threads.items[number];
    /* A thread may get its worker's label late, from a name or an exec. */
    if (!thread->known || (!thread->worker && thread->labels != sample->labels))
        meet_thread(workers, thread, sample);
    if (!thread->worker)
        return;
    bool waiting = !(sample->flags & (SAMPLE_RUNNING | SAMPLE_QUEUED));
    uint64_t last = sample->time + sample->duration;
    if (thread->is_main && aggregate->summary.omits_waiting)
        add_gap(workers, thread, sample);
    thread->last = MAX(thread->last, last);
    thread->seconds += evidence_amount(sample);
    /* A wait in a collective is counted apart from the work, so it must not run on into that. */
    struct whereabouts where = whereabouts_of(&workers->whereabouts, sample->stack);
    uint64_t place = where.outline + (where.collective != 0);
    if (!waiting || (thread->is_main && !aggregate->summary.omits_waiting &&
                     !is_held_up(&aggregate->tables, sample)))
        evidence_collect(&workers->collector, thread->worker - 1, number, place, sample);
    /* A total from --max-size spans a time in which the thread was elsewhere too. */
    uint64_t first = sample->flags & SAMPLE_SUMMED ? last : sample->time;
    if (thread->is_main)
        follow(workers, thread->history,
               (struct sighting_run){sample->stack, waiting, first, last, sample->count});
}

struct sink workers_sink(struct workers *workers)
{
    return (struct sink){workers, add_sample};
}

const struct part *workers_part(const struct workers *workers, labels_id labels)
{
    return parts_find(&workers->aggregate->summary.parts, &workers->aggregate->tables, labels);
}

void workers_finish(struct workers *workers)
{
    fold(workers);
    VECTOR_EACH (thread, &workers->threads) {
        if (!thread->worker)
            continue;
        struct worker *worker = &workers->all.items[thread->worker - 1];
        const struct part *part = workers_part(workers, thread->labels);
        /* Where waiting was not sampled, a worker was watched for longer than its samples show. */
        bool sparse = part->omits_waiting && part->end > part->start;
        worker->first = MIN(worker->first, sparse ? part->start : thread->first);
        worker->last = MAX(worker->last, sparse ? part->end : thread->last);
        worker->seconds = fmax(worker->seconds, thread->seconds);
        worker->main_seconds += thread->is_main && !sparse ? thread->seconds : 0;
        worker->succeeded &= outcome_is_success(&part->outcome);
    }
    VECTOR_EACH (worker, &workers->all) {
        worker->span = fmax(worker->seconds, clock_seconds(worker->last - worker->first));
        double covered = worker->main_seconds > 0 ? worker->main_seconds : worker->span;
        worker->seconds = fmax(worker->seconds, fmin(covered, worker->span));
    }
}
