/* The report: one page that holds the viewer and its data. viewer/src/data.ts reads the data. */
#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "formats/html_code.h"
#include "formats/html_curves.h"
#include "formats/html_lives.h"
#include "formats/html_packing.h"
#include "formats/html_usage.h"
#include "formats/markup.h"
#include "formats/memory_report.h"
#include "formats/summary_json.h"
#include "formats/wording.h"

#define NEARLY_IDLE 0.05 /* Of one CPU for each recording. */

struct report {
    struct aggregate *aggregate;
    const struct format_options *options;
    VECTOR(struct view) views;
    uint64_t interval; /* 0 if the rate is not known. Time is then counted in samples. */
    struct cells cells;
    struct lots lots;
    struct curves curves;
    struct usage usage;
    struct lives lives;
    struct code code;
};

static void report_deinit(struct report *report)
{
    VECTOR_DEINIT(&report->views);
    cells_deinit(&report->cells);
    lots_deinit(&report->lots);
    curves_deinit(&report->curves);
    usage_deinit(&report->usage);
    lives_deinit(&report->lives);
    code_deinit(&report->code);
}

/* The view that was asked for, and every other that the recording has data for. */
static void choose_views(struct report *report)
{
    struct view asked = report->options->view;
    struct view view;
    bool has_asked = false;
    for (size_t i = 0; aggregate_view_at(report->aggregate, i, &view); i++) {
        bool is_asked = strcmp(view_name(view), view_name(asked)) == 0;
        VECTOR_PUSH(&report->views, is_asked ? asked : view);
        has_asked |= is_asked;
        /* A job that frees all in the end still has something alive at the end of a range. */
        struct view leaks = view_of_allocations(ALLOCATIONS_LEAKED);
        if (view.metric == METRIC_PEAK && !aggregate_count(report->aggregate, leaks)) {
            VECTOR_PUSH(&report->views, leaks);
            has_asked |= asked.metric == leaks.metric;
        }
    }
    if (has_asked)
        return;
    VECTOR_PUSH(&report->views, asked);
    memmove(report->views.items + 1, report->views.items, (report->views.count - 1) * sizeof view);
    report->views.items[0] = asked;
}

static void take_sample(void *context, const struct sample *given)
{
    struct report *report = context;
    struct tables *tables = &report->aggregate->tables;
    struct sample sample = *given;
    if (!view_knows_metric(sample.metric) && !allocations_is_record(&sample))
        return;
    if (!sample.stack)
        sample.stack = tables_add_stack(tables, 0, tables_add_marker(tables, FRAME_NONE_NAME));
    if (sample.metric == METRIC_TIME && (!report->interval || !sample.weight))
        sample.weight = sample.count * MAX(report->interval, 1);
    if (allocations_is_record(&sample))
        lots_add(&report->lots, &sample);
    else
        cells_add(&report->cells, &sample);
}

static void take_counter(void *context, const struct counter *counter)
{
    struct report *report = context;
    if (!usage_add_counter(&report->usage, counter) && !lives_add_counter(&report->lives, counter))
        curves_add(&report->curves, counter);
}

static void take_event(void *context, const struct event *event)
{
    struct report *report = context;
    code_add_event(&report->code, event);
    lives_add_event(&report->lives, event);
}

static void write_views(const struct report *report, struct json_writer *json)
{
    json_begin_array(json);
    VECTOR_EACH (view, &report->views) {
        bool is_time = view_unit(*view) == UNIT_SAMPLES && report->interval;
        json_begin_object(json);
        json_string(json_key(json, "name"), view_name(*view));
        json_string(json_key(json, "meaning"), view_meaning(*view));
        json_string(json_key(json, "unit"), is_time ? "nanoseconds" : view_unit_name(*view));
        json_boolean(json_key(json, "isEvent"), view->event);
        json_boolean(json_key(json, "ofAllocations"), view_is_of_allocations(*view));
        json_end_object(json);
    }
    json_end_array(json);
}

/* A job that hardly ran, such as a hung one, is best seen where it waited. */
static struct view opening_view(const struct report *report)
{
    const struct summary *summary = &report->aggregate->summary;
    struct view view = report->options->view;
    if (report->options->view_is_asked || summary->omits_waiting ||
        strcmp(view_name(view), view_name(VIEW_CPU)) != 0)
        return view;
    /* Many idle threads beside a busy one do not make a job idle. */
    double whole = (double)aggregate_count(report->aggregate, VIEW_WALL);
    double one_cpu_each =
        summary->rate * clock_seconds(summary->duration) * (double)summary->parts.all.count;
    if (one_cpu_each > 0)
        whole = MIN(whole, one_cpu_each);
    return (double)aggregate_count(report->aggregate, view) < NEARLY_IDLE * whole ? VIEW_WALL
                                                                                  : view;
}

/* As viewer/src/dimensions.ts names it. */
static const char *opening_group(const struct report *report)
{
    const struct filter *filter = report->aggregate->filter;
    if (report->aggregate->groups_are_roots && filter && filter->groups.count)
        return filter->groups.items[0];
    if (report->options->threads)
        return "@thread";
    if (report->options->processes)
        return "@process";
    bool is_flink = report->aggregate->summary.operators.all.count;
    return is_flink && !(filter && filter->groups.count) ? LABEL_OPERATOR : "";
}

static void write_lines(const char *text, struct json_writer *json)
{
    SCOPED_FREE char *copy = heap_copy_string(text ? text : "");
    json_begin_array(json);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            json_string(json, line);
    json_end_array(json);
}

