/*
 * A flame graph as SVG, root at the top. It is a whole picture without its script, which adds zoom
 * and search (viewer/src/flamegraph.ts) from each box's data attributes.
 */
#include "formats/flamegraph.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"
#include "formats/frame_text.h"
#include "formats/markup.h"
#include "formats/wording.h"

/* In pixels. The script stretches the picture to the window's width. */
enum {
    PICTURE_WIDTH = 1200,
    MARGIN = 12,
    GRAPH_WIDTH = PICTURE_WIDTH - 2 * MARGIN,
    HEADER_HEIGHT = 84,
    ROW_HEIGHT = 19,
    TEXT_INSET = 4,
    TEXT_BASELINE = 13,
    TITLE_COLUMNS = 100,
};
#define CHARACTER_WIDTH 6.7

enum {
    BOX_LIMIT = 20000,              /* Browsers crawl with many more. */
    ALWAYS_KEPT = 10 * GRAPH_WIDTH, /* A box with this fraction of the samples is never cut. */
    SHADES = 4,
};

static const uint32_t colors[CATEGORY_COUNT][SHADES] = {
    [CATEGORY_OWN] = {0xf9c06b, 0xf6b159, 0xfbcd82, 0xf5a862},
    [CATEGORY_LIBRARY] = {0xaecdf0, 0x9dc1ea, 0xbfd8f4, 0xa9c2ee},
    [CATEGORY_NATIVE] = {0x8fd6c0, 0x7fcdb4, 0xa3dfcc, 0x8ad0c8},
    [CATEGORY_KERNEL] = {0xe3b1cf, 0xdba2c4, 0xeac0d9, 0xdeabd6},
    [CATEGORY_JAVA] = {0xe3dd7c, 0xd9d36b, 0xebe693, 0xd5d97a},
    [CATEGORY_MARKER] = {0xd5d9df, 0xd5d9df, 0xd5d9df, 0xd5d9df},
};

struct picture {
    FILE *stream;
    const struct tables *tables;
    const struct recording *recording; /* One of these two is NULL. */
    const struct flame_painter *painter;
    const struct format_options *options;
    struct call_tree tree;
    const uint64_t *totals; /* By node. */
    uint64_t smallest;      /* The total below which a node is left out. */
    uint32_t rows;
    uint32_t categories; /* A bit for each that is drawn. */
};

static size_t count_boxes(const struct picture *picture, uint64_t smallest)
{
    size_t count = 0;
    for (size_t node = 0; node < picture->tree.nodes.count; node++)
        count += picture->totals[node] >= smallest;
    return count;
}

static void plan(struct picture *picture)
{
    uint64_t visible = MAX(picture->totals[0] / ALWAYS_KEPT, 1);
    picture->smallest = 1;
    while (picture->smallest < visible && count_boxes(picture, picture->smallest) > BOX_LIMIT)
        picture->smallest = MIN(picture->smallest * 2, visible);

    const struct frame *frames = picture->tables->frames.items;
    picture->rows = 1;
    for (size_t i = 1; i < picture->tree.nodes.count; i++) {
        struct call_node node = picture->tree.nodes.items[i];
        if (picture->totals[i] >= picture->smallest) {
            picture->rows = MAX(picture->rows, node.depth + 1);
            picture->categories |= 1U << frame_category(&frames[node.frame]);
        }
    }
}

static void add_amount(struct buffer *out, struct view view, uint64_t amount)
{
    buffer_add_string(out, view.is_estimate ? "~" : "");
    if (view_is_of_memory(view) && view_unit(view) == UNIT_BYTES) {
        wording_add_bytes(out, amount);
        return;
    }
    wording_add_count(out, amount);
    buffer_add_byte(out, ' ');
    buffer_add_string(out, view_unit_name(view));
}

