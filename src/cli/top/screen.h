/* What `top` looks like. */
#pragma once

#include "cli/terminal.h"
#include "cli/top/table.h"

enum top_column {
    TOP_OWN_SHARE,
    TOP_TOTAL_SHARE,
    TOP_OWN_TIME,
    TOP_TOTAL_TIME,
    TOP_COLUMNS,
};

struct top_screen {
    const char *title;
    bool subprocesses;
    bool interactive; /* With emphasis, and a line about the keys. */
    bool shows_help;
    bool has_memory, shows_memory;
    enum top_column order;
    enum top_detail detail;
};

/* Writes to standard output, and leaves a failure in errno. It takes the table's lock. */
bool top_screen_show(const struct top_screen *screen, struct top_table *table);

/* Reads a key from standard input, and obeys it. Returns false to quit. */
bool top_screen_take_key(struct top_screen *screen, struct top_table *table);
