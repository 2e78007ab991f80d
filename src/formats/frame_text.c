#include "formats/frame_text.h"

static const char *suffix_of(const struct frame *frame)
{
    return frame->kind == FRAME_KERNEL ? "_[k]" : "";
}

void frame_text_add_name(struct buffer *out, const struct tables *tables, const struct frame *frame)
{
    buffer_add_string(out, tables_string(tables, frame->name));
    buffer_add_string(out, suffix_of(frame));
}

const char *frame_text_kernel_module(const struct tables *tables, const struct frame *frame)
{
    const char *module = tables_string(tables, frame->module);
    return *module == '[' && strcmp(module, "[kernel]") != 0 ? module : "[kernel.kallsyms]";
}

void frame_text_add(struct buffer *out, const struct tables *tables, frame_id frame,
                    enum line_detail lines, bool full_filenames)
{
    const struct frame *shown = &tables->frames.items[frame];
    const char *file =
        shown->kind == FRAME_KERNEL ? "" : frame_shown_file(tables, shown, full_filenames);
    uint32_t line = frame_shown_line(shown, lines);
    buffer_add_string(out, tables_string(tables, shown->name));
    if (*file) {
        buffer_add_string(out, " (");
        buffer_add_string(out, file);
        if (line) {
            buffer_add_byte(out, ':');
            buffer_add_decimal(out, line, 0);
        }
        buffer_add_byte(out, ')');
    }
    buffer_add_string(out, suffix_of(shown));
}