/* What the header says of memory, beyond the summary. */
static void write_memory(const struct summary *summary, struct json_writer *json)
{
    SCOPED(buffer_deinit) struct buffer peak = {0};
    memory_report_add_peak(&peak, summary);
    json_string(json_key(json, "peak"), buffer_string(&peak));

    struct finding verdict = {0};
    VECTOR_EACH (finding, &summary->findings)
        if (finding->details && !verdict.details)
            verdict = *finding;
    json_begin_object(json_key(json, "evidence"));
    write_lines(verdict.details, json_key(json, "details"));
    write_lines(verdict.stack, json_key(json, "stack"));
    json_end_object(json);
}

/* What the header needs, which is shown while the rest is unpacked. */
static void write_description(const struct report *report, bool torn, FILE *stream)
{
    struct json_writer *json = &(struct json_writer){.stream = stream, .in_markup = true};
    SCOPED(buffer_deinit) struct buffer outcome = {0};
    wording_add_outcome(&outcome, &report->aggregate->summary.outcome);

    fputs("<script id=\"description\" type=\"application/json\">", stream);
    json_begin_object(json);
    summary_json_write(json_key(json, "summary"), report->aggregate, report->options->view,
                       report->options->full_filenames);
    json_string(json_key(json, "outcome"), buffer_string(&outcome));
    json_boolean(json_key(json, "torn"), torn);
    write_memory(&report->aggregate->summary, json);
    write_views(report, json_key(json, "views"));
    json_begin_array(json_key(json, "aboutWaiting"));
    VECTOR_EACH (finding, &report->aggregate->summary.findings)
        json_boolean(json, finding->is_about_waiting);
    json_end_array(json);
    json_begin_object(json_key(json, "opening"));
    json_string(json_key(json, "view"), view_name(opening_view(report)));
    json_string(json_key(json, "group"), opening_group(report));
    json_end_object(json);
    json_end_object(json);
    fputs("</script>\n", stream);
}

static void write_origins(const struct report *report, struct json_writer *json)
{
    const struct tables *tables = &report->aggregate->tables;
    json_begin_array(json);
    VECTOR_EACH (origin, &report->cells.origins) {
        json_begin_object(json);
        html_write_labels(tables, origin->labels, json);
        json_begin_array(json_key(json, "views"));
        for (size_t i = 0; i < report->views.count; i++)
            if (view_accepts_sample(report->views.items[i], tables, origin))
                json_unsigned(json, i);
        json_end_array(json);
        json_unsigned(json_key(json, "period"), cells_period(origin));
        json_boolean(json_key(json, "waiting"),
                     origin->metric == METRIC_TIME && !(origin->flags & SAMPLE_RUNNING));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_curves(const struct report *report, struct json_writer *json)
{
    const struct tables *tables = &report->aggregate->tables;
    json_begin_array(json);
    VECTOR_EACH (curve, &report->curves.all) {
        json_begin_object(json);
        json_string(json_key(json, "name"), tables_string(tables, curve->name));
        html_write_labels(tables, curve->labels, json);
        curves_write_points(curve, json_key(json, "points"));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_data(struct report *report, FILE *stream)
{
    struct json_writer *json = &(struct json_writer){html_packing_open(stream, "details")};
    json_begin_object(json);
    code_write(&report->code, json);
    write_origins(report, json_key(json, "origins"));
    lots_write_origins(&report->lots, json_key(json, "lots"));
    write_curves(report, json_key(json, "curves"));
    usage_write(&report->usage, json_key(json, "usage"));
    lives_write(&report->lives, json_key(json, "lives"));
    json_number(json_key(json, "stepSeconds"), clock_seconds(report->cells.step_length));
    json_boolean(json_key(json, "coarsened"), report->cells.is_coarsened);
    json_end_object(json);
    fclose(json->stream);

    FILE *columns = html_packing_open(stream, "columns");
    code_pack(&report->code, columns);
    cells_pack(&report->cells, report->code.nodes, columns);
    lots_pack(&report->lots, report->code.nodes, columns);
    fclose(columns);
}

static void write_head(FILE *stream, const char *title)
{
    fputs("<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>",
          stream);
    markup_write_text(stream, title);
    fprintf(stream,
            "</title>\n<style>%s</style>\n</head>\n<body>\n"
            "<noscript>This report needs JavaScript. <code>sidelight report -f flamegraph</code> "
            "makes a picture that does not.</noscript>\n",
            viewer_report_css);
}

static bool write_html(struct recording *recording, const struct format_options *options,
                       FILE *stream, struct error *error)
{
    struct aggregate *aggregate = &recording->aggregate;
    const struct summary *summary = &aggregate->summary;
    const double slowest_rate = 1e-6;
    SCOPED(report_deinit)
    struct report report = {
        .aggregate = aggregate,
        .options = options,
        .interval = summary->rate > slowest_rate ? (uint64_t)((double)SECOND / summary->rate) : 0,
        .curves = {&aggregate->tables, summary->duration},
        .usage = {aggregate},
        .code = {&aggregate->tables, options},
    };
    cells_init(&report.cells, report.interval ? report.interval : 10 * MILLISECOND,
               summary->duration, aggregate->tallies.count);
    lots_init(&report.lots, aggregate, report.cells.step_length);
    lives_init(&report.lives, aggregate);
    if (!recording_replay_stored(
            recording, (struct sink){&report, take_sample, take_counter, take_event}, error))
        return false;
    cells_finish(&report.cells);
    choose_views(&report);

    write_head(stream, recording_title(recording));
    write_description(&report, recording->torn, stream);
    lots_finish(&report.lots, &report.cells);
    code_number(&report.code, &report.cells, &report.lots);
    write_data(&report, stream);
    fprintf(stream, "<script>%s</script>\n</body>\n</html>\n", viewer_report_js);
    return true;
}

const struct format format_html = {
    .name = "html",
    .extension = "html",
    .suffixes = (const char *const[]){".html", ".htm", NULL},
    .needs_labels = true,
    .write = write_html,
};
