#include "formats/import/draft.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define TABLES_LIMIT (1024 * MIB)
#define FRAMES_SEEN_LIMIT ((uint64_t)1000 * 1000 * 1000)

/* Its text fills the items that follow it, so that a look-up misses the cache once less. */
struct spelling {
    uint32_t length;
    frame_id frame;
};

void draft_init(struct draft *draft, struct tables *tables, const char *name,
                struct buffer *warnings, struct error *error)
{
    *draft = (struct draft){
        .tables = tables,
        .name = name,
        .warnings = warnings,
        .error = error,
        .view = "cpu",
        .size_before = tables_size(tables),
    };
}

void draft_deinit(struct draft *draft)
{
    VECTOR_DEINIT(&draft->samples);
    VECTOR_DEINIT(&draft->notes);
    VECTOR_DEINIT(&draft->spellings);
    buffer_deinit(&draft->first_fault);
    map_deinit(&draft->spelling_index);
}

void draft_warn(struct draft *draft, const char *part, uint64_t number, const char *fault)
{
    if (!draft->malformed++)
        buffer_format(&draft->first_fault, "%s %" PRIu64 " %s", part, number, fault);
    if (draft->warnings && draft->malformed <= DRAFT_WARNING_LIMIT)
        buffer_format(draft->warnings, "%s: %s %" PRIu64 " %s, and is left out\n", draft->name,
                      part, number, fault);
}

void draft_note(struct draft *draft, const char *text)
{
    VECTOR_PUSH(&draft->notes, tables_add_string(draft->tables, text));
    if (draft->warnings)
        buffer_format(draft->warnings, "%s: %s\n", draft->name, text);
}

bool draft_check_count(struct draft *draft, size_t count, const char *what)
{
    return count <= DRAFT_ITEM_LIMIT ||
           error_set(draft->error, "it has more %s than the limit of %d; split it", what,
                     DRAFT_ITEM_LIMIT);
}

bool draft_check_stack(struct draft *draft, size_t depth, const char *part, uint64_t number)
{
    if (depth > DRAFT_DEPTH_LIMIT)
        return error_set(draft->error,
                         "%s %" PRIu64 " has a stack deeper than the limit of %d frames; remove it",
                         part, number, DRAFT_DEPTH_LIMIT);
    draft->frames_seen += depth;
    if (draft->frames_seen > FRAMES_SEEN_LIMIT)
        return error_set(draft->error,
                         "its stacks have more frames than the limit of %" PRIu64 "; split it",
                         FRAMES_SEEN_LIMIT);
    if (tables_size(draft->tables) + draft->spellings.count * sizeof(struct spelling) >
        draft->size_before + TABLES_LIMIT)
        return error_set(draft->error,
                         "its distinct names and stacks take more than the limit of %zu MiB; "
                         "split it",
                         TABLES_LIMIT / MIB);
    return true;
}

bool draft_add(struct draft *draft, struct sample sample)
{
    VECTOR_PUSH(&draft->samples, sample);
    return draft_check_count(draft, draft->samples.count, "samples");
}

frame_id *draft_recall(struct draft *draft, const char *text, size_t length)
{
    uint64_t key = XXH3_64bits(text, length);
    for (uint32_t number; (number = map_get(&draft->spelling_index, key)); key++) {
        struct spelling *known = &draft->spellings.items[number - 1];
        if (known->length == length && memcmp(known + 1, text, length) == 0)
            return &known->frame;
    }
    size_t index = draft->spellings.count;
    VECTOR_EXTEND(&draft->spellings, index + 2 + length / sizeof(struct spelling));
    struct spelling *new = &draft->spellings.items[index];
    new->length = (uint32_t)length;
    memcpy(new + 1, text, length);
    map_set(&draft->spelling_index, key, (uint32_t)index + 1);
    return &new->frame;
}

static uint64_t common_divisor(uint64_t one, uint64_t other)
{
    while (other) {
        uint64_t rest = one % other;
        one = other;
        other = rest;
    }
    return one;
}

static bool has_time(const struct sample *sample)
{
    return sample->metric == METRIC_TIME && sample->weight;
}

static bool counts_tell_time(const struct draft *draft)
{
    double count = 0;
    double weight = 0;
    VECTOR_EACH (sample, &draft->samples) {
        if (has_time(sample) && !sample->count)
            return false;
        count += has_time(sample) ? (double)sample->count : 0;
        weight += has_time(sample) ? (double)sample->weight : 0;
    }
    double interval = weight / fmax(count, 1);
    VECTOR_EACH (sample, &draft->samples) {
        double expected = interval * (double)sample->count;
        /* The count of a sum may have been rounded. */
        double slack = expected / 100 + (draft->timed ? 0 : interval);
        if (has_time(sample) && fabs((double)sample->weight - expected) > slack)
            return false;
    }
    return true;
}