static void write_subtitle(const struct picture *picture)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (picture->painter)
        buffer_add_string(&text, picture->painter->subtitle);
    else
        wording_add_overview(&text, &picture->recording->aggregate.summary, picture->options->view,
                             picture->totals[0]);
    if (picture->smallest > 1 && picture->painter)
        buffer_add_string(&text, " · the thinnest frames left out");
    else if (picture->smallest > 1)
        buffer_format(&text, " · frames under %" PRIu64 " %s left out", picture->smallest,
                      view_unit_name(picture->options->view));
    fprintf(picture->stream, "<text id=\"subtitle\" x=\"%d\" y=\"47\">", MARGIN);
    markup_write_text(picture->stream, buffer_string(&text));
    fputs("</text>\n", picture->stream);
}

static void write_key(FILE *stream, struct flame_key key, size_t *x)
{
    fprintf(stream,
            "<circle cx=\"%zu\" cy=\"67\" r=\"5\" fill=\"#%06x\"/>"
            "<text x=\"%zu\" y=\"71\">%s</text>",
            *x + 5, key.color, *x + 15, key.name);
    *x += 32 + 7 * strlen(key.name);
}

static void write_legend(const struct picture *picture)
{
    fputs("<g id=\"legend\">", picture->stream);
    size_t x = MARGIN;
    for (size_t i = 0; picture->painter && picture->painter->legend[i].name; i++)
        write_key(picture->stream, picture->painter->legend[i], &x);
    for (enum frame_category category = 0; category < CATEGORY_COUNT; category++)
        if (!picture->painter && picture->categories & 1U << category)
            write_key(picture->stream,
                      (struct flame_key){frame_category_name(category), colors[category][0]}, &x);
    fputs("</g>\n", picture->stream);
}

static void write_header(const struct picture *picture)
{
    FILE *stream = picture->stream;
    fprintf(stream,
            "<g id=\"header\"><rect class=\"page\" width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n"
            "<text id=\"title\" x=\"%d\" y=\"27\">",
            HEADER_HEIGHT - 2, MARGIN);
    markup_write_fitted(
        stream, picture->painter ? picture->painter->title : recording_title(picture->recording),
        TITLE_COLUMNS);
    fputs("</text>\n", stream);
    write_subtitle(picture);
    write_legend(picture);
    fputs("</g>\n", stream);
}

static uint32_t color_of(const struct tables *tables, frame_id id)
{
    const struct frame *frame = &tables->frames.items[id];
    const char *name = tables_string(tables, frame->name);
    return colors[frame_category(frame)][XXH3_64bits(name, strlen(name)) % SHADES];
}

/* Boxes are put together by hand, since printf would take most of the time. */
static void add_number(struct buffer *markup, const char *before, uint64_t number)
{
    buffer_add_string(markup, before);
    buffer_add_decimal(markup, number, 0);
}

static void add_percent(struct buffer *markup, const char *before, double share, unsigned places)
{
    double scaled = 100 * share;
    for (unsigned i = 0; i < places; i++)
        scaled *= 10;
    buffer_add_string(markup, before);
    buffer_add_decimal(markup, (uint64_t)llrint(scaled), places);
    buffer_add_byte(markup, '%');
}

static void add_color(struct buffer *markup, const char *before, uint32_t color)
{
    buffer_add_string(markup, before);
    for (int shift = 20; shift >= 0; shift -= 4)
        buffer_add_byte(markup, "0123456789abcdef"[color >> shift & 0xf]);
}

static void write_markup(struct buffer *markup, const char *last, FILE *stream)
{
    buffer_add_string(markup, last);
    fwrite_unlocked(markup->data, 1, markup->length, stream);
    buffer_truncate(markup, 0);
}

/* `markup` is empty, and lends its room. */
static void write_box(const struct picture *picture, size_t index, uint64_t start, const char *name,
                      struct buffer *markup)
{
    FILE *stream = picture->stream;
    struct call_node node = picture->tree.nodes.items[index];
    uint64_t total = picture->totals[index];
    double left = (double)start / (double)picture->totals[0];
    double width = (double)total / (double)picture->totals[0];
    uint64_t y = (uint64_t)node.depth * ROW_HEIGHT;

