/* What other tools' names give away: a frame's kind, file and line, and a thread's identity. */
#pragma once

#include "profile/tables.h"

/* Adds a frame that has its name, and perhaps a file, module and lines. Guesses the rest. */
frame_id names_add_frame(struct tables *tables, struct frame frame);

/* Adds a frame from `name`, `name (file:line)` or `name (library)`, then any suffix like `_[k]`. */
frame_id names_parse_frame(struct tables *tables, const char *text, size_t length);

/* Fills in a frame from `file:line`, `file` or `library`. */
void names_parse_place(struct tables *tables, struct frame *frame, const char *text, size_t length);

/* Where ` (...)` begins, if the text ends in that; else its length. */
size_t names_find_place(const char *text, size_t length);

/* Adds what `process 7:"COMMAND"` or `thread (7): NAME` says. Any other name adds nothing. */
labels_id names_add_root_labels(struct tables *tables, labels_id labels, const char *name);

/* Adds the label for a thread's id as py-spy writes it. `*end` is `text` if there is none. */
labels_id names_add_thread_id(struct tables *tables, labels_id labels, const char *text,
                              const char **end);

/* For writers: a frame's short file, if a reader would not find it from the whole path; or NULL. */
const char *names_unguessable_short_file(const struct tables *tables, const struct frame *frame);
