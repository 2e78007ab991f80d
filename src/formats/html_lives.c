#include "formats/html_lives.h"

#include "base/clock.h"
#include "formats/html_curves.h"
#include "formats/html_packing.h"

enum {
    LEVELS = 3,
    SLOT_LIMIT = 1 << 15, /* Shared by length of life, as far as these two allow. */
    MOST_SLOTS = 2048,
    FEWEST_SLOTS = 32,
};

static const struct {
    const char *counter, *key;
} levels[LEVELS] = {{COUNTER_RSS, "rss"}, {COUNTER_SHARE, "share"}, {COUNTER_HEAP, "heap"}};

struct program {
    uint64_t time;
    const char *command;
};

struct life {
    VECTOR(struct program) programs;
    struct curve curves[LEVELS];
};

static uint64_t end_of(const struct summary *summary, const struct recorded_process *process)
{
    uint64_t end = process->ended ? process->end : summary->parts.all.items[process->part].end;
    return MAX(end, process->start);
}

void lives_init(struct lives *lives, struct aggregate *aggregate)
{
    const struct summary *summary = &aggregate->summary;
    uint64_t even = 0;
    VECTOR_EACH (process, &summary->processes.all)
        even += (end_of(summary, process) - process->start) / SLOT_LIMIT;
    *lives = (struct lives){
        aggregate,
        MIN(MAX(even, summary->duration / MOST_SLOTS), summary->duration / FEWEST_SLOTS) + 1};
    VECTOR_EXTEND(&lives->all, summary->processes.all.count);
}

void lives_deinit(struct lives *lives)
{
    VECTOR_EACH (life, &lives->all) {
        VECTOR_DEINIT(&life->programs);
        for (size_t i = 0; i < LEVELS; i++)
            VECTOR_DEINIT(&life->curves[i].points);
    }
    VECTOR_DEINIT(&lives->all);
}

static struct life *find(const struct lives *lives, labels_id labels, uint64_t time)
{
    process_id id =
        aggregate_process(lives->aggregate, &(struct sample){.time = time, .labels = labels});
    return id ? &lives->all.items[id - 1] : NULL;
}

bool lives_add_counter(struct lives *lives, const struct counter *counter)
{
    const char *name = tables_string(&lives->aggregate->tables, counter->name);
    for (size_t i = 0; i < LEVELS; i++) {
        if (strcmp(name, levels[i].counter) != 0)
            continue;
        struct life *life = find(lives, counter->labels, counter->time);
        if (life)
            curve_add(&life->curves[i], counter, lives->slot_length);
        return life;
    }
    return false;
}

void lives_add_event(struct lives *lives, const struct event *event)
{
    const struct tables *tables = &lives->aggregate->tables;
    if (strcmp(tables_string(tables, event->kind), EVENT_PROCESS) != 0)
        return;
    struct life *life = find(lives, event->labels, event->time);
    struct program program = {event->time, tables_label(tables, event->labels, LABEL_PROCESS)};
    if (!life || !program.command)
        return;
    /* The event comes again with the runtime, and in each segment. Strings are interned. */
    struct program *last =
        life->programs.count ? &life->programs.items[life->programs.count - 1] : NULL;
    if (!last || (last->command != program.command && last->time <= program.time))
        VECTOR_PUSH(&life->programs, program);
}

void lives_write(const struct lives *lives, struct json_writer *json)
{
    const struct summary *summary = &lives->aggregate->summary;
    json_begin_array(json);
    for (size_t index = 0; index < lives->all.count; index++) {
        const struct life *life = &lives->all.items[index];
        const struct recorded_process *process = &summary->processes.all.items[index];
        json_begin_object(json);
        html_write_labels(&lives->aggregate->tables, process->labels, json);
        json_unsigned(json_key(json, "part"), process->part);
        json_integer(json_key(json, "parent"), (int64_t)process->parent - 1);
        json_number(json_key(json, "start"), clock_seconds(process->start));
        json_number(json_key(json, "end"), clock_seconds(end_of(summary, process)));
        json_boolean(json_key(json, "ended"), process->ended);
        json_integer(json_key(json, "peakRss"), MAX(process->peak_rss_bytes, 0));
        json_begin_array(json_key(json, "programs"));
        VECTOR_EACH (program, &life->programs) {
            json_begin_array(json);
            json_number(json, clock_seconds(program->time));
            json_string(json, program->command);
            json_end_array(json);
        }
        json_end_array(json);
        for (size_t i = 0; i < LEVELS; i++)
            curves_write_points(&life->curves[i], json_key(json, levels[i].key));
        json_end_object(json);
    }
    json_end_array(json);
}
