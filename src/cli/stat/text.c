/* The counts for people, laid out as perf stat's are. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/stat/writers.h"
#include "formats/wording.h"

enum {
    VALUE_WIDTH = 18,
    COMMAND_WIDTH = 60
};

static void add_heading(struct buffer *out, const struct stat_result *result)
{
    const struct stat_target *first = &result->targets.items[0];
    size_t others = result->targets.count - 1;
    buffer_format(out, "Process %d (", first->pid);
    text_add_fitted(out, first->command, COMMAND_WIDTH);
    buffer_add_byte(out, ')');
    if (others)
        buffer_format(out, " and %zu more", others);
    if (result->tally.accounts.follows_children)
        buffer_format(out, ", with %s descendants", others ? "their" : "its");
    buffer_add_string(out, "\n\n");
}

static void add_value(struct buffer *out, const struct count *count)
{
    static const char *const absences[] = {[COUNT_NOT_SUPPORTED] = "<not supported>",
                                           [COUNT_NOT_PERMITTED] = "<not permitted>",
                                           [COUNT_NOT_COUNTED] = "<not counted>"};
    SCOPED(buffer_deinit) struct buffer value = {0};
    const char *unit = "";
    if (count->status != COUNT_COUNTED) {
        buffer_add_string(&value, absences[count->status]);
    } else if (perf_event_is_clock(&count->event)) {
        uint64_t hundredths = (count->value + MILLISECOND / 200) / (MILLISECOND / 100);
        wording_add_count(&value, hundredths / 100);
        buffer_format(&value, ".%02" PRIu64, hundredths % 100);
        unit = "ms";
    } else {
        wording_add_count(&value, count->value);
    }
    buffer_format(out, "%*s %-2s  ", VALUE_WIDTH, buffer_string(&value), unit);
}

static void add_ratio(struct buffer *out, struct ratio ratio)
{
    static const char *const prefixes[] = {"", "K", "M", "G"};
    size_t prefix = 0;
    switch (ratio.kind) {
    case RATIO_NONE:
        break;
    case RATIO_CPUS:
        buffer_format(out, "%9.3f CPUs utilized", ratio.value);
        break;
    case RATIO_PER_SECOND:
        for (; ratio.value >= 1000 && prefix + 1 < ARRAY_LENGTH(prefixes); prefix++)
            ratio.value /= 1000;
        buffer_format(out, "%9.3f %s/s of CPU time", ratio.value, prefixes[prefix]);
        break;
    case RATIO_GIGAHERTZ:
        buffer_format(out, "%9.3f GHz", ratio.value);
        break;
    case RATIO_PER_CYCLE:
        buffer_format(out, "%9.3f per cycle", ratio.value);
        break;
    case RATIO_SHARE:
        buffer_format(out, "%8.2f%% of %s", 100 * ratio.value, ratio.base->event.name);
        break;
    }
}

static void add_counts(struct buffer *out, const struct tally *tally)
{
    int width = 0;
    VECTOR_EACH (count, &tally->counts)
        width = MAX(width, (int)strlen(count->event.name) + 2);
    VECTOR_EACH (count, &tally->counts) {
        SCOPED_FREE char *name =
            heap_format("%s%s", count->event.name, perf_event_modifier(count->scope));
        add_value(out, count);
        buffer_format(out, "%-*s", width, name);
        add_ratio(out,
                  count_ratio(count, tally->counts.items, tally->counts.count, tally->elapsed));
        if (count->from_proc)
            buffer_add_string(out, "  (/proc)");
        else if (count->status == COUNT_COUNTED && count->running_share < 1)
            buffer_format(out, "  (scaled from %.1f%%)", 100 * count->running_share);
        while (out->data[out->length - 1] == ' ')
            buffer_truncate(out, out->length - 1);
        buffer_add_byte(out, '\n');
    }
}

static void add_seconds(struct buffer *out, uint64_t nanoseconds, const char *what)
{
    buffer_format(out, "%*.3f s   %s\n", VALUE_WIDTH, clock_seconds(nanoseconds), what);
}

static void add_limit(struct buffer *out, const struct cpu_limit *limit)
{
    struct throttle_counts counts = cpu_limit_counts(limit);
    double cpus = (double)limit->quota / (double)limit->period;
    buffer_add_string(out, "\nCgroup ");
    text_add_printable(out, limit->files.path);
    buffer_format(out, " is limited to %.4g CPU%s (%.6g ms in every %.6g ms)\n\n", cpus,
                  cpus > 1 ? "s" : "", 1000 * clock_seconds(limit->quota),
                  1000 * clock_seconds(limit->period));
    SCOPED(buffer_deinit) struct buffer periods = {0};
    wording_add_count(&periods, counts.throttled_periods);
    buffer_format(out, "%*s     period%s throttled, of ", VALUE_WIDTH, buffer_string(&periods),
                  counts.throttled_periods == 1 ? "" : "s");
    wording_add_count(out, counts.periods);
    if (counts.periods)
        buffer_format(out, " (%.0f%%)",
                      100 * (double)counts.throttled_periods / (double)counts.periods);
    buffer_add_byte(out, '\n');
    add_seconds(out, counts.throttled_time, "throttled, summed over CPUs");
}

void stat_write_text(const struct stat_result *result, FILE *stream)
{
    const struct tally *tally = &result->tally;
    SCOPED(buffer_deinit) struct buffer out = {0};
    add_heading(&out, result);
    add_counts(&out, tally);
    buffer_add_byte(&out, '\n');
    add_seconds(&out, tally->elapsed, "elapsed");
    add_seconds(&out, tally->usage.of[USAGE_USER], "user");
    add_seconds(&out, tally->usage.of[USAGE_SYSTEM], "system");
    VECTOR_EACH (limit, &tally->throttling.limits)
        add_limit(&out, limit);
    if (!tally->throttling.limits.count)
        buffer_add_string(&out, tally->throttling.unread
                                    ? "\nCPU throttling was not measured.\n"
                                    : "\nNo cgroup in sight limits the job's CPU time.\n");
    fputs(buffer_string(&out), stream);
}