/* Every sample counts at least once, which must not add more than a thousandth to the whole. */
static bool is_fine_enough(const struct draft *draft, uint64_t unit)
{
    double total = 0;
    double added = 0;
    VECTOR_EACH (sample, &draft->samples) {
        if (!has_time(sample))
            continue;
        total += (double)sample->weight;
        added += (double)(unit - MIN(sample->weight, unit));
    }
    return added <= total / 1000;
}

/* Weights such as 10 ms and 33.333333 ms have only a nanosecond in common, which is nobody's rate.
 */
static uint64_t choose_unit(const struct draft *draft)
{
    uint64_t divisor = 0;
    uint64_t unit = UINT64_MAX;
    VECTOR_EACH (sample, &draft->samples) {
        if (!has_time(sample))
            continue;
        divisor = common_divisor(sample->weight, divisor);
        unit = MIN(unit, sample->weight);
    }
    if (divisor >= MILLISECOND || (divisor == unit && unit >= 10 * MICROSECOND))
        return divisor;
    /* The weights of a few sums are too coarse a measure of one another. */
    if (!draft->timed || draft->samples.count < 100)
        unit = MAX(MIN(unit / 100, MILLISECOND), divisor);
    for (uint64_t longer = MILLISECOND; longer > unit; longer /= 10)
        if (is_fine_enough(draft, longer))
            return longer;
    return unit;
}

/*
 * What rounding takes from a sample goes to the next of its stack. Each stack starts with another
 * remainder, so that many rare ones add up right too.
 */
static void count_by_weight(struct draft *draft)
{
    uint64_t unit = draft->interval = choose_unit(draft);
    /* By stack: one more than the remainder. */
    SCOPED_FREE uint64_t *rests = heap_allocate(draft->tables->stacks.count, sizeof *rests);
    for (size_t i = 0; i < draft->samples.count; i++) {
        struct sample *sample = &draft->samples.items[i];
        if (!has_time(sample))
            continue;
        uint64_t *rest = &rests[sample->stack];
        uint64_t carried = *rest ? *rest - 1 : XXH3_64bits(&i, sizeof i) % unit;
        carried += sample->weight % unit;
        sample->count = MAX(sample->weight / unit + carried / unit, 1);
        *rest = carried % unit + 1;
        sample->duration = draft->timed ? sample->weight - sample->weight / sample->count : 0;
    }
}

static bool refuse_total(struct draft *draft)
{
    return error_set(draft->error, "its counts add up to more than the limit of 2^53, or its "
                                   "weights to more than 2^62; scale them down");
}

static bool complete_samples(struct draft *draft)
{
    if (!counts_tell_time(draft))
        count_by_weight(draft);
    uint64_t count = 0;
    uint64_t first_time = UINT64_MAX;
    VECTOR_EACH (sample, &draft->samples) {
        if (sample->count > DRAFT_COUNT_LIMIT - count)
            return refuse_total(draft);
        count += sample->count;
        first_time = MIN(first_time, sample->time);
    }
    /* Counts too large to be samples are nanoseconds or the like already. */
    uint64_t interval = draft->interval ? draft->interval : DRAFT_NOMINAL_INTERVAL;
    if (count > DRAFT_WEIGHT_LIMIT / interval)
        interval = 1;
    uint64_t weight = 0;
    VECTOR_EACH (sample, &draft->samples) {
        sample->time -= first_time;
        if (!sample->weight)
            sample->weight = sample->count * interval;
        if (sample->weight > DRAFT_WEIGHT_LIMIT - weight)
            return refuse_total(draft);
        weight += sample->weight;
        if (!draft->timed || sample->count > 1)
            sample->flags |= SAMPLE_SUMMED;
        if (draft->timed && sample->metric == METRIC_TIME)
            draft->duration = MAX(draft->duration, sample->time + sample->weight);
    }
    return true;
}

static void send_event(const struct draft *draft, struct sink sink, const char *kind,
                       struct event event)
{
    event.kind = tables_add_string(draft->tables, kind);
    if (sink.event)
        sink.event(sink.context, &event);
}

struct owners {
    VECTOR(labels_id) all;
};

static void owners_deinit(struct owners *owners)
{
    VECTOR_DEINIT(&owners->all);
}

/* A pprof file of a merge has each sample's recording. The one without a name must come first. */
static void find_recordings(const struct draft *draft, struct owners *recordings)
{
    SCOPED(map_deinit) struct map seen = {0};
    SCOPED(map_deinit) struct map listed = {0};
    VECTOR_EACH (sample, &draft->samples) {
        if (map_get(&seen, sample->labels))
            continue;
        map_set(&seen, sample->labels, 1);
        const char *name = tables_label(draft->tables, sample->labels, LABEL_RECORDING);
        labels_id own = name ? tables_add_label(draft->tables, 0, LABEL_RECORDING, name) : 0;
        if (map_get(&listed, own))
            continue;
        map_set(&listed, own, 1);
        VECTOR_PUSH(&recordings->all, own);
        if (!own) {
            recordings->all.items[recordings->all.count - 1] = recordings->all.items[0];
            recordings->all.items[0] = 0;
        }
    }
    if (!recordings->all.count)
        VECTOR_PUSH(&recordings->all, 0);
}

