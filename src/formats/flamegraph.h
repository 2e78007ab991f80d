/* The SVG flame graph, for a caller that chooses the widths, colours and words itself. */
#pragma once

#include "formats/format.h"

struct flame_key {
    const char *name; /* Our own text. NULL ends a list. */
    uint32_t color;
};

struct flame_painter {
    const char *title, *subtitle;
    const struct flame_key *legend;
    /* Returns a node's colour, and appends what its tooltip says after its name, without " (". */
    uint32_t (*paint)(const void *context, size_t node, struct buffer *details);
    const void *context;
};

/* `totals` are the widths by node, each including its descendants. */
void flamegraph_write_painted(const struct tables *tables, const struct call_tree *tree,
                              const uint64_t *totals, const struct format_options *options,
                              const struct flame_painter *painter, FILE *stream);
