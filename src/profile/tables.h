/*
 * The names in a profile: strings, frames, the stack tree and label sets.
 *
 * Everything is interned, so equal things have equal ids, and ids count up from 0 in the order of
 * first use. Id 0 is the empty string, the empty frame, the empty stack and the empty label set. A
 * stack or a label set has a higher id than its parent, so one pass over the ids visits the tree
 * top-down or bottom-up with no recursion. Nothing here refers to an address in a process.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "profile/stack_index.h"

typedef uint32_t string_id;
typedef uint32_t frame_id;
typedef uint32_t stack_id;
typedef uint32_t labels_id;

/* The values are stored in recordings. */
enum frame_kind {
    FRAME_MARKER = 0, /* Not code: a garbage collection, a cut, a task, a process. */
    FRAME_PYTHON = 1,
    FRAME_NATIVE = 2,
    FRAME_KERNEL = 3,
    FRAME_JAVA = 4,
    FRAME_OTHER = 5, /* Code in a language that another tool's file does not give away. */
};

#define MARKER_COMPACTED "<compacted>"
#define MARKER_UNATTRIBUTED "<unattributed>" /* Memory was gained at or below its parent. */
#define MARKER_NATIVE_MISSING "<native frames missing>"

enum frame_flag {
    FRAME_LIBRARY = 1 << 0, /* The standard library or an installed package, not the job's code. */
    FRAME_INLINED = 1 << 1,
};

/* A place in a function. What is not known is 0. */
struct frame {
    string_id name;       /* Qualified, where the runtime has that. */
    string_id file;       /* As the runtime gives it. */
    string_id short_file; /* From the top-level package down. */
    string_id module;     /* The executable or library of native code. */
    uint32_t line;
    uint32_t first_line; /* Where the function starts. */
    uint32_t kind;       /* enum frame_kind */
    uint32_t flags;      /* enum frame_flag */
};

/* A label set is its parent's labels and one more, which hides a parent's label of that key. */
struct label_node {
    labels_id parent;
    string_id key;
    string_id value;
};

/* Users may read the four vectors, whose indexes are the ids. */
struct tables {
    VECTOR(char *) strings; /* Valid UTF-8. Each stays in place until the tables are cleared. */
    VECTOR(struct frame) frames;
    VECTOR(struct stack_node) stacks;
    VECTOR(struct label_node) labels;

    size_t string_bytes;
    struct map string_index, frame_index, label_index;
    struct stack_index stack_index;
};

void tables_init(struct tables *tables);
void tables_deinit(struct tables *tables);

/* Roughly the memory in use. */
size_t tables_size(const struct tables *tables);

/* These intern. Text that is not valid UTF-8 is repaired first. */
string_id tables_add_bytes(struct tables *tables, const char *bytes, size_t length);
string_id tables_add_string(struct tables *tables, const char *text);
frame_id tables_add_frame(struct tables *tables, struct frame frame);
frame_id tables_add_marker(struct tables *tables, const char *name);
stack_id tables_add_stack(struct tables *tables, stack_id parent, frame_id frame);
labels_id tables_add_label_node(struct tables *tables, struct label_node node);
labels_id tables_add_label(struct tables *tables, labels_id parent, const char *key,
                           const char *value);
labels_id tables_add_number_label(struct tables *tables, labels_id parent, const char *key,
                                  int64_t value);

const char *tables_string(const struct tables *tables, string_id string);

/* The value for `key` in the set, or NULL. */
const char *tables_label(const struct tables *tables, labels_id labels, const char *key);

/* The same as an integer, or `fallback` if it is absent or not one. */
int64_t tables_number_label(const struct tables *tables, labels_id labels, const char *key,
                            int64_t fallback);

/* A set's labels, oldest first and without the hidden ones. All zeroes is an empty list. */
struct label_list {
    VECTOR(struct label_node) all;
};

/* Replaces the contents of `list`. */
void tables_list_labels(const struct tables *tables, labels_id labels, struct label_list *list);
void label_list_deinit(struct label_list *list);
