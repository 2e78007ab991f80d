/* Adding samples up, and folding the rarest of them together. */
#include "profile/digest_parts.h"

#include <math.h>
#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"

struct digest_process {
    double share, peak;
    bool ended;
};

/* The views in which something may matter. */
enum measure {
    MEASURE_CPU,
    MEASURE_WALL,
    MEASURE_EVENTS,
    MEASURE_GROWTH,
    MEASURE_ALLOCATED,
    MEASURE_TEMPORARY,
    MEASURE_PEAK,
    MEASURE_ALIVE,
    MEASURES,
};

bool digest_is_allocation(const struct sample *sample)
{
    return sample->metric >= METRIC_ALLOCATED && sample->metric <= METRIC_UNTOUCHED_FREED;
}

void digest_totals_add(struct digest_totals *totals, const struct sample *sample)
{
    bool keeps_times = digest_is_allocation(sample);
    uint64_t fields[] = {map_key(sample->labels, sample->stack),
                         map_key(sample->metric, sample->flags), keeps_times ? sample->time : 0,
                         keeps_times ? sample->duration : 0};
    uint64_t key = XXH3_64bits(fields, sizeof fields);
    uint32_t number = map_get(&totals->index, key);
    if (!number) {
        VECTOR_PUSH(&totals->all, *sample);
        map_set(&totals->index, key, (uint32_t)totals->all.count);
        return;
    }
    struct sample *total = &totals->all.items[number - 1];
    uint64_t last = MAX(total->time + total->duration, sample->time + sample->duration);
    total->time = MIN(total->time, sample->time);
    total->duration = last - total->time;
    total->count += sample->count;
    total->weight += sample->weight;
}

void digest_totals_deinit(struct digest_totals *totals)
{
    VECTOR_DEINIT(&totals->all);
    map_deinit(&totals->index);
}

static int sign_if_alive(const struct sample *sample, uint64_t time)
{
    if (sample->flags & (SAMPLE_BRIEF | SAMPLE_AT_END) || sample->time + sample->duration > time)
        return 0;
    return (sample->metric == METRIC_ALLOCATED) - (sample->metric == METRIC_FREED);
}

/* Whether the sample adds to the view, takes from it, or neither. */
static int sign_in(const struct digest *digest, const struct sample *sample, enum measure measure)
{
    static const enum metric metrics[] = {[MEASURE_CPU] = METRIC_TIME,
                                          [MEASURE_WALL] = METRIC_TIME,
                                          [MEASURE_EVENTS] = METRIC_EVENT,
                                          [MEASURE_GROWTH] = METRIC_GROWTH,
                                          [MEASURE_ALLOCATED] = METRIC_ALLOCATED,
                                          [MEASURE_TEMPORARY] = METRIC_TEMPORARY};
    if (measure >= MEASURE_PEAK)
        return sign_if_alive(sample,
                             measure == MEASURE_PEAK ? digest->heap_peak : digest->heap_end);
    return sample->metric == metrics[measure] &&
           (measure != MEASURE_CPU || sample->flags & SAMPLE_RUNNING);
}

/* Raises `shares` to those that the amounts have of their sum. With `nodes`, callees count too. */
static void raise_shares(float *shares, double *amounts, size_t count,
                         const struct stack_node *nodes)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        amounts[i] = fabs(amounts[i]);
        sum += amounts[i];
    }
    for (size_t i = count; sum > 0 && i-- > 0;) {
        shares[i] = fmaxf(shares[i], (float)(amounts[i] / sum));
        if (nodes && i)
            amounts[nodes[i].parent] += amounts[i];
    }
}

/* The innermost frame that is not of machine code, or else the innermost. It is what a table calls
 * `self`. */
static frame_id own_frame(const struct tables *tables, stack_id leaf)
{
    const struct stack_node *nodes = tables->stacks.items;
    for (stack_id stack = leaf; stack; stack = nodes[stack].parent) {
        uint32_t kind = tables->frames.items[nodes[stack].frame].kind;
        if (kind != FRAME_NATIVE && kind != FRAME_KERNEL)
            return nodes[stack].frame;
    }
    return nodes[leaf].frame;
}

static void weigh_view(struct digest_folder *folder, enum measure measure)
{
    const struct digest *digest = folder->digest;
    SCOPED_FREE double *stacks = heap_allocate(folder->stack_shares.count, sizeof *stacks);
    SCOPED_FREE double *frames = heap_allocate(folder->frame_shares.count, sizeof *frames);
    SCOPED_FREE double *labels = heap_allocate(folder->label_shares.count, sizeof *labels);
    VECTOR_EACH (total, &digest->totals.all) {
        double amount = sign_in(digest, total, measure) * (double)total->weight;
        if (amount == 0)
            continue;
        stacks[total->stack] += amount;
        frames[own_frame(&digest->tables, total->stack)] += amount;
        labels[total->labels] += amount;
    }
    raise_shares(folder->stack_shares.items, stacks, folder->stack_shares.count,
                 digest->tables.stacks.items);
    raise_shares(folder->frame_shares.items, frames, folder->frame_shares.count, NULL);
    raise_shares(folder->label_shares.items, labels, folder->label_shares.count, NULL);
}

static struct digest_process *find_process(const struct digest_folder *folder, labels_id labels)
{
    int64_t pid = tables_number_label(&folder->digest->tables, labels, LABEL_PID, -1);
    uint32_t number = map_get(&folder->process_index, (uint64_t)pid);
    return number ? &folder->processes.items[number - 1] : NULL;
}

