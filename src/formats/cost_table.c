#include "formats/cost_table.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

const char *cost_key_choice(size_t index)
{
    static const char *const names[] = {"function", "line", "file", "library"};
    return index < ARRAY_LENGTH(names) ? names[index] : NULL;
}

const char *cost_key_heading(enum cost_key key)
{
    static const char *const headings[] = {"Function", "Line", "File", "Library"};
    return headings[key];
}

const char *cost_order_choice(size_t index)
{
    static const char *const names[] = {"self", "total"};
    return index < ARRAY_LENGTH(names) ? names[index] : NULL;
}

double cost_percent(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

uint32_t cost_row_line(const struct frame *frame, const struct format_options *options)
{
    if (options->table.key == COST_BY_LINE)
        return frame->line;
    return options->lines == LINES_NONE ? 0 : frame->first_line;
}

static void add_package(struct buffer *out, const char *file)
{
    file += text_starts_with(file, "<frozen ") ? strlen("<frozen ") : 0;
    file = *file == '/' ? text_base_name(file) : file;
    buffer_add(out, file, strcspn(file, "/.>"));
    buffer_add_byte(out, ' ');
}

void cost_add_library(struct buffer *out, const struct tables *tables, const struct frame *frame,
                      bool full_filenames)
{
    const char *module = tables_string(tables, frame->module);
    if (frame->kind == FRAME_KERNEL && !*module) {
        buffer_add_string(out, "[kernel]");
    } else if (frame->kind == FRAME_JAVA) {
        buffer_add_string(out, "[java]");
    } else if (frame->kind == FRAME_PYTHON) {
        if (frame->flags & FRAME_LIBRARY)
            add_package(out, frame_shown_file(tables, frame, false));
        buffer_add_string(out, "[python]");
    } else if (*module) {
        buffer_add_string(out, full_filenames ? module : text_base_name(module));
    } else if (frame_category(frame) != CATEGORY_MARKER) {
        buffer_add_string(out, "[unknown]");
    }
}

/* A marker stands for itself. */
static frame_id add_row_frame(struct tables *tables, frame_id id,
                              const struct format_options *options)
{
    struct frame frame = tables->frames.items[id];
    if (frame_category(&frame) == CATEGORY_MARKER)
        return id;
    if (options->table.key == COST_BY_LINE) {
        frame.flags &= FRAME_LIBRARY;
        frame.first_line = 0;
        return tables_add_frame(tables, frame);
    }
    SCOPED(buffer_deinit) struct buffer name = {0};
    if (options->table.key == COST_BY_FILE)
        buffer_add_string(&name, frame_shown_file(tables, &frame, options->full_filenames));
    if (!name.length)
        cost_add_library(&name, tables, &frame, options->full_filenames);
    return tables_add_frame(tables, (struct frame){
                                        .name = tables_add_string(tables, buffer_string(&name)),
                                        .kind = frame.kind,
                                        .flags = frame.flags & FRAME_LIBRARY,
                                    });
}

struct counter_of_rows {
    struct hot_functions *rows;
    struct tables *tables;
    const struct format_options *options;
    uint32_t *numbers; /* By a stack's frame: one more than its row's index, once known. */
    struct map by_row_frame;
    struct frame_merger merger;
};

static size_t find_row(struct counter_of_rows *counter, frame_id frame)
{
    if (!counter->numbers[frame]) {
        bool by_file = counter->options->table.key == COST_BY_FILE;
        frame_id shown = by_file ? frame_merger_choose(&counter->merger, frame) : frame;
        frame_id own = add_row_frame(counter->tables, shown, counter->options);
        if (!map_get(&counter->by_row_frame, own)) {
            VECTOR_PUSH(&counter->rows->all, (struct hot_function){own});
            map_set(&counter->by_row_frame, own, (uint32_t)counter->rows->all.count);
        }
        counter->numbers[frame] = map_get(&counter->by_row_frame, own);
    }
    return counter->numbers[frame] - 1;
}

static void count_rows(struct hot_functions *rows, struct aggregate *aggregate,
                       const struct format_options *options)
{
    struct tables *tables = &aggregate->tables;
    SCOPED_FREE uint32_t *numbers = heap_allocate(tables->frames.count, sizeof *numbers);
    /* By row: one more than the last tally that it was counted in. */
    SCOPED_FREE size_t *counted = heap_allocate(tables->frames.count, sizeof *counted);
    struct counter_of_rows counter = {rows, tables, options, numbers,
                                      .merger = {tables, LINES_NONE, true}};
    for (size_t i = 0; i < aggregate->tallies.count; i++) {
        const struct tally *tally = &aggregate->tallies.items[i];
        if (!aggregate_in_view(aggregate, tally, options->view))
            continue;
        for (stack_id stack = tally->stack; stack; stack = tables->stacks.items[stack].parent) {
            size_t row = find_row(&counter, tables->stacks.items[stack].frame);
            rows->all.items[row].self += stack == tally->stack ? tally->count : 0;
            rows->all.items[row].total += counted[row] == i + 1 ? 0 : tally->count;
            counted[row] = i + 1;
        }
    }
    map_deinit(&counter.by_row_frame);
    frame_merger_deinit(&counter.merger);
}

struct ranking {
    struct frame_merger merger;
    enum cost_order order;
};

static uint64_t ranked_cost(const struct hot_function *row, enum cost_order order)
{
    return order == COST_ORDER_TOTAL ? row->total : row->self;
}

static int compare_rows(const void *one, const void *other, void *context)
{
    const struct ranking *ranking = context;
    const struct hot_function *left = one;
    const struct hot_function *right = other;
    for (enum cost_order order = ranking->order, turn = 0; turn < 2; order = !order, turn++)
        if (ranked_cost(left, order) != ranked_cost(right, order))
            return ranked_cost(left, order) > ranked_cost(right, order) ? -1 : 1;
    return frame_merger_compare(&ranking->merger, left->frame, right->frame);
}

size_t cost_table_find(struct hot_functions *rows, struct aggregate *aggregate,
                       const struct format_options *options, size_t limit)
{
    const struct table_options *table = &options->table;
    if (table->key != COST_BY_FUNCTION)
        count_rows(rows, aggregate, options);
    else if (table->part == ROWS_WITH_CALLEES)
        hot_functions_find_callers(rows, aggregate, options->view);
    else
        hot_functions_find(rows, aggregate, options->view);
    if (table->part == ROWS_NATIVE)
        hot_functions_keep_native(rows, &aggregate->tables);
    struct ranking ranking = {
        {&aggregate->tables, table->key == COST_BY_LINE ? LINES_EXACT : LINES_FUNCTION, true},
        table->order,
    };
    size_t count = rows->all.count;
    if (count)
        qsort_r(rows->all.items, count, sizeof *rows->all.items, compare_rows, &ranking);

    uint64_t whole = aggregate_count(aggregate, options->view);
    rows->all.count = MIN(count, table->limit ? table->limit : limit);
    while (rows->all.count &&
           cost_percent(ranked_cost(&rows->all.items[rows->all.count - 1], table->order), whole) <
               table->min_percent)
        rows->all.count--;
    return count;
}
