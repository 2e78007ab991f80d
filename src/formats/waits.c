#include "formats/waits.h"

#include <inttypes.h>

#include "analysis/waits.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/frame_text.h"
#include "formats/wording.h"

enum {
    SHOWN_LIMIT = 10,
    JSON_LIMIT = 50,
    REASON_COLUMNS = 16,
};

void waits_write_json(struct json_writer *json, const struct aggregate *aggregate,
                      bool full_filenames)
{
    const struct tables *tables = &aggregate->tables;
    SCOPED(wait_reasons_deinit) struct wait_reasons reasons;
    wait_reasons_find(&reasons, aggregate);
    if (!reasons.all.count)
        return;
    json_begin_array(json_key(json, "waits"));
    for (size_t i = 0; i < MIN(reasons.all.count, JSON_LIMIT); i++) {
        const struct wait_reason *reason = &reasons.all.items[i];
        const struct frame *frame = &tables->frames.items[reason->function];
        const char *file = frame_shown_file(tables, frame, full_filenames);
        json_begin_object(json);
        json_string(json_key(json, "reason"), reason->name);
        json_unsigned(json_key(json, "samples"), reason->samples);
        json_number(json_key(json, "share"),
                    (double)reason->samples / (double)MAX(reasons.samples, 1));
        json_string(json_key(json, "function"), tables_string(tables, frame->name));
        json_string(json_key(json, "file"), *file ? file : NULL);
        json_unsigned(json_key(json, "function_samples"), reason->function_samples);
        json_end_object(json);
    }
    json_end_array(json);
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)MAX(whole, 1);
}

void waits_write_text(FILE *stream, const struct aggregate *aggregate,
                      const struct format_options *options)
{
    SCOPED(wait_reasons_deinit) struct wait_reasons reasons;
    wait_reasons_find(&reasons, aggregate);
    if (!reasons.all.count)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer function = {0};
    buffer_add_string(&text, "\nWhy threads waited, in ");
    wording_add_count(&text, reasons.samples);
    buffer_add_string(&text, " of their ");
    wording_add_count(&text, reasons.thread_samples);
    buffer_format(&text, " samples:\n%8s %9s  %-*s  %s\n", "Share", "Samples", REASON_COLUMNS,
                  "Reason", "Most in");
    for (size_t i = 0; i < MIN(reasons.all.count, SHOWN_LIMIT); i++) {
        const struct wait_reason *reason = &reasons.all.items[i];
        buffer_format(&text, "%7.1f%% %9" PRIu64 "  ", percent(reason->samples, reasons.samples),
                      reason->samples);
        size_t used =
            text_add_fitted(&text, reason->name ? reason->name : "not known", REASON_COLUMNS);
        buffer_format(&text, "%*s  ", (int)(REASON_COLUMNS - used), "");
        buffer_truncate(&function, 0);
        frame_text_add(&function, &aggregate->tables, reason->function,
                       options->lines == LINES_NONE ? LINES_NONE : LINES_FUNCTION,
                       options->full_filenames);
        text_add_printable(&text, buffer_string(&function));
        buffer_format(&text, ", %.0f%%\n", percent(reason->function_samples, reason->samples));
    }
    if (reasons.all.count > SHOWN_LIMIT)
        buffer_format(&text, "%8s and %zu more\n", "", reasons.all.count - SHOWN_LIMIT);
    fputs(buffer_string(&text), stream);
}
