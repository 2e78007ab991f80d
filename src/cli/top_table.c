#include "cli/top_table.h"

#include "base/scope.h"
#include "base/text.h"
#include "formats/frame_text.h"

void top_table_init(struct top_table *table, const struct recorder *recorder, struct view view,
                    bool full_filenames)
{
    *table = (struct top_table){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .recorder = recorder,
                                .view = view,
                                .full_filenames = full_filenames};
    for (size_t i = 0; i < TOP_DETAILS; i++)
        tables_init(&table->details[i].texts);
}

void top_table_deinit(struct top_table *table)
{
    for (size_t i = 0; i < TOP_DETAILS; i++) {
        VECTOR_DEINIT(&table->details[i].rows);
        VECTOR_DEINIT(&table->details[i].by_frame);
        tables_deinit(&table->details[i].texts);
    }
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

static struct top_row *row_for(struct top_table *table, enum top_detail detail, frame_id frame)
{
    struct top_rows *rows = &table->details[detail];
    VECTOR_EXTEND(&rows->by_frame, (size_t)frame + 1);
    if (!rows->by_frame.items[frame]) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        add_row_text(&text, table, frame, detail == TOP_LINES ? LINES_EXACT : LINES_NONE);
        string_id id = rows->by_frame.items[frame] =
            tables_add_bytes(&rows->texts, text.data, text.length);
        VECTOR_EXTEND(&rows->rows, (size_t)id + 1);
        rows->rows.items[id].text = tables_string(&rows->texts, id);
    }
    return &rows->rows.items[rows->by_frame.items[frame]];
}

static void count_stack(struct top_table *table, const struct sample *sample)
{
    const struct stack_node *nodes = table->recorder->tables.stacks.items;
    table->samples++;
    for (stack_id stack = sample->stack; stack; stack = nodes[stack].parent) {
        for (size_t detail = 0; detail < TOP_DETAILS; detail++) {
            struct top_row *row = row_for(table, (enum top_detail)detail, nodes[stack].frame);
            row->gathering.own += stack == sample->stack ? sample->count : 0;
            /* A function that recurses is in the sample once. */
            row->gathering.total += row->last_sample == table->samples ? 0 : sample->count;
            row->last_sample = table->samples;
        }
    }
}

static void take_sample(void *context, const struct sample *sample)
{
    struct top_table *table = context;
    pthread_mutex_lock(&table->lock);
    table->gathering.running += sample->flags & SAMPLE_RUNNING ? sample->count : 0;
    table->gathering.gil += sample->flags & SAMPLE_GIL ? sample->count : 0;
    if (view_accepts(table->view, sample->flags))
        count_stack(table, sample);
    pthread_mutex_unlock(&table->lock);
}

static void forget_frames(void *context)
{
    struct top_table *table = context;
    for (size_t i = 0; i < TOP_DETAILS; i++)
        table->details[i].by_frame.count = 0;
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

static void roll_rows(struct top_rows *rows)
{
    VECTOR_EACH (row, &rows->rows) {
        row->recent = row->gathering;
        row->overall.own += row->gathering.own;
        row->overall.total += row->gathering.total;
        row->gathering = (struct top_count){0};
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
    if (!family_has_ended(&table->recorder->family))
        count_threads(table);
    if (table->gathering.ticks) {
        for (size_t i = 0; i < TOP_DETAILS; i++)
            roll_rows(&table->details[i]);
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
        {.context = table, .sample = take_sample}, end_window, forget_frames, window};
}

void top_table_reset(struct top_table *table)
{
    pthread_mutex_lock(&table->lock);
    for (size_t i = 0; i < TOP_DETAILS; i++)
        VECTOR_EACH (row, &table->details[i].rows)
            row->recent = row->overall = (struct top_count){0};
    table->ticks = 0;
    pthread_mutex_unlock(&table->lock);
}
