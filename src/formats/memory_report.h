/* Memory in the summary: kills, shortages, steady growth and the peak; and CPU throttling. */
#pragma once

#include "formats/json_writer.h"
#include "formats/recording.h"

/* Adds to the loaded recording's findings. It reads the recording again if memory grew steadily. */
MUST_CHECK bool memory_report_add_findings(struct recording *recording, struct error *error);

/* The value of `memory`, which is null if that was not recorded. */
void memory_report_write_json(struct json_writer *json, const struct aggregate *aggregate);

/* Bytes; NOT_MEASURED for a job that was killed, since it has not shown what it needs. */
int64_t memory_report_suggested_limit(const struct summary *summary);

/* Appends "peak 152 MiB, limit 200 MiB; suggested limit 192 MiB", or nothing. */
void memory_report_add_peak(struct buffer *out, const struct summary *summary);
