/* A dump as it travels from another machine. Both ends are of one GATHER_PROTOCOL. */
#pragma once

#include "cli/dump/groups.h"

struct dump_origin {
    const char *key, *name; /* Such as "node" and "n1". */
    bool is_one_of_many;    /* So a pid alone names no process. */
};

void dump_wire_write(struct buffer *out, struct dump *dump, struct dump_groups *groups);

/* Adds to the dump and the groups. After a failure they hold no more processes than before. */
MUST_CHECK bool dump_wire_read(const struct buffer *bytes, struct dump_origin origin,
                               struct dump *dump, struct dump_groups *groups, struct error *error);
