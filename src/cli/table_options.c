#include "cli/table_options.h"

#include "base/text.h"
#include "cli/arguments.h"
#include "formats/cost_table.h"
#include "formats/text_trees.h"

const struct option_spec option_callers = {
    "callers", .help = "Show who calls these functions, or the hottest", .optional_value = "REGEX"};
const struct option_spec option_callees = {
    "callees", .help = "Show what these functions call, or all calls", .optional_value = "REGEX"};
const struct option_spec option_by = {"by", 0, "KEY", "What a table's rows are", cost_key_choice};
const struct option_spec option_sort = {"sort", 0, "COST", "What a table is sorted by",
                                        cost_order_choice};
const struct option_spec option_limit = {"limit", 0, "COUNT",
                                         "The most rows or trees, or all; 25 in text", NULL};
const struct option_spec option_min_percent = {
    "min-percent", 0, "PERCENT", "Leave out rows and calls that cost less; 0.5 in trees", NULL};

static bool check_format(const struct arguments *arguments, const struct format *format,
                         struct error *error)
{
    bool has_table = format == &format_text || format == &format_csv || format == &format_table;
    bool has_trees =
        arguments_count(arguments, &option_callers) || arguments_count(arguments, &option_callees);
    VECTOR_EACH (given, &arguments->options) {
        const struct option_spec *spec = given->spec;
        bool shapes_rows = spec == &option_by || spec == &option_sort;
        if ((spec == &option_callers || spec == &option_callees) && format != &format_text)
            return error_set(error, "--%s does nothing in the %s format; use it with -f text",
                             spec->name, format->name);
        if ((shapes_rows || spec == &option_limit || spec == &option_min_percent) && !has_table)
            return error_set(
                error, "--%s does nothing in the %s format; use it with -f text, csv or table",
                spec->name, format->name);
        if (shapes_rows && has_trees)
            return error_set(error,
                             "--%s is for the table, which --callers and --callees replace; give "
                             "only one of them",
                             spec->name);
    }
    return true;
}

static bool parse_pattern(const struct arguments *arguments, const struct option_spec *spec,
                          const char **pattern, struct error *error)
{
    if (!arguments_count(arguments, spec))
        return true;
    *pattern = arguments_value(arguments, spec);
    *pattern = *pattern ? *pattern : "";
    return text_trees_check_pattern(spec->name, *pattern, error);
}

static bool parse_limit(const char *text, size_t *limit, struct error *error)
{
    int64_t count = INT64_MAX;
    if (!text)
        return true;
    if (strcmp(text, "all") != 0 && !(text_to_integer(text, &count) && count > 0))
        return error_set(error, "--limit cannot be \"%s\"; give a count from 1, or all", text);
    *limit = (size_t)count;
    return true;
}

bool table_options_parse(const struct arguments *arguments, const struct format *format,
                         struct table_options *options, struct error *error)
{
    size_t key = 0;
    size_t order = 0;
    if (!check_format(arguments, format, error) ||
        !arguments_choice(arguments, &option_by, &key, error) ||
        !arguments_choice(arguments, &option_sort, &order, error))
        return false;
    *options = (struct table_options){
        .key = key,
        .has_key = arguments_count(arguments, &option_by),
        .order = order,
        .has_min_percent = arguments_count(arguments, &option_min_percent),
    };
    return parse_limit(arguments_value(arguments, &option_limit), &options->limit, error) &&
           arguments_number(arguments, &option_min_percent, 0, 100, &options->min_percent, error) &&
           parse_pattern(arguments, &option_callers, &options->callers, error) &&
           parse_pattern(arguments, &option_callees, &options->callees, error);
}
