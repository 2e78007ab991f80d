#include "formats/memory_report.h"

#include "base/clock.h"
#include "base/scope.h"
#include "formats/frame_text.h"
#include "formats/verdict.h"
#include "formats/wording.h"

enum {
    SHOWN_OF_A_KIND = 8, /* A merge of many workers has much the same for each. */
    FEWEST_THROTTLED_PERIODS = 3,
};

struct finder {
    struct aggregate *aggregate;
    struct buffer text;
    size_t urgent; /* How many findings have been put before the others. */
};

static void finder_deinit(struct finder *finder)
{
    buffer_deinit(&finder->text);
}

static const char *keep(struct finder *finder, struct buffer *text)
{
    struct tables *tables = &finder->aggregate->tables;
    const char *kept = tables_string(tables, tables_add_string(tables, buffer_string(text)));
    buffer_truncate(text, 0);
    return kept;
}

/* Begins a finding's text, in a merge with whose it is. Returns the labels that say the same. */
static labels_id begin(struct finder *finder, size_t part)
{
    const struct parts *parts = &finder->aggregate->summary.parts;
    struct tables *tables = &finder->aggregate->tables;
    const char *name = tables_label(tables, parts->all.items[part].labels, parts->key);
    if (parts->all.count == 1 || !name)
        return 0;
    buffer_format(&finder->text, "%s %s: ", parts->key, name);
    return tables_add_label(tables, 0, parts->key, name);
}

static struct finding *add(struct finder *finder, const char *kind, labels_id labels,
                           bool is_urgent)
{
    struct summary *summary = &finder->aggregate->summary;
    VECTOR_PUSH(&summary->findings, (struct finding){0});
    size_t index = is_urgent ? finder->urgent++ : summary->findings.count - 1;
    struct finding *place = &summary->findings.items[index];
    memmove(place + 1, place, (summary->findings.count - 1 - index) * sizeof *place);
    *place = (struct finding){kind, keep(finder, &finder->text), labels};
    return place;
}

static void add_bytes(struct buffer *out, const char *before, double bytes)
{
    buffer_add_string(out, before);
    wording_add_bytes(out, (uint64_t)bytes);
}

static void add_case(struct finder *finder, struct oom_case it, bool is_kill, bool has_details)
{
    struct aggregate *aggregate = finder->aggregate;
    uint32_t part = summary_part(&aggregate->summary, &aggregate->tables, it.labels);
    it.time -= MIN(it.time, aggregate->summary.parts.all.items[part].start);
    labels_id labels = begin(finder, part);
    verdict_add(&finder->text, &it, is_kill);
    struct finding *finding = add(finder, is_kill ? "oom_kill" : "memory_low", labels, true);
    if (!has_details)
        return;
    verdict_add_details(&finder->text, &it);
    finding->details = keep(finder, &finder->text);
    finding->stack = oom_case_stack(&it);
}

static void add_kills(struct finder *finder)
{
    const struct memory_summary *memory = &finder->aggregate->summary.memory;
    for (size_t i = 0; i < MIN(memory->kills.count, SHOWN_OF_A_KIND); i++)
        add_case(finder, memory->kills.items[i], true, i == 0);
    if (memory->kills.count <= SHOWN_OF_A_KIND)
        return;
    buffer_format(&finder->text, "There were %zu OOM kills in all; `-f json` lists them.",
                  memory->kills.count);
    add(finder, "oom_kill", 0, true);
}

/* A shortage matters only where we do not know that the job got through it. */
static void add_shortages(struct finder *finder)
{
    const struct summary *summary = &finder->aggregate->summary;
    size_t shown = 0;
    for (size_t i = 0; i < summary->memory.parts.count && shown < SHOWN_OF_A_KIND; i++) {
        const struct part_memory *own = summary->memory.parts.items[i];
        const struct outcome *outcome = &summary->parts.all.items[i].outcome;
        if (!own || !own->shortage.kind ||
            (strcmp(outcome->kind, "cut_short") != 0 && strcmp(outcome->kind, "running") != 0 &&
             !outcome_is_of_code(outcome)))
            continue;
        struct oom_case it = oom_case_read(&finder->aggregate->tables, &own->shortage);
        if (!it.has_eased)
            add_case(finder, it, false, !shown++);
    }
}

