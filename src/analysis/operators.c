#include "analysis/operators.h"

#include <math.h>

#include "analysis/aggregate.h"
#include "analysis/evidence.h"
#include "analysis/frames.h"
#include "base/heap.h"
#include "base/text.h"

/* What a set of labels says, which many samples share. */
struct owner {
    uint32_t row, subtask; /* Indexes, plus 1. */
    bool is_own, is_back_pressure, is_no_input;
};

struct part_count {
    uint32_t row;
    union {
        const char *subtask;
        frame_id function;
    };
    uint64_t cpu;
};

typedef VECTOR(struct part_count) part_counts;

struct operator_count {
    struct aggregate *aggregate;
    struct frame_merger merger;
    VECTOR(struct owner) owners; /* By label set. */
    part_counts subtasks, functions;
    struct map row_index, subtask_index, function_index;
};

struct operator_count *operator_count_create(struct aggregate *aggregate)
{
    const struct tables *tables = &aggregate->tables;
    VECTOR_EACH (node, &tables->labels) {
        if (strcmp(tables_string(tables, node->key), LABEL_SUBTASK) != 0)
            continue;
        struct operator_count *count = heap_allocate(1, sizeof *count);
        *count = (struct operator_count){aggregate, {&aggregate->tables, LINES_FUNCTION}};
        return count;
    }
    return NULL;
}

void operator_count_destroy(struct operator_count **count)
{
    if (!*count)
        return;
    frame_merger_deinit(&(*count)->merger);
    VECTOR_DEINIT(&(*count)->owners);
    VECTOR_DEINIT(&(*count)->subtasks);
    VECTOR_DEINIT(&(*count)->functions);
    map_deinit(&(*count)->row_index);
    map_deinit(&(*count)->subtask_index);
    map_deinit(&(*count)->function_index);
    free(*count);
    *count = NULL;
}

bool operator_thread_is_own(const struct tables *tables, labels_id labels)
{
    const char *thread = tables_label(tables, labels, LABEL_THREAD);
    const char *chain = tables_label(tables, labels, LABEL_OPERATOR);
    return !thread || !chain || text_starts_with(thread, chain) || !strstr(thread, chain);
}

static const char *purpose_of(struct aggregate *aggregate, const struct sample *sample)
{
    static const struct {
        const char *purpose, *prefixes[12];
    } purposes[] = {
        {"garbage collection",
         {"GC ", "G1 ", "Gang worker", "ParGC", "CMS ", "Shenandoah", "ZWorker", "ZDriver",
          "XWorker", "XDriver", "VM Thread"}},
        {"compilers", {"C1 Compiler", "C2 Compiler", "JVMCI"}},
        {"RocksDB's background threads", {"rocksdb:"}},
        {"network", {"Flink Netty"}},
        {"checkpoints", {"AsyncOperations"}},
    };
    const struct recorded_process *process =
        processes_get(&aggregate->summary.processes, aggregate_process(aggregate, sample));
    if (process && process->runtime && text_starts_with(process->runtime, "python"))
        return "Python workers";
    const char *thread = tables_label(&aggregate->tables, sample->labels, LABEL_THREAD);
    for (size_t i = 0; thread && i < ARRAY_LENGTH(purposes); i++)
        for (const char *const *prefix = purposes[i].prefixes; *prefix; prefix++)
            if (text_starts_with(thread, *prefix))
                return purposes[i].purpose;
    return "other threads";
}

/* An index into `counts`, plus 1. */
static uint32_t find_part(part_counts *counts, struct map *index, uint32_t id,
                          struct part_count fresh)
{
    uint32_t number = map_get(index, map_key(fresh.row, id));
    if (number)
        return number;
    VECTOR_PUSH(counts, fresh);
    map_set(index, map_key(fresh.row, id), (uint32_t)counts->count);
    return (uint32_t)counts->count;
}

