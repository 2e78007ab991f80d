/* The report: one page that holds the viewer and its data. viewer/src/data.ts reads the data. */
#include <errno.h>

#include "base/heap.h"
#include "base/scope.h"
#include "formats/format.h"
#include "formats/gzip_writer.h"
#include "formats/markup.h"
#include "formats/summary_json.h"
#include "formats/wording.h"

struct report {
    struct aggregate *aggregate;
    const struct format_options *options;
    struct json_writer json;
    struct call_tree tree;
    VECTOR(struct view) views;

    VECTOR(frame_id) frames; /* Those in the tree, in the order of their numbers in the page. */
    uint32_t *frame_numbers; /* By frame. The root's empty frame is number 0. */
};

static void report_deinit(struct report *report)
{
    call_tree_deinit(&report->tree);
    VECTOR_DEINIT(&report->views);
    VECTOR_DEINIT(&report->frames);
    free(report->frame_numbers);
}

/* The view that was asked for, and every other that the recording has data for. */
static void choose_views(struct report *report)
{
    for (size_t i = 0; view_choice(i); i++) {
        struct view view = view_at(i);
        bool measured = view.flags || !report->aggregate->summary.omits_waiting;
        if (strcmp(view_choice(i), view_name(report->options->view)) == 0)
            VECTOR_PUSH(&report->views, report->options->view);
        else if (measured && aggregate_count(report->aggregate, view))
            VECTOR_PUSH(&report->views, view);
    }
    VECTOR_EACH (total, &report->aggregate->summary.totals)
        VECTOR_PUSH(&report->views, total->view);
}

static void number_frames(struct report *report)
{
    report->frame_numbers = heap_allocate(report->aggregate->tables.frames.count, sizeof(uint32_t));
    VECTOR_PUSH(&report->frames, 0);
    VECTOR_EACH (node, &report->tree.nodes) {
        if (node->frame && !report->frame_numbers[node->frame]) {
            report->frame_numbers[node->frame] = (uint32_t)report->frames.count;
            VECTOR_PUSH(&report->frames, node->frame);
        }
    }
}

static void write_function(struct report *report, frame_id id)
{
    const struct tables *tables = &report->aggregate->tables;
    const struct frame *frame = &tables->frames.items[id];
    struct json_writer *json = &report->json;
    json_begin_array(json);
    json_string(json, id ? tables_string(tables, frame->name) : "all");
    json_string(json, frame_shown_file(tables, frame, report->options->full_filenames));
    json_unsigned(json, report->options->lines == LINES_NONE ? 0 : frame->first_line);
    json_unsigned(json, frame_category(frame));
    json_end_array(json);
}

static void write_functions_and_frames(struct report *report)
{
    const struct tables *tables = &report->aggregate->tables;
    struct json_writer *json = &report->json;
    SCOPED(frame_merger_deinit)
    struct frame_merger merger = {tables, LINES_FUNCTION, .full_filenames = true};
    SCOPED(map_deinit) struct map numbers = {0}; /* To one more than the function's number. */

    json_begin_array(json_key(json, "functions"));
    VECTOR_EACH (frame, &report->frames) {
        frame_id function = frame_merger_choose(&merger, *frame);
        if (!map_get(&numbers, function)) {
            map_set(&numbers, function, (uint32_t)numbers.count + 1);
            write_function(report, function);
        }
    }
    json_end_array(json);
    json_begin_array(json_key(json, "frameFunctions"));
    VECTOR_EACH (frame, &report->frames)
        json_unsigned(json, map_get(&numbers, frame_merger_choose(&merger, *frame)) - 1);
    json_end_array(json);
    json_begin_array(json_key(json, "frameLines"));
    VECTOR_EACH (frame, &report->frames)
        json_unsigned(json,
                      frame_shown_line(&tables->frames.items[*frame], report->options->lines));
    json_end_array(json);
}

