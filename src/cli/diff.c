/* sidelight diff: what got slower or bigger. */
#include "formats/diff.h"

#include "base/scope.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/render.h"

static const struct diff_format {
    const struct format *like; /* It has this one's name and extensions. */
    void (*write)(const struct comparison *comparison, FILE *stream);
} diff_formats[] = {
    {&format_text, diff_write_text},
    {&format_json, diff_write_json},
    {&format_flamegraph, diff_write_flamegraph},
    {&format_html, diff_write_html},
};

static const char *format_choice(size_t index)
{
    return index < ARRAY_LENGTH(diff_formats) ? diff_formats[index].like->name : NULL;
}

static const struct option_spec option_diff_format = {"format", 'f', "FORMAT", "What to write",
                                                      format_choice};
static const struct option_spec option_fail_above = {
    "fail-above", 0, "PERCENT", "Status 1 if a function grew by more of the total", NULL};
static const struct option_spec option_absolute = {
    "absolute", 0, NULL, "Compare amounts, not shares: for runs of the same work", NULL};

struct diff {
    const char *path;
    size_t format;
    const char *view; /* Its name, or NULL. */
    double limit;     /* Negative for none. */
    struct filter filter;
    struct inputs inputs[SIDES];
    struct comparison comparison;
    bool weighs_counts;
    size_t failures;
    bool misused;
};

static void diff_deinit(struct diff *diff)
{
    filter_deinit(&diff->filter);
    for (enum side side = 0; side < SIDES; side++)
        inputs_deinit(&diff->inputs[side]);
    comparison_deinit(&diff->comparison);
}

static bool choose_format(struct diff *diff, const struct arguments *arguments, struct error *error)
{
    if (arguments_count(arguments, &option_diff_format) || strcmp(diff->path, "-") == 0)
        return arguments_choice(arguments, &option_diff_format, &diff->format, error);
    const struct format *named = format_by_extension(diff->path);
    named = named == &format_raw ? &format_text : named; /* .txt */
    for (; diff->format < ARRAY_LENGTH(diff_formats); diff->format++)
        if (diff_formats[diff->format].like == named)
            return true;
    return error_set(error,
                     "cannot tell the format from the name %s; give -f, or end it in one of .txt "
                     ".json .svg .html",
                     diff->path);
}

static bool parse(struct diff *diff, const struct arguments *arguments, struct error *error)
{
    char *const *operands = arguments->operands.items;
    if (arguments->operands.count != SIDES)
        return error_set(
            error,
            "diff compares two profiles and was given %zu; give BEFORE and AFTER, each "
            "a file or a folder of them",
            arguments->operands.count);
    if (strcmp(operands[BEFORE], "-") == 0 && strcmp(operands[AFTER], "-") == 0)
        return error_set(error,
                         "only one of the two can be standard input; name a file for the other");
    const char *path = arguments_value(arguments, &option_report_output);
    diff->path = path ? path : "-";
    diff->weighs_counts = arguments_count(arguments, &option_counts);
    diff->view = arguments_value(arguments, &option_view);
    return choose_format(diff, arguments, error) &&
           arguments_number(arguments, &option_fail_above, 0, 1e6, &diff->limit, error) &&
           inputs_parse_filter(arguments, &diff->filter, error);
}

static bool load_side(struct diff *diff, enum side side, struct rendering *rendering,
                      const char *view_asked, struct view *view, struct error *error)
{
    struct recording *recording = &rendering->recording;
    recording->weighs_counts = diff->weighs_counts;
    if (!rendering_load(rendering, false, error))
        return false;
    diff->failures += recording->failures;
    diff->misused = !render_choose_view(recording, view_asked, view, error) ||
                    !render_check_counts(diff->weighs_counts, *view, error);
    if (diff->misused || !render_check_view(recording, *view, error))
        return false;
    if (!aggregate_count(&recording->aggregate, *view)) {
        error_set(error, "cannot compare %s: it has nothing in the view %s", recording->name,
                  view_name(*view));
        return error_advise(error, "choose another with --view, or loosen the filters");
    }
    comparison_survey(&diff->comparison, side, &recording->aggregate, *view);
    return true;
}

