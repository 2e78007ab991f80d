/* The comparison as text and as JSON. */
#include "formats/diff.h"

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/frame_text.h"
#include "formats/json_writer.h"
#include "formats/wording.h"

enum {
    SCHEMA = 1,
    CHANGES_SHOWN = 40,
    RARE_ONES_SHOWN = 5,
};

static const char *const side_names[SIDES] = {"before", "after"};

static void add_group(struct buffer *out, const struct tables *tables, stack_id group)
{
    VECTOR(frame_id) frames = {0};
    for (; group; group = tables->stacks.items[group].parent)
        VECTOR_PUSH(&frames, tables->stacks.items[group].frame);
    while (frames.count) {
        frame_text_add(out, tables, frames.items[--frames.count], LINES_NONE, false);
        buffer_add_string(out, frames.count ? " " : "");
    }
    VECTOR_DEINIT(&frames);
}

void diff_add_function(struct buffer *out, const struct comparison *comparison,
                       const struct function_change *function)
{
    add_group(out, &comparison->both.tables, function->group);
    buffer_add_string(out, function->group ? ": " : "");
    frame_text_add(out, &comparison->both.tables, function->frame, LINES_NONE, false);
}

void diff_add_facts(struct buffer *out, const struct comparison *comparison, enum side side)
{
    struct view view = comparison->view;
    view.is_estimate = comparison->facts[side].is_estimate;
    wording_add_amount(out, view, comparison->facts[side].count);
    if (!comparison->facts[side].duration)
        return;
    buffer_add_string(out, " in ");
    wording_add_duration(out, comparison->facts[side].duration);
}

static size_t count_changes(const struct comparison *comparison)
{
    size_t count = 0;
    VECTOR_EACH (function, &comparison->functions)
        count += function_change_is_significant(function);
    return count;
}

void diff_add_verdict(struct buffer *out, const struct comparison *comparison)
{
    size_t count = count_changes(comparison);
    if (count)
        buffer_format(out, "%zu of %zu functions", count, comparison->functions.count);
    else
        buffer_add_string(out, "No function");
    buffer_format(out, " changed by more than sampling noise, as a share of %s.",
                  comparison->absolute ? "the total before" : "each profile's total");
}

static void end_line(FILE *stream, struct buffer *line)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    text_add_printable(&printable, buffer_string(line));
    fprintf(stream, "%s\n", buffer_string(&printable));
    buffer_truncate(line, 0);
}

static void add_difference(struct buffer *line, struct difference difference)
{
    buffer_format(line, "%7.1f%% %6.1f%%", 100 * difference.shares[BEFORE],
                  100 * difference.shares[AFTER]);
    if (difference.significant)
        buffer_format(line, " %+7.1f", 100 * difference.change);
    else
        buffer_format(line, " %7s", "~");
}

static void write_changes(const struct comparison *comparison, FILE *stream)
{
    size_t count = count_changes(comparison);
    if (!count)
        return;
    fprintf(stream, "\n%8s %24s\n%8s %7s %7s %8s %7s %7s  %s\n", "Self", "Total", "Before", "After",
            "Change", "Before", "After", "Change", "Function");
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; i < MIN(count, CHANGES_SHOWN); i++) {
        const struct function_change *function = &comparison->functions.items[i];
        add_difference(&line, function->self_change);
        buffer_add_byte(&line, ' ');
        add_difference(&line, function->total_change);
        buffer_add_string(&line, "  ");
        diff_add_function(&line, comparison, function);
        if (function->total.amounts[BEFORE] <= 0 || function->total.amounts[AFTER] <= 0)
            buffer_format(&line, " [%s]", function_change_status(function));
        end_line(stream, &line);
    }
    if (count > CHANGES_SHOWN)
        fprintf(stream, "%8s and %zu more; -f json lists them all\n", "", count - CHANGES_SHOWN);
}

static void write_rare_ones(const struct comparison *comparison, enum side side, FILE *stream)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    size_t count = 0;
    VECTOR_EACH (function, &comparison->functions) {
        if (function_change_is_significant(function) || function->total.amounts[!side] > 0 ||
            ++count > RARE_ONES_SHOWN)
            continue;
        if (count == 1)
            buffer_format(&line, "Seen only %s, but too seldom to tell", side_names[side]);
        buffer_add_string(&line, count == 1 ? ": " : ", ");
        diff_add_function(&line, comparison, function);
    }
    if (count > RARE_ONES_SHOWN)
        buffer_format(&line, " and %zu more", count - RARE_ONES_SHOWN);
    if (!count)
        return;
    fputc('\n', stream);
    end_line(stream, &line);
}

