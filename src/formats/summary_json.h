/* The summary as JSON, which the HTML report carries too. */
#pragma once

#include "analysis/aggregate.h"
#include "formats/json_writer.h"

/* Writes one object. `view` is that of the hot functions. */
void summary_json_write(struct json_writer *json, const struct aggregate *aggregate,
                        struct view view, bool full_filenames);
