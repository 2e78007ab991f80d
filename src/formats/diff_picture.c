/* The comparison as a differential flame graph, alone or in a page under the table of changes. */
#include "base/heap.h"
#include "base/scope.h"
#include "formats/diff.h"
#include "formats/flamegraph.h"
#include "formats/markup.h"

#define WIDTH_UNITS 1e9

enum {
    ROWS_SHOWN = 500
};

enum verdict {
    GREW,
    NEW,
    SHRANK,
    GONE,
    SAME,
    RARELY_AFTER,
    RARELY_BEFORE,
};

/* Red and blue stay apart for those who cannot tell red from green. */
static const struct flame_key legend[] = {
    [GREW] = {"Grew", 0xf4a08a},
    [NEW] = {"New", 0xee7455},
    [SHRANK] = {"Shrank", 0xa3c8f0},
    [GONE] = {"Gone", 0x62a0e6},
    [SAME] = {"Within noise", 0xe1e4e9},
    [RARELY_AFTER] = {"Rare, only after", 0xfbe0d8},
    [RARELY_BEFORE] = {"Rare, only before", 0xd3e6fb},
    {NULL},
};

static enum verdict verdict_of(struct difference difference)
{
    if (!difference.significant && difference.shares[BEFORE] <= 0)
        return RARELY_AFTER;
    if (!difference.significant)
        return difference.shares[AFTER] > 0 ? SAME : RARELY_BEFORE;
    if (difference.change > 0)
        return difference.shares[BEFORE] > 0 ? GREW : NEW;
    return difference.shares[AFTER] > 0 ? SHRANK : GONE;
}

static uint32_t paint(const void *comparison, size_t node, struct buffer *details)
{
    struct difference difference = comparison_of_node(comparison, node);
    buffer_format(details, "%.2f%% before, %.2f%% after: ", 100 * difference.shares[BEFORE],
                  100 * difference.shares[AFTER]);
    if (!difference.significant)
        buffer_add_string(details, "within noise");
    else
        buffer_format(details, "%+.2f points", 100 * difference.change);
    return legend[verdict_of(difference)].color;
}

/* Each stack is as wide as the mean of its two shares, so one that has vanished still has room. */
static uint64_t *measure_widths(const struct comparison *comparison)
{
    const struct call_tree *tree = &comparison->tree;
    uint64_t *widths = heap_allocate(tree->nodes.count, sizeof *widths);
    struct difference whole = comparison_of_node(comparison, 0);
    for (size_t node = 0; node < tree->nodes.count; node++) {
        struct difference own = comparison_of_node(comparison, node);
        widths[node] = (uint64_t)(WIDTH_UNITS * (own.shares[BEFORE] + own.shares[AFTER]) /
                                  (whole.shares[BEFORE] + whole.shares[AFTER]));
    }
    return widths;
}

void diff_write_flamegraph(const struct comparison *comparison, FILE *stream)
{
    SCOPED_FREE char *title =
        heap_format("%s → %s", comparison->facts[BEFORE].name, comparison->facts[AFTER].name);
    SCOPED(buffer_deinit) struct buffer subtitle = {0};
    diff_add_facts(&subtitle, comparison, BEFORE);
    buffer_add_string(&subtitle, " → ");
    diff_add_facts(&subtitle, comparison, AFTER);
    buffer_add_string(&subtitle, " · widths are the mean of both");
    SCOPED_FREE uint64_t *widths = measure_widths(comparison);
    flamegraph_write_painted(
        &comparison->both.tables, &comparison->tree, widths,
        &(struct format_options){comparison->view, .lines = LINES_NONE},
        &(struct flame_painter){title, buffer_string(&subtitle), legend, paint, comparison},
        stream);
}

static void write_cells(FILE *stream, struct difference difference)
{
    fprintf(stream, "<td>%.1f%%<td>%.1f%%", 100 * difference.shares[BEFORE],
            100 * difference.shares[AFTER]);
    if (difference.significant)
        fprintf(stream, "<td class=\"%s\">%+.1f", difference.change > 0 ? "up" : "down",
                100 * difference.change);
    else
        fputs("<td title=\"Within noise\">~", stream);
}

static void write_table(const struct comparison *comparison, FILE *stream)
{
    if (!function_change_is_significant(comparison->functions.items))
        return;
    fputs("<div><table>\n<tr><th>Function<th>Self before<th>After<th>Change"
          "<th>Total before<th>After<th>Change<th>\n",
          stream);
    for (size_t i = 0; i < MIN(comparison->functions.count, ROWS_SHOWN); i++) {
        const struct function_change *function = &comparison->functions.items[i];
        if (!function_change_is_significant(function))
            break;
        SCOPED(buffer_deinit) struct buffer name = {0};
        diff_add_function(&name, comparison, function);
        fputs("<tr><td>", stream);
        markup_write_text(stream, buffer_string(&name));
        write_cells(stream, function->self_change);
        write_cells(stream, function->total_change);
        fprintf(stream, "<td>%s\n", function_change_status(function));
    }
    fputs("</table></div>\n", stream);
}

static const char page_head[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; frame-src blob:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n<title>Sidelight comparison</title>\n<style>\n"
    ":root { color-scheme: light dark; --line: #d5d9df; --up: #b93815; --down: #1a5fb4; }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  :root { background: #14171c; --line: #333a45; --up: #f4a08a; --down: #a3c8f0; }\n}\n"
    "body { margin: 0; height: 100vh; display: flex; flex-direction: column;\n"
    "  font: 13px system-ui, sans-serif; }\n"
    "h1 { margin: 14px 12px 8px; font-size: 16px; font-weight: 600; }\n"
    "div { flex: none; max-height: 40vh; margin: 0 12px 12px; overflow: auto; }\n"
    "table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 4px 8px; border-bottom: 1px solid var(--line); text-align: right; }\n"
    "tr > :first-child { padding-left: 0; text-align: left; overflow-wrap: anywhere; }\n"
    ".up { color: var(--up); font-weight: 600; }\n.down { color: var(--down); font-weight: 600; }\n"
    "iframe { flex: 1; width: 100%; border: 0; }\n</style>\n";

/* The picture's script expects a document of its own. */
void diff_write_html(const struct comparison *comparison, FILE *stream)
{
    SCOPED_FREE char *picture = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&picture, &length);
    if (memory)
        diff_write_flamegraph(comparison, memory);
    if (!memory || fclose(memory) != 0)
        abort(); /* Out of memory, as in heap.h. */

    SCOPED(buffer_deinit) struct buffer verdict = {0};
    diff_add_verdict(&verdict, comparison);
    fprintf(stream, "%s<h1>%s</h1>\n", page_head, buffer_string(&verdict));
    write_table(comparison, stream);
    fputs("<iframe title=\"Differential flame graph\"></iframe>\n<textarea hidden>", stream);
    markup_write_escaped(stream, picture);
    fputs("</textarea>\n<script>\ndocument.querySelector('iframe').src = URL.createObjectURL(\n"
          "  new Blob([document.querySelector('textarea').value], {type: 'image/svg+xml'}));\n"
          "</script>\n</html>\n",
          stream);
}
