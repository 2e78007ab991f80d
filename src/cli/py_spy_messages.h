/* What `record` prints on standard output under py-spy's name, for programs that read it. */
#pragma once

#include "cli/render.h"
#include "recorder/recorder.h"

void py_spy_say_sampling(const struct recorder_options *options);

/* `signal` is the one that ended sampling, or 0. */
void py_spy_say_written(const struct format *format, const char *path,
                        const struct render_totals *totals, int signal, bool job_ended);
