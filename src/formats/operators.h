/* The table of a Flink job's operators. Both write nothing for another job. */
#pragma once

#include "analysis/aggregate.h"
#include "formats/json_writer.h"

void operators_write_text(FILE *stream, const struct aggregate *aggregate);
void operators_write_json(struct json_writer *json, const struct aggregate *aggregate);
