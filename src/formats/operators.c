#include "formats/operators.h"

#include <inttypes.h>

#include "base/scope.h"
#include "base/text.h"
#include "formats/cost_table.h"

enum {
    CHAINS_SHOWN = 20,
    NAME_COLUMNS = 100,
    INDENT = 50,
};

static const char *function_of(const struct tables *tables, const struct operator_row *row)
{
    return row->hottest ? tables_string(tables, tables->frames.items[row->hottest].name) : NULL;
}

static void add_row(struct buffer *text, const struct aggregate *aggregate,
                    const struct operator_row *row)
{
    buffer_format(text, "%7.1f%%", cost_percent(row->cpu, aggregate->summary.operators.cpu));
    if (!row->is_chain)
        buffer_format(text, "%*s", INDENT - 10, "");
    else if (aggregate->summary.omits_waiting)
        buffer_format(text, " %9" PRIu32 " %15s %13s", row->subtasks, "-", "-");
    else
        buffer_format(text, " %9" PRIu32 " %14.1f%% %12.1f%%", row->subtasks,
                      cost_percent(row->back_pressure, row->watched),
                      cost_percent(row->no_input, row->watched));
    buffer_add_string(text, row->is_chain ? "  " : "  (");
    text_add_fitted(text, row->name, NAME_COLUMNS);
    buffer_add_string(text, row->is_chain ? "\n" : ")\n");
    const char *function = function_of(&aggregate->tables, row);
    if (!function || !row->is_chain)
        return;
    buffer_format(text, "%*s%.0f%% in ", INDENT + 2, "", cost_percent(row->hottest_cpu, row->cpu));
    text_add_fitted(text, function, NAME_COLUMNS);
    if (row->subtasks > 1) {
        buffer_format(text, "; %.0f%% by subtask ", cost_percent(row->busiest_cpu, row->cpu));
        text_add_printable(text, row->busiest);
    }
    buffer_add_byte(text, '\n');
}

void operators_write_text(FILE *stream, const struct aggregate *aggregate)
{
    const struct operators *operators = &aggregate->summary.operators;
    if (!operators->all.count)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "\n%8s %9s %15s %13s  %s\n", "CPU", "Subtasks", "Back-pressure",
                  "No input", "Operator chain");
    size_t chains = 0;
    VECTOR_EACH (row, &operators->all)
        if (!row->is_chain || ++chains <= CHAINS_SHOWN)
            add_row(&text, aggregate, row);
    if (chains > CHAINS_SHOWN)
        buffer_format(&text, "%8s and %zu more chains; -f json lists them all\n", "",
                      chains - CHAINS_SHOWN);
    if (aggregate->summary.omits_waiting)
        buffer_format(&text, "%8s Waiting was not sampled; --idle adds it.\n", "");
    fputs(buffer_string(&text), stream);
}

static void write_share(struct json_writer *json, uint64_t part, uint64_t whole)
{
    if (whole)
        json_number(json, (double)part / (double)whole);
    else
        json_null(json);
}

static void write_rows(struct json_writer *json, const struct aggregate *aggregate, bool of_chains)
{
    const struct summary *summary = &aggregate->summary;
    json_begin_array(json);
    VECTOR_EACH (row, &summary->operators.all) {
        if (row->is_chain != of_chains)
            continue;
        json_begin_object(json);
        json_string(json_key(json, of_chains ? "operator" : "threads"), row->name);
        json_unsigned(json_key(json, "cpu_samples"), row->cpu);
        write_share(json_key(json, "cpu_share"), row->cpu, summary->operators.cpu);
        json_string(json_key(json, "function"), function_of(&aggregate->tables, row));
        if (of_chains) {
            uint64_t watched = summary->omits_waiting ? 0 : row->watched;
            json_unsigned(json_key(json, "subtasks"), row->subtasks);
            write_share(json_key(json, "back_pressure_share"), row->back_pressure, watched);
            write_share(json_key(json, "no_input_share"), row->no_input, watched);
            json_string(json_key(json, "busiest_subtask"), row->busiest);
            write_share(json_key(json, "busiest_subtask_share"), row->busiest_cpu, row->cpu);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

void operators_write_json(struct json_writer *json, const struct aggregate *aggregate)
{
    if (!aggregate->summary.operators.all.count)
        return;
    json_begin_object(json_key(json, "flink"));
    write_rows(json_key(json, "operators"), aggregate, true);
    write_rows(json_key(json, "rest"), aggregate, false);
    json_end_object(json);
}
