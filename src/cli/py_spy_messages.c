#include "cli/py_spy_messages.h"

#include <inttypes.h>

#include "base/clock.h"

void py_spy_say_sampling(const struct recorder_options *options)
{
    printf("py-spy> Sampling process %.10g times a second", options->heading.rate);
    if (options->duration)
        printf(" for %.10g seconds", clock_seconds(options->duration));
    printf(". Press Control-C to exit.\n\n");
    fflush(stdout);
}

void py_spy_say_written(const struct format *format, const char *path,
                        const struct render_totals *totals, int signal, bool job_ended)
{
    if (signal || job_ended)
        printf("\npy-spy> Stopped sampling because %s\n",
               signal ? "Control-C pressed" : "process exited");
    const char *what = format == &format_flamegraph    ? "flamegraph data"
                       : format == &format_speedscope  ? "speedscope file"
                       : format == &format_raw         ? "raw flamegraph data"
                       : format == &format_chrometrace ? "chrome trace"
                                                       : format->name;
    printf("py-spy> Wrote %s to '%s'. Samples: %" PRIu64 " Errors: %" PRIu64 "\n", what, path,
           totals->samples, totals->lost);
}