static bool had_kill(struct finder *finder, size_t part)
{
    struct aggregate *aggregate = finder->aggregate;
    VECTOR_EACH (kill, &aggregate->summary.memory.kills)
        if (summary_part(&aggregate->summary, &aggregate->tables, kill->labels) == part)
            return true;
    return false;
}

struct trends {
    struct aggregate *aggregate;
    size_t count;
    struct part_trend {
        size_t part;
        struct memory_trend trend;
        struct map kibibytes; /* By frame. */
        frame_id most;
        uint64_t total, imported;
    } all[SHOWN_OF_A_KIND];
};

/* The innermost frame of a language with names of the user's, or else the leaf. */
static frame_id charged_frame(const struct tables *tables, stack_id leaf)
{
    for (stack_id node = leaf; node; node = tables->stacks.items[node].parent)
        if (frame_is_interpreted(&tables->frames.items[tables->stacks.items[node].frame]))
            return tables->stacks.items[node].frame;
    return tables->stacks.items[leaf].frame;
}

static bool is_in_import(const struct tables *tables, stack_id stack)
{
    for (; stack; stack = tables->stacks.items[stack].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[stack].frame];
        if (strcmp(tables_string(tables, frame->name), "_find_and_load") == 0)
            return true;
    }
    return false;
}

static void count_growth(void *context, const struct sample *sample)
{
    struct trends *trends = context;
    const struct tables *tables = &trends->aggregate->tables;
    if (sample->metric != METRIC_GROWTH)
        return;
    size_t part = summary_part(&trends->aggregate->summary, tables, sample->labels);
    const struct frame *leaf = &tables->frames.items[tables->stacks.items[sample->stack].frame];
    for (struct part_trend *own = trends->all; own < trends->all + trends->count; own++) {
        if (own->part != part || sample->time < own->trend.from)
            continue;
        own->total += sample->weight / KIB;
        own->imported += is_in_import(tables, sample->stack) ? sample->weight / KIB : 0;
        if (strcmp(tables_string(tables, leaf->name), MARKER_UNATTRIBUTED) == 0)
            continue;
        frame_id frame = charged_frame(tables, sample->stack);
        uint64_t sum = map_get(&own->kibibytes, frame) + sample->weight / KIB;
        map_set(&own->kibibytes, frame, (uint32_t)MIN(MAX(sum, 1), UINT32_MAX));
        if (sum > map_get(&own->kibibytes, own->most))
            own->most = frame;
    }
}

static void add_trend(struct finder *finder, const struct part_trend *own)
{
    struct buffer *text = &finder->text;
    const struct memory_trend *trend = &own->trend;
    int64_t limit = finder->aggregate->summary.memory.parts.items[own->part]->limit;
    labels_id labels = begin(finder, own->part);
    add_bytes(text, "Memory grew steadily, by ", trend->rate * (trend->rate < MIB ? 60 : 1));
    buffer_format(text, " a %s over the last ", trend->rate < MIB ? "minute" : "second");
    wording_add_duration(text, trend->to - trend->from);
    add_bytes(text, ", to ", (double)trend->reached);
    frame_id place = map_get(&own->kibibytes, own->most) > own->total / 2 ? own->most : 0;
    if (place) {
        buffer_add_string(text, ", mostly in ");
        frame_text_add(text, &finder->aggregate->tables, place, LINES_EXACT, false);
    }
    if (limit > trend->reached) {
        double seconds = (double)(limit - trend->reached) / trend->rate;
        buffer_add_string(text, ". At that rate ");
        wording_add_duration(text, (uint64_t)MIN(seconds * (double)SECOND, 0x1p63));
        add_bytes(text, " would be left to the ", (double)limit);
        buffer_add_string(text, " limit");
    }
    buffer_add_byte(text, '.');
    add(finder, "memory_growth", labels, false)->function = place;
}