    add_number(markup, "<g data-start=\"", start);
    add_number(markup, "\" data-samples=\"", total);
    write_markup(markup, "\"><title>", stream);
    markup_write_text(stream, name);
    buffer_add_string(markup, " (");
    uint32_t color = color_of(picture->tables, node.frame);
    if (picture->painter) {
        color = picture->painter->paint(picture->painter->context, index, markup);
    } else {
        add_amount(markup, picture->options->view, total);
        add_percent(markup, ", ", width, 2);
    }
    add_percent(markup, ")</title><rect x=\"", left, 4);
    add_number(markup, "\" y=\"", y);
    add_percent(markup, "\" width=\"", width, 4);
    add_number(markup, "\" height=\"", ROW_HEIGHT - 1);
    add_color(markup, "\" fill=\"#", color);
    buffer_add_string(markup, width * GRAPH_WIDTH < 3 ? "\" class=\"thin" : "");
    add_percent(markup, "\"/><text x=\"", left, 4);
    add_number(markup, "\" y=\"", y + TEXT_BASELINE);
    add_number(markup, "\" dx=\"", TEXT_INSET);
    write_markup(markup, "\">", stream);
    double columns = (width * GRAPH_WIDTH - 2 * TEXT_INSET) / CHARACTER_WIDTH;
    if (columns >= 3)
        markup_write_fitted(stream, name, (size_t)columns);
    write_markup(markup, "</text></g>\n", stream);
}

static void write_boxes(const struct picture *picture)
{
    /* By depth: where the next box starts, in samples. */
    SCOPED_FREE uint64_t *starts = heap_allocate((size_t)picture->tree.depth + 2, sizeof *starts);
    SCOPED(buffer_deinit) struct buffer name = {0};
    SCOPED(buffer_deinit) struct buffer markup = {0};
    for (size_t i = 0; i < picture->tree.nodes.count; i++) {
        struct call_node node = picture->tree.nodes.items[i];
        uint64_t start = starts[node.depth];
        starts[node.depth + 1] = start;
        starts[node.depth] += picture->totals[i];
        if (picture->totals[i] < picture->smallest)
            continue;
        buffer_truncate(&name, 0);
        frame_text_add(&name, picture->tables, node.frame, picture->options->lines,
                       picture->options->full_filenames);
        write_box(picture, i, start, i ? buffer_string(&name) : "all", &markup);
    }
}

static void write_picture(struct picture picture)
{
    FILE *stream = picture.stream;
    plan(&picture);

    uint64_t height = HEADER_HEIGHT + (uint64_t)picture.rows * ROW_HEIGHT + MARGIN;
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu64
            "\" viewBox=\"0 0 %d %" PRIu64 "\">\n<style>",
            PICTURE_WIDTH, height, PICTURE_WIDTH, height);
    markup_write_escaped(stream, viewer_flamegraph_css);
    fprintf(stream,
            "</style>\n<rect class=\"page\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<svg id=\"frames\" x=\"%d\" y=\"%d\" width=\"%d\">\n",
            MARGIN, HEADER_HEIGHT, GRAPH_WIDTH);
    write_boxes(&picture);
    fputs("</svg>\n", stream);
    write_header(&picture);
    fputs("<script>", stream);
    markup_write_escaped(stream, viewer_flamegraph_js);
    fputs("</script>\n</svg>\n", stream);
}

void flamegraph_write_painted(const struct tables *tables, const struct call_tree *tree,
                              const uint64_t *totals, const struct format_options *options,
                              const struct flame_painter *painter, FILE *stream)
{
    write_picture((struct picture){stream, tables, NULL, painter, options, *tree, totals});
}

static bool write_flamegraph(struct recording *recording, const struct format_options *options,
                             FILE *stream, struct error *error)
{
    (void)error;
    struct aggregate *aggregate = &recording->aggregate;
    SCOPED(call_tree_deinit) struct call_tree tree = {0};
    call_tree_build(&tree, aggregate, format_tree_shape(options));
    SCOPED_FREE uint64_t *totals = call_tree_count(&tree, aggregate, options->view);
    call_tree_accumulate(&tree, totals);
    write_picture(
        (struct picture){stream, &aggregate->tables, recording, NULL, options, tree, totals});
    return true;
}

const struct format format_flamegraph = {
    .name = "flamegraph",
    .extension = "svg",
    .suffixes = (const char *const[]){".svg", NULL},
    .write = write_flamegraph,
};
