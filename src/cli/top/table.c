#include "cli/top/table.h"

#include "analysis/aggregate.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/frame_text.h"

enum {
    ROW_SETS = TOP_MEASURES * TOP_DETAILS
};

static struct top_rows *rows_at(struct top_table *table, size_t index)
{
    return &table->details[index / TOP_DETAILS][index % TOP_DETAILS];
}

void top_table_init(struct top_table *table, const struct recorder *recorder, struct view view,
                    bool full_filenames)
{
    *table = (struct top_table){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .recorder = recorder,
                                .memory_measure = TOP_GROWTH,
                                .view = view,
                                .full_filenames = full_filenames};
    for (size_t i = 0; i < ROW_SETS; i++)
        tables_init(&rows_at(table, i)->texts);
}

void top_table_deinit(struct top_table *table)
{
    for (size_t i = 0; i < ROW_SETS; i++) {
        struct top_rows *rows = rows_at(table, i);
        VECTOR_DEINIT(&rows->rows);
        VECTOR_DEINIT(&rows->by_frame);
        tables_deinit(&rows->texts);
    }
    top_memory_deinit(&table->memory);
}

/* Native code has its library, even where its source is known, and the kernel's has perf's mark. */
static void add_row_text(struct buffer *text, const struct top_table *table, frame_id id,
                         enum line_detail lines)
{
    const struct tables *tables = &table->recorder->tables;
    const struct frame *frame = &tables->frames.items[id];
    const char *library = text_base_name(tables_string(tables, frame->module));
    if (frame->kind == FRAME_KERNEL) {
        /* The kernel's modules are named in brackets. */
        library += *library == '[';
        buffer_format(text, "[k] %s (%.*s)", tables_string(tables, frame->name),
                      (int)strcspn(library, "]"), library);
        return;
    }
    frame_text_add(text, tables, id, lines, table->full_filenames);
    if (frame->kind == FRAME_NATIVE && frame->file && *library)
        buffer_format(text, " in %s", library);
}

static struct top_row *row_for(struct top_table *table, enum top_measure measure,
                               enum top_detail detail, frame_id frame)
{
    struct top_rows *rows = &table->details[measure][detail];
    VECTOR_EXTEND(&rows->by_frame, (size_t)frame + 1);
    if (!rows->by_frame.items[frame]) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        if (frame)
            add_row_text(&text, table, frame, detail == TOP_LINES ? LINES_EXACT : LINES_NONE);
        else
            buffer_add_string(&text, FRAME_NONE_NAME);
        string_id id = rows->by_frame.items[frame] =
            tables_add_bytes(&rows->texts, text.data, text.length);
        VECTOR_EXTEND(&rows->rows, (size_t)id + 1);
        rows->rows.items[id].text = tables_string(&rows->texts, id);
    }
    return &rows->rows.items[rows->by_frame.items[frame]];
}

/* What a sample adds to the fields of a row. */
struct amounts {
    uint64_t gathering, change, untouched;
    bool is_departure;
};

static void count_frame(struct top_table *table, enum top_measure measure, frame_id frame,
                        bool is_leaf, struct amounts amounts)
{
    for (size_t detail = 0; detail < TOP_DETAILS; detail++) {
        struct top_row *row = row_for(table, measure, (enum top_detail)detail, frame);
        struct top_change *change = amounts.is_departure ? &row->departure : &row->change;
        if (is_leaf) {
            row->gathering.own += amounts.gathering;
            change->own += amounts.change;
            change->untouched += amounts.untouched;
        }
        /* A function that recurses is in the sample once. */
        if (row->last_sample != table->samples) {
            row->gathering.total += amounts.gathering;
            change->total += amounts.change;
        }
        row->last_sample = table->samples;
    }
}

static void count_stack(struct top_table *table, enum top_measure measure, stack_id leaf,
                        struct amounts amounts)
{
    const struct stack_node *nodes = table->recorder->tables.stacks.items;
    table->samples++;
    if (!leaf && measure != TOP_TIME)
        count_frame(table, measure, 0, true, amounts);
    for (stack_id stack = leaf; stack; stack = nodes[stack].parent)
        count_frame(table, measure, nodes[stack].frame, stack == leaf, amounts);
}

static void count_allocations(struct top_table *table, const struct sample *sample)
{
    struct allocation_sum change = allocations_change(sample);
    uint64_t made = sample->metric == METRIC_ALLOCATED ? sample->weight : 0;
    table->memory_measure = TOP_HEAP;
    table->is_estimate |= (sample->flags & SAMPLE_ESTIMATED) != 0;
    table->open_heap += change.bytes;
    table->departed_heap += sample->flags & SAMPLE_AT_END ? -change.bytes : 0;
    count_stack(
        table, TOP_HEAP, sample->stack,
        (struct amounts){made, change.bytes, change.untouched, sample->flags & SAMPLE_AT_END});
}

