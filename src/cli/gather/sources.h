/* What the runner in gather.c does to a source: keeping its answer and its words, and ending it. */
#pragma once

#include "cli/gather/gather.h"

/* One that is not among a gather's own, which come from gather_add_source. */
struct gather_source *gather_source_create(const char *name);
void gather_source_destroy(struct gather_source *source);

bool gather_source_is_open(const struct gather_source *source);
void gather_source_reset(struct gather_source *source);

/* Adds to the answer. The source fails if that cannot be stored. */
void gather_source_keep(const struct gather *gather, struct gather_source *source, const void *data,
                        size_t length);

/* Holds a line of standard error for a moment, in case it explains a failure. */
void gather_source_hear(struct gather_source *source, const char *line);
void gather_source_print(struct gather *gather, struct gather_source *source);

/* `fallback` is the reason if the source has given none. */
void gather_source_end(struct gather *gather, struct gather_source *source, enum gather_state state,
                       const char *fallback);

/* Takes in a line of a relayed command's output. One that is not ours is passed over. */
void gather_take_line(struct gather *gather, const struct gather_command *command, char *line);