/* Processes that have had the same pid stand or fall together. */
static void list_processes(struct digest_folder *folder)
{
    const struct tables *tables = &folder->digest->tables;
    VECTOR_EACH (event, &folder->digest->events) {
        const char *kind = tables_string(tables, event->kind);
        bool ends = strcmp(kind, EVENT_PROCESS_END) == 0;
        int64_t pid = tables_number_label(tables, event->labels, LABEL_PID, -1);
        if (pid < 0 || !(ends || strcmp(kind, EVENT_PROCESS) == 0))
            continue;
        if (!map_get(&folder->process_index, (uint64_t)pid)) {
            VECTOR_PUSH(&folder->processes, (struct digest_process){0});
            map_set(&folder->process_index, (uint64_t)pid, (uint32_t)folder->processes.count);
        }
        find_process(folder, event->labels)->ended = ends;
    }
}

static void weigh_processes(struct digest_folder *folder)
{
    list_processes(folder);
    for (labels_id labels = 0; labels < folder->label_shares.count; labels++) {
        float share = folder->label_shares.items[labels];
        struct digest_process *process = share > 0 ? find_process(folder, labels) : NULL;
        if (process)
            process->share += share;
    }
    double peaks = 0;
    VECTOR_EACH (counter, &folder->digest->counters) {
        const char *name = tables_string(&folder->digest->tables, counter->name);
        struct digest_process *process =
            strcmp(name, COUNTER_PEAK_RSS) == 0 ? find_process(folder, counter->labels) : NULL;
        if (process && (double)counter->value > process->peak) {
            peaks += (double)counter->value - process->peak;
            process->peak = (double)counter->value;
        }
    }
    VECTOR_EACH (process, &folder->processes)
        process->share = fmin(fmax(process->share, peaks > 0 ? process->peak / peaks : 0), 1);
}

void digest_folder_weigh(struct digest_folder *folder)
{
    VECTOR_EXTEND(&folder->stack_shares, folder->digest->tables.stacks.count);
    VECTOR_EXTEND(&folder->frame_shares, folder->digest->tables.frames.count);
    VECTOR_EXTEND(&folder->label_shares, folder->digest->tables.labels.count);
    for (enum measure measure = 0; measure < MEASURES; measure++)
        weigh_view(folder, measure);
    weigh_processes(folder);
}

void digest_folder_deinit(struct digest_folder *folder)
{
    VECTOR_DEINIT(&folder->stack_shares);
    VECTOR_DEINIT(&folder->frame_shares);
    VECTOR_DEINIT(&folder->label_shares);
    VECTOR_DEINIT(&folder->processes);
    map_deinit(&folder->process_index);
}

bool digest_drops(const struct digest_folder *folder, double least, labels_id labels)
{
    const struct digest_process *process = least > 0 ? find_process(folder, labels) : NULL;
    return process && process->ended && process->share < least;
}

static bool is_among(const char *key, const char *const *keys)
{
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys;
}

static labels_id fold_labels(struct digest_folder *folder, double least, labels_id labels)
{
    static const char *const of_process[] = {
        LABEL_PID, LABEL_PROCESS, LABEL_TID, LABEL_THREAD_ID, LABEL_THREAD, LABEL_TASK, NULL};
    const char *const *of_thread = of_process + 2;
    bool drops_process = digest_drops(folder, least, labels);
    if (!drops_process && folder->label_shares.items[labels] >= least)
        return labels;
    struct tables *tables = &folder->digest->tables;
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(tables, labels, &list);
    labels_id folded = 0;
    VECTOR_EACH (label, &list.all)
        if (!is_among(tables_string(tables, label->key), drops_process ? of_process : of_thread))
            folded = tables_add_label_node(tables,
                                           (struct label_node){folded, label->key, label->value});
    if (drops_process)
        folded = tables_add_label(tables, folded, LABEL_PROCESS, MARKER_COMPACTED);
    return tables_add_label(tables, folded, LABEL_THREAD, MARKER_COMPACTED);
}

/* Keeps the callers that are common, and the frame that ran if it is common under any callers. */
static stack_id fold_stack(struct digest_folder *folder, double least, stack_id stack,
                           frame_id marker)
{
    struct tables *tables = &folder->digest->tables;
    stack_id folded = stack;
    while (folded && folder->stack_shares.items[folded] < least)
        folded = tables->stacks.items[folded].parent;
    if (folded == stack)
        return stack;
    frame_id own = own_frame(tables, stack);
    bool is_above = own == own_frame(tables, folded);
    if (tables->stacks.items[folded].frame != marker)
        folded = tables_add_stack(tables, folded, marker);
    return is_above || own == marker || folder->frame_shares.items[own] < least
               ? folded
               : tables_add_stack(tables, folded, own);
}

void digest_fold(struct digest_folder *folder, double least, struct digest_totals *folded)
{
    struct tables *tables = &folder->digest->tables;
    frame_id marker = tables_add_marker(tables, MARKER_COMPACTED);
    SCOPED_FREE labels_id *labels = heap_allocate(folder->label_shares.count, sizeof *labels);
    VECTOR_EACH (total, &folder->digest->totals.all) {
        struct sample sample = *total;
        if (!labels[total->labels])
            labels[total->labels] = fold_labels(folder, least, total->labels);
        sample.labels = labels[total->labels];
        sample.stack = fold_stack(folder, least, total->stack, marker);
        digest_totals_add(folded, &sample);
    }
}