static struct owner find_owner(struct operator_count *count, const struct sample *sample)
{
    struct tables *tables = &count->aggregate->tables;
    struct operators *operators = &count->aggregate->summary.operators;
    const char *chain = tables_label(tables, sample->labels, LABEL_OPERATOR);
    const char *subtask = tables_label(tables, sample->labels, LABEL_SUBTASK);
    const char *wait = tables_label(tables, sample->labels, LABEL_WAIT);
    bool is_chain = chain && subtask;
    const char *name = is_chain ? chain : purpose_of(count->aggregate, sample);
    /* Equal names have one address, in the tables and here. */
    struct owner owner = {map_get(&count->row_index, (uintptr_t)name)};
    if (!owner.row) {
        VECTOR_PUSH(&operators->all, (struct operator_row){name, is_chain});
        owner.row = (uint32_t)operators->all.count;
        map_set(&count->row_index, (uintptr_t)name, owner.row);
    }
    if (!is_chain)
        return owner;
    owner.subtask =
        find_part(&count->subtasks, &count->subtask_index, tables_add_string(tables, subtask),
                  (struct part_count){owner.row, .subtask = subtask});
    owner.is_own = operator_thread_is_own(tables, sample->labels);
    owner.is_back_pressure = wait && strcmp(wait, WAIT_BACK_PRESSURE) == 0;
    owner.is_no_input = wait && strcmp(wait, WAIT_NO_INPUT) == 0;
    return owner;
}

/* The innermost of the job's own functions; failing that, of any code above the native frames. */
static frame_id telling_frame(const struct tables *tables, stack_id stack)
{
    frame_id leaf = tables->stacks.items[stack].frame;
    frame_id library = 0;
    for (; stack; stack = tables->stacks.items[stack].parent) {
        frame_id id = tables->stacks.items[stack].frame;
        const struct frame *frame = &tables->frames.items[id];
        if (frame_is_own(frame))
            return id;
        library = !library && frame_is_interpreted(frame) ? id : library;
    }
    return library ? library : leaf;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct operator_count *count = context;
    struct aggregate *aggregate = count->aggregate;
    if (sample->metric != METRIC_TIME || sample->flags & SAMPLE_TASK)
        return;
    VECTOR_EXTEND(&count->owners, (size_t)sample->labels + 1);
    struct owner *owner = &count->owners.items[sample->labels];
    if (!owner->row)
        *owner = find_owner(count, sample);
    struct operator_row *row = &aggregate->summary.operators.all.items[owner->row - 1];
    uint64_t amount = aggregate->common_rate
                          ? (uint64_t)round(evidence_amount(sample) * aggregate->common_rate)
                          : sample->count;
    if (owner->is_own) {
        row->watched += amount;
        row->back_pressure += owner->is_back_pressure ? amount : 0;
        row->no_input += owner->is_no_input ? amount : 0;
    }
    if (!(sample->flags & SAMPLE_RUNNING))
        return;
    row->cpu += amount;
    aggregate->summary.operators.cpu += amount;
    if (owner->subtask)
        count->subtasks.items[owner->subtask - 1].cpu += amount;
    frame_id function =
        frame_merger_choose(&count->merger, telling_frame(&aggregate->tables, sample->stack));
    uint32_t number = find_part(&count->functions, &count->function_index, function,
                                (struct part_count){owner->row, .function = function});
    count->functions.items[number - 1].cpu += amount;
}

struct sink operator_count_sink(struct operator_count *count)
{
    return (struct sink){count, add_sample};
}

static int compare_rows(const void *one, const void *other)
{
    const struct operator_row *left = one;
    const struct operator_row *right = other;
    if (left->is_chain != right->is_chain)
        return left->is_chain ? -1 : 1;
    if (left->cpu != right->cpu)
        return left->cpu > right->cpu ? -1 : 1;
    return strcmp(left->name, right->name);
}

void operator_count_finish(struct operator_count *count)
{
    struct operators *operators = &count->aggregate->summary.operators;
    VECTOR_EACH (part, &count->subtasks) {
        struct operator_row *row = &operators->all.items[part->row - 1];
        row->subtasks++;
        row->busiest = part->cpu > row->busiest_cpu ? part->subtask : row->busiest;
        row->busiest_cpu = MAX(row->busiest_cpu, part->cpu);
    }
    VECTOR_EACH (part, &count->functions) {
        struct operator_row *row = &operators->all.items[part->row - 1];
        row->hottest = part->cpu > row->hottest_cpu ? part->function : row->hottest;
        row->hottest_cpu = MAX(row->hottest_cpu, part->cpu);
    }
    size_t kept = 0;
    VECTOR_EACH (row, &operators->all)
        if (count->subtasks.count && (row->is_chain || row->cpu))
            operators->all.items[kept++] = *row;
    operators->all.count = kept;
    if (kept)
        qsort(operators->all.items, kept, sizeof *operators->all.items, compare_rows);
}
