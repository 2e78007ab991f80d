#include "formats/wording.h"

#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"

void wording_add_count(struct buffer *out, uint64_t count)
{
    uint64_t scale = 1;
    while (count / scale >= 1000)
        scale *= 1000;
    buffer_add_decimal(out, count / scale, 0);
    while (scale /= 1000) {
        /* A thousand more keeps the leading zeroes, and its digit makes room for the comma. */
        buffer_add_decimal(out, 1000 + count / scale % 1000, 0);
        out->data[out->length - 4] = ',';
    }
}

void wording_add_duration(struct buffer *out, uint64_t nanoseconds)
{
    uint64_t seconds = nanoseconds / SECOND;
    if (!seconds)
        buffer_format(out, "%" PRIu64 " ms", nanoseconds / MILLISECOND);
    else if (seconds < 120)
        buffer_format(out, "%.1f s", clock_seconds(nanoseconds));
    else if (seconds < 3600)
        buffer_format(out, "%" PRIu64 " min %" PRIu64 " s", seconds / 60, seconds % 60);
    else
        buffer_format(out, "%" PRIu64 " h %" PRIu64 " min", seconds / 3600, seconds / 60 % 60);
}

void wording_add_bytes(struct buffer *out, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= (double)KIB && unit + 1 < ARRAY_LENGTH(units); unit++)
        amount /= (double)KIB;
    buffer_format(out, "%.*f %s", unit && amount < 100 ? 1 : 0, amount, units[unit]);
}

void wording_add_amount(struct buffer *out, struct view view, uint64_t amount)
{
    buffer_add_string(out, view.is_estimate ? "an estimated " : "");
    if (view_unit(view) == UNIT_BYTES)
        wording_add_bytes(out, amount);
    else
        wording_add_count(out, amount);
    if (view_unit(view) == UNIT_SAMPLES)
        buffer_add_string(out, amount == 1 ? " sample" : " samples");
    if (view.weighs_counts)
        buffer_add_string(out, amount == 1 ? " allocation" : " allocations");
    buffer_format(out, " %s%s", view.event && view_unit(view) == UNIT_BYTES ? "of " : "",
                  view_meaning(view));
}

void wording_add_counted(struct buffer *out, struct view view)
{
    if (!view.event)
        buffer_format(out, "%s ", view_unit_name(view));
    buffer_add_string(out, view_meaning(view));
}

static void add_signal(struct buffer *out, int64_t number)
{
    const char *name = number > 0 && number < NSIG ? sigabbrev_np((int)number) : NULL;
    if (name)
        buffer_format(out, "SIG%s", name);
    else if (number == NOT_MEASURED)
        buffer_add_string(out, "a signal");
    else
        buffer_format(out, "signal %" PRId64, number);
}

void wording_add_outcome(struct buffer *out, const struct outcome *outcome)
{
    if (strcmp(outcome->kind, "exited") == 0) {
        buffer_add_string(out, "exited");
        if (outcome->exit_code != NOT_MEASURED)
            buffer_format(out, " with status %" PRId64, outcome->exit_code);
    } else if (strcmp(outcome->kind, "signaled") == 0) {
        buffer_add_string(out, "killed by ");
        add_signal(out, outcome->signal);
    } else if (strcmp(outcome->kind, OUTCOME_OOM_KILLED) == 0) {
        buffer_add_string(out, "killed for lack of memory");
    } else if (strcmp(outcome->kind, "running") == 0) {
        buffer_add_string(out, outcome->is_growing ? "still running, and being recorded"
                                                   : "still running when sampling stopped");
    } else if (strcmp(outcome->kind, "returned") == 0) {
        buffer_add_string(out, "the profiled code returned");
    } else if (strcmp(outcome->kind, "raised") == 0) {
        buffer_add_string(out, "the profiled code raised an exception");
    } else if (strcmp(outcome->kind, "cut_short") == 0) {
        buffer_add_string(out, "unknown: the recording was cut short");
    } else {
        buffer_add_string(out, outcome->kind);
    }
    if (outcome->who)
        buffer_format(out, " (%s)", outcome->who);
}

void wording_add_samples(struct buffer *out, const struct summary *summary)
{
    wording_add_count(out, summary->kept);
    buffer_add_string(out, " kept, ");
    wording_add_count(out, summary_lost(summary));
    buffer_add_string(out, " lost");
    const char *separator = " (";
    VECTOR_EACH (loss, &summary->losses) {
        if (!loss->count)
            continue;
        buffer_add_string(out, separator);
        wording_add_count(out, loss->count);
        buffer_format(out, " %s", loss->reason);
        separator = ", ";
    }
    if (summary_lost(summary))
        buffer_add_byte(out, ')');
}

void wording_add_overview(struct buffer *out, const struct summary *summary, struct view view,
                          uint64_t amount)
{
    bool is_ours = strcmp(summary->outcome.kind, OUTCOME_UNKNOWN) != 0;
    wording_add_amount(out, view, amount);
    if (is_ours) {
        buffer_add_string(out, " · ");
        wording_add_count(out, summary_lost(summary));
        buffer_add_string(out, " lost");
    }
    if (is_ours || summary->duration) {
        buffer_add_string(out, " · ");
        wording_add_duration(out, summary->duration);
    }
    if (is_ours) {
        buffer_add_string(out, " · ");
        wording_add_outcome(out, &summary->outcome);
    }
}