static bool add_trends(struct finder *finder, struct recording *recording, struct error *error)
{
    const struct summary *summary = &finder->aggregate->summary;
    struct trends trends = {finder->aggregate};
    for (size_t i = 0; i < summary->memory.parts.count && trends.count < SHOWN_OF_A_KIND; i++) {
        const struct part_memory *own = summary->memory.parts.items[i];
        struct memory_trend trend;
        if (own && memory_find_trend(&own->course, summary->parts.all.items[i].end, &trend) &&
            !had_kill(finder, i))
            trends.all[trends.count++] = (struct part_trend){i, trend};
    }
    bool is_read =
        !trends.count || recording_replay(recording, (struct sink){&trends, count_growth}, error);
    for (size_t i = 0; i < trends.count; i++) {
        /* Imports come to an end. */
        if (trends.all[i].imported <= trends.all[i].total / 2)
            add_trend(finder, &trends.all[i]);
        map_deinit(&trends.all[i].kibibytes);
    }
    return is_read;
}

static void add_throttling(struct finder *finder)
{
    const struct tables *tables = &finder->aggregate->tables;
    const struct memory_summary *memory = &finder->aggregate->summary.memory;
    struct buffer *text = &finder->text;
    size_t shown = 0;
    for (size_t i = 0; i < memory->parts.count && shown < SHOWN_OF_A_KIND; i++) {
        labels_id facts =
            memory->parts.items[i] ? memory->parts.items[i]->throttling.attributes : 0;
        int64_t periods = tables_number_label(tables, facts, "periods", 0);
        int64_t throttled = tables_number_label(tables, facts, "throttled_periods", 0);
        int64_t period = tables_number_label(tables, facts, "period_ns", 0);
        if (throttled < FEWEST_THROTTLED_PERIODS || throttled < periods / 10 ||
            throttled > periods || period <= 0)
            continue;
        labels_id labels = begin(finder, i);
        double cpus = (double)tables_number_label(tables, facts, "quota_ns", 0) / (double)period;
        buffer_format(text,
                      "The limit of %.3g CPU%s throttled the job in %.0f%% of the periods in "
                      "which it ran, and kept its threads waiting for ",
                      cpus, cpus > 1 ? "s" : "", 100 * (double)throttled / (double)periods);
        wording_add_duration(
            text, (uint64_t)MAX(tables_number_label(tables, facts, "throttled_ns", 0), 0));
        buffer_add_string(text, ". Raise the CPU limit, or run fewer threads at once.");
        add(finder, "cpu_throttling", labels, false)->is_about_waiting = true;
        shown++;
    }
}

bool memory_report_add_findings(struct recording *recording, struct error *error)
{
    SCOPED(finder_deinit) struct finder finder = {&recording->aggregate};
    add_kills(&finder);
    add_shortages(&finder);
    add_throttling(&finder);
    return add_trends(&finder, recording, error);
}

/* Only a job that has got to its end has shown what it needs. */
static bool is_whole(const struct summary *summary)
{
    VECTOR_EACH (outcome, &summary->parts.outcomes)
        if (strcmp(outcome->kind, "exited") != 0 && strcmp(outcome->kind, "running") != 0 &&
            !outcome_is_of_code(outcome))
            return false;
    return !summary->memory.kills.count;
}

int64_t memory_report_suggested_limit(const struct summary *summary)
{
    const struct part_memory *largest = memory_summary_largest(&summary->memory);
    if (!largest || !is_whole(summary))
        return NOT_MEASURED;
    return memory_suggested_limit(largest->peaks[MEMORY_HELD] +
                                  MAX(largest->peaks[MEMORY_SWAP], 0));
}

void memory_report_add_peak(struct buffer *out, const struct summary *summary)
{
    const struct part_memory *largest = memory_summary_largest(&summary->memory);
    if (!largest)
        return;
    add_bytes(out, "peak ", (double)largest->peaks[MEMORY_HELD]);
    if (summary->parts.all.count > 1)
        buffer_add_string(out, " in the largest recording");
    if (largest->peaks[MEMORY_CACHE] > largest->peaks[MEMORY_HELD] / 4)
        buffer_add_string(out, " without page cache");
    if (largest->limit > 0)
        add_bytes(out, ", limit ", (double)largest->limit);
    int64_t suggested = memory_report_suggested_limit(summary);
    if (suggested > 0)
        add_bytes(out, "; suggested limit ", (double)suggested);
    if (suggested > 0 && strcmp(summary->outcome.kind, "running") == 0)
        buffer_add_string(out, " so far");
}
