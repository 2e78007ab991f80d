#include "analysis/frames.h"

#include <xxhash.h>

#include "base/text.h"

#define SEVERAL UINT32_MAX

uint32_t frame_shown_line(const struct frame *frame, enum line_detail lines)
{
    if (lines == LINES_NONE)
        return 0;
    return lines == LINES_FUNCTION ? frame->first_line : frame->line;
}

const char *frame_shown_file(const struct tables *tables, const struct frame *frame,
                             bool full_filenames)
{
    string_id preferred = full_filenames ? frame->file : frame->short_file;
    string_id other = full_filenames ? frame->short_file : frame->file;
    if (preferred || other)
        return tables_string(tables, preferred ? preferred : other);
    const char *module = tables_string(tables, frame->module);
    return full_filenames ? module : text_base_name(module);
}

enum frame_category frame_category(const struct frame *frame)
{
    switch (frame->kind) {
    case FRAME_PYTHON:
    case FRAME_OTHER:
        return frame->flags & FRAME_LIBRARY ? CATEGORY_LIBRARY : CATEGORY_OWN;
    case FRAME_NATIVE:
        return CATEGORY_NATIVE;
    case FRAME_KERNEL:
        return CATEGORY_KERNEL;
    case FRAME_JAVA:
        return CATEGORY_JAVA;
    default:
        return CATEGORY_MARKER;
    }
}

const char *frame_category_name(enum frame_category category)
{
    static const char *const names[CATEGORY_COUNT] = {"Own code", "Library", "Native",
                                                      "Kernel",   "Java",    "Marker"};
    return names[category];
}

const char *frame_category_key(enum frame_category category)
{
    static const char *const keys[CATEGORY_COUNT] = {"own",    "library", "native",
                                                     "kernel", "java",    "marker"};
    return keys[category];
}

bool frame_is_own(const struct frame *frame)
{
    return frame->kind == FRAME_JAVA ? !(frame->flags & FRAME_LIBRARY)
                                     : frame_category(frame) == CATEGORY_OWN;
}

bool frame_is_interpreted(const struct frame *frame)
{
    return frame->kind == FRAME_PYTHON || frame->kind == FRAME_JAVA;
}

bool frame_is_native(const struct tables *tables, frame_id id)
{
    const struct frame *frame = &tables->frames.items[id];
    return frame->kind == FRAME_NATIVE || frame->kind == FRAME_KERNEL ||
           (frame->kind == FRAME_MARKER &&
            strcmp(tables_string(tables, frame->name), MARKER_NATIVE_MISSING) == 0);
}

void frame_merger_deinit(struct frame_merger *merger)
{
    VECTOR_DEINIT(&merger->chosen);
    map_deinit(&merger->by_look);
    map_deinit(&merger->by_symbol);
}

static int compare_numbers(uint32_t one, uint32_t other)
{
    return (one > other) - (one < other);
}

int frame_merger_compare(const struct frame_merger *merger, frame_id one, frame_id other)
{
    const struct tables *tables = merger->tables;
    const struct frame *left = &tables->frames.items[one];
    const struct frame *right = &tables->frames.items[other];
    int order = strcmp(tables_string(tables, left->name), tables_string(tables, right->name));
    if (!order)
        order = strcmp(frame_shown_file(tables, left, merger->full_filenames),
                       frame_shown_file(tables, right, merger->full_filenames));
    if (!order)
        order = compare_numbers(frame_shown_line(left, merger->lines),
                                frame_shown_line(right, merger->lines));
    return order ? order : compare_numbers(left->kind, right->kind);
}

static void index_symbols(struct frame_merger *merger)
{
    for (; merger->indexed < merger->tables->frames.count; merger->indexed++) {
        const struct frame *frame = &merger->tables->frames.items[merger->indexed];
        if (frame->kind != FRAME_NATIVE || !(frame->file || frame->short_file))
            continue;
        uint64_t key = map_key(frame->name, frame->module);
        frame_id known = map_get(&merger->by_symbol, key);
        if (!known)
            map_set(&merger->by_symbol, key, (frame_id)merger->indexed);
        else if (known != SEVERAL && frame_merger_compare(merger, known, (frame_id)merger->indexed))
            map_set(&merger->by_symbol, key, SEVERAL);
    }
}

static frame_id with_source(struct frame_merger *merger, frame_id id)
{
    const struct frame *frame = &merger->tables->frames.items[id];
    if (frame->kind != FRAME_NATIVE || frame->file || frame->short_file || !frame->module)
        return id;
    index_symbols(merger);
    frame_id known = map_get(&merger->by_symbol, map_key(frame->name, frame->module));
    return known && known != SEVERAL ? known : id;
}

frame_id frame_merger_choose(struct frame_merger *merger, frame_id frame)
{
    VECTOR_EXTEND(&merger->chosen, (size_t)frame + 1);
    frame_id *chosen = &merger->chosen.items[frame];
    if (*chosen || !frame)
        return *chosen;

    frame = with_source(merger, frame);
    const struct frame *shown = &merger->tables->frames.items[frame];
    const char *file = frame_shown_file(merger->tables, shown, merger->full_filenames);
    uint64_t key = XXH3_64bits_withSeed(
        file, strlen(file), map_key(shown->name, frame_shown_line(shown, merger->lines)));
    for (; (*chosen = map_get(&merger->by_look, key)); key++)
        if (frame_merger_compare(merger, *chosen, frame) == 0)
            return *chosen;
    map_set(&merger->by_look, key, frame);
    return *chosen = frame;
}
