#include "profile/digest.h"

#include <errno.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "profile/digest_parts.h"
#include "profile/excerpt.h"
#include "profile/slr_reader.h"
#include "profile/slr_writer.h"

#define NAME "the recording"

enum {
    FEWEST_EVENTS = 8 /* Of each kind. */
};

/* How much is kept. */
struct detail {
    size_t steps;
    bool has_source;
    double least; /* The share below which things are folded, or 0. */
};

struct heap_change {
    uint64_t time;
    uint64_t bytes; /* Of either sign. A job can claim enough to make sums wrap. */
};

struct gathering {
    struct digest digest;
    VECTOR(struct heap_change) changes;
    struct map change_index, event_index, loss_index;
    labels_id own_labels;
    bool was_folded;
};

static void gathering_deinit(struct gathering *gathering)
{
    tables_deinit(&gathering->digest.tables);
    digest_totals_deinit(&gathering->digest.totals);
    VECTOR_DEINIT(&gathering->digest.counters);
    VECTOR_DEINIT(&gathering->digest.events);
    VECTOR_DEINIT(&gathering->changes);
    map_deinit(&gathering->change_index);
    map_deinit(&gathering->event_index);
    map_deinit(&gathering->loss_index);
}

static void survey_sample(void *context, const struct sample *sample)
{
    struct gathering *gathering = context;
    uint64_t time = sample->time + sample->duration;
    if (digest_is_allocation(sample))
        gathering->digest.heap_end = MAX(gathering->digest.heap_end, time);
    bool frees = sample->metric == METRIC_FREED;
    if (!(frees || sample->metric == METRIC_ALLOCATED) || sample->flags & SAMPLE_BRIEF)
        return;
    if (!map_get(&gathering->change_index, time)) {
        VECTOR_PUSH(&gathering->changes, (struct heap_change){time, 0});
        map_set(&gathering->change_index, time, (uint32_t)gathering->changes.count);
    }
    gathering->changes.items[map_get(&gathering->change_index, time) - 1].bytes +=
        frees ? -sample->weight : sample->weight;
}

static int compare_changes(const void *one, const void *other)
{
    uint64_t left = ((const struct heap_change *)one)->time;
    uint64_t right = ((const struct heap_change *)other)->time;
    return (left > right) - (left < right);
}

static void find_heap_peak(struct gathering *gathering)
{
    if (gathering->changes.count)
        qsort(gathering->changes.items, gathering->changes.count, sizeof(struct heap_change),
              compare_changes);
    int64_t alive = 0;
    int64_t most = 0;
    VECTOR_EACH (change, &gathering->changes) {
        alive = (int64_t)((uint64_t)alive + change->bytes);
        if (alive > most)
            gathering->digest.heap_peak = change->time;
        most = MAX(most, alive);
    }
    VECTOR_DEINIT(&gathering->changes);
    map_deinit(&gathering->change_index);
}

static uint64_t heap_step(const struct digest *digest, uint64_t time)
{
    return time <= digest->heap_peak ? digest->heap_peak : digest->heap_end;
}

static void gather_sample(void *context, const struct sample *given)
{
    struct digest *digest = &((struct gathering *)context)->digest;
    struct sample sample = *given;
    digest->end = MAX(digest->end, sample.time + sample.duration);
    if (digest_is_allocation(&sample)) {
        sample.time = heap_step(digest, given->time);
        sample.duration = heap_step(digest, given->time + given->duration) - sample.time;
    } else {
        sample.flags |= SAMPLE_SUMMED;
    }
    digest_totals_add(&digest->totals, &sample);
}

static void gather_counter(void *context, const struct counter *counter)
{
    struct gathering *gathering = context;
    struct digest *digest = &gathering->digest;
    digest->end = MAX(digest->end, counter->time);
    const char *name = tables_string(&digest->tables, counter->name);
    if (strcmp(name, COUNTER_ALIVE) == 0)
        return;
    uint64_t key = map_key(counter->labels, counter->name);
    uint32_t number = map_get(&gathering->loss_index, key);
    if (number) {
        int64_t *sum = &digest->counters.items[number - 1].value;
        *sum = (int64_t)((uint64_t)*sum + (uint64_t)counter->value);
        digest->counters.items[number - 1].time = counter->time;
        return;
    }
    VECTOR_PUSH(&digest->counters, *counter);
    if (text_starts_with(name, COUNTER_LOST_PREFIX))
        map_set(&gathering->loss_index, key, (uint32_t)digest->counters.count);
}