static void write_views(struct report *report)
{
    struct json_writer *json = &report->json;
    json_begin_array(json_key(json, "views"));
    VECTOR_EACH (view, &report->views) {
        json_begin_object(json);
        json_string(json_key(json, "name"), view_name(*view));
        json_string(json_key(json, "meaning"), view_meaning(*view));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_description(struct report *report, bool torn)
{
    struct json_writer *json = &report->json;
    SCOPED(buffer_deinit) struct buffer outcome = {0};
    wording_add_outcome(&outcome, &report->aggregate->summary.outcome);

    json_begin_object(json);
    summary_json_write(json_key(json, "summary"), report->aggregate, report->options->view,
                       report->options->full_filenames);
    json_string(json_key(json, "outcome"), buffer_string(&outcome));
    json_boolean(json_key(json, "torn"), torn);
    write_views(report);
    write_functions_and_frames(report);
    json_unsigned(json_key(json, "nodeCount"), report->tree.nodes.count);
    json_end_object(json);
}

static void add_varint(struct gzip_writer *gzip, struct buffer *scratch, uint64_t value)
{
    buffer_truncate(scratch, 0);
    buffer_add_varint(scratch, value);
    gzip_writer_add(gzip, scratch->data, scratch->length);
}

/* Columns of varints: levels climbed before each node, its frame, and each view's own samples. */
static void write_columns(const struct report *report, FILE *stream)
{
    struct gzip_writer *gzip = gzip_writer_create(stream);
    SCOPED(buffer_deinit) struct buffer scratch = {0};
    uint32_t child_depth = 0;
    VECTOR_EACH (node, &report->tree.nodes) {
        add_varint(gzip, &scratch, child_depth - node->depth);
        child_depth = node->depth + 1;
    }
    VECTOR_EACH (node, &report->tree.nodes)
        add_varint(gzip, &scratch, report->frame_numbers[node->frame]);
    VECTOR_EACH (view, &report->views) {
        SCOPED_FREE uint64_t *counts = call_tree_count(&report->tree, report->aggregate, *view);
        for (size_t node = 0; node < report->tree.nodes.count; node++)
            add_varint(gzip, &scratch, counts[node]);
    }
    gzip_writer_finish(gzip);
}

static void write_base64(FILE *stream, const uint8_t *data, size_t length)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < length; at += 3) {
        size_t taken = MIN(length - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < taken; i++)
            bits |= (uint32_t)data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= taken ? digits[bits >> (18 - 6 * i) & 0x3f] : '=', stream);
    }
}

static bool write_tree(const struct report *report, FILE *stream, struct error *error)
{
    SCOPED_FREE char *packed = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&packed, &length);
    if (memory)
        write_columns(report, memory);
    if (!memory || fclose(memory) != 0)
        return error_set_errno(error, errno, "cannot make the report");
    write_base64(stream, (const uint8_t *)packed, length);
    return true;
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
    SCOPED(report_deinit)
    struct report report = {
        .aggregate = &recording->aggregate,
        .options = options,
        .json = {.stream = stream, .in_markup = true},
    };
    struct call_tree_shape shape = format_tree_shape(options);
    shape.view = VIEW_ALL;
    call_tree_build(&report.tree, report.aggregate, shape);
    choose_views(&report);
    number_frames(&report);

    write_head(stream, recording_title(recording));
    fputs("<script id=\"description\" type=\"application/json\">", stream);
    write_description(&report, recording->torn);
    fputs("</script>\n<script id=\"tree\" type=\"text/plain\">", stream);
    if (!write_tree(&report, stream, error))
        return false;
    fprintf(stream, "</script>\n<script>%s</script>\n</body>\n</html>\n", viewer_report_js);
    return true;
}

const struct format format_html = {
    .name = "html",
    .extension = "html",
    .suffixes = (const char *const[]){".html", ".htm", NULL},
    .write = write_html,
};
