/* The code in a report: the stacks that its cells use, their frames and functions, and source. */
#pragma once

#include "formats/format.h"
#include "formats/html_lots.h"
#include "formats/json_writer.h"

/* A line of a function: what the viewer calls a frame. */
struct code_place {
    uint32_t function, line;
};

struct code_line {
    string_id file;
    uint32_t number;
    const char *text; /* Up to a newline or the end. */
};

/* Set the first two members; zero the rest. Node, place and function 0 are the root's. */
struct code {
    const struct tables *tables;
    const struct format_options *options;

    uint32_t *nodes; /* By stack: its number in the page, or 0. */
    uint32_t node_count;
    uint32_t *place_numbers; /* By frame. */
    VECTOR(struct code_place) places;
    VECTOR(frame_id) functions;

    VECTOR(struct code_line) lines;
    struct map line_index;
};

void code_deinit(struct code *code);

/* Passes over events that hold no source. The first text for a line holds. */
void code_add_event(struct code *code, const struct event *event);

/* Call once, after the last record. */
void code_number(struct code *code, const struct cells *cells, const struct lots *lots);

/* Writes members of the open object, and columns, as viewer/src/data.ts reads them. */
void code_write(struct code *code, struct json_writer *json);
void code_pack(const struct code *code, FILE *packed);