static void gather_event(void *context, const struct event *event)
{
    struct gathering *gathering = context;
    struct digest *digest = &gathering->digest;
    digest->end = MAX(digest->end, event->time);
    const char *kind = tables_string(&digest->tables, event->kind);
    const char *about = tables_label(&digest->tables, event->attributes, "kind");
    if (strcmp(kind, EVENT_NOTE) == 0 && about && strcmp(about, NOTE_COMPACTED) == 0) {
        gathering->was_folded |= tables_label(&digest->tables, event->attributes, "folded") != NULL;
        return;
    }
    if (strcmp(kind, EVENT_START) == 0)
        gathering->own_labels = event->labels;

    /* Segments repeat some, and of others only the last counts. */
    bool is_replaced = strcmp(kind, EVENT_MEMORY_LOW) == 0 || strcmp(kind, EVENT_THROTTLING) == 0;
    bool is_timeless = is_replaced || strcmp(kind, EVENT_ALLOCATIONS) == 0;
    uint64_t fields[] = {event->kind, event->labels, is_replaced ? 0 : event->attributes,
                         is_timeless ? 0 : event->time};
    uint64_t key = XXH3_64bits(fields, sizeof fields);
    uint32_t number = map_get(&gathering->event_index, key);
    if (number && is_replaced)
        digest->events.items[number - 1].kind = 0;
    else if (number)
        return;
    VECTOR_PUSH(&digest->events, *event);
    map_set(&gathering->event_index, key, (uint32_t)digest->events.count);
}

static bool read_sources(const struct digest_source *sources, size_t count, struct tables *tables,
                         struct sink sink, struct error *error)
{
    for (const struct digest_source *source = sources; source < sources + count; source++) {
        if (source->start >= source->end)
            continue;
        struct slr_progress progress = {.start = source->start, .limit = source->end};
        if (lseek(source->descriptor, 0, SEEK_SET) != 0)
            return error_set_errno(error, errno, "cannot read " NAME);
        if (!slr_read(source->descriptor, NAME, tables, sink, &progress, error))
            return false;
        if (progress.bytes_read != source->end)
            return error_set(error, "cannot read " NAME ": something else has changed it");
    }
    return true;
}

static bool is_about_process(const char *kind)
{
    return strcmp(kind, EVENT_PROCESS) == 0 || strcmp(kind, EVENT_PROCESS_END) == 0 ||
           strcmp(kind, EVENT_ALLOCATIONS) == 0;
}

/* When things are folded, only the latest of each other kind stay. */
static void send_events(const struct digest_folder *folder, struct detail detail, struct sink sink)
{
    const struct digest *digest = folder->digest;
    SCOPED(map_deinit) struct map left = {0}; /* By kind: one more than are yet to come. */
    VECTOR_EACH (event, &digest->events)
        map_set(&left, event->kind, MAX(map_get(&left, event->kind), 1) + 1);
    VECTOR_EACH (event, &digest->events) {
        uint32_t place = map_get(&left, event->kind) - 1;
        map_set(&left, event->kind, place);
        const char *kind = tables_string(&digest->tables, event->kind);
        bool dropped = !event->kind;
        if (is_about_process(kind))
            dropped = digest_drops(folder, detail.least, event->labels);
        else if (strcmp(kind, EVENT_SOURCE) == 0)
            dropped = !detail.has_source;
        else if (strcmp(kind, EVENT_NOTE) != 0)
            dropped |= place > FEWEST_EVENTS && place * detail.least > 1;
        if (!dropped)
            sink.event(sink.context, event);
    }
}

static void send_note(struct gathering *gathering, struct detail detail, struct sink sink)
{
    struct tables *tables = &gathering->digest.tables;
    bool folded = gathering->was_folded || detail.least > 0;
    SCOPED_FREE char *text = heap_format(
        "To stay within --max-size, the first %.1f s are kept as totals, with no order in time%s.",
        clock_seconds(gathering->digest.end),
        folded ? "; the totals did not fit either, so their rarest stacks, threads and processes "
                 "are counted as " MARKER_COMPACTED
               : "");
    labels_id attributes = tables_add_label(tables, 0, "kind", NOTE_COMPACTED);
    if (folded)
        attributes = tables_add_number_label(tables, attributes, "folded", 1);
    struct event note = {gathering->digest.end, gathering->own_labels,
                         tables_add_label(tables, attributes, "text", text),
                         tables_add_string(tables, EVENT_NOTE)};
    sink.event(sink.context, &note);
}

