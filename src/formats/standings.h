/* Groups of workers with the same stack, as `dump --group` and `report` show them. */
#pragma once

#include "analysis/standings.h"
#include "formats/json_writer.h"

/* These append a sentence, or its subject, that is not yet printable and has no full stop. */
void standings_add_verdict(struct buffer *out, const struct tables *tables,
                           const struct standings *standings);
void standings_add_missing(struct buffer *out, const struct standings *standings);

/* The first `limit` groups, each after an empty line and with its innermost call first. */
void standings_write_text(FILE *stream, const struct tables *tables,
                          const struct standings *standings, size_t limit, bool full_filenames);

/* Adds the members `stack_groups`, `missing_ranks` and `world_size` to an open object. */
void standings_write_json(struct json_writer *json, const struct tables *tables,
                          const struct standings *standings, bool full_filenames);
