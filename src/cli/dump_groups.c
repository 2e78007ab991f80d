#include "cli/dump_groups.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/dump_sources.h"
#include "cli/dump_watchdog.h"
#include "formats/standings.h"
#include "formats/wording.h"

enum {
    LOOKS = 11,
    STILL_LOOKS = 8, /* A wake-up among the first looks starts a stay again. */
};

struct watched_process {
    pid_t pid, parent;
    labels_id labels;
    bool is_launcher;
};

struct watched_thread {
    size_t process;
    bool is_first; /* Of its process. */
    struct stay stay;
    int last_look;
};

struct watch {
    struct dump *dump;
    struct whereabouts_cache whereabouts;
    VECTOR(struct watched_process) processes;
    VECTOR(struct watched_thread) threads;
    struct map process_index, thread_index; /* To one more than the index. */
    int looks;
    uint64_t first, last;
};

static void watch_deinit(struct watch *watch)
{
    whereabouts_cache_deinit(&watch->whereabouts);
    VECTOR_DEINIT(&watch->processes);
    VECTOR_DEINIT(&watch->threads);
    map_deinit(&watch->process_index);
    map_deinit(&watch->thread_index);
}

void dump_groups_deinit(struct dump_groups *groups)
{
    standings_deinit(&groups->standings);
}

static size_t note_process(struct watch *watch, const struct dump_process *process)
{
    if (!map_get(&watch->process_index, (uint64_t)process->pid)) {
        labels_id labels =
            tables_add_number_label(&watch->dump->tables, process->labels, LABEL_PID, process->pid);
        VECTOR_PUSH(&watch->processes,
                    (struct watched_process){process->pid, process->parent, labels,
                                             command_is_launcher(process->command)});
        map_set(&watch->process_index, (uint64_t)process->pid, (uint32_t)watch->processes.count);
    }
    return map_get(&watch->process_index, (uint64_t)process->pid) - 1;
}

static void note_thread(struct watch *watch, const struct dump_process *process,
                        const struct dump_thread *seen)
{
    uint64_t key =
        seen->tid ? (uint64_t)seen->tid : seen->ident ^ map_key((uint32_t)process->pid, 0);
    if (!map_get(&watch->thread_index, key)) {
        VECTOR_PUSH(&watch->threads, (struct watched_thread){note_process(watch, process),
                                                             seen->tid == process->pid});
        map_set(&watch->thread_index, key, (uint32_t)watch->threads.count);
    }
    struct watched_thread *thread = &watch->threads.items[map_get(&watch->thread_index, key) - 1];
    struct sighting_run run = {0, !seen->active, watch->last, watch->last, 1};
    for (size_t i = seen->frames.count; i-- > 0;)
        run.stack = tables_add_stack(&watch->dump->tables, run.stack, seen->frames.items[i].frame);
    if (!stay_extend(&thread->stay, &watch->whereabouts, run)) {
        thread->stay = (struct stay){0};
        stay_extend(&thread->stay, &watch->whereabouts, run);
    }
    thread->last_look = watch->looks;
}

static bool look(struct watch *watch, const struct sampling *sampling, struct error *error)
{
    uint64_t now = clock_now();
    dump_forget_processes(watch->dump);
    if (!dump_live(watch->dump, sampling, error))
        return false;
    watch->first = watch->looks++ ? watch->first : now;
    watch->last = now;
    VECTOR_EACH (process, &watch->dump->processes)
        VECTOR_EACH (thread, &process->threads)
            note_thread(watch, process, thread);
    return true;
}

static void nap_until(uint64_t deadline)
{
    while (clock_now() < deadline) {
        dump_watchdog_feed();
        clock_sleep_until(MIN(deadline, clock_now() + SECOND));
    }
}

static const char *choose_key(const struct watch *watch)
{
    const char *pod = NULL;
    bool pods_differ = false;
    VECTOR_EACH (process, &watch->processes) {
        if (!process->is_launcher &&
            tables_label(&watch->dump->tables, process->labels, LABEL_RANK))
            return LABEL_RANK;
        const char *own = tables_label(&watch->dump->tables, process->labels, "pod");
        pods_differ |= own && pod && own != pod;
        pod = own ? own : pod;
    }
    return pods_differ ? "pod" : LABEL_PID;
}

static const char *name_of(const struct watch *watch, const struct watched_process *process,
                           const char *key)
{
    return process->is_launcher ? NULL : tables_label(&watch->dump->tables, process->labels, key);
}