static void take_sample(void *context, const struct sample *sample)
{
    struct top_table *table = context;
    pthread_mutex_lock(&table->lock);
    if (allocations_is_record(sample)) {
        count_allocations(table, sample);
    } else if (sample->metric == METRIC_GROWTH) {
        count_stack(table, TOP_GROWTH, sample->stack,
                    (struct amounts){sample->weight, sample->weight});
    } else {
        table->gathering.running += sample->flags & SAMPLE_RUNNING ? sample->count : 0;
        table->gathering.gil += sample->flags & SAMPLE_GIL ? sample->count : 0;
        if (view_accepts(table->view, sample->flags))
            count_stack(table, TOP_TIME, sample->stack,
                        (struct amounts){sample->count, sample->count});
    }
    pthread_mutex_unlock(&table->lock);
}

static void take_counter(void *context, const struct counter *counter)
{
    struct top_table *table = context;
    pthread_mutex_lock(&table->lock);
    top_memory_add_counter(&table->memory, &table->recorder->tables, counter);
    pthread_mutex_unlock(&table->lock);
}

static void take_event(void *context, const struct event *event)
{
    struct top_table *table = context;
    pthread_mutex_lock(&table->lock);
    top_memory_add_event(&table->memory, &table->recorder->tables, event);
    pthread_mutex_unlock(&table->lock);
}

static void forget_frames(void *context)
{
    struct top_table *table = context;
    for (size_t i = 0; i < ROW_SETS; i++)
        rows_at(table, i)->by_frame.count = 0;
}

static void count_threads(struct top_table *table)
{
    size_t pythons = 0;
    table->threads = table->processes = 0;
    VECTOR_EACH (subject, &table->recorder->family.subjects) {
        table->threads += (*subject)->sampled.count;
        table->processes += subject_is_ready(*subject);
        if ((*subject)->state == SUBJECT_PYTHON && !pythons++)
            snprintf(table->runtime, sizeof table->runtime, "python v%s",
                     (*subject)->runtime.version);
        if ((*subject)->jvm && !pythons)
            snprintf(table->runtime, sizeof table->runtime, "java v%s",
                     (*subject)->jvm->runtime.version);
    }
}

static void apply(struct top_row *row, struct top_change *change)
{
    row->overall.own += change->own;
    row->overall.total += change->total;
    row->untouched += change->untouched;
    *change = (struct top_change){0};
}

static void roll_rows(struct top_rows *rows, bool with_departures)
{
    VECTOR_EACH (row, &rows->rows) {
        row->recent = row->gathering;
        row->gathering = (struct top_count){0};
        apply(row, &row->change);
        if (with_departures)
            apply(row, &row->departure);
    }
}

static bool end_window(void *context, struct error *error)
{
    (void)error;
    struct top_table *table = context;
    const struct journal *journal = &table->recorder->journal;
    pthread_mutex_lock(&table->lock);
    table->gathering.ticks = journal->written_ticks - table->counted_ticks;
    table->counted_ticks = journal->written_ticks;
    table->lost = journal->lost;
    table->interval = journal->interval;
    if (!family_has_ended(&table->recorder->family)) {
        count_threads(table);
        top_memory_tidy(&table->memory);
    }
    if (table->gathering.ticks) {
        /* What the last processes had at their end stays in sight. */
        for (size_t i = 0; i < ROW_SETS; i++)
            roll_rows(rows_at(table, i), table->open_heap);
        table->departed_heap = table->open_heap ? 0 : table->departed_heap;
        table->heap = table->open_heap + table->departed_heap;
        table->recent = table->gathering;
        table->ticks += table->gathering.ticks;
        table->gathering = (struct top_window){0};
        table->windows++;
    }
    pthread_mutex_unlock(&table->lock);
    return true;
}

struct recorder_output top_table_output(struct top_table *table, uint64_t window)
{
    return (struct recorder_output){
        {table, take_sample, take_counter, take_event}, end_window, forget_frames, window};
}

void top_table_reset(struct top_table *table)
{
    pthread_mutex_lock(&table->lock);
    for (size_t measure = 0; measure < TOP_HEAP; measure++)
        for (size_t i = 0; i < TOP_DETAILS; i++)
            VECTOR_EACH (row, &table->details[measure][i].rows)
                row->recent = row->overall = (struct top_count){0};
    table->ticks = 0;
    pthread_mutex_unlock(&table->lock);
}
