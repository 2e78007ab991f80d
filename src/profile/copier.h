/* Copies names from one set of tables to another, each of them once. */
#pragma once

#include "profile/tables.h"

/* Set the first two members; zero the rest. Deinitialise it whenever either is emptied. */
struct copier {
    const struct tables *from;
    struct tables *to;

    VECTOR(uint32_t) stacks, labels; /* By the id in `from`; 0 until copied. */
    VECTOR(uint32_t) path;
};

/* It can be used again afterwards. */
void copier_deinit(struct copier *copier);

/* Each takes an id of `from`, and gives that of `to`. */
string_id copier_string(struct copier *copier, string_id string);
stack_id copier_stack(struct copier *copier, stack_id stack);
labels_id copier_labels(struct copier *copier, labels_id labels);
