/* How much of a frame is shown, and so which frames count as the same. */
#pragma once

#include "profile/tables.h"

enum line_detail {
    LINES_EXACT,    /* The line that was running. */
    LINES_FUNCTION, /* The function's first line. */
    LINES_NONE,
};

/* 0 if none is shown. */
uint32_t frame_shown_line(const struct frame *frame, enum line_detail lines);

/* The source file, or else the library of native code; "" if there is neither. */
const char *frame_shown_file(const struct tables *tables, const struct frame *frame,
                             bool full_filenames);

/* What decides a frame's colour. viewer/src/palette.ts lists them in the same order. */
enum frame_category {
    CATEGORY_OWN,
    CATEGORY_LIBRARY,
    CATEGORY_NATIVE,
    CATEGORY_KERNEL,
    CATEGORY_JAVA,
    CATEGORY_MARKER,
    CATEGORY_COUNT,
};

enum frame_category frame_category(const struct frame *frame);
const char *frame_category_name(enum frame_category category);

/* The same for scripts: "own", "library", "native", "kernel", "java" or "marker". */
const char *frame_category_key(enum frame_category category);

/* Python or Java. */
bool frame_is_interpreted(const struct frame *frame);

/* Whether it is the job's own code, in whichever of those languages. */
bool frame_is_own(const struct frame *frame);

/* Whether it is seen only with native stacks: native or kernel code, or the mark of their lack. */
bool frame_is_native(const struct tables *tables, frame_id id);

/*
 * Picks one frame to stand for all that look alike. A native frame that was named before its
 * library's debug information had loaded counts as the function of that name and module with a
 * file, if there is just one. Set the first three members; zero the rest.
 */
struct frame_merger {
    const struct tables *tables;
    enum line_detail lines;
    bool full_filenames;

    VECTOR(frame_id) chosen; /* By frame; 0 until asked for. */
    struct map by_look;
    struct map by_symbol; /* By name and module: a native frame with a file. */
    size_t indexed;       /* The frames that have been offered to that. */
};

void frame_merger_deinit(struct frame_merger *merger);
frame_id frame_merger_choose(struct frame_merger *merger, frame_id frame);

/* Orders frames by name, then file, then line. 0 if they look alike. */
int frame_merger_compare(const struct frame_merger *merger, frame_id one, frame_id other);
