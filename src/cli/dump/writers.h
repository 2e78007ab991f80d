/* A dump in the shapes that py-spy gives it. Tasks are our addition. */
#pragma once

#include "cli/dump/model.h"

struct dump_style {
    bool colour;
    size_t columns; /* The width of the rule between processes. */
};

void dump_write_text(const struct dump *dump, struct dump_style style, FILE *stream);

/* An array of threads; with tasks, an object of that and an array of those. */
void dump_write_json(const struct dump *dump, FILE *stream);
