#include "net/metrics.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"

static void describe(struct buffer *out, const char *name, const char *help)
{
    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void add(struct buffer *out, const char *name, const char *help, double value)
{
    describe(out, name, help);
    buffer_format(out, "%s %.15g\n", name, value);
}

static void add_pushing(struct buffer *out, const struct push_figures *figures)
{
    static const char dropped[] = "sidelight_push_dropped_profiles_total";
    add(out, "sidelight_push_sent_profiles_total", "Profiles that the server has accepted.",
        (double)figures->sent);
    add(out, "sidelight_push_sent_bytes_total", "The size of those.", (double)figures->sent_bytes);
    add(out, "sidelight_push_failed_requests_total", "Attempts that it did not accept.",
        (double)figures->failures);
    add(out, "sidelight_push_last_success_timestamp_seconds", "When it last accepted one, or 0.",
        clock_seconds(figures->last_success));
    add(out, "sidelight_push_queued_profiles", "Profiles that wait, or are being sent.",
        (double)figures->queue.count);
    add(out, "sidelight_push_queued_bytes", "The size of those.", (double)figures->queue.size);
    describe(out, dropped, "Profiles that will never be sent.");
    for (enum push_drop reason = 0; reason < DROP_AT_EXIT; reason++)
        buffer_format(out, "%s{reason=\"%s\"} %" PRIu64 "\n", dropped, push_drop_name(reason),
                      figures->queue.dropped[reason]);
}

static void add_process(struct buffer *out)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    add(out, "process_cpu_seconds_total", "The agent's own CPU time.",
        clock_seconds(clock_nanoseconds(used)));

    SCOPED(buffer_deinit) struct buffer sizes = {0};
    const char *resident = file_load(AT_FDCWD, "/proc/self/statm", KIB, &sizes)
                               ? strchr(buffer_string(&sizes), ' ')
                               : NULL;
    if (resident)
        add(out, "process_resident_memory_bytes", "Its resident memory.",
            strtod(resident, NULL) * getpagesize());

    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    double count = -1; /* The folder's own is not counted. */
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    add(out, "process_open_fds", "Its open descriptors.", count);
}

void metrics_write(struct buffer *out, const struct metrics *metrics)
{
    static const char responses[] = "sidelight_http_responses_total";
    const struct agent_figures *sampling = &metrics->sampling;
    describe(out, "sidelight_build_info", "The agent's version.");
    buffer_add_string(out, "sidelight_build_info{version=\"" SIDELIGHT_VERSION "\"} 1\n");
    add(out, "sidelight_processes", "Processes that are being sampled.",
        (double)sampling->processes);
    add(out, "sidelight_samples_kept_total", "Samples taken.", (double)sampling->kept);
    add(out, "sidelight_samples_lost_total", "Samples that came late or could not be trusted.",
        (double)sampling->lost);
    if (sampling->last_tick)
        add(out, "sidelight_last_tick_age_seconds", "The time since the sampler last looked.",
            clock_seconds(clock_now() - sampling->last_tick));
    if (metrics->pushing)
        add_pushing(out, metrics->pushing);
    add(out, "sidelight_open_scrapes", "Requests for which a profile is being gathered.",
        (double)metrics->open_scrapes);
    describe(out, responses, "Answers given, by status.");
    for (const struct http_status *status = metrics->statuses; status->code; status++)
        buffer_format(out, "%s{code=\"%d\"} %" PRIu64 "\n", responses, status->code, status->count);
    add_process(out);
}