static int compare_samples(const void *one, const void *other)
{
    const struct sample *left = one;
    const struct sample *right = other;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->stack > right->stack) - (left->stack < right->stack);
}

/* The totals cannot be added to afterwards. */
static void send_totals(struct digest_totals *totals, struct sink sink)
{
    map_deinit(&totals->index);
    if (totals->all.count)
        qsort(totals->all.items, totals->all.count, sizeof(struct sample), compare_samples);
    VECTOR_EACH (total, &totals->all) {
        for (struct sample rest = *total; rest.count;) {
            struct sample piece = rest;
            piece.count = MIN(rest.count, UINT32_MAX);
            piece.weight = (uint64_t)((__uint128_t)rest.weight * piece.count / rest.count);
            sink.sample(sink.context, &piece);
            rest.count -= piece.count;
            rest.weight -= piece.weight;
        }
    }
}

static bool write_once(struct gathering *gathering, struct digest_folder *folder,
                       struct detail detail, int output, struct error *error)
{
    struct digest *digest = &gathering->digest;
    if (ftruncate(output, 0) != 0 || lseek(output, 0, SEEK_SET) != 0)
        return error_set_errno(error, errno, "cannot write " NAME);
    SCOPED(excerpt_deinit) struct excerpt excerpt;
    excerpt_init(&excerpt, &digest->tables, NULL);
    struct slr_writer *writer = slr_writer_create(output, NAME, &excerpt.tables, error);
    if (!writer)
        return false;
    struct sink sink = excerpt_sink(&excerpt, slr_writer_sink(writer));
    send_events(folder, detail, sink);
    send_note(gathering, detail, sink);

    counter_list thin = {0};
    digest_thin(digest, detail.steps, &thin);
    VECTOR_EACH (counter, &thin)
        if (!digest_drops(folder, detail.least, counter->labels))
            sink.counter(sink.context, counter);
    VECTOR_DEINIT(&thin);

    SCOPED(digest_totals_deinit) struct digest_totals folded = {0};
    if (detail.least > 0)
        digest_fold(folder, detail.least, &folded);
    send_totals(detail.least > 0 ? &folded : &digest->totals, sink);
    bool written = slr_writer_flush(writer, error);
    slr_writer_destroy(writer);
    return written;
}

/* Returns false if there is nothing left to give up. */
static bool lessen(struct detail *detail, uint64_t size, uint64_t budget)
{
    if (detail->steps > 32)
        detail->steps = 32;
    else if (detail->has_source)
        detail->has_source = false;
    else if (detail->least > 1)
        return false;
    else
        detail->least =
            MAX(detail->least, 0.25 / (double)budget) * MAX(2, (double)size / (double)budget);
    if (detail->least > 0)
        detail->steps = detail->least > 0.01 ? 1 : 8;
    return true;
}

bool digest_write(const struct digest_source *sources, size_t count, int output, uint64_t budget,
                  struct error *error)
{
    SCOPED(gathering_deinit) struct gathering gathering = {0};
    struct digest *digest = &gathering.digest;
    tables_init(&digest->tables);
    if (!read_sources(sources, count, &digest->tables, (struct sink){&gathering, survey_sample},
                      error))
        return false;
    find_heap_peak(&gathering);
    struct sink sink = {&gathering, gather_sample, gather_counter, gather_event};
    if (!read_sources(sources, count, &digest->tables, sink, error))
        return false;
    digest_sort_counters(&digest->counters);

    SCOPED(digest_folder_deinit) struct digest_folder folder = {digest};
    struct detail detail = {.steps = 256, .has_source = true};
    for (;;) {
        if (!write_once(&gathering, &folder, detail, output, error))
            return false;
        uint64_t size = (uint64_t)lseek(output, 0, SEEK_CUR);
        if (size <= budget || !lessen(&detail, size, budget))
            return true;
        if (detail.least > 0 && !folder.stack_shares.count)
            digest_folder_weigh(&folder);
    }
}