void diff_write_text(const struct comparison *comparison, FILE *stream)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (enum side side = 0; side < SIDES; side++) {
        buffer_format(&line, "%-8s%s: ", side == BEFORE ? "Before" : "After",
                      comparison->facts[side].name);
        diff_add_facts(&line, comparison, side);
        end_line(stream, &line);
    }
    end_line(stream, &line);
    diff_add_verdict(&line, comparison);
    end_line(stream, &line);
    write_changes(comparison, stream);
    write_rare_ones(comparison, BEFORE, stream);
    write_rare_ones(comparison, AFTER, stream);
}

/* More digits would be noise, and would keep equal results from comparing equal. */
static void write_rounded(struct json_writer *json, double value)
{
    char text[JSON_NUMBER_SIZE];
    snprintf(text, sizeof text, "%.9g", value);
    json_number(json, strtod(text, NULL));
}

static void write_difference(struct json_writer *json, const struct measure *measure,
                             struct difference difference)
{
    json_begin_object(json);
    for (enum side side = 0; side < SIDES; side++)
        write_rounded(json_key(json, side_names[side]), measure->amounts[side]);
    write_rounded(json_key(json, "before_percent"), 100 * difference.shares[BEFORE]);
    write_rounded(json_key(json, "after_percent"), 100 * difference.shares[AFTER]);
    write_rounded(json_key(json, "change_percent"), 100 * difference.change);
    json_boolean(json_key(json, "significant"), difference.significant);
    json_end_object(json);
}

static void write_function(struct json_writer *json, const struct tables *tables,
                           const struct function_change *function)
{
    const struct frame *frame = &tables->frames.items[function->frame];
    json_begin_object(json);
    json_string(json_key(json, "function"), tables_string(tables, frame->name));
    json_string(json_key(json, "file"), frame->file ? tables_string(tables, frame->file) : NULL);
    if (function->group) {
        SCOPED(buffer_deinit) struct buffer group = {0};
        add_group(&group, tables, function->group);
        json_string(json_key(json, "group"), buffer_string(&group));
    }
    json_string(json_key(json, "status"), function_change_status(function));
    json_boolean(json_key(json, "significant"), function_change_is_significant(function));
    write_difference(json_key(json, "self"), &function->self, function->self_change);
    write_difference(json_key(json, "total"), &function->total, function->total_change);
    json_end_object(json);
}

void diff_write_json(const struct comparison *comparison, FILE *stream)
{
    struct json_writer json = {.stream = stream, .pretty = true};
    bool is_time = view_unit(comparison->view) == UNIT_SAMPLES;
    json_begin_object(&json);
    json_integer(json_key(&json, "schema"), SCHEMA);
    json_string(json_key(&json, "view"), view_name(comparison->view));
    json_string(json_key(&json, "unit"), is_time ? "seconds" : view_unit_name(comparison->view));
    json_boolean(json_key(&json, "absolute"), comparison->absolute);
    for (enum side side = 0; side < SIDES; side++) {
        json_begin_object(json_key(&json, side_names[side]));
        json_string(json_key(&json, "name"), comparison->facts[side].name);
        write_rounded(json_key(&json, "total"), comparison->whole.amounts[side]);
        json_unsigned(json_key(&json, "samples"), comparison->facts[side].count);
        if (view_is_of_allocations(comparison->view))
            json_boolean(json_key(&json, "estimated"), comparison->facts[side].is_estimate);
        json_number(json_key(&json, "duration_seconds"),
                    clock_seconds(comparison->facts[side].duration));
        json_end_object(&json);
    }
    double growth = 0;
    comparison_worst(comparison, &growth);
    write_rounded(json_key(&json, "largest_growth_percent"), 100 * growth);
    json_begin_array(json_key(&json, "functions"));
    VECTOR_EACH (function, &comparison->functions)
        write_function(&json, &comparison->both.tables, function);
    json_end_array(&json);
    json_end_object(&json);
}