static bool take_side(struct diff *diff, enum side side, struct recording *recording,
                      struct view view, struct error *error)
{
    struct comparison_intake intake = {&diff->comparison, side, &recording->aggregate, view};
    bool read = recording_replay(recording, comparison_intake_sink(&intake), error);
    comparison_intake_finish(&intake);
    return read;
}

/* The first profile settles the view for both. */
static bool take_sides(struct diff *diff, struct error *error)
{
    SCOPED(rendering_deinit) struct rendering before;
    rendering_init(&before, &diff->inputs[BEFORE], &diff->filter);
    SCOPED(rendering_deinit) struct rendering after;
    rendering_init(&after, &diff->inputs[AFTER], &diff->filter);
    struct view views[SIDES] = {VIEW_CPU, VIEW_CPU};
    return load_side(diff, BEFORE, &before, diff->view, &views[BEFORE], error) &&
           load_side(diff, AFTER, &after, view_name(views[BEFORE]), &views[AFTER], error) &&
           take_side(diff, BEFORE, &before.recording, views[BEFORE], error) &&
           take_side(diff, AFTER, &after.recording, views[AFTER], error);
}

static int conclude(const struct diff *diff)
{
    double growth = 0;
    const struct function_change *worst = comparison_worst(&diff->comparison, &growth);
    bool too_much = worst && diff->limit >= 0 && 100 * growth > diff->limit + 1e-6;
    if (too_much) {
        SCOPED(buffer_deinit) struct buffer name = {0};
        diff_add_function(&name, &diff->comparison, worst);
        message_print("%s grew by %.1f%% of the total, which is above --fail-above %g",
                      buffer_string(&name), 100 * growth, diff->limit);
    }
    if (diff->failures)
        message_print("%zu of %zu files could not be read; the rest were compared", diff->failures,
                      diff->inputs[BEFORE].all.count + diff->inputs[AFTER].all.count);
    return too_much || diff->failures ? EXIT_FAILED : EXIT_DONE;
}

static int run_diff(const struct arguments *arguments)
{
    SCOPED(diff_deinit) struct diff diff = {.limit = -1};
    struct error error;
    if (!parse(&diff, arguments, &error))
        return message_usage(&error);
    comparison_init(&diff.comparison, diff.filter.groups.count,
                    arguments_count(arguments, &option_absolute));
    for (enum side side = 0; side < SIDES; side++) {
        const char *operand = arguments->operands.items[side];
        if (!inputs_add(&diff.inputs[side], operand, &error))
            return message_failure(&error);
        if (!inputs_check_distinct(&diff.inputs[side], diff.path, &error))
            return message_usage(&error);
        diff.comparison.facts[side].name =
            strcmp(operand, "-") == 0 ? diff.inputs[side].name : operand;
    }
    SCOPED(output_deinit) struct output output = {0};
    if (!output_open(&output, diff.path, &error) || !take_sides(&diff, &error))
        return diff.misused ? message_usage(&error) : message_failure(&error);
    comparison_finish(&diff.comparison);
    diff_formats[diff.format].write(&diff.comparison, output.stream);
    return output_commit(&output, &error) ? conclude(&diff) : message_failure(&error);
}

const struct command command_diff = {
    .name = "diff",
    .summary = "Show what got slower or bigger between two profiles",
    .usage = "BEFORE AFTER [-o FILE] [-f FORMAT] [--fail-above PERCENT]",
    .description =
        "Compares each function's share of two profiles, and lists the changes that\n"
        "sampling noise does not explain. Each profile is whatever `report` reads: a file,\n"
        "or a folder of them, which is merged. Views of memory always compare amounts.\n"
        "\n"
        "Without -f, the name after -o decides the format: .txt, .json, .svg (a\n"
        "differential flame graph) or .html (that and the table).\n",
    .examples = "# What changed?\n"
                "sidelight diff before after\n"
                "# In CI: fail if a function takes 5% more of the time\n"
                "sidelight diff main.slr branch.slr --fail-above 5 -o diff.html\n",
    .options = (const struct option_spec *const[]){&option_report_output, &option_diff_format,
                                                   &option_view, &option_counts, &option_where,
                                                   &option_group_by, &option_from, &option_to,
                                                   &option_absolute, &option_fail_above, NULL},
    .run = run_diff,
};
