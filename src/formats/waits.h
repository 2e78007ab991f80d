/* Why threads waited, for the summaries. Each writes nothing unless some sample has a reason. */
#pragma once

#include "formats/format.h"
#include "formats/json_writer.h"

/* As the key "waits" of the open object. */
void waits_write_json(struct json_writer *json, const struct aggregate *aggregate,
                      bool full_filenames);
void waits_write_text(FILE *stream, const struct aggregate *aggregate,
                      const struct format_options *options);