static void send_start(const struct draft *draft, const char *kind, labels_id owner,
                       struct sink sink)
{
    struct tables *tables = draft->tables;
    SCOPED_FREE char *engine = heap_format("imported %s", kind);
    labels_id facts = tables_add_label(tables, 0, "engine", engine);
    facts = tables_add_label(tables, facts, "title",
                             draft->title ? draft->title : text_base_name(draft->name));
    facts = tables_add_label(tables, facts, "view", draft->view);
    facts = tables_add_number_label(tables, facts, "waiting", !draft->omits_waiting);
    if (draft->unix_time)
        facts = tables_add_number_label(tables, facts, "unix_ns", (int64_t)draft->unix_time);
    if (draft->interval) {
        SCOPED_FREE char *rate = heap_format("%.12g", (double)SECOND / (double)draft->interval);
        facts = tables_add_label(tables, facts, "rate", rate);
    }
    send_event(draft, sink, EVENT_START, (struct event){.labels = owner, .attributes = facts});
}

static void send_processes(const struct draft *draft, struct sink sink)
{
    static const char *const keys[] = {LABEL_RECORDING, LABEL_HOST, LABEL_PID, LABEL_PROCESS};
    struct tables *tables = draft->tables;
    SCOPED(map_deinit) struct map seen = {0};
    SCOPED(map_deinit) struct map sent = {0};
    VECTOR_EACH (sample, &draft->samples) {
        if (map_get(&seen, sample->labels))
            continue;
        map_set(&seen, sample->labels, 1);
        int64_t pid = tables_number_label(tables, sample->labels, LABEL_PID, -1);
        const char *name = tables_label(tables, sample->labels, LABEL_RECORDING);
        uint64_t key = map_key(name ? tables_add_string(tables, name) : 0, (uint32_t)pid);
        if (pid < 0 || map_get(&sent, key))
            continue;
        map_set(&sent, key, 1);
        labels_id labels = 0;
        for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
            const char *value = tables_label(tables, sample->labels, keys[i]);
            labels = value ? tables_add_label(tables, labels, keys[i], value) : labels;
        }
        send_event(draft, sink, EVENT_PROCESS, (struct event){.labels = labels});
    }
}

static void send_note(const struct draft *draft, labels_id owner, struct sink sink,
                      const char *text)
{
    SCOPED_FREE char *sentence = heap_format("In %s, %s.", text_base_name(draft->name), text);
    labels_id facts = tables_add_label(draft->tables, 0, "kind", "import");
    facts = tables_add_label(draft->tables, facts, "text", sentence);
    send_event(draft, sink, EVENT_NOTE, (struct event){.labels = owner, .attributes = facts});
}

static void send_notes(const struct draft *draft, labels_id owner, struct sink sink)
{
    VECTOR_EACH (note, &draft->notes)
        send_note(draft, owner, sink, tables_string(draft->tables, *note));
    if (!draft->malformed)
        return;
    SCOPED_FREE char *text =
        heap_format("%" PRIu64 " malformed %s left out: %s%s", draft->malformed,
                    draft->malformed > 1 ? "parts were" : "part was",
                    buffer_string(&draft->first_fault), draft->malformed > 1 ? ", and so on" : "");
    send_note(draft, owner, sink, text);
    if (draft->warnings && draft->malformed > DRAFT_WARNING_LIMIT)
        buffer_format(draft->warnings, "%s: %" PRIu64 " more are malformed, and are left out\n",
                      draft->name, draft->malformed - DRAFT_WARNING_LIMIT);
}

/* A record's count has 32 bits. */
static void send_sample(struct sample rest, struct sink sink)
{
    while (rest.count > UINT32_MAX) {
        struct sample part = rest;
        part.count = UINT32_MAX;
        part.weight = rest.weight / rest.count * part.count;
        if (rest.duration) {
            part.duration = part.weight - part.weight / part.count;
            rest.time += part.weight;
            rest.duration -= part.weight;
        }
        rest.count -= part.count;
        rest.weight -= part.weight;
        sink.sample(sink.context, &part);
    }
    sink.sample(sink.context, &rest);
}

bool draft_send(struct draft *draft, const char *kind, struct sink sink)
{
    if (!complete_samples(draft))
        return false;
    SCOPED(owners_deinit) struct owners recordings = {0};
    find_recordings(draft, &recordings);
    VECTOR_EACH (owner, &recordings.all)
        send_start(draft, kind, *owner, sink);
    send_processes(draft, sink);
    for (size_t i = 0; sink.sample && i < draft->samples.count; i++)
        send_sample(draft->samples.items[i], sink);
    send_notes(draft, recordings.all.items[0], sink);
    labels_id outcome = tables_add_label(draft->tables, 0, "kind", OUTCOME_UNKNOWN);
    VECTOR_EACH (owner, &recordings.all)
        send_event(draft, sink, EVENT_OUTCOME,
                   (struct event){MIN(draft->duration, INT64_MAX), *owner, outcome});
    return true;
}