static struct standing judge(const struct watch *watch, const struct watched_thread *thread,
                             const char *key)
{
    const struct watched_process *process = &watch->processes.items[thread->process];
    const char *name = name_of(watch, process, key);
    uint32_t parent = map_get(&watch->process_index, (uint64_t)process->parent);
    bool is_helper = parent && name_of(watch, &watch->processes.items[parent - 1], key) == name;
    struct standing standing = {key, name, name && thread->is_first && !is_helper,
                                thread->stay.stack, PROGRESS_MOVING};
    if (!name) {
        standing.key = LABEL_PID;
        standing.name = tables_label(&watch->dump->tables, process->labels, LABEL_PID);
    }
    uint64_t looks = thread->stay.count + thread->stay.strays;
    if (thread->last_look < watch->looks) {
        standing.progress = PROGRESS_ENDED;
    } else if (looks > 1 && looks * LOOKS >= (uint64_t)watch->looks * STILL_LOOKS) {
        standing.progress = progress_of_stay(&thread->stay);
        standing.still_for = stay_length(&thread->stay);
    }
    return standing;
}

static void conclude(struct dump_groups *groups, struct watch *watch, bool wants_all_ranks)
{
    struct tables *tables = &watch->dump->tables;
    const char *key = choose_key(watch);
    SCOPED(names_deinit) struct names present = {0};
    int64_t world_size = 0;
    VECTOR_EACH (thread, &watch->threads) {
        struct standing standing = judge(watch, thread, key);
        if (standing.is_main || standing.progress != PROGRESS_ENDED)
            VECTOR_PUSH(&groups->standings.threads, standing);
        if (standing.key != key)
            continue;
        VECTOR_PUSH(&present.all, standing.name);
        labels_id labels = watch->processes.items[thread->process].labels;
        int64_t size = tables_number_label(tables, labels, LABEL_WORLD_SIZE, 0);
        world_size = MAX(world_size, size);
    }
    standings_group(&groups->standings, &watch->whereabouts);
    if (wants_all_ranks && strcmp(key, LABEL_RANK) == 0)
        standings_find_missing(&groups->standings, tables, &present, world_size);
    groups->processes = watch->processes.count;
    groups->watched = watch->last - watch->first;
}

bool dump_groups_watch(struct dump_groups *groups, struct dump *dump,
                       const struct sampling *sampling, uint64_t duration, struct error *error)
{
    SCOPED(watch_deinit) struct watch watch = {dump, {&dump->tables}};
    if (!look(&watch, sampling, error))
        return false;
    /* Evenly spaced looks could fall in step with a loop, and always find it in one place. */
    static const double moments[LOOKS - 1] = {0.07, 0.19, 0.28, 0.41, 0.49,
                                              0.6,  0.73, 0.81, 0.92, 1};
    for (size_t i = 0; i < ARRAY_LENGTH(moments); i++) {
        nap_until(watch.first + (uint64_t)(moments[i] * (double)duration));
        if (!look(&watch, sampling, error)) {
            error_wrap(error, "stopped watching early");
            dump_warn(dump, error);
            break;
        }
    }
    conclude(groups, &watch, !sampling->targets.selector.ranks);
    return true;
}

static void write_sentence(FILE *stream, struct buffer *text)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    buffer_add_byte(text, '.');
    text_add_printable(&printable, buffer_string(text));
    fprintf(stream, "%s\n", buffer_string(&printable));
    buffer_truncate(text, 0);
}

void dump_groups_write_text(const struct dump_groups *groups, const struct dump *dump, FILE *stream)
{
    const struct standings *standings = &groups->standings;
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "Watched %zu process%s for ", groups->processes,
                  groups->processes == 1 ? "" : "es");
    wording_add_duration(&text, groups->watched);
    write_sentence(stream, &text);
    if (standings_show_hang(standings)) {
        standings_add_verdict(&text, &dump->tables, standings);
        write_sentence(stream, &text);
    }
    if (standings->missing.all.count) {
        buffer_add_string(&text, "Missing: ");
        standings_add_missing(&text, standings);
        buffer_add_string(&text, ", which may be on other machines, or have ended");
        write_sentence(stream, &text);
    }
    standings_write_text(stream, &dump->tables, standings, SIZE_MAX, dump->options.full_filenames);
}

void dump_groups_write_json(const struct dump_groups *groups, const struct dump *dump, FILE *stream)
{
    struct json_writer json = {.stream = stream, .pretty = true};
    json_begin_object(&json);
    json_integer(json_key(&json, "schema"), 1);
    json_unsigned(json_key(&json, "processes"), groups->processes);
    json_number(json_key(&json, "watched_seconds"), clock_seconds(groups->watched));
    standings_write_json(&json, &dump->tables, &groups->standings, dump->options.full_filenames);
    json_end_object(&json);
}
